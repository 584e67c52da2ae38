//! Opens a runtime (local, Docker or Kubernetes) and resolves cells, the combinations of versions
//! to test, to exact packages for it. Every command that fetches or runs cells starts here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;

use super::cache::open_cache;
use super::here;
use super::plan::{self, PlannedCell};
use super::policy::{retry_message, retry_pauses};
use super::selection::SelectedCells;
use super::workspace_options::{Target, WorkspaceOptions};
use crate::environment::{BuiltWheels, Resolver};
use crate::host::slurm::Allocation;
use crate::judge;
use crate::matrix::Settings;
use crate::model::{Error, Observer, Progress, Verdict};
use crate::packages::{Fetcher, Lock, LockMode};
use crate::runtime::{self, RunContext, Runtime, RuntimeOptions};
use crate::util::text;

/// Planned cells, with the runtime and the fetcher that they were planned for.
pub struct Workspace {
    pub plans: Vec<PlannedCell>,
    pub(super) runtime: Runtime,
    pub(super) fetcher: Fetcher,
    pub(super) observer: Observer,
    pub(super) settings: Settings,
    pub(super) target: Target,
    /// The matrix file, or `-`.
    file: PathBuf,
}

impl Workspace {
    /// Opens the runtime, resolves the cells for it, saves the lock and reports the download's
    /// size.
    pub async fn resolve(
        selected: &SelectedCells,
        options: &WorkspaceOptions,
        observer: &Observer,
    ) -> Result<Self, Error> {
        let workspace = Box::pin(Self::open(selected, options, observer)).await?;
        workspace.report_download(&workspace.plans);
        Ok(workspace)
    }

    /// Like [`Self::resolve`], for a caller that may not need all of the packages.
    pub(super) async fn open(
        selected: &SelectedCells,
        options: &WorkspaceOptions,
        observer: &Observer,
    ) -> Result<Self, Error> {
        let lock = Lock::beside(selected.file(), options.lock_mode())?;
        for (project, releases) in &selected.releases {
            lock.add_releases(project, releases.clone());
        }
        let cache = open_cache()?;
        let runtime_options = RuntimeOptions {
            cache: &cache,
            working_folder: selected.folder(),
            offline: options.offline,
            no_gpu: options.no_gpu || options.target == Target::AnyRunner,
            settings_file: options.settings_file.as_deref(),
        };
        let runtime = options.backend.open(runtime_options).await?;
        observer(Progress::Message(&runtime.description));
        if options.target == Target::ThisRunner {
            describe_machine(&runtime, observer);
        }

        let mut workspace = Self {
            plans: Vec::new(),
            runtime,
            fetcher: Fetcher::new(cache, lock, options.offline, Arc::clone(observer)),
            observer: Arc::clone(observer),
            settings: selected.matrix.settings.clone(),
            target: options.target,
            file: selected.file().unwrap_or(Path::new("-")).to_owned(),
        };
        workspace.plans = workspace.resolve_with_retries(selected, options).await?;
        workspace.save_lock();
        if workspace.fetcher.lock.denied_a_build() {
            observer(Progress::Message(
                "The lock has some builds as unavailable; `knowngood fetch --update` looks for them again.",
            ));
        }
        Ok(workspace)
    }

    /// Plans the cells of `run --here`, which need no lock, download or container.
    pub(super) async fn for_host(
        argv: &[String],
        no_gpu: bool,
        observer: &Observer,
    ) -> Result<Self, Error> {
        let cache = open_cache()?;
        let runtime = runtime::open_host(&cache, Path::new("."), no_gpu).await?;
        describe_machine(&runtime, observer);
        let lock = Lock::beside(None, LockMode::Frozen)?;
        Ok(Self {
            plans: here::plan(argv),
            runtime,
            fetcher: Fetcher::new(cache, lock, true, Arc::clone(observer)),
            observer: Arc::clone(observer),
            settings: Settings::default(),
            target: Target::ThisRunner,
            file: "-".into(),
        })
    }

    /// Resolves the cells, and again after a pause while the network is what failed.
    async fn resolve_with_retries(
        &self,
        selected: &SelectedCells,
        options: &WorkspaceOptions,
    ) -> Result<Vec<PlannedCell>, Error> {
        let built = BuiltWheels::new();
        let resolver = self.resolver(&built);
        let machines = &self.runtime.machines;
        tracing::info!(cells = selected.cells.len(), "resolving");
        let mut plans =
            plan::resolve_all(&resolver, &selected.cells, machines, self.target).await?;

        for (pause, retry) in retry_pauses(options.retries).zip(1..) {
            let Some(error) = first_error(&plans) else {
                break;
            };
            // Retry only if a download failed. Any other error, such as a broken GPU, would only
            // come again.
            if options.offline || !self.fetcher.forget_failures(retry) {
                break;
            }
            (self.observer)(Progress::Message(&retry_message(pause, &error.to_string())));
            tokio::time::sleep(pause).await;
            plans = plan::resolve_all(&resolver, &selected.cells, machines, self.target).await?;
        }
        Ok(plans)
    }

    /// Returns the resolver of the matrix's cells, for one that has these wheels of its projects.
    pub(super) fn resolver<'a>(&'a self, built: &'a BuiltWheels) -> Resolver<'a> {
        Resolver {
            index: &self.fetcher,
            settings: &self.settings,
            file: &self.file,
            built,
        }
    }

    pub(super) fn save_lock(&self) {
        if let Err(error) = self.fetcher.lock.save() {
            (self.observer)(Progress::Warning(&format!(
                "{error}; the next run will resolve these layers again"
            )));
        }
    }

    /// Whether a cell could not be resolved because of the machine or the network.
    pub fn has_error(&self) -> bool {
        first_error(&self.plans).is_some()
    }

    /// Returns the size of what is still to be downloaded, as far as the indexes tell it.
    pub fn download_bytes(&self) -> u64 {
        self.missing_packages(&self.plans).values().sum()
    }

    /// Returns the size of each package that one of `plans` needs and the cache lacks, by digest.
    pub(super) fn missing_packages<'p>(
        &self,
        plans: impl IntoIterator<Item = &'p PlannedCell>,
    ) -> BTreeMap<&'p str, u64> {
        let packages = plans.into_iter().flat_map(PlannedCell::packages);
        let mut sizes: BTreeMap<&str, u64> = packages
            .map(|package| (&*package.sha256, package.size.unwrap_or(0)))
            .collect();
        sizes.retain(|digest, _| !self.fetcher.cache.has(digest));
        sizes
    }

    /// Says how many cells there are, and how much those `to_fetch` still need.
    pub(super) fn report_download<'p>(&self, to_fetch: impl IntoIterator<Item = &'p PlannedCell>) {
        let line = self.describe_download(&self.missing_packages(to_fetch));
        (self.observer)(Progress::Message(&line));
    }

    fn describe_download(&self, missing: &BTreeMap<&str, u64>) -> String {
        let cells = text::count(self.plans.len(), "cell");
        if !self.runtime.stager.downloads_here() {
            return format!("{cells}; each node fetches the layers that it lacks.");
        }
        let packages = text::count(missing.len(), "package");
        match missing.values().sum() {
            _ if missing.is_empty() => format!("{cells}; nothing to download."),
            0 => format!("{cells}; {packages} to download."),
            bytes => format!(
                "{cells}; {:.2} to download in {packages}.",
                ByteSize(bytes).display().si()
            ),
        }
    }

    /// Starts the runtime's part of a run. Call it before any cell is fetched, and [`Self::end`]
    /// after.
    pub(super) async fn begin(
        &self,
        output_folder: Option<&Path>,
        cells: usize,
        jobs: usize,
        resumes: bool,
    ) -> Result<(), Error> {
        let context = RunContext {
            folder: output_folder,
            cells,
            jobs,
            resumes,
            canary_judge: judge::canary_fault,
        };
        let left = self.runtime.executor.begin(context).await?;
        if left > 0 {
            let jobs = text::count(left, "Job");
            (self.observer)(Progress::Message(&format!(
                "Picking up {jobs} of the earlier run."
            )));
        }
        Ok(())
    }

    /// Has the runtime remove what it started since [`Self::begin`].
    pub(super) async fn end(&self) {
        if let Err(error) = self.runtime.executor.end().await {
            (self.observer)(Progress::Warning(&format!(
                "some of this run's Jobs may be left. {error}"
            )));
        }
    }
}

fn describe_machine(runtime: &Runtime, observer: &Observer) {
    if let Some(allocation) = Allocation::current() {
        observer(Progress::Message(&allocation.to_string()));
    }
    observer(Progress::Message(&runtime.hardware().summary()));
}

/// Returns the first error of the machine or the network, as opposed to one about a cell's
/// packages.
fn first_error(plans: &[PlannedCell]) -> Option<&Error> {
    let mut errors = plans.iter().filter_map(|plan| plan.error.as_ref());
    errors.find(|error| error.verdict() == Verdict::Error)
}
