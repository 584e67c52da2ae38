//! Creates, follows and removes the container of each job. A job is the checks of one cell (an
//! environment under test). The container runs the probe, a copy of this program that reads the
//! checks from its standard input and writes their reports to its standard output.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error as EngineError;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, RemoveContainerOptions, WaitContainerOptions,
};
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::container::ContainerTemplate;
use super::engine::Engine;
use super::spares::{self, Spare, Spares, Started};
use super::{images, leftovers, terminal};
use crate::model::Error;
use crate::packages::Cache;
use crate::runtime::container_layout;
use crate::runtime::evidence::{self, Evidence, OnCheck, ProbeError, ProbeOutput};
use crate::runtime::executor::{Executor, ImageSource, RunContext};
use crate::runtime::interface::RuntimeOptions;
use crate::runtime::job::Job;
use crate::runtime::staging::CellRoot;
use crate::util::os;

/// The exit code of a shell that a signal ended: 128 plus the number of `SIGINT`.
const INTERRUPTED: i32 = 130;
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);
/// How often to ask whether a container that the engine is removing has gone.
const REMOVAL_POLL: Duration = Duration::from_millis(50);

/// The executor that runs each job in a container.
pub struct DockerExecutor {
    client: bollard::Docker,
    template: ContainerTemplate,
    cache: Arc<Cache>,
    offline: bool,
    /// Removals that go on in the background. The end of the run waits for them.
    removals: Mutex<JoinSet<()>>,
    spares: Mutex<Spares>,
}

impl DockerExecutor {
    pub fn new(engine: Engine, options: RuntimeOptions<'_>) -> Result<Self, Error> {
        Ok(Self {
            template: ContainerTemplate::new(options.cache, options.working_folder, &engine.info)?,
            client: engine.client,
            cache: Arc::clone(options.cache),
            offline: options.offline,
            removals: Mutex::default(),
            spares: Mutex::default(),
        })
    }

    /// Creates a container and returns its id.
    async fn create(&self, job: &Job, container: ContainerCreateBody) -> Result<String, Error> {
        let created = self
            .client
            .create_container(None::<CreateContainerOptions>, container)
            .await
            .map_err(|error| error_with_fix("create the container", job, error))?;
        tracing::debug!(
            cell = job.name,
            image = job.image,
            container = created.id,
            "created a container"
        );
        Ok(created.id)
    }

    async fn run_probe(
        &self,
        job: &Job,
        on_check: OnCheck<'_>,
        cancel: &CancellationToken,
    ) -> Result<Evidence, Error> {
        let (id, streams, root) = match self.take_spare(job).await? {
            Some((started, root)) => (started.id, Ok(started.streams), Some(root)),
            None => {
                let id = self.create(job, self.template.container_for(job)?).await?;
                let streams = start(&self.client, &id).await;
                (id, streams, None)
            }
        };
        let evidence = match streams {
            Ok(attached) => collect_evidence(job, attached, on_check, cancel).await,
            Err(error) => error_with_fix("start the container", job, error).into(),
        };

        // What ended this container, such as a restart of the engine, may have ended the spares too.
        if evidence.cut_short.is_some() {
            self.discard_spares();
        }

        let removal = remove(self.client.clone(), id)
            .map(|()| drop(tokio::task::spawn_blocking(|| drop(root))));
        // The next cell waits only for a container that may still hold a GPU or a process.
        if job.gpu.is_none() && evidence.ended_cleanly() {
            self.removals.lock().spawn(removal);
        } else {
            removal.await;
        }
        Ok(evidence)
    }

    /// Returns a spare that now has the job's files, with their folder, if there was one of its
    /// kind. It starts others in the hope that the next jobs are like this one.
    async fn take_spare(&self, job: &Job) -> Result<Option<(Started, TempDir)>, Error> {
        // A stray is a mount of its own from inside the cell's files.
        let (CellRoot::Linked(files), false) = (&job.root, job.has_system_stray) else {
            return Ok(None);
        };
        let kind = self.template.unnamed_container(job, Path::new(""));
        let spare = {
            let mut spares = self.spares.lock();
            let spare = spares.take(&kind);
            if let Some(unwanted) = spares.make_room() {
                self.discard(unwanted);
            }
            spares.fill(|| self.start_spare(job, &kind));
            spare
        };
        let Some(Spare { root, started, .. }) = spare else {
            return Ok(None);
        };
        let Ok(Some(started)) = started.await else {
            return Ok(None);
        };
        if let Err(error) = spares::move_files(files.path(), root.path()) {
            remove(self.client.clone(), started.id).await;
            return Err(Error::while_trying("move the cell's files")(error));
        }
        tracing::debug!(
            cell = job.name,
            container = started.id,
            "took a spare container"
        );
        Ok(Some((started, root)))
    }

    fn start_spare(&self, job: &Job, kind: &ContainerCreateBody) -> Option<Spare> {
        let root = self.cache.scratch().ok()?;
        os::set_mode(root.path(), 0o755).ok()?;
        let container = self.template.unnamed_container(job, root.path());
        let client = self.client.clone();
        let started = tokio::spawn(async move {
            let created = client.create_container(None::<CreateContainerOptions>, container);
            let id = created.await.ok()?.id;
            match start(&client, &id).await {
                Ok(streams) => return Some(Started { id, streams }),
                Err(_) => remove(client, id).await,
            }
            None
        });
        Some(Spare {
            kind: kind.clone(),
            root,
            started,
        })
    }

    fn discard_spares(&self) {
        let unused = self.spares.lock().take_all();
        for spare in unused {
            self.discard(spare);
        }
    }

    fn discard(&self, spare: Spare) {
        let client = self.client.clone();
        self.removals.lock().spawn(async move {
            if let Ok(Some(started)) = spare.started.await {
                remove(client, started.id).await;
            }
            drop(spare.root);
        });
    }

    async fn run_on_terminal(&self, job: &Job) -> Result<i32, Error> {
        let spec = serde_json::to_string(&container_layout::spec_for(job))
            .map_err(Error::while_trying("describe the cell"))?;
        let mut container = self.template.container_for(job)?;
        container.cmd = Some(vec!["probe".into(), "enter".into(), spec]);
        container.tty = Some(terminal::is_interactive());
        // The container must stay until its exit code has been read.
        container.host_config.get_or_insert_default().auto_remove = Some(false);

        let mut signals = stop_signals();
        let id = self.create(job, container).await?;
        let exit_code = tokio::select! {
            exit_code = self.start_on_terminal(&id) => {
                exit_code.map_err(|error| error_with_fix("follow the container", job, error))
            }
            _ = signals.next() => Ok(INTERRUPTED),
        };
        remove(self.client.clone(), id).await;
        exit_code
    }

    /// Starts a container on this process's input and output, and returns its exit code.
    async fn start_on_terminal(&self, id: &str) -> Result<i32, EngineError> {
        terminal::connect(&self.client, id, start(&self.client, id).await?).await?;
        let mut exits = self.client.wait_container(id, None::<WaitContainerOptions>);
        match exits.next().await {
            // bollard reports any exit code but 0 as an error.
            Some(Err(EngineError::DockerContainerWaitError { code, .. })) => Ok(code as i32),
            Some(Err(error)) => Err(error),
            Some(Ok(_)) | None => Ok(0),
        }
    }
}

impl Executor for DockerExecutor {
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
        Box::pin(images::prepare(&self.client, image, self.offline))
    }

    fn begin<'a>(&'a self, context: RunContext<'a>) -> BoxFuture<'a, Result<usize, Error>> {
        self.spares.lock().plan(context.cells, context.jobs);
        Box::pin(async { Ok(0) })
    }

    fn end(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.discard_spares();
        let removals = std::mem::take(&mut *self.removals.lock());
        Box::pin(async {
            removals.join_all().await;
            Ok(())
        })
    }

    fn clear_leftovers(&self) -> BoxFuture<'_, ()> {
        let clear = async {
            for id in leftovers::find(&self.client, &self.cache).await {
                tracing::debug!(container = id, "found a container of a killed run");
                remove(self.client.clone(), id).await;
            }
        };
        Box::pin(tokio::time::timeout(REMOVAL_TIMEOUT, clear).map(drop))
    }
}

/// Starts a container. It attaches first, so that no output is missed.
async fn start(client: &bollard::Docker, id: &str) -> Result<AttachContainerResults, EngineError> {
    let streams = AttachContainerOptions {
        stream: true,
        stdin: true,
        stdout: true,
        stderr: true,
        ..Default::default()
    };
    let attached = client.attach_container(id, Some(streams)).await?;
    client.start_container(id, None).await?;
    tracing::debug!(container = id, "started the container");
    Ok(attached)
}

/// Sends the job's spec to the probe in a started container, and reads its reports.
async fn collect_evidence(
    job: &Job,
    mut attached: AttachContainerResults,
    on_check: OnCheck<'_>,
    cancel: &CancellationToken,
) -> Evidence {
    let output = attached.output.map(|frame| match frame {
        Ok(LogOutput::StdOut { message }) => Ok(ProbeOutput::Events(message.into())),
        Ok(other) => Ok(ProbeOutput::Stderr(other.into_bytes().into())),
        Err(error) => Err(ProbeError::ConnectionLost {
            to: "the engine",
            cause: error.into(),
        }),
    });
    let spec = container_layout::spec_for(job);
    let evidence = evidence::collect(&spec, &mut attached.input, output, on_check, cancel).await;
    // The container may have gone already.
    let _ = attached.input.shutdown().await;
    evidence
}

/// Listens for the signals that end a shell: an interrupt, or the terminal hanging up.
fn stop_signals() -> impl Stream<Item = ()> + Unpin {
    let mut streams: Vec<_> = os::interrupts().into_iter().collect();
    if let Ok(mut hang_up) = signal(SignalKind::hangup()) {
        streams.push(futures::stream::poll_fn(move |context| hang_up.poll_recv(context)).boxed());
    }
    futures::stream::select_all(streams)
}

/// Removes a container and waits until it is gone. If that fails, the engine still removes it,
/// because the probe ends when its input closes.
async fn remove(client: bollard::Docker, id: String) {
    let options = RemoveContainerOptions {
        force: true,
        v: true,
        link: false,
    };
    let removal = async {
        // The engine answers 409 while it is removing the container itself.
        while let Err(EngineError::DockerResponseServerError {
            status_code: 409, ..
        }) = client.remove_container(&id, Some(options.clone())).await
        {
            tokio::time::sleep(REMOVAL_POLL).await;
        }
    };
    let in_time = tokio::time::timeout(REMOVAL_TIMEOUT, removal).await.is_ok();
    tracing::debug!(container = id, in_time, "removed the container");
}

/// Describes a failed `task`, with the fix if the engine's answer is a known one.
fn error_with_fix(task: &str, job: &Job, error: EngineError) -> Error {
    // The engine has no error codes, so only its text tells these cases apart.
    let answer = error.to_string();
    let error = Error::while_trying(task)(error);
    let fix = if job.gpu.is_some() && answer.contains("device driver") {
        "Install the NVIDIA Container Toolkit, or use --runtime local."
    } else if job.gpu.is_some() && answer.contains("hook") {
        "A hook of the NVIDIA Container Toolkit failed. Upgrade the toolkit, and after a change of driver run `nvidia-ctk cdi generate --output /etc/cdi/nvidia.yaml`."
    } else if answer.contains("CDI") {
        "Run `nvidia-ctk cdi generate --output /etc/cdi/nvidia.yaml`, or use --runtime local."
    } else if answer.contains("bind source path does not exist") {
        "The engine must see this machine's files; otherwise use --runtime local."
    } else {
        return error;
    };
    Error::Machine(format!("{error}. {fix}"))
}
