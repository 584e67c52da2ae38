//! The exit codes of the public contract.

use crate::matrix::MatrixError;
use crate::model::{CellResult, CheckResult, Obstacle, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Unexpected = 1,
    BadInput = 2,
    /// An `error`, no GPU where one was required, or nothing ran.
    Inconclusive = 3,
    Interrupted = 130,
}

pub struct Failure {
    pub exit: Exit,
    pub messages: Vec<String>,
}

impl Exit {
    /// With a sentence that says why, unless all is well.
    pub fn of_run(
        results: &[CellResult],
        interrupted: bool,
        require_gpu: bool,
    ) -> (Self, Option<&'static str>) {
        let used_gpu = |result: &CellResult| {
            result
                .workloads
                .iter()
                .any(|check: &CheckResult| check.device.is_some() && check.device == result.gpu)
        };
        if interrupted {
            (Self::Interrupted, Some("The run was interrupted."))
        } else if results.iter().any(|result| result.unexpected) {
            (Self::Unexpected, Some("Some cells did not do as expected."))
        } else if results.iter().any(|result| result.verdict == Verdict::Error) {
            (Self::Inconclusive, Some("Some cells ended in an error, which says nothing about their stacks."))
        } else if !results.iter().any(|result| result.verdict.ran()) {
            (Self::Inconclusive, Some("Nothing ran."))
        } else if require_gpu && !results.iter().any(used_gpu) {
            (Self::Inconclusive, Some("--require-gpu was given, and no GPU ran anything."))
        } else {
            (Self::Success, None)
        }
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
