//! Drives one `knowngood run` from start to end: locks the output folder, runs the cells (the
//! combinations of versions to test) of a matrix or of this machine, and stores the results.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::finished::FinishedRun;
use super::options::RunOptions;
use super::outcome::Outcome;
use super::pipeline::{Pipeline, PipelineOptions};
use super::policy::Policy;
use super::previous::PreviousResults;
use super::project::Project;
use super::recorder::{OutputFolder, Recorder, RunIntent};
use super::runner_record::runner_record;
use super::scope::{Scope, check_same_matrix, keep_failed_cells};
use super::selection::{SelectedCells, host_redactor};
use super::workspace::Workspace;
use super::{disk, dispatch};
use crate::judge;
use crate::matrix::{Matrix, Settings};
use crate::model::{Cell, CellResult, Coordinates, Error, Observer, Progress, StopReason, Verdict};
use crate::results::sources::StoredRun;

/// How long an interrupted run waits to copy the logs of its baseline (the earlier run that it is
/// compared with). A CI system kills a job a few seconds after it has asked it to stop.
const LOG_TIMEOUT_WHEN_INTERRUPTED: Duration = Duration::from_secs(2);

/// How a run ended.
pub enum RunEnd {
    Finished(Box<FinishedRun>),
    /// Only failed cells were asked for, and there is none.
    NothingFailed,
    /// It was interrupted before its first cell.
    Interrupted,
}

/// The options of one run, and its links to the caller.
pub struct Session<'a> {
    pub options: &'a RunOptions,
    pub observer: &'a Observer,
    pub cancel: &'a CancellationToken,
    /// Returns the command that runs a result's cell again, to be stored with it.
    pub rerun_command: &'a dyn Fn(&CellResult) -> String,
}

/// The results of a run's cells, by the index of each one's plan.
type ResultsByPlan = BTreeMap<usize, CellResult>;

impl Session<'_> {
    /// Tests this machine and its active Python as they are. `argv`, if any, is one more workload.
    pub async fn run_here(
        &self,
        argv: &[String],
        baseline: Option<StoredRun>,
    ) -> Result<RunEnd, Error> {
        let output = self.open_output(baseline, &[])?;
        let workspace =
            Workspace::for_host(argv, self.options.workspace.no_gpu, self.observer).await?;
        let scope = Scope::for_host(&workspace.plans);
        let intent = RunIntent {
            name: "This machine",
            extent: scope.extent,
            ids: Vec::new(),
            resumes: false,
        };
        let mut recorder = Recorder::begin(output, intent, host_redactor())?;

        let options = PipelineOptions {
            settings: &Settings::default(),
            project: Project::new(Path::new("."), Vec::new()),
            redactor: host_redactor(),
            benches: self.options.benches,
        };
        let pipeline = Pipeline::new(&workspace, options, self.cancel);
        let previous = PreviousResults::default();
        let results = self
            .run_cells(&pipeline, Policy::SINGLE_TRY, &previous, &mut recorder)
            .await;
        Ok(self.finish(recorder, results, scope).await)
    }

    /// Runs the selected cells of a matrix.
    pub async fn run_matrix(
        &self,
        mut selected: SelectedCells,
        baseline: Option<StoredRun>,
    ) -> Result<RunEnd, Error> {
        let options = self.options;
        selected.require_resources()?;
        let axes: Vec<Coordinates> = selected.cells.iter().map(Cell::axes).collect();
        let output = self.open_output(baseline, &axes)?;
        if !options.replace {
            check_same_matrix(&output, &selected)?;
        }
        if options.only_failed {
            keep_failed_cells(&mut selected, &output)?;
            if selected.cells.is_empty() {
                return Ok(RunEnd::NothingFailed);
            }
        }

        let mut resumed = if options.resume {
            output.resumable(options.uses_baseline)
        } else {
            Vec::new()
        };
        let scope = Scope::for_matrix(&selected, options.only_failed);
        let intent = RunIntent {
            name: &selected.matrix.settings.name,
            extent: scope.extent,
            ids: selected.cells.iter().map(|cell| cell.id.clone()).collect(),
            resumes: options.resumes(),
        };
        // The journal begins before anything can fail, so that the folder's old results never pass
        // for this run's.
        let mut recorder = Recorder::begin(output, intent, selected.redactor())?;
        if let Some(max_age) = options.max_age {
            recorder.only_changed = true;
            resumed = recorder.folder.results();
            let now = Timestamp::now();
            resumed.retain(|old| now.duration_since(old.time).unsigned_abs() < max_age);
        }
        let previous = recorder.previous_results(resumed);
        let workspace = match self.start(&selected, &previous, &mut recorder).await {
            Ok(workspace) => workspace,
            Err(Error::Stopped(reason)) => {
                recorder.abandon(reason);
                return Ok(RunEnd::Interrupted);
            }
            Err(error) => {
                recorder.abandon(StopReason::NotStarted);
                return Err(error);
            }
        };

        let pipeline_options = PipelineOptions::for_matrix(
            &selected,
            &workspace,
            Some(&recorder.path),
            options.benches,
        );
        let pipeline = Pipeline::new(&workspace, pipeline_options, self.cancel);
        let results = self
            .run_cells(
                &pipeline,
                options.policy(&workspace),
                &previous,
                &mut recorder,
            )
            .await;
        workspace.end().await;

        self.warn_of_idle_expectations(&selected.matrix.settings, &workspace, &results);
        apply_expectations_to_carried(&selected.matrix, &mut recorder);
        Ok(self.finish(recorder, results, scope).await)
    }

    /// Locks the output folder, and checks `--forget` against the results that are there.
    fn open_output(
        &self,
        baseline: Option<StoredRun>,
        cells: &[Coordinates],
    ) -> Result<OutputFolder, Error> {
        let output = OutputFolder::open(&self.options.output_folder, baseline, cells)?;
        let earlier = output.earlier_runs().flat_map(|run| &run.cells);
        for warning in self.options.forget.check(earlier)? {
            (self.observer)(Progress::Warning(&warning));
        }
        Ok(output)
    }

    /// Resolves the cells, checks that those which are not kept fit the disk, and starts the runtime.
    async fn start(
        &self,
        selected: &SelectedCells,
        previous: &PreviousResults,
        recorder: &mut Recorder,
    ) -> Result<Workspace, Error> {
        let resolving = Box::pin(Workspace::open(
            selected,
            &self.options.workspace,
            self.observer,
        ));
        let Some(resolved) = self.cancel.run_until_cancelled(resolving).await else {
            return Err(Error::interrupted());
        };
        let workspace = resolved?;
        recorder.describe(
            &selected.matrix.settings,
            runner_record(selected, &workspace, self.options),
        );
        let options =
            PipelineOptions::for_matrix(selected, &workspace, Some(&recorder.path), false);
        let pipeline = Pipeline::new(&workspace, options, self.cancel);
        let mut to_fetch = Vec::from_iter(&workspace.plans);
        to_fetch.retain(|plan| pipeline.repeated_by_plan(plan, previous).is_none());
        workspace.report_download(to_fetch.iter().copied());
        // Under a time budget, the run may never reach most of its cells.
        if self.options.deadline.is_none() || self.options.cache_limit.is_some() {
            disk::check_room(&workspace, &to_fetch, self.options.cache_limit)?;
        }

        let jobs = self.options.policy(&workspace).jobs;
        let cells = to_fetch.iter().filter(|plan| plan.error.is_none()).count();
        workspace
            .begin(Some(&recorder.path), cells, jobs, self.options.resumes())
            .await?;
        Ok(workspace)
    }

    /// Runs the workspace's cells, and records and reports each outcome as it comes.
    async fn run_cells(
        &self,
        pipeline: &Pipeline<'_>,
        policy: Policy,
        previous: &PreviousResults,
        recorder: &mut Recorder,
    ) -> ResultsByPlan {
        let plans = &pipeline.workspace.plans;
        (self.observer)(Progress::Planned { cells: plans.len() });
        let mut results = ResultsByPlan::new();
        dispatch::run_cells(pipeline, plans, policy, previous, |index, outcome| {
            results.insert(index, self.record(recorder, outcome));
        })
        .await;
        results
    }

    /// Writes an outcome to the journal, shows it, and returns its result.
    fn record(&self, recorder: &mut Recorder, mut outcome: Outcome) -> CellResult {
        if outcome.is_resumed {
            recorder.record(&outcome, false);
            (self.observer)(Progress::Resumed(&outcome.result));
        } else {
            outcome.result.rerun = Some((self.rerun_command)(&outcome.result));
            let is_unfinished =
                self.cancel.is_cancelled() && outcome.result.verdict == Verdict::Untested;
            recorder.record(&outcome, is_unfinished);
            (self.observer)(Progress::Finished(&outcome.result));
        }
        outcome.result
    }

    /// Stores the results beside those that are carried (kept from earlier runs), and writes the
    /// site.
    async fn finish(
        &self,
        mut recorder: Recorder,
        results: ResultsByPlan,
        scope: Scope<'_>,
    ) -> RunEnd {
        let is_interrupted = self.cancel.is_cancelled();
        recorder.folder.review_carried(&self.options.forget);

        // A shard (one machine's share of a matrix) skips the baseline's logs, since `merge`
        // fetches them once for all shards.
        let mut missing_logs = Vec::new();
        if !scope.is_shard
            && let Some(baseline) = &recorder.baseline
        {
            let timeout = if is_interrupted {
                LOG_TIMEOUT_WHEN_INTERRUPTED
            } else {
                Duration::MAX
            };
            let copying = baseline.copy_logs_to(&mut recorder.folder);
            missing_logs = tokio::time::timeout(timeout, copying)
                .await
                .unwrap_or_default();
        }

        tracing::info!(folder = %recorder.path.display(), "storing the results");
        let stored = recorder.store(&scope.ids, scope.is_obsolete);
        let site_error = match &stored {
            Ok(stored) => recorder.write_site(stored).err(),
            Err(_) => None,
        };
        RunEnd::Finished(Box::new(FinishedRun {
            results: results.into_values().collect(),
            stored,
            site_error,
            missing_logs,
            is_interrupted,
            is_empty_shard: scope.is_empty_shard,
            recorder,
        }))
    }

    /// Warns of each `expect` (a failure that the matrix predicts) whose cells ran without any of
    /// them failing.
    fn warn_of_idle_expectations(
        &self,
        settings: &Settings,
        workspace: &Workspace,
        results: &ResultsByPlan,
    ) {
        let ran: Vec<(&Cell, &CellResult)> = results
            .iter()
            .map(|(index, result)| (&workspace.plans[*index].cell, result))
            .collect();
        for warning in judge::idle_expectations(&settings.expectations, &ran) {
            (self.observer)(Progress::Warning(&warning));
        }
    }
}

/// Applies the matrix's current `expect` entries to the results kept from earlier runs, such as
/// those of a machine that did not run this time.
fn apply_expectations_to_carried(matrix: &Matrix, recorder: &mut Recorder) {
    let cells: HashMap<&str, &Cell> = matrix.cells.iter().map(|cell| (&*cell.id, cell)).collect();
    for result in recorder.folder.carried_mut() {
        if let Some(cell) = cells.get(&*result.id) {
            judge::apply_expectations(&matrix.settings.expectations, cell, result);
        }
    }
}
