//! Resolves a cell (one combination of versions under test) to exact packages, without downloading
//! any of them. CUDA and its components, such as cuDNN, come first. The driver, the image, Python
//! with its wheels, and the build tools follow.

mod build;
mod build_tools;
mod context;
mod existing;
mod framework_pins;
mod stack;
mod system;
#[cfg(test)]
mod tests;
mod wheel_list;
mod wheels;

use std::path::Path;

pub use self::context::BuiltWheels;
use self::context::Context;
use super::index::PackageIndex;
use super::spec::{EnvironmentSpec, ProjectSource};
use crate::matrix::Settings;
use crate::model::{Axis, Cell, Error, HostOs};
use crate::packages::Fetcher;

/// The choices for a cell that depend on the machine that runs it.
pub struct ResolveOptions {
    /// Whether the cell brings its own user-mode driver.
    pub driver_layer: bool,
    /// The system that the cell runs on, or `None` if it runs in an image.
    pub host: Option<HostOs>,
    /// Whether only CUDA, the components and the framework's build are wanted.
    /// For a cell that will not run here, it only matters whether they exist.
    pub stack_only: bool,
}

/// Resolves the cells of one matrix.
pub struct Resolver<'a, I = Fetcher> {
    pub index: &'a I,
    pub settings: &'a Settings,
    /// The matrix file.
    pub file: &'a Path,
    /// The wheels that have been built for the cell to resolve.
    pub built: &'a BuiltWheels,
}

impl<I: PackageIndex> Resolver<'_, I> {
    /// Returns the cell's spec, and the error that stopped resolving it, if any.
    /// After an error the spec is partial, so that a cell that cannot run still shows what was
    /// resolved.
    pub async fn resolve(
        &self,
        cell: &Cell,
        options: &ResolveOptions,
    ) -> (EnvironmentSpec, Option<Error>) {
        let mut spec = EnvironmentSpec::default();
        let error = Box::pin(fill(&self.context(cell), &mut spec, options)).await;
        (spec, error.err())
    }

    /// Returns the environment in which one of a cell's projects is built. `spec` is the cell's,
    /// and `more` is what the project's backend has asked for.
    pub async fn for_build(
        &self,
        cell: &Cell,
        spec: &EnvironmentSpec,
        source: &ProjectSource,
        more: &[String],
    ) -> Result<EnvironmentSpec, Error> {
        Box::pin(build_tools::resolve(
            &self.context(cell),
            spec,
            source,
            more,
        ))
        .await
    }

    fn context<'c>(&'c self, cell: &'c Cell) -> Context<'c, I> {
        Context {
            index: self.index,
            settings: self.settings,
            file: self.file,
            cell,
            built: self.built,
        }
    }
}

async fn fill(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    options: &ResolveOptions,
) -> Result<(), Error> {
    // Vars (the user's own axes) and the axes whose values are labels are recorded as written.
    let labels = [Axis::Arch, Axis::Stray, Axis::Resolution, Axis::From].map(Axis::key);
    for (key, text) in context.cell.axes() {
        if labels.contains(&key.as_str()) || context.settings.vars.contains(&key) {
            spec.resolved.insert(key, text);
        }
    }

    spec.is_as_installed = context.cell.is_as_installed();
    let build = stack::resolve(context, spec).await?;
    let build = build.as_ref();
    spec.build = build.and_then(|build| build.row);
    if options.stack_only {
        return Ok(());
    }

    // "No such build" matters more than "cannot be tested here", so the latter is held back until
    // the driver and the stray have been looked up.
    let mut untested = build.and_then(|build| build.location.as_ref().err().cloned());
    if options.driver_layer {
        match system::resolve_driver(context, spec).await {
            Err(error @ Error::Untested(_)) => untested = untested.or(Some(error)),
            other => other?,
        }
    }
    // A stray is matched to the cell's CUDA, which may be known only from the framework's wheels.
    let is_cuda_known = !stack::follows_pins(build, context.cell, Axis::Cuda);
    if is_cuda_known {
        stack::resolve_stray(context, spec).await?;
    }
    if let Some(error) = untested {
        return Err(error);
    }

    let glibc = system::resolve_image(context, spec, options.host.as_ref()).await?;
    match context.cell.existing() {
        Some(from) => existing::resolve(context, spec, from, &glibc).await?,
        None => wheels::resolve(context, spec, build, &glibc).await?,
    }
    if !is_cuda_known {
        stack::resolve_stray(context, spec).await?;
    }
    let tools = context
        .cell
        .commands()
        .flat_map(|command| command.tools.clone());
    system::resolve_tools(context, spec, tools.collect(), &glibc).await
}
