//! A night is green only if everything that was asked for ran, or is accounted for. The GPUs are stand-ins.

use std::fs;

use insta::{allow_duplicates, assert_snapshot};

use crate::support::mirror::conda_mirror;
use crate::support::server::Server;
use crate::support::{Output, Project, Transcript, eventually, standin};

/// Returns a project with three cells. In cell N, `first` fails if `badN` exists and hangs if `.git/slowN` does,
/// and `second` exits with the code in `codeN`.
fn project(more: &str) -> Project {
    Project::new(&format!(
        "vars: {{ n: [1, 2, 3] }}\n{more}\nworkloads:
  - {{ name: first, run: 'test ! -e .git/slow{{n}} || {{ touch .git/began; sleep 600; }}; test ! -e bad{{n}}' }}
  - {{ name: second, run: 'exit $(cat code{{n}} || echo 0)' }}"
    ))
}

fn run(project: &Project, flags: &[&str]) -> Output {
    project.knowngood(&[&["run", "--runtime", "local", "--no-confirm"], flags].concat())
}

/// Runs in a wiped folder with the site as the baseline, and makes that folder the site.
fn night(project: &Project, flags: &[&str]) -> Output {
    let output = run(
        project,
        &[&["--baseline", "site", "--out", "tonight"], flags].concat(),
    );
    let _ = fs::remove_dir_all(project.path("site"));
    fs::rename(project.path("tonight"), project.path("site")).unwrap();
    output
}

#[test]
fn baseline_excuses_only_its_failures() {
    let project = project("");
    project.write("bad1", "");
    assert_snapshot!(night(&project, &[]).exits(1).messages(), @"
    warning: there is no baseline (site: No such file or directory (os error 2)), so this is taken for the first night
    Some cells did not do as expected (n=1).
    ");
    night(&project, &[]).exits(0);
    project.write("code1", "1");
    assert_snapshot!(night(&project, &[]).exits(1).messages(), @"Some failures are not excused by the baseline (n=1). It excuses only a failure that an earlier night had on the same card and driver, of a cell that has not passed before; fix them, or accept them with an `expect`.");
    night(&project, &[]).exits(0);

    // A night is not its own baseline.
    project.write(
        "matrix.yaml",
        project.read("matrix.yaml").replace("3]", "3, 4]"),
    );
    project.write("bad4", "");
    assert_snapshot!(night(&project, &[]).exits(1).messages(), @"Some failures are not excused by the baseline (n=4). It excuses only a failure that an earlier night had on the same card and driver, of a cell that has not passed before; fix them, or accept them with an `expect`.");
    let output = run(
        &project,
        &["--baseline", "site", "--out", "site", "--resume"],
    )
    .exits(1);
    assert_snapshot!(output.messages(), @"Some failures are not excused by the baseline (n=4). It excuses only a failure that an earlier night had on the same card and driver, of a cell that has not passed before; fix them, or accept them with an `expect`.");
}

#[test]
fn skip_stays_lost_evidence() {
    let project = project("history: 0");
    night(&project, &[]).exits(0);
    project.write("code2", "77");
    for _ in 0..3 {
        allow_duplicates!(
            assert_snapshot!(night(&project, &[]).exits(3).messages(), @"Some cells have lost their evidence (n=2): what ran before was skipped, declined or could not run. Restore that, take it out of the matrix, or accept the loss with --forget.")
        );
    }
    project.knowngood(&["diff", "site"]).exits(3);
    project.write("code2", "0");
    night(&project, &[]).exits(0);

    project.write("code2", "77");
    assert_snapshot!(run(&project, &["--out", "site"]).exits(3).messages(), @"Some cells have lost their evidence (n=2): what ran before was skipped, declined or could not run. Restore that, take it out of the matrix, or accept the loss with --forget.");
    night(&project, &["--forget", "n=2"]).exits(0);
    night(&project, &[]).exits(0);
}

#[test]
fn unavailable_after_pass_is_lost_evidence() {
    let server = Server::start();
    let mirror = |cudnn| conda_mirror(&server, &[cudnn]);
    let project = Project::new("include: [{ cuda: 10.2, cudnn: 7.6.5 }, { cuda: 10.2 }]")
        .env("KNOWNGOOD_CONDA_CHANNEL", mirror("7.6.5"));
    night(&project, &[]).exits(0);
    mirror("7.6.0");
    for _ in 0..2 {
        allow_duplicates!(
            assert_snapshot!(night(&project, &["--update"]).exits(3).messages(), @"Some cells have lost their evidence (cuda=10.2,cudnn=7.6.5): what ran before was skipped, declined or could not run. Restore that, take it out of the matrix, or accept the loss with --forget.")
        );
    }
    let cell = &project.results("site")["cells"][0];
    assert_eq!(cell["id"], "cuda=10.2,cudnn=7.6.5");
    assert_ne!(cell["prediction"]["outlook"], "supported");
}

#[test]
fn new_card_excuses_nothing() {
    let on =
        |card, project: Project| project.with_gpu(standin::driver_with_model("580.65.06", card));
    for (code, exit) in [("1", 1), ("77", 3)] {
        let project = on("A", project("axes: { gpu: Stand-in }"));
        night(&project, &[]).exits(0);
        let project = on("B", project);
        project.write("code1", code);
        for _ in 0..2 {
            night(&project, &[])
                .exits(exit)
                .contains_test_data("(gpu=Stand-in,n=1)");
        }
        night(
            &project,
            &["--forget", "model=Stand-in A (not a real device)"],
        )
        .exits(0);
    }
}

#[test]
fn always_failing_card_is_excused() {
    let project = project("axes: { gpu: Stand-in }");
    for expected in [1, 0, 0] {
        for (card, code) in [("A", "0"), ("B", "1")] {
            project.write("code1", code);
            let output = run_on(&project, card, &["--baseline", "site", "--out", card]);
            output.exits(if card == "B" { expected } else { 0 });
        }
        project
            .knowngood(&["merge", "A", "B", "--baseline", "site", "--out", "site"])
            .exits(expected);
    }
}

#[test]
fn stale_shard_is_named() {
    let project = project("");
    let merge =
        || project.knowngood(&["merge", "one", "two", "--baseline", "site", "--out", "site"]);
    let shard = |shard, out| run(&project, &["--shard", shard, "--out", out]).exits(0);
    shard("1/2", "one");
    shard("2/2", "two");
    merge().exits(0);
    shard("1/2", "one");
    assert_snapshot!(merge().exits(3).messages(), @"
    warning: The run `two` is of an earlier night: it began on [TIME], and the baseline already holds it. Did its job start tonight?
    warning: Shard 2/2 of linux with no GPU is missing.
    warning: No runner renewed 2 results of linux with no GPU. If it is retired, drop them with --forget platform=linux,model=none.
    Some cells have lost their evidence (n=2; n=3): what ran before was skipped, declined or could not run. Restore that, take it out of the matrix, or accept the loss with --forget.
    Some of the night's work is missing (n=2; n=3).
    ");
    assert_snapshot!(merge().exits(3).messages(), @"
    warning: The run `one` is of an earlier night: it began on [TIME], and the baseline already holds it. Did its job start tonight?
    warning: The run `two` is of an earlier night: it began on [TIME], and the baseline already holds it. Did its job start tonight?
    Some of the night's work is missing.
    ");
    shard("1/2", "one");
    shard("2/2", "two");
    merge().exits(0);
}

#[test]
fn run_that_cannot_start_is_not_called_killed() {
    let project = project("");
    run(&project, &[]).exits(0);
    project.write("matrix.lock", "no lock");
    run(&project, &[]).exits(2);

    let merged = project.knowngood(&["merge", "reports", "--out", "site"]);
    assert_snapshot!(merged.exits(3).messages());
}

#[test]
fn killed_run_leaves_cells_missing() {
    let project = project("");
    project.write(".git/slow2", "");
    let mut killed = project.run_command(&["--jobs", "1"]).spawn().unwrap();
    eventually("the second cell began", || {
        project.path(".git/began").exists()
    });
    killed.kill().unwrap();
    killed.wait().unwrap();
    fs::remove_file(project.path(".git/slow2")).unwrap();
    project.write("bad3", "");

    let mut transcript = Transcript::default();
    for selection in [["--cell", "n=1"], ["--only", "n=2"]] {
        run(&project, &selection).exits(0);
        let merged = project
            .knowngood(&["merge", "reports", "--out", "site"])
            .exits(3);
        transcript.add(selection.join(" "), merged.messages());
    }
    assert_snapshot!(transcript);
    assert_eq!(
        run(&project, &["--failed"]).exits(1).totals(),
        "1 cell: 1 fails."
    );
    assert!(project.results("reports").get("remarks").is_none());
}

#[test]
fn rerun_changes_only_its_cell() {
    let project = project("history: 5");
    run(&project, &[]).exits(0);
    project.write(
        "matrix.yaml",
        project
            .read("matrix.yaml")
            .replace("[1, 2, 3]", "[1, 2, 4, 5]"),
    );
    for name in ["bad1", "bad2"] {
        project.write(name, "");
    }
    run(&project, &["--shard", "1/2"]).exits(1);
    assert_eq!(
        project.results("reports")["cells"][0]["rerun"],
        "knowngood run --cell n=1 --runtime local"
    );
    let without_the_cell = || {
        let mut results = project.results("reports");
        results["cells"]
            .as_array_mut()
            .unwrap()
            .retain(|cell| cell["id"] != "n=1");
        results
    };
    let before = without_the_cell();
    fs::remove_file(project.path("bad1")).unwrap();
    run(&project, &["--cell", "n=1"]).exits(0);
    assert_eq!(without_the_cell(), before);
    assert!(before["gone"].is_array());
    assert_eq!(before["runners"][0]["shard"], "1/2");
}

#[test]
fn merge_reports_carried_failure() {
    let project = project("");
    project.write("bad1", "");
    run(&project, &[]).exits(1);
    run(&project, &["--only", "n=2"]).exits(0);
    assert_snapshot!(project.knowngood(&["merge", "reports", "--out", "site"]).exits(1).messages(), @"Some cells did not do as expected (n=1).");
}

#[test]
fn resume_sees_project_changes() {
    let project = project("");
    project.write("deep/in/the/project.cfg", "a");
    run(&project, &[]).exits(0);
    let kept = || run(&project, &["--resume"]).exits(0).kept().len();
    for name in [".git/HEAD", "reports/notes.txt", "deep/in/the/project.cfg"] {
        project.write(name, "a");
    }
    project.write("matrix.lock", "format: 1\nrevision: 2\nlayers: {}");
    project
        .knowngood(&["report", "reports", "--out", "public/site"])
        .exits(0);
    assert_eq!(kept(), 3);
    for name in ["deep/in/the/project.cfg", ".env", "tests/new.py"] {
        project.write(name, "b");
        assert_eq!([kept(), kept()], [0, 3], "{name}");
    }
    fs::remove_file(project.path(".env")).unwrap();
    assert_eq!(kept(), 0);
}

#[test]
fn resume_sees_whole_checkout() {
    let project = project("");
    project.write(".git/HEAD", "");
    project.write(
        "ci/matrix.yaml",
        "vars: { n: 1 }\nworkloads: [{ name: it, run: 'test ! -e ../broken' }]",
    );
    run(&project, &["-f", "ci/matrix.yaml"]).exits(0);
    project.write("broken", "");
    run(&project, &["-f", "ci/matrix.yaml", "--resume"]).exits(1);
}

#[test]
fn resume_sees_matrix_in_output_folder() {
    let project = project("");
    project.write(".git/HEAD", "");
    project.write(
        "ci/matrix.yaml",
        "vars: { n: 1 }\nworkloads: [{ name: it, run: 'test ! -e broken' }]",
    );
    let flags = ["-f", "ci/matrix.yaml", "--out", "ci", "--resume"];
    run(&project, &flags).exits(0);
    assert_eq!(run(&project, &flags).exits(0).kept(), ["n=1"]);
    project.write("ci/broken", "");
    run(&project, &flags).exits(1);
}

#[test]
fn missing_cell_job_is_reported() {
    let project = project("");
    for (cells, code) in [
        (&["n=1", "n=2"][..], 0),
        (&["n=1"], 3),
        (&["n=1"], 3),
        (&["n=1", "n=2"], 0),
    ] {
        for cell in cells {
            run(&project, &["--cell", cell, "--out", cell]).exits(0);
        }
        project
            .knowngood(&[&["merge", "--baseline", "site", "--out", "site"], cells].concat())
            .exits(code);
        for cell in cells {
            fs::remove_dir_all(project.path(cell)).unwrap();
        }
    }
}

#[test]
fn retried_job_continues_its_night() {
    let project = project("");
    let shard = |pipeline, shard, out| {
        let mut run =
            project.command(&["run", "--runtime", "local", "--shard", shard, "--out", out]);
        project.execute(run.env("GITHUB_RUN_ID", pipeline)).exits(0);
    };
    let mut transcript = Transcript::default();
    for baseline in [&["--baseline", "site"][..], &[]] {
        let merge =
            || project.knowngood(&[&["merge", "one", "two", "--out", "site"], baseline].concat());
        shard("7", "1/2", "one");
        shard("7", "2/2", "two");
        merge().exits(0);
        shard("7", "2/2", "two");
        merge().exits(0);
        shard("8", "2/2", "two");
        transcript.add(
            format!("merge with {baseline:?}"),
            merge().exits(3).messages(),
        );
    }
    assert_snapshot!(transcript);
}

/// Runs on a stand-in GPU of this model.
fn run_on(project: &Project, card: &str, flags: &[&str]) -> Output {
    let mut run =
        project.command(&[&["run", "--runtime", "local", "--no-confirm"], flags].concat());
    run.env(
        "LD_LIBRARY_PATH",
        standin::driver_with_model("580.65.06", card),
    );
    project.execute(run.env("CUDA_VISIBLE_DEVICES", "0"))
}

#[test]
fn rerun_on_new_card_is_same_runner() {
    let project = project("axes: { gpu: Stand-in }");
    run_on(&project, "A", &["--out", "site"]).exits(0);
    project.write("bad1", "");
    for _ in 0..2 {
        run_on(
            &project,
            "B",
            &["--cell", "gpu=Stand-in,n=1", "--out", "site"],
        )
        .exits(1);
    }
    run_on(&project, "B", &["--baseline", "site", "--out", "site"]).exits(1);
}

#[test]
fn new_card_keeps_lost_evidence() {
    let project = project("axes: { gpu: Stand-in }");
    run_on(&project, "A", &[]).exits(0);
    project.write("code1", "77");
    for card in ["A", "B", "B"] {
        allow_duplicates!(
            assert_snapshot!(run_on(&project, card, &[]).exits(3).messages(), @"Some cells have lost their evidence (gpu=Stand-in,n=1): what ran before was skipped, declined or could not run. Restore that, take it out of the matrix, or accept the loss with --forget.")
        );
    }
}

#[test]
fn rerun_leaves_other_runners_alone() {
    let project = project("axes: { cuda: 10.2 }").env(
        "KNOWNGOOD_CONDA_CHANNEL",
        conda_mirror(&Server::start(), &[]),
    );
    run_on(&project, "A", &["--out", "gpu"]).exits(0);
    run(&project, &["--out", "cpu"]).exits(0);
    project
        .knowngood(&["merge", "gpu", "cpu", "--out", "site"])
        .exits(0);
    run(&project, &["--baseline", "site", "--out", "cpu"]).exits(0);
    run(&project, &["--cell", "cuda=10.2,n=1", "--out", "cpu"]).exits(0);
    let results = project.results("cpu");
    let cells = results["cells"].as_array().unwrap();
    assert!(cells.iter().any(|cell| cell["gpu"].is_string()));
    assert!(cells.iter().all(|cell| cell["later_attempt"].is_null()));
}

#[test]
fn merge_sees_skip_that_runner_forgot() {
    let project = Project::new(
        "vars: { n: [1, 2] }\nworkloads: [{ name: it, run: 'exit $(cat code{n} || echo 0)' }]",
    );
    run(&project, &["--out", "site"]).exits(0);
    project.write("code1", "77");
    run(
        &project,
        &["--baseline", "site", "--forget", "n=1", "--out", "one"],
    )
    .exits(0);
    assert_eq!(project.results("one")["cells"][0]["verdict"], "untested");
    project
        .knowngood(&["merge", "one", "--baseline", "site", "--out", "site"])
        .exits(3);
}
