//! The `arch` axis, the results of two processors side by side, and the aarch64 build.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Project, results};

const COMMAND: &str = "workloads: [{ name: it, run: ['true'] }]";

#[test]
#[cfg(target_arch = "x86_64")]
fn row_for_another_processor_is_untested() {
    let project = Project::new(&format!("axes: {{ arch: [amd64, ARM64] }}\n{COMMAND}"));
    let output = project.run(&[]).exits(0);
    assert_eq!(
        output.cell("arch=x86_64").is("loads").json.get("arch"),
        None
    );
    let other = output.cell("arch=aarch64").is("untested");
    assert_eq!(
        [other.text("platform"), other.text("arch")],
        ["linux", "aarch64"]
    );
    assert_snapshot!(other.explanation(), @"This runner is x86_64, and the cell is for aarch64.");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn runner_leaves_the_other_processors_evidence_alone() {
    let project = Project::new(&format!("axes: {{ arch: [x86_64, aarch64] }}\n{COMMAND}"));
    project.run(&[]).exits(0);
    let mut site = project.results("reports");
    let mut from_arm = site["cells"][0].clone();
    let changed = json!({ "id": "arch=aarch64", "axes": { "arch": "aarch64" }, "arch": "aarch64", "log": null });
    from_arm
        .as_object_mut()
        .unwrap()
        .extend(changed.as_object().unwrap().clone());
    site["cells"][1] = from_arm;
    project.write("site/results.json", site.to_string());

    project
        .command_line("run --runtime local --baseline site --out tonight")
        .exits(0);
    let tonight = project.results("tonight");
    assert_eq!(tonight["cells"].as_array().unwrap().len(), 2);
    assert_eq!(
        json!([
            tonight["cells"][1]["verdict"],
            tonight["cells"][1]["later_attempt"]
        ]),
        json!(["loads", null])
    );
}

#[test]
fn var_named_arch_keeps_its_meaning() {
    let project = Project::new(&format!("vars: {{ arch: [aarch64, sm_90] }}\n{COMMAND}"));
    let output = project.run(&[]).exits(0);
    for value in ["aarch64", "sm_90"] {
        output.cell(&format!("arch={value}")).is("loads");
    }
    project.write("matrix.yaml", "axes: { arch: sm_90 }");
    assert_snapshot!(project.knowngood(&["plan"]).refusal(), @"
    error: matrix.yaml:1:15: `sm_90` is no processor; write x86_64 or aarch64. A GPU's architecture goes under `gpu`
        1 | axes: { arch: sm_90 }
    ");
}

#[test]
fn prediction_is_of_the_processors_own_build() {
    let project = Project::new(
        "axes: { framework: tensorflow 2.21, cuda: 12.9, cudnn: 9.10, arch: [x86_64, aarch64] }",
    );
    let plan = project
        .knowngood(&["plan", "--format", "json"])
        .exits(0)
        .json();
    let cells = plan["cells"].as_array().unwrap();
    let outlooks: Vec<&Value> = cells
        .iter()
        .map(|cell| &cell["prediction"]["outlook"])
        .collect();
    assert_eq!(outlooks, ["supported", "unknown"]);
}

#[test]
fn results_of_two_processors_never_stand_for_each_other() {
    let project = Project::new("");
    let id = "cuda=12.9,cudnn=9.12";
    let ran = |verdict, more| results::results("m", &[results::cell(id, verdict, more)]);
    project.write("x86/results.json", ran("loads", json!({})));
    project.write(
        "arm/results.json",
        ran(
            "fails",
            json!({ "arch": "aarch64", "time": "2026-03-01T13:00:00Z" }),
        ),
    );

    project.command_line("merge x86 arm --out reports").exits(1);
    let merged = project.results("reports");
    let cells = merged["cells"].as_array().unwrap().iter();
    let mut seen =
        Vec::from_iter(cells.map(|cell| json!([cell["verdict"], cell["arch"]]).to_string()));
    seen.sort();
    assert_eq!(seen, [r#"["fails","aarch64"]"#, r#"["loads",null]"#]);
    assert!(
        project
            .read("reports/index.html")
            .contains("Linux on aarch64")
    );

    let answers = |folder: &str, gpu: &str| {
        let output = project.command_line(&format!(
            "lookup --from {folder} --gpu {gpu} --driver 580 --format json"
        ));
        output.json()["answers"].as_array().unwrap().len()
    };
    project.write(
        "arm/results.json",
        ran("loads", json!({ "arch": "aarch64" })),
    );
    assert_eq!([answers("x86", "H100"), answers("x86", "GH200")], [1, 0]);
    assert_eq!([answers("arm", "H100"), answers("arm", "GH200")], [0, 1]);
}

#[test]
#[ignore = "needs .ci/aarch64 and the real libraries"]
fn slow_aarch64_build_catches_a_mixed_cudnn() {
    let stack = "driver: 535, cuda: 12.6, cudnn: 9.13.1, stray: [none, { name: mixed, cudnn: 9.12, over: [libcudnn_ops.so*] }]";
    let project = Project::online(&format!("axes: {{ arch: aarch64, {stack} }}"), "local");
    // As on a cluster whose login node has the other processor.
    project
        .command_line("fetch --any-runner --runtime local")
        .exits(0);
    let lock = project.read("matrix.lock");
    assert!(lock.contains("\"aarch64: cudnn 9.13.1 for cuda 12\""));

    let output = project
        .under_qemu()
        .run(&["--offline", "--locked", "--no-confirm"])
        .exits(1);
    let whole = output.cell("stray=none").is("loads");
    assert_eq!(
        [whole.text("arch"), whole.text("loaded/cudnn/version")],
        ["aarch64", "9.13.1"]
    );
    let mixed = output.cell("stray=mixed").is("cudnn-sublibrary-mismatch");
    assert!(mixed.log().contains("SUBLIBRARY_VERSION_MISMATCH (1002)"));

    // This machine's `untested` takes the place of neither result.
    project
        .command_line("run --runtime local --out x86")
        .exits(3);
    project
        .command_line("merge x86 reports --out merged")
        .exits(1);
    let merged = project.results("merged");
    let verdicts = merged["cells"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| &cell["verdict"]);
    assert_eq!(Vec::from_iter(verdicts), ["loads", "fails"]);
}
