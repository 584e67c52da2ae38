//! Holds the limits that the scheduler obeys: how many cells (test environments) a run starts at
//! once, how often it retries, and when it stops.

use std::time::Duration;

use tokio::time::Instant;

use crate::util::retry::Retry;

/// The user's limits on a run.
#[derive(Clone, Copy)]
pub struct Policy {
    /// The most cells that run at once.
    pub jobs: usize,
    /// How often an error of the machine or the network is retried.
    pub retries: u32,
    /// Whether a cell that newly fails is run a second time to confirm the failure.
    pub confirms: bool,
    /// No cell starts after this.
    pub deadline: Option<Instant>,
    /// The most bytes that the cache's layers may take.
    pub cache_limit: Option<u64>,
}

impl Policy {
    /// Runs one cell at a time, and each once.
    pub const SINGLE_TRY: Self = Self {
        jobs: 1,
        retries: 0,
        confirms: false,
        deadline: None,
        cache_limit: None,
    };
}

/// Returns the pause before each of that many retries.
pub fn retry_pauses(retries: u32) -> impl Iterator<Item = Duration> {
    Retry::patient(retries).pauses()
}

/// Returns the line that tells the user of a pause and its reason.
pub fn retry_message(pause: Duration, reason: &str) -> String {
    format!("Trying again in {} s. {reason}", pause.as_secs())
}
