//! What the user asked of every command that resolves cells.

use std::path::PathBuf;

use crate::packages::LockMode;
use crate::runtime::Backend;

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
    pub target: Target,
}

/// The machines that cells are resolved for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    ThisRunner,
    /// Whichever will run them, with any GPU, driver and processor. The cells can then be fetched,
    /// but not run.
    AnyRunner,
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
