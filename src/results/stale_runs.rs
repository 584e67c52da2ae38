//! For `knowngood merge`, tells tonight's runs from those that are left over from an earlier night
//! (one round of the matrix). A CI job that never started leaves its last output folder behind, and
//! that must not pass for a new result. The baseline is the last night that was published.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::remarks;
use super::result_set::ResultIndex;
use crate::model::{CellResult, Remark, RemarkKind, Results, RunnerRecord};

/// A run that began this long before the newest one belongs to an earlier night.
pub const LONGEST_NIGHT: SignedDuration = SignedDuration::from_hours(20);

/// A run to merge.
pub struct NamedRun<'a> {
    /// What messages call it.
    pub name: String,
    pub results: &'a Results,
}

/// Returns tonight's runs, and a remark for each other run whose cells tonight's did not run again.
/// If the baseline already holds every run, they still count as one night, so that merging them
/// again leaves the site as it was.
pub fn tonights_runs<'a>(
    runs: &[NamedRun<'a>],
    baseline: Option<&Results>,
) -> (Vec<&'a Results>, Vec<Remark>) {
    let (published, new) = split_off_published(runs, baseline);
    let is_all_published = new.is_empty();
    let candidates = if is_all_published { &published } else { &new };
    let beginnings = candidates.iter().map(|run| run.results.last_begun());
    let newest = beginnings.max().unwrap_or_default();
    let (tonight, too_old): (Vec<&NamedRun>, Vec<&NamedRun>) = candidates
        .iter()
        .partition(|run| newest.duration_since(run.results.last_begun()) < LONGEST_NIGHT);
    let tonight: Vec<&Results> = tonight.iter().map(|run| run.results).collect();

    let mut stale = Vec::new();
    for run in &published {
        stale.push((*run, "the baseline already holds it"));
    }
    if !is_all_published {
        for run in too_old {
            // A run of no matrix, such as one of `--here`, belongs to no night.
            if !run.results.bookkeeping.runners.is_empty() {
                stale.push((run, "the newest run is 20 hours younger or more"));
            }
        }
        let fresh = tonight.iter().flat_map(|run| run.fresh());
        let renewed: HashSet<_> = fresh.map(CellResult::key).collect();
        stale.retain(|(run, _)| {
            let mut results = run.results.fresh();
            results.any(|result| !renewed.contains(&result.key()))
        });
    }

    let remarks = stale
        .into_iter()
        .map(|(run, why)| remarks::stale_run(&run.name, run.results, why));
    (tonight, remarks.collect())
}

/// Returns the runs that the baseline already holds, and the others. A CI pipeline may publish its
/// night and then retry some jobs, so a published run counts as new if a new run is of the same
/// pipeline.
fn split_off_published<'r, 'a>(
    runs: &'r [NamedRun<'a>],
    baseline: Option<&Results>,
) -> (Vec<&'r NamedRun<'a>>, Vec<&'r NamedRun<'a>>) {
    let Some(baseline) = baseline else {
        return (Vec::new(), runs.iter().collect());
    };
    let mut new_runners = Vec::new();
    for run in runs {
        if !is_published_in(run.results, baseline) {
            new_runners.extend(&run.results.bookkeeping.runners);
        }
    }

    runs.iter().partition(|run| {
        let was_retried = run.results.bookkeeping.runners.iter().any(|runner| {
            let mut new_runners = new_runners.iter();
            new_runners.any(|new| new.shares_a_pipeline_with(runner))
        });
        !was_retried && is_published_in(run.results, baseline)
    })
}

/// Whether `site` has taken in `run` before, or has newer results in its place.
fn is_published_in(run: &Results, site: &Results) -> bool {
    if run.last_begun() > site.last_begun() {
        return false;
    }
    let known = ResultIndex::new(&site.cells);
    let ran: Vec<&CellResult> = run.fresh().filter(|result| result.verdict.ran()).collect();
    ran.is_empty()
        || ran.iter().any(|result| {
            let matching = known.matching(result);
            matching
                .iter()
                .any(|known| known.renewed() >= result.renewed())
        })
}

/// Adds a remark if `site`, the results in the output folder, shows that a run is left over. This
/// also works without a baseline. A run is left over if the site already has it, and either its
/// night is long over or another of that night's jobs has run again.
pub fn note_left_over_runs(tonight: &mut Results, site: &Results) {
    let runners = &tonight.bookkeeping.runners;
    let known = &site.bookkeeping.runners;
    let (published, mut repeated): (Vec<&RunnerRecord>, Vec<&RunnerRecord>) =
        runners.iter().partition(|runner| known.contains(runner));
    repeated.retain(|new| known.iter().any(|old| old.has_same_job_as(new)));
    let has_next_night_begun = published.iter().any(|published| {
        let mut repeated = repeated.iter();
        repeated.any(|new| !new.shares_a_pipeline_with(published))
    });
    let is_long_over = Timestamp::now().duration_since(tonight.last_begun()) >= LONGEST_NIGHT
        && !runners.is_empty()
        && is_published_in(tonight, site);

    let remarks = &mut tonight.bookkeeping.remarks;
    let is_noted = remarks
        .iter()
        .any(|remark| remark.kind == RemarkKind::StaleRun);
    if (has_next_night_begun || is_long_over) && !is_noted {
        remarks.push(remarks::left_over_runs());
    }
}
