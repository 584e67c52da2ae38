//! Works out which releases a README's table or badge may call supported.

use std::collections::BTreeSet;

use crate::model::{Axis, CellResult, Verdict};
use crate::report::phrases::{framework_name, known_failure};
use crate::report::spans::spans;

/// Returns a result's release of a framework, of Python or of a package that is an axis.
pub fn release<'a>(result: &'a CellResult, name: &str) -> Option<&'a str> {
    let of = |key: &str| result.resolved.get(key).or(result.axes.get(key));
    let framework = of(Axis::Framework.key()).filter(|it| framework_name(it) == name);
    framework.or_else(|| of(name)).map(String::as_str)
}

/// Whether a result says anything about what users install. A stray library and an overridden pin
/// are arranged on purpose.
fn counts(result: &CellResult) -> bool {
    let stray = result.axes.get(Axis::Stray.key());
    result.overridden.is_none() && stray.is_none_or(|stray| stray == "none")
}

/// Returns the releases of `name` in the `passed` results, except for those that also failed among
/// `all` without the matrix expecting it.
pub fn supported<'a>(
    name: &str,
    passed: &[&'a CellResult],
    all: &[&CellResult],
) -> BTreeSet<&'a str> {
    let is_failure = |it: &&&CellResult| {
        it.verdict == Verdict::Fails && known_failure(it).is_none() && counts(it)
    };
    let failed = BTreeSet::from_iter(
        all.iter()
            .filter(is_failure)
            .filter_map(|it| release(it, name)),
    );
    // A cell that failed early has only the series that the matrix wrote.
    let has_failed = |release: &str| {
        failed.iter().any(|it| {
            release
                .strip_prefix(it)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '+']))
        })
    };
    let releases = passed
        .iter()
        .filter(|it| counts(it))
        .filter_map(|it| release(it, name));
    releases.filter(|release| !has_failed(release)).collect()
}

/// Writes some releases of `name` as a list such as `2.6.0, 2.13–2.16`.
pub fn ranges(name: &str, releases: &BTreeSet<&str>, all: &[&CellResult]) -> String {
    let known = all
        .iter()
        .filter(|it| counts(it))
        .filter_map(|it| release(it, name));
    let spans = spans(
        releases.iter().copied().collect(),
        Some(&known.collect()),
        true,
    );
    Vec::from_iter(spans.iter().map(|span| span.text.replace(" – ", "–"))).join(", ")
}
