//! Describes a framework such as PyTorch or Paddle: how it is installed, which builds it has, where
//! it looks for cuDNN, and which versions of cuDNN it accepts.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::{Axis, Version};

/// An entry of `catalog/data/frameworks.yaml`, whose header explains each field, or of a matrix.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Framework {
    pub name: String,
    pub title: String,
    pub also_called: Vec<String>,
    pub like: Option<String>,
    pub module: Option<String>,
    pub operations: Vec<Operation>,
    pub cudnn_rule: VersionRule,
    pub only_warns: bool,
    pub search: Vec<Search>,
    pub binaries: Vec<String>,
    pub package: String,
    pub add_on: Option<String>,
    pub needs: Vec<Need>,
    pub toolkit: Vec<String>,
    pub newest_python: Option<Version>,
    pub pins_what_it_was_built_with: bool,
    pub complete_majors: Vec<u32>,
    pub has_unlisted_builds: bool,
    pub on_torch_index: bool,
    /// The user's adapter script, relative to the matrix file. Built-in ones are found by name.
    #[serde(skip)]
    pub script: Option<PathBuf>,
    /// Where the user gets the builds that the public index lacks.
    #[serde(skip)]
    pub source: Option<BuildSource>,
    /// The builds that the matrix describes. `catalog::all_builds` adds the built-in ones.
    #[serde(skip)]
    pub own_builds: Vec<FrameworkBuild>,
}

/// One release of a framework, made for one CUDA.
#[derive(Clone, Debug, Deserialize)]
pub struct FrameworkBuild {
    pub framework: String,
    /// The release, such as 2.9.
    pub series: Version,
    /// The name of the build, such as `cu130`.
    pub build: String,
    /// Whether it is the build of this release that the public index has.
    pub public: bool,
    pub cuda: Version,
    /// The oldest CUDA that it runs on, where the vendor allows an older minor than `cuda`.
    pub oldest_cuda: Option<Version>,
    pub cudnn: Option<Version>,
    /// Whether CUDA and cuDNN are linked into its own library, so that it can be given no others.
    pub linked_statically: bool,
    pub oldest_python: Option<Version>,
    pub newest_python: Option<Version>,
    /// Where these facts are published.
    pub source: String,
    /// Whether a cell gets it only by naming it, and not by its `cuda`.
    #[serde(skip)]
    pub only_if_named: bool,
    /// Whether it comes from the user's matrix, rather than from the catalog.
    #[serde(skip)]
    pub is_from_matrix: bool,
    /// Where the user gets it, if not from the public index.
    #[serde(skip)]
    pub found_at: Option<BuildSource>,
}

/// Where a user gets a framework's builds. The text may hold the placeholders `{build}`,
/// `{version}` and those for the numbers of `{cuda}`.
#[derive(Clone, Debug)]
pub enum BuildSource {
    /// The URL of a package index.
    Index(String),
    /// A pattern for wheel files, relative to the matrix file.
    Wheel(String),
}

/// How the loaded cuDNN must relate to the one that a framework was built with.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    VariantArray,
    Default,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum VersionRule {
    /// It must be the same release.
    Exact,
    /// It must have the same major, and the same or a newer minor.
    NoOlderMinor,
    /// It must have the same major.
    #[default]
    SameMajor,
}

/// What a framework's script computes, to be checked against the reference.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Operation {
    PoolBackward,
    BatchnormBackward,
    ConvStep,
    PoolForward,
    BatchnormForward,
    ConvForward,
}

/// How the releases `from..before` of a framework search for cuDNN.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    pub from: Option<Version>,
    pub before: Option<Version>,
    /// Whether it opens `libcudnn.so`, a name that NVIDIA's wheels lack.
    pub unversioned: bool,
    /// Where it looks, in order. Each is `loader`, an absolute folder, or a folder in
    /// site-packages.
    pub places: Vec<String>,
    pub folder_flag: Option<FolderFlag>,
}

/// An environment variable that names a folder to search before all other places.
/// The framework reads it only after `old` has been replaced with `new` in its `file`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FolderFlag {
    pub variable: String,
    pub file: String,
    /// This and `new` go into a `sed` command unescaped.
    pub old: String,
    pub new: String,
}

/// A package that the releases `from..before` need and do not declare.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Need {
    pub requirement: String,
    pub from: Option<Version>,
    pub before: Option<Version>,
    /// The declared dependency that it stands in for.
    pub replaces: Option<String>,
    /// Whether it is plain Python with no wheel, so that its module is taken from its source
    /// archive.
    pub source_only: bool,
    /// Whether an entry for the same project in the matrix's `packages` replaces it.
    pub unless_named: bool,
    /// Whether only knowngood's workloads need it, so that `lookup` does not install it.
    pub for_workloads: bool,
}

fn is_within(release: &Version, from: Option<&Version>, before: Option<&Version>) -> bool {
    from.is_none_or(|from| release >= from) && before.is_none_or(|before| release < before)
}

impl Framework {
    /// Returns the operation that proves the most: a convolution, or else the first that it has.
    pub fn main_operation(&self) -> Option<Operation> {
        [Operation::ConvStep, Operation::ConvForward]
            .into_iter()
            .find(|operation| self.operations.contains(operation))
            .or(self.operations.first().copied())
    }

    /// Returns the packages that a release needs and does not declare.
    pub fn undeclared_needs<'a>(&'a self, release: &'a Version) -> impl Iterator<Item = &'a Need> {
        self.needs
            .iter()
            .filter(|need| is_within(release, need.from.as_ref(), need.before.as_ref()))
    }

    /// Returns how a release searches for cuDNN.
    pub fn cudnn_search(&self, release: &Version) -> Option<&Search> {
        self.search
            .iter()
            .find(|search| is_within(release, search.from.as_ref(), search.before.as_ref()))
    }
}

impl Need {
    /// Returns the project that it holds back, if it is a cap such as `numpy<2`.
    pub fn capped_project(&self) -> Option<&str> {
        Some(self.requirement.split_once('<')?.0)
    }

    /// Whether it is a cap, and this release of this project is above it.
    pub fn is_exceeded_by(&self, project: &str, version: &str) -> bool {
        self.requirement.split_once('<').is_some_and(|(name, cap)| {
            let versions = Version::leading(version).zip(Version::leading(cap));
            name == project
                && self.replaces.is_none()
                && versions.is_some_and(|(version, cap)| version >= cap)
        })
    }
}

impl FrameworkBuild {
    /// Returns the release of CUDA or cuDNN that it was built with. The catalog records no other
    /// axis.
    pub fn built_with(&self, axis: Axis) -> Option<&Version> {
        match axis {
            Axis::Cuda => Some(&self.cuda),
            Axis::CUDNN => self.cudnn.as_ref(),
            _ => None,
        }
    }

    /// Whether it runs on this CUDA. From CUDA 11 on, a build also runs on later minors of its
    /// major.
    pub fn runs_on(&self, cuda: &Version) -> bool {
        let oldest = self.oldest_cuda.as_ref().unwrap_or(&self.cuda);
        cuda.agrees_with(&self.cuda)
            || (cuda.major() >= 11 && cuda.major() == self.cuda.major() && oldest <= cuda)
    }
}

impl Search {
    /// The entry of `places` that stands for the loader's own search.
    pub const LOADER: &str = "loader";

    pub fn asks_loader_first(&self) -> bool {
        self.places
            .first()
            .is_some_and(|first| first == Self::LOADER)
    }

    /// Returns the first of its places that is inside site-packages.
    pub fn site_packages_folder(&self) -> Option<&str> {
        self.places
            .iter()
            .map(String::as_str)
            .find(|place| *place != Self::LOADER && !place.starts_with('/'))
    }
}

impl Operation {
    pub const ALL: &[Self] = Self::VARIANTS;
    /// The operations that make up training.
    pub const TRAINING: [Self; 3] = [Self::PoolBackward, Self::BatchnormBackward, Self::ConvStep];

    /// Returns the name of its workload for a framework, such as `paddle-pool-backward`.
    pub fn workload_name(self, framework: &str) -> String {
        format!("{framework}-{self}")
    }
}

impl VersionRule {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Whether a framework that was built with `built` accepts `loaded`. If `loaded` is only a
    /// series, such as `9`, it is refused only if all of its releases would be.
    pub fn accepts(self, built: &Version, loaded: &Version) -> bool {
        match self {
            Self::Exact => loaded.truncated(3).agrees_with(built),
            Self::SameMajor => loaded.major() == built.major(),
            Self::NoOlderMinor => {
                loaded.major() == built.major()
                    && (loaded.precision() < 2 || loaded.minor() >= built.minor())
            }
        }
    }

    /// Says in words which versions a framework accepts if it was built with `built`.
    pub fn wanted(self, built: &Version) -> String {
        match self {
            Self::Exact => format!("exactly {}", built.truncated(3)),
            Self::NoOlderMinor if built.precision() > 1 => {
                format!("{} or a newer {}.x", built.truncated(2), built.major())
            }
            Self::SameMajor | Self::NoOlderMinor => format!("{}.x", built.major()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn each_rule_draws_its_own_line() {
        let accepts = |rule: VersionRule, loaded| rule.accepts(&v("8.6.0"), &v(loaded));
        assert!(
            accepts(VersionRule::NoOlderMinor, "8.9.7")
                && !accepts(VersionRule::NoOlderMinor, "8.5.0")
        );
        assert!(!accepts(VersionRule::NoOlderMinor, "9.12.0"));
        assert!(accepts(VersionRule::SameMajor, "8.5.0"));
        assert!(accepts(VersionRule::Exact, "8.6.0.163") && !accepts(VersionRule::Exact, "8.6.1"));
    }
}
