//! Runners as people have them: under WSL2, with guarded devices, and inside a Slurm job. Also
//! `doctor --runtime`, which checks one.

use insta::assert_snapshot;
use nix::sys::signal::Signal;

use crate::support::{
    NEW_DEV, Output, Project, eventually, is_running, layer, send_signal, standin, succeed,
};

/// Returns `LINK: STATUS` for each link that did not pass.
fn unpassed_links(output: &Output) -> String {
    let links = output.json()["links"].as_array().unwrap().clone();
    assert_eq!(links.len(), 9);
    let unpassed = links.iter().filter(|link| link["status"] != "passed");
    let names =
        unpassed.map(|link| format!("{}: {}", link["link"], link["status"]).replace('"', ""));
    Vec::from_iter(names).join(", ")
}

fn check(project: &Project, runtime: &str) -> Output {
    project.command_line(&format!("doctor --runtime {runtime} --format json"))
}

#[test]
fn doctor_names_the_broken_link() {
    let driver = standin::Stack::current().driver;
    let sound = Project::new("").with_gpu(&driver);
    assert_eq!(unpassed_links(&check(&sound, "local").exits(0)), "");

    let without_gpu = Project::new("");
    let untested =
        "toolkit: untested, device-access: untested, driver-libraries: untested, kernel: untested";
    assert_eq!(
        unpassed_links(&check(&without_gpu, "local").exits(1)),
        format!("gpu: broken, {untested}")
    );
    assert_eq!(
        unpassed_links(&check(&without_gpu, "local --no-gpu").exits(0)),
        format!("gpu: untested, {untested}")
    );

    let no_engine = Project::new("").env("DOCKER_HOST", "unix:///nonexistent");
    assert!(
        unpassed_links(&check(&no_engine, "docker").exits(1))
            .starts_with("engine: broken, cell: untested")
    );
    let no_disk = Project::new("").env("KNOWNGOOD_CACHE", "/dev/null/cache");
    assert!(
        unpassed_links(&check(&no_disk, "local").exits(1))
            .starts_with("disk: broken, engine: untested")
    );
}

#[test]
fn doctor_runs_a_kernel_on_every_gpu() {
    let project = Project::new("");
    // The second GPU's kernels give wrong numbers.
    let source = r#"
        #include <stdlib.h>
        #include <string.h>
        __attribute__((constructor)) static void spoil(void) {
            const char *visible = getenv("CUDA_VISIBLE_DEVICES");
            if (visible && strstr(visible, "0002")) setenv("STANDIN_FAULT", "cuLaunchKernel:scale", 1);
        }
        #include "driver.c"
    "#;
    std::fs::create_dir(project.path("driver")).unwrap();
    let include = format!("-I{}", standin::sources().display());
    let flags = [
        "-shared",
        "-fPIC",
        "-D_GNU_SOURCE",
        &include,
        "-DCUDA_NUMBER=13000",
        "-DGPUS=2",
        "-DMODEL=\"GPU\"",
        "-DCAPABILITY=90",
        "-lm",
        "-ldl",
    ];
    project.compile("driver/libcuda.so.1", source, &flags);
    let driver = project.path("driver");
    let project = project.with_gpu(driver).env("CUDA_VISIBLE_DEVICES", "0,1");
    let output = project.command_line("doctor --runtime local").exits(1);
    let after_disk = output.stdout.split_once('\n').unwrap().1;
    assert_snapshot!(after_disk);
}

#[test]
#[ignore = "needs root"]
fn doctor_finds_small_shared_memory() {
    let project = Project::new("").after_mounting("mount -t tmpfs -o size=64m tmpfs /dev/shm");
    let output = check(&project, "local --no-gpu").exits(1);
    assert!(unpassed_links(&output).starts_with("shared-memory: broken, gpu: untested"));
}

#[test]
#[ignore = "needs Docker without the NVIDIA Container Toolkit, and conda-forge"]
fn doctor_finds_the_missing_toolkit() {
    let project = Project::in_docker("").with_gpu(standin::Stack::current().driver);
    let output = check(&project, "docker").exits(1);
    assert!(unpassed_links(&output).starts_with("toolkit: broken, device-access: untested"));
    output.contains_in_ignored_test("Install the NVIDIA Container Toolkit");
}

/// Returns a project on a machine with WSL's device, files and names, and two GPUs.
fn under_wsl(matrix: &str) -> Project {
    let project = Project::new(matrix);
    std::fs::create_dir_all(project.path("lib/wsl/lib")).unwrap();
    let include = format!("-I{}", standin::sources().display());
    let flags = [
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        &include,
        "-DWSL",
        "-DCUDA_NUMBER=13000",
        "-DGPUS=2",
        "-DMODEL=\"GPU\"",
        "-DCAPABILITY=90",
        "-lm",
        "-ldl",
    ];
    project.compile(
        "lib/wsl/lib/libcuda.so.1.1",
        "#include \"driver.c\"",
        &flags,
    );
    succeed(
        project
            .program("ln")
            .args(["-s", "libcuda.so.1.1", "lib/wsl/lib/libcuda.so.1"]),
    );
    project.write_script(
        "lib/wsl/lib/nvidia-smi",
        "#!/bin/sh\necho 581.29\necho 581.29\n",
    );
    project.compile("count", standin::COUNT_GPUS, &["lib/wsl/lib/libcuda.so.1"]);
    project
        .after_mounting(&format!("{NEW_DEV}; cp -a /dev/null /dev/dxg; mount -t overlay overlay -o lowerdir=lib:/usr/lib /usr/lib"))
        .with_gpu("/usr/lib/wsl/lib")
        .env("CUDA_VISIBLE_DEVICES", "0,1")
}

#[test]
#[ignore = "needs root"]
fn healthy_stack_works_under_wsl() {
    let stack = standin::Stack::current();
    let newer_driver = layer("newer", &standin::driver("590.48.01", "13.1"));
    let project = under_wsl(&format!(
        "axes: {{ cuda: [{}], driver: [auto, 581, {newer_driver}] }}\nvars: {{ command: [none, ./count, 'true'] }}\n\
         workloads: [memcpy, {{ name: it, run: ['{{command}}'], gpu: true, where: {{ command: [./count, 'true'] }} }}]",
        layer("c", &stack.cuda)
    ));
    let output = project.run(&["--no-benches", "--no-confirm"]).exits(1);
    for driver in ["auto", "581"] {
        let cell = output
            .cell(&format!("driver={driver},command=none"))
            .is("works");
        assert_eq!(
            [cell.text("resolved/driver"), cell.text("driver_mode")],
            ["581.29", "host"]
        );
        // Having loaded the driver does not show that the command used the GPU.
        output
            .cell(&format!("driver={driver},command=./count"))
            .is("loads");
        output
            .cell(&format!("driver={driver},command=true"))
            .is("cpu-fallback");
    }
    let packaged = output.cell("driver=newer,command=none").is("loads");
    assert_eq!(packaged.text("driver_mode"), "load-only");

    assert_eq!(unpassed_links(&check(&project, "local").exits(0)), "");
    let diagnosis = project.command_line("doctor --format json").exits(0).json();
    assert_eq!(diagnosis["machine"]["driver"], "581.29");
}

/// Returns a project that runs as a task on a node with two GPUs, with these variables of Slurm's.
fn in_slurm_job(matrix: &str, variables: &[(&str, &str)]) -> Project {
    let project = Project::new(matrix).env(
        "LD_LIBRARY_PATH",
        standin::driver_with_gpus("580.65.06", "13.0", 2),
    );
    let project = project.env("SLURMD_NODENAME", "a");
    variables
        .iter()
        .fold(project, |project, (name, value)| project.env(name, value))
}

#[test]
fn slurm_job_keeps_to_what_it_was_given() {
    let project = in_slurm_job(
        "vars: { number: [1, 2] }\nworkloads:\n\
         - { name: alone, run: 'mkdir busy && sleep 0.3 && rmdir busy' }\n\
         - { name: large, run: ['true'], memory: 2GiB }",
        &[("SLURM_CPUS_ON_NODE", "1"), ("SLURM_MEM_PER_NODE", "1024")],
    );
    let mut run = project.run_command(&["--no-confirm"]);
    let output = project
        .execute(run.env_remove("CUDA_VISIBLE_DEVICES"))
        .exits(0);
    assert_snapshot!(Vec::from_iter(output.stderr.lines().skip(1).take(2)).join("\n"), @"
    Slurm: this job has 1 processor, 1.0 GiB of memory, no GPU (ask for one with `--gpus 1`).
    GPU: none, so the best verdict is `loads`.
    ");
    assert_eq!(output.cells().len(), 2);
    for cell in output.cells() {
        assert_eq!(
            [cell.status("alone"), cell.status("large")],
            ["passed", "skipped"]
        );
    }
}

#[test]
fn check_that_hears_of_a_stop_first_is_not_blamed() {
    // The check ends as one does that handles SIGTERM, and the run gets its signal just after.
    let project = in_slurm_job(
        "vars: { a: 1 }\nworkloads: [{ name: it, run: './stop' }]",
        &[],
    );
    let seconds = project.unique_seconds();
    project.write_script(
        "stop",
        &format!("#!/bin/sh\nsleep {seconds} &\nuntil test -e go; do sleep 0.01; done\nexit 1\n"),
    );
    let run = project.run_command(&["--no-confirm"]).spawn().unwrap();
    eventually("the check began", || is_running(&seconds));
    project.write("go", "");
    eventually("the check ended", || !is_running(&seconds));
    send_signal(&run, Signal::SIGTERM);
    let cell = project.wait(run).exits(130).only_cell().is("untested");
    assert_eq!(cell.json["findings"], serde_json::json!([]));
}

#[test]
fn merge_names_the_cells_of_a_task_that_never_started_or_was_killed() {
    let project =
        Project::new("vars: { time: [0, 0.0] }\nworkloads: [{ name: it, run: [./wait] }]");
    project.write_script("wait", "#!/bin/sh\n");
    project
        .command_line("run --runtime local --shard 1/2 --out 1")
        .exits(0);
    std::fs::create_dir(project.path("2")).unwrap();
    project.command_line("merge 2 --out site").exits(3);
    let unstarted = project.command_line("merge 1 2 --out site").exits(3);

    let seconds = project.unique_seconds();
    project.write_script("wait", &format!("#!/bin/sh\nsleep {seconds}\n"));
    let mut run = project
        .command(&["run", "--runtime", "local", "--shard", "2/2", "--out", "2"])
        .spawn()
        .unwrap();
    eventually("the check began", || is_running(&seconds));
    run.kill().unwrap();
    run.wait().unwrap();
    let killed = project.command_line("merge 1 2 --out site").exits(3);
    assert_snapshot!(format!("{}\n{}", unstarted.messages(), killed.messages()), @"
    warning: Shard 2/2 of linux with no GPU is missing.
    warning: The run for `2` never started.
    Some of the night's work is missing (time=0.0).
    warning: A run was killed, so some results are missing or old; `run --resume` finishes it.
    Some of the night's work is missing (time=0.0).
    ");
}
