//! Reads what an output folder holds before a run writes to it: `results.json`, completed with what
//! killed runs left in the journal, where each result is appended as it comes. Together they are
//! the folder's last night: one round of the matrix, with any reruns of its cells.

use std::collections::HashSet;
use std::fs::File;
use std::mem::take;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use jiff::Timestamp;

use super::files::{lock_folder, read_results, unusable_path};
use super::host::is_of_this_system;
use super::result_set::ResultSet;
use super::unstored::UnstoredWork;
use crate::model::{Bookkeeping, CellResult, Error, JOURNAL, Remark, RemarkKind, Results, Verdict};

/// An output folder that has been locked and read.
pub struct FolderContents {
    pub(super) path: PathBuf,
    /// The folder's results as they would be had no run been killed. It is `None` for a new folder.
    pub last_night: Option<Results>,
    /// The `started` of the folder's `results.json`.
    stored_start: Option<Timestamp>,
    /// Every log that a run has written here. Only these are ever deleted.
    pub(super) logs: HashSet<String>,
    /// How many bytes of the journal must be kept.
    pub(super) journal_length: u64,
    pub(super) lock: File,
}

impl FolderContents {
    /// Locks and reads the folder. It changes no file in it.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let lock = lock_folder(path)?;
        let stored = read_results(path)?;
        let unstored =
            UnstoredWork::read(path).map_err(|error| unusable_path(&path.join(JOURNAL), &error))?;

        let mut logs: HashSet<String> = unstored.logs.iter().cloned().collect();
        let stored_results = stored.iter().flat_map(|stored| &stored.cells);
        for result in stored_results.chain(&unstored.results) {
            logs.extend(result.log.clone());
        }
        logs.retain(|name| CellResult::is_log_name(name));

        Ok(Self {
            path: path.to_owned(),
            logs,
            stored_start: stored.as_ref().map(|stored| stored.started),
            journal_length: unstored.length_to_keep(),
            last_night: recover(stored, unstored),
            lock,
        })
    }

    /// Returns the results that the last stored run made, and those of killed runs after it.
    pub fn results_of_last_run(&self) -> Vec<CellResult> {
        let results = self.last_night.iter().flat_map(|night| &night.cells);
        results
            .filter(|result| Some(result.renewed()) >= self.stored_start)
            .cloned()
            .collect()
    }
}

/// Returns what the journal has of a folder whose first run has not stored its results.
pub fn results_of_killed_run(folder: &Path) -> Option<Results> {
    recover(None, UnstoredWork::read(folder).ok()?)
}

/// Adds the journal's work to the stored results. Returns `None` if there is neither.
fn recover(stored: Option<Results>, unstored: UnstoredWork) -> Option<Results> {
    let mut night = stored.or_else(|| empty_night(&unstored))?;
    if !unstored.results.is_empty() {
        let count = unstored.results.len();
        tracing::debug!("recovering {count} results from the journal");
    }
    recover_bookkeeping(&mut night, &unstored);
    night.cells = recover_results(take(&mut night.cells), unstored);
    Some(night)
}

/// Returns the night of a folder whose first run was killed, without its results.
fn empty_night(unstored: &UnstoredWork) -> Option<Results> {
    let first_result = unstored.results.iter().map(|result| result.time).min();
    let started = unstored.night_began.or(first_result)?;
    let runner = unstored.runner.as_ref();
    let name = runner.and_then(|runner| Some(runner.matrix.as_ref()?.name.clone()));
    Some(Results::new(name.unwrap_or_default(), started))
}

fn recover_bookkeeping(night: &mut Results, unstored: &UnstoredWork) {
    let mut unreached = unreached_cells(night);
    if let Some(began) = unstored.night_began {
        let earlier = take(&mut night.bookkeeping);
        let runners = match &unstored.runner {
            Some(runner) => vec![runner.clone()],
            // A run that was killed before it recorded its machine is most likely the same CI job
            // as last time.
            None => earlier.runners,
        };
        night.bookkeeping = Bookkeeping {
            retention: earlier.retention,
            catalog: earlier.catalog,
            runners,
            ..Bookkeeping::default()
        };
        night.started = began;
        unreached.clear();
    }

    unreached.retain(|id| !unstored.finished.contains(id));
    // If some of the stored cells are still unreached (planned and never finished), the stored
    // remark already says so.
    if !unstored.unreached.is_empty() && unreached.is_empty() {
        let how = unstored.how_it_ended().unwrap_or("was killed");
        night.bookkeeping.remarks.push(Remark::unfinished(how));
    }
    unreached.extend(unstored.unreached.iter().cloned());
    night.bookkeeping.unreached = unreached.into_iter().collect();
}

fn recover_results(stored: Vec<CellResult>, unstored: UnstoredWork) -> Vec<CellResult> {
    let ids: IndexSet<String> = stored.iter().map(|result| result.id.clone()).collect();
    let mut results = ResultSet::from_stored(stored);
    for result in unstored.results {
        // A run may be killed after it stored its results, and before it noted that in the journal.
        let mut known = results.get(&result.id).iter();
        if !known.any(|old| old.key() == result.key() && old.last_tried() >= result.time) {
            results.add(result);
        }
    }

    // Mark the old results that a killed run meant to replace, so that none passes for current.
    for (id, attempt) in unstored.outdated {
        for old in results.get_mut(&id) {
            if is_of_this_system(old) {
                old.later_attempt = Some(attempt.clone());
            }
        }
    }
    results.into_list(&Vec::from_iter(ids.iter().map(String::as_str)))
}

/// Returns the cells that a stored night did not finish. If it was interrupted and has no list of
/// them, they are those that it left `untested`.
fn unreached_cells(night: &Results) -> IndexSet<String> {
    let listed = &night.bookkeeping.unreached;
    let mut remarks = night.bookkeeping.remarks.iter();
    if !listed.is_empty() || remarks.all(|remark| remark.kind != RemarkKind::Unfinished) {
        return listed.iter().cloned().collect();
    }

    let mut unreached = IndexSet::new();
    for result in &night.cells {
        let later = result.later_attempt.as_ref();
        let last_verdict = later.map_or(result.verdict, |later| later.verdict);
        if last_verdict == Verdict::Untested && result.last_tried() >= night.started {
            unreached.insert(result.id.clone());
        }
    }
    unreached
}
