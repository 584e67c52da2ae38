//! The options of `knowngood run`, as the command line hands them over.

use std::path::PathBuf;

use tokio::time::Instant;

use super::policy::Policy;
use super::workspace::Workspace;
use crate::packages::LockMode;
use crate::results::Forget;
use crate::runtime::Backend;

/// What the user asked of a run.
pub struct RunOptions {
    pub workspace: WorkspaceOptions,
    pub output_folder: PathBuf,
    /// The most cells that run at once. `None` leaves it to the runtime.
    pub jobs: Option<usize>,
    /// No cell starts after this.
    pub deadline: Option<Instant>,
    /// Whether workloads are also timed.
    pub benches: bool,
    /// Whether a cell that newly fails is run a second time to confirm the failure.
    pub confirms: bool,
    /// Whether to keep the folder's results whose inputs have not changed.
    pub resume: bool,
    /// Whether to run only the cells that went wrong last time.
    pub only_failed: bool,
    /// Whether to take over a folder or a baseline that belongs to another matrix.
    pub replace: bool,
    /// Whether a baseline (earlier results to compare with) was named, even if it does not exist
    /// yet.
    pub uses_baseline: bool,
    /// The earlier results to drop.
    pub forget: Forget,
}

impl RunOptions {
    /// Returns the scheduler's limits, with the runtime's default for the number of jobs.
    pub(super) fn policy(&self, workspace: &Workspace) -> Policy {
        Policy {
            jobs: self.jobs.unwrap_or(workspace.runtime.machines.default_jobs),
            retries: self.workspace.retries,
            confirms: self.confirms,
            deadline: self.deadline,
        }
    }
}

/// Where cells run, and where their packages may come from.
pub struct WorkspaceOptions {
    pub backend: Backend,
    /// The backend's own settings.
    pub settings_file: Option<PathBuf>,
    /// Whether the run is meant to use no GPU.
    pub no_gpu: bool,
    /// Whether it is an error to need something that the lock file lacks.
    pub locked: bool,
    /// Whether to resolve everything anew, to the newest releases that fit.
    pub update: bool,
    pub offline: bool,
    /// How often an error of the machine or the network is retried.
    pub retries: u32,
}

impl WorkspaceOptions {
    pub(super) fn lock_mode(&self) -> LockMode {
        if self.locked {
            LockMode::Frozen
        } else if self.update {
            LockMode::Update
        } else {
            LockMode::Extend
        }
    }
}
