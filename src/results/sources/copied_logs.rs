//! Copies the logs of the runs that `report` or `merge` combines into the folder of the site that
//! is built from them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::destination::Destination;
use super::joined::Joined;
use super::location::Location;
use super::stored_run::{CONCURRENT_LOGS, StoredRun};
use crate::model::{CellResult, Error, Results};
use crate::results::artifacts;
use crate::results::files::{RESULTS, is_generated_log_name, log_name, write_error};
use crate::util::files;

/// How many bytes of logs may wait in memory, to be written in parallel by the threads that render
/// the pages. Further logs are written at once.
const MAX_PENDING_BYTES: usize = 128 << 20;

/// The logs of a site that is being written. The folder stays locked until this is dropped.
pub struct CopiedLogs {
    folder: PathBuf,
    /// The logs that are not written yet, by name.
    pending: Mutex<HashMap<String, String>>,
    /// The total size of the logs so far.
    bytes: usize,
    /// An error for each log that had to be left out.
    missing: Vec<Error>,
    _lock: File,
}

impl CopiedLogs {
    /// Reads each result's log, and points the result at its copy. Removes the folder's logs that
    /// are no longer used. Writing `results.json` is the caller's job.
    pub async fn copy(destination: Destination, joined: &mut Joined) -> Result<Self, Error> {
        let Destination {
            folder,
            existing,
            lock,
        } = destination;
        let site = StoredRun {
            results: existing.unwrap_or_else(|| Results::new(String::new(), Timestamp::now())),
            location: Location::File(folder.join(RESULTS)),
        };
        let mut copies = Self {
            folder,
            pending: Mutex::default(),
            bytes: 0,
            missing: Vec::new(),
            _lock: lock,
        };

        let mut taken = users_logs(&copies.folder, &site.results.cells);
        let names = copies.copy_all(joined, &site, &mut taken).await?;
        remove_unused_logs(&copies.folder, &site.results.cells, &taken);
        joined.relocate_logs(site, names);
        Ok(copies)
    }

    /// Returns the name of each result's copy. `site` is what the folder has now.
    async fn copy_all(
        &mut self,
        joined: &Joined,
        site: &StoredRun,
        taken: &mut HashSet<String>,
    ) -> Result<Vec<Option<String>>, Error> {
        let existing = site.results.cells.iter();
        let existing: HashMap<_, _> = existing.map(|old| (old.identity(), old)).collect();
        let mut logs = stream::iter(&joined.results.cells)
            .map(async |result| (result, read_or_keep(result, joined, site, &existing).await))
            .buffered(CONCURRENT_LOGS);

        let mut names = Vec::new();
        while let Some((result, log)) = logs.next().await {
            let mut name = None;
            match log {
                Ok(Some(log)) => {
                    let name = name.insert(free_name(result, taken));
                    let mut added = self.add(name, log);
                    if let Some(source) = joined.folder_of(result) {
                        added = added.and(artifacts::copy(result, source, &self.folder, name));
                    }
                    added.map_err(|error| write_error(&self.folder, &error))?;
                }
                Ok(None) => {}
                // The log exists, and another try may get it.
                Err(error @ Error::Machine(_)) => return Err(error),
                Err(error) => self.missing.push(error),
            }
            names.push(name);
        }
        Ok(names)
    }

    fn add(&mut self, name: &str, log: String) -> io::Result<()> {
        self.bytes += log.len();
        if self.bytes > MAX_PENDING_BYTES {
            return files::overwrite(&self.folder.join(name), &log);
        }
        self.pending.get_mut().insert(name.to_owned(), log);
        Ok(())
    }

    /// Returns a result's log, and writes it to the folder if it was still pending.
    pub fn read_log(&self, result: &CellResult) -> Option<String> {
        let name = result.log.as_ref()?;
        let path = self.folder.join(name);
        let Some(log) = self.pending.lock().remove(name) else {
            return fs::read_to_string(path).ok();
        };
        if files::overwrite(&path, &log).is_err() {
            // `finish` will try again, and report the error.
            self.pending.lock().insert(name.clone(), log.clone());
        }
        Some(log)
    }

    /// Writes the logs that are still pending. Returns an error for each log that was left out.
    pub fn finish(self) -> io::Result<Vec<Error>> {
        for (name, log) in self.pending.into_inner() {
            files::overwrite(&self.folder.join(name), &log)?;
        }
        Ok(self.missing)
    }
}

/// Reads a result's log from its run, or else from the `site`, whose results are `existing`. So
/// results that were piped in, or saved without their logs, do not make the site lose its logs.
async fn read_or_keep(
    result: &CellResult,
    joined: &Joined,
    site: &StoredRun,
    existing: &HashMap<String, &CellResult>,
) -> Result<Option<String>, Error> {
    let log = joined.log(result).await;
    if log.is_err()
        && let Some(same) = existing.get(&result.identity())
        && let Ok(Some(kept)) = site.log(same).await
    {
        return Ok(Some(kept));
    }
    log
}

/// Returns the names, in lower case, of the files in `logs/` that knowngood did not write.
fn users_logs(folder: &Path, existing: &[CellResult]) -> HashSet<String> {
    let ours: HashSet<&str> = existing.iter().filter_map(CellResult::log_name).collect();
    let mut names = HashSet::new();
    let Ok(entries) = fs::read_dir(folder.join("logs")) else {
        return names;
    };
    for entry in entries.flatten() {
        let name = format!("logs/{}", entry.file_name().to_string_lossy());
        if !ours.contains(&*name) && !is_generated_log_name(&name) {
            names.insert(name.to_lowercase());
        }
    }
    names
}

/// Returns a name for the copy of a log, and adds it to `taken`. The log keeps its name if that is
/// safe in a link, and no other file has it in any letter case.
fn free_name(result: &CellResult, taken: &mut HashSet<String>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/.-_".contains(c);
    let mut name = match &result.log {
        Some(name) if name.chars().all(is_plain) => name.clone(),
        _ => log_name(result),
    };
    let stem = name.trim_end_matches(".log").to_owned();
    let mut number = 1;
    while !taken.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{stem}-{number}.log");
    }
    name
}

/// Removes the logs of the folder's `existing` results whose names are no longer `taken`.
fn remove_unused_logs(folder: &Path, existing: &[CellResult], taken: &HashSet<String>) {
    if folder.join("logs").is_symlink() {
        return;
    }
    for name in existing.iter().filter_map(CellResult::log_name) {
        if !taken.contains(&name.to_lowercase()) {
            artifacts::remove_with_log(folder, name);
        }
    }
}
