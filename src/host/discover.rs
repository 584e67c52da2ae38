//! Finds the CUDA libraries that are installed on this machine or in a Python environment, and the
//! signs of an NVIDIA GPU. Nothing is loaded.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

pub use super::loader::search_path::library_path;
use super::loader::{dll_search, search_path};
use super::python::Python;
use super::{binary, devices, elf, wsl};
use crate::model::{
    Component, ExpectedFile, ExpectedLibraries, Library, LibraryName, Platform, Version,
};

/// For each library that was found, the file that the loader would take.
pub type InstalledLibraries = BTreeMap<Library, PathBuf>;

/// Where NVIDIA's installers and container images put libraries on Linux.
const USUAL_FOLDERS: [&str; 2] = ["/usr/local/cuda/lib64", "/usr/local/nvidia/lib64"];

/// Finds the machine's libraries: in the loader's order, and then where NVIDIA's installers put
/// them.
pub fn on_machine() -> InstalledLibraries {
    let mut files = Vec::new();
    if cfg!(windows) {
        files.extend(libraries_in_all(dll_search::system_folders()));
        files.extend(libraries_in_all(library_path()));
        if let Some(toolkit) = env::var_os("CUDA_PATH") {
            files.extend(libraries_in_all(library_folders(Path::new(&toolkit))));
        }
    } else {
        files.extend(libraries_in_all(library_path()));
        files.extend(
            search_path::cache_entries()
                .into_iter()
                .map(|entry| entry.1),
        );
        files.extend(libraries_in_all(USUAL_FOLDERS.map(PathBuf::from)));
    }
    let copies = first_copies(files);
    tracing::debug!("found on this machine: {copies:?}");
    copies
}

/// Finds the libraries of a Python environment, which come from NVIDIA's wheels or from conda.
pub fn in_environment(python: &Python) -> InstalledLibraries {
    let copies = first_copies(libraries_in_all(environment_folders(python)));
    tracing::debug!("found in {}: {copies:?}", python.prefix.display());
    copies
}

/// Returns the folders in which a Python environment keeps NVIDIA's libraries.
pub fn environment_folders(python: &Python) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for site in &python.search_path {
        roots.extend(files_in(&site.join("nvidia")));
    }
    if python.prefix.join("conda-meta").is_dir() {
        roots.push(python.prefix.clone());
    }
    roots
        .iter()
        .flat_map(|root| library_folders(root))
        .collect()
}

/// Returns the folders in which toolkits, drivers and the active conda environment may keep
/// libraries that the loader does not search.
pub fn toolkit_folders() -> Vec<PathBuf> {
    let roots = ["CUDA_HOME", "CUDA_PATH", "CUDNN_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(env::var_os)
        .filter(|root| !root.is_empty())
        .map(PathBuf::from)
        .collect();
    match env::var_os("ProgramFiles") {
        Some(programs) if cfg!(windows) => windows_toolkit_folders(roots, Path::new(&programs)),
        _ => linux_toolkit_folders(roots),
    }
}

fn linux_toolkit_folders(mut roots: Vec<PathBuf>) -> Vec<PathBuf> {
    for parent in ["/usr/local", "/opt"] {
        let is_toolkit = |name: &str| name.to_lowercase().starts_with("cud");
        roots.extend(files_named(Path::new(parent), is_toolkit));
    }

    let mut folders = Vec::from(USUAL_FOLDERS.map(PathBuf::from));
    folders.push(Path::new(wsl::FOLDER).join("lib"));
    for root in roots {
        folders.extend([root.join("lib64"), root.join("compat")]);
        folders.extend(library_folders(&root));
    }
    folders
}

fn windows_toolkit_folders(mut roots: Vec<PathBuf>, program_files: &Path) -> Vec<PathBuf> {
    for product in [r"NVIDIA GPU Computing Toolkit\CUDA", r"NVIDIA\CUDNN"] {
        roots.extend(files_in(&program_files.join(product)));
    }

    let mut folders = Vec::new();
    for folder in roots.iter().flat_map(|root| library_folders(root)) {
        // cuDNN 9's installer makes a subfolder for each CUDA release.
        for subfolder in files_in(&folder) {
            if subfolder.is_dir() {
                folders.extend([subfolder.join("x64"), subfolder]);
            }
        }
        folders.push(folder);
    }
    folders
}

/// Returns the folders in which a wheel, a conda environment or a toolkit keeps its libraries.
fn library_folders(root: &Path) -> Vec<PathBuf> {
    if !cfg!(windows) {
        return vec![root.join("lib")];
    }
    vec![
        root.join("bin"),
        root.join(r"bin\x64"),
        root.join("bin").join(Platform::HOST.arch.name()),
        root.join(r"Library\bin"),
        root.join(r"Library\bin\x64"),
    ]
}

/// Returns the `PATH` for a cell (a test environment) that brings its own CUDA libraries. Windows
/// also finds DLLs through `PATH`, so there the folders that hold other copies are left out.
pub fn path_without_libraries() -> Option<OsString> {
    let path = env::var_os("PATH")?;
    if !cfg!(windows) {
        return Some(path);
    }
    let mut folders = search_path::split(&path);
    folders.retain(|folder| {
        dll_search::is_in_windows_folder(folder) || libraries_in(folder).is_empty()
    });
    env::join_paths(folders).ok()
}

/// Returns the release that a library's file name, or a DLL's file version, spells out.
pub fn release_of(name: &LibraryName, file: &Path) -> Option<Version> {
    match name.release() {
        Some(release) => Some(release.clone()),
        None => name.release_in(&binary::file_version(file)?),
    }
}

/// Returns the names of the cuDNN sub-libraries, such as `ops` for `libcudnn_ops.so.9`, that lie
/// beside cuDNN's main library and have the same major version.
pub fn cudnn_parts_beside(main_file: &Path) -> Vec<String> {
    let major = |path: &Path| Some(library_name(path)?.suffix?.major());
    libraries_in(main_file.parent().unwrap_or(main_file))
        .into_iter()
        .filter(|file| major(file) == major(main_file))
        .filter_map(|file| Some(library_name(&file)?.cudnn_part()?.to_owned()))
        .collect()
}

/// Returns the libraries that pip recorded when it installed the component (such as cuDNN or NCCL)
/// whose main library is `main_file`. Their digests reveal a file that has been replaced since.
pub fn recorded_libraries(python: &Python, main_file: &Path) -> ExpectedLibraries {
    let file_name = main_file.file_name().unwrap_or_default().to_string_lossy();
    let Some(component) = Component::all().find(|component| component.owns_file(&file_name)) else {
        return ExpectedLibraries::default();
    };

    let mut files = Vec::new();
    for site in &python.search_path {
        if !main_file.starts_with(site) {
            continue;
        }
        if let Some(wheel) = &component.wheel {
            // `nvidia-cudnn-cu{cuda}` is installed as `nvidia_cudnn_cu12`.
            let stem = wheel.split("-cu{cuda}").next().unwrap_or(wheel);
            for record in wheel_records(site, &stem.replace('-', "_")) {
                let lines = record.text.lines();
                files
                    .extend(lines.filter_map(|line| recorded_file(line, site, &record, component)));
            }
        }
    }
    ExpectedLibraries { files }
}

/// Reads one line of a wheel's record. Returns `None` unless it lists a CUDA library.
fn recorded_file(
    line: &str,
    site: &Path,
    record: &WheelRecord,
    component: Component,
) -> Option<ExpectedFile> {
    let (path, rest) = line.split_once(",sha256=")?;
    let sha256 = URL_SAFE_NO_PAD.decode(rest.split(',').next()?).ok()?;
    let path = site.join(path).to_string_lossy().into_owned();
    Some(ExpectedFile {
        key: LibraryName::parse(&path)?.key,
        path,
        sha256: hex::encode(sha256),
        release: record.version.clone(),
        axis: component.key.clone(),
    })
}

/// The `RECORD` file of an installed wheel.
pub(super) struct WheelRecord {
    pub version: Option<Version>,
    /// One line for each file: `PATH,sha256=DIGEST,SIZE`.
    pub text: String,
}

/// Returns the records of the wheels in a site-packages folder whose names start with `prefix`.
pub(super) fn wheel_records(site: &Path, prefix: &str) -> Vec<WheelRecord> {
    let mut records = Vec::new();
    for folder in files_named(site, |name| name.starts_with(prefix)) {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if let Some((_, version)) = name.split_once('-')
            && let Ok(text) = fs::read_to_string(folder.join("RECORD"))
        {
            let version = Version::leading(version);
            records.push(WheelRecord { version, text });
        }
    }
    records
}

/// Returns the version of the kernel's NVIDIA module if one is loaded, or under WSL that of
/// Windows's driver.
pub fn kernel_driver() -> Option<Version> {
    match fs::read_to_string("/proc/driver/nvidia/version") {
        Ok(banner) => parse_kernel_driver(&banner),
        Err(_) => wsl::driver(),
    }
}

fn parse_kernel_driver(banner: &str) -> Option<Version> {
    let words = banner.lines().next()?.split_whitespace();
    words
        .filter_map(|word| word.parse::<Version>().ok())
        .find(|version| version.precision() > 1)
}

/// Whether this process sees a device such as `/dev/nvidia0`, even one that the driver cannot use.
pub fn has_device_node() -> bool {
    !devices::of_gpus().is_empty() || wsl::has_nvidia_driver()
}

/// Whether an NVIDIA display or 3D controller is on the PCI bus, with or without a driver.
pub fn has_nvidia_card() -> bool {
    const NVIDIA_VENDOR: &str = "0x10de";
    const DISPLAY_CLASS: &str = "0x03";

    let devices = files_in(Path::new("/sys/bus/pci/devices"));
    devices.iter().any(|device| {
        let read = |attribute| fs::read_to_string(device.join(attribute)).unwrap_or_default();
        read("vendor").starts_with(NVIDIA_VENDOR) && read("class").starts_with(DISPLAY_CLASS)
    })
}

/// Parses a file's name. Returns `None` unless it is that of a CUDA library.
pub fn library_name(path: &Path) -> Option<LibraryName> {
    LibraryName::parse(&path.to_string_lossy())
}

/// Lists a folder, with CUDA libraries first and newest first. An unreadable folder counts as
/// empty.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    files_named(folder, |_| true)
}

/// Lists the CUDA libraries in a folder, newest first.
pub fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    files_named(folder, |name| LibraryName::parse(name).is_some())
}

fn libraries_in_all(folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    folders
        .into_iter()
        .flat_map(|folder| libraries_in(&folder))
        .collect()
}

fn files_named(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut files: Vec<PathBuf> = entries
        .flatten()
        .filter(|entry| is_wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    files.sort_by_cached_key(|file| {
        let version = library_name(file).and_then(|name| name.suffix);
        (Reverse(version), file.clone())
    });
    files
}

/// Picks the first of `files` for each library that is named after its soname. A damaged file is
/// picked too, so that the later attempt to load it reports the damage.
fn first_copies(files: Vec<PathBuf>) -> InstalledLibraries {
    let mut copies = InstalledLibraries::new();
    // Signs of a broken installation: a dangling link, or sub-libraries without their main library.
    let mut broken = InstalledLibraries::new();
    for file in files {
        let Some(name) = loadable_name(&file) else {
            continue;
        };
        if let Some(library) = Library::from_key(&name.key) {
            if !file.exists() {
                broken.entry(library).or_insert(file);
            } else if elf::soname(&file).is_none_or(|soname| file.ends_with(soname)) {
                copies.entry(library).or_insert(file);
            }
        } else if LibraryName::is_cudnn(&name.key)
            && let Some(suffix) = name.suffix
        {
            let main_name = Platform::HOST.library_file(Library::CUDNN.key(), suffix.major());
            let main_file = file.with_file_name(main_name);
            broken.entry(Library::CUDNN).or_insert(main_file);
        }
    }

    // A broken installation matters only where there is no other copy. A machine whose driver
    // link dangles simply has no driver.
    for (library, file) in broken {
        if library != Library::Driver {
            copies.entry(library).or_insert(file);
        }
    }
    copies
}

/// Parses the name of a CUDA library, if programs on this system could load that file at run time.
fn loadable_name(file: &Path) -> Option<LibraryName> {
    let name = library_name(file)?;
    let is_dll = file
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("dll"));
    let is_stub = file
        .parent()
        .is_some_and(|folder| folder.ends_with("stubs"));

    // A toolkit's stubs and unversioned names serve only the linker.
    let is_for_linker = is_stub || (name.suffix.is_none() && !is_dll);
    // A folder that WSL or Wine shares holds the other system's files too.
    let is_for_other_system = is_dll != cfg!(windows);
    if is_for_linker || is_for_other_system || elf::is_32_bit(file) {
        return None;
    }
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn reads_the_version_of_the_closed_and_the_open_kernel_module() {
        let closed = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.54.03  Tue Jun  6 22:20:39 UTC 2023\nGCC 12.2.0";
        let open = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.26  Release Build";
        assert_eq!(parse_kernel_driver(closed), Some(v("535.54.03")));
        assert_eq!(parse_kernel_driver(open), Some(v("570.26")));
    }

    #[test]
    fn finds_the_newest_major_of_every_component_that_is_an_axis() {
        for library in Component::axes().map(Library::Component) {
            let folder = tempfile::tempdir().unwrap();
            let file = |major| {
                let name = Platform::HOST.library_file(library.key(), major);
                folder.path().join(name)
            };
            for major in [9, 10] {
                fs::write(file(major), "").unwrap();
            }
            let copies = first_copies(libraries_in(folder.path()));
            assert_eq!(copies, InstalledLibraries::from([(library, file(10))]));
        }
    }
}
