//! Reads one entry of a matrix's `packages`: what kind of thing it names, its extras and its
//! `--hash` options.
//!
//! An entry may hold placeholders such as `{cuda}`, so it is not parsed as PEP 508 here. uv checks
//! it once they are filled in.

use crate::util::digest;
use crate::util::requirement::project_name;

/// The options that make up a whole entry.
const OPTIONS: [(&str, EntryKind); 5] = [
    ("--requirement", EntryKind::List),
    ("-r", EntryKind::List),
    ("--constraint", EntryKind::Constraints),
    ("-c", EntryKind::Constraints),
    ("--group", EntryKind::Group),
];

/// Endings of the names of source archives.
const ARCHIVE_ENDINGS: [&str; 6] = ["zip", "tar", "tgz", "gz", "bz2", "xz"];

/// Endings of other file names that no project on an index has.
const FILE_ENDINGS: [&str; 8] = ["txt", "in", "toml", "cfg", "ini", "whl", "egg", "conda"];

/// Files that are recognised by their whole names. Their endings prove nothing, because real
/// projects such as `ruamel.yaml` have them too.
const PROJECT_FILES: [&str; 11] = [
    "conda-lock.yml",
    "environment.yaml",
    "environment.yml",
    "pdm.lock",
    "pipfile.lock",
    "pixi.lock",
    "poetry.lock",
    "requirements.lock",
    "requirements-dev.lock",
    "setup.py",
    "uv.lock",
];

/// What an entry of `packages` names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryKind {
    /// A project on an index.
    Named,
    /// A wheel, by its path or a pattern.
    Wheel,
    /// A source archive (an sdist), by its path or a pattern.
    Archive,
    Folder,
    /// A repository, by a URL that starts with `git+`.
    Git,
    /// A file of requirements.
    List,
    /// A file of constraints.
    Constraints,
    /// A dependency group, as `NAME` or `PYPROJECT:NAME`.
    Group,
}

/// One entry of `packages`.
#[derive(Debug, PartialEq)]
pub struct PackageRequirement<'a> {
    pub kind: EntryKind,
    /// The whole requirement if it is named, or else the path, URL or group.
    pub text: &'a str,
    /// The extras that follow a path or come before a URL.
    pub extras: Vec<String>,
    /// The SHA-256 digests of its `--hash` options. With none, any file will do.
    pub hashes: Vec<String>,
}

/// Why an entry of `packages` is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RequirementError {
    #[error(
        "a package is a requirement such as numpy<2, a path, a URL that starts with git+, `-r FILE`, `-c FILE` or `--group NAME`; set indexes in uv's or pip's own settings"
    )]
    OptionOrUrl,
    #[error("this entry has several lines; make each package an item of the list")]
    SeveralLines,
    #[error(
        "`{0}` is no wheel, source archive or project folder; write `-r FILE` for a list of requirements and `.` for the project, or test a lock file with `from`"
    )]
    File(String),
    #[error("a path or a URL takes no marker; remove what follows the `;`")]
    Marker,
    #[error("`{0}` would have no effect; the only option that a package takes is --hash")]
    UnknownOption(String),
    #[error("only a requirement or a file has a hash; remove --hash")]
    NeedlessHash,
    #[error("write a hash as --hash=sha256: and 64 hexadecimal digits; `pip hash FILE` prints it")]
    InvalidHash,
}

impl<'a> PackageRequirement<'a> {
    /// Parses an entry.
    pub fn parse(entry: &'a str) -> Result<Self, RequirementError> {
        let entry = match entry.split_once(" #") {
            Some((before, comment)) if !comment.contains('\n') => before,
            _ => entry,
        };
        // Nothing in a cell is editable, so this is built like any other folder.
        let entry = option_value(entry, "--editable")
            .or(option_value(entry, "-e"))
            .unwrap_or(entry);
        let option = OPTIONS
            .iter()
            .find_map(|(name, kind)| Some((*kind, option_value(entry, name)?)));
        let entry = option.map_or(entry, |(_, value)| value);

        let options_start = entry
            .match_indices("--")
            .map(|(start, _)| start)
            .find(|start| entry[..*start].ends_with(char::is_whitespace));
        let (text, options) = entry.split_at(options_start.unwrap_or(entry.len()));
        let text = text.trim_end_matches(|c: char| c.is_whitespace() || c == '\\');
        if text.contains('\n') {
            return Err(RequirementError::SeveralLines);
        }
        let (kind, text, extras) = match option {
            Some((kind, _)) => (kind, text, ""),
            None => classify(text)?,
        };
        if text.is_empty()
            || text.starts_with('-')
            || (kind != EntryKind::Git && text.contains("://"))
        {
            return Err(RequirementError::OptionOrUrl);
        }

        let hashes = parse_hashes(options)?;
        let is_one_file = matches!(
            kind,
            EntryKind::Named | EntryKind::Wheel | EntryKind::Archive
        );
        if !hashes.is_empty() && !is_one_file {
            return Err(RequirementError::NeedlessHash);
        }
        let extras = extras.split(',').map(|extra| project_name(extra.trim()));
        Ok(Self {
            kind,
            text,
            extras: extras.filter(|extra| !extra.is_empty()).collect(),
            hashes,
        })
    }

    /// Returns the error for an entry that names a file which cannot be installed.
    pub fn refusal_as_file(&self) -> RequirementError {
        RequirementError::File(self.text.to_owned())
    }
}

/// Returns what follows an option such as `-r`, if the entry starts with it.
fn option_value<'a>(entry: &'a str, option: &str) -> Option<&'a str> {
    Some(
        entry
            .strip_prefix(option)?
            .trim_start_matches([' ', '\t', '=']),
    )
}

/// Splits `.[a,b]` into `.` and `a,b`.
fn split_extras(text: &str) -> (&str, &str) {
    let parts = text.strip_suffix(']').and_then(|it| it.rsplit_once('['));
    parts.map_or((text, ""), |(start, extras)| (start.trim_end(), extras))
}

/// Returns the kind of an entry that is no option, with its location and its extras.
fn classify(text: &str) -> Result<(EntryKind, &str, &str), RequirementError> {
    let name_end = text.find(|c: char| c.is_whitespace() || "[(<>=!~;@".contains(c));
    let name = text[..name_end.unwrap_or(text.len())].to_lowercase();
    let is_path = text.starts_with(['.', '~']) || name.contains(['/', '\\', '*']);
    let (location, extras) = match text.split_once('@') {
        Some((start, location)) if !is_path && !start.contains(';') => {
            (location.trim(), split_extras(start.trim()).1)
        }
        _ => split_extras(text),
    };
    let has_location = location.len() < text.len() && text.ends_with(location);

    let file = location.split(';').next().unwrap_or_default().trim();
    let file = crate::util::text::file_name(file).to_lowercase();
    let ending = file.rsplit_once('.').map_or("", |(_, ending)| ending);
    let kind = if location.starts_with("git+") {
        EntryKind::Git
    } else if location.contains("://") {
        return Err(RequirementError::OptionOrUrl);
    } else if ending == "whl" {
        EntryKind::Wheel
    } else if ARCHIVE_ENDINGS.contains(&ending) {
        EntryKind::Archive
    } else if FILE_ENDINGS.contains(&ending) || PROJECT_FILES.contains(&file.as_str()) {
        return Err(RequirementError::File(text.to_owned()));
    } else if is_path || has_location {
        EntryKind::Folder
    } else {
        return Ok((EntryKind::Named, text, ""));
    };
    if location.contains(';') {
        return Err(RequirementError::Marker);
    }
    Ok((kind, location, extras))
}

/// Returns the digests of `--hash` options, written as pip-compile writes them.
fn parse_hashes(options: &str) -> Result<Vec<String>, RequirementError> {
    let mut words = options
        .split(|c: char| c.is_whitespace() || "=\\".contains(c))
        .filter(|word| !word.is_empty());
    let mut hashes = Vec::new();
    while let Some(option) = words.next() {
        if option != "--hash" {
            return Err(RequirementError::UnknownOption(option.to_owned()));
        }
        let sha256 = words.next().and_then(|hash| hash.strip_prefix("sha256:"));
        let sha256 = sha256.unwrap_or_default().to_lowercase();
        if !digest::is_sha256(&sha256) {
            return Err(RequirementError::InvalidHash);
        }
        hashes.push(sha256);
    }
    Ok(hashes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_entry_is_told_from_the_others() {
        for (entry, expected) in [
            (".", "Folder . []"),
            (".[Test, a_b]", r#"Folder . ["test", "a-b"]"#),
            ("-e ../mine", "Folder ../mine []"),
            ("~/mine", "Folder ~/mine []"),
            ("mine[a] @ src/mine", r#"Folder src/mine ["a"]"#),
            ("mine-1.0.tar.gz", "Archive mine-1.0.tar.gz []"),
            ("dist/*.whl[test]", r#"Wheel dist/*.whl ["test"]"#),
            ("dist/my *.whl", "Wheel dist/my *.whl []"),
            (
                "git+ssh://git@m.test/a@v1",
                "Git git+ssh://git@m.test/a@v1 []",
            ),
            (
                "a[b]@git+https://m.test/a",
                r#"Git git+https://m.test/a ["b"]"#,
            ),
            ("-r requirements.txt", "List requirements.txt []"),
            ("--constraint=c.txt", "Constraints c.txt []"),
            ("--group test", "Group test []"),
            ("ruamel.yaml", "Named ruamel.yaml []"),
            ("flufl.lock>=7", "Named flufl.lock>=7 []"),
            ("jax[cuda12]", "Named jax[cuda12] []"),
            (
                "a; platform_release == 'x@y'",
                "Named a; platform_release == 'x@y' []",
            ),
            ("cupy-cuda{cuda.major}x", "Named cupy-cuda{cuda.major}x []"),
        ] {
            let read = PackageRequirement::parse(entry).unwrap();
            assert_eq!(
                format!("{:?} {} {:?}", read.kind, read.text, read.extras),
                expected
            );
        }
        for file in [
            "uv.lock",
            "Requirements-GPU.txt",
            "pylock.toml",
            "./setup.py",
        ] {
            assert_eq!(
                PackageRequirement::parse(file),
                Err(RequirementError::File(file.into()))
            );
        }
        for entry in [
            "-r",
            "-r https://m.test/r.txt",
            "-i x",
            "a @ https://m.test/a.whl",
        ] {
            assert_eq!(
                PackageRequirement::parse(entry),
                Err(RequirementError::OptionOrUrl)
            );
        }
        let with_marker = PackageRequirement::parse("a-1-py3-none-any.whl ; python_version > '3'");
        assert_eq!(with_marker, Err(RequirementError::Marker));
    }

    #[test]
    fn hashes_are_read_as_pip_compile_writes_them() {
        let [a, b] = ["a", "b"].map(|digit| digit.repeat(64));
        let entry = format!(
            "six==1.17.0 \\\n    --hash=sha256:{a} \\\n    --hash sha256:{}",
            b.to_uppercase()
        );
        assert_eq!(
            PackageRequirement::parse(&entry),
            Ok(PackageRequirement {
                kind: EntryKind::Named,
                extras: Vec::new(),
                text: "six==1.17.0",
                hashes: vec![a, b]
            })
        );
        for entry in [
            "six --hash=md5:00",
            "six --hash=sha256:00",
            "six --hash",
            "six --no-deps",
            "six\nmore",
        ] {
            assert!(PackageRequirement::parse(entry).is_err(), "{entry}");
        }
    }
}
