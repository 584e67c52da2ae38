//! `knowngood explain`, as a user calls it. Its rules and the forms of logs are tested in `src/explain`.

use std::io::Write;
use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::Project;

const LOG: &str = "loading the model
E cuda_dnn.cc:425] Loaded runtime CuDNN library: 8.5.0 but source was compiled with: 8.6.0.
Traceback (most recent call last):
UnimplementedError: DNN library is not found.
";

fn project() -> Project {
    let project = Project::new("");
    project.write("train.log", LOG);
    project
}

#[test]
fn json_has_contract_fields() {
    let answer = project()
        .knowngood(&["explain", "train.log", "--format", "json"])
        .exits(0)
        .json();
    let lines: Vec<&str> = LOG.lines().collect();
    let expected = json!({
        "cause": "cudnn-version-mismatch",
        "certain": true,
        "summary": "The program was built with cuDNN 8.6.0 and got 8.5.0.",
        "facts": { "cudnn_built": "8.6.0", "cudnn_loaded": "8.5.0" },
        "evidence": [lines[1], lines[3]],
        "line_numbers": [2, 4],
        "fix": "Give it cuDNN 8.6.0, or install a build of the program that was made for cuDNN 8.5.0.",
        "command": "knowngood doctor",
    });
    assert_eq!(answer, expected);
}

#[test]
fn compiler_without_architecture() {
    let project = project();
    project.write(
        "build.log",
        "nvcc fatal   : Unsupported gpu architecture 'compute_120'\n",
    );
    assert_snapshot!(project.knowngood(&["explain", "build.log"]).exits(0).printed(), @"
    arch-unsupported (likely)
    The compiler does not know the architecture that it was asked to build for.
    It may also be: cuda-version-mismatch.

    Facts
      gpu_arch      12.0

    Evidence
      1  nvcc fatal   : Unsupported gpu architecture 'compute_120'

    Fix: For a new GPU, use a newer CUDA toolkit and framework. If the toolkit has dropped the architecture, take it out of the build's list (such as TORCH_CUDA_ARCH_LIST) or use an older toolkit.
    ");
}

#[test]
fn reads_standard_input() {
    let project = project();
    let from_file = project.knowngood(&["explain", "train.log"]).exits(0);
    assert_snapshot!(from_file.printed(), @"
    cudnn-version-mismatch
    The program was built with cuDNN 8.6.0 and got 8.5.0.

    Facts
      cudnn_built   8.6.0
      cudnn_loaded  8.5.0

    Evidence
      2  E cuda_dnn.cc:425] Loaded runtime CuDNN library: 8.5.0 but source was compiled with: 8.6.0.
      4  UnimplementedError: DNN library is not found.

    Fix: Give it cuDNN 8.6.0, or install a build of the program that was made for cuDNN 8.5.0.
    Run this where the program failed. It finds the fault, and prints the command that cures it.

      knowngood doctor
    ");
    for arguments in [&["explain"][..], &["explain", "-"]] {
        let log = std::fs::File::open(project.path("train.log")).unwrap();
        let output = project
            .execute(project.command(arguments).stdin(log))
            .exits(0);
        assert_eq!(output.stdout, from_file.stdout);
        assert_eq!(output.stderr.as_str(), "");
    }
}

#[test]
fn refuses_unreadable_logs() {
    let project = project();
    project.compile("program", "int main(void) {}", &[]);
    assert_snapshot!(project.refusals(&[
        "explain absent.log",
        "explain .",
        "explain",
        "explain program"
    ]));
}

#[test]
#[cfg(target_os = "linux")]
fn long_line_uses_constant_memory() {
    let project = project();
    let mut child = project
        .command(&["explain", "--format", "json"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut peak_after = |megabytes: usize| -> usize {
        input
            .write_all("reading...".repeat(megabytes * 100_000).as_bytes())
            .unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        peak.trim_end_matches("kB").trim().parse().unwrap()
    };
    let early = peak_after(1);
    let late = peak_after(8);
    assert!(late < early + 4000, "{early} kB, then {late} kB");
    input.write_all(LOG.as_bytes()).unwrap();
    drop(input);
    assert_eq!(
        project.wait(child).exits(0).json()["cause"],
        "cudnn-version-mismatch"
    );
}

#[test]
#[cfg(unix)]
fn run_uses_only_certain_causes() {
    let project = Project::new(
        "vars: { log: [train, warned, survived] }\nworkloads: [{ name: it, run: [sh, -c, 'cat {log}.log; exit 1'] }]",
    );
    project.write("train.log", LOG);
    project.write(
        "warned.log",
        "The installed Paddle is compiled with CUDNN 8.6, but CUDNN version in your machine is 8.5",
    );
    project.write(
        "survived.log",
        format!("CUDA out of memory\n{}", "going on\n".repeat(20)),
    );
    let output = project.run(&[]).exits(1);
    assert_snapshot!(output.cell("log=train").is("cudnn-version-mismatch").explanation(), @"
    The program was built with cuDNN 8.6.0 and got 8.5.0.
    fix: Give it cuDNN 8.6.0, or install a build of the program that was made for cuDNN 8.5.0.
    note: It failed again when run alone, after a healthy canary.
    ");
    output.cell("log=warned").is("undetermined");
    output.cell("log=survived").is("undetermined");
}

/// Returns the JSON for a log, with these further arguments.
fn explained(log: &str, arguments: &[&str]) -> serde_json::Value {
    let project = Project::new("");
    project.write("a.log", log);
    let arguments = [&["explain", "a.log", "--format", "json"], arguments].concat();
    project.knowngood(&arguments).exits(0).json()
}

#[test]
fn fix_is_the_solvers_line_for_the_installer_in_the_log() {
    let cpu_only = "AssertionError: Torch not compiled with CUDA enabled";
    let machine = ["--gpu", "RTX 3060", "--driver", "550"];
    for (frames, os, installer) in [
        (
            "/opt/env/lib/python3.12/site-packages/torch/cuda.py",
            "linux",
            "/opt/env/bin/python -m pip install",
        ),
        (
            "/usr/local/lib/python3.12/dist-packages/torch/cuda.py",
            "linux",
            "python3.12 -m pip install",
        ),
        (
            "/h/uv/python/x/lib/python3.12/runpy.py /p/.venv/lib/python3.12/site-packages/torch/cuda.py",
            "linux",
            "uv pip install --python /p/.venv/bin/python",
        ),
        (
            r"D:\app\python_embeded\Lib\site-packages\torch\cuda.py",
            "windows",
            r"D:\app\python_embeded\python.exe -s -m pip install",
        ),
        // A path that a shell would not take as one word is not repeated.
        (
            "/a$(b)/lib/python3.12/site-packages/torch/cuda.py",
            "linux",
            "python -m pip install",
        ),
    ] {
        let lookup = [
            "lookup",
            "torch",
            "torchvision",
            "torchaudio",
            "--offline",
            "--format",
            "json",
            "--os",
            os,
            "--python",
            "3.12",
        ];
        let reply = Project::new("")
            .knowngood(&[&lookup[..], &machine].concat())
            .json();
        let kind = if installer.starts_with("uv") {
            "uv"
        } else {
            "pip"
        };
        let (_, arguments) = reply["answers"][0]["install"][kind]
            .as_str()
            .unwrap()
            .split_once("install")
            .unwrap();

        let answer = explained(
            &format!("  File \"{frames}\", line 1\n{cpu_only}"),
            &machine,
        );
        let command = answer["command"].as_str().unwrap();
        assert!(
            command.ends_with(&format!("{installer}{arguments}")),
            "{command}"
        );
        assert!(
            command.contains(" uninstall ") && !command.contains('$'),
            "{command}"
        );
    }
}

#[test]
fn too_little_to_go_on_gives_the_command_that_finds_the_rest() {
    let old_driver = "File \"/e/lib/python3.12/site-packages/jax/x.py\"\nRuntimeError: CUDA driver version is insufficient";
    for (log, arguments, command) in [
        (old_driver, &[][..], "knowngood lookup jax"),
        (old_driver, &["--gpu", "T4"], "knowngood lookup jax"),
        (
            old_driver,
            &["--gpu", "T4", "--driver", "470"],
            "knowngood lookup jax --gpu sm_75 --driver 470 --python 3.12",
        ),
        (
            "File \"/e/lib/python3.12/site-packages/ctranslate2/x.py\"\nRuntimeError: Library libcublas.so.12 is not found or cannot be loaded",
            &["--gpu", "T4"],
            "knowngood doctor --python /e/bin/python",
        ),
    ] {
        assert_eq!(
            explained(log, arguments)["command"],
            command,
            "{arguments:?}"
        );
    }
    let cured = explained(old_driver, &["--gpu", "T4", "--driver", "535"]);
    assert!(
        cured["command"]
            .as_str()
            .unwrap()
            .contains("install 'jax[cuda12]=="),
        "{cured}"
    );
    assert_eq!(cured["candidates"], json!(["driver-too-old", "no-device"]));
    assert_eq!(explained("KeyError: 'x'", &[])["command"], json!(null));
}
