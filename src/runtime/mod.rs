//! Where cells run: in containers or as local processes. A runtime moves evidence and must not judge it.

#[cfg(unix)]
mod docker;
mod evidence;
mod hardware;
mod job;
mod local;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::layers::{Cache, RootFs};
use crate::model::{Hardware, HostOs, Obstacle};
pub use evidence::Evidence;
pub use job::Job;
pub use local::Local;

pub trait Runtime: Send + Sync {
    fn name(&self) -> &'static str;

    fn hardware(&self) -> &Hardware;

    /// The system that every cell has, for a runtime without images.
    fn host_os(&self) -> Option<HostOs>;

    /// The memory of the machine that cells run on, if it is known.
    fn memory_bytes(&self) -> Option<u64>;

    /// Makes an image ready, and returns an id that changes with its content.
    fn prepare<'a>(&'a self, image: &'a ImageSource) -> BoxFuture<'a, Result<String, Obstacle>>;

    /// Runs the probe to its end, or until `cancel`, and leaves nothing running.
    fn execute<'a>(
        &'a self,
        job: &'a Job,
        on_check: OnCheck<'a>,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Evidence>;

    /// Removes what killed runs left behind, and nothing of a run that lives.
    fn clear_leftovers(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Runs the job's commands on this process's own input and output, and returns the last one's exit code.
    fn enter<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<i32, Obstacle>>;
}

/// Called with the name of each check as it starts.
pub type OnCheck<'a> = &'a (dyn Fn(&str) + Sync);

pub enum ImageSource {
    Base { name: String, files: RootFs },
    Named(String),
    Dockerfile(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Choice {
    /// Docker if an engine answers, else local
    Auto,
    /// One container for each cell
    Docker,
    /// Plain processes on this machine, without confinement
    Local,
}

/// The runtime, and a sentence that says which it is and why.
pub async fn choose(
    choice: Choice,
    cache: &Arc<Cache>,
    working_folder: &Path,
    #[cfg_attr(windows, expect(unused_variables))] offline: bool,
) -> Result<(Box<dyn Runtime>, String), Obstacle> {
    let reason = match choice {
        Choice::Local => "as asked".to_owned(),
        #[cfg(windows)]
        Choice::Auto => "the only one on Windows".to_owned(),
        #[cfg(windows)]
        Choice::Docker => {
            return Err(Obstacle::Input(
                "Cells run in containers only on Linux. Use --runtime local, or the Linux build under WSL."
                    .into(),
            ));
        }
        #[cfg(unix)]
        Choice::Auto | Choice::Docker => match docker::connect().await {
            Ok(engine) => {
                let reason = format!("Runtime: docker, because engine {} answers.", engine.version);
                return Ok((
                    Box::new(docker::Docker::new(engine, cache, working_folder, offline).await?),
                    reason,
                ));
            }
            Err(fault) if choice == Choice::Auto => format!("because no container engine answers ({fault})"),
            Err(fault) => {
                return Err(Obstacle::Machine(format!(
                    "No container engine answers ({fault}). Start Docker, check DOCKER_HOST, or use --runtime local."
                )));
            }
        },
    };
    Ok((Box::new(Local::confined(cache, working_folder).await?), format!("Runtime: local, {reason}.")))
}

/// The driver's cache of compiled PTX. It lasts, because filling it can take tens of minutes.
fn jit_cache(cache: &Cache, user: u32) -> Result<PathBuf, Obstacle> {
    let folder = cache.root().join("jit").join(user.to_string());
    let create = || {
        crate::files::create_folder(&folder, 0o755)?;
        crate::system::give_to(&folder, user)
    };
    create().map_err(Obstacle::while_trying("create the JIT cache"))?;
    Ok(folder)
}

/// This program, which is also the probe.
fn own_program() -> Result<PathBuf, Obstacle> {
    std::env::current_exe().map_err(Obstacle::while_trying("find this program's file"))
}
