//! Lists the versions and packages that differ between an earlier and a later result of one cell
//! (one combination in the matrix). Reports show them as the likely reasons for a change.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::{CellResult, Past};

/// An axis that resolved to another version.
#[derive(Clone, Copy, Serialize)]
pub struct VersionChange<'a> {
    pub axis: &'a str,
    pub from: &'a str,
    pub to: &'a str,
}

/// A package that was added, removed or replaced. A version is `None` on the side that lacks it.
#[derive(Debug, PartialEq, Serialize)]
pub struct PackageChange {
    /// The package's role in the cell, such as `cuda` or `python`.
    pub layer: String,
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// Returns the axes that both results resolved, to different versions.
pub fn version_changes<'a>(before: &'a Past, result: &'a CellResult) -> Vec<VersionChange<'a>> {
    let mut changes = Vec::new();
    for (axis, to) in &result.resolved {
        if let Some(from) = before.resolved.get(axis)
            && from != to
        {
            changes.push(VersionChange { axis, from, to });
        }
    }
    changes
}

/// Returns the packages that differ, or none if either side does not list its packages.
pub fn package_changes(before: &Past, result: &CellResult) -> Vec<PackageChange> {
    if before.packages.is_empty() || result.packages.is_empty() {
        return Vec::new();
    }
    // Both map `LAYER/NAME` to `VERSION DIGEST`.
    let old = &before.packages;
    let new = &Past::from_result(result).packages;
    let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();

    let mut changes = Vec::new();
    for key in keys {
        let mut sides = [old.get(key), new.get(key)].map(|side| side.map(String::as_str));
        // The digests are shown only if the versions do not tell the two builds apart.
        let versions = sides.map(|side| side.map(without_digest));
        if versions[0] != versions[1] && !versions.contains(&Some("")) {
            sides = versions;
        }
        let [from, to] = sides.map(|side| Some(side?.trim().to_owned()));
        if from != to {
            let (layer, name) = key.split_once('/').unwrap_or(("", key));
            changes.push(PackageChange {
                layer: layer.into(),
                name: name.into(),
                from,
                to,
            });
        }
    }
    changes
}

fn without_digest(entry: &str) -> &str {
    entry.rsplit_once(' ').map_or(entry, |(version, _)| version)
}
