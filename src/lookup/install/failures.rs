//! Finds the runs in which a release failed just as a plain install gives it. `lookup` must not
//! recommend such a release, whatever its wheel states.

use std::collections::BTreeMap;

use crate::catalog::{self, WheelBuild};
use crate::lookup::candidates::{Failure, is_run_of_wheel, tested_cuda, tested_framework};
use crate::model::{Axis, Cause, CellResult, FrameworkRequest, Verdict, Version};

/// Returns the failures that nothing but the framework's own install and the machine can have caused.
pub fn as_installed(results: &[CellResult]) -> Vec<&CellResult> {
    let given = [
        Axis::Framework,
        Axis::Driver,
        Axis::Gpu,
        Axis::Python,
        Axis::Os,
        Axis::Arch,
    ]
    .map(Axis::key);
    let is_plain = |result: &CellResult| {
        let mut axes = result.axes.iter();
        result.axes.contains_key(Axis::Cuda.key())
            && result.projects.is_empty()
            && axes.all(|(key, value)| {
                given.contains(&&**key) || ["as-installed", "match"].contains(&&**value)
            })
    };
    let is_of_framework = |result: &CellResult| {
        !matches!(
            result.cause,
            Some(Cause::ExtensionMismatch | Cause::TestsFailed | Cause::DependencyConflict)
        )
    };
    let failures = results
        .iter()
        .filter(|result| result.verdict == Verdict::Fails);
    failures
        .filter(|result| is_plain(result) && is_of_framework(result) && !exceeds_a_cap(result))
        .collect()
}

/// Whether a run had a package above one of its framework's caps, which `lookup`'s command keeps to.
fn exceeds_a_cap(result: &CellResult) -> bool {
    let Some(FrameworkRequest {
        name,
        version: Some(release),
        ..
    }) = tested_framework(result)
    else {
        return false;
    };
    let mut needs = catalog::framework(&name)
        .into_iter()
        .flat_map(|framework| framework.undeclared_needs(&release));
    needs.any(|need| {
        result
            .packages
            .iter()
            .any(|package| need.is_exceeded_by(&package.name, &package.version))
    })
}

/// Failures by the framework and the release that they ran, since each of the catalog's thousands
/// of builds asks for its own.
pub struct FailuresByRelease<'a>(BTreeMap<String, BTreeMap<Version, Vec<&'a CellResult>>>);

impl<'a> FailuresByRelease<'a> {
    pub fn new(failures: &[&'a CellResult]) -> Self {
        let mut frameworks: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
        for result in failures {
            if let Some(framework) = tested_framework(result)
                && let Some(release) = framework.version
            {
                let releases = frameworks.entry(framework.name).or_default();
                releases.entry(release).or_default().push(*result);
            }
        }
        Self(frameworks)
    }

    /// Returns the failures of this build of the package.
    pub fn of_build(&self, package: &str, wheel: &WheelBuild) -> Vec<Failure> {
        let releases = self.0.get(package);
        let failures = releases.and_then(|releases| releases.get(&wheel.release()));
        let is_of_build = |result: &&&CellResult| {
            tested_framework(result)
                .is_some_and(|framework| is_run_of_wheel(result, &framework, package, wheel))
                && tested_cuda(result).as_ref().map(Version::major)
                    == wheel.cuda.as_ref().map(Version::major)
        };
        let failures = failures.into_iter().flatten().filter(is_of_build);
        failures.map(|result| Failure::new(result)).collect()
    }
}
