//! `knowngood run`.

use std::collections::HashMap;
use std::path::Path;

use futures::StreamExt;
use tokio_util::sync::CancellationToken;

use super::arguments::Run;
use super::exit::{Exit, Failure};
use super::live;
use super::recorder::{Ending, Recorder};
use super::workspace::{Chosen, open_cache};
use crate::model::{CellResult, Observer, Progress};
use crate::runtime::{Beginning, Choice, Local, Runtime};
use crate::schedule::{self, Policy, Runner};
use crate::{judge, system};

pub async fn run(arguments: Run) -> Result<Exit, Failure> {
    let (observer, cancel) = (live::observer(), cancel_on_signals());
    match arguments.here {
        true => run_here(&arguments, &observer, &cancel).await,
        false => run_matrix(&arguments, &observer, &cancel).await,
    }
}

async fn run_here(arguments: &Run, observer: &Observer, cancel: &CancellationToken) -> Result<Exit, Failure> {
    if matches!(arguments.sources.runtime, Choice::Docker | Choice::Kubernetes) {
        return Err(Failure::input("--here uses no container; leave out --runtime".into()));
    }
    let (mut recorder, _) =
        Recorder::open(arguments, &Path::new("reports").join("here"), "This machine", observer).await?;
    let runtime = Local::as_it_is(&open_cache()?, Path::new(".")).await?;
    observer(Progress::Message(&runtime.hardware().summary()));
    let record = |index, outcome| recorder.record(index, outcome);
    schedule::run_here(&runtime, &arguments.command, !arguments.no_benches, observer, cancel, record).await;
    let ids: Vec<String> = recorder.results.iter().map(|(_, result)| result.id.clone()).collect();
    let ending = Ending {
        ids: ids.iter().map(String::as_str).collect(),
        obsolete: |result| schedule::is_of_here(result) && result.platform == system::platform(),
        interrupted: cancel.is_cancelled(),
        is_empty_shard: false,
    };
    recorder.close(ending).await
}

async fn run_matrix(
    arguments: &Run,
    observer: &Observer,
    cancel: &CancellationToken,
) -> Result<Exit, Failure> {
    let deadline = arguments.budget.and_then(|budget| tokio::time::Instant::now().checked_add(budget));
    let mut chosen = Chosen::read(&arguments.selection, observer)?;
    let is_empty_shard = arguments.selection.shard.is_some() && chosen.cells.is_empty();
    let settings = &chosen.matrix.settings;
    let (mut recorder, earlier) =
        Recorder::open(arguments, Path::new("reports"), &settings.name, observer).await?;
    if arguments.failed {
        let path = recorder.path.display();
        if !is_empty_shard && !chosen.cells.iter().any(|cell| earlier.knows(&cell.id)) {
            return Err(Failure::input(format!(
                "{path} has no result of these cells; name the folder of the earlier run with --out"
            )));
        }
        chosen.cells.retain(|cell| earlier.went_wrong(&cell.id));
        if chosen.cells.is_empty() {
            live::say(&format!("None of these cells has failed in {path}."));
            return Ok(Exit::Success);
        }
    }
    if !arguments.resume {
        recorder.plan(chosen.cells.iter().map(|cell| cell.id.clone()).collect());
    }
    let resolved = chosen.resolve(&arguments.sources, arguments.update, observer);
    let Some(workspace) = cancel.run_until_cancelled(resolved).await.transpose()? else {
        return Ok(Exit::Interrupted);
    };
    recorder.folder.describe(settings.retention, chosen.runner_record(&workspace));
    let jobs = arguments.jobs.map_or_else(|| workspace.runtime.usual_jobs(), Into::into);
    let policy =
        Policy { jobs, retries: arguments.sources.retries, confirms: !arguments.no_confirm, deadline };
    let beginning = Beginning { folder: Some(&recorder.path), jobs, resumes: arguments.resume };
    workspace.begin(beginning, observer).await?;
    let runner =
        Runner { policy, ..chosen.runner(&workspace, !arguments.no_benches, observer, cancel.clone()) };
    observer(Progress::Planned { cells: workspace.plans.len() });
    schedule::run(&runner, &workspace.plans, &earlier, |index, outcome| recorder.record(index, outcome))
        .await;
    workspace.end(observer).await;

    let ran: Vec<_> =
        recorder.results.iter().map(|(index, result)| (&workspace.plans[*index].cell, result)).collect();
    judge::idle_expectations(&settings.expectations, &ran)
        .iter()
        .for_each(|warning| observer(Progress::Warning(warning)));
    // An `expect` also reaches the results of a runner that is away.
    let cells: HashMap<&str, _> = chosen.matrix.cells.iter().map(|cell| (&*cell.id, cell)).collect();
    for result in recorder.folder.carried_mut() {
        if let Some(cell) = cells.get(&*result.id) {
            judge::apply_expectations(&settings.expectations, cell, result);
        }
    }
    // Only a run of the whole matrix shows that a cell has left it.
    let is_whole =
        arguments.selection.only.is_empty() && arguments.selection.cell.is_none() && !arguments.failed;
    let obsolete: fn(&CellResult) -> bool =
        if is_whole { |result| !schedule::is_of_here(result) } else { |_| false };
    let ids = chosen.matrix.cells.iter().map(|cell| cell.id.as_str()).collect();
    recorder.close(Ending { ids, obsolete, interrupted: cancel.is_cancelled(), is_empty_shard }).await
}

/// The first Ctrl-C or SIGTERM stops the cells and keeps their results; a second one does not wait.
pub fn cancel_on_signals() -> CancellationToken {
    let cancel = CancellationToken::new();
    for mut signals in system::interrupts() {
        let cancel = cancel.clone();
        tokio::spawn(async move {
            signals.next().await;
            cancel.cancel();
            signals.next().await;
            std::process::exit(Exit::Interrupted as i32);
        });
    }
    cancel
}
