//! `knowngood merge`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;

use super::arguments::Format;
use super::baseline::Baseline;
use super::exit::{self, Exit, Failure};
use super::{diff, live, print, print_json, report, table};
use crate::model::{CellResult, Remark, RemarkKind, Results};
use crate::runs::{self, Joined};
use crate::store::objections::Night;
use crate::store::{self, Forget, changes, ownership};

#[derive(Args)]
pub struct Merge {
    /// The output folder of each shard or runner, its results.json, or an address
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<OsString>,
    /// The folder for the site, with results.json and the logs
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Drop the results that --out or the baseline has and that these runs do not continue
    #[arg(long)]
    replace: bool,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    #[command(flatten)]
    nights: Baseline,
}

pub async fn merge(arguments: Merge) -> Result<Exit, Failure> {
    let (baseline, forget) = (arguments.nights.read().await?, arguments.nights.forget());
    let earlier = baseline.as_ref().map(|run| &run.results);
    let runs::Night { mut joined, made, warnings } =
        Joined::night(&arguments.runs, baseline.as_ref(), &forget).await?;
    let destination = report::claim(&arguments.out, &joined)?;
    if !arguments.replace {
        check_baseline(earlier, &joined.results, &forget)?;
        let cure = "name it with --baseline to go on from it";
        report::check_nothing_is_lost(&destination, &arguments.out, &joined.results, earlier, cure)?;
    }
    if let Some(site) = &destination.existing {
        note_if_left_over(&mut joined.results, site);
    }
    report::write_site(&mut joined, destination, &arguments.out).await?;

    let results = &joined.results;
    let changes = changes::since(earlier, results);
    match arguments.format {
        Format::Json => print_json(results)?,
        Format::Table => {
            let identities: HashSet<String> = made.iter().map(CellResult::identity).collect();
            let standing: Vec<CellResult> = results
                .cells
                .iter()
                .filter(|result| identities.contains(&result.identity()))
                .cloned()
                .collect();
            print(table::closing(&standing, |result| {
                result.rerun.clone().unwrap_or("knowngood run".into())
            }))?;
            if baseline.is_some() || (arguments.nights.baseline.is_some() && !changes.is_empty()) {
                print(format!("\n{}", diff::listing(&changes)))?;
            }
        }
    }
    live::warn(results.bookkeeping.remarks.iter().map(|remark| &remark.summary).chain(&warnings));
    let night = Night {
        results,
        made: &made,
        runners: &results.bookkeeping.runners,
        changes: &changes,
        excuses: Baseline::excuses(baseline.as_ref(), results),
        is_whole: true,
    };
    Ok(exit::conclude(&night.objections()))
}

/// Cells leave only their own matrix, so the baseline must not lose those of one that has no run tonight.
fn check_baseline(baseline: Option<&Results>, tonight: &Results, forget: &Forget) -> Result<(), Failure> {
    let Some(baseline) = baseline else { return Ok(()) };
    let ids: HashSet<&str> = tonight.cells.iter().map(|result| &*result.id).collect();
    let drops_some = baseline.cells.iter().any(|old| !ids.contains(&*old.id) && !forget.matches(old));
    match baseline.bookkeeping.matrices().find(|matrix| ownership::is_foreign_baseline(tonight, matrix)) {
        Some(matrix) if drops_some => Err(Failure::input(format!(
            "the baseline has results of `{}` ({}), and none of these runs is of that matrix; add its run, name another --baseline, or drop them with --replace",
            matrix.name, matrix.file
        ))),
        _ => Ok(()),
    }
}

/// With no baseline, only the site in --out can show that every runner's job died and left last night's folder.
fn note_if_left_over(tonight: &mut Results, site: &Results) {
    let is_old = Timestamp::now().duration_since(tonight.last_begun()) >= store::LONGEST_NIGHT;
    let is_noted = tonight.bookkeeping.remarks.iter().any(|remark| remark.kind == RemarkKind::StaleRun);
    if is_old && !is_noted && !tonight.bookkeeping.runners.is_empty() && store::is_held_by(tonight, site) {
        let summary = "These runs are of an earlier night, and the site already holds them. Did their jobs start tonight?";
        tonight.bookkeeping.remarks.push(Remark { kind: RemarkKind::StaleRun, summary: summary.into() });
    }
}
