//! Builds the stored result of a cell (one combination of versions to test). For a cell that ran,
//! it comes from the judge's verdict on what the checks reported. For one that did not, it comes
//! from the error that stopped it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::inputs;
use super::plan::PlannedCell;
use super::prepared::PreparedCell;
use super::source::EnvironmentSource;
use crate::catalog;
use crate::environment::{HostEnvironment, Image, frameworks_in};
use crate::judge::{self, Judgement, Observed};
use crate::model::{
    Axis, Cell, CellResult, CodeByFile, Component, Coordinates, Coverage, DriverMode, Error,
    Expectation, Fact, Framework, Gpu, Hardware, Library, Verdict,
};
use crate::runtime::{Evidence, Runtime};
use crate::util::os;

/// What `run --here` says when it finds nothing to test.
pub const NOTHING_FOUND: &str =
    "No CUDA library and no framework was found on this machine or in the active Python.";

/// The GPU architectures that a cell's files have code for, by group of packages: `build` is the
/// framework, and `packages` are the user's.
pub type GpuCode = BTreeMap<String, CodeByFile>;

/// A cell that ran no check, with all that its result is made from.
pub struct StoppedCell<'a> {
    pub plan: &'a PlannedCell,
    pub error: &'a Error,
    /// The runtime's name.
    pub runtime: &'a str,
    /// The GPU code in its wheels, if they were inspected in place of a run.
    pub gpu_code: Option<Result<GpuCode, Error>>,
}

impl StoppedCell<'_> {
    /// Returns the cell's result, whose verdict is the error's.
    pub fn into_result(self, expectations: &[Expectation]) -> CellResult {
        let Self { plan, error, .. } = self;
        let resolved = in_id_order(&plan.cell, plan.resolved().clone());
        let mut prediction = plan.prediction();
        let mut gpu_code = GpuCode::new();
        let mut notes = Vec::new();
        match self.gpu_code {
            Some(Ok(code)) => {
                let coverage = worst_coverage(plan, &code);
                prediction = catalog::predict_with_code(&plan.cell, &resolved, coverage.as_ref());
                gpu_code = code;
            }
            Some(Err(error)) => notes.push(format!(
                "The prediction leaves out the build's GPU code. {error}"
            )),
            None => {}
        }

        let mut result = CellResult {
            resolved,
            prediction,
            gpu_code,
            notes,
            stop_reason: error.stop_reason(),
            projects: plan
                .source
                .spec()
                .map(|spec| spec.projects.clone())
                .unwrap_or_default(),
            inputs: inputs::digest_when_stopped(plan, error),
            ..CellResult::without_checks(
                &plan.cell,
                os::platform(),
                self.runtime,
                error.verdict(),
                error.to_string(),
                Timestamp::now(),
            )
        };
        if let Error::Uninstallable(_) = error {
            judge::blame_own_wheel(&mut result);
            judge::apply_expectations(expectations, &plan.cell, &mut result);
        }
        result
    }
}

/// Returns how well the framework's code or the user's covers the cell's GPU, whichever is worse.
fn worst_coverage(plan: &PlannedCell, code: &GpuCode) -> Option<Coverage> {
    let capability = plan.capability()?;
    let framework = code
        .get("build")
        .and_then(|files| Coverage::for_framework(files, &capability));
    let packages = code
        .get("packages")
        .and_then(|files| Coverage::for_files(files, &capability));
    framework
        .into_iter()
        .chain(packages)
        .min_by_key(|coverage| coverage.support)
}

/// Returns the exact versions that are known before a cell runs on `gpu`, with its driver and GPU.
pub fn resolved_before_run(
    plan: &PlannedCell,
    prepared: &PreparedCell,
    hardware: &Hardware,
    gpu: Option<&Gpu>,
) -> Coordinates {
    let Some(spec) = plan.source.spec() else {
        return Coordinates::new();
    };
    let driver = match &prepared.environment().driver {
        Some(layer) => Some(&layer.version),
        None => gpu.and_then(|gpu| hardware.driver_of(gpu)),
    };

    let mut resolved = spec.resolved.clone();
    if let Some(python) = prepared.survey.as_ref().and_then(|it| it.python.as_ref()) {
        resolved.insert(Axis::Python.key().to_owned(), python.version.clone());
    }
    if let Some(driver) = driver {
        resolved.insert(Axis::Driver.key().to_owned(), driver.to_string());
    }
    if let Some(gpu) = gpu {
        resolved.insert(Axis::Gpu.key().to_owned(), gpu.architecture());
    }
    in_id_order(&plan.cell, resolved)
}

/// One try of a cell that has ended, with all that its result is made from.
pub struct Execution<'a> {
    pub plan: &'a PlannedCell,
    pub prepared: &'a PreparedCell,
    pub runtime: &'a Runtime,
    /// The first of the GPUs that were reserved for it.
    pub leased_gpu: Option<&'a Gpu>,
    /// What [`resolved_before_run`] returned.
    pub resolved: &'a Coordinates,
    pub evidence: &'a Evidence,
    /// The digest of what it was made from. `None` if its spec could not be built.
    pub inputs: Option<String>,
    pub gpu_code: GpuCode,
    pub started: Timestamp,
    pub duration: Duration,
}

impl Execution<'_> {
    /// Judges the evidence and returns the cell's result.
    pub fn into_result(self, expectations: &[Expectation]) -> CellResult {
        let cell = &self.plan.cell;
        let gpu = self
            .runtime
            .machines
            .gpu_used(self.leased_gpu, self.evidence);
        let spec = self.plan.source.spec();
        let survey = self.prepared.survey.as_deref();
        let found = survey.map(|it| frameworks_in(it).0).unwrap_or_default();
        let judgement = judge::judge(&self.observed(gpu, &found));
        let resolved = match &self.plan.source {
            EnvironmentSource::Assembled(_) if survey.is_some() => {
                let mut resolved = self.loaded_versions(found.first().copied(), &judgement);
                resolved.extend(self.resolved.clone());
                in_id_order(cell, resolved)
            }
            EnvironmentSource::Assembled(_) => self.resolved.clone(),
            EnvironmentSource::Host(host) => self.resolved_on_host(host, &judgement),
        };
        let notes = self.notes(&judgement);
        let mut unused = judgement.unused;
        if has_unused_driver(cell) {
            unused.insert(0, Axis::Driver.key().to_owned());
        }
        // The GPU and the driver mode are part of the key by which results replace each other, so a
        // cell that never got its GPU must record neither.
        let never_got_gpu = self.leased_gpu.is_some() && gpu.is_none();
        let stop_reason = match &self.evidence.cut_short {
            Some(error) if judgement.verdict == Verdict::Untested => error.stop_reason(),
            _ => None,
        };

        let mut result = CellResult {
            gpu: gpu.map(|gpu| gpu.name.clone()),
            driver_mode: if never_got_gpu {
                None
            } else {
                self.prepared.placement.mode
            },
            cause: judgement.cause,
            stop_reason,
            findings: judgement.findings.into_iter().map(Into::into).collect(),
            notes,
            unused,
            loaded: judgement.loaded,
            checks: judgement.checks,
            workloads: judgement.workloads,
            prediction: catalog::predict(cell, &resolved),
            resolved,
            seconds: self.duration.as_millis() as f64 / 1000.0,
            inputs: self.inputs,
            packages: self.prepared.environment().packages.clone(),
            projects: spec.map(|spec| spec.projects.clone()).unwrap_or_default(),
            overridden: spec.and_then(|spec| spec.overridden.clone()),
            image: match spec.and_then(|spec| spec.image.as_ref()) {
                Some(Image::Base(_)) | None => None,
                Some(_) => self.evidence.image.clone().or(self.prepared.image.clone()),
            },
            gpu_code: self.gpu_code,
            ..CellResult::without_checks(
                cell,
                os::platform(),
                self.runtime.name,
                judgement.verdict,
                judgement.summary,
                self.started,
            )
        };
        if let Some(framework) = cell.framework_spec().or(found.first().copied()) {
            judge::name_exceeded_caps(framework, &mut result);
        }
        judge::apply_expectations(expectations, cell, &mut result);
        result
    }

    /// Returns what the judge needs to know. `gpu` is the card that the cell really ran on, and
    /// `found` are the frameworks of an environment that existed already.
    fn observed<'b>(
        &'b self,
        gpu: Option<&'b Gpu>,
        found: &'b [&'static Framework],
    ) -> Observed<'b> {
        let environment = self.prepared.environment();
        let hardware = self.runtime.hardware();
        let (driver_mode, host_driver, framework) = match &self.plan.source {
            EnvironmentSource::Assembled(_) => {
                let host_driver = match environment.driver {
                    Some(_) => None,
                    None => self.leased_gpu.and_then(|gpu| hardware.driver_of(gpu)),
                };
                (
                    self.prepared.placement.mode,
                    host_driver,
                    self.plan.cell.framework_spec().or(found.first().copied()),
                )
            }
            // Whatever driver this is, it is the machine's own, and a refusal of it is a finding.
            EnvironmentSource::Host(host) => {
                (Some(DriverMode::Host), hardware.driver(), host.framework)
            }
        };
        Observed {
            reports: &self.evidence.reports,
            cut_short: self.evidence.cut_short.as_ref(),
            expected: &environment.expected,
            resolved: self.resolved,
            gpu,
            driver_mode,
            host_driver,
            framework,
            other_frameworks: found.get(1..).unwrap_or_default(),
            build: self.plan.source.spec().and_then(|spec| spec.build),
        }
    }

    /// Returns the notes about how the cell was run, the judge's, and those about what it loaded.
    fn notes(&self, judgement: &Judgement) -> Vec<String> {
        let cell = &self.plan.cell;
        let mut notes = Vec::from_iter(self.prepared.placement.note.clone());
        notes.extend(self.prepared.notes.iter().cloned());
        if let Some(why) = self
            .plan
            .source
            .spec()
            .and_then(|spec| spec.overridden.as_ref())
        {
            notes.push(format!(
                "A pin was overridden, so an installer would refuse these packages together. {why}"
            ));
        }
        if cell.is_as_installed() {
            let framework = cell.framework_spec().map(|it| &it.name);
            let mut packages = catalog::packages().iter();
            let package = packages.find(|it| Some(&it.name) == framework);
            notes.extend(package.and_then(|it| it.note.clone()));
        }
        if has_unused_driver(cell) {
            let note = "Not used: a cell with no CUDA, cuDNN or framework \
                        is given no `driver` of its own.";
            notes.push(note.into());
        }
        notes.extend(judgement.notes.iter().cloned());

        for library in main_libraries() {
            let axis = library.axis();
            if cell.text(axis) == Some("none")
                && let Some(file) = judgement.loaded.get(library.key())
            {
                notes.push(format!(
                    "The cell has `{axis}: none`, yet {} was loaded.",
                    file.path
                ));
            }
        }

        let build = self.plan.source.spec().and_then(|spec| spec.build);
        let needs_cudnn =
            build.is_some_and(|build| build.cudnn.is_some() && !build.linked_statically);
        if needs_cudnn
            && judgement.verdict == Verdict::Loads
            && !cell.has_component(Component::CUDNN)
        {
            let note = "The framework was built with cuDNN and the cell has none, \
                        so it may fail on a GPU.";
            notes.push(note.into());
        }

        let found_nothing = judgement.checks.is_empty() && judgement.loaded.is_empty();
        if self.plan.source.tests_the_machine() && found_nothing && judgement.verdict.ran() {
            notes.push(NOTHING_FOUND.into());
        }
        notes
    }

    /// Returns the versions of the libraries and the framework that the checks loaded.
    fn loaded_versions(&self, framework: Option<&Framework>, judgement: &Judgement) -> Coordinates {
        let mut versions = Coordinates::new();
        for library in main_libraries().chain([Library::Driver]) {
            // Another component that a framework brought along was not under test.
            let is_tested = Library::CORE.contains(&library)
                || self.prepared.environment().libraries.contains_key(&library);
            let loaded = judgement.loaded.get(library.key());
            if is_tested && let Some(version) = loaded.and_then(|file| file.version.as_ref()) {
                versions.insert(library.axis().to_string(), version.to_string());
            }
        }

        let reports = self.evidence.reports.iter();
        let import = reports.filter(|report| framework.is_some_and(|it| it.name == report.name));
        for report in import {
            for fact in &report.facts {
                if let Fact::Framework { version } = fact {
                    versions.insert(
                        Axis::Framework.to_string(),
                        format!("{} {version}", report.name),
                    );
                }
            }
        }
        versions
    }

    /// Returns the versions of an installed stack, which are known only once it has been loaded.
    fn resolved_on_host(&self, host: &HostEnvironment, judgement: &Judgement) -> Coordinates {
        let mut found: Vec<(Axis, String)> = Vec::new();
        if let Some(python) = &host.python {
            found.push((Axis::Python, python.version.clone()));
        }
        if let Some(os) = &self.runtime.machines.host_os {
            found.push((Axis::Os, os.to_string()));
        }
        if let Some(gpu) = self.leased_gpu {
            found.push((Axis::Gpu, gpu.architecture()));
        }
        let mut resolved = self.loaded_versions(host.framework, judgement);
        // The name of the driver's file may not have told its release.
        if let Some(driver) = self.runtime.hardware().driver() {
            resolved
                .entry(Axis::Driver.to_string())
                .or_insert(driver.to_string());
        }
        resolved.extend(
            found
                .into_iter()
                .map(|(axis, value)| (axis.to_string(), value)),
        );
        resolved
    }
}

/// Returns the library that stands for CUDA and that of each component, in the order of their axes.
fn main_libraries() -> impl Iterator<Item = Library> {
    [Library::Cudart]
        .into_iter()
        .chain(Component::axes().map(Library::Component))
}

/// Whether the cell names a driver and has no library that would use it.
fn has_unused_driver(cell: &Cell) -> bool {
    cell.text(Axis::Driver).is_some() && !cell.has_stack()
}

/// Sorts values as a cell's id does: the built-in axes first, then those that the user defined.
fn in_id_order(cell: &Cell, mut values: Coordinates) -> Coordinates {
    values.sort_by_cached_key(|key, _| {
        let axis = cell.axis(key);
        (axis.is_none(), axis)
    });
    values
}
