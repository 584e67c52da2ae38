//! Reads the exact packages in a `uv.lock` or a `pylock.toml`, each with the machines on which it
//! is installed.

use std::collections::BTreeMap;

use pep508_rs::MarkerTree;
use toml::Value;

use super::dependency::Dependency;
use super::error::ProjectError;
use super::project::{PYTHON, Project};
use super::toml_file::{self, entries, items, marker_at, markers_at, strings, text_at};
use crate::util::requirement::project_name;

/// Adds the content of a `pylock.toml` (PEP 751) to a project.
pub fn read_pylock(project: &mut Project, text: &str) -> Result<(), ProjectError> {
    let file = start(project, text)?;
    project.environments = markers_at(&file, "environments")?;
    project.default_groups = Some(
        strings(file.get("default-groups"))
            .map(project_name)
            .collect(),
    );
    for name in strings(file.get("extras")).chain(strings(file.get("dependency-groups"))) {
        project.groups.entry(project_name(name)).or_default();
    }
    for package in items(&file, "packages") {
        project.dependencies.push(Dependency {
            marker: marker_at(package, "marker")?,
            is_from_url: ["vcs", "directory"]
                .iter()
                .any(|key| package.get(key).is_some()),
            location: pylock_location(package),
            ..pinned(package, "index")?
        });
    }
    Ok(())
}

/// Adds the content of a `uv.lock` to a project.
pub fn read_uv(project: &mut Project, text: &str) -> Result<(), ProjectError> {
    let file = start(project, text)?;
    if file.get("version").and_then(Value::as_integer) != Some(1) {
        return Err(ProjectError::NotUvLock);
    }
    project.environments = markers_at(&file, "supported-markers")?;
    let packages = items(&file, "package");

    // The project's own packages are those that are built from its folders.
    let mut groups: BTreeMap<Option<String>, Vec<&Value>> = BTreeMap::new();
    for own in packages.iter().filter(|package| is_own(package)) {
        project.folders.extend(uv_location(own));
        groups
            .entry(None)
            .or_default()
            .extend(items(own, "dependencies"));
        for (name, list) in
            entries(own, "optional-dependencies").chain(entries(own, "dev-dependencies"))
        {
            let edges = list.as_array().into_iter().flatten();
            groups
                .entry(Some(project_name(name)))
                .or_default()
                .extend(edges);
        }
    }
    // A script, and a workspace whose root is no package, have theirs in the manifest.
    groups
        .entry(None)
        .or_default()
        .extend(items(&file, "manifest.requirements"));
    for (name, list) in entries(&file, "manifest.dependency-groups") {
        let edges = list.as_array().into_iter().flatten();
        groups
            .entry(Some(project_name(name)))
            .or_default()
            .extend(edges);
    }

    for (group, edges) in groups {
        project
            .groups
            .extend(group.clone().map(|name| (name, Vec::new())));
        for (index, marker) in reachable(packages, edges)? {
            let package = &packages[index];
            project.dependencies.push(Dependency {
                marker,
                group: group.clone(),
                is_from_url: text_at(package, "source.registry").is_none()
                    && items(package, "wheels").is_empty(),
                location: uv_location(package),
                ..pinned(package, "source.registry")?
            });
        }
    }
    Ok(())
}

/// Parses a lock file, and notes the Pythons that it is for.
fn start(project: &mut Project, text: &str) -> Result<Value, ProjectError> {
    let file = toml_file::parse(text)?;
    project.is_locked = true;
    if let Some(versions) = text_at(&file, "requires-python") {
        project
            .dependencies
            .extend(Dependency::parse(&format!("{PYTHON} {versions}"))?);
    }
    Ok(file)
}

fn is_own(package: &Value) -> bool {
    ["source.editable", "source.virtual"]
        .iter()
        .any(|path| text_at(package, path).is_some())
}

fn pylock_location(package: &Value) -> Option<String> {
    if let Some((url, commit)) = text_at(package, "vcs.url").zip(text_at(package, "vcs.commit-id"))
    {
        return Some(git_location(
            url,
            commit,
            text_at(package, "vcs.subdirectory"),
        ));
    }
    let path = text_at(package, "directory.path").or(text_at(package, "archive.path"));
    path.map(local)
        .or(text_at(package, "archive.url").map(str::to_owned))
}

fn uv_location(package: &Value) -> Option<String> {
    if let Some(url) = text_at(package, "source.git") {
        let url = url::Url::parse(url).ok()?;
        let subfolder = url.query_pairs().find(|(key, _)| key == "subdirectory");
        let subfolder = subfolder.as_ref().map(|(_, value)| &**value);
        let repository = &url[..url::Position::AfterPath];
        return Some(git_location(repository, url.fragment()?, subfolder));
    }
    let keys = ["source.editable", "source.directory", "source.path"];
    let path = keys.iter().find_map(|key| text_at(package, key));
    path.map(local)
        .or(text_at(package, "source.url").map(str::to_owned))
}

/// Writes a commit of a repository as pip does.
pub fn git_location(url: &str, commit: &str, subfolder: Option<&str>) -> String {
    let subfolder = subfolder.map(|name| format!("#subdirectory={name}"));
    format!("git+{url}@{commit}{}", subfolder.unwrap_or_default())
}

/// Writes a path so that it cannot be taken for a project's name.
fn local(path: &str) -> String {
    std::path::Path::new(".").join(path).display().to_string()
}

/// Returns a lock's entry as a pin. `index` is the path of its index's URL.
fn pinned(package: &Value, index: &str) -> Result<Dependency, ProjectError> {
    let mut requirement = text_at(package, "name").unwrap_or_default().to_owned();
    if let Some(version) = text_at(package, "version") {
        requirement += &format!("=={version}");
    }
    let dependency = Dependency::parse(&requirement)?;
    let hash = |wheel: &'_ Value| {
        let in_uv_lock = || text_at(wheel, "hash")?.strip_prefix("sha256:");
        text_at(wheel, "hashes.sha256")
            .or_else(in_uv_lock)
            .map(str::to_owned)
    };
    Ok(Dependency {
        hashes: items(package, "wheels").iter().filter_map(hash).collect(),
        pip_requirement: None,
        index: text_at(package, index).map(str::to_owned),
        ..dependency.ok_or(ProjectError::InvalidRequirement(requirement))?
    })
}

/// Follows the dependencies in `edges` through the lock. Returns the position of each package that
/// they lead to, with the marker under which they do.
fn reachable(
    packages: &[Value],
    edges: Vec<&Value>,
) -> Result<BTreeMap<usize, MarkerTree>, ProjectError> {
    // An extra of a package is reached apart from the package itself.
    let mut reached: BTreeMap<(usize, Option<&str>), MarkerTree> = BTreeMap::new();
    let mut pending: Vec<_> = edges
        .into_iter()
        .map(|edge| (edge, MarkerTree::TRUE))
        .collect();
    while let Some((edge, mut marker)) = pending.pop() {
        marker.and(marker_at(edge, "marker")?);
        // An edge gives a version and a source only if the lock has several of that name.
        let is_target = |package: &Value| {
            ["name", "version", "source"].iter().all(|key| {
                edge.get(key)
                    .is_none_or(|value| package.get(key) == Some(value))
            })
        };
        for (index, package) in packages
            .iter()
            .enumerate()
            .filter(|(_, package)| is_target(package))
        {
            let mut marker = marker.clone();
            let forks = markers_at(package, "resolution-markers")?.into_iter();
            marker.and(forks.reduce(either).unwrap_or(MarkerTree::TRUE));

            for extra in strings(edge.get("extra"))
                .chain(strings(edge.get("extras")))
                .map(Some)
                .chain([None])
            {
                let known = reached.entry((index, extra)).or_insert(MarkerTree::FALSE);
                let wider = either(known.clone(), marker.clone());
                if *known != wider {
                    *known = wider;
                    let path = extra.map_or("dependencies".into(), |extra| {
                        format!("optional-dependencies.{extra}")
                    });
                    pending.extend(
                        items(package, &path)
                            .iter()
                            .map(|edge| (edge, marker.clone())),
                    );
                }
            }
        }
    }
    let packages = reached
        .into_iter()
        .filter(|((_, extra), _)| extra.is_none());
    Ok(packages
        .map(|((index, _), marker)| (index, marker))
        .collect())
}

fn either(mut first: MarkerTree, second: MarkerTree) -> MarkerTree {
    first.or(second);
    first
}
