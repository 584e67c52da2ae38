//! Finds the user's own wheel files that match a pattern such as `dist/*.whl`, and that fit the
//! Python and platform under test.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::wheel_request::WheelTarget;
use crate::model::{Error, Version};
use crate::util::digest;

/// A wheel file in the user's project.
pub struct OwnWheel {
    pub path: PathBuf,
    /// The project's name, as the file's name spells it.
    pub project: String,
    pub version: String,
    /// Its path as a `file:` URL, for uv.
    pub url: String,
    /// What stands for it in a key of the lock file: its file name and a hash of its dependencies.
    /// Rebuilding the wheel with the same dependencies therefore keeps the key.
    pub description: String,
    /// What it requires, with any of its extras.
    pub requirements: Vec<String>,
}

/// Returns the wheels under `folder` that match `pattern` and fit `target`, one for each project.
pub fn find(folder: &Path, pattern: &str, target: &WheelTarget) -> Result<Vec<OwnWheel>, Error> {
    let mut wheels = Vec::new();
    let mut projects = BTreeSet::new();
    for path in matching_paths(folder, pattern)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !fits(&name, target) {
            continue;
        }
        let project = name.split('-').next().unwrap_or_default();
        if !projects.insert(project.to_lowercase()) {
            return Err(Error::Input(format!(
                "{pattern} matches several wheels of {project}; remove the old ones or narrow the pattern."
            )));
        }
        wheels.push(open(&path)?);
    }

    if wheels.is_empty() {
        let python = &target.python;
        let system = if target.platform.is_windows() {
            "Windows"
        } else {
            "Linux"
        };
        return Err(Error::Unavailable(format!(
            "No wheel for Python {python} on {system} matches {pattern}."
        )));
    }
    Ok(wheels)
}

/// Reads the wheel at a path.
pub fn open(path: &Path) -> Result<OwnWheel, Error> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    read(path, &name).map_err(|error| {
        let path = path.display();
        Error::Input(format!(
            "{path} is no readable wheel ({error}); build it again."
        ))
    })
}

/// Returns the paths that match `pattern`, sorted by name. It searches no deeper than the pattern
/// reaches.
pub fn matching_paths(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, Error> {
    let parts: Vec<&str> = pattern.split('/').collect();
    let literal_folders = parts[..parts.len() - 1]
        .iter()
        .take_while(|part| !part.contains(['*', '?', '[', '{']))
        .count();
    let (literal, wild) = parts.split_at(literal_folders);
    let root = folder.join(literal.join("/"));
    let glob = compile_glob(&wild.join("/"))?;
    let depth = if pattern.contains("**") {
        usize::MAX
    } else {
        wild.len()
    };

    let entries = walkdir::WalkDir::new(&root)
        .max_depth(depth)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    Ok(entries
        .map(walkdir::DirEntry::into_path)
        .filter(|path| {
            path.strip_prefix(&root)
                .is_ok_and(|inside| glob.is_match(inside))
        })
        .collect())
}

fn compile_glob(pattern: &str) -> Result<GlobMatcher, Error> {
    match GlobBuilder::new(pattern).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(Error::Input(format!(
            "One of the matrix's `packages` is no file pattern: {error}"
        ))),
    }
}

fn read(path: &Path, file_name: &str) -> io::Result<OwnWheel> {
    let path = dunce::canonicalize(path)?;
    let lines = requires_lines(&path)?;
    let dependencies = digest::of_bytes(lines.concat());
    let requirements = lines
        .iter()
        .filter_map(|it| it.strip_prefix("Requires-Dist:"));
    let mut fields = file_name.split('-');
    Ok(OwnWheel {
        project: fields.next().unwrap_or_default().into(),
        version: fields.next().unwrap_or_default().into(),
        url: url::Url::from_file_path(&path)
            .map(String::from)
            .unwrap_or_default(),
        description: format!("{file_name}#{}", &dependencies[..8]),
        requirements: requirements.map(|it| it.trim().to_owned()).collect(),
        path,
    })
}

/// Whether the tags at the end of a wheel's file name fit the target.
fn fits(file_name: &str, target: &WheelTarget) -> bool {
    let tags: Vec<&str> = file_name.trim_end_matches(".whl").rsplitn(4, '-').collect();
    let [platform, abi, interpreters, _] = tags[..] else {
        return false;
    };
    target.platform.accepts_wheel_tag(platform)
        && interpreters
            .split('.')
            .any(|interpreter| fits_python(interpreter, abi, &target.python))
}

/// Whether a wheel with the tags `interpreter` (`cp312`, `py3`) and `abi` runs on this Python.
fn fits_python(interpreter: &str, abi: &str, python: &Version) -> bool {
    let numbers = interpreter
        .strip_prefix("py")
        .or(interpreter.strip_prefix("cp"));
    let Some(minor) = numbers.and_then(|numbers| numbers.strip_prefix(&python.major().to_string()))
    else {
        return false;
    };
    let Ok(minor) = minor.parse::<u32>() else {
        // The tag names only the major, as `py3` does.
        return true;
    };
    if abi == "abi3" || interpreter.starts_with("py") {
        return minor <= python.minor();
    }
    let is_free_threaded = abi.ends_with('t');
    minor == python.minor() && !is_free_threaded
}

/// Returns the `Requires-` lines of a wheel's metadata.
fn requires_lines(wheel: &Path) -> io::Result<Vec<String>> {
    let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;
    for index in 0..archive.len() {
        let mut file = archive.by_index(index)?;
        let name = file.name_raw();
        let is_top_level = name.split(|byte| *byte == b'/').count() == 2;
        if is_top_level && name.ends_with(b".dist-info/METADATA") {
            let mut metadata = Vec::new();
            file.read_to_end(&mut metadata)?;
            let metadata = String::from_utf8_lossy(&metadata);
            return Ok(metadata
                .lines()
                .filter(|line| line.starts_with("Requires-"))
                .map(str::to_owned)
                .collect());
        }
    }
    Err(io::Error::other("it has no METADATA"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arch, Os, Platform, v};

    fn target(os: Os, arch: Arch) -> WheelTarget {
        WheelTarget {
            python: v("3.10"),
            ..WheelTarget::any(Platform { os, arch })
        }
    }

    #[test]
    fn a_wheel_must_fit_the_python_and_the_platform() {
        let linux = target(Os::Linux, Arch::X86_64);
        let arm = target(Os::Linux, Arch::Aarch64);
        let windows = target(Os::Windows, Arch::X86_64);
        for (tags, expected) in [
            ("cp310-cp310-manylinux_2_17_x86_64", [true, false, false]),
            ("cp310-cp310-manylinux_2_28_aarch64", [false, true, false]),
            ("cp311-cp311-linux_x86_64", [false, false, false]),
            ("cp38-abi3-linux_x86_64", [true, false, false]),
            ("py2.py3-none-any", [true, true, true]),
            ("cp310-cp310-win_amd64", [false, false, true]),
            ("cp310-cp310-macosx_11_0_x86_64", [false, false, false]),
        ] {
            let name = format!("ext-1.0+cu12-{tags}.whl");
            assert_eq!(
                [&linux, &arm, &windows].map(|target| fits(&name, target)),
                expected,
                "{tags}"
            );
        }
    }
}
