//! Defines a reason not to install something on a machine, and how a build fares on one.

use serde::Serialize;

use crate::model::{Target, Version};

/// How sure it is that something will fail, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    /// Reading a large library in its wheel would settle it.
    #[serde(rename = "unknown")]
    Unread,
    Unknown,
    Certain,
}

/// Why a package does not suit a machine, or is not known to.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    /// The catalog's name for the package at fault.
    pub package: String,
    /// The requirement that brought that package in, as the user's file has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requirement: Option<String>,
    /// Where that requirement stands, such as `requirements.txt:3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    pub certainty: Certainty,
    /// A whole sentence.
    pub message: String,
}

/// How a build fares on a machine.
#[derive(Clone, Default)]
pub struct Suitability {
    /// The surest reason not to install it.
    pub problem: Option<Problem>,
    /// The cards that it covers only through PTX.
    pub through_ptx: Vec<Target>,
    pub oldest_driver: Option<&'static Version>,
}

impl Problem {
    pub fn new(certainty: Certainty, package: &str, message: String) -> Self {
        Self {
            package: package.to_owned(),
            requirement: None,
            place: None,
            certainty,
            message,
        }
    }

    pub fn certain(package: &str, message: String) -> Self {
        Self::new(Certainty::Certain, package, message)
    }

    pub fn unknown(package: &str, message: String) -> Self {
        Self::new(Certainty::Unknown, package, message)
    }
}
