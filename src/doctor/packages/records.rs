//! Finds the faults that the installers' records show: packages that overwrite each other, NVIDIA's
//! wheels that have lost a library, and a dependency that is too new for a framework.

use std::collections::{BTreeSet, HashMap};

use crate::cure::catalog_package;
use crate::doctor::diagnosis::Problem;
use crate::host::distributions::{Distribution, RecordedFile};
use crate::model::{Cause, Need, Version};
use crate::util::text;

pub fn check_records(installed: &[Distribution]) -> Vec<Problem> {
    let of_gpu = Vec::from_iter(
        installed
            .iter()
            .filter(|it| it.name.starts_with("nvidia-") || catalog_package(&it.name).is_some()),
    );
    let mut problems = overwritten(&of_gpu);
    problems.extend(of_gpu.iter().filter_map(|package| incomplete(package)));
    problems.extend(
        of_gpu
            .iter()
            .flat_map(|package| exceeded_caps(package, installed)),
    );
    problems
}

fn overwritten(packages: &[&Distribution]) -> Vec<Problem> {
    let mut owners: HashMap<_, (&Distribution, &RecordedFile)> = HashMap::new();
    let mut pairs = BTreeSet::new();
    let mut problems = Vec::new();
    for package in packages {
        for file in &package.binaries {
            let (other, theirs) = *owners.entry(&file.path).or_insert((package, file));
            if theirs.hash != file.hash && pairs.insert((&other.name, &package.name)) {
                let summary = format!(
                    "{} and {} install the same files, so one has overwritten the other.",
                    other.label(),
                    package.label()
                );
                let mut problem = Problem::of_package(
                    &package.name,
                    Cause::DependencyConflict,
                    summary,
                    "Uninstall both, and then install the one for the GPU alone.",
                );
                problem.evidence.push(file.path.display().to_string());
                problem.broken = vec![other.name.clone(), package.name.clone()];
                problems.push(problem);
            }
        }
    }
    problems
}

/// Finds a package that lacks a library, as it does after a package that shared its files was
/// uninstalled, or after an install on a full disk.
fn incomplete(package: &Distribution) -> Option<Problem> {
    let lost = Vec::from_iter(package.binaries.iter().filter(|file| file.is_lost()));
    if lost.is_empty() || package.conda_package.is_some() {
        return None;
    }
    let summary = format!(
        "{} has lost all or part of {}.",
        package.label(),
        text::count(lost.len(), "file")
    );
    let mut problem = Problem::of_package(
        &package.name,
        Cause::LibraryMissing,
        summary,
        "Uninstall it, and install it again.",
    );
    problem
        .evidence
        .extend(lost.iter().map(|file| file.path.display().to_string()));
    problem.broken.push(package.name.clone());
    Some(problem)
}

fn exceeded_caps(package: &Distribution, installed: &[Distribution]) -> Vec<Problem> {
    let framework = catalog_package(&package.name).and_then(|known| known.framework());
    let Some((framework, release)) = framework.zip(Version::leading(&package.version)) else {
        return Vec::new();
    };
    let problem = |need: &Need| {
        let culprit = installed
            .iter()
            .find(|other| need.is_exceeded_by(&other.name, &other.version))?;
        let summary = format!(
            "{} is known not to work with {}.",
            package.label(),
            culprit.label()
        );
        Some(Problem::of_package(
            &package.name,
            Cause::DependencyConflict,
            summary,
            &format!("Install {}.", need.requirement),
        ))
    };
    framework
        .undeclared_needs(&release)
        .filter_map(problem)
        .collect()
}
