//! Writes the `apptainer exec` command that starts the probe (the copy of this program that runs a
//! cell's checks) with the files, variables and confinement that it has on Docker.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use tokio::process::Command;

use crate::environment::SYSTEM_STRAY_FOLDER;
use crate::host::wsl;
use crate::model::Error;
use crate::packages::Cache;
use crate::runtime::container_layout as layout;
use crate::runtime::hardware;
use crate::runtime::host_files::{create_jit_cache, this_program};
use crate::runtime::job::Job;
use crate::util::os;

/// The options that leave a container nothing of the host's but what is mounted on purpose.
const CONFINEMENT: [&str; 9] = [
    "--containall",
    "--no-privs",
    "--no-eval",
    // A site's settings would add its shared disks.
    "--no-mount",
    "home,tmp,cwd,hostfs,bind-paths",
    "--hostname",
    layout::HOST_NAME,
    "--pwd",
    layout::PROJECT_FOLDER,
];
/// The variables that Apptainer itself gets. Any `APPTAINER_*` could add to the container.
const PASSED_VARIABLES: [&str; 4] = ["PATH", "HOME", "TMPDIR", "APPTAINER_TMPDIR"];

/// What all containers of one run have in common.
pub struct ContainerTemplate {
    program: PathBuf,
    /// Holds the probe with the runner's C library, and the names of the driver's files.
    _scratch: TempDir,
    mounts: Vec<Mount>,
    /// What a container with a GPU has besides.
    driver_mounts: Vec<Mount>,
}

#[derive(Clone)]
struct Mount {
    source: PathBuf,
    target: PathBuf,
    is_writable: bool,
}

impl ContainerTemplate {
    pub fn new(program: PathBuf, cache: &Cache, working_folder: &Path) -> Result<Self, Error> {
        let project = fs::canonicalize(working_folder)
            .map_err(Error::while_trying("find the matrix's folder"))?;
        let scratch = cache
            .scratch()
            .map_err(Error::while_trying("write to the cache"))?;
        let harness = scratch.path().join("harness");
        layout::write_probe_folder(&this_program()?, &harness)
            .map_err(Error::while_trying("copy the probe"))?;
        let driver_mounts = driver_mounts(&scratch.path().join("driver"))
            .map_err(Error::while_trying("list the driver's files"))?;
        Ok(Self {
            program,
            _scratch: scratch,
            mounts: vec![
                Mount::read_only(harness.join(layout::HOSTS_FILE), layout::HOSTS),
                Mount::read_only(harness, layout::PROBE_FOLDER),
                Mount::read_only(project, layout::PROJECT_FOLDER),
                Mount::writable(create_jit_cache(cache, os::user_id())?, layout::JIT_CACHE),
            ],
            driver_mounts,
        })
    }

    /// Returns the command that starts the job's probe, without the probe's arguments. The job's
    /// temporary folders are made in the empty folder `scratch`.
    pub fn command_for(&self, job: &Job, image: &Path, scratch: &Path) -> Result<Command, Error> {
        let mut command = Command::new(&self.program);
        command.env_clear();
        for name in PASSED_VARIABLES {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command
            .args(["--silent", "--nocolor", "exec"])
            .args(CONFINEMENT);
        if !job.needs_network() {
            command.args(["--net", "--network", "none"]);
        }

        // `--nv` shows all of the machine's GPUs, so CUDA itself must hide the others.
        let uuids: Vec<&str> = job.gpus().map(|gpu| gpu.uuid.as_str()).collect();
        command.arg(if uuids.is_empty() { "--no-nv" } else { "--nv" });
        command.env("APPTAINERENV_CUDA_VISIBLE_DEVICES", uuids.join(","));
        for (name, value) in layout::NVIDIA_VARIABLES {
            command.env(format!("APPTAINERENV_{name}"), value);
        }

        for mount in self.mounts_for(job, scratch)? {
            let option = mount
                .to_option()
                .map_err(Error::while_trying("describe a mount"))?;
            command.arg("--mount").arg(option);
        }
        command.arg(image).args(layout::probe_argv());
        Ok(command)
    }

    fn mounts_for(&self, job: &Job, scratch: &Path) -> Result<Vec<Mount>, Error> {
        let root = job.root.local_path()?;
        let mut mounts = self.mounts.clone();
        for (number, target) in layout::TEMPORARY_FOLDERS.into_iter().enumerate() {
            let folder = scratch.join(number.to_string());
            fs::create_dir(&folder).map_err(Error::while_trying("write to the cache"))?;
            mounts.push(Mount::writable(folder, target));
        }
        mounts.push(Mount::read_only(root, layout::ROOT));
        for (name, folder) in job.data_folders() {
            mounts.push(Mount::read_only(folder, Path::new(layout::DATA).join(name)));
        }
        if job.has_system_stray {
            mounts.push(Mount::read_only(
                root.join(SYSTEM_STRAY_FOLDER),
                layout::SYSTEM_CUDA,
            ));
        }
        if job.gpu.is_some() {
            mounts.extend(self.driver_mounts.iter().cloned());
        }
        Ok(mounts)
    }
}

/// Returns the mounts that give a container the driver which this run found, under its real names.
///
/// `--nv` brings only a driver that `ldconfig` lists, hides its release, and puts it beside the
/// host's OpenGL libraries, which may need a newer glibc than the image has.
fn driver_mounts(folder: &Path) -> io::Result<Vec<Mount>> {
    let Some(driver) = hardware::driver_library() else {
        return Ok(Vec::new());
    };
    fs::create_dir(folder)?;
    let mut mounts = vec![Mount::read_only(folder, layout::MOUNTED_DRIVER)];
    for file in hardware::driver_files(&driver) {
        // A dangling link is of no use to any program.
        let Ok(real) = fs::canonicalize(&file) else {
            continue;
        };
        let (Some(name), Some(real_name)) = (file.file_name(), real.file_name()) else {
            continue;
        };
        if !folder.join(real_name).exists() {
            fs::write(folder.join(real_name), "")?;
            let target = Path::new(layout::MOUNTED_DRIVER).join(real_name);
            mounts.push(Mount::read_only(&real, target));
        }
        if !folder.join(name).exists() {
            os::alias(Path::new(real_name), &folder.join(name))?;
        }
    }
    if wsl::is_in_use() {
        mounts.push(Mount::writable(wsl::DEVICE, wsl::DEVICE));
        mounts.push(Mount::read_only(wsl::FOLDER, wsl::FOLDER));
    }
    Ok(mounts)
}

impl Mount {
    fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
            is_writable: false,
        }
    }

    fn writable(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            is_writable: true,
            ..Self::read_only(source, target)
        }
    }

    /// Returns the value of `--mount`, which Apptainer reads as a line of CSV.
    fn to_option(&self) -> io::Result<OsString> {
        use std::os::unix::ffi::{OsStrExt, OsStringExt};

        let field = |key: &str, path: &Path| [key.as_bytes(), path.as_os_str().as_bytes()].concat();
        let mut fields = vec![
            b"type=bind".to_vec(),
            field("src=", &self.source),
            field("dst=", &self.target),
        ];
        if !self.is_writable {
            fields.push(b"ro".to_vec());
        }
        let mut line = Vec::new();
        csv::Writer::from_writer(&mut line).write_record(fields)?;
        line.pop();
        Ok(OsString::from_vec(line))
    }
}
