//! Chooses the frameworks that `knowngood init` puts into a new matrix, and the release, CUDA,
//! cuDNN and Python of each. Each such choice is a `Stack`, and becomes one or two rows of the
//! matrix.

use crate::catalog::{self, BuildChoice};
use crate::model::{Framework, FrameworkBuild, FrameworkRequest, Version};
use crate::requirements::{Dependency, PYTHON_MINORS, Project};
use crate::util::text;

/// A framework, with the versions that the project asks for around it.
pub struct Stack {
    pub framework: &'static Framework,
    /// The value of the `framework` axis.
    pub request: FrameworkRequest,
    pub cuda: Option<Version>,
    pub cudnn: Option<Version>,
    /// Set only if the project rules out the Python that knowngood would choose by default.
    pub python: Option<Version>,
    /// Says how the stack departs from the project's requirement, if it does.
    pub warning: Option<String>,
}

/// A name that is no framework of the catalog.
#[derive(Debug, thiserror::Error)]
#[error("unknown framework `{name}`; {suggestion}")]
pub struct UnknownFramework {
    name: String,
    suggestion: String,
}

/// Returns a stack for each `named` framework. With none named, it returns one for each framework
/// that the project requires.
pub fn choose_stacks(
    project: &Project,
    named: &[FrameworkRequest],
) -> Result<Vec<Stack>, UnknownFramework> {
    let mut stacks: Vec<Stack> = Vec::new();
    if named.is_empty() {
        for framework in catalog::frameworks() {
            if project.dependency_on(framework).is_some() {
                stacks.push(Stack::as_required(project, framework));
            }
        }
    }
    for request in named.iter().filter(|request| request.name != "none") {
        let framework = find_framework(&request.name)?;
        let stack = if request.version.is_some() || request.build.is_some() {
            Stack::new(project, framework, request.clone())
        } else {
            Stack::as_required(project, framework)
        };
        if stacks.iter().all(|other| other.request != stack.request) {
            stacks.push(stack);
        }
    }
    Ok(stacks)
}

fn find_framework(name: &str) -> Result<&'static Framework, UnknownFramework> {
    catalog::framework(name).ok_or_else(|| {
        let frameworks = catalog::frameworks().iter();
        let names: Vec<&String> = frameworks.map(|framework| &framework.name).collect();
        UnknownFramework {
            name: name.to_owned(),
            suggestion: text::suggestion(name, &names),
        }
    })
}

impl Stack {
    /// Returns the stack of the release that the project pins, or else the newest that it allows.
    fn as_required(project: &Project, framework: &'static Framework) -> Self {
        let dependency = project.dependency_on(framework);
        let pinned = dependency.and_then(Dependency::pinned_version);
        let request = FrameworkRequest {
            name: framework.name.clone(),
            version: pinned.or_else(|| newest_allowed(project, framework)),
            build: dependency.and_then(pinned_build),
        };
        Self {
            warning: dependency.and_then(|dependency| departure(dependency, &request)),
            ..Self::new(project, framework, request)
        }
    }

    fn new(project: &Project, framework: &'static Framework, request: FrameworkRequest) -> Self {
        let cuda = project
            .pinned_cuda()
            .or_else(|| project.dependency_on(framework)?.cuda_in_name())
            .or_else(|| project.index_cuda());
        let mut stack = Self {
            framework,
            request,
            cuda,
            cudnn: project.pinned_cudnn(),
            python: None,
            warning: None,
        };
        stack.python = python_override(project, stack.build());
        stack
    }

    /// Returns the catalog's entry for the build that would be installed, if there is one.
    pub fn build(&self) -> Option<&'static FrameworkBuild> {
        match catalog::choose_build(self.framework, &self.request, self.cuda.as_ref()) {
            BuildChoice::Build(build) => Some(build),
            _ => None,
        }
    }
}

/// Returns the newest public series that the project's bounds and its Python allow.
fn newest_allowed(project: &Project, framework: &Framework) -> Option<Version> {
    let dependency = project.dependency_on(framework);
    catalog::all_builds(framework)
        .filter(|build| build.public)
        .filter(|build| dependency.is_none_or(|dependency| dependency.allows(&build.series)))
        .filter(|build| pythons_of(build).any(|python| project.allows_python(&python)))
        .map(|build| build.series.clone())
        .max()
}

/// Returns the CUDA build that a pin ends in, as in `2.9.1+cu130` and Paddle's `2.6.2.post116`.
fn pinned_build(dependency: &Dependency) -> Option<String> {
    let pin = dependency.pin()?;
    let ending = pin.rsplit(['+', '.']).next()?;
    // A small number, as in `post1`, marks a second upload. No build is for a CUDA before 9.
    let is_cuda_build = catalog::cuda_of_build(ending)?.major() >= 9;
    is_cuda_build.then(|| ending.to_owned())
}

/// Returns a warning if the chosen release is not what the dependency asks for.
fn departure(dependency: &Dependency, request: &FrameworkRequest) -> Option<String> {
    let reason = match dependency.pin() {
        Some(pin) if pin.ends_with("+cpu") => {
            "is a build with no CUDA, so the matrix has the usual one"
        }
        None if dependency.is_from_url => "comes from a URL, so the matrix has the newest release",
        None if request.version.is_none() && !dependency.versions.is_empty() => {
            "fits no known release on the project's Python, so the matrix has the newest"
        }
        _ => return None,
    };
    Some(format!(
        "`{}{}` {reason}; correct its `framework` if that is not meant",
        dependency.name, dependency.versions
    ))
}

/// Returns the Python that the matrix must name, or `None` if the project allows the default one or
/// no known one at all.
fn python_override(project: &Project, build: Option<&FrameworkBuild>) -> Option<Version> {
    let supported: Vec<Version> = match build {
        Some(build) => pythons_of(build).collect(),
        None => all_pythons().collect(),
    };
    let first_choice = supported.first().cloned();
    let mut candidates = supported.into_iter().chain(all_pythons());
    let allowed = candidates.find(|python| project.allows_python(python));
    if allowed == first_choice {
        return None;
    }
    allowed
}

fn all_pythons() -> impl Iterator<Item = Version> {
    PYTHON_MINORS
        .into_iter()
        .map(|minor| Version::new(&[3, minor]))
}

/// Returns the Pythons that a build supports, the preferred one first.
fn pythons_of(build: &FrameworkBuild) -> impl Iterator<Item = Version> {
    let oldest = build.oldest_python.as_ref();
    let newest = build.newest_python.as_ref();
    all_pythons().filter(move |python| {
        oldest.is_none_or(|oldest| python >= oldest) && newest.is_none_or(|newest| python <= newest)
    })
}
