//! `doctor` on the packages of a whole environment, which it reads and does not import.

use serde_json::Value;

use crate::support::{Project, fatbin};

/// A virtual environment with made-up packages.
struct Environment {
    project: Project,
    site: String,
}

impl Environment {
    fn new() -> Self {
        let project = Project::new("");
        let mut venv = project.program("python3");
        venv.args(["-m", "venv", "--without-pip", "env"]);
        project.execute(venv).exits(0);
        let python = std::fs::read_dir(project.path("env/lib"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        let site = format!("env/lib/{}/site-packages", python.file_name().display());
        Self { project, site }
    }

    /// Records a package as installed, with these files.
    fn record(&self, name: &str, version: &str, files: &[&str]) {
        let rows = files.iter().map(|file| format!("{file},sha256={name},1\n"));
        self.project.write(
            &format!("{}/{name}-{version}.dist-info/RECORD", self.site),
            String::from_iter(rows),
        );
    }

    fn library(&self, file: &str, source: &str, flags: &[&str]) {
        let path = format!("{}/{file}", self.site);
        self.project.write(&path, "");
        self.project
            .compile(&path, source, &[&["-shared", "-fPIC"], flags].concat());
    }

    fn doctor(&self, more: &[&str]) -> Value {
        let arguments = [
            &["doctor", "--python", "env", "--no-load", "--format", "json"],
            more,
        ]
        .concat();
        self.project.knowngood(&arguments).json()
    }
}

fn findings(diagnosis: &Value) -> Vec<String> {
    let findings = diagnosis["findings"].as_array().unwrap().iter();
    findings
        .map(|it| {
            format!(
                "{} {}",
                it["subject"].as_str().unwrap(),
                it["cause"].as_str().unwrap()
            )
        })
        .collect()
}

#[test]
fn every_fault_is_found_in_one_round_with_one_command() {
    let env = Environment::new();
    env.library(
        "torch/lib/libc10.so",
        "void _ZN3c103newEv(void) {}",
        &["-Wl,-soname,libc10.so"],
    );
    env.record("torch", "2.8.0", &["torch/lib/libc10.so"]);
    let c10 = format!("{}/torch/lib/libc10.so", env.site);
    let extension = |name: &str, symbol: &str| {
        let file = format!("{name}/_C.so");
        env.library(
            &file,
            &format!("void {symbol}(void); void f(void) {{ {symbol}(); }}"),
            &["-Wl,--no-as-needed", &c10],
        );
        env.record(name, "1.0", &[&file]);
    };
    extension("fitting", "_ZN3c103newEv");
    assert_eq!(findings(&env.doctor(&[])), [""; 0]);
    assert_eq!(env.doctor(&[])["subjects"][1]["name"], "fitting");

    extension("stale", "_ZN3c103oldEv");
    env.library("onnxruntime/capi/core.so", "", &[]);
    env.record("onnxruntime", "1.22.0", &["onnxruntime/capi/core.so"]);
    env.record("onnxruntime_gpu", "1.22.0", &["onnxruntime/capi/core.so"]);
    let diagnosis = env.doctor(&["--gpu", "sm_86"]);
    assert_eq!(
        findings(&diagnosis),
        [
            "stale extension-mismatch",
            "onnxruntime-gpu dependency-conflict"
        ]
    );
    assert_eq!(
        diagnosis["findings"][0]["evidence"][0],
        "_C.so needs _ZN3c103oldEv"
    );
    let command = diagnosis["command"].as_str().unwrap();
    for part in [
        "pip install --no-build-isolation --no-cache-dir stale torch==2.8.0",
        "pip uninstall -y onnxruntime onnxruntime-gpu",
        "pip install torch==2.8.0 'onnxruntime-gpu[cuda,cudnn]==1.22.0'",
    ] {
        assert!(command.contains(part), "{command}");
    }

    let settings = env.project.read("env/pyvenv.cfg");
    env.project
        .write("env/pyvenv.cfg", settings + "uv = 0.9.0\n");
    let command = env.doctor(&[])["command"].to_string();
    assert!(
        command.contains("uv pip install --python ") && !command.contains("-m pip"),
        "{command}"
    );
}

#[test]
fn any_package_must_cover_the_card() {
    let env = Environment::new();
    env.library("kernels/ops.so", &fatbin::source_with(&[&["sm_80"]]), &[]);
    env.record("kernels", "1.0", &["kernels/ops.so"]);
    assert_eq!(findings(&env.doctor(&["--gpu", "sm_86"])), [""; 0]);
    assert_eq!(
        findings(&env.doctor(&["--gpu", "sm_75"])),
        ["kernels arch-unsupported"]
    );
}

#[test]
fn lost_files_and_exceeded_caps_are_faults() {
    let env = Environment::new();
    env.record("paddlepaddle_gpu", "2.6.1", &[]);
    env.record("numpy", "2.2.6", &[]);
    env.record(
        "nvidia_cublas_cu11",
        "11.11.3.6",
        &["nvidia/cublas/lib/libcublas.so.11"],
    );
    let diagnosis = env.doctor(&[]);
    assert_eq!(
        findings(&diagnosis),
        [
            "nvidia-cublas-cu11 library-missing",
            "paddlepaddle-gpu dependency-conflict"
        ]
    );
    let command = diagnosis["command"].as_str().unwrap();
    assert!(
        command.contains("--force-reinstall --no-deps nvidia-cublas-cu11==11.11.3.6")
            && command.contains("paddlepaddle-gpu==2.6.2"),
        "{command}"
    );
}

#[test]
fn library_that_is_cut_short_is_a_fault_and_a_stripped_one_is_not() {
    let env = Environment::new();
    env.library("torchvision/_C.so", "int nms;", &[]);
    env.project.write(
        &format!("{}/torchvision-0.28.0.dist-info/RECORD", env.site),
        "torchvision/_C.so,sha256=a,900000\n",
    );
    assert_eq!(findings(&env.doctor(&[])), [""; 0]);

    let path = env.project.path(&format!("{}/torchvision/_C.so", env.site));
    let whole = std::fs::read(&path).unwrap();
    for length in [0, whole.len() / 2, whole.len() - 100] {
        std::fs::write(&path, &whole[..length]).unwrap();
        let found = findings(&env.doctor(&[]));
        assert_eq!(found, ["torchvision library-missing"], "{length}");
    }
}
