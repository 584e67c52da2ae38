//! The event loop of a run. The scheduler decides what to do with each cell (one combination of
//! versions to test); this file does it, through the pipeline, and reports back what happened.

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::disk::{self, Needs, Room};
use super::inputs;
use super::leases::{self, Leases};
use super::outcome::Outcome;
use super::pipeline::Pipeline;
use super::plan::PlannedCell;
use super::policy::Policy;
use super::previous::PreviousResults;
use super::scheduler::{self, Action, Event, Preparation, Scheduler, SchedulerOptions, StopOn};
use crate::model::{CellResult, Error, Progress, StopReason};
use crate::runtime::PlacedBy;

/// Runs each cell as soon as its files are fetched and a job slot is free. `finish` gets each
/// outcome once, with the index of its plan.
pub async fn run_cells(
    pipeline: &Pipeline<'_>,
    plans: &[PlannedCell],
    policy: Policy,
    previous: &PreviousResults,
    mut finish: impl FnMut(usize, Outcome),
) {
    let workspace = pipeline.workspace;
    let runtime = &workspace.runtime;
    let gpus = &runtime.hardware().gpus;
    let ids: Vec<&str> = plans.iter().map(|plan| plan.cell.id.as_str()).collect();
    let mut order = scheduler::run_order(&ids, policy, previous, gpus);
    let room = policy.cache_limit.map(|limit| {
        let needs = |plan| match pipeline.repeated_by_plan(plan, previous) {
            Some(_) => Needs::new(),
            None => disk::needs(plan),
        };
        let needs = Vec::from_iter(plans.iter().map(needs));
        if policy.deadline.is_none() {
            order = disk::sharing_order(&needs);
        }
        let by_turn = order.iter().map(|index| needs[*index].clone());
        Room::new(workspace, limit, by_turn.collect())
    });
    let dispatcher = Dispatcher {
        pipeline,
        plans: order.iter().map(|index| &plans[*index]).collect(),
        policy,
        previous,
        interrupt_or_budget: pipeline.launcher.cancel.child_token(),
        room: room.as_ref(),
    };

    let leases = match runtime.machines.placed_by {
        PlacedBy::Run => Leases::for_host(gpus, &workspace.observer),
        PlacedBy::Backend => Leases::within_run(gpus, &workspace.observer),
    };
    let options = SchedulerOptions {
        ids: order.iter().map(|index| ids[*index]).collect(),
        policy,
        previous,
        gpus,
        placed_by: runtime.machines.placed_by,
        stopped: &|turn, error| pipeline.stopped(dispatcher.plans[turn], error),
    };

    runtime.executor.clear_leftovers().await;
    dispatcher
        .run(Scheduler::new(options, leases), |turn, outcome| {
            finish(order[turn], outcome)
        })
        .await;
    if let Some(room) = &room {
        room.close();
    }
    // Clear again: a container that an earlier, killed run asked for may have appeared only after
    // the first clearing.
    runtime.executor.clear_leftovers().await;
}

/// What the actions of one run are carried out with.
struct Dispatcher<'a> {
    pipeline: &'a Pipeline<'a>,
    /// The plans in the order of the run. A cell's `turn` is its index here.
    plans: Vec<&'a PlannedCell>,
    policy: Policy,
    previous: &'a PreviousResults,
    /// Cancelled when the run is interrupted or its time budget is spent.
    interrupt_or_budget: CancellationToken,
    room: Option<&'a Room<'a>>,
}

/// The actions that are under way. Each ends in an event.
type Tasks<'a> = FuturesUnordered<LocalBoxFuture<'a, Event>>;

impl Dispatcher<'_> {
    /// Passes events to the scheduler and performs its actions, until every cell is finished.
    async fn run(&self, mut scheduler: Scheduler<'_>, mut finish: impl FnMut(usize, Outcome)) {
        let mut tasks = Tasks::new();
        let mut event = Event::Tick;
        loop {
            // The scheduler hears of a stop first, so that the event starts nothing more.
            let mut actions = Vec::new();
            if let Some(reason) = self.check_for_stop()
                && scheduler.stop_reason() != Some(reason)
            {
                tracing::info!(?reason, "stopping");
                actions = scheduler.handle(Event::Stop(reason));
            }
            actions.extend(scheduler.handle(event));
            for action in actions {
                self.perform(action, &mut tasks, &mut finish);
            }
            if scheduler.is_done() {
                return;
            }

            let deadline = match scheduler.stop_reason() {
                Some(_) => None,
                None => self.policy.deadline,
            };
            let budget_spent = sleep_until(deadline.unwrap_or_else(Instant::now));
            event = tokio::select! {
                Some(event) = tasks.next() => event,
                // Nothing announces that another run has freed a GPU.
                () = sleep(leases::POLL_INTERVAL), if scheduler.has_waiting_cells() => Event::Tick,
                () = budget_spent, if deadline.is_some() => Event::Tick,
            };
        }
    }

    /// Returns why the run must stop, if it must. Once the time budget is spent, this also cancels
    /// `interrupt_or_budget`.
    fn check_for_stop(&self) -> Option<StopReason> {
        if self.token(StopOn::Interrupt).is_cancelled() {
            return Some(StopReason::Interrupted);
        }
        if self.policy.deadline? > Instant::now() {
            return None;
        }
        self.interrupt_or_budget.cancel();
        Some(StopReason::TimeBudget)
    }

    fn token(&self, stop_on: StopOn) -> &CancellationToken {
        match stop_on {
            StopOn::Interrupt => self.pipeline.launcher.cancel,
            StopOn::InterruptOrBudget => &self.interrupt_or_budget,
        }
    }

    /// Carries out an action at once, or adds a task that will end in an event.
    fn perform<'t>(
        &'t self,
        action: Action,
        tasks: &mut Tasks<'t>,
        finish: &mut impl FnMut(usize, Outcome),
    ) {
        let observer = &self.pipeline.workspace.observer;
        match action {
            Action::Prepare {
                turn,
                may_resume,
                stop_on,
            } => {
                let task = self.prepare(turn, may_resume, self.token(stop_on));
                tasks.push(
                    task.map(move |preparation| Event::Prepared { turn, preparation })
                        .boxed_local(),
                );
            }
            Action::Run {
                turn,
                mut cell,
                gpus,
                canary,
            } => {
                let plan = self.plans[turn];
                tracing::info!(cell = plan.cell.id, ?gpus, "running");
                tasks.push(Box::pin(async move {
                    let tried = self
                        .pipeline
                        .try_once(plan, &mut cell, &gpus, canary, self.policy.retries)
                        .await;
                    Event::Ran {
                        turn,
                        cell,
                        gpus,
                        tried,
                    }
                }));
            }
            Action::Pause {
                turn,
                duration,
                stop_on,
                error,
            } => {
                tracing::debug!(cell = error.result.id, ?duration, "pausing before a retry");
                let task = self.token(stop_on).run_until_cancelled(sleep(duration));
                tasks.push(
                    task.map(move |_| Event::PauseEnded { turn, error })
                        .boxed_local(),
                );
            }
            Action::ForgetFailures { retry } => self.pipeline.preparer.forget_failures(retry),
            Action::Finish { turn, outcome } => {
                self.room.inspect(|room| room.release(turn));
                finish(turn, *outcome);
            }
            Action::Message(message) => observer(Progress::Message(&message)),
            Action::Warning(warning) => observer(Progress::Warning(&warning)),
        }
    }

    /// Prepares a cell, unless `stop` comes first or an earlier result still stands.
    async fn prepare(
        &self,
        turn: usize,
        may_resume: bool,
        stop: &CancellationToken,
    ) -> Preparation {
        let plan = self.plans[turn];
        if may_resume && let Some(old) = self.pipeline.repeated_by_plan(plan, self.previous) {
            return Preparation::Done(self.pipeline.resume(plan, old));
        }
        if let Some(room) = self.room {
            stop.run_until_cancelled(room.admit(turn)).await;
        }
        let preparation = self.fetch(plan, may_resume, stop).await;
        self.room.inspect(|room| room.fetched(turn));
        preparation
    }

    /// Fetches a cell's files, which may show that an earlier result stands after all.
    async fn fetch(
        &self,
        plan: &PlannedCell,
        may_resume: bool,
        stop: &CancellationToken,
    ) -> Preparation {
        let pipeline = self.pipeline;
        let resumable: &[CellResult] = if may_resume {
            self.previous.resumable(&plan.cell.id)
        } else {
            &[]
        };
        let prepared = match &plan.error {
            // An error that is known already is reported even if the run has been stopped.
            Some(error) => Some(Err(error.clone())),
            None => {
                Some(pipeline.preparer.prepare(plan, stop).await).filter(|_| !stop.is_cancelled())
            }
        };
        let error = match prepared {
            Some(Ok(cell)) => {
                return match resumable
                    .iter()
                    .find(|old| pipeline.would_repeat(plan, &cell, old))
                {
                    Some(old) => Preparation::Done(pipeline.resume(plan, old)),
                    None => Preparation::Ready(Box::new(cell)),
                };
            }
            Some(Err(error)) => error,
            None => Error::Stopped(self.check_for_stop().unwrap_or(StopReason::Interrupted)),
        };

        if let Error::Unavailable(_) = error {
            let inputs = inputs::digest_when_stopped(plan, &error);
            if let Some(old) = resumable.iter().find(|old| old.inputs == inputs) {
                return Preparation::Done(pipeline.resume(plan, old));
            }
        } else if may_resume && self.token(StopOn::Interrupt).is_cancelled() {
            return Preparation::LeftForResume;
        }

        // The plan's own error has had its retries, and offline a retry changes nothing.
        if matches!(error, Error::Machine(_))
            && plan.error.is_none()
            && !pipeline.workspace.fetcher.is_offline()
        {
            return Preparation::TransientError(pipeline.stopped(plan, &error));
        }
        let gpu_code = stop.run_until_cancelled(pipeline.inspect(plan)).await;
        Preparation::Done(pipeline.stopped_with_code(plan, &error, gpu_code.flatten()))
    }
}
