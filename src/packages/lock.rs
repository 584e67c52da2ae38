//! Reads and writes `matrix.lock`, the lock file beside a matrix file (which lists the versions to
//! test). It maps each request, such as `cudnn 9.1 for cuda 12`, to the exact files that it
//! resolved to, so that later runs test the same ones.
//!
//! It holds file names and hashes but no URLs, so that any mirror can serve it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::package::{Package, PackageSource};
use crate::model::{Arch, Error, Platform, Version};
use crate::util::requirement::project_name;
use crate::util::{digest, files, limits, text, yaml};

const FORMAT: u32 = 1;
/// Nothing reads the `revision` field. It is written so that rewriting a lock does not change that
/// line.
const REVISION: u32 = 2;
const RELEASES_OF: &str = "releases of ";
const HEADER: &str =
    "# Written by knowngood. Commit it; `knowngood fetch --update` resolves everything again.\n";

/// The key of one entry of the lock, such as `cudnn 9.1 for cuda 12`.
///
/// Users commit their locks, so the text of a key must never change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LockKey(String);

impl LockKey {
    /// Returns the key of `request`. One lock serves all platforms, so the key starts with the
    /// platform's name, except on Linux on x86-64.
    pub fn new(platform: Platform, request: &str) -> Self {
        let mut key = String::new();
        if platform.is_windows() {
            key.push_str("windows: ");
        }
        if platform.arch != Arch::X86_64 {
            key.push_str(platform.arch.name());
            key.push_str(": ");
        }
        key.push_str(request);
        Self(key)
    }

    fn of_releases(project: &str) -> Self {
        Self(format!("{RELEASES_OF}{project}"))
    }

    /// Returns its text without the version of each wheel of the user's. A version stays if the key
    /// also has a requirement on that project, which another version might not satisfy.
    fn without_own_versions(&self) -> String {
        let words: Vec<&str> = self.0.split(' ').collect();
        let blank = |word: &&str| match word.splitn(3, '-').collect::<Vec<_>>()[..] {
            [name, _, rest]
                if rest.contains(".whl#")
                    && !words
                        .iter()
                        .any(|it| project_name(it) == project_name(name)) =>
            {
                format!("{name}-{rest}")
            }
            _ => (*word).to_owned(),
        };
        Vec::from_iter(words.iter().map(blank)).join(" ")
    }
}

impl fmt::Display for LockKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// The answer to one request: its packages, or why there are none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// The CUDA that the packages were built for, if they hold a library such as cuDNN.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_cuda: Option<Version>,
    /// Why no packages satisfy the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    /// Whether the user's own wheels are the reason that it is unavailable.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uninstallable: bool,
    /// Why an installer would refuse the packages together, if a pin was overridden to get them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overridden: Option<String>,
    /// The releases that a project has, if those were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Version>,
    /// The commit that a git branch or tag named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
}

impl Pin {
    pub fn from_packages(packages: Vec<Package>) -> Self {
        Self {
            packages,
            ..Self::default()
        }
    }

    /// Turns an index's answer into an entry. That no build exists is an answer too, and is locked.
    pub(super) fn from_answer(answer: Result<Self, Error>) -> Result<Self, Error> {
        match answer {
            Err(Error::Unavailable(why)) => Ok(Self {
                unavailable: Some(why),
                ..Self::default()
            }),
            Err(Error::Uninstallable(why)) => Ok(Self {
                unavailable: Some(why),
                uninstallable: true,
                ..Self::default()
            }),
            other => other,
        }
    }

    /// The reverse of [`Self::from_answer`].
    pub(super) fn into_answer(self) -> Result<Self, Error> {
        match self.unavailable {
            None => Ok(self),
            Some(why) if self.uninstallable => Err(Error::Uninstallable(why)),
            Some(why) => Err(Error::Unavailable(why)),
        }
    }

    /// Returns its version and a short digest of its files.
    fn fingerprint(&self) -> String {
        if self.unavailable.is_some() {
            return "unavailable".to_owned();
        }
        let hashes: String = self
            .packages
            .iter()
            .map(|package| package.sha256.clone())
            .chain(self.releases.iter().map(ToString::to_string))
            .chain(self.commit.clone())
            .collect();
        let digest = &digest::of_bytes(hashes)[..8];
        match &self.version {
            Some(version) => format!("{version} {digest}"),
            None => digest.to_owned(),
        }
    }
}

type Entries = BTreeMap<LockKey, Pin>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockFile {
    format: u32,
    revision: Option<u32>,
    layers: Entries,
}

/// How a run treats the lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    /// Keep what is locked, and add what is not.
    Extend,
    /// Refuse whatever is not locked.
    Frozen,
    /// Resolve every request again.
    Update,
}

/// A matrix's lock, with the entries that this run has added.
pub struct Lock {
    /// `None` for a matrix that is not a file.
    path: Option<PathBuf>,
    matrix: Option<PathBuf>,
    mode: LockMode,
    stored: Entries,
    added: Mutex<Entries>,
    denied_a_build: AtomicBool,
}

impl Lock {
    /// Reads the lock that lies beside a matrix file. A missing lock is an empty one.
    pub fn beside(matrix: Option<&Path>, mode: LockMode) -> Result<Self, Error> {
        let path = matrix.map(|matrix| matrix.with_extension("lock"));
        let stored = match &path {
            Some(path) => {
                read(path).map_err(|error| Error::Input(format!("{}: {error}", path.display())))?
            }
            None => Entries::new(),
        };
        Ok(Self {
            path,
            matrix: matrix.map(Path::to_owned),
            mode,
            stored,
            added: Mutex::default(),
            denied_a_build: AtomicBool::new(false),
        })
    }

    /// Returns the locked answer, or `None` if the request must be resolved now.
    pub(super) fn get(&self, key: &LockKey) -> Result<Option<Pin>, Error> {
        match (self.mode, self.stored(key)) {
            (LockMode::Update, _) | (LockMode::Extend, None) => Ok(None),
            (LockMode::Frozen, None) => Err(Error::Input(format!(
                "{} has no entry for `{key}`, and --locked forbids adding one. Run `knowngood fetch` and commit the file.",
                self.path
                    .as_deref()
                    .unwrap_or(Path::new("The lock"))
                    .display()
            ))),
            (_, Some(pin)) => {
                if pin.unavailable.is_some() {
                    self.denied_a_build.store(true, Ordering::Relaxed);
                }
                Ok(Some(pin.clone()))
            }
        }
    }

    /// Returns the stored entry of this key, or else one that differs only in the version of the
    /// user's own wheel. A new version with the same dependencies thus keeps its pins.
    fn stored(&self, key: &LockKey) -> Option<&Pin> {
        self.stored.get(key).or_else(|| {
            let wanted = key.without_own_versions();
            let mut entries = self.stored.iter();
            let (_, pin) = entries.rfind(|(other, pin)| {
                pin.unavailable.is_none() && other.without_own_versions() == wanted
            })?;
            Some(pin)
        })
    }

    /// Returns the locked releases of each project.
    pub fn releases(&self) -> BTreeMap<String, Vec<Version>> {
        let entry = |(key, pin): (&LockKey, &Pin)| {
            let project = key.0.strip_prefix(RELEASES_OF)?;
            Some((project.to_owned(), pin.releases.clone()))
        };
        self.stored.iter().filter_map(entry).collect()
    }

    /// Locks the releases of a project, unless the lock has them already or may not change.
    pub fn add_releases(&self, project: &str, releases: Vec<Version>) {
        let key = LockKey::of_releases(project);
        let is_new = self
            .stored
            .get(&key)
            .is_none_or(|pin| pin.releases != releases);
        if is_new && self.mode != LockMode::Frozen {
            self.add(
                key,
                Pin {
                    releases,
                    ..Pin::default()
                },
            );
        }
    }

    /// Returns the file, or `None` for a matrix that is not a file.
    pub(super) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Returns the matrix file that it lies beside.
    pub(super) fn matrix(&self) -> Option<&Path> {
        self.matrix.as_deref()
    }

    pub(super) fn add(&self, key: LockKey, pin: Pin) {
        self.added.lock().insert(key, pin);
    }

    /// Whether a stored entry said that a build does not exist. No index was asked, so that answer
    /// may be out of date.
    pub fn denied_a_build(&self) -> bool {
        self.denied_a_build.load(Ordering::Relaxed)
    }

    /// Returns a fingerprint of each entry, which is enough to tell whether two locks agree.
    pub fn summary(&self) -> BTreeMap<String, String> {
        let added = self.added.lock();
        self.stored
            .iter()
            .chain(added.iter())
            .map(|(key, pin)| (key.to_string(), pin.fingerprint()))
            .collect()
    }

    /// Writes the added entries to the file.
    pub fn save(&self) -> Result<(), Error> {
        let added = self.added.lock().clone();
        let Some(path) = &self.path else {
            return Ok(());
        };
        if added.is_empty() {
            return Ok(());
        }
        extend_file(path, added)
            .map_err(|error| Error::Input(format!("cannot write {}: {error}", path.display())))
    }
}

/// Adds entries to the file as it is now, since another run may have written it meanwhile.
fn extend_file(path: &Path, added: Entries) -> io::Result<()> {
    let mut layers = read(path).map_err(io::Error::other)?;
    let replaced: Vec<String> = added.keys().map(LockKey::without_own_versions).collect();
    layers.retain(|key, _| !replaced.contains(&key.without_own_versions()));
    layers.extend(added);
    let file = LockFile {
        format: FORMAT,
        revision: Some(REVISION),
        layers,
    };
    let body = yaml::to_string(&file).map_err(io::Error::other)?;
    files::replace(path, format!("{HEADER}{body}"))
}

/// Why a lock file cannot be used.
#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}; restore the file, or delete it to resolve the matrix again")]
    Damaged(String),
    #[error("it has format {0}, and this knowngood reads format {FORMAT}; upgrade knowngood")]
    OtherFormat(u32),
}

impl ReadError {
    fn unreadable(error: impl fmt::Display) -> Self {
        Self::Unreadable(error.to_string())
    }

    fn damaged(error: impl fmt::Display) -> Self {
        Self::Damaged(error.to_string())
    }
}

fn read(path: &Path) -> Result<Entries, ReadError> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }

    let bytes = match limits::read_small_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Entries::new()),
        other => other.map_err(ReadError::unreadable)?,
    };
    let text = text::decode(&bytes).map_err(ReadError::unreadable)?;
    if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
        return Err(ReadError::Damaged(format!(
            "line {} starts a merge conflict",
            index + 1
        )));
    }

    let parsed = yaml::from_str::<LockFile>(&text);
    let format = match &parsed {
        Ok(file) => file.format,
        // A newer file may not fit today's types, and is then refused by its number.
        Err(_) => {
            yaml::from_str::<Header>(&text)
                .map_err(ReadError::damaged)?
                .format
        }
    };
    if format != FORMAT {
        return Err(ReadError::OtherFormat(format));
    }
    let file = parsed.map_err(ReadError::damaged)?;
    for (key, pin) in &file.layers {
        if !pin.packages.iter().all(is_safe_to_fetch) {
            return Err(ReadError::Damaged(format!(
                "the entry `{key}` has a bad file name or sha256"
            )));
        }
    }
    Ok(file.layers)
}

/// The digest becomes a folder's name and the file becomes part of a URL, so neither may point
/// elsewhere.
fn is_safe_to_fetch(package: &Package) -> bool {
    digest::is_sha256(&package.sha256)
        && package.source != PackageSource::Url
        && !package.file.contains("..")
        && !package.file.contains(':')
        && !package.file.starts_with(['/', '\\'])
}
