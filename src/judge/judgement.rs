//! The entry point for judging a cell, one tested combination of versions. It applies every rule to
//! the reports of the cell's checks (its test processes), gathers the findings of what is wrong,
//! and has `verdict` choose the verdict.

use super::finding::JudgedFinding;
use super::loaded::{self, LoadedLibraries};
use super::observed::Observed;
use super::verdict::{self, Outcomes};
use super::{
    aborts, build, checks, components, framework, machine, mixed_cudnn, notes, pairs, shadowing,
    symptoms,
};
use crate::explain::AdviceContext;
use crate::model::{
    Cause, CellResult, CheckKind, CheckReport, CheckResult, CheckStatus, Finding, Verdict,
};

/// Everything that follows from a cell's reports.
#[derive(Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The cause of the first finding, if the verdict is `fails`.
    pub cause: Option<Cause>,
    /// Why the cell has this verdict.
    pub summary: String,
    /// What is wrong, in the order of precedence of the causes.
    pub findings: Vec<JudgedFinding>,
    pub notes: Vec<String>,
    /// The library axes, such as `cudnn`, of which the framework mapped no file.
    pub unused: Vec<String>,
    pub loaded: LoadedLibraries,
    /// The results of the load checks and imports.
    pub checks: Vec<CheckResult>,
    pub workloads: Vec<CheckResult>,
}

/// Judges one cell. The answer depends on nothing but `observed`.
pub fn judge(observed: &Observed) -> Judgement {
    // A warm-up only lets the driver compile PTX before the real check. Its failure would show
    // again in that check, so it is ignored, except for a wrong result, which need not recur.
    let reports: Vec<&CheckReport> = observed
        .reports
        .iter()
        .filter(|report| report.kind != CheckKind::WarmUp || report.has_wrong_result())
        .collect();
    let loaded = loaded::libraries(observed);
    let mut outcomes = Outcomes::default();

    // What the files show comes first, since it explains the symptoms and names them best.
    for report in &reports {
        for finding in findings_from_files(&observed.for_check(report), report, &loaded) {
            finding.merge_into(&mut outcomes.findings);
        }
    }
    for report in reports {
        judge_check(&observed.for_check(report), report, &loaded, &mut outcomes);
    }
    outcomes.findings.sort_by_key(|finding| finding.cause);

    let (verdict, summary) = verdict::decide(observed, &outcomes);
    let cause = match outcomes.findings.first() {
        Some(finding) if verdict == Verdict::Fails => Some(finding.cause),
        _ => None,
    };
    let unused = framework::unused_axes(observed);
    Judgement {
        verdict,
        cause,
        summary,
        notes: notes::collect(observed, &loaded, &outcomes.findings, &unused),
        findings: outcomes.findings,
        unused,
        loaded,
        checks: outcomes.checks,
        workloads: outcomes.workloads,
    }
}

/// Returns what a check's files and versions show, whether or not the check failed.
fn findings_from_files(
    observed: &Observed,
    report: &CheckReport,
    loaded: &LoadedLibraries,
) -> Vec<JudgedFinding> {
    let mixed = mixed_cudnn::mixed_pairs(observed, report);

    let mut findings = mixed_cudnn::findings(observed, report, &mixed);
    findings.extend(shadowing::findings(observed, report, !mixed.is_empty()));
    findings.extend(framework::findings(observed, report, loaded));
    findings.extend(components::wrong_release(observed, report));
    findings.extend(pairs::findings(observed, report, loaded));
    findings
}

/// Adds the result of one check to `outcomes`, with the findings of its failure if it failed.
fn judge_check(
    observed: &Observed,
    report: &CheckReport,
    loaded: &LoadedLibraries,
    outcomes: &mut Outcomes,
) {
    let mut check = checks::result(observed, report);
    let machine_fault = machine::fault(observed, report, &check);
    let known_cause = outcomes
        .findings
        .iter()
        .filter(|finding| finding.checks.contains(&report.name))
        .map(|finding| finding.cause)
        .min();

    if check.status.is_failure() && machine_fault.is_none() {
        // A file that is missing because the cell has another major is only a symptom.
        let is_other_major = framework::other_major_sought(observed, report).is_some()
            && outcomes
                .findings
                .iter()
                .any(|finding| finding.cause.is_version_mismatch());
        let findings = match aborts::finding(observed, report, &check) {
            _ if report.kind == CheckKind::Build => vec![build::finding(observed, report, &check)],
            Some(finding) => vec![finding],
            None => symptoms::findings(observed, report, &check, loaded),
        };
        for mut finding in findings {
            // A sub-library from another release fails in many ways.
            if known_cause == Some(Cause::CudnnSublibraryMismatch) {
                finding.cause = Cause::CudnnSublibraryMismatch;
            }
            symptoms::add_unfound_libraries(observed, report, &mut finding);
            if !(is_other_major && finding.cause == Cause::LibraryMissing) {
                finding.merge_into(&mut outcomes.findings);
            }
        }
    } else if let Some(cause) = known_cause
        && !report.kind.is_workload()
    {
        // A load check that opened the wrong file has not passed.
        check.status = CheckStatus::Failed;
        check.reason = Some(cause.to_string());
    }

    if outcomes.machine_fault.is_none() {
        outcomes.machine_fault = machine_fault;
    }
    if report.kind.is_workload() {
        outcomes.workloads.push(check);
    } else {
        outcomes.checks.push(check);
    }
}

/// Sets the cause of a cell that `fails` because the user's own wheel cannot be installed.
pub fn blame_own_wheel(result: &mut CellResult) {
    let cause = Cause::DependencyConflict;
    result.cause = Some(cause);
    result.findings = vec![Finding {
        cause,
        summary: result.summary.clone(),
        checks: Vec::new(),
        evidence: Vec::new(),
        fix: AdviceContext::default().fix(cause),
    }];
}
