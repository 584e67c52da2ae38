//! One container for each cell, through bollard.

mod container;
mod images;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions, RemoveContainerOptions};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::evidence::{self, Chunk};
use super::{Evidence, ImageSource, Job, Local, OnCheck, Runtime};
use crate::layers::Cache;
use crate::model::{Hardware, HostOs, Obstacle};
use crate::text;
use container::Template;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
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
    hardware: Hardware,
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
        Ok(Self { client: engine.client, template, hardware, offline })
    }

    async fn run(&self, job: &Job, on_check: OnCheck<'_>, cancel: &CancellationToken) -> Evidence {
        let created =
            self.client.create_container(None::<CreateContainerOptions>, self.template.container(job)).await;
        let id = match created {
            Ok(created) => created.id,
            Err(error) => return failure("create the container", job, error).into(),
        };
        let talk = async {
            let streams = AttachContainerOptions {
                stream: true,
                stdin: true,
                stdout: true,
                stderr: true,
                ..Default::default()
            };
            let attached = self.client.attach_container(&id, Some(streams)).await?;
            self.client.start_container(&id, None).await?;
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
