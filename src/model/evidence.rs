//! Defines the events that the probe sends to the main program, as one JSON object a line.
//!
//! The probe is the part of knowngood that runs inside a cell, the environment under test. It
//! starts each check (a process that loads a library or runs a workload) and reports what it saw.
//! The `judge` module turns those reports into a verdict.

use serde::{Deserialize, Serialize};

use super::{Abort, Artifact, Dll, Fact, Fault, Library, MappedFile, TestReport, Version};

/// One line of the probe's output.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    Started {
        check: String,
    },
    Ended {
        report: Box<CheckReport>,
    },
    /// Every check has ended. Evidence without this is incomplete.
    Finished,
}

/// What a check is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckKind {
    /// Opens one library.
    Load,
    /// Imports the framework.
    Import,
    /// Imports the modules of one of the project's own wheels.
    WheelImport,
    /// Builds a wheel from the project's sources.
    Build,
    /// Lets the driver compile PTX, so that this does not count against a workload's time.
    WarmUp,
    /// A built-in workload that calls the libraries directly.
    Native,
    /// A built-in workload that goes through the framework.
    Framework,
    /// A user's workload or set-up step, which says whether it needs a GPU.
    Command { gpu: bool, is_setup: bool },
}

/// Everything that was seen of one check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckReport {
    pub name: String,
    pub kind: CheckKind,
    pub ending: Ending,
    pub seconds: f64,
    /// What it reported from inside its process, and what the probe added from outside.
    pub facts: Vec<Fact>,
    /// The CUDA libraries that its processes mapped, in order.
    pub mapped: Vec<MappedFile>,
    /// On Windows, every DLL that a command loaded.
    pub dlls: Vec<Dll>,
    /// The process that Windows ended, if the check failed after that.
    pub abort: Option<Abort>,
    /// On Windows, whether one of its files imports the driver's DLL, which was never loaded.
    pub lacked_driver: bool,
    /// Its standard output and standard error together. If that is long, its middle is left out.
    pub output: String,
    /// The text of `expect_output`, if it never appeared.
    pub missing_output: Option<String>,
    /// Whether one of its processes was seen holding a GPU context; `None` where that cannot be
    /// seen.
    pub held_gpu: Option<bool>,
    /// Whether the driver's JIT cache grew while it ran.
    pub compiled_ptx: bool,
    /// The limit of the cell that it hit: `memory` or `processes`.
    pub limit_hit: Option<String>,
    /// The content of the JUnit report that a command wrote, if it wrote one.
    pub tests: Option<TestReport>,
    pub artifacts: Vec<Artifact>,
}

/// How a check's process ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// It exited with this code.
    Exited(i32),
    /// It was killed by the signal of this name, such as `SIGSEGV`.
    Killed(String),
    TimedOut,
    /// It could not be started, for this reason.
    NotStarted(String),
    /// It was not meant to run, for this reason.
    Skipped(String),
}

impl CheckKind {
    /// Whether it runs a workload or a set-up step, rather than only loading something.
    pub fn is_workload(self) -> bool {
        matches!(self, Self::Native | Self::Framework | Self::Command { .. })
    }

    /// Whether it is a workload that is meant to use the GPU.
    pub fn is_gpu_workload(self) -> bool {
        matches!(
            self,
            Self::Native | Self::Framework | Self::Command { gpu: true, .. }
        )
    }
}

impl CheckReport {
    /// Makes the report of a check of which nothing was seen but its ending.
    pub fn new(name: &str, kind: CheckKind, ending: Ending) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            ending,
            seconds: 0.0,
            facts: Vec::new(),
            mapped: Vec::new(),
            dlls: Vec::new(),
            abort: None,
            lacked_driver: false,
            output: String::new(),
            missing_output: None,
            held_gpu: Some(false),
            compiled_ptx: false,
            limit_hit: None,
            tests: None,
            artifacts: Vec::new(),
        }
    }

    /// Whether it exited with 0, and printed the text that was expected of it.
    pub fn exited_as_expected(&self) -> bool {
        self.ending == Ending::Exited(0) && self.missing_output.is_none()
    }

    /// Returns a message if the check loaded the image's driver in place of the machine's. NVIDIA's
    /// container toolkit prefers an image's newer driver, even on a card that cannot run it.
    pub fn image_driver_message(&self) -> Option<String> {
        let file = self
            .mapped
            .iter()
            .find(|file| file.key == Library::Driver.key() && file.path.contains("/compat/"))?;
        Some(format!(
            "the image's {} was loaded in place of the machine's driver; remove that folder from the image",
            file.path
        ))
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.facts.iter().filter_map(|fact| match fact {
            Fact::Fault { fault } => Some(fault),
            _ => None,
        })
    }

    /// Applies `rewrite` to all text that the check itself printed or raised.
    pub fn rewrite_output(&mut self, rewrite: impl Fn(&str) -> String) {
        self.output = rewrite(&self.output);
        for test in self.tests.iter_mut().flat_map(|tests| &mut tests.failures) {
            test.name = rewrite(&test.name);
            test.message = rewrite(&test.message);
        }
        for fact in &mut self.facts {
            if let Fact::Fault {
                fault: Fault::Import { message } | Fault::Exception { message },
            } = fact
            {
                *message = rewrite(message);
            }
        }
    }

    pub fn has_wrong_result(&self) -> bool {
        self.faults()
            .any(|fault| matches!(fault, Fault::WrongResult { .. }))
    }

    /// Returns the version that a library reported for itself.
    pub fn version_of(&self, wanted: Library) -> Option<&Version> {
        self.facts.iter().find_map(|fact| match fact {
            Fact::Version { library, version } if *library == wanted => Some(version),
            _ => None,
        })
    }

    /// Returns the TensorRT that a framework was built with, and the one that it loaded.
    pub fn tensorrt(&self) -> Option<(&Version, &Version)> {
        self.facts.iter().find_map(|fact| match fact {
            Fact::Tensorrt { built, loaded } => Some((built, loaded)),
            _ => None,
        })
    }

    /// Returns each module under test, its file, and whether that file hides the installed one.
    pub fn imports(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        self.facts.iter().filter_map(|fact| match fact {
            Fact::Imported {
                module,
                path,
                hides_installed,
            } => Some((module.as_str(), path.as_str(), *hides_installed)),
            _ => None,
        })
    }

    /// Returns the version of a library that the subject of the check was compiled against.
    pub fn built_with(&self, wanted: Library) -> Option<&Version> {
        self.facts.iter().find_map(|fact| match fact {
            Fact::BuiltWith { library, version } if *library == wanted => Some(version),
            _ => None,
        })
    }
}
