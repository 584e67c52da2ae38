//! The events that the scheduler is told of, and the actions that it asks for in return. A cell
//! (one combination of versions to test) is known by its turn: its place in the order of the run.

use std::time::Duration;

use crate::model::StopReason;
use crate::run::canary::Freshness;
use crate::run::outcome::{Outcome, Tried};
use crate::run::prepared::PreparedCell;

/// Something that has happened.
pub enum Event {
    /// An [`Action::Prepare`] has ended.
    Prepared {
        turn: usize,
        preparation: Preparation,
    },
    /// An [`Action::Run`] has ended, and its GPUs are free.
    Ran {
        turn: usize,
        cell: Box<PreparedCell>,
        gpus: Vec<usize>,
        tried: Tried,
    },
    /// An [`Action::Pause`] has ended.
    PauseEnded { turn: usize, error: Box<Outcome> },
    /// The run was interrupted, or its time budget is spent.
    Stop(StopReason),
    /// Time has passed, so another run may have freed a GPU. This also starts a run.
    Tick,
}

/// How preparing a cell ended.
pub enum Preparation {
    Ready(Box<PreparedCell>),
    /// The cell has its outcome without running: it cannot run, or an earlier result still stands.
    Done(Box<Outcome>),
    /// It has an error that may be gone at the next try.
    TransientError(Box<Outcome>),
    /// The run was interrupted before it knew whether an earlier result stands. That result stays
    /// as it is, for the next run to resume.
    LeftForResume,
}

/// Something that the scheduler wants done.
pub enum Action {
    /// Fetch a cell's files, and choose its driver and possible GPUs. With `may_resume`, an earlier
    /// result that still stands is kept instead.
    Prepare {
        turn: usize,
        may_resume: bool,
        stop_on: StopOn,
    },
    /// Try a cell once, on these GPUs. `canary` says how recent the machine's health check must be.
    Run {
        turn: usize,
        cell: Box<PreparedCell>,
        gpus: Vec<usize>,
        canary: Freshness,
    },
    /// Wait before retrying a cell that had this error.
    Pause {
        turn: usize,
        duration: Duration,
        stop_on: StopOn,
        error: Box<Outcome>,
    },
    /// Let failed downloads be tried again. `retry` is the number of the retry, counted from 1.
    ForgetFailures {
        retry: u32,
    },
    /// Record a cell's outcome. No cell has more than one.
    Finish {
        turn: usize,
        outcome: Box<Outcome>,
    },
    Message(String),
    Warning(String),
}

/// What cuts an action short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopOn {
    Interrupt,
    InterruptOrBudget,
}
