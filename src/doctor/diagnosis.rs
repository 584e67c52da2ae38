//! What `doctor` found. The JSON form of these types is part of the public contract.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use crate::explain::AdviceContext;
use crate::host::loader::{LibraryCopy, Via};
use crate::model::{Cause, Coverage, Library, LibraryName, Platform, Version};

/// The whole answer of `doctor`.
#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    pub machine: MachineFacts,
    pub subjects: Vec<SubjectFacts>,
    pub libraries: Vec<LibraryChoice>,
    /// The copies that no subject loads, and that no loaded copy shadows.
    pub other_copies: Vec<LibraryCopy>,
    pub findings: Vec<Problem>,
    /// One command for all the findings that need no root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    pub notes: Vec<String>,
    /// What kept a check from running. These say nothing about the stack.
    pub errors: Vec<String>,
}

/// What is known about the machine, whatever the subject.
#[derive(Debug, Default, Serialize)]
pub struct MachineFacts {
    pub os: Option<String>,
    pub gpus: Vec<Card>,
    /// The version of the user-mode driver.
    pub driver: Option<Version>,
    pub kernel_driver: Option<Version>,
    /// The newest CUDA that the driver supports.
    pub driver_cuda: Option<Version>,
    /// The version of the Python that was examined.
    pub python: Option<String>,
    pub python_path: Option<String>,
    /// The environment variables that steer the search for libraries and GPUs.
    pub variables: IndexMap<String, String>,
}

/// A GPU that code is checked against.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Card {
    /// Its model, or `None` if the user named it with `--gpu`.
    pub name: Option<String>,
    pub capability: Version,
}

/// What is known about one subject: a framework, a program, a Python, or the machine itself.
#[derive(Debug, Default, Serialize)]
pub struct SubjectFacts {
    pub name: String,
    pub title: String,
    pub version: Option<String>,
    /// The CUDA that it was built with.
    pub cuda_built: Option<Version>,
    /// The cuDNN that it was built with.
    pub cudnn_built: Option<Version>,
    /// How well its GPU code covers each card.
    pub coverage: Vec<Coverage>,
    /// Whether it is a package whose files were read, and whose libraries were not loaded.
    #[serde(skip)]
    pub is_only_read: bool,
}

impl SubjectFacts {
    /// The name of the subject that stands for any program with no search path of its own.
    pub const MACHINE: &str = "machine";
    /// The name of the subject that is a Python without a known framework.
    pub const PYTHON: &str = "python";
}

/// The file that a subject gets for one library, and the copies that it does not get.
#[derive(Clone, Debug, Serialize)]
pub struct LibraryChoice {
    /// Which library it is; see [`LibraryName::key`].
    #[serde(rename = "name")]
    pub key: String,
    /// The name of the subject.
    pub subject: String,
    /// The file name or path that the subject requested.
    pub asked_as: String,
    /// The file's path with links resolved, or `None` if no file was found.
    pub path: Option<String>,
    pub version: Option<Version>,
    /// Why this file wins, or why none does.
    pub why: String,
    /// Whether Windows could equally take one of the `shadowed` copies.
    pub ambiguous: bool,
    /// Whether a child process was seen to load this file.
    pub confirmed: bool,
    /// The file that the search order pointed to, if another was loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted: Option<String>,
    /// The other copies that could have served, and whose content differs.
    pub shadowed: Vec<CandidateCopy>,
    /// The paths of the other copies that have the same content.
    pub identical: Vec<String>,
    /// The copy at `path`.
    #[serde(skip)]
    pub winner: Option<CandidateCopy>,
}

impl LibraryChoice {
    pub fn is_for(&self, library: Library) -> bool {
        self.key == library.key()
    }

    /// Whether it is for one of the libraries that `doctor` has load checks for.
    pub fn is_core(&self) -> bool {
        Library::CORE.iter().any(|library| self.is_for(*library))
    }

    /// Whether it is for cuDNN's main library or one of its sub-libraries.
    pub fn is_cudnn(&self) -> bool {
        LibraryName::is_cudnn(&self.key)
    }

    /// Whether it is for one of cuDNN's sub-libraries.
    pub fn is_cudnn_part(&self) -> bool {
        self.is_cudnn() && !self.is_for(Library::CUDNN)
    }

    /// Whether it lists the file at `path` as the winner, as shadowed or as identical.
    pub(super) fn lists(&self, path: &Path) -> bool {
        let mut candidates = self.winner.iter().chain(&self.shadowed);
        candidates.any(|candidate| candidate.copy.path == path)
            || self.identical.iter().any(|same| Path::new(same) == path)
    }
}

/// A copy that could answer a request for a library, and how the search reaches it.
#[derive(Clone, Debug, Serialize)]
pub struct CandidateCopy {
    #[serde(flatten)]
    pub copy: LibraryCopy,
    /// Where the search meets it, in words.
    pub place: String,
    /// The step of the search that reaches it, or `None` if none does.
    #[serde(skip)]
    pub via: Option<Via>,
    /// The path by which it would be opened, which may be a link.
    #[serde(skip)]
    pub opened: PathBuf,
}

impl CandidateCopy {
    /// Whether it is in one of the folders that Windows searches before `PATH`.
    pub(super) fn comes_before_windows_path(&self) -> bool {
        let is_early = matches!(
            self.via,
            Some(Via::ProgramFolder | Via::SystemFolder | Via::WorkingFolder)
        );
        is_early && Platform::HOST.is_windows()
    }
}

/// One thing that is wrong with a subject.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub cause: Cause,
    /// The name of the subject.
    pub subject: String,
    pub summary: String,
    pub evidence: Vec<String>,
    /// The requested names of the libraries that are wrong or missing.
    pub libraries: Vec<String>,
    /// What to do, in words.
    pub advice: String,
    /// The commands of the first entry in `fixes`, or `advice` if there are no fixes.
    pub fix: String,
    #[serde(rename = "remedies")]
    pub fixes: Vec<Fix>,
    /// The fixes that were tried and did not help.
    pub ruled_out: Vec<String>,
    /// The copies that were evidently meant to be loaded, if that is known.
    #[serde(skip)]
    pub intended: Vec<LibraryCopy>,
    /// The installed projects that must be removed before an install can help.
    #[serde(skip)]
    pub broken: Vec<String>,
    /// The installed framework that its subject is an extension of.
    #[serde(skip)]
    pub extends: Option<String>,
}

impl Problem {
    /// Creates a problem with the usual advice for its cause, and with no evidence or fixes yet.
    pub(super) fn new(
        subject: &SubjectFacts,
        cause: Cause,
        summary: String,
        context: &AdviceContext,
    ) -> Self {
        let advice = context.fix(cause);
        Self {
            cause,
            subject: subject.name.clone(),
            summary,
            evidence: Vec::new(),
            libraries: Vec::new(),
            fix: advice.clone(),
            advice,
            fixes: Vec::new(),
            ruled_out: Vec::new(),
            intended: Vec::new(),
            broken: Vec::new(),
            extends: None,
        }
    }

    /// Creates a problem of an installed project, with advice of its own.
    pub(super) fn of_package(project: &str, cause: Cause, summary: String, advice: &str) -> Self {
        let subject = SubjectFacts {
            name: project.into(),
            ..SubjectFacts::default()
        };
        Self {
            advice: advice.into(),
            fix: advice.into(),
            ..Self::new(&subject, cause, summary, &AdviceContext::default())
        }
    }

    /// Makes a fix the first to be offered.
    pub(super) fn prefer(&mut self, fix: Fix) {
        self.fix.clone_from(&fix.command);
        self.fixes.insert(0, fix);
    }

    /// Whether it is a problem of the driver that explains why no GPU can be seen.
    pub(super) fn hides_the_gpu(&self) -> bool {
        let mut names = self.libraries.iter();
        match self.cause {
            Cause::DriverLibraryMismatch => true,
            Cause::DriverTooOld => false,
            _ => names.any(|name| LibraryName::is_driver_file(name)),
        }
    }

    /// Whether its first fix was seen to work.
    pub fn has_tried_fix(&self) -> bool {
        self.fixes.first().is_some_and(|fix| fix.tried)
    }
}

/// Commands that the user can paste to solve a problem.
#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    /// What the commands do, in words.
    #[serde(rename = "what")]
    pub description: String,
    pub command: String,
    /// Whether the problem was seen to go away in a child process.
    pub tried: bool,
    pub needs_root: bool,
}

impl Fix {
    /// Creates an untried fix that any user can apply.
    pub(super) fn as_user(description: impl Into<String>, command: impl Into<String>) -> Self {
        Self {
            description: description.into(),
            command: command.into(),
            tried: false,
            needs_root: false,
        }
    }

    /// Creates an untried fix that needs root.
    pub(super) fn as_root(description: impl Into<String>, command: impl Into<String>) -> Self {
        Self {
            needs_root: true,
            ..Self::as_user(description, command)
        }
    }
}
