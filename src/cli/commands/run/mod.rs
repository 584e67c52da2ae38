//! `knowngood run`: tests the cells of a matrix (its combinations of versions), or with `--here`
//! this machine as it is. This file turns the flags into options, and prints the table of results
//! and whatever makes the run fail.

mod arguments;
mod rerun;

use std::path::{Path, PathBuf};

use tokio::time::Instant;

pub use self::arguments::Run;
use crate::cli::changes::listing;
use crate::cli::exit::{self, Exit, Failure};
use crate::cli::output::{self, print, print_json};
use crate::cli::shared_args::Format;
use crate::cli::signals::cancel_on_signals;
use crate::cli::{progress, table};
use crate::model::Results;
use crate::results::changes::Change;
use crate::run::{FinishedRun, RunEnd, RunOptions, Session};

pub async fn run(arguments: Run) -> Result<Exit, Failure> {
    if arguments.here && !arguments.sources.runtime.can_run_here() {
        return Err(Failure::input(
            "--here uses no container; leave out --runtime".into(),
        ));
    }
    let options = options(&arguments);
    let session = Session {
        options: &options,
        observer: &progress::observer(),
        cancel: &cancel_on_signals(),
        rerun_command: &|result| rerun::for_results(&arguments, result),
    };

    let end = if arguments.here {
        let baseline = arguments.history.read().await?;
        session.run_here(&arguments.command, baseline).await?
    } else {
        let selected = arguments
            .selection
            .read(Some(&options.workspace), session.observer)
            .await?;
        let baseline = arguments.history.read().await?;
        session.run_matrix(selected, baseline).await?
    };
    match end {
        RunEnd::Finished(run) => report(&arguments, &run),
        RunEnd::NothingFailed => {
            let folder = options.output_folder.display();
            output::say(&format!("None of these cells has failed in {folder}."));
            Ok(Exit::Success)
        }
        RunEnd::Interrupted => Ok(Exit::Interrupted),
    }
}

fn options(arguments: &Run) -> RunOptions {
    let output_folder = match &arguments.out {
        Some(folder) => folder.clone(),
        None if arguments.here => Path::new("reports").join("here"),
        None => PathBuf::from("reports"),
    };
    RunOptions {
        workspace: arguments.sources.options(arguments.update),
        output_folder,
        jobs: arguments.jobs.map(Into::into),
        deadline: arguments
            .budget
            .and_then(|budget| Instant::now().checked_add(budget)),
        benches: !arguments.no_benches,
        confirms: !arguments.no_confirm,
        resume: arguments.resume,
        max_age: arguments.changed.then_some(arguments.max_age),
        cache_limit: arguments.cache_limit,
        only_failed: arguments.failed,
        replace: arguments.replace,
        uses_baseline: arguments.history.baseline.is_some(),
        forget: arguments.history.forget(),
    }
}

/// Prints what a run came to, and returns its exit code.
fn report(arguments: &Run, run: &FinishedRun) -> Result<Exit, Failure> {
    output::warn_of_logs(&run.missing_logs);
    // Print the table before returning any error from storing the results, since the table is then
    // all that is left of the run.
    if run.is_empty_shard {
        output::say("This shard has no cells.");
    } else if arguments.format == Format::Table {
        let table = table::closing(&run.results, |result| {
            rerun::for_terminal(arguments, result)
        });
        print(format!("\n{}", run.mask_secrets(&table)))?;
    }
    let stored = run.stored.as_ref().map_err(Clone::clone)?;
    if arguments.format == Format::Json {
        print_json(stored)?;
    }
    if let Some(error) = &run.site_error {
        return Err(error.clone().into());
    }

    let changes = run.changes(stored);
    // A baseline that was named may not exist yet. The run's own history may still show changes.
    let is_compared =
        run.has_baseline() || (arguments.history.baseline.is_some() && !changes.is_empty());
    if arguments.format == Format::Table && is_compared {
        print(format!("\n{}", listing(&changes)))?;
    }
    let exit = conclude(arguments, run, stored, &changes);
    output::say(&format!(
        "The page is {}",
        run.folder().join("index.html").display()
    ));
    match run.write_error() {
        Some(error) if exit == Exit::Success => Err(error.into()),
        _ => Ok(exit),
    }
}

/// Says why the run is not green, if it is not, and returns its exit code.
fn conclude(arguments: &Run, run: &FinishedRun, stored: &Results, changes: &[Change]) -> Exit {
    if run.is_interrupted {
        output::say("The run was interrupted.");
        return Exit::Interrupted;
    }
    let exit = exit::conclude(&run.objections(stored, changes));
    if arguments.require_gpu && !run.is_empty_shard && !run.used_gpu() {
        output::say("--require-gpu was given, and no GPU ran anything.");
        if exit == Exit::Success {
            return Exit::Inconclusive;
        }
    }
    exit
}
