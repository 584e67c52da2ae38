//! Implements `knowngood bisect`. It runs the same cell (one combination of versions) with
//! different values of one axis, to find where passing turns into failing or the reverse.
//! `bisection` chooses each value to try.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::bisection::Bisection;
use super::dispatch;
use super::pipeline::{Pipeline, PipelineOptions};
use super::policy::Policy;
use super::previous::PreviousResults;
use super::recorder::{OutputFolder, Recorder, RunIntent};
use super::selection::SelectedCells;
use super::workspace::Workspace;
use super::workspace_options::WorkspaceOptions;
use crate::model::{Cell, CellResult, Coordinates, Error, Observer, Progress, StopReason};
use crate::results::Extent;

/// The outcome of a search.
pub struct BisectReport {
    /// One entry for each value, in the order of the axis. It is `None` if the value was not tried.
    pub tried: Vec<Option<CellResult>>,
    /// How the search ended.
    pub end: Bisection,
}

impl BisectReport {
    /// Returns the results just before and just after the turn, if one was found.
    pub fn turn(&self) -> Option<(&CellResult, &CellResult)> {
        let Bisection::Turns { last, first } = self.end else {
            return None;
        };
        self.tried[last].as_ref().zip(self.tried[first].as_ref())
    }

    /// Returns the results at the two ends, if both pass or both fail.
    pub fn alike_ends(&self) -> Option<(&CellResult, &CellResult)> {
        let Bisection::Alike { low, high } = self.end else {
            return None;
        };
        self.tried[low].as_ref().zip(self.tried[high].as_ref())
    }

    /// Returns the `error` and `untested` results that might have changed the conclusion. If a turn
    /// was found, only those within it count.
    pub fn undecided(&self) -> Vec<&CellResult> {
        let relevant = match self.end {
            Bisection::Turns { last, first } => &self.tried[last..first],
            _ => &self.tried,
        };
        relevant
            .iter()
            .flatten()
            .filter(|result| !result.verdict.is_decided())
            .collect()
    }
}

/// Searches the selected cells, which differ along one axis, and stores those that it tries in
/// `output_folder`. Returns `None` if it was interrupted.
pub async fn bisect(
    selected: &SelectedCells,
    options: &WorkspaceOptions,
    output_folder: &Path,
    observer: &Observer,
    cancel: &CancellationToken,
) -> Result<Option<BisectReport>, Error> {
    selected.require_resources()?;
    let axes: Vec<Coordinates> = selected.cells.iter().map(Cell::axes).collect();
    let output = OutputFolder::open(output_folder, None, &axes)?;
    let resolving = Box::pin(Workspace::resolve(selected, options, observer));
    let Some(workspace) = cancel.run_until_cancelled(resolving).await.transpose()? else {
        return Ok(None);
    };
    let intent = RunIntent {
        name: &selected.matrix.settings.name,
        extent: Extent::Aside,
        ids: Vec::new(),
        resumes: false,
    };
    let mut recorder = Recorder::begin(output, intent, selected.redactor())?;
    observer(Progress::Message(
        "Only the cells that are tried are fetched.",
    ));

    let policy = Policy {
        jobs: 1,
        retries: options.retries,
        confirms: true,
        deadline: None,
        cache_limit: None,
    };
    if let Err(error) = workspace
        .begin(Some(output_folder), 0, policy.jobs, false)
        .await
    {
        recorder.abandon(StopReason::NotStarted);
        return Err(error);
    }
    let pipeline_options =
        PipelineOptions::for_matrix(selected, &workspace, Some(output_folder), false);
    let pipeline = Pipeline::new(&workspace, pipeline_options, cancel);
    let report = search(&pipeline, policy, &mut recorder).await;
    workspace.end().await;

    let ids: Vec<&str> = report
        .tried
        .iter()
        .flatten()
        .map(|result| &*result.id)
        .collect();
    let stored = recorder.store(&ids, |_| false)?;
    recorder.write_site(&stored)?;
    if let Some(error) = recorder.write_error() {
        return Err(error);
    }
    Ok((!cancel.is_cancelled()).then_some(report))
}

/// Runs one cell at a time until the bisection has its answer or the run is interrupted.
async fn search(pipeline: &Pipeline<'_>, policy: Policy, recorder: &mut Recorder) -> BisectReport {
    let Workspace {
        plans, observer, ..
    } = pipeline.workspace;
    // With no earlier result to resume, every cell that is run has an outcome.
    let previous = PreviousResults::default();
    let mut tried: Vec<Option<CellResult>> = vec![None; plans.len()];
    loop {
        let verdicts: Vec<_> = tried
            .iter()
            .map(|result| Some(result.as_ref()?.verdict))
            .collect();
        let index = match Bisection::next(&verdicts) {
            Bisection::Try(index) if !pipeline.launcher.cancel.is_cancelled() => index,
            end => return BisectReport { tried, end },
        };
        dispatch::run_cells(
            pipeline,
            &plans[index..=index],
            policy,
            &previous,
            |_, outcome| {
                recorder.record(&outcome, false);
                let result = outcome.result;
                observer(Progress::Message(&format!(
                    "{:<11} {}",
                    result.verdict, result.id
                )));
                tried[index] = Some(result);
            },
        )
        .await;
    }
}
