//! Runs each job (the checks of one cell, which is an environment under test) without a container.
//! It starts the probe, a copy of this program that runs the checks, as a child process.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::folders::CellFolders;
use crate::host::discover;
use crate::host::slurm::Allocation;
use crate::model::{CheckReport, Error, Hardware, Library};
use crate::packages::Cache;
use crate::probe::{ProbeSpec, Step};
use crate::runtime::evidence::{Evidence, OnCheck};
use crate::runtime::executor::Executor;
use crate::runtime::interface::RuntimeOptions;
use crate::runtime::job::{CellPaths, Job, NO_DEVICES};
use crate::runtime::probe_process::ProbeProcess;
use crate::runtime::{hardware, host_files};
use crate::util::os;

/// Which of the user's environment variables a job sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    /// All of them.
    Inherited,
    /// Only those that a container would get, and `PATH`.
    Clean,
}

/// The executor that runs jobs as processes of this machine.
pub struct LocalExecutor {
    cache: Arc<Cache>,
    working_folder: PathBuf,
    variables: Variables,
    no_gpu: bool,
    probe_program: PathBuf,
    jit_cache: PathBuf,
    /// The installed `libcuda.so.1` or `nvcuda.dll`.
    driver_library: Option<PathBuf>,
    /// All of the driver's libraries.
    driver_files: Vec<PathBuf>,
    /// The value of `PATH` for jobs with clean variables.
    search_path: Option<OsString>,
    /// Probes that cells without a GPU reuse. Starting a probe and making its folders takes
    /// longer than a quick cell does.
    idle_probes: Mutex<Vec<(ProbeProcess, CellFolders)>>,
}

impl LocalExecutor {
    pub fn new(options: RuntimeOptions<'_>, variables: Variables) -> Result<Self, Error> {
        let driver_library = hardware::driver_library();
        Ok(Self {
            cache: Arc::clone(options.cache),
            working_folder: options.working_folder.to_owned(),
            variables,
            // A Slurm job may see GPUs that it was not given.
            no_gpu: options.no_gpu || Allocation::current().is_some_and(|it| !it.has_gpus),
            probe_program: host_files::this_program()?,
            jit_cache: host_files::create_jit_cache(options.cache, os::user_id())?,
            driver_files: driver_library
                .as_deref()
                .map(hardware::driver_files)
                .unwrap_or_default(),
            driver_library,
            search_path: discover::path_without_libraries(),
            idle_probes: Mutex::default(),
        })
    }

    /// Asks the driver for its GPUs. A probe does that, so a broken driver cannot crash the run.
    pub async fn detect_hardware(&self) -> Result<Hardware, Error> {
        if self.no_gpu {
            return Ok(Hardware::default());
        }
        let Some(driver) = &self.driver_library else {
            tracing::debug!("no driver library is installed");
            return Ok(hardware::from_reports(&[]));
        };
        tracing::debug!(driver = %driver.display(), "asking the driver for its GPUs");
        let job = Job {
            spec: ProbeSpec {
                steps: vec![Step::load_check(Library::Driver.key())],
                libraries: [(Library::Driver, driver.to_string_lossy().into_owned())].into(),
                ..ProbeSpec::default()
            },
            root: self.working_folder.clone().into(),
            ..Job::default()
        };
        let evidence = self.execute(&job, &|_| {}, &CancellationToken::new()).await;
        match evidence.cut_short {
            Some(error) => Err(error),
            None => Ok(hardware::from_reports(&evidence.reports)),
        }
    }

    fn is_clean(&self) -> bool {
        self.variables == Variables::Clean
    }

    fn create_folders(&self, job: &Job) -> io::Result<CellFolders> {
        let driver_files: &[PathBuf] = match job.gpu {
            Some(_) => &self.driver_files,
            None => &[],
        };
        CellFolders::create(&self.cache, driver_files)
    }

    fn spec_for(&self, job: &Job, root: &Path, folders: &CellFolders) -> ProbeSpec {
        job.spec_for(&CellPaths {
            root: root.to_owned(),
            work: folders.work.clone(),
            scratch: folders.scratch.clone(),
            jit_cache: self.jit_cache.clone(),
            probe: self.probe_program.clone(),
            home: self.is_clean().then(|| folders.home.clone()),
            host_driver: self.is_clean().then(|| folders.driver.clone()),
            data: None,
        })
    }

    /// Returns the command that starts the probe, without its arguments.
    fn probe_command(&self, job: &Job, folders: &CellFolders) -> Command {
        let mut command = Command::new(&self.probe_program);
        if self.is_clean() {
            let visible_devices = job.gpu.as_ref().map_or(NO_DEVICES, |gpu| &gpu.uuid);
            command
                .env_clear()
                .envs(self.search_path.iter().map(|path| ("PATH", path)))
                .envs(os::essential_variables(&folders.home, &folders.temporary))
                .env("CUDA_VISIBLE_DEVICES", visible_devices);
        } else if self.no_gpu {
            command.env("CUDA_VISIBLE_DEVICES", NO_DEVICES);
        }
        command.current_dir(&self.working_folder);
        command
    }

    /// Whether the job may use a probe that earlier jobs have used, and leave it for later ones.
    fn shares_probe(&self, job: &Job) -> bool {
        job.gpu.is_none() && self.is_clean()
    }

    /// Takes an idle probe if the job may have one, and otherwise starts a probe.
    fn probe_for(&self, job: &Job) -> io::Result<(ProbeProcess, CellFolders)> {
        if self.shares_probe(job) {
            let idle = self.idle_probes.lock().pop();
            if let Some((mut probe, folders)) = idle
                && probe.is_alive()
            {
                tracing::debug!(cell = job.name, "reusing an idle probe");
                return Ok((probe, folders));
            }
        }
        tracing::debug!(cell = job.name, "starting a probe");
        let folders = self.create_folders(job)?;
        let probe = ProbeProcess::start(self.probe_command(job, &folders))?;
        Ok((probe, folders))
    }

    async fn run_probe(
        &self,
        job: &Job,
        root: &Path,
        on_check: OnCheck<'_>,
        cancel: &CancellationToken,
    ) -> io::Result<Evidence> {
        let (mut probe, folders) = self.probe_for(job)?;
        let spec = self.spec_for(job, root, &folders);
        let mut evidence = probe.run(&spec, on_check, cancel).await;

        if self.shares_probe(job) && evidence.ended_cleanly() && folders.are_unchanged() {
            self.idle_probes.lock().push((probe, folders));
        } else {
            probe.end().await?;
            tokio::task::spawn_blocking(move || drop(folders));
        }

        if self.is_clean() {
            evidence.reports = mask_root(&evidence.reports, root)?;
        }
        Ok(evidence)
    }

    async fn run_on_terminal(&self, job: &Job, root: &Path) -> io::Result<i32> {
        let folders = self.create_folders(job)?;
        let spec = serde_json::to_string(&self.spec_for(job, root, &folders))?;
        // Ctrl-C is for the cell's command, whose files must stay until it ends.
        let _ignored = os::interrupts();
        let mut command = self.probe_command(job, &folders);
        let status = command.args(["probe", "enter", &spec]).status().await?;
        Ok(os::exit_code(status))
    }
}

impl Executor for LocalExecutor {
    fn execute<'a>(
        &'a self,
        job: &'a Job,
        on_check: OnCheck<'a>,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Evidence> {
        let run = async move {
            self.run_probe(job, job.root.local_path()?, on_check, cancel)
                .await
                .map_err(Error::while_trying("start the probe"))
        };
        Box::pin(async { run.await.unwrap_or_else(Evidence::from) })
    }

    fn enter<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<i32, Error>> {
        Box::pin(async {
            self.run_on_terminal(job, job.root.local_path()?)
                .await
                .map_err(Error::while_trying("start the probe"))
        })
    }
}

/// Replaces the cell's root in every report by `$KNOWNGOOD_CELL`. The folder is gone after the
/// run, and its path would publish the user's name.
fn mask_root(reports: &[CheckReport], root: &Path) -> serde_json::Result<Vec<CheckReport>> {
    let reports = serde_json::to_string(reports)?;
    let root = serde_json::to_string(root)?;
    serde_json::from_str(&reports.replace(root.trim_matches('"'), "$KNOWNGOOD_CELL"))
}
