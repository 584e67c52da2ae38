//! Works out which release and build of a framework (such as torch 2.9, `cu126`) a cell asks for,
//! and where its wheel is. A cell is one combination of versions under test.
//!
//! The first source is the catalog, a built-in table with a row for each known build. The Python
//! index is asked only where the catalog cannot tell.

use super::context::Context;
use crate::catalog::{self, BuildChoice};
use crate::environment::index::PackageIndex;
use crate::environment::request::PackageRequest;
use crate::environment::spec::DEFAULT_PYTHON;
use crate::matrix::template;
use crate::model::{
    Axis, BuildSource, Cell, Coordinates, Error, Framework, FrameworkBuild, FrameworkRequest,
    Platform, Version,
};
use crate::packages::{WheelIndex, WheelTarget};
use crate::requirements::PYTHON_MINORS;

/// The build of a framework that a cell means.
pub struct ChosenBuild {
    pub framework: &'static Framework,
    /// `None` means whichever release is newest.
    pub release: Option<Version>,
    /// The catalog's row for it, if it has one.
    pub row: Option<&'static FrameworkBuild>,
    /// A name such as `cu126`. The public index's build has none, unless the cell names it.
    pub name: Option<String>,
    /// The CUDA that it was built for, if its row or its name says so.
    pub cuda: Option<Version>,
    /// The newest Python that it supports.
    pub newest_python: Option<Version>,
    /// Where its wheel is, or why that cannot be reached.
    pub location: Result<WheelLocation, Error>,
    /// The requirement to install: [`Framework::package`] with its placeholders filled in.
    pub package: String,
}

pub enum WheelLocation {
    Index(WheelIndex),
    /// A file pattern, relative to the matrix file.
    Files(String),
}

impl ChosenBuild {
    /// Whether CUDA and cuDNN are linked into the framework's own library.
    pub fn is_static(&self) -> bool {
        self.row.is_some_and(|row| row.linked_statically)
    }

    pub fn is_public(&self) -> bool {
        matches!(self.location, Ok(WheelLocation::Index(WheelIndex::Public)))
    }

    /// Returns the build's row. Without one, it returns the row with the newest CUDA (of
    /// `cuda_major`, if that is given) of the nearest release that is not newer.
    pub fn nearest_row(&self, cuda_major: Option<u32>) -> Option<&'static FrameworkBuild> {
        self.row.or_else(|| {
            nearest_rows(self.framework, self.release.as_ref())
                .filter(|row| cuda_major.is_none_or(|major| row.cuda.major() == major))
                .max_by_key(|row| &row.cuda)
        })
    }
}

/// Chooses the build for a cell whose CUDA is `cuda`. Returns `None` if the cell has no framework.
pub async fn choose(
    context: &Context<'_, impl PackageIndex>,
    cuda: Option<&Version>,
) -> Result<Option<ChosenBuild>, Error> {
    let cell = context.cell;
    let (Some(request), Some(framework)) = (cell.framework(), cell.framework_spec()) else {
        return Ok(None);
    };
    if let Some(script) = &framework.script
        && !context.folder().join(script).is_file()
    {
        return Err(context.no_such_path("script", &framework.name, script));
    }

    let cuda_in_name = request.build.as_deref().and_then(catalog::cuda_of_build);
    let cuda = cuda_in_name.as_ref().or(cuda);
    let (request, found_for_python) = with_known_release(context, framework, request, cuda).await?;

    let (row, mut is_public) = find_row(framework, &request, cuda, cuda_in_name.is_some())?;
    if framework.on_torch_index
        && is_public_without_cuda(framework, &request, context.index.platform())
    {
        is_public = false;
    }
    let name = row
        .map(|row| row.build.clone())
        .or(request.build.clone())
        .or(cuda.map(catalog::build_name));
    // The more precise of the two versions wins, as a cell's 2.9.1 does over a row's 2.9.
    let release = match (&request.version, row) {
        (Some(version), Some(row)) if version.precision() > row.series.precision() => {
            Some(version.clone())
        }
        (_, Some(row)) => Some(row.series.clone()),
        (version, None) => version.clone(),
    };
    let built_for = row.map(|row| row.cuda.clone()).or(cuda_in_name.clone());

    let cuda = built_for.as_ref().or(cuda);
    let values = placeholders(cell, framework, release.as_ref(), name.as_deref(), cuda);
    let location = if is_public {
        Ok(WheelLocation::Index(WheelIndex::Public))
    } else {
        vendor_location(framework, row, name.as_deref(), &values)
            .unwrap_or_else(|| Err(not_on_public_index(framework, release.as_ref(), cuda)))
    };

    let release_python = found_for_python.or(row.and_then(|row| row.newest_python.clone()));
    Ok(Some(ChosenBuild {
        framework,
        package: fill(framework, &framework.package, &values)?,
        name: if is_public && request.build.is_none() {
            None
        } else {
            name
        },
        newest_python: release_python
            .into_iter()
            .chain(framework.newest_python.clone())
            .min(),
        release,
        row,
        cuda: built_for,
        location,
    }))
}

/// Whether the public index has a release of PyTorch only without CUDA. That is so of all releases
/// for Windows, and of the older ones for aarch64.
fn is_public_without_cuda(
    framework: &Framework,
    request: &FrameworkRequest,
    platform: Platform,
) -> bool {
    let name = framework.like.as_ref().unwrap_or(&framework.name);
    let mut builds = catalog::built_in_builds(name).into_iter().flatten();
    let public = builds.find(|build| {
        let is_wanted = request
            .version
            .as_ref()
            .is_some_and(|it| build.release().starts_with(it));
        is_wanted && build.platform == platform && build.index.is_none()
    });
    platform.is_windows() || public.is_some_and(|build| build.is_cpu_only())
}

/// Asks the index for the release, if the catalog cannot tell which one the cell means.
/// Returns the request with that release, and the Python for which it was found.
async fn with_known_release(
    context: &Context<'_, impl PackageIndex>,
    framework: &Framework,
    request: &FrameworkRequest,
    cuda: Option<&Version>,
) -> Result<(FrameworkRequest, Option<Version>), Error> {
    if !needs_index(framework, request) {
        return Ok((request.clone(), None));
    }
    let values = placeholders(
        context.cell,
        framework,
        request.version.as_ref(),
        None,
        cuda,
    );
    let requirement = pinned_to(
        &fill(framework, &framework.package, &values)?,
        request.version.as_ref(),
    );

    let mut first_refusal = None;
    for python in pythons_to_try(context.cell, framework, request) {
        let target = WheelTarget {
            python: python.clone(),
            ..WheelTarget::any(context.index.platform())
        };
        let newest = PackageRequest::NewestRelease {
            requirement: requirement.clone(),
            target,
        };
        match context.find(newest).await {
            Ok(found) => {
                return Ok((
                    FrameworkRequest {
                        version: found.version,
                        ..request.clone()
                    },
                    Some(python),
                ));
            }
            Err(Error::Unavailable(why)) => first_refusal = first_refusal.or(Some(why)),
            Err(error) => return Err(error),
        }
    }

    let may_be_on_vendor_index =
        request.build.is_some() || catalog::builds_of(framework, request).any(|row| !row.public);
    if may_be_on_vendor_index {
        return Ok((request.clone(), None));
    }
    Err(Error::Unavailable(first_refusal.unwrap_or_default()))
}

/// Whether only the index can say which release the cell means, or for which Pythons it was built.
fn needs_index(framework: &Framework, request: &FrameworkRequest) -> bool {
    let rows: Vec<_> = catalog::builds_of(framework, request).collect();
    let precision = request.version.as_ref().map_or(0, Version::precision);
    let is_listed = !rows.is_empty()
        && rows
            .iter()
            .all(|row| precision >= row.series.precision().max(2));
    let is_described_by_user = rows.iter().any(|row| row.is_from_matrix);
    framework.complete_majors.is_empty()
        && may_be_public(framework)
        && !is_listed
        && !is_described_by_user
}

/// Whether the public index may have the framework. If the user gives a source for it, the public
/// index counts only if one of its rows says so.
fn may_be_public(framework: &Framework) -> bool {
    framework.source.is_none() || catalog::all_builds(framework).any(|row| row.public)
}

/// Returns the Pythons for which to ask the index for the framework, in order.
fn pythons_to_try(cell: &Cell, framework: &Framework, request: &FrameworkRequest) -> Vec<Version> {
    if let Some(python) = cell.request(Axis::Python).series()
        && python.precision() > 1
    {
        return vec![python.truncated(2)];
    }
    let newest_row = catalog::builds_of(framework, request)
        .filter(|row| row.public)
        .max_by_key(|row| &row.series);
    match newest_row.and_then(|row| row.newest_python.clone()) {
        Some(newest) => vec![newest.min(Version::new(&DEFAULT_PYTHON))],
        None => PYTHON_MINORS.map(|minor| Version::new(&[3, minor])).into(),
    }
}

/// Returns the catalog's row for the build, and whether the build is the one on the public index.
/// `name_tells_cuda` says whether the build's name, like `cu126`, gives its CUDA version.
fn find_row(
    framework: &'static Framework,
    request: &FrameworkRequest,
    cuda: Option<&Version>,
    name_tells_cuda: bool,
) -> Result<(Option<&'static FrameworkBuild>, bool), Error> {
    match catalog::choose_build(framework, request, cuda) {
        BuildChoice::NoSuchBuild(why) => Err(Error::Unavailable(why)),
        BuildChoice::Build(row) => Ok((Some(row), row.public)),
        BuildChoice::Elsewhere => Ok((None, false)),
        BuildChoice::Unlisted => {
            let has_other_source = framework.source.is_some() || framework.on_torch_index;
            let is_elsewhere = request.build.is_some() && (has_other_source || !name_tells_cuda);
            Ok((
                None,
                framework.complete_majors.is_empty() && may_be_public(framework) && !is_elsewhere,
            ))
        }
    }
}

/// Returns where a build that is not on the public index can be found, or `None` if nothing says
/// so.
fn vendor_location(
    framework: &Framework,
    row: Option<&FrameworkBuild>,
    name: Option<&str>,
    values: &Coordinates,
) -> Option<Result<WheelLocation, Error>> {
    let source = row
        .and_then(|row| row.found_at.as_ref())
        .or(framework.source.as_ref());
    match source {
        Some(BuildSource::Index(url)) => {
            Some(fill(framework, url, values).map(|url| WheelLocation::Index(WheelIndex::Url(url))))
        }
        Some(BuildSource::Wheel(pattern)) => {
            Some(fill(framework, pattern, values).map(WheelLocation::Files))
        }
        None if framework.on_torch_index => Some(Ok(WheelLocation::Index(WheelIndex::Torch(
            name?.to_owned(),
        )))),
        None => None,
    }
}

/// Returns the catalog's rows for a release or, for a later one, for the last release before it.
fn nearest_rows<'a>(
    framework: &'a Framework,
    release: Option<&Version>,
) -> impl Iterator<Item = &'a FrameworkBuild> + use<'a> {
    let nearest = catalog::all_builds(framework)
        .map(|row| &row.series)
        .filter(|series| {
            release.is_none_or(|release| *series <= release || series.starts_with(release))
        })
        .max();
    catalog::all_builds(framework).filter(move |row| Some(&row.series) == nearest)
}

/// Returns the values for the placeholders in a framework's package name, index or file pattern.
fn placeholders(
    cell: &Cell,
    framework: &Framework,
    release: Option<&Version>,
    name: Option<&str>,
    cuda: Option<&Version>,
) -> Coordinates {
    let newest_known = nearest_rows(framework, release).map(|row| &row.cuda).max();
    let oldest_known = catalog::all_builds(framework).map(|row| &row.cuda).min();

    let mut values = cell.axes();
    values.shift_remove(Axis::Cuda.key());
    if let Some(cuda) = cuda.or(newest_known).or(oldest_known) {
        values.insert(Axis::Cuda.to_string(), cuda.to_string());
    }
    if let Some(release) = release {
        values.insert("version".into(), release.to_string());
    }
    if let Some(name) = name {
        values.insert("build".into(), name.into());
    }
    values
}

/// Fills in the placeholders of `text`. Fails if one of them has no value.
fn fill(framework: &Framework, text: &str, values: &Coordinates) -> Result<String, Error> {
    let names: Vec<&str> = template::names(text).collect();
    template::fill(text, &names, values).map_err(|name| {
        Error::Untested(format!(
            "Finding {} takes the cell's {name}, and it names none. Write one in the cell.",
            framework.title
        ))
    })
}

/// Returns a requirement such as `torch==2.9.*`.
pub fn pinned_to(package: &str, series: Option<&Version>) -> String {
    series.map_or(package.into(), |series| format!("{package}=={series}.*"))
}

pub fn not_on_public_index(
    framework: &Framework,
    release: Option<&Version>,
    cuda: Option<&Version>,
) -> Error {
    let release = release
        .map(|release| format!(" {release}"))
        .unwrap_or_default();
    let cuda = cuda
        .map(|cuda| format!(" for CUDA {}", cuda.truncated(2)))
        .unwrap_or_default();
    Error::Untested(format!(
        "{}{release}{cuda} is not on the public index. Give `frameworks: {{ {}: … }}` the `index` or `wheel` that has it, and name its +BUILD.",
        framework.title,
        framework.like.as_ref().unwrap_or(&framework.name)
    ))
}
