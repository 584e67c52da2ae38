//! One cell's way from its recipe to its result.

use std::path::{Component, Path};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Next;
use super::placement::{self, Placement};
use super::plan::Planned;
use super::steps::Equipment;
use crate::judge::{self, Observed};
use crate::layers::{Blueprint, Fetcher, Image, SYSTEM_STRAY_FOLDER, blocking};
use crate::matrix::{Settings, template};
use crate::model::{
    AXES, CellResult, CheckKind, CheckReport, Coordinates, DriverMode, Gpu, Library, LibraryName, Observer,
    Obstacle, Progress, Version,
};
use crate::once::OncePerKey;
use crate::probe::{Action, Spec, Step};
use crate::runtime::{Evidence, ImageSource, Job, Runtime};
use crate::{digest, rules};

pub struct Runner<'a> {
    pub runtime: &'a dyn Runtime,
    pub fetcher: &'a Fetcher,
    pub settings: &'a Settings,
    /// The matrix's folder.
    pub folder: &'a Path,
    pub benches: bool,
    pub observer: Observer,
    pub cancel: CancellationToken,
    pub images: OncePerKey<String>,
    pub canaries: OncePerKey<()>,
}

pub struct Outcome {
    pub result: CellResult,
    pub reports: Vec<CheckReport>,
}

/// A cell whose layers and image are there.
pub struct Ready {
    blueprint: Arc<Blueprint>,
    image: Option<String>,
    pub placement: Placement,
}

/// Brings a cell's layers into the cache and its image into the engine.
pub async fn fetch(
    plan: &Planned,
    fetcher: &Fetcher,
    runtime: &dyn Runtime,
    images: &OncePerKey<String>,
) -> Result<(Blueprint, Option<String>), Obstacle> {
    plan.obstacle.clone().map_or(Ok(()), Err)?;
    let (blueprint, base) = fetcher.provide(&plan.recipe).await?;
    let os = plan.recipe.resolved.get("os").cloned().unwrap_or_default();
    let source = match (&plan.recipe.image, base) {
        (Some(Image::Named(name)), _) => ImageSource::Named(name.clone()),
        (Some(Image::Dockerfile(path)), _) => ImageSource::Dockerfile(path.clone()),
        (_, Some(files)) => ImageSource::Base { name: os.clone(), files },
        (_, None) => return Ok((blueprint, None)),
    };
    let image = images.get(os, runtime.prepare(&source)).await?;
    Ok((blueprint, Some(image)))
}

fn interrupted() -> Obstacle {
    Obstacle::Untested("The run was interrupted.".into())
}

impl Runner<'_> {
    pub(super) async fn prepare(&self, plan: &Planned) -> Result<Box<Ready>, Obstacle> {
        plan.obstacle.clone().map_or(Ok(()), Err)?;
        let prepare = async {
            let (blueprint, image) = fetch(plan, self.fetcher, self.runtime, &self.images).await?;
            let placement = placement::place(&plan.cell, self.runtime.hardware(), blueprint.driver.as_ref())?;
            Ok(Box::new(Ready { blueprint: Arc::new(blueprint), image, placement }))
        };
        self.cancel.run_until_cancelled(prepare).await.unwrap_or_else(|| Err(interrupted()))
    }

    /// The outcome of a cell that ran no check.
    pub(super) fn stopped(&self, plan: &Planned, obstacle: &Obstacle) -> Outcome {
        let mut result = CellResult::without_checks(
            &plan.cell,
            self.runtime.name(),
            obstacle.verdict(),
            obstacle.to_string(),
            Timestamp::now(),
        );
        result.resolved = in_order(&plan.recipe.resolved);
        result.prediction = rules::predict(&plan.cell, &result.resolved);
        Outcome { result, reports: Vec::new() }
    }

    pub(super) async fn execute(&self, plan: &Planned, mut ready: Box<Ready>, gpu: Option<usize>) -> Next {
        let (cell, hardware) = (&plan.cell, self.runtime.hardware());
        let gpu = gpu.map(|index| &hardware.gpus[index]);
        let (started, mode) = (Instant::now(), ready.placement.mode);
        let mut result = self.stopped(plan, &interrupted()).result;
        let driver = ready
            .blueprint
            .driver
            .as_ref()
            .map(|layer| &layer.version)
            .or(hardware.driver.as_ref().filter(|_| gpu.is_some()));
        result.resolved.extend(driver.map(|version| ("driver".to_owned(), version.to_string())));
        result.resolved.extend(gpu.map(|gpu| ("gpu".to_owned(), gpu.architecture())));
        result.resolved = in_order(&result.resolved);
        (result.gpu, result.driver_mode) = (gpu.map(|gpu| gpu.name.clone()), mode);
        result.prediction = rules::predict(cell, &result.resolved);
        result.notes.extend(ready.placement.note.clone());
        if cell.written("driver").is_some() && !cell.has_stack() {
            result.notes.push(
                "Not used: a cell with no CUDA, cuDNN or framework is given no `driver` of its own.".into(),
            );
            result.unused.push("driver".into());
        }

        let evidence = self.launch(plan, &ready, gpu, &mut result).await.unwrap_or_else(Evidence::from);
        if let Some(status) = judge::refused_supplied_driver(&evidence.reports)
            .filter(|_| mode == Some(DriverMode::ForwardCompat))
        {
            let why = format!(
                "This runner refused the newer user-mode driver ({}), so it cannot use the GPU.",
                status.name
            );
            return match placement::load_only(cell, Some(why)) {
                Ok(placement) => {
                    ready.placement = placement;
                    Next::Again(ready)
                }
                Err(obstacle) => Next::Done(Box::new(self.stopped(plan, &obstacle))),
            };
        }
        let observed = Observed {
            reports: &evidence.reports,
            cut_short: evidence.cut_short.as_ref(),
            stock: &ready.blueprint.stock,
            gpu,
            driver_mode: mode,
            host_driver: driver.filter(|_| ready.blueprint.driver.is_none()),
            framework: cell.framework().and_then(|pick| rules::framework(&pick.name)),
            build: plan.recipe.build,
        };
        judge::judge(&observed, &mut result);
        judge::apply_expectations(&self.settings.expectations, cell, &mut result);
        result.seconds = started.elapsed().as_millis() as f64 / 1000.0;
        Next::Done(Box::new(Outcome { result, reports: evidence.reports }))
    }

    async fn launch(
        &self,
        plan: &Planned,
        ready: &Ready,
        gpu: Option<&Gpu>,
        result: &mut CellResult,
    ) -> Result<Evidence, Obstacle> {
        if self.cancel.is_cancelled() {
            return Err(interrupted());
        }
        let key = format!("{:?} {:?}", ready.image, gpu.map(|gpu| &gpu.uuid));
        self.canaries.get(key, self.canary(ready, gpu)).await?;
        let mut values = plan.cell.axes();
        values.extend(result.resolved.clone());
        let spec = self.spec(plan, ready, gpu, &values)?;
        result.inputs = Some(self.inputs_digest(ready, &spec));
        self.run_job(&plan.cell.id, Arc::clone(&ready.blueprint), spec, ready, gpu).await
    }

    async fn run_job(
        &self,
        name: &str,
        blueprint: Arc<Blueprint>,
        spec: Spec,
        ready: &Ready,
        gpu: Option<&Gpu>,
    ) -> Result<Evidence, Obstacle> {
        let scratch = self.fetcher.cache.scratch().map_err(Obstacle::while_trying("write to the cache"))?;
        let root = scratch.path().join("cell");
        let system_stray = blueprint.has_system_stray.then(|| root.join(SYSTEM_STRAY_FOLDER));
        let target = root.clone();
        blocking(move || blueprint.write(&target).map_err(Obstacle::while_trying("link the cell's files")))
            .await?;
        let job = Job {
            name: name.to_owned(),
            spec,
            root,
            system_stray,
            image: ready.image.clone(),
            gpu: gpu.cloned(),
            limits: self.settings.limits,
        };
        let observer = &self.observer;
        let on_check = |check: &str| observer(Progress::Checking { cell: name, check });
        let evidence = self.runtime.execute(&job, &on_check, &self.cancel).await;
        observer(Progress::Idle { cell: name });
        // What cannot be removed now, the next run sweeps up.
        let _ = tokio::task::spawn_blocking(move || scratch.close()).await;
        Ok(evidence)
    }

    /// Runs a cell with no stack, so that a broken mount or GPU is the runner's fault and no stack's.
    async fn canary(&self, ready: &Ready, gpu: Option<&Gpu>) -> Result<(), Obstacle> {
        let (blueprint, marker) = Blueprint::with_marker();
        let files = Step::load(
            "files",
            CheckKind::Load,
            Action::Canary { readable: vec![marker], writable: Vec::new() },
        );
        let steps = [files].into_iter().chain(gpu.map(|_| Step::load_check(Library::Driver.key()))).collect();
        let spec =
            Spec { steps, libraries: [(Library::Driver, HOST_DRIVER.to_owned())].into(), ..Spec::default() };
        let evidence = self.run_job("canary", Arc::new(blueprint), spec, ready, gpu).await?;
        let fault = match evidence.cut_short {
            Some(Obstacle::Machine(why)) => Some(why),
            Some(other) => return Err(other),
            None => judge::canary_fault(&evidence.reports, gpu),
        };
        fault.map_or(Ok(()), |why| {
            Err(Obstacle::Machine(format!("This runner failed its canary, so no stack is to blame: {why}")))
        })
    }

    fn spec(
        &self,
        plan: &Planned,
        ready: &Ready,
        gpu: Option<&Gpu>,
        values: &Coordinates,
    ) -> Result<Spec, Obstacle> {
        let (cell, blueprint, settings) = (&plan.cell, &ready.blueprint, self.settings);
        let mut libraries = blueprint.libraries.clone();
        if gpu.is_some() && cell.has_stack() {
            libraries.entry(Library::Driver).or_insert(HOST_DRIVER.into());
        }
        // A user's own layer has a name instead of a version, but its files are numbered.
        let version = |axis, library: Library| {
            let numbered =
                blueprint.stock.asked(library.key()).find_map(|file| LibraryName::of(&file.path)?.suffix);
            values.get(axis).and_then(|text: &String| text.parse::<Version>().ok()).or(numbered)
        };
        let (cuda, cudnn) = (version("cuda", Library::Cudart), version("cudnn", Library::Cudnn));
        let is_cold = gpu.is_some_and(|gpu| rules::may_need_ptx(cuda.as_ref(), cudnn.as_ref(), gpu));
        let equipment = Equipment {
            libraries: &libraries,
            cudnn_parts: &blueprint.cudnn_parts,
            framework: cell
                .framework()
                .and_then(|pick| rules::framework(&pick.name))
                .map(|framework| (framework, "python")),
            has_gpu: gpu.is_some(),
            warm_up: is_cold.then_some(settings.limits.warm_up),
        };
        let fill = |text: &str| template::fill(text, &settings.vars, values);
        let steps = equipment.steps(&cell.workloads, |word| {
            fill(word).map_err(|name| {
                Obstacle::Machine(format!(
                    "A command uses {{{name}}}, and this cell has no {name}. Give that workload a `where`."
                ))
            })
        })?;
        let own =
            values.iter().map(|(key, value)| (format!("KNOWNGOOD_{}", key.to_uppercase()), value.clone()));
        // Like a package, a variable that names something which this cell lacks is not for this cell.
        let env = own
            .chain(settings.env.iter().filter_map(|(name, value)| Some((name.clone(), fill(value).ok()?))))
            .collect();
        Ok(Spec {
            steps,
            libraries,
            benches: self.benches,
            env,
            program_path: blueprint.programs.iter().map(Into::into).collect(),
            library_path: blueprint.library_path.iter().map(Into::into).collect(),
            sealed: blueprint.sealed.iter().map(|(path, sha256)| (path.into(), sha256.clone())).collect(),
            ..Spec::default()
        })
    }

    /// Covers the files of the matrix's folder that a command names, though not what those read in turn.
    fn inputs_digest(&self, ready: &Ready, spec: &Spec) -> String {
        let commands = spec.steps.iter().filter_map(|step| {
            if let Action::Command { words, .. } = &step.action { Some(words) } else { None }
        });
        let words =
            commands.flatten().flat_map(|word| [word.as_str()].into_iter().chain(word.split_whitespace()));
        let inside = words.filter(|word| {
            Path::new(word).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        });
        let files: Vec<String> = inside
            .map(|word| self.folder.join(word))
            .filter(|path| path.is_file())
            .filter_map(|path| digest::of_file(&path).ok())
            .collect();
        let inputs = (
            env!("CARGO_PKG_VERSION"),
            &ready.blueprint.layer_digests,
            &ready.image,
            &spec.steps,
            &spec.env,
            &spec.sealed,
            files,
        );
        digest::of_bytes(serde_json::json!(inputs).to_string())
    }
}

/// The name by which a cell finds the runner's driver.
const HOST_DRIVER: &str = "libcuda.so.1";

/// Axes in the order of an id, then vars.
pub fn in_order(values: &Coordinates) -> Coordinates {
    let mut values = values.clone();
    values.sort_by_cached_key(|key, _| AXES.iter().position(|axis| axis == key).unwrap_or(AXES.len()));
    values
}
