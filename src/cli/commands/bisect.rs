//! `knowngood bisect`: searches the values of one axis of the matrix, such as the cuDNN versions,
//! for the turn: the two neighbouring values of which one passes and the other fails. This file
//! holds the flags and prints the answer; `run::bisect` does the search.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, print, print_json};
use crate::cli::shared_args::{Format, Selection, Sources};
use crate::cli::signals::cancel_on_signals;
use crate::cli::{progress, table};
use crate::model::CellResult;
use crate::results::axis_title;
use crate::run::{self, BisectReport, Bisection};
use crate::util::text;

#[derive(Args)]
pub struct Bisect {
    /// The axis or var to search along
    axis: String,
    /// The values to search, which the matrix need not have: 11.8 12.0..12.9 13.0 [default: the matrix's]
    #[arg(value_name = "VALUE", value_delimiter = ',')]
    values: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    sources: Sources,
    /// The folder for the results and logs of the cells that are tried
    #[arg(long, value_name = "DIR", default_value = "reports/bisect")]
    out: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub async fn bisect(arguments: Bisect) -> Result<Exit, Failure> {
    if arguments.selection.shard.is_some() {
        return Err(Failure::input(
            "a search cannot be cut into shards; leave out --shard".into(),
        ));
    }
    let observer = progress::observer();
    let cancel = cancel_on_signals();
    let axis = arguments.axis.trim().to_lowercase();
    // This command has no `--update`.
    let options = arguments.sources.options(false);
    let mut selected = arguments.selection.read(Some(&options), &observer).await?;
    selected.vary(&axis, &arguments.values)?;

    let Some(report) = run::bisect(&selected, &options, &arguments.out, &observer, &cancel).await?
    else {
        return Ok(Exit::Interrupted);
    };

    let answer = Answer { axis, report };
    match arguments.format {
        Format::Table => print(format!(
            "\n{}\n\n{}",
            answer.table(),
            text::printable(&answer.summary())
        ))?,
        Format::Json => print_json(&answer.json())?,
    }
    output::say(&format!(
        "The page is {}",
        arguments.out.join("index.html").display()
    ));
    Ok(answer.exit())
}

/// A search's report, with the name of the axis that it went along.
struct Answer {
    axis: String,
    report: BisectReport,
}

impl Answer {
    /// Returns a result's value on the axis, as exact as it is known.
    fn value<'a>(&self, result: &'a CellResult) -> &'a str {
        let value = result
            .resolved
            .get(&self.axis)
            .or(result.axes.get(&self.axis));
        value.map_or("", String::as_str)
    }

    fn undecided_values(&self) -> Vec<&str> {
        let results = self.report.undecided();
        results
            .into_iter()
            .map(|result| self.value(result))
            .collect()
    }

    fn exit(&self) -> Exit {
        if !self.report.undecided().is_empty() {
            return Exit::Inconclusive;
        }
        match self.report.end {
            Bisection::Turns { .. } => Exit::Success,
            Bisection::Alike { .. } => Exit::Unexpected,
            Bisection::TooFew | Bisection::Try(_) => Exit::Inconclusive,
        }
    }

    fn summary(&self) -> String {
        let axis = &self.axis;
        let mut summary = if let Some((before, after)) = self.report.turn() {
            self.describe_turn(before, after)
        } else if let Some((low, high)) = self.report.alike_ends() {
            let outcome = if low.verdict.passed() { "pass" } else { "fail" };
            format!(
                "Both {} and {} {outcome}, so there is no turn to look for; name other values of {axis}.",
                self.value(low),
                self.value(high)
            )
        } else {
            format!("Fewer than two values of {axis} can run here.")
        };

        let undecided = self.undecided_values();
        if !undecided.is_empty() {
            summary += &format!(
                "\nThat is not certain, since {} gave no answer.",
                undecided.join(", ")
            );
        }
        summary
    }

    fn describe_turn(&self, before: &CellResult, after: &CellResult) -> String {
        let verb = |result: &CellResult| {
            if result.verdict.passed() {
                "passes"
            } else {
                "fails"
            }
        };
        let failure = if after.verdict.passed() {
            before
        } else {
            after
        };
        let mut text = format!(
            "The first {} that {} is {}; the last that {} is {}.\n  {}",
            self.axis,
            verb(after),
            self.value(after),
            verb(before),
            self.value(before),
            failure.summary
        );
        if let Some(finding) = failure.findings.first() {
            text += &format!("\n  Fix: {}", finding.fix);
        }
        text
    }

    fn table(&self) -> String {
        let mut table = table::new([axis_title(&self.axis), "verdict", "detail"]);
        for result in self.report.tried.iter().flatten() {
            let detail = if result.verdict.ran() {
                table::detail(result)
            } else {
                text::printable(&result.summary)
            };
            table.add_row([
                self.value(result).to_owned(),
                table::verdict(result.verdict),
                detail,
            ]);
        }
        table.trim_fmt()
    }

    fn json(&self) -> Value {
        let tried = self.report.tried.iter().flatten();
        let mut answer = json!({
            "axis": self.axis,
            "last_good": null,
            "first_bad": null,
            "last_bad": null,
            "first_good": null,
            "undecided": self.undecided_values(),
            "summary": self.summary(),
            "tried": tried.map(|result| self.cell_json(result)).collect::<Value>(),
        });
        if let Some((before, after)) = self.report.turn() {
            let (last, first) = if before.verdict.passed() {
                ("last_good", "first_bad")
            } else {
                ("last_bad", "first_good")
            };
            answer[last] = self.cell_json(before);
            answer[first] = self.cell_json(after);
        }
        answer
    }

    fn cell_json(&self, result: &CellResult) -> Value {
        json!({
            "id": result.id,
            "value": self.value(result),
            "verdict": result.verdict,
            "cause": result.cause,
        })
    }
}
