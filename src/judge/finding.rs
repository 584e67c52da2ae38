//! A finding is one thing that is wrong with a tested combination, with its cause, evidence and
//! fix. [`JudgedFinding`] keeps the evidence structured, so that `doctor` can filter it. It becomes
//! a plain-text [`Finding`] when it is stored.

use std::fmt;

use crate::model::{Cause, CheckReport, Finding};

/// One thing that is wrong with a cell.
#[derive(Clone, Debug)]
pub struct JudgedFinding {
    pub cause: Cause,
    pub summary: String,
    /// The names of the checks that showed it.
    pub checks: Vec<String>,
    pub evidence: Vec<EvidenceLine>,
    pub fix: String,
    /// The file names that a loader looked for and did not find.
    pub missing_libraries: Vec<String>,
}

/// One line of the evidence for a finding.
#[derive(Clone, Debug, PartialEq)]
pub enum EvidenceLine {
    /// A file that was loaded: its path, and its release if that is known.
    Loaded(String),
    /// The message with which a check failed.
    Symptom { check: String, message: String },
    /// Any other line, such as one of a check's output.
    Other(String),
}

impl JudgedFinding {
    /// Creates a finding that one check showed, with no evidence yet.
    pub(super) fn new(report: &CheckReport, cause: Cause, summary: String, fix: String) -> Self {
        Self {
            cause,
            summary,
            checks: vec![report.name.clone()],
            evidence: Vec::new(),
            fix,
            missing_libraries: Vec::new(),
        }
    }

    pub(super) fn with_evidence(mut self, lines: impl IntoIterator<Item = EvidenceLine>) -> Self {
        self.evidence.extend(lines);
        self
    }

    /// Adds this finding to a list. One problem shows in many checks, so findings of one cause are
    /// merged, except for causes that may be a different problem in each check.
    pub(super) fn merge_into(self, findings: &mut Vec<Self>) {
        let is_per_check = matches!(
            self.cause,
            Cause::Undetermined | Cause::WrongResult | Cause::CpuFallback | Cause::TestsFailed
        );
        let same = findings.iter_mut().find(|earlier| {
            earlier.cause == self.cause && (!is_per_check || earlier.checks == self.checks)
        });
        let Some(earlier) = same else {
            findings.push(self);
            return;
        };

        push_new(&mut earlier.checks, self.checks);
        push_new(&mut earlier.evidence, self.evidence);
        push_new(&mut earlier.missing_libraries, self.missing_libraries);
    }
}

impl From<JudgedFinding> for Finding {
    fn from(finding: JudgedFinding) -> Self {
        Self {
            cause: finding.cause,
            summary: finding.summary,
            checks: finding.checks,
            evidence: finding.evidence.iter().map(ToString::to_string).collect(),
            fix: finding.fix,
        }
    }
}

impl fmt::Display for EvidenceLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loaded(file) => write!(formatter, "loaded {file}"),
            Self::Symptom { check, message } => write!(formatter, "{check}: {message}"),
            Self::Other(text) => formatter.write_str(text),
        }
    }
}

/// Appends the items that a list does not have yet.
pub fn push_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
