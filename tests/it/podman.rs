//! Where Podman differs from Docker; `runtimes` tests what they do alike.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::{
    NEW_DEV, Project, docker, eventually, is_running, layer, podman, standin, succeed,
};

/// The group of the devices on some distributions. The rootless service's user is in it.
const VIDEO: u32 = 44;

type NewProject = fn(&str) -> Project;

/// The name of each Podman service, and the function that creates a project on it.
const SERVICES: [(&str, NewProject); 2] =
    [("root", podman::as_root), ("rootless", podman::rootless)];

/// Held by a test that describes GPUs to the services.
static CDI_SPEC: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

/// Describes one CDI device, which brings a stand-in driver and this device file.
/// Returns the driver's folder.
fn describe_device(name: &str, device: &str, mode: u32, gpus: usize) -> PathBuf {
    let folder = podman::folder().join("cdi");
    let driver = folder.join(format!("driver-{gpus}"));
    succeed(Command::new("cp").arg("-rT").args([
        &standin::driver_with_gpus("580.65.06", "13.0", gpus),
        &driver,
    ]));
    let node = folder.join("device");
    let make = format!(
        "rm -f {0}; mknod -m {mode:o} {0} c 1 3; chgrp {VIDEO} {0}",
        node.display()
    );
    succeed(Command::new("sh").args(["-ec", &make]));
    let mounts = json!([
        { "hostPath": driver, "containerPath": "/usr/local/nvidia/lib64", "options": ["ro", "bind"] },
        { "hostPath": node, "containerPath": device, "options": ["bind", "dev"] },
    ]);
    let spec = json!({ "cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [{ "name": name, "containerEdits": { "mounts": mounts } }] });
    std::fs::write(folder.join("nvidia.json"), spec.to_string()).unwrap();
    driver
}

/// Returns a script that shows the runner the device of [`describe_device`] as `device`.
fn show_device(device: &str) -> String {
    let node = podman::folder().join("cdi/device");
    format!("{NEW_DEV}; cp -a {} {device}", node.display())
}

#[test]
#[ignore = "needs .ci/services"]
fn slow_device_of_the_group_video_can_be_opened() {
    let _guard = CDI_SPEC.lock();
    let driver = describe_device(&standin::uuid(0), "/dev/nvidiactl", 0o660, 1);
    for (_, project) in SERVICES {
        let matrix = "vars: { a: 1 }\nworkloads: [{ name: it, gpu: true, run: 'echo >/dev/nvidiactl && ./count' }]";
        let project = project(matrix)
            .with_gpu(&driver)
            .after_mounting(&show_device("/dev/nvidiactl"));
        project.compile(
            "count",
            standin::COUNT_GPUS,
            &[driver.join("libcuda.so.1").to_str().unwrap()],
        );
        project.run(&[]).exits(0).only_cell().is("works");
    }
}

#[test]
#[ignore = "needs .ci/services"]
fn slow_wsl_gives_a_container_all_gpus_and_a_cell_one() {
    let _guard = CDI_SPEC.lock();
    let driver = describe_device("all", "/dev/dxg", 0o666, 2);
    let matrix = format!(
        "axes: {{ cuda: [{}] }}\nworkloads: [memcpy]",
        layer("c", &standin::Stack::current().cuda)
    );
    let project = podman::as_root(&matrix)
        .with_gpu(driver)
        .env("CUDA_VISIBLE_DEVICES", "0,1");
    let project = project.after_mounting(&show_device("/dev/dxg"));
    project
        .run(&["--no-benches"])
        .exits(0)
        .only_cell()
        .is("works");
    project.command_line("doctor --runtime docker").exits(0);
}

#[test]
#[ignore = "needs .ci/services"]
fn slow_gpu_comes_through_cdi() {
    let _guard = CDI_SPEC.lock();
    let stack = standin::Stack::current();
    let file = podman::folder().join("cdi/nvidia.json");
    // Where the rootless service can read it.
    let driver = podman::folder().join("cdi/driver");
    succeed(Command::new("cp").arg("-rT").args([&stack.driver, &driver]));
    let describe = |edits| {
        let device = json!({ "name": standin::uuid(0), "containerEdits": edits });
        let spec = json!({ "cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [device] });
        std::fs::write(&file, spec.to_string()).unwrap();
    };
    for (_, project) in SERVICES {
        let matrix = format!(
            "axes: {{ cuda: [{}] }}\nworkloads: [memcpy]",
            layer("c", &stack.cuda)
        );
        let project = project(&matrix).with_gpu(&stack.driver);

        let mount = json!({ "hostPath": driver, "containerPath": "/usr/local/nvidia/lib64", "options": ["ro", "bind"] });
        // NVIDIA's hooks write links and the loader's cache into the root.
        let script = r#"state=$(cat); bundle=$(echo "$state" | grep -oP '"bundle":\s*"\K[^"]+')
            touch "$(grep -oP '"root":\s*\{\s*"path":\s*"\K[^"]+' "$bundle/config.json")/etc/ld.so.conf.d/nvidia.conf""#;
        let hook = json!({ "hookName": "createContainer", "path": "/bin/sh", "args": ["sh", "-ec", script], "env": ["PATH=/usr/bin"] });
        describe(json!({ "mounts": [mount], "hooks": [hook] }));
        let cell = project
            .run(&["--no-benches"])
            .exits(0)
            .only_cell()
            .is("works");
        assert_eq!(
            [cell.text("gpu"), cell.text("driver_mode")],
            [standin::GPU_NAME, "host"]
        );

        // A device that is granted and brings nothing is what an ignored request looks like from inside.
        describe(json!({ "env": ["GRANTED=1"] }));
        project
            .run(&[])
            .exits(3)
            .contains_in_ignored_test("failed its canary");
        let check = project.command_line("doctor --runtime docker").exits(1);
        check.contains_in_ignored_test("The link `toolkit` is broken");

        std::fs::remove_file(&file).unwrap();
        project
            .run(&[])
            .exits(3)
            .contains_in_ignored_test("nvidia-ctk cdi generate");
    }
}

#[test]
#[ignore = "needs .ci/services"]
fn slow_killed_run_leaves_no_container() {
    for (service, project) in SERVICES {
        let containers = || {
            let arguments = [
                "--host",
                &podman::url(service),
                "ps",
                "-aq",
                "--filter",
                "label=knowngood.cell=killed=1",
            ];
            docker(&arguments).lines().count()
        };
        let project =
            project("vars: { killed: 1 }\nworkloads: [{ name: it, run: [sleep, '778.125'] }]");
        let mut run = project.run_command(&[]).spawn().unwrap();
        eventually("the cell began", || is_running("778.125"));
        assert_eq!(containers(), 1);
        run.kill().unwrap();
        run.wait().unwrap();
        eventually("the engine removed the container", || containers() == 0);
    }
}

#[test]
#[ignore = "needs .ci/services"]
fn slow_shell_and_comma_in_path() {
    for (_, project) in SERVICES {
        let project = project("");
        project.write(
            "a,b/matrix.yaml",
            "vars: { a: 1 }\nworkloads: [{ name: it, run: [cat, matrix.yaml] }]",
        );
        project
            .run(&["-f", "a,b/matrix.yaml"])
            .exits(0)
            .contains_in_ignored_test("Podman")
            .only_cell()
            .is("loads");
        let arguments = [
            "shell",
            "-f",
            "a,b/matrix.yaml",
            "--runtime",
            "docker",
            "a=1",
            "--",
            "bash",
            "-c",
            "ls; exit 7",
        ];
        project
            .knowngood(&arguments)
            .exits(7)
            .contains_in_ignored_test("matrix.yaml");
    }
}

#[test]
#[ignore = "needs .ci/services"]
fn slow_podman_is_found_without_docker() {
    let project = Project::online(
        "vars: { a: 1 }\nworkloads: [{ name: it, run: ['true'] }]",
        "auto",
    );
    let hide_docker = "mount -t tmpfs tmpfs /run && exec \"$@\"";
    let mut unshare = Command::new("unshare");
    unshare
        .args([
            "--mount",
            "sh",
            "-c",
            hide_docker,
            "sh",
            env!("CARGO_BIN_EXE_knowngood"),
            "run",
        ])
        .env_remove("DOCKER_HOST")
        .env("XDG_RUNTIME_DIR", podman::folder().join("root"))
        .current_dir(project.path(""));
    project
        .execute(unshare)
        .exits(0)
        .contains_in_ignored_test("because Podman")
        .only_cell()
        .is("loads");
}
