//! Holds what a user's project asks to have installed, and works out which CUDA, cuDNN and Python
//! follow from that.

use std::collections::BTreeMap;

use pep508_rs::MarkerTree;

use super::dependency::{Dependency, machine_marker};
use crate::catalog;
use crate::model::{Component, Framework, Platform, Version};
use crate::util::requirement::project_name;

/// The name under which Python itself is a dependency.
pub const PYTHON: &str = "python";

/// The minors of Python 3, in the order in which they are preferred where none is named.
pub const PYTHON_MINORS: [u32; 9] = [12, 11, 10, 9, 8, 7, 6, 13, 14];

/// The packages of conda and PyPI whose version is that of CUDA.
const CUDA_PACKAGES: [&str; 5] = [
    "cudatoolkit",
    "cuda-toolkit",
    "cuda-version",
    "pytorch-cuda",
    "nvidia-cuda-runtime",
];

/// What a project's files say about it.
#[derive(Default)]
pub struct Project {
    pub name: Option<String>,
    pub dependencies: Vec<Dependency>,
    /// The entries of pip's `-c` lists.
    pub constraints: Vec<Dependency>,
    /// The package indexes that it names.
    pub indexes: Vec<Index>,
    /// Whether `dependencies` come from a lock file, and so are all that gets installed.
    pub is_locked: bool,
    /// Its extras and dependency groups, each with the others that it includes.
    pub groups: BTreeMap<String, Vec<String>>,
    /// The groups that are installed unless one asks otherwise, if the project names them.
    pub default_groups: Option<Vec<String>>,
    /// The machines that it is for, if it is not for all.
    pub environments: Vec<MarkerTree>,
    /// The places of entries that do not say what they install, such as a folder's path.
    pub unnamed: Vec<String>,
    /// What pip's lists ask for, each with its place, as written and with its `--hash` options.
    pub lines: Vec<(String, String)>,
    /// The folders of the projects that a lock file was made for, relative to it.
    pub folders: Vec<String>,
    /// Whether some of `dependencies` are conda's packages.
    pub is_for_conda: bool,
}

/// A package index that a project names.
#[derive(Clone)]
pub struct Index {
    pub url: String,
    /// Whether a package that it has is taken from no other index.
    pub is_first: bool,
}

/// What the URL of an index says about the builds of PyTorch on it.
#[derive(Clone, Copy, PartialEq)]
pub enum IndexKind<'a> {
    /// It ends in the name of a CUDA build, such as `cu126`.
    Cuda(&'a str),
    /// It is for the CPU, or for another maker's GPUs.
    WithoutCuda,
    /// It has nightly builds, or those for every kind of hardware.
    Unknown,
    /// Nothing sets it apart from the default index.
    Ordinary,
}

impl<'a> IndexKind<'a> {
    pub fn of(url: &'a str) -> Self {
        let mut folders = url
            .rsplit('/')
            .filter(|part| !part.is_empty() && !part.ends_with(".html"));
        let (last, parent) = (
            folders.next().unwrap_or_default(),
            folders.next().unwrap_or_default(),
        );
        if [catalog::CPU_BUILD, "xpu"].contains(&last) || last.starts_with("rocm") {
            Self::WithoutCuda
        } else if last == "whl" || [last, parent].contains(&"nightly") {
            Self::Unknown
        } else if catalog::cuda_of_build(last).is_some() {
            Self::Cuda(last)
        } else {
            Self::Ordinary
        }
    }
}

impl Project {
    /// Keeps what applies on a platform, with the constraints folded into the dependencies.
    pub fn on_platform(mut self, platform: Platform) -> Self {
        let machine = machine_marker(platform, None);
        for list in [&mut self.dependencies, &mut self.constraints] {
            list.retain(|dependency| dependency.applies_on(&machine, &[]));
        }
        self.apply_constraints();
        self
    }

    /// Adds a dependency of an extra or a group. It tells versions, but is not copied into a matrix.
    pub fn add_to_group(&mut self, group: &str, dependency: Dependency) {
        let group = project_name(group);
        self.groups.entry(group.clone()).or_default();
        self.dependencies.push(Dependency {
            group: Some(group),
            pip_requirement: None,
            ..dependency
        });
    }

    /// Returns the named groups together with the default ones, and all that those include.
    pub fn with_implied_groups(&self, named: &[String]) -> Vec<String> {
        let mut groups = named.to_vec();
        // uv installs `dev` unless it is told otherwise.
        groups.extend(self.default_groups.clone().unwrap_or(vec!["dev".into()]));
        let mut next = 0;
        while let Some(group) = groups.get(next) {
            let mut included = self.groups.get(group).cloned().unwrap_or_default();
            included.retain(|name| !groups.contains(name));
            groups.extend(included);
            next += 1;
        }
        groups
    }

    /// Narrows each dependency to what its constraints allow, and drops the other constraints.
    fn apply_constraints(&mut self) {
        for constraint in std::mem::take(&mut self.constraints) {
            let mut is_used = false;
            for dependency in &mut self.dependencies {
                if dependency.name == constraint.name {
                    let bounds = dependency.versions.iter().chain(constraint.versions.iter());
                    dependency.versions = bounds.cloned().collect();
                    is_used = true;
                }
            }
            // Keep the constraint as a dependency, so that the drafted `packages` carry its bounds.
            if is_used {
                self.dependencies.push(constraint);
            }
        }
    }

    /// Returns the dependency that says the most about a framework's version: a pin, or else
    /// bounds.
    pub fn dependency_on(&self, framework: &Framework) -> Option<&Dependency> {
        self.dependencies
            .iter()
            .filter(|dependency| dependency.provides(framework))
            .min_by_key(|dependency| (dependency.pin().is_none(), dependency.versions.is_empty()))
    }

    /// Whether the project runs on a Python series such as 3.12.
    pub fn allows_python(&self, series: &Version) -> bool {
        self.dependencies
            .iter()
            .filter(|dependency| dependency.name == PYTHON)
            .all(|python| {
                let pin = python.pinned_version();
                python.allows(series) || pin.is_some_and(|pin| pin.starts_with(series))
            })
    }

    /// Returns the CUDA that the project pins, such as 12.4.
    pub fn pinned_cuda(&self) -> Option<Version> {
        Some(self.first_pin(is_cuda)?.truncated(2))
    }

    /// Returns the cuDNN that the project pins, such as 9.1.0.
    pub fn pinned_cudnn(&self) -> Option<Version> {
        Some(self.first_pin(is_cudnn)?.truncated(3))
    }

    /// Returns its pip requirements, except for frameworks and NVIDIA's libraries. A matrix
    /// installs those through its axes, and not through `packages`.
    pub fn other_packages(&self) -> impl Iterator<Item = &str> {
        self.dependencies
            .iter()
            .filter(|dependency| !is_supplied_by_axes(dependency))
            .filter_map(|dependency| dependency.pip_requirement.as_deref())
    }

    /// Returns the names of its other requirements, which come from conda or from a URL.
    pub fn packages_not_for_pip(&self) -> impl Iterator<Item = &str> {
        let others = self.dependencies.iter().filter(|it| {
            it.pip_requirement.is_none()
                && it.group.is_none()
                && it.index.is_none()
                && !is_supplied_by_axes(it)
        });
        others.map(|it| &*it.name).filter(|name| *name != PYTHON)
    }

    fn first_pin(&self, is_wanted: fn(&Dependency) -> bool) -> Option<Version> {
        self.dependencies
            .iter()
            .filter(|dependency| is_wanted(dependency))
            .find_map(Dependency::pinned_version)
    }
}

fn is_cuda(dependency: &Dependency) -> bool {
    CUDA_PACKAGES.contains(&dependency.family())
}

fn is_cudnn(dependency: &Dependency) -> bool {
    let cudnn = Component::CUDNN.spec();
    let mut names = cudnn.conda.iter().chain(&cudnn.wheel);
    names.any(|name| name.trim_end_matches("-cu{cuda}") == dependency.family())
}

fn is_supplied_by_axes(dependency: &Dependency) -> bool {
    let mut frameworks = catalog::frameworks().iter();
    dependency.name.starts_with("nvidia-")
        || is_cuda(dependency)
        || is_cudnn(dependency)
        || frameworks.any(|framework| dependency.provides(framework))
}
