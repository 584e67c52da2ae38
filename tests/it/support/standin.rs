//! Builds the stand-in CUDA libraries of `tests/fixtures/standin/`, whose README lists their settings.
//! Each function returns a folder for the library path, built once and never to be written to.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::process::succeed;

/// The model that the stand-in driver reports.
pub const GPU_NAME: &str = "Stand-in GPU (not a real device)";

/// The C files of cuDNN's front library.
pub const CUDNN_SOURCES: [&str; 5] = [
    "cudnn_front.c",
    "cudnn_pool.c",
    "cudnn_batchnorm.c",
    "cudnn_softmax.c",
    "cudnn_conv.c",
];

/// Returns the UUID of the stand-in's device at `index`.
pub fn uuid(index: usize) -> String {
    format!("GPU-00000000-0000-0000-0000-{:012x}", index + 1)
}

/// The C source of a program that uses a GPU and prints how many it sees. It must be linked with a driver.
pub const COUNT_GPUS: &str = r#"
    #include <stdio.h>
    #include <unistd.h>
    int cuInit(int), cuDeviceGetCount(int *), cuDevicePrimaryCtxRetain(void **, int);
    int main(void) {
        int count;
        void *context;
        cuInit(0);
        cuDeviceGetCount(&count);
        cuDevicePrimaryCtxRetain(&context, 0);
        usleep(500000);
        printf("%d GPUs\n", count);
    }"#;

/// A stack whose parts fit each other.
pub struct Stack {
    pub driver: PathBuf,
    pub cuda: PathBuf,
    pub cudnn: PathBuf,
}

impl Stack {
    /// Returns driver 580.65.06, CUDA 13.0.96 and cuDNN 9.14.0.
    pub fn current() -> Self {
        Self {
            driver: driver("580.65.06", "13.0"),
            cuda: cuda("13.0.96"),
            cudnn: cudnn("9.14.0", "13.0"),
        }
    }

    /// Returns a value for `LD_LIBRARY_PATH`.
    pub fn library_path(&self) -> String {
        format!(
            "{}:{}:{}",
            self.driver.display(),
            self.cuda.display(),
            self.cudnn.display()
        )
    }
}

/// Builds `libcuda.so.1` and `libnvidia-ml.so.1` of a driver release that supports CUDA up to `cuda`.
pub fn driver(release: &str, cuda: &str) -> PathBuf {
    driver_with_gpus(release, cuda, 1)
}

/// Returns a driver with several GPUs, for tests in which not every process gets `STANDIN_GPUS`.
pub fn driver_with_gpus(release: &str, cuda: &str, gpus: usize) -> PathBuf {
    driver_with(release, cuda, gpus, "GPU", 90)
}

/// Returns a driver for CUDA 13.0 with one GPU named `Stand-in MODEL (not a real device)`.
/// It is an sm_70, which CUDA 10.2 knows, so that the cells of `conda_mirror` need no warm-up.
pub fn driver_with_model(release: &str, model: &str) -> PathBuf {
    driver_with(release, "13.0", 1, model, 70)
}

/// Returns a driver with this many GPUs of one model and compute capability.
pub fn driver_with(
    release: &str,
    cuda: &str,
    gpus: usize,
    model: &str,
    capability: u32,
) -> PathBuf {
    built(
        &format!("driver-{release}-{cuda}-{gpus}-{model}"),
        |folder| {
            let defines = [
                cuda_number(cuda),
                format!("-DGPUS={gpus}"),
                format!("-DMODEL=\"{model}\""),
                format!("-DCAPABILITY={capability}"),
            ];
            library(folder, "cuda", "1", release, &["driver.c"], &defines);
            library(folder, "nvidia-ml", "1", release, &["nvml.c"], &[]);
        },
    )
}

/// Builds the runtime, cuBLAS, cuBLASLt and NVRTC of a release such as 13.0.96.
pub fn cuda(release: &str) -> PathBuf {
    built(&format!("cuda-{release}"), |folder| {
        let major = numbers(release)[0].to_string();
        for name in ["cudart", "cublas", "nvrtc"] {
            library(
                folder,
                name,
                &major,
                release,
                &[&format!("{name}.c")],
                &[cuda_number(release)],
            );
        }
        library(
            folder,
            "cublasLt",
            &major,
            release,
            &["cublas.c"],
            &[cuda_number(release)],
        );
    })
}

/// Builds the front library and the parts of a cuDNN release from 7.0.0 on, for `cuda`.
pub fn cudnn(release: &str, cuda: &str) -> PathBuf {
    built(&format!("cudnn-{release}-{cuda}"), |folder| {
        let [major, minor, patch] = numbers(release)[..] else {
            panic!("{release} is not MAJOR.MINOR.PATCH")
        };
        let number = major * if major < 9 { 1000 } else { 10000 } + minor * 100 + patch;
        let version = format!("-DCUDNN_NUMBER={number}");
        let parts: &[&str] = match major {
            ..=7 => &[],
            8 => &[
                "ops_infer",
                "ops_train",
                "cnn_infer",
                "cnn_train",
                "adv_infer",
                "adv_train",
            ],
            _ => &[
                "graph",
                "ops",
                "cnn",
                "adv",
                "heuristic",
                "engines_precompiled",
                "engines_runtime_compiled",
            ],
        };
        let major = major.to_string();
        library(
            folder,
            "cudnn",
            &major,
            release,
            &CUDNN_SOURCES,
            &[version.clone(), cuda_number(cuda)],
        );
        for part in parts {
            let defines = [version.clone(), format!("-DPART=\"{part}\"")];
            library(
                folder,
                &format!("cudnn_{part}"),
                &major,
                release,
                &["cudnn_part.c"],
                &defines,
            );
        }
    })
}

/// Returns the folder of the stand-ins' C files.
pub fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/standin")
}

fn numbers(version: &str) -> Vec<u32> {
    version
        .split('.')
        .map(|part| part.parse().expect("a version"))
        .collect()
}

/// Returns the compiler flag that sets CUDA's version, such as `-DCUDA_NUMBER=13000`.
fn cuda_number(version: &str) -> String {
    let parts = numbers(version);
    format!("-DCUDA_NUMBER={}", parts[0] * 1000 + parts[1] * 10)
}

/// Compiles `lib<name>.so.<release>`, and links its soname to it.
fn library(
    folder: &Path,
    name: &str,
    soname: &str,
    release: &str,
    files: &[&str],
    defines: &[String],
) {
    let soname = format!("lib{name}.so.{soname}");
    let file = format!("lib{name}.so.{release}");
    succeed(
        Command::new(std::env::var_os("CC").unwrap_or("cc".into()))
            .args(["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-o"])
            .arg(folder.join(&file))
            .arg(format!(
                "-Wl,-soname,{soname},--build-id,-Bsymbolic,--enable-new-dtags,-rpath,$ORIGIN"
            ))
            .args(defines)
            .args(files.iter().map(|file| sources().join(file)))
            .args(["-lm", "-ldl"]),
    );
    symlink(file, folder.join(soname)).unwrap();
}

/// The folder of the built libraries, whose name changes with their sources and with this file.
static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut digest = DefaultHasher::new();
    include_str!("standin.rs").hash(&mut digest);
    for file in walkdir::WalkDir::new(sources())
        .min_depth(1)
        .sort_by_file_name()
    {
        fs::read(file.unwrap().path()).unwrap().hash(&mut digest);
    }
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("standin-{:016x}", digest.finish()))
});

/// Returns the folder `name`, and builds it first if it is missing.
/// Test processes may race to build it, and the first one wins.
fn built(name: &str, build: impl FnOnce(&Path)) -> PathBuf {
    static BUILDING: Mutex<()> = Mutex::new(());
    let folder = ROOT.join(name);
    if folder.exists() {
        return folder;
    }

    let _one_at_a_time = BUILDING.lock();
    if !folder.exists() {
        let draft = ROOT.join(format!("{name}.{}", std::process::id()));
        let _ = fs::remove_dir_all(&draft);
        fs::create_dir_all(&draft).unwrap();
        build(&draft);
        if fs::rename(&draft, &folder).is_err() {
            fs::remove_dir_all(&draft).unwrap();
        }
    }
    folder
}
