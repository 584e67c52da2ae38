//! `knowngood fetch`: pins the packages that a matrix needs in its lock file, and downloads them
//! into the cache, so that a later run can be offline.

use clap::Args;

use crate::cli::exit::{Exit, Failure};
use crate::cli::output::print;
use crate::cli::progress;
use crate::cli::shared_args::{Selection, Sources};
use crate::cli::signals::cancel_on_signals;
use crate::run::{self, Target};
use crate::util::text;

#[derive(Args)]
pub struct Fetch {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    sources: Sources,
    /// Resolve these cells again, to the newest releases that fit
    #[arg(long, conflicts_with_all = ["locked", "offline"])]
    update: bool,
    /// Fetch for runners with any GPU, driver and `arch`, as a cluster's login node must
    #[arg(long)]
    any_runner: bool,
}

pub async fn fetch(arguments: Fetch) -> Result<Exit, Failure> {
    let observer = progress::observer();
    let cancel = cancel_on_signals();
    let mut options = arguments.sources.options(arguments.update);
    let mut place = "here";
    if arguments.any_runner {
        options.target = Target::AnyRunner;
        place = "on some runner";
    }
    let selected = arguments.selection.read(Some(&options), &observer).await?;
    let Some(summary) = run::fetch(&selected, &options, &observer, &cancel).await? else {
        return Ok(Exit::Interrupted);
    };

    if !summary.errors.is_empty() {
        return Err(Failure {
            exit: Exit::Inconclusive,
            messages: summary.errors.into_iter().collect(),
        });
    }
    let cells = text::count(selected.cells.len(), "cell");
    print(format!(
        "{} of {cells} can run {place}, and their layers are in the cache.",
        summary.ready
    ))?;
    Ok(Exit::Success)
}
