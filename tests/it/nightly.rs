//! Whole nightly runs, in wiped workspaces, against a site on a loopback server. The GPUs are stand-ins.

use std::fs;
use std::process::Command;

use insta::{allow_duplicates, assert_snapshot};
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::support::index::Index;
use crate::support::mirror::conda_mirror;
use crate::support::server::Server;
use crate::support::{Output, Project, Transcript, standin};

/// The workload. The file `flake-CASE` makes it fail once, and `broken-CASE` or `broken-CASE-CUDNN` every time.
const APP: &str = r#"#!/bin/sh
if [ -e "flake-$KNOWNGOOD_CASE" ]; then rm "flake-$KNOWNGOOD_CASE"; echo hiccup; exit 1; fi
if [ -e "broken-$KNOWNGOOD_CASE" ] || [ -e "broken-$KNOWNGOOD_CASE-$KNOWNGOOD_CUDNN" ]; then echo broken; exit 1; fi
echo sound
"#;

/// The GPU models of the two runners.
const BOTH: [&str; 2] = ["A", "B"];

/// A project, and the web server to which each night's site is published.
struct Nightly {
    project: Project,
    server: Server,
    site: String,
}

/// Returns a matrix with a cell for each of the comma-separated cases.
fn matrix(cases: &str, rest: &str) -> String {
    format!(
        "axes: {{ cuda: 10.2 }}\nvars: {{ case: [{cases}] }}\n\
         workloads: [memcpy, {{ name: app, run: [./app] }}]\nhistory: 1\n{rest}"
    )
}

impl Nightly {
    fn new(cases: &str) -> Self {
        let server = Server::start();
        let project = Project::new(&matrix(cases, ""))
            .env("KNOWNGOOD_CONDA_CHANNEL", conda_mirror(&server, &["7.6.0"]));
        let nightly = Self {
            site: format!("http://{}/site/", server.host),
            project,
            server,
        };
        nightly.project.write_script("app", APP);
        nightly
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.project.path(name)).unwrap();
    }

    /// Runs a command on a runner, which is a GPU model with an optional `@DRIVER`, or `none`.
    fn on(&self, runner: &str, mut command: Command) -> Output {
        let (model, driver) = runner.split_once('@').unwrap_or((runner, "580.65.06"));
        if model != "none" {
            let driver = standin::driver_with_model(driver, model);
            command
                .env("LD_LIBRARY_PATH", driver)
                .env("CUDA_VISIBLE_DEVICES", "0");
        }
        self.project.execute(command)
    }

    fn run(&self, runner: &str, out: &str, more: &[&str]) -> Output {
        let arguments = ["run", "--runtime", "local", "--no-benches", "--out", out];
        self.on(runner, self.project.command(&[&arguments, more].concat()))
    }

    /// Removes the output folders, as a CI job that starts afresh does.
    fn wipe(&self) {
        for name in ["runs", "site"] {
            let folder = self.project.path(name);
            if folder.exists() {
                fs::remove_dir_all(folder).unwrap();
            }
        }
    }

    /// Plays a night in which each runner runs with `flags`, and their results are merged against the site and published.
    fn fleet(&self, runners: &[&str], flags: &[&str], merge_flags: &[&str]) -> Output {
        self.wipe();
        let folders: Vec<String> = runners
            .iter()
            .map(|runner| format!("runs/{runner}"))
            .collect();
        for (runner, out) in runners.iter().zip(&folders) {
            self.run(runner, out, flags);
        }
        let mut arguments = [
            &["merge", "--out", "site", "--baseline", &self.site],
            merge_flags,
        ]
        .concat();
        arguments.extend(folders.iter().map(String::as_str));
        let merged = self.project.knowngood(&arguments);
        self.publish();
        merged
    }

    /// Plays a night in which one runner publishes its output folder.
    fn single_runner(&self, runner: &str, more: &[&str]) -> Output {
        self.wipe();
        let output = self.run(
            runner,
            "site",
            &[&["--baseline", &self.site], more].concat(),
        );
        self.publish();
        output
    }

    /// Replaces the served site, if there is a new one, and lets a day pass.
    fn publish(&self) {
        if !self.project.path("site/index.html").exists() {
            return;
        }
        self.server.withdraw("/site/");
        for log in fs::read_dir(self.project.path("site/logs"))
            .unwrap()
            .flatten()
        {
            self.server.serve(
                &format!("/site/logs/{}", log.file_name().display()),
                fs::read(log.path()).unwrap(),
            );
        }
        let earlier = |time: &Captures| {
            (time[0].parse::<Timestamp>().unwrap() - SignedDuration::from_hours(24)).to_string()
        };
        let results = self.project.read("site/results.json");
        let times = Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap();
        self.server.serve(
            "/site/results.json",
            times.replace_all(&results, earlier).as_bytes(),
        );
    }

    /// Asserts that the page and `diff` both have these kinds of change, this many times each.
    #[track_caller]
    fn assert_changes(&self, groups: &[(&str, usize)]) {
        let page = self.project.page("site/index.html");
        let section = page.section_html("changes");
        let heading =
            Regex::new(r#"class="card ([a-z-]+)"[^>]*><summary><b>[^<]+</b> (\d+)"#).unwrap();
        let shown = heading
            .captures_iter(section)
            .map(|found| (found.get(1).unwrap().as_str(), found[2].parse().unwrap()));
        assert_eq!(shown.collect::<Vec<_>>(), groups, "{section}");
        let kinds: Vec<&str> = groups
            .iter()
            .flat_map(|(kind, count)| vec![*kind; *count])
            .collect();
        assert_eq!(
            Vec::from_iter(self.changes().iter().map(|change| change["kind"].clone())),
            kinds
        );
    }

    /// Returns what `merge` printed, and the headline of the site.
    fn summary(&self, merged: &Output) -> String {
        let headline = self.project.page("site/index.html").headline();
        format!(
            "{}\n{}\n{}\n{headline}",
            merged.messages(),
            merged.totals(),
            merged.changes()
        )
    }

    /// Returns the changes that `diff` finds in the site.
    fn changes(&self) -> Vec<Value> {
        self.project
            .knowngood(&["diff", "site", "--format", "json"])
            .json()["changes"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Returns the site's cells, of which there must be at least one.
    fn cells(&self) -> Vec<Value> {
        let results = self.project.results("site");
        let cells = results["cells"].as_array().unwrap().clone();
        assert!(!cells.is_empty());
        cells
    }

    fn has_every_log(&self) -> bool {
        let has_log = |cell: &Value| {
            self.project
                .read(&format!("site/{}", cell["log"].as_str().unwrap()))
                .contains("== app")
        };
        self.cells().iter().all(has_log)
    }
}

/// Returns how many whole days ago a stored time was.
fn days_ago(time: &Value) -> i64 {
    let time: Timestamp = time.as_str().unwrap().parse().unwrap();
    Timestamp::now().duration_since(time).as_hours() / 24
}

/// Plays ten nights on two runners. The runners may use the baseline too, or leave it to `merge`.
fn week(runners_use_baseline: bool) {
    let nightly = Nightly::new("steady, fragile, shaky");
    let project = &nightly.project;
    let flags = if runners_use_baseline {
        vec!["--baseline", &nightly.site]
    } else {
        vec![]
    };
    let mut transcript = Transcript::default();
    let mut night = |title: &str, runners: &[&str], code: i32, changes: &[(&str, usize)]| {
        let merged = nightly.fleet(runners, &flags, &[]).exits(code);
        nightly.assert_changes(changes);
        assert!(nightly.has_every_log(), "{title}");
        transcript.add(title, nightly.summary(&merged));
    };

    night("the first night", &BOTH, 0, &[]);

    project.write("broken-fragile", "");
    project.write("flake-shaky", "");
    night(
        "one cell breaks, and one is flaky",
        &BOTH,
        1,
        &[("regressed", 2), ("flaky", 1)],
    );

    night(
        "runner B is away",
        &["A"],
        1,
        &[("regressed", 2), ("evidence-lost", 2)],
    );
    assert_snapshot!(
        "week_page_english",
        project.page("site/index.html").section("changes")
    );
    assert_snapshot!(
        "week_page_chinese",
        project.page("site/index.zh.html").section("changes")
    );

    nightly.remove("app");
    night(
        "the command cannot start",
        &BOTH,
        1,
        &[("regressed", 2), ("evidence-lost", 4)],
    );

    // Only one earlier result is kept, and yet the last pass is known to be four nights back.
    project.write_script("app", APP);
    night("the command is back", &BOTH, 1, &[("regressed", 2)]);
    let change = &nightly.changes()[0];
    assert_eq!(
        [
            days_ago(&change["before"]["time"]),
            days_ago(&change["since"])
        ],
        [4, 3]
    );

    nightly.remove("broken-fragile");
    night("the cell is fixed", &BOTH, 0, &[("fixed", 2)]);
    night("runner A is away", &["B"], 3, &[("evidence-lost", 3)]);

    project.write("broken-fragile", "");
    night("the cell breaks again", &BOTH, 1, &[("regressed", 2)]);

    project.write(
        "matrix.yaml",
        matrix("steady, fragile", "expect: [{ where: { case: fragile } }]"),
    );
    night(
        "the failure is accepted, and a cell leaves",
        &BOTH,
        0,
        &[("accepted", 2), ("gone", 2)],
    );
    night("a quiet night", &BOTH, 0, &[]);

    assert_eq!(nightly.cells().len(), 4);
    assert_snapshot!("week", transcript);
}

#[test]
fn week_with_baseline_in_every_job() {
    week(true);
}

#[test]
#[ignore = "takes as long as the other week, and differs little"]
fn slow_week_with_baseline_only_in_merge() {
    week(false);
}

#[test]
fn regression_names_the_updated_package() {
    let nightly = Nightly::new("steady, fragile");
    let project = &nightly.project;
    let with_cudnn =
        |rest| matrix("steady, fragile", rest).replace("cuda: 10.2", "cuda: 10.2, cudnn: latest");
    let night = || nightly.fleet(&["A"], &["--baseline", &nightly.site], &[]);
    project.write("matrix.yaml", with_cudnn(""));
    night().exits(0);

    conda_mirror(&nightly.server, &["7.6.0", "7.6.5"]);
    project.write("broken-fragile-7.6.5", "");
    project
        .command_line("plan --resolve --update --runtime local")
        .exits(0);
    assert_snapshot!(night().exits(1).changes(), @"
    Regressed (1)
      ✔ works → ✖ fails  cuda=10.2,cudnn=latest,case=fragile  (linux, Stand-in A (not a real device), driver 580.65.06)
          The stack's checks passed; `app` failed: it exited with 1.
          Last passed on [DATE], failing since [DATE].
          cuDNN 7.6.0 → 7.6.5
          In the lock: cudnn 7.6.0 → 7.6.5
    Other versions, same outcome (1)
      ✔ works  cuda=10.2,cudnn=latest,case=steady  (linux, Stand-in A (not a real device), driver 580.65.06)
          cuDNN 7.6.0 → 7.6.5
          In the lock: cudnn 7.6.0 → 7.6.5
    ");
    nightly.assert_changes(&[("regressed", 1), ("updated", 1)]);
    assert_snapshot!(project.page("site/index.html").section("changes"), @"
    Changes since the last run
    Regressed 1
    ✔ works → ✖ fails CUDA 10.2.89 · cuDNN 7.6.5 · driver 580.65.06 · OS host (glibc [VERSION]) · case=fragile failing since [DATE] · cuDNN 7.6.0 → 7.6.5 · undetermined · Stand-in A (not a real device) The stack's checks passed; `app` failed: it exited with 1. In the lock: cudnn 7.6.0 → 7.6.5
    Other versions, same outcome 1
    ✔ works CUDA 10.2.89 · cuDNN 7.6.5 · driver 580.65.06 · OS host (glibc [VERSION]) · case=steady cuDNN 7.6.0 → 7.6.5 · Stand-in A (not a real device) In the lock: cudnn 7.6.0 → 7.6.5
    ");

    // What broke it is still known a night later.
    night().exits(1);
    assert_eq!(
        nightly.changes()[0]["packages"],
        json!([{ "layer": "cudnn", "name": "cudnn", "from": "7.6.0", "to": "7.6.5" }])
    );

    // An `expect` may name the release that `latest` stood for.
    project.write(
        "matrix.yaml",
        with_cudnn("expect: [{ where: { case: fragile, cudnn: 7.6.5 } }]"),
    );
    night().exits(0);
}

#[test]
fn unreadable_site_is_not_first_night() {
    let nightly = Nightly::new("fragile");
    assert_snapshot!(nightly.single_runner("A", &["--require-baseline"]).exits(3).messages(), @"
    error: there is no baseline (the results at http://127.0.0.1:[PORT]: the server answered 404 Not Found)
    error: nothing was written, since results without the baseline would lose its history and its regressions
    ");
    assert_snapshot!(nightly.single_runner("A", &[]).exits(0).messages(), @"warning: there is no baseline (the results at http://127.0.0.1:[PORT]: the server answered 404 Not Found), so this is taken for the first night");
    nightly.project.write("broken-fragile", "");

    let elsewhere = format!("http://{}/old/", nightly.server.host);
    nightly.server.redirect("/old/results.json", "/login");
    assert_snapshot!(nightly.run("A", "lost", &["--baseline", &elsewhere]).refusal(), @"error: cannot read the results at http://127.0.0.1:[PORT]: the server answered 404 Not Found after it redirected to another page; does it want a login?");
    nightly
        .server
        .redirect("/old/results.json", "/new/results.json");
    assert_snapshot!(nightly.run("A", "moved", &["--baseline", &elsewhere]).exits(1).messages(), @"
    warning: there is no baseline (the results at http://127.0.0.1:[PORT]: the server answered 404 Not Found), so this is taken for the first night
    Some cells did not do as expected (cuda=10.2,case=fragile).
    ");

    nightly.server.refuse_next(3, "503 Service Unavailable");
    assert_snapshot!(nightly.single_runner("A", &[]).exits(3).messages(), @"
    error: cannot read the results at http://127.0.0.1:[PORT]: the server answered 503 Service Unavailable; try again later
    error: nothing was written, since results without the baseline would lose its history and its regressions
    ");
    assert!(!nightly.project.path("site").exists());
    nightly.server.refuse_next(1, "403 Forbidden");
    assert_snapshot!(nightly.fleet(&["A"], &[], &[]).refusal(), @"error: cannot read the results at http://127.0.0.1:[PORT]: the server answered 403 Forbidden; put a login in the address or in .netrc");
    assert!(!nightly.project.path("site").exists());
    assert_snapshot!(nightly.run("A", "site", &["--baseline", ""]).refusal(), @"error: --baseline is empty; is a variable unset?");

    nightly.server.cut_next(1);
    assert_snapshot!(nightly.single_runner("A", &[]).exits(1).changes(), @"
    Regressed (1)
      ✔ works → ✖ fails  cuda=10.2,case=fragile  (linux, Stand-in A (not a real device), driver 580.65.06)
          The stack's checks passed; `app` failed: it exited with 1.
          Last passed on [DATE], failing since [DATE].
    ");
    nightly
        .server
        .serve("/site/results.json", "<html>Back soon</html>");
    assert_snapshot!(nightly.single_runner("A", &[]).refusal(), @"error: the results at http://127.0.0.1:[PORT]: it is a web page, not the results.json of a run");
}

#[test]
fn new_failure_is_excused_from_second_night() {
    let nightly = Nightly::new("steady");
    nightly.single_runner("A", &[]).exits(0);
    nightly
        .project
        .write("matrix.yaml", matrix("steady, young", ""));
    nightly.project.write("broken-young", "");
    let output = nightly.single_runner("A", &[]).exits(1);
    assert_snapshot!(output.changes(), @"
    New (1)
      ✖ fails  cuda=10.2,case=young  (linux, Stand-in A (not a real device), driver 580.65.06)
          The stack's checks passed; `app` failed: it exited with 1.
    ");
    assert_snapshot!(output.messages(), @"Some failures are not excused by the baseline (cuda=10.2,case=young). It excuses only a failure that an earlier night had on the same card and driver, of a cell that has not passed before; fix them, or accept them with an `expect`.");
    assert_snapshot!(nightly.single_runner("A", &[]).exits(0).changes(), @"Nothing changed.");
    nightly.run("A", "plain", &[]).exits(1);
}

#[test]
fn lost_gpu_is_not_green() {
    let nightly = Nightly::new("steady");
    nightly.single_runner("A", &[]).exits(0);
    for _ in 0..2 {
        allow_duplicates!(
            assert_snapshot!(nightly.single_runner("none", &[]).exits(3).changes(), @"
            Evidence lost (1)
              ✔ works → ◐ loads  cuda=10.2,case=steady  (linux, Stand-in A (not a real device), driver 580.65.06)
                  5 checks passed, with no GPU.
            ")
        );
        nightly.assert_changes(&[("evidence-lost", 1)]);
        assert!(nightly.has_every_log());
    }
    nightly.single_runner("A", &[]).exits(0);
    assert_eq!(nightly.cells().len(), 1);

    assert_snapshot!(nightly.single_runner("none", &["--forget", "modle!=x"]).refusal(), @"error: --forget: `modle` is no axis or var; did you mean `model`?");
    nightly
        .single_runner("none", &["--forget", "gpu=sm_70"])
        .exits(0);
    nightly.assert_changes(&[("new", 1), ("gone", 1)]);
}

#[test]
fn failure_on_new_driver_is_not_green() {
    let nightly = Nightly::new("fragile");
    nightly.single_runner("A", &[]).exits(0);
    nightly.project.write("broken-fragile", "");
    let mut transcript = Transcript::default();
    for night in 1..=2 {
        transcript.add(
            format!("night {night} on the new driver"),
            nightly.single_runner("A@590.48.01", &[]).exits(1).changes(),
        );
    }
    nightly.remove("broken-fragile");
    transcript.add(
        "after the fix",
        nightly.single_runner("A@590.48.01", &[]).exits(0).changes(),
    );
    assert_snapshot!(transcript);
}

#[test]
fn runner_answers_for_its_results() {
    let nightly = Nightly::new("steady");
    let per_gpu =
        matrix("steady", "").replace("cuda: 10.2", "cuda: 10.2, gpu: [Stand-in A, Stand-in B]");
    nightly.project.write("matrix.yaml", per_gpu);
    let flags = ["--baseline", &nightly.site];
    for _ in 0..2 {
        assert_eq!(
            nightly.fleet(&BOTH, &flags, &[]).exits(0).totals(),
            "2 cells: 2 works."
        );
        assert!(
            nightly
                .cells()
                .iter()
                .all(|cell| cell["later_attempt"].is_null())
        );
    }
    nightly.project.write("broken-steady", "");
    nightly.fleet(&["B"], &flags, &[]).exits(1);
    nightly.remove("broken-steady");
    nightly.run("A", "own", &flags).exits(0);

    // An `expect` reaches the results of a runner that is away, and so does retiring it.
    nightly.fleet(&["A"], &flags, &[]).exits(1);
    let accepted = nightly.project.read("matrix.yaml") + "expect: [{ where: { gpu: Stand-in B } }]";
    nightly.project.write("matrix.yaml", accepted);
    let absent = nightly.fleet(&["A"], &flags, &[]).exits(3);
    let (_, advice) = absent.stderr.split_once("--forget '").unwrap();
    let (selector, _) = advice.split_once('\'').unwrap();
    nightly
        .fleet(&["A"], &flags, &["--forget", selector])
        .exits(0);
    nightly.fleet(&["A"], &flags, &[]).exits(0);
}

#[test]
fn baseline_orders_but_is_not_resumed() {
    let nightly = Nightly::new("one, two");
    nightly.single_runner("A", &[]).exits(0);
    nightly.single_runner("A", &["--only", "case=one"]).exits(0);
    let resumed = nightly
        .run("A", "site", &["--baseline", &nightly.site, "--resume"])
        .exits(0);
    assert_eq!(resumed.kept(), ["cuda=10.2,case=one"]);

    let ordered = nightly
        .single_runner("A", &["--budget", "1h", "--jobs", "1"])
        .exits(0);
    assert!(
        ordered
            .stderr
            .lines()
            .any(|line| line.starts_with("[1/2]") && line.contains("case=two"))
    );

    // What the budget put off has lost nothing.
    assert_snapshot!(nightly.single_runner("A", &["--budget", "0s"]).exits(3).messages(), @"Nothing ran.");
    nightly.assert_changes(&[]);

    // A failure that the baseline has is believed at once.
    nightly.project.write("broken-one", "");
    nightly.single_runner("A", &[]).exits(1);
    nightly.remove("broken-one");
    nightly.project.write("flake-one", "");
    nightly.single_runner("A", &[]).exits(1);
}

#[test]
fn timings_survive_wiped_workspaces() {
    let nightly = Nightly::new("steady");
    let night = |microseconds: u32| {
        nightly.project.write(
            "matrix.yaml",
            matrix(
                "steady",
                &format!("env: {{ STANDIN_CALL_US: '{microseconds}' }}"),
            ),
        );
        nightly.wipe();
        let arguments = [
            "run",
            "--runtime",
            "local",
            "--out",
            "site",
            "--baseline",
            &nightly.site,
        ];
        let output = nightly
            .on("A", nightly.project.command(&arguments))
            .exits(0);
        nightly.publish();
        output
    };
    night(100);
    assert_snapshot!(night(100).changes(), @"Nothing changed.");
    assert_snapshot!(night(130).changes(), @"
    Slower (1)
      ✔ works  cuda=10.2,case=steady  (linux, Stand-in A (not a real device), driver 580.65.06)
          copy 256 MiB ×1.30
    ");
    nightly.assert_changes(&[("slower", 1)]);
}

#[test]
fn changed_runs_only_what_differs_or_is_too_old() {
    let nightly = Nightly::new("one, two");
    let night = |runner: &str, flags: &[&str]| {
        let run = nightly
            .single_runner(runner, &[&["--changed"], flags].concat())
            .exits(0);
        assert!(nightly.has_every_log());
        run.kept().len()
    };
    assert_eq!(night("A", &[]), 0);

    // A quiet night downloads nothing, even into an empty cache.
    nightly
        .project
        .command_line("cache prune --unused-for 0s")
        .exits(0);
    nightly.server.take_requests();
    assert_eq!(night("A", &[]), 2);
    assert!(
        !nightly
            .server
            .take_requests()
            .iter()
            .any(|request| request.contains(".tar.bz2"))
    );
    assert!(
        nightly
            .project
            .page("site/index.html")
            .text()
            .contains("1 day old")
    );
    nightly.assert_changes(&[]);

    // A result's age counts from when it was made, and not from when it was last kept.
    assert_eq!(night("A", &["--max-age", "60h"]), 2);
    assert_eq!(night("A", &["--max-age", "60h"]), 0);
    assert_eq!(night("A@580.82.07", &[]), 0);
    assert_eq!(night("A@580.82.07", &[]), 2);
    nightly
        .project
        .write_script("app", &format!("{APP}# edited\n"));
    assert_eq!(night("A@580.82.07", &[]), 0);
    assert_eq!(night("B", &[]), 0);
}

#[test]
fn kept_results_are_accounted_for_by_merge_and_a_kept_failure_stays_red() {
    let nightly = Nightly::new("one, two");
    let flags = ["--changed", "--baseline", &nightly.site];
    for _ in 0..2 {
        nightly.fleet(&BOTH, &flags, &[]).exits(0);
        nightly.assert_changes(&[]);
    }
    assert!(
        nightly
            .cells()
            .iter()
            .all(|cell| days_ago(&cell["time"]) == 1)
    );
    nightly.project.write("broken-one", "");
    for _ in 0..2 {
        nightly.fleet(&BOTH, &flags, &[]).exits(1);
    }
}

#[test]
fn cache_limit_drops_the_layers_that_no_cell_needs_any_more() {
    let server = Server::start();
    let releases = ["7.6.0", "7.6.1", "7.6.2", "7.6.3", "7.6.4"];
    let project = Project::new(&format!(
        "axes: {{ cuda: 10.2, cudnn: [{}], driver: [396, 580] }}\nworkloads: []",
        releases.join(", ")
    ))
    .env("KNOWNGOOD_CONDA_CHANNEL", conda_mirror(&server, &releases));
    let cache = project.path("cache");
    let project = project.env("KNOWNGOOD_CACHE", cache);
    let layer_bytes = || {
        let files = walkdir::WalkDir::new(project.path("cache/layers"))
            .into_iter()
            .flatten();
        let files =
            files.filter(|file| file.file_type().is_file() && file.file_name() != "manifest.json");
        files
            .map(|file| file.metadata().unwrap().len())
            .sum::<u64>()
    };
    let verdicts = |run: Output| {
        Vec::from_iter(
            run.cells()
                .iter()
                .map(|cell| cell.text("verdict").to_owned()),
        )
    };
    let unlimited = verdicts(project.run(&[]));
    let limit = layer_bytes() * 2 / 3;
    project.command_line("cache prune --unused-for 0s").exits(0);

    assert_eq!(
        verdicts(project.run(&["--cache-limit", &format!("{limit}B")])),
        unlimited
    );
    assert!((1..=limit).contains(&layer_bytes()));

    server.take_requests();
    let refusal = project.run(&["--cache-limit", "1KB"]).exits(2);
    assert!(refusal.stderr.contains("alone needs"), "{}", refusal.stderr);
    assert!(
        project
            .run(&["--cache-limit", "30"])
            .exits(2)
            .stderr
            .contains("such as 30GB")
    );

    // Without a limit, a run that cannot fit the disk says so before it downloads anything.
    project.command_line("cache prune --unused-for 0s").exits(0);
    let sizes = Regex::new(r"size: \d+").unwrap();
    project.write(
        "matrix.lock",
        &*sizes.replace_all(&project.read("matrix.lock"), "size: 900000000000000"),
    );
    let refusal = project.run(&[]).exits(3);
    assert!(
        refusal.stderr.contains("Give `run` a --cache-limit"),
        "{}",
        refusal.stderr
    );
    assert!(
        !server
            .take_requests()
            .iter()
            .any(|request| request.contains(".tar.bz2"))
    );
}

#[test]
fn shipped_workflow_publishes_then_fails() {
    let workflow: serde_json::Value =
        serde_saphyr::from_str(include_str!("../../examples/github-actions/nightly.yml")).unwrap();
    let nightly = Nightly::new("fragile");
    let project = &nightly.project;
    let mut index = Index::start();
    index.publish_torch("99.0.0", "13.0", &["90"], b"");
    let local = format!(
        "#!/bin/sh\ncase $1 in run|plan) set -- \"$@\" --runtime local;; catalog) set -- \"$@\" torch --index {};; esac\nexec '{}' \"$@\"",
        index.url(),
        env!("CARGO_BIN_EXE_knowngood")
    );
    project.write_script("bin/knowngood", &local);
    let search_path = format!("{}:{}", project.path("bin").display(), env!("PATH"));
    let step = |job: &str, id: &str, runner: &str, more: &[(&str, &str)]| {
        let steps = workflow["jobs"][job]["steps"].as_array().unwrap();
        let script = steps.iter().find(|step| step["id"] == id).unwrap()["run"]
            .as_str()
            .unwrap();
        let mut shell = project.program("bash");
        shell.args(["-eo", "pipefail", "-c", script]);
        shell.envs([
            ("SITE", &*nightly.site),
            ("PATH", &search_path),
            ("GPU", runner),
            ("KNOWNGOOD_CACHE", project.path(".cache").to_str().unwrap()),
            ("GITHUB_OUTPUT", "output"),
            ("GITHUB_STEP_SUMMARY", "summary"),
        ]);
        shell.envs(more.iter().copied());
        nightly.on(runner, shell)
    };
    let night = |required: &str, code: i32| {
        nightly.wipe();
        for name in ["output", "summary"] {
            project.write(name, "");
        }
        step("prepare", "catalog", "none", &[]).exits(0);
        step("prepare", "lock", "none", &[]).exits(0);
        for runner in BOTH {
            step("run", "run", runner, &[("REQUIRED", required)]).exits(code);
        }
        project.write("catalog.csv", project.read("tonight/catalog.csv"));
        step("publish", "merge", "none", &[("REQUIRED", required)]).exits(0);
        step("publish", "summary", "none", &[]).exits(0);
        nightly.publish();
        let output = project.read("output");
        step(
            "publish",
            "verdict",
            "none",
            &[("CODE", output.trim().strip_prefix("code=").unwrap())],
        )
        .exits(code);
    };
    night("", 0);
    assert_eq!(
        project.read("tonight/matrix.lock"),
        project.read("matrix.lock")
    );
    assert!(project.read("tonight/catalog.csv").contains("torch,99.0.0"));
    project.write("broken-fragile", "");
    night("yes", 1);
    assert!(
        project
            .read("summary")
            .starts_with("**Regressed** · 2 cells")
    );
    assert_eq!(project.read("junit.xml").matches("<failure").count(), 2);

    fs::remove_dir_all(project.path("site")).unwrap();
    nightly.server.withdraw("/site/");
    step("publish", "merge", "none", &[("REQUIRED", "yes")]).exits(1);
}
