//! Reads a user's lock file, which `from` names, as entries to install.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::entries::Entries;
use crate::model::{Platform, Version};
use crate::requirements::{self, Dependency, PYTHON, PYTHON_MINORS, Project, machine_marker};
use crate::util::{files, text};

/// A `uv.lock`, a `pylock.toml`, or a requirements file of exact versions.
pub struct UserLock {
    path: PathBuf,
    project: Project,
    /// The extras and groups to install.
    groups: Vec<String>,
}

impl UserLock {
    /// Reads a lock file. The error is a message that names the file.
    pub fn read(folder: &Path, file: &Path, groups: &[String]) -> Result<Self, String> {
        let path = folder.join(file);
        if !path.is_file() {
            let name = file.display();
            return Err(format!(
                "{name} does not exist; correct the path, which is relative to the matrix file"
            ));
        }
        let project = requirements::read_project(std::slice::from_ref(&path))
            .map_err(|error| error.to_string())?;
        let name = file.display();
        if !project.is_locked && project.lines.is_empty() {
            return Err(format!(
                "{name} locks no Python packages; name a uv.lock, a pylock.toml or a requirements file of exact versions"
            ));
        }
        let is_loose = |it: &&Dependency| !it.is_from_url && it.pin().is_none();
        if !project.is_locked
            && let Some(loose) = project.dependencies.iter().find(is_loose)
        {
            return Err(format!(
                "{}: `{}` has no exact version, so this is no lock; pin it, or list the file under `packages` with -r",
                loose.place, loose.name
            ));
        }
        if let Some(group) = groups.iter().find(|it| !project.groups.contains_key(*it)) {
            let known: Vec<&String> = project.groups.keys().collect();
            let cure = text::suggestion(group, &known);
            return Err(format!("{name} has no extra or group `{group}`; {cure}"));
        }
        Ok(Self {
            groups: project.with_implied_groups(groups),
            path,
            project,
        })
    }

    pub fn allows_python(&self, series: &Version) -> bool {
        self.project.allows_python(series)
    }

    /// Returns the Python for a cell that names none.
    pub fn python(&self) -> Option<Version> {
        let usual = requirements::usual_python(files::folder_of(&self.path));
        let others = PYTHON_MINORS.map(|minor| Version::new(&[3, minor]));
        usual
            .into_iter()
            .chain(others)
            .find(|python| self.allows_python(python))
    }

    /// Returns what it installs on a platform and a Python.
    pub fn entries(&self, platform: Platform, python: &Version) -> Result<Entries, String> {
        let folder = files::folder_of(&self.path);
        let mut entries = Entries::default();
        if !self.project.is_locked {
            let name = self.path.file_name().unwrap_or_default().display();
            entries.add(folder, &format!("-r {name}"), true)?;
            return Ok(entries);
        }

        let machine = machine_marker(platform, Some(python));
        let mut lines = BTreeSet::from_iter(self.project.folders.clone());
        let mut indexes: BTreeMap<&str, usize> = BTreeMap::new();
        for dependency in &self.project.dependencies {
            let group = dependency.group.as_ref();
            if dependency.name != PYTHON
                && group.is_none_or(|group| self.groups.contains(group))
                && dependency.applies_on(&machine, &self.groups)
                && lines.insert(line_of(dependency))
                && let Some(index) = &dependency.index
            {
                *indexes.entry(index).or_default() += 1;
            }
        }
        // The index of most packages is taken for the runner's default one, or for its mirror.
        let usual = indexes
            .iter()
            .max_by_key(|(_, count)| **count)
            .map(|(url, _)| *url);
        for index in indexes.keys().filter(|url| Some(**url) != usual) {
            entries.add_index(index)?;
        }
        for line in &lines {
            let in_line = |why| format!("{}: {why}", text::without_secrets(line));
            entries.add(folder, line, true).map_err(in_line)?;
        }
        entries.is_complete = true;
        Ok(entries)
    }
}

/// Returns a locked package as a line of a requirements file.
fn line_of(dependency: &Dependency) -> String {
    if let Some(location) = &dependency.location {
        return location.clone();
    }
    let mut line = format!("{}{}", dependency.name, dependency.versions);
    for hash in &dependency.hashes {
        line += &format!(" --hash=sha256:{hash}");
    }
    line
}
