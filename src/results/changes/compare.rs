//! Lists what changed in a night (one round of the matrix), by pairing each of its results with the
//! earlier ones of the same cell (combination of versions) and machine. Those come from another
//! night, or from the result's own history.

use std::collections::HashSet;

use super::change::{Change, ChangeKind};
use super::classify::Case;
use crate::model::{CellResult, Gone, Past, Results, Verdict};
use crate::results::result_set::{ResultIndex, can_replace};
use crate::results::{history, timings};

/// Returns what `new` changed against `old`, or without `old` against its results' own history.
/// The changes are sorted by kind.
pub fn since<'a>(old: Option<&Results>, new: &'a Results) -> Vec<Change<'a>> {
    let Some(old) = old else {
        return recorded(new).unwrap_or_default();
    };
    let old_index = ResultIndex::new(&old.cells);
    let mut changes = Vec::new();
    for result in &new.cells {
        changes.extend(changes_against(&old_index.matching(result), result, new));
    }
    changes.extend(missing_results(&old.cells, new));
    sorted(changes)
}

/// Returns what a night changed against its results' own history, sorted by kind.
/// Returns `None` for a first night that has nothing to report.
pub fn recorded(night: &Results) -> Option<Vec<Change<'_>>> {
    let started = night.started;
    let mut changes = Vec::new();
    let mut is_first_night = night.bookkeeping.gone.is_empty();
    for result in &night.cells {
        let is_fresh = result.time >= started;
        is_first_night &= is_fresh && result.history.is_empty();
        let attempt = result.later_attempt.as_ref();
        let case = Case {
            result,
            earlier: &result.history,
            remembered: &[],
            is_fresh,
            attempt: attempt.filter(|later| !is_fresh && later.time >= started),
            timed: Some(result),
        };
        changes.extend(case.changes());
    }
    for gone in &night.bookkeeping.gone {
        changes.push(Change::missing(ChangeKind::Gone, gone.clone()));
    }

    if is_first_night {
        // Every cell is new then, which is not worth saying.
        changes.retain(|change| change.kind != ChangeKind::New);
        if changes.is_empty() {
            return None;
        }
    }
    Some(sorted(changes))
}

/// Returns how one result of `night` differs from the `old` ones that it may replace.
fn changes_against<'a>(
    old: &[&CellResult],
    result: &'a CellResult,
    night: &Results,
) -> Vec<Change<'a>> {
    let same_key = old.iter().find(|old| old.key() == result.key());
    // If the older night has this very result, the newer one only carries it.
    let copy = same_key.filter(|old| old.time == result.time && old.verdict == result.verdict);
    let earlier = match copy {
        Some(_) => Vec::new(),
        None => earlier_results(old, result, night),
    };

    let known_attempt = copy.and_then(|copy| Some(copy.later_attempt.as_ref()?.time));
    let attempt = result
        .later_attempt
        .as_ref()
        .filter(|later| result.time < night.started && known_attempt != Some(later.time));
    let timed = same_key.map(|old| timings::compared_with(old, result));
    let case = Case {
        result,
        earlier: &earlier,
        remembered: &result.history,
        is_fresh: copy.is_none(),
        attempt,
        timed: timed.as_ref(),
    };
    case.changes()
}

/// Returns the `old` results and their histories for the machine of `result`, oldest first. What
/// `night` dropped with `--forget` is left out.
fn earlier_results(old: &[&CellResult], result: &CellResult, night: &Results) -> Vec<Past> {
    let current = Past::brief(result);
    let forgotten = night.bookkeeping.gone.iter().filter(|gone| {
        gone.id == result.id
            && gone.system() == result.system()
            && history::are_comparable(&gone.last, &current)
    });
    let forgotten_until = forgotten.map(|gone| gone.last.time).max();

    let mut earlier: Vec<Past> = old.iter().copied().flat_map(history::timeline).collect();
    earlier.retain(|past| {
        history::are_comparable(past, &current) && Some(past.time) > forgotten_until
    });
    earlier.sort_by_key(|past| past.time);
    earlier
}

/// Returns a change for each `old` result that has no successor in the `new` night.
fn missing_results<'a>(old: &[CellResult], new: &Results) -> Vec<Change<'a>> {
    let new_index = ResultIndex::new(&new.cells);
    let planned: HashSet<&str> = new.bookkeeping.matrix.iter().map(String::as_str).collect();
    let gone = new.bookkeeping.gone.iter();
    let dropped: HashSet<_> = gone.map(|gone| (&gone.id, gone.last.time)).collect();

    let mut changes = Vec::new();
    for old in old {
        let same_cell = new_index.get(&old.id);
        let was_dropped = dropped.contains(&(&old.id, old.time));
        let was_not_selected = same_cell.is_empty() && planned.contains(&*old.id) && !was_dropped;
        if was_not_selected || same_cell.iter().any(|result| can_replace(old, result)) {
            continue;
        }

        let still_runs_on_a_gpu = same_cell
            .iter()
            .any(|result| result.system() == old.system() && result.ran_on_gpu());
        let has_lost_its_gpu = old.ran_on_gpu() && !same_cell.is_empty() && !still_runs_on_a_gpu;
        let kind = if has_lost_its_gpu && !was_dropped {
            ChangeKind::EvidenceLost
        } else {
            ChangeKind::Gone
        };
        changes.push(Change::missing(kind, Gone::from_result(old)));
    }
    changes
}

/// Sorts changes by kind. A cell that lost its GPU and now only `loads` is reported as lost
/// evidence, and not also as new.
fn sorted(mut changes: Vec<Change<'_>>) -> Vec<Change<'_>> {
    let mut lost = HashSet::new();
    for change in &changes {
        if change.kind == ChangeKind::EvidenceLost {
            lost.insert(change.id().to_owned());
        }
    }
    changes.retain(|change| {
        let newly_loads =
            change.kind == ChangeKind::New && change.new_verdict() == Some(Verdict::Loads);
        !(newly_loads && lost.contains(change.id()))
    });
    changes.sort_by_key(|change| change.kind);
    changes
}
