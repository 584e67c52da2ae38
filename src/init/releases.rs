//! Lists the known releases of a framework or of another GPU package that a project allows.

use crate::catalog::{self, BuildChoice, GpuPackage, Role, WheelCatalog};
use crate::model::{Framework, FrameworkBuild, FrameworkRequest, Platform, Version};
use crate::requirements::{Dependency, PYTHON_MINORS, Project};

/// A series of releases, such as 2.9, with what it was built for.
#[derive(Clone)]
pub struct Release {
    pub series: Version,
    /// The Pythons that both it and the project support, the preferred one first.
    pub pythons: Vec<Version>,
    /// The Python that a cell with it gets unless it names one.
    pub default_python: Option<Version>,
    pub cuda: Option<Version>,
    pub cudnn: Option<Version>,
}

impl Release {
    fn new(project: &Project, series: Version, supports: impl Fn(&Version) -> bool) -> Self {
        let all = PYTHON_MINORS.map(|minor| Version::new(&[3, minor]));
        let mut pythons = Vec::from_iter(all.into_iter().filter(supports));
        let default_python = pythons.first().cloned();
        pythons.retain(|python| project.allows_python(python));
        Self {
            series,
            pythons,
            default_python,
            cuda: None,
            cudnn: None,
        }
    }

    pub fn of_build(project: &Project, build: &FrameworkBuild) -> Self {
        Self::new(project, build.series.clone(), |python| {
            build
                .oldest_python
                .as_ref()
                .is_none_or(|oldest| python >= oldest)
                && build
                    .newest_python
                    .as_ref()
                    .is_none_or(|newest| python <= newest)
        })
    }

    /// Stands for a release that the catalog lacks.
    pub fn unknown(project: &Project) -> Self {
        Self::new(project, Version::new(&[0]), |_| true)
    }
}

/// Returns the catalog's entry for the build that would be installed, if there is one.
pub fn build_of(
    framework: &'static Framework,
    request: &FrameworkRequest,
    cuda: Option<&Version>,
) -> Option<&'static FrameworkBuild> {
    match catalog::choose_build(framework, request, cuda) {
        BuildChoice::Build(build) => Some(build),
        _ => None,
    }
}

/// Returns the framework's public series that the project allows and that have a build for `cuda`,
/// oldest first.
pub fn of_framework(
    project: &Project,
    framework: &'static Framework,
    cuda: Option<&Version>,
) -> Vec<Release> {
    let public = catalog::all_builds(framework).filter(|build| build.public);
    let releases = public.filter_map(|build| {
        let request = FrameworkRequest {
            name: framework.name.clone(),
            version: Some(build.series.clone()),
            build: None,
        };
        Some(Release::of_build(
            project,
            build_of(framework, &request, cuda)?,
        ))
    });
    allowed(releases.collect(), project.dependency_on(framework))
}

/// Returns a package's series for GPUs that the project allows, oldest first.
pub fn of_package(
    project: &Project,
    package: &GpuPackage,
    dependency: &Dependency,
) -> Vec<Release> {
    let builds = WheelCatalog::default().builds(package).into_iter();
    let builds = builds
        .filter(|it| it.platform == Platform::HOST && it.index.is_none() && it.cuda.is_some());
    let releases = builds.map(|build| {
        let series = build.release().truncated(2);
        let release = Release::new(project, series, |python| build.pythons.contains(python));
        Release {
            default_python: Release::unknown(project).default_python,
            cuda: build.cuda,
            cudnn: build.cudnn,
            ..release
        }
    });
    allowed(releases.collect(), Some(dependency))
}

fn allowed(mut releases: Vec<Release>, dependency: Option<&Dependency>) -> Vec<Release> {
    releases.retain(|it| {
        !it.pythons.is_empty() && dependency.is_none_or(|wanted| wanted.allows(&it.series))
    });
    releases.sort_by(|a, b| a.series.cmp(&b.series));
    releases.dedup_by(|a, b| a.series == b.series);
    releases
}

/// Returns the package with GPU code that a dependency names, unless it is a framework or a library.
pub fn gpu_package(dependency: &Dependency) -> Option<&'static GpuPackage> {
    catalog::packages().iter().find(|package| {
        package.is_installed_by(&dependency.name)
            && package.role == Role::Application
            && package.framework().is_none()
    })
}

/// Returns the framework that a package is built against.
pub fn framework_under(package: &GpuPackage) -> Option<&'static Framework> {
    let newest = WheelCatalog::default().builds(package).into_iter().next();
    let pinned = newest
        .iter()
        .flat_map(|build| build.pins())
        .map(|pin| pin.project);
    let mut names = package.built_alongside.clone().into_iter().chain(pinned);
    names.find_map(|name| catalog::framework(&name))
}

/// Whether a dependency is a framework or another package with GPU code.
pub fn uses_gpu(dependency: &Dependency) -> bool {
    let mut frameworks = catalog::frameworks().iter();
    frameworks.any(|framework| dependency.provides(framework)) || gpu_package(dependency).is_some()
}
