//! The one owner of a run's state: which cell is next, and which slot and GPU it gets.
//! It must not print, or know which runtime it has.

mod cell;
mod enter;
mod here;
mod launch;
mod placement;
mod plan;
mod slots;
mod steps;

use std::collections::HashMap;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

pub use cell::{Outcome, Runner, fetch};
pub use here::{is_of_here, run_here};
pub use plan::{Planned, Supplies, download_size, resolve};
pub use steps::{Equipment, builtins};

use cell::Ready;
use slots::Slots;

/// How many cells may be fetching or waiting, each with its file tree in memory, beside those that run.
const LOOK_AHEAD: usize = 32;

enum Step {
    Prepared(usize, Result<Box<Ready>, Box<Outcome>>),
    Ran { index: usize, gpus: Vec<usize>, next: Next },
}

enum Next {
    Done(Box<Outcome>),
    /// Its driver turned out not to run on the GPU.
    Again(Box<Ready>),
}

/// Runs each cell as soon as its layers and a slot are there, and hands every cell's outcome to `finish` once.
pub async fn run(
    runner: &Runner<'_>,
    plans: &[Planned],
    jobs: usize,
    mut finish: impl FnMut(usize, Outcome),
) {
    let mut slots = Slots::new(jobs, runner.runtime.hardware().gpus.len());
    let mut upcoming = plans.iter().enumerate();
    let mut waiting: HashMap<usize, Box<Ready>> = HashMap::new();
    let mut steps = FuturesUnordered::new();
    loop {
        while steps.len() + waiting.len() < jobs.saturating_add(LOOK_AHEAD) {
            let Some((index, plan)) = upcoming.next() else { break };
            steps.push(
                runner.prepare_or_stop(plan).map(move |ready| Step::Prepared(index, ready)).boxed_local(),
            );
        }
        while let Some((index, gpus)) = slots.grant() {
            let Some(ready) = waiting.remove(&index) else { continue };
            steps.push(
                runner
                    .execute(&plans[index], ready, gpus.clone())
                    .map(move |next| Step::Ran { index, gpus, next })
                    .boxed_local(),
            );
        }
        let (index, ready) = match steps.next().await {
            None => return,
            Some(Step::Prepared(index, Ok(ready))) => (index, ready),
            Some(Step::Prepared(index, Err(outcome))) => {
                finish(index, *outcome);
                continue;
            }
            Some(Step::Ran { index, gpus, next }) => {
                slots.release(gpus);
                match next {
                    Next::Again(ready) => (index, ready),
                    Next::Done(outcome) => {
                        finish(index, *outcome);
                        continue;
                    }
                }
            }
        };
        slots.request(index, ready.placement.gpus.clone(), ready.placement.count);
        waiting.insert(index, ready);
    }
}
