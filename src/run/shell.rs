//! Implements `knowngood shell`: opens a shell in one cell (the environment built for one
//! combination of versions), with the files, variables and GPUs that its workloads get.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::pipeline::{Pipeline, PipelineOptions};
use super::resources;
use super::selection::SelectedCells;
use super::workspace::Workspace;
use super::workspace_options::WorkspaceOptions;
use crate::model::{Cell, Command, Error, Observer, Progress, Workload};
use crate::probe::{Action, ProbeSpec};
use crate::util::text;

/// The argv of an interactive shell.
const SHELL: &[&str] = if cfg!(windows) {
    &["cmd"]
} else {
    &[
        "sh",
        "-c",
        r"PS1='(cell) $ ' exec $(command -v bash || echo sh)",
    ]
};

/// Runs `argv`, or a shell if it is empty, in the one selected cell, and returns its exit code.
/// With `with_setup`, the cell's set-up steps run first.
pub async fn shell(
    selected: &SelectedCells,
    options: &WorkspaceOptions,
    argv: Vec<String>,
    with_setup: bool,
    observer: &Observer,
) -> Result<i32, Error> {
    resources::require_data(&selected.cells, &selected.name, selected.folder())?;
    let workspace = Workspace::resolve(selected, options, observer).await?;
    let [plan] = &workspace.plans[..] else {
        return Err(Error::Input("name one cell".into()));
    };
    // Ctrl-C belongs to the command in the cell, so nothing cancels this.
    let cancel = CancellationToken::new();
    let pipeline_options = PipelineOptions::for_matrix(selected, &workspace, None, false);
    let pipeline = Pipeline::new(&workspace, pipeline_options, &cancel);

    let prepared = pipeline.preparer.prepare(plan, &cancel).await?;
    for report in prepared
        .failure
        .iter()
        .flat_map(|evidence| &evidence.reports)
    {
        let output = text::printable(&report.output);
        let message = format!(
            "`{}` failed, so the cell is not fully set up:\n{output}",
            report.name
        );
        observer(Progress::Warning(&message));
    }
    let mut gpus = pipeline.gpus(&prepared.placement.gpus);
    gpus.truncate(prepared.placement.count);
    if let Some(note) = &prepared.placement.note {
        observer(Progress::Message(note));
    }

    let workloads = workloads(&plan.cell, gpus.len(), with_setup);
    let mut spec = pipeline.spec(plan, &prepared, &gpus, &workloads)?;
    make_interactive(&mut spec, argv);
    let job = pipeline
        .launcher
        .cell_job(plan, &prepared, &gpus, spec)
        .await?;
    observer(Progress::Message(&format!("Entering {}.", plan.cell.id)));
    workspace.runtime.executor.enter(&job).await
}

/// Returns the cell's set-up steps, if they are wanted, and then a command that has no argv yet.
fn workloads(cell: &Cell, gpus: usize, with_setup: bool) -> Vec<Arc<Workload>> {
    let mut workloads = Vec::new();
    for workload in &cell.workloads {
        if with_setup
            && workload
                .command
                .as_ref()
                .is_some_and(|command| command.is_setup)
        {
            workloads.push(Arc::clone(workload));
        }
    }
    let mut command = Command {
        gpus,
        ..Command::default()
    };
    for other in cell.commands() {
        command.resources.network |= other.resources.network;
        command.resources.data.extend(other.resources.data.clone());
    }
    workloads.push(Arc::new(Workload {
        command: Some(command),
        ..Workload::builtin("shell")
    }));
    workloads
}

/// Leaves only the commands in a spec, and gives the last one its argv. This is done after the spec
/// is built, so that braces in what the user typed are not taken for placeholders.
fn make_interactive(spec: &mut ProbeSpec, mut argv: Vec<String>) {
    if argv.is_empty() {
        argv = SHELL
            .iter()
            .map(|argument| (*argument).to_owned())
            .collect();
    }
    if let Some(Action::Command { argv: slot, .. }) =
        spec.steps.last_mut().map(|step| &mut step.action)
    {
        *slot = argv;
    }
    spec.steps
        .retain(|step| matches!(step.action, Action::Command { .. }));
    spec.known_digests.clear();
    // The spec of a shell travels on a command line, which other users can read.
    spec.secrets.clear();
    if let Ok(terminal) = std::env::var("TERM") {
        spec.env.push(("TERM".into(), terminal));
    }
}
