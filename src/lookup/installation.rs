//! The parts of an answer that say how to install it.

use serde::Serialize;

use crate::catalog::Basis;
use crate::model::{Target, Version};

/// One line for a shell, for each installer.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InstallCommand {
    pub pip: String,
    pub uv: String,
    /// The arguments of each call of `install` in those lines, for pip and for uv.
    #[serde(skip)]
    pub steps: Vec<[String; 2]>,
}

/// A package that an answer's command installs.
#[derive(Clone, Debug, Serialize)]
pub struct InstalledPackage {
    pub name: String,
    pub version: String,
    /// The project that holds its GPU code, which for JAX is a plugin.
    #[serde(skip)]
    pub project: String,
    /// The URL of its index, or `None` for the default one.
    pub index: Option<String>,
    /// This and the rest are known only of a package in the catalog.
    pub cuda: Option<Version>,
    pub sass: Vec<Target>,
    pub ptx: Vec<Target>,
    pub basis: Option<Basis>,
}

impl InstalledPackage {
    /// Says what it was built for and how that is known, if it is in the catalog.
    pub fn description(&self) -> Option<String> {
        let names =
            |targets: &[Target]| Vec::from_iter(targets.iter().map(Target::to_string)).join(" ");
        let mut facts = Vec::from_iter(self.cuda.as_ref().map(|cuda| format!("CUDA {cuda}")));
        for (title, targets) in [("code", &self.sass), ("PTX", &self.ptx)] {
            if !targets.is_empty() {
                facts.push(format!("{title} for {}", names(targets)));
            }
        }
        let basis = match self.basis? {
            _ if facts.is_empty() => return None,
            Basis::Counted if !self.sass.is_empty() => "counted in its wheel",
            Basis::Counted | Basis::Header => "as its wheel states",
            Basis::Vendor => "as its vendor states",
        };
        Some(format!(
            "{} {}: {} ({basis}).",
            self.name,
            self.version,
            facts.join(", ")
        ))
    }
}
