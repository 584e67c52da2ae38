//! Writes the pip, conda and library-path commands that several of `doctor`'s fixes share.

use std::path::Path;

use crate::cure;
use crate::host::python::Python;
use crate::model::Platform;
use crate::util::os::LIBRARY_PATH;
use crate::util::shell::{Shell, quote};

/// Returns pip's or uv's `install` with these arguments, for this Python or else the system's.
pub fn pip_install(python: Option<&Python>, arguments: &str) -> String {
    match python {
        Some(python) => cure::installer_of(python).install(arguments),
        None if Platform::HOST.is_windows() => format!("py -m pip install {arguments}"),
        None => format!("python3 -m pip install {arguments}"),
    }
}

/// Returns the command that installs packages from conda-forge into a new folder.
pub fn conda_create(folder: &Path, packages: &str) -> String {
    format!(
        "conda create -y -p {} -c conda-forge {packages}",
        quote(folder)
    )
}

/// Returns the command that puts a folder first on the library path, even if that is unset.
pub fn prepend_to_library_path(folder: &Path) -> String {
    if Platform::HOST.is_windows() {
        return Shell::current().prepend(LIBRARY_PATH, &folder.to_string_lossy());
    }
    let folder = quote(folder);
    format!("export {LIBRARY_PATH}={folder}\"${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}\"")
}
