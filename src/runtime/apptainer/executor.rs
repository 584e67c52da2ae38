//! Starts and ends the container of each job (the checks of one cell).

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::container::ContainerTemplate;
use super::images::ImageStore;
use crate::model::Error;
use crate::packages::Cache;
use crate::runtime::container_layout;
use crate::runtime::evidence::{Evidence, OnCheck};
use crate::runtime::executor::{Executor, ImageSource};
use crate::runtime::interface::RuntimeOptions;
use crate::runtime::job::Job;
use crate::runtime::probe_process::ProbeProcess;
use crate::util::os;

/// The executor that runs each job under `apptainer exec`.
pub struct ApptainerExecutor {
    template: ContainerTemplate,
    store: ImageStore,
    cache: Arc<Cache>,
    /// The folder or SIF file of each image that has been prepared, by its id.
    images: Mutex<HashMap<String, PathBuf>>,
}

impl ApptainerExecutor {
    pub fn new(program: PathBuf, options: RuntimeOptions<'_>) -> Result<Self, Error> {
        Ok(Self {
            template: ContainerTemplate::new(
                program.clone(),
                options.cache,
                options.working_folder,
            )?,
            store: ImageStore::new(program, options),
            cache: Arc::clone(options.cache),
            images: Mutex::default(),
        })
    }

    /// Returns the command that starts the job's probe, and the folder that must outlive it.
    fn command_for(&self, job: &Job) -> Result<(Command, TempDir), Error> {
        let image = job
            .image
            .as_ref()
            .and_then(|id| self.images.lock().get(id).cloned());
        let image = image.ok_or_else(|| Error::Machine("The cell has no image.".into()))?;
        let scratch = self
            .cache
            .scratch()
            .map_err(Error::while_trying("write to the cache"))?;
        Ok((
            self.template.command_for(job, &image, scratch.path())?,
            scratch,
        ))
    }

    async fn run_probe(
        &self,
        job: &Job,
        on_check: OnCheck<'_>,
        cancel: &CancellationToken,
    ) -> Result<Evidence, Error> {
        let (command, scratch) = self.command_for(job)?;
        let mut probe =
            ProbeProcess::start(command).map_err(Error::while_trying("start Apptainer"))?;
        let mut evidence = probe
            .run(&container_layout::spec_for(job), on_check, cancel)
            .await;
        probe
            .end()
            .await
            .map_err(Error::while_trying("end the container"))?;
        tokio::task::spawn_blocking(move || drop(scratch));

        // Apptainer has no error codes, so only its text tells this case.
        if let Some(Error::Machine(reason)) = &mut evidence.cut_short
            && reason.contains("namespace")
        {
            reason.push_str(" Ask the machine's administrator to allow user and network namespaces, or use --runtime local.");
        }
        Ok(evidence)
    }

    async fn run_on_terminal(&self, job: &Job) -> Result<i32, Error> {
        let spec = serde_json::to_string(&container_layout::spec_for(job))
            .map_err(Error::while_trying("describe the cell"))?;
        let (mut command, _scratch) = self.command_for(job)?;
        // Ctrl-C is for the cell's command, whose files must stay until it ends.
        let _ignored = os::interrupts();
        let status = command.args(["probe", "enter", &spec]).status().await;
        Ok(os::exit_code(
            status.map_err(Error::while_trying("start Apptainer"))?,
        ))
    }
}

impl Executor for ApptainerExecutor {
    fn execute<'a>(
        &'a self,
        job: &'a Job,
        on_check: OnCheck<'a>,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Evidence> {
        self.run_probe(job, on_check, cancel)
            .map(|outcome| outcome.unwrap_or_else(Evidence::from))
            .boxed()
    }

    fn enter<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<i32, Error>> {
        Box::pin(self.run_on_terminal(job))
    }

    fn prepare_image<'a>(&'a self, image: &'a ImageSource) -> BoxFuture<'a, Result<String, Error>> {
        Box::pin(async {
            let (id, path) = self.store.prepare(image).await?;
            self.images.lock().insert(id.clone(), path);
            Ok(id)
        })
    }
}
