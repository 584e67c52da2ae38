//! Where Windows looks for a DLL that is asked for by its bare name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::system;

/// The order for a program's imports, for those of its DLLs, and for a plain `LoadLibrary`.
pub fn standard_order(program: &Path, path: &OsStr) -> Vec<PathBuf> {
    let working_folder = std::env::current_dir().ok();
    let own = program.parent().map(Path::to_owned);
    own.into_iter().chain(system_folders()).chain(working_folder).chain(folders_of(path)).collect()
}

/// Those that come before `PATH` for every program.
pub fn system_folders() -> Vec<PathBuf> {
    let windows = system::windows_folder().into_iter();
    windows.flat_map(|windows| [windows.join("System32"), windows.join("System"), windows]).collect()
}

pub fn folders_of(path: &OsStr) -> Vec<PathBuf> {
    std::env::split_paths(path).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

/// Such a name stands for a part of Windows, and is no file.
pub fn is_api_set(name: &str) -> bool {
    ["api-ms-", "ext-ms-"].iter().any(|start| name.to_ascii_lowercase().starts_with(start))
}

pub fn is_of_windows(file: &Path) -> bool {
    let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
    system::windows_folder().is_some_and(|windows| lower(file).starts_with(lower(&windows)))
}
