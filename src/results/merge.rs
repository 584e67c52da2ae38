//! The core of `knowngood merge`. It merges the runs of several runners (machines), each of which
//! may have run only a shard of the matrix, into one night: one round of results. The baseline is
//! the night before, which supplies history and the results that nobody ran again.
//!
//! A cell is one combination of versions. A result's key is its cell, platform, GPU model, driver
//! branch and driver mode; a cell that never started has no GPU or driver, and is keyless.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;

use super::forget::Forget;
use super::renewal::{ActiveKeys, Renewal};
use super::result_set::{ResultIndex, ResultSet};
use super::stale_runs::{NamedRun, tonights_runs};
use super::{history, remarks};
use crate::model::{
    Bookkeeping, CellResult, Gone, Gpu, Remark, RemarkKind, Results, Retention, RunnerRecord,
    Verdict,
};

/// A platform and a GPU model.
type RunnerKind<'a> = (&'a str, Option<String>);

/// The outcome of [`merge_night`].
pub struct MergedNight {
    pub results: Results,
    /// What tonight's runs made themselves, including any result that was not kept because another
    /// took precedence.
    pub made: Vec<CellResult>,
}

/// Merges at least one run. They must be sorted newest first. `unstarted` has a remark for each run
/// that was expected and never began.
pub fn merge_night(
    named: &[NamedRun],
    unstarted: Vec<Remark>,
    baseline: Option<&Results>,
    forget: &Forget,
) -> MergedNight {
    let runs: Vec<&Results> = named.iter().map(|run| run.results).collect();
    let (current_runs, mut remarks) = tonights_runs(named, baseline);
    let tonight = Tonight::new(current_runs, runs[0].started);
    let earlier = baseline.map_or(&[][..], |baseline| &baseline.cells);
    let ids = cell_ids(&runs);
    tracing::debug!(
        "{} of {} runs are tonight's, with {} new results",
        tonight.runs.len(),
        runs.len(),
        tonight.fresh.len()
    );

    let mut results = tonight.join(&runs, earlier);
    let mut gone = forget.apply(&mut results, tonight.started);
    let removed_cells = tonight.cells_that_left_the_matrix(earlier, &ids);
    let mut dropped = results.remove(|result| removed_cells.contains(&*result.id));
    for run in &tonight.runs {
        dropped.extend(run.bookkeeping.gone.iter().cloned());
    }
    add_gone(&mut gone, dropped, &results);

    let missing_shards = remarks::missing_shards(&tonight.runners);
    let mut unreached = IndexSet::new();
    if !missing_shards.is_empty() {
        unreached = tonight.cells_of_missing_shards();
    }
    remarks.extend(missing_shards);
    remarks.extend(unstarted);
    remarks.extend(inherited_remarks(&runs, &tonight.runs));
    remarks.dedup();
    if let Some(baseline) = baseline {
        let is_incomplete = !remarks.is_empty();
        let absent = tonight.mark_unrenewed(&mut results, baseline, is_incomplete);
        remarks.extend(remarks::absent_runners(&absent));
    }
    remarks.extend(remarks::conflicts(&tonight.fresh));
    remarks.extend(remarks::differing_locks(&tonight.runners));

    let mut bookkeeping = Bookkeeping {
        retention: Retention::first_stated(runs.iter().copied().chain(baseline)),
        catalog: runs.iter().any(|run| run.bookkeeping.catalog),
        runners: tonight.runners.clone(),
        gone,
        remarks,
        ..Bookkeeping::default()
    };
    // The runs may be of several matrices, and each keeps as much history as it asks for.
    let mut retentions = vec![bookkeeping.retention.unwrap_or_default()];
    for run in &tonight.runs {
        retentions.extend(run.bookkeeping.stated_retention());
        unreached.extend(run.bookkeeping.unreached.iter().cloned());
    }
    bookkeeping.unreached = unreached.into_iter().collect();
    let ids = Vec::from_iter(ids);
    let cells = results.finish(&ids, |_| false, &retentions, &mut bookkeeping);

    MergedNight {
        results: Results {
            format: runs[0].format,
            name: runs[0].name.clone(),
            harness: runs[0].harness.clone(),
            started: tonight.started,
            cells,
            bookkeeping,
        },
        made: tonight.fresh.into_iter().cloned().collect(),
    }
}

/// The runs that belong to the night, which leaves out those that are left over from earlier ones.
struct Tonight<'a> {
    runs: Vec<&'a Results>,
    started: Timestamp,
    /// The results that the runs made themselves.
    fresh: Vec<&'a CellResult>,
    /// The records of the runs, oldest first.
    runners: Vec<RunnerRecord>,
    /// The kinds of runner that took part.
    runner_kinds: HashSet<RunnerKind<'a>>,
    /// Whether every run names its matrix's cells. One that does not may have run only some.
    knows_matrix: bool,
}

impl<'a> Tonight<'a> {
    fn new(runs: Vec<&'a Results>, default_start: Timestamp) -> Self {
        let fresh: Vec<&CellResult> = runs.iter().flat_map(|run| run.fresh()).collect();
        let mut runner_kinds: HashSet<_> = fresh.iter().copied().map(runner_kind).collect();
        let mut runners = Vec::new();
        for runner in runs.iter().rev().flat_map(|run| &run.bookkeeping.runners) {
            for gpu in &runner.gpus {
                runner_kinds.insert((runner.system(), Some(Gpu::model_key(gpu))));
            }
            runners.push(RunnerRecord {
                selected: Vec::new(),
                ..runner.clone()
            });
        }

        let started = runs.iter().map(|run| run.started).min();
        Self {
            started: started.unwrap_or(default_start),
            knows_matrix: runs.iter().all(|run| !run.bookkeeping.runners.is_empty()),
            runs,
            fresh,
            runners,
            runner_kinds,
        }
    }

    /// Joins the results of all `runs` and the baseline's `earlier` ones. If one runner ran a cell
    /// and another could not, the other's `untested` is dropped, whichever of them finished first.
    fn join(&self, runs: &[&Results], earlier: &[CellResult]) -> ResultSet {
        let mut keys_that_ran = HashSet::new();
        let mut cells_that_ran = HashSet::new();
        for result in self.fresh.iter().filter(|result| result.verdict.ran()) {
            keys_that_ran.insert(result.key());
            cells_that_ran.insert((&result.id, result.system()));
        }
        let earlier_index = ResultIndex::new(earlier);

        let mut kept = Vec::new();
        for result in runs.iter().flat_map(|run| &run.cells).chain(earlier) {
            if result.verdict == Verdict::Untested
                && result.is_keyless()
                && result.time >= self.started
                && cells_that_ran.contains(&(&result.id, result.system()))
            {
                continue;
            }
            let mut copy = result.clone();
            if keys_that_ran.contains(&result.key()) {
                copy.later_attempt
                    .take_if(|later| later.time >= self.started && later.verdict != Verdict::Error);
            }
            // An old keyless result may hold the histories of several keys. Only the first new
            // result will replace it, so each new one copies its own part now.
            let mut keyless = earlier_index.matching(result);
            keyless.retain(|old| old.is_keyless() && old.time < result.time);
            history::inherit(keyless, &mut copy);
            kept.push(copy);
        }
        ResultSet::join(kept)
    }

    /// Returns the cells that were split among the runners of some kind, and that none of them has.
    fn cells_of_missing_shards(&self) -> IndexSet<String> {
        let mut by_kind: IndexMap<_, (IndexSet<&String>, HashSet<&String>)> = IndexMap::new();
        for run in &self.runs {
            for runner in &run.bookkeeping.runners {
                let (selected, reported) =
                    by_kind.entry((runner.system(), &runner.gpus)).or_default();
                selected.extend(&runner.selected);
                reported.extend(run.fresh().map(|result| &result.id));
            }
        }
        let mut missing = IndexSet::new();
        for (selected, reported) in by_kind.into_values() {
            missing.extend(
                selected
                    .into_iter()
                    .filter(|id| !reported.contains(id))
                    .cloned(),
            );
        }
        missing
    }

    /// Returns the baseline's cells that are in no run, although a runner of their kind took part.
    fn cells_that_left_the_matrix<'e>(
        &self,
        earlier: &'e [CellResult],
        ids: &IndexSet<&str>,
    ) -> HashSet<&'e str> {
        let mut cells = HashSet::new();
        for result in earlier {
            if self.knows_matrix
                && !result.is_from_run_here()
                && self.runner_kinds.contains(&runner_kind(result))
                && !ids.contains(&*result.id)
            {
                cells.insert(&*result.id);
            }
        }
        cells
    }

    /// Marks the earlier results that tonight should have replaced and did not, and returns those
    /// for which no runner reported. If the night `is_incomplete`, no cell counts as left out on
    /// purpose, since it may be in the missing part.
    fn mark_unrenewed(
        &self,
        results: &mut ResultSet,
        baseline: &Results,
        is_incomplete: bool,
    ) -> Vec<CellResult> {
        let identities: HashSet<String> = self.fresh.iter().map(|new| new.identity()).collect();
        let began = self.runs.iter().map(|run| run.last_begun()).min();
        let renewal = Renewal {
            began: began.unwrap_or(self.started),
            is_fresh: &|result| identities.contains(&result.identity()),
            no_gpu: self.knows_matrix && self.runners.iter().all(|runner| runner.no_gpu),
        };
        renewal.mark_displaced(results, &ActiveKeys::from_night(baseline));

        let has_a_job_for_each_cell = self.has_a_job_for_each_cell();
        let earlier_jobs = EarlierJobs::new(baseline);
        renewal.mark_absent(results, |result| {
            let is_job_missing = has_a_job_for_each_cell && earlier_jobs.had_one_for(result);
            !is_incomplete && !is_job_missing && self.runner_kinds.contains(&runner_kind(result))
        })
    }

    /// Whether each run was asked for one cell, as in a CI system's own job matrix.
    fn has_a_job_for_each_cell(&self) -> bool {
        let selections: HashSet<String> = self.fresh.iter().copied().map(sole_selection).collect();
        let mut runners = self.runners.iter();
        runners.all(|runner| selections.contains(&runner.selection))
    }
}

/// What the baseline says about jobs that each ran one cell.
struct EarlierJobs<'a> {
    selections: HashSet<&'a str>,
    had_absent_runner: bool,
    started: Timestamp,
}

impl<'a> EarlierJobs<'a> {
    fn new(baseline: &'a Results) -> Self {
        let runners = baseline.bookkeeping.runners.iter();
        let mut remarks = baseline.bookkeeping.remarks.iter();
        Self {
            selections: runners.map(|runner| &*runner.selection).collect(),
            had_absent_runner: remarks.any(|remark| remark.kind == RemarkKind::AbsentRunner),
            started: baseline.started,
        }
    }

    /// Whether the baseline had a CI job for just this result's cell, or had already reported that
    /// job as missing.
    fn had_one_for(&self, result: &CellResult) -> bool {
        let was_missed = self.had_absent_runner
            && result.renewed() < self.started
            && result.last_tried() >= self.started;
        was_missed || self.selections.contains(&*sole_selection(result))
    }
}

/// Returns the `selection` of a runner that was asked for only this result's cell.
fn sole_selection(result: &CellResult) -> String {
    RunnerRecord::selection_digest([result.id.as_str()])
}

fn runner_kind(result: &CellResult) -> RunnerKind<'_> {
    (result.system(), result.gpu.as_deref().map(Gpu::model_key))
}

/// Returns the id of every cell of the runs, in the order of the newest run's matrix.
fn cell_ids<'a>(runs: &[&'a Results]) -> IndexSet<&'a str> {
    let mut ids = IndexSet::new();
    // A run lists its matrix only if it lacks results for some cells.
    for run in runs.iter().filter(|run| run.bookkeeping.matrix.is_empty()) {
        ids.extend(run.cells.iter().map(|result| result.id.as_str()));
    }
    for run in runs {
        ids.extend(run.bookkeeping.matrix.iter().map(String::as_str));
    }
    for run in runs {
        ids.extend(run.cells.iter().map(|result| result.id.as_str()));
    }
    ids
}

/// Adds each `dropped` result to `gone` once, unless its cell still has a result.
fn add_gone(gone: &mut Vec<Gone>, dropped: Vec<Gone>, results: &ResultSet) {
    let mut seen = HashSet::new();
    for entry in gone.iter() {
        seen.insert((entry.id.clone(), entry.last.time));
    }
    for entry in dropped {
        if results.get(&entry.id).is_empty() && seen.insert((entry.id.clone(), entry.last.time)) {
            gone.push(entry);
        }
    }
}

/// Returns the runs' remarks that still hold after merging.
fn inherited_remarks(runs: &[&Results], tonights_runs: &[&Results]) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for remark in runs.iter().flat_map(|run| &run.bookkeeping.remarks) {
        if remark.kind == RemarkKind::Unfinished {
            remarks.push(remark.clone());
        }
    }
    // A night that is merged again is no more complete than it was.
    for remark in tonights_runs
        .iter()
        .flat_map(|run| &run.bookkeeping.remarks)
    {
        if matches!(remark.kind, RemarkKind::StaleRun | RemarkKind::AbsentRunner) {
            remarks.push(remark.clone());
        }
    }
    remarks
}
