//! `knowngood shell`: opens a shell in a cell, the environment built for one combination of
//! versions, or runs one command there.

use std::path::PathBuf;

use clap::Args;

use crate::cli::exit::Failure;
use crate::cli::progress;
use crate::cli::shared_args::{Selection, Sources};
use crate::run;

#[derive(Args)]
pub struct Shell {
    /// A cell's id, or a selector that matches one cell
    cell: String,
    /// The matrix file
    #[arg(short, long, value_name = "FILE", default_value = "matrix.yaml")]
    file: PathBuf,
    #[command(flatten)]
    sources: Sources,
    /// Do not run the cell's set-up steps first
    #[arg(long)]
    no_setup: bool,
    /// A command to run instead of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

/// Returns the exit code of the shell or the command.
pub async fn shell(arguments: Shell) -> Result<i32, Failure> {
    arguments.sources.runtime.require_shell()?;
    let observer = progress::observer();
    let selection = Selection {
        cell: Some(arguments.cell),
        ..Selection::for_file(arguments.file)
    };
    // This command has no `--update`.
    let options = arguments.sources.options(false);
    let selected = selection.read(Some(&options), &observer).await?;
    let with_setup = !arguments.no_setup;
    Ok(run::shell(
        &selected,
        &options,
        arguments.command,
        with_setup,
        &observer,
    )
    .await?)
}
