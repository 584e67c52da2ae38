//! Finds the runs in which a release failed just as a plain install gives it. `lookup` must not
//! recommend such a release, whatever its wheel states.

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

/// Returns those of the `failures` that are of this build of the package.
pub fn of_build(failures: &[&CellResult], package: &str, wheel: &WheelBuild) -> Vec<Failure> {
    let is_of_build = |result: &&&CellResult| {
        tested_framework(result)
            .is_some_and(|framework| is_run_of_wheel(result, &framework, package, wheel))
            && tested_cuda(result).as_ref().map(Version::major)
                == wheel.cuda.as_ref().map(Version::major)
    };
    failures
        .iter()
        .filter(is_of_build)
        .map(|result| Failure::new(result))
        .collect()
}
