//! What only a container runtime does. Every test needs an engine and the base image's packages.

use std::process::Command;

use crate::support::server::Server;
use crate::support::{Project, docker, eventually, is_running, layer, standin, succeed};

/// Counts the containers of a cell. No other test may use the same id.
fn containers_of(cell: &str) -> usize {
    let filter = format!("label=knowngood.cell={cell}");
    docker(&["ps", "--all", "--quiet", "--filter", &filter])
        .lines()
        .count()
}

#[test]
#[ignore = "needs Docker and conda-forge"]
fn resource_limits_are_errors() {
    let project = Project::in_docker(
        "vars: { greed: [memory, processes] }\nlimits: { memory: 200MiB, processes: 40 }\nworkloads:\n\
         - { name: it, run: 'head -c 900000000 /dev/zero | tail', where: { greed: memory } }\n\
         - { name: it, run: [./forks], where: { greed: processes } }",
    );
    let source = "#include <unistd.h>\nint main(void) { for (int n = 0; n < 100; n++) { int p = fork(); if (p < 0) return 1; if (!p) pause(); } }";
    project.compile("forks", source, &[]);
    let output = project.run(&[]).exits(3);
    output
        .cell("greed=memory")
        .is("error")
        .contains_in_ignored_test("limits.memory");
    output
        .cell("greed=processes")
        .is("error")
        .contains_in_ignored_test("limits.processes");
}

#[test]
#[ignore = "needs Docker and conda-forge"]
fn finished_run_leaves_no_container() {
    Project::in_docker("vars: { ended: 1 }\nworkloads: [{ name: it, run: ['true'] }]")
        .run(&[])
        .exits(0);
    assert_eq!(containers_of("ended=1"), 0);
}

#[test]
#[ignore = "needs Docker and conda-forge"]
fn killed_run_leaves_no_container() {
    let project = Project::in_docker(
        "vars: { abandoned: 1 }\nworkloads: [{ name: it, run: [sleep, '777.125'] }]",
    );
    let mut run = project.run_command(&[]).spawn().unwrap();
    eventually("the cell began", || is_running("777.125"));
    assert_eq!(containers_of("abandoned=1"), 1);
    run.kill().unwrap();
    run.wait().unwrap();
    eventually("the engine removed the container", || {
        containers_of("abandoned=1") == 0
    });
}

#[test]
#[ignore = "needs Docker"]
fn os_takes_dockerfile_or_image() {
    let registry = Server::start();
    let project = Project::in_docker(&format!(
        "axes: {{ os: [images/bare, images/broken, images/modern, images/absent, '{}/absent:1'] }}\n\
         workloads: [{{ name: it, run: [hello], expect_output: from the image }}]",
        registry.host
    ));
    project.write(
        "images/bare/Dockerfile",
        "FROM scratch\nCOPY hello /tools/\nENV PATH=/tools WORDS=\"from the image\"\n",
    );
    project.compile(
        "images/bare/hello",
        "#include <stdio.h>\n#include <stdlib.h>\nint main(void) { puts(getenv(\"WORDS\")); }",
        &["-static"],
    );
    project.write(
        "images/broken/Dockerfile",
        "FROM scratch\nCOPY missing-file /\n",
    );
    project.write(
        "images/modern/Dockerfile",
        "FROM scratch\nCOPY --chmod=755 Dockerfile /\n",
    );
    let output = project.run(&[]).exits(3);
    // Podman's builder knows `--chmod`, and Docker's classic one does not.
    if !output.stderr.contains("Podman") {
        output
            .cell("os=images/modern")
            .contains_in_ignored_test("needs BuildKit");
    }
    output.cell("os=images/bare").is("loads");
    output
        .cell("os=images/broken")
        .is("error")
        .contains_in_ignored_test("missing-file");
    output
        .cell("os=images/absent")
        .is("error")
        .contains_in_ignored_test("no Dockerfile");
    output
        .cell(&format!("os={}/absent:1", registry.host))
        .is("error")
        .contains_in_ignored_test("Cannot pull");

    let name = "knowngood-test:bare";
    succeed(
        Command::new("docker")
            .args(["build", "--quiet", "--tag", name])
            .arg(project.path("images/bare"))
            .env("DOCKER_BUILDKIT", "0"),
    );
    project.write(
        "matrix.yaml",
        format!("axes: {{ os: '{name}' }}\nworkloads: [{{ name: it, run: [hello] }}]"),
    );
    project.run(&["--offline"]).exits(0).only_cell().is("loads");
}

#[test]
#[ignore = "needs Docker and conda-forge"]
fn missing_gpu_fails_canary() {
    let stack = standin::Stack::current();
    let project = Project::in_docker(&format!("axes: {{ cuda: [{}] }}", layer("c", &stack.cuda)));
    let project = project.with_gpu(stack.driver);
    project
        .run(&[])
        .exits(3)
        .only_cell()
        .is("error")
        .contains_in_ignored_test("failed its canary");
}

#[test]
#[ignore = "needs Docker and conda-forge"]
fn unreadable_project_file_is_error() {
    let project =
        Project::in_docker("vars: { a: 1 }\nworkloads: [{ name: it, run: [cat, private.txt] }]");
    project.write("private.txt", "");
    std::fs::set_permissions(
        project.path("private.txt"),
        std::os::unix::fs::PermissionsExt::from_mode(0o000),
    )
    .unwrap();
    project
        .run(&[])
        .exits(3)
        .only_cell()
        .is("error")
        .contains_in_ignored_test("may not read ./private.txt");
}

#[test]
#[ignore = "needs Docker and conda-forge"]
fn each_cell_has_a_container_of_its_own_and_no_spare_is_left() {
    let project = Project::in_docker(
        "vars: { spare: [1, 2, 3, 4, 5, 6] }\nworkloads:\n\
         - { name: it, run: 'mkdir /dev/shm/mine' }\n\
         - { name: other, run: 'true', network: true, where: { spare: [3, 6] } }",
    );
    let output = project.run(&["--jobs", "1", "-v"]).exits(0);
    assert_eq!(output.cells().len(), 6);
    assert!(output.stderr.contains("took a spare container"));

    let started = output
        .stderr
        .lines()
        .filter(|line| line.contains("started the container"));
    let ids =
        Vec::from_iter(started.map(|line| line.rsplit('=').next().unwrap().trim_matches('"')));
    assert!(ids.len() > 6, "{ids:?}");
    let left = docker(&["ps", "--all", "--quiet", "--no-trunc"]);
    assert!(
        ids.iter().all(|id| id.len() == 64 && !left.contains(id)),
        "{ids:?}"
    );
}
