//! Finds the releases that drop a kind of GPU or need a newer driver, for the site's Changes and its
//! feed. It compares what a plain install gives on Linux for x86-64.

use std::cmp::Reverse;

use jiff::civil::Date;
use serde::Serialize;

use crate::catalog::GPU_KINDS;
use crate::lookup::{BuildCoverage, PackageCoverage};
use crate::model::{Platform, Version};

/// What one release takes away from those before it.
#[derive(Debug, Serialize)]
pub struct Release<'a> {
    package: &'a str,
    /// The release, or its series if the catalog has only one release of each.
    version: Version,
    date: Date,
    dropped: Vec<&'static str>,
    /// Those of `dropped` that a build on another index still serves.
    kept: Vec<&'static str>,
    /// The oldest driver before and after, if it rises.
    driver: Option<(&'a Version, &'a Version)>,
}

/// Returns such releases of all packages, the newest first.
pub fn find(packages: &[PackageCoverage]) -> Vec<Release<'_>> {
    let mut releases = Vec::from_iter(packages.iter().flat_map(of_package));
    releases.sort_by_key(|release| Reverse(release.date));
    releases
}

fn of_package(coverage: &PackageCoverage) -> Vec<Release<'_>> {
    let mut builds = Vec::from_iter(coverage.builds.iter().rev());
    builds.retain(|build| build.wheel.platform == Platform::LINUX);
    let mut releases = Vec::new();
    // A release of which something is unknown leaves these as they were.
    let mut is_served = [false; GPU_KINDS.len()];
    let mut floor = None;
    for builds in builds.chunk_by(|a, b| a.wheel.release() == b.wheel.release()) {
        let plain = Vec::from_iter(
            builds
                .iter()
                .copied()
                .filter(|build| build.wheel.index.is_none()),
        );
        let Some(date) = plain.iter().filter_map(|build| build.wheel.date).min() else {
            continue;
        };
        // A release that suits no GPU at all is broken, and says nothing about those after it.
        let Some(oldest) = plain.iter().filter_map(|build| build.oldest_driver()).min() else {
            continue;
        };
        let (package, version) = (&coverage.package, builds[0].wheel.release());
        let mut release = Release {
            package: &package.name,
            version: if package.every_release {
                version
            } else {
                package.series(&version)
            },
            date,
            dropped: Vec::new(),
            kept: Vec::new(),
            driver: floor
                .replace(oldest)
                .zip(Some(oldest))
                .filter(|(old, new)| old.major() < new.major()),
        };
        for (index, kind) in GPU_KINDS.iter().enumerate() {
            let serves = |build: &&BuildCoverage| build.fits[index].answer().is_some();
            if plain.iter().any(serves) {
                is_served[index] = true;
            } else if is_served[index] && plain.iter().all(|build| build.fits[index].is_ruled_out())
            {
                is_served[index] = false;
                release.dropped.push(kind.example);
                release
                    .kept
                    .extend(builds.iter().any(serves).then_some(kind.example));
            }
        }
        if !release.dropped.is_empty() || release.driver.is_some() {
            releases.push(release);
        }
    }
    releases
}
