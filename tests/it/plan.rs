//! `plan`, and through it the reading of matrix files.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Project, Transcript, manual};

const EVERY_KEY: &str = include_str!("../fixtures/stored/matrix.yaml");

fn plan(project: &Project, arguments: &[&str]) -> Vec<Value> {
    let output = project
        .knowngood(&[&["plan", "--format", "json"], arguments].concat())
        .exits(0);
    output.json()["cells"].as_array().unwrap().clone()
}

fn ids(matrix: &str) -> Vec<String> {
    plan(&Project::new(matrix), &[])
        .iter()
        .map(|cell| cell["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn expands_every_key_offline() {
    let project = Project::new(EVERY_KEY);
    assert_eq!(plan(&project, &[]).len(), 8 * 2 * 4 * 2);
    let cells = plan(&project, &["--profile", "nightly"]);
    assert_eq!(cells.len(), 8 * 2 * 2 * 4 * 2 + 1);
    assert_eq!(
        cells[256]["id"],
        "cuda=10.2,cudnn=7.6.5,framework=paddle 2.1.0,python=3.8,os=glibc-2.28"
    );
    assert_eq!(project.knowngood(&["plan"]).exits(0).stderr, "");
    assert!(!project.path("cache").exists());
    assert!(!project.path("matrix.lock").exists());
}

#[test]
fn id_selects_its_cell() {
    let id = "cuda=13.0,cudnn=9.20,driver=575,framework=torch 2.9+cu130,python=3.10,os=ubuntu:22.04,gpu=sm_80,numpy=2.2";
    let cells = plan(
        &Project::new(EVERY_KEY),
        &["--profile", "nightly", "--only", id],
    );
    assert_eq!(cells.len(), 1);
    assert_eq!(cells[0]["axes"]["cudnn"], json!("9.20"));
    assert_eq!(cells[0]["axes"]["python"], json!("3.10"));
    assert_eq!(cells[0]["prediction"]["cause"], "driver-too-old");
    let workloads = cells[0]["workloads"].as_array().unwrap();
    assert!(workloads.contains(&json!("pool-backward")));
    assert!(workloads.ends_with(&[json!("smoke")]));
}

#[test]
fn ids_ignore_order_and_case() {
    let expected = ["cuda=latest,framework=paddle 2.6,a=x,b=y\\,z"];
    assert_eq!(
        ids("vars: { b: ['y,z'], a: x }\naxes: { framework: ' Paddle  2.6', cuda: Latest }"),
        expected
    );
    assert_eq!(
        ids("include:\n- &row { cuda: 12 }\n- { <<: *row, cudnn: 9 }"),
        ["cuda=12", "cuda=12,cudnn=9"]
    );
}

#[test]
fn builtin_workloads_need_their_libraries() {
    let cells = plan(
        &Project::new("include: [{ cuda: 12.9 }, { python: 3.12 }]"),
        &[],
    );
    assert_eq!(
        cells[0]["workloads"],
        json!(["memcpy", "gemm", "jit-kernel"])
    );
    assert_eq!(cells[1]["workloads"], json!([]));
}

#[test]
fn reads_windows_encodings() {
    let project = Project::new(EVERY_KEY);
    let clean = plan(&project, &[]);
    assert!(!clean.is_empty());
    let windows = format!("\u{feff}{}", EVERY_KEY.replace('\n', "  \r\n"));
    for bytes in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        project.write("matrix.yaml", bytes);
        assert_eq!(plan(&project, &[]), clean);
    }
}

#[test]
fn matrix_errors() {
    let mut transcript = Transcript::default();
    for (matrix, line) in [
        ("axes:\n  cuda: [12.9]\n  cudn: [9]", 3),
        ("axes: { cuda: 12.9 }\nexlude: []", 2),
        ("axes:\n  cuda:\n    - 12.9\n    - lastest", 4),
        ("axes:\n  cuda: 11.8, 12.9", 2),
        ("axes:\n  cuda: []", 2),
        ("axes:\n  cuda: [12.9, 12.9]", 2),
        ("axes:\n  framework: [pytorch 2.9]", 2),
        ("axes:\n  framework: [paddle@2.6]", 2),
        ("axes:\n  os: [glibc-2.31]", 2),
        ("axes:\n  gpu: [8.0]", 2),
        (
            "axes:\n  cudnn:\n  - { name: a, url: 'https://a.test/x' }",
            3,
        ),
        ("axes:\n  stray:\n  - { name: a, cudnn: 9 }", 3),
        ("axes:\n\tcuda: [12.9]", 2),
        ("axes:\n\u{a0}\u{a0}cuda: [12.9]", 2),
        ("axes: { cuda: 13 }\nexclude:\n  - cuda: >=13", 3),
        ("axes: { cuda: 13 }\nexclude:\n  - cuda: !=13", 3),
        ("axes: { cuda: 13 }\nexclude:\n  - cuda: '>=new'", 3),
        ("axes: { cuda: 13 }\ninclude:\n  - { cuda: 13 }", 3),
        (
            "axes: { cuda: 13 }\nexpect:\n  - where: {}\n    cause: driver-to-old",
            4,
        ),
        ("axes: { cuda: 13 }\nworkloads: [pool-backwards]", 2),
        (
            "axes: { cuda: 13 }\nworkloads:\n  - { name: a, run: b, timeout: soon }",
            3,
        ),
        ("vars: { numpy: 2 }\npackages: ['numpy=={numyp}']", 2),
        (
            "vars: { n: 1 }\ninclude: [{ cuda: 13 }]\nworkloads:\n  - { name: a, run: 'b {n}' }",
            4,
        ),
        ("vars: { a: 1 }\npackages: ['a-{driver}.whl']", 2),
        ("name:\u{a0}x\naxes: { cuda: 13 }", 2),
        ("name: x\nversion: 2\nfuture: 1", 2),
        ("", 1),
    ] {
        let error = Project::new(matrix).knowngood(&["plan"]).refusal();
        assert!(error.contains(&format!("matrix.yaml:{line}:")), "{error}");
        transcript.add(matrix, error);
    }
    assert_snapshot!(transcript);
}

#[test]
fn reports_all_errors_at_once() {
    let output = Project::new("axes:\n  cuda: [x]\n  driver: [y]").knowngood(&["plan"]);
    assert_snapshot!(output.refusal(), @"
        error: matrix.yaml:2:10: `x` is no value for `cuda`; write a version, or use one of: latest, bundled, as-installed, none
            2 |   cuda: [x]
        error: matrix.yaml:3:12: `y` is no value for `driver`; write a version, or use one of: auto, latest
            3 |   driver: [y]
        ");
}

#[test]
fn reports_selectors_matching_nothing() {
    let project = Project::new(
        "axes: { cuda: [12.9] }\nexclude: [{ cuda: 11 }]\nexpect: [{ where: { cuda: 13 } }, { where: { driver: 575 } }]\n\
         workloads: [{ name: a, run: b, where: { cuda: 10 } }]\nprofiles: { old: { where: { cuda: 9 } } }",
    );
    assert_snapshot!(project.knowngood(&["plan"]).exits(0).messages(), @"
    warning: matrix.yaml:2:11: this `exclude` matches no cell of the axes; correct or remove it
        2 | exclude: [{ cuda: 11 }]
    warning: matrix.yaml:4:13: this workload's `where` matches no cell; correct or remove it
        4 | workloads: [{ name: a, run: b, where: { cuda: 10 } }]
    warning: matrix.yaml:5:13: a selector of the profile `old` matches no cell; correct or remove it
        5 | profiles: { old: { where: { cuda: 9 } } }
    warning: matrix.yaml:3: this `expect` matches no cell; correct or remove it
    ");

    let project = Project::new("axes: { cuda: 12.9, cudnn: 9 }\nprofiles: { old: {} }");
    assert_snapshot!(project.refusals(&[
        "plan --only cuda=13",
        "plan --only cudn=9",
        "plan --profile olf",
        "plan -f absent.yaml"
    ]));
}

#[test]
fn manual_examples_plan() {
    // The other blocks are parts of a matrix, which the schema's tests check.
    let has_cells = |matrix: &str| {
        matrix.lines().any(|line| {
            ["axes:", "vars:", "include:"]
                .iter()
                .any(|key| line.starts_with(key))
        })
    };
    let mut matrices = manual::matrices();
    matrices.retain(|(_, matrix)| has_cells(matrix));
    assert!(!matrices.is_empty());
    for (page, matrix) in matrices {
        let project = Project::new(&matrix);
        project.write(
            "pyproject.toml",
            "project = { name = 'mine', optional-dependencies.test = [] }",
        );
        project.write(
            "uv.lock",
            "version = 1\nmanifest.dependency-groups.test = []",
        );
        let output = project.knowngood(&["plan"]);
        assert_eq!(output.code, 0, "{page}:\n{matrix}");
        assert_eq!(output.stderr.as_str(), "", "{page}:\n{matrix}");
    }
}
