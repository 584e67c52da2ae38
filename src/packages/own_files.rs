//! Turns a user's own folder, archive or wheel into a layer: an unpacked, read-only entry of the
//! cache, like that of a downloaded package.
//!
//! The files are copied, so that a run tests one state of them even if they change meanwhile.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::cache::Cache;
use super::layer::Layer;
use super::package::is_shared_library;
use super::unpack;
use crate::model::LibraryName;
use crate::util::{digest, files, os};

/// A shared library in a user's folder.
struct SourceFile {
    sha256: String,
    /// Its path, with links resolved.
    real_path: PathBuf,
}

/// The shared libraries of a folder, by their paths inside it.
type Listing = BTreeMap<PathBuf, SourceFile>;

/// Adds the folder or archive at `path` to the cache. Of a folder, only the shared libraries are
/// taken.
pub fn add_to_cache(cache: &Cache, path: &Path) -> io::Result<Layer> {
    let label = path
        .file_name()
        .unwrap_or(path.as_os_str())
        .to_string_lossy();
    if !path.is_dir() {
        let digest = digest::of_file(path)?;
        return cache.get_or_add(&digest, &label, |folder| unpack::archive(path, folder));
    }
    let listing = list_libraries(path)?;
    // A folder's digest is that of this list of its libraries' hashes and names.
    let lines: String = listing
        .iter()
        .map(|(name, file)| format!("{} {name:?}\n", file.sha256))
        .collect();
    cache.get_or_add(&digest::of_bytes(lines), &label, |folder| {
        copy(&listing, folder)
    })
}

/// Hashes a folder's libraries. Links are followed, even out of the folder, as the loader follows
/// them.
fn list_libraries(folder: &Path) -> io::Result<Listing> {
    let mut listing = Listing::new();
    let mut digests = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder) {
        let path = entry?.into_path();
        let name = path.strip_prefix(folder).map_err(io::Error::other)?;
        let text = name.to_string_lossy();
        let is_versioned_library =
            LibraryName::parse(&text).is_some_and(|library| library.suffix.is_some());
        if is_versioned_library && !path.exists() {
            return Err(io::Error::other(format!(
                "{text} is a link to nothing; restore its target or remove it"
            )));
        }
        if !is_shared_library(&text) || !path.is_file() {
            continue;
        }
        let real_path = dunce::canonicalize(&path)?;
        if !digests.contains_key(&real_path) {
            digests.insert(real_path.clone(), digest::of_file(&real_path)?);
        }
        let sha256 = digests[&real_path].clone();
        listing.insert(name.to_owned(), SourceFile { sha256, real_path });
    }
    Ok(listing)
}

/// Copies the listed files into `folder`. Files with the same content become links to one copy.
fn copy(listing: &Listing, folder: &Path) -> io::Result<()> {
    let mut copies: BTreeMap<&str, PathBuf> = BTreeMap::new();
    for (name, file) in listing {
        let target = folder.join(name);
        fs::create_dir_all(files::folder_of(&target))?;
        if let Some(first_copy) = copies.get(file.sha256.as_str()) {
            os::link_or_copy(first_copy, &target)?;
            continue;
        }
        copy_unchanged(&file.real_path, &target, &file.sha256)?;
        copies.insert(&file.sha256, target);
    }
    Ok(())
}

/// Copies a file, and fails unless the copy has the digest that the file had before.
pub fn copy_unchanged(source: &Path, target: &Path, sha256: &str) -> io::Result<()> {
    fs::copy(source, target)?;
    if digest::of_file(target)? != sha256 {
        let name = source.file_name().unwrap_or_default().display();
        return Err(io::Error::other(format!(
            "{name} changed while it was being copied"
        )));
    }
    Ok(())
}
