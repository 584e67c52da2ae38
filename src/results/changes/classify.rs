//! Decides how one result has changed (regressed, fixed, slower and so on), given the earlier
//! results of the same cell (combination of versions) on the same machine. It compares two nights,
//! which are rounds of the matrix. Evidence is lost when a result proves less than before without
//! having failed.

use super::change::{Change, ChangeKind, Subject};
use super::versions::{package_changes, version_changes};
use crate::model::{self, Attempt, CellResult, Past, Verdict};
use crate::results::history;

/// A result of the newer night, with all that is known about its past.
pub struct Case<'a, 'b> {
    pub result: &'a CellResult,
    /// The cell's earlier results as the older night has them, oldest first.
    pub earlier: &'b [Past],
    /// Further earlier results, from the result's own history.
    pub remembered: &'b [Past],
    /// Whether the newer night made the result.
    pub is_fresh: bool,
    /// If the result was kept from an earlier night, the newer night's attempt to run it again.
    pub attempt: Option<&'a Attempt>,
    /// The result with its timings compared to the older night's, if they can be compared.
    pub timed: Option<&'b CellResult>,
}

impl<'a> Case<'a, '_> {
    /// Returns the result's changes of outcome, and for a fresh one its flakiness and timings.
    pub fn changes(&self) -> Vec<Change<'a>> {
        let mut changes = self.outcome_changes();
        if !self.is_fresh {
            return changes;
        }
        if self.result.flaky.is_some() {
            changes.push(self.change(ChangeKind::Flaky, None));
        }
        changes.extend(self.timing_change(model::Change::Slower, ChangeKind::Slower));
        changes.extend(self.timing_change(model::Change::Faster, ChangeKind::Faster));
        changes
    }

    /// Returns a regression, or else lost evidence, or else any other changes of outcome.
    fn outcome_changes(&self) -> Vec<Change<'a>> {
        let current = Past::brief(self.result);
        let mut past: Vec<&Past> = self.earlier.iter().chain(self.remembered).collect();
        // Of two copies of a result, the one that lists its packages comes last, and so is
        // reported.
        past.sort_by_key(|entry| (entry.time, !entry.packages.is_empty()));

        let timeline = [&past[..], &[&current]].concat();
        if let Some(regression) = history::find_regression(&timeline) {
            let mut change = self.change_with_attempt(ChangeKind::Regressed, regression.last_pass);
            change.since = Some(regression.first_failure.time);
            return vec![change];
        }
        if let Some(lost) = history::lost_evidence(past.into_iter(), self.result) {
            let is_lost =
                lost.ran_on_gpu() || (lost.verdict.passed() && current.verdict.is_decided());
            return vec![self.change_with_attempt(lost_or_undecided(is_lost), lost)];
        }

        let mut changes = Vec::new();
        if self.is_fresh
            && let Some(kind) = compare_outcomes(self.before(), self.result, &current)
        {
            changes.push(self.change(kind, self.before()));
        }
        if let Some(attempt) = self.attempt
            && current.verdict.ran()
            && !attempt.was_deferred()
        {
            // An attempt that `fails` ran on another driver branch, so it is not a regression.
            let is_lost = current.ran_on_gpu() || attempt.verdict == Verdict::Fails;
            changes.push(self.change_with_attempt(lost_or_undecided(is_lost), &current));
        }
        changes
    }

    /// Returns a change that lists the benchmarks which moved in this direction, if any did.
    fn timing_change(&self, direction: model::Change, kind: ChangeKind) -> Option<Change<'a>> {
        let mut timings = Vec::new();
        for timing in self
            .timed?
            .workloads
            .iter()
            .flat_map(|check| &check.timings)
        {
            if let Some(comparison) = timing.comparison
                && comparison.change == direction
            {
                timings.push((timing.name.clone(), comparison.ratio));
            }
        }
        if timings.is_empty() {
            return None;
        }
        Some(Change {
            timings,
            ..self.change(kind, self.before())
        })
    }

    /// Returns the earlier result to compare with: the last that is neither `error` nor `untested`,
    /// if there is one. A night of errors then hides no change on the next.
    fn before(&self) -> Option<&Past> {
        let decided = self.earlier.iter().rfind(|past| past.verdict.is_decided());
        decided.or(self.earlier.last())
    }

    fn change(&self, kind: ChangeKind, before: Option<&Past>) -> Change<'a> {
        let subject = if self.is_fresh {
            Subject::Fresh(self.result)
        } else {
            Subject::Carried(self.result)
        };
        Change::new(kind, subject, before.cloned())
    }

    fn change_with_attempt(&self, kind: ChangeKind, before: &Past) -> Change<'a> {
        Change {
            attempt: self.attempt,
            ..self.change(kind, Some(before))
        }
    }
}

fn lost_or_undecided(is_lost: bool) -> ChangeKind {
    if is_lost {
        ChangeKind::EvidenceLost
    } else {
        ChangeKind::Undecided
    }
}

/// Compares a result that has not regressed with the one `before` it. `current` is `result` in the
/// form of a history entry.
fn compare_outcomes(
    before: Option<&Past>,
    result: &CellResult,
    current: &Past,
) -> Option<ChangeKind> {
    use Verdict::{Error, Fails, Loads, Unavailable, Untested, Works};

    let Some(before) = before else {
        return Some(ChangeKind::New);
    };
    let mut limitations = current.limitations.iter();
    let has_new_limitation = limitations.any(|new| !before.limitations.contains(new));
    let has_other_outcome = before.verdict != current.verdict
        || before.cause != current.cause
        || before.accepted != current.accepted
        || (!before.failed_tests.is_empty()
            && result
                .failed_tests()
                .any(|test| !before.failed_tests.contains(test)));

    Some(match (before.verdict, current.verdict) {
        (Works | Loads | Fails, Fails) if current.accepted && !before.accepted => {
            ChangeKind::Accepted
        }
        (Fails, Works | Loads) => ChangeKind::Fixed,
        (Works, Loads) => ChangeKind::EvidenceLost,
        (Works, Works) if has_new_limitation => ChangeKind::EvidenceLost,
        (_, Error | Untested | Unavailable) if before.ran_on_gpu() => ChangeKind::EvidenceLost,
        (Loads | Fails, Error | Untested) => ChangeKind::Undecided,
        (Loads, Works) | (Error | Untested | Unavailable, Works | Loads) => {
            ChangeKind::EvidenceGained
        }
        _ if has_other_outcome => ChangeKind::Changed,
        _ if !version_changes(before, result).is_empty() => ChangeKind::Updated,
        _ if !package_changes(before, result).is_empty() => ChangeKind::Updated,
        _ => return None,
    })
}
