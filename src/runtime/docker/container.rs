//! Describes the container of a cell (one environment under test) to Docker or Podman: its user,
//! mounts, limits and GPUs.
//!
//! The container runs the probe, a copy of this program that starts the cell's checks. The runner
//! is the machine that the run was started on.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
};
use nix::unistd::{getegid, geteuid};
use tempfile::TempDir;

use super::engine::EngineInfo;
use super::leftovers::RUN_LABEL;
use crate::environment::SYSTEM_STRAY_FOLDER;
use crate::host::slurm::Allocation;
use crate::host::{devices, processes, wsl};
use crate::model::Error;
use crate::packages::Cache;
use crate::runtime::container_layout::{self as layout, NOBODY, PROJECT_FOLDER};
use crate::runtime::host_files::{create_jit_cache, this_program};
use crate::runtime::job::Job;
use crate::util::files;

/// The label that holds the cell's id.
const CELL_LABEL: &str = "knowngood.cell";
/// What the NVIDIA Container Toolkit takes in place of a GPU's UUID.
const ALL_GPUS: &str = "all";
/// The mode bits that let any user list and enter a folder.
const OPEN_TO_OTHERS: u32 = 0o005;

/// What all containers of one run have in common.
pub struct ContainerTemplate {
    /// Holds the probe and the runner's C library, which every container mounts.
    _scratch: TempDir,
    mounts: Vec<Mount>,
    /// The `/etc/hosts` of a container without a network.
    hosts: Mount,
    /// The container's user, as `UID:GID`.
    user: String,
    /// The run's folder in the cache, which is the value of [`RUN_LABEL`].
    run_folder: String,
    engine: EngineInfo,
    /// The Slurm job's memory and processors. The engine starts containers outside of that job.
    allocated_bytes: Option<u64>,
    processors: Option<String>,
}

impl ContainerTemplate {
    pub fn new(cache: &Cache, working_folder: &Path, engine: &EngineInfo) -> Result<Self, Error> {
        let folder = fs::canonicalize(working_folder)
            .map_err(Error::while_trying("find the matrix's folder"))?;
        let metadata =
            fs::metadata(&folder).map_err(Error::while_trying("read the matrix's folder"))?;
        let (uid, gid) = choose_user(&metadata);

        let scratch = cache
            .scratch()
            .map_err(Error::while_trying("write to the cache"))?;
        let harness = scratch.path().join("harness");
        layout::write_probe_folder(&this_program()?, &harness)
            .map_err(Error::while_trying("copy the probe"))?;

        let mut mounts = vec![
            read_only_mount(&harness, layout::PROBE_FOLDER),
            Mount {
                read_only: Some(false),
                ..read_only_mount(&create_jit_cache(cache, uid)?, layout::JIT_CACHE)
            },
        ];
        if uid == NOBODY && metadata.mode() & OPEN_TO_OTHERS != OPEN_TO_OTHERS {
            let entries = mount_each_entry(&folder, &scratch.path().join("project"))
                .map_err(Error::while_trying("read the matrix's folder"))?;
            mounts.extend(entries);
        } else {
            mounts.push(read_only_mount(&folder, PROJECT_FOLDER));
        }

        // Rootless Docker maps the runner's user to root, and has no way to keep its id.
        let user = if engine.is_rootless && !engine.is_podman {
            "0:0".into()
        } else {
            format!("{uid}:{gid}")
        };
        let allocation = Allocation::current();
        // Without root, an engine usually may not choose processors.
        let is_bound = allocation.is_some() && !engine.is_rootless;
        Ok(Self {
            allocated_bytes: allocation.and_then(|allocation| allocation.memory_bytes),
            processors: is_bound.then(processes::allowed_processors).flatten(),
            _scratch: scratch,
            mounts,
            hosts: read_only_mount(&harness.join(layout::HOSTS_FILE), layout::HOSTS),
            user,
            run_folder: cache.staging.path().to_string_lossy().into_owned(),
            engine: engine.clone(),
        })
    }

    /// Returns the container that runs the job's probe.
    pub fn container_for(&self, job: &Job) -> Result<ContainerCreateBody, Error> {
        let mut container = self.unnamed_container(job, job.root.local_path()?);
        container
            .labels
            .get_or_insert_default()
            .insert(CELL_LABEL.into(), job.name.clone());
        Ok(container)
    }

    /// Returns a container like the job's, with the folder `root` in place of the cell's files.
    pub fn unnamed_container(&self, job: &Job, root: &Path) -> ContainerCreateBody {
        let mut uuids: Vec<String> = job.gpus().map(|gpu| gpu.uuid.clone()).collect();
        let mut variables = Vec::new();
        // Under WSL a container gets all GPUs or none, so CUDA itself must hide the others.
        if wsl::is_in_use() && !uuids.is_empty() {
            variables.push(format!("CUDA_VISIBLE_DEVICES={}", uuids.join(",")));
            uuids = vec![ALL_GPUS.into()];
        }
        variables.extend(self.toolkit_variables(&uuids));
        ContainerCreateBody {
            image: job.image.clone(),
            entrypoint: Some(layout::probe_argv()),
            cmd: Some(vec!["probe".into(), "supervise".into()]),
            user: Some(self.user.clone()),
            hostname: Some(layout::HOST_NAME.into()),
            // Docker then skips its own set-up of the network, which is a third of a container's
            // start. The loopback device still comes up.
            network_disabled: Some(!job.needs_network()),
            working_dir: Some(PROJECT_FOLDER.into()),
            env: Some(variables),
            labels: Some(HashMap::from([(RUN_LABEL.into(), self.run_folder.clone())])),
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            // When the run closes the probe's input, or dies, the probe ends. The engine then
            // removes the container.
            open_stdin: Some(true),
            stdin_once: Some(true),
            attach_stdin: Some(true),
            host_config: Some(self.host_config(job, root, &uuids)),
            ..ContainerCreateBody::default()
        }
    }

    /// Returns the variables for the NVIDIA Container Toolkit, as `NAME=value`.
    fn toolkit_variables(&self, uuids: &[String]) -> Vec<String> {
        // A CUDA image asks for every GPU. Under Podman the GPUs come through CDI, and NVIDIA's
        // hook must add none.
        let visible = if uuids.is_empty() || self.engine.is_podman {
            "void".into()
        } else {
            uuids.join(",")
        };
        let mut variables = vec![format!("NVIDIA_VISIBLE_DEVICES={visible}")];
        variables.extend(layout::NVIDIA_VARIABLES.map(|(name, value)| format!("{name}={value}")));
        variables
    }

    fn host_config(&self, job: &Job, root: &Path, uuids: &[String]) -> HostConfig {
        // Podman joins the fields of a mount with commas and splits them again, so a path with a
        // comma must be given in the older form, as a bind.
        let (binds, mounts): (Vec<_>, Vec<_>) = self
            .mounts_for(job, root)
            .into_iter()
            .partition(|mount| self.engine.is_podman && as_bind(mount).contains(','));
        // Docker's default options would forbid running what a workload builds.
        let tmpfs =
            layout::TEMPORARY_FOLDERS.map(|folder| (folder.into(), "rw,exec,mode=1777".into()));
        let mut security_options = vec!["no-new-privileges".into()];
        if self.engine.has_selinux {
            // SELinux lets a container read only files that were relabelled for it, and the
            // user's files must not be changed.
            security_options.push("label=disable".into());
        }
        let memory = self.memory_limit(job);

        let mut config = HostConfig {
            auto_remove: Some(true),
            mounts: Some(mounts),
            binds: Some(binds.iter().map(as_bind).collect()),
            userns_mode: self.engine.userns_mode(),
            tmpfs: Some(tmpfs.into()),
            readonly_rootfs: Some(true),
            network_mode: (!job.needs_network()).then(|| "none".into()),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(security_options),
            memory,
            memory_swap: memory,
            // Data loaders need far more than Docker's 64 MB.
            shm_size: memory.map(|bytes| bytes / 2),
            pids_limit: Some(job.limits.processes.into()),
            cpuset_cpus: self.processors.clone(),
            log_config: Some(HostConfigLogConfig {
                typ: Some("none".into()),
                config: None,
            }),
            ..HostConfig::default()
        };
        if !uuids.is_empty() {
            self.add_gpus(&mut config, uuids);
        }
        config
    }

    fn add_gpus(&self, config: &mut HostConfig, uuids: &[String]) {
        config.device_requests = Some(vec![self.engine.gpu_request(uuids)]);
        // NVIDIA's hooks write to the root, and crun before 1.26 would have made it read-only by
        // then.
        config.readonly_rootfs = Some(self.engine.uses_runc);

        let groups = devices::required_groups();
        if groups.is_empty() {
            return;
        }
        if self.engine.is_rootless {
            // The host's groups have no id in the container, so the process must keep its own.
            let keep_groups = ("run.oci.keep_original_groups".into(), "1".into());
            config.annotations = Some(HashMap::from([keep_groups]));
        } else {
            config.group_add = Some(groups.iter().map(u32::to_string).collect());
        }
    }

    fn mounts_for(&self, job: &Job, root: &Path) -> Vec<Mount> {
        let mut mounts = self.mounts.clone();
        mounts.push(read_only_mount(root, layout::ROOT));
        if !job.needs_network() {
            mounts.push(self.hosts.clone());
        }
        for (name, folder) in job.data_folders() {
            mounts.push(read_only_mount(folder, &format!("{}/{name}", layout::DATA)));
        }
        // These are wrong libraries that imitate a system-wide CUDA toolkit.
        if job.has_system_stray {
            let stray = root.join(SYSTEM_STRAY_FOLDER);
            mounts.push(read_only_mount(&stray, layout::SYSTEM_CUDA));
        }
        mounts
    }

    /// Returns the job's memory limit in bytes, raised to what its commands have asked for.
    fn memory_limit(&self, job: &Job) -> Option<i64> {
        let default = self.engine.memory_bytes.map(layout::default_memory_limit);
        let limit = job.limits.memory_bytes.or(default)?;
        let limit = limit.max(job.needed_memory_bytes.unwrap_or(0));
        i64::try_from(limit.min(self.allocated_bytes.unwrap_or(u64::MAX))).ok()
    }
}

/// Returns the user and group that cells run as, which is never root. It is the runner's user,
/// or else the owner of the matrix's folder, or else `nobody`.
fn choose_user(matrix_folder: &Metadata) -> (u32, u32) {
    if !geteuid().is_root() {
        (geteuid().as_raw(), getegid().as_raw())
    } else if matrix_folder.uid() != 0 {
        (matrix_folder.uid(), matrix_folder.gid())
    } else {
        (NOBODY, NOBODY)
    }
}

fn read_only_mount(source: &Path, target: &str) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into_owned()),
        target: Some(target.to_owned()),
        read_only: Some(true),
        ..Mount::default()
    }
}

/// Writes a mount as `docker run --volume` takes it.
fn as_bind(mount: &Mount) -> String {
    let source = mount.source.as_deref().unwrap_or_default();
    let target = mount.target.as_deref().unwrap_or_default();
    let is_read_only = mount.read_only == Some(true);
    let mode = if is_read_only { "ro" } else { "rw" };
    format!("{source}:{target}:{mode}")
}

/// Returns mounts that let `nobody` read a folder which only root may enter, such as `mktemp -d`
/// creates. A world-readable folder at `stand_in` takes its place, and each entry of `folder` is
/// mounted inside that.
fn mount_each_entry(folder: &Path, stand_in: &Path) -> io::Result<Vec<Mount>> {
    files::create_folder(stand_in, 0o755)?;
    let mut mounts = vec![read_only_mount(stand_in, PROJECT_FOLDER)];
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let file_type = entry.file_type()?;
        let mount_point = stand_in.join(entry.file_name());
        if file_type.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, mount_point)?;
            continue;
        }
        if file_type.is_dir() {
            fs::create_dir(mount_point)?;
        } else {
            fs::write(mount_point, "")?;
        }
        let target = format!("{PROJECT_FOLDER}/{}", entry.file_name().display());
        mounts.push(read_only_mount(&entry.path(), &target));
    }
    Ok(mounts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Gpu, v};

    fn container_for(job: &Job) -> ContainerCreateBody {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(&folder.path().join("cache")).unwrap();
        let template = ContainerTemplate::new(&cache, folder.path(), &EngineInfo::default());
        template.unwrap().container_for(job).unwrap()
    }

    #[test]
    fn container_requests_exactly_the_leased_gpus() {
        let gpu = |uuid: &str| Gpu {
            name: String::new(),
            capability: v("9.0"),
            uuid: uuid.into(),
        };
        let container = container_for(&Job {
            gpu: Some(gpu("GPU-1")),
            more_gpus: vec![gpu("GPU-3")],
            ..Job::default()
        });
        assert_eq!(
            json!(container.host_config.unwrap().device_requests),
            json!([{ "Driver": "nvidia", "DeviceIDs": ["GPU-1", "GPU-3"], "Capabilities": [["gpu"]] }])
        );
    }

    #[test]
    fn container_without_a_gpu_sees_none() {
        let container = container_for(&Job::default());
        let variables = container.env.unwrap();
        assert!(variables.contains(&"NVIDIA_VISIBLE_DEVICES=void".into()));
        assert_eq!(container.host_config.unwrap().device_requests, None);
    }
}
