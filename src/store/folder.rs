//! An output folder: `results.json`, `logs/`, and the journal that a run writes as its cells finish.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::merge::Merged;
use crate::model::{CellResult, Results};
use crate::{digest, files, system};

pub const RESULTS: &str = "results.json";
pub const JOURNAL: &str = "journal.jsonl";

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "kebab-case")]
enum Entry {
    Begun {
        format: u32,
        time: Timestamp,
    },
    Cell {
        result: Box<CellResult>,
    },
    /// Everything above is in `results.json`.
    Stored,
}

pub struct Folder {
    path: PathBuf,
    name: String,
    started: Timestamp,
    journal: File,
    results: Merged,
    /// Every log that a result has named. Only these are ever deleted.
    logs: HashSet<String>,
    _only_writer: File,
}

impl Folder {
    /// Takes in what a killed run left in the journal, and begins a new one.
    pub fn open(path: &Path, name: &str) -> Result<Self, String> {
        let in_folder = |error| in_folder(path, error);
        let only_writer = claim(path)?;
        let earlier = read_results(&path.join(RESULTS))?.map(|results| results.cells).unwrap_or_default();
        let (unstored, whole_lines) = unstored_results(&fs::read(path.join(JOURNAL)).unwrap_or_default());
        let logs = earlier.iter().chain(&unstored).filter_map(CellResult::log_name).map(Into::into).collect();
        let journal =
            File::options().create(true).append(true).open(path.join(JOURNAL)).map_err(in_folder)?;
        // Results that only the journal has stay in it until they are stored.
        let kept = if unstored.is_empty() { 0 } else { whole_lines };
        // Windows does not let a file that is open for appending be cut.
        File::options()
            .write(true)
            .open(path.join(JOURNAL))
            .and_then(|file| file.set_len(kept))
            .map_err(in_folder)?;
        let mut results = Merged::of(earlier);
        unstored.into_iter().for_each(|result| results.add(result));
        let started = Timestamp::now();
        let mut folder = Self {
            path: path.to_owned(),
            name: name.to_owned(),
            started,
            journal,
            results,
            logs,
            _only_writer: only_writer,
        };
        folder.append(&Entry::Begun { format: Results::FORMAT, time: started }).map_err(in_folder)?;
        Ok(folder)
    }

    pub fn record(&mut self, result: &mut CellResult, log: Option<String>) -> io::Result<()> {
        let logged = log.map_or(Ok(()), |log| {
            let name = log_name(result);
            fs::write(self.path.join(&name), log)?;
            self.logs.insert(name.clone());
            result.log = Some(name);
            Ok(())
        });
        self.results.add(result.clone());
        logged.and(self.append(&Entry::Cell { result: Box::new(result.clone()) }))
    }

    /// Writes `results.json` in the order of `ids`. Results of other ids are dropped if they are `obsolete`.
    pub fn store(&mut self, ids: &[&str], obsolete: fn(&CellResult) -> bool) -> io::Result<Results> {
        let results = Results {
            format: Results::FORMAT,
            name: self.name.clone(),
            harness: env!("CARGO_PKG_VERSION").into(),
            started: self.started,
            cells: std::mem::take(&mut self.results).into_list(ids, obsolete),
        };
        files::replace(&self.path.join(RESULTS), serde_json::to_string_pretty(&results)? + "\n")?;
        self.append(&Entry::Stored)?;
        let kept: HashSet<&String> = results.cells.iter().filter_map(|result| result.log.as_ref()).collect();
        for name in self.logs.iter().filter(|name| !kept.contains(name)) {
            // A log that stays behind does no harm.
            let _ = fs::remove_file(self.path.join(name));
        }
        Ok(results)
    }

    pub fn read_log(&self, result: &CellResult) -> Option<String> {
        fs::read_to_string(self.path.join(result.log_name()?)).ok()
    }

    fn append(&mut self, entry: &Entry) -> io::Result<()> {
        self.journal.write_all((serde_json::to_string(entry)? + "\n").as_bytes())
    }
}

fn in_folder(path: &Path, error: io::Error) -> String {
    format!("{}: {error}; choose another folder with --out", path.display())
}

/// Creates an output folder. Whoever holds the file is its only writer.
pub fn claim(path: &Path) -> Result<File, String> {
    let in_folder = |error| in_folder(path, error);
    fs::create_dir_all(path.join("logs")).map_err(in_folder)?;
    let only_writer = system::lock_file_of(path).map_err(in_folder)?;
    // A file system without locks is still one to write to.
    if let Err(TryLockError::WouldBlock) = only_writer.try_lock() {
        return Err(format!(
            "{}: another run is writing here; wait for it, or choose another folder with --out",
            path.display()
        ));
    }
    Ok(only_writer)
}

/// Readable, and unique to one run of one cell.
pub fn log_name(result: &CellResult) -> String {
    let words =
        result.id.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').filter(|word| !word.is_empty());
    let slug: String = words.collect::<Vec<_>>().join("-").chars().take(100).collect();
    format!("logs/{slug}-{}.log", &digest::of_bytes(format!("{} {}", result.id, result.time))[..8])
}

/// The results after the last `Stored`, and the length of the lines that were written whole.
fn unstored_results(journal: &[u8]) -> (Vec<CellResult>, u64) {
    let (mut results, mut length) = (Vec::new(), 0);
    for line in journal.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
        length += line.len() as u64;
        match serde_json::from_slice(line) {
            Ok(Entry::Cell { result }) => results.push(*result),
            Ok(Entry::Stored) => results.clear(),
            Ok(Entry::Begun { .. }) | Err(_) => {}
        }
    }
    (results, length)
}

/// `None` if the file is not there.
pub fn read_results(path: &Path) -> Result<Option<Results>, String> {
    let read = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(error.to_string()),
        Ok(bytes) => super::parse_results(&bytes),
    };
    read.map(Some).map_err(|fault| {
        format!("{}: {fault}; move the file away, or choose another folder with --out", path.display())
    })
}
