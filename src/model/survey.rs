//! Defines what the probe finds in an environment that exists already, such as a user's image.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ExpectedLibraries, Library};

/// The libraries and Python packages of an environment. Paths are as the cell sees them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub python: Option<FoundPython>,
    /// The file of each of NVIDIA's libraries, except the driver.
    pub libraries: BTreeMap<Library, String>,
    /// The sub-libraries that lie beside its cuDNN, such as `ops`.
    pub cudnn_parts: Vec<String>,
    /// The files that pip recorded for cuDNN's wheel.
    pub expected: ExpectedLibraries,
    pub packages: Vec<FoundPackage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundPython {
    /// The name under which it is on `PATH`.
    pub program: String,
    pub version: String,
    /// The frameworks' modules that it has.
    pub modules: Vec<String>,
}

/// An installed Python package.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundPackage {
    /// Its normalised name.
    pub name: String,
    pub version: String,
    /// Its files near the top of site-packages, if it is a package with GPU code.
    pub files: Vec<String>,
}
