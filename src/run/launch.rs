//! Turns a cell (one combination of versions to test) whose files have been fetched into a job, and
//! has the runtime (local, Docker or Kubernetes) execute it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::plan::PlannedCell;
use super::prepared::PreparedCell;
use super::source::EnvironmentSource;
use crate::environment::Environment;
use crate::host::slurm::Allocation;
use crate::model::{CheckReport, Ending, Error, Gpu, Limits, Observer, Progress};
use crate::packages::Cache;
use crate::probe::ProbeSpec;
use crate::runtime::{CellRoot, Evidence, Job, Runtime};
use crate::util::redact::Redactor;

/// How much later than a check this run may hear that its whole job is being stopped.
const STOP_DELAY: Duration = Duration::from_millis(500);

/// Starts the jobs of one run, and shows their progress.
#[derive(Clone, Copy)]
pub struct Launcher<'a> {
    pub runtime: &'a Runtime,
    pub cache: &'a Cache,
    pub limits: Limits,
    pub redactor: &'a Redactor,
    pub observer: &'a Observer,
    pub cancel: &'a CancellationToken,
}

/// Returns a spec without steps, which has an environment's search paths and known digests.
pub fn search_paths(environment: &Environment) -> ProbeSpec {
    let places = environment.path_variables.iter();
    let digests = environment.known_digests.iter();
    ProbeSpec {
        program_path: environment.program_path.iter().map(Into::into).collect(),
        library_path: environment.library_path.iter().map(Into::into).collect(),
        native_library_path: Vec::from_iter(environment.native_library_path.iter().map(Into::into)),
        places: places
            .map(|(name, path)| (name.clone(), path.into()))
            .collect(),
        known_digests: digests
            .map(|(path, sha256)| (path.into(), sha256.clone()))
            .collect(),
        bytecode: environment.python_digest.as_ref().map(Into::into),
        ..ProbeSpec::default()
    }
}

impl Launcher<'_> {
    /// Links the cell's files into a temporary tree, and returns the job that runs `spec` there.
    pub async fn cell_job(
        &self,
        plan: &PlannedCell,
        prepared: &PreparedCell,
        gpus: &[Gpu],
        spec: ProbeSpec,
    ) -> Result<Job, Error> {
        let root = match plan.source {
            EnvironmentSource::Assembled(_) => prepared.staged.create_root(self.cache).await?,
            EnvironmentSource::Host(_) => CellRoot::default(),
        };
        Ok(Job {
            spec,
            root,
            has_system_stray: prepared.environment().has_system_stray,
            ..self.empty_job(plan, prepared, gpus)
        })
    }

    /// Returns a job with the cell's image, GPUs and limits, but without its files and checks.
    pub fn empty_job(&self, plan: &PlannedCell, prepared: &PreparedCell, gpus: &[Gpu]) -> Job {
        // A command that needs more memory than the machine has is skipped, so its need does not
        // count.
        let available = self.runtime.machines.memory_bytes.unwrap_or(u64::MAX);
        let needs = plan
            .cell
            .commands()
            .filter_map(|command| command.memory_bytes);
        Job {
            name: plan.cell.id.clone(),
            image: prepared.image.clone(),
            gpu: gpus.first().cloned(),
            more_gpus: gpus.iter().skip(1).cloned().collect(),
            limits: self.limits,
            needed_memory_bytes: needs.filter(|bytes| *bytes <= available).max(),
            ..Job::default()
        }
    }

    /// Runs a job to its end, and returns what its checks reported, with secrets masked.
    pub async fn run(&self, job: Job) -> Evidence {
        let cell = job.name.as_str();
        tracing::debug!(cell, checks = job.spec.steps.len(), "starting the probe");
        let on_check = |check: &str| (self.observer)(Progress::Checking { cell, check });
        let mut evidence = self.runtime.execute(&job, &on_check, self.cancel).await;
        self.discount_stop(&mut evidence).await;
        evidence.mask_secrets(self.redactor);
        (self.observer)(Progress::Idle { cell });

        // Dropping `root` deletes the cell's file tree, which the next cell need not wait for. If
        // the process exits first, the next run removes the rest.
        let root = job.root;
        tokio::task::spawn_blocking(move || drop(root));
        evidence
    }

    /// Slurm stops a job by signalling all of its processes at once, and so does systemd. A check
    /// may then die just before this run hears of the stop, which must not count as its failure.
    async fn discount_stop(&self, evidence: &mut Evidence) {
        let passed = evidence
            .reports
            .iter()
            .rposition(CheckReport::exited_as_expected);
        let first_suspect = passed.map_or(0, |index| index + 1);
        let suspects = &evidence.reports[first_suspect..];
        let terminated = Ending::Killed("SIGTERM".into());

        // A check that handles the signal may end in any way.
        let has_ended_badly = suspects
            .iter()
            .any(|it| !matches!(it.ending, Ending::Skipped(_)));
        let may_be_stop = matches!(evidence.cut_short, Some(Error::Machine(_)))
            || suspects.iter().any(|report| report.ending == terminated)
            || (has_ended_badly && Allocation::current().is_some());
        if may_be_stop
            && tokio::time::timeout(STOP_DELAY, self.cancel.cancelled())
                .await
                .is_ok()
        {
            evidence.reports.truncate(first_suspect);
            evidence.cut_short = Some(Error::interrupted());
        }
    }
}
