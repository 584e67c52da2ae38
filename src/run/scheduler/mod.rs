//! Decides which cell (one combination of versions to test) is next, which job slot and GPUs it
//! gets, and whether it runs again: after a transient error, or to confirm a new failure.
//!
//! The scheduler is the one owner of a run's state. It takes an [`Event`] and returns [`Action`]s.
//! It starts no process and never waits, so its tests only feed it events. A cell is known by its
//! turn, which is its place in the order of the run.

mod events;
mod retry_state;
mod slots;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub use events::{Action, Event, Preparation, StopOn};
use retry_state::{RetryState, UnconfirmedFailure};
use slots::{SlotRequest, Slots};

use super::canary::Freshness;
use super::leases::Leases;
use super::outcome::{Outcome, Tried};
use super::policy::{Policy, retry_message, retry_pauses};
use super::prepared::PreparedCell;
use super::previous::PreviousResults;
use crate::model::{CellResult, Error, Gpu, StopReason, Verdict};
use crate::runtime::PlacedBy;

/// How many cells may be fetching or waiting beside those that run. It is limited because each
/// holds the list of its files in memory.
const LOOK_AHEAD: usize = 32;

/// What a scheduler knows of its run from the start.
pub struct SchedulerOptions<'a> {
    /// The id of each cell, by turn.
    pub ids: Vec<&'a str>,
    pub policy: Policy,
    pub previous: &'a PreviousResults,
    pub gpus: &'a [Gpu],
    pub placed_by: PlacedBy,
    /// Given a cell's turn and the error that keeps it from running, returns its outcome.
    pub stopped: &'a dyn Fn(usize, &Error) -> Box<Outcome>,
}

/// Returns the indexes of `ids` in the order to run them. Under a time budget the cells that ran
/// longest ago come first, so that all are covered over several runs.
pub fn run_order(
    ids: &[&str],
    policy: Policy,
    previous: &PreviousResults,
    gpus: &[Gpu],
) -> Vec<usize> {
    let mut order: Vec<usize> = (0..ids.len()).collect();
    if policy.deadline.is_some() {
        order.sort_by_cached_key(|index| previous.last_ran(ids[*index], gpus));
    }
    order
}

/// The state of a run.
pub struct Scheduler<'a> {
    options: SchedulerOptions<'a>,
    slots: Slots<'a>,
    /// The turn of the first cell that has not been begun.
    next_turn: usize,
    /// The cells that have been begun and are not finished.
    active: HashMap<usize, RetryState>,
    /// The active cells that are being fetched.
    preparing: BTreeSet<usize>,
    /// The active cells that wait for a slot.
    waiting: BTreeMap<usize, Box<PreparedCell>>,
    /// The GPUs that failed their canary (a minimal health check), by image and GPU index. The
    /// image counts, since a GPU may fail with only one image.
    bad_gpus: HashMap<(Option<String>, usize), Error>,
    stop_reason: Option<StopReason>,
    /// The retries that the user has been told of. Many cells can share one error.
    announced_retries: HashSet<String>,
    /// The answer to the event that is being handled.
    actions: Vec<Action>,
}

impl<'a> Scheduler<'a> {
    pub fn new(options: SchedulerOptions<'a>, leases: Leases<'a>) -> Self {
        Self {
            slots: Slots::new(options.policy.jobs, leases),
            options,
            next_turn: 0,
            active: HashMap::new(),
            preparing: BTreeSet::new(),
            waiting: BTreeMap::new(),
            bad_gpus: HashMap::new(),
            stop_reason: None,
            announced_retries: HashSet::new(),
            actions: Vec::new(),
        }
    }

    /// Takes in an event, and returns what to do about it.
    pub fn handle(&mut self, event: Event) -> Vec<Action> {
        match event {
            Event::Prepared { turn, preparation } => self.on_prepared(turn, preparation),
            Event::Ran {
                turn,
                cell,
                gpus,
                tried,
            } => self.on_ran(turn, cell, gpus, tried),
            Event::PauseEnded { turn, error } => self.on_pause_ended(turn, error),
            Event::Stop(reason) => {
                self.stop_reason = Some(reason);
                self.review_waiting();
            }
            Event::Tick => {}
        }
        self.begin_more_cells();
        self.start_waiting_cells();
        std::mem::take(&mut self.actions)
    }

    /// Whether every cell is finished.
    pub fn is_done(&self) -> bool {
        self.active.is_empty() && self.next_turn == self.options.ids.len()
    }

    /// Whether a cell waits for a slot or a GPU. The scheduler then needs an [`Event::Tick`] now
    /// and then.
    pub fn has_waiting_cells(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Returns the reason of the last [`Event::Stop`].
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason
    }

    fn on_prepared(&mut self, turn: usize, preparation: Preparation) {
        self.preparing.remove(&turn);
        match preparation {
            Preparation::Ready(cell) => self.enqueue(turn, cell),
            Preparation::Done(outcome) => self.finish(turn, outcome),
            Preparation::TransientError(error) => self.retry(turn, error),
            Preparation::LeftForResume => {
                self.active.remove(&turn);
            }
        }
    }

    fn on_ran(&mut self, turn: usize, cell: Box<PreparedCell>, gpus: Vec<usize>, tried: Tried) {
        self.slots.release(&gpus);
        match tried {
            Tried::Done(outcome) if self.needs_confirming(turn, &outcome.result) => {
                let message = format!(
                    "{} failed; running it again, {}.",
                    outcome.result.id,
                    self.how_confirmed()
                );
                self.actions.push(Action::Message(message));
                let state = self.active.entry(turn).or_default();
                state.unconfirmed_failure = Some(UnconfirmedFailure { outcome, gpus });
                self.enqueue(turn, cell);
            }
            Tried::Done(outcome) => self.finish(turn, outcome),
            Tried::TransientError(error) => self.retry(turn, error),
            Tried::BadGpu(index, error) => {
                let name = &self.options.gpus[index].name;
                self.actions.push(Action::Warning(format!(
                    "GPU {index} ({name}) is taken out. {error}"
                )));
                self.bad_gpus.insert((cell.image.clone(), index), error);
                self.waiting.insert(turn, cell);
                self.review_waiting();
            }
            Tried::DriverRefused => self.enqueue(turn, cell),
        }
    }

    fn on_pause_ended(&mut self, turn: usize, error: Box<Outcome>) {
        if self.stop_reason_for(turn).is_some() {
            self.finish(turn, error);
            return;
        }
        let retry = self.active.entry(turn).or_default().retries;
        self.actions.push(Action::ForgetFailures { retry });
        self.prepare(turn);
    }

    /// Begins to prepare further cells, so that downloads overlap with the cells that run.
    fn begin_more_cells(&mut self) {
        let most_active = self.options.policy.jobs.saturating_add(LOOK_AHEAD);
        while self.active.len() < most_active && self.next_turn < self.options.ids.len() {
            self.active.insert(self.next_turn, RetryState::default());
            self.prepare(self.next_turn);
            self.next_turn += 1;
        }
    }

    fn prepare(&mut self, turn: usize) {
        let id = self.options.ids[turn];
        let may_resume =
            !self.options.previous.resumable(id).is_empty() && !self.is_being_confirmed(turn);
        // Checking whether an earlier result still stands is no new work, so the time budget does
        // not stop it.
        let stop_on = if may_resume {
            StopOn::Interrupt
        } else {
            self.stop_on(turn)
        };
        self.preparing.insert(turn);
        self.actions.push(Action::Prepare {
            turn,
            may_resume,
            stop_on,
        });
    }

    /// Makes a prepared cell wait for a slot, or finishes it if it can never have one.
    fn enqueue(&mut self, turn: usize, cell: Box<PreparedCell>) {
        match self.slot_request(turn, &cell) {
            Ok(request) => {
                self.slots.request(turn, request);
                self.waiting.insert(turn, cell);
            }
            Err(error) => self.finish(turn, (self.options.stopped)(turn, &error)),
        }
    }

    /// Enqueues the waiting cells anew, after a change in what they can have.
    fn review_waiting(&mut self) {
        self.slots.withdraw_all();
        for (turn, cell) in std::mem::take(&mut self.waiting) {
            self.enqueue(turn, cell);
        }
    }

    /// Returns what a cell must wait for, or the error that keeps it from ever starting.
    fn slot_request(&self, turn: usize, cell: &PreparedCell) -> Result<SlotRequest, Error> {
        if let Some(reason) = self.stop_reason_for(turn) {
            return Err(Error::Stopped(reason));
        }

        let mut gpus = cell.placement.gpus.clone();
        let failure = self.unconfirmed_failure(turn);
        if let Some(failure) = failure
            && let Some(first) = failure.gpus.first()
        {
            // Confirm on the same GPU model, so that the two results are comparable. Prefer another
            // card, in case the canary missed a defect of the first.
            let all = self.options.gpus;
            gpus.retain(|index| all[*index].name == all[*first].name);
            gpus.sort_by_key(|index| failure.gpus.contains(index));
        }

        let count = cell.placement.count;
        let first_error = gpus.iter().find_map(|gpu| self.gpu_error(cell, *gpu));
        gpus.retain(|gpu| self.gpu_error(cell, *gpu).is_none());
        if gpus.len() < count
            && let Some(error) = first_error
        {
            return Err(error.clone());
        }

        // A failure is confirmed with no other cell running, except on a cluster, which is not
        // emptied for one cell.
        let alone = failure.is_some() && self.options.placed_by == PlacedBy::Run;
        Ok(SlotRequest { gpus, count, alone })
    }

    /// Returns why a GPU was taken out for this cell's image, if it was.
    fn gpu_error(&self, cell: &PreparedCell, gpu: usize) -> Option<&Error> {
        self.bad_gpus.get(&(cell.image.clone(), gpu))
    }

    /// Starts as many waiting cells as have a slot and GPUs.
    fn start_waiting_cells(&mut self) {
        // Under a time budget cells start in order, so that one whose downloads ended first does
        // not use up the time of one that is more overdue.
        let limit = match self.preparing.first() {
            Some(first) if self.options.policy.deadline.is_some() => *first,
            _ => usize::MAX,
        };
        while let Some((turn, gpus)) = self.slots.grant(limit) {
            let Some(cell) = self.waiting.remove(&turn) else {
                continue;
            };
            let canary = if self.is_being_confirmed(turn) {
                Freshness::Fresh
            } else {
                Freshness::Any
            };
            self.actions.push(Action::Run {
                turn,
                cell,
                gpus,
                canary,
            });
        }
    }

    /// Pauses a cell that had an error, or finishes it with that error if it has no retry left.
    fn retry(&mut self, turn: usize, error: Box<Outcome>) {
        if self.stop_reason_for(turn).is_some() {
            self.finish(turn, error);
            return;
        }
        let state = self.active.entry(turn).or_default();
        let pause = retry_pauses(self.options.policy.retries).nth(state.retries as usize);
        let Some(duration) = pause else {
            self.finish(turn, error);
            return;
        };

        state.retries += 1;
        let message = retry_message(duration, &error.result.summary);
        if self.announced_retries.insert(message.clone()) {
            self.actions.push(Action::Message(message));
        }
        let stop_on = self.stop_on(turn);
        self.actions.push(Action::Pause {
            turn,
            duration,
            stop_on,
            error,
        });
    }

    fn finish(&mut self, turn: usize, last_try: Box<Outcome>) {
        let state = self.active.remove(&turn).unwrap_or_default();
        let outcome = state.conclude(last_try, self.how_confirmed());
        self.actions.push(Action::Finish { turn, outcome });
    }

    /// Whether this is a new failure, which must show a second time before it is believed.
    fn needs_confirming(&self, turn: usize, result: &CellResult) -> bool {
        let is_new = result.verdict == Verdict::Fails
            && result.unexpected
            && !self.options.previous.has_failure(result);
        // A workload that computed a wrong answer is a failure even if a second try passes.
        is_new
            && self.options.policy.confirms
            && !result.has_wrong_result()
            && !self.is_being_confirmed(turn)
    }

    /// Returns the word that completes "running it again, ...".
    fn how_confirmed(&self) -> &'static str {
        match self.options.placed_by {
            PlacedBy::Run => "alone",
            PlacedBy::Backend => "afresh",
        }
    }

    fn unconfirmed_failure(&self, turn: usize) -> Option<&UnconfirmedFailure> {
        self.active.get(&turn)?.unconfirmed_failure.as_ref()
    }

    fn is_being_confirmed(&self, turn: usize) -> bool {
        self.unconfirmed_failure(turn).is_some()
    }

    /// Returns what stops a cell. A failure is confirmed even after the budget is spent.
    fn stop_on(&self, turn: usize) -> StopOn {
        if self.is_being_confirmed(turn) {
            StopOn::Interrupt
        } else {
            StopOn::InterruptOrBudget
        }
    }

    /// Returns why the cell may not start any more, if it may not.
    fn stop_reason_for(&self, turn: usize) -> Option<StopReason> {
        match (self.stop_reason, self.stop_on(turn)) {
            (Some(StopReason::TimeBudget), StopOn::Interrupt) => None,
            (reason, _) => reason,
        }
    }
}
