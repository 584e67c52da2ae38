//! Defines workloads and their resource limits. A workload is a test that does real work in a cell
//! (the environment built for one combination of a matrix), after its libraries were loaded.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A built-in workload, or one of the user's commands.
#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    /// The user's command, or `None` for a built-in workload.
    pub command: Option<Command>,
    pub timeout: Duration,
    /// Whether the matrix asked for it only through `builtin`, which stands for all built-in
    /// workloads. It then runs only in cells that have the libraries it needs.
    pub is_implied: bool,
}

/// A user's own workload or set-up step.
#[derive(Clone, Debug, Default)]
pub struct Command {
    /// The program and its arguments, with `{name}` not yet filled in.
    pub argv: Vec<String>,
    /// How many GPUs it needs.
    pub gpus: usize,
    /// A text that it must print in order to pass.
    pub expect_output: Option<String>,
    /// Whether it is a set-up step. The cell's later commands run only if it passes.
    pub is_setup: bool,
    /// How much memory it needs.
    pub memory_bytes: Option<u64>,
    /// The tools that it needs: `nvcc`, `c++`, or packages of conda-forge.
    pub tools: Vec<String>,
    pub resources: Resources,
}

/// What a command asks to have let into its cell, or taken out of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    /// The folder that it sees under each name in `$KNOWNGOOD_DATA`.
    pub data: BTreeMap<String, PathBuf>,
    /// The names of the runner's variables that it gets.
    pub secrets: Vec<String>,
    pub network: bool,
    /// Patterns of the files to keep from `$KNOWNGOOD_WORK`.
    pub artifacts: Vec<String>,
}

impl Resources {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Workload {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

    /// Creates the built-in workload of this name, with the default timeout.
    pub fn builtin(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            command: None,
            timeout: Self::DEFAULT_TIMEOUT,
            is_implied: false,
        }
    }
}

/// The resources that one cell may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The memory limit. With `None`, the runtime chooses one.
    pub memory_bytes: Option<u64>,
    pub processes: u32,
    /// The time for the driver to compile a library's PTX, on a GPU that is newer than the library.
    pub warm_up: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: None,
            processes: 4096,
            warm_up: Duration::from_secs(3600),
        }
    }
}
