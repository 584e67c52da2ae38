//! The exact packages that a cell (one combination of versions under test) needs, before any of
//! them is fetched. Resolving a cell produces an [`EnvironmentSpec`], and assembling it gives the
//! files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{
    Axis, Component, Coordinates, Framework, FrameworkBuild, LockedPackage, StrayAction,
    TestedProject, Version,
};
use crate::packages::{Package, Pin, SourceTree, WheelIndex, WheelTarget};
use crate::requirements::SourceProject;

/// The Python of a cell that has packages and names none. A framework gets no newer one unless
/// asked.
pub const DEFAULT_PYTHON: [u32; 2] = [3, 12];

/// What a cell was resolved to. Only the fields that decide the cell's files are serialised.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EnvironmentSpec {
    /// The exact value of each axis (a dimension of the matrix, such as `cuda`), as results show
    /// it.
    #[serde(skip)]
    pub resolved: Coordinates,
    /// `None` where cells run without an image.
    #[serde(skip)]
    pub image: Option<Image>,
    /// The framework build's row in the built-in catalog, if it has one.
    #[serde(skip)]
    pub build: Option<&'static FrameworkBuild>,
    /// The user's projects that are installed, as far as they are known.
    #[serde(skip)]
    pub projects: Vec<TestedProject>,
    /// Those of them that have yet to be built.
    #[serde(skip)]
    pub unbuilt: Vec<ProjectSource>,
    /// Why an installer would refuse the wheels together, if a pin was overridden.
    #[serde(skip)]
    pub overridden: Option<String>,
    /// What the wheels were chosen for.
    #[serde(skip)]
    pub(super) target: Option<WheelTarget>,
    pub(super) cuda: PackageSet,
    /// The libraries on top of CUDA, such as cuDNN, that the cell's axes decide. One that the cell
    /// does without has an empty set.
    pub(super) components: BTreeMap<Component, PackageSet>,
    pub(super) driver: PackageSet,
    /// How a library is made wrong or missing on purpose, and the packages of the wrong copy.
    pub(super) stray: Option<(StrayAction, PackageSet)>,
    pub(super) python: PackageSet,
    /// The framework's wheels and the matrix's `packages`, with their dependencies.
    pub(super) wheels: PackageSet,
    /// The projects among the wheels that are axes. Each gets an import check.
    pub(super) package_axes: Vec<String>,
    /// The projects among the wheels that were built from their sources.
    pub(super) built_projects: Vec<String>,
    /// The sources of a project, if this is the environment in which that is built.
    pub(super) sources: PackageSet,
    /// The folders of a Python environment on the runner, which go on `PATH`.
    pub(super) activated: Vec<String>,
    pub(super) tools: PackageSet,
    pub(super) has_nvcc: bool,
    /// Whether the wheels stay as an installer leaves them, with nothing on the library path.
    pub(super) is_as_installed: bool,
    pub(super) framework: Option<InstalledFramework>,
    /// The CUDA inside the framework's own wheel, for a cell that has no other.
    pub(super) carried_cuda: Option<Version>,
}

/// A project of the user's that is built from its sources.
#[derive(Clone)]
pub struct ProjectSource {
    /// The project's name, or that of its folder if only a build tells it.
    pub name: String,
    pub tree: SourceTree,
    pub project: SourceProject,
}

impl ProjectSource {
    /// Whether it has code to compile. A wheel of any other project is the same on every stack.
    pub fn has_native_code(&self) -> bool {
        self.tree
            .has_files(&["c", "cc", "cpp", "cxx", "cu", "pyx", "rs", "f90"])
    }

    pub fn has_cuda_code(&self) -> bool {
        self.tree.has_files(&["cu"])
    }
}

/// The framework among a cell's wheels.
#[derive(Clone, Serialize, Deserialize)]
pub struct InstalledFramework {
    /// The Python module to import.
    pub module: Option<String>,
    /// The folder inside site-packages in which it looks for cuDNN.
    pub cudnn_folder: Option<String>,
    /// The Python project whose wheel holds the framework's CUDA code.
    pub project: String,
    pub release: Version,
}

/// The packages and the user's own files that serve one [`Purpose`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PackageSet {
    pub version: Option<Version>,
    pub packages: Vec<Package>,
    pub own_files: Vec<PathBuf>,
    /// Where its wheels are looked for before the user's usual indexes.
    pub index: WheelIndex,
}

/// What a cell has a package set for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Axis(Axis),
    Wheels,
    Sources,
    Tools,
}

/// The container image that a cell's `os` means.
#[derive(Clone)]
pub enum Image {
    /// One that knowngood builds from these packages.
    Base(PackageSet),
    Named(String),
    Dockerfile(PathBuf),
    /// A file in Apptainer's format.
    Sif(PathBuf),
}

impl InstalledFramework {
    pub(super) fn new(framework: &Framework, project: String, release: Version) -> Self {
        let search = framework.cudnn_search(&release);
        Self {
            module: framework.module.clone(),
            cudnn_folder: search
                .and_then(|search| search.site_packages_folder())
                .map(Into::into),
            project,
            release,
        }
    }
}

impl Purpose {
    /// Returns the value of `layer` in a result's list of packages.
    fn key(self) -> &'static str {
        match self {
            Self::Axis(axis) => axis.key(),
            Self::Wheels => "packages",
            Self::Sources => "sources",
            Self::Tools => "tools",
        }
    }
}

impl From<Pin> for PackageSet {
    fn from(pin: Pin) -> Self {
        Self {
            version: pin.version,
            packages: pin.packages,
            ..Self::default()
        }
    }
}

impl PackageSet {
    pub(super) fn is_empty(&self) -> bool {
        self.packages.is_empty() && self.own_files.is_empty()
    }

    pub(super) fn has_wheels(&self) -> bool {
        self.packages.iter().any(Package::is_wheel)
    }

    /// Lists its contents for a result. `own_digests` are the digests of its own files, in order.
    pub fn listing(&self, purpose: Purpose, own_digests: &[&str]) -> Vec<LockedPackage> {
        let mut listing = Vec::new();
        for package in &self.packages {
            listing.push(LockedPackage {
                layer: purpose.key().to_owned(),
                source: <&str>::from(package.source).to_owned(),
                name: package.name.clone(),
                version: package.version.clone(),
                file: package.file_name().to_owned(),
                sha256: package.sha256.clone(),
            });
        }
        for (path, digest) in self.own_files.iter().zip(own_digests) {
            listing.push(describe_own_file(purpose, path, digest));
        }
        listing
    }
}

fn describe_own_file(purpose: Purpose, path: &Path, digest: &str) -> LockedPackage {
    let file = path
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    // Only a wheel's file name tells its project and version.
    let (name, version) = match file.split('-').collect::<Vec<_>>()[..] {
        [name, version, ..] if file.ends_with(".whl") => (name, version),
        _ => (file, ""),
    };
    LockedPackage {
        layer: purpose.key().to_owned(),
        source: "path".to_owned(),
        name: name.to_owned(),
        version: version.to_owned(),
        file: file.to_owned(),
        sha256: digest.to_owned(),
    }
}

impl EnvironmentSpec {
    /// Returns every package set, in the order that results list them.
    pub fn package_sets(&self) -> Vec<(Purpose, &PackageSet)> {
        let mut sets = Vec::new();
        if let Some(Image::Base(base)) = &self.image {
            sets.push((Purpose::Axis(Axis::Os), base));
        }
        sets.push((Purpose::Axis(Axis::Driver), &self.driver));
        sets.push((Purpose::Axis(Axis::Cuda), &self.cuda));
        for (component, set) in &self.components {
            sets.push((Purpose::Axis(Axis::Component(*component)), set));
        }
        sets.push((Purpose::Axis(Axis::Python), &self.python));
        sets.push((Purpose::Wheels, &self.wheels));
        if let Some((_, source)) = &self.stray {
            sets.push((Purpose::Axis(Axis::Stray), source));
        }
        sets.push((Purpose::Sources, &self.sources));
        sets.push((Purpose::Tools, &self.tools));
        sets
    }

    /// Returns every package that has to be downloaded, whether it is cached or not.
    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.package_sets()
            .into_iter()
            .flat_map(|(_, set)| &set.packages)
    }

    /// Returns the packages of every axis on which a matrix can give a URL.
    #[cfg(unix)]
    pub fn axis_packages_mut(&mut self) -> impl Iterator<Item = &mut Package> {
        let stray = self.stray.iter_mut().map(|(_, source)| source);
        let sets = [&mut self.driver, &mut self.cuda]
            .into_iter()
            .chain(self.components.values_mut())
            .chain(stray);
        sets.flat_map(|set| &mut set.packages)
    }

    /// Returns the size of each package that is not yet in the cache, by digest.
    #[cfg(unix)]
    pub fn downloads(&self, cache: &crate::packages::Cache) -> BTreeMap<String, u64> {
        self.packages()
            .filter(|package| !cache.has(&package.sha256))
            .map(|package| (package.sha256.clone(), package.size.unwrap_or(0)))
            .collect()
    }

    /// Whether all of its files, and its image if it has one, come from locked packages.
    pub fn is_all_packages(&self) -> bool {
        let mut sets = self.package_sets().into_iter();
        matches!(self.image, None | Some(Image::Base(_)))
            && self.unbuilt.is_empty()
            && self.activated.is_empty()
            && sets.all(|(_, set)| set.own_files.is_empty())
    }

    /// Whether its tools include CUDA's compiler.
    pub fn has_nvcc(&self) -> bool {
        self.has_nvcc
    }

    /// Returns the file name of each package.
    pub fn files(&self) -> Vec<&str> {
        self.packages().map(Package::file_name).collect()
    }

    /// Returns a copy for a machine that gets the image by other means.
    #[cfg(unix)]
    pub fn without_image(&self) -> Self {
        Self {
            image: None,
            ..self.clone()
        }
    }

    /// Returns a spec with only the wheels whose GPU code is counted, or `None` if there are none.
    pub fn for_inspection(&self) -> Option<Self> {
        let wheels = self.wheels_under_test();
        if wheels.is_empty() {
            return None;
        }
        Some(Self {
            wheels,
            python: PackageSet {
                version: self.python.version.clone(),
                ..PackageSet::default()
            },
            framework: self.framework.clone(),
            ..Self::default()
        })
    }

    /// Returns the framework's wheel and the user's own, without their dependencies.
    pub(super) fn wheels_under_test(&self) -> PackageSet {
        let mut wheels = self.wheels.clone();
        wheels
            .packages
            .retain(|package| self.is_framework_project(&package.name));
        wheels
    }

    pub(super) fn is_framework_project(&self, project: &str) -> bool {
        self.framework
            .as_ref()
            .is_some_and(|framework| framework.project == project)
    }

    /// Returns the CUDA that the cell runs on, whether it is installed separately or inside the
    /// framework.
    pub(super) fn cuda_version(&self) -> Option<&Version> {
        self.cuda.version.as_ref().or(self.carried_cuda.as_ref())
    }

    /// Returns the cell's Python without its patch number, such as 3.12.
    pub(super) fn python_series(&self) -> Version {
        match &self.python.version {
            Some(version) => version.truncated(2),
            None => Version::new(&DEFAULT_PYTHON),
        }
    }
}
