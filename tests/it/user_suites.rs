//! A workload's JUnit report, and what a workload may ask of the runner.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Project, Transcript};

const PASSED: &str = r#"<testcase classname="t" name="adds"/>"#;
const SKIPPED: &str = r#"<testcase classname="t" name="on_gpu"><skipped/></testcase>"#;
const FAILED: &str = r#"<testcase classname="t" name="pools[&lt;b&gt;]"><failure message="assert 1 == 2"/></testcase>"#;

/// Returns a project whose workload reports the tests of [`report`], and then runs `ending`.
fn suite(ending: &str) -> Project {
    Project::new(&format!(
        "vars: {{ n: 1 }}\nworkloads: [{{ name: tests, run: 'cp suite.xml $KNOWNGOOD_JUNIT; {ending}' }}]"
    ))
}

fn report(project: &Project, cases: &[&str]) {
    project.write(
        "suite.xml",
        format!(
            "<testsuites><testsuite>{}</testsuite></testsuites>",
            cases.concat()
        ),
    );
}

#[test]
fn failed_tests_are_named_in_every_output() {
    // The script hides its tests' exit code.
    let project = suite("exit 0");
    report(&project, &[PASSED, SKIPPED]);
    project
        .knowngood(&["run", "--runtime", "local", "--out", "first"])
        .exits(0);
    report(&project, &[PASSED, SKIPPED, FAILED]);
    let output = project.run(&["--no-confirm"]).exits(1);
    let cell = output.only_cell().is("tests-failed");
    assert_eq!(
        cell.check("tests")["tests"],
        json!({ "passed": 1, "failed": 1, "skipped": 1 })
    );
    assert_snapshot!(output.printed());

    project
        .knowngood(&["diff", "first", "reports"])
        .exits(1)
        .contains_test_data("t::pools[<b>]");
    let junit = project.knowngood(&["report", "reports", "--format", "junit"]);
    junit.exits(0).contains_test_data("t::pools[&lt;b&gt;]");
    let pages = project.pages();
    assert!(pages.contains("t::pools[&lt;b&gt;]") && !pages.contains("[<b>]"));
}

#[test]
fn suite_that_ran_no_test_is_a_skip() {
    for (cases, ending) in [
        (&[SKIPPED][..], "exit 0"),
        (&[SKIPPED], "exit 5"),
        (&[], "exit 0"),
    ] {
        let project = suite(ending);
        report(&project, cases);
        let cell = project.run(&[]).exits(3).only_cell();
        assert_eq!(cell.status("tests"), "skipped", "{cases:?} {ending}");
    }
}

#[test]
fn passing_tests_hide_no_crash_and_no_broken_report() {
    let project = suite("kill -SEGV $$");
    report(&project, &[PASSED]);
    assert_eq!(
        project
            .run(&["--no-confirm"])
            .exits(1)
            .only_cell()
            .text("verdict"),
        "fails"
    );

    let project = suite("exit 0");
    project.write("suite.xml", "<testsuite><testcase");
    project.run(&[]).exits(3).only_cell().is("error");
}

#[test]
fn what_the_runner_lacks_is_refused_before_anything_runs() {
    let mut transcript = Transcript::default();
    for rest in [
        "workloads: [{ name: a, run: 'touch ran', data: { images: absent } }]",
        "workloads: [{ name: a, run: 'touch ran', secrets: [ABSENT_WORD] }]",
        "workloads: [{ name: a, run: 'touch ran', artifacts: [../a] }]",
        "workloads: [{ name: a, run: 'touch ran' }]\nenv: { A: 'x${PRESENT_WORD}' }",
        "workloads: [{ name: a, run: 'touch ran' }]\nenv: { ABSENT_WORD: $ABSENT_WORD }",
    ] {
        let project = Project::new(&format!("vars: {{ n: 1 }}\n{rest}")).env("PRESENT_WORD", "1");
        transcript.add(rest, project.run(&[]).refusal());
        assert!(!project.path("ran").exists());
    }
    assert_snapshot!(transcript);
}

#[test]
#[ignore = "needs the indexes"]
fn pytest_reports_without_being_asked() {
    let project = Project::online(
        "axes: { python: 3.12 }\npackages: [pytest]\nworkloads: [{ name: tests, run: [pytest, -q, test_a.py] }]",
        "local",
    );
    let tests = "import ctypes, pytest\n\
        try: has_gpu = ctypes.CDLL('libcuda.so.1')\n\
        except OSError: has_gpu = False\n\
        @pytest.mark.skipif(not has_gpu, reason='no GPU')\n\
        def test_gpu(): pass\n";
    project.write("test_a.py", tests);
    assert_eq!(
        project.run(&[]).exits(3).only_cell().status("tests"),
        "skipped"
    );

    project.write(
        "test_a.py",
        format!("{tests}def test_sum(): assert 1 + 1 == 3"),
    );
    let cell = project
        .run(&["--no-confirm"])
        .exits(1)
        .only_cell()
        .is("tests-failed");
    assert!(cell.text("summary").contains("test_sum") && !cell.text("summary").contains("libcuda"));
}

#[test]
fn failed_test_that_lacks_something_gets_the_key_that_supplies_it() {
    for (message, key) in [
        (
            "ConnectError: [Errno -3] Temporary failure in name resolution",
            "network: true",
        ),
        (
            "ModuleNotFoundError: No module named 'helper'",
            "`packages`",
        ),
        (
            "RuntimeError: Found no NVIDIA driver on your system.",
            "gpu: true",
        ),
    ] {
        let project = suite("exit 1");
        report(&project, &[&FAILED.replace("assert 1 == 2", message)]);
        let cell = project.run(&["--no-confirm"]).exits(1).only_cell();
        assert!(
            cell.text("findings/0/fix").contains(key),
            "{}",
            cell.explanation()
        );
    }
}

#[test]
#[ignore = "needs conda-forge"]
fn python_on_the_network_has_certificates() {
    let project = Project::online(
        "axes: { python: 3.12 }\nworkloads: [{ name: it, network: true, run: [python, -c, 'import ssl; assert ssl.create_default_context().get_ca_certs()'] }]",
        "local",
    );
    project.run(&[]).exits(0).only_cell().is("loads");
}
