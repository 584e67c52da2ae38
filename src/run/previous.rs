//! Indexes the results of earlier runs by cell (one combination of versions). A run consults them
//! to resume, to tell a new failure from an old one, and to run the longest untested cells first.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::model::{CellResult, Gpu, Verdict};
use crate::results::is_of_this_system;

/// The earlier results of this platform, by cell id.
#[derive(Default)]
pub struct PreviousResults {
    all: HashMap<String, Vec<CellResult>>,
    /// Those that `--resume` or `--changed` may keep, if their inputs have not changed.
    resumable: HashMap<String, Vec<CellResult>>,
}

impl PreviousResults {
    /// `resumed` are those of `all` that are recent enough to be kept.
    pub fn new(all: Vec<CellResult>, mut resumed: Vec<CellResult>) -> Self {
        resumed.retain(|result| result.verdict.is_decided() && result.later_attempt.is_none());
        Self {
            all: by_id(all),
            resumable: by_id(resumed),
        }
    }

    /// Returns the cell's results that `--resume` may keep.
    pub fn resumable(&self, id: &str) -> &[CellResult] {
        self.resumable.get(id).map_or(&[], Vec::as_slice)
    }

    /// Whether this cell failed for the same cause last time, on the same GPU model and driver
    /// branch and in the same driver mode.
    pub fn has_failure(&self, new: &CellResult) -> bool {
        self.results_of(&new.id).any(|old| {
            old.verdict == Verdict::Fails && old.key() == new.key() && old.cause == new.cause
        })
    }

    /// Returns when the cell last ran on a model among `gpus`, or failing that, when it last ran
    /// without a GPU. A run on another model is no evidence for these.
    pub fn last_ran(&self, id: &str, gpus: &[Gpu]) -> Option<Timestamp> {
        let is_ours = |name: &String| gpus.iter().any(|gpu| gpu.is_model(name));
        self.results_of(id)
            .filter(|old| old.verdict.ran() && old.gpu.as_ref().is_none_or(is_ours))
            .max_by_key(|old| (old.gpu.is_some(), old.time))
            .map(|old| old.time)
    }

    fn results_of(&self, id: &str) -> impl Iterator<Item = &CellResult> {
        self.all.get(id).into_iter().flatten()
    }
}

/// Groups the results of this platform by id, and drops the others.
fn by_id(results: Vec<CellResult>) -> HashMap<String, Vec<CellResult>> {
    let mut groups: HashMap<String, Vec<CellResult>> = HashMap::new();
    for result in results {
        if is_of_this_system(&result) {
            groups.entry(result.id.clone()).or_default().push(result);
        }
    }
    groups
}
