//! The whole output of each command on a typical input: exit code, terminal text and JSON.
//! The other modules test each command's rules and edge cases.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::fatbin::source_with;
use crate::support::mirror::conda_mirror;
use crate::support::results::{cell, results};
use crate::support::server::Server;
use crate::support::snapshot::mask;
use crate::support::{Project, Transcript, standin};

/// Makes cells finish in the matrix's order. Without a budget, the first that is ready starts first.
const IN_ORDER: &[&str] = &["--jobs", "1", "--budget", "1h"];

/// Runs each command line, and returns them with their output.
fn transcript(project: &Project, command_lines: &[impl Display]) -> Transcript {
    let mut transcript = Transcript::default();
    for line in command_lines {
        transcript.add(
            format!("knowngood {line}"),
            project.command_line(&line.to_string()),
        );
    }
    transcript
}

/// Returns a project whose conda channel has CUDA 10.2, two releases of cuDNN 7 and two drivers.
fn with_mirror(server: &Server, matrix: &str) -> Project {
    Project::new(matrix).env(
        "KNOWNGOOD_CONDA_CHANNEL",
        conda_mirror(server, &["7.6.0", "7.6.5"]),
    )
}

/// Gives the project a stand-in GPU.
fn with_gpu(project: Project) -> Project {
    project.with_gpu(standin::Stack::current().driver)
}

/// A cell that loads, one that fails, and one for which the channel has no package.
const THREE_OUTCOMES: &str = "\
name: Example
include:
  - { cuda: 10.2, cudnn: 7.6, driver: [580, 396] }
  - { cuda: 10.2, cudnn: 7.4 }
workloads: [memcpy, { name: smoke, run: [echo, hello] }]
";

/// Returns a project with the stored runs `old` and `new`, between which a cell regressed, one was fixed,
/// one lost its evidence and one was added.
fn two_nights() -> Project {
    let tonight = |mut fields: Value| {
        fields["time"] = "2026-03-02T12:00:00Z".into();
        fields
    };
    let finding = json!({
        "cause": "driver-too-old", "summary": "It is fails.", "checks": ["cudart"],
        "evidence": ["cudaErrorInsufficientDriver"], "fix": "Install driver 580.",
    });
    let old = [
        cell("cuda=12.9,cudnn=9.9", "loads", json!({})),
        cell("cuda=12.9,cudnn=9.10", "fails", json!({})),
        cell("cuda=13.0,cudnn=9.9", "works", json!({})),
    ];
    let new = [
        cell(
            "cuda=12.9,cudnn=9.9",
            "fails",
            tonight(json!({ "findings": [finding] })),
        ),
        cell("cuda=12.9,cudnn=9.10", "loads", tonight(json!({}))),
        cell("cuda=13.0,cudnn=9.9", "error", tonight(json!({}))),
        cell("cuda=13.0,cudnn=9.10", "works", tonight(json!({}))),
    ];
    let project = Project::new("");
    project.write("old/results.json", results("Nightly", &old));
    project.write("new/results.json", results("Nightly", &new));
    project
}

/// Returns the names of a folder's files, one a line.
fn listing(folder: &Path) -> String {
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    let names: String = files
        .map(|file| format!("{}\n", file.path().strip_prefix(folder).unwrap().display()))
        .collect();
    mask(&names, folder)
}

#[test]
fn help() {
    let project = Project::new("");
    assert_snapshot!(transcript(&project, &["--help", "--version", "rnu"]));
    for command in [
        "init",
        "run",
        "plan",
        "report",
        "merge",
        "diff",
        "bisect",
        "schema",
        "doctor",
        "inspect",
        "fetch",
        "explain",
        "lookup",
        "export",
        "shell",
        "cache",
        "image",
        "completions",
    ] {
        assert_snapshot!(
            format!("help_{command}"),
            project.knowngood(&[command, "--help"]).exits(0).printed()
        );
    }
}

#[test]
fn init() {
    let project = Project::new("");
    fs::remove_file(project.path("matrix.yaml")).unwrap();
    let mut transcript = transcript(
        &project,
        &["init -f -", "init -f - --framework 'paddle 2.6.2'"],
    );
    project.write("requirements.txt", "torch==2.9.1\nscipy>=1.11\n");
    project.write("pyproject.toml", "project.name = 'example'");
    transcript.add("knowngood init", project.knowngood(&["init"]));
    transcript.add("cat matrix.yaml", project.read("matrix.yaml"));
    assert_snapshot!(transcript);
}

#[test]
fn plan() {
    let project = Project::new(
        "axes: { cuda: [12.9, 13.0], cudnn: 9.12, driver: [575, 580] }
include: [{ framework: torch 2.9, gpu: sm_80 }]
exclude: [{ cuda: 12.9, driver: 580 }]
expect: [{ where: { cuda: 13.0, driver: 575 }, why: CUDA 13 needs driver 580. }]",
    );
    assert_snapshot!(transcript(
        &project,
        &[
            "plan",
            "plan --shard 2/2",
            "plan --format json",
            "plan --format github",
            "plan --format github --shards 2"
        ],
    ));
}

#[test]
fn plan_resolve() {
    let project = with_mirror(&Server::start(), THREE_OUTCOMES);
    assert_snapshot!(transcript(
        &project,
        &[
            "plan --resolve --runtime local",
            "plan --resolve --runtime local --format json"
        ],
    ));
}

#[test]
fn fetch_and_cache() {
    let project = with_mirror(
        &Server::start(),
        "axes: { cuda: 10.2, cudnn: 7.6, driver: 580 }",
    );
    let mut transcript = transcript(
        &project,
        &[
            "cache",
            "fetch --runtime local",
            "fetch --runtime local --offline",
            "cache dir",
            "cache verify",
        ],
    );
    transcript.add(
        "cat matrix.lock",
        mask(&project.read("matrix.lock"), &project.path("")),
    );

    assert_snapshot!(transcript);
}

#[test]
fn cache_list() {
    // With a GPU, no driver is fetched, which leaves one layer.
    let project = with_gpu(with_mirror(&Server::start(), "axes: { cuda: 10.2 }"));
    project.command_line("fetch --runtime local").exits(0);

    // The table's widths depend on the layer's size.
    let table = project
        .command_line("cache list")
        .exits(0)
        .printed()
        .replace('─', "");
    let rows: Vec<String> = table
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_snapshot!(rows.join("\n"), @"
    layer size last used

    cudatoolkit-10.2.89-0.tar.bz2 [SIZE] [DURATION] ago

    1 layer ([SIZE]) in [PROJECT]/cache
    ");
    let transcript = transcript(
        &project,
        &[
            "cache list --format json",
            "cache prune",
            "cache prune --all",
        ],
    );
    assert_snapshot!(transcript);
}

#[test]
fn run_without_gpu() {
    let project = with_mirror(&Server::start(), THREE_OUTCOMES);
    assert_snapshot!(project.run(IN_ORDER).exits(1));
    assert_snapshot!("run_files", listing(&project.path("reports")));
    assert_snapshot!(
        "run_json",
        project
            .command_line("run --runtime local --out json --format json")
            .exits(1)
            .printed_json()
    );
    assert_snapshot!(
        "export",
        transcript(
            &project,
            &[
                "export driver=580",
                "export driver=580 --format conda",
                "export driver=580 --format dockerfile",
                "export driver=396 --format conda",
                "export cuda=10.2"
            ],
        )
    );
}

#[test]
fn run_on_gpu() {
    let project = with_gpu(with_mirror(
        &Server::start(),
        "axes: { cuda: 10.2 }\nworkloads: [memcpy]",
    ));
    assert_snapshot!(project.run(&[]).exits(0));
    assert_snapshot!(
        "run_on_gpu_json",
        project
            .command_line("report reports --format json")
            .exits(0)
            .printed_json()
    );
}

#[test]
fn run_failing_command() {
    let project = Project::new(
        "vars: { code: [0, 1, 77] }\nworkloads: [{ name: smoke, run: 'echo code {code}; exit {code}' }]",
    );
    let output = project.run(IN_ORDER).exits(1);
    assert_snapshot!(output);
    assert_snapshot!(
        "run_log",
        mask(&output.cell("code=1").log(), &project.path(""))
    );

    // Cells are kept in the order in which their files are ready.
    let resumed = project.run(&["--resume"]).exits(1);
    assert_eq!(resumed.kept(), ["code=0", "code=1"]);
    assert_eq!(resumed.printed(), output.printed());
}

#[test]
fn run_here() {
    let project = with_gpu(Project::new(""))
        .env("LD_LIBRARY_PATH", standin::Stack::current().library_path())
        // No Python of this machine joins in.
        .env("PATH", "/nonexistent");
    assert_snapshot!(
        project
            .run(&[
                "--here",
                "--no-benches",
                "--",
                "/bin/sh",
                "-c",
                "echo hello"
            ])
            .exits(0)
    );
    assert_snapshot!(
        "run_here_json",
        project
            .command_line("run --here --no-gpu --format json")
            .exits(0)
            .printed_json()
    );
}

#[test]
fn shell() {
    let project = Project::new("vars: { n: [1, 2] }");
    assert_snapshot!(transcript(
        &project,
        &[
            "shell --runtime local n=2 -- printenv KNOWNGOOD_N",
            "shell --runtime local n=3"
        ],
    ));
}

#[test]
fn bisect() {
    let project = Project::new(
        "vars: { lib: 1.1 }\nworkloads: [{ name: smoke, run: 'test {lib.minor} -lt 3' }]",
    );
    assert_snapshot!(transcript(
        &project,
        &[
            "bisect lib 1.1..1.4 --runtime local",
            "bisect lib 1.1..1.4 --runtime local --format json"
        ],
    ));
}

#[test]
fn diff() {
    assert_snapshot!(transcript(
        &two_nights(),
        &[
            "diff old new",
            "diff old new --format markdown",
            "diff old new --format json"
        ],
    ));
}

#[test]
fn merge() {
    let project = two_nights();
    let mut transcript = transcript(
        &project,
        &[
            "merge new --baseline old --out site",
            "merge old new --out both",
        ],
    );
    transcript.add("find site", listing(&project.path("site")));
    assert_snapshot!(transcript);
    assert_snapshot!(
        "merge_json",
        project
            .command_line("report site --format json")
            .exits(0)
            .printed_json()
    );
}

#[test]
fn report() {
    let project = two_nights();
    for format in ["markdown", "csv", "junit"] {
        // The stored times are fixed, so nothing is masked.
        let output = project
            .knowngood(&["report", "new", "--format", format])
            .exits(0);
        assert_snapshot!(format!("report_{format}"), output.stdout);
    }
    assert_snapshot!(transcript(
        &project,
        &["report new --out site", "report new"]
    ));
    assert_snapshot!("report_badge", project.read("site/badge.svg"));
}

#[test]
fn site() {
    let project = two_nights();
    project
        .command_line("merge new --baseline old --out site")
        .exits(1);
    assert_snapshot!("site_english", project.page("site/index.html").text());
    assert_snapshot!("site_chinese", project.page("site/index.zh.html").text());
    assert_snapshot!(
        "site_cell",
        project.page("site/cells/cell-2c787ff0f2.html").text()
    );
}

#[test]
fn lookup() {
    let project = Project::new("");
    assert_snapshot!(transcript(
        &project,
        &[
            "lookup --gpu V100 --driver 535 --framework paddle",
            "lookup --gpu 'RTX 5090' --driver 580 --framework 'torch 2.9'",
            "lookup --gpu V100 --driver 535 --framework 'paddle 2.6' --format json",
            "lookup --driver 470 --framework jax",
            "lookup --driver 470 --framework jax --format json",
        ],
    ));
}

#[test]
fn export_shipped_cell() {
    assert_snapshot!(transcript(
        &Project::new(""),
        &[
            "export 'cuda=12.9,cudnn=9.20,driver=auto,framework=jax 0.11.0'",
            "export 'cuda=12.9,cudnn=9.20,driver=auto,framework=jax 0.11.0' --format dockerfile",
            "export 'cuda=11.8,cudnn=8.9.7,driver=auto,framework=paddle 2.6.2' --format conda"
        ]
    ));
}

#[test]
fn explain() {
    let project = Project::new("");
    project.write(
        "old-driver.log",
        "loading\nRuntimeError: CUDA driver version is insufficient for CUDA runtime version\n",
    );
    project.write("unrelated.log", "KeyError: 'label'\n");
    assert_snapshot!(transcript(
        &project,
        &[
            "explain old-driver.log",
            "explain old-driver.log --format json",
            "explain unrelated.log",
            "explain unrelated.log --format json"
        ],
    ));
}

#[test]
fn inspect() {
    let project = Project::new("");
    project.compile(
        "libcudart.so.12",
        "",
        &["-shared", "-nostdlib", "-Wl,-soname,libcudart.so.12"],
    );
    project.compile(
        "libkernels.so",
        &source_with(&[&["sm_70", "sm_80", "compute_80"]]),
        &[
            "-shared",
            "-nostdlib",
            "-Wl,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN/lib",
            "libcudart.so.12",
        ],
    );
    assert_snapshot!(transcript(
        &project,
        &[
            "inspect libkernels.so",
            "inspect libkernels.so --gpu H100",
            "inspect libkernels.so --gpu H100 --format json"
        ],
    ));
}

#[test]
fn doctor() {
    let stack = standin::Stack::current();
    let old_driver = standin::driver("575.57.08", "12.9");
    for (name, driver) in [
        ("doctor_sound", &stack.driver),
        ("doctor_old_driver", &old_driver),
    ] {
        let project = with_gpu(Project::new(""))
            .env(
                "LD_LIBRARY_PATH",
                std::env::join_paths([driver, &stack.cuda]).unwrap(),
            )
            .env("PATH", "/nonexistent");
        assert_snapshot!(
            name,
            transcript(
                &project,
                &["doctor", "doctor --format markdown", "doctor --format json"]
            )
        );
    }
}
