//! `knowngood plan`.

use indicatif::DecimalBytes;
use serde::Serialize;

use super::arguments::{Format, Plan};
use super::exit::{Exit, Failure};
use super::workspace::Chosen;
use super::{live, table};
use crate::model::{Cell, Coordinates, Prediction, Verdict};
use crate::schedule::{self, Planned};
use crate::{rules, text};

#[derive(Serialize)]
struct Listing<'a> {
    cells: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    download_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    axes: Coordinates,
    workloads: Vec<&'a str>,
    prediction: Option<Prediction>,
    #[serde(flatten)]
    builds: Option<Builds<'a>>,
}

#[derive(Serialize)]
struct Builds<'a> {
    resolved: &'a Coordinates,
    files: Vec<&'a str>,
    /// Set for a cell that will not run, with the reason.
    verdict: Option<Verdict>,
    summary: Option<String>,
}

pub async fn plan(arguments: Plan) -> Result<Exit, Failure> {
    let observer = live::observer();
    let chosen = Chosen::read(&arguments.selection, &observer)?;
    let workspace = match arguments.resolve {
        true => Some(chosen.resolve(&arguments.sources, false, &observer).await?),
        false => None,
    };
    let listing = match &workspace {
        None => {
            Listing { cells: chosen.cells.iter().map(|cell| row(cell, None)).collect(), download_bytes: None }
        }
        Some(workspace) => Listing {
            cells: workspace.plans.iter().map(|plan| row(&plan.cell, Some(plan))).collect(),
            download_bytes: Some(schedule::download_size(&workspace.plans, &workspace.fetcher).1),
        },
    };
    match arguments.format {
        Format::Json => super::print_json(&listing)?,
        Format::Table => super::print(as_table(&listing))?,
    }
    let has_error =
        listing.cells.iter().flat_map(|row| &row.builds).any(|builds| builds.verdict == Some(Verdict::Error));
    Ok(if has_error { Exit::Inconclusive } else { Exit::Success })
}

fn row<'a>(cell: &'a Cell, plan: Option<&'a Planned>) -> Row<'a> {
    Row {
        id: &cell.id,
        axes: cell.axes(),
        workloads: cell.workloads.iter().map(|workload| workload.name.as_str()).collect(),
        prediction: rules::predict(cell, plan.map_or(&Coordinates::new(), |plan| &plan.recipe.resolved)),
        builds: plan.map(|plan| Builds {
            resolved: &plan.recipe.resolved,
            files: plan.recipe.files(),
            verdict: plan.obstacle.as_ref().map(|obstacle| obstacle.verdict()),
            summary: plan.obstacle.as_ref().map(ToString::to_string),
        }),
    }
}

fn as_table(listing: &Listing) -> String {
    let mut table = table::new(
        ["cell", "workloads", "predicted"].into_iter().chain(listing.download_bytes.map(|_| "builds")),
    );
    // An id is for copying, so it is never wrapped.
    table.column_mut(0).map(|column| column.set_constraint(comfy_table::ColumnConstraint::ContentWidth));
    for row in &listing.cells {
        let builds = row.builds.as_ref().map(|builds| match builds.verdict.zip(builds.summary.as_ref()) {
            Some((verdict, why)) => text::printable(&format!("{verdict}: {why}")),
            None => builds
                .resolved
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect::<Vec<_>>()
                .join(", "),
        });
        table.add_row(
            [row.id.to_owned(), row.workloads.len().to_string(), table::prediction(row.prediction.as_ref())]
                .into_iter()
                .chain(builds),
        );
    }
    let download = listing
        .download_bytes
        .map(|bytes| format!("; {} to download", DecimalBytes(bytes)))
        .unwrap_or_default();
    format!("{}\n\n{}{download}.", table.trim_fmt(), text::count(listing.cells.len(), "cell"))
}
