//! Describes a run's machine (the runner), matrix and lock file. The record is stored with the
//! results, so that `knowngood merge` can tell which runs belong together.

use std::collections::BTreeSet;

use super::options::RunOptions;
use super::selection::SelectedCells;
use super::workspace::Workspace;
use crate::model::{Platform, RunnerRecord};
use crate::util::{digest, os};

/// The variables in which the user, GitHub Actions and GitLab CI give the id of a pipeline.
const PIPELINE_VARIABLES: [&str; 3] = ["KNOWNGOOD_PIPELINE", "GITHUB_RUN_ID", "CI_PIPELINE_ID"];

/// Returns what `merge` needs to know of this run.
pub fn runner_record(
    selected: &SelectedCells,
    workspace: &Workspace,
    options: &RunOptions,
) -> RunnerRecord {
    let gpus = &workspace.runtime.hardware().gpus;
    let models: BTreeSet<String> = gpus.iter().map(|gpu| gpu.name.clone()).collect();
    let pipeline_id = PIPELINE_VARIABLES
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|id| !id.is_empty());
    RunnerRecord {
        platform: os::platform().into(),
        arch: Platform::HOST.arch,
        gpus: models.into_iter().collect(),
        started: jiff::Timestamp::now(),
        shard: selected.selection.shard,
        selection: selected.selection_digest.clone(),
        selected: selected.ids_of_all_shards.clone(),
        lock: workspace.fetcher.lock.summary(),
        matrix: Some(selected.matrix_file(&options.output_folder)),
        has_commands: selected.matrix.asks_for_commands(&selected.cells),
        no_gpu: options.workspace.no_gpu,
        pipeline: pipeline_id.map(|id| digest::of_bytes(id)[..16].to_owned()),
    }
}
