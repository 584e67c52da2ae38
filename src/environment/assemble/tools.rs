//! Installs the compilers and other tools that a user's commands ask for into the `tools/` folder
//! of a cell (one environment under test). With the cell's headers and libraries added, that folder
//! looks like a CUDA toolkit to build systems.

use super::libraries::LIBRARY_FOLDER;
use crate::environment::assembled::Environment;
use crate::environment::layers::CellLayers;
use crate::environment::spec::{EnvironmentSpec, Purpose};
use crate::model::{Axis, Platform};
use crate::packages::{Tree, TreeEntry};

/// Adds the cell's tools, if it has any. `layers` are its unpacked packages.
pub fn add(
    environment: &mut Environment,
    spec: &EnvironmentSpec,
    layers: &CellLayers,
    platform: Platform,
) {
    let tools = layers.get(Purpose::Tools);
    if tools.is_empty() {
        return;
    }
    for layer in tools {
        layer.install_conda_package(&mut environment.tree, "tools/");
    }
    environment.program_path.push("tools/bin".into());
    add_headers(&mut environment.tree, layers, platform);

    let mut folders = environment.library_path.iter();
    if spec.is_as_installed || folders.any(|folder| folder == LIBRARY_FOLDER) {
        environment.tree.insert(
            "tools/lib64".into(),
            TreeEntry::Link(format!("../{LIBRARY_FOLDER}")),
        );
        environment
            .path_variables
            .push(("LIBRARY_PATH".into(), LIBRARY_FOLDER.into()));
    }
    if spec.has_nvcc {
        for variable in ["CUDA_HOME", "CUDA_PATH"] {
            environment
                .path_variables
                .push((variable.into(), "tools".into()));
        }
    }
}

/// Adds the headers of the very libraries that the cell loads.
fn add_headers(tree: &mut Tree, layers: &CellLayers, platform: Platform) {
    // This is where conda-forge's nvcc looks.
    let nvcc_headers = format!("tools/targets/{}/include/", platform.arch.cuda_target());
    for layer in Axis::libraries().flat_map(|axis| layers.for_axis(axis)) {
        for (path, entry) in layer.entries() {
            if let Some(header) = header_name(path) {
                tree.entries
                    .entry(format!("{nvcc_headers}{header}"))
                    .or_insert(entry);
            }
        }
    }

    // Build systems look in `$CUDA_HOME/include`.
    let mut copies = Vec::new();
    for (path, entry) in &tree.entries {
        if let Some(header) = path.strip_prefix(&nvcc_headers) {
            copies.push((format!("tools/include/{header}"), entry.clone()));
        }
    }
    tree.entries.extend(copies);
}

/// Returns a header's path inside its package's `include` folder, or `None` for any other file.
fn header_name(path: &str) -> Option<&str> {
    let inside = path
        .strip_prefix("include/")
        .or(path.split_once("/include/").map(|(_, inside)| inside))?;
    (!inside.ends_with(".py")).then_some(inside)
}
