//! Chooses the rows of a first matrix. Each framework gets one for the top of the project's ranges,
//! one with the newest libraries and Python, and one for the floor.

use super::releases::{self, Release, build_of, gpu_package};
use super::sources::Sources;
use crate::catalog;
use crate::model::{Framework, FrameworkRequest, Version, VersionRule};
use crate::requirements::{Dependency, IndexKind, PYTHON, Project};
use crate::util::text;

const FLOOR: &str = "The floor of the project's ranges.";

/// One line of `include`.
#[derive(Clone, Default, PartialEq)]
pub struct Row {
    pub framework: Option<FrameworkRequest>,
    pub cuda: Option<Version>,
    pub cudnn: Option<Version>,
    pub python: Option<Version>,
    /// Whether dependencies get their oldest releases.
    pub is_lowest: bool,
    /// The series of the first of [`Rows::packages`], if that stands in place of a framework.
    pub package: Option<Version>,
}

/// The cells of a first matrix.
#[derive(Default)]
pub struct Rows {
    /// Each row, after the comment that explains it.
    pub list: Vec<(String, Row)>,
    /// The project's other packages with GPU code, which become axes.
    pub packages: Vec<String>,
    pub frameworks: Vec<&'static Framework>,
    pub warnings: Vec<String>,
}

impl Rows {
    /// Chooses rows for the `named` frameworks, or else for what the project requires.
    pub fn choose(sources: &Sources, named: &[FrameworkRequest]) -> Result<Self, String> {
        let project = &sources.project;
        let required = project.dependencies.iter().filter(|it| it.group.is_none());
        let mut packages = Vec::from_iter(required.filter_map(|it| Some((gpu_package(it)?, it))));
        packages.sort_by_key(|(package, _)| &package.name);
        packages.dedup_by_key(|(package, _)| &package.name);
        let mut rows = Self {
            packages: packages.iter().map(|(_, it)| it.name.clone()).collect(),
            ..Self::default()
        };

        for request in named.iter().filter(|request| request.name != "none") {
            rows.add_framework(sources, find_framework(&request.name)?, request);
        }
        if !named.is_empty() {
            return Ok(rows);
        }
        let under_packages = packages
            .iter()
            .filter_map(|(it, _)| releases::framework_under(it));
        for framework in required_frameworks(project, under_packages.collect(), packages.is_empty())
        {
            let request = FrameworkRequest {
                name: framework.name.clone(),
                version: None,
                build: None,
            };
            rows.add_framework(sources, framework, &request);
        }
        if let Some((package, dependency)) = packages.first().filter(|_| rows.list.is_empty()) {
            let allowed = releases::of_package(project, package, dependency);
            rows.add_package(sources, dependency, &allowed);
        }
        rows.warn_of_cpu_builds(project);
        Ok(rows)
    }

    fn add(&mut self, comment: String, row: Row) {
        if self.list.iter().all(|(_, other)| *other != row) {
            self.list.push((comment, row));
        }
    }

    fn add_framework(
        &mut self,
        sources: &Sources,
        framework: &'static Framework,
        named: &FrameworkRequest,
    ) {
        let project = &sources.project;
        let dependency = project.dependency_on(framework);
        let cuda = project.pinned_cuda().or_else(|| dependency?.cuda_in_name());
        let cuda = cuda.or_else(|| cuda_of_index(project, framework));
        let mut request = named.clone();
        let mut allowed = Vec::new();
        if request.version.is_none() && request.build.is_none() {
            request.version = dependency.and_then(Dependency::pinned_version);
            request.build = dependency.and_then(pinned_build);
            if request.version.is_none() {
                allowed = releases::of_framework(project, framework, cuda.as_ref());
                request.version = allowed.last().map(|it| it.series.clone());
            }
            self.warnings
                .extend(dependency.and_then(|it| departure(it, &request)));
        }

        let build = build_of(framework, &request, cuda.as_ref());
        let release = build.map(|build| Release::of_build(project, build));
        let release = release.filter(|it| !it.pythons.is_empty());
        let release = release.unwrap_or_else(|| Release::unknown(project));
        let top = Row {
            framework: Some(request.clone()),
            cuda,
            cudnn: project.pinned_cudnn(),
            python: usual_python(sources, &release),
            ..Row::default()
        };
        let libraries = match top.cuda.is_some() || top.cudnn.is_some() {
            true => "the project asks for",
            false => "it was built for",
        };
        let title = &framework.title;
        self.add(
            format!("{title} on the libraries that {libraries}."),
            top.clone(),
        );

        let mut newest = with_newest_python(project, &top, &release);
        // pip would install the project's own pins of NVIDIA's libraries beside the axes'.
        let pins_libraries = project
            .dependencies
            .iter()
            .any(|it| it.name.starts_with("nvidia-") && it.pin().is_some());
        if let Some(build) = build.filter(|it| !it.linked_statically && !pins_libraries) {
            // Before CUDA 11, a build runs only on its own minor.
            if build.cuda.major() >= 11 {
                newest.cuda = Some(build.cuda.truncated(1));
            }
            let cudnn = build
                .cudnn
                .as_ref()
                .filter(|_| framework.cudnn_rule != VersionRule::Exact);
            newest.cudnn = cudnn.map(|cudnn| cudnn.truncated(1));
        }
        self.add("On the newest releases that its rules take.".into(), newest);

        let oldest = floor_among(project, &allowed, dependency);
        request.version = oldest.map(|it| it.series.clone()).or(request.version);
        let floor = Row {
            framework: Some(request),
            ..top
        };
        self.add(
            FLOOR.into(),
            lowered(sources, floor, oldest.unwrap_or(&release)),
        );
        self.frameworks.push(framework);
    }

    /// Adds the rows of a package that uses CUDA without a framework.
    fn add_package(&mut self, sources: &Sources, dependency: &Dependency, allowed: &[Release]) {
        let project = &sources.project;
        let Some(newest) = allowed.last() else { return };
        let major = |version: &Option<Version>| version.as_ref().map(|it| it.truncated(1));
        let row = |release: &Release| Row {
            package: Some(release.series.clone()),
            cuda: project.pinned_cuda().or(major(&release.cuda)),
            cudnn: project.pinned_cudnn().or(major(&release.cudnn)),
            python: usual_python(sources, release),
            ..Row::default()
        };
        let top = row(newest);
        let on_newest_python = with_newest_python(project, &top, newest);
        self.add(
            format!(
                "{} on the libraries that it was built for.",
                dependency.name
            ),
            top,
        );
        self.add("On the newest Python.".into(), on_newest_python);
        let oldest = floor_among(project, allowed, Some(dependency)).unwrap_or(newest);
        self.add(FLOOR.into(), lowered(sources, row(oldest), oldest));
    }

    fn warn_of_cpu_builds(&mut self, project: &Project) {
        for package in catalog::packages() {
            let is_required = |name: &&String| {
                project
                    .dependencies
                    .iter()
                    .any(|it| it.name == **name && !it.is_from_conda)
            };
            if let Some(name) = package.overwritten_by.as_ref().filter(is_required)
                && self.frameworks.iter().all(|it| it.name != package.name)
            {
                let for_gpus = &package.projects[0];
                self.warnings.push(format!("{name} has no CUDA, so it is no `framework` here; its build for GPUs is {for_gpus}"));
            }
        }
    }
}

fn find_framework(name: &str) -> Result<&'static Framework, String> {
    catalog::framework(name).ok_or_else(|| {
        let names = Vec::from_iter(catalog::frameworks().iter().map(|it| &it.name));
        format!(
            "unknown framework `{name}`; {}",
            text::suggestion(name, &names)
        )
    })
}

/// Returns the frameworks that a project always needs, including the `implied` ones. If there are
/// none, and `or_optional` is set, it returns those of its extras and groups.
fn required_frameworks(
    project: &Project,
    implied: Vec<&Framework>,
    or_optional: bool,
) -> Vec<&'static Framework> {
    let all = catalog::frameworks().iter();
    let is_required = |framework: &&Framework| {
        let mut dependencies = project.dependencies.iter();
        dependencies.any(|it| it.group.is_none() && it.provides(framework))
            || implied.iter().any(|it| it.name == framework.name)
    };
    let required = Vec::from_iter(all.clone().filter(is_required));
    if !required.is_empty() || !or_optional {
        return required;
    }
    all.filter(|it| project.dependency_on(it).is_some())
        .collect()
}

/// Returns the CUDA of the index that a framework is taken from, such as PyTorch's `…/whl/cu118`.
fn cuda_of_index(project: &Project, framework: &Framework) -> Option<Version> {
    let own = project
        .dependencies
        .iter()
        .filter(|it| it.provides(framework));
    let own = own.filter_map(|it| it.index.as_deref());
    let mut urls = own.chain(project.indexes.iter().map(|index| &*index.url));
    urls.find_map(|url| match IndexKind::of(url) {
        IndexKind::Cuda(build) => catalog::cuda_of_build(build),
        _ => None,
    })
}

/// Returns the Python that a row must name, or `None` if the default will do.
fn usual_python(sources: &Sources, release: &Release) -> Option<Version> {
    let named = sources
        .python
        .as_ref()
        .filter(|it| release.pythons.contains(it));
    let python = named.or(release.pythons.first());
    python
        .filter(|it| Some(*it) != release.default_python.as_ref())
        .cloned()
}

fn has_python_range(project: &Project) -> bool {
    let mut dependencies = project.dependencies.iter();
    dependencies.any(|it| it.name == PYTHON && it.has_floor())
}

/// Returns the row on one of a release's Pythons, if the project declares a range of them.
fn on_python(project: &Project, row: Row, release: &Release, python: Option<&Version>) -> Row {
    match python.filter(|_| has_python_range(project)) {
        None => row,
        python => Row {
            python: python
                .filter(|it| Some(*it) != release.default_python.as_ref())
                .cloned(),
            ..row
        },
    }
}

fn with_newest_python(project: &Project, row: &Row, release: &Release) -> Row {
    on_python(project, row.clone(), release, release.pythons.iter().max())
}

/// Returns the oldest release if the project declares a floor for it. Otherwise it returns the
/// newest that runs on the project's oldest Python.
fn floor_among<'a>(
    project: &Project,
    allowed: &'a [Release],
    dependency: Option<&Dependency>,
) -> Option<&'a Release> {
    if dependency.is_some_and(Dependency::has_floor) {
        return allowed.first();
    }
    let oldest = allowed.iter().flat_map(|it| &it.pythons).min();
    let oldest = oldest.filter(|_| has_python_range(project))?;
    allowed.iter().rfind(|it| it.pythons.contains(oldest))
}

/// Returns the row with the oldest Python and dependencies that the project declares.
fn lowered(sources: &Sources, mut row: Row, release: &Release) -> Row {
    let project = &sources.project;
    let is_ranged = |it: &&Dependency| it.group.is_none() && it.has_floor() && it.pin().is_none();
    let is_framework =
        |it: &Dependency| catalog::frameworks().iter().any(|other| it.provides(other));
    let mut ranged = project.dependencies.iter().filter(is_ranged);
    // Where only a build tells the requirements, some of them may have floors.
    let mut package = sources.package.iter();
    row.is_lowest = ranged.any(|it| it.name != PYTHON && !is_framework(it))
        || package.any(|(_, it)| matches!(it.requirements(&[]), Ok(None)));
    row.python = usual_python(sources, release);
    on_python(project, row, release, release.pythons.iter().min())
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
