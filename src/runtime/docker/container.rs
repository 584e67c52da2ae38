//! What a cell's container may see and do.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bollard::models::{
    ContainerCreateBody, DeviceRequest, HostConfig, HostConfigLogConfig, Mount, MountType,
};
use nix::unistd::{getegid, geteuid};
use tempfile::TempDir;

use crate::files;
use crate::layers::Cache;
use crate::model::Obstacle;
use crate::probe::{Spec, runner_libc};
use crate::runtime::job::View;
use crate::runtime::{Job, jit_cache, own_program};

// NVIDIA's toolkit writes to /etc, /usr/bin and /usr/lib*, so nothing is mounted over those.
const ROOT: &str = "/opt/cell";
const HARNESS: &str = "/opt/knowngood";
const WORKING_FOLDER: &str = "/project";
const JIT_CACHE: &str = "/var/cache/cuda";
const HOME: &str = "/home/cell";
const WORK: &str = "/var/work";
const SCRATCH: &str = "/var/probe";
const SYSTEM_CUDA: &str = "/usr/local/cuda/lib64";
/// Where some hosts' runtimes put the driver, without telling the loader.
const MOUNTED_DRIVER: &str = "/usr/local/nvidia/lib64";
const NOBODY: u32 = 65534;

/// What the containers of one run have in common.
pub struct Template {
    /// Holds the probe and the runner's C library.
    _scratch: TempDir,
    mounts: Vec<Mount>,
    user: String,
    run: String,
    default_memory_bytes: Option<u64>,
}

impl Template {
    pub fn new(
        cache: &Cache,
        working_folder: &Path,
        engine_memory_bytes: Option<u64>,
    ) -> Result<Self, Obstacle> {
        let folder =
            fs::canonicalize(working_folder).map_err(Obstacle::while_trying("find the matrix's folder"))?;
        let owner = fs::metadata(&folder).map_err(Obstacle::while_trying("read the matrix's folder"))?;
        // Never root: the runner's user, else the folder's owner, else nobody.
        let users = [(geteuid().as_raw(), getegid().as_raw()), (owner.uid(), owner.gid())];
        let (user, group) = users.into_iter().find(|(user, _)| *user != 0).unwrap_or((NOBODY, NOBODY));
        let scratch = cache.scratch().map_err(Obstacle::while_trying("write to the cache"))?;
        let harness = scratch.path().join("harness");
        gather_harness(&own_program()?, &harness).map_err(Obstacle::while_trying("copy the probe"))?;

        let mut mounts = vec![
            bind(&harness, HARNESS),
            Mount { read_only: Some(false), ..bind(&jit_cache(cache, user)?, JIT_CACHE) },
        ];
        if user == NOBODY && owner.mode() & 0o005 != 0o005 {
            let view = scratch.path().join("project");
            mounts.extend(
                entry_by_entry(&folder, &view).map_err(Obstacle::while_trying("read the matrix's folder"))?,
            );
        } else {
            mounts.push(bind(&folder, WORKING_FOLDER));
        }
        let default_memory_bytes = engine_memory_bytes.map(|bytes| bytes / 4 * 3);
        let run = cache.staging.path().to_string_lossy().into_owned();
        Ok(Self { _scratch: scratch, run, mounts, user: format!("{user}:{group}"), default_memory_bytes })
    }

    pub fn spec(&self, job: &Job) -> Spec {
        let spec = job.spec_for(&View {
            root: ROOT.into(),
            work: WORK.into(),
            scratch: SCRATCH.into(),
            jit_cache: JIT_CACHE.into(),
            probe: Path::new(HARNESS).join("knowngood"),
            home: Some(HOME.into()),
            host_driver: Some(MOUNTED_DRIVER.into()),
        });
        Spec { runner_libc: Some(Path::new(HARNESS).join("libc")), ..spec }
    }

    pub fn container(&self, job: &Job) -> ContainerCreateBody {
        let harness = Path::new(HARNESS);
        let launcher = runner_libc::launcher(&harness.join("libc"), "", &harness.join("knowngood"));
        let limit = job.limits.memory_bytes.or(self.default_memory_bytes);
        let memory =
            limit.and_then(|bytes| i64::try_from(bytes.max(job.needed_memory_bytes.unwrap_or(0))).ok());
        let uuids: Vec<String> = job.gpu.iter().chain(&job.more_gpus).map(|gpu| gpu.uuid.clone()).collect();
        let own_mounts = [bind(&job.root, ROOT)]
            .into_iter()
            .chain(job.system_stray.iter().map(|stray| bind(stray, SYSTEM_CUDA)));
        let gpu_request = job.gpu.as_ref().map(|_| DeviceRequest {
            driver: Some("nvidia".into()),
            device_ids: Some(uuids.clone()),
            capabilities: Some(vec![vec!["gpu".into()]]),
            ..DeviceRequest::default()
        });
        // A CUDA image asks for every GPU, and refuses a driver that the cell is meant to try.
        let visible = format!(
            "NVIDIA_VISIBLE_DEVICES={}",
            if uuids.is_empty() { "void".into() } else { uuids.join(",") }
        );
        ContainerCreateBody {
            image: job.image.clone(),
            entrypoint: Some(launcher.iter().map(|word| word.to_string_lossy().into_owned()).collect()),
            cmd: Some(vec!["probe".into(), "supervise".into()]),
            user: Some(self.user.clone()),
            hostname: Some("cell".into()),
            working_dir: Some(WORKING_FOLDER.into()),
            env: Some(vec![
                visible,
                "NVIDIA_DISABLE_REQUIRE=true".into(),
                "NVIDIA_DRIVER_CAPABILITIES=compute,utility".into(),
            ]),
            labels: Some(HashMap::from([
                ("knowngood.cell".into(), job.name.clone()),
                (super::leftovers::LABEL.into(), self.run.clone()),
            ])),
            healthcheck: Some(bollard::models::HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            // The probe ends when the run's end of its input closes, and the engine then removes the container.
            open_stdin: Some(true),
            stdin_once: Some(true),
            attach_stdin: Some(true),
            host_config: Some(HostConfig {
                auto_remove: Some(true),
                mounts: Some(self.mounts.iter().cloned().chain(own_mounts).collect()),
                // Docker's default forbids running what a workload builds.
                tmpfs: Some(
                    ["/tmp", HOME, WORK, SCRATCH]
                        .map(|folder| (folder.into(), "rw,exec,mode=1777".into()))
                        .into(),
                ),
                readonly_rootfs: Some(true),
                network_mode: Some("none".into()),
                cap_drop: Some(vec!["ALL".into()]),
                security_opt: Some(vec!["no-new-privileges".into()]),
                memory,
                memory_swap: memory,
                // Data loaders need far more than Docker's 64 MB.
                shm_size: memory.map(|bytes| bytes / 2),
                pids_limit: Some(job.limits.processes.into()),
                device_requests: gpu_request.map(|request| vec![request]),
                log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
                ..HostConfig::default()
            }),
            ..ContainerCreateBody::default()
        }
    }
}

fn bind(source: &Path, target: &str) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into_owned()),
        target: Some(target.to_owned()),
        read_only: Some(true),
        ..Mount::default()
    }
}

fn gather_harness(program: &Path, folder: &Path) -> io::Result<()> {
    runner_libc::gather(&folder.join("libc"))?;
    fs::copy(program, folder.join("knowngood"))?;
    for entry in walkdir::WalkDir::new(folder) {
        fs::set_permissions(entry?.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    }
    Ok(())
}

/// Shows a folder that only root may enter, as `mktemp -d` makes them. Its entries keep their own modes.
fn entry_by_entry(folder: &Path, view: &Path) -> io::Result<Vec<Mount>> {
    files::create_folder(view, 0o755)?;
    let mut mounts = vec![bind(view, WORKING_FOLDER)];
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (kind, place): (_, PathBuf) = (entry.file_type()?, view.join(entry.file_name()));
        if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, place)?;
            continue;
        }
        if kind.is_dir() { fs::create_dir(place) } else { fs::write(place, "") }?;
        mounts.push(bind(&entry.path(), &format!("{WORKING_FOLDER}/{}", entry.file_name().display())));
    }
    Ok(mounts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Gpu, v};

    #[test]
    fn a_container_asks_for_exactly_its_leased_gpus() {
        let folder = tempfile::tempdir().unwrap();
        let template =
            Template::new(&Cache::open(&folder.path().join("cache")).unwrap(), folder.path(), None).unwrap();
        let gpu = |uuid: &str| Gpu { name: String::new(), capability: v("9.0"), uuid: uuid.into() };
        let leased = template.container(&Job {
            gpu: Some(gpu("GPU-1")),
            more_gpus: vec![gpu("GPU-3")],
            ..Job::default()
        });
        assert_eq!(
            serde_json::to_value(leased.host_config.unwrap().device_requests).unwrap(),
            serde_json::json!([{ "Driver": "nvidia", "DeviceIDs": ["GPU-1", "GPU-3"], "Capabilities": [["gpu"]] }])
        );
        let without = template.container(&Job::default());
        assert!(without.env.unwrap().contains(&"NVIDIA_VISIBLE_DEVICES=void".into()));
        assert_eq!(without.host_config.unwrap().device_requests, None);
    }
}
