//! The folders of `examples/` and the nightly profile, with the real frameworks in containers and no GPU.

use std::path::Path;

use crate::support::{Output, Project};

/// Copies a folder of `examples/` into a project.
fn example(name: &str) -> Project {
    let project = Project::in_docker("");
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("examples")
        .join(name);
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let file = path.file_name().unwrap().to_str().unwrap();
        if path.is_file() && file != "matrix.lock" {
            project.write(file, std::fs::read(&path).unwrap());
        }
    }
    project
}

fn run_example(name: &str) -> Output {
    example(name).run(&[]).exits(0)
}

#[test]
fn every_example_plans() {
    let folders = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"))
        .unwrap()
        .flatten();
    let names: Vec<String> = folders
        .map(|folder| folder.file_name().into_string().unwrap())
        .collect();
    assert!(names.len() >= 8);
    for name in names {
        assert_eq!(
            example(&name).knowngood(&["plan"]).exits(0).stderr,
            "",
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs Docker and the real libraries"]
fn mixed_cudnn_is_named() {
    let output = run_example("a-mixed-cudnn");
    for framework in ["paddle 2.6.2", "paddleslim 2.6.0"] {
        let mixed = output
            .cell(&format!("framework={framework},stray=mixed"))
            .is("cudnn-sublibrary-mismatch");
        assert!(
            mixed
                .contains_in_ignored_test("libcudnn_ops_train.so.8 (8.5.0)")
                .log()
                .contains("CUDNN_STATUS_VERSION_MISMATCH")
        );
        output
            .cell(&format!("framework={framework},stray=none"))
            .is("loads");
    }
}

#[test]
#[ignore = "needs Docker and the real libraries"]
fn older_cudnn_is_mismatch() {
    let output = run_example("b-older-cudnn");
    output
        .cell("cudnn=8.5.0")
        .is("cudnn-version-mismatch")
        .contains_in_ignored_test("built with cuDNN 8.6.0 and got 8.5.0");
    assert_eq!(
        output
            .cell("cudnn=8.9.7")
            .is("loads")
            .status("paddle-batchnorm-backward"),
        "passed"
    );
}

#[test]
#[ignore = "needs Docker and 2 GB of old packages"]
fn slow_system_cudnn_shadows() {
    let output = run_example("c-shadowed-cudnn");
    let shadowed = output
        .cell("framework=paddle 2.1.0,stray=system")
        .is("library-shadowed");
    shadowed
        .contains_in_ignored_test("/usr/local/cuda/lib64/libcudnn.so.8 (8.5.0)")
        .contains_in_ignored_test("libcudnn.so.7.6.5");
    output.cell("framework=paddle 2.3.2").is("loads");
    output.cell("stray=none").is("loads");
}

#[test]
#[ignore = "needs Docker and the real libraries"]
fn silent_program_names_missing_library() {
    let output = run_example("d-silent-program");
    let cell = output
        .cell("cudnn=9.12")
        .is("undetermined")
        .contains_in_ignored_test("looked for libcudnn.so.8");
    assert_eq!(
        ["exits", "stalls"].map(|name| cell.status(name)),
        ["failed", "timed-out"]
    );
    assert!(
        output
            .cell("cudnn=8.9.7")
            .is("loads")
            .log()
            .contains("output shape 1x3x112x112")
    );
}

#[test]
#[ignore = "needs Docker and MegEngine"]
fn slow_megengine_needs_its_cudnn() {
    let output = run_example("e-megengine");
    output
        .cell("stray=preloaded")
        .is("cudnn-version-mismatch")
        .contains_in_ignored_test("built with cuDNN 7.6.3 and got 7.6.5");
    output.cell("stray=none").is("loads");
    assert_eq!(
        output
            .cell("gpu=sm_35")
            .is("untested")
            .text("prediction/cause"),
        "arch-unsupported"
    );
    assert!(
        output
            .cell("gpu=sm_75")
            .is("untested")
            .text("prediction/why")
            .contains("covered natively")
    );
    let other = Project::in_docker("axes: { framework: megengine 1.13.0, cudnn: 8.2 }");
    other
        .run(&[])
        .exits(3)
        .only_cell()
        .is("unavailable")
        .contains_in_ignored_test("7.6.3 linked in");
}

#[test]
#[ignore = "needs Docker and the real libraries"]
fn cuda_extension_is_built_and_tested() {
    let output = run_example("cuda-extension");
    for cuda in ["12.9", "13.0"] {
        let cell = output.cell(&format!("cuda={cuda}")).is("loads");
        assert_eq!(
            ["build", "host-tests", "gpu-tests"].map(|name| cell.status(name)),
            ["passed", "passed", "skipped"]
        );
        let tests = cell.check("host-tests");
        assert_eq!(
            tests["imported"]["saxpy"],
            "$KNOWNGOOD_WORK/python/saxpy.so"
        );
        assert_eq!(
            tests["mapped"][0],
            format!("/opt/cell/lib/libcudart.so.{}", &cuda[..2])
        );
    }
}

#[test]
#[ignore = "needs Docker and JAX"]
fn slow_custom_framework_loads() {
    assert_eq!(
        run_example("own-framework")
            .only_cell()
            .is("loads")
            .status("keras-pool-forward"),
        "passed"
    );
}

#[test]
#[ignore = "needs Docker and the nightly profile's downloads"]
fn slow_nightly_frameworks_load() {
    let project = Project::in_docker(include_str!("../../matrix.yaml"));
    // Each framework, the further terms that select one cell of it, and the cuDNN that it must report, if any.
    let frameworks = [
        ("paddle 1.8", ",driver=470", ""),
        ("paddle 2.1.0", ",driver=auto", "7.6.5"),
        ("paddleslim 2.6.0", "", "8.9.7"),
        ("paddle-inference 2.6.2", "", "8.9.7"),
        ("paddle-tensorrt 2.6.2", "", "8.9.7"),
        ("megengine 1.13.0", ",driver=auto", ""),
        ("torch 2.13", ",cuda=as-installed,driver=auto", "9.20.0"),
        ("tensorflow 2.21", ",cudnn=9.3", "9.3.0"),
        ("jax 0.10", ",cuda=12.9,cudnn=9.8", "9.8.0"),
        ("onnxruntime 1.30", ",driver=auto", ""),
    ];
    let chosen =
        frameworks.map(|(framework, terms, _)| format!("--only=framework={framework}{terms}"));
    let mut arguments = vec![
        "--locked",
        "--profile",
        "nightly",
        "--only=framework=cupy 13,driver=535",
    ];
    arguments.extend(chosen.iter().map(String::as_str));
    let output = project.run(&arguments).exits(0);
    for (framework, _, cudnn) in frameworks {
        let cell = output.cell(&format!("framework={framework}")).is("loads");
        let name = framework.split(' ').next().unwrap();
        let passed_on_cpu = cell.workloads().iter().filter(|workload| {
            workload["name"].as_str().unwrap().starts_with(name)
                && workload["status"] == "passed"
                && workload["device"] == "cpu"
        });
        assert_eq!(passed_on_cpu.count(), 3, "{framework}");
        if !cudnn.is_empty() {
            let log = cell.log();
            let (_, import_log) = log.rsplit_once(&format!("== {name} ")).unwrap();
            assert!(
                import_log.contains(&format!("cuDNN answered {cudnn}")),
                "{log}"
            );
        }
    }
    assert_eq!(
        output
            .cell("framework=paddle-tensorrt 2.6.2")
            .text("loaded/nvinfer/version"),
        "8.5.3"
    );
    assert_eq!(
        output
            .cell("framework=cupy 13")
            .is("loads")
            .status("cupy-conv-step"),
        "skipped"
    );
}

#[test]
#[ignore = "needs Docker, Paddle and NumPy"]
fn slow_known_cap_is_named_by_the_failing_cell() {
    let project = Project::in_docker(
        "axes: { framework: paddle 2.6.1, cuda: 11.8, cudnn: 8.9.7, packages: { numpy: [2, 1.26] } }",
    );
    let output = project.run(&[]).exits(1);
    output.cell("numpy=1.26").is("loads");
    let broken = output.cell("numpy=2").is("wrong-result");
    assert!(
        broken
            .text("findings/0/fix")
            .starts_with("Install it with 'numpy<2'.")
    );
}

#[test]
#[ignore = "needs Docker and PyTorch"]
fn slow_pytorch_refuses_older_cudnn() {
    let project = Project::in_docker(
        "axes: { framework: torch 2.13, cudnn: [bundled, 9.12] }\nworkloads: []\n\
         include: [{ framework: torch 2.13+cu130, cuda: 12.9 }]",
    );
    let output = project.run(&[]).exits(1);
    assert_eq!(
        output
            .cell("cudnn=bundled")
            .is("loads")
            .text("resolved/cudnn"),
        "9.20.0"
    );
    let older = output
        .cell("framework=torch 2.13,cudnn=9.12")
        .is("cudnn-version-mismatch");
    older.contains_in_ignored_test("built with cuDNN 9.20.0 and got 9.12.0");
    output.cell("cuda=12.9").is("cuda-version-mismatch");
}
