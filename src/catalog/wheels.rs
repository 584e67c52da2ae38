//! The catalog of wheels: which builds each GPU package has, and what they were made for.
//!
//! Its rows come from three places, each of which replaces the ones before it: the vendors' build
//! scripts (`data/vendor-builds.csv`), wheels that were read before this program was built
//! (`data/wheels.csv`), and wheels that the user has had read since. A build that has no row is not
//! known, and may still exist.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};

use super::packages::{GpuPackage, packages};
use super::tables::{self, BUILDS, UNCONFIRMED};
use super::vendor_builds;
use super::wheel_build::WheelBuild;
use crate::model::{Platform, Version};

const BUILT_IN: &str = include_str!("data/wheels.csv");

/// The built-in rows, and any that were added to them.
#[derive(Default)]
pub struct WheelCatalog {
    added: Vec<WheelBuild>,
}

impl WheelCatalog {
    /// Reads added rows from the text that [`Self::added_as_csv`] wrote.
    pub fn with_added(csv: &str) -> Result<Self, csv::Error> {
        let mut reader = csv::Reader::from_reader(csv.as_bytes());
        let added = reader.deserialize().collect::<Result<_, _>>()?;
        Ok(Self { added })
    }

    /// Returns the added rows as sorted text, so that a new release shows as new lines.
    pub fn added_as_csv(&self) -> Result<Vec<u8>, csv::Error> {
        let mut rows: Vec<&WheelBuild> = self.added.iter().collect();
        rows.sort_by_cached_key(|row| {
            (
                &row.project,
                &row.version,
                row.platform.to_string(),
                &row.index,
                &row.cuda,
            )
        });
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in rows {
            writer.serialize(row)?;
        }
        writer
            .into_inner()
            .map_err(|error| error.into_error().into())
    }

    /// Adds rows in place of any others for the same wheels.
    pub fn add(&mut self, rows: Vec<WheelBuild>) {
        replace(&mut self.added, rows);
    }

    /// Returns the built-in packages, and then those of the added rows.
    pub fn packages(&self) -> Vec<GpuPackage> {
        let mut projects: BTreeSet<&str> = self.added.iter().map(|row| &*row.project).collect();
        projects.retain(|project| {
            !packages()
                .iter()
                .any(|known| known.is_installed_by(project))
        });
        let others = projects.into_iter().map(GpuPackage::general);
        packages().iter().cloned().chain(others).collect()
    }

    /// Returns a package's builds. The newest release comes first; within one, the default index's
    /// build does, then one for the same CUDA, which is the most used, and then the newest CUDA's.
    pub fn builds(&self, package: &GpuPackage) -> Vec<WheelBuild> {
        let projects = package.projects.iter().chain(&package.built_alongside);
        let is_added_to = self
            .added
            .iter()
            .any(|row| projects.clone().any(|project| *project == row.project));
        if !is_added_to && let Some(rows) = built_in_builds(&package.name) {
            return rows.to_vec();
        }
        self.join_builds(package)
    }

    fn join_builds(&self, package: &GpuPackage) -> Vec<WheelBuild> {
        let mut read = self.read_builds(package);
        for row in &mut read {
            refine(row, package);
        }
        let partner = packages()
            .iter()
            .find(|partner| package.built_alongside.as_ref() == Some(&partner.name));
        let mut rows = match partner {
            Some(partner) => vendor_builds::alongside(&read, partner, &self.read_builds(partner)),
            None => vendor_builds::of(package),
        };
        let defaults = read.iter().filter(|row| row.index.is_none());
        let usual: BTreeSet<_> = defaults
            .map(|row| (row.release(), row.cuda.clone()))
            .collect();
        replace(&mut rows, read);
        rows.sort_by_cached_key(|row| {
            let version = row.version.clone().without_local();
            let is_usual = usual.contains(&(row.release(), row.cuda.clone()));
            Reverse((
                row.release(),
                row.index.is_none(),
                is_usual,
                version,
                row.cuda.clone(),
            ))
        });
        rows
    }

    /// Returns the releases of a project that the default index has, oldest first.
    pub fn public_releases(&self, project: &str) -> Vec<Version> {
        let mut rows = self.read_builds(&GpuPackage::general(project));
        rows.retain(|row| row.index.is_none() && !row.version.any_prerelease());
        let releases: BTreeSet<Version> = rows.iter().map(WheelBuild::release).collect();
        releases.into_iter().collect()
    }

    /// Returns the rows that were read from wheels.
    pub fn read_builds(&self, package: &GpuPackage) -> Vec<WheelBuild> {
        let mut rows = tables::rows_of(BUILT_IN, &package.projects);
        let added = self
            .added
            .iter()
            .filter(|row| package.projects.contains(&row.project));
        replace(&mut rows, added.cloned().collect());
        rows
    }
}

/// Returns the builds of a built-in package, which are worked out on first use.
pub fn built_in_builds(name: &str) -> Option<&'static [WheelBuild]> {
    static BUILDS: LazyLock<Vec<OnceLock<Vec<WheelBuild>>>> =
        LazyLock::new(|| vec![OnceLock::new(); packages().len()]);
    let index = packages().iter().position(|package| package.name == name)?;
    Some(BUILDS[index].get_or_init(|| WheelCatalog::default().join_builds(&packages()[index])))
}

/// Returns the built-in row for a release of a framework on a platform, or for the newest release
/// of a series. With `cuda`, it is the build for that CUDA, or else the only one for its major.
pub fn built_in_build(
    framework: &str,
    release: &Version,
    cuda: Option<&Version>,
    platform: Platform,
) -> Option<&'static WheelBuild> {
    let mut rows = Vec::from_iter(built_in_builds(framework)?);
    rows.retain(|row| {
        row.platform == platform && !row.is_cpu_only() && row.release().starts_with(release)
    });
    let newest = rows.first()?.release();
    rows.retain(|row| row.release() == newest);
    let Some(cuda) = cuda else {
        return rows.into_iter().next();
    };
    rows.retain(|row| {
        row.cuda
            .as_ref()
            .is_some_and(|own| own.major() == cuda.major())
    });
    let exact = rows
        .iter()
        .find(|row| row.cuda.as_ref().is_some_and(|own| own.agrees_with(cuda)));
    exact.or(rows.first().filter(|_| rows.len() == 1)).copied()
}

fn replace(rows: &mut Vec<WheelBuild>, new: Vec<WheelBuild>) {
    rows.retain(|row| !new.iter().any(|other| row.is_same_wheel(other)));
    rows.extend(new);
}

/// Takes the CUDA and cuDNN from the framework's documentation where the wheel is vaguer, as
/// TensorFlow 2.12's is with its "cuDNN 8".
fn refine(row: &mut WheelBuild, package: &GpuPackage) {
    if row.index.is_some() || row.is_cpu_only() || package.framework().is_none() {
        return;
    }
    let release = row.release();
    let Some(documented) = BUILDS.iter().find(|build| {
        build.framework == package.name
            && build.public
            && build.source != UNCONFIRMED
            && release.starts_with(&build.series)
            && row
                .cuda
                .as_ref()
                .is_none_or(|cuda| cuda.major() == build.cuda.major())
    }) else {
        return;
    };
    for (name, own, other) in [
        ("cuda", &mut row.cuda, Some(&documented.cuda)),
        ("cudnn", &mut row.cudnn, documented.cudnn.as_ref()),
    ] {
        if let Some(other) = other
            && own.as_ref().is_none_or(|own| {
                own.precision() == 1 && other.precision() > 1 && other.agrees_with(own)
            })
        {
            *own = Some(other.clone());
            row.source += &format!("; {name}: {}", documented.source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::wheel_build::Basis;

    #[test]
    fn the_built_in_rows_are_in_the_form_that_an_update_writes() {
        let catalog = WheelCatalog::with_added(BUILT_IN).unwrap();
        assert!(catalog.added_as_csv().unwrap() == BUILT_IN.as_bytes());
        assert_eq!(catalog.packages().len(), packages().len());
    }

    #[test]
    fn every_package_has_builds_and_every_pin_parses() {
        for package in packages() {
            let builds = WheelCatalog::default().builds(package);
            assert!(
                builds.iter().any(|row| row.cuda.is_some()),
                "{}",
                package.name
            );
            for row in builds {
                assert_eq!(
                    row.pins().len(),
                    row.requires.split_whitespace().count(),
                    "{row:?}"
                );
                assert!(!row.source.is_empty(), "{row:?}");
            }
        }
    }

    /// The vendor's index also has the build that the default index has, which checks the scripts.
    #[test]
    fn vendor_rows_agree_with_the_wheels_that_were_read() {
        let builds = WheelCatalog::default().builds(&packages()[0]);
        let mut compared = 0;
        for vendor in builds.iter().filter(|row| row.basis == Basis::Vendor) {
            let twin = builds.iter().find(|row| {
                row.index.is_none()
                    && (row.release(), &row.build, row.platform)
                        == (vendor.release(), &vendor.build, vendor.platform)
            });
            if let Some(twin) = twin {
                assert_eq!(vendor.sass, twin.sass, "{}", vendor.label());
                compared += 1;
            }
        }
        assert!(compared > 30);
    }
}
