//! Feeds the scheduler events for fake cells, and looks at what it asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::*;
use crate::environment::Environment;
use crate::model::{Cause, Cell, Coordinates, Finding, Observer, v};
use crate::run::placement::Placement;
use crate::runtime::StagedEnvironment;

const POLICY: Policy = Policy {
    jobs: 2,
    retries: 2,
    confirms: true,
    deadline: None,
    cache_limit: None,
};

fn with_budget(policy: Policy) -> Policy {
    Policy {
        deadline: Some(Instant::now()),
        ..policy
    }
}

/// Returns a result of the cell that has this turn. A failure is an unexpected one.
fn result(turn: usize, verdict: Verdict) -> CellResult {
    let cell = Cell::from_axes(&Coordinates::from([("n".into(), turn.to_string())]));
    let mut result = CellResult::without_checks(
        &cell,
        "linux",
        "fake",
        verdict,
        "Summary.".into(),
        Timestamp::UNIX_EPOCH,
    );
    if verdict == Verdict::Fails {
        result.cause = Some(Cause::Undetermined);
        result.unexpected = true;
    }
    result
}

fn outcome(result: CellResult) -> Box<Outcome> {
    Box::new(Outcome::new(result, Vec::new()))
}

fn stopped(turn: usize, error: &Error) -> Box<Outcome> {
    outcome(CellResult {
        summary: error.to_string(),
        stop_reason: error.stop_reason(),
        ..result(turn, error.verdict())
    })
}

/// What a test's run is given.
struct Setup {
    ids: Vec<String>,
    gpus: Vec<Gpu>,
    previous: PreviousResults,
    placed_by: PlacedBy,
    observer: Observer,
}

impl Setup {
    /// Describes a run of that many cells, on one GPU of each of these models.
    fn new(cells: usize, models: &[&str]) -> Self {
        let gpu = |(index, model): (usize, &&str)| Gpu {
            name: (*model).into(),
            capability: v("9.0"),
            uuid: format!("GPU-{index}"),
        };
        Self {
            ids: (0..cells).map(|turn| format!("n={turn}")).collect(),
            gpus: models.iter().enumerate().map(gpu).collect(),
            previous: PreviousResults::default(),
            placed_by: PlacedBy::Run,
            observer: Arc::new(|_| {}),
        }
    }

    fn start(&self, policy: Policy) -> FakeRun<'_> {
        self.start_with(policy, Leases::within_run(&self.gpus, &self.observer))
    }

    fn start_with<'a>(&'a self, policy: Policy, leases: Leases<'a>) -> FakeRun<'a> {
        let options = SchedulerOptions {
            ids: self.ids.iter().map(String::as_str).collect(),
            policy,
            previous: &self.previous,
            gpus: &self.gpus,
            placed_by: self.placed_by,
            stopped: &stopped,
        };
        let mut run = FakeRun {
            scheduler: Scheduler::new(options, leases),
            preparing: BTreeMap::new(),
            running: BTreeMap::new(),
            paused: BTreeMap::new(),
            finished: BTreeMap::new(),
            messages: Vec::new(),
        };
        run.send(Event::Tick);
        run
    }
}

/// Takes the dispatcher's place: it holds each action, by turn, until the test says how that ends.
struct FakeRun<'a> {
    scheduler: Scheduler<'a>,
    /// Whether each may be resumed, and what stops it.
    preparing: BTreeMap<usize, (bool, StopOn)>,
    running: BTreeMap<usize, (Box<PreparedCell>, Vec<usize>, Freshness)>,
    /// The seconds of each pause, and the error before it.
    paused: BTreeMap<usize, (u64, Box<Outcome>)>,
    finished: BTreeMap<usize, CellResult>,
    messages: Vec<String>,
}

impl FakeRun<'_> {
    fn send(&mut self, event: Event) {
        for action in self.scheduler.handle(event) {
            match action {
                Action::Prepare {
                    turn,
                    may_resume,
                    stop_on,
                } => {
                    assert!(self.preparing.insert(turn, (may_resume, stop_on)).is_none());
                }
                Action::Run {
                    turn,
                    cell,
                    gpus,
                    canary,
                } => {
                    assert!(self.running.insert(turn, (cell, gpus, canary)).is_none());
                }
                Action::Pause {
                    turn,
                    duration,
                    error,
                    ..
                } => {
                    assert!(
                        self.paused
                            .insert(turn, (duration.as_secs(), error))
                            .is_none()
                    );
                }
                Action::Finish { turn, outcome } => {
                    assert!(self.finished.insert(turn, outcome.result).is_none());
                }
                Action::Message(message) | Action::Warning(message) => self.messages.push(message),
                Action::ForgetFailures { .. } => {}
            }
        }
    }

    fn end_preparing(&mut self, turn: usize, preparation: Preparation) {
        self.preparing.remove(&turn).expect("it is being prepared");
        self.send(Event::Prepared { turn, preparation });
    }

    /// Makes a cell ready that needs `count` of `gpus`.
    fn ready(&mut self, turn: usize, gpus: &[usize], count: usize) {
        let staged = StagedEnvironment::local(Environment::default(), None);
        let placement = Placement {
            gpus: gpus.into(),
            count,
            ..Placement::default()
        };
        let cell = PreparedCell::new(staged, None, placement);
        self.end_preparing(turn, Preparation::Ready(Box::new(cell)));
    }

    fn ready_without_gpu(&mut self, turns: impl IntoIterator<Item = usize>) {
        for turn in turns {
            self.ready(turn, &[], 0);
        }
    }

    fn end_try(&mut self, turn: usize, tried: Tried) {
        let (cell, gpus, _) = self.running.remove(&turn).expect("it is running");
        self.send(Event::Ran {
            turn,
            cell,
            gpus,
            tried,
        });
    }

    fn end_with(&mut self, turn: usize, verdict: Verdict) {
        self.end_try(turn, Tried::Done(outcome(result(turn, verdict))));
    }

    fn end_with_transient_error(&mut self, turn: usize) {
        self.end_try(
            turn,
            Tried::TransientError(outcome(result(turn, Verdict::Error))),
        );
    }

    /// Ends a cell's pause, and returns its length in seconds.
    fn end_pause(&mut self, turn: usize) -> u64 {
        let (seconds, error) = self.paused.remove(&turn).expect("it is paused");
        self.send(Event::PauseEnded { turn, error });
        seconds
    }

    fn running(&self) -> Vec<usize> {
        self.running.keys().copied().collect()
    }

    fn gpus_of(&self, turn: usize) -> &[usize] {
        &self.running[&turn].1
    }
}

#[test]
fn cells_start_in_order_as_slots_come_free() {
    let setup = Setup::new(4, &[]);
    let mut run = setup.start(POLICY);
    run.ready_without_gpu([3, 2, 1, 0]);
    assert_eq!(run.running(), [2, 3], "those that were ready first");

    run.end_with(3, Verdict::Loads);
    assert_eq!(run.running(), [0, 2]);
    run.end_with(0, Verdict::Loads);
    run.end_with(1, Verdict::Loads);
    assert!(!run.scheduler.is_done());
    run.end_with(2, Verdict::Loads);
    assert!(run.scheduler.is_done());
    assert_eq!(run.finished.len(), 4);
}

#[test]
fn only_a_window_of_cells_is_prepared_at_once() {
    let setup = Setup::new(100, &[]);
    let mut run = setup.start(POLICY);
    let window = POLICY.jobs + LOOK_AHEAD;
    assert_eq!(run.preparing.len(), window);

    run.end_preparing(
        0,
        Preparation::Done(outcome(result(0, Verdict::Unavailable))),
    );
    assert!(run.preparing.keys().copied().eq(1..=window));
}

#[test]
fn a_cell_that_waits_for_a_gpu_holds_nobody_up() {
    let setup = Setup::new(3, &["A"]);
    let mut run = setup.start(POLICY);
    run.ready(0, &[0], 1);
    run.ready(1, &[0], 1);
    run.ready_without_gpu([2]);
    assert_eq!(run.running(), [0, 2]);

    run.end_with(2, Verdict::Loads);
    assert_eq!(run.running(), [0], "a GPU has one cell");
    run.end_with(0, Verdict::Works);
    assert_eq!(run.gpus_of(1), [0]);
}

#[test]
fn a_cell_that_needs_two_gpus_waits_for_both() {
    let setup = Setup::new(2, &["A", "A"]);
    let mut run = setup.start(POLICY);
    run.ready(0, &[0, 1], 1);
    run.ready(1, &[0, 1], 2);
    assert_eq!(run.running(), [0]);

    run.end_with(0, Verdict::Works);
    assert_eq!(run.gpus_of(1), [0, 1]);
}

#[test]
fn a_gpu_that_another_run_frees_is_taken_at_the_next_tick() {
    let folder = tempfile::tempdir().unwrap();
    let setup = Setup::new(1, &["A"]);
    let leases = || Leases::in_folder(folder.path().into(), &setup.gpus, &setup.observer);
    let mut other_run = leases();
    other_run.take(&[0], 1).unwrap();

    let mut run = setup.start_with(POLICY, leases());
    run.ready(0, &[0], 1);
    assert!(run.running.is_empty() && run.scheduler.has_waiting_cells());

    other_run.release(&[0]);
    run.send(Event::Tick);
    assert_eq!(run.gpus_of(0), [0]);
}

#[test]
fn an_error_is_retried_with_growing_pauses() {
    let setup = Setup::new(1, &[]);
    let mut run = setup.start(POLICY);
    run.end_preparing(
        0,
        Preparation::TransientError(outcome(result(0, Verdict::Error))),
    );
    assert_eq!(run.end_pause(0), 2);

    run.ready_without_gpu([0]);
    run.end_with_transient_error(0);
    assert_eq!(run.end_pause(0), 8);

    run.ready_without_gpu([0]);
    run.end_with_transient_error(0);
    assert_eq!(run.finished[&0].verdict, Verdict::Error);
    assert_eq!(run.finished[&0].notes, ["It was tried 3 times."]);
}

#[test]
fn a_pause_frees_the_slot_and_a_shared_error_is_announced_once() {
    let setup = Setup::new(2, &[]);
    let mut run = setup.start(Policy { jobs: 1, ..POLICY });
    run.ready_without_gpu([0, 1]);
    run.end_with_transient_error(0);
    assert_eq!(run.running(), [1]);

    run.end_with_transient_error(1);
    assert_eq!(run.paused.len(), 2);
    assert_eq!(run.messages.len(), 1);
}

#[test]
fn a_new_failure_is_confirmed_alone_after_a_fresh_canary() {
    let setup = Setup::new(3, &[]);
    let mut run = setup.start(POLICY);
    run.ready_without_gpu([0, 1, 2]);
    run.end_with(0, Verdict::Fails);
    assert_eq!(run.running(), [1], "nothing starts while the others end");

    run.end_with(1, Verdict::Loads);
    assert_eq!(run.running(), [0]);
    assert_eq!(run.running[&0].2, Freshness::Fresh);

    run.end_with(0, Verdict::Fails);
    assert_eq!(run.finished[&0].verdict, Verdict::Fails);
    assert_eq!(run.running(), [2]);
}

#[test]
fn a_cluster_is_not_emptied_to_confirm_a_failure() {
    let setup = Setup {
        placed_by: PlacedBy::Backend,
        ..Setup::new(2, &[])
    };
    let mut run = setup.start(POLICY);
    run.ready_without_gpu([0, 1]);
    run.end_with(0, Verdict::Fails);
    assert_eq!(run.running(), [0, 1]);
}

#[test]
fn a_failure_is_confirmed_on_another_card_of_the_same_model() {
    let setup = Setup::new(1, &["A", "B", "A"]);
    let mut run = setup.start(POLICY);
    run.ready(0, &[0, 1, 2], 1);
    assert_eq!(run.gpus_of(0), [0]);

    run.end_with(0, Verdict::Fails);
    assert_eq!(run.gpus_of(0), [2]);

    run.end_with(0, Verdict::Works);
    let flaky = run.finished[&0].flaky.as_ref();
    assert_eq!(flaky.map(|first| first.verdict), Some(Verdict::Fails));
}

#[test]
fn some_failures_are_believed_at_once() {
    let failure = || result(0, Verdict::Fails);
    let is_believed = |failure, previous, policy| {
        let setup = Setup {
            previous: PreviousResults::new(previous, Vec::new()),
            ..Setup::new(1, &[])
        };
        let mut run = setup.start(policy);
        run.ready_without_gpu([0]);
        run.end_try(0, Tried::Done(outcome(failure)));
        run.scheduler.is_done()
    };
    let expected = CellResult {
        unexpected: false,
        ..failure()
    };
    let mut wrong_result = failure();
    wrong_result.findings.push(Finding {
        cause: Cause::WrongResult,
        summary: String::new(),
        checks: Vec::new(),
        evidence: Vec::new(),
        fix: String::new(),
    });
    let no_confirm = Policy {
        confirms: false,
        ..POLICY
    };

    assert!(!is_believed(failure(), vec![], POLICY));
    assert!(is_believed(failure(), vec![failure()], POLICY));
    assert!(is_believed(failure(), vec![], no_confirm));
    assert!(is_believed(expected, vec![], POLICY));
    assert!(is_believed(wrong_result, vec![], POLICY));
}

#[test]
fn a_gpu_that_fails_its_canary_is_taken_out() {
    let setup = Setup::new(3, &["A", "A"]);
    let mut run = setup.start(Policy { jobs: 1, ..POLICY });
    run.ready(0, &[0, 1], 1);
    run.ready(1, &[0], 1);
    run.ready(2, &[0, 1], 1);
    run.end_try(
        0,
        Tried::BadGpu(0, Error::Machine("It fell off the bus.".into())),
    );
    assert_eq!(run.gpus_of(0), [1], "the cell moves to a sound card");
    assert_eq!(
        run.finished[&1].verdict,
        Verdict::Error,
        "no other card suits this one"
    );
    assert_eq!(run.finished[&1].summary, "It fell off the bus.");

    run.end_with(0, Verdict::Works);
    assert_eq!(run.gpus_of(2), [1]);
}

#[test]
fn a_cell_whose_driver_is_refused_runs_again_without_a_gpu() {
    let setup = Setup::new(2, &["A"]);
    let mut run = setup.start(POLICY);
    run.ready(0, &[0], 1);
    run.ready(1, &[0], 1);
    run.running.get_mut(&0).unwrap().0.placement = Placement::default();
    run.end_try(0, Tried::DriverRefused);
    assert!(run.gpus_of(0).is_empty());
    assert_eq!(run.gpus_of(1), [0]);
}

#[test]
fn a_budget_puts_the_oldest_evidence_first() {
    let ran_at = |turn, second| CellResult {
        time: Timestamp::from_second(second).unwrap(),
        ..result(turn, Verdict::Loads)
    };
    let previous = PreviousResults::new(vec![ran_at(0, 20), ran_at(1, 10)], Vec::new());
    let ids = ["n=0", "n=1", "n=2"];
    assert_eq!(run_order(&ids, POLICY, &previous, &[]), [0, 1, 2]);
    assert_eq!(
        run_order(&ids, with_budget(POLICY), &previous, &[]),
        [2, 1, 0]
    );
}

#[test]
fn under_a_budget_no_cell_overtakes_one_that_is_being_fetched() {
    let setup = Setup::new(2, &[]);
    let mut run = setup.start(with_budget(POLICY));
    run.ready_without_gpu([1]);
    assert!(run.running.is_empty());

    run.ready_without_gpu([0]);
    assert_eq!(run.running(), [0, 1]);
}

#[test]
fn a_spent_budget_starts_nothing_but_confirms_a_failure() {
    let setup = Setup::new(3, &[]);
    let mut run = setup.start(with_budget(Policy { jobs: 1, ..POLICY }));
    run.ready_without_gpu([0, 1]);
    run.send(Event::Stop(StopReason::TimeBudget));
    run.ready_without_gpu([2]);
    assert_eq!(run.finished[&1].stop_reason, Some(StopReason::TimeBudget));
    assert_eq!(run.finished[&2].stop_reason, Some(StopReason::TimeBudget));

    run.end_with(0, Verdict::Fails);
    assert_eq!(run.running(), [0]);
    run.end_with_transient_error(0);
    run.end_pause(0);
    assert_eq!(run.preparing[&0], (false, StopOn::Interrupt));
}

#[test]
fn an_interrupt_ends_every_cell_without_a_retry() {
    let setup = Setup::new(3, &[]);
    let mut run = setup.start(Policy { jobs: 1, ..POLICY });
    run.ready_without_gpu([0, 1, 2]);
    run.end_with_transient_error(0);
    run.send(Event::Stop(StopReason::Interrupted));
    assert_eq!(run.finished[&2].stop_reason, Some(StopReason::Interrupted));

    run.end_pause(0);
    run.end_with_transient_error(1);
    assert!(run.scheduler.is_done());
    assert_eq!(run.finished[&0].verdict, Verdict::Error);
    assert_eq!(run.finished[&1].verdict, Verdict::Error);
}

#[test]
fn an_interrupt_leaves_a_failure_unconfirmed() {
    let setup = Setup::new(1, &[]);
    let mut run = setup.start(POLICY);
    run.ready_without_gpu([0]);
    run.send(Event::Stop(StopReason::Interrupted));
    run.end_with(0, Verdict::Fails);

    let result = &run.finished[&0];
    assert_eq!(result.verdict, Verdict::Untested);
    assert_eq!(result.stop_reason, Some(StopReason::Interrupted));
    assert_eq!(result.notes, ["The failure: Summary."]);
}

#[test]
fn no_budget_stops_the_check_of_a_resumable_result() {
    let setup = Setup {
        previous: PreviousResults::new(Vec::new(), vec![result(0, Verdict::Loads)]),
        ..Setup::new(2, &[])
    };
    let mut run = setup.start(with_budget(POLICY));
    assert_eq!(run.preparing[&0], (true, StopOn::Interrupt));
    assert_eq!(run.preparing[&1], (false, StopOn::InterruptOrBudget));

    run.send(Event::Stop(StopReason::Interrupted));
    run.end_preparing(0, Preparation::LeftForResume);
    run.ready_without_gpu([1]);
    assert!(run.scheduler.is_done());
    assert!(!run.finished.contains_key(&0));
}
