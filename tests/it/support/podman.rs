//! Projects that run on the services of `.ci/podman`.

use std::path::PathBuf;

use super::Project;

/// The user that runs the rootless service.
const USER: u32 = 4242;

/// Returns the folder that holds the services' state.
pub fn folder() -> PathBuf {
    std::env::var_os("KNOWNGOOD_PODMAN")
        .expect(".ci/services has been sourced")
        .into()
}

/// Returns the URL of the socket of the `root` or the `rootless` service.
pub fn url(service: &str) -> String {
    format!("unix://{}/{service}/podman/podman.sock", folder().display())
}

/// Returns a project that runs on root's Podman.
pub fn as_root(matrix: &str) -> Project {
    Project::online(matrix, "docker").env("DOCKER_HOST", url("root"))
}

/// Returns a project that the rootless service's user runs, with the right to read the build and the stand-ins.
pub fn rootless(matrix: &str) -> Project {
    let project = Project::online(matrix, "docker").unprivileged(USER, &folder().join("cache"));
    let home = folder().join("rootless");
    project
        .env("DOCKER_HOST", url("rootless"))
        .env("HOME", home)
}
