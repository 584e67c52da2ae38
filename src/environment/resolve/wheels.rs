//! Resolves the Python of a cell (one combination of versions under test) and its wheels. Those are
//! the framework's, and the entries under `packages` in the matrix file. An entry may hold
//! placeholders such as `{cuda}`, which are filled with the cell's values.

use super::build::ChosenBuild;
use super::context::Context;
use super::framework_pins;
use super::stack::follows_pins;
use super::wheel_list::WheelList;
use crate::environment::entries::{Entries, wrong_hash};
use crate::environment::index::PackageIndex;
use crate::environment::request::{PackageRequest, Series};
use crate::environment::spec::{DEFAULT_PYTHON, EnvironmentSpec, InstalledFramework, PackageSet};
use crate::matrix::template;
use crate::model::{Axis, Error, PackageChoice, Version, VersionRequest};
use crate::packages::own_wheels::OwnWheel;
use crate::packages::{NoSolution, Pin, WheelTarget};
use crate::util::requirement::project_name;

/// Sets the Python and the wheels of `spec`. A cell that needs no Python gets neither.
pub async fn resolve(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    build: Option<&ChosenBuild>,
    glibc: &Version,
) -> Result<(), Error> {
    let has_packages =
        !context.settings.packages.is_empty() || context.cell.packages().next().is_some();
    let series = match context.cell.request(Axis::Python) {
        VersionRequest::Implied if build.is_none() && !has_packages => return Ok(()),
        VersionRequest::Implied => Some(default_python(build)),
        request => request.series().cloned(),
    };
    let target = resolve_python(context, spec, series, glibc).await?;

    if packages_depend_on_pins(context, build) {
        // The framework is resolved alone first, to learn the values that those entries need.
        let mut trial = spec.clone();
        resolve_wheels(context, &mut trial, build, Entries::default(), &target).await?;
        spec.resolved = trial.resolved;
    }
    let mut entries = package_entries(context, spec)?;
    add_package_axes(context, spec, &mut entries, &target).await?;
    resolve_wheels(context, spec, build, entries, &target).await
}

/// Sets the Python of `spec`, and returns what its wheels must fit.
pub async fn resolve_python(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    series: Series,
    glibc: &Version,
) -> Result<WheelTarget, Error> {
    spec.python = context.find(PackageRequest::Python(series)).await?;
    context.record(&mut spec.resolved, Axis::Python, &spec.python);
    let target = WheelTarget {
        platform: context.index.platform(),
        python: spec.python_series(),
        glibc: glibc.clone(),
    };
    spec.target = Some(target.clone());
    Ok(target)
}

/// Adds a requirement for each Python package that is an axis of the cell.
async fn add_package_axes(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    entries: &mut Entries,
    target: &WheelTarget,
) -> Result<(), Error> {
    for (name, choice) in context.cell.packages() {
        let bounds = match choice {
            PackageChoice::None => continue,
            PackageChoice::Match => String::new(),
            PackageChoice::Pinned(bounds) => bounds.clone(),
            PackageChoice::Latest => {
                let newest = PackageRequest::NewestRelease {
                    requirement: name.to_owned(),
                    target: target.clone(),
                };
                let release = context.find(newest).await?.version;
                release.map_or(String::new(), |release| format!("=={release}.*"))
            }
        };
        entries.named.push(format!("{name}{bounds}"));
        spec.package_axes.push(name.to_owned());
    }
    Ok(())
}

/// Returns the Python for a cell that names none.
fn default_python(build: Option<&ChosenBuild>) -> Version {
    let default = Version::new(&DEFAULT_PYTHON);
    let Some(build) = build else { return default };
    match &build.newest_python {
        // A release without a row in the built-in catalog of builds may have been found only for a
        // Python later than the default.
        Some(python) if build.row.is_none() => python.clone(),
        Some(python) => default.min(python.clone()),
        None => default,
    }
}

/// Whether an entry of `packages` has a placeholder whose value only the framework's wheels can
/// give.
fn packages_depend_on_pins(
    context: &Context<'_, impl PackageIndex>,
    build: Option<&ChosenBuild>,
) -> bool {
    let settings = context.settings;
    let is_pinned = |axis| follows_pins(build, context.cell, axis);
    settings
        .packages
        .iter()
        .flat_map(|entry| template::names(entry))
        .filter(|name| !settings.vars.iter().any(|var| var == name))
        .any(|name| match Axis::from_key(name) {
            Some(axis @ (Axis::Cuda | Axis::Component(_))) => {
                is_pinned(axis) || is_pinned(Axis::Cuda)
            }
            Some(Axis::Framework) => build.is_some_and(|build| build.row.is_none()),
            _ => false,
        })
}

/// Returns the entries of the matrix's `packages`, with this cell's values filled in.
fn package_entries(
    context: &Context<'_, impl PackageIndex>,
    spec: &EnvironmentSpec,
) -> Result<Entries, Error> {
    let cell = context.cell;
    let mut values = cell.axes();
    values.extend(spec.resolved.clone());

    let mut entries = Entries::default();
    for entry in &context.settings.packages {
        let uses_gpu = template::names(entry).any(|name| name == Axis::Gpu.key());
        if uses_gpu && cell.text(Axis::Gpu).is_none() {
            return Err(context.input_error(&format!(
                "`packages` uses {{gpu}}, and the cell `{}` names none; give it a `gpu`.",
                cell.id
            )));
        }
        // An entry that uses a value which this cell lacks is not meant for this cell.
        if let Ok(filled) = context.settings.fill(entry, &values) {
            entries
                .add(context.folder(), &filled, false)
                .map_err(|why| context.invalid_package(&why))?;
        }
    }
    Ok(entries)
}

/// Sets the wheels of `spec` to the framework's and those of `entries`.
pub async fn resolve_wheels(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    build: Option<&ChosenBuild>,
    entries: Entries,
    target: &WheelTarget,
) -> Result<(), Error> {
    let requirements = entries.requirements();
    let list = Box::pin(WheelList::new(context, spec, build, entries, target)).await?;
    let found = find_wheels(context, &list, build.is_some(), target).await?;
    spec.overridden = found.overridden.clone();
    spec.wheels = PackageSet {
        own_files: list.files.iter().map(|wheel| wheel.path.clone()).collect(),
        index: list.request.index.clone(),
        ..found.into()
    };
    for name in &spec.package_axes {
        if let Some(version) = installed_version(spec, &list.files, name) {
            spec.resolved.insert(name.clone(), version);
        }
    }

    let Some(build) = build else { return Ok(()) };
    record_framework(context, spec, build, &list.files)?;
    framework_pins::reconcile(context, spec, build, &requirements).await
}

async fn find_wheels(
    context: &Context<'_, impl PackageIndex>,
    list: &WheelList,
    has_framework: bool,
    target: &WheelTarget,
) -> Result<Pin, Error> {
    let wanted = &list.request;
    if wanted.requirements.is_empty() && wanted.stubs.is_empty() {
        return Ok(Pin::default());
    }
    let request = PackageRequest::Wheels {
        request: Box::new(wanted.clone()),
        descriptions: list.descriptions.clone(),
        target: target.clone(),
    };
    let is_lock = context.cell.existing().is_some();
    let has_wheel_under_test =
        has_framework || is_lock || !list.files.is_empty() || !wanted.stubs.is_empty();
    let found = match context.index.find(&request).await {
        // This is not "no such build": the wheel under test exists, and pip would build the
        // dependency from source.
        Err(Error::Unavailable(why) | Error::Uninstallable(why))
            if has_wheel_under_test && NoSolution(&why).lacks_wheels() =>
        {
            return Err(Error::Untested(format!(
                "A dependency has no wheel; list its sdist, or a wheel that you built, under `packages`. {why}"
            )));
        }
        other => other?,
    };
    let mut packages = found.packages.iter();
    match packages.find(|package| !wanted.allows(&package.name, &package.sha256)) {
        None => Ok(found),
        Some(package) if is_lock => Err(Error::Unavailable(format!(
            "It does not have the hash of {}.",
            package.file_name()
        ))),
        Some(package) => {
            Err(context.invalid_package(&wrong_hash(package.file_name(), &package.sha256)))
        }
    }
}

/// Returns the version of a project among the wheels of an index or the user's `files`.
fn installed_version(spec: &EnvironmentSpec, files: &[OwnWheel], project: &str) -> Option<String> {
    let from_index = spec
        .wheels
        .packages
        .iter()
        .map(|it| (&it.name, &it.version));
    let from_files = files.iter().map(|wheel| (&wheel.project, &wheel.version));
    let mut all = from_index.chain(from_files);
    all.find_map(|(name, version)| (project_name(name) == project).then(|| version.clone()))
}

/// Records which release of the framework the wheels hold.
fn record_framework(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    build: &ChosenBuild,
    files: &[OwnWheel],
) -> Result<(), Error> {
    let version_of = |project: &str| {
        installed_version(spec, files, project)
            .and_then(|version| Version::leading(&version))
            .ok_or_else(|| {
                context.input_error(&format!(
                    "no wheel of `{}` is named {project}.",
                    context.cell.id
                ))
            })
    };

    let framework = build.framework;
    let project = project_name(&build.package);
    let release = version_of(&project)?;
    let shown_release = match &framework.add_on {
        Some(add_on) => version_of(&project_name(add_on))?,
        None => release.clone(),
    };
    let mut value = format!("{} {shown_release}", framework.name);
    if let Some(name) = &build.name {
        value += &format!("+{name}");
    }
    spec.resolved.insert(Axis::Framework.to_string(), value);
    spec.framework = Some(InstalledFramework::new(framework, project, release));
    Ok(())
}
