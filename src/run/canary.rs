//! Runs canaries: minimal jobs that have none of the packages under test, and so show whether the
//! machine (the runner) and its GPUs work. One must pass before a cell runs and again after a cell
//! fails, so that a broken machine is not reported as a broken combination of versions.

use super::launch::Launcher;
use super::plan::PlannedCell;
use super::policy::retry_pauses;
use super::prepared::PreparedCell;
use crate::environment::Environment;
use crate::judge;
use crate::model::{Error, Gpu};
use crate::runtime::{Job, PlacedBy, StagedEnvironment, canary_spec};
use crate::util::once::OncePerKey;

/// What a canary found to be broken.
pub enum CanaryError {
    /// The fault is not confined to one GPU, or it went away on a retry.
    Runner(Error),
    /// The runner is sound, and the GPU of this index failed every try.
    Gpu(usize, Error),
}

/// How recent a canary must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freshness {
    /// One that passed earlier in the run will do.
    Any,
    /// A new one must run now.
    Fresh,
}

/// The canaries that have passed in this run, by image and GPU.
pub type PassedCanaries = OncePerKey<(), Error>;

/// The canary of one cell. It has the cell's image and limits.
pub struct Canary<'a> {
    pub launcher: &'a Launcher<'a>,
    pub passed: &'a PassedCanaries,
    pub plan: &'a PlannedCell,
    pub prepared: &'a PreparedCell,
    /// How often a GPU that fails is tried again.
    pub retries: u32,
}

impl Canary<'_> {
    /// Checks the runner, and each of the GPUs that the cell has leased.
    pub async fn check(&self, leased: &[usize], freshness: Freshness) -> Result<(), CanaryError> {
        let machines = &self.launcher.runtime.machines;
        // A backend that picks the machine runs its own canaries, and under `run --here` a broken
        // machine is the very thing to report.
        if machines.placed_by == PlacedBy::Backend || self.plan.source.tests_the_machine() {
            return Ok(());
        }
        if leased.is_empty() {
            return self
                .require_pass(None, freshness)
                .await
                .map_err(CanaryError::Runner);
        }
        for index in leased {
            let gpu = &machines.hardware.gpus[*index];
            if let Err(error) = self.require_pass(Some(gpu), freshness).await {
                return Err(self.locate_error(*index, gpu, error).await);
            }
        }
        Ok(())
    }

    /// Finds out whether a canary failed because of its GPU. That is so if the GPU fails every
    /// retry and a canary without a GPU passes.
    async fn locate_error(&self, index: usize, gpu: &Gpu, error: Error) -> CanaryError {
        for pause in retry_pauses(self.retries) {
            self.launcher
                .cancel
                .run_until_cancelled(tokio::time::sleep(pause))
                .await;
            if self.require_pass(Some(gpu), Freshness::Fresh).await.is_ok() {
                return CanaryError::Runner(error);
            }
        }
        match self.require_pass(None, Freshness::Fresh).await {
            Ok(()) => CanaryError::Gpu(index, error),
            Err(error) => CanaryError::Runner(error),
        }
    }

    /// Runs a canary, unless `freshness` lets one that has already passed stand for it.
    async fn require_pass(&self, gpu: Option<&Gpu>, freshness: Freshness) -> Result<(), Error> {
        if self.launcher.cancel.is_cancelled() {
            return Err(Error::interrupted());
        }
        if freshness == Freshness::Fresh {
            return self.run(gpu).await;
        }
        let key = format!("{:?} {:?}", self.prepared.image, gpu.map(|gpu| &gpu.uuid));
        let outcome = self.passed.get(key.clone(), self.run(gpu)).await;
        if outcome.is_err() {
            self.passed.forget(&key);
        }
        outcome
    }

    async fn run(&self, gpu: Option<&Gpu>) -> Result<(), Error> {
        // The environment holds only a marker file, which shows that a cell would see its files.
        let (environment, marker) = Environment::with_marker();
        let staged = StagedEnvironment::local(environment, None);
        let gpus = gpu.map(std::slice::from_ref).unwrap_or_default();
        let job = Job {
            name: "canary".into(),
            spec: canary_spec(vec![marker], gpu.is_some()),
            root: staged.create_root(self.launcher.cache).await?,
            ..self.launcher.empty_job(self.plan, self.prepared, gpus)
        };

        let evidence = self.launcher.run(job).await;
        let failure = match evidence.cut_short {
            Some(Error::Machine(reason)) => Some(reason),
            Some(other) => return Err(other),
            None => judge::canary_fault(&evidence.reports, gpu),
        };
        tracing::debug!(
            gpu = gpu.map(|gpu| &gpu.name),
            passed = failure.is_none(),
            "ran a canary"
        );
        match failure {
            Some(reason) => Err(Error::Machine(format!(
                "This runner failed its canary, so no stack is to blame: {}. `knowngood doctor --runtime {}` names the broken link.",
                reason.trim_end_matches('.'),
                self.launcher.runtime.name
            ))),
            None => Ok(()),
        }
    }
}
