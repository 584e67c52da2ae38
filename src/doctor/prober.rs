//! Really loads the libraries of a subject (the program, framework, Python or machine that `doctor`
//! examines), and imports frameworks. The work is done by the probe, the helper process that also
//! starts the checks of `knowngood run`, so a library that crashes cannot take `doctor` with it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::confirm;
use super::load_plan::{self, Round};
use super::subject::Subject;
use crate::host::inventory::{self, Inventory};
use crate::host::loader::LibraryCopy;
use crate::host::python::Python;
use crate::model::{CheckReport, Error, Fact, Framework, Hardware, Library, Platform};
use crate::packages::Cache;
use crate::probe::{PROGRAM_FOLDER, ProbeSpec, Step, StepBuilder};
use crate::runtime::{self, Job, Runtime};

/// The environment variable that says which GPUs a program may use.
pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";
/// The environment variable that names libraries for glibc to load before any other.
pub const PRELOAD: &str = "LD_PRELOAD";

/// Runs the probe on this machine, in the user's environment.
pub struct Prober {
    runtime: Runtime,
    /// Stands in for the user's cache, which is left alone.
    scratch: TempDir,
}

impl Prober {
    /// Creates a prober, and looks for the machine's GPUs.
    pub async fn start() -> Result<Self, Error> {
        let action = "create a temporary folder";
        let scratch = tempfile::tempdir().map_err(Error::while_trying(action))?;
        let cache = Cache::open(scratch.path()).map_err(Error::while_trying(action))?;
        // `false` is `no_gpu`: the GPUs are wanted.
        let runtime = runtime::open_host(&Arc::new(cache), Path::new("."), false).await?;
        Ok(Self { runtime, scratch })
    }

    pub fn hardware(&self) -> &Hardware {
        self.runtime.hardware()
    }

    /// Imports a framework, and returns the report of that check.
    pub async fn import(
        &self,
        framework: &Framework,
        python: &Python,
    ) -> Result<Option<CheckReport>, Error> {
        let mut spec = ProbeSpec {
            steps: load_steps(&BTreeMap::new(), &[], Some((framework, &python.executable))),
            env: vec![("PYTHONDONTWRITEBYTECODE".into(), "1".into())],
            ..ProbeSpec::default()
        };
        // Old frameworks raise on a driver without a device, unless they are told that there is
        // none.
        if self.hardware().gpus.is_empty() {
            spec.env.push((VISIBLE_DEVICES.into(), String::new()));
        }
        Ok(self.run(spec).await?.pop())
    }

    /// Whether the driver shows a GPU once the user's `CUDA_VISIBLE_DEVICES` is overridden.
    pub async fn sees_first_gpu(&self) -> Result<bool, Error> {
        let mut spec = load_check(Library::Driver, Platform::HOST.driver_library());
        spec.env.push((VISIBLE_DEVICES.into(), "0".into()));
        let reports = self.run(spec).await?;
        let mut facts = reports.iter().flat_map(|report| &report.facts);
        Ok(facts.any(|fact| matches!(fact, Fact::Visible { .. })))
    }

    /// Runs the load checks on the libraries that a subject gets, and corrects its predictions.
    /// Returns the reports of each [`Round`].
    pub async fn check(
        &self,
        subject: &mut Subject,
        inventory: &mut Inventory,
    ) -> Result<Vec<Vec<CheckReport>>, Error> {
        let action = "link the program's libraries";
        let links = tempfile::tempdir_in(&self.scratch).map_err(Error::while_trying(action))?;
        let library_path = load_plan::library_path(subject, inventory, links.path())
            .map_err(Error::while_trying(action))?;
        let mut env = Vec::new();
        if Platform::HOST.is_windows()
            && let Some(folder) = subject.executable.as_deref().and_then(Path::parent)
        {
            env.push((PROGRAM_FOLDER.into(), folder.display().to_string()));
        }

        let mut rounds = Vec::new();
        while let Some(round) = Round::plan(subject, inventory, rounds.len()) {
            tracing::debug!("loading {:?}", round.libraries);
            let spec = ProbeSpec {
                steps: load_steps(&round.libraries, &round.cudnn_parts, None),
                libraries: round.libraries.clone(),
                library_path: library_path.clone(),
                env: env.clone(),
                ..ProbeSpec::default()
            };
            let reports = self.run(spec).await?;
            let mut mapped = mapped_paths(&reports);
            mapped.retain(|path| round.searches_for(path));
            confirm::predictions(subject, &mapped, inventory);
            learn_versions(&reports, inventory);
            rounds.push(reports);
        }
        subject.were_cudnn_parts_checked = true;

        // Load each other copy alone to learn its version. A preloaded copy would answer in its
        // place, so `LD_PRELOAD` is cleared.
        for (library, copy) in unloaded_copies_without_version(subject, inventory) {
            let mut spec = load_check(library, &copy.path.to_string_lossy());
            spec.library_path
                .extend(copy.path.parent().map(Path::to_owned));
            spec.env.push((PRELOAD.into(), String::new()));
            learn_versions(&self.run(spec).await?, inventory);
        }
        Ok(rounds)
    }

    async fn run(&self, mut spec: ProbeSpec) -> Result<Vec<CheckReport>, Error> {
        spec.skips_digests = true;
        let job = Job {
            spec,
            root: "/".into(),
            ..Job::default()
        };
        let mut evidence = self
            .runtime
            .execute(&job, &|_| {}, &CancellationToken::new())
            .await;
        if let Some(error) = evidence.cut_short {
            return Err(error);
        }
        for report in &mut evidence.reports {
            for file in &mut report.mapped {
                if let Some(release) = inventory::release_in_file(Path::new(&file.path)) {
                    file.release = Some(release);
                }
            }
        }
        Ok(evidence.reports)
    }
}

/// Returns the path of each file that the checks mapped, once.
pub fn mapped_paths(reports: &[CheckReport]) -> Vec<PathBuf> {
    let paths: IndexSet<PathBuf> = reports
        .iter()
        .flat_map(|report| &report.mapped)
        .map(|file| PathBuf::from(&file.path))
        .collect();
    paths.into_iter().collect()
}

/// Returns the spec that opens one library by this name or path, and does nothing else.
fn load_check(library: Library, name: &str) -> ProbeSpec {
    ProbeSpec {
        steps: vec![Step::load_check(library.key())],
        libraries: [(library, name.to_owned())].into(),
        ..ProbeSpec::default()
    }
}

fn load_steps(
    libraries: &BTreeMap<Library, String>,
    cudnn_parts: &[String],
    framework: Option<(&Framework, &str)>,
) -> Vec<Step> {
    let builder = StepBuilder {
        libraries,
        cudnn_parts,
        frameworks: framework.as_slice(),
        own_wheels: &[],
        gpus: &[],
        memory_bytes: None,
        warm_up: None,
    };
    builder.load_checks()
}

/// Returns the libraries that report their own version. The driver reports a CUDA level instead.
fn versioned_libraries() -> impl Iterator<Item = Library> {
    let libraries = Library::CORE.into_iter();
    libraries.filter(|library| *library != Library::Driver)
}

/// Returns the copies that could have served the subject, and must be loaded to show their version.
fn unloaded_copies_without_version(
    subject: &Subject,
    inventory: &mut Inventory,
) -> Vec<(Library, LibraryCopy)> {
    let lookups = &subject.process.lookups;
    for candidate in lookups.iter().flat_map(|lookup| &lookup.found) {
        inventory.copy_at(&candidate.path);
    }

    let mut copies = Vec::new();
    for copy in &inventory.copies {
        if copy.version.is_none()
            && !copy.is_stub()
            && !subject.confirmed.contains(&copy.path)
            && lookups.iter().any(|lookup| copy.serves(&lookup.name))
            && let Some(library) = versioned_libraries().find(|library| library.key() == copy.key)
        {
            copies.push((library, copy.clone()));
        }
    }
    copies
}

/// Records in the inventory the version that each library reported in its load check.
fn learn_versions(reports: &[CheckReport], inventory: &mut Inventory) {
    for library in versioned_libraries() {
        if let Some(report) = reports.iter().find(|report| report.name == library.key())
            && let Some(version) = report.version_of(library)
            && let Some(file) = answering_file(report, library)
        {
            inventory.learn_version(file, version);
        }
    }
}

/// Returns the file whose version a load check reported, if it can only have been one.
fn answering_file(report: &CheckReport, library: Library) -> Option<&Path> {
    let mut copies = report
        .mapped
        .iter()
        .filter(|file| file.key == library.key());
    let path = Path::new(&copies.next()?.path);
    if copies.next().is_some() {
        return None;
    }
    // cuDNN's main library passes on the answer of a sub-library, which may be another release's.
    let mut parts = report.mapped.iter().filter(|file| file.is_cudnn());
    if library == Library::CUDNN
        && parts.any(|part| Path::new(&part.path).parent() != path.parent())
    {
        return None;
    }
    Some(path)
}
