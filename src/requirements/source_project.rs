//! Reads how a Python project is built, and what its wheel will require, from the standard tables
//! of its `pyproject.toml`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pep508_rs::{MarkerTree, Requirement};
use toml::Value;

use super::error::ProjectError;
use super::lock::git_location;
use super::source;
use super::toml_file::{self, entries, strings, text_at, value_at};
use crate::util::requirement::{self, Location, project_name};
use crate::util::text;

/// What builds a project that names no backend (PEP 517).
const DEFAULT_BACKEND: &str = "setuptools.build_meta:__legacy__";
const DEFAULT_BUILD_REQUIREMENT: &str = "setuptools>=40.8.0";

/// A folder that pip could install.
#[derive(Clone)]
pub struct SourceProject {
    path: PathBuf,
    /// Its `pyproject.toml`, which is empty if it has only a `setup.py`.
    file: Value,
}

impl SourceProject {
    /// Reads the project in a folder.
    pub fn read(folder: &Path) -> Result<Self, ProjectError> {
        let path = folder.join("pyproject.toml");
        if !path.is_file() && folder.join("setup.py").is_file() {
            let file = Value::Table(toml::Table::new());
            return Ok(Self { path, file });
        }
        if !path.is_file() {
            return Err(ProjectError::NoProject.in_file(folder));
        }
        Self::from_file(&path)
    }

    pub fn from_file(path: &Path) -> Result<Self, ProjectError> {
        let file = source::read_text(path).and_then(|text| toml_file::parse(&text));
        Ok(Self {
            path: path.to_owned(),
            file: file.map_err(|error| error.in_file(path))?,
        })
    }

    /// Whether there is something to build, and not only the settings of some tools.
    pub fn is_package(&self) -> bool {
        let has_setup = self.path.with_file_name("setup.py").is_file();
        let is_denied = ["tool.uv.package", "tool.poetry.package-mode"]
            .iter()
            .any(|key| value_at(&self.file, key) == Some(&Value::Boolean(false)));
        (has_setup || self.file.get("build-system").is_some()) && !is_denied
    }

    /// Returns its normalised name, unless only a build tells it.
    pub fn name(&self) -> Option<String> {
        Some(project_name(text_at(&self.file, "project.name")?)).filter(|name| !name.is_empty())
    }

    /// Returns its normalised version, unless only a build tells it.
    pub fn version(&self) -> Option<String> {
        let version: pep440_rs::Version = text_at(&self.file, "project.version")?.parse().ok()?;
        Some(version.to_string())
    }

    pub fn requires_python(&self) -> Option<&str> {
        text_at(&self.file, "project.requires-python")
    }

    pub fn backend(&self) -> &str {
        text_at(&self.file, "build-system.build-backend").unwrap_or(DEFAULT_BACKEND)
    }

    /// Returns the folders of the project in which its backend lies.
    pub fn backend_path(&self) -> Vec<&str> {
        strings(value_at(&self.file, "build-system.backend-path")).collect()
    }

    pub fn build_requirements(&self) -> Vec<&str> {
        match value_at(&self.file, "build-system.requires") {
            None => vec![DEFAULT_BUILD_REQUIREMENT],
            list => strings(list).collect(),
        }
    }

    /// Returns the folders in which pytest is told to look for tests.
    pub fn test_paths(&self) -> Vec<&str> {
        let tables = ["tool.pytest.ini_options.testpaths", "tool.pytest.testpaths"];
        let paths = tables.iter().filter_map(|key| value_at(&self.file, key));
        let paths = paths.flat_map(toml_file::one_or_many);
        paths.filter_map(Value::as_str).collect()
    }

    pub fn extra_names(&self) -> Vec<String> {
        self.names_in("project.optional-dependencies")
    }

    pub fn group_names(&self) -> Vec<String> {
        self.names_in("dependency-groups")
    }

    /// Returns what its wheel requires with these extras, or `None` if only a build tells that.
    pub fn requirements(&self, extras: &[String]) -> Result<Option<Vec<String>>, ProjectError> {
        let is_dynamic = |key| strings(value_at(&self.file, "project.dynamic")).any(|it| it == key);
        let Some(own_name) = self.name() else {
            return Ok(None);
        };
        if is_dynamic("dependencies") || is_dynamic("optional-dependencies") {
            return Ok(None);
        }

        let mut pending = vec![(
            value_at(&self.file, "project.dependencies"),
            MarkerTree::TRUE,
        )];
        for extra in extras {
            pending.push((Some(self.extra(extra)?), MarkerTree::TRUE));
        }
        let mut included = BTreeSet::new();
        let mut requirements = BTreeSet::new();
        while let Some((list, marker)) = pending.pop() {
            for written in strings(list) {
                let mut requirement = self.parse(written)?;
                requirement.marker.and(marker.clone());
                if requirement.name.as_ref() != own_name {
                    requirements.insert(requirement.to_string());
                } else if included.insert(requirement.to_string()) {
                    // An extra includes others by requiring the project itself.
                    for extra in &requirement.extras {
                        let list = self.extra(extra.as_ref())?;
                        pending.push((Some(list), requirement.marker.clone()));
                    }
                }
            }
        }
        Ok(Some(requirements.into_iter().collect()))
    }

    /// Returns the requirements of a dependency group, and of the groups that it includes.
    pub fn group(&self, name: &str) -> Result<Vec<String>, ProjectError> {
        let mut names = vec![project_name(name)];
        let mut requirements = Vec::new();
        let mut next = 0;
        while let Some(name) = names.get(next) {
            let list = self.named("dependency-groups", "dependency group", name)?;
            for item in toml_file::one_or_many(list) {
                if let Some(written) = item.as_str() {
                    let requirement = self.parse(written)?;
                    requirements.push(
                        self.with_uv_source(&requirement)
                            .unwrap_or(requirement.to_string()),
                    );
                }
                let included = text_at(item, "include-group").map(project_name);
                let included = included.filter(|name| !names.contains(name));
                names.extend(included);
            }
            next += 1;
        }
        Ok(requirements)
    }

    /// Returns a requirement with the repository or path that uv's sources give it. An index may
    /// have a stranger's project of that name.
    fn with_uv_source(&self, requirement: &Requirement<Location>) -> Option<String> {
        let name = requirement.name.to_string();
        let (_, source) =
            entries(&self.file, "tool.uv.sources").find(|(key, _)| project_name(key) == name)?;
        let location = if let Some(url) = text_at(source, "git") {
            let revision = ["rev", "tag", "branch"]
                .iter()
                .find_map(|key| text_at(source, key));
            let subfolder = text_at(source, "subdirectory");
            git_location(
                url.trim_start_matches("git+"),
                revision.unwrap_or("HEAD"),
                subfolder,
            )
        } else if let Some(path) = text_at(source, "path") {
            std::path::absolute(self.path.with_file_name(path))
                .ok()?
                .display()
                .to_string()
        } else {
            text_at(source, "url")?.to_owned()
        };
        let extras = Vec::from_iter(requirement.extras.iter().map(ToString::to_string));
        Some(format!("{name}[{}] @ {location}", extras.join(",")))
    }

    fn extra(&self, name: &str) -> Result<&Value, ProjectError> {
        self.named("project.optional-dependencies", "extra", name)
    }

    fn names_in(&self, table: &str) -> Vec<String> {
        Vec::from_iter(entries(&self.file, table).map(|(name, _)| project_name(name)))
    }

    fn named(&self, table: &str, kind: &'static str, name: &str) -> Result<&Value, ProjectError> {
        let found = entries(&self.file, table).find(|(key, _)| project_name(key) == name);
        found.map(|(_, list)| list).ok_or_else(|| {
            let names = self.names_in(table);
            let cure = match names.is_empty() {
                true => "it has none".into(),
                false => text::suggestion(name, &names),
            };
            let name = name.to_owned();
            ProjectError::NoSuchList { kind, name, cure }.in_file(&self.path)
        })
    }

    fn parse(&self, written: &str) -> Result<Requirement<Location>, ProjectError> {
        requirement::parse(written.trim())
            .ok_or_else(|| ProjectError::InvalidRequirement(written.into()).in_file(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extras_and_groups_include_each_other() {
        let file = r#"
            project.name = "My_Lib"
            project.dependencies = ["a>=1"]
            project.optional-dependencies.all = ["my-lib[GPU]; os_name == 'nt'", "my.lib[all]"]
            project.optional-dependencies.gpu = ["b"]
            project.optional-dependencies.docs = ["c"]
            dependency-groups.gpu = ["d", { include-group = "Dev" }]
            dependency-groups.dev = ["e", { include-group = "gpu" }]
        "#;
        let project = SourceProject {
            path: "pyproject.toml".into(),
            file: toml_file::parse(file).unwrap(),
        };
        let requirements = project.requirements(&["all".into()]).unwrap().unwrap();
        assert_eq!(requirements, ["a>=1", "b ; os_name == 'nt'"]);
        assert_eq!(project.group("gpu").unwrap(), ["d", "e"]);
        let unknown = project.requirements(&["doc".into()]).unwrap_err();
        assert!(unknown.to_string().contains("`docs`"), "{unknown}");
    }
}
