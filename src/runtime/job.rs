//! A job: one cell (an environment under test) as a backend gets it to run. This file also gives
//! the job's checks the absolute paths and environment variables that they have on every backend.
//!
//! The checks are listed in a [`ProbeSpec`], for the probe: the copy of this program that starts
//! them inside the cell.

use std::path::{Path, PathBuf};

use super::staging::CellRoot;
use crate::model::{Gpu, Limits};
use crate::probe::{Action, BYTECODE_FOLDER, ProbeSpec};
use crate::util::{digest, os};

/// The only variables of this process that are passed on to a cell.
const INHERITED_VARIABLES: [&str; 2] = ["CI", "TZ"];

/// The value of `CUDA_VISIBLE_DEVICES` that hides every GPU. Windows takes an empty variable for
/// one that is not set.
pub const NO_DEVICES: &str = if cfg!(windows) { "-1" } else { "" };

/// The largest JIT cache that the driver allows.
const JIT_CACHE_BYTES: u64 = 4 << 30;

/// One run of the probe: its checks, files, image and GPUs.
#[derive(Default)]
pub struct Job {
    /// The cell's id, for labels.
    pub name: String,
    /// The checks. The paths in it are relative to `root`, unless they are absolute.
    pub spec: ProbeSpec,
    pub root: CellRoot,
    /// Whether `root` has a folder that a container must show as `/usr/local/cuda/lib64`.
    pub has_system_stray: bool,
    /// The id that the executor's `prepare_image` returned.
    pub image: Option<String>,
    pub gpu: Option<Gpu>,
    /// Further GPUs, for commands that asked for several. Other steps do not see them.
    pub more_gpus: Vec<Gpu>,
    pub limits: Limits,
    /// The most memory that one of its commands asked for. It overrides a lower limit.
    pub needed_memory_bytes: Option<u64>,
    /// The digest of everything that the cell is made from.
    pub inputs: Option<String>,
}

/// The paths of a cell's folders and programs, as the cell sees them.
pub struct CellPaths {
    pub root: PathBuf,
    /// The folder that set-up steps build in.
    pub work: PathBuf,
    /// The probe's own temporary folder.
    pub scratch: PathBuf,
    pub jit_cache: PathBuf,
    pub probe: PathBuf,
    /// `None` if the cell runs in the user's own environment, with the user's home.
    pub home: Option<PathBuf>,
    /// The folder of the machine's driver, if the loader must be told of it.
    pub host_driver: Option<PathBuf>,
    /// The folder in which data folders are mounted. `None` if the cell sees them where they are.
    pub data: Option<PathBuf>,
}

impl Job {
    /// Returns all of its GPUs, the main one first.
    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpu.iter().chain(&self.more_gpus)
    }

    /// Whether one of its commands asked for the network. They share one, so all then have it.
    #[cfg(unix)]
    pub fn needs_network(&self) -> bool {
        self.spec.resources().any(|resources| resources.network)
    }

    /// Returns the data folders of its commands, by the name under which each is mounted.
    #[cfg(unix)]
    pub fn data_folders(&self) -> std::collections::BTreeMap<String, &Path> {
        let resources = self.spec.resources();
        let folders = resources.flat_map(|resources| resources.data.values());
        folders
            .map(|folder| (mount_name(folder), folder.as_path()))
            .collect()
    }

    /// Returns the spec to send to the probe, with absolute paths and the cell's variables.
    pub fn spec_for(&self, paths: &CellPaths) -> ProbeSpec {
        let mut spec = self.spec.clone();
        let mut variables = self.default_variables(paths);
        if has_setup_step(&spec) {
            search_work_folder(&mut spec, &mut variables, &paths.work);
        }
        // The matrix's variables come later, and so override these.
        spec.env.splice(0..0, variables);

        make_paths_absolute(&mut spec, paths);
        if let Some(mounts) = &paths.data {
            for folder in spec.data_folders_mut() {
                *folder = mounts.join(mount_name(folder));
            }
        }
        if self.gpu.is_some() {
            spec.library_path.extend(paths.host_driver.clone());
        }
        ProbeSpec {
            probe: paths.probe.clone(),
            scratch: paths.scratch.clone(),
            gpu: self.gpu.is_some(),
            most_processes: Some(self.limits.processes),
            ..spec
        }
    }

    /// Returns the variables that a cell has unless the matrix sets them.
    fn default_variables(&self, paths: &CellPaths) -> Vec<(String, String)> {
        let mut variables = vec![
            ("KNOWNGOOD_CELL", path_text(&paths.root)),
            ("KNOWNGOOD_WORK", path_text(&paths.work)),
            ("CUDA_CACHE_PATH", path_text(&paths.jit_cache)),
            ("CUDA_CACHE_MAXSIZE", JIT_CACHE_BYTES.to_string()),
            ("PYTHONUNBUFFERED", "1".into()),
        ];
        if let Some(home) = &paths.home {
            variables.extend([
                ("HOME", path_text(home)),
                // torch fails for a user id that has no name.
                ("USER", "cell".into()),
                ("LANG", "C.UTF-8".into()),
                // Installed packages are read-only, and later checks should not compile their
                // modules again.
                ("PYTHONPYCACHEPREFIX", path_text(&home.join(".pycache"))),
            ]);
            if self.gpu.is_none() {
                // Old frameworks raise an error on a driver without a device, unless they are
                // told that there is none.
                variables.push(("CUDA_VISIBLE_DEVICES", NO_DEVICES.into()));
            }
            for name in INHERITED_VARIABLES {
                if let Ok(value) = std::env::var(name) {
                    variables.push((name, value));
                }
            }
        }
        // A step sees only the main GPU, unless it has asked for several.
        if let Some(gpu) = &self.gpu
            && !self.more_gpus.is_empty()
        {
            variables.push(("CUDA_VISIBLE_DEVICES", gpu.uuid.clone()));
        }
        variables
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }
}

fn mount_name(folder: &Path) -> String {
    digest::of_bytes(path_text(folder))[..16].to_owned()
}

fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn has_setup_step(spec: &ProbeSpec) -> bool {
    spec.steps
        .iter()
        .any(|step| matches!(step.action, Action::Command { is_setup: true, .. }))
}

/// Lets later commands find the programs, libraries and modules that a set-up step builds.
fn search_work_folder(spec: &mut ProbeSpec, defaults: &mut Vec<(String, String)>, work: &Path) {
    spec.program_path.push(work.join("bin"));
    spec.library_path.push(work.join("lib"));

    let modules = path_text(&work.join("python"));
    let set_by_matrix = spec
        .env
        .iter_mut()
        .rfind(|(name, _)| os::is_same_variable(name, "PYTHONPATH"));
    match set_by_matrix {
        Some((_, value)) => *value = [value.as_str(), &modules].join(os::PATH_SEPARATOR),
        None => defaults.push(("PYTHONPATH".into(), modules)),
    }
}

/// Puts the cell's root before each relative path. It also tells a canary (a check of the machine
/// itself) which folders it must be able to read and write.
fn make_paths_absolute(spec: &mut ProbeSpec, paths: &CellPaths) {
    let search_paths = (spec.program_path.iter_mut())
        .chain(&mut spec.library_path)
        .chain(&mut spec.native_library_path);
    let variable_paths = spec.places.iter_mut().map(|(_, path)| path);
    for path in search_paths.chain(variable_paths) {
        *path = paths.root.join(&path).components().collect();
    }

    if let Some(folder) = &mut spec.bytecode {
        *folder = paths.jit_cache.join(BYTECODE_FOLDER).join(&folder);
    }

    // An earlier job, which had another root, may have found these.
    for library in spec.libraries.values_mut() {
        *library = library.replace("$KNOWNGOOD_CELL", &path_text(&paths.root));
    }
    spec.known_digests = std::mem::take(&mut spec.known_digests)
        .into_iter()
        .map(|(path, sha256)| (paths.root.join(path), sha256))
        .collect();

    for step in &mut spec.steps {
        if let Action::Canary { readable, writable } = &mut step.action {
            for path in readable.iter_mut() {
                *path = paths.root.join(&path);
            }
            readable.push(".".into());
            writable.extend([paths.work.clone(), paths.jit_cache.clone()]);
            writable.extend(paths.home.clone());
        }
    }
}
