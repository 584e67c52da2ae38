//! Renders results as JUnit XML: a test case for each result, and a suite for each kind of machine.

use std::time::Duration;

use indexmap::IndexMap;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::escape::{one_line, visible};
use crate::model::{CellResult, Error, Verdict};
use crate::report::phrases;
use crate::results::AxisSet;
use crate::results::sources::Joined;
use crate::util::text;

/// How much of the end of its log goes with a failure.
const LOG_BYTES: usize = 8_000;

/// A case of one suite: a result and, if it failed, its log.
type Case<'a> = (&'a CellResult, Option<String>);

/// Returns the XML, and an error for each failure's log that could not be read.
pub async fn junit(joined: &Joined) -> Result<(String, Vec<Error>), Error> {
    let results = &joined.results;
    let mut suites: IndexMap<String, Vec<Case>> = IndexMap::new();
    let mut missing_logs = Vec::new();
    for result in &results.cells {
        let mut log = None;
        if matches!(status(result), TestCaseStatus::NonSuccess { .. }) {
            match joined.log(result).await {
                Ok(text) => log = text,
                Err(error) => missing_logs.push(error),
            }
        }
        let cases = suites.entry(suite_name(result)).or_default();
        cases.push((result, log));
    }

    let axes = AxisSet::new(&results.cells);
    let mut report = Report::new(one_line(&results.name));
    report.set_time(total_time(&results.cells));
    for (name, cases) in &suites {
        report.add_test_suite(suite(&one_line(name), cases, &axes));
    }
    let xml = report.to_string();
    let xml = xml.map_err(Error::while_trying("write the JUnit report"))?;
    Ok((xml.trim_end().to_owned(), missing_logs))
}

/// Returns how JUnit counts a result. A failure that the matrix expects counts as skipped, and so
/// does a pass that skipped a notable check.
fn status(result: &CellResult) -> TestCaseStatus {
    let failure = TestCaseStatus::non_success(NonSuccessKind::Failure);
    match result.verdict {
        Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ if phrases::known_failure(result).is_some() => TestCaseStatus::skipped(),
        Verdict::Fails => failure,
        _ if result.unexpected => failure,
        Verdict::Untested | Verdict::Unavailable => TestCaseStatus::skipped(),
        _ if result.notable_skips().next().is_some() => TestCaseStatus::skipped(),
        Verdict::Works | Verdict::Loads => TestCaseStatus::success(),
    }
}

/// Names the platform, GPU, driver mode and driver branch. With the id these identify a result, so
/// no suite has two cases of one name.
fn suite_name(result: &CellResult) -> String {
    let (_, platform, _, branch, _) = result.key();
    let mut parts = vec![platform.to_owned()];
    parts.extend(phrases::hardware(result));
    if let Some(branch) = branch {
        parts.push(format!("branch {branch}"));
    }
    parts.join(", ")
}

fn suite(name: &str, cases: &[Case], axes: &AxisSet) -> TestSuite {
    let results = cases.iter().map(|(result, _)| *result);
    let mut suite = TestSuite::new(name);
    suite.set_time(total_time(results.clone()));
    // `set_timestamp` would add a time zone, which the JUnit schema does not allow.
    if let Some(began) = results.map(|result| result.time).min() {
        let timestamp = began.strftime("%Y-%m-%dT%H:%M:%S").to_string();
        suite.extra.insert("timestamp".into(), timestamp.into());
    }

    for (result, log) in cases {
        let mut case = TestCase::new(one_line(&result.id), described_status(result));
        // CI servers split a class name at its last dot.
        case.set_classname(name.replace('.', "_"));
        case.set_time(total_time([*result]));
        case.set_system_out(content(&output(result, log.as_deref(), axes)));
        suite.add_test_case(case);
    }
    suite
}

/// Adds up the results' durations. An edited file may hold impossible ones, which count as zero.
fn total_time<'a>(results: impl IntoIterator<Item = &'a CellResult>) -> Duration {
    let seconds = results.into_iter().map(|result| result.seconds).sum();
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// Returns the [`status`] with the cause, the findings and the command that reruns the cell.
fn described_status(result: &CellResult) -> TestCaseStatus {
    let message = match (phrases::known_failure(result), &result.expected) {
        (Some(why), _) => format!("Known failure: {why}"),
        (None, Some(why)) => format!("{}, but was expected to fail: {why}", result.verdict),
        (None, None) => format!("{}: {}", result.verdict, result.summary),
    };

    // The body repeats the message, because some servers show only the body.
    let mut body = vec![message.clone()];
    for finding in &result.findings {
        body.push(format!("{}: {}", finding.cause, finding.summary));
        body.extend(finding.evidence.iter().map(|line| format!("  {line}")));
        body.push(format!("Fix: {}", finding.fix));
    }
    body.extend(result.failed_tests().map(|test| format!("Failed: {test}")));
    if let Some(command) = &result.rerun {
        body.push(format!("Rerun: {command}"));
    }

    let mut status = status(result);
    status.set_type(match result.cause {
        Some(cause) => cause.to_string(),
        None => result.verdict.to_string(),
    });
    status.set_message(one_line(&message));
    status.set_description(content(&body.join("\n")));
    status
}

/// Returns a case's standard output: its verdict, its versions and caveats, and the end of its log.
fn output(result: &CellResult, log: Option<&str>, axes: &AxisSet) -> String {
    let mut facts = Vec::new();
    for (key, value) in &result.resolved {
        facts.push(format!("{} {value}", axes.title(key)));
    }
    facts.extend(phrases::caveats(result));
    facts.extend(result.tests().map(|tests| format!("tests: {tests}")));

    let output = format!(
        "{}: {}\n{}\n\n{}",
        result.verdict,
        result.summary,
        facts.join(", "),
        text::tail(log.unwrap_or_default(), LOG_BYTES)
    );
    output.trim_end().to_owned()
}

/// Makes an element's text harmless. Jenkins and GitLab would publish the file that
/// `[[ATTACHMENT|path]]` names. Tabs become spaces, because quick-junit would drop them.
fn content(text: &str) -> String {
    visible(text)
        .replace("[[ATTACHMENT|", "[[ ATTACHMENT|")
        .replace('\t', "    ")
}
