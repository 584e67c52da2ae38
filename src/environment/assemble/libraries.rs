//! Builds the library folders of a cell (one combination of versions under test) from its layers,
//! which are unpacked packages in the cache. They hold the driver, CUDA, the components (cuDNN,
//! NCCL and the like) and any stray, which is a library made wrong or missing on purpose.
//!
//! It also records each file, so that the run can later tell whether the intended one was loaded.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::stray::{self, STRAY_FOLDER};
use crate::environment::assembled::{DriverLayer, Environment, SYSTEM_STRAY_FOLDER};
use crate::environment::layers::CellLayers;
use crate::environment::library_folder::{LibraryFolder, stem};
use crate::environment::spec::{EnvironmentSpec, Purpose};
use crate::host::elf;
use crate::model::{Axis, Component, Error, ExpectedFile, Library, LibraryName, StrayAction};
use crate::packages::{Cache, Layer};

const DRIVER_FOLDER: &str = "driver";
pub const LIBRARY_FOLDER: &str = "lib";

/// Name prefixes of the NVIDIA libraries that [`LibraryName`] does not know and results do not
/// list.
const OTHER_NVIDIA_LIBRARIES: [&str; 6] =
    ["libnv", "libnpp", "libcufile", "nvvm", "nvToolsExt", "npp"];

/// Adds all of the cell's libraries. Returns the content of [`LIBRARY_FOLDER`], after the stray has
/// changed it.
pub fn add(
    environment: &mut Environment,
    cache: &Cache,
    spec: &EnvironmentSpec,
    layers: &CellLayers,
) -> Result<LibraryFolder, Error> {
    let mut driver =
        LibraryFolder::collect(layers.for_axis(Axis::Driver), LibraryName::is_driver_file)?;
    expect(environment, Library::Driver, &driver, layers)?;
    if !layers.for_axis(Axis::Driver).is_empty() {
        environment.driver = Some(describe_driver(&driver)?);
    }

    // A user's CUDA folder may also hold components. Those that an axis decides are left out.
    let is_of_cuda = |name: &str| {
        is_nvidia_library(name)
            && !spec
                .components
                .keys()
                .chain([&Component::CUDNN])
                .any(|component| component.owns_file(name))
    };
    let mut libraries = LibraryFolder::collect(layers.for_axis(Axis::Cuda), is_of_cuda)?;
    expect(environment, Library::Cudart, &libraries, layers)?;

    for (&component, set) in &spec.components {
        let mut folder =
            LibraryFolder::collect(layers.for_axis(Axis::Component(component)), |name| {
                component.owns_file(name)
            })?;
        if component == Component::CUDNN {
            identify_cudnn(&mut folder, cache);
            environment.cudnn_parts = cudnn_parts(&folder);
        } else {
            for file in folder.files.values_mut() {
                file.release.clone_from(&set.version);
            }
        }
        expect(environment, Library::Component(component), &folder, layers)?;
        libraries.files.extend(folder.files);
    }

    // Components that only the framework asks for, such as its NCCL, go on the path as well.
    if spec.framework.is_some() {
        let mut pinned =
            LibraryFolder::collect(&pinned_component_layers(spec, layers), is_nvidia_library)?;
        pinned
            .files
            .retain(|name, _| !Component::CUDNN.owns_file(name) && !libraries.has_stem(stem(name)));
        record_files(environment, Axis::Framework, LIBRARY_FOLDER, &pinned);
        libraries.files.extend(pinned.files);
    }

    if let Some((action, _)) = &spec.stray {
        let mut source = LibraryFolder::collect(layers.for_axis(Axis::Stray), |_| true)?;
        identify_cudnn(&mut source, cache);
        add_stray(environment, action, &source, [&mut libraries, &mut driver])?;
    }
    add_to_library_path(environment, DRIVER_FOLDER, &driver);
    if spec.is_as_installed {
        environment.native_library_path.push(LIBRARY_FOLDER.into());
        environment.add_libraries(LIBRARY_FOLDER, &libraries);
    } else {
        add_to_library_path(environment, LIBRARY_FOLDER, &libraries);
    }
    Ok(libraries)
}

/// Whether a file is one of NVIDIA's libraries, other than the driver's.
/// A user's folder may be a system's, whose other libraries would break those of the image.
pub fn is_nvidia_library(name: &str) -> bool {
    let is_known = LibraryName::parse(name).is_some()
        || OTHER_NVIDIA_LIBRARIES
            .iter()
            .any(|prefix| name.starts_with(prefix))
        || Component::all().any(|component| component.owns_file(name));
    is_known && !LibraryName::is_driver_file(name)
}

/// Records the files of `folder` as the ones that the cell is expected to load for the axis of
/// `main`, such as `cuda` for the CUDA runtime. Fails if that axis has layers that lack `main`.
fn expect(
    environment: &mut Environment,
    main: Library,
    folder: &LibraryFolder,
    layers: &CellLayers,
) -> Result<(), Error> {
    let axis = main.axis();
    for library in Library::all().filter(|library| library.axis() == axis) {
        if let Some(soname) = folder.soname_of(library.key()) {
            environment.libraries.insert(library, soname);
        }
    }
    if let Some(layer) = layers.for_axis(axis).first()
        && !environment.libraries.contains_key(&main)
    {
        return Err(Error::Input(format!(
            "The `{axis}` layer {} does not hold {}; point it at that library's folder.",
            layer.manifest.label,
            main.title()
        )));
    }
    let path = if axis == Axis::Driver {
        DRIVER_FOLDER
    } else {
        LIBRARY_FOLDER
    };
    record_files(environment, axis, path, folder);
    Ok(())
}

/// Records which axis brought these files, and where in the cell they belong.
fn record_files(environment: &mut Environment, axis: Axis, path: &str, folder: &LibraryFolder) {
    for (name, file) in folder.real_files() {
        let Some(library) = LibraryName::parse(name) else {
            continue;
        };
        environment.expected.files.push(ExpectedFile {
            key: library.key,
            path: format!("{path}/{name}"),
            sha256: file.sha256.clone(),
            release: file.release.clone(),
            axis: axis.to_string(),
        });
    }
}

fn add_to_library_path(environment: &mut Environment, path: &str, folder: &LibraryFolder) {
    if !folder.files.is_empty() {
        environment.library_path.push(path.into());
        environment.add_libraries(path, folder);
    }
}

/// Returns the layers of the component wheels that the framework depends on and no axis replaces.
/// cuDNN is never among them, because its axis always decides it.
fn pinned_component_layers(spec: &EnvironmentSpec, layers: &CellLayers) -> Vec<Arc<Layer>> {
    let wheels = spec.wheels.packages.iter().zip(layers.get(Purpose::Wheels));
    wheels
        .filter(|(wheel, _)| {
            wheel
                .component()
                .is_some_and(|component| component != Component::CUDNN)
        })
        .map(|(_, layer)| Arc::clone(layer))
        .collect()
}

/// Carries out the stray's action. `source` holds the wrong libraries, and `folders` hold the
/// cell's intended ones.
fn add_stray(
    environment: &mut Environment,
    action: &StrayAction,
    source: &LibraryFolder,
    folders: [&mut LibraryFolder; 2],
) -> Result<(), Error> {
    if source.files.is_empty() && action.source().is_some() {
        return Err(Error::Input(
            "The stray's source holds no shared library.".into(),
        ));
    }
    match action {
        StrayAction::OnLibraryPath(_) => add_to_library_path(environment, STRAY_FOLDER, source),
        StrayAction::Preloaded(_) => {
            environment
                .path_variables
                .push(("LD_PRELOAD".into(), stray::preloaded_file(source)?));
            add_to_library_path(environment, STRAY_FOLDER, source);
        }
        StrayAction::InSystem(_) => {
            environment.has_system_stray = true;
            source.add_to(&mut environment.tree, SYSTEM_STRAY_FOLDER);
        }
        StrayAction::Over(_, patterns) => stray::overwrite(folders, patterns, Some(source))?,
        StrayAction::Remove(patterns) => stray::overwrite(folders, patterns, None)?,
    }
    record_files(environment, Axis::Stray, STRAY_FOLDER, source);
    Ok(())
}

/// Returns the names of the cuDNN sub-libraries in `folder`, such as `ops`.
fn cudnn_parts(folder: &LibraryFolder) -> Vec<String> {
    let parts: BTreeSet<String> = folder
        .files
        .keys()
        .filter_map(|name| Some(LibraryName::parse(name)?.cudnn_part()?.to_owned()))
        .collect();
    parts.into_iter().collect()
}

/// Finds the release of the cuDNN files in a user's folder. A sub-library cannot be asked for its
/// version, but a package in the cache may hold the same file.
fn identify_cudnn(folder: &mut LibraryFolder, cache: &Cache) {
    let unknown: Vec<_> = folder
        .files
        .iter_mut()
        .filter(|(name, file)| file.release.is_none() && Component::CUDNN.owns_file(name))
        .collect();
    if unknown.is_empty() {
        return;
    }
    let cached = cache.layers();
    for (_, file) in unknown {
        let releases: BTreeSet<_> = cached
            .iter()
            .filter(|layer| layer.manifest.cudnn_release.is_some())
            .filter(|layer| {
                layer
                    .manifest
                    .files
                    .values()
                    .any(|record| record.sha256 == file.sha256)
            })
            .map(|layer| &layer.manifest.cudnn_release)
            .collect();
        // A file that two releases share identifies neither.
        if let [release] = Vec::from_iter(releases)[..] {
            file.release.clone_from(release);
        }
    }
}

fn describe_driver(folder: &LibraryFolder) -> Result<DriverLayer, Error> {
    for (name, file) in folder.real_files() {
        if let Some(library) = LibraryName::parse(name)
            && library.key == Library::Driver.key()
            && let Some(version) = library.release()
        {
            return Ok(DriverLayer {
                version: version.clone(),
                runs_on: elf::forward_compatible_branches(&file.source),
            });
        }
    }
    Err(Error::Input("The `driver` layer does not say its version; keep NVIDIA's file name, such as libcuda.so.575.57.08.".into()))
}
