//! Finds the runs in which a release failed just as a plain install gives it. `lookup` must not
//! recommend such a release, whatever its wheel states.

use crate::catalog::WheelBuild;
use crate::lookup::candidates::{Failure, is_run_of_wheel, tested_cuda, tested_framework};
use crate::model::{Axis, Cause, CellResult, Verdict, Version};

/// Returns the failures that nothing but the framework's own install and the machine can have caused.
pub fn as_installed(results: &[CellResult]) -> Vec<&CellResult> {
    let given = [
        Axis::Framework,
        Axis::Driver,
        Axis::Gpu,
        Axis::Python,
        Axis::Os,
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
        .filter(|result| is_plain(result) && is_of_framework(result))
        .collect()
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
