//! Turns the raw report of one check into its result: passed, failed or skipped, and why. A check
//! is one process that loads a library or runs a workload in a cell, the environment under test.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::observed::Observed;
use super::{aborts, driver, faults, machine, suite};
use crate::model::{
    CheckKind, CheckReport, CheckResult, CheckStatus, Ending, Fact, Fault, Library, NtStatus,
    Platform, Role, Timing, VariantResult, Version,
};

/// The exit code by which a command says that it was skipped, as in Automake and Meson.
const SKIP_EXIT_CODE: i32 = 77;

/// Why a check for which [`needs_driver`] holds is skipped.
pub const NEEDS_DRIVER: &str =
    "it needs NVIDIA's driver, which this machine lacks and Windows cannot give to a cell";

/// A check's status, with the reason if it did not pass.
type StatusAndReason = (CheckStatus, Option<String>);

/// Returns the result of a check, going by its own report alone.
pub fn result(observed: &Observed, report: &CheckReport) -> CheckResult {
    let (status, reason) = if needs_driver(observed, report) {
        skipped(NEEDS_DRIVER)
    } else {
        status(observed, report)
    };
    // A time means nothing unless a GPU gave the right answer.
    let is_timed = status == CheckStatus::Passed && observed.gpu.is_some();

    CheckResult {
        name: report.name.clone(),
        role: match report.kind {
            CheckKind::Command { is_setup: true, .. } => Some(Role::Setup),
            CheckKind::Command { .. } => Some(Role::Command),
            _ => None,
        },
        status,
        reason,
        device: device(observed, report),
        // Round to milliseconds.
        seconds: (report.seconds * 1000.0).round() / 1000.0,
        mapped: report.mapped.iter().map(|file| file.path.clone()).collect(),
        dlls: report.dlls.clone(),
        imported: imported_files(report),
        built_with: built_with(report),
        variants: variants(report),
        tests: report.tests.as_ref().map(|tests| tests.counts),
        failed_tests: suite::failures(report)
            .map(|test| test.name.clone())
            .collect(),
        artifacts: report
            .artifacts
            .iter()
            .map(|file| file.path.clone())
            .collect(),
        timings: if is_timed {
            timings(report)
        } else {
            Vec::new()
        },
    }
}

/// Whether a check failed only for want of a driver. On Windows a cell cannot be given one.
pub fn needs_driver(observed: &Observed, report: &CheckReport) -> bool {
    if !Platform::HOST.is_windows() || report.kind == CheckKind::WarmUp {
        return false;
    }
    let (status, _) = status(observed, report);
    let mut messages = report
        .faults()
        .filter_map(faults::original_message)
        .chain([machine::output_tail(report)]);
    status.is_failure()
        && messages.any(|message| driver::asks_for_absent_driver(observed, report, message))
}

/// Whether a check finished without using the GPU that it was given.
pub fn fell_back_to_cpu(observed: &Observed, report: &CheckReport) -> bool {
    let left_gpu_unused = match report.kind {
        CheckKind::Command { gpu, .. } => {
            gpu && report.held_gpu == Some(false)
                && report.missing_output.is_none()
                && suite::failures(report).next().is_none()
        }
        _ => report.facts.contains(&Fact::RanOnCpu),
    };
    left_gpu_unused && observed.gpu.is_some() && report.ending == Ending::Exited(0)
}

fn status(observed: &Observed, report: &CheckReport) -> StatusAndReason {
    match &report.ending {
        Ending::Skipped(reason) => skipped(reason),
        Ending::TimedOut => {
            let reason = format!("it was still running after {:.0} s", report.seconds);
            (CheckStatus::TimedOut, Some(reason))
        }
        Ending::Killed(signal) => {
            let reason = format!("it was killed by {signal}");
            (CheckStatus::Crashed, Some(reason))
        }
        Ending::NotStarted(why) => failed(format!("it could not start: {why}")),
        Ending::Exited(code) => status_after_exit(observed, report, *code),
    }
}

fn status_after_exit(observed: &Observed, report: &CheckReport, code: i32) -> StatusAndReason {
    if NtStatus::from_exit_code(code).is_some() {
        return (CheckStatus::Crashed, aborts::reason(report));
    }
    if let Some(fault) = report.faults().next() {
        return match excuse_without_gpu(observed, report, fault) {
            Some(excuse) if code == 0 => skipped(excuse),
            _ => failed(faults::describe(fault)),
        };
    }

    let is_command = matches!(report.kind, CheckKind::Command { .. } | CheckKind::Build);
    let silence = if report.output.trim().is_empty() {
        " and no output"
    } else {
        ""
    };
    // A script may hide its tests' exit code, and a suite that skips every test exits with 0.
    if let Some(reason) = suite::failure_reason(report) {
        return failed(reason);
    }
    if let Some(reason) = suite::skip_reason(report, code) {
        return skipped(&reason);
    }
    if code == SKIP_EXIT_CODE && report.kind.is_workload() && is_command {
        return skipped(&format!("it exited with {code}"));
    }
    if code != 0 {
        return failed(aborts::reason(report).unwrap_or(format!("it exited with {code}{silence}")));
    }
    if let Some(text) = &report.missing_output {
        return failed(format!("it exited with 0 and never printed `{text}`"));
    }
    if fell_back_to_cpu(observed, report) {
        return failed("it did not use the GPU that it was given".into());
    }

    // A built-in check reports `Fact::Closed` as its last act. Exit code 0 alone is not enough,
    // since a library may call `exit(0)` half-way.
    let closing_record = report.facts.iter().find_map(|fact| match fact {
        Fact::Closed { skipped } => Some(skipped),
        _ => None,
    });
    match closing_record {
        Some(Some(reason)) => skipped(reason),
        None if !is_command => failed(format!("it exited half-way with 0{silence}")),
        _ => (CheckStatus::Passed, None),
    }
}

/// Returns the reason to skip a check whose fault only shows that the cell has no GPU.
fn excuse_without_gpu(
    observed: &Observed,
    report: &CheckReport,
    fault: &Fault,
) -> Option<&'static str> {
    if observed.gpu.is_some() {
        return None;
    }
    match (report.kind, fault) {
        (CheckKind::Framework, Fault::Exception { message }) if driver::says_no_device(message) => {
            Some("it cannot compute without a GPU")
        }
        (CheckKind::WheelImport, Fault::Import { message })
            if driver::says_no_device(message)
                || driver::asks_for_absent_driver(observed, report, message) =>
        {
            Some("it cannot be imported without a GPU")
        }
        _ => None,
    }
}

fn failed(reason: String) -> StatusAndReason {
    (CheckStatus::Failed, Some(reason))
}

fn skipped(reason: &str) -> StatusAndReason {
    (CheckStatus::Skipped, Some(reason.to_owned()))
}

/// Returns `cpu` or the GPU's model, if it is known which did the check's work.
fn device(observed: &Observed, report: &CheckReport) -> Option<String> {
    if report.facts.contains(&Fact::RanOnCpu) {
        return Some("cpu".into());
    }
    let mut facts = report.facts.iter();
    if report.held_gpu == Some(true) || facts.any(|fact| matches!(fact, Fact::RanOnGpu { .. })) {
        return observed.gpu.map(|gpu| gpu.name.clone());
    }
    None
}

/// Returns the file from which each Python module under test was imported. If there were two, it is
/// the one that hides the installed module.
fn imported_files(report: &CheckReport) -> BTreeMap<String, String> {
    let mut imports: Vec<_> = report.imports().collect();
    // The hiding files sort last, so they overwrite the others in the map.
    imports.sort_by_key(|(_, _, hides_installed)| *hides_installed);
    imports
        .into_iter()
        .map(|(module, path, _)| (module.into(), path.into()))
        .collect()
}

fn built_with(report: &CheckReport) -> BTreeMap<String, Version> {
    let mut versions = BTreeMap::new();
    for library in Library::all() {
        if let Some(version) = report.built_with(library) {
            versions.insert(library.key().to_owned(), version.clone());
        }
    }
    if let Some((built, _)) = report.tensorrt() {
        versions.insert("tensorrt".to_owned(), built.clone());
    }
    versions
}

fn timings(report: &CheckReport) -> Vec<Timing> {
    let timings = report.facts.iter().filter_map(|fact| match fact {
        Fact::Timing { timing } => Some(timing.clone()),
        _ => None,
    });
    timings.collect()
}

/// Returns the result of each variant of a workload. The last fact about a variant decides.
fn variants(report: &CheckReport) -> Vec<VariantResult> {
    let mut variants = IndexMap::new();
    for fact in &report.facts {
        let (name, (status, reason)) = match fact {
            Fact::Variant { name, skipped: why } => match why {
                Some(why) => (name, skipped(why)),
                None => (name, (CheckStatus::Passed, None)),
            },
            Fact::Fault { fault } => match failed_variant(fault) {
                Some(name) => (name, failed(faults::describe(fault))),
                None => continue,
            },
            _ => continue,
        };
        let variant = VariantResult {
            name: name.clone(),
            status,
            reason,
        };
        variants.insert(name, variant);
    }
    variants.into_values().collect()
}

fn failed_variant(fault: &Fault) -> Option<&String> {
    match fault {
        Fault::Call { variant, .. } => variant.as_ref(),
        Fault::WrongResult { mismatch } => Some(&mismatch.variant),
        _ => None,
    }
}
