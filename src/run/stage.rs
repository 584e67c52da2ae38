//! Fetches an environment and its container image, and runs a single step in it, such as the build
//! that a cell needs before its checks.

use tokio_util::sync::CancellationToken;

use super::launch::Launcher;
use super::placement;
use super::workspace::Workspace;
use crate::environment::{EnvironmentSpec, Image};
use crate::model::{Axis, Cell, Error};
use crate::probe::{ProbeSpec, Step};
use crate::runtime::{Evidence, ImageSource, Job, StagedEnvironment};
use crate::util::once::OncePerKey;

/// An environment's files, and the id of its image.
pub type Staged = (StagedEnvironment, Option<String>);

/// Stages the environments of one run, and each image only once.
pub struct Stage<'a> {
    pub workspace: &'a Workspace,
    launcher: Launcher<'a>,
    /// The id of each image, by its name on the `os` axis.
    images: OncePerKey<String, Error>,
}

/// Runs work that leaves nothing behind if it is dropped, until `stop` is cancelled.
pub async fn until<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let ended = stop.run_until_cancelled(work).await;
    ended.unwrap_or(Err(Error::interrupted()))
}

impl<'a> Stage<'a> {
    pub fn new(workspace: &'a Workspace, launcher: Launcher<'a>) -> Self {
        Self {
            workspace,
            launcher,
            images: OncePerKey::default(),
        }
    }

    /// Lets the downloads and images that have failed be tried again. `retry` is the number of the
    /// retry, counted from 1.
    pub fn forget_failures(&self, retry: u32) {
        self.workspace.fetcher.forget_failures(retry);
        self.images.forget_failures(retry);
    }

    pub async fn fetch(&self, cell: &Cell, spec: &EnvironmentSpec) -> Result<Staged, Error> {
        let Workspace {
            runtime, fetcher, ..
        } = self.workspace;
        let gpu = placement::likely_gpu(cell, runtime.hardware());
        let mut staged = runtime.stager.stage(fetcher, spec, gpu).await?;

        let os = spec
            .resolved
            .get(Axis::Os.key())
            .cloned()
            .unwrap_or_default();
        let source = match (&spec.image, staged.base_image.take()) {
            (Some(Image::Named(name)), _) => ImageSource::Named(name.clone()),
            (Some(Image::Dockerfile(path)), _) => ImageSource::Dockerfile(path.clone()),
            (Some(Image::Sif(path)), _) => ImageSource::Sif(path.clone()),
            (_, Some(files)) => ImageSource::Base {
                name: os.clone(),
                files,
            },
            (_, None) => return Ok((staged, None)),
        };
        let image = self.images.get(os, runtime.executor.prepare_image(&source));
        Ok((staged, Some(image.await?)))
    }

    /// Runs one step with these variables and without a GPU.
    pub async fn run_step(
        &self,
        cell: &Cell,
        (staged, image): &Staged,
        (step, env): (Step, Vec<(String, String)>),
        stop: &CancellationToken,
    ) -> Result<Evidence, Error> {
        let job = Job {
            name: cell.id.clone(),
            spec: ProbeSpec {
                steps: vec![step],
                env,
                ..super::launch::search_paths(&staged.environment)
            },
            root: staged.create_root(self.launcher.cache).await?,
            image: image.clone(),
            limits: self.launcher.limits,
            ..Job::default()
        };
        let launcher = Launcher {
            cancel: stop,
            ..self.launcher
        };
        let evidence = launcher.run(job).await;
        match evidence.cut_short {
            Some(error) => Err(error),
            None => Ok(evidence),
        }
    }
}
