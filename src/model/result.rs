//! Defines how `results.json` stores the result of one cell (one combination that a matrix tests),
//! with its history.
//!
//! A result's key is its cell's id together with the kind of machine that it ran on; see
//! `CellResult::key`. A runner is the machine that ran it, and a bench is a timed GPU operation.
//!
//! These types are stored, so fields may be added, but none may be renamed or removed.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::past::{self, Past, PastOutcome, driver_branch, never_started};
use super::{
    Arch, Axis, Cause, Cell, CheckResult, CheckStatus, CodeByFile, Coordinates, DriverMode, Gpu,
    Limitation, Platform, StopReason, TestCounts, Timing, Verdict, Version,
};

/// The result of one cell on one kind of machine.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CellResult {
    pub id: String,
    /// The value of each axis and var, as the matrix wrote it.
    pub axes: Coordinates,
    /// The exact value that was used for each axis and var.
    pub resolved: Coordinates,
    /// Where it ran: `linux`, `windows` or `wine`.
    pub platform: String,
    /// The processor, unless it is x86-64.
    #[serde(default, skip_serializing_if = "Arch::is_x86_64")]
    pub arch: Arch,
    /// The model of the GPU that the cell was given.
    pub gpu: Option<String>,
    pub driver_mode: Option<DriverMode>,
    /// If the cell never started, the GPU models of its runner. The result applies only to those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runner_gpus: Vec<String>,
    /// If its runner's processor is not the cell's, that processor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner_arch: Option<Arch>,
    /// The name of the runtime that ran it, such as `docker`.
    pub runtime: String,
    pub verdict: Verdict,
    /// Why it failed, if the verdict is `fails`.
    pub cause: Option<Cause>,
    /// Why it has this verdict, in one sentence.
    pub summary: String,
    /// Why the run stopped the cell or did not start it, if it did either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    pub findings: Vec<Finding>,
    /// What a reader should know, although it is no failure.
    pub notes: Vec<String>,
    /// The axes of which the framework mapped no file. The cell proves nothing about those pairs.
    pub unused: Vec<String>,
    /// The file that was loaded for each library, under names such as `cudart`.
    pub loaded: BTreeMap<String, Loaded>,
    /// The results of the load checks and imports.
    pub checks: Vec<CheckResult>,
    pub workloads: Vec<CheckResult>,
    pub prediction: Option<Prediction>,
    /// The `why` of the matrix's `expect` entry that matches it.
    pub expected: Option<String>,
    /// Whether it fails without an `expect` entry, or works in spite of one.
    pub unexpected: bool,
    pub time: Timestamp,
    pub seconds: f64,
    /// A digest of the layers, the workloads and their files, and knowngood's version.
    pub inputs: Option<String>,
    /// A digest of its plan and its runner, where those decide `inputs`. It shows without a download
    /// that a run would repeat this result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// When `run --changed` last found its inputs unchanged, and kept it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Timestamp>,
    /// The path of its log, relative to the folder of the results.
    pub log: Option<String>,
    /// A later run of the same key that decided nothing, and so did not replace this result.
    pub later_attempt: Option<Attempt>,
    /// The first attempt, if that failed and the cell then passed when it was run again alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flaky: Option<Attempt>,
    /// Every package that was installed in the cell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<LockedPackage>,
    /// The user's own projects among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub projects: Vec<TestedProject>,
    /// Why an installer would refuse these packages together, if a pin was overridden to test them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overridden: Option<String>,
    /// The digest of the image that it ran in, unless knowngood made that image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The GPU code of the framework (`build`), of the user's own `packages`, and of `cudnn`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gpu_code: BTreeMap<String, CodeByFile>,
    /// The command that runs this cell again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    /// The last timing of each bench that an earlier result of this key had and this one lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_timings: Vec<Timing>,
    /// The earlier results of the same key, oldest first.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "past::read_history"
    )]
    pub history: Vec<Past>,
}

/// A package that was installed in a cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LockedPackage {
    /// What it was installed for: an axis, `packages` or `tools`.
    pub layer: String,
    /// Where it came from: `conda`, `pypi`, `debian`, `url`, `path`, `built` for a project that was
    /// built from its sources, or `found` in an environment that existed already.
    pub source: String,
    pub name: String,
    pub version: String,
    pub file: String,
    pub sha256: String,
}

/// A project of the user's that was installed in a cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TestedProject {
    pub name: String,
    /// It is null if only a build tells it, and none succeeded.
    pub version: Option<String>,
    /// The git commit of its sources. It is null for a wheel, an archive or a plain folder.
    pub commit: Option<String>,
    /// Whether files that git tracks differed from that commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub modified: bool,
}

impl std::fmt::Display for TestedProject {
    /// Writes a phrase such as `mine 1.2 (commit 0123abc, modified)`.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name)?;
        if let Some(version) = &self.version {
            write!(formatter, " {version}")?;
        }
        if let Some(commit) = &self.commit {
            let modified = if self.modified { ", modified" } else { "" };
            write!(formatter, " (commit {commit:.7}{modified})")?;
        }
        Ok(())
    }
}

/// One thing that is wrong with a cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub cause: Cause,
    pub summary: String,
    /// The names of the checks that showed it.
    pub checks: Vec<String>,
    pub evidence: Vec<String>,
    pub fix: String,
}

/// A library file that a cell loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loaded {
    pub version: Option<Version>,
    pub path: String,
    pub sha256: Option<String>,
    /// Whether it is the file that the cell asked for. It is null if the cell asked for none.
    pub asked: Option<bool>,
    /// Whether its release is known, from its content or from its own answer.
    pub verified: bool,
}

/// What the vendors' tables say about a cell. It is shown beside the verdict, and never replaces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prediction {
    pub outlook: Outlook,
    pub cause: Option<Cause>,
    pub why: String,
    /// Where the vendors say so.
    pub sources: Vec<String>,
}

/// The outcome that a prediction expects.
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
pub enum Outlook {
    Supported,
    Fails,
    Unknown,
}

/// A run of a cell that is noted beside its result.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub time: Timestamp,
    pub verdict: Verdict,
    pub summary: String,
    /// Why the run stopped the cell or did not start it, if it did either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
}

impl CellResult {
    /// Creates the result of a cell in which no check has run.
    pub fn without_checks(
        cell: &Cell,
        platform: &str,
        runtime: &str,
        verdict: Verdict,
        summary: String,
        time: Timestamp,
    ) -> Self {
        Self {
            id: cell.id.clone(),
            axes: cell.axes(),
            resolved: Coordinates::new(),
            platform: platform.to_owned(),
            arch: cell.arch(),
            gpu: None,
            driver_mode: None,
            runner_gpus: Vec::new(),
            runner_arch: Some(Platform::HOST.arch).filter(|own| *own != cell.arch()),
            runtime: runtime.to_owned(),
            verdict,
            cause: None,
            summary,
            stop_reason: None,
            findings: Vec::new(),
            notes: Vec::new(),
            unused: Vec::new(),
            loaded: BTreeMap::new(),
            checks: Vec::new(),
            workloads: Vec::new(),
            prediction: None,
            expected: None,
            unexpected: false,
            time,
            seconds: 0.0,
            inputs: None,
            plan: None,
            kept: None,
            log: None,
            later_attempt: None,
            flaky: None,
            packages: Vec::new(),
            gpu_code: BTreeMap::new(),
            projects: Vec::new(),
            overridden: None,
            image: None,
            rerun: None,
            earlier_timings: Vec::new(),
            history: Vec::new(),
        }
    }

    /// Fills in the stop reasons of a result that was stored before they had a field.
    pub fn migrate(&mut self) {
        if self.stop_reason.is_none() {
            self.stop_reason = StopReason::from_stored_summary(&self.summary);
        }
        if let Some(later) = &mut self.later_attempt
            && later.stop_reason.is_none()
        {
            later.stop_reason = StopReason::from_stored_summary(&later.summary);
        }
    }

    /// Returns the path of its log, unless an edited file has it point outside `logs/`.
    pub fn log_name(&self) -> Option<&str> {
        self.log.as_deref().filter(|name| Self::is_log_name(name))
    }

    /// Whether a relative path names a `.log` file directly inside `logs/`.
    pub fn is_log_name(name: &str) -> bool {
        name.strip_prefix("logs/")
            .is_some_and(|file| !file.contains(['/', '\\', ':', '\0']) && file.ends_with(".log"))
    }

    /// Returns its platform and processor as one name.
    pub fn system(&self) -> &str {
        self.arch.system(&self.platform)
    }

    /// Returns its key: the id, system, GPU model, driver branch and driver mode.
    /// Only results with the same key replace each other or are compared.
    pub fn key(&self) -> (&str, &str, Option<&str>, Option<&str>, Option<DriverMode>) {
        (
            &self.id,
            self.system(),
            self.gpu.as_deref(),
            driver_branch(&self.resolved),
            self.driver_mode,
        )
    }

    /// Returns a text that identifies this result among all others. It stays the same when a later
    /// run keeps the result.
    pub fn identity(&self) -> String {
        serde_json::json!([self.key(), self.time, self.verdict]).to_string()
    }

    /// Whether the cell never started, so that its key has no GPU and no driver.
    pub fn is_keyless(&self) -> bool {
        never_started(self.driver_mode, self.verdict, self.cause)
    }

    /// Whether it is from `run --here`, which tests the installed environment and has no matrix.
    pub fn is_from_run_here(&self) -> bool {
        self.axes.contains_key("here")
    }

    pub fn ran_on_gpu(&self) -> bool {
        self.gpu.is_some() && self.verdict.ran()
    }

    /// Returns the names of the workloads that were not skipped, if the cell ran to an answer.
    pub fn workloads_that_ran(&self) -> impl Iterator<Item = &str> {
        self.workloads
            .iter()
            .filter(|check| self.verdict.ran() && check.status != CheckStatus::Skipped)
            .map(|check| check.name.as_str())
    }

    /// Returns the tests of all its workloads together, if any of them reported tests.
    pub fn tests(&self) -> Option<TestCounts> {
        let counts = self.workloads.iter().filter_map(|check| check.tests);
        counts.reduce(|sum, counts| sum + counts)
    }

    /// Returns the names of the tests that failed, as far as they are recorded.
    pub fn failed_tests(&self) -> impl Iterator<Item = &String> {
        self.workloads.iter().flat_map(|check| &check.failed_tests)
    }

    /// Whether it has a workload of this name that was skipped.
    pub fn skipped(&self, workload: &str) -> bool {
        self.workloads
            .iter()
            .any(|check| check.name == workload && check.status == CheckStatus::Skipped)
    }

    /// Returns the skipped checks of a passing cell, which a reader could take for passed.
    /// The built-in workloads of a cell with no GPU are left out, since those are always skipped.
    pub fn notable_skips(&self) -> impl Iterator<Item = &CheckResult> {
        self.workloads
            .iter()
            .filter(|check| check.role.is_some() || self.gpu.is_some())
            .chain(&self.checks)
            .filter(|check| self.verdict.passed() && check.status == CheckStatus::Skipped)
    }

    /// Whether it passed only by loading its libraries, because all of its workloads were skipped.
    pub fn skipped_every_workload(&self) -> bool {
        let mut workloads = self.workloads.iter();
        self.verdict.passed()
            && !self.workloads.is_empty()
            && workloads.all(|check| check.status == CheckStatus::Skipped)
    }

    /// Returns what a passing cell's stack would not do although its GPU can.
    pub fn limitations(&self) -> Vec<Limitation<'_>> {
        if self.verdict.passed()
            && let Some(architecture) = self.resolved.get(Axis::Gpu.key())
            && let Some(capability) = Gpu::parse_architecture(architecture)
        {
            return Limitation::find(&self.workloads, &capability);
        }
        Vec::new()
    }

    /// Returns when the cell was last run, whether or not that run decided anything.
    pub fn last_tried(&self) -> Timestamp {
        self.later_attempt
            .as_ref()
            .map_or(self.renewed(), |later| later.time)
    }

    /// Returns when a run last made this result, or kept it with `--changed`.
    pub fn renewed(&self) -> Timestamp {
        self.kept.unwrap_or(self.time)
    }

    pub fn has_wrong_result(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.cause == Cause::WrongResult)
    }

    /// Whether it has findings, but an error or a stop kept it from the verdict `fails`.
    pub fn has_unconfirmed_failure(&self) -> bool {
        !self.verdict.is_decided() && !self.findings.is_empty()
    }
}

impl Attempt {
    /// Summarises a result.
    pub fn from_result(result: &CellResult) -> Self {
        Self {
            time: result.time,
            verdict: result.verdict,
            summary: result.summary.clone(),
            stop_reason: result.stop_reason,
        }
    }

    /// Returns the attempt of a run that did not get an answer from the cell.
    pub fn stopped(reason: StopReason, time: Timestamp) -> Self {
        Self {
            time,
            verdict: Verdict::Untested,
            summary: reason.summary().to_owned(),
            stop_reason: Some(reason),
        }
    }

    /// Whether the time budget left the cell for a later run.
    pub fn was_deferred(&self) -> bool {
        self.stop_reason == Some(StopReason::TimeBudget)
    }
}

impl Past {
    /// Returns the history entry for a result.
    pub fn from_result(result: &CellResult) -> Self {
        let mut past = Self::brief(result);
        past.ran = result.workloads_that_ran().map(str::to_owned).collect();
        past.failed_tests = result.failed_tests().cloned().collect();
        for package in &result.packages {
            let digest = package.sha256.get(..8).unwrap_or_default();
            past.packages.insert(
                format!("{}/{}", package.layer, package.name),
                format!("{} {digest}", package.version),
            );
        }
        past
    }

    /// Returns the history entry for a result, without its packages and the workloads that ran.
    pub fn brief(result: &CellResult) -> Self {
        let checks = result.checks.iter().chain(&result.workloads);
        let outcome = PastOutcome {
            verdict: result.verdict,
            cause: result.cause,
            resolved: result.resolved.clone(),
            gpu: result.gpu.clone(),
            driver_mode: result.driver_mode,
            accepted: result.verdict == Verdict::Fails && !result.unexpected,
            failed: checks
                .filter(|check| check.status.is_failure())
                .map(|check| check.name.clone())
                .collect(),
            limitations: result
                .limitations()
                .iter()
                .map(ToString::to_string)
                .collect(),
            failed_tests: Vec::new(),
            ran: Vec::new(),
            packages: BTreeMap::new(),
        };
        Self {
            time: result.time,
            outcome: Arc::new(outcome),
        }
    }
}
