//! Chooses the verdict of a cell (one tested combination) from the results of its checks and the
//! findings of what is wrong, and says why in a sentence. A cell that passes gets `works` only if
//! it was shown to compute on a GPU, and otherwise `loads`.

use super::finding::JudgedFinding;
use super::observed::Observed;
use super::{checks, components, identity};
use crate::model::{Cause, CheckKind, CheckResult, CheckStatus, Ending, Gpu, Limitation, Verdict};
use crate::util::text;

/// What became of a cell's checks. The verdict is chosen from these.
#[derive(Default)]
pub struct Outcomes {
    /// The results of the load checks and imports.
    pub checks: Vec<CheckResult>,
    pub workloads: Vec<CheckResult>,
    pub findings: Vec<JudgedFinding>,
    /// The first fault of the machine that kept a check from an answer.
    pub machine_fault: Option<String>,
}

/// How far a cell that passed has shown that it computes on a GPU.
enum Proof<'a> {
    /// This many workloads passed on the GPU, so the cell `works`.
    Complete { gpu: &'a Gpu, workloads: usize },
    /// The cell only `loads`. The text is the clause of its summary that says why.
    Lacking(String),
}

/// Returns the verdict and its summary. The findings must be sorted by cause.
pub fn decide(observed: &Observed, outcomes: &Outcomes) -> (Verdict, String) {
    if let Some(decided) = decide_without_pass(observed, outcomes) {
        return decided;
    }

    let (verdict, mut summary) = match proof(observed, outcomes) {
        Proof::Complete { gpu, workloads } => {
            let count = text::count(workloads, "GPU workload");
            (Verdict::Works, format!("{count} passed on {}.", gpu.name))
        }
        Proof::Lacking(clause) => {
            let passed = all_results(outcomes).filter(|check| check.status == CheckStatus::Passed);
            let count = text::count(passed.count(), "check");
            (Verdict::Loads, format!("{count} passed, {clause}."))
        }
    };
    if let Some(gpu) = observed.gpu {
        for limitation in Limitation::find(&outcomes.workloads, &gpu.capability) {
            summary += &format!(" {}", limitation.sentence());
        }
    }
    (verdict, summary)
}

/// Returns the verdict of a cell that did not pass, or `None` if it did.
fn decide_without_pass(observed: &Observed, outcomes: &Outcomes) -> Option<(Verdict, String)> {
    let findings = &outcomes.findings;
    // Whatever befell the machine afterwards, these numbers were computed and were wrong.
    if findings
        .iter()
        .any(|finding| finding.cause == Cause::WrongResult)
    {
        return Some((Verdict::Fails, findings[0].summary.clone()));
    }
    if let Some(error) = observed.cut_short {
        return Some((error.verdict(), error.to_string()));
    }

    let warm_up_timed_out = observed
        .reports
        .iter()
        .any(|report| report.kind == CheckKind::WarmUp && report.ending == Ending::TimedOut);
    if warm_up_timed_out && findings.is_empty() {
        let summary = "The warm-up ran out of time. Run again, since compiled PTX is kept, or raise `limits.warm_up`.";
        return Some((Verdict::Untested, summary.into()));
    }
    if all_results(outcomes).all(is_skipped) {
        let summary = match all_results(outcomes).find_map(|check| check.reason.as_ref()) {
            Some(why) => format!("Every check was skipped: {why}."),
            None => "The cell has nothing to run.".into(),
        };
        return Some((Verdict::Untested, summary));
    }
    if let Some(fault) = &outcomes.machine_fault {
        return Some((Verdict::Error, fault.clone()));
    }

    if let Some(first) = findings.first() {
        let is_stack_sound = !outcomes.checks.is_empty()
            && findings
                .iter()
                .all(|finding| concerns_only_commands(observed, finding));
        let summary = match first.cause {
            Cause::Undetermined if is_stack_sound => {
                format!("The stack's checks passed; {}", first.summary)
            }
            Cause::TestsFailed if is_stack_sound => {
                format!("The stack's checks passed. {}", first.summary)
            }
            _ => first.summary.clone(),
        };
        return Some((Verdict::Fails, summary));
    }

    let mut reports = observed.reports.iter();
    let blocked = reports.find(|report| checks::needs_driver(observed, report))?;
    let summary = format!(
        "`{}` could not run: {}.",
        blocked.name,
        checks::NEEDS_DRIVER
    );
    Some((Verdict::Untested, summary))
}

/// Decides whether a cell that passed has also shown that it computes on its GPU.
fn proof<'a>(observed: &Observed<'a>, outcomes: &Outcomes) -> Proof<'a> {
    let workloads = &outcomes.workloads;
    // Only the user's own commands have a role. They are searched first, since a skipped set-up
    // step is the reason for the skips after it.
    let commands = workloads.iter().filter(|check| check.role.is_some());
    if let Some(check) = commands
        .chain(&outcomes.checks)
        .find(|check| is_skipped(check))
    {
        let reason = check.reason.as_deref().unwrap_or_default();
        return Proof::Lacking(format!("but `{}` was skipped: {reason}", check.name));
    }

    let Some(gpu) = observed.gpu else {
        if !workloads.is_empty() && workloads.iter().all(is_skipped) {
            return Proof::Lacking("with no GPU, and every workload was skipped".into());
        }
        return Proof::Lacking("with no GPU".into());
    };
    if let Some(file) = identity::unidentified_file(observed) {
        return Proof::Lacking(format!("but it is unknown which copy {} was", file.path));
    }

    let gpu_workloads: Vec<&CheckResult> = workloads
        .iter()
        .filter(|check| is_gpu_workload(observed, check))
        .collect();
    if gpu_workloads.is_empty() {
        return Proof::Lacking("and none of them is a GPU workload".into());
    }
    for check in &gpu_workloads {
        if check.status != CheckStatus::Passed || check.device.as_ref() != Some(&gpu.name) {
            let reason = check.reason.as_deref().unwrap_or("it named no device");
            return Proof::Lacking(format!(
                "but `{}` did not run on the GPU: {reason}",
                check.name
            ));
        }
    }
    if let Some(component) = components::only_loaded(observed) {
        return Proof::Lacking(format!("but no GPU workload used {}", component.title));
    }
    Proof::Complete {
        gpu,
        workloads: gpu_workloads.len(),
    }
}

fn all_results(outcomes: &Outcomes) -> impl Iterator<Item = &CheckResult> {
    outcomes.checks.iter().chain(&outcomes.workloads)
}

fn is_skipped(check: &CheckResult) -> bool {
    check.status == CheckStatus::Skipped
}

fn is_gpu_workload(observed: &Observed, check: &CheckResult) -> bool {
    let mut reports = observed.reports.iter();
    reports.any(|report| report.name == check.name && report.kind.is_gpu_workload())
}

/// Whether only the user's own commands showed a finding.
fn concerns_only_commands(observed: &Observed, finding: &JudgedFinding) -> bool {
    observed
        .reports
        .iter()
        .filter(|report| finding.checks.contains(&report.name))
        .all(|report| matches!(report.kind, CheckKind::Command { .. }))
}
