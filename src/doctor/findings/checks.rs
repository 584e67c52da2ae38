//! Finds problems in the reports of the checks, the child processes that loaded the libraries of a
//! subject (the program, framework, Python or machine that `doctor` examines). The reports go
//! through `judge`, as they do in `knowngood run`, and its findings are reworded as problems.

use std::collections::HashSet;

use super::examined::Examined;
use super::list::Findings;
use crate::doctor::diagnosis::{LibraryChoice, Problem};
use crate::explain;
use crate::host::loader::Demand;
use crate::judge::{self, EvidenceLine, JudgedFinding, Observed};
use crate::model::{
    Cause, CheckReport, Coordinates, DriverMode, Ending, Library, LibraryName, Verdict,
};

/// Judges the reports of one batch of checks: an import, or one round of library loads.
pub fn judge_reports(examined: &Examined, reports: &[CheckReport], findings: &mut Findings) {
    // Without a driver, a check that needs one shows nothing.
    let lacks_driver = examined.loaded(Library::Driver).is_none();
    let (blocked, reports): (Vec<CheckReport>, Vec<CheckReport>) = reports
        .iter()
        .cloned()
        .partition(|report| lacks_driver && asked_for_driver(report));
    if !blocked.is_empty() {
        let names: Vec<&str> = blocked.iter().map(|report| report.name.as_str()).collect();
        let note = format!("Not checked, for want of a driver: {}.", names.join(", "));
        findings.notes.push(note);
    }

    let judgement = judge::judge(&Observed {
        reports: &reports,
        cut_short: None,
        expected: examined.recorded,
        resolved: &Coordinates::default(),
        gpu: None,
        driver_mode: Some(DriverMode::Host),
        host_driver: None,
        framework: examined.subject.framework(),
        other_frameworks: &[],
        build: None,
    });
    if judgement.verdict == Verdict::Error {
        findings.errors.push(judgement.summary);
    }
    for finding in judgement.findings {
        // The judge calls a file shadowed if it differs from `expected`. Here that is only pip's
        // record and not what the user wanted, so shadowing is left to the rules in `copies`.
        if finding.cause != Cause::LibraryShadowed {
            let are_files_named = findings.has(finding.cause);
            findings.add(to_problem(examined, &reports, finding, are_files_named));
        }
    }
}

/// The loader stops at the first library that it misses, so this adds those that it would miss next.
pub fn add_further_missing(examined: &Examined, findings: &mut Findings) {
    let mut problems = findings.problems.iter_mut();
    let Some(problem) = problems
        .find(|problem| problem.cause == Cause::LibraryMissing && examined.import.is_some())
    else {
        return;
    };
    let lookups = &examined.subject.process.lookups;
    for lookup in lookups
        .iter()
        .filter(|lookup| lookup.demand == Demand::Linked)
    {
        let name = &lookup.name;
        if LibraryName::parse(name).is_some()
            && !LibraryName::is_driver_file(name)
            && !problem.libraries.contains(name)
            && lookups
                .iter()
                .all(|other| other.name != *name || other.found.is_empty())
        {
            problem.libraries.push(name.clone());
            problem.evidence.push(format!("{name} is missing too"));
        }
    }
}

/// Whether a check looked for one of the driver's libraries and did not find it.
fn asked_for_driver(report: &CheckReport) -> bool {
    let mut missing: Vec<&str> = report.faults().filter_map(judge::missing_library).collect();
    if report.ending != Ending::Exited(0) {
        missing.extend(explain::missing_library(&report.output));
    }
    report.lacked_driver || missing.into_iter().any(LibraryName::is_driver_file)
}

fn to_problem(
    examined: &Examined,
    reports: &[CheckReport],
    finding: JudgedFinding,
    are_files_named: bool,
) -> Problem {
    let cause = finding.cause;
    let mut context = examined.advice_context();
    let mut summary = finding.summary;
    let mut libraries = Vec::new();
    if cause == Cause::LibraryMissing {
        libraries = finding.missing_libraries;
        context.file = libraries.first().cloned();
        summary = context.exact_summary(cause).unwrap_or(summary);
    }
    if libraries.is_empty() {
        for check in &finding.checks {
            let choice = checked_choice(examined, reports, check);
            libraries.extend(choice.map(|choice| choice.asked_as.clone()));
        }
    }

    let mut problem = examined.problem(cause, summary, &context);
    problem.libraries = libraries;
    problem.evidence = distinct_evidence(&finding.evidence, are_files_named);
    // For these causes the judge's advice speaks of the matrix file, which `doctor` does not have,
    // so the general advice stays.
    if !matches!(
        cause,
        Cause::ImportFailed | Cause::Undetermined | Cause::LibraryMissing
    ) {
        problem.advice = finding.fix.clone();
        problem.fix = finding.fix;
    }
    problem
}

/// Returns the choice whose file a load check opened. A sub-library's check counts as cuDNN's.
fn checked_choice<'a>(
    examined: &Examined<'a>,
    reports: &[CheckReport],
    check: &str,
) -> Option<&'a LibraryChoice> {
    // The check of a sub-library has a name such as `cudnn-ops`.
    let key = check.split('-').next()?;
    let mapped: Vec<&String> = reports
        .iter()
        .filter(|report| report.name == check)
        .flat_map(|report| &report.mapped)
        .map(|file| &file.path)
        .collect();
    let mut choices = examined.choices.iter().filter(|choice| choice.key == key);
    choices
        .clone()
        .find(|choice| {
            choice
                .path
                .as_ref()
                .is_some_and(|path| mapped.contains(&path))
        })
        .or(choices.next())
}

/// Returns the evidence with each message once, since many checks fail with the same one. The
/// loaded files are left out if another rule has named them.
fn distinct_evidence(evidence: &[EvidenceLine], are_files_named: bool) -> Vec<String> {
    let mut messages = HashSet::new();
    let mut lines = Vec::new();
    for line in evidence {
        let is_new = match line {
            EvidenceLine::Loaded(_) => !are_files_named,
            EvidenceLine::Symptom { message, .. } | EvidenceLine::Other(message) => {
                messages.insert(message)
            }
        };
        if is_new {
            lines.push(line.to_string());
        }
    }
    lines
}
