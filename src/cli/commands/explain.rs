//! `knowngood explain`: reads a log from a file or standard input, and prints its root cause and
//! the command that cures it.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use console::style;

use crate::cli::exit::{Exit, Failure};
use crate::cli::machine_args::MachineArgs;
use crate::cli::output::{self, print, print_json};
use crate::cli::shared_args::Format;
use crate::cure::{Cure, KnownOfLog, cure_for_log};
use crate::explain::{Explanation, ReadLogError, explain_stream};
use crate::host::python;
use crate::lookup::Request;
use crate::model::Cause;

#[derive(Args)]
pub struct Explain {
    /// The log, or - for standard input [default: standard input]
    log: Option<PathBuf>,
    /// The log is from this machine and its active Python, so use their facts
    #[arg(long)]
    here: bool,
    /// The packages that the program uses, such as torch or 'torch 2.9' [default: those in the log]
    #[arg(long, value_name = "REQUIREMENT")]
    framework: Vec<String>,
    #[command(flatten)]
    machine: MachineArgs,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub async fn explain(arguments: Explain) -> Result<Exit, Failure> {
    let requests = Request::parse_all(&arguments.framework)?;
    let python = arguments.here.then(|| python::active(&[])).transpose();
    let known = KnownOfLog {
        machine: arguments.machine.read(&requests, arguments.here).await?,
        python: python
            .map_err(|error| Failure::input(error.to_string()))?
            .flatten(),
        requests,
    };
    let (name, explanation) = match arguments.log {
        Some(path) if path.as_os_str() != "-" => (path.display().to_string(), explain_file(&path)),
        _ => ("standard input".into(), explain_standard_input()),
    };
    let explanation =
        explanation.map_err(|error| Failure::input(format!("cannot read {name}: {error}")))?;

    let cure = cure_for_log(&explanation, &known)?;
    match arguments.format {
        Format::Json => print_json(&explanation.to_json(cure.as_ref().map(|cure| &*cure.command)))?,
        Format::Table => print(render(&explanation, cure.as_ref()))?,
    }
    Ok(Exit::Success)
}

fn explain_file(path: &Path) -> Result<Explanation, ReadLogError> {
    explain_stream(File::open(path)?)
}

fn explain_standard_input() -> Result<Explanation, ReadLogError> {
    if io::stdin().is_terminal() {
        let keys = if cfg!(windows) {
            "Ctrl-Z and Enter"
        } else {
            "Ctrl-D"
        };
        output::say(&format!(
            "Paste the log, then press {keys} on a line of its own."
        ));
    }
    explain_stream(io::stdin().lock())
}

/// Lays out an explanation for a terminal.
fn render(explanation: &Explanation, cure: Option<&Cure>) -> String {
    let cause = explanation.cause;
    let heading = match cause {
        Cause::Undetermined | Cause::Unrelated => style(cause).yellow().bold(),
        _ => style(cause).red().bold(),
    };
    let doubt = if explanation.is_certain() || cause == Cause::Undetermined {
        ""
    } else {
        " (likely)"
    };
    let mut page = format!("{heading}{doubt}\n{}", explanation.summary);

    let others = explanation
        .candidates
        .iter()
        .filter(|other| **other != cause);
    let others = Vec::from_iter(others.map(Cause::to_string)).join(", ");
    if !others.is_empty() {
        let also = if cause == Cause::Undetermined {
            ""
        } else {
            " also"
        };
        page += &format!("\nIt may{also} be: {others}.");
    }

    let facts = explanation.facts();
    if !facts.is_empty() {
        page += &format!("\n\n{}", style("Facts").bold());
        for (name, value) in facts {
            page += &format!("\n  {name:<12}  {value}");
        }
    }

    if let Some(last_quote) = explanation.evidence.last() {
        page += &format!("\n\n{}", style("Evidence").bold());
        let width = last_quote.line.to_string().len();
        for quote in &explanation.evidence {
            let number = style(format!("{:>width$}", quote.line)).dim();
            page += &format!("\n  {number}  {}", quote.text);
        }
    }

    let label = match cause {
        Cause::Undetermined => "Next:",
        _ => "Fix:",
    };
    page += &format!("\n\n{} {}", style(label).bold(), explanation.fix());
    if let Some(cure) = cure {
        page += format!("\n{}", cure.description).trim_end();
        page += "\n";
        for line in cure.command.lines() {
            page += &format!("\n  {}", style(line).cyan());
        }
    }
    page
}
