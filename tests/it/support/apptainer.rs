//! Projects that run on the Apptainer which `.ci/setup` installs.

use std::path::PathBuf;

use super::Project;

/// The user who runs it, unless the tests are not run by root.
pub const NOBODY: u32 = 65534;

/// Returns the conda prefix that has Apptainer.
pub fn prefix() -> PathBuf {
    std::env::var_os("KNOWNGOOD_APPTAINER")
        .expect(".ci/setup has been sourced")
        .into()
}

/// Returns a `PATH` with Apptainer and the programs that it starts.
pub fn search_path() -> String {
    format!(
        "{}:{}/bin",
        std::env::var("PATH").unwrap(),
        prefix().display()
    )
}

/// Returns the cache of [`NOBODY`].
pub fn cache() -> PathBuf {
    prefix().with_file_name("nobody-cache")
}

/// Returns a project that a user who is not root runs on Apptainer.
pub fn project(matrix: &str) -> Project {
    let project = Project::online(matrix, "apptainer").env("PATH", search_path());
    if !nix::unistd::geteuid().is_root() {
        return project;
    }
    project.unprivileged(NOBODY, &cache()).env("HOME", cache())
}
