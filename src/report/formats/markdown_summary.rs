//! Writes what stands around a Markdown table: the supported releases and the resolved packages.

use std::collections::{BTreeMap, BTreeSet};

use super::{escape, support};
use crate::model::{CellResult, Version};
use crate::report::phrases::marked;

/// Returns a line for each verdict with the releases that earned it.
pub fn supported_releases(cells: &[&CellResult]) -> Option<String> {
    let lines = Vec::from_iter(support::by_verdict(cells).into_iter().map(
        |(verdict, releases)| {
            let releases = Vec::from_iter(releases.iter().map(|text| escape::markdown(text)));
            format!("{} with {}", marked(verdict), releases.join(" · "))
        },
    ));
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
