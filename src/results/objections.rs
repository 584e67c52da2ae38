//! Decides whether `run`, `merge` or `diff` may exit with success. It judges a night: one round of
//! the matrix's cells (combinations of versions), on one or more runners (machines). A night is
//! green only if everything that was asked for ran, and every failure is accounted for: by an
//! `expect` entry in the matrix, or by the same failure in the baseline, which is an earlier night.

use std::mem::take;

use indexmap::IndexSet;
use jiff::Timestamp;

use super::changes::{Change, ChangeKind};
use super::renewal::ActiveKeys;
use super::result_set::ResultIndex;
use super::{history, ownership};
use crate::model::{
    CellResult, CheckStatus, Past, RemarkKind, Results, Role, RunnerRecord, Verdict,
};

/// Why a night is not green.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// There is no baseline, and a cell fails without an `expect`, or works although it has one.
    Unexpected,
    /// A cell fails that passed before.
    Regressed,
    /// A cell fails that has not regressed, and the baseline does not excuse that failure.
    NewFailure,
    /// A cell ended in an `error`, or a failure could not be confirmed.
    Error,
    /// A shard (one runner's share of the matrix), a runner or some cells of a run are missing.
    Incomplete,
    /// What ran before was skipped, or could not run.
    LostEvidence,
    NothingRan,
    /// The matrix has `run:` workloads, and each of them was skipped.
    NoCommandRan,
}

/// One reason why a night is not green.
#[derive(Debug)]
pub struct Objection {
    pub reason: Reason,
    /// The ids of the cells that it is about, if it is about some.
    pub cells: IndexSet<String>,
}

/// What may excuse a failure, besides an `expect`.
#[derive(Clone, Copy)]
pub enum Excuses<'a> {
    None,
    /// The same failure in this baseline, before this time. The time keeps a night from being
    /// its own baseline.
    Baseline(&'a Results, Timestamp),
    /// The same failure in the result's history.
    History,
}

/// The night to judge, or the part of one that a single run is responsible for.
pub struct Night<'a> {
    /// The results as they were stored.
    pub results: &'a Results,
    /// The results that its runs made or resumed.
    pub made: &'a [CellResult],
    pub runners: &'a [RunnerRecord],
    pub changes: &'a [Change<'a>],
    pub excuses: Excuses<'a>,
    /// Whether it is responsible for all of `results`, and so for what their remarks say is
    /// missing.
    pub is_whole: bool,
}

impl Night<'_> {
    /// Returns the reasons why the night is not green. A green night has none.
    pub fn objections(&self) -> Vec<Objection> {
        let mut failed = self.unexcused_cells();
        let mut unexpected = IndexSet::new();
        if matches!(self.excuses, Excuses::None) {
            unexpected = take(&mut failed);
        }
        let regressed = self.changed_cells(&[ChangeKind::Regressed]);
        let errors = self.cells_with_errors();
        let lost = self.changed_cells(&[ChangeKind::EvidenceLost, ChangeKind::Undecided]);

        let mut objections = Vec::new();
        for (reason, cells) in [
            (Reason::Unexpected, unexpected.clone()),
            (Reason::Regressed, &regressed - &unexpected),
            (Reason::NewFailure, &failed - &regressed),
            (Reason::Error, errors.clone()),
            (Reason::LostEvidence, &lost - &errors),
        ] {
            if !cells.is_empty() {
                objections.push(Objection { reason, cells });
            }
        }
        if self.is_whole && self.is_incomplete() {
            objections.push(Objection {
                reason: Reason::Incomplete,
                cells: self.results.bookkeeping.unreached.iter().cloned().collect(),
            });
        }
        if let Some(reason) = self.what_never_ran() {
            let cells = IndexSet::new();
            objections.push(Objection { reason, cells });
        }
        objections
    }

    fn changed_cells(&self, kinds: &[ChangeKind]) -> IndexSet<String> {
        let changes = self.changes.iter();
        changes
            .filter(|change| kinds.contains(&change.kind))
            .map(|change| change.id().to_owned())
            .collect()
    }

    fn cells_with_errors(&self) -> IndexSet<String> {
        let mut cells = IndexSet::new();
        for result in self.made {
            if result.verdict == Verdict::Error || result.has_unconfirmed_failure() {
                cells.insert(result.id.clone());
            }
        }
        if !self.is_whole {
            return cells;
        }
        // An `error` that left an earlier result standing is stored only as its later attempt.
        for result in &self.results.cells {
            if let Some(later) = &result.later_attempt
                && later.verdict == Verdict::Error
                && later.time >= self.results.started
            {
                cells.insert(result.id.clone());
            }
        }
        cells
    }

    fn is_incomplete(&self) -> bool {
        let mut remarks = self.results.bookkeeping.remarks.iter();
        remarks.any(|remark| !matches!(remark.kind, RemarkKind::Conflict | RemarkKind::LocksDiffer))
    }

    fn what_never_ran(&self) -> Option<Reason> {
        if !self.made.iter().any(|result| result.verdict.ran()) {
            return Some(Reason::NothingRan);
        }
        let mut runners = self.runners.iter();
        let had_commands = runners.any(|runner| runner.has_commands && !runner.no_gpu);
        let mut workloads = self.made.iter().flat_map(|result| &result.workloads);
        let ran_a_command = workloads
            .any(|check| check.role == Some(Role::Command) && check.status != CheckStatus::Skipped);
        (had_commands && !ran_a_command).then_some(Reason::NoCommandRan)
    }

    /// Returns the cells whose unexpected outcome nothing excuses.
    fn unexcused_cells(&self) -> IndexSet<String> {
        let mut results = Vec::from_iter(self.made);
        // Failures kept from earlier nights count too, since they may never have been reported.
        if self.is_whole && !matches!(self.excuses, Excuses::History) {
            let stored = self.results.cells.iter();
            results.extend(stored.filter(|result| result.renewed() < self.results.started));
        }

        let excuser = Excuser::new(self.results, self.excuses);
        results
            .into_iter()
            .filter(|result| result.unexpected && !excuser.is_excused(result))
            .map(|result| result.id.clone())
            .collect()
    }
}

/// Decides which unexpected outcomes are already known.
struct Excuser<'a> {
    excuses: Excuses<'a>,
    night: &'a Results,
    current: ResultIndex<'a>,
    /// The baseline's results, and which cell ran on which GPU and driver in it. Both are empty
    /// without a baseline.
    earlier: ResultIndex<'a>,
    earlier_keys: ActiveKeys,
}

impl<'a> Excuser<'a> {
    fn new(night: &'a Results, excuses: Excuses<'a>) -> Self {
        let mut excuser = Self {
            excuses,
            night,
            current: ResultIndex::new(&night.cells),
            earlier: ResultIndex::default(),
            earlier_keys: ActiveKeys::default(),
        };
        if let Excuses::Baseline(baseline, _) = excuses {
            excuser.earlier = ResultIndex::new(&baseline.cells);
            excuser.earlier_keys = ActiveKeys::from_night(baseline);
        }
        excuser
    }

    fn is_excused(&self, result: &CellResult) -> bool {
        if matches!(self.excuses, Excuses::None) {
            return false;
        }
        // With earlier results to compare, an `expect` that no longer holds gets only a warning.
        if result.verdict != Verdict::Fails {
            return true;
        }
        self.is_known_failure(result) && !self.replaces_a_pass(result)
    }

    /// Whether the cell never passed on this machine, and last failed there for the same cause, in
    /// at least the checks that fail now.
    fn is_known_failure(&self, failure: &CellResult) -> bool {
        let current = Past::brief(failure);
        let mut earlier = self.earlier_outcomes(failure);
        earlier.retain(|past| past.verdict.is_decided() && history::are_comparable(past, &current));
        let Some(last) = earlier.iter().max_by_key(|past| past.time) else {
            return false;
        };
        last.verdict == current.verdict
            && last.cause == current.cause
            && current.failed.iter().all(|name| last.failed.contains(name))
            && !earlier.iter().any(|past| past.verdict.passed())
    }

    fn earlier_outcomes(&self, failure: &CellResult) -> Vec<Past> {
        let Excuses::Baseline(baseline, before) = self.excuses else {
            return failure.history.clone();
        };
        // The baseline of another matrix excuses nothing.
        let mut matrices = self.night.bookkeeping.matrices();
        if !matrices.all(|matrix| ownership::is_made_of(baseline, matrix)) {
            return Vec::new();
        }
        let matching = self.earlier.matching(failure).into_iter();
        let outcomes = matching.flat_map(history::timeline);
        outcomes.filter(|past| past.time < before).collect()
    }

    /// Whether the cell once passed on another GPU or driver that no runner has any more. The
    /// failure then probably comes from an upgrade of that runner, and is not excused.
    fn replaces_a_pass(&self, failure: &CellResult) -> bool {
        self.current.get(&failure.id).iter().any(|other| {
            let still_has_a_runner =
                other.renewed() >= self.night.started || self.earlier_keys.has_both(failure, other);
            other.system() == failure.system()
                && other.key() != failure.key()
                && history::timeline(other).any(|past| past.verdict.passed())
                && !still_has_a_runner
        })
    }
}
