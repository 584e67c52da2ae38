//! Takes one cell (one combination of versions to test) from its plan to its result: runs its
//! checks and has them judged. Each call is one try; the scheduler decides when it happens, and
//! whether there is another.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::canary::{Canary, CanaryError, Freshness, PassedCanaries};
use super::inputs;
use super::launch::Launcher;
use super::outcome::{Outcome, Tried};
use super::placement;
use super::plan::PlannedCell;
use super::prepare::Preparer;
use super::prepared::PreparedCell;
use super::previous::PreviousResults;
use super::project::Project;
use super::result::{self, Execution, GpuCode, NOTHING_FOUND, StoppedCell};
use super::selection::SelectedCells;
use super::spec::SpecBuilder;
use super::workspace::Workspace;
use crate::judge;
use crate::matrix::Settings;
use crate::model::{CellResult, Coordinates, DriverMode, Error, Existing, Gpu, Verdict, Workload};
use crate::probe::ProbeSpec;
use crate::runtime::Evidence;
use crate::util::redact::Redactor;

/// The settings that all cells of a pipeline share.
pub struct PipelineOptions<'a> {
    pub settings: &'a Settings,
    pub project: Project,
    pub redactor: &'a Redactor,
    /// Whether workloads are also timed.
    pub benches: bool,
}

impl<'a> PipelineOptions<'a> {
    /// Returns the options for the cells of a matrix, whose results go to `output_folder`.
    pub fn for_matrix(
        selected: &'a SelectedCells,
        workspace: &Workspace,
        output_folder: Option<&Path>,
        benches: bool,
    ) -> Self {
        let mut written_by_run = vec![workspace.fetcher.cache.root().to_owned()];
        written_by_run.extend(output_folder.map(Path::to_owned));
        written_by_run.extend(selected.file().map(|file| file.with_extension("lock")));
        Self {
            settings: &selected.matrix.settings,
            project: Project::new(selected.folder(), written_by_run),
            redactor: selected.redactor(),
            benches,
        }
    }
}

/// The steps that a cell goes through, and what the cells of one run share.
pub struct Pipeline<'a> {
    pub workspace: &'a Workspace,
    pub preparer: Preparer<'a>,
    pub launcher: Launcher<'a>,
    settings: &'a Settings,
    project: Project,
    benches: bool,
    passed_canaries: PassedCanaries,
}

impl<'a> Pipeline<'a> {
    pub fn new(
        workspace: &'a Workspace,
        options: PipelineOptions<'a>,
        cancel: &'a CancellationToken,
    ) -> Self {
        let launcher = Launcher {
            runtime: &workspace.runtime,
            cache: &workspace.fetcher.cache,
            limits: options.settings.limits,
            redactor: options.redactor,
            observer: &workspace.observer,
            cancel,
        };
        Self {
            workspace,
            preparer: Preparer::new(workspace, launcher),
            launcher,
            settings: options.settings,
            project: options.project,
            benches: options.benches,
            passed_canaries: PassedCanaries::default(),
        }
    }

    /// Returns the outcome of a cell that ran no check.
    pub fn stopped(&self, plan: &PlannedCell, error: &Error) -> Box<Outcome> {
        self.stopped_with_code(plan, error, None)
    }

    /// Like [`Self::stopped`], but the result also predicts whether the cell would work, from the
    /// `gpu_code` that [`Self::inspect`] returned.
    pub fn stopped_with_code(
        &self,
        plan: &PlannedCell,
        error: &Error,
        gpu_code: Option<Result<GpuCode, Error>>,
    ) -> Box<Outcome> {
        let stopped = StoppedCell {
            plan,
            error,
            runtime: self.workspace.runtime.name,
            gpu_code,
        };
        let result = stopped.into_result(&self.settings.expectations);
        Box::new(Outcome::new(result, Vec::new()))
    }

    /// For a cell whose GPU this machine lacks, reads which GPU architectures its wheels have code
    /// for.
    pub async fn inspect(&self, plan: &PlannedCell) -> Option<Result<GpuCode, Error>> {
        let Workspace {
            runtime, fetcher, ..
        } = self.workspace;
        let spec = plan.inspected.as_ref()?;
        // Without the GPU's compute capability, the code would predict nothing.
        plan.capability()?;
        Some(runtime.stager.gpu_code(fetcher, spec).await)
    }

    /// Returns the earlier result that a run of the cell would repeat, if its plan
    /// alone shows that.
    pub fn repeated_by_plan<'r>(
        &self,
        plan: &PlannedCell,
        previous: &'r PreviousResults,
    ) -> Option<&'r CellResult> {
        let earlier = previous.resumable(&plan.cell.id);
        if earlier.is_empty() {
            return None;
        }
        let digest = self.digest_of_plan(plan)?;
        earlier
            .iter()
            .find(|old| old.plan.as_ref() == Some(&digest))
    }

    fn digest_of_plan(&self, plan: &PlannedCell) -> Option<String> {
        inputs::digest_of_plan(plan, &self.workspace.runtime, self.settings, &self.project)
    }

    /// Whether running the cell here would use the same GPU model, driver, versions and inputs as
    /// `old`, so that `--resume` may keep `old`.
    pub fn would_repeat(
        &self,
        plan: &PlannedCell,
        prepared: &PreparedCell,
        old: &CellResult,
    ) -> bool {
        let placement = &prepared.placement;
        let mut gpus = self.gpus(&placement.gpus);
        gpus.retain(|gpu| old.gpu.as_ref().is_some_and(|model| gpu.is_model(model)));
        gpus.truncate(placement.count);
        let mut resolved = self.resolved(plan, prepared, &gpus);
        if plan.cell.is_surveyed() {
            // What was found follows from the image or the lock, which are among the inputs.
            resolved = old.resolved.clone().into_iter().chain(resolved).collect();
        }
        // No digest covers a Python environment on the runner.
        let may_have_changed = matches!(plan.cell.existing(), Some(Existing::Python(_)));
        if gpus.len() != placement.count
            || placement.mode != old.driver_mode
            || resolved != old.resolved
            || may_have_changed
            || prepared.failure.is_some()
        {
            return false;
        }
        if let Some(image) = &prepared.image
            && !self.workspace.runtime.executor.is_pinned(image)
        {
            return false;
        }
        match self.spec(plan, prepared, &gpus, &plan.cell.workloads) {
            Ok(spec) => old.inputs == Some(inputs::digest(plan, prepared, &spec, &self.project)),
            Err(_) => false,
        }
    }

    /// Returns the outcome that keeps an earlier run's result, with the matrix's current `expect`
    /// entries applied to it.
    pub fn resume(&self, plan: &PlannedCell, old: &CellResult) -> Box<Outcome> {
        let mut result = old.clone();
        result.plan = self.digest_of_plan(plan);
        judge::apply_expectations(&self.settings.expectations, &plan.cell, &mut result);
        Box::new(Outcome::resumed(result))
    }

    /// Runs the cell once. A canary (a minimal job that tests the machine) must pass before it, and
    /// a failure counts only if another passes after it. `retries` is how often a canary that fails
    /// on a GPU is tried again.
    pub async fn try_once(
        &self,
        plan: &PlannedCell,
        prepared: &mut PreparedCell,
        leased: &[usize],
        freshness: Freshness,
        retries: u32,
    ) -> Tried {
        let canary = Canary {
            launcher: &self.launcher,
            passed: &self.passed_canaries,
            plan,
            prepared,
            retries,
        };
        if let Err(error) = canary.check(leased, freshness).await {
            return self.blame_runner(plan, error);
        }

        let outcome = match self.execute(plan, prepared, leased).await {
            Executed::Judged {
                outcome,
                is_transient,
            } => {
                let is_in_doubt = outcome.result.verdict == Verdict::Fails
                    || (is_transient && !leased.is_empty());
                if is_in_doubt && let Err(error) = canary.check(leased, Freshness::Fresh).await {
                    return self.blame_runner(plan, error);
                }
                if is_transient {
                    return Tried::TransientError(outcome);
                }
                outcome
            }
            Executed::DriverRefused(note) => match placement::load_only(&plan.cell, Some(note)) {
                Ok(placement) => {
                    prepared.placement = placement;
                    return Tried::DriverRefused;
                }
                Err(error) => self.stopped(plan, &error),
            },
        };
        Tried::Done(outcome)
    }

    /// Turns a failed canary into the end of this try.
    fn blame_runner(&self, plan: &PlannedCell, error: CanaryError) -> Tried {
        match error {
            CanaryError::Gpu(index, error) => Tried::BadGpu(index, error),
            CanaryError::Runner(error @ Error::Machine(_)) => {
                Tried::TransientError(self.stopped(plan, &error))
            }
            CanaryError::Runner(error) => Tried::Done(self.stopped(plan, &error)),
        }
    }

    /// Runs the cell's checks once, and judges them.
    async fn execute(
        &self,
        plan: &PlannedCell,
        prepared: &PreparedCell,
        leased: &[usize],
    ) -> Executed {
        let Workspace {
            runtime, fetcher, ..
        } = self.workspace;
        let digest_of_plan = self.digest_of_plan(plan);
        let plan = prepared.plan(plan);
        let started = Timestamp::now();
        let clock = Instant::now();
        let gpus = self.gpus(leased);
        // An error is ignored: only `knowngood lookup` reads the GPU code, and takes its absence as
        // unknown.
        let gpu_code = match plan.source.spec() {
            Some(spec) => runtime
                .stager
                .gpu_code(fetcher, spec)
                .await
                .unwrap_or_default(),
            None => GpuCode::new(),
        };

        let (inputs, mut evidence) = match self.spec(plan, prepared, &gpus, &plan.cell.workloads) {
            Ok(spec) => {
                let inputs = inputs::digest(plan, prepared, &spec, &self.project);
                let launched = self.launch(plan, prepared, &gpus, spec, &inputs).await;
                (Some(inputs), launched.unwrap_or_else(Evidence::from))
            }
            Err(error) => (None, Evidence::from(error)),
        };

        if plan.source.tests_the_machine() {
            // A GPU that cannot be used is an error, unless the checks have found the reason.
            let is_explained = evidence
                .reports
                .iter()
                .any(|report| judge::kernel_refusal(report).is_some());
            if !is_explained && let Some(reason) = &runtime.hardware().fault {
                evidence.cut_short = Some(Error::Machine(reason.clone()));
            }
        } else if prepared.placement.mode == Some(DriverMode::ForwardCompat)
            && let Some(status) = judge::refused_supplied_driver(&evidence.reports)
        {
            return Executed::DriverRefused(format!(
                "This runner refused the newer user-mode driver ({}), so it cannot use the GPU.",
                status.name
            ));
        }

        let execution = Execution {
            plan,
            prepared,
            runtime,
            leased_gpu: gpus.first(),
            resolved: &self.resolved(plan, prepared, &gpus),
            evidence: &evidence,
            inputs,
            gpu_code,
            started,
            duration: clock.elapsed(),
        };
        let mut result = execution.into_result(&self.settings.expectations);
        result.plan = digest_of_plan;
        Executed::Judged {
            is_transient: result.verdict == Verdict::Error && may_be_transient(&evidence),
            outcome: Box::new(Outcome::new(result, evidence.reports)),
        }
    }

    /// Runs a spec as a job. `inputs` is the digest by which a resumed run knows the job.
    async fn launch(
        &self,
        plan: &PlannedCell,
        prepared: &PreparedCell,
        gpus: &[Gpu],
        spec: ProbeSpec,
        inputs: &str,
    ) -> Result<Evidence, Error> {
        if let Some(evidence) = &prepared.failure {
            return Ok(evidence.clone());
        }
        if plan.source.tests_the_machine() && spec.steps.is_empty() {
            return Err(Error::Untested(NOTHING_FOUND.into()));
        }
        let mut job = self.launcher.cell_job(plan, prepared, gpus, spec).await?;
        job.inputs = Some(inputs.to_owned());
        Ok(self.launcher.run(job).await)
    }

    /// Returns the spec that runs the cell's load checks and then `workloads`, on `gpus`.
    pub fn spec(
        &self,
        plan: &PlannedCell,
        prepared: &PreparedCell,
        gpus: &[Gpu],
        workloads: &[Arc<Workload>],
    ) -> Result<ProbeSpec, Error> {
        let builder = SpecBuilder {
            plan,
            environment: prepared.environment(),
            survey: prepared.survey.as_deref(),
            resolved: &self.resolved(plan, prepared, gpus),
            gpus,
            settings: self.settings,
            folder: &self.project.folder,
            memory_bytes: self.workspace.runtime.machines.memory_bytes,
            benches: self.benches,
        };
        builder.build(workloads)
    }

    /// Returns the runtime's GPUs that have these indexes.
    pub fn gpus(&self, indexes: &[usize]) -> Vec<Gpu> {
        let all = &self.workspace.runtime.hardware().gpus;
        indexes.iter().map(|index| all[*index].clone()).collect()
    }

    fn resolved(&self, plan: &PlannedCell, prepared: &PreparedCell, gpus: &[Gpu]) -> Coordinates {
        result::resolved_before_run(
            prepared.plan(plan),
            prepared,
            self.workspace.runtime.hardware(),
            gpus.first(),
        )
    }
}

/// How one run of a cell's checks ended, before the canary after it.
enum Executed {
    Judged {
        outcome: Box<Outcome>,
        /// Whether it is an error that may be gone at the next try.
        is_transient: bool,
    },
    /// The kernel driver refused the cell's user-mode driver. The text is a note for the user.
    DriverRefused(String),
}

/// Whether the error in this evidence may be gone at the next try.
fn may_be_transient(evidence: &Evidence) -> bool {
    match &evidence.cut_short {
        Some(error) => matches!(error, Error::Machine(_)),
        None => !evidence.reports.iter().any(judge::would_recur),
    }
}
