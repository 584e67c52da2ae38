//! Parses the command-line argument that names a stored run (a path, a URL or `-`), and reads that
//! run's `results.json` and logs as bytes.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use url::Url;

use super::download::download;
use crate::model::Error;
use crate::packages::Network;
use crate::results::files::RESULTS;
use crate::results::memory::read_results_file;
use crate::util::limits::{LOG_MIB, RESULTS_MIB, read_file, read_up_to};
use crate::util::{files, text};

/// Where a run's results are. Its logs are in `logs/` beside them.
#[derive(Clone)]
pub enum Location {
    Stdin,
    File(PathBuf),
    Site(Url, Network),
}

impl Location {
    /// Parses an output folder, its `results.json` or `index.html`, the URL of any of those, or
    /// `-`.
    pub fn parse(name: &OsStr) -> Result<Self, Error> {
        if name == "-" {
            return Ok(Self::Stdin);
        }
        let text = name.to_str().unwrap_or_default().trim();
        let Some(scheme) = url_scheme(text) else {
            return Ok(Self::from_path(Path::new(name)));
        };

        // The message does not repeat the URL, which may hold a password.
        let problem = match (Url::parse(text), scheme.as_str()) {
            (Ok(url), "http" | "https") => return Ok(Self::from_url(url)),
            (Ok(url), "file") => match url.to_file_path() {
                Ok(path) => return Ok(Self::from_path(&path)),
                Err(()) => "it names no file of this machine; give a path".into(),
            },
            (Ok(_), _) => "only http and https are read; download the folder first".into(),
            (Err(error), _) => format!("{error}; check its spelling"),
        };
        Err(Error::Input(format!(
            "cannot read the {scheme}:// address: {problem}"
        )))
    }

    fn from_path(path: &Path) -> Self {
        if path.is_dir() {
            Self::File(path.join(RESULTS))
        } else if is_page(&path.to_string_lossy()) {
            Self::File(path.with_file_name(RESULTS))
        } else {
            Self::File(path.to_owned())
        }
    }

    /// The URL keeps its query, since that may be what grants access.
    fn from_url(mut url: Url) -> Self {
        url.set_fragment(None);
        let last = text::file_name(url.path()).to_lowercase();
        if !last.ends_with(".json")
            && let Ok(mut segments) = url.path_segments_mut()
        {
            if last.is_empty() || is_page(&last) {
                segments.pop();
            }
            segments.push(RESULTS);
        }
        Self::Site(url, Network::new(false))
    }

    /// Returns a name that is safe to publish: the last part of a path, and never a URL.
    pub fn short_name(&self) -> String {
        let Self::File(path) = self else {
            return RESULTS.into();
        };
        let named = self.output_folder().unwrap_or(path);
        let name = named.file_name().unwrap_or(".".as_ref());
        name.to_string_lossy().into_owned()
    }

    /// Returns the folder that holds the results, if they are on this machine.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(files::folder_of(path)),
            Self::Stdin | Self::Site(..) => None,
        }
    }

    /// Like [`Self::folder`], but not for a copy of the results that has another name.
    pub fn output_folder(&self) -> Option<&Path> {
        match self {
            Self::File(path) if path.ends_with(RESULTS) => self.folder(),
            _ => None,
        }
    }

    pub async fn read_results(&self) -> io::Result<Vec<u8>> {
        tracing::debug!("reading {self}");
        match self {
            Self::Stdin if io::stdin().is_terminal() => {
                Err(io::Error::other("nothing is piped into it"))
            }
            Self::Stdin => read_up_to(io::stdin().lock(), RESULTS_MIB, 0),
            Self::File(path) => read_results_file(path),
            Self::Site(url, network) => download(network, url.clone(), RESULTS_MIB).await,
        }
    }

    /// Turns an error of [`Self::read_results`] into one for the user.
    pub fn read_error(&self, error: &io::Error) -> Error {
        let mut message = format!("cannot read {self}: {error}");
        if error.kind() == ErrorKind::NotFound {
            message +=
                "; give the --out folder of a run, its results.json, or the address of its site";
        }
        classify(error, message)
    }

    /// Reads the file of this name in `logs/`.
    pub async fn read_log(&self, name: &str) -> Result<Vec<u8>, Error> {
        let bytes = match self {
            Self::Stdin => Err(io::Error::other("it has no folder")),
            Self::File(path) => read_local_log(files::folder_of(path), name),
            Self::Site(url, network) => {
                let mut url = url.clone();
                if let Ok(mut segments) = url.path_segments_mut() {
                    segments.pop().extend(["logs", name]);
                }
                download(network, url, LOG_MIB).await
            }
        };
        bytes.map_err(|error| {
            let message = format!("cannot read logs/{name} beside {self}: {error}");
            classify(&error, message)
        })
    }
}

/// Shows only the origin of a URL, since the rest may hold a secret.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => write!(formatter, "standard input"),
            Self::File(path) => write!(formatter, "{}", path.display()),
            Self::Site(url, _) => {
                let origin = url.origin().ascii_serialization();
                write!(formatter, "the results at {origin}")
            }
        }
    }
}

/// Whether the network or the server failed, so that another try may succeed.
pub fn is_transient(error: &io::Error) -> bool {
    error.kind() == ErrorKind::HostUnreachable
}

fn classify(error: &io::Error, message: String) -> Error {
    if is_transient(error) || error.kind() == ErrorKind::OutOfMemory {
        Error::Machine(message)
    } else {
        Error::Input(message)
    }
}

/// Returns the scheme in lower case, if the text starts like a URL.
fn url_scheme(text: &str) -> Option<String> {
    let (scheme, _) = text.split_once("://")?;
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric());
    is_scheme.then(|| scheme.to_lowercase())
}

fn is_page(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with(".html") || name.ends_with(".htm")
}

/// Reads a log, and follows no link out of `logs/`. A folder from elsewhere may hold links to this
/// machine's files, which a site would then publish.
fn read_local_log(folder: &Path, name: &str) -> io::Result<Vec<u8>> {
    let logs = folder.join("logs");
    let path = logs.join(name);
    if fs::symlink_metadata(&path)?.is_file() && !logs.is_symlink() {
        return read_file(&path, LOG_MIB);
    }

    let target = fs::canonicalize(path)?;
    if !target.starts_with(fs::canonicalize(folder)?.join("logs")) || !target.is_file() {
        return Err(io::Error::other(
            "it is a link out of logs/, or no plain file",
        ));
    }
    read_file(&target, LOG_MIB)
}
