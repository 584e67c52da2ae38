//! One container for each cell, through bollard.

mod container;
mod images;
mod leftovers;
mod terminal;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error;
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, RemoveContainerOptions, WaitContainerOptions,
};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::evidence::{self, Chunk};
use super::{Evidence, ImageSource, Job, Local, OnCheck, Runtime};
use crate::layers::Cache;
use crate::model::{Hardware, HostOs, Obstacle};
use crate::{system, text};
use container::Template;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const INTERRUPTED: i32 = 130;
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Engine {
    client: bollard::Docker,
    pub version: String,
    memory_bytes: Option<u64>,
}

pub async fn connect() -> Result<Engine, String> {
    let ask = async {
        let client = bollard::Docker::connect_with_defaults()?.negotiate_version().await?;
        let info = client.info().await?;
        let memory_bytes = info.mem_total.and_then(|bytes| bytes.try_into().ok()).filter(|bytes| *bytes > 0);
        Ok::<_, Error>(Engine { client, version: info.server_version.unwrap_or_default(), memory_bytes })
    };
    let answer = tokio::time::timeout(CONNECT_TIMEOUT, ask).await.map_err(|_| "it timed out".to_owned())?;
    answer.map_err(|error| text::chain(&error))
}

pub struct Docker {
    client: bollard::Docker,
    template: Template,
    cache: Arc<Cache>,
    hardware: Hardware,
    memory_bytes: Option<u64>,
    offline: bool,
}

impl Docker {
    pub async fn new(
        engine: Engine,
        cache: &Arc<Cache>,
        working_folder: &Path,
        offline: bool,
    ) -> Result<Self, Obstacle> {
        // Layers are bind mounts, so the engine's machine is this one.
        let hardware = Local::as_it_is(cache, working_folder).await?.hardware().clone();
        let template = Template::new(cache, working_folder, engine.memory_bytes)?;
        Ok(Self {
            client: engine.client,
            cache: Arc::clone(cache),
            template,
            hardware,
            memory_bytes: engine.memory_bytes,
            offline,
        })
    }

    async fn run(&self, job: &Job, on_check: OnCheck<'_>, cancel: &CancellationToken) -> Evidence {
        let created =
            self.client.create_container(None::<CreateContainerOptions>, self.template.container(job)).await;
        let id = match created {
            Ok(created) => created.id,
            Err(error) => return failure("create the container", job, error).into(),
        };
        let talk = async {
            let attached = self.start(&id).await?;
            let output = attached.output.map(|frame| match frame {
                Ok(LogOutput::StdOut { message }) => Ok(Chunk::Events(message.into())),
                Ok(other) => Ok(Chunk::Complaint(other.into_bytes().into())),
                Err(error) => Err(format!("the engine was lost ({error}).")),
            });
            Ok(evidence::collect(job, &self.template.spec(job), attached.input, output, on_check, cancel)
                .await)
        };
        let evidence = talk.await.unwrap_or_else(|error| failure("start the container", job, error).into());
        // Should this fail, the engine still removes it: the probe ends when its input closes.
        let _ = tokio::time::timeout(REMOVAL_TIMEOUT, self.remove(&id)).await;
        evidence
    }

    /// Attaches first, so that no output is missed.
    async fn start(&self, id: &str) -> Result<AttachContainerResults, Error> {
        let streams = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        let attached = self.client.attach_container(id, Some(streams)).await?;
        self.client.start_container(id, None).await?;
        Ok(attached)
    }

    async fn open(&self, job: &Job) -> Result<i32, Obstacle> {
        let spec = serde_json::to_string(&self.template.spec(job))
            .map_err(Obstacle::while_trying("describe the cell"))?;
        let mut container = self.template.container(job);
        (container.cmd, container.tty) =
            (Some(vec!["probe".into(), "enter".into(), spec]), Some(terminal::is_interactive()));
        // It stays until its exit code is read.
        container.host_config.iter_mut().for_each(|config| config.auto_remove = Some(false));
        let hang_up = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup());
        let hang_up = futures::stream::unfold(hang_up.ok(), async |mut it| {
            it.as_mut()?.recv().await.map(|()| ((), it))
        });
        let mut interrupts =
            futures::stream::select_all(system::interrupts().into_iter().chain([hang_up.boxed()]));
        let created = self.client.create_container(None::<CreateContainerOptions>, container).await;
        let id = created.map_err(|error| failure("create the container", job, error))?.id;
        let talk = async {
            terminal::join(&self.client, &id, self.start(&id).await?).await?;
            match self.client.wait_container(&id, None::<WaitContainerOptions>).next().await {
                Some(Err(Error::DockerContainerWaitError { code, .. })) => Ok(code as i32),
                ended => ended.transpose().map(|_| 0),
            }
        };
        let code = tokio::select! {
            code = talk => code.map_err(|error| failure("follow the container", job, error)),
            _ = interrupts.next() => Ok(INTERRUPTED),
        };
        let _ = tokio::time::timeout(REMOVAL_TIMEOUT, self.remove(&id)).await;
        code
    }

    /// Returns when the container is gone, so that its GPU is free for the next cell.
    async fn remove(&self, id: &str) {
        let options = || Some(RemoveContainerOptions { force: true, v: true, link: false });
        // 409: the engine is already removing it.
        while let Err(Error::DockerResponseServerError { status_code: 409, .. }) =
            self.client.remove_container(id, options()).await
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

fn failure(task: &str, job: &Job, error: Error) -> Obstacle {
    let obstacle = Obstacle::while_trying(task)(error);
    match obstacle.to_string() {
        message if job.gpu.is_some() && message.contains("device driver") => Obstacle::Machine(format!(
            "{message}. Install the NVIDIA Container Toolkit, or use --runtime local."
        )),
        message if message.contains("bind source path does not exist") => Obstacle::Machine(format!(
            "{message}. The engine must see this machine's files; otherwise use --runtime local."
        )),
        _ => obstacle,
    }
}

impl Runtime for Docker {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    fn host_os(&self) -> Option<HostOs> {
        None
    }

    fn memory_bytes(&self) -> Option<u64> {
        self.memory_bytes
    }

    fn clear_leftovers(&self) -> BoxFuture<'_, ()> {
        let clear = async {
            for id in leftovers::find(&self.client, &self.cache.staging).await {
                self.remove(&id).await;
            }
        };
        tokio::time::timeout(REMOVAL_TIMEOUT, clear).map(drop).boxed()
    }

    fn enter<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<i32, Obstacle>> {
        self.open(job).boxed()
    }

    fn prepare<'a>(&'a self, image: &'a ImageSource) -> BoxFuture<'a, Result<String, Obstacle>> {
        images::prepare(&self.client, image, self.offline).boxed()
    }

    fn execute<'a>(
        &'a self,
        job: &'a Job,
        on_check: OnCheck<'a>,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Evidence> {
        self.run(job, on_check, cancel).boxed()
    }
}
