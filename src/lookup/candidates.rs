//! Collects the candidates for `knowngood lookup`: the combinations of versions that passed in a
//! run. It also tests whether a candidate suits what the user asked for.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use super::machine::Machine;
use crate::catalog::{self, BuildChoice, WheelBuild};
use crate::model::{
    Axis, Cause, CellResult, CodeByFile, Coordinates, DriverMode, FrameworkBuild, FrameworkRequest,
    Gpu, Library, Limitation, Target, Verdict, Version,
};
use crate::results::AxisSet;

/// The key under which a result's `gpu_code` has the framework's build.
const BUILD_CODE: &str = "build";

/// How well a combination is vouched for, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    Works,
    Loads,
    /// Only the wheels' own files or the vendor say so.
    Declared,
}

/// Where and when a combination was run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TestedOn {
    pub id: String,
    pub time: Timestamp,
    pub platform: String,
    pub gpu: Option<String>,
    pub gpu_arch: Option<Version>,
    pub driver: Option<String>,
    pub driver_mode: Option<DriverMode>,
}

/// A combination of versions that passed in a run.
pub struct Candidate<'a> {
    /// Its value on each axis. The driver and the GPU are left out, since they are the machine's.
    pub axes: Coordinates,
    pub framework: Option<FrameworkRequest>,
    pub cuda: Option<Version>,
    pub cudnn: Option<Version>,
    /// The result that vouches for it.
    pub result: &'a CellResult,
    /// The GPU architectures that some run found code for in this build of the framework.
    pub build_code: Option<&'a CodeByFile>,
    /// The entry for this build of the framework in the catalog of vendors' tables.
    pub build: Option<&'static FrameworkBuild>,
    /// The results of the same combination that failed.
    pub failures: Vec<&'a CellResult>,
}

/// Returns the candidates of these results, the best first.
pub fn gather<'a>(results: &'a [CellResult], axes: &AxisSet) -> Vec<Candidate<'a>> {
    let mut candidates = from_runs(results);
    candidates.sort_by_cached_key(|candidate| candidate.sort_key(axes));

    // Runs that differ only in their driver give one candidate, which the best of them vouches for.
    let mut seen = HashSet::new();
    candidates.retain(|candidate| {
        let result = candidate.result;
        let evidence = (result.system(), result.verdict, tested_capability(result));
        let identity = (&candidate.axes, evidence, &result.gpu_code);
        seen.insert(format!("{identity:?}"))
    });
    candidates
}

fn from_runs(results: &[CellResult]) -> Vec<Candidate<'_>> {
    // A stray is a library that was made wrong or missing on purpose. The outcome with one says
    // nothing about a clean machine.
    let clean = results.iter().filter(|result| {
        let stray = result.resolved.get(Axis::Stray.key());
        stray.is_none_or(|stray| stray == "none")
    });
    let key = |result: &CellResult| format!("{} {:?}", result.system(), combination(result));

    let mut failures: HashMap<String, Vec<&CellResult>> = HashMap::new();
    for result in clean.clone() {
        if result.verdict == Verdict::Fails {
            failures.entry(key(result)).or_default().push(result);
        }
    }

    clean
        // No installer would follow an answer whose pins exclude each other.
        .filter(|result| result.verdict.passed() && result.overridden.is_none())
        .map(|result| Candidate {
            axes: combination(result),
            framework: tested_framework(result),
            cuda: tested_cuda(result),
            cudnn: version(&result.resolved, Axis::CUDNN),
            result,
            build_code: result.gpu_code.get(BUILD_CODE),
            build: tested_build(result),
            failures: failures.get(&key(result)).cloned().unwrap_or_default(),
        })
        .filter(|candidate| !candidate.axes.is_empty())
        .collect()
}

/// Returns the resolved values that describe what is installed, rather than the machine.
fn combination(result: &CellResult) -> Coordinates {
    let mut axes = result.resolved.clone();
    for axis in [Axis::Driver, Axis::Arch, Axis::Gpu, Axis::Stray] {
        axes.shift_remove(axis.key());
    }
    if let Some(cuda) = tested_cuda(result) {
        let entry = axes.entry(Axis::Cuda.key().into());
        entry.or_insert_with(|| cuda.to_string());
    }
    axes
}

fn version(axes: &Coordinates, axis: Axis) -> Option<Version> {
    axes.get(axis.key())?.parse().ok()
}

/// Returns a result's CUDA version. A result of `run --here` may have none, and then the one that
/// its framework was built with is used.
pub fn tested_cuda(result: &CellResult) -> Option<Version> {
    version(&result.resolved, Axis::Cuda).or_else(|| {
        let mut checks = result.checks.iter();
        checks.find_map(|check| check.built_with.get(Library::Cudart.key()).cloned())
    })
}

pub fn tested_framework(result: &CellResult) -> Option<FrameworkRequest> {
    let text = result.resolved.get(Axis::Framework.key())?;
    if let Some(framework) = FrameworkRequest::parse(text) {
        return Some(framework);
    }
    // The version that a framework reports may go on after the numbers, as in `2.9.0a0`.
    let (name, version) = text.split_once(' ')?;
    Some(FrameworkRequest {
        name: name.into(),
        version: Version::leading(version),
        build: None,
    })
}

fn tested_build(result: &CellResult) -> Option<&'static FrameworkBuild> {
    let request = tested_framework(result)?;
    let framework = catalog::framework(&request.name)?;
    match catalog::choose_build(framework, &request, tested_cuda(result).as_ref()) {
        BuildChoice::Build(build) => Some(build),
        _ => None,
    }
}

/// Returns the compute capability of the GPU that a result ran on, if it had one.
fn tested_capability(result: &CellResult) -> Option<Version> {
    result.gpu.as_ref()?;
    Gpu::parse_architecture(result.resolved.get(Axis::Gpu.key())?)
}

impl Candidate<'_> {
    /// Sorts by evidence, then by the newest versions, then by the most direct and recent run.
    fn sort_key(&self, axes: &AxisSet) -> impl Ord + use<> {
        let framework = self.framework.as_ref();
        let components = axes.extra_components().iter();
        let components: Vec<_> = components
            .map(|component| version(&self.axes, Axis::Component(*component)))
            .collect();
        (
            self.evidence(),
            framework.map(|framework| framework.name.clone()),
            Reverse(framework.and_then(|framework| framework.version.clone())),
            framework.is_some_and(|framework| framework.build.is_some()),
            Reverse((self.cuda.clone(), self.cudnn.clone(), components)),
            (self.result.driver_mode, Reverse(self.result.time)),
        )
    }

    pub fn evidence(&self) -> Evidence {
        if self.result.verdict == Verdict::Works {
            Evidence::Works
        } else {
            Evidence::Loads
        }
    }

    /// Returns the compute capability of the GPU that it was run on.
    pub fn tested_capability(&self) -> Option<Version> {
        tested_capability(self.result)
    }

    /// Returns where and when it was run.
    pub fn tested_on(&self) -> TestedOn {
        let result = self.result;
        TestedOn {
            id: result.id.clone(),
            time: result.time,
            platform: result.system().to_owned(),
            gpu: result.gpu.clone(),
            gpu_arch: tested_capability(result),
            driver: result.resolved.get(Axis::Driver.key()).cloned(),
            driver_mode: result.driver_mode,
        }
    }

    /// Whether its framework has the name, version and build that were asked for.
    pub fn provides(&self, wanted: &FrameworkRequest) -> bool {
        let Some(framework) = &self.framework else {
            return false;
        };
        let has_version = match (&wanted.version, &framework.version) {
            (Some(wanted), Some(version)) => wanted.agrees_with(version),
            _ => true,
        };
        let has_build = wanted.build.as_ref().is_none_or(|name| {
            framework.build.as_ref() == Some(name)
                || self.build.is_some_and(|build| {
                    build.build == *name || catalog::build_name(&build.cuda) == *name
                })
        });
        framework.name == wanted.name && has_version && has_build
    }

    /// Whether it was run with this CUDA and cuDNN.
    pub fn accepts(&self, cuda: Option<&Version>, cudnn: Option<&Version>) -> bool {
        // A framework that was run without a cuDNN puts no limit on it. CUDA must match in major
        // and minor, and cuDNN in the patch number too.
        let ignores_cudnn = self.framework.is_some() && !self.axes.contains_key(Axis::CUDNN.key());
        has_version(self.cuda.as_ref(), cuda, 2)
            && (ignores_cudnn || has_version(self.cudnn.as_ref(), cudnn, 3))
    }

    /// Whether it is for the machine's OS, glibc and Python.
    pub fn suits(&self, machine: &Machine) -> bool {
        let python = machine.python.as_ref();
        self.suits_os(machine)
            && python.is_none_or(|python| self.suits_python(&python.truncated(2)))
    }

    fn suits_os(&self, machine: &Machine) -> bool {
        // A run under Wine is evidence only for those who ask about Wine.
        let is_same_platform = match machine.platform() {
            Some(platform) => platform == self.result.platform,
            None => self.result.platform != "wine",
        };
        let has_older_glibc = machine
            .glibc()
            .is_some_and(|glibc| self.tested_glibc().is_some_and(|tested| glibc < tested));
        is_same_platform && !has_older_glibc && machine.arch.unwrap_or_default() == self.result.arch
    }

    fn tested_glibc(&self) -> Option<Version> {
        let (_, version) = self.axes.get(Axis::Os.key())?.split_once("glibc")?;
        Version::leading(version.trim_start_matches(['-', ' ']))
    }

    /// Returns the series of the Python that it was run with.
    pub fn python(&self) -> Option<Version> {
        Some(version(&self.axes, Axis::Python)?.truncated(2))
    }

    /// Whether it is for this series of Python, such as 3.12.
    pub fn suits_python(&self, python: &Version) -> bool {
        version(&self.axes, Axis::Python).is_none_or(|tested| python.agrees_with(&tested))
    }

    /// Returns what its run does not show for this machine, as sentences.
    pub fn caveats(&self, machine: &Machine) -> Vec<String> {
        let result = self.result;
        let mut caveats = Vec::new();
        if let (Some(tested), Some(gpu)) = (self.tested_capability(), &machine.gpu_arch)
            && tested != *gpu
        {
            caveats.push(format!(
                "It was run on {}, and this GPU is {}.",
                Target::from_capability(&tested),
                Target::from_capability(gpu)
            ));
        }
        if result.driver_mode == Some(DriverMode::ForwardCompat) {
            caveats.push(
                "It was run through forward compatibility, over an older kernel driver.".into(),
            );
        }
        if result.flaky.is_some() {
            caveats.push("It is flaky: it failed once in that run, and then passed.".into());
        }

        caveats.extend(result.limitations().iter().map(Limitation::sentence));
        for check in result.notable_skips() {
            caveats.push(format!("`{}` was skipped in that run.", check.name));
        }
        for axis in &result.unused {
            caveats.push(format!(
                "The framework used nothing of `{axis}` in that run."
            ));
        }
        for failure in &self.failures {
            if let Some(gpu) = &failure.gpu {
                caveats.push(format!("It failed on {gpu}."));
            }
        }
        caveats
    }

    /// Whether this combination has failed in a way that the machine would meet too.
    pub fn fails_on(&self, machine: &Machine) -> bool {
        self.failures
            .iter()
            .any(|failure| Failure::new(failure).applies_to(machine))
    }
}

/// Whether `version` agrees with the first `precision` numbers of `wanted`, if any is wanted.
fn has_version(version: Option<&Version>, wanted: Option<&Version>, precision: usize) -> bool {
    let Some(wanted) = wanted else {
        return true;
    };
    version.is_some_and(|version| version.agrees_with(&wanted.truncated(precision)))
}

/// Whether a result, which ran `framework`, is of this wheel of the package, as far as the release,
/// the index and the platform tell.
pub fn is_run_of_wheel(
    result: &CellResult,
    framework: &FrameworkRequest,
    package: &str,
    wheel: &WheelBuild,
) -> bool {
    framework.name == package
        && framework.version == Some(wheel.release())
        && (result.platform == "windows") == wheel.platform.is_windows()
        && wheel.platform.arch == result.arch
        && (wheel.index.is_none() || framework.build.as_ref() == Some(&wheel.build))
}

/// What is needed of a failed run to tell which machines would fail too.
pub struct Failure {
    pub cause: Option<Cause>,
    capability: Option<Version>,
    driver: Option<Version>,
}

impl Failure {
    pub fn new(result: &CellResult) -> Self {
        Self {
            cause: result.cause,
            capability: tested_capability(result),
            driver: version(&result.resolved, Axis::Driver),
        }
    }

    /// Whether the machine would meet this failure too. One on a GPU applies only to that
    /// architecture, and one that the driver caused only to drivers of that branch or older. Any
    /// other applies everywhere.
    pub fn applies_to(&self, machine: &Machine) -> bool {
        if self.capability.is_some() && self.capability != machine.gpu_arch {
            return false;
        }
        let is_caused_by_driver = matches!(
            self.cause,
            Some(Cause::DriverTooOld | Cause::DriverLibraryMismatch | Cause::PtxUnsupported)
        );
        !is_caused_by_driver
            || (machine.driver.as_ref().zip(self.driver.as_ref()))
                .is_some_and(|(own, failed)| own.major() <= failed.major())
    }

    /// Returns the first driver branch to which it may no longer apply.
    pub fn next_branch(&self) -> Option<Version> {
        Some(Version::new(&[self
            .driver
            .as_ref()?
            .major()
            .saturating_add(1)]))
    }
}
