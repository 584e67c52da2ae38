//! Describes how the result of one cell (one tested combination of versions) changed between two
//! nights. A night is one round of the matrix, on one machine or merged from several.

use jiff::Timestamp;
use serde::Serialize;

use super::versions::{PackageChange, VersionChange, package_changes, version_changes};
use crate::model::{Attempt, Axis, CellResult, Gone, Past, Verdict};

/// What happened to a cell. The worst news sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    /// It passed before, and now fails.
    Regressed,
    /// It no longer shows something that it showed before, such as a pass on a GPU.
    EvidenceLost,
    Slower,
    /// It failed, and then passed when it was run again.
    Flaky,
    /// Like `EvidenceLost`, but the earlier outcome was not from a GPU: the cell now has an
    /// `error`, is `untested`, or skips what failed.
    Undecided,
    /// Its verdict or cause changed in any other way.
    Changed,
    /// It fails, and a new `expect` entry in the matrix declares that failure known.
    Accepted,
    Fixed,
    EvidenceGained,
    Faster,
    /// It has the same outcome with other packages.
    Updated,
    New,
    /// The newer night no longer has the result.
    Gone,
}

/// One change of one cell on one machine.
#[derive(Clone)]
pub struct Change<'a> {
    pub kind: ChangeKind,
    pub subject: Subject<'a>,
    /// The earlier result that it is compared with. For a regression, that is the last pass.
    pub before: Option<Past>,
    /// If the result was kept from an earlier night, the newer night's attempt to run it again.
    pub attempt: Option<&'a Attempt>,
    /// When a regression first failed.
    pub since: Option<Timestamp>,
    /// The name of each benchmark that changed, with its new time divided by the earlier one.
    pub timings: Vec<(String, f64)>,
}

/// The result that a change is about.
#[derive(Clone)]
pub enum Subject<'a> {
    /// The newer night made it.
    Fresh(&'a CellResult),
    /// The newer night kept it from an earlier one.
    Carried(&'a CellResult),
    /// Only the older night has it.
    Missing(Box<Gone>),
}

/// Where a changed cell ran.
pub struct TestMachine<'a> {
    pub platform: &'a str,
    pub gpu: Option<&'a str>,
    /// The driver's version.
    pub driver: Option<&'a str>,
}

impl<'a> Change<'a> {
    pub(super) fn new(kind: ChangeKind, subject: Subject<'a>, before: Option<Past>) -> Self {
        Self {
            kind,
            subject,
            before,
            attempt: None,
            since: None,
            timings: Vec::new(),
        }
    }

    /// Returns the change for a result that the newer night does not have.
    pub(super) fn missing(kind: ChangeKind, gone: Gone) -> Self {
        let before = Some(gone.last.clone());
        Self::new(kind, Subject::Missing(Box::new(gone)), before)
    }

    /// Returns the newer night's result, if it has one.
    pub fn result(&self) -> Option<&'a CellResult> {
        match self.subject {
            Subject::Fresh(result) | Subject::Carried(result) => Some(result),
            Subject::Missing(_) => None,
        }
    }

    /// Returns the id of the cell.
    pub fn id(&self) -> &str {
        match &self.subject {
            Subject::Fresh(result) | Subject::Carried(result) => &result.id,
            Subject::Missing(gone) => &gone.id,
        }
    }

    pub fn machine(&self) -> TestMachine<'_> {
        let (platform, gpu, resolved) = match &self.subject {
            Subject::Fresh(result) | Subject::Carried(result) => {
                (result.system(), &result.gpu, &result.resolved)
            }
            Subject::Missing(gone) => (gone.system(), &gone.last.gpu, &gone.last.resolved),
        };
        TestMachine {
            platform,
            gpu: gpu.as_deref(),
            driver: resolved.get(Axis::Driver.key()).map(String::as_str),
        }
    }

    /// Returns the newer night's verdict. A regression `fails` until a run decides otherwise.
    pub fn new_verdict(&self) -> Option<Verdict> {
        if self.kind == ChangeKind::Regressed {
            return Some(Verdict::Fails);
        }
        match self.attempt {
            Some(attempt) => Some(attempt.verdict),
            None => Some(self.result()?.verdict),
        }
    }

    /// Returns the earlier and the later verdict, or only one if they are equal or one is missing.
    pub fn verdicts(&self) -> Vec<Verdict> {
        let mut verdicts = Vec::from_iter(self.before.as_ref().map(|past| past.verdict));
        verdicts.extend(self.new_verdict());
        verdicts.dedup();
        verdicts
    }

    /// Whether the newer night ran the cell to an outcome.
    pub fn is_decided_anew(&self) -> bool {
        matches!(self.subject, Subject::Fresh(result) if result.verdict.is_decided())
    }

    /// Returns the axes whose versions changed.
    pub fn versions(&self) -> Vec<VersionChange<'_>> {
        match (&self.before, self.result()) {
            (Some(before), Some(result)) => version_changes(before, result),
            _ => Vec::new(),
        }
    }

    /// Returns the tests that fail now, and did not in the earlier result.
    pub fn newly_failed_tests(&self) -> Vec<&'a String> {
        let failed = self.result().into_iter().flat_map(CellResult::failed_tests);
        let earlier = self
            .before
            .as_ref()
            .map_or(&[][..], |past| &past.failed_tests);
        failed.filter(|test| !earlier.contains(test)).collect()
    }

    /// Returns the packages that changed.
    pub fn packages(&self) -> Vec<PackageChange> {
        match (&self.before, self.result()) {
            (Some(before), Some(result)) => package_changes(before, result),
            _ => Vec::new(),
        }
    }
}
