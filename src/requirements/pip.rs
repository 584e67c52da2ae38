//! Reads pip's lists of requirements, such as `requirements.txt`, and the lists that they include.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::dependency::Dependency;
use super::error::ProjectError;
use super::project::{Index, Project};
use super::source;
use crate::util::files;

/// What the entries of a list mean.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ListKind {
    /// They are installed.
    Requirements,
    /// They only limit the versions of what is installed anyway.
    Constraints,
}

/// The options that include another list.
const INCLUDE_OPTIONS: [(&str, ListKind); 4] = [
    ("--requirement", ListKind::Requirements),
    ("-r", ListKind::Requirements),
    ("--constraint", ListKind::Constraints),
    ("-c", ListKind::Constraints),
];

/// The options that name an index, and whether it replaces the default one.
const INDEX_OPTIONS: [(&str, bool); 5] = [
    ("--index-url", true),
    ("-i", true),
    ("--extra-index-url", false),
    ("--find-links", false),
    ("-f", false),
];

/// Adds the content of pip's lists to a project.
pub struct PipReader<'a> {
    project: &'a mut Project,
    /// Lists may include each other, so each is read only once.
    seen: HashSet<(PathBuf, ListKind)>,
}

impl<'a> PipReader<'a> {
    pub fn new(project: &'a mut Project) -> Self {
        Self {
            project,
            seen: HashSet::new(),
        }
    }

    /// Reads a whole list.
    pub fn read_file(&mut self, path: &Path, kind: ListKind) -> Result<(), ProjectError> {
        let real_path = dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if !self.seen.insert((real_path, kind)) {
            return Ok(());
        }
        let text = source::read_text(path)?;

        // A backslash continues a line. An empty line is appended in case the last one ends in a
        // backslash.
        let mut joined = String::new();
        for (number, line) in (1..).zip(text.lines().chain([""])) {
            let line = without_comment(line).trim();
            joined += line.trim_end_matches('\\');
            if !line.ends_with('\\') {
                self.read_line(&joined, path, number, kind)
                    .map_err(|error| error.at_line(number))?;
                joined.clear();
            }
        }
        Ok(())
    }

    /// Reads one requirement or option, which stands on line `number` of `file`.
    pub fn read_line(
        &mut self,
        line: &str,
        file: &Path,
        number: usize,
        kind: ListKind,
    ) -> Result<(), ProjectError> {
        let place = format!("{}:{number}", file.display());
        for (option, included_kind) in INCLUDE_OPTIONS {
            if let Some(name) = line.strip_prefix(option) {
                let name = name.trim_matches([' ', '\t', '=', '"', '\'']);
                if name.contains("://") || name.contains("${") {
                    self.project.lines.push((place.clone(), line.to_owned()));
                    self.project.unnamed.push(place);
                    return Ok(());
                }
                let path = files::folder_of(file).join(name);
                return self
                    .read_file(&path, included_kind)
                    .map_err(|error| error.in_file(&path));
            }
        }
        let editable = ["--editable", "-e"]
            .iter()
            .find_map(|option| line.strip_prefix(option));
        if line.starts_with('-') && editable.is_none() {
            // Of several `--index-url`, the last counts.
            if let Some(index) = index_in(line) {
                let position = if index.is_first {
                    0
                } else {
                    self.project.indexes.len()
                };
                self.project.indexes.insert(position, index);
            }
            return Ok(());
        }

        // Options such as `--hash` follow the requirement.
        let line = editable.map_or(line, |location| {
            location.trim_start_matches([' ', '\t', '='])
        });
        let requirement = line
            .split("--hash")
            .next()
            .and_then(|start| start.split(" --").next())
            .unwrap_or(line);
        let dependency = match Dependency::parse(requirement) {
            // What is editable is a folder or a repository, even if it looks like a name.
            Ok(Some(dependency)) if editable.is_some() && !dependency.is_from_url => None,
            Err(_) if editable.is_some() => None,
            parsed => parsed?,
        };
        if kind == ListKind::Requirements && !line.trim().is_empty() {
            self.project.lines.push((place.clone(), line.to_owned()));
        }
        let list = match kind {
            ListKind::Requirements => &mut self.project.dependencies,
            ListKind::Constraints => &mut self.project.constraints,
        };
        match dependency {
            Some(dependency) => list.push(Dependency {
                place,
                ..dependency
            }),
            None if requirement.trim().is_empty() => {}
            None => self.project.unnamed.push(place),
        }
        Ok(())
    }
}

/// Cuts a line at a `#` that starts it or follows a space. Any other `#` is part of a URL.
fn without_comment(line: &str) -> &str {
    for (start, _) in line.match_indices('#') {
        let before = &line[..start];
        if before.is_empty() || before.ends_with(char::is_whitespace) {
            return before;
        }
    }
    line
}

/// Returns the index that an option names, if it is one that does.
fn index_in(option: &str) -> Option<Index> {
    let (name, is_first) = INDEX_OPTIONS
        .into_iter()
        .find(|(name, _)| option.starts_with(name))?;
    let url = option[name.len()..].trim_matches([' ', '\t', '=', '"', '\'']);
    Some(Index {
        url: url.split_whitespace().next()?.to_owned(),
        is_first,
    })
}
