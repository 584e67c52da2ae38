//! The paths and settings inside the container of a cell (one environment under test), which are
//! the same on Docker, Apptainer and Kubernetes.
//!
//! The container runs the probe: a copy of this program that starts the cell's checks. The probe
//! brings the C library of the machine that started it (the runner), so that it works in any image.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use super::job::{CellPaths, Job};
use crate::probe::{ProbeSpec, runner_libc};

// The NVIDIA Container Toolkit writes to /etc, /usr/bin and /usr/lib*, so no folder is mounted there.

/// The folder that holds the files of the cell's layers (its unpacked packages).
pub const ROOT: &str = "/opt/cell";
/// The folder that holds the probe and a copy of the runner's C library for it.
pub const PROBE_FOLDER: &str = "/opt/knowngood";
/// Where the folder of the matrix file appears.
pub const PROJECT_FOLDER: &str = "/project";
/// The folder in which the data folders of commands are mounted.
pub const DATA: &str = "/opt/data";
/// Where the driver caches the PTX that it has compiled.
pub const JIT_CACHE: &str = "/var/cache/cuda";
/// Where wrong libraries are mounted on purpose, to imitate a system-wide CUDA toolkit.
pub const SYSTEM_CUDA: &str = "/usr/local/cuda/lib64";
const HOME: &str = "/home/cell";
const WORK: &str = "/var/work";
const SCRATCH: &str = "/var/probe";
/// Where some container runtimes mount the driver without telling the loader.
pub const MOUNTED_DRIVER: &str = "/usr/local/nvidia/lib64";

/// The container's own name.
pub const HOST_NAME: &str = "cell";
/// The file in the probe's folder that is mounted at [`HOSTS`] where the engine writes none.
pub const HOSTS_FILE: &str = "hosts";
pub const HOSTS: &str = "/etc/hosts";

/// The folders that are empty and writable when a cell starts.
pub const TEMPORARY_FOLDERS: [&str; 4] = ["/tmp", HOME, WORK, SCRATCH];

/// The user and group id of `nobody`.
pub const NOBODY: u32 = 65534;

/// The variables that NVIDIA's software needs in a container.
pub const NVIDIA_VARIABLES: [(&str, &str); 3] = [
    // Otherwise the Container Toolkit refuses a CUDA image on a driver that the cell is meant to try.
    ("NVIDIA_DISABLE_REQUIRE", "true"),
    ("NVIDIA_DRIVER_CAPABILITIES", "compute,utility"),
    // Otherwise NCCL 2.24 to 2.26.2 needs the capability `SYS_NICE`.
    ("NCCL_CUMEM_HOST_ENABLE", "0"),
];

/// Returns the job's spec with the paths that it has in a container.
pub fn spec_for(job: &Job) -> ProbeSpec {
    let spec = job.spec_for(&CellPaths {
        root: ROOT.into(),
        work: WORK.into(),
        scratch: SCRATCH.into(),
        jit_cache: JIT_CACHE.into(),
        probe: Path::new(PROBE_FOLDER).join("knowngood"),
        home: Some(HOME.into()),
        host_driver: Some(MOUNTED_DRIVER.into()),
        data: Some(DATA.into()),
    });
    ProbeSpec {
        runner_libc: Some(Path::new(PROBE_FOLDER).join("libc")),
        ..spec
    }
}

/// Returns a cell's memory limit if the matrix sets none. It leaves a quarter to the machine.
pub fn default_memory_limit(machine_bytes: u64) -> u64 {
    machine_bytes / 4 * 3
}

/// Returns the argv that starts the probe, whatever C library the image has.
pub fn probe_argv() -> Vec<String> {
    let harness = Path::new(PROBE_FOLDER);
    runner_libc::launcher(&harness.join("libc"), "", &harness.join("knowngood"))
        .iter()
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect()
}

/// Writes `program`, the runner's C library and [`HOSTS_FILE`] into `folder`, which a container sees
/// as [`PROBE_FOLDER`].
pub fn write_probe_folder(program: &Path, folder: &Path) -> io::Result<()> {
    runner_libc::gather(&folder.join("libc"))?;
    fs::copy(program, folder.join("knowngood"))?;
    // Gloo and MPI look up the machine's own name, even to run on that machine alone.
    let hosts = format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n");
    fs::write(folder.join(HOSTS_FILE), hosts)?;
    for entry in walkdir::WalkDir::new(folder) {
        fs::set_permissions(entry?.path(), fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}
