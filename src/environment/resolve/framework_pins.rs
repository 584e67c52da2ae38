//! Reconciles the NVIDIA wheels that a framework pins with the versions that a cell asks for. A
//! cell is one combination under test, with a value on each axis: `cuda`, and components such as
//! `cudnn`.
//!
//! The framework is first resolved with its own pins. Those wheels are then taken out, and each
//! axis either adopts them or replaces them, so that the cell ends with one copy of each library.
//! Throughout, `row` is what the built-in catalog of framework builds says of this build or the
//! nearest one.

use std::collections::BTreeSet;

use super::build::{ChosenBuild, not_on_public_index};
use super::context::Context;
use super::stack::{chosen_components, follows_pins, not_bundled, resolve_component};
use super::wheel_list::names_project;
use crate::catalog;
use crate::environment::index::PackageIndex;
use crate::environment::nvidia_wheels::{NvidiaWheel, cuda_release, is_for_cuda, toolkit_extra};
use crate::environment::request::PackageRequest;
use crate::environment::spec::{EnvironmentSpec, PackageSet};
use crate::model::{
    Axis, Component, Error, FrameworkBuild, Version, VersionRequest, split_cuda_suffix,
};
use crate::packages::Package;

/// Components have wheels from this CUDA major on.
const FIRST_CUDA_WITH_COMPONENT_WHEELS: u32 = 11;

/// Reconciles the axes with `spec.wheels`. `entries` are the matrix's `packages` for this cell.
pub async fn reconcile(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    build: &ChosenBuild,
    entries: &[String],
) -> Result<(), Error> {
    if build.is_static() {
        return Ok(());
    }
    let named_major = build
        .cuda
        .as_ref()
        .or(spec.cuda.version.as_ref())
        .map(Version::major);
    let pinned_cuda = cuda_release(&spec.wheels.packages, named_major);
    let row = build.nearest_row(named_major);
    check_is_intended_build(spec, build, pinned_cuda.as_ref(), row)?;

    // NVIDIA wheels that the user asked for by name are noted now, since the steps below may drop
    // them.
    let mut named_wheels = spec.wheels.packages.clone();
    named_wheels.retain(|wheel| {
        NvidiaWheel::classify(wheel).is_some()
            && entries
                .iter()
                .any(|entry| names_project(entry, &wheel.name))
    });
    let major = build
        .cuda
        .as_ref()
        .or(pinned_cuda.as_ref())
        .map(Version::major)
        .or(named_major);

    let toolkit = take_wheels(spec, major, |wheel| toolkit_extra(wheel).is_some());
    let pinned_cuda = pinned_cuda.filter(|pinned| Some(pinned.major()) == major);
    reconcile_cuda(context, spec, build, row, pinned_cuda, toolkit).await?;
    for component in chosen_components(context.cell) {
        let is_of_component = |wheel: &Package| wheel.component() == Some(component);
        let mut pinned = take_wheels(spec, major, is_of_component);
        let is_bundled =
            *context.cell.request(Axis::Component(component)) == VersionRequest::Bundled;
        if pinned.is_empty() && is_bundled {
            // An old wheel, such as TensorRT 8.5's, does not name its CUDA.
            let is_old = |wheel: &mut Package| {
                is_of_component(wheel) && split_cuda_suffix(&wheel.name).1.is_none()
            };
            pinned.extend(spec.wheels.packages.extract_if(.., is_old));
        }
        reconcile_component(context, spec, build, row, component, pinned).await?;
    }

    for wheel in named_wheels {
        keep_named_wheel(spec, wheel)?;
    }
    add_multi_gpu_wheels(context, spec).await
}

/// Removes and returns the framework's wheels that are for this CUDA major and that `is_wanted`
/// accepts.
fn take_wheels(
    spec: &mut EnvironmentSpec,
    major: Option<u32>,
    is_wanted: impl Fn(&Package) -> bool,
) -> Vec<Package> {
    let Some(major) = major else {
        return Vec::new();
    };
    spec.wheels
        .packages
        .extract_if(.., |wheel| is_wanted(wheel) && is_for_cuda(wheel, major))
        .collect()
}

/// Makes a package set of wheels that the framework pinned, so that an axis can adopt them.
fn adopt(spec: &EnvironmentSpec, version: Version, packages: Vec<Package>) -> PackageSet {
    PackageSet {
        version: Some(version),
        packages,
        index: spec.wheels.index.clone(),
        ..PackageSet::default()
    }
}

/// Settles the cell's CUDA. `pinned` are the toolkit wheels that the framework pins, and
/// `pinned_cuda` is their release.
async fn reconcile_cuda(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    build: &ChosenBuild,
    row: Option<&FrameworkBuild>,
    pinned_cuda: Option<Version>,
    pinned: Vec<Package>,
) -> Result<(), Error> {
    if !follows_pins(Some(build), context.cell, Axis::Cuda) {
        complete_toolkit(context, spec, build, pinned).await?;
    } else if let Some(version) = pinned_cuda {
        spec.cuda = adopt(spec, version, pinned);
    } else if build.framework.pins_what_it_was_built_with {
        // Such a framework pins its CUDA unless it carries it inside its own wheel.
        spec.carried_cuda = build.cuda.clone();
    } else if context.cell.request(Axis::Cuda).is_from_framework() {
        return Err(not_bundled(build, Axis::Cuda));
    } else {
        let Some(series) = build.cuda.as_ref().or(row.map(|row| &row.cuda)) else {
            return Err(Error::Untested(format!(
                "Nothing says which CUDA this {} was built for. Give the cell a `cuda`.",
                build.framework.title
            )));
        };
        spec.cuda = context
            .find(PackageRequest::Cuda(Some(series.clone())))
            .await?;
        complete_toolkit(context, spec, build, pinned).await?;
    }

    context.record(&mut spec.resolved, Axis::Cuda, &spec.cuda);
    if let Some(carried) = &spec.carried_cuda {
        spec.resolved
            .insert(Axis::Cuda.to_string(), carried.to_string());
    }
    Ok(())
}

/// Settles one component of the cell. `pinned` are the framework's wheels of it, if any.
async fn reconcile_component(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    build: &ChosenBuild,
    row: Option<&FrameworkBuild>,
    component: Component,
    pinned: Vec<Package>,
) -> Result<(), Error> {
    let axis = Axis::Component(component);
    if !follows_pins(Some(build), context.cell, axis) {
        return resolve_component(context, spec, component, row).await;
    }
    if let Some(version) = pinned.first().and_then(Package::release) {
        let set = adopt(spec, version, pinned);
        context.record(&mut spec.resolved, axis, &set);
        spec.components.insert(component, set);
        return Ok(());
    }
    if component == Component::CUDNN && build.framework.pins_what_it_was_built_with {
        // The framework carries cuDNN inside its own wheel.
        if let Some(carried) = build.row.and_then(|row| row.built_with(axis)) {
            spec.resolved
                .insert(axis.to_string(), carried.truncated(3).to_string());
        }
        return Ok(());
    }
    if *context.cell.request(axis) == VersionRequest::Bundled {
        return Err(not_bundled(build, axis));
    }
    if context.cell.is_as_installed() {
        return Ok(());
    }
    resolve_component(context, spec, component, row).await
}

/// Adds the further toolkit libraries that the framework needs, from the cell's own CUDA release.
/// `pinned` are the framework's own choices for them.
async fn complete_toolkit(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    build: &ChosenBuild,
    mut pinned: Vec<Package>,
) -> Result<(), Error> {
    // A CUDA from conda-forge or from a user's folder is complete already.
    let (Some(cuda), true) = (spec.cuda.version.clone(), spec.cuda.has_wheels()) else {
        return Ok(());
    };
    pinned.retain(|wheel| is_for_cuda(wheel, cuda.major()));

    let mut extras: BTreeSet<&str> = build.framework.toolkit.iter().map(String::as_str).collect();
    extras.extend(pinned.iter().filter_map(toolkit_extra));
    extras.retain(|extra| {
        !spec
            .cuda
            .packages
            .iter()
            .any(|wheel| toolkit_extra(wheel) == Some(extra))
    });
    if extras.is_empty() {
        return Ok(());
    }

    let extras = extras.into_iter().map(str::to_owned).collect();
    let found = context
        .find(PackageRequest::ToolkitExtras { cuda, extras })
        .await?;
    for wheel in found.packages {
        if NvidiaWheel::classify(&wheel).is_some() && !has_same_library(&spec.cuda, &wheel) {
            spec.cuda.packages.push(wheel);
        }
    }
    // A library that this release of the toolkit never had stays as the framework pins it.
    for wheel in pinned {
        if !has_same_library(&spec.cuda, &wheel) {
            spec.wheels.packages.push(wheel);
        }
    }
    Ok(())
}

fn has_same_library(set: &PackageSet, wheel: &Package) -> bool {
    set.packages
        .iter()
        .any(|other| NvidiaWheel::classify(other) == NvidiaWheel::classify(wheel))
}

/// Refuses a wheel that may be another build than the cell means.
/// `pinned` is the CUDA that the wheel pins, and `row` is the catalog's nearest row.
fn check_is_intended_build(
    spec: &EnvironmentSpec,
    build: &ChosenBuild,
    pinned: Option<&Version>,
    row: Option<&FrameworkBuild>,
) -> Result<(), Error> {
    if build.is_public() && build.row.is_some() {
        return Ok(());
    }
    let framework = build.framework;
    let wanted = build.cuda.as_ref().or(spec.cuda.version.as_ref());
    let pins_exactly = framework.pins_what_it_was_built_with;

    let Some(pinned) = pinned else {
        let is_unknown =
            build.is_public() && row.is_none() && catalog::all_builds(framework).next().is_some();
        // An unknown CUDA does not matter if the wheel carries its own and the cell names none.
        let is_self_contained = pins_exactly && wanted.is_none();
        if is_unknown && !is_self_contained {
            return Err(Error::Untested(format!(
                "Nothing says which CUDA this {} was built for. Describe it under `frameworks`, in `builds`.",
                framework.title
            )));
        }
        return Ok(());
    };

    let fits = match wanted {
        None => true,
        Some(wanted) if pins_exactly && build.cuda.is_some() => {
            pinned.truncated(2).agrees_with(wanted)
        }
        Some(wanted) => {
            pinned.major() == wanted.major() && (!pins_exactly || pinned.minor() <= wanted.minor())
        }
    };
    if fits {
        Ok(())
    } else if build.is_public() {
        Err(not_on_public_index(
            framework,
            build.release.as_ref(),
            wanted,
        ))
    } else {
        Err(Error::Untested(format!(
            "The wheel of {} that was found is for CUDA {pinned}, and so is not the cell's build.",
            framework.title
        )))
    }
}

/// Gives the cell an NVIDIA wheel that the matrix's `packages` names, unless an axis decides that
/// library.
fn keep_named_wheel(spec: &mut EnvironmentSpec, wheel: Package) -> Result<(), Error> {
    let axis_set = wheel
        .component()
        .and_then(|component| spec.components.get(&component));
    let is_same_release =
        axis_set.is_some_and(|set| set.version.is_some() && set.version == wheel.release());
    // A copy that is only planted as a wrong library (a stray) does not count, since it is not
    // installed.
    let is_present = [&spec.cuda, &spec.wheels]
        .into_iter()
        .chain(axis_set)
        .flat_map(|set| &set.packages)
        .any(|package| package.sha256 == wheel.sha256);
    if is_same_release || is_present {
        return Ok(());
    }

    let library = NvidiaWheel::classify(&wheel);
    if !spec.cuda.has_wheels()
        || library == Some(NvidiaWheel::RUNTIME)
        || wheel.component().is_some()
    {
        let axis = wheel.component().map_or(Axis::Cuda, Axis::Component);
        return Err(Error::Untested(format!(
            "`packages` asks for {} {}, and the cell's `{axis}` gives another. Choose it on that axis.",
            wheel.name, wheel.version
        )));
    }
    spec.cuda
        .packages
        .retain(|package| NvidiaWheel::classify(package) != library);
    spec.cuda.packages.push(wheel);
    Ok(())
}

/// Adds the libraries that a workload on several GPUs needs, if neither the framework nor an axis
/// provides them.
async fn add_multi_gpu_wheels(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
) -> Result<(), Error> {
    let Some(cuda_major) = spec.cuda.version.as_ref().map(Version::major) else {
        return Ok(());
    };
    let uses_several_gpus = context.cell.commands().any(|command| command.gpus > 1);
    if !uses_several_gpus || spec.is_as_installed || cuda_major < FIRST_CUDA_WITH_COMPONENT_WHEELS {
        return Ok(());
    }
    for component in Component::all().filter(|component| component.for_several_gpus) {
        let is_pinned = spec
            .wheels
            .packages
            .iter()
            .any(|wheel| wheel.component() == Some(component));
        if !is_pinned && !spec.components.contains_key(&component) {
            let found = context
                .find(PackageRequest::NewestWheel {
                    component,
                    cuda_major,
                })
                .await?;
            spec.wheels.packages.extend(found.packages);
        }
    }
    Ok(())
}
