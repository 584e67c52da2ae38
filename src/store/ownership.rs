//! Keeps one command from dropping results that it did not read, or that belong to another matrix.

use std::collections::HashSet;

use jiff::Timestamp;

use super::history;
use super::merge::{are_rivals, by_id};
use crate::model::{CellResult, MatrixFile, Results};

/// Whether a folder's results belong to another matrix than this one, whose cells have these `ids`. `drops` is whether
/// its run would drop the results of other ids.
pub fn are_of_another_matrix(
    stored: &Results,
    matrix: &MatrixFile,
    ids: &HashSet<&str>,
    drops: bool,
) -> bool {
    let of_matrices = stored.cells.iter().filter(|result| !result.is_of_here());
    let total = of_matrices.clone().count();
    let dropped = of_matrices.filter(|result| drops && !ids.contains(&*result.id)).count();
    let mut owners = stored.bookkeeping.matrices();
    if owners.clone().next().is_none() {
        // Results that do not name their matrix's file show only its name and its cells.
        return dropped > 0 && (stored.name != matrix.name || dropped == total);
    }
    total > 0 && !owners.any(|owner| owner.is_in_the_place_of(matrix) || (owner.is(matrix) && dropped == 0))
}

/// Whether a baseline names the matrices that it was made of, and `matrix` is not among them.
pub fn is_foreign_baseline(baseline: &Results, matrix: &MatrixFile) -> bool {
    let mut owners = baseline.bookkeeping.matrices().peekable();
    owners.peek().is_some() && !owners.any(|owner| owner.is(matrix))
}

/// The results of `existing` that hold something which `new` lacks, and which `history:` would not have trimmed.
pub fn lost_results<'a>(existing: &'a Results, new: &Results) -> Vec<&'a CellResult> {
    let successors = by_id(&new.cells);
    let planned: HashSet<&str> = new.bookkeeping.matrix.iter().map(String::as_str).collect();
    let dropped: HashSet<(&str, &str)> =
        new.bookkeeping.gone.iter().map(|it| (&*it.id, &*it.platform)).collect();
    let (owners, matrices) = (existing.bookkeeping.matrices(), new.bookkeeping.matrices());
    let is_same_matrix = match owners.clone().next() {
        Some(_) => owners.clone().all(|owner| matrices.clone().any(|own| own.is(owner))),
        None => existing.name == new.name && !new.bookkeeping.runners.is_empty(),
    };
    let retention = new.bookkeeping.stated_retention().or(existing.bookkeeping.retention).unwrap_or_default();

    let is_lost = |old: &&CellResult| {
        let same_id = successors.get(&*old.id).map_or(&[][..], Vec::as_slice);
        if same_id.is_empty() && !planned.contains(&*old.id) && !old.is_of_here() {
            return !is_same_matrix;
        }
        if dropped.contains(&(&*old.id, &*old.platform)) {
            return false;
        }
        let rivals: Vec<&CellResult> = same_id.iter().copied().filter(|new| are_rivals(old, new)).collect();
        let known: HashSet<Timestamp> = rivals.iter().flat_map(|new| answers(new)).collect();
        if answers(old).all(|time| known.contains(&time)) {
            return false;
        }
        rivals.is_empty()
            || rivals.iter().any(|new| {
                let mut whole = (*new).clone();
                history::carry([*old], &mut whole);
                history::trim(&mut whole, &[retention]);
                answers(&whole).any(|time| !known.contains(&time))
            })
    };
    existing.cells.iter().filter(is_lost).collect()
}

/// When its checks ran to an answer, this time and before.
fn answers(result: &CellResult) -> impl Iterator<Item = Timestamp> {
    let earlier = result.history.iter().map(|past| (past.verdict, past.time));
    earlier.chain([(result.verdict, result.time)]).filter(|(verdict, _)| verdict.ran()).map(|(_, time)| time)
}
