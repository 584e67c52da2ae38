//! The titles and phrases that the site and the other formats share.

use jiff::Timestamp;

use crate::catalog;
use crate::model::{Axis, CellResult, Verdict, Version};
use crate::results::{AxisSet, axis_title, gaps};
use crate::util::digest;

/// The title for cells (tested combinations of versions) that have no framework.
pub const NO_FRAMEWORK: &str = "Without a framework";

/// Returns the heading for a result's `system`.
pub fn platform_title(platform: &str) -> &str {
    match platform {
        "linux" => "Linux",
        "linux-aarch64" => "Linux on aarch64",
        "windows" => "Windows",
        "wine" => "Wine (no evidence for Windows)",
        other => other,
    }
}

/// Returns `torch` for the label `torch 2.9+cu130`.
pub fn framework_name(label: &str) -> &str {
    label.split([' ', '+']).next().unwrap_or(label)
}

/// Returns `PyTorch 2.9` for the label `torch 2.9`.
pub fn framework_title(label: &str) -> String {
    let name = framework_name(label);
    match catalog::framework(name) {
        Some(framework) => label.replacen(name, &framework.title, 1),
        None => label.to_owned(),
    }
}

/// Names a value with its axis: `cuDNN 9.12.0`, `PyTorch 2.9`, or for a user-defined axis
/// `batch=8`.
pub fn key_and_value(axes: &AxisSet, key: &str, value: &str) -> String {
    match axes.get(key) {
        Some(Axis::Framework) => framework_title(value),
        Some(Axis::Arch | Axis::Stray | Axis::Resolution | Axis::From) | None => {
            format!("{key}={value}")
        }
        Some(_) => format!("{} {value}", axis_title(key)),
    }
}

/// Splits a label into a name and a version, so that `paddle 2.10` sorts after `paddle 2.9`.
pub fn name_and_version(label: &str) -> (&str, Option<Version>) {
    let first_digit = label.find(|c: char| c.is_ascii_digit());
    let (name, numbers) = label.split_at(first_digit.unwrap_or(label.len()));
    (name, Version::leading(numbers))
}

/// Returns a verdict with its symbol: `✔ works`.
pub fn marked(verdict: Verdict) -> String {
    format!("{} {verdict}", verdict.symbol())
}

/// Returns a verdict with its symbol and a count: `✔ 3 works`.
pub fn marked_count(verdict: Verdict, count: usize) -> String {
    format!("{} {count} {verdict}", verdict.symbol())
}

/// Returns what a legend says about a verdict.
pub fn meaning(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Works => "its checks passed on a named GPU",
        Verdict::Loads => "what ran passed, but that is no proof on a GPU",
        Verdict::Fails => "a check failed, crashed or timed out",
        Verdict::Error => "the test machine was at fault",
        Verdict::Untested => "it could not run here",
        Verdict::Unavailable => "its packages cannot be had together",
    }
}

/// Groups results by verdict, in the order of the verdicts. No group is empty.
pub fn by_verdict<'a>(results: &[&'a CellResult]) -> Vec<(Verdict, Vec<&'a CellResult>)> {
    let mut sorted = results.to_vec();
    sorted.sort_by_key(|result| result.verdict);
    let groups = sorted.chunk_by(|a, b| a.verdict == b.verdict);
    groups
        .map(|group| (group[0].verdict, group.to_vec()))
        .collect()
}

/// Names the GPU and the driver mode of a cell that got far enough to have them.
pub fn hardware(result: &CellResult) -> Vec<String> {
    let mut parts = Vec::new();
    if let Some(gpu) = &result.gpu {
        parts.push(gpu.clone());
    } else if result.verdict.ran() {
        parts.push("no GPU".into());
    }
    if let Some(mode) = result.driver_mode {
        parts.push(format!("{mode} driver"));
    }
    parts
}

/// Lists what limits the verdict itself: gaps in what was checked, libraries that went unused, and
/// a failure that the matrix expected and that did not happen.
pub fn verdict_caveats(result: &CellResult) -> Vec<String> {
    let mut caveats = gaps(result);
    for axis in &result.unused {
        caveats.push(format!("{} not used", axis_title(axis)));
    }
    if result.unexpected && result.verdict != Verdict::Fails {
        caveats.push("was expected to fail".into());
    }
    caveats
}

/// Lists what a reader must know before relying on the verdict.
pub fn caveats(result: &CellResult) -> Vec<String> {
    let mut caveats = verdict_caveats(result);
    if let Some(later) = &result.later_attempt {
        caveats.push(format!("a later attempt: {}", later.verdict));
    }
    caveats
}

/// If the matrix has an `expect` entry for this failure, returns the reason that it gives.
pub fn known_failure(result: &CellResult) -> Option<&str> {
    if result.verdict == Verdict::Fails && !result.unexpected {
        result.expected.as_deref()
    } else {
        None
    }
}

/// Formats a time as its date in UTC.
pub fn day(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

/// Formats a time to the minute.
pub fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// Returns the day of these results, or their first and last day with `separator` between them.
pub fn days<'a>(
    results: impl IntoIterator<Item = &'a CellResult> + Clone,
    separator: &str,
) -> Option<String> {
    let times = || results.clone().into_iter().map(|result| result.time);
    let first = day(times().min()?);
    let last = day(times().max()?);
    if first == last {
        Some(first)
    } else {
        Some(format!("{first}{separator}{last}"))
    }
}

/// A label's name and version, and then the label itself.
pub type LabelOrder<'a> = ((&'a str, Option<Version>), Option<&'a str>);

/// Sorts labels by name and then by version. A missing label comes first.
pub fn label_order(label: Option<&str>) -> LabelOrder<'_> {
    (name_and_version(label.unwrap_or_default()), label)
}

/// Returns the name of a result's page on the site, without its ending.
pub fn page_name(result: &CellResult) -> String {
    let key_digest = digest::of_bytes(serde_json::json!(result.key()).to_string());
    format!("cell-{}", &key_digest[..10])
}
