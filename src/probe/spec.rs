//! The instructions for the probe, the part of this program that runs inside a cell (the
//! environment built to test one combination of versions). They list the steps to run there, and
//! the libraries and variables to run them with. Paths are as the cell sees them.
//!
//! The serialized steps are hashed into each result's `inputs`, which shows whether two runs tested
//! the same thing. So their serialized names must not change.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{CheckKind, CheckReport, Ending, Framework, Library, Operation, Resources};
use crate::util::os;
use crate::util::os::LIBRARY_PATH;

/// The seed of all random inputs. It is fixed, so that a failure can be reproduced.
pub const SEED: u64 = 1;

/// On Windows, this variable may name a folder. A built-in check then finds DLLs as a program in
/// that folder would.
pub const PROGRAM_FOLDER: &str = "_KNOWNGOOD_PROGRAM_FOLDER";

/// Everything that the probe needs to run one cell's checks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProbeSpec {
    pub steps: Vec<Step>,
    /// The name or path by which to open each library that the cell has.
    pub libraries: BTreeMap<Library, String>,
    /// The program that runs [`Action::Import`], if it is not called `python`.
    pub python: Option<String>,
    /// Whether the cell has a GPU.
    pub gpu: bool,
    /// Whether workloads on a GPU are also timed.
    pub benches: bool,
    /// The variables to set for every step, on top of those that the probe inherits.
    pub env: Vec<(String, String)>,
    /// The value of each secret. A step gets only those that it names.
    pub secrets: BTreeMap<String, String>,
    /// The folders to put before the inherited `PATH`.
    pub program_path: Vec<PathBuf>,
    /// The folders to put before the inherited `LD_LIBRARY_PATH`, or `PATH` on Windows.
    pub library_path: Vec<PathBuf>,
    /// The folders to put before those for an [`Action::Native`], and for no other step.
    pub native_library_path: Vec<PathBuf>,
    /// Variables whose values are files or folders of the cell. `env` overrides them.
    pub places: Vec<(String, PathBuf)>,
    /// The known digests of the files from the package cache. Such a file is not hashed again as
    /// long as its modification time shows it to be unchanged.
    pub known_digests: BTreeMap<PathBuf, String>,
    /// Whether to leave all other files unhashed. Hashing all that a framework maps takes
    /// longer than importing it.
    pub skips_digests: bool,
    /// A check that has more processes than this is killed.
    pub most_processes: Option<u32>,
    /// The path of this program.
    pub probe: PathBuf,
    /// The folder with a copy of the host machine's loader and C library, for an image whose glibc
    /// is too old for the probe.
    pub runner_libc: Option<PathBuf>,
    /// The folder that keeps the bytecode of the cell's Python packages from one cell to the next.
    pub bytecode: Option<PathBuf>,
    /// A folder for the probe's own temporary files.
    pub scratch: PathBuf,
}

/// One check, which runs in a process of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub kind: CheckKind,
    pub timeout: Duration,
    /// Whether it is timed after it is checked, if [`ProbeSpec::benches`] is set.
    pub is_timed: bool,
    pub action: Action,
}

/// What a step does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Runs a load check or a built-in workload.
    Native { check: String },
    /// Runs one of a framework's operations, or only imports the framework if `operation` is
    /// `None`.
    Script {
        python: String,
        adapter: Adapter,
        operation: Option<Operation>,
    },
    /// Imports these modules in the cell's Python, and then runs the code of `check`.
    Import {
        modules: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        check: Option<String>,
    },
    /// Runs a user's command.
    Command {
        /// The program and its arguments.
        #[serde(rename = "words")]
        argv: Vec<String>,
        /// A text that must appear in its output.
        expect_output: Option<String>,
        /// Whether it is a set-up step. Later commands are skipped unless it passes.
        is_setup: bool,
        /// The UUIDs of its GPUs if it uses several. If this is empty, it gets the cell's first
        /// GPU.
        gpus: Vec<String>,
        #[serde(default, skip_serializing_if = "Resources::is_empty")]
        resources: Resources,
    },
    /// Tests the machine itself: `readable` must be readable, and the `writable` folders writable.
    Canary {
        readable: Vec<PathBuf>,
        writable: Vec<PathBuf>,
    },
    /// Does nothing, and reports why.
    Skip { reason: String },
}

/// The Python file through which the probe drives a framework.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Adapter {
    /// The script in `scripts/` for the framework of this name.
    BuiltIn(String),
    /// A user's script, relative to the working folder.
    Users(PathBuf),
}

impl Adapter {
    pub fn for_framework(framework: &Framework) -> Self {
        match &framework.script {
            Some(path) => Self::Users(path.clone()),
            None => Self::BuiltIn(framework.name.clone()),
        }
    }
}

impl ProbeSpec {
    /// Returns the time after which the probe itself must be stuck, since it enforces each step's
    /// own limit.
    pub fn deadline(&self) -> Duration {
        const SLACK: Duration = Duration::from_secs(120);
        self.steps
            .iter()
            .map(|step| step.timeout + SLACK)
            .sum::<Duration>()
            + SLACK
    }

    /// Returns what each of its commands asks for.
    pub fn resources(&self) -> impl Iterator<Item = &Resources> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Command { resources, .. } => Some(resources),
            _ => None,
        })
    }

    /// Returns the path of each command's data folders, to be rewritten.
    pub fn data_folders_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let folders = self
            .steps
            .iter_mut()
            .filter_map(|step| match &mut step.action {
                Action::Command { resources, .. } => Some(resources.data.values_mut()),
                _ => None,
            });
        folders.flatten()
    }

    /// Whether `reports` are those of the first steps, with none left out.
    pub fn begins_with(&self, reports: &[CheckReport]) -> bool {
        let reported = reports.iter().map(|report| &report.name);
        let planned = self.steps.iter().map(|step| &step.name);
        reported.eq(planned.take(reports.len()))
    }

    /// Whether `reports` are complete. A missing one might have been a failure.
    pub fn is_answered_by(&self, reports: &[CheckReport]) -> bool {
        self.begins_with(reports)
            && (reports.len() == self.steps.len() || reports.last().is_some_and(Self::ends_early))
    }

    /// Whether the remaining steps are dropped after this report. They are if it is of a warm-up (a
    /// first run that lets the driver compile PTX) that timed out.
    pub(super) fn ends_early(report: &CheckReport) -> bool {
        report.kind == CheckKind::WarmUp && report.ending == Ending::TimedOut
    }

    /// Gives a step's process the cell's variables.
    pub(super) fn set_environment(&self, command: &mut Command, action: &Action) {
        command
            .envs(self.places.iter().cloned())
            .envs(self.env.iter().cloned());
        for name in ["PATH", LIBRARY_PATH] {
            let path = match action {
                Action::Native { .. } if name == LIBRARY_PATH => self.native_search_path(),
                _ => self.search_path(name),
            };
            let is_inherited =
                self.variable(name).is_none() && std::env::var(name).as_ref() == Ok(&path);
            if path.is_empty() {
                command.env_remove(name);
            } else if !is_inherited {
                // Setting `PATH` makes the standard library fork, which is slower than
                // `posix_spawn`.
                command.env(name, path);
            }
        }
        if let Action::Command { gpus, .. } = action
            && !gpus.is_empty()
        {
            command.env("CUDA_VISIBLE_DEVICES", gpus.join(","));
        }
    }

    /// Returns the value that `env` gives a variable.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.env
            .iter()
            .rfind(|(key, _)| os::is_same_variable(key, name))
            .map(|(_, value)| value.clone())
    }

    /// Returns the folder that the cell's commands may write to.
    pub(super) fn work_folder(&self) -> Option<PathBuf> {
        self.variable("KNOWNGOOD_WORK").map(PathBuf::from)
    }

    /// Returns the library path of a load check or a built-in workload.
    pub(super) fn native_search_path(&self) -> String {
        let own = self.native_library_path.iter();
        let mut parts = Vec::from_iter(own.map(|folder| folder.display().to_string()));
        parts.push(self.search_path(LIBRARY_PATH));
        parts.retain(|part| !part.is_empty());
        parts.join(os::PATH_SEPARATOR)
    }

    /// Returns the value of the search path `name` for a step. What the matrix sets comes first,
    /// then the cell's folders, and then those of the image or the machine.
    pub(super) fn search_path(&self, name: &str) -> String {
        // On Windows, `PATH` is the library path too, and gets both lists.
        let mut folders = Vec::new();
        if name == LIBRARY_PATH {
            folders.extend(&self.library_path);
        }
        if name == "PATH" {
            folders.extend(&self.program_path);
        }

        let mut parts = Vec::from_iter(self.variable(name));
        parts.extend(folders.iter().map(|folder| folder.display().to_string()));
        parts.extend(std::env::var(name));
        parts.retain(|part| !part.is_empty());
        parts.join(os::PATH_SEPARATOR)
    }
}

/// Makes a command from a program and its arguments.
pub(super) fn command_from_argv<S: AsRef<OsStr>>(argv: &[S]) -> Command {
    let mut command = Command::new(argv.first().map(AsRef::as_ref).unwrap_or_default());
    command.args(argv.iter().skip(1));
    command
}

impl Step {
    /// The time limit of a load. It is generous, since a first load reads hundreds of megabytes
    /// from a disk that other cells share.
    const LOAD_TIMEOUT: Duration = Duration::from_secs(300);

    /// Makes a step that only loads or imports something.
    pub fn load(name: &str, kind: CheckKind, action: Action) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            timeout: Self::LOAD_TIMEOUT,
            is_timed: false,
            action,
        }
    }

    /// Returns the reason given for a command that is skipped because the step `setup` did not
    /// pass.
    pub fn failed_setup_reason(setup: &str) -> String {
        format!("the set-up step `{setup}` did not pass")
    }

    /// Makes the built-in load check of this name.
    pub fn load_check(name: &str) -> Self {
        Self::load(
            name,
            CheckKind::Load,
            Action::Native {
                check: name.to_owned(),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_may_be_missing_only_after_a_warm_up_timed_out() {
        let spec = ProbeSpec {
            steps: ["a", "b"].map(Step::load_check).into(),
            ..ProbeSpec::default()
        };
        let passed = |name| CheckReport::new(name, CheckKind::Load, Ending::Exited(0));
        assert!(spec.is_answered_by(&[passed("a"), passed("b")]));
        assert!(spec.is_answered_by(&[CheckReport::new("a", CheckKind::WarmUp, Ending::TimedOut)]));
        for reports in [
            vec![],
            vec![passed("a")],
            vec![passed("b")],
            vec![passed("b"), passed("a")],
        ] {
            assert!(!spec.is_answered_by(&reports));
        }
    }
}
