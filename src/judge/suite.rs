//! Judges a user's command by the tests in its JUnit report.

use super::faults;
use super::finding::EvidenceLine;
use crate::model::{CheckReport, FailedTest};
use crate::util::text;

/// How many failed tests a sentence names, and how many a finding quotes.
const NAMED_TESTS: usize = 3;
const QUOTED_TESTS: usize = 20;

/// The exit code of a pytest that had no test to run, as when every module skips itself.
const NOTHING_COLLECTED: i32 = 5;

/// Returns the tests that failed, as far as the report names them.
pub fn failures(report: &CheckReport) -> impl Iterator<Item = &FailedTest> {
    report.tests.iter().flat_map(|tests| &tests.failures)
}

/// Says which tests failed, if any did.
pub fn failure_reason(report: &CheckReport) -> Option<String> {
    let counts = report.tests.as_ref()?.counts;
    if counts.failed == 0 {
        return None;
    }
    let named = failures(report).take(NAMED_TESTS);
    let names: Vec<String> = named.map(|test| faults::clip(&test.name)).collect();
    let mut reason = format!(
        "{} of {} failed: {}",
        counts.failed,
        text::count((counts.passed + counts.failed) as usize, "test"),
        names.join(", ")
    );
    if counts.failed as usize > names.len() {
        reason += &format!(" and {} more", counts.failed as usize - names.len());
    }
    Some(reason)
}

/// Says why a command that exited with `code` tested nothing, if that is so.
pub fn skip_reason(report: &CheckReport, code: i32) -> Option<String> {
    let counts = report.tests.as_ref()?.counts;
    match (code, counts.skipped) {
        _ if counts.any_ran() => None,
        (0, 0) => Some("it ran no test".into()),
        (0 | NOTHING_COLLECTED, skipped @ 1..) => {
            Some(format!("every test was skipped ({skipped})"))
        }
        _ => None,
    }
}

/// Quotes the first line of each failed test's message.
pub fn evidence(report: &CheckReport) -> impl Iterator<Item = EvidenceLine> {
    failures(report).take(QUOTED_TESTS).map(|test| {
        let message = test.message.trim().lines().next().unwrap_or_default();
        EvidenceLine::Other(faults::clip(&format!("{}: {message}", test.name)))
    })
}
