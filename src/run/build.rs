//! Builds the user's projects into wheels, each in a job with the isolation of its cell (one
//! combination of versions to test). The cache keeps every wheel, so a project of plain Python is
//! built once, and any other once for each environment.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::stage::{Stage, Staged, until};
use crate::environment::{BuiltWheels, EnvironmentSpec, ProjectSource};
use crate::model::{Artifact, Cell, CheckKind, Error, Resources};
use crate::packages::{Layer, blocking};
use crate::probe::{Action, Step};
use crate::runtime::Evidence;
use crate::util::{digest, text};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// What CUDA code is compiled for on a runner without a GPU. Every CUDA from 11 on knows it.
const DEFAULT_ARCHITECTURE: &str = "8.0";
/// The file in which a build asks for further requirements, in place of making a wheel.
const FURTHER_REQUIREMENTS: &str = "dist/requires.json";

/// Builds the projects of one run. One build runs at a time, since each may use every processor.
#[derive(Default)]
pub struct Builder {
    turn: Mutex<()>,
}

/// What became of a cell's builds.
#[derive(Default)]
pub struct Builds {
    pub wheels: BuiltWheels,
    /// The evidence of the build that failed.
    pub failure: Option<Evidence>,
    pub notes: Vec<String>,
}

/// The build of one project for one cell.
struct Build<'a> {
    stage: &'a Stage<'a>,
    cell: &'a Cell,
    cell_spec: &'a EnvironmentSpec,
    source: &'a ProjectSource,
    stop: &'a CancellationToken,
}

impl Builder {
    /// Builds each project that a cell lacks, until one fails.
    pub async fn build_all(
        &self,
        stage: &Stage<'_>,
        cell: &Cell,
        cell_spec: &EnvironmentSpec,
        stop: &CancellationToken,
    ) -> Result<Builds, Error> {
        let mut builds = Builds::default();
        for source in &cell_spec.unbuilt {
            let build = Build {
                stage,
                cell,
                cell_spec,
                source,
                stop,
            };
            match Box::pin(build.run(&self.turn, &mut builds.notes)).await? {
                Ok(wheel) => builds.wheels.insert(source.tree.id(), wheel),
                Err(evidence) => {
                    builds.failure = Some(evidence);
                    break;
                }
            };
        }
        Ok(builds)
    }
}

impl Build<'_> {
    /// Returns the wheel, or the evidence of a build that failed.
    async fn run(
        &self,
        turn: &Mutex<()>,
        notes: &mut Vec<String>,
    ) -> Result<Result<PathBuf, Evidence>, Error> {
        let workspace = self.stage.workspace;
        let name = &self.source.name;
        // The cache also keeps what the backend asked for, so that a second run starts no job.
        let mut more: Vec<String> = Vec::new();
        loop {
            let built = BuiltWheels::new();
            let resolver = workspace.resolver(&built);
            let resolving = resolver.for_build(self.cell, self.cell_spec, self.source, &more);
            let spec = until(self.stop, resolving).await?;
            let lacks_nvcc = self.source.has_cuda_code()
                && !spec.has_nvcc()
                && workspace.settings.build.tools.is_none();

            let staged = until(self.stop, self.stage.fetch(self.cell, &spec)).await?;
            let _turn = until(self.stop, async { Ok(turn.lock().await) }).await?;
            let file = match self.find_or_make(&staged, &more).await? {
                Ok(file) => file,
                Err(_) if lacks_nvcc && self.cell.has_stack() => {
                    return Err(Error::Untested(format!(
                        "{name} has CUDA sources and did not build, and nvcc is packaged only for a released CUDA from 12.0 on. Use an `os` that has it, with `build: {{ tools: [] }}`."
                    )));
                }
                Err(evidence) => return Ok(Err(evidence)),
            };
            if file.extension().is_some_and(|ending| ending == "whl") {
                if lacks_nvcc {
                    notes.push(format!(
                        "{name} has CUDA sources, and its build was given no nvcc."
                    ));
                }
                return Ok(Ok(file));
            }

            let wanted = std::fs::read(file).map_err(Error::while_trying("read from the cache"))?;
            let wanted: Vec<String> = serde_json::from_slice(&wanted).map_err(
                Error::while_trying(format!("read the build requirements of {name}")),
            )?;
            if wanted.iter().all(|requirement| more.contains(requirement)) || more.len() > 100 {
                return Err(Error::Machine(format!(
                    "The backend of {name} keeps asking for build requirements."
                )));
            }
            more.extend(wanted);
        }
    }

    /// Returns the file that a build in this environment makes.
    async fn find_or_make(
        &self,
        staged: &Staged,
        provided: &[String],
    ) -> Result<Result<PathBuf, Evidence>, Error> {
        let workspace = self.stage.workspace;
        let cache = Arc::clone(&workspace.fetcher.cache);
        let own_env = self.matrix_variables();
        let env = [self.cuda_variables(), own_env.clone()].concat();
        let common = json!([
            env!("CARGO_PKG_VERSION"),
            self.source.tree.id(),
            provided,
            own_env,
            workspace.settings.build.network
        ]);
        let for_all = digest::of_bytes(common.to_string());
        let for_stack = json!([common, env, staged.0.environment.layer_digests, staged.1]);
        let for_stack = digest::of_bytes(for_stack.to_string());
        if let Some(layer) = cache.get(&for_stack).or_else(|| cache.get(&for_all)) {
            return only_file(&layer).map(Ok);
        }

        let step = (self.step(provided), env);
        let mut evidence = self
            .stage
            .run_step(self.cell, staged, step, self.stop)
            .await?;
        let report = evidence.reports.first_mut();
        let made = report
            .filter(|it| it.exited_as_expected())
            .map(|it| it.artifacts.pop());
        let Some(made) = made else {
            evidence
                .reports
                .iter_mut()
                .for_each(|it| it.artifacts.clear());
            return Ok(Err(evidence));
        };
        let Some(Artifact { path, content }) = made else {
            let name = &self.source.name;
            return Err(Error::Machine(format!(
                "The wheel of {name} could not be taken out of its cell; it may be too large."
            )));
        };

        let is_plain = path.ends_with("-none-any.whl") && !self.source.has_native_code();
        let digest = if is_plain { for_all } else { for_stack };
        let layer = blocking(move || {
            let name = text::file_name(&path);
            let write = |folder: &std::path::Path| std::fs::write(folder.join(name), content);
            cache
                .get_or_add(&digest, name, write)
                .map_err(Error::while_trying("write to the cache"))
        });
        only_file(&layer.await?).map(Ok)
    }

    fn step(&self, provided: &[String]) -> Step {
        let settings = &self.stage.workspace.settings.build;
        let ProjectSource {
            name,
            tree,
            project,
        } = self.source;
        let task = json!({
            "subfolder": tree.subfolder,
            "backend": project.backend(),
            "backend_path": project.backend_path(),
            "provided": provided,
        });
        Step {
            name: format!("build {name}"),
            kind: CheckKind::Build,
            timeout: settings.timeout.unwrap_or(DEFAULT_TIMEOUT),
            is_timed: false,
            action: Action::Command {
                argv: ["python", "-m", "knowngood_build", &task.to_string()]
                    .map(String::from)
                    .into(),
                expect_output: None,
                is_setup: false,
                gpus: Vec::new(),
                resources: Resources {
                    network: settings.network,
                    artifacts: vec!["dist/*.whl".into(), FURTHER_REQUIREMENTS.into()],
                    ..Resources::default()
                },
            },
        }
    }

    /// Returns the matrix's `env`.
    fn matrix_variables(&self) -> Vec<(String, String)> {
        let mut values = self.cell.axes();
        values.extend(self.cell_spec.resolved.clone());
        self.stage.workspace.settings.variables(&values)
    }

    /// Returns the variables that have CUDA code compiled for the runner's GPUs, although the build
    /// sees none.
    fn cuda_variables(&self) -> Vec<(String, String)> {
        if !self.source.has_cuda_code() || !self.cell.has_stack() {
            return Vec::new();
        }
        let hardware = self.stage.workspace.runtime.hardware();
        let gpus = super::placement::possible_gpus(self.cell, hardware);
        let mut list: BTreeSet<String> = gpus.map(|gpu| gpu.capability.to_string()).collect();
        if list.is_empty() {
            list.insert(DEFAULT_ARCHITECTURE.into());
        }
        let list = Vec::from_iter(list).join(";");
        vec![
            ("FORCE_CUDA".into(), "1".into()),
            ("CUDAARCHS".into(), list.replace('.', "")),
            ("TORCH_CUDA_ARCH_LIST".into(), list),
        ]
    }
}

fn only_file(layer: &Layer) -> Result<PathBuf, Error> {
    let name = layer.manifest.files.keys().next();
    let path = name.map(|name| layer.root.join(name));
    path.ok_or_else(|| Error::Machine("The cache has lost a wheel that was built.".into()))
}
