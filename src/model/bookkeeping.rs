//! Defines what `results.json` records about a run as a whole, so that runs can be merged and
//! compared without their matrix file. A runner is a machine that took part in the run, and a cell
//! is one combination that the matrix tests.
//!
//! These types are stored, so fields may be added, but none may be renamed or removed.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::{Arch, CellResult, Coordinates, Past, Shard};
use crate::util::digest;

/// The fields of `results.json` that describe the run, rather than a cell.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Bookkeeping {
    /// The matrix's `history` setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// The matrix's `catalog` setting: whether the site shows the catalog.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub catalog: bool,
    /// The runner that made the newest run, or several of them after `merge`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runners: Vec<RunnerRecord>,
    /// The id of every cell of the matrix, in order. It is absent if each has a result here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matrix: Vec<String>,
    /// The results that the newest run dropped, because the matrix no longer has their cells.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<Gone>,
    /// What is wrong with the newest run, or with the set of runs that `merge` joined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<Remark>,
    /// The ids of the cells that a stopped or killed run was asked for and did not finish.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreached: Vec<String>,
}

/// How much of each result's history is kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Retention {
    /// This many earlier results.
    Results(usize),
    /// The results of this many days.
    Days(u32),
}

/// One runner's part in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunnerRecord {
    pub platform: String,
    /// The processor, unless it is x86-64.
    #[serde(default, skip_serializing_if = "Arch::is_x86_64")]
    pub arch: Arch,
    /// The models of its GPUs, sorted.
    pub gpus: Vec<String>,
    pub started: Timestamp,
    pub shard: Option<Shard>,
    /// A digest of the ids that were selected, before they were split into shards.
    pub selection: String,
    /// In a shard's own results, those ids. With them, `merge` names the cells of a missing shard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selected: Vec<String>,
    /// The version and a digest of each entry of its lock.
    pub lock: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matrix: Option<MatrixFile>,
    /// Whether it was meant to run a `run:` workload.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_commands: bool,
    /// Whether it was given `--no-gpu`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_gpu: bool,
    /// A digest of the CI pipeline's id, which a job keeps when it is retried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<String>,
}

/// Identifies a matrix, so that it does not take another matrix's results for its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MatrixFile {
    /// The matrix's `name`.
    pub name: String,
    /// The file's name without its folder.
    pub file: String,
    /// A digest of the path from the output folder to the file. Standard input has none.
    pub location: Option<String>,
}

/// The last result of a cell that has left the matrix.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gone {
    pub id: String,
    pub axes: Coordinates,
    pub platform: String,
    /// The processor, unless it is x86-64.
    #[serde(default, skip_serializing_if = "Arch::is_x86_64")]
    pub arch: Arch,
    pub last: Past,
}

/// A warning about a run as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Remark {
    pub kind: RemarkKind,
    pub summary: String,
}

/// What a warning about a run concerns.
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
pub enum RemarkKind {
    MissingShard,
    Unfinished,
    AbsentRunner,
    StaleRun,
    Conflict,
    LocksDiffer,
}

#[cfg(test)]
impl RemarkKind {
    pub const ALL: &[Self] = Self::VARIANTS;
}

impl Bookkeeping {
    /// Returns the matrix of each runner that recorded one.
    pub fn matrices(&self) -> impl Iterator<Item = &MatrixFile> + Clone {
        self.runners
            .iter()
            .filter_map(|runner| runner.matrix.as_ref())
    }

    /// Returns the matrix's `history` setting, or the default. Returns `None` for a run that had no
    /// matrix, such as `run --here`. Such a run records no runners.
    pub fn stated_retention(&self) -> Option<Retention> {
        if self.runners.is_empty() {
            return self.retention;
        }
        Some(self.retention.unwrap_or_default())
    }
}

impl MatrixFile {
    /// Whether both have the same name and file name. The location is ignored, since it tells
    /// matrices apart only within one output folder.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.file == other.file
    }
}

impl RunnerRecord {
    /// Returns the value of `selection` for these cell ids, whatever their order.
    pub fn selection_digest<'a>(ids: impl IntoIterator<Item = &'a str>) -> String {
        let mut ids = Vec::from_iter(ids);
        ids.sort_unstable();
        digest::of_bytes(ids.join("\n"))[..16].to_owned()
    }

    /// Returns its platform and processor as one name.
    pub fn system(&self) -> &str {
        self.arch.system(&self.platform)
    }

    /// Whether both were asked for the same cells on the same kind of machine.
    pub fn has_same_job_as(&self, other: &Self) -> bool {
        self.system() == other.system()
            && self.gpus == other.gpus
            && self.shard == other.shard
            && (self.shard.is_some() || self.selection == other.selection)
    }

    /// Whether both ran in the same CI pipeline.
    pub fn shares_a_pipeline_with(&self, other: &Self) -> bool {
        self.pipeline.is_some() && self.pipeline == other.pipeline
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self::Results(20)
    }
}

impl Remark {
    /// Creates the warning about a run that was to write to this folder and never began.
    pub fn unstarted(folder: &Path) -> Self {
        let name = folder.file_name().unwrap_or_default().display();
        Self {
            kind: RemarkKind::MissingShard,
            summary: format!("The run for `{name}` never started."),
        }
    }

    /// Creates the warning about a run that did not finish. `how` completes "A run …".
    pub fn unfinished(how: &str) -> Self {
        let summary =
            format!("A run {how}, so some results are missing or old; `run --resume` finishes it.");
        Self {
            kind: RemarkKind::Unfinished,
            summary,
        }
    }
}

impl Gone {
    /// Returns its platform and processor as one name.
    pub fn system(&self) -> &str {
        self.arch.system(&self.platform)
    }

    /// Returns what is kept of a result whose cell has left the matrix.
    pub fn from_result(result: &CellResult) -> Self {
        Self {
            id: result.id.clone(),
            axes: result.axes.clone(),
            platform: result.platform.clone(),
            arch: result.arch,
            last: Past::brief(result),
        }
    }
}
