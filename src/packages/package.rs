//! One downloadable file: a wheel, a package of conda or Debian, or a user's archive.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::{Component, Version};
use crate::util::text;

/// A file that is identified by its SHA-256, as the lock file stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    pub source: PackageSource,
    pub name: String,
    pub version: String,
    /// The file's name. For conda and Debian, its folder on the mirror comes before it.
    pub file: String,
    pub sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// Where to download it, if it was resolved in this run. URLs are never stored, because they
    /// differ between users and may hold secrets.
    #[serde(skip)]
    pub url: Option<Url>,
}

/// The kind of place that a package comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PackageSource {
    Conda,
    Pypi,
    Debian,
    /// A URL that the matrix gives.
    Url,
}

impl Package {
    pub fn file_name(&self) -> &str {
        text::file_name(&self.file)
    }

    pub fn is_wheel(&self) -> bool {
        self.source == PackageSource::Pypi
    }

    /// Returns the first three numbers of its version.
    pub fn release(&self) -> Option<Version> {
        Some(Version::leading(&self.version)?.truncated(3))
    }

    /// Returns the library on top of CUDA, such as cuDNN or NCCL, that this package holds, if any.
    pub fn component(&self) -> Option<Component> {
        match self.source {
            PackageSource::Conda => {
                Component::all().find(|component| component.conda.contains(&self.name))
            }
            PackageSource::Pypi => Component::from_wheel(&self.name),
            PackageSource::Debian | PackageSource::Url => None,
        }
    }

    /// Returns the release of `component` that this package holds, if it holds that component.
    pub fn release_of(&self, component: Component) -> Option<Version> {
        if self.component() == Some(component) {
            self.release()
        } else {
            None
        }
    }
}

/// Whether `path` names a shared library that can be loaded on this system.
pub fn is_shared_library(path: &str) -> bool {
    let name = text::file_name(path);
    if cfg!(windows) {
        return name.to_ascii_lowercase().ends_with(".dll");
    }
    // Stubs only serve the linker, and would hide the real library.
    if path.split('/').any(|folder| folder == "stubs") {
        return false;
    }
    let Some((_, version)) = name.split_once(".so") else {
        return false;
    };
    name.starts_with("lib")
        && version
            .bytes()
            .all(|byte| byte == b'.' || byte.is_ascii_digit())
}

/// Returns a wheel for tests, whose hash follows from its name and version.
#[cfg(test)]
pub fn made_up_wheel(name: &str, version: &str) -> Package {
    let file = format!("{name}-{version}.whl");
    Package {
        source: PackageSource::Pypi,
        name: name.into(),
        version: version.into(),
        sha256: crate::util::digest::of_bytes(&file),
        file,
        size: None,
        url: None,
    }
}
