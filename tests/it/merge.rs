//! Shards, `merge`, `diff` and job matrices.

use std::collections::BTreeSet;

use insta::{allow_duplicates, assert_snapshot};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::mirror::conda_mirror;
use crate::support::results::{cell, results};
use crate::support::server::Server;
use crate::support::{Output, Project, Transcript, eventually, send_signal};

/// A matrix of twelve cells, of which one fails and one is skipped.
const TWELVE: &str = "vars: { a: [1, 2, 3, 4], b: [x, y, z] }\n\
    workloads: [{ name: it, run: 'echo {a}{b}; case {a}{b} in 2y) exit 1;; 3z) exit 77;; esac' }]";
const LATER: &str = "2026-03-02T12:00:00Z";

fn run(project: &Project, out: &str, more: &[&str]) -> Output {
    project.knowngood(&[&["run", "--runtime", "local", "--out", out], more].concat())
}

fn merge(project: &Project, arguments: &[&str]) -> Output {
    project.knowngood(&[&["merge", "--out", "site"], arguments].concat())
}

/// Removes the fields that depend on when and where a run took place.
fn without_times(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let lasting = fields.iter().filter(|(name, _)| {
                !["time", "seconds", "log", "started", "runners"].contains(&name.as_str())
            });
            lasting
                .map(|(name, value)| (name, without_times(value)))
                .collect()
        }
        Value::Array(items) => items.iter().map(without_times).collect(),
        other => other.clone(),
    }
}

/// Returns the first clause of the first warning, which the site must show too.
fn first_warning(output: &Output) -> &str {
    let warning = output
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("warning: "))
        .unwrap();
    warning.split([',', '.', ';']).next().unwrap()
}

/// Returns `ID KIND` for each change in the JSON of `diff`.
fn kinds(output: &Output) -> Vec<String> {
    let change = |change: &Value| {
        format!(
            "{} {}",
            change["id"].as_str().unwrap(),
            change["kind"].as_str().unwrap()
        )
    };
    output.json()["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(change)
        .collect()
}

#[test]
fn merged_shards_equal_whole_run() {
    let project = Project::new(TWELVE);
    let whole = run(&project, "whole", &[]).exits(1);
    for index in ["1", "2", "3"] {
        run(&project, index, &["--shard", &format!("{index}/3")]);
        assert_eq!(project.results(index)["cells"].as_array().unwrap().len(), 4);
    }
    let merged = merge(&project, &["3", "1", "2"]).exits(1);
    assert_eq!(
        without_times(&project.results("site")),
        without_times(&project.results("whole"))
    );
    assert_eq!(merged.totals(), whole.totals());
    for cell in project.results("site")["cells"].as_array().unwrap() {
        let printed = format!(
            "\n{}{}\n",
            cell["axes"]["a"].as_str().unwrap(),
            cell["axes"]["b"].as_str().unwrap()
        );
        assert!(
            project
                .read(&format!("site/{}", cell["log"].as_str().unwrap()))
                .contains(&printed)
        );
    }
    assert!(!merged.stderr.contains("warning"));
    assert_eq!(
        project.page("site/index.html").findings(),
        project.page("whole/index.html").findings()
    );
    assert_snapshot!(project.knowngood(&["diff", "whole", "site"]).exits(0).printed(), @"Nothing changed.");
}

#[test]
fn missing_shard_is_named() {
    let project = Project::new(&TWELVE.replace("exit 1", "exit 0"));
    run(&project, "whole", &[]).exits(0);
    for index in ["1", "3"] {
        run(
            &project,
            index,
            &["--shard", &format!("{index}/3"), "--baseline", "whole"],
        )
        .exits(0);
    }
    let merged = merge(&project, &["1", "3"]).exits(3);
    assert_snapshot!(merged.messages(), @"
    warning: Shard 2/3 of linux with no GPU is missing.
    Some of the night's work is missing (a=2,b=y; a=2,b=z; a=3,b=x; and 1 more).
    ");
    assert!(
        project
            .read("site/index.html")
            .contains(first_warning(&merged))
    );
    assert_snapshot!(merge(&project, &["1", "3", "--baseline", "whole"]).exits(3).changes(), @"
    Not decided this time (4)
      ◐ loads → ? untested  a=2,b=y  (linux)
          No runner reported this result.
      ◐ loads → ? untested  a=2,b=z  (linux)
          No runner reported this result.
      ◐ loads → ? untested  a=3,b=x  (linux)
          No runner reported this result.
      ◐ loads → ? untested  a=3,b=y  (linux)
          No runner reported this result.
    ");
    assert_eq!(
        project.results("site")["cells"].as_array().unwrap().len(),
        12
    );

    run(&project, "2", &["--shard", "2/3", "--only", "b=x"]).exits(0);
    assert_snapshot!(merge(&project, &["1", "2", "3"]).exits(3).messages(), @"
    warning: The shards of linux with no GPU were cut from different selections of cells, so some may be in none; give each the same matrix, --profile and --only.
    Some of the night's work is missing (a=2,b=y; a=2,b=z; a=3,b=y).
    ");
    assert_snapshot!(merge(&project, &["1", "4"]).refusal(), @"error: cannot read 4: No such file or directory (os error 2); give the --out folder of a run, its results.json, or the address of its site");
}

#[test]
fn unselected_cells_are_kept() {
    let project = Project::new(TWELVE);
    run(&project, "whole", &[]).exits(1);
    run(&project, "part", &["--only", "a=1"]).exits(0);
    assert_snapshot!(project.knowngood(&["diff", "whole", "part"]).exits(0).printed(), @"Nothing changed.");
    assert!(
        !merge(&project, &["part", "--baseline", "whole"])
            .exits(0)
            .stderr
            .contains("warning")
    );
    assert_eq!(
        project.results("site")["cells"].as_array().unwrap().len(),
        12
    );
}

#[test]
fn refuses_bad_shards() {
    let project = Project::new(TWELVE);
    assert_snapshot!(project.refusals(&[
        "plan --shard 0/3",
        "plan --shard 4/3",
        "plan --shard 1/0",
        "plan --shard 2",
        "plan --shard 1/99999"
    ]));
    // More shards than cells still merge to the whole.
    for index in ["1", "2"] {
        run(
            &project,
            index,
            &["--only", "a=1,b=x", "--shard", &format!("{index}/2")],
        )
        .exits(0);
    }
    assert_snapshot!(merge(&project, &["1", "2"]).exits(0).totals(), @"1 cell: 1 loads.");
}

#[test]
fn newest_result_wins_conflict() {
    let project = Project::new("");
    project.write(
        "a.json",
        results(
            "N",
            &[
                cell("n=1", "loads", json!({})),
                cell("n=2", "works", json!({})),
            ],
        ),
    );
    let other = json!({ "gpu": "Other GPU", "driver_mode": "host", "unexpected": false });
    let soon = json!({ "time": "2026-03-01T13:00:00Z" });
    project.write(
        "b.json",
        results(
            "N",
            &[cell("n=1", "fails", soon), cell("n=2", "fails", other)],
        ),
    );
    assert_snapshot!(merge(&project, &["b.json", "a.json"]).exits(1).messages(), @"
    warning: Runs conflict on n=1 (linux with no GPU): loads, then fails (driver-too-old). The newest stands.
    Some cells did not do as expected (n=1).
    ");

    assert_snapshot!(
        "conflict_english",
        project.page("site/index.html").findings()
    );
    assert_snapshot!(
        "conflict_chinese",
        project.page("site/index.zh.html").findings()
    );
}

#[test]
fn older_run_shows_its_age() {
    let project = Project::new("");
    project.write("a.json", results("N", &[cell("n=1", "works", json!({}))]));
    project.write(
        "b.json",
        results("N", &[cell("n=1", "loads", json!({ "time": LATER }))]),
    );
    merge(&project, &["a.json", "b.json"]).exits(0);
    assert_snapshot!(project.page("site/index.html").findings());
}

#[test]
fn stale_run_is_not_tonights() {
    let project = after_a_green_night();
    assert_snapshot!(merge(&project, &["green", "--baseline", "green"]).exits(3).messages(), @"
    warning: The run `green` is of an earlier night: it began on [TIME], and the baseline already holds it. Did its job start tonight?
    Some of the night's work is missing.
    ");
    std::fs::remove_dir_all(project.path("site")).unwrap();
    project.write("old.json", results("N", &[cell("n=1", "works", json!({}))]));
    project.write(
        "later.json",
        results("N", &[cell("n=1", "works", json!({ "time": LATER }))]),
    );
    for baseline in ["old.json", "later.json"] {
        allow_duplicates!(
            assert_snapshot!(merge(&project, &["old.json", "--baseline", baseline]).exits(3).messages(), @"
            warning: The run `old.json` is of an earlier night: it began on 2026-03-01 12:00 UTC, and the baseline already holds it. Did its job start tonight?
            Some of the night's work is missing.
            ")
        );
    }
    merge(&project, &["later.json", "--baseline", "old.json"]).exits(0);
}

#[test]
fn future_dated_run_is_refused() {
    let project = Project::new("");
    let tomorrow = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24);
    project.write(
        "ahead.json",
        results("N", &[cell("n=1", "loads", json!({ "time": tomorrow }))]),
    );
    project.write("red.json", results("N", &[cell("n=1", "fails", json!({}))]));
    let mut transcript = Transcript::default();
    for arguments in [
        &["red.json", "ahead.json"][..],
        &["red.json", "--baseline", "ahead.json"],
    ] {
        transcript.add(
            arguments.join(" "),
            merge(&project, arguments).exits(3).messages(),
        );
        assert!(!project.path("site").exists());
    }
    assert_snapshot!(transcript);
}

#[test]
fn unused_forget_is_warned_of() {
    let project = after_a_green_night();
    let flags = [
        "--baseline",
        "green",
        "--forget",
        "n=1",
        "--forget",
        "model=Tesla T5",
    ];
    for output in [
        run(&project, "next", &flags),
        merge(&project, &[&["next"][..], &flags].concat()),
    ] {
        allow_duplicates!(
            assert_snapshot!(output.exits(0).messages(), @"warning: --forget 'model=Tesla T5' matches no result")
        );
    }
}

#[test]
fn differing_locks_are_warned_of() {
    let server = Server::start();
    let project = Project::new("include: [{ cudnn: 7 }, { cuda: 10.2 }]\nworkloads: []")
        .env("KNOWNGOOD_CONDA_CHANNEL", conda_mirror(&server, &["7.6.0"]));
    run(&project, "1", &["--shard", "1/2"]).exits(0);
    std::fs::remove_file(project.path("matrix.lock")).unwrap();
    run(&project, "2", &["--shard", "2/2"]).exits(0);
    assert!(
        !merge(&project, &["1", "2"])
            .exits(0)
            .stderr
            .contains("warning")
    );

    conda_mirror(&server, &["7.6.0", "7.6.5"]);
    project
        .knowngood(&["fetch", "--runtime", "local", "--update"])
        .exits(0);
    run(&project, "2", &["--shard", "2/2"]).exits(0);
    std::fs::remove_dir_all(project.path("site")).unwrap();
    assert_snapshot!(merge(&project, &["1", "2"]).exits(0).messages(), @"warning: The locks differ in `cudnn 7`: 7.6.0 [DIGEST] (linux with no GPU, shard 1/2), 7.6.5 [DIGEST] (linux with no GPU, shard 2/2). Give every runner one lock.");
}

/// A cell's verdict and further fields in one run, or `None` if that run lacks the cell.
type Outcome = Option<(&'static str, Value)>;

/// Returns the kinds of change that `diff` must name, each with the outcomes before and after.
fn every_kind_of_change() -> Vec<(&'static str, Outcome, Outcome)> {
    let gpu = |name: &str| json!({ "gpu": name, "driver_mode": "host" });
    let timed = |us: f64| {
        let timing = json!({ "name": "gemm", "median_us": us, "interval_us": [us, us] });
        json!({ "workloads": [{ "name": "gemm", "status": "passed", "seconds": 1, "timings": [timing] }] })
    };
    let built = |sha256: &str| json!({ "packages": [{ "layer": "packages", "source": "path", "name": "mine", "version": "1", "file": "f", "sha256": sha256 }] });
    let plain = || json!({});
    vec![
        (
            "regressed",
            Some(("loads", plain())),
            Some(("fails", plain())),
        ),
        (
            "evidence-lost",
            Some(("works", plain())),
            Some(("error", plain())),
        ),
        (
            "evidence-lost",
            Some(("works", plain())),
            Some(("loads", plain())),
        ),
        (
            "slower",
            Some(("works", timed(100.0))),
            Some(("works", timed(150.0))),
        ),
        (
            "undecided",
            Some(("fails", plain())),
            Some(("error", plain())),
        ),
        (
            "changed",
            Some(("error", plain())),
            Some(("fails", plain())),
        ),
        (
            "accepted",
            Some(("loads", plain())),
            Some(("fails", json!({ "unexpected": false }))),
        ),
        ("fixed", Some(("fails", plain())), Some(("loads", plain()))),
        (
            "faster",
            Some(("works", timed(100.0))),
            Some(("works", timed(50.0))),
        ),
        (
            "updated",
            Some(("loads", built("aaaaaaaa"))),
            Some(("loads", built("bbbbbbbb"))),
        ),
        ("new", None, Some(("fails", plain()))),
        (
            "new gone",
            Some(("works", plain())),
            Some(("fails", gpu("Other GPU"))),
        ),
        ("gone", Some(("works", plain())), None),
        ("", Some(("fails", plain())), Some(("fails", plain()))),
    ]
}

#[test]
fn diff_names_each_kind() {
    let project = Project::new("");
    let mut old = Vec::new();
    let mut new = Vec::new();
    let mut expected = BTreeSet::new();
    for (number, (kinds, before, after)) in every_kind_of_change().into_iter().enumerate() {
        let id = format!("n={number}");
        old.extend(before.map(|(verdict, more)| cell(&id, verdict, more)));
        new.extend(after.map(|(verdict, more)| cell(&id, verdict, more)));
        expected.extend(kinds.split_whitespace().map(|kind| format!("{id} {kind}")));
    }
    for cell in &mut new {
        cell["time"] = LATER.into();
    }
    project.write("old.json", results("N", &old));
    project.write("new.json", results("N", &new));
    let diff =
        |first, second, format| project.knowngood(&["diff", first, second, "--format", format]);
    assert_eq!(
        BTreeSet::from_iter(kinds(&diff("old.json", "new.json", "json").exits(1))),
        expected
    );
    assert_snapshot!(diff("old.json", "new.json", "table").exits(1).printed());
    assert_eq!(
        kinds(&diff("new.json", "old.json", "json").exits(1))[0],
        "n=7 regressed"
    );
    assert_eq!(
        kinds(&diff("old.json", "old.json", "json").exits(3)),
        [""; 0]
    );
    assert_snapshot!(diff("-", "-", "json").refusal(), @"error: only one of the runs can come from standard input");
}

#[test]
fn diff_escapes_markup() {
    let project = Project::new("");
    let diff =
        |first, second, format| project.knowngood(&["diff", first, second, "--format", format]);
    let id = "n=<b>|\u{1b}[31m*";
    project.write("old.json", results("N", &[cell(id, "works", json!({}))]));
    project.write(
        "new.json",
        results(
            "N",
            &[cell(
                id,
                "untested",
                json!({ "time": LATER, "summary": "a|\n<i>" }),
            )],
        ),
    );
    assert_snapshot!(diff("old.json", "new.json", "markdown").exits(3).printed(), @r"
    **Evidence lost** · 1 cell

    | Cell | On | Result | Details |
    |---|---|---|---|
    | n=&lt;b&gt;\|\* | linux | ✔ works → ? untested | a\| &lt;i&gt; |
    ");
    assert_snapshot!(diff("old.json", "new.json", "table").exits(3).printed(), @"
    Evidence lost (1)
      ✔ works → ? untested  n=<b>|*  (linux)
          a|
    <i>
    ");
}

#[test]
fn history_follows_matrix() {
    let project = Project::new("");
    let length = |setting: &str| {
        project.write(
            "matrix.yaml",
            format!("vars: {{ n: 1 }}\nworkloads: [{{ name: it, run: 'true' }}]\n{setting}"),
        );
        project.run(&[]).exits(0).only_cell().json["history"]
            .as_array()
            .map_or(0, Vec::len)
    };
    let settings = [
        "",
        "",
        "history: 30 Days",
        "history: 2",
        "history: 2",
        "history: 0d",
        "history: 5",
    ];
    assert_eq!(settings.map(length), [0, 1, 2, 2, 2, 1, 2]);
    project.write("matrix.yaml", "vars: { n: 1 }\nhistory: forever");
    assert_snapshot!(project.run(&[]).refusal(), @"
    error: matrix.yaml:2:10: `forever` is no length of history; write a number of results such as 20, or of days such as 90d
        2 | history: forever
    ");
}

#[test]
fn job_matrix_covers_each_cell_once() {
    let project = Project::new(TWELVE);
    let ids = |arguments: &[&str]| {
        let plan = project
            .knowngood(&[&["plan", "--format", "json"], arguments].concat())
            .exits(0)
            .json();
        Vec::from_iter(
            plan["cells"]
                .as_array()
                .unwrap()
                .iter()
                .map(|cell| cell["id"].to_string()),
        )
    };
    let jobs = |arguments: &[&str]| {
        let output = project
            .knowngood(&[&["plan", "--format", "github"], arguments].concat())
            .exits(0);
        assert_eq!(output.stdout.lines().count(), 1);
        output.json()["include"].as_array().unwrap().clone()
    };
    assert_eq!(
        jobs(&[])[1],
        json!({ "a": "1", "b": "y", "id": "a=1,b=y", "job": 2 })
    );
    for (shards, count) in [("5", 5), ("300", 12)] {
        let mut covered = Vec::new();
        for job in jobs(&["--shards", shards]) {
            let shard_ids = ids(&["--shard", job["shard"].as_str().unwrap()]);
            assert_eq!(job["cells"], shard_ids.len());
            assert!(
                job["shard"]
                    .as_str()
                    .unwrap()
                    .ends_with(&format!("/{count}"))
            );
            covered.extend(shard_ids);
        }
        covered.sort();
        assert_eq!(covered.len(), 12);
        assert_eq!(covered, ids(&[]));
    }
    assert_snapshot!(project.knowngood(&["plan", "--shards", "2"]).refusal(), @"error: --shards is for --format github; --shard I/N lists one shard");
    project.write(
        "matrix.yaml",
        format!("vars: {{ n: {:?} }}", Vec::from_iter(0..257)),
    );
    assert_snapshot!(project.knowngood(&["plan", "--format", "github"]).refusal(), @"error: this makes 257 jobs, and GitHub takes 256; group the cells with --shards N");
}

/// Returns a project with a passing run in `green`. The files `slowN`, `badN` and `skipN` make cell N hang, fail or skip.
fn after_a_green_night() -> Project {
    let project = Project::new(
        "vars: { n: [1, 2] }\nworkloads: [{ name: other, run: 'true' }, { name: it, run: \
         'test ! -e slow{n} || { touch began; sleep 600; }; test ! -e skip{n} || exit 77; test ! -e bad{n}' }]",
    );
    run(&project, "green", &[]).exits(0);
    project
}

#[test]
fn resumed_night_keeps_regression() {
    let project = after_a_green_night();
    project.write("bad1", "");
    run(&project, "site", &["--baseline", "green"]).exits(1);
    assert_snapshot!(run(&project, "site", &["--baseline", "site", "--resume"]).exits(1).changes(), @"
    Regressed (1)
      ◐ loads → ✖ fails  n=1  (linux)
          `it` failed: it exited with 1 and no output.
          Last passed on [DATE], failing since [DATE]; not decided this time.
    ");
}

#[test]
fn stopped_night_is_not_green() {
    let mut transcript = Transcript::default();
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let project = after_a_green_night();
        run(&project, "reports", &[]).exits(0);
        project.write("slow2", "");
        let night = project
            .run_command(&["--baseline", "green", "--jobs", "1"])
            .spawn()
            .unwrap();
        eventually("the slow cell began", || project.path("began").exists());
        send_signal(&night, signal);
        night.wait_with_output().unwrap();
        let merged = merge(&project, &["reports", "--baseline", "green"]).exits(3);
        transcript.add(format!("merge after {signal}"), merged.messages());
        assert!(
            project
                .read("site/index.html")
                .contains(first_warning(&merged))
        );
        transcript.add(
            format!("diff after {signal}"),
            project.knowngood(&["diff", "reports"]).exits(3).messages(),
        );

        std::fs::remove_file(project.path("slow2")).unwrap();
        project.run(&["--baseline", "green", "--resume"]).exits(0);
        merge(&project, &["reports", "--baseline", "green"]).exits(0);
    }
    assert_snapshot!(transcript);
}

#[test]
fn skipped_failure_is_not_fixed() {
    let project = after_a_green_night();
    project.write("bad1", "");
    run(&project, "red", &["--baseline", "green"]).exits(1);
    project.write("skip1", "");
    assert_snapshot!(run(&project, "site", &["--baseline", "red"]).exits(3).changes(), @"
    Not decided this time (1)
      ✖ fails → ◐ loads  n=1  (linux)
          1 check passed, but `it` was skipped: it exited with 77.
    ");
    assert_eq!(
        kinds(&project.knowngood(&["diff", "site", "--format", "json"])),
        ["n=1 undecided"]
    );
}
