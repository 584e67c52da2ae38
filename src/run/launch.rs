//! Turns a cell (one combination of versions to test) whose files have been fetched into a job, and
//! has the runtime (local, Docker or Kubernetes) execute it.

use tokio_util::sync::CancellationToken;

use super::plan::PlannedCell;
use super::prepared::PreparedCell;
use super::source::EnvironmentSource;
use crate::environment::Environment;
use crate::model::{Error, Gpu, Limits, Observer, Progress};
use crate::packages::Cache;
use crate::probe::ProbeSpec;
use crate::runtime::{CellRoot, Evidence, Job, Runtime};
use crate::util::redact::Redactor;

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
        evidence.mask_secrets(self.redactor);
        (self.observer)(Progress::Idle { cell });

        // Dropping `root` deletes the cell's file tree, which the next cell need not wait for. If
        // the process exits first, the next run removes the rest.
        let root = job.root;
        tokio::task::spawn_blocking(move || drop(root));
        evidence
    }
}
