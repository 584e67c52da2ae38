//! Turns a ready cell into a job for the runtime, behind a canary.

use std::path::{Component, Path};
use std::sync::Arc;

use super::cell::{Ready, Runner};
use super::plan::Planned;
use super::steps::Equipment;
use crate::judge;
use crate::layers::{Blueprint, SYSTEM_STRAY_FOLDER, blocking};
use crate::matrix::template;
use crate::model::{
    CellResult, CheckKind, Coordinates, Gpu, HOST_DRIVER, Library, LibraryName, Obstacle, Progress, Version,
};
use crate::probe::{Action, Spec, Step};
use crate::runtime::{Evidence, Job};
use crate::{digest, rules};

impl Runner<'_> {
    pub(super) async fn launch(
        &self,
        plan: &Planned,
        ready: &Ready,
        gpu: Option<&Gpu>,
        result: &mut CellResult,
    ) -> Result<Evidence, Obstacle> {
        if self.cancel.is_cancelled() {
            return Err(Obstacle::interrupted());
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
