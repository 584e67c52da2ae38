//! Windows's loader.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, io};

pub use libloading::os::windows::Library as Handle;

use crate::host::{dll_imports, dll_search};

/// Puts the folders of libraries that are given by path on `PATH`, as frameworks do for those of a wheel:
/// cuDNN and NVRTC ask for their parts by bare name, and Windows does not look beside them.
pub fn prepare<'a>(libraries: impl Iterator<Item = &'a String>) {
    let path = dll_search::folders_of(&env::var_os("PATH").unwrap_or_default());
    let searched = [dll_search::system_folders(), path.clone()].concat();
    let folders = libraries.map(Path::new).filter(|file| file.is_absolute()).filter_map(Path::parent);
    let new = folders.map(Path::to_owned).filter(|folder| !searched.contains(folder));
    if let Ok(joined) = env::join_paths(new.chain(path)) {
        // SAFETY: always sound on Windows.
        unsafe { env::set_var("PATH", joined) };
    }
}

/// Windows has the same words for a DLL and for any that it needs, so the imports are followed to name the one.
pub(super) fn complaint(name: &str, error: &libloading::Error) -> String {
    let words = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    let order = |program: io::Result<PathBuf>| {
        dll_search::standard_order(&program.unwrap_or_default(), &env::var_os("PATH").unwrap_or_default())
    };
    let folders = order(env::current_exe());
    match folders.iter().map(|folder| folder.join(name)).find(|file| file.is_file()) {
        None => format!("{name}: it is in no folder that is searched"),
        Some(file) => dll_imports::unmet(&file, &[], &folders)
            .first()
            .map_or_else(|| format!("{}: {words}", file.display()), ToString::to_string),
    }
}

/// The order is the same for every library of a process.
pub fn open_as(_opener: &str, name: &str) -> Result<(), String> {
    super::open(name).map(drop)
}

/// A DLL has one name, and the copy that is loaded answers to it.
pub fn would_load_a_new_file(_: &str) -> bool {
    false
}
