//! The shell steps of `action.yml`, run as GitHub runs them.

use std::path::Path;

use crate::support::server::Server;
use crate::support::{Output, Project, succeed};

/// Runs a step with these variables, and with the program under test on `PATH`.
fn step(project: &Project, id: &str, variables: &[(&str, &str)]) -> Output {
    let action: serde_json::Value =
        serde_saphyr::from_str(include_str!("../../action.yml")).unwrap();
    let steps = action["runs"]["steps"].as_array().unwrap();
    let step = steps.iter().find(|step| step["id"] == id).unwrap();
    let programs = Path::new(env!("CARGO_BIN_EXE_knowngood")).parent().unwrap();

    let mut shell = project.program("bash");
    shell.args(["-eo", "pipefail", "-c", step["run"].as_str().unwrap()]);
    shell.env("PATH", format!("{}:{}", programs.display(), env!("PATH")));
    shell.env("GITHUB_ACTION_PATH", env!("CARGO_MANIFEST_DIR"));
    std::fs::create_dir_all(project.path("temp")).unwrap();
    shell.env("RUNNER_TEMP", project.path("temp"));
    for name in ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_PATH"] {
        project.write(name, "");
        shell.env(name, project.path(name));
    }
    for (name, value) in variables {
        assert!(step["env"][name].is_string(), "{id} has no {name}");
        shell.env(name, value);
    }
    project.execute(shell)
}

#[test]
fn summary_is_of_this_run_and_the_exit_code_is_kept() {
    let project = Project::new(
        "vars: { word: ['a b', c] }\nworkloads: [{ name: it, run: [test, '{word}', =, c] }]",
    );
    let run = |arguments| {
        step(
            &project,
            "command",
            &[
                ("COMMAND", "run"),
                ("OUT", "my reports"),
                ("ARGUMENTS", arguments),
            ],
        )
    };
    run("--runtime local --only 'word=a b'").exits(1);
    assert!(project.read("GITHUB_STEP_SUMMARY").contains("✖"));
    assert_eq!(project.read("GITHUB_OUTPUT"), "code=1\n");

    run("--only $(touch injected)").exits(2);
    assert!(!project.path("injected").exists());
    assert!(
        project
            .read("GITHUB_STEP_SUMMARY")
            .starts_with("knowngood stored no results")
    );
}

#[test]
fn lookup_fails_the_step_for_a_pin_that_does_not_suit() {
    let project = Project::new("");
    project.write("my requirements.txt", "torch==2.13.0\n");
    for (gpu, code) in [("'RTX 4090'", 0), ("V100", 1)] {
        let arguments = format!("--offline --gpu {gpu} --driver 580");
        let variables = [
            ("COMMAND", "lookup"),
            ("FILE", "my requirements.txt"),
            ("ARGUMENTS", &arguments),
        ];
        step(&project, "command", &variables).exits(code);
        let summary = project.read("GITHUB_STEP_SUMMARY");
        assert!(
            summary.contains("torch")
                && summary.lines().skip(1).all(|line| line.starts_with("    "))
        );
    }
}

#[test]
fn tag_installs_its_release_if_the_checksum_agrees() {
    let project = Project::new("");
    for (reference, kind) in [
        ("v1.2.3", "kind=release\n"),
        ("various", "kind=build\ndigest="),
    ] {
        step(&project, "source", &[("REF", reference)]).exits(0);
        assert!(project.read("GITHUB_OUTPUT").starts_with(kind));
    }

    let name = format!("knowngood-1.2.3-{}-linux", std::env::consts::ARCH);
    project.write_script(&format!("{name}/knowngood"), "#!/bin/sh\necho released\n");
    let pack = format!("tar -czf {name}.tar.gz {name}; sha256sum {name}.tar.gz");
    let sums = succeed(project.program("sh").args(["-ec", &pack]));
    let server = Server::start();
    let install = |archive: Vec<u8>| {
        server.serve("/v1.2.3/SHA256SUMS", sums.clone());
        server.serve(&format!("/v1.2.3/{name}.tar.gz"), archive);
        let release = format!("http://{}/v1.2.3", server.host);
        step(
            &project,
            "install",
            &[("KIND", "release"), ("RELEASE", &release)],
        )
    };
    install(b"tampered".into()).exits(1);
    assert_eq!(project.read("GITHUB_PATH"), "");
    let archive = std::fs::read(project.path(&format!("{name}.tar.gz"))).unwrap();
    install(archive).exits(0).contains_test_data("released");
    assert!(
        Path::new(project.read("GITHUB_PATH").trim())
            .join("knowngood")
            .exists()
    );
}
