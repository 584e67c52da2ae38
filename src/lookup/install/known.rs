//! Gives the search the catalog's builds. A package's rows are parsed on first use, and only once.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use pep440_rs::VersionSpecifiers;

use super::failures::FailuresByRelease;
use super::problem::Suitability;
use crate::catalog::{self, GpuPackage, Pin, Role, WheelBuild, WheelCatalog};
use crate::lookup::candidates::Failure;
use crate::lookup::machine::Machine;
use crate::model::CellResult;

/// The builds of every package in a catalog.
pub struct KnownBuilds<'a> {
    catalog: &'a WheelCatalog,
    failures: FailuresByRelease<'a>,
    packages: Vec<(Rc<GpuPackage>, OnceCell<Vec<KnownBuild>>)>,
    /// The machines that were asked about.
    pub(super) machines: RefCell<Vec<Machine>>,
}

/// A row of the catalog, with its package.
pub struct KnownBuild {
    pub package: Rc<GpuPackage>,
    pub wheel: WheelBuild,
    /// How it has failed in runs.
    pub failures: Vec<Failure>,
    pins: OnceCell<Vec<Pin>>,
    /// How it fares on each of the machines that were asked about, by their index.
    pub(super) suitabilities: RefCell<BTreeMap<usize, Rc<Suitability>>>,
}

impl<'a> KnownBuilds<'a> {
    /// `failures` are the runs in which a release failed as it is installed.
    pub fn new(catalog: &'a WheelCatalog, failures: &[&'a CellResult]) -> Self {
        let packages = catalog.packages().into_iter();
        Self {
            catalog,
            failures: FailuresByRelease::new(failures),
            machines: RefCell::default(),
            packages: packages
                .map(|package| (Rc::new(package), OnceCell::new()))
                .collect(),
        }
    }

    /// Returns the package that installing a project gives.
    pub fn package_of(&self, project: &str) -> Option<&GpuPackage> {
        let mut packages = self.packages.iter().map(|(package, _)| &**package);
        packages.find(|package| package.is_installed_by(project))
    }

    /// Returns the builds of the package with this name, the preferred ones first.
    pub fn of(&self, name: &str) -> &[KnownBuild] {
        let Some((package, builds)) = self
            .packages
            .iter()
            .find(|(package, _)| package.name == name)
        else {
            return &[];
        };
        builds.get_or_init(|| {
            let wheels = self.catalog.builds(package).into_iter();
            wheels
                .map(|wheel| KnownBuild {
                    package: Rc::clone(package),
                    failures: self.failures.of_build(name, &wheel),
                    wheel,
                    pins: OnceCell::new(),
                    suitabilities: RefCell::default(),
                })
                .collect()
        })
    }
}

impl KnownBuild {
    pub fn pins(&self) -> &[Pin] {
        self.pins.get_or_init(|| self.wheel.pins())
    }

    /// Returns the pins that hold without any extra.
    pub fn required_pins(&self) -> impl Iterator<Item = &Pin> {
        self.pins().iter().filter(|pin| pin.extra.is_none())
    }

    /// Whether these bounds allow it, or a release that it stands for.
    pub fn is_within(&self, versions: &VersionSpecifiers) -> bool {
        self.version_within(versions).is_some()
    }

    /// Returns its version if these bounds allow that. The catalog has one release for each series
    /// of a library, so there it may return another of that series, which the bounds name.
    pub fn version_within<'a>(
        &'a self,
        versions: &'a VersionSpecifiers,
    ) -> Option<&'a pep440_rs::Version> {
        if versions.contains(&self.wheel.version) {
            return Some(&self.wheel.version);
        }
        if self.package.role != Role::Library {
            return None;
        }
        let series = self.package.series(&self.wheel.release());
        let named = versions.iter().map(pep440_rs::VersionSpecifier::version);
        named
            .filter(|version| {
                catalog::release_of(version).starts_with(&series) && versions.contains(version)
            })
            .max()
    }

    /// Whether it runs on the CUDA libraries of a framework that it requires, as xformers does on
    /// torch's.
    pub fn is_extension(&self) -> bool {
        let mut frameworks = catalog::packages()
            .iter()
            .filter(|package| package.self_contained);
        self.package.built_alongside.is_some()
            || frameworks.any(|framework| {
                self.required_pins()
                    .any(|pin| framework.is_installed_by(&pin.project))
            })
    }
}
