//! Resolves a cell whose `from` names an environment that exists already. Only a lock file has
//! packages to fetch.

use std::path::Path;

use super::context::Context;
use super::wheels;
use crate::environment::index::PackageIndex;
use crate::environment::locked::UserLock;
use crate::environment::spec::EnvironmentSpec;
use crate::model::{Axis, Error, Existing, Version, VersionRequest};
use crate::util::files;

/// The folders of a virtual or conda environment that activating it puts on `PATH`.
const PROGRAM_FOLDERS: &[&str] = if cfg!(windows) {
    &["Scripts", "", "Library/bin"]
} else {
    &["bin"]
};

pub async fn resolve(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    existing: &Existing,
    glibc: &Version,
) -> Result<(), Error> {
    match existing {
        Existing::Image(_) => Ok(()),
        Existing::Python(folder) => activate(context, spec, folder),
        Existing::Lock { file, groups } => {
            let lock = UserLock::read(context.folder(), file, groups)
                .map_err(|why| context.input_error(&format!("under `from`, {why}.")))?;
            install(context, spec, &lock, glibc).await
        }
    }
}

fn activate(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    written: &Path,
) -> Result<(), Error> {
    let folder = files::locate(context.folder(), written);
    let programs: Vec<_> = PROGRAM_FOLDERS
        .iter()
        .map(|name| folder.join(name))
        .collect();
    // Without this, the next Python on `PATH` would be tested in its place.
    let python = format!("python{}", std::env::consts::EXE_SUFFIX);
    if !programs.iter().any(|folder| folder.join(&python).is_file()) {
        return Err(context.input_error(&format!(
            "under `from`, {} has no Python; name the folder of a virtual or conda environment, relative to the matrix file.",
            written.display()
        )));
    }
    spec.activated = programs.iter().map(|it| it.display().to_string()).collect();
    Ok(())
}

async fn install(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    lock: &UserLock,
    glibc: &Version,
) -> Result<(), Error> {
    let series = match context.cell.request(Axis::Python) {
        VersionRequest::Implied => lock.python(),
        request => request.series().cloned(),
    };
    let target = wheels::resolve_python(context, spec, series, glibc).await?;
    if !lock.allows_python(&target.python) {
        let python = &target.python;
        return Err(Error::Unavailable(format!(
            "The lock is not for Python {python}."
        )));
    }
    let entries = lock
        .entries(target.platform, &target.python)
        .map_err(|why| {
            Error::Untested(format!(
                "The lock has an entry that cannot be installed here: {why}."
            ))
        })?;
    // Every version was chosen by the user, so a missing one is no missing build but a broken lock.
    match wheels::resolve_wheels(context, spec, None, entries, &target).await {
        Err(Error::Unavailable(why)) => Err(Error::Uninstallable(format!(
            "The lock cannot be installed. {why}"
        ))),
        other => other,
    }
}
