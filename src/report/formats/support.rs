//! Works out which releases a README's table, a badge or a site may call supported.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use crate::model::{Axis, CellResult, Verdict};
use crate::report::phrases::{framework_name, known_failure};
use crate::report::spans::spans;

/// Describes each of the user's projects that was tested in only one state.
pub fn common_projects(results: &[CellResult]) -> Vec<String> {
    let mut states: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for project in results.iter().flat_map(|result| &result.projects) {
        // A project whose build failed may have told neither its name nor its version.
        if project.version.is_some() {
            states
                .entry(&project.name)
                .or_default()
                .insert(project.to_string());
        }
    }
    states
        .into_values()
        .filter(|it| it.len() == 1)
        .flatten()
        .collect()
}

/// Returns `works` and `loads`, each with the releases of frameworks, packages and Python that earned
/// it, such as `torch 2.13–2.16`.
pub fn by_verdict(cells: &[&CellResult]) -> Vec<(Verdict, Vec<String>)> {
    let frameworks = cells
        .iter()
        .filter_map(|it| it.resolved.get(Axis::Framework.key()));
    let mut names: IndexSet<&str> = frameworks.map(|it| framework_name(it)).collect();
    for result in cells {
        let packages = result.packages.iter().filter(|it| it.layer == "packages");
        names.extend(
            packages
                .map(|it| &*it.name)
                .filter(|it| result.axes.contains_key(*it) && Axis::from_key(it).is_none()),
        );
    }
    if cells.iter().any(|result| !result.projects.is_empty()) {
        names.insert(Axis::Python.key());
    }

    let mut lines = Vec::new();
    for verdict in [Verdict::Works, Verdict::Loads] {
        let of = |verdict| Vec::from_iter(cells.iter().copied().filter(|it| it.verdict == verdict));
        let mut parts = Vec::new();
        for name in &names {
            let mut releases = supported(name, &of(verdict), cells);
            if verdict == Verdict::Loads {
                releases = &releases - &supported(name, &of(Verdict::Works), cells);
            }
            if !releases.is_empty() {
                parts.push(format!("{name} {}", ranges(name, &releases, cells)));
            }
        }
        if !parts.is_empty() {
            lines.push((verdict, parts));
        }
    }
    lines
}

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
