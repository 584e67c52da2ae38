//! What `run`, `plan`, `fetch` and `shell` have in common: a matrix, its cells, a runtime and the layers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::DecimalBytes;
use tokio_util::sync::CancellationToken;

use super::arguments::{Selection, Sources};
use super::exit::Failure;
use crate::layers::{Cache, Fetcher, Lock, LockMode, Resolver};
use crate::matrix::{self, Matrix};
use crate::model::{Cell, Observer, Progress, RunnerRecord, Shard, Verdict};
use crate::runtime::{self, Beginning, Runtime};
use crate::schedule::{self, Planned, Runner, Supplies};
use crate::{digest, files, limits, system, text};

pub struct Chosen {
    pub matrix: Matrix,
    /// `None` for standard input.
    pub file: Option<PathBuf>,
    pub cells: Vec<Cell>,
    /// With a digest of the ids that it was cut from.
    shard: (Option<Shard>, String),
}

/// Resolved cells, and what they were resolved for.
pub struct Workspace {
    pub runtime: Box<dyn Runtime>,
    pub fetcher: Fetcher,
    pub plans: Vec<Planned>,
}

impl Workspace {
    pub async fn begin(&self, beginning: Beginning<'_>, observer: &Observer) -> Result<(), Failure> {
        let left = self.runtime.begin(beginning).await?;
        if left > 0 {
            observer(Progress::Message(&format!(
                "Picking up {} of the earlier run.",
                text::count(left, "Job")
            )));
        }
        Ok(())
    }

    pub async fn end(&self, observer: &Observer) {
        if let Err(fault) = self.runtime.end().await {
            observer(Progress::Warning(&format!("some of this run's Jobs may be left. {fault}")));
        }
    }
}

pub fn open_cache() -> Result<Arc<Cache>, Failure> {
    let root = Cache::default_root().ok_or_else(|| {
        Failure::machine("there is no home folder for the cache; set KNOWNGOOD_CACHE".into())
    })?;
    let cache = Cache::open(&root).map_err(|error| {
        format!("cannot use the cache {}: {error}; set KNOWNGOOD_CACHE to a writable folder", root.display())
    });
    cache.map(Arc::new).map_err(Failure::machine)
}

/// The name and content of a small file, or of standard input for `-`.
pub fn read_input(file: &Path, cure: &str) -> Result<(String, Vec<u8>), Failure> {
    let (name, read) = match file == Path::new("-") {
        true => ("standard input".into(), limits::read_small(std::io::stdin())),
        false => (file.display().to_string(), limits::read_small_file(file)),
    };
    let bytes = read.map_err(|error| Failure::input(format!("{name}: {error}; {cure}")))?;
    Ok((name, bytes))
}

impl Chosen {
    pub fn read(selection: &Selection, observer: &Observer) -> Result<Self, Failure> {
        let file = (selection.file != Path::new("-")).then(|| selection.file.clone());
        let cure = "name a matrix file with -f, write one with `knowngood init`, or test this machine with `knowngood run --here`";
        let (name, bytes) = read_input(&selection.file, cure)?;
        let matrix = Matrix::parse(&name, &bytes, &schedule::builtins())?;
        matrix.warnings.iter().for_each(|warning| observer(Progress::Warning(warning)));
        let cells = match &selection.cell {
            Some(id) => vec![matrix.cell(id)?],
            None => matrix.select(selection.profile.as_deref(), &selection.only)?,
        };
        let mut ids: Vec<&str> = cells.iter().map(|cell| cell.id.as_str()).collect();
        ids.sort_unstable();
        let shard = (selection.shard, digest::of_bytes(ids.join("\n"))[..16].to_owned());
        let cells = selection.shard.into_iter().fold(cells, matrix::shard);
        Ok(Self { matrix, file, cells, shard })
    }

    /// What `merge` needs to know of this run.
    pub fn runner_record(&self, workspace: &Workspace) -> RunnerRecord {
        let models: BTreeSet<&String> =
            workspace.runtime.hardware().gpus.iter().map(|gpu| &gpu.name).collect();
        let (shard, selection) = self.shard.clone();
        RunnerRecord {
            platform: system::platform().into(),
            gpus: models.into_iter().cloned().collect(),
            started: jiff::Timestamp::now(),
            shard,
            selection,
            lock: workspace.fetcher.lock.summary(),
        }
    }

    pub fn folder(&self) -> &Path {
        self.file.as_deref().map_or(Path::new("."), files::folder_of)
    }

    pub fn runner<'a>(
        &'a self,
        workspace: &'a Workspace,
        benches: bool,
        observer: &Observer,
        cancel: CancellationToken,
    ) -> Runner<'a> {
        Runner {
            runtime: workspace.runtime.as_ref(),
            fetcher: &workspace.fetcher,
            settings: &self.matrix.settings,
            folder: self.folder(),
            benches,
            observer: Arc::clone(observer),
            cancel,
            images: Default::default(),
            canaries: Default::default(),
            named_files: Default::default(),
            policy: Default::default(),
        }
    }

    /// Picks the runtime, resolves the cells for it, saves the lock and says how much there is to download.
    pub async fn resolve(
        &self,
        sources: &Sources,
        update: bool,
        observer: &Observer,
    ) -> Result<Workspace, Failure> {
        let mode = match (sources.locked, update) {
            (true, _) => LockMode::Frozen,
            (_, true) => LockMode::Update,
            _ => LockMode::Extend,
        };
        let lock = Lock::beside(self.file.as_deref(), mode).map_err(Failure::input)?;
        let cache = open_cache()?;
        let wishes = runtime::Wishes {
            choice: sources.runtime,
            working_folder: self.folder(),
            offline: sources.offline,
            kubernetes: sources.kubernetes.as_deref(),
        };
        let (runtime, why) = runtime::choose(&wishes, &cache).await?;
        observer(Progress::Message(&why));
        let hardware = runtime.hardware();
        observer(Progress::Message(&hardware.summary()));

        let fetcher = Fetcher::new(cache, lock, sources.offline, Arc::clone(observer));
        let resolver = Resolver {
            fetcher: &fetcher,
            settings: &self.matrix.settings,
            file: self.file.as_deref().unwrap_or(Path::new("-")),
        };
        let supplies = Supplies { hardware, host: runtime.host_os() };
        let mut plans = schedule::resolve(&resolver, self.cells.clone(), &supplies).await?;
        for retry in 1..=sources.retries {
            let faults = plans.iter().filter_map(|plan| plan.obstacle.as_ref());
            let fault = faults.filter(|_| !sources.offline).find(|it| it.verdict() == Verdict::Error);
            let Some(fault) = fault.filter(|_| fetcher.forget_failures(retry)) else { break };
            tokio::time::sleep(schedule::back_off(retry, fault, |words| observer(Progress::Message(words))))
                .await;
            plans = schedule::resolve(&resolver, self.cells.clone(), &supplies).await?;
        }
        if let Err(fault) = fetcher.lock.save() {
            observer(Progress::Warning(&format!("{fault}; the next run will resolve these layers again")));
        }
        if fetcher.lock.denied_a_build() {
            observer(Progress::Message(
                "The lock has some builds as unavailable; `knowngood fetch --update` looks for them again.",
            ));
        }
        let cells = text::count(plans.len(), "cell");
        observer(Progress::Message(&match schedule::download_size(&plans, &fetcher) {
            _ if runtime.picks_machines() => format!("{cells}; each node fetches the layers that it lacks."),
            (0, _) => format!("{cells}; nothing to download."),
            (packages, 0) => format!("{cells}; {} to download.", text::count(packages, "package")),
            (packages, bytes) => format!(
                "{cells}; {} to download in {}.",
                DecimalBytes(bytes),
                text::count(packages, "package")
            ),
        }));
        Ok(Workspace { runtime, fetcher, plans })
    }
}
