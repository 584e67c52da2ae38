//! The real NVIDIA libraries, Python and Paddle, without a GPU. They need Docker, the indexes and about 5 GB of downloads.

use crate::support::Project;

fn shipped_matrix_runs_on(runtime: &'static str) {
    let project = Project::online(include_str!("../../matrix.yaml"), runtime);
    let output = project.run(&["--locked"]).exits(0);
    assert_eq!(output.cells().len(), 10);
    assert!(
        output
            .cells()
            .iter()
            .all(|cell| cell.text("runtime") == runtime)
    );

    let too_old = output
        .cell("cuda=13.0,cudnn=9.12,driver=575,framework=none")
        .is("driver-too-old")
        .contains_in_ignored_test("cudaErrorInsufficientDriver (35)");
    assert_eq!(too_old.text("prediction/cause"), "driver-too-old");
    let fitting = output.cell("cuda=12.9,driver=575").is("loads");
    assert!(fitting.log().contains("cudaErrorNoDevice (100)"));
    assert_eq!(
        ["cudart", "cudnn", "driver"].map(|key| fitting.text(&format!("loaded/{key}/version"))),
        ["12.9", "9.12.0", "575.57.08"]
    );
    assert!(
        fitting.json["loaded"]
            .as_object()
            .unwrap()
            .values()
            .all(|file| file["asked"] == true && file["verified"] == true)
    );
    // Skipped, not failed: the real libraries accept our descriptors, and NVRTC compiles our kernel.
    assert!(
        fitting
            .workloads()
            .iter()
            .all(|workload| workload["status"] == "skipped")
    );

    let paddle = output
        .cell("cuda=11.8,cudnn=8.9.7,driver=575,framework=paddle 2.6.2")
        .is("loads");
    assert_eq!(paddle.check("paddle")["built_with"]["cudnn"], "8.6.0");
    for name in [
        "paddle-pool-backward",
        "paddle-batchnorm-backward",
        "paddle-conv-step",
    ] {
        assert_eq!(paddle.status(name), "passed");
        assert_eq!(paddle.check(name)["device"].as_str(), Some("cpu"));
    }
    output
        .cell("stray=no-engines")
        .is("library-missing")
        .contains_in_ignored_test("libcudnn_engines_precompiled.so.9");
    output
        .cell("cuda=13.0,cudnn=8.9.7,driver=575,framework=none")
        .is("unavailable");
    project
        .run(&["--offline", "--only", "cuda=12.9"])
        .exits(0)
        .contains_in_ignored_test("nothing to download");
}

#[test]
#[ignore = "needs Docker and the real libraries"]
fn shipped_matrix_runs_in_containers() {
    shipped_matrix_runs_on("docker");
}

#[test]
#[ignore = "needs the real libraries"]
fn shipped_matrix_runs_locally() {
    shipped_matrix_runs_on("local");
}

/// cuDNN 8 and 9, each with a part of another release that reports the mix, aborts, or notices nothing.
const MIXED_CUDNN: &str = "include:
  - cuda: 11.8
    cudnn: 8.9.7
    stray:
      - { name: 8-answers, cudnn: 8.5.0, over: [libcudnn_ops_train.so*] }
      - { name: 8-aborts, cudnn: 8.5.0, over: [libcudnn_cnn_train.so*] }
      - { name: 8-silent, cudnn: 8.5.0, over: [libcudnn.so*] }
  - cuda: 13.0
    cudnn: 9.13.1
    stray:
      - none
      - { name: 9-answers, cudnn: 9.12, over: [libcudnn_ops.so*] }
      - { name: 9-aborts, cudnn: 9.12, over: [libcudnn_graph.so*] }
      - { name: 9-silent, cudnn: 9.12, over: [libcudnn_engines_precompiled.so*] }
      - { name: whole, cudnn: 9.12, at: library-path }
";

#[test]
#[ignore = "needs Docker and the real libraries"]
fn mixed_cudnn_is_named() {
    let output = Project::in_docker(MIXED_CUDNN).run(&[]).exits(1);
    for (stray, odd, other, in_log) in [
        (
            "8-answers",
            "libcudnn_ops_train.so.8 (8.5.0)",
            "libcudnn.so.8.9.7",
            Some("CUDNN_STATUS_VERSION_MISMATCH (14)"),
        ),
        (
            "8-aborts",
            "libcudnn_cnn_train.so.8 (8.5.0)",
            "libcudnn.so.8.9.7",
            Some("SIGABRT"),
        ),
        (
            "8-silent",
            "libcudnn.so.8 (8.5.0)",
            "libcudnn_ops_infer.so.8.9.7",
            None,
        ),
        (
            "9-answers",
            "libcudnn_ops.so.9.12.0",
            "libcudnn.so.9 (9.13.1)",
            Some("SUBLIBRARY_VERSION_MISMATCH (1002)"),
        ),
        (
            "9-aborts",
            "libcudnn_graph.so.9.12.0",
            "libcudnn.so.9 (9.13.1)",
            Some("SIGABRT"),
        ),
        (
            "9-silent",
            "libcudnn_engines_precompiled.so.9.12.0",
            "libcudnn.so.9 (9.13.1)",
            None,
        ),
    ] {
        let cell = output
            .cell(&format!("stray={stray}"))
            .is("cudnn-sublibrary-mismatch");
        assert_eq!(
            cell.text("summary"),
            format!("cuDNN is mixed: {odd} is from another release than {other}.")
        );
        match in_log {
            Some(status) => assert!(cell.log().contains(status), "{}", cell.log()),
            None => assert!(
                !["CUDNN_STATUS", "SIGABRT", "undefined"]
                    .iter()
                    .any(|status| cell.log().contains(status)),
                "{}",
                cell.log()
            ),
        }
    }
    output.cell("stray=none").is("loads");
    output
        .cell("stray=whole")
        .is("library-shadowed")
        .contains_in_ignored_test("/opt/cell/stray/libcudnn.so.9.12.0");
}

#[test]
#[ignore = "needs Docker and the real libraries"]
fn old_glibc_refuses_new_cuda() {
    let output = Project::in_docker("axes: { os: glibc-2.17, cuda: [11.8, 13.0] }")
        .run(&[])
        .exits(1);
    output.cell("cuda=11.8").is("loads");
    output
        .cell("cuda=13.0")
        .is("system-abi-mismatch")
        .contains_in_ignored_test("GLIBC_2.27");
}

#[test]
#[ignore = "needs Docker and the real libraries"]
fn paddle_needs_its_cudnn() {
    let output = Project::in_docker(
        "axes: { framework: paddle 2.6.2, cudnn: [8.5.0, none] }\nworkloads: []",
    )
    .run(&[])
    .exits(1);
    output
        .cell("cudnn=8.5.0")
        .is("cudnn-version-mismatch")
        .contains_in_ignored_test("built with cuDNN 8.6.0 and got 8.5.0");
    output.cell("cudnn=none").is("library-missing");
}

/// Returns a wheel with a `greet` command, which prints its own version and that of six.
fn greeter_wheel(version: &str, requirement: &str) -> Vec<u8> {
    let module =
        format!("import six\ndef main(): print('greeter {version} on six', six.__version__)");
    let commands = format!("greeter-{version}.dist-info/entry_points.txt");
    let files = [
        ("greeter.py", module.as_bytes()),
        (&commands, b"[console_scripts]\ngreet = greeter:main\n"),
    ];
    crate::support::wheel("greeter", version, &[requirement], &files)
}

#[test]
#[ignore = "needs Docker and the indexes"]
fn packages_and_wheels_are_installed() {
    let project = Project::in_docker(
        "axes: { python: 3.12 }\nvars: { six: [1.15, 1.16, 0.0], build: [1.0, 2.0] }\nexclude: [{ six: 1.15, build: 2.0 }]\n\
         packages: ['six=={six}.*', 'dist/*-{build}-*.whl']\nworkloads: [{ name: it, run: [greet] }]",
    );
    project.write(
        "dist/greeter-1.0-py3-none-any.whl",
        greeter_wheel("1.0", "six"),
    );
    let output = project.run(&[]).exits(0);
    for six in ["1.15", "1.16"] {
        assert!(
            output
                .cell(&format!("build=1.0,six={six}"))
                .is("loads")
                .log()
                .contains(&format!("greeter 1.0 on six {six}"))
        );
    }
    output
        .cell("build=2.0,six=1.16")
        .is("unavailable")
        .contains_in_ignored_test("No wheel");
    output.cell("build=1.0,six=0.0").is("unavailable");
    let lock = project.read("matrix.lock");
    assert!(lock.contains("six-1.15"));
    assert!(!lock.contains("://"), "{lock}");
    assert!(!lock.contains(project.path("").to_str().unwrap()), "{lock}");
}

#[test]
#[ignore = "needs Docker and 2 GB of old packages"]
fn slow_old_stacks_load() {
    let output = Project::in_docker(
        "include:
  - { cuda: 9.2, cudnn: 7.6.5, os: glibc-2.17 }
  - framework: paddle 2.1.0
    python: 3.8
    os: glibc-2.28
    stray: [none, { name: system, cudnn: 8.5.0, at: /usr/local/cuda/lib64 }]
  - { framework: paddle 2.1.0, python: 3.8, os: glibc-2.34 }
",
    )
    .run(&[])
    .exits(1);
    assert_eq!(
        output
            .cell("cuda=9.2")
            .is("loads")
            .status("batchnorm-backward"),
        "skipped"
    );
    assert_eq!(
        output.cell("stray=none").is("loads").text("resolved/cudnn"),
        "7.6.5"
    );
    output
        .cell("stray=system")
        .is("library-shadowed")
        .contains_in_ignored_test("/usr/local/cuda/lib64/libcudnn.so.8");
    output.cell("os=glibc-2.34").is("system-abi-mismatch");
}

#[test]
#[ignore = "needs conda-forge, for uv"]
fn private_index_gets_login() {
    let index = crate::support::server::Server::start();
    let project = Project::online(
        "axes: { python: 3.12 }\npackages: [greeter]\nworkloads: [{ name: it, run: [greet] }]",
        "local",
    )
    .env(
        "PIP_INDEX_URL",
        format!("http://me:hunter2@{}/simple", index.host),
    )
    .env("no_proxy", "127.0.0.1");
    let lock = project.read("matrix.lock");
    project
        .run(&[])
        .exits(3)
        .only_cell()
        .is("error")
        .contains_in_ignored_test("Check its URL");
    assert_eq!(project.read("matrix.lock"), lock);
    assert!(
        index
            .take_requests()
            .iter()
            .any(|request| request.starts_with("GET /simple/greeter/"))
    );
    assert!(!project.read("reports/results.json").contains("hunter2"));

    // New content each time, so that the shared cache does not have it.
    let version = format!("1.{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let file = format!("greeter-{version}-py3-none-any.whl");
    let bytes = greeter_wheel(&version, "six; python_version < '3'");
    let sha256 = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&bytes));
    index.serve(
        "/simple/greeter/",
        format!(r#"<a href="/files/{file}#sha256={sha256}">{file}</a>"#),
    );
    index.serve(&format!("/files/{file}"), bytes);
    project.write("matrix.yaml", "axes: { python: 3.12 }\npackages: [greeter]\nworkloads: [{ name: it, run: [python, -c, 'import importlib.metadata as m; m.version(\"greeter\")'] }]");
    // Locked first, so that the run has to find the file's URL again.
    project
        .knowngood(&["plan", "--resolve", "--runtime", "local"])
        .exits(0);
    index.take_requests();
    project.run(&["--locked"]).exits(0).only_cell().is("loads");
    let download = index
        .take_requests()
        .into_iter()
        .find(|request| request.starts_with("GET /files/") && request.contains("knowngood/"));
    assert!(download.unwrap().contains("Basic bWU6aHVudGVyMg=="));
    assert!(!project.read("matrix.lock").contains("hunter2"));
}

#[test]
#[ignore = "needs Debian's non-free packages and NVIDIA's real libraries"]
fn drivers_from_debian_load_and_refuse_a_newer_cuda() {
    let project = Project::online(
        "axes: { cuda: [12.9, 13.0], cudnn: 9.12, driver: 535 }\nworkloads: []",
        "local",
    );
    let output = project.run(&[]).exits(1);
    let sound = output.cell("cuda=12.9").is("loads");
    assert!(sound.text("resolved/driver").starts_with("535."));
    assert_eq!(sound.status("cuda-with-cudnn"), "passed");
    output.cell("cuda=13.0").is("driver-too-old");
}

#[test]
#[ignore = "needs the package indexes"]
fn slow_as_installed_puts_no_library_on_the_path() {
    let project = Project::online(
        r#"axes: { framework: cupy 14+cuda12x, cuda: [as-installed, bundled] }
workloads: [{ name: open, run: [python, -c, "import ctypes; ctypes.CDLL('libcublas.so.12')"] }]"#,
        "local",
    );
    let output = project.run(&[]).exits(1);
    output.cell("cuda=bundled").is("loads");
    let plain = output.cell("cuda=as-installed");
    assert_eq!(
        [plain.status("cupy"), plain.status("open")],
        ["passed", "failed"]
    );
}
