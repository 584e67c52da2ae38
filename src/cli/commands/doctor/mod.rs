//! `knowngood doctor`: examines this machine, a Python, a program or a runtime, and prints what is wrong.

mod bug_report;
mod libraries;
mod page;
mod runner;

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};

use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{print, print_json};
use crate::cli::progress;
use crate::cli::shared_args::parse_gpu;
use crate::cli::signals::cancel_on_signals;
use crate::doctor::{self, DoctorOptions};
use crate::model::{Observer, Progress, Version};
use crate::run::{self, LinkStatus, WorkspaceOptions};

#[derive(Args)]
pub struct Doctor {
    /// A compiled program or library, which is not run [default: this machine and the active Python]
    #[arg(value_name = "BINARY", conflicts_with = "python")]
    program: Option<PathBuf>,
    /// A Python interpreter, or the folder of a virtual or conda environment
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Check the GPU code against this card, not this machine's: sm_90, 9.0, or a name such as 'RTX 4090'
    #[arg(long, value_name = "CARD", value_parser = parse_gpu)]
    gpu: Option<Version>,
    /// Only predict: load no library, import no framework and try no fix
    #[arg(long)]
    no_load: bool,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: DoctorFormat,
    /// Examine only the subject of this name, as the child process that tries a fix
    #[arg(long, hide = true)]
    trial_of: Option<String>,
    #[command(flatten)]
    runner: runner::RunnerCheck,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DoctorFormat {
    Table,
    Json,
    /// A block for a bug report, without user and host names
    Markdown,
}

pub async fn doctor(arguments: Doctor) -> Result<Exit, Failure> {
    // Unless it goes to a terminal, progress would end up in what is pasted into a report.
    let observer = if console::Term::stderr().is_term() {
        progress::observer()
    } else {
        Arc::new(|_: Progress| {})
    };
    if let Some(options) = arguments.runner.options() {
        return check_runner(&options, arguments.format, &observer).await;
    }

    let options = DoctorOptions {
        python: arguments.python,
        program: arguments.program,
        capability: arguments.gpu,
        may_load: !arguments.no_load,
        trial_subject: arguments.trial_of,
    };
    let examination = doctor::examine(&options, &observer);
    let Some(diagnosis) = cancel_on_signals().run_until_cancelled(examination).await else {
        return Ok(Exit::Interrupted);
    };
    let diagnosis = diagnosis?;

    match arguments.format {
        DoctorFormat::Table => print(page::render(&diagnosis))?,
        DoctorFormat::Json => print_json(&diagnosis)?,
        DoctorFormat::Markdown => print(bug_report::markdown(&page::render(&diagnosis)))?,
    }
    if !diagnosis.findings.is_empty() {
        Ok(Exit::Unexpected)
    } else if !diagnosis.errors.is_empty() {
        Ok(Exit::Inconclusive)
    } else {
        Ok(Exit::Success)
    }
}

async fn check_runner(
    options: &WorkspaceOptions,
    format: DoctorFormat,
    observer: &Observer,
) -> Result<Exit, Failure> {
    let cancel = cancel_on_signals();
    let links = Box::pin(run::check_runner(options, observer, &cancel)).await?;
    if cancel.is_cancelled() {
        return Ok(Exit::Interrupted);
    }
    match format {
        DoctorFormat::Table => print(runner::render(&links))?,
        DoctorFormat::Json => print_json(&serde_json::json!({ "links": links }))?,
        DoctorFormat::Markdown => print(bug_report::markdown(&runner::render(&links)))?,
    }
    let is_broken = links.iter().any(|link| link.status == LinkStatus::Broken);
    Ok(if is_broken {
        Exit::Unexpected
    } else {
        Exit::Success
    })
}
