//! Cells as plain processes. They get the files and variables that a container gets, and none of its confinement.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::BoxFuture;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::job::{NO_DEVICES, View};
use super::local_probe::LocalProbe;
use super::{Evidence, ImageSource, Job, OnCheck, Runtime, hardware};
use crate::host::{glibc, installed};
use crate::layers::Cache;
use crate::model::{Ending, Hardware, HostOs, Library, Obstacle};
use crate::probe::{Spec, Step};
use crate::system;

pub struct Local {
    cache: Arc<Cache>,
    working_folder: PathBuf,
    probe: PathBuf,
    jit_cache: PathBuf,
    hardware: Hardware,
    memory_bytes: Option<u64>,
    driver_files: Vec<PathBuf>,
    path: Option<OsString>,
    /// Starting one takes longer than a quick cell.
    idle_probes: Mutex<Vec<LocalProbe>>,
    /// Cells see the user's whole environment, for `run --here`.
    as_it_is: bool,
}

impl Local {
    pub async fn as_it_is(cache: &Arc<Cache>, working_folder: &Path) -> Result<Self, Obstacle> {
        let driver = hardware::driver_library();
        let mut local = Self {
            cache: Arc::clone(cache),
            working_folder: working_folder.to_owned(),
            probe: super::own_program()?,
            jit_cache: super::jit_cache(cache, system::user_id())?,
            hardware: Hardware::default(),
            memory_bytes: crate::host::cgroup::machine_memory_bytes(),
            driver_files: hardware::driver_files(driver.as_deref()),
            path: installed::path_without_libraries(),
            idle_probes: Mutex::default(),
            as_it_is: true,
        };
        let mut evidence = Evidence::default();
        if let Some(driver) = driver {
            let libraries = [(Library::Driver, driver.to_string_lossy().into_owned())].into();
            let spec =
                Spec { steps: vec![Step::load_check(Library::Driver.key())], libraries, ..Spec::default() };
            let job = Job { spec, root: working_folder.to_owned(), ..Job::default() };
            evidence = local.execute(&job, &|_| {}, &CancellationToken::new()).await;
        }
        local.hardware =
            evidence.cut_short.map_or_else(|| Ok(hardware::from_report(evidence.reports.first())), Err)?;
        Ok(local)
    }

    /// Cells see only the variables that a container would, and `PATH`.
    pub async fn confined(cache: &Arc<Cache>, working_folder: &Path) -> Result<Self, Obstacle> {
        if [system::PATH_SEPARATOR, ";"]
            .iter()
            .any(|separator| cache.root().to_string_lossy().contains(separator))
        {
            return Err(Obstacle::Machine("A library path cannot hold the : or ; in the cache's path; set KNOWNGOOD_CACHE to another folder.".into()));
        }
        Ok(Self { as_it_is: false, ..Self::as_it_is(cache, working_folder).await? })
    }

    /// The probe's command without its arguments, and the folder that must outlive it.
    fn probe_for(&self, job: &Job) -> std::io::Result<(tokio::process::Command, Spec, TempDir)> {
        let folder = self.cache.scratch()?;
        let [work, scratch, home, temporary, driver] =
            ["work", "probe", "home", "tmp", "driver"].map(|name| folder.path().join(name));
        for folder in [&work, &home, &temporary].into_iter().chain(job.gpu.as_ref().and(Some(&driver))) {
            std::fs::create_dir(folder)?;
        }
        // The driver alone, and not the libraries that share its folder.
        for file in self.driver_files.iter().filter(|_| job.gpu.is_some()) {
            system::alias(file, &driver.join(file.file_name().unwrap_or_default()))?;
        }
        let mut spec = job.spec_for(&View {
            root: job.root.clone(),
            work,
            scratch,
            jit_cache: self.jit_cache.clone(),
            probe: self.probe.clone(),
            home: (!self.as_it_is).then(|| home.clone()),
            host_driver: (!self.as_it_is).then_some(driver),
        });
        let mut command = tokio::process::Command::new(&self.probe);
        if !self.as_it_is {
            let devices = job.gpu.as_ref().map_or(NO_DEVICES, |gpu| &gpu.uuid);
            let mut own = system::essential_variables(&home, &temporary);
            own.push(("CUDA_VISIBLE_DEVICES", devices.into()));
            // The probe may have been started for another cell.
            spec.env.splice(
                0..0,
                own.iter().map(|(name, value)| ((*name).into(), value.to_string_lossy().into())),
            );
            command.env_clear().envs(self.path.iter().map(|path| ("PATH", path))).envs(own);
        }
        command.current_dir(&self.working_folder);
        Ok((command, spec, folder))
    }

    fn idle_probes(&self) -> MutexGuard<'_, Vec<LocalProbe>> {
        self.idle_probes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn run(
        &self,
        job: &Job,
        on_check: OnCheck<'_>,
        cancel: &CancellationToken,
    ) -> std::io::Result<Evidence> {
        let (command, spec, folder) = self.probe_for(job)?;
        let idle = self.idle_probes().pop().and_then(|mut probe| probe.is_alive().then_some(probe));
        let mut probe = idle.map_or_else(|| LocalProbe::start(command), Ok)?;
        let mut evidence = probe.run(&spec, on_check, cancel).await;
        // A process that is stuck in the driver would be taken for the next cell's.
        let is_clean = job.gpu.is_none()
            && evidence.cut_short.is_none()
            && evidence.reports.iter().all(|report| report.ending != Ending::TimedOut);
        match is_clean && !self.as_it_is {
            true => self.idle_probes().push(probe),
            false => probe.end().await?,
        }
        tokio::task::spawn_blocking(move || drop(folder));
        if !self.as_it_is {
            // The tree is gone after the run, and its path would publish the user's name.
            let reports = serde_json::to_string(&evidence.reports)?;
            let root = serde_json::to_string(&job.root)?;
            evidence.reports =
                serde_json::from_str(&reports.replace(root.trim_matches('"'), "$KNOWNGOOD_CELL"))?;
        }
        Ok(evidence)
    }
}

impl Runtime for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    fn host_os(&self) -> Option<HostOs> {
        let otherwise = || system::wine_version().map_or(HostOs::Windows, HostOs::Wine);
        Some(glibc::version().map_or_else(otherwise, HostOs::Glibc))
    }

    fn memory_bytes(&self) -> Option<u64> {
        self.memory_bytes
    }

    fn enter<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<i32, Obstacle>> {
        let enter = async {
            let (mut command, spec, _folder) = self.probe_for(job)?;
            // Ctrl-C is for the cell's command, whose files must stay until it ends.
            let _ignored = system::interrupts();
            command.args(["probe", "enter", &serde_json::to_string(&spec)?]).status().await
        };
        enter
            .map(|status| status.map(system::exit_code).map_err(Obstacle::while_trying("start the probe")))
            .boxed()
    }

    fn prepare<'a>(&'a self, _: &'a ImageSource) -> BoxFuture<'a, Result<String, Obstacle>> {
        async { Err(Obstacle::Untested("The local runtime has no images.".into())) }.boxed()
    }

    fn execute<'a>(
        &'a self,
        job: &'a Job,
        on_check: OnCheck<'a>,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Evidence> {
        self.run(job, on_check, cancel)
            .map(|ran| ran.unwrap_or_else(|error| Obstacle::while_trying("start the probe")(error).into()))
            .boxed()
    }
}
