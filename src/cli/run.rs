//! `knowngood run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::StreamExt;
use tokio_util::sync::CancellationToken;

use super::arguments::{Format, Run};
use super::exit::{Exit, Failure};
use super::workspace::{Chosen, open_cache};
use super::{live, rerun, table};
use crate::model::{CellResult, Observer, Progress};
use crate::runtime::{Choice, Local, Runtime};
use crate::schedule::{self, Earlier, Outcome, Policy, Runner};
use crate::store::{self, Folder};
use crate::{judge, publish, system, text};

/// Stores and shows each outcome as it comes.
struct Recorder {
    folder: Folder,
    path: PathBuf,
    observer: Observer,
    /// With each cell's place in the plan.
    results: Vec<(usize, CellResult)>,
    lost: Option<std::io::Error>,
}

pub async fn run(arguments: Run) -> Result<Exit, Failure> {
    let (observer, cancel) = (live::observer(), cancel_on_signals());
    let benches = !arguments.no_benches;
    if arguments.here {
        if arguments.sources.runtime == Choice::Docker {
            return Err(Failure::input("--here uses no container; leave out --runtime".into()));
        }
        let mut recorder = Recorder::open(
            arguments.out.as_deref().unwrap_or(&Path::new("reports").join("here")),
            "This machine",
            &observer,
        )?;
        let runtime = Local::as_it_is(&open_cache()?, Path::new(".")).await?;
        observer(Progress::Message(&runtime.hardware().summary()));
        schedule::run_here(&runtime, &arguments.command, benches, &observer, &cancel, |index, outcome| {
            recorder.record(&arguments, index, outcome)
        })
        .await;
        let ids: Vec<String> = recorder.results.iter().map(|(_, result)| result.id.clone()).collect();
        return recorder.close(
            &arguments,
            &ids.iter().map(String::as_str).collect::<Vec<_>>(),
            |result| schedule::is_of_here(result) && result.platform == system::platform(),
            &cancel,
        );
    }

    let policy = Policy {
        jobs: arguments.jobs.or(std::thread::available_parallelism().ok()).map_or(1, Into::into),
        retries: arguments.sources.retries,
        confirms: !arguments.no_confirm,
        deadline: arguments.budget.and_then(|budget| tokio::time::Instant::now().checked_add(budget)),
    };
    let mut chosen = Chosen::read(&arguments.selection, &observer)?;
    let settings = &chosen.matrix.settings;
    let mut recorder =
        Recorder::open(arguments.out.as_deref().unwrap_or(Path::new("reports")), &settings.name, &observer)?;
    let resumed = if arguments.resume { recorder.folder.results() } else { Vec::new() };
    let earlier = Earlier::new(recorder.folder.results(), resumed);
    if arguments.failed {
        let path = recorder.path.display();
        if !chosen.cells.iter().any(|cell| earlier.knows(&cell.id)) {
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
        recorder.lost = recorder.folder.plan(chosen.cells.iter().map(|cell| cell.id.clone()).collect()).err();
    }
    let Some(workspace) =
        cancel.run_until_cancelled(chosen.resolve(&arguments.sources, false, &observer)).await
    else {
        return Ok(Exit::Interrupted);
    };
    let workspace = workspace?;
    let runner = Runner { policy, ..chosen.runner(&workspace, benches, &observer, cancel.clone()) };
    observer(Progress::Planned { cells: workspace.plans.len() });
    schedule::run(&runner, &workspace.plans, &earlier, |index, outcome| {
        recorder.record(&arguments, index, outcome)
    })
    .await;

    let ran: Vec<_> =
        recorder.results.iter().map(|(index, result)| (&workspace.plans[*index].cell, result)).collect();
    judge::idle_expectations(&settings.expectations, &ran)
        .iter()
        .for_each(|warning| observer(Progress::Warning(warning)));
    let ids: Vec<&str> = chosen.matrix.cells.iter().map(|cell| cell.id.as_str()).collect();
    // Only a run of the whole matrix shows that a cell has left it.
    let obsolete: fn(&CellResult) -> bool = match arguments.selection.only.is_empty()
        && arguments.selection.cell.is_none()
        && !arguments.failed
    {
        true => |result| !schedule::is_of_here(result),
        false => |_| false,
    };
    recorder.close(&arguments, &ids, obsolete, &cancel)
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

impl Recorder {
    fn open(path: &Path, name: &str, observer: &Observer) -> Result<Self, Failure> {
        let folder = Folder::open(path, name).map_err(Failure::input)?;
        Ok(Self {
            folder,
            path: path.to_owned(),
            observer: Arc::clone(observer),
            results: Vec::new(),
            lost: None,
        })
    }

    fn record(&mut self, arguments: &Run, index: usize, outcome: Outcome) {
        let Outcome { mut result, reports, first_try, is_resumed } = outcome;
        if is_resumed {
            self.folder.resume(&result);
            (self.observer)(Progress::Resumed(&result));
        } else {
            result.rerun = Some(rerun::command(arguments, &result, true));
            let first = first_try.and_then(|first| store::transcript(&first.result, &first.reports));
            let log = store::transcript(&result, &reports).map(|log| match first {
                Some(first) => format!("{log}\n==== The first try\n{first}"),
                None => log,
            });
            if let Err(error) = self.folder.record(&mut result, log) {
                self.lost.get_or_insert(error);
            }
            (self.observer)(Progress::Finished(&result));
        }
        self.results.push((index, result));
    }

    fn close(
        mut self,
        arguments: &Run,
        ids: &[&str],
        obsolete: fn(&CellResult) -> bool,
        cancel: &CancellationToken,
    ) -> Result<Exit, Failure> {
        self.results.sort_by_key(|(index, _)| *index);
        let fresh: Vec<CellResult> = self.results.into_iter().map(|(_, result)| result).collect();
        let unwritten = |error: &dyn std::error::Error| {
            Failure::machine(format!("cannot write to {}: {}", self.path.display(), text::chain(error)))
        };
        let stored = self.folder.store(ids, obsolete);
        if arguments.format == Format::Table {
            super::print(format!(
                "\n{}",
                table::closing(&fresh, |result| rerun::command(arguments, result, false))
            ))?;
        }
        let stored = stored.map_err(|error| unwritten(&error))?;
        if arguments.format == Format::Json {
            super::print_json(&stored)?;
        }
        publish::write_site(&stored, &self.path, |result| self.folder.read_log(result))
            .map_err(|error| unwritten(&error))?;
        let (exit, why) = Exit::of_run(&fresh, cancel.is_cancelled(), arguments.require_gpu);
        live::say(&format!(
            "{}The page is {}",
            why.map(|why| format!("{why} ")).unwrap_or_default(),
            self.path.join("index.html").display()
        ));
        self.lost.filter(|_| exit == Exit::Success).map_or(Ok(exit), |error| Err(unwritten(&error)))
    }
}
