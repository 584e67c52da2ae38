//! Loads `data/packages.yaml`, which says how to read each built-in package's wheels, and how that
//! package is installed. The file's header explains each field.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::frameworks::framework;
use crate::model::{Framework, Version, VersionRule};
use crate::util::yaml;

/// A package with GPU code, which one or more projects on an index provide.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GpuPackage {
    pub name: String,
    pub projects: Vec<String>,
    pub role: Role,
    pub series_numbers: Option<usize>,
    pub every_release: bool,
    pub headers: Vec<Header>,
    pub count: Option<Vec<String>>,
    pub may_be_plain_python: bool,
    pub library_for_each_cuda: bool,
    pub self_contained: bool,
    pub built_alongside: Option<String>,
    pub any_minor_from: Option<Version>,
    pub only_if_named: bool,
    pub oldest_gpu: BTreeMap<Version, Version>,
    pub oldest_cuda: Vec<Version>,
    pub extras: Vec<String>,
    pub front: Option<Front>,
    pub overwritten_by: Option<String>,
    pub note: Option<String>,
    pub check: Option<String>,
}

/// What a package is to the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// People install it for its own sake.
    #[default]
    Application,
    /// Other packages pull it in, and it is named in a command only to hold it back.
    Library,
}

/// A small file in a wheel, with a regular expression for each fact that it states.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Header {
    pub file: String,
    pub cpu: Option<String>,
    pub cuda: Option<String>,
    pub cudnn: Option<String>,
    pub list: Option<String>,
    pub sass: Option<String>,
    pub ptx: Option<String>,
}

/// The project through whose extras a package is installed, as `jax[cuda12]` installs its plugin.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Front {
    /// The CUDA major that each extra stands for.
    pub extras: BTreeMap<String, u32>,
    pub with_libraries: String,
    pub without_libraries: String,
}

/// Returns every built-in package, in the order of the file.
pub fn packages() -> &'static [GpuPackage] {
    static ALL: LazyLock<Vec<GpuPackage>> = LazyLock::new(|| {
        let mut packages: Vec<GpuPackage> = yaml::from_str(include_str!("data/packages.yaml"))
            .expect("tests read this built-in file");
        for package in &mut packages {
            if package.projects.is_empty() {
                package.projects.push(package.name.clone());
            }
        }
        packages
    });
    &ALL
}

impl GpuPackage {
    /// Describes a project that is not built in, so that the general reader is used on it.
    pub fn general(project: &str) -> Self {
        Self {
            name: project.to_owned(),
            projects: vec![project.to_owned()],
            ..Self::default()
        }
    }

    /// Whether installing the project of this name installs the package.
    pub fn is_installed_by(&self, project: &str) -> bool {
        self.projects.iter().any(|own| own == project)
            || (self.front.is_some() && self.name == project)
    }

    /// Returns the framework of the same name, if there is one.
    pub fn framework(&self) -> Option<&'static Framework> {
        framework(&self.name)
    }

    /// Returns how the loaded cuDNN must relate to the one that a build names.
    pub fn cudnn_rule(&self) -> VersionRule {
        self.framework()
            .map(|framework| framework.cudnn_rule)
            .unwrap_or_default()
    }

    /// Returns the series of a release, such as 2.8 for torch 2.8.0.
    pub fn series(&self, release: &Version) -> Version {
        release.truncated(self.series_numbers.unwrap_or(2))
    }
}
