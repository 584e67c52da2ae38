//! Defines how `results.json` stores one check. A check is one process that loads a library,
//! imports a framework or runs a workload (a built-in test, or a command of the user's).
//!
//! These types are stored, so fields may be added, but none may be renamed or removed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{CheckStatus, TestCounts, Timing, Version};

/// The result of a load check, an import or a workload.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub name: String,
    /// Which kind of the user's commands it is. A built-in check has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    pub status: CheckStatus,
    /// Why it did not pass.
    pub reason: Option<String>,
    /// The device that did the work, if that is known: a GPU model or `cpu`.
    pub device: Option<String>,
    pub seconds: f64,
    /// The paths of the CUDA libraries that it mapped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mapped: Vec<String>,
    /// On Windows, every DLL that a command loaded, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dlls: Vec<Dll>,
    /// The file that each module under test was imported from.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub imported: BTreeMap<String, String>,
    /// The version of each library that a framework was compiled against.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub built_with: BTreeMap<String, Version>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<VariantResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timings: Vec<Timing>,
    /// The tests in the JUnit report that a command wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    /// The names of the first 200 tests that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_tests: Vec<String>,
    /// The files that were kept from the work folder. They are in `artifacts/NAME/` beside the
    /// results, where NAME is that of the cell's log without `.log`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<String>,
}

/// Which kind of the user's commands a check is.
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
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Setup,
    Command,
}

/// A DLL that a command loaded.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dll {
    pub path: String,
    /// Its file version. For most of NVIDIA's DLLs that is not the release.
    pub version: Option<Version>,
    pub sha256: Option<String>,
}

/// The result of one variant of a workload, such as `3x3 f16 NHWC`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct VariantResult {
    pub name: String,
    pub status: CheckStatus,
    /// Why it did not pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
