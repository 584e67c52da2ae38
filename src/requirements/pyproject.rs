//! Reads the dependencies in a `pyproject.toml`, from the standard tables and from uv's.

use toml::Value;

use super::dependency::Dependency;
use super::error::ProjectError;
use super::project::{Index, PYTHON, Project};
use super::toml_file::{self, entries, items, marker_at, one_or_many, strings, text_at, value_at};
use super::{pixi, poetry};
use crate::util::requirement::project_name;

/// Adds the content of a `pyproject.toml` to a project.
pub fn read(project: &mut Project, text: &str) -> Result<(), ProjectError> {
    let file = toml_file::parse(text)?;
    let name = text_at(&file, "project.name").or(text_at(&file, "tool.poetry.name"));
    if project.name.is_none() {
        project.name = name.map(str::to_owned);
    }

    if let Some(versions) = text_at(&file, "project.requires-python") {
        let python = Dependency::parse(&format!("{PYTHON} {versions}"))?;
        project.dependencies.extend(python.map(|python| Dependency {
            pip_requirement: None,
            ..python
        }));
    }
    for requirement in strings(value_at(&file, "project.dependencies")) {
        project.dependencies.extend(Dependency::parse(requirement)?);
    }
    for table in ["project.optional-dependencies", "dependency-groups"] {
        for (group, list) in entries(&file, table) {
            read_group(project, group, one_or_many(list), name)?;
        }
    }
    if let Some(poetry) = value_at(&file, "tool.poetry") {
        poetry::read(project, poetry)?;
    }
    if let Some(pixi) = value_at(&file, "tool.pixi") {
        pixi::read(project, pixi)?;
    }
    if let Some(uv) = value_at(&file, "tool.uv") {
        read_uv_lists(project, uv)?;
        read_uv_indexes(project, uv)?;
    }
    Ok(())
}

/// Reads an extra or a dependency group. One that names the project itself includes those extras.
fn read_group(
    project: &mut Project,
    group: &str,
    list: &[Value],
    own_name: Option<&str>,
) -> Result<(), ProjectError> {
    let mut included = Vec::from_iter(
        list.iter()
            .filter_map(|item| text_at(item, "include-group"))
            .map(project_name),
    );
    for requirement in list.iter().filter_map(Value::as_str) {
        match Dependency::parse(requirement)? {
            Some(own) if own_name.is_some_and(|name| project_name(name) == own.name) => {
                included.extend(own.extras)
            }
            Some(dependency) => project.add_to_group(group, dependency),
            None => {}
        }
    }
    project
        .groups
        .entry(project_name(group))
        .or_default()
        .extend(included);
    Ok(())
}

fn read_uv_lists(project: &mut Project, uv: &Value) -> Result<(), ProjectError> {
    if let Some(list) = uv.get("dev-dependencies") {
        read_group(project, "dev", one_or_many(list), None)?;
    }
    match uv.get("default-groups") {
        Some(Value::String(_all)) => {
            project.default_groups = Some(project.groups.keys().cloned().collect())
        }
        Some(list) => {
            project.default_groups = Some(strings(Some(list)).map(project_name).collect())
        }
        None => {}
    }
    for requirement in strings(uv.get("constraint-dependencies")) {
        project.constraints.extend(Dependency::parse(requirement)?);
    }
    for requirement in strings(uv.get("override-dependencies")) {
        if let Some(replacement) = Dependency::parse(requirement)? {
            for dependency in project
                .dependencies
                .iter_mut()
                .filter(|dependency| dependency.name == replacement.name)
            {
                dependency.versions = pep440_rs::VersionSpecifiers::empty();
            }
            project.constraints.push(replacement);
        }
    }
    Ok(())
}

/// Reads which indexes uv is told to use, and which package must come from which.
fn read_uv_indexes(project: &mut Project, uv: &Value) -> Result<(), ProjectError> {
    let is_explicit = |index: &&Value| index.get("explicit").and_then(Value::as_bool) == Some(true);
    let listed = items(uv, "index")
        .iter()
        .filter(|index| !is_explicit(index))
        .filter_map(|index| text_at(index, "url"));
    // uv takes a package from the first index that has it.
    for url in listed
        .chain(strings(uv.get("extra-index-url")))
        .chain(text_at(uv, "index-url"))
    {
        project.indexes.push(Index {
            url: url.to_owned(),
            is_first: true,
        });
    }

    for (name, sources) in entries(uv, "sources") {
        let name = project_name(name);
        // uv ignores the source of a package that only another one requires.
        if !project
            .dependencies
            .iter()
            .any(|dependency| dependency.name == name)
        {
            continue;
        }
        for source in one_or_many(sources) {
            let index_name = text_at(source, "index");
            let index = items(uv, "index")
                .iter()
                .find(|index| index_name.is_some() && text_at(index, "name") == index_name);
            project.constraints.push(Dependency {
                name: name.clone(),
                index: index
                    .and_then(|index| text_at(index, "url"))
                    .map(str::to_owned),
                is_from_url: index_name.is_none(),
                marker: marker_at(source, "marker")?,
                group: text_at(source, "extra")
                    .or(text_at(source, "group"))
                    .map(project_name),
                ..Dependency::default()
            });
        }
    }
    Ok(())
}
