//! The steps of a fix. They can be written as a shell script for the user, or applied to one child
//! process without touching the user's files.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use indexmap::IndexSet;

use crate::host::discover::files_in;
use crate::util::files;
use crate::util::os::{self, PATH_SEPARATOR};
use crate::util::shell::{Shell, quote};

const PYTHON_PATH: &str = "PYTHONPATH";

/// One step of a fix.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Sets an environment variable, or unsets it if the value is empty.
    Set { variable: String, value: String },
    /// Puts an entry at the start of a variable that holds a list of paths.
    Prepend {
        variable: &'static str,
        entry: PathBuf,
    },
    /// Makes a link inside [`links_folder`].
    Link { target: PathBuf, link: PathBuf },
    /// Replaces `old` with `new` in a file of a Python package. `file` is relative to `site`.
    Edit {
        site: PathBuf,
        file: &'static str,
        old: &'static str,
        new: &'static str,
    },
}

impl Change {
    pub fn prepend(variable: &'static str, entry: &Path) -> Self {
        let entry = entry.to_owned();
        Self::Prepend { variable, entry }
    }
}

/// Returns the user's folder for the links and downloads of fixes.
pub fn data_folder() -> PathBuf {
    let base = dirs::data_local_dir().unwrap_or_else(env::temp_dir);
    base.join("knowngood")
}

/// Returns the folder in which fixes make links.
pub fn links_folder() -> PathBuf {
    data_folder().join("links")
}

/// Writes changes as commands for the user's shell. Returns `None` if a path has a character that
/// cannot be pasted.
pub fn to_script(changes: &[Change]) -> Option<String> {
    let shell = Shell::current();
    let mut file_commands = IndexSet::new();
    let mut variable_commands = IndexSet::new();
    for change in changes {
        match change {
            Change::Set { variable, value } => {
                variable_commands.insert(shell.set(variable, value));
            }
            // One command adds all of a variable's new entries, so its repeats are dropped.
            Change::Prepend { variable, .. } => {
                let entries = new_entries(changes, variable);
                // A trailing separator would put the working folder on the path.
                variable_commands.insert(if old_value(changes, variable).is_empty() {
                    shell.set(variable, &entries)
                } else {
                    shell.prepend(variable, &entries)
                });
            }
            Change::Link { target, link } => {
                file_commands.insert(format!("mkdir -p {}", quote(link.parent()?)));
                file_commands.insert(format!("ln -sf {} {}", quote(target), quote(link)));
            }
            Change::Edit {
                site,
                file,
                old,
                new,
            } => {
                let path = quote(site.join(file));
                file_commands.insert(format!("sed -i \"s/{old}/{new}/\" {path}"));
            }
        }
    }

    let lines: Vec<String> = file_commands.into_iter().chain(variable_commands).collect();
    let mut characters = lines.iter().flat_map(|line| line.chars());
    if characters.any(|c| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
        return None;
    }
    Some(lines.join("\n"))
}

/// Returns all the entries that the changes put at the start of a variable, as one list.
fn new_entries(changes: &[Change], name: &str) -> String {
    let mut entries = IndexSet::new();
    for change in changes {
        if let Change::Prepend { variable, entry } = change
            && *variable == name
        {
            entries.insert(entry.to_string_lossy());
        }
    }
    Vec::from_iter(entries).join(PATH_SEPARATOR)
}

/// Returns the value that new entries are put in front of: that of a `Set` among the changes, which
/// always comes before any `Prepend`, or else the variable's present value.
fn old_value(changes: &[Change], name: &str) -> String {
    for change in changes {
        if let Change::Set { variable, value } = change
            && variable == name
        {
            return value.clone();
        }
    }
    env::var(name).unwrap_or_default()
}

/// Makes `command` see what the changes would do. Every new file goes inside `scratch`.
pub fn apply_to_child(changes: &[Change], command: &mut Command, scratch: &Path) -> io::Result<()> {
    for change in changes {
        match change {
            Change::Set { variable, value } if value.is_empty() => {
                command.env_remove(variable);
            }
            Change::Set { variable, value } => {
                command.env(variable, redirect_links(value, scratch));
            }
            Change::Prepend { variable, .. } => {
                let value = join_paths(
                    &new_entries(changes, variable),
                    &old_value(changes, variable),
                );
                command.env(variable, redirect_links(&value, scratch));
            }
            Change::Link { target, link } => {
                let link = PathBuf::from(redirect_links(&link.to_string_lossy(), scratch));
                fs::create_dir_all(files::folder_of(&link))?;
                os::alias(target, &link)?;
            }
            Change::Edit {
                site,
                file,
                old,
                new,
            } => {
                // Edit a mirror of the package, and have Python import that one.
                let mirror = scratch.join("site");
                mirror_package(site, &mirror, Path::new(file))?;
                let text = fs::read_to_string(site.join(file))?;
                fs::write(mirror.join(file), text.replace(old, new))?;
                let value = join_paths(&mirror.to_string_lossy(), &old_value(changes, PYTHON_PATH));
                command.env(PYTHON_PATH, value);
            }
        }
    }
    Ok(())
}

/// Points every path in `text` that is inside [`links_folder`] into `scratch` instead.
fn redirect_links(text: &str, scratch: &Path) -> String {
    text.replace(
        &*links_folder().to_string_lossy(),
        &scratch.join("links").to_string_lossy(),
    )
}

fn join_paths(first: &str, rest: &str) -> String {
    if rest.is_empty() {
        return first.to_owned();
    }
    format!("{first}{PATH_SEPARATOR}{rest}")
}

/// Fills `mirror` with links to the package that holds `file`, without that file and Python's
/// compiled form of it.
fn mirror_package(site: &Path, mirror: &Path, file: &Path) -> io::Result<()> {
    fs::create_dir_all(mirror.join(files::folder_of(file)))?;
    for folder in file.ancestors().skip(1) {
        if folder.as_os_str().is_empty() {
            break;
        }
        for entry in files_in(&site.join(folder)) {
            let relative = folder.join(entry.file_name().unwrap_or_default());
            if !file.starts_with(&relative) && !relative.ends_with("__pycache__") {
                os::alias(&entry, &mirror.join(relative))?;
            }
        }
    }
    Ok(())
}
