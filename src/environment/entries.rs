//! Sorts the entries of a matrix's `packages` by how they are installed, and reads the files that
//! they name. Paths are relative to the matrix's folder.

use std::path::{Path, PathBuf};

use crate::matrix::{EntryKind, PackageRequirement, Settings, template};
use crate::packages::{GitSource, SourceLocation, own_wheels};
use crate::requirements::{self, IndexKind, Project, SourceProject};
use crate::util::requirement::{self, project_name};
use crate::util::{digest, files, text};

/// What some entries ask to have installed.
#[derive(Default)]
pub struct Entries {
    /// The requirements and wheels that the matrix itself names.
    pub named: Vec<String>,
    /// Those that come from other files.
    pub listed: Vec<String>,
    pub constraints: Vec<String>,
    /// The projects to build, each with its extras.
    pub sources: Vec<(SourceLocation, Vec<String>)>,
    /// A further index that one of the files names.
    pub index: Option<String>,
    /// Whether they come from a lock file, and so are all that is installed.
    pub is_complete: bool,
}

/// Returns a message for each entry of a matrix that is wrong whatever the cell.
pub fn check_packages(settings: &Settings, folder: &Path) -> Vec<String> {
    let entries = settings.packages.iter();
    let is_fixed = |entry: &&String| template::names(entry).next().is_none();
    let problem = |entry: &String| Entries::default().add(folder, entry, false).err();
    let problems = entries.filter(is_fixed).filter_map(problem);
    problems
        .map(|why| format!("under `packages`, {why}"))
        .collect()
}

impl Entries {
    /// Returns every requirement and wheel.
    pub fn requirements(&self) -> Vec<String> {
        [&self.named[..], &self.listed].concat()
    }

    /// Adds an entry. `is_listed` says whether it comes from a file other than the matrix.
    pub fn add(&mut self, folder: &Path, entry: &str, is_listed: bool) -> Result<(), String> {
        let read = PackageRequirement::parse(entry).map_err(|error| error.to_string())?;
        let path = files::locate(folder, Path::new(read.text));
        let location = match read.kind {
            // Only a look at the folder tells a file such as `deps.lock` from a project such as
            // `flufl.lock`.
            EntryKind::Named if read.text.contains('.') && path.is_file() => {
                return Err(read.refusal_as_file().to_string());
            }
            EntryKind::Named if !is_requirement(read.text) => {
                let written = text::without_secrets(read.text);
                return Err(format!("`{written}` is no requirement; write one such as numpy<2"));
            }
            EntryKind::Named | EntryKind::Wheel => {
                let list = if is_listed { &mut self.listed } else { &mut self.named };
                list.push(entry.to_owned());
                return Ok(());
            }
            EntryKind::List | EntryKind::Constraints | EntryKind::Folder if !path.exists() => {
                let written = read.text;
                return Err(format!("{written} does not exist; correct the path, which is relative to the matrix file"));
            }
            EntryKind::List => return self.add_list(folder, requirements::read_list(&path).map_err(|it| it.to_string())?),
            EntryKind::Constraints => {
                return self.add_list(folder, requirements::read_constraints(&path).map_err(|it| it.to_string())?);
            }
            EntryKind::Group => return self.add_group(folder, read.text),
            EntryKind::Folder => {
                SourceProject::read(&path)
                    .and_then(|project| project.requirements(&read.extras))
                    .map_err(|error| error.to_string())?;
                SourceLocation::Folder(path)
            }
            EntryKind::Archive => SourceLocation::Archive(find_archive(folder, &read)?),
            EntryKind::Git => SourceLocation::Git(GitSource::parse(read.text).ok_or(
                "a git URL is written git+https://HOST/PATH, and may end in @REVISION and #subdirectory=FOLDER",
            )?),
        };
        self.add_source(location, read.extras);
        Ok(())
    }

    fn add_source(&mut self, location: SourceLocation, extras: Vec<String>) {
        match self
            .sources
            .iter_mut()
            .find(|(other, _)| *other == location)
        {
            Some((_, known)) => known.extend(extras),
            None => self.sources.push((location, extras)),
        }
    }

    fn add_list(&mut self, folder: &Path, list: Project) -> Result<(), String> {
        for (place, line) in &list.lines {
            // The reader has followed every other list that this one includes.
            if line.starts_with('-') {
                return Err(format!(
                    "{place}: only a list on disk can be included; name it by its path"
                ));
            }
            self.add(folder, line, true)
                .map_err(|why| format!("{place}: {why}"))?;
        }
        let constraints = list.constraints.into_iter();
        self.constraints
            .extend(constraints.filter_map(|it| it.pip_requirement));
        list.indexes
            .iter()
            .try_for_each(|index| self.add_index(&index.url))
    }

    /// Notes an index that a file names.
    pub fn add_index(&mut self, url: &str) -> Result<(), String> {
        if !url.contains("://") {
            return Err(
                "a list's --find-links names a folder; name those wheels themselves".into(),
            );
        }
        if self.index.as_ref().is_some_and(|other| other != url) {
            return Err("the files name several indexes, and a cell takes one; set the others in uv's or pip's own settings".into());
        }
        self.index = Some(url.to_owned());
        Ok(())
    }

    /// Returns the further index, unless it only serves to choose the framework's build.
    pub fn index_beside_framework(&self) -> Option<&str> {
        let index = self.index.as_deref();
        index.filter(|url| IndexKind::of(url) == IndexKind::Ordinary)
    }

    /// Adds a dependency group, which is written `NAME` or `PYPROJECT:NAME`.
    fn add_group(&mut self, folder: &Path, written: &str) -> Result<(), String> {
        let (file, name) = written
            .rsplit_once(':')
            .unwrap_or(("pyproject.toml", written));
        let file = files::locate(folder, Path::new(file));
        if !file.is_file() {
            return Err(format!(
                "the group `{name}` needs a pyproject.toml; name one that is elsewhere as in `--group src/pyproject.toml:{name}`"
            ));
        }
        let project = SourceProject::from_file(&file).map_err(|error| error.to_string())?;
        for line in project.group(name).map_err(|error| error.to_string())? {
            match requirement::parse(&line) {
                // The index's copy of the project must not stand in for the one at hand.
                Some(own) if project.name() == Some(project_name(&line)) => {
                    let extras = own.extras.iter().map(ToString::to_string).collect();
                    self.add_source(
                        SourceLocation::Folder(files::folder_of(&file).into()),
                        extras,
                    );
                }
                _ => self.add(folder, &line, true)?,
            }
        }
        Ok(())
    }

    /// Returns what stands in a key of the lock for all that came from other files.
    pub fn description_of_files(&self, descriptions: &[String]) -> Option<String> {
        let index = self.index.as_deref().map(text::without_secrets);
        let content = format!(
            "{descriptions:?} {:?} {index:?} {}",
            self.constraints, self.is_complete
        );
        let is_empty = descriptions.is_empty() && self.constraints.is_empty();
        (!is_empty).then(|| format!("files#{}", &digest::of_bytes(content)[..8]))
    }
}

/// Whether pip would take a text, which may have a comma after its last bound.
fn is_requirement(text: &str) -> bool {
    requirement::parse(text.trim_end_matches(',')).is_some()
}

fn find_archive(folder: &Path, entry: &PackageRequirement) -> Result<PathBuf, String> {
    let pattern = entry.text;
    let paths = own_wheels::matching_paths(folder, pattern).map_err(|error| error.to_string())?;
    let path = match &paths[..] {
        [path] => path,
        [] => {
            return Err(format!(
                "no file matches {pattern}; build the sdist first, or correct the path"
            ));
        }
        _ => {
            return Err(format!(
                "{pattern} matches several archives; remove the old ones or narrow the pattern"
            ));
        }
    };
    if !entry.hashes.is_empty() {
        let sha256 = digest::of_file(path).map_err(|error| format!("{pattern}: {error}"))?;
        if !entry.hashes.contains(&sha256) {
            return Err(wrong_hash(pattern, &sha256));
        }
    }
    Ok(path.clone())
}

/// Says that a file has none of the hashes that its entry allows.
pub fn wrong_hash(file: &str, sha256: &str) -> String {
    format!(
        "no --hash matches {file}, whose hash is sha256:{sha256}. Add that hash if you trust the file"
    )
}
