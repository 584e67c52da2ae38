//! `knowngood plan`: lists the cells of a matrix, the combinations of versions that `run` would
//! test, as a table, as JSON or as jobs for GitHub Actions.

use std::num::NonZeroUsize;

use clap::{Args, ValueEnum};
use indicatif::DecimalBytes;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{print, print_json};
use crate::cli::shared_args::{Selection, Sources};
use crate::cli::{progress, table};
use crate::model::{Cell, Coordinates, Prediction, Shard, Verdict};
use crate::run::{PlannedCell, Workspace};
use crate::util::text;
use crate::{catalog, matrix};

/// The most jobs that GitHub takes in one matrix.
const MAX_GITHUB_JOBS: usize = 256;

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    selection: Selection,
    /// Also find each cell's builds and the size of the download; this may use the network and add to the lock file
    #[arg(long)]
    resolve: bool,
    /// With --resolve: lock the newest releases that fit, and download none of them
    #[arg(long, requires = "resolve", conflicts_with_all = ["locked", "offline"])]
    update: bool,
    #[command(flatten)]
    sources: Sources,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: PlanFormat,
    /// With --format github: a job for each of N shards, not for each cell
    #[arg(long, value_name = "N", conflicts_with = "shard")]
    shards: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum PlanFormat {
    Table,
    Json,
    /// A job matrix for GitHub Actions
    Github,
}

/// The plan, as `--format json` prints it.
#[derive(Serialize)]
struct Listing<'a> {
    cells: Vec<ListedCell<'a>>,
    /// Known only with `--resolve`.
    #[serde(skip_serializing_if = "Option::is_none")]
    download_bytes: Option<u64>,
}

/// A cell whose row is made only while it is printed, since a large matrix's rows would fill the
/// memory.
#[derive(Clone, Copy, Serialize)]
#[serde(into = "Row")]
enum ListedCell<'a> {
    AsWritten(&'a Cell),
    Resolved(&'a PlannedCell),
}

/// What is printed of one cell.
#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    axes: Coordinates,
    workloads: Vec<&'a str>,
    prediction: Option<Prediction>,
    #[serde(flatten)]
    builds: Option<Builds<'a>>,
}

/// What `--resolve` adds to a row.
#[derive(Serialize)]
struct Builds<'a> {
    resolved: &'a Coordinates,
    files: Vec<&'a str>,
    /// The verdict of a cell that will not run.
    verdict: Option<Verdict>,
    /// Why it will not run.
    summary: Option<String>,
}

pub async fn plan(arguments: Plan) -> Result<Exit, Failure> {
    if arguments.shards.is_some() && arguments.format != PlanFormat::Github {
        return Err(Failure::input(
            "--shards is for --format github; --shard I/N lists one shard".into(),
        ));
    }
    let observer = progress::observer();
    let options = arguments.sources.options(arguments.update);
    let options = arguments.resolve.then_some(&options);
    let selected = arguments.selection.read(options, &observer).await?;
    let mut workspace = None;
    if let Some(options) = options {
        workspace = Some(Workspace::resolve(&selected, options, &observer).await?);
    }

    let listing = Listing {
        cells: match &workspace {
            None => selected.cells.iter().map(ListedCell::AsWritten).collect(),
            Some(workspace) => workspace.plans.iter().map(ListedCell::Resolved).collect(),
        },
        download_bytes: workspace.as_ref().map(Workspace::download_bytes),
    };
    match arguments.format {
        PlanFormat::Json => print_json(&listing)?,
        PlanFormat::Table => print(as_table(&listing))?,
        PlanFormat::Github => print(as_github_matrix(&selected.cells, arguments.shards)?)?,
    }

    if workspace.as_ref().is_some_and(Workspace::has_error) {
        return Ok(Exit::Inconclusive);
    }
    Ok(Exit::Success)
}

impl<'a> From<ListedCell<'a>> for Row<'a> {
    fn from(listed: ListedCell<'a>) -> Self {
        let (cell, prediction, builds) = match listed {
            ListedCell::AsWritten(cell) => {
                (cell, catalog::predict(cell, &Coordinates::new()), None)
            }
            ListedCell::Resolved(plan) => {
                let builds = Builds {
                    resolved: plan.resolved(),
                    files: plan.files(),
                    verdict: plan.verdict(),
                    summary: plan.error.as_ref().map(ToString::to_string),
                };
                (&plan.cell, plan.prediction(), Some(builds))
            }
        };
        Row {
            id: &cell.id,
            axes: cell.axes(),
            workloads: cell
                .workloads
                .iter()
                .map(|workload| workload.name.as_str())
                .collect(),
            prediction,
            builds,
        }
    }
}

impl Row<'_> {
    /// Returns the text of each column of the table.
    fn columns(&self) -> Vec<String> {
        let mut columns = vec![
            self.id.to_owned(),
            self.workloads.len().to_string(),
            table::prediction(self.prediction.as_ref()),
        ];
        columns.extend(self.builds.as_ref().map(Builds::describe));
        columns
    }
}

impl Builds<'_> {
    /// Returns the exact versions, or why the cell will not run.
    fn describe(&self) -> String {
        if let (Some(verdict), Some(summary)) = (self.verdict, &self.summary) {
            return text::printable(&format!("{verdict}: {summary}"));
        }
        let versions: Vec<String> = self
            .resolved
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        versions.join(", ")
    }
}

fn as_table(listing: &Listing) -> String {
    let rows = listing
        .cells
        .iter()
        .map(|listed| Row::from(*listed).columns());
    let cells = text::count(listing.cells.len(), "cell");
    let headings = ["cell", "workloads", "predicted", "builds"];
    // An id is for copying, so it is never wrapped.
    let Some(bytes) = listing.download_bytes else {
        let table = match table::known_width() {
            Some(_) => table::fitted(&headings[..3], rows.collect(), 0, None),
            None => table::unwrapped(&headings[..3], rows.collect()),
        };
        return format!("{table}\n\n{cells}.");
    };
    let table = table::fitted(&headings, rows.collect(), 0, Some(3));
    format!("{table}\n\n{cells}; {} to download.", DecimalBytes(bytes))
}

/// Returns a value for `strategy.matrix`, on one line as `$GITHUB_OUTPUT` takes it. It has a job
/// for each cell, or for each of `shards` that has a cell.
fn as_github_matrix(cells: &[Cell], shards: Option<NonZeroUsize>) -> Result<String, Failure> {
    let count = shards.map_or(cells.len(), |shards| shards.get().min(cells.len()));
    if count > MAX_GITHUB_JOBS {
        return Err(Failure::input(format!(
            "this makes {count} jobs, and GitHub takes {MAX_GITHUB_JOBS}; group the cells with --shards N"
        )));
    }

    let mut jobs = Vec::new();
    if shards.is_some() {
        let numbers = matrix::shard_numbers(cells, count);
        for index in 1..=count {
            let size = numbers.iter().filter(|number| **number == index).count();
            jobs.push(json!({ "shard": Shard { index, count }, "job": index, "cells": size }));
        }
    } else {
        for (index, cell) in cells.iter().enumerate() {
            let mut job = Value::from_iter(cell.axes());
            job["id"] = cell.id.clone().into();
            job["job"] = (index + 1).into();
            jobs.push(job);
        }
    }
    Ok(json!({ "include": jobs }).to_string())
}
