//! Errors in the files that list a project's requirements.

use std::io;
use std::path::{Path, PathBuf};

use crate::util::text::{self, DecodeError};
use crate::util::yaml::YamlError;

/// How much of a bad requirement a message quotes.
const MAX_QUOTED_CHARACTERS: usize = 80;

/// Why a project's file cannot be read. The first two variants add a place to another error.
#[derive(Debug, thiserror::Error)]
pub enum ProjectError {
    #[error("{}: {error}", path.display())]
    InFile { path: PathBuf, error: Box<Self> },
    #[error("line {line}: {error}")]
    AtLine { line: usize, error: Box<Self> },
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error(transparent)]
    Encoding(#[from] DecodeError),
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error("{}; correct it", .0.message())]
    Toml(Box<toml::de::Error>),
    #[error("it has no list of `dependencies`; name a conda environment's file")]
    NoDependencies,
    #[error("`{}` is no requirement; write one such as torch==2.9.1", excerpt(.0))]
    InvalidRequirement(String),
    #[error("`{}` is no environment marker; write one such as sys_platform == 'linux'", excerpt(.0))]
    InvalidMarker(String),
    #[error(
        "it is no lock file of uv's; export it as pylock.toml or requirements.txt, and name that"
    )]
    NotUvLock,
    #[error("it holds no pyproject.toml and no setup.py; name the folder of a Python project")]
    NoProject,
    #[error("there is no {kind} `{name}`; {cure}")]
    NoSuchList {
        kind: &'static str,
        name: String,
        cure: String,
    },
    #[error("`{}` is no conda package; write one such as pytorch=2.5.1", excerpt(.0))]
    InvalidCondaSpec(String),
}

impl ProjectError {
    /// Puts a file's name before the message.
    pub fn in_file(self, path: &Path) -> Self {
        Self::InFile {
            path: path.to_owned(),
            error: Box::new(self),
        }
    }

    /// Puts a line's number before the message.
    pub fn at_line(self, line: usize) -> Self {
        Self::AtLine {
            line,
            error: Box::new(self),
        }
    }
}

/// Returns the start of a requirement, without the secrets that its URLs may hold.
fn excerpt(requirement: &str) -> String {
    let safe = text::without_secrets(requirement);
    safe.chars().take(MAX_QUOTED_CHARACTERS).collect()
}
