//! Writes a run to its output folder. As each cell (one combination of versions) ends, its log is
//! written and its result appended to a journal, which survives a kill. `results.json` comes at the
//! end.
//!
//! A night is one round of the matrix, and results kept from earlier nights are called carried. A
//! result's key is its cell, platform, GPU model, driver branch and driver mode.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::mem::take;
use std::path::PathBuf;

use indexmap::IndexSet;
use jiff::Timestamp;

use super::artifacts;
use super::contents::FolderContents;
use super::files::{log_name, unusable_path, write_results};
use super::forget::Forget;
use super::journal::{Entry, Journal};
use super::redaction::redact_result;
use super::renewal::{ActiveKeys, Renewal};
use super::result_set::{ResultSet, can_replace};
use super::stale_runs::LONGEST_NIGHT;
use crate::model::{
    Artifact, Bookkeeping, CellResult, Error, JOURNAL, Remark, RemarkKind, Results, Retention,
    RunnerRecord, StopReason,
};
use crate::util::redact::Redactor;

/// How much of its matrix a run was asked for. That decides whether it begins a new night in its
/// folder, or *amends* the last one: replaces some of its results and leaves the rest as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The whole matrix or a profile of it, or one machine's shard of either. It begins a night.
    Night,
    /// What `--only` selects. It begins a night, and the cells that the last night did not reach
    /// stay unreached.
    Selection,
    /// `--cell` or `--failed`. It amends the last night, unless the baseline (the earlier results
    /// named with `--baseline`) is newer.
    Rerun,
    /// The cells of `--here` or `bisect`, which are in no matrix. It amends a matrix's night.
    Aside,
}

/// What a run is about to do.
pub struct RunPlan<'a> {
    /// The name under which the results are published.
    pub name: &'a str,
    pub extent: Extent,
    /// The cells to run, as far as they are known beforehand.
    pub ids: Vec<String>,
    /// Whether the run may keep their earlier results.
    pub resumes: bool,
    pub baseline: Option<&'a Results>,
}

/// An output folder while a run writes to it.
pub struct FolderWriter {
    path: PathBuf,
    /// The night that this run begins or amends, without its results.
    night: Results,
    /// If this run amends a night, the cells of that night.
    amended_cells: Option<HashSet<String>>,
    /// The cells of the folder's matrix, which an [`Extent::Aside`] must not drop.
    kept_ids: Vec<String>,
    /// When this run began, or the time of the oldest result that it has resumed.
    began: Timestamp,
    /// The cells that this run was asked for.
    planned: HashSet<String>,
    /// The cells that were planned and have not finished.
    unreached: IndexSet<String>,
    /// The keys that some machine ran in the night before.
    earlier_keys: ActiveKeys,
    journal: Journal,
    results: ResultSet,
    /// This run's `error` and `untested` results, which may have left an earlier one standing.
    undecided: Vec<CellResult>,
    /// Every log that a run has written here. Only these are ever deleted.
    logs: HashSet<String>,
    runner: Option<RunnerRecord>,
    redactor: Redactor,
    _lock: File,
}

impl FolderWriter {
    /// Takes in the baseline's results without their logs, and notes the plan in the journal.
    pub fn begin(
        contents: FolderContents,
        plan: RunPlan,
        redactor: Redactor,
    ) -> Result<Self, Error> {
        let began = Timestamp::now();
        let last = contents.last_night;
        let amended_cells = last.as_ref().and_then(|last| amended_cells(last, &plan));
        let amends = amended_cells.is_some();
        let last = last.unwrap_or_else(|| Results::new(plan.name.to_owned(), began));
        tracing::debug!(
            amends,
            "{} holds {} results",
            contents.path.display(),
            last.cells.len()
        );

        let earlier_keys = match plan.baseline {
            Some(baseline) => ActiveKeys::from_night(baseline),
            None if amends => ActiveKeys::from_amended_night(&last),
            None => ActiveKeys::from_night(&last),
        };
        let mut unreached: IndexSet<String> = plan.ids.iter().cloned().collect();
        if amends || plan.extent == Extent::Selection {
            unreached.extend(last.bookkeeping.unreached.iter().cloned());
        }
        let mut kept_ids = Vec::new();
        if amends && plan.extent == Extent::Aside {
            kept_ids = matrix_ids(&last);
        }

        let planned = Entry::Planned {
            time: began,
            ids: if amends {
                plan.ids.clone()
            } else {
                unreached.iter().cloned().collect()
            },
            resumes: plan.resumes,
            amends,
        };
        let path = contents.path;
        let journal = Journal::open(&path, contents.journal_length)
            .and_then(|journal| note_beginning(journal, began, &planned))
            .map_err(|error| unusable_path(&path.join(JOURNAL), &error))?;

        Ok(Self {
            path,
            night: empty_night(&last, &plan, amends, began),
            amended_cells,
            kept_ids,
            began,
            planned: plan.ids.into_iter().collect(),
            unreached,
            earlier_keys,
            journal,
            results: earlier_results(last.cells, plan.baseline),
            undecided: Vec::new(),
            logs: contents.logs,
            runner: None,
            redactor,
            _lock: contents.lock,
        })
    }

    /// Returns a copy of every result that the folder has now.
    pub fn results(&self) -> Vec<CellResult> {
        self.results.iter().cloned().collect()
    }

    /// Returns the results that this run has not made.
    pub fn carried_mut(&mut self) -> impl Iterator<Item = &mut CellResult> {
        let began = self.began;
        let results = self.results.groups_mut().flatten();
        results.filter(move |result| result.renewed() < began)
    }

    /// Returns when this run began, or the time of the oldest result that it has resumed.
    pub fn began(&self) -> Timestamp {
        self.began
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Returns the results that this run did not make: those that it carries, and those that it keeps.
    pub fn earlier(&self) -> impl Iterator<Item = &CellResult> {
        self.results
            .iter()
            .filter(|result| result.time < self.began)
    }

    /// Returns the record of this run's machine. A run of no matrix has none.
    pub fn runner(&self) -> Option<&RunnerRecord> {
        self.runner.as_ref()
    }

    /// Records the runner (this run's machine), and the matrix's `history` and `catalog` settings.
    pub fn describe(
        &mut self,
        retention: Option<Retention>,
        shows_catalog: bool,
        runner: RunnerRecord,
    ) -> io::Result<()> {
        let mut record = runner.clone();
        self.runner = Some(runner);
        let bookkeeping = &mut self.night.bookkeeping;
        bookkeeping.retention = retention;
        bookkeeping.catalog = shows_catalog;

        let amended_cells = self.amended_cells.as_ref();
        let runs_whole_night = amended_cells.is_none_or(|cells| cells.is_subset(&self.planned));
        if runs_whole_night || bookkeeping.runners.is_empty() {
            // A shard whose cells are all run again by their ids is still that shard.
            if let [last] = &bookkeeping.runners[..] {
                record.shard = last.shard;
                record.selection = last.selection.clone();
            }
            bookkeeping.runners = vec![record.clone()];
        }
        if runs_whole_night {
            self.night.started = self.began;
        }

        if amended_cells.is_some() {
            return Ok(());
        }
        let record = Box::new(record);
        self.journal.append(&Entry::Runner { record })
    }

    /// Stores a redacted copy of a result, and its log. The cell `is_unfinished` if the run was
    /// stopped before it had an answer.
    pub fn record(
        &mut self,
        result: &CellResult,
        log: Option<String>,
        is_unfinished: bool,
    ) -> io::Result<()> {
        let mut result = result.clone();
        redact_result(&mut result, &self.redactor);
        if let Some(runner) = &self.runner
            && result.is_keyless()
        {
            result.runner_gpus = runner.gpus.clone();
        }
        self.planned.insert(result.id.clone());
        if is_unfinished {
            self.unreached.insert(result.id.clone());
        } else {
            self.unreached.swap_remove(&result.id);
        }

        // The result is kept even if its log cannot be written.
        let logged = log.map(|log| self.write_log(&result, &log)).transpose();
        if let Ok(name) = &logged {
            result.log = name.clone();
        }
        self.results.add(result.clone());
        if !result.verdict.is_decided() {
            self.undecided.push(result.clone());
        }
        let journaled = self.journal.append(&Entry::Cell {
            result: Box::new(result),
            is_unfinished,
        });
        logged.and(journaled)
    }

    /// Stores the artifacts of a result that is about to be recorded.
    pub fn write_artifacts<'a>(
        &self,
        result: &CellResult,
        files: impl Iterator<Item = &'a Artifact>,
    ) -> io::Result<()> {
        for file in files {
            artifacts::write(&self.path, &log_name(result), &file.path, &file.content)?;
        }
        Ok(())
    }

    /// Notes that the run ends before its first cell. Its cells stay unreached, as a killed run's
    /// do.
    pub fn abandon(&mut self, reason: StopReason) -> io::Result<()> {
        self.journal.append(&Entry::Abandoned { reason })
    }

    /// Stores the log of a result that came from the baseline.
    pub(super) fn add_log(&mut self, result: &CellResult, log: &str) -> io::Result<()> {
        let name = self.write_log(result, log)?;
        let mut same_cell = self.results.get_mut(&result.id).iter_mut();
        if let Some(stored) = same_cell.find(|stored| stored.key() == result.key()) {
            stored.log = Some(name);
        }
        Ok(())
    }

    /// Writes a redacted log, and returns its name.
    fn write_log(&mut self, result: &CellResult, log: &str) -> io::Result<String> {
        let name = log_name(result);
        self.journal.append(&Entry::Log { name: name.clone() })?;
        self.logs.insert(name.clone());
        fs::write(self.path.join(&name), self.redactor.for_publishing(log))?;
        Ok(name)
    }

    /// Drops the carried results that `forget` selects. It also marks those that this run has
    /// displaced, by running their cell on another GPU or driver and proving less.
    pub fn review_carried(&mut self, forget: &Forget) {
        let began = self.began;
        let forgotten = forget.apply(&mut self.results, began);
        self.night.bookkeeping.gone.extend(forgotten);

        // An `error` or `untested` result was not stored if an earlier one stood in its place. If
        // that one has just been forgotten, it is stored now.
        for result in self.undecided.drain(..) {
            let mut standing = self.results.get(&result.id).iter();
            if !standing.any(|standing| can_replace(standing, &result)) {
                self.results.add(result);
            }
        }

        let renewal = Renewal {
            began,
            is_fresh: &|result| result.renewed() >= began && self.planned.contains(&result.id),
            // `--here` has no runner record. It tests a machine as it is, with or without a GPU.
            no_gpu: self.runner.as_ref().is_none_or(|runner| runner.no_gpu),
        };
        renewal.mark_displaced(&mut self.results, &self.earlier_keys);
    }

    /// Counts one of the folder's results as this run's, which then began no later than it. `result`
    /// is that result with the matrix's current `expect` entries applied.
    pub fn resume(&mut self, result: &CellResult) -> io::Result<()> {
        let time = result.renewed();
        self.began = self.began.min(time);
        self.night.started = self.night.started.min(time);
        self.account_for(result);
        let id = result.id.clone();
        self.journal.append(&Entry::Kept { id, time })
    }

    /// Like [`Self::resume`], for a result that stays one of an earlier night.
    pub fn keep(&mut self, result: &CellResult) -> io::Result<()> {
        let time = Timestamp::now();
        self.account_for(&CellResult {
            kept: Some(time),
            ..result.clone()
        });
        let id = result.id.clone();
        self.journal.append(&Entry::Kept { id, time })
    }

    fn account_for(&mut self, result: &CellResult) {
        self.unreached.swap_remove(&result.id);
        for stored in self.results.get_mut(&result.id) {
            if stored.key() == result.key() {
                stored.expected = result.expected.clone();
                stored.unexpected = result.unexpected;
                stored.kept = result.kept;
                stored.plan = result.plan.clone();
            }
        }
    }

    /// Writes `results.json` in the order of `ids`, and removes the logs that it no longer names.
    /// A result of another cell is dropped if it `is_obsolete`.
    pub fn store(
        &mut self,
        ids: &[&str],
        is_obsolete: fn(&CellResult) -> bool,
    ) -> io::Result<Results> {
        let kept_ids = self.kept_ids.iter().map(String::as_str);
        let ids: IndexSet<&str> = kept_ids.chain(ids.iter().copied()).collect();
        let ids = Vec::from_iter(ids);

        let mut stored = self.night.clone();
        // Once all of a night's cells have been run again, even one at a time, it is a later night.
        if let Some(oldest) = self.oldest_try_in_amended_night()
            && oldest.duration_since(stored.started) >= LONGEST_NIGHT
        {
            stored.started = oldest;
        }
        let bookkeeping = &mut stored.bookkeeping;
        let unreached = ids.iter().filter(|id| self.unreached.contains(**id));
        set_unreached(bookkeeping, unreached.map(|id| (*id).to_owned()).collect());
        let retention = bookkeeping.retention.unwrap_or_default();
        stored.cells = take(&mut self.results).finish(&ids, is_obsolete, &[retention], bookkeeping);

        write_results(&self.path, &stored)?;
        self.journal.append(&Entry::Stored)?;
        self.remove_unused_logs(&stored);
        Ok(stored)
    }

    /// Returns the earliest of the times at which each cell of the amended night was last tried.
    /// Returns `None` if one of them has no result, or if no night is amended.
    fn oldest_try_in_amended_night(&self) -> Option<Timestamp> {
        let cells = self.amended_cells.as_ref()?.iter();
        let results = cells.map(|id| self.results.get(id));
        let last_tries = results.map(|results| results.iter().map(CellResult::last_tried).max());
        last_tries.min()?
    }

    fn remove_unused_logs(&self, stored: &Results) {
        let results = stored.cells.iter();
        let used: HashSet<&String> = results.filter_map(|result| result.log.as_ref()).collect();
        for name in &self.logs {
            if !used.contains(name) {
                artifacts::remove_with_log(&self.path, name);
            }
        }
    }

    /// Returns a result's log, if the folder has it.
    pub fn read_log(&self, result: &CellResult) -> Option<String> {
        fs::read_to_string(self.path.join(result.log_name()?)).ok()
    }
}

/// If the planned run amends the folder's last night, returns the cells of that night.
fn amended_cells(last: &Results, plan: &RunPlan) -> Option<HashSet<String>> {
    let amends = match plan.extent {
        Extent::Night | Extent::Selection => false,
        Extent::Rerun => plan
            .baseline
            .is_none_or(|baseline| baseline.started <= last.started),
        Extent::Aside => !last.bookkeeping.runners.is_empty(),
    };
    if !amends {
        return None;
    }

    let mut cells: HashSet<String> = last.bookkeeping.unreached.iter().cloned().collect();
    for result in &last.cells {
        if result.last_tried() >= last.started {
            cells.insert(result.id.clone());
        }
    }
    Some(cells)
}

/// Returns the night that a run writes to, without results: a new one, or the `last` if it `amends`
/// that.
fn empty_night(last: &Results, plan: &RunPlan, amends: bool, began: Timestamp) -> Results {
    let mut night = Results::new(plan.name.to_owned(), began);
    if !amends {
        let inherited = plan
            .baseline
            .and_then(|baseline| baseline.bookkeeping.retention);
        night.bookkeeping.retention = last.bookkeeping.retention.or(inherited);
        return night;
    }

    night.started = last.started;
    night.bookkeeping = last.bookkeeping.clone();
    if plan.extent == Extent::Aside {
        night.name = last.name.clone();
    }
    night
}

/// Returns the ids of the cells of a night's matrix.
fn matrix_ids(night: &Results) -> Vec<String> {
    let mut ids = night.bookkeeping.matrix.clone();
    for result in &night.cells {
        if !result.is_from_run_here() {
            ids.push(result.id.clone());
        }
    }
    ids
}

/// Joins a folder's results with the baseline's, whose logs the folder does not have yet.
fn earlier_results(mut results: Vec<CellResult>, baseline: Option<&Results>) -> ResultSet {
    let Some(baseline) = baseline else {
        return ResultSet::from_stored(results);
    };
    for result in &baseline.cells {
        results.push(CellResult {
            log: None,
            ..result.clone()
        });
    }
    ResultSet::join(results)
}

fn note_beginning(mut journal: Journal, time: Timestamp, planned: &Entry) -> io::Result<Journal> {
    let format = Results::FORMAT;
    journal.append(&Entry::Begun { format, time })?;
    journal.append(planned)?;
    Ok(journal)
}

/// Stores the unreached cells, and adds or removes the remark that says that there are some.
fn set_unreached(bookkeeping: &mut Bookkeeping, unreached: Vec<String>) {
    let remarks = &mut bookkeeping.remarks;
    if unreached.is_empty() {
        remarks.retain(|remark| remark.kind != RemarkKind::Unfinished);
    } else if remarks
        .iter()
        .all(|remark| remark.kind != RemarkKind::Unfinished)
    {
        remarks.push(Remark::unfinished("was interrupted"));
    }
    bookkeeping.unreached = unreached;
}
