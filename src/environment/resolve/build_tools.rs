//! Resolves the environment in which a project of the user's is built. It is the cell's own, so
//! that an extension is compiled against the framework and the CUDA under test, together with the
//! project's build requirements and compilers.

use std::collections::BTreeSet;

use super::context::Context;
use super::system;
use crate::catalog;
use crate::environment::index::PackageIndex;
use crate::environment::request::PackageRequest;
use crate::environment::spec::{EnvironmentSpec, PackageSet, ProjectSource};
use crate::model::Error;
use crate::packages::{NoSolution, Package, WheelRequest, WheelTarget};
use crate::util::requirement::project_name;

pub async fn resolve(
    context: &Context<'_, impl PackageIndex>,
    cell_spec: &EnvironmentSpec,
    source: &ProjectSource,
    more: &[String],
) -> Result<EnvironmentSpec, Error> {
    let mut spec = EnvironmentSpec {
        driver: PackageSet::default(),
        stray: None,
        tools: PackageSet::default(),
        has_nvcc: false,
        ..cell_spec.clone()
    };
    spec.sources.own_files = vec![source.tree.layer.root.clone()];
    let target = spec.target.clone();
    let target = target.unwrap_or(WheelTarget::any(context.index.platform()));

    let declared = source.project.build_requirements().into_iter();
    let requirements = declared.map(str::to_owned).chain(more.iter().cloned());
    let wheels = find_wheels(context, &spec, requirements.collect(), &target).await?;
    let packages = &mut spec.wheels.packages;
    packages.retain(|package| wheels.iter().all(|wheel| wheel.name != package.name));
    packages.extend(wheels);

    let tools = tools(context, &spec, source);
    system::resolve_tools(context, &mut spec, tools, &target.glibc).await?;
    Ok(spec)
}

/// Resolves build requirements, except for the packages whose release the cell has chosen.
async fn find_wheels(
    context: &Context<'_, impl PackageIndex>,
    spec: &EnvironmentSpec,
    mut requirements: Vec<String>,
    target: &WheelTarget,
) -> Result<Vec<Package>, Error> {
    let is_under_test = |name: &String| {
        let mut with_gpu_code = catalog::packages().iter();
        spec.is_framework_project(name)
            || spec.package_axes.contains(name)
            || with_gpu_code.any(|package| package.is_installed_by(name))
    };
    let installed = spec
        .wheels
        .packages
        .iter()
        .map(|package| package.name.clone());
    let own_framework = spec
        .framework
        .iter()
        .map(|framework| framework.project.clone());
    let excluded: BTreeSet<String> = installed
        .filter(is_under_test)
        .chain(own_framework)
        .collect();
    requirements.retain(|requirement| !excluded.contains(&project_name(requirement)));
    if requirements.is_empty() {
        return Ok(Vec::new());
    }

    let mut descriptions = requirements.clone();
    descriptions.extend(excluded.iter().map(|name| format!("without {name}")));
    let request = PackageRequest::Wheels {
        descriptions,
        request: Box::new(WheelRequest {
            requirements,
            excluded: excluded.into_iter().collect(),
            ..WheelRequest::default()
        }),
        target: target.clone(),
    };
    match context.find(request).await {
        Ok(found) => Ok(found.packages),
        Err(Error::Unavailable(why)) if NoSolution(&why).lacks_wheels() => Err(Error::Untested(
            format!("A build requirement of the project has no wheel. {why}"),
        )),
        Err(Error::Unavailable(why)) => Err(Error::Uninstallable(format!(
            "The project's build requirements cannot be installed. {why}"
        ))),
        Err(other) => Err(other),
    }
}

/// Returns the tools that the matrix names, or else those that the sources call for.
fn tools(
    context: &Context<'_, impl PackageIndex>,
    spec: &EnvironmentSpec,
    source: &ProjectSource,
) -> BTreeSet<String> {
    // On Windows, a build uses the runner's own compilers and git.
    let is_linux = !context.index.platform().is_windows();
    let mut tools = BTreeSet::new();
    if let Some(named) = &context.settings.build.tools {
        tools.extend(named.iter().cloned());
    } else if is_linux && source.has_cuda_code() && system::cuda_with_nvcc(spec).is_some() {
        tools.insert("nvcc".into());
    } else if is_linux && source.has_native_code() {
        tools.insert("c++".into());
    }

    // A backend may ask git for the version, and setuptools-scm also asks it for the data files.
    let requirements = source.project.build_requirements();
    let uses_git = source.project.version().is_none() || requirements.concat().contains("scm");
    if is_linux && uses_git && source.tree.commit.is_some() {
        tools.insert("git".into());
    }
    tools
}
