//! Describes how the results of cells (the tested combinations of versions) changed between two
//! runs: as phrases for the terminal and the site, as Markdown and as JSON.

use serde_json::{Value, json};

use super::escape;
use crate::model::{Axis, Remark};
use crate::report::phrases::{day, key_and_value, marked};
use crate::results::changes::{Change, ChangeKind, PackageChange, VersionChange};
use crate::results::{AxisSet, gaps};
use crate::util::text;

/// How many changes of one kind are listed. Regressions have a higher limit, and JSON has none.
const MAX_LISTED: usize = 25;
const MAX_REGRESSIONS: usize = 200;

/// How many changed packages are named. A new Python replaces dozens.
const MAX_PACKAGES: usize = 8;
/// How many failed tests are named.
const MAX_TESTS: usize = 10;

/// The changes of one kind.
pub struct ChangeGroup<'a, 'b> {
    pub title: &'static str,
    pub kind: ChangeKind,
    /// How many there are, which may be more than are listed.
    pub count: usize,
    pub listed: &'b [Change<'a>],
}

/// Groups changes that are already sorted by kind.
pub fn groups<'a, 'b>(changes: &'b [Change<'a>]) -> impl Iterator<Item = ChangeGroup<'a, 'b>> {
    changes.chunk_by(|a, b| a.kind == b.kind).map(|group| {
        let kind = group[0].kind;
        let limit = if kind == ChangeKind::Regressed {
            MAX_REGRESSIONS
        } else {
            MAX_LISTED
        };
        ChangeGroup {
            title: title(kind),
            kind,
            count: group.len(),
            listed: &group[..group.len().min(limit)],
        }
    })
}

/// Returns the heading of the changes of one kind.
pub fn title(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Regressed => "Regressed",
        ChangeKind::EvidenceLost => "Evidence lost",
        ChangeKind::Slower => "Slower",
        ChangeKind::Flaky => "Flaky",
        ChangeKind::Undecided => "Not decided this time",
        ChangeKind::Changed => "Another outcome",
        ChangeKind::Accepted => "Accepted as a known failure",
        ChangeKind::Fixed => "Fixed",
        ChangeKind::EvidenceGained => "Evidence gained",
        ChangeKind::Faster => "Faster",
        ChangeKind::Updated => "Other versions, same outcome",
        ChangeKind::New => "New",
        ChangeKind::Gone => "Left the matrix",
    }
}

/// Returns a phrase such as `cuDNN 9.11.0 → 9.12.0`.
pub fn describe_version(axes: &AxisSet, change: VersionChange) -> String {
    let to = match change.to.split_once(' ') {
        Some((_, release)) if change.axis == Axis::Framework.key() => release,
        _ => change.to,
    };
    format!("{} → {to}", key_and_value(axes, change.axis, change.from))
}

/// Returns a phrase for each version that moved and each benchmark that changed.
pub fn versions_and_timings(change: &Change) -> Vec<String> {
    let axes = AxisSet::new(change.result().map_or(&[][..], std::slice::from_ref));
    let mut phrases = Vec::new();
    for version in change.versions() {
        phrases.push(describe_version(&axes, version));
    }
    for (name, ratio) in &change.timings {
        phrases.push(format!("{name} ×{ratio:.2}"));
    }
    phrases
}

/// Lists the packages that changed, or returns `None` if none did.
pub fn describe_packages(change: &Change) -> Option<String> {
    let mut packages = change.packages();
    if packages.is_empty() {
        return None;
    }
    // The packages under test are listed first, as likelier causes than those that came along with
    // a Python, an OS or a tool.
    let incidental = [Axis::Python.key(), Axis::Os.key(), "tools"];
    packages.sort_by_key(|package| incidental.contains(&&*package.layer));

    let mut phrases = Vec::new();
    for PackageChange { name, from, to, .. } in packages.iter().take(MAX_PACKAGES) {
        phrases.push(match (from, to) {
            (Some(from), Some(to)) => format!("{name} {from} → {to}"),
            (Some(from), None) => format!("− {name} {from}"),
            (None, to) => format!("+ {name} {}", to.as_deref().unwrap_or_default()),
        });
    }
    if packages.len() > MAX_PACKAGES {
        phrases.push(format!("… (+{})", packages.len() - MAX_PACKAGES));
    }
    Some(phrases.join(", "))
}

/// Gives the counts of a cell's tests and names those that newly fail, or returns `None` if it has
/// no tests.
fn describe_tests(change: &Change) -> Option<String> {
    let mut text = format!("Tests: {}.", change.result()?.tests()?);
    let failed = change.newly_failed_tests();
    if !failed.is_empty() {
        let mut names: Vec<String> = failed.iter().take(MAX_TESTS).copied().cloned().collect();
        if failed.len() > MAX_TESTS {
            names.push(format!("… (+{})", failed.len() - MAX_TESTS));
        }
        text += &format!(" Newly failing: {}", names.join(", "));
    }
    Some(text)
}

/// Returns the sentence that says what went wrong, if anything did.
pub fn reason<'a>(change: &Change<'a>) -> Option<&'a str> {
    let result = change.result()?;
    if change.kind == ChangeKind::Flaky {
        return Some(&result.flaky.as_ref()?.summary);
    }
    // A regression is explained by its failure, even if a later attempt decided nothing.
    if let Some(attempt) = change.attempt
        && change.kind != ChangeKind::Regressed
    {
        return Some(&attempt.summary);
    }
    let lacks_evidence = matches!(
        change.kind,
        ChangeKind::EvidenceLost | ChangeKind::Undecided
    );
    (lacks_evidence || !result.verdict.passed()).then_some(&result.summary)
}

/// Names the platform, GPU and driver of a change.
pub fn describe_machine(change: &Change) -> String {
    let machine = change.machine();
    let mut text = machine.platform.to_owned();
    if let Some(gpu) = machine.gpu {
        text += &format!(", {gpu}");
    }
    if let Some(driver) = machine.driver {
        text += &format!(", driver {driver}");
    }
    text
}

/// Returns the lines that follow a change's cell and verdicts.
pub fn details(change: &Change) -> Vec<String> {
    let mut lines = Vec::new();
    let gaps = change.result().map(gaps).unwrap_or_default();
    if let Some(reason) = reason(change) {
        lines.push(reason.to_owned());
    } else if !gaps.is_empty() {
        lines.push(format!("Now: {}.", gaps.join(", ")));
    }

    lines.extend(describe_tests(change));

    if let (Some(last_pass), Some(since)) = (&change.before, change.since) {
        let staleness = if change.is_decided_anew() {
            ""
        } else {
            "; not decided this time"
        };
        lines.push(format!(
            "Last passed on {}, failing since {}{staleness}.",
            day(last_pass.time),
            day(since)
        ));
    }

    let moved = versions_and_timings(change);
    if !moved.is_empty() {
        lines.push(moved.join(", "));
    }
    if let Some(packages) = describe_packages(change) {
        lines.push(format!("In the lock: {packages}"));
    }
    lines
}

/// Renders changes for a CI job's summary or a comment.
pub fn as_markdown(changes: &[Change], remarks: &[Remark]) -> String {
    let mut blocks = Vec::new();
    for remark in remarks {
        let summary = escape::markdown(&remark.summary);
        blocks.push(format!("**Warning:** {summary}"));
    }
    for group in groups(changes) {
        let count = text::count(group.count, "cell");
        blocks.push(format!("**{}** · {count}", group.title));
        let rows: Vec<String> = group.listed.iter().map(markdown_row).collect();
        blocks.push(format!(
            "| Cell | On | Result | Details |\n|---|---|---|---|\n{}",
            rows.join("\n")
        ));
        if group.count > group.listed.len() {
            blocks.push(format!("And {} more.", group.count - group.listed.len()));
        }
    }
    if changes.is_empty() {
        blocks.push("Nothing changed.".into());
    }
    blocks.join("\n\n")
}

fn markdown_row(change: &Change) -> String {
    let verdicts: Vec<String> = change.verdicts().into_iter().map(marked).collect();
    let details = details(change);
    let details: Vec<String> = details.iter().map(|line| escape::markdown(line)).collect();
    format!(
        "| {} | {} | {} | {} |",
        escape::markdown(change.id()),
        escape::markdown(&describe_machine(change)),
        verdicts.join(" → "),
        details.join("<br>")
    )
}

/// Returns the output of `diff --format json`.
pub fn as_json(changes: &[Change], remarks: &[Remark]) -> Value {
    json!({
        "changes": Value::from_iter(changes.iter().map(json_entry)),
        "remarks": remarks,
    })
}

fn json_entry(change: &Change) -> Value {
    let machine = change.machine();
    let before = change
        .before
        .as_ref()
        .map(|past| json!({ "verdict": past.verdict, "cause": past.cause, "time": past.time }));
    // If the new attempt decided nothing, the result is an older one that was kept, and its cause
    // does not belong to the reported verdict.
    let cause = change
        .result()
        .filter(|result| Some(result.verdict) == change.new_verdict())
        .and_then(|result| result.cause);
    let timings = change.timings.iter();
    let timings = timings.map(|(name, ratio)| json!({ "name": name, "ratio": ratio }));
    json!({
        "id": change.id(),
        "kind": change.kind,
        "platform": machine.platform,
        "gpu": machine.gpu,
        "driver": machine.driver,
        "before": before,
        "verdict": change.new_verdict(),
        "cause": cause,
        "summary": reason(change),
        "since": change.since,
        "versions": change.versions(),
        "packages": change.packages(),
        "tests": change.result().and_then(|result| result.tests()),
        "newly_failed_tests": change.newly_failed_tests(),
        "timings": Value::from_iter(timings),
    })
}
