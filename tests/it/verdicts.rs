//! A verdict claims only what was seen, wherever it is shown. The GPU is a stand-in.

use insta::assert_snapshot;

use crate::support::results::{cell, results};
use crate::support::{Output, Project, Transcript, layer, standin};

/// Returns a project with CUDA, and perhaps cuDNN, on a GPU. `rest` is the rest of its matrix.
fn on_gpu(has_cudnn: bool, rest: &str) -> Project {
    let stack = standin::Stack::current();
    let cudnn = if has_cudnn {
        layer("n", &stack.cudnn)
    } else {
        "none".into()
    };
    Project::new(&format!(
        "axes: {{ cuda: [{}], cudnn: [{cudnn}] }}\n{rest}",
        layer("c", &stack.cuda)
    ))
    .with_gpu(stack.driver)
}

/// Returns a project with CUDA and a driver layer, on a runner that has no GPU.
fn without_gpu(rest: &str) -> Project {
    let stack = standin::Stack::current();
    let axes = format!(
        "axes: {{ cuda: [{}], driver: [{}] }}",
        layer("c", &stack.cuda),
        layer("d", &stack.driver)
    );
    Project::new(&format!("{axes}\n{rest}"))
}

/// Returns every output but the results file, each with its name.
fn outputs(project: &Project, output: &Output) -> Vec<(&'static str, String)> {
    let report = |format| {
        project
            .knowngood(&["report", "reports", "--format", format])
            .exits(0)
            .stdout
    };
    let page = project.page("reports/index.html");
    vec![
        ("progress", output.stderr.clone()),
        ("table", output.stdout.clone()),
        ("ranges", page.ranges()),
        ("grid", page.section("grid")),
        ("badge", project.read("reports/badge.svg")),
        ("markdown", report("markdown")),
        ("junit", report("junit")),
    ]
}

#[track_caller]
fn assert_shown_everywhere(project: &Project, output: &Output, label: &str) {
    for (name, output) in outputs(project, output) {
        assert!(
            output.contains(label),
            "no `{label}` in the {name}:\n{output}"
        );
    }
}

#[test]
fn reference_checks_always_run() {
    let sound = on_gpu(true, "workloads: []")
        .run(&[])
        .exits(0)
        .only_cell()
        .is("works");
    let workloads = sound.workloads();
    let names: Vec<_> = workloads
        .iter()
        .map(|workload| workload["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        [
            "pool-backward",
            "batchnorm-backward",
            "conv-backward",
            "gemm",
            "jit-kernel"
        ]
    );
    assert!(
        workloads
            .iter()
            .all(|workload| workload.get("timings").is_none())
    );

    for (has_cudnn, function) in [
        (true, "cudnnConvolutionBackwardData"),
        (true, "cudnnBatchNormalizationBackward"),
        (true, "cudnnPoolingBackward"),
        (false, "cublasSgemm_v2"),
    ] {
        let matrix = format!(
            "env: {{ STANDIN_FAULT: '{function}:scale' }}\nworkloads: [{{ name: it, run: 'true' }}]"
        );
        on_gpu(has_cudnn, &matrix)
            .run(&[])
            .exits(1)
            .only_cell()
            .is("wrong-result");
    }
}

#[test]
fn skipped_command_is_never_works() {
    let mut transcript = Transcript::default();
    for commands in [
        "workloads: [{ name: ok, run: 'true' }, { name: tests, run: 'exit 77' }]",
        "workloads: [{ name: ok, run: 'true' }, { name: tests, run: 'true', gpus: 2 }]",
    ] {
        let project = on_gpu(false, commands);
        let output = project.run(&[]).exits(0);
        transcript.add(commands, output.only_cell().is("loads").explanation());
        assert_shown_everywhere(&project, &output, "skipped");
        assert!(
            project
                .knowngood(&["report", "reports", "--format", "junit"])
                .stdout
                .contains(r#"skipped="1""#)
        );
    }
    assert_snapshot!(transcript);

    let unbuilt = on_gpu(
        false,
        "setup: [{ name: build, run: 'exit 77' }]\nworkloads: [{ name: tests, run: 'false' }]",
    );
    assert_snapshot!(unbuilt.run(&[]).exits(3).only_cell().is("loads").explanation(), @"6 checks passed, but `build` was skipped: it exited with 77.");
}

#[test]
fn no_command_run_is_not_green() {
    let project = without_gpu(
        "setup: [{ name: build, run: 'true' }]\nworkloads: [{ name: tests, run: 'true', gpu: true }]",
    );
    assert_snapshot!(project.run(&[]).exits(3).messages(), @"No `run:` workload ran in any cell. If this run is meant to have no GPU, say so with --no-gpu.");
    assert_snapshot!(project.knowngood(&["merge", "reports", "--out", "site"]).exits(3).messages(), @"No `run:` workload ran in any cell. If this run is meant to have no GPU, say so with --no-gpu.");
    assert!(
        project
            .run(&["--no-gpu"])
            .exits(0)
            .only_cell()
            .text("rerun")
            .ends_with("--no-gpu")
    );
    project
        .knowngood(&["merge", "reports", "--out", "site"])
        .exits(0);

    without_gpu("workloads: [{ name: tests, run: 'true', where: { cuda: other } }]")
        .run(&[])
        .exits(3);
    let builtin = without_gpu("");
    let output = builtin.run(&[]).exits(0);
    assert_snapshot!(output.only_cell().is("loads").explanation(), @"4 checks passed, with no GPU, and every workload was skipped.");
    assert_snapshot!(builtin.page("reports/index.html").section("grid"), @"
    Grid
    Choose a square to see its evidence. An empty one is not in the matrix.
    Without a framework
    CUDA | driver 580.65.06 |
    c | ◐ loads load-only · every workload skipped |
    ");
}

#[test]
fn no_gpu_leaves_gpu_alone() {
    let project = on_gpu(false, "vars: { a: 1 }");
    project.write(
        "matrix.yaml",
        "vars: { a: 1 }\nworkloads: [{ name: ok, run: 'true' }, { name: it, run: 'false', gpu: true }]",
    );
    let cell = project.run(&["--no-gpu"]).exits(0).only_cell().is("loads");
    assert!(cell.json["gpu"].is_null());
    assert_eq!(cell.status("it"), "skipped");
    let sees_none = [
        "--here",
        "--no-gpu",
        "--replace",
        "--",
        "sh",
        "-c",
        "test -z \"$CUDA_VISIBLE_DEVICES\"",
    ];
    assert!(project.run(&sees_none).exits(0).cell("here=machine").json["gpu"].is_null());
}

#[test]
fn wrong_result_is_never_flaky() {
    // The fault is there only until the last command has run once.
    let once = "#include <stdlib.h>\n#include <unistd.h>\n__attribute__((constructor)) static void once(void) {\n\
        if (access(\"seen\", F_OK)) setenv(\"STANDIN_FAULT\", \"cublasSgemm_v2:scale\", 1); }";
    for last in [
        "touch seen",
        "touch seen; echo No space left on device; false",
    ] {
        let project = on_gpu(
            false,
            &format!(
                "env: {{ LD_PRELOAD: ./once.so }}\nworkloads: [{{ name: it, run: '{last}' }}]"
            ),
        );
        project.compile("once.so", once, &["-shared", "-fPIC"]);
        project
            .run(&["--retries", "1"])
            .exits(1)
            .only_cell()
            .is("wrong-result");
    }
}

#[test]
fn declined_features_are_shown() {
    let mut transcript = Transcript::default();
    for (fault, label) in [
        ("cudnnConvolutionForward@f16:status=3000", "f16 declined"),
        ("cuModuleLoadData@ptx:status=222", "PTX refused"),
    ] {
        let project = on_gpu(true, "workloads: []");
        let is_badge_green = || project.read("reports/badge.svg").contains("#1a7f37");
        project.run(&[]).exits(0);
        assert!(is_badge_green());
        project.write(
            "matrix.yaml",
            project.read("matrix.yaml") + &format!("\nenv: {{ STANDIN_FAULT: '{fault}' }}"),
        );
        transcript.add(
            format!("the first run with {fault}"),
            project.run(&[]).exits(3).messages(),
        );
        let output = project.run(&[]).exits(0);
        transcript.add(
            "the second run",
            output.only_cell().is("works").explanation(),
        );
        assert_shown_everywhere(&project, &output, label);
        assert!(!is_badge_green());
        let csv = project
            .knowngood(&["report", "reports", "--format", "csv"])
            .exits(0)
            .stdout;
        assert!(csv.contains(output.only_cell().text("summary")), "{csv}");
        let reply = project
            .command_line("lookup --from reports --gpu sm_90 --driver 580 --format json")
            .exits(0)
            .json();
        transcript.add(
            "lookup's caveats",
            format!("{:#}", reply["answers"][0]["caveats"]),
        );
    }
    assert_snapshot!(transcript);
}

#[test]
fn flaky_pass_is_shown() {
    let project = on_gpu(
        false,
        "workloads: [{ name: it, run: '[ -e seen ] || { touch seen; false; }' }]",
    );
    let output = project.run(&[]).exits(0);
    assert_shown_everywhere(&project, &output, "flaky");
}

#[test]
fn pipeline_failure_fails_cell() {
    let project = Project::new(
        "vars: { first: ['false', 'yes', exit 77] }\nworkloads: [{ name: it, run: '{first} | head -1 | tee $KNOWNGOOD_WORK/log' }]",
    );
    let output = project.run(&[]).exits(1);
    output.cell("first=false").is("undetermined");
    output.cell("first=yes").is("loads");
    output.cell("first=exit 77").is("untested");
}

#[test]
fn pipeline_needs_pipefail() {
    let project = Project::new(
        "vars: { script: ['true | true', 'true || true'] }\nworkloads: [{ name: it, run: '{script}' }]",
    );
    // The only shell on this PATH knows no option.
    project.write("bin/sh.c", "");
    project.compile(
        "bin/sh",
        "#include <string.h>\nint main(int n, char **w) { return !!strstr(w[n - 1], \"pipefail\"); }",
        &[],
    );
    let path = project.path("bin");
    let output = project.env("PATH", path).run(&[]).exits(3);
    assert_snapshot!(output.cell(r"script=true \| true").is("error").explanation(), @"`it` could not start: its script has a pipeline, and the cell has no shell with `pipefail` to tell when a command in one fails; add bash to the image, or write the script without `|`. A cell has only its image, its layers and the matrix's folder.");
    output.cell(r"script=true \|\| true").is("loads");
}

#[test]
fn fix_follows_evidence() {
    let fix = |output: &str| {
        let project = Project::new(
            "vars: { a: 1 }\nworkloads: [{ name: it, run: 'cat output; ./seeks; exit 1' }]",
        );
        project.compile(
            "seeks",
            "#include <dlfcn.h>\nint main(void) { dlopen(\"libcuda.so.7\", RTLD_NOW); }",
            &["-ldl"],
        );
        project.write("output", output);
        let cell = project
            .run(&["--no-confirm"])
            .exits(1)
            .only_cell()
            .is("undetermined");
        format!("{} {}", cell.text("summary"), cell.text("findings/0/fix"))
    };
    let plain = fix("FAILED test_a.py::test_sum - assert 1 == 2\n");
    assert_snapshot!(plain, @"`it` failed: it exited with 1. Read the log of `it`, and compare it with a cell in which it passes.");
    for noise in [
        "",
        "x.py:5: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 11040).",
        "SKIPPED [1] test_gpu.py:3: No CUDA GPUs are available",
        "no GPU, using the CPU: libcuda.so.1: cannot open shared object file: No such file or directory",
        "PytestCacheWarning: could not create cache path: [Errno 30] Read-only file system",
        "CUDA error: CUDA driver version is insufficient for CUDA runtime version",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
    ] {
        assert_eq!(
            fix(&format!(
                "{noise}\nFAILED test_a.py::test_sum - assert 1 == 2\n1 failed in 0.03s\n"
            )),
            plain
        );
    }
    assert_snapshot!(fix("BrokenPipeError: [Errno 32] Broken pipe"), @"`it` failed: it exited with 1. A pipe's reader in `it`, such as `head`, left early. Write the output to a file first.");
    assert_snapshot!(fix("RuntimeError: No CUDA GPUs are available"), @"`it` failed: it exited with 1. `it` needs a GPU. Give it `gpu: true`, so that it is skipped where there is none.");
}

#[test]
fn vendored_front_library_must_match_parts() {
    let mut transcript = Transcript::default();
    for (front, outcome, code) in [
        ("9.1.0", "loads", 0),
        ("9.20.0", "cudnn-version-mismatch", 1),
        ("8.9.7", "cudnn-version-mismatch", 1),
    ] {
        let stack = standin::Stack::current();
        let vendored = format!("site-packages/mine.libs/libcudnn-74a4c495.so.{front}");
        let project = Project::new(&format!(
            "axes: {{ cuda: [{}], cudnn: [{}], driver: [{}] }}\nworkloads: [{{ name: it, run: [./opens, ./{vendored}, libcudnn_ops.so.9] }}]",
            layer("c", &stack.cuda),
            layer("n", &stack.cudnn),
            layer("d", &stack.driver)
        ));
        project.write(&format!("{vendored}.c"), "");
        project.compile(&vendored, "int front;", &["-shared", "-fPIC"]);
        let opens = "#include <dlfcn.h>\n#include <stdlib.h>\n\
            int main(int n, char **w) { return !dlopen(realpath(w[1], 0), RTLD_NOW) || !dlopen(w[2], RTLD_NOW); }";
        project.compile("opens", opens, &["-ldl"]);
        let cell = project
            .run(&["--no-confirm"])
            .exits(code)
            .only_cell()
            .is(outcome);
        transcript.add(front, cell.explanation());
        assert_eq!(cell.text("loaded/cudnn/version"), "9.14.0");
    }
    assert_snapshot!(transcript);
}

#[test]
fn file_names_under_packages_are_refused() {
    let mut transcript = Transcript::default();
    for entry in [
        "uv.lock",
        "requirements.txt",
        ".",
        "dist/mine-1.0.tar.gz",
        "'-r gone.txt'",
        "'--group test'",
        "'git+ext::sh'",
        "'six --hash=md5:0'",
    ] {
        let project = Project::new(&format!("axes: {{ python: 3.12 }}\npackages: [{entry}]"));
        transcript.add(entry, project.knowngood(&["plan"]).refusal());
    }
    assert_snapshot!(transcript);
}

#[test]
fn headings_match_their_rows() {
    let project = Project::new("");
    let on_a_gpu = serde_json::json!({ "gpu": "Idle GPU", "driver_mode": "host" });
    let cells = [
        cell("cuda=12.8", "loads", on_a_gpu),
        cell("cuda=12.9", "works", serde_json::json!({})),
    ];
    project.write("both.json", results("N", &cells));
    project
        .knowngood(&["report", "both.json", "--out", "site"])
        .exits(0);

    assert_snapshot!(
        "headings_with_works",
        project.page("site/index.html").findings()
    );

    project.write("one.json", results("N", &cells[..1]));
    project
        .knowngood(&["report", "one.json", "--out", "site", "--replace"])
        .exits(0);

    assert_snapshot!(
        "headings_without_works",
        project.page("site/index.html").findings()
    );
}
