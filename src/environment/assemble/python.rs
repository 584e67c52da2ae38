//! Adds Python and the wheels to the files of a cell (one combination of versions under test).
//!
//! A framework prefers the NVIDIA libraries in site-packages to those on the library path. So the
//! copies there, of CUDA and of components such as cuDNN, are replaced by the versions under test.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::libraries::is_nvidia_library;
use super::modules::WheelModules;
use crate::environment::assembled::Environment;
use crate::environment::layers::CellLayers;
use crate::environment::library_folder::{LibraryFolder, stem};
use crate::environment::spec::{EnvironmentSpec, InstalledFramework, Purpose};
use crate::model::{Axis, Component, LibraryName, Version};
use crate::packages::{Layer, TreeEntry, is_shared_library, wheel_install};
use crate::util::text;

const PREFIX: &str = "python";
const PROGRAM_FOLDERS: &[&str] = if cfg!(windows) {
    &["python", "python/Library/bin", "python/Scripts"]
} else {
    &["python/bin"]
};
const IMPORT_RECORDER: &str = include_str!("record_imports.py");
const WHEEL_BUILDER: &str = include_str!("build_wheel.py");
const OLDEST_PYTHON_FOR_RECORDER: [u32; 2] = [3, 6];

/// Adds the cell's Python, if it has one. `libraries` are the files on the cell's library path.
pub fn add(
    environment: &mut Environment,
    spec: &EnvironmentSpec,
    layers: &CellLayers,
    libraries: &LibraryFolder,
) -> io::Result<()> {
    let python_layers = layers.for_axis(Axis::Python);
    if python_layers.is_empty() {
        return Ok(());
    }
    for layer in python_layers {
        layer.install_conda_package(&mut environment.tree, &format!("{PREFIX}/"));
    }
    environment
        .program_path
        .extend(PROGRAM_FOLDERS.iter().map(|folder| (*folder).into()));

    let python = spec.python_series();
    let mut site = SitePackages {
        path: wheel_install::site_packages(PREFIX, &python),
        python,
        environment,
    };
    let wheels = layers.get(Purpose::Wheels);
    for wheel in wheels {
        site.install(wheel)?;
    }

    let mut watched_modules = BTreeSet::new();
    let mut preferred_modules = BTreeSet::new();
    // The user's own wheels come after those from an index.
    for (number, wheel) in wheels.iter().enumerate() {
        let modules = WheelModules::new(wheel);
        if number < spec.wheels.packages.len() && !spec.package_axes.contains(&modules.project) {
            continue;
        }
        watched_modules.extend(modules.top_level());
        if spec.built_projects.contains(&modules.project) {
            preferred_modules.extend(modules.top_level());
        }
        let imports = modules.to_import();
        // The framework's wheel is imported by the framework's own check.
        if !imports.is_empty() && !spec.is_framework_project(&modules.project) {
            site.environment.own_wheels.push((modules.project, imports));
        }
    }
    if let Some(framework) = &spec.framework {
        watched_modules.extend(framework.module.clone());
        site.install_nvidia_wheels(spec, layers, libraries)?;
        if !spec.is_as_installed {
            site.replace_carried_components(spec, framework, layers, libraries);
        }
    }
    site.add_import_recorder(&watched_modules, &preferred_modules);
    if let Some(sources) = layers.get(Purpose::Sources).first() {
        site.add_sources(sources);
    }
    Ok(())
}

/// The site-packages folder of an environment that is being assembled.
struct SitePackages<'a> {
    environment: &'a mut Environment,
    path: String,
    python: Version,
}

impl SitePackages<'_> {
    fn install(&mut self, wheel: &Layer) -> io::Result<()> {
        wheel_install::install(&mut self.environment.tree, PREFIX, &self.python, wheel)
    }

    /// Installs the wheels of the cell's CUDA and components. Frameworks have their folders on
    /// their RPATH, and take headers and compilers from them.
    fn install_nvidia_wheels(
        &mut self,
        spec: &EnvironmentSpec,
        layers: &CellLayers,
        libraries: &LibraryFolder,
    ) -> io::Result<()> {
        for (purpose, set) in spec.package_sets() {
            if !matches!(purpose, Purpose::Axis(Axis::Cuda | Axis::Component(_))) {
                continue;
            }
            for (package, layer) in set.packages.iter().zip(layers.get(purpose)) {
                if !package.is_wheel() {
                    continue;
                }
                self.install(layer)?;
                if spec.is_as_installed {
                    self.record_digests(layer);
                } else {
                    // The cell may have had a library replaced or removed on purpose (a stray), and
                    // the copies in site-packages must match.
                    self.replace_libraries(layer, is_nvidia_library, libraries);
                }
            }
        }
        if cfg!(windows) && !spec.is_as_installed {
            self.replace_same_named_files(libraries);
        }
        Ok(())
    }

    /// Saves the checks from hashing the libraries of an installed wheel.
    fn record_digests(&mut self, wheel: &Layer) {
        for (path, file) in &wheel.manifest.files {
            if is_shared_library(path) {
                let installed = format!("{}/{path}", self.path);
                self.environment
                    .known_digests
                    .insert(installed, file.sha256.clone());
            }
        }
    }

    /// Replaces the copies of components that the framework's wheel or the user's own wheels carry.
    fn replace_carried_components(
        &mut self,
        spec: &EnvironmentSpec,
        framework: &InstalledFramework,
        layers: &CellLayers,
        libraries: &LibraryFolder,
    ) {
        let (from_index, own_wheels) = layers
            .get(Purpose::Wheels)
            .split_at(spec.wheels.packages.len());
        let carriers: Vec<&Arc<Layer>> = spec
            .wheels
            .packages
            .iter()
            .zip(from_index)
            .filter(|(package, _)| package.name == framework.project)
            .map(|(_, layer)| layer)
            .chain(own_wheels)
            .collect();

        for (&component, _) in spec.components.iter().filter(|(_, set)| !set.is_empty()) {
            let files = libraries.filtered(|name| component.owns_file(name));
            let mut folders = Vec::new();
            for wheel in &carriers {
                folders.extend(self.replace_libraries(
                    wheel,
                    |name| component.owns_file(name),
                    &files,
                ));
            }
            if component == Component::CUDNN {
                folders.extend(framework.cudnn_folder.clone());
            }
            // Each folder gets all of the files, since another release may consist of other
            // libraries.
            for folder in folders {
                self.environment
                    .add_libraries(&format!("{}/{folder}", self.path), &files);
            }
        }
    }

    /// Replaces each library of an installed wheel that `is_wanted` accepts by its counterpart in
    /// `libraries`, or removes it if there is none. Returns the folders that held such a library.
    fn replace_libraries(
        &mut self,
        wheel: &Layer,
        is_wanted: impl Fn(&str) -> bool,
        libraries: &LibraryFolder,
    ) -> Vec<String> {
        let mut stems_by_folder: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for path in wheel.manifest.files.keys() {
            let Some((folder, name)) = path.rsplit_once('/') else {
                continue;
            };
            if is_shared_library(path) && is_wanted(name) && !is_private_copy(name) {
                self.environment
                    .tree
                    .entries
                    .remove(&format!("{}/{path}", self.path));
                stems_by_folder
                    .entry(folder)
                    .or_default()
                    .insert(stem(name));
            }
        }
        for (folder, stems) in &stems_by_folder {
            let replacements = libraries.filtered(|name| stems.contains(stem(name)));
            self.environment
                .add_libraries(&format!("{}/{folder}", self.path), &replacements);
        }
        stems_by_folder.into_keys().map(str::to_owned).collect()
    }

    /// Replaces every file in site-packages that has the name of one of `libraries`. Wheels for
    /// Windows need this, because they bundle CUDA under NVIDIA's own file names. Wheels for Linux
    /// depend on NVIDIA's wheels, or rename their copies.
    fn replace_same_named_files(&mut self, libraries: &LibraryFolder) {
        for (path, entry) in &mut self.environment.tree.entries {
            if path.starts_with(&self.path)
                && let Some(file) = libraries.files.get(text::file_name(path))
            {
                *entry = TreeEntry::File(file.source.clone());
                self.environment
                    .known_digests
                    .insert(path.clone(), file.sha256.clone());
            }
        }
    }

    /// Adds a project's sources, and the module that builds them.
    fn add_sources(&mut self, sources: &Layer) {
        let tree = &mut self.environment.tree;
        for (name, entry) in sources.entries() {
            tree.insert(format!("sources/{name}"), entry);
        }
        let builder = TreeEntry::Generated(WHEEL_BUILDER.into());
        tree.insert(format!("{}/knowngood_build.py", self.path), builder);
    }

    /// Makes every Python process of the cell report where it imported these modules from, and
    /// take the `preferred` ones from site-packages even where their sources come first.
    fn add_import_recorder(&mut self, modules: &BTreeSet<String>, preferred: &BTreeSet<String>) {
        if self.python < Version::new(&OLDEST_PYTHON_FOR_RECORDER) {
            return;
        }
        let start = format!(
            "import knowngood_imports; knowngood_imports.start({}, {})\n",
            serde_json::json!(modules),
            serde_json::json!(preferred)
        );
        for (name, content) in [
            ("knowngood_imports.pth", start.as_str()),
            ("knowngood_imports.py", IMPORT_RECORDER),
        ] {
            self.environment.tree.insert(
                format!("{}/{name}", self.path),
                TreeEntry::Generated(content.into()),
            );
        }
    }
}

/// Whether auditwheel or delvewheel gave this copy a name of its own, such as
/// `libcudart-d0da41ae.so.11.0`. The wheel links to that name, so no other file can take its place.
fn is_private_copy(name: &str) -> bool {
    let Some(library) = LibraryName::parse(name) else {
        return false;
    };
    if cfg!(windows) {
        name.matches('-').count() > library.key.matches('-').count()
    } else {
        stem(name) != format!("lib{}", library.key)
    }
}
