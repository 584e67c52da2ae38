//! Reads Poetry's tables in a `pyproject.toml`.

use pep440_rs::VersionSpecifiers;
use pep508_rs::MarkerTree;
use toml::Value;

use super::dependency::Dependency;
use super::error::ProjectError;
use super::project::{Index, PYTHON, Project};
use super::toml_file::{entries, items, marker_at, one_or_many, parse_marker, strings, text_at};
use crate::model::Version;
use crate::util::requirement::project_name;

/// Adds the content of the table `tool.poetry` to a project.
pub fn read(project: &mut Project, poetry: &Value) -> Result<(), ProjectError> {
    for source in items(poetry, "source") {
        if let (Some(url), None | Some("primary" | "default")) =
            (text_at(source, "url"), text_at(source, "priority"))
        {
            project.indexes.push(Index {
                url: url.to_owned(),
                is_first: true,
            });
        }
    }

    for (name, choices) in entries(poetry, "dependencies") {
        for entry in one_or_many(choices) {
            let Some(mut dependency) = parse_entry(name, entry, poetry)? else {
                continue;
            };
            if is_optional(entry) || name == PYTHON {
                dependency.pip_requirement = None;
            }
            if !is_optional(entry) {
                project.dependencies.push(dependency);
                continue;
            }
            for (extra, names) in entries(poetry, "extras") {
                if strings(Some(names)).any(|listed| project_name(listed) == dependency.name) {
                    project.add_to_group(extra, dependency.clone());
                }
            }
        }
    }

    for (group, table) in entries(poetry, "group") {
        if !is_optional(table) {
            project
                .default_groups
                .get_or_insert_default()
                .push(project_name(group));
        }
        for (name, choices) in entries(table, "dependencies") {
            for entry in one_or_many(choices) {
                if let Some(dependency) = parse_entry(name, entry, poetry)? {
                    project.add_to_group(group, dependency);
                }
            }
        }
    }
    Ok(())
}

fn is_optional(table: &Value) -> bool {
    table.get("optional").and_then(Value::as_bool) == Some(true)
}

/// Parses an entry, which is either its versions or a table with `version`.
pub fn parse_entry(
    name: &str,
    entry: &Value,
    poetry: &Value,
) -> Result<Option<Dependency>, ProjectError> {
    let mut requirement = name.to_owned();
    let extras: Vec<&str> = strings(entry.get("extras")).collect();
    if !extras.is_empty() {
        requirement += &format!("[{}]", extras.join(","));
    }
    let versions = entry.get("version").unwrap_or(entry).as_str();
    let location = ["url", "path", "git"]
        .iter()
        .find_map(|key| text_at(entry, key));
    match (location, versions) {
        (Some(location), _) => requirement += &format!(" @ {}", location.replace(' ', "%20")),
        (None, Some(versions)) => requirement += &pip_bounds(versions),
        (None, None) => {}
    }
    let Some(mut dependency) = Dependency::parse(&requirement)? else {
        return Ok(None);
    };

    dependency.marker = marker_of(entry)?;
    if versions.is_none() || !dependency.marker.is_true() {
        dependency.pip_requirement = None;
    }
    let mut sources = items(poetry, "source").iter();
    let source = text_at(entry, "source")
        .and_then(|name| sources.find(|source| text_at(source, "name") == Some(name)));
    dependency.index = source
        .and_then(|source| text_at(source, "url"))
        .map(str::to_owned);
    Ok(Some(dependency))
}

/// Returns the marker that an entry's `markers`, `platform` and `python` make together.
fn marker_of(entry: &Value) -> Result<MarkerTree, ProjectError> {
    let mut marker = marker_at(entry, "markers")?;
    if let Some(platform) = text_at(entry, "platform") {
        marker.and(parse_marker(&format!("sys_platform == '{platform}'"))?);
    }
    let pythons: VersionSpecifiers = text_at(entry, "python")
        .and_then(|bounds| pip_bounds(bounds).parse().ok())
        .unwrap_or_default();
    for bound in pythons.iter().map(ToString::to_string) {
        let (operator, version) =
            bound.split_at(bound.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        marker.and(parse_marker(&format!(
            "python_full_version {operator} '{version}'"
        ))?);
    }
    Ok(marker)
}

/// Translates Poetry's `^2.1`, `~2.1` and `2.1` into pip's bounds.
/// Bounds that pip cannot express are left open.
fn pip_bounds(versions: &str) -> String {
    // Of alternatives, which are written in rising order, an installer takes the last.
    let versions = versions.rsplit('|').next().unwrap_or(versions).trim();
    if versions.parse::<VersionSpecifiers>().is_ok() {
        return versions.to_owned();
    }
    let Some(lowest) = Version::leading(versions.trim_start_matches(['^', '~'])) else {
        return String::new();
    };
    // `^2.1` allows any later 2.x, while `^0.2` and `~2.1` also keep the minor fixed.
    let fixed_numbers = match versions.chars().next() {
        Some('^') if lowest.major() > 0 => 1,
        Some('^' | '~') => 2,
        _ => return format!("=={versions}"),
    };
    format!(">={lowest},=={}.*", lowest.truncated(fixed_numbers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poetry_bounds_become_pip_bounds() {
        for (poetry, pip) in [
            ("^2.1", ">=2.1,==2.*"),
            ("^0.4.1", ">=0.4.1,==0.4.*"),
            ("~2.1.3", ">=2.1.3,==2.1.*"),
            ("2.1.*", "==2.1.*"),
            (">=2,<3", ">=2,<3"),
            ("^1 || ^2", ">=2,==2.*"),
            ("*", ""),
        ] {
            assert_eq!(pip_bounds(poetry), pip, "{poetry}");
        }
    }
}
