//! Keeps each result's history: the earlier results of the same cell (combination of versions). In
//! it, this file finds regressions and lost evidence, which is a result that proves less than an
//! earlier one without having failed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;

use crate::model::{Attempt, CellResult, Coordinates, Past, PastOutcome, Retention, Verdict};

/// A failure that is neither fixed nor accepted by an `expect` in the matrix, on a machine where
/// the cell once passed.
pub struct Regression<'a> {
    pub last_pass: &'a Past,
    pub first_failure: &'a Past,
}

/// Returns a result's history, then the result itself, and then any attempt after it.
pub fn timeline(result: &CellResult) -> impl Iterator<Item = Past> {
    let history = result.history.iter().cloned();
    let attempt = result.later_attempt.as_ref().map(attempt_as_past);
    history.chain([Past::from_result(result)]).chain(attempt)
}

fn attempt_as_past(attempt: &Attempt) -> Past {
    let outcome = PastOutcome {
        // An attempt that ran did so on another machine, and says nothing about this one.
        verdict: if attempt.verdict.ran() {
            Verdict::Untested
        } else {
            attempt.verdict
        },
        cause: None,
        resolved: Coordinates::new(),
        gpu: None,
        driver_mode: None,
        accepted: false,
        failed: Vec::new(),
        limitations: Vec::new(),
        ran: Vec::new(),
        packages: BTreeMap::new(),
        failed_tests: Vec::new(),
    };
    Past {
        time: attempt.time,
        outcome: outcome.into(),
    }
}

/// Whether two results of one cell had the same GPU and driver, or one of them never started.
/// A cell that never started may hold the histories of several GPUs, and those must not mix.
pub fn are_comparable(a: &Past, b: &Past) -> bool {
    a.is_keyless() || b.is_keyless() || a.runner_key() == b.runner_key()
}

/// Adds the results that `new` replaces, and their histories, to its history.
pub fn inherit<'a>(replaced: impl IntoIterator<Item = &'a CellResult>, new: &mut CellResult) {
    extend(new, replaced.into_iter().flat_map(timeline).collect());
}

/// Adds the comparable entries to a result's history, which stays in order and free of duplicates.
pub fn extend(result: &mut CellResult, mut entries: Vec<Past>) {
    if entries.is_empty() {
        return;
    }
    let current = Past::brief(result);
    entries.append(&mut result.history);
    entries.retain(|past| past.time != current.time && are_comparable(past, &current));

    // Of two copies of an entry the first stays, so sort first the one that no later `expect` has
    // accepted, and that lists its packages.
    entries.sort_by_key(|past| {
        let lacks_packages = past.packages.is_empty();
        (past.time, past.verdict, past.accepted, lacks_packages)
    });
    entries.dedup_by(|copy, kept| {
        let is_copy = copy.time == kept.time
            && copy.verdict == kept.verdict
            && copy.runner_key() == kept.runner_key();
        if is_copy && copy.ran.len() > kept.ran.len() {
            kept.ran = take(&mut copy.ran);
        }
        is_copy
    });
    result.history = entries;
}

/// Finds a regression in a timeline that is sorted oldest first. An `error` or `untested` result
/// neither begins a regression nor ends one.
pub fn find_regression<'a>(timeline: &[&'a Past]) -> Option<Regression<'a>> {
    let mut decided = timeline.to_vec();
    decided.retain(|past| past.verdict.is_decided());

    let mut machines = HashSet::new();
    for (index, last_pass) in decided.iter().enumerate().rev() {
        // Only the last pass on each machine counts.
        if !last_pass.verdict.passed() || !machines.insert(last_pass.runner_key()) {
            continue;
        }
        let mut since = decided[index..].to_vec();
        since.retain(|past| are_comparable(past, last_pass));
        let latest = since.last()?;
        if latest.verdict == Verdict::Fails && !latest.accepted {
            let first_failure = since.iter().find(|past| past.verdict == Verdict::Fails)?;
            return Some(Regression {
                last_pass,
                first_failure,
            });
        }
    }
    None
}

/// Returns the last of `earlier` that showed something which `result` does not: a pass if `result`
/// did not run, or the outcome of a workload that `result` skipped.
pub fn lost_evidence<'a>(
    earlier: impl DoubleEndedIterator<Item = &'a Past>,
    result: &CellResult,
) -> Option<&'a Past> {
    earlier.rev().find(|past| match result.verdict {
        Verdict::Works | Verdict::Loads => {
            let mut answered = past.ran.iter().chain(&past.failed);
            answered.any(|name| result.skipped(name))
        }
        Verdict::Fails => false,
        Verdict::Error | Verdict::Untested | Verdict::Unavailable => past.verdict.passed(),
    })
}

/// Shortens a result's history to what any of the `retentions` keeps. However short they are, it
/// keeps what shows a regression or lost evidence: the [`Landmarks`], and the last run of each
/// workload that has been skipped since.
pub fn trim(result: &mut CellResult, retentions: &[Retention]) {
    let mut history = take(&mut result.history);
    let landmarks = Landmarks::find(&history, result.verdict.passed());
    keep_only_missed_workloads(&mut history, result);

    let length = history.len();
    for (index, mut past) in history.into_iter().enumerate() {
        let is_recent = retentions.iter().any(|retention| match *retention {
            Retention::Results(count) => length - index <= count,
            Retention::Days(days) => {
                result.time.duration_since(past.time).as_hours() < i64::from(days) * 24
            }
        });
        let is_compared = landmarks.compared.contains(&index);
        let has_details = !past.packages.is_empty() || !past.failed_tests.is_empty();
        if has_details && !is_compared {
            past.packages.clear();
            past.failed_tests.clear();
        }
        let is_first_failure = landmarks.first_failures.contains(&index);
        if is_recent || is_compared || is_first_failure || !past.ran.is_empty() {
            result.history.push(past);
        }
    }
}

/// Leaves in each entry's `ran` only the workloads that have not run on its GPU since.
fn keep_only_missed_workloads(history: &mut [Past], result: &CellResult) {
    let ran_now: HashSet<String> = result.workloads_that_ran().map(str::to_owned).collect();
    // If the cell ran its workloads, any that it does not list as skipped has either run or left
    // the matrix, so it need not be remembered.
    let ran_workloads = result.verdict.ran() && !result.workloads.is_empty();

    let mut ran_by_gpu: HashMap<Option<String>, HashSet<String>> = HashMap::new();
    for past in history.iter_mut().rev().filter(|past| !past.ran.is_empty()) {
        let ran_since = ran_by_gpu
            .entry(past.gpu.clone())
            .or_insert_with(|| ran_now.clone());
        past.ran.retain(|name| {
            (!ran_workloads || result.skipped(name)) && ran_since.insert(name.clone())
        });
    }
}

/// The indexes of the entries of a history that are always kept.
#[derive(Default)]
struct Landmarks {
    /// Each machine's last result other than `error` or `untested` and, if the cell does not pass
    /// now, its last pass.
    compared: Vec<usize>,
    /// The first failure after each of those passes.
    first_failures: Vec<usize>,
}

impl Landmarks {
    fn find(history: &[Past], passes_now: bool) -> Self {
        let mut landmarks = Self::default();
        let mut machines_seen = HashSet::new();
        let mut machines_with_pass = HashSet::new();
        for (index, past) in history.iter().enumerate().rev() {
            if !past.verdict.is_decided() {
                continue;
            }
            let is_last = machines_seen.insert(past.runner_key());
            let is_last_pass = !passes_now
                && past.verdict.passed()
                && machines_with_pass.insert(past.runner_key());
            if is_last || is_last_pass {
                landmarks.compared.push(index);
            }
            if is_last_pass {
                let failure = history[index..].iter().position(|later| {
                    later.verdict == Verdict::Fails && are_comparable(later, past)
                });
                let failure = failure.map(|offset| index + offset);
                landmarks.first_failures.extend(failure);
            }
        }
        landmarks
    }
}
