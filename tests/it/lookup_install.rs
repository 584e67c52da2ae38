//! `lookup` with requirements: the command that it recommends, and what it says if there is none.
//!
//! Questions to the built-in catalog have an upper bound, so that a new release changes no answer.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::index::Index;
use crate::support::{Project, fatbin};

fn ask(project: &Project, arguments: &str, exit: i32) -> Value {
    project
        .command_line(&format!("lookup {arguments} --format json"))
        .exits(exit)
        .json()
}

/// Returns each question with its pip command, or with its problems and the change.
fn outcomes(questions: &[&str], exit: i32) -> String {
    let project = Project::new("");
    let mut lines = Vec::new();
    for question in questions {
        let reply = ask(&project, &format!("{question} --offline"), exit);
        lines.push(format!("$ {question}"));
        let problems = reply["problems"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|problem| &problem["message"]);
        let change = &reply["change"];
        let parts = problems.chain([
            &reply["answers"][0]["install"]["pip"],
            &change["summary"],
            &change["install"]["pip"],
        ]);
        lines.extend(
            parts
                .filter_map(Value::as_str)
                .map(|part| format!("  {part}")),
        );
    }
    lines.join("\n")
}

#[test]
fn answer_has_the_machine_the_command_the_reason_and_the_evidence() {
    let project = Project::new("");
    let question = "lookup 'torch<2.17' torchvision --gpu 'RTX 3060' --driver 550";
    assert_snapshot!(project.command_line(question).exits(0));
}

#[test]
fn commands_suit_the_machine() {
    assert_snapshot!(outcomes(
        &[
            "'torch<2.17' --gpu 'RTX 5090'",
            "'torch<2.17' --gpu 'RTX 5090' --driver 570",
            "torch==2.8 --gpu 'GTX 1080'",
            "torch 2.8 --gpu V100",
            "torch 2.8 --gpu V100 --gpu 'GTX 1080'",
            "torch 2.8 --gpu 'RTX 3060' --os windows",
            "torch 2.8 --gpu GH200",
            "torch --gpu K80",
            "torch torchaudio --os glibc-2.17",
            "torch==2.4.0 torchvision xformers --gpu A100",
            "'torch<2.17' bitsandbytes --gpu P40",
            "'jax<0.13' --gpu V100",
            "'jax<0.13' --cuda 12.4 --cudnn 9.8",
            "'onnxruntime-gpu<1.33' --gpu 'GTX 1080'",
            "onnxruntime --cuda 12.1 --cudnn 8.9",
            "tensorflow --gpu T4 --os windows",
            "tensorflow==2.18 'torch<2.17' --gpu T4",
            "'paddle<3.4' --gpu 'RTX 5070 Ti'",
            "cudnn --gpu V100",
        ],
        0
    ));
}

#[test]
fn no_answer_gives_the_reason_and_the_smallest_change() {
    assert_snapshot!(outcomes(
        &[
            "'torch>=2.15,<2.17' --gpu V100 --driver 580",
            "torch==2.16 --gpu A100 --driver 550 --python 3.12",
            "torch==2.9+cu130 --gpu A100 --driver 550",
            "torch==2.8 --gpu 'GTX 1080' --driver 595",
            "torch==2.8 --gpu 'GTX 1080' --driver 591.44 --os windows",
            "torch==2.8 --gpu A100 --driver 526.98 --os windows",
            "tensorflow==2.15.1 torch==2.4.1 --os linux",
            "torch==2.8.0 torchvision==0.21.0 --gpu A100",
            "'tensorflow<2.23' --gpu 'RTX 5090'",
            "tensorflow==2.18.0 --gpu A100",
            "'jax<0.13' --os windows",
            "torch --gpu 'Jetson AGX Orin'",
            "torch --gpu sm_87",
            "torch --gpu A100 --gpu 'Radeon 7900'",
        ],
        1
    ));
}

#[test]
fn windows_numbers_belong_to_their_branch() {
    ask(
        &Project::new(""),
        "torch --gpu 'GTX 1080' --driver 581.57 --os windows --offline",
        0,
    );
}

#[test]
fn ptx_needs_a_driver_that_can_compile_it() {
    let project = Project::new("");
    let reply = ask(
        &project,
        "tensorflow==2.15 --gpu H100 --driver 535 --offline",
        0,
    );
    assert_eq!(reply["answers"][0]["oldest_driver"], "535");
    ask(
        &project,
        "tensorflow==2.15 --gpu H100 --driver 525 --offline",
        1,
    );
    ask(
        &project,
        "tensorflow==2.15 --gpu A100 --driver 525 --offline",
        0,
    );
}

#[test]
fn only_a_run_of_the_same_build_and_libraries_is_evidence() {
    let project = Project::new("");
    let evidence = |question: &str| {
        ask(&project, &format!("{question} --offline"), 0)["answers"][0]["evidence"].clone()
    };
    assert_ne!(evidence("torch==2.13.0 --gpu H200"), "declared");
    assert_eq!(evidence("torch==2.13.0+cu126 --gpu H200"), "declared");
    assert_eq!(evidence("torch==2.13.0 torchvision --gpu H200"), "loads");
    assert_eq!(evidence("torch==2.13.0 torchaudio --gpu H200"), "declared");
}

#[test]
fn built_in_answer_makes_no_request() {
    let index = Index::start();
    for question in [
        "torch torchvision --gpu V100",
        "vllm --gpu H100 --driver 535",
        "jax --gpu T4",
    ] {
        ask(&index.project(), question, 0);
    }
    assert_eq!(index.server.take_requests(), [""; 0]);
}

#[test]
fn unknown_package_is_followed_to_the_catalog() {
    let mut index = Index::start();
    index.publish(
        "talker",
        "1.0",
        &[
            "helper",
            "jax; extra == 'xla'",
            "cupy-cuda11x; sys_platform == 'win32'",
        ],
        &[],
    );
    index.publish("talker", "2.0b1", &["torch>=9"], &[]);
    index.publish(
        "helper",
        "3.0",
        &["torch>=2.7,<2.9", "talker", "onnxruntime"],
        &[],
    );
    let project = index.project();

    let reply = ask(&project, "talker --gpu V100", 0);
    let answer = &reply["answers"][0];
    assert_eq!(
        answer["install"]["pip"],
        "pip install talker==1.0 torch==2.8.0"
    );
    assert!(
        answer["caveats"].to_string().contains("onnxruntime"),
        "{answer}"
    );
    let with_extra = ask(&project, "'talker[xla]' --gpu A100", 0);
    assert!(
        with_extra["answers"][0]["packages"]
            .to_string()
            .contains("\"jax\""),
        "{with_extra}"
    );

    index.server.take_requests();
    project
        .command_line("lookup talker --gpu V100 --offline")
        .exits(2);
    assert_eq!(index.server.take_requests(), [""; 0]);
}

#[test]
fn followed_package_with_kernels_must_cover_the_card() {
    let mut index = Index::start();
    let kernels = fatbin::with(&[&["sm_80", "compute_80"]]);
    index.publish("app", "1.0", &["kernels"], &[]);
    index.publish(
        "kernels",
        "1.0",
        &["torch==2.8.0"],
        &[("kernels/_C.so", &kernels)],
    );
    index.publish("plain", "1.0", &[], &[]);
    index.publish_file("source", "source-1.0.tar.gz", "", Vec::new());
    let project = index.project();

    ask(&project, "app --gpu A100", 0);
    assert_eq!(
        ask(&project, "app --gpu V100", 1)["problems"][0]["package"],
        "kernels"
    );
    for question in ["plain", "torch source"] {
        assert_eq!(
            ask(&project, &format!("{question} --gpu A100"), 1)["problems"][0]["certainty"],
            "unknown"
        );
    }
}

#[test]
fn release_that_the_catalog_lacks_is_read_and_kept() {
    let mut index = Index::start();
    index.publish_torch("9.0.0", "13.1", &["90"], b"");
    let project = index.project();
    ask(&project, "'torch>=9' --gpu H100 --offline", 1);
    for flag in ["", "--offline"] {
        let reply = ask(&project, &format!("'torch>=9' --gpu H100 {flag}"), 0);
        let package = &reply["answers"][0]["packages"][0];
        assert_eq!(
            json!([package["name"], package["version"], package["index"]]),
            json!(["torch", "9.0.0", null])
        );
    }
}

#[test]
fn pasted_cards_must_all_be_suited() {
    let project = Project::new("");
    project.write(
        "smi.csv",
        "driver_version, name\n580.65.06, NVIDIA A100-SXM4-40GB\n580.65.06, Tesla V100-SXM2-16GB\n",
    );
    let reply = ask(&project, "torch --paste smi.csv --offline", 0);
    assert_eq!(reply["answers"][0]["axes"]["cuda"], "12.6");
}

#[test]
fn bad_input() {
    let index = Index::start();
    assert_snapshot!(index.project().refusals(&[
        "lookup trch --gpu A100",
        "lookup kornia --gpu A100",
        "lookup kornia --gpu A100 --offline",
        "lookup 'torch>' --gpu A100",
        "lookup ./requirements.txt --gpu A100",
        "lookup 'paddleslim>2' --gpu A100",
    ]));
}

/// The cap gives cuDNN 9.10, of which JAX loads only some parts as it is imported.
#[test]
#[ignore = "needs the Python index, python3 and 3 GB of downloads"]
fn slow_recommended_command_installs_and_passes_doctor() {
    let project = Project::online("", "local").env("PIP_NO_CACHE_DIR", "1");
    let script = r#"
        python3 -m venv venv && . venv/bin/activate
        python=$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
        "$0" lookup jax --gpu V100 --driver 535 --python "$python" | grep -m1 '^  pip install' > install.sh
        . ./install.sh
        python -c 'import jax'
        "$0" doctor --gpu V100
    "#;
    let mut shell = project.program("bash");
    let output = project
        .execute(shell.args(["-ec", script, env!("CARGO_BIN_EXE_knowngood")]))
        .exits(0);
    assert!(output.stdout.contains("cudnn 9.10."), "{output}");
}
