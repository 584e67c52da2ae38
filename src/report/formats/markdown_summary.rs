//! Writes what stands around a Markdown table: the projects under test, the supported releases and
//! the resolved packages.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use super::{escape, support};
use crate::model::{Axis, CellResult, Verdict, Version};
use crate::report::phrases::{framework_name, marked};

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

/// Returns a line for `works` and one for `loads`, with the releases of frameworks, packages and
/// Python that earned that verdict.
pub fn supported_releases(cells: &[&CellResult]) -> Option<String> {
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
            let mut releases = support::supported(name, &of(verdict), cells);
            if verdict == Verdict::Loads {
                releases = &releases - &support::supported(name, &of(Verdict::Works), cells);
            }
            if !releases.is_empty() {
                parts.push(escape::markdown(&format!(
                    "{name} {}",
                    support::ranges(name, &releases, cells)
                )));
            }
        }
        if !parts.is_empty() {
            lines.push(format!("{} with {}", marked(verdict), parts.join(" · ")));
        }
    }
    (!lines.is_empty()).then(|| lines.join("<br>\n"))
}

/// Returns a folded list of the Python packages beside the user's projects, with the versions that
/// the cells that ran had.
pub fn resolved_packages(cells: &[&CellResult]) -> Option<String> {
    let mut versions: BTreeMap<&str, BTreeSet<(Option<Version>, &str)>> = BTreeMap::new();
    for result in cells.iter().filter(|it| !it.projects.is_empty()) {
        for package in &result.packages {
            let is_own = result.projects.iter().any(|it| it.name == package.name);
            if package.layer == "packages" && !is_own && !package.name.starts_with("nvidia-") {
                let version = (Version::leading(&package.version), &*package.version);
                versions.entry(&package.name).or_default().insert(version);
            }
        }
    }
    let entries = versions.iter().map(|(name, versions)| {
        let versions = Vec::from_iter(versions.iter().map(|(_, text)| *text));
        escape::markdown(&format!("{name} {}", versions.join(", ")))
    });
    let list = Vec::from_iter(entries).join(" · ");
    (!list.is_empty()).then(|| {
        format!("<details><summary>Resolved packages</summary>\n\n<sub>{list}</sub>\n\n</details>")
    })
}
