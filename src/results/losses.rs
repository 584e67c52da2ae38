//! Finds the results and history that would be lost if a folder's results were replaced by others.
//! `report --out` and `merge` then refuse to write there without `--replace`.

use std::collections::HashSet;

use jiff::Timestamp;

use super::history;
use super::ownership::names_its_matrices;
use super::result_set::ResultIndex;
use crate::model::{CellResult, Results, Retention};

/// Returns the results of `existing` that hold something which `new` lacks. What `new` dropped on
/// purpose is no loss, nor is what the matrix's `history` setting would have trimmed anyway.
pub fn lost_results<'a>(existing: &'a Results, new: &Results) -> Vec<&'a CellResult> {
    let successors = ResultIndex::new(&new.cells);
    let planned: HashSet<&str> = new.bookkeeping.matrix.iter().map(String::as_str).collect();
    let gone = new.bookkeeping.gone.iter();
    let dropped: HashSet<_> = gone.map(|gone| (&gone.id, gone.system())).collect();
    let is_same_matrix = is_same_matrix(existing, new);
    let retention = new.bookkeeping.stated_retention();
    let retention = retention.or(existing.bookkeeping.retention);

    let mut lost = Vec::new();
    for old in &existing.cells {
        let is_unknown_cell = successors.get(&old.id).is_empty()
            && !planned.contains(&*old.id)
            && !old.is_from_run_here();
        let is_lost = if is_unknown_cell {
            // A cell (one combination of versions) may be dropped only by the matrix that it came
            // from.
            !is_same_matrix
        } else {
            !dropped.contains(&(&old.id, old.system()))
                && loses_history(
                    old,
                    &successors.matching(old),
                    retention.unwrap_or_default(),
                )
        };
        if is_lost {
            lost.push(old);
        }
    }
    lost
}

/// Whether every matrix that made `existing` also made `new`.
fn is_same_matrix(existing: &Results, new: &Results) -> bool {
    if !names_its_matrices(existing) {
        return existing.name == new.name && !new.bookkeeping.runners.is_empty();
    }
    let mut owners = existing.bookkeeping.matrices();
    owners.all(|owner| {
        new.bookkeeping
            .matrices()
            .any(|matrix| matrix.is_same_as(owner))
    })
}

/// Whether `old` or its history has a run that the results replacing it lack, although `retention`
/// would have kept it.
fn loses_history(old: &CellResult, successors: &[&CellResult], retention: Retention) -> bool {
    let known: HashSet<Timestamp> = successors.iter().copied().flat_map(run_times).collect();
    if run_times(old).all(|time| known.contains(&time)) {
        return false;
    }
    successors.is_empty()
        || successors.iter().any(|successor| {
            let mut complete = (*successor).clone();
            history::inherit([old], &mut complete);
            history::trim(&mut complete, &[retention]);
            run_times(&complete).any(|time| !known.contains(&time))
        })
}

/// Returns each time that the cell's checks ran to an outcome, by this result and its history.
fn run_times(result: &CellResult) -> impl Iterator<Item = Timestamp> {
    let earlier = result.history.iter().map(|past| (past.verdict, past.time));
    earlier
        .chain([(result.verdict, result.time)])
        .filter(|(verdict, _)| verdict.ran())
        .map(|(_, time)| time)
}
