//! Asks a user's command for a JUnit report, and reads the tests in it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use roxmltree::{Document, Node};
use walkdir::WalkDir;

use super::spec::ProbeSpec;
use crate::model::{FailedTest, TestReport};
use crate::util::{limits, text};

/// The name of the report in a step's folder.
const REPORT: &str = "junit.xml";
const MAX_REPORT_MIB: u64 = 256;
const MAX_NAMED_FAILURES: usize = 200;
/// The most characters that are kept of a test's name or message.
const MAX_TEXT: usize = 1000;

/// Tells a command where its report goes. pytest then writes one without being asked.
pub fn request(command: &mut Command, spec: &ProbeSpec, folder: &Path) {
    let path = folder.join(REPORT);
    // The user's options come last, and so may name another place.
    let mut options = text::posix_word(&format!("--junitxml={}", path.display()));
    let variable = "PYTEST_ADDOPTS";
    if let Some(own) = spec.variable(variable).or(std::env::var(variable).ok()) {
        options = format!("{options} {own}");
    }
    command.env("KNOWNGOOD_JUNIT", path).env(variable, options);
}

/// Returns each XML file in the work folder, with the time of its last change.
pub fn in_work_folder(spec: &ProbeSpec) -> Vec<(PathBuf, SystemTime)> {
    let Some(work) = spec.work_folder() else {
        return Vec::new();
    };
    let with_time = |file: PathBuf| Some((file.clone(), file.metadata().ok()?.modified().ok()?));
    xml_files(&work).filter_map(with_time).collect()
}

/// Reads a command's report, or a folder of reports in its place. Without one, it reads the reports
/// in the work folder that are not among the `earlier` ones. The error says why the requested
/// report is unreadable.
pub fn read(
    spec: &ProbeSpec,
    folder: &Path,
    earlier: &[(PathBuf, SystemTime)],
) -> Result<Option<TestReport>, String> {
    let mut report = None;
    for file in xml_files(&folder.join(REPORT)) {
        add_file(&mut report, &file)?;
    }
    if report.is_none() {
        for file in in_work_folder(spec) {
            if !earlier.contains(&file) {
                // XML of any other kind may lie there.
                let _ = add_file(&mut report, &file.0);
            }
        }
    }
    Ok(report)
}

fn xml_files(root: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().flatten();
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .filter(|path| path.extension().is_some_and(|ending| ending == "xml"))
}

fn add_file(report: &mut Option<TestReport>, file: &Path) -> Result<(), String> {
    let bytes = limits::read_file(file, MAX_REPORT_MIB).map_err(|error| error.to_string())?;
    let xml = text::decode(&bytes).map_err(|error| error.to_string())?;
    add_tests(report, &xml)
}

/// Counts the test cases themselves, since tools disagree on what a suite's totals include.
fn add_tests(report: &mut Option<TestReport>, xml: &str) -> Result<(), String> {
    let document = Document::parse(xml).map_err(|error| error.to_string())?;
    let root = document.root_element();
    if !matches!(root.tag_name().name(), "testsuites" | "testsuite") {
        return Err("it holds no test suite".into());
    }

    let TestReport { counts, failures } = report.get_or_insert_default();
    for case in root
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
    {
        let child = |name| case.children().find(|child| child.has_tag_name(name));
        // GoogleTest and CTest mark a disabled test only in this attribute.
        let was_not_run = matches!(case.attribute("status"), Some("notrun" | "disabled"));
        if let Some(failure) = child("failure").or(child("error")) {
            counts.failed += 1;
            if failures.len() < MAX_NAMED_FAILURES {
                failures.push(failed_test(case, failure));
            }
        } else if child("skipped").is_some() || was_not_run {
            counts.skipped += 1;
        } else {
            counts.passed += 1;
        }
    }
    Ok(())
}

fn failed_test(case: Node, failure: Node) -> FailedTest {
    let name = case.attribute("name").unwrap_or("a test without a name");
    let name = match case.attribute("classname") {
        Some(class) if !class.is_empty() && class != name => format!("{class}::{name}"),
        _ => name.to_owned(),
    };
    let message = failure.attribute("message").or(failure.text());
    FailedTest {
        name: name.chars().take(MAX_TEXT).collect(),
        message: message.unwrap_or_default().chars().take(MAX_TEXT).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_are_counted_whatever_the_totals_say() {
        let xml = r#"<testsuites tests="99"><testsuite failures="0"><testsuite>
            <testcase classname="a.B" name="passes"><system-out>failure</system-out></testcase>
            <testcase classname="a.B" name="fails[&lt;1&gt;]"><failure message="1 != 2"/></testcase>
            <testcase classname="" name="breaks"><skipped/><error>no fixture</error></testcase>
            <testcase name="skips"><skipped message="no GPU"/></testcase>
            <testcase name="DISABLED_old" status="notrun"/>
            </testsuite></testsuite></testsuites>"#;
        let mut report = None;
        add_tests(&mut report, xml).unwrap();
        let TestReport { counts, failures } = report.unwrap();
        assert_eq!(counts.to_string(), "1 passed, 2 failed, 2 skipped");
        let failures = failures.iter().map(|test| (&*test.name, &*test.message));
        assert_eq!(
            Vec::from_iter(failures),
            [("a.B::fails[<1>]", "1 != 2"), ("breaks", "no fixture")]
        );
    }

    #[test]
    fn other_xml_is_no_report() {
        for xml in ["<coverage/>", "<testsuite><testcase", ""] {
            let mut report = None;
            assert!(add_tests(&mut report, xml).is_err(), "{xml}");
            assert_eq!(report, None);
        }
    }
}
