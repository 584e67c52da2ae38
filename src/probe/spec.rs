//! What the probe is told to do in a cell. Paths are as the cell sees them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{CheckKind, Library};

/// Fixed, so that a failure can be run again.
pub const SEED: u64 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    pub steps: Vec<Step>,
    /// The name or path by which to open each library that the cell has.
    pub libraries: BTreeMap<Library, String>,
    pub gpu: bool,
    /// Whether workloads on a GPU are also timed.
    pub benches: bool,
    /// Set for every step, over what the probe inherits.
    pub env: Vec<(String, String)>,
    /// Put before the inherited `PATH` and `LD_LIBRARY_PATH`.
    pub program_path: Vec<PathBuf>,
    pub library_path: Vec<PathBuf>,
    /// The digests of files from layers, which are not hashed again while their seal holds.
    pub sealed: BTreeMap<PathBuf, String>,
    /// This program.
    pub probe: PathBuf,
    /// The runner's loader and C library, for an image on which the probe does not start.
    pub runner_libc: Option<PathBuf>,
    pub scratch: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub kind: CheckKind,
    pub timeout: Duration,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// A load check or a built-in workload.
    Native {
        check: String,
    },
    /// A framework's import (no operation), or one of its backward passes.
    Script {
        python: String,
        framework: String,
        operation: Option<super::Operation>,
    },
    Command {
        words: Vec<String>,
        expect_output: Option<String>,
    },
    /// Proves that files can be read and folders listed and written.
    Canary {
        readable: Vec<PathBuf>,
        writable: Vec<PathBuf>,
    },
    Skip {
        reason: String,
    },
}

impl Step {
    /// Generous, since a first load reads hundreds of megabytes from a disk that other cells share.
    const LOAD_TIMEOUT: Duration = Duration::from_secs(300);

    pub fn load(name: &str, kind: CheckKind, action: Action) -> Self {
        Self { name: name.to_owned(), kind, timeout: Self::LOAD_TIMEOUT, action }
    }

    pub fn load_check(name: &str) -> Self {
        Self::load(name, CheckKind::Load, Action::Native { check: name.to_owned() })
    }
}
