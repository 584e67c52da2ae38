//! Chooses the cells (combinations of versions) that `run --failed` runs again, from the results of
//! earlier runs.

use std::collections::HashSet;

use super::history;
use super::host::is_of_this_system;
use super::result_set::ResultSet;
use crate::model::{CellResult, Results, Verdict};

/// The latest results that some earlier runs have for this platform.
pub struct LastResults {
    results: ResultSet,
    /// The cells that a stopped run did not finish.
    unreached: HashSet<String>,
}

impl LastResults {
    pub fn new<'a>(runs: impl Iterator<Item = &'a Results>) -> Self {
        let mut results = Vec::new();
        let mut unreached = HashSet::new();
        for run in runs {
            let cells = run.cells.iter();
            results.extend(cells.filter(|result| is_of_this_system(result)));
            unreached.extend(run.bookkeeping.unreached.iter().cloned());
        }
        Self {
            results: ResultSet::join(results.into_iter().cloned()),
            unreached,
        }
    }

    /// Whether an earlier run was asked for the cell.
    pub fn knows(&self, id: &str) -> bool {
        !self.results.get(id).is_empty() || self.unreached.contains(id)
    }

    /// Whether the cell failed, ended in an error, contradicted an `expect` in the matrix, proved
    /// less than it did before, or was not reached.
    pub fn went_wrong(&self, id: &str) -> bool {
        self.unreached.contains(id) || self.results.get(id).iter().any(went_wrong)
    }
}

fn went_wrong(result: &CellResult) -> bool {
    // An old result stays when a later attempt decides nothing. That attempt went wrong, unless it
    // was only put off for lack of time.
    let was_not_renewed = result.later_attempt.as_ref().is_some_and(|later| {
        later.verdict == Verdict::Error || (result.verdict.ran() && !later.was_deferred())
    });
    result.unexpected
        || result.has_unconfirmed_failure()
        || matches!(result.verdict, Verdict::Fails | Verdict::Error)
        || was_not_renewed
        || history::lost_evidence(result.history.iter(), result).is_some()
}
