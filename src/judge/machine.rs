//! Recognises faults of the machine or of knowngood itself, such as a full disk or a lost GPU.
//! These say nothing about the stack (the driver, libraries and framework under test), so a cell,
//! one tested combination, gets the verdict `error` for them and never `fails`.

use super::observed::Observed;
use super::{driver, faults};
use crate::model::{
    CheckKind, CheckReport, CheckResult, CheckStatus, Component, DriverMode, Ending, Fact, Fault,
    Gpu, Library, NtStatus, Status,
};
use crate::probe::TOGETHER;
use crate::util::text;

/// How the name of a status ends if the GPU is gone, taken or broken.
const LOST_DEVICE: [&str; 8] = [
    "NO_DEVICE",
    "NoDevice",
    "DEVICE_UNAVAILABLE",
    "DevicesUnavailable",
    "SYSTEM_NOT_READY",
    "SystemNotReady",
    "ECC_UNCORRECTABLE",
    "ECCUncorrectable",
];
/// What operating systems say of a full disk.
const FULL_DISK: [&str; 3] = [
    "No space left on device",
    "Disk quota exceeded",
    "not enough space on the disk",
];
/// What glibc's loader says when it may not map a library.
const UNMAPPABLE: &str = "failed to map segment from shared object";
/// How a shell's complaint about a program that it cannot start ends.
const SHELL_COMPLAINTS: [&str; 4] = [
    ": not found",
    ": command not found",
    ": Permission denied",
    ": No such file or directory",
];

/// Returns the end of a check's output, which is searched for signs of a machine's fault.
pub fn output_tail(report: &CheckReport) -> &str {
    text::tail(&report.output, 2000)
}

/// Describes the fault of the machine that kept a check from an answer, if there was one.
pub fn fault(observed: &Observed, report: &CheckReport, check: &CheckResult) -> Option<String> {
    if !check.status.is_failure() && harness_fault(report).is_none() {
        return untraced_load(report, check);
    }
    let reason = check.reason.as_deref().unwrap_or_default();
    process_fault(report, reason).or_else(|| gpu_fault(observed, report, reason))
}

fn harness_fault(report: &CheckReport) -> Option<&Fault> {
    report
        .faults()
        .find(|fault| matches!(fault, Fault::Harness { .. }))
}

/// Describes a load check that passed, although the dynamic loader's trace does not list its
/// library. Nothing then shows that it tested the right file.
fn untraced_load(report: &CheckReport, check: &CheckResult) -> Option<String> {
    let name = &report.name;
    // The check `cudnn-ops` loads the library `cudnn_ops`.
    let key = match name.as_str() {
        TOGETHER => Component::CUDNN.key.clone(),
        name => name.replacen("cudnn-", "cudnn_", 1),
    };
    let is_traced = report.mapped.iter().any(|file| file.key == key);
    if report.kind != CheckKind::Load || check.status != CheckStatus::Passed || is_traced {
        return None;
    }
    Some(format!(
        "`{name}` passed, but the loader's trace does not show which file it loaded."
    ))
}

/// Describes why a check's process could not start, or ran out of a resource.
fn process_fault(report: &CheckReport, reason: &str) -> Option<String> {
    let name = &report.name;
    if let Some(limit) = &report.limit_hit {
        return Some(format!(
            "`{name}` ran into the cell's limit on {limit}. Raise `limits.{limit}`, or lower --jobs."
        ));
    }
    if let Ending::NotStarted(why) = &report.ending {
        return Some(format!(
            "`{name}` could not start: {why}. A cell has only its image, its layers and the matrix's folder."
        ));
    }
    if let Some(complaint) = shell_complaint(report) {
        let complaint = text::printable(complaint);
        return Some(format!("`{name}` could not start: {complaint}"));
    }

    if let Some(fault) = harness_fault(report) {
        let why = faults::describe(fault);
        return Some(format!("`{name}` could not be judged: {why}."));
    }
    if let Some(abort) = &report.abort
        && abort.status == NtStatus::WINE_STUB
    {
        return Some(format!("`{name}` could not be judged: {reason}."));
    }

    let tail = output_tail(report);
    if let Some(sign) = FULL_DISK.iter().find(|sign| tail.contains(*sign)) {
        return Some(format!("`{name}` ran out of disk space ({sign})."));
    }
    let first_message = report.faults().next().and_then(faults::original_message);
    if tail.contains(UNMAPPABLE) || first_message.is_some_and(|text| text.contains(UNMAPPABLE)) {
        return Some(format!(
            "`{name}` could not map a library into memory. Check `ulimit -v`, and that the cache is not on a noexec mount."
        ));
    }
    None
}

/// Describes why a check could not use the driver or the GPU that it was given.
fn gpu_fault(observed: &Observed, report: &CheckReport, reason: &str) -> Option<String> {
    let tail = output_tail(report);
    let is_driver_supplied = matches!(
        observed.driver_mode,
        Some(DriverMode::ForwardCompat | DriverMode::LoadOnly)
    );
    if is_driver_supplied
        && (driver::is_driver_refusal(tail)
            || driver::refused_supplied_driver(std::slice::from_ref(report)).is_some())
    {
        return Some(format!(
            "This machine refused the user-mode driver that the cell was given: {reason}."
        ));
    }
    if observed.gpu.is_some() && report.kind.is_gpu_workload() && driver::says_no_device(tail) {
        return Some(format!("The cell's GPU is missing or unusable: {reason}."));
    }

    let status = faults::failed_calls(report).find(|status| is_lost_device(status))?;
    Some(format!(
        "The cell's GPU is missing or unusable: {} returned {}.",
        status.function, status.name
    ))
}

fn is_lost_device(status: &Status) -> bool {
    (status.function == "cuInit" && !driver::is_driver_refusal(&status.name))
        || LOST_DEVICE.iter().any(|sign| status.name.ends_with(sign))
}

/// Whether a check's error lies in the cell itself, so that a retry would only repeat it.
pub fn would_recur(report: &CheckReport) -> bool {
    let cannot_start = match &report.ending {
        Ending::NotStarted(why) => !FULL_DISK.iter().any(|sign| why.contains(sign)),
        _ => shell_complaint(report).is_some(),
    };
    cannot_start || report.limit_hit.is_some()
}

/// Returns a check's last line, if a shell says in it that it could not start a program.
fn shell_complaint(report: &CheckReport) -> Option<&str> {
    // A shell exits with 126 if it cannot execute a program, and with 127 if it cannot find it.
    if !matches!(report.ending, Ending::Exited(126 | 127)) {
        return None;
    }
    // The loader exits with 127 too, and a missing library is the stack's problem.
    output_tail(report).lines().last().filter(|line| {
        SHELL_COMPLAINTS.iter().any(|end| line.ends_with(end)) && !line.contains("shared libraries")
    })
}

/// Says what is wrong with the machine, given the reports of a canary: a minimal cell that tests
/// only the machine itself. `gpu` is the one GPU that the canary should see.
pub fn canary_fault(reports: &[CheckReport], gpu: Option<&Gpu>) -> Option<String> {
    for report in reports {
        match (&report.ending, report.faults().next()) {
            (Ending::NotStarted(why), _) => return Some(why.clone()),
            // If an image is too old for the runner's driver, each cell reports that itself.
            (_, Some(Fault::Abi { .. })) | (Ending::Exited(0), None) => {}
            (_, Some(fault)) => {
                return report
                    .image_driver_message()
                    .or(Some(faults::describe(fault)));
            }
            (_, None) => return Some(format!("the `{}` check did not finish", report.name)),
        }
    }

    let gpu = gpu?;
    let visible: Vec<&Gpu> = reports
        .iter()
        .filter(|report| report.name == Library::Driver.key())
        .flat_map(|report| &report.facts)
        .filter_map(|fact| match fact {
            Fact::Visible { gpu } => Some(gpu),
            _ => None,
        })
        .collect();
    if visible == [gpu] {
        return None;
    }
    Some(format!(
        "it was given one {} and sees {}",
        gpu.name,
        text::count(visible.len(), "GPU")
    ))
}
