//! Copies the sources of a user's project into the cache, so that a run builds one state of them
//! and nothing writes to the user's folder.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use walkdir::WalkDir;

use super::cache::Cache;
use super::git::{Checkout, GitSource};
use super::layer::Layer;
use super::own_files;
use crate::model::{OUTPUT_MARKERS, OUTPUT_NAMES};
use crate::util::{digest, files, os};

/// The folders that mark the root of a checkout.
pub const VERSION_CONTROL: [&str; 5] = [".git", ".hg", ".jj", ".svn", ".bzr"];
/// A folder that holds one of these is a Python environment or a cache.
const NOT_SOURCE_MARKERS: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];

/// Where a project's sources are.
#[derive(Clone, Debug, PartialEq)]
pub enum SourceLocation {
    Folder(PathBuf),
    Archive(PathBuf),
    Git(GitSource),
}

impl SourceLocation {
    /// Returns what to call the project until a build has told its name.
    pub fn label(&self) -> String {
        match self {
            Self::Folder(path) | Self::Archive(path) => path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            Self::Git(source) => source.label().to_owned(),
        }
    }
}

/// A project's sources in the cache.
#[derive(Clone)]
pub struct SourceTree {
    pub layer: Arc<Layer>,
    /// The project's folder inside the layer, which may hold a whole repository.
    pub subfolder: PathBuf,
    pub commit: Option<String>,
    /// Whether tracked files differ from the commit.
    pub modified: bool,
}

impl SourceTree {
    /// Returns the folder of the project's `pyproject.toml` or `setup.py`.
    pub fn folder(&self) -> PathBuf {
        self.layer.root.join(&self.subfolder)
    }

    /// Returns a text that changes whenever the sources do.
    pub fn id(&self) -> String {
        format!("{}/{}", self.layer.digest, self.subfolder.display())
    }

    /// Whether it has a file with one of these extensions.
    pub fn has_files(&self, extensions: &[&str]) -> bool {
        let mut paths = self.layer.manifest.files.keys();
        paths.any(|path| {
            path.rsplit_once('.')
                .is_some_and(|(_, it)| extensions.contains(&it))
        })
    }

    /// Copies a folder. In a git checkout, that is every file of the checkout that git does not
    /// ignore, since a build may reach above its folder.
    pub(super) fn of_folder(
        cache: &Cache,
        folder: &Path,
        left_out: &[PathBuf],
    ) -> io::Result<Self> {
        let folder = dunce::canonicalize(folder)?;
        let left_out = Vec::from_iter(
            left_out
                .iter()
                .filter_map(|it| dunce::canonicalize(it).ok()),
        );
        let is_wanted =
            |path: &Path| !left_out.iter().any(|it| it == path) && !is_bookkeeping(path);
        let listing = match Checkout::around(&folder) {
            Some(checkout) => Listing::of_checkout(checkout, &folder, is_wanted)?,
            None => None,
        };
        let listing = listing.map_or_else(|| Listing::of_folder(&folder, is_wanted), Ok)?;
        let subfolder = folder
            .strip_prefix(&listing.root)
            .map_err(io::Error::other)?;
        Ok(Self {
            layer: Arc::new(listing.add_to_cache(cache, None)?),
            subfolder: subfolder.to_owned(),
            commit: listing.checkout.as_ref().map(|it| it.commit.clone()),
            modified: listing.modified,
        })
    }

    /// Unpacks a source archive, whose files usually lie in one folder.
    pub(super) fn of_archive(cache: &Cache, path: &Path) -> io::Result<Self> {
        let layer = own_files::add_to_cache(cache, path)?;
        let top = |name: &String| name.split_once('/').map(|(top, _)| top.to_owned());
        let mut tops = layer.manifest.files.keys().map(top);
        let first = tops.next().flatten();
        let is_only = tops.all(|other| other == first);
        Ok(Self {
            subfolder: first.filter(|_| is_only).unwrap_or_default().into(),
            layer: Arc::new(layer),
            commit: None,
            modified: false,
        })
    }

    /// Returns the digest under which the cache keeps a commit of a repository.
    pub(super) fn digest_of_commit(commit: &str) -> String {
        digest::of_bytes(format!("git commit {commit}"))
    }

    /// Fetches a commit of a repository, unless the cache has it.
    pub(super) fn of_commit(cache: &Cache, source: &GitSource, commit: String) -> io::Result<Self> {
        let digest = Self::digest_of_commit(&commit);
        let layer = match cache.get(&digest) {
            Some(layer) => layer,
            None => {
                let scratch = cache.scratch()?;
                let folder = dunce::canonicalize(scratch.path())?;
                source.check_out(&commit, &folder)?;
                let checkout = Checkout::around(&folder);
                let checkout = checkout.ok_or(io::Error::other("git made no checkout"))?;
                let project = folder.join(&source.subfolder);
                let listing = Listing::of_checkout(checkout, &project, |_| true)?;
                let missing = io::Error::other("it holds no pyproject.toml and no setup.py");
                listing.ok_or(missing)?.add_to_cache(cache, Some(digest))?
            }
        };
        Ok(Self {
            layer: Arc::new(layer),
            subfolder: source.subfolder.clone(),
            commit: Some(commit),
            modified: false,
        })
    }
}

/// Whether a path belongs to version control, or is what some run has written to an output folder.
pub fn is_bookkeeping(path: &Path) -> bool {
    let name = path
        .file_name()
        .and_then(|it| it.to_str())
        .unwrap_or_default();
    let is_in_output_folder = || {
        OUTPUT_MARKERS
            .iter()
            .any(|it| path.with_file_name(it).exists())
    };
    // Slurm writes each job's output to the folder from which it was submitted.
    let is_job_log = name.starts_with("slurm-") && name.ends_with(".out");
    VERSION_CONTROL.contains(&name)
        || is_job_log
        || (OUTPUT_NAMES.contains(&name) && is_in_output_folder())
}

/// Whether a folder that version control does not vouch for holds no sources. What an earlier build
/// left could be taken for the result of this one.
fn is_generated(folder: &Path) -> bool {
    let has = |name: &&str| folder.join(name).exists();
    let is_build = folder.ends_with("build") && folder.with_file_name("setup.py").is_file();
    NOT_SOURCE_MARKERS.iter().any(has)
        || folder.ends_with("__pycache__")
        || folder.extension().is_some_and(|it| it == "egg-info")
        || is_build
}

/// The files to copy, by their paths inside `root`.
#[derive(Default)]
struct Listing {
    root: PathBuf,
    paths: Vec<PathBuf>,
    checkout: Option<Checkout>,
    /// The tracked files that are left out.
    absent: Vec<PathBuf>,
    modified: bool,
}

/// What a copy of a file must hold.
#[derive(Debug)]
enum Content {
    File {
        sha256: String,
        #[expect(dead_code, reason = "it counts in the digest, through `Debug`")]
        permissions: String,
    },
    Link(PathBuf),
}

impl Listing {
    /// Returns `None` if git ignores the project in `folder`, which is then no part of the checkout.
    fn of_checkout(
        checkout: Checkout,
        folder: &Path,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> io::Result<Option<Self>> {
        let root = checkout.root.clone();
        let all_along = |path: &Path, test: &dyn Fn(&Path) -> bool| {
            let mut parts = path.ancestors().filter(|part| part.file_name().is_some());
            parts.all(|part| test(&root.join(part)))
        };
        let is_kept = |path: &PathBuf| all_along(path, &is_wanted);
        let (mut paths, absent): (Vec<_>, Vec<_>) =
            checkout.tracked()?.into_iter().partition(is_kept);
        let is_project_file = |path: &PathBuf| {
            ["pyproject.toml", "setup.py"]
                .iter()
                .any(|it| root.join(path) == folder.join(it))
        };
        if !paths.iter().any(is_project_file) {
            return Ok(None);
        }
        let untracked = checkout.untracked()?.into_iter().filter(is_kept);
        paths.extend(untracked.filter(|path| all_along(path, &|part| !is_generated(part))));
        Ok(Some(Self {
            modified: checkout.changed()?.iter().any(is_kept),
            root,
            paths,
            checkout: Some(checkout),
            absent,
        }))
    }

    fn of_folder(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Self> {
        let walk = WalkDir::new(folder).min_depth(1).into_iter();
        let mut paths = Vec::new();
        for entry in walk.filter_entry(|it| is_wanted(it.path()) && !is_generated(it.path())) {
            let path = entry?.into_path();
            paths.push(
                path.strip_prefix(folder)
                    .map_err(io::Error::other)?
                    .to_owned(),
            );
        }
        Ok(Self {
            root: folder.to_owned(),
            paths,
            ..Self::default()
        })
    }

    /// Adds the files to the cache, under `digest` or else under one of their content.
    fn add_to_cache(&self, cache: &Cache, digest: Option<String>) -> io::Result<Layer> {
        let mut contents = BTreeMap::new();
        for path in &self.paths {
            contents.extend(self.content(path)?.map(|content| (path, content)));
        }
        let history = self
            .checkout
            .as_ref()
            .map(|it| (&it.commit, &it.description));
        let digest =
            digest.unwrap_or_else(|| digest::of_bytes(format!("{history:?} {contents:?}")));
        cache.get_or_add(&digest, "a project's sources", |folder| {
            if let Some(checkout) = &self.checkout {
                checkout.copy_history(folder, &self.absent)?;
            }
            contents
                .iter()
                .try_for_each(|(path, content)| self.copy(path, content, folder))
        })
    }

    /// Returns `None` for a folder, a deleted file, and a link that leads out of the sources.
    fn content(&self, path: &Path) -> io::Result<Option<Content>> {
        let file = self.root.join(path);
        let Ok(metadata) = fs::symlink_metadata(&file) else {
            return Ok(None);
        };
        if metadata.is_symlink() {
            let target = fs::read_link(&file)?;
            let is_relative = !matches!(
                target.components().next(),
                Some(Component::RootDir | Component::Prefix(_))
            );
            let is_inside =
                dunce::canonicalize(&file).is_ok_and(|real| real.starts_with(&self.root));
            return Ok((is_relative && is_inside).then_some(Content::Link(target)));
        }
        if !metadata.is_file() {
            return Ok(None);
        }
        let in_file = |error| io::Error::other(format!("{}: {error}", path.display()));
        Ok(Some(Content::File {
            sha256: digest::of_file(&file).map_err(in_file)?,
            permissions: format!("{:?}", metadata.permissions()),
        }))
    }

    fn copy(&self, path: &Path, content: &Content, folder: &Path) -> io::Result<()> {
        let copy = folder.join(path);
        fs::create_dir_all(files::folder_of(&copy))?;
        match content {
            Content::Link(target) => os::link_folder(target, &copy),
            Content::File { sha256, .. } => {
                own_files::copy_unchanged(&self.root.join(path), &copy, sha256)
            }
        }
    }
}
