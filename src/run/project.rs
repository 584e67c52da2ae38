//! Makes one digest of the user's project: the checkout that holds the matrix file, or else that
//! file's folder. `--resume` uses it to tell whether the code under test has changed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use walkdir::{DirEntry, WalkDir};

use crate::packages::{VERSION_CONTROL, is_bookkeeping};
use crate::util::digest;

/// A larger file, such as a data set, counts by its size and the time of its last change.
const MAX_HASHED_BYTES: u64 = 1 << 20;
/// A larger project always counts as changed, so that a matrix in a home folder does not hold up
/// every run.
const MAX_ENTRIES: usize = 200_000;

/// The user's files that the matrix's commands can read.
pub struct Project {
    /// The matrix's folder.
    pub folder: PathBuf,
    /// The files and folders that the run itself writes.
    left_out: Vec<PathBuf>,
    digest: OnceLock<String>,
}

impl Project {
    /// Describes the project of the matrix in `folder`, without the paths in `left_out`.
    pub fn new(folder: &Path, mut left_out: Vec<PathBuf>) -> Self {
        left_out.push(super::leases::folder());
        Self {
            folder: folder.to_owned(),
            left_out,
            digest: OnceLock::new(),
        }
    }

    /// Returns the digest. It is taken once, before the first command can write to the folder.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| {
            self.compute_digest()
                .unwrap_or_else(|| format!("unknown at {}", jiff::Timestamp::now()))
        })
    }

    /// Returns `None` if the project is too large or cannot be read.
    fn compute_digest(&self) -> Option<String> {
        let folder = dunce::canonicalize(&self.folder).ok()?;
        // Outside a container, commands can read files above the matrix's folder.
        let checkout = folder.ancestors().find(|folder| is_checkout(folder));
        let root = checkout.unwrap_or(&folder);
        let left_out: Vec<PathBuf> = self
            .left_out
            .iter()
            .filter_map(|path| dunce::canonicalize(path).ok())
            .collect();
        let is_included = |entry: &DirEntry| {
            let leads_to_matrix = folder.starts_with(entry.path());
            let is_left_out = left_out.iter().any(|path| path == entry.path());
            leads_to_matrix || !(is_left_out || is_bookkeeping(entry.path()))
        };
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name();
        let entries = walk.into_iter().filter_entry(is_included);

        let mut listing = String::new();
        for (number, entry) in entries.enumerate() {
            if number == MAX_ENTRIES {
                return None;
            }
            let (path, content) = match &entry {
                // Only files count, since version control keeps no empty folder, and a folder that
                // holds only results is no part of the project.
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => (entry.path(), describe(entry)?),
                // A dangling link, a loop of links, or a folder that no command could read either.
                Err(error) => (error.path()?, String::new()),
            };
            listing += &format!("{:?} {content}\n", path.strip_prefix(root).ok()?);
        }
        Some(digest::of_bytes(listing))
    }
}

fn is_checkout(folder: &Path) -> bool {
    VERSION_CONTROL
        .iter()
        .any(|name| folder.join(name).exists())
}

/// Returns a text that changes when the file's content or permissions do.
fn describe(entry: &DirEntry) -> Option<String> {
    let metadata = entry.metadata().ok()?;
    if !metadata.is_file() {
        return Some(String::new());
    }
    let content = if metadata.len() <= MAX_HASHED_BYTES {
        digest::of_file(entry.path()).ok()
    } else {
        None
    };
    let content =
        content.unwrap_or_else(|| format!("{} {:?}", metadata.len(), metadata.modified().ok()));
    Some(format!("{:?} {content}", metadata.permissions()))
}

/// Returns a digest of the names, sizes and times of change of a data folder's files, which may be
/// too large to read.
pub fn data_digest(folder: &Path) -> String {
    let mut listing = String::new();
    let walk = WalkDir::new(folder).sort_by_file_name();
    for entry in walk.into_iter().flatten() {
        let state = entry
            .metadata()
            .map(|file| (file.len(), file.modified().ok()));
        listing += &format!("{:?} {:?}\n", entry.path(), state.ok());
    }
    digest::of_bytes(listing)
}
