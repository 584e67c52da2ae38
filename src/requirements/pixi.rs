//! Reads a `pixi.toml`, or the table `tool.pixi` of a `pyproject.toml`.

use toml::Value;

use super::dependency::Dependency;
use super::error::ProjectError;
use super::project::{Index, Project};
use super::toml_file::{entries, strings, text_at, value_at};
use super::{conda, poetry};

/// The tables of `target` that apply on this machine.
const TARGETS: &[&str] = if cfg!(windows) {
    &["win", "win-64"]
} else {
    &["unix", "linux", "linux-64"]
};

/// Adds pixi's dependencies to a project. Each feature becomes a group.
pub fn read(project: &mut Project, file: &Value) -> Result<(), ProjectError> {
    let name = text_at(file, "workspace.name").or(text_at(file, "project.name"));
    project.name = project.name.take().or(name.map(str::to_owned));
    let urls = strings(value_at(file, "pypi-options.extra-index-urls"));
    for url in urls.chain(text_at(file, "pypi-options.index-url")) {
        project.indexes.push(Index {
            url: url.to_owned(),
            is_first: true,
        });
    }

    let dependencies = dependencies_in(project, file)?;
    project.dependencies.extend(dependencies);
    for (name, feature) in entries(file, "feature") {
        for dependency in dependencies_in(project, feature)? {
            project.add_to_group(name, dependency);
        }
    }
    Ok(())
}

fn dependencies_in(
    project: &mut Project,
    feature: &Value,
) -> Result<Vec<Dependency>, ProjectError> {
    let targets = entries(feature, "target").filter(|(name, _)| TARGETS.contains(&name.as_str()));
    let mut dependencies = Vec::new();
    for table in [feature].into_iter().chain(targets.map(|(_, table)| table)) {
        for (name, entry) in entries(table, "dependencies") {
            project.is_for_conda = true;
            let versions = entry.get("version").unwrap_or(entry).as_str();
            dependencies.push(conda::parse_spec(&format!(
                "{name} {}",
                versions.unwrap_or("*")
            ))?);
        }
        for (name, entry) in entries(table, "pypi-dependencies") {
            // These are written as Poetry's are, but name their index by its URL.
            let dependency = poetry::parse_entry(name, entry, table)?;
            dependencies.extend(dependency.map(|dependency| Dependency {
                index: text_at(entry, "index").map(str::to_owned),
                ..dependency
            }));
        }
    }
    Ok(dependencies)
}
