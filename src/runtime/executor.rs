//! The interface by which a backend runs a job: the checks of one cell (an environment under test).
//! To run one, an executor starts the probe, which is the copy of this program inside the cell, and
//! clears up after it.

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::canary::CanaryJudge;
use super::evidence::{Evidence, OnCheck};
use super::job::Job;
use crate::environment::RootFs;
use crate::model::Error;

/// Runs jobs. Only [`Executor::execute`] is required; the defaults suit an executor that has no
/// images, no shell and nothing to clear up.
pub trait Executor: Send + Sync {
    /// Runs the probe until it ends or `cancel` is cancelled, and leaves nothing running.
    fn execute<'a>(
        &'a self,
        job: &'a Job,
        on_check: OnCheck<'a>,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Evidence>;

    /// Runs the job's commands on this process's input and output, and returns the exit code of
    /// the last one.
    fn enter<'a>(&'a self, _job: &'a Job) -> BoxFuture<'a, Result<i32, Error>> {
        Box::pin(async { Err(no_shell_error()) })
    }

    /// Imports, pulls or builds an image, and returns its id.
    fn prepare_image<'a>(&'a self, _: &'a ImageSource) -> BoxFuture<'a, Result<String, Error>> {
        Box::pin(async { Err(Error::Untested("This runtime has no images.".into())) })
    }

    /// Whether an id from [`Executor::prepare_image`] always stands for the same content.
    fn is_pinned(&self, _image: &str) -> bool {
        true
    }

    /// Starts a run. Call it before any cell is staged or executed. Returns the number of jobs
    /// that a killed run left and that this one may pick up.
    fn begin<'a>(&'a self, _: RunContext<'a>) -> BoxFuture<'a, Result<usize, Error>> {
        Box::pin(async { Ok(0) })
    }

    /// Ends a run, and removes whatever was started since [`Executor::begin`].
    fn end(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// Removes what killed runs left behind. It touches nothing of a run that is still going.
    fn clear_leftovers(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// What an executor is told at the start of a run.
pub struct RunContext<'a> {
    /// The run's output folder. An executor may record there how a later run finds its jobs.
    pub folder: Option<&'a Path>,
    /// How many cells are expected to run.
    pub cells: usize,
    /// The most jobs that may run at once.
    pub jobs: usize,
    /// Whether the run has `--resume`.
    pub resumes: bool,
    /// Judges canaries, which are checks of the machine itself. A backend that picks each cell's
    /// machine must run them.
    pub canary_judge: CanaryJudge,
}

/// Where a cell's image comes from.
pub enum ImageSource {
    /// One of this program's base images, with its name on the `os` axis.
    Base {
        name: String,
        files: RootFs,
    },
    /// An image that the engine or a registry has.
    Named(String),
    Dockerfile(PathBuf),
    /// A file in Apptainer's format.
    Sif(PathBuf),
}

/// Returns the error for a SIF file on a runtime that cannot read one.
#[cfg(unix)]
pub fn no_sif_error() -> Error {
    Error::Untested("A SIF image runs only with `--runtime apptainer`.".into())
}

/// Returns the error for `shell` on a runtime whose cells have no terminal.
pub fn no_shell_error() -> Error {
    Error::Input(
        "A shell opens only on this machine; use --runtime docker, apptainer or local.".into(),
    )
}
