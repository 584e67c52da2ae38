//! Resolves the CUDA and the components (cuDNN, NCCL and the like) of a cell, which is one
//! combination of versions under test. Each is an axis that the cell names or leaves implied. An
//! implied version comes from `row`, the framework build's entry in the built-in catalog.
//!
//! An axis that only the framework's wheels can decide is left to `framework_pins`.

use super::build::{self, ChosenBuild};
use super::context::Context;
use crate::environment::index::PackageIndex;
use crate::environment::request::{PackageRequest, cuda_family};
use crate::environment::spec::{EnvironmentSpec, PackageSet};
use crate::model::{
    Axis, Cell, Component, Error, FrameworkBuild, StraySource, Version, VersionRequest,
};

/// Resolves every library that needs no look at the framework's wheels, and returns the framework's
/// build.
pub async fn resolve(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
) -> Result<Option<ChosenBuild>, Error> {
    let cell = context.cell;
    match cell.request(Axis::Cuda) {
        VersionRequest::Custom(layer) => {
            spec.cuda = context.own_layer(&layer.name, &layer.origin)?
        }
        request @ (VersionRequest::Series(_) | VersionRequest::Latest) => {
            spec.cuda = context
                .find(PackageRequest::Cuda(request.series().cloned()))
                .await?;
        }
        _ => {}
    }
    context.record(&mut spec.resolved, Axis::Cuda, &spec.cuda);

    let chosen = build::choose(context, spec.cuda.version.as_ref()).await?;
    let build = chosen.as_ref();
    let row = build.and_then(|build| build.row);
    check_bundled(cell, build)?;
    if follows_pins(build, cell, Axis::Cuda) {
        // Components are chosen for a CUDA, so they must wait as well.
        return Ok(chosen);
    }

    let is_static = build.is_some_and(ChosenBuild::is_static);
    if let (Some(build), Some(row)) = (build, row) {
        if is_static {
            use_linked_in_versions(cell, spec, build, row)?;
        } else if *cell.request(Axis::Cuda) == VersionRequest::Implied {
            spec.cuda = cuda_as_built(context, row).await?;
            context.record(&mut spec.resolved, Axis::Cuda, &spec.cuda);
        }
    }
    for component in chosen_components(cell) {
        let is_linked_in = is_static && component == Component::CUDNN;
        if !is_linked_in && !follows_pins(build, cell, Axis::Component(component)) {
            resolve_component(context, spec, component, row).await?;
        }
    }
    Ok(chosen)
}

/// Returns the components that the cell's axes decide: cuDNN, and each other one that the cell
/// names. The rest stay as the framework pins them.
pub fn chosen_components(cell: &Cell) -> impl Iterator<Item = Component> {
    Component::axes().filter(|component| {
        *component == Component::CUDNN
            || *cell.request(Axis::Component(*component)) != VersionRequest::Implied
    })
}

/// Whether an axis takes whatever the framework's wheels pin.
pub fn follows_pins(build: Option<&ChosenBuild>, cell: &Cell, axis: Axis) -> bool {
    let Some(build) = build else { return false };
    if build.is_static() {
        return false;
    }
    match cell.request(axis) {
        VersionRequest::Bundled | VersionRequest::AsInstalled => true,
        VersionRequest::Implied => {
            cell.is_as_installed()
                || build.row.is_none()
                || build.framework.pins_what_it_was_built_with
        }
        _ => false,
    }
}

/// Resolves one component as the cell names it. A cuDNN that is left out is the one that `row` was
/// built with.
pub async fn resolve_component(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    component: Component,
    row: Option<&FrameworkBuild>,
) -> Result<(), Error> {
    let axis = Axis::Component(component);
    let built_with = row.and_then(|row| row.built_with(axis));
    let set = match (context.cell.request(axis), built_with) {
        (VersionRequest::Series(series), _) => {
            find_component(context, spec, component, Some(series.clone())).await?
        }
        (VersionRequest::Latest, _) => find_component(context, spec, component, None).await?,
        (VersionRequest::Implied, Some(version)) => {
            find_component(context, spec, component, Some(version.truncated(3))).await?
        }
        (VersionRequest::Custom(layer), _) => context.own_layer(&layer.name, &layer.origin)?,
        _ => PackageSet::default(),
    };
    context.record(&mut spec.resolved, axis, &set);
    spec.components.insert(component, set);
    Ok(())
}

/// Finds a component's build for the cell's CUDA. If nothing else decides the CUDA, the first
/// component does.
async fn find_component(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    component: Component,
    series: Option<Version>,
) -> Result<PackageSet, Error> {
    let cuda = spec.cuda_version().map(cuda_family);
    let pin = context
        .index
        .find(&PackageRequest::Component {
            component,
            series,
            cuda,
        })
        .await?;

    let cell = context.cell;
    if *cell.request(Axis::Cuda) == VersionRequest::Implied
        && cell.framework().is_none()
        && spec.cuda.is_empty()
    {
        spec.cuda = context
            .find(PackageRequest::Cuda(pin.for_cuda.clone()))
            .await?;
        context.record(&mut spec.resolved, Axis::Cuda, &spec.cuda);
    }
    Ok(pin.into())
}

/// Finds the CUDA that a framework's build was made with.
async fn cuda_as_built(
    context: &Context<'_, impl PackageIndex>,
    row: &FrameworkBuild,
) -> Result<PackageSet, Error> {
    match context
        .find(PackageRequest::Cuda(Some(row.cuda.clone())))
        .await
    {
        // Not every release is packaged, and from CUDA 11 on a later minor will do.
        Err(Error::Unavailable(_)) if row.cuda.major() >= 11 && row.public => {
            context
                .find(PackageRequest::Cuda(Some(row.cuda.truncated(1))))
                .await
        }
        other => other,
    }
}

/// Refuses `bundled` and `as-installed` where it is already clear that nothing is bundled.
fn check_bundled(cell: &Cell, build: Option<&ChosenBuild>) -> Result<(), Error> {
    for axis in Axis::libraries() {
        if !cell.request(axis).is_from_framework() {
            continue;
        }
        let Some(build) = build else {
            return Err(Error::Unavailable(format!(
                "`{axis}: {}` needs a framework to bundle it.",
                cell.text(axis).unwrap_or_default()
            )));
        };
        let is_cuda_or_cudnn = matches!(axis, Axis::Cuda | Axis::CUDNN);
        // The catalog lists whole majors only for frameworks that expect CUDA and cuDNN on the
        // machine.
        let expects_system_libraries = build.row.is_some_and(|row| {
            !row.is_from_matrix
                && build
                    .framework
                    .complete_majors
                    .contains(&row.series.major())
        });
        if (is_cuda_or_cudnn && expects_system_libraries)
            || (!is_cuda_or_cudnn && build.is_static())
        {
            return Err(not_bundled(build, axis));
        }
    }
    Ok(())
}

pub fn not_bundled(build: &ChosenBuild, axis: Axis) -> Error {
    let framework = &build.framework.title;
    Error::Unavailable(match axis {
        Axis::Cuda | Axis::CUDNN => format!("This {framework} neither carries nor pins a {axis}."),
        _ => format!("This {framework} pins no wheel of {}.", axis.title()),
    })
}

/// Records the CUDA and cuDNN that are linked into a framework. The cell may name those and no
/// others.
fn use_linked_in_versions(
    cell: &Cell,
    spec: &mut EnvironmentSpec,
    build: &ChosenBuild,
    row: &FrameworkBuild,
) -> Result<(), Error> {
    spec.cuda = PackageSet::default();
    spec.carried_cuda = Some(row.cuda.clone());
    for axis in Axis::libraries() {
        let Some(linked) = row.built_with(axis) else {
            continue;
        };
        let fits = match cell.request(axis) {
            VersionRequest::Series(series) => series.agrees_with(linked),
            VersionRequest::Latest | VersionRequest::Custom(_) => false,
            _ => true,
        };
        if !fits {
            return Err(Error::Unavailable(format!(
                "This {} has {} {linked} linked in, and can be given no other.",
                build.framework.title,
                axis.title()
            )));
        }
        spec.resolved.insert(axis.to_string(), linked.to_string());
    }
    Ok(())
}

/// Resolves the packages of the cell's stray: a wrong library that is planted on purpose, to
/// imitate a messy machine.
pub async fn resolve_stray(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
) -> Result<(), Error> {
    let Some(stray) = context.cell.stray() else {
        return Ok(());
    };
    let source = match stray.action.source() {
        None => PackageSet::default(),
        Some(StraySource::Custom(origin)) => context.own_layer(&stray.name, origin)?,
        Some(StraySource::Cuda(series)) => {
            context
                .find(PackageRequest::Cuda(Some(series.clone())))
                .await?
        }
        Some(StraySource::Cudnn(series)) => {
            let request = |cuda| PackageRequest::Component {
                component: Component::CUDNN,
                series: Some(series.clone()),
                cuda,
            };
            // A stray need not fit the cell's CUDA, but one that does is the likelier accident.
            match context
                .find(request(spec.cuda_version().map(cuda_family)))
                .await
            {
                Err(Error::Unavailable(_)) => context.find(request(None)).await?,
                other => other?,
            }
        }
    };
    spec.stray = Some((stray.action.clone(), source));
    Ok(())
}
