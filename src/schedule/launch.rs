//! Turns a ready cell into a job for the runtime, behind a canary.

use std::path::{Component, Path};
use std::sync::Arc;

use tempfile::TempDir;

use super::cell::{Ready, Runner};
use super::plan::Planned;
use super::steps::Equipment;
use crate::judge;
use crate::layers::{Blueprint, SYSTEM_STRAY_FOLDER, blocking};
use crate::matrix::template;
use crate::model::{
    CellResult, CheckKind, Coordinates, Gpu, HOST_DRIVER, Library, LibraryName, Obstacle, Progress, Version,
    Workload,
};
use crate::probe::{Action, Adapter, Spec, Step, WORKLOADS};
use crate::runtime::{Evidence, Job};
use crate::{digest, rules};

impl Runner<'_> {
    pub(super) async fn launch(
        &self,
        plan: &Planned,
        ready: &Ready,
        gpus: &[Gpu],
        result: &mut CellResult,
    ) -> Result<Evidence, Obstacle> {
        if self.cancel.is_cancelled() {
            return Err(Obstacle::interrupted());
        }
        for gpu in gpus.iter().map(Some).chain(gpus.is_empty().then_some(None)) {
            let key = format!("{:?} {:?}", ready.image, gpu.map(|gpu| &gpu.uuid));
            self.canaries.get(key, self.canary(plan, ready, gpu)).await?;
        }
        let spec = self.spec(plan, ready, gpus, &result.resolved, &plan.cell.workloads)?;
        result.inputs = Some(self.inputs_digest(ready, &spec));
        let (job, tree) = self.job(plan, Arc::clone(&ready.blueprint), spec, ready, gpus).await?;
        Ok(self.run_job(&job, tree).await)
    }

    /// With the folder that holds the cell's files.
    pub(super) async fn job(
        &self,
        plan: &Planned,
        blueprint: Arc<Blueprint>,
        spec: Spec,
        ready: &Ready,
        gpus: &[Gpu],
    ) -> Result<(Job, TempDir), Obstacle> {
        let scratch = self.fetcher.cache.scratch().map_err(Obstacle::while_trying("write to the cache"))?;
        let root = scratch.path().join("cell");
        let system_stray = blueprint.has_system_stray.then(|| root.join(SYSTEM_STRAY_FOLDER));
        let target = root.clone();
        blocking(move || blueprint.write(&target).map_err(Obstacle::while_trying("link the cell's files")))
            .await?;
        let needs = plan.cell.commands().filter_map(|command| command.memory_bytes);
        let job = Job {
            name: plan.cell.id.clone(),
            spec,
            root,
            system_stray,
            image: ready.image.clone(),
            gpu: gpus.first().cloned(),
            more_gpus: gpus.iter().skip(1).cloned().collect(),
            limits: self.settings.limits,
            needed_memory_bytes: needs
                .filter(|bytes| self.runtime.memory_bytes().is_none_or(|own| *bytes <= own))
                .max(),
        };
        Ok((job, scratch))
    }

    async fn run_job(&self, job: &Job, tree: TempDir) -> Evidence {
        let (observer, cell) = (&self.observer, job.name.as_str());
        let on_check = |check: &str| observer(Progress::Checking { cell, check });
        let evidence = self.runtime.execute(job, &on_check, &self.cancel).await;
        observer(Progress::Idle { cell });
        // What cannot be removed now, the next run sweeps up.
        let _ = tokio::task::spawn_blocking(move || tree.close()).await;
        evidence
    }

    /// Runs a cell with no stack, so that a broken mount or GPU is the runner's fault and no stack's.
    async fn canary(&self, plan: &Planned, ready: &Ready, gpu: Option<&Gpu>) -> Result<(), Obstacle> {
        let (blueprint, marker) = Blueprint::with_marker();
        let files = Step::load(
            "files",
            CheckKind::Load,
            Action::Canary { readable: vec![marker], writable: Vec::new() },
        );
        let steps = [files].into_iter().chain(gpu.map(|_| Step::load_check(Library::Driver.key()))).collect();
        let spec =
            Spec { steps, libraries: [(Library::Driver, HOST_DRIVER.to_owned())].into(), ..Spec::default() };
        let gpus = gpu.map(std::slice::from_ref).unwrap_or_default();
        let (job, tree) = self.job(plan, Arc::new(blueprint), spec, ready, gpus).await?;
        let evidence = self.run_job(&Job { name: "canary".into(), ..job }, tree).await;
        let fault = match evidence.cut_short {
            Some(Obstacle::Machine(why)) => Some(why),
            Some(other) => return Err(other),
            None => judge::canary_fault(&evidence.reports, gpu),
        };
        fault.map_or(Ok(()), |why| {
            Err(Obstacle::Machine(format!("This runner failed its canary, so no stack is to blame: {why}")))
        })
    }

    pub(super) fn spec(
        &self,
        plan: &Planned,
        ready: &Ready,
        gpus: &[Gpu],
        resolved: &Coordinates,
        workloads: &[Arc<Workload>],
    ) -> Result<Spec, Obstacle> {
        let (cell, blueprint, settings, gpu) = (&plan.cell, &ready.blueprint, self.settings, gpus.first());
        let values = &cell.axes().into_iter().chain(resolved.clone()).collect::<Coordinates>();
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
            framework: cell.description().map(|framework| (framework, "python")),
            gpus,
            memory_bytes: self.runtime.memory_bytes(),
            warm_up: is_cold.then_some(settings.limits.warm_up),
        };
        let fill = |text: &str| template::fill(text, &settings.vars, values);
        // A framework may carry its CUDA and cuDNN inside, or use no cuDNN, and the cell then has none to call.
        let is_absent = |library: &Library| {
            let axis = if *library == Library::Cudnn { "cudnn" } else { "cuda" };
            blueprint.stock.files.iter().all(|file| file.axis != axis)
        };
        let applies = |workload: &&Arc<Workload>| {
            let native = WORKLOADS.iter().find(|native| workload.is_implied && native.name == workload.name);
            native.is_none_or(|native| !native.needs.iter().any(is_absent))
        };
        let workloads: Vec<Arc<Workload>> = workloads.iter().filter(applies).cloned().collect();
        let steps = equipment.steps(&workloads, |word| {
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
            program_path: blueprint.program_path.iter().map(Into::into).collect(),
            places: blueprint.places.iter().map(|(name, path)| ((*name).into(), path.into())).collect(),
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
        let scripts = spec.steps.iter().filter_map(|step| match &step.action {
            Action::Script { adapter: Adapter::Users(path), operation: None, .. } => Some(path.as_path()),
            _ => None,
        });
        let files: Vec<String> = inside
            .map(Path::new)
            .chain(scripts)
            .map(|path| self.folder.join(path))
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
