//! The exit codes of the public contract.

use crate::matrix::MatrixError;
use crate::model::{CellResult, Obstacle, RemarkKind, Results, Verdict};
use crate::store::changes::{Change, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Unexpected = 1,
    BadInput = 2,
    /// An `error`, lost evidence, no GPU where one was required, or nothing ran.
    Inconclusive = 3,
    Interrupted = 130,
}

pub struct Failure {
    pub exit: Exit,
    pub messages: Vec<String>,
}

/// What decides the exit code of `run`, `merge` and `diff`.
#[derive(Default)]
pub struct Signs {
    pub interrupted: bool,
    pub unexpected: bool,
    pub regressed: bool,
    pub error: bool,
    pub lost_evidence: bool,
    pub incomplete: bool,
    pub nothing_ran: bool,
    pub lacks_gpu: bool,
}

impl Signs {
    /// `results` are those that were just made.
    pub fn of<'a>(results: impl Iterator<Item = &'a CellResult> + Clone, require_gpu: bool) -> Self {
        let any = |holds: fn(&CellResult) -> bool| results.clone().any(holds);
        let used_gpu = |result: &CellResult| {
            result.workloads.iter().any(|check| check.device.is_some() && check.device == result.gpu)
        };
        Self {
            unexpected: any(|result| result.unexpected),
            error: any(|result| result.verdict == Verdict::Error || result.has_unconfirmed_failure()),
            nothing_ran: !any(|result| result.verdict.ran()),
            lacks_gpu: require_gpu && !any(used_gpu),
            ..Self::default()
        }
    }

    /// Adds what only the stored run shows: errors that stand beside an earlier result, and missing work.
    pub fn and_stored(self, results: &Results) -> Self {
        let mut attempts = results.cells.iter().filter_map(|result| result.later_attempt.as_ref());
        let error = attempts.any(|later| later.time >= results.started && later.verdict == Verdict::Error);
        let mut remarks = results.bookkeeping.remarks.iter();
        let incomplete =
            remarks.any(|remark| matches!(remark.kind, RemarkKind::MissingShard | RemarkKind::Unfinished));
        Self { error: self.error || error, incomplete, ..self }
    }

    /// With a baseline, a cell that is merely unexpected no longer counts.
    pub fn against(self, changes: &[Change]) -> Self {
        let any = |kind| changes.iter().any(|change| change.kind == kind);
        Self {
            unexpected: false,
            regressed: any(Kind::Regressed),
            lost_evidence: any(Kind::EvidenceLost),
            ..self
        }
    }

    /// With a sentence that says why, unless all is well.
    pub fn exit(&self) -> (Exit, Option<&'static str>) {
        let in_order = [
            (self.interrupted, Exit::Interrupted, "The run was interrupted."),
            (self.unexpected, Exit::Unexpected, "Some cells did not do as expected."),
            (
                self.regressed,
                Exit::Unexpected,
                "Some cells have regressed; fix them, or accept them with an `expect`.",
            ),
            (
                self.error,
                Exit::Inconclusive,
                "Some cells ended in an error, which says nothing about their stacks.",
            ),
            (self.incomplete, Exit::Inconclusive, "Some of the night's work is missing."),
            (self.lost_evidence, Exit::Inconclusive, "Some cells have lost their evidence."),
            (self.nothing_ran, Exit::Inconclusive, "Nothing ran."),
            (self.lacks_gpu, Exit::Inconclusive, "--require-gpu was given, and no GPU ran anything."),
        ];
        let first = in_order.into_iter().find(|(applies, ..)| *applies);
        first.map_or((Exit::Success, None), |(_, exit, why)| (exit, Some(why)))
    }
}

impl Failure {
    pub fn input(message: String) -> Self {
        Self { exit: Exit::BadInput, messages: vec![message] }
    }

    pub fn machine(message: String) -> Self {
        Self { exit: Exit::Inconclusive, messages: vec![message] }
    }
}

impl From<MatrixError> for Failure {
    fn from(error: MatrixError) -> Self {
        Self { exit: Exit::BadInput, messages: error.0 }
    }
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Input(message) => Self::input(message),
            other => Self::machine(other.to_string()),
        }
    }
}
