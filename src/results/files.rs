//! Locks an output folder, and reads, writes and names its files.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use super::json;
use super::memory::read_results_file;
use crate::model::{CellResult, Error, Results};
use crate::util::{digest, files, os, text};

/// The name of the file that holds a folder's results.
pub const RESULTS: &str = "results.json";

/// How many characters of a cell's id are in the name of its log.
const MAX_SLUG_LENGTH: usize = 100;

/// Creates an output folder and locks it. Nobody else writes to it while the returned file is open.
pub fn lock_folder(path: &Path) -> Result<File, Error> {
    let unusable = |error| unusable_path(path, &error);
    fs::create_dir_all(path.join("logs")).map_err(unusable)?;
    let lock = os::lock_file_of(path).map_err(unusable)?;
    // Other errors mean that the file system has no locks, and it can still be written to.
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        return Err(Error::Input(format!(
            "{}: another run is writing here; wait for it, or choose another folder with --out",
            path.display()
        )));
    }
    files::remove_drafts(path);
    files::remove_drafts(&path.join("cells"));
    Ok(lock)
}

/// Returns the error for an output folder, or a file in it, that cannot be opened.
pub fn unusable_path(path: &Path, error: &io::Error) -> Error {
    Error::Input(format!(
        "{}: {error}; choose another folder with --out",
        path.display()
    ))
}

/// Returns the error for a failed write to an output folder.
pub fn write_error(folder: &Path, error: &io::Error) -> Error {
    Error::Machine(format!(
        "cannot write to {}: {}",
        folder.display(),
        text::error_chain(error)
    ))
}

/// Reads the `results.json` of an output folder. Returns `None` if there is none.
pub fn read_results(folder: &Path) -> Result<Option<Results>, Error> {
    let path = folder.join(RESULTS);
    let unreadable = |error: &dyn std::error::Error| {
        Error::Input(format!(
            "{}: {error}; move the file away, or choose another folder with --out",
            path.display()
        ))
    };
    let bytes = match read_results_file(&path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            return Err(Error::Machine(format!(
                "cannot read {}: {error}",
                path.display()
            )));
        }
        Err(error) => return Err(unreadable(&error)),
    };
    let results = json::parse_results(&bytes).map_err(|error| unreadable(&error))?;
    Ok(Some(results))
}

/// Replaces the `results.json` of an output folder.
pub fn write_results(folder: &Path, results: &Results) -> io::Result<()> {
    files::replace_with(&folder.join(RESULTS), |file| json::write(results, file))
}

/// Returns a name for a result's log that is readable, and unique to one run of one cell.
pub fn log_name(result: &CellResult) -> String {
    let words: Vec<&str> = result
        .id
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '.')
        .filter(|word| !word.is_empty())
        .collect();
    let slug: String = words.join("-").chars().take(MAX_SLUG_LENGTH).collect();
    let digest = digest::of_bytes(format!("{} {}", result.id, result.time));
    format!("logs/{slug}-{}.log", &digest[..8])
}

/// Whether a file's name ends in a digest, as every [`log_name`] does.
pub fn is_generated_log_name(name: &str) -> bool {
    let stem = name.strip_suffix(".log");
    let digest = stem.and_then(|stem| stem.rsplit('-').next());
    digest.is_some_and(|digest| {
        digest.len() == 8 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}
