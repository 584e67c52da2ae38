//! Asks `lookup`'s solver for the one install that cures every problem of an environment's packages,
//! and joins the fixes of all problems into one command.

use indexmap::IndexSet;

use crate::catalog;
use crate::cure::{self, Cure, Reinstall};
use crate::doctor::diagnosis::{Card, Diagnosis, Fix, Problem, SubjectFacts};
use crate::host::distributions::Distribution;
use crate::host::glibc;
use crate::host::python::Python;
use crate::lookup::{self, Machine};
use crate::model::{Cause, Error, Platform, Version};
use crate::util::shell::quote;

/// Puts the install first among the fixes of each problem that it cures.
pub fn offer_reinstall(
    diagnosis: &mut Diagnosis,
    python: &Python,
    installed: &[Distribution],
    cards: &[Card],
) -> Result<(), Error> {
    let machine = machine_of(diagnosis, python, cards);
    let find = |name: &str| installed.iter().find(|it| it.name == name);
    let as_fix = |cure: Cure| Fix::as_user(cure.description, cure.command);
    let mut open = Vec::new();
    for problem in &mut diagnosis.findings {
        let is_of_catalog = cure::catalog_package(&problem.subject).is_some()
            || catalog::framework(&problem.subject).is_some();
        if !problem.cause.is_of_packages()
            || problem.has_tried_fix()
            || problem.subject == SubjectFacts::MACHINE
        {
            continue;
        }
        if is_of_catalog || !problem.broken.is_empty() {
            open.push(problem);
        } else if let Some((extension, framework)) =
            find(&problem.subject).zip(problem.extends.as_deref().and_then(find))
        {
            problem.prefer(as_fix(cure::rebuild(
                &cure::installer_of(python),
                extension,
                framework,
            )));
        }
    }
    if open.is_empty() {
        return Ok(());
    }

    let reinstall = Reinstall::solve(python, installed, &machine)?;
    let (cured, others): (Vec<_>, Vec<_>) = open.into_iter().partition(|problem| {
        reinstall
            .as_ref()
            .is_some_and(|it| cures(it, problem, installed))
    });
    let mut broken = Vec::from_iter(cured.iter().flat_map(|problem| problem.broken.clone()));
    for problem in &cured {
        // An installer takes a wheel whose files were swapped for whole, and a CPU build for any other.
        let is_suspect = |name: &str| match problem.cause {
            Cause::CudnnSublibraryMismatch | Cause::CudnnVersionMismatch => {
                name.starts_with("nvidia-cudnn-cu")
            }
            Cause::CpuOnlyBuild => {
                cure::catalog_package(name).is_some_and(|package| package.name == problem.subject)
            }
            _ => false,
        };
        broken.extend(
            installed
                .iter()
                .map(|it| it.name.clone())
                .filter(|name| is_suspect(name)),
        );
    }
    if let Some(cure) =
        reinstall.and_then(|it| it.cure(&Vec::from_iter(broken.iter().map(String::as_str))))
    {
        for problem in cured {
            problem.prefer(as_fix(cure.clone()));
        }
    }
    for problem in others {
        if let [project] = &problem.broken[..]
            && let Some(package) = find(project)
        {
            let arguments = format!(
                "--force-reinstall --no-deps {}",
                quote(format!("{project}=={}", package.version))
            );
            problem.prefer(Fix::as_user(
                format!("Install {} again.", package.label()),
                cure::installer_of(python).install(&arguments),
            ));
        }
    }
    Ok(())
}

/// Whether the install would change what causes a problem.
fn cures(reinstall: &Reinstall, problem: &Problem, installed: &[Distribution]) -> bool {
    match problem.cause {
        Cause::DependencyConflict | Cause::CpuOnlyBuild => true,
        // A damaged library is removed first, and only one that is required would come back.
        Cause::LibraryMissing
            if problem
                .broken
                .iter()
                .any(|name| installed.iter().all(|it| !it.requires.contains(name))) =>
        {
            false
        }
        cause if cause.is_of_libraries() => reinstall.brings_libraries(),
        // A library without code for the GPU gets a cap.
        Cause::ArchUnsupported if !problem.libraries.is_empty() => reinstall.brings_libraries(),
        _ => reinstall.changes_a_build(),
    }
}

fn machine_of(diagnosis: &Diagnosis, python: &Python, cards: &[Card]) -> Machine {
    let facts = &diagnosis.machine;
    let mut machine = Machine {
        driver: facts.driver.clone(),
        driver_cuda: facts.driver_cuda.clone(),
        python: Version::leading(&python.version).map(|version| version.truncated(2)),
        os: Some(std::env::consts::OS.into()),
        glibc: glibc::version(),
        arch: Some(Platform::HOST.arch),
        ..Machine::default()
    };
    machine.set_cards(cards.iter().map(|card| {
        lookup::Card {
            gpu: card
                .name
                .clone()
                .unwrap_or_else(|| card.capability.to_string()),
            gpu_arch: Some(card.capability.clone()),
        }
    }));
    machine
}

/// Returns the first fix of each problem, once, without those that need root.
pub fn command_for_all(problems: &[Problem]) -> Option<String> {
    let fixes = problems.iter().filter_map(|problem| problem.fixes.first());
    let lines: IndexSet<&str> = fixes
        .filter(|fix| !fix.needs_root)
        .flat_map(|fix| fix.command.lines())
        .collect();
    (!lines.is_empty()).then(|| Vec::from_iter(lines).join("\n"))
}
