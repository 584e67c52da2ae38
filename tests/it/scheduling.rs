//! What one runner does beyond running each cell once: confirming, retrying, leasing, budgets and resuming.

use std::fs;

use insta::{allow_duplicates, assert_snapshot};
use nix::sys::signal::Signal;

use crate::support::snapshot::mask;
use crate::support::{Output, Project, eventually, layer, send_signal, standin};

/// Returns a project in which cell N notes its start and end in `trace`, and runs `N.sh` if that exists.
/// These files lie in `.git`, because `--resume` takes any other file for a part of the project.
fn scripted(cells: &str) -> Project {
    let project = Project::new(&format!(
        "vars: {{ n: [{cells}] }}\nworkloads: [{{ name: it, run: [sh, cell.sh] }}]\n"
    ));
    project.write(
        "cell.sh",
        "mkdir -p .git; cd .git; n=$KNOWNGOOD_N; echo +$n >> trace; code=0\n[ ! -e $n.sh ] || sh -e $n.sh || code=$?\necho -$n >> trace; exit $code\n",
    );
    project
}

/// Returns the starts (`+N`) and ends (`-N`) of cells since the last call.
fn trace(project: &Project) -> Vec<String> {
    let events = fs::read_to_string(project.path(".git/trace")).unwrap_or_default();
    project.write(".git/trace", "");
    events.lines().map(Into::into).collect()
}

/// Returns the names of the cells that have started since the last call, in order.
fn started(project: &Project) -> String {
    trace(project)
        .iter()
        .filter_map(|event| event.strip_prefix('+'))
        .collect()
}

/// Runs one cell at a time.
fn run(project: &Project, arguments: &[&str]) -> Output {
    project.run(&[&["--jobs", "1"], arguments].concat())
}

/// Sorts the one-letter names that [`started`] returns.
fn sorted(cells: String) -> String {
    let mut cells: Vec<char> = cells.chars().collect();
    cells.sort();
    cells.into_iter().collect()
}

/// Gives the project a CUDA and this many stand-in GPUs.
fn with_gpus(project: Project, count: usize) -> Project {
    let matrix = project.read("matrix.yaml");
    project.write(
        "matrix.yaml",
        format!(
            "axes: {{ cuda: [{}] }}\n{matrix}",
            layer("c", &standin::Stack::current().cuda)
        ),
    );
    let visible: Vec<String> = (0..count).map(|index| index.to_string()).collect();
    project
        .env(
            "LD_LIBRARY_PATH",
            standin::driver_with_gpus("580.65.06", "13.0", count),
        )
        .env("CUDA_VISIBLE_DEVICES", visible.join(","))
}

#[test]
fn new_failure_is_confirmed_alone() {
    let project = scripted("a, b, c, d");
    project.write(".git/a.sh", "false");
    for cell in ["b", "c", "d"] {
        project.write(&format!(".git/{cell}.sh"), "sleep 0.3");
    }
    let cell = project
        .run(&["--jobs", "3"])
        .exits(1)
        .cell("n=a")
        .is("undetermined");
    assert_snapshot!(cell.explanation(), @"
    `it` failed: it exited with 1 and no output.
    fix: Read the log of `it`, and compare it with a cell in which it passes.
    note: It failed again when run alone, after a healthy canary.
    ");
    let events = trace(&project);
    let again = events.iter().rposition(|event| event == "+a").unwrap();
    let count = |sign| {
        events[..again]
            .iter()
            .filter(|event| event.starts_with(sign))
            .count()
    };
    assert!(events[..again].contains(&"-a".into()), "{events:?}");
    assert!(count('+') == count('-'), "{events:?}");
    assert!(events[again + 1] == "-a", "{events:?}");

    run(&project, &["--only", "n=a"]).exits(1);
    assert_eq!(started(&project), "a");
    project.write(".git/b.sh", "false");
    run(&project, &["--only", "n=b", "--no-confirm"]).exits(1);
    assert_eq!(started(&project), "b");
}

#[test]
fn flaky_failure_keeps_both_logs() {
    let project = scripted("a");
    project.write(
        ".git/a.sh",
        "[ -e seen ] || { touch seen; echo the bad omen; false; }",
    );
    let cell = run(&project, &[]).exits(0).only_cell().is("loads");
    assert_snapshot!(cell.explanation(), @"
    Flaky: it failed once, and passed when run alone. 1 check passed, with no GPU.
    note: The failure: `it` failed: it exited with 1.
    ");
    assert_eq!(cell.text("flaky/verdict"), "fails");
    assert_snapshot!(mask(&cell.log(), &project.path("")), @"
    n=a: loads. Flaky: it failed once, and passed when run alone. 1 check passed, with no GPU.

    == it passed in [SECONDS] s

    ==== The first try
    n=a: fails. `it` failed: it exited with 1.

    == it failed in [SECONDS] s: it exited with 1
    the bad omen
    ");
    assert!(project.pages().contains("Flaky"));
    assert!(
        run(&project, &[])
            .exits(0)
            .only_cell()
            .json
            .get("flaky")
            .is_none()
    );
}

#[test]
fn unconfirmed_failure_is_error() {
    let project = scripted("a");
    run(&project, &[]).exits(0);
    project.write(
        ".git/a.sh",
        "[ ! -e seen ] || echo No space left on device; touch seen; false",
    );
    assert_snapshot!(run(&project, &[]).exits(3).only_cell().is("error").explanation(), @"
    It failed once, which could not be confirmed. `it` ran out of disk space (No space left on device).
    undetermined: `it` failed: it exited with 1 and no output.
    fix: Read the log of `it`, and compare it with a cell in which it passes.
    note: The failure: `it` failed: it exited with 1 and no output.
    ");
}

#[test]
fn only_machine_faults_are_retried() {
    let project = scripted("a, b, c");
    project.write(
        ".git/a.sh",
        "[ -e seen ] || { touch seen; echo No space left on device; false; }",
    );
    project.write(".git/b.sh", "echo No space left on device; false");
    project.write(".git/c.sh", "no-such-program");
    let output = run(&project, &["--retries", "1"]).exits(3);
    assert_snapshot!(output.messages(), @"
    Trying again in 2 s. `it` ran out of disk space (No space left on device).
    Some cells ended in an error (n=b; n=c), which says nothing about their stacks.
    ");
    assert_eq!(sorted(started(&project)), "aabbc");
    assert!(output.cell("n=a").is("loads").json.get("flaky").is_none());
    assert_snapshot!(output.cell("n=b").is("error").explanation(), @"
    `it` ran out of disk space (No space left on device).
    note: It was tried 2 times.
    ");
}

#[test]
fn broken_gpu_is_taken_out() {
    let project = with_gpus(scripted("a, b, c"), 2);
    let breaks_the_first = format!(
        "[ $CUDA_VISIBLE_DEVICES != {} ] || {{ touch ../standin-broken-0; false; }}",
        standin::uuid(0)
    );
    for cell in ["a", "b", "c"] {
        project.write(&format!(".git/{cell}.sh"), &breaks_the_first);
    }
    let output = run(&project, &[]).exits(0);
    assert_snapshot!(output.messages(), @"warning: GPU 0 (Stand-in GPU (not a real device)) is taken out. This runner failed its canary, so no stack is to blame: cuCtxSynchronize returned CUDA_ERROR_ILLEGAL_ADDRESS (700) in round trip. `knowngood doctor --runtime local` names the broken link.");
    for cell in output.cells() {
        assert!(cell.is("works").json.get("flaky").is_none());
    }
    assert_eq!(started(&project).len(), 4);

    project.write("standin-broken-1", "");
    fs::remove_dir_all(project.path("reports")).unwrap();
    for cell in run(&project, &[]).exits(3).cells() {
        allow_duplicates!(
            assert_snapshot!(cell.is("error").explanation(), @"This runner failed its canary, so no stack is to blame: cuCtxSynchronize returned CUDA_ERROR_ILLEGAL_ADDRESS (700) in round trip. `knowngood doctor --runtime local` names the broken link.")
        );
    }
    assert_eq!(started(&project), "");
}

#[test]
fn failure_is_confirmed_on_another_gpu() {
    let project = with_gpus(scripted("a"), 2);
    project.write(
        ".git/a.sh",
        format!("[ $CUDA_VISIBLE_DEVICES != {} ]", standin::uuid(0)),
    );
    assert_eq!(
        run(&project, &[])
            .exits(0)
            .only_cell()
            .text("flaky/verdict"),
        "fails"
    );
}

#[test]
fn runs_never_share_a_gpu() {
    let project = with_gpus(scripted("a, b, c, d"), 2);
    let exclusive = "mkdir $CUDA_VISIBLE_DEVICES; echo $CUDA_VISIBLE_DEVICES >> used; sleep 0.3; rmdir $CUDA_VISIBLE_DEVICES";
    for cell in ["a", "b", "c", "d"] {
        project.write(&format!(".git/{cell}.sh"), exclusive);
    }
    let start = |name| {
        let mut run = project.command(&[
            "run",
            "--runtime",
            "local",
            "--jobs",
            "4",
            "--no-confirm",
            "--out",
            name,
        ]);
        run.env("KNOWNGOOD_CACHE", project.path(&format!("{name}-cache")))
            .spawn()
            .unwrap()
    };
    for run in ["one", "other"].map(start) {
        assert_eq!(project.wait(run).exits(0).totals(), "4 cells: 4 works.");
    }
    assert!((0..2).all(|gpu| project.read(".git/used").contains(&standin::uuid(gpu))));
}

#[test]
fn budget_goes_to_oldest_results() {
    let project = scripted("a, b, c, d");
    for cell in ["c", "a", "d"] {
        run(&project, &["--only", &format!("n={cell}")]).exits(0);
    }
    trace(&project);
    run(&project, &["--budget", "1h"]).exits(0);
    assert_eq!(started(&project), "bcad");

    // A cell that has started runs to its end.
    project.write(".git/b.sh", "sleep 5.1");
    project.write(
        "matrix.yaml",
        project.read("matrix.yaml").replace("d]", "d, e]"),
    );
    let output = run(&project, &["--budget", "5s"]).exits(0);
    assert_snapshot!(output.totals(), @"5 cells: 2 loads, 3 untested.");
    assert_eq!(started(&project), "eb");
    assert_snapshot!(output.cell("n=c").is("loads").text("later_attempt/summary"), @"The time budget was spent before its turn.");
    assert_snapshot!(run(&project, &["--budget", "0s", "--resume"]).exits(0).totals(), @"5 cells: 2 loads, 3 untested.");
    run(&project, &["--resume"]).exits(0);
    assert_eq!(sorted(started(&project)), "acd");

    let cell = scripted("a")
        .run(&["--budget", "0s"])
        .exits(3)
        .only_cell()
        .is("untested");
    assert_snapshot!(cell.explanation(), @"The time budget was spent before its turn.");
}

#[test]
fn resume_runs_undecided_or_changed_cells() {
    let project = scripted("a, b, c");
    project.write(".git/b.sh", "false");
    project.write(".git/c.sh", "no-such-program");
    let first = run(&project, &["--no-confirm"]).exits(1).cell("n=a");
    trace(&project);
    fs::remove_file(project.path(".git/c.sh")).unwrap();
    let output = run(&project, &["--resume"]).exits(1);
    assert_snapshot!(output.totals(), @"3 cells: 2 loads, 1 fails.");
    assert_eq!(output.kept(), ["n=a", "n=b"]);
    assert_eq!(started(&project), "c");
    assert_eq!(output.cell("n=a").json, first.json);
    // A kept result is tonight's, so the page does not mark it as older.
    assert_snapshot!(project.page("reports/index.html").section("grid"), @"
    Grid
    Choose a square to see its evidence. An empty one is not in the matrix.
    Without a framework
    n | Result |
    a | ◐ loads |
    b | ✖ fails undetermined |
    c | ◐ loads |
    ");

    project.write(
        "matrix.yaml",
        project.read("matrix.yaml") + "expect: [{ where: { n: b }, why: Known. }]",
    );
    assert_eq!(
        run(&project, &["--resume"])
            .exits(0)
            .cell("n=b")
            .text("expected"),
        "Known."
    );
    trace(&project);
    project.write("cell.sh", project.read("cell.sh") + "# changed");
    run(&project, &["--resume"]).exits(0);
    assert_eq!(sorted(started(&project)), "abc");
}

#[test]
fn resume_sees_new_files_and_gpus() {
    let project =
        Project::new("vars: { a: 1 }\nworkloads: [{ name: it, run: 'grep -rq good tests' }]");
    project.write("tests/deep/case", "good");
    project.run(&[]).exits(0);
    project.write(".git/index", "");
    assert_eq!(project.run(&["--resume"]).exits(0).kept(), ["a=1"]);
    project.write("tests/deep/case", "evil");
    project.run(&["--resume"]).exits(1);

    let project = with_gpus(scripted("a"), 1);
    let driver = layer("d", &standin::Stack::current().driver);
    project.write(
        "matrix.yaml",
        project
            .read("matrix.yaml")
            .replace("axes: {", &format!("axes: {{ driver: [{driver}],")),
    );
    project
        .execute(project.run_command(&[]).env("CUDA_VISIBLE_DEVICES", ""))
        .exits(0);
    run(&project, &["--resume"]).exits(0);
    assert_eq!(run(&project, &["--resume"]).exits(0).kept().len(), 1);
    assert_eq!(started(&project), "aa");
}

#[test]
fn resume_finishes_stopped_run() {
    for (signal, code) in [(Signal::SIGKILL, Output::KILLED), (Signal::SIGTERM, 130)] {
        let project = scripted("a, b, c");
        run(&project, &["--budget", "1h"]).exits(0);
        project.write(".git/b.sh", "touch began; sleep 600");
        let tonight = project
            .run_command(&["--jobs", "1", "--budget", "1h"])
            .spawn()
            .unwrap();
        eventually("the second cell began", || {
            project.path(".git/began").exists()
        });
        send_signal(&tonight, signal);
        project.wait(tonight).exits(code);
        fs::remove_file(project.path(".git/b.sh")).unwrap();
        trace(&project);
        run(&project, &["--resume", "--only", "n=b"]).exits(0);
        run(&project, &["--resume"]).exits(0);
        assert_eq!(started(&project), "bc", "{signal}");
    }
}

#[test]
fn failed_reruns_only_failures() {
    let project = scripted("a, b, c");
    assert_snapshot!(run(&project, &["--failed"]).refusal(), @"error: reports has no result of these cells; name the folder of the earlier run with --out");
    run(&project, &[]).exits(0);
    project.write(".git/b.sh", "false");
    project.write(".git/c.sh", "no-such-program");
    run(&project, &[]).exits(1);
    trace(&project);
    for script in [".git/b.sh", ".git/c.sh"] {
        project.write(script, "");
    }
    assert_eq!(run(&project, &["--failed"]).exits(0).cells().len(), 3);
    assert_eq!(sorted(started(&project)), "bc");
    assert_snapshot!(run(&project, &["--failed"]).exits(0).messages(), @"None of these cells has failed in reports.");
    run(&project, &["--resume"]).exits(0);
    assert_eq!(started(&project), "");
}
