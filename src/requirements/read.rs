//! Gives each file that lists a project's requirements to the reader of its kind.

use std::path::{Path, PathBuf};

use super::error::ProjectError;
use super::pip::{ListKind, PipReader};
use super::project::Project;
use super::{conda, lock, pixi, pyproject, source, toml_file};
use crate::model::Version;

/// Reads what the files together say about a project.
pub fn read_project(paths: &[PathBuf]) -> Result<Project, ProjectError> {
    let mut project = Project::default();
    for path in paths {
        read_file(&mut project, path).map_err(|error| error.in_file(path))?;
        for dependency in project
            .dependencies
            .iter_mut()
            .chain(&mut project.constraints)
        {
            if dependency.place.is_empty() {
                dependency.place = path.display().to_string();
            }
        }
    }
    Ok(project)
}

/// Reads one of pip's lists, whatever its name.
pub fn read_list(path: &Path) -> Result<Project, ProjectError> {
    read_as(path, ListKind::Requirements)
}

/// Reads a list of constraints.
pub fn read_constraints(path: &Path) -> Result<Project, ProjectError> {
    read_as(path, ListKind::Constraints)
}

fn read_as(path: &Path, kind: ListKind) -> Result<Project, ProjectError> {
    let mut project = Project::default();
    let read = PipReader::new(&mut project).read_file(path, kind);
    read.map_err(|error| error.in_file(path))?;
    Ok(project)
}

/// Returns the series of the Python that a folder's `.python-version` names.
pub fn usual_python(folder: &Path) -> Option<Version> {
    let text = source::read_text(&folder.join(".python-version")).ok()?;
    let mut lines = text
        .lines()
        .map(|line| line.trim().trim_start_matches("cpython"));
    let version = lines.find_map(|line| Version::leading(line.trim_start_matches(['-', '@'])))?;
    (version.precision() > 1).then(|| version.truncated(2))
}

/// Reads one file, whose name tells its kind.
fn read_file(project: &mut Project, path: &Path) -> Result<(), ProjectError> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str() {
        Some("lock") if !has_prefix(path, "requirements") => {
            lock::read_uv(project, &source::read_text(path)?)
        }
        Some("toml") if has_prefix(path, "pylock.") => {
            lock::read_pylock(project, &source::read_text(path)?)
        }
        Some("toml") if has_prefix(path, "pixi.") => {
            pixi::read(project, &toml_file::parse(&source::read_text(path)?)?)
        }
        Some("toml") => pyproject::read(project, &source::read_text(path)?),
        Some("yml" | "yaml") => conda::read(project, &source::read_text(path)?, path),
        _ => PipReader::new(project).read_file(path, ListKind::Requirements),
    }
}

fn has_prefix(path: &Path, prefix: &str) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with(prefix)
}
