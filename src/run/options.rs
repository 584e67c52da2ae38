//! The options of `knowngood run`, as the command line hands them over.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

use super::policy::Policy;
use super::workspace::Workspace;
use super::workspace_options::WorkspaceOptions;
use crate::results::Forget;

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
    /// With `--changed`, the age up to which any earlier result is kept if its inputs have not
    /// changed.
    pub max_age: Option<Duration>,
    /// The most bytes that the cache's layers may take.
    pub cache_limit: Option<u64>,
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
    /// Whether the run may keep earlier results.
    pub(super) fn resumes(&self) -> bool {
        self.resume || self.max_age.is_some()
    }

    /// Returns the scheduler's limits, with the runtime's default for the number of jobs.
    pub(super) fn policy(&self, workspace: &Workspace) -> Policy {
        Policy {
            jobs: self.jobs.unwrap_or(workspace.runtime.machines.default_jobs),
            retries: self.workspace.retries,
            confirms: self.confirms,
            deadline: self.deadline,
            cache_limit: self.cache_limit,
        }
    }
}
