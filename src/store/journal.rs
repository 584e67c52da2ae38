//! What a run writes as it goes, so that a kill loses no finished cell.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::model::{CellResult, JOURNAL, Results};

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "kebab-case")]
pub enum Entry {
    Begun {
        format: u32,
        time: Timestamp,
    },
    /// The run is to give each of these a new result.
    Planned {
        time: Timestamp,
        ids: Vec<String>,
    },
    /// Comes before the file, which is then known to be ours whatever happens.
    Log {
        name: String,
    },
    Cell {
        result: Box<CellResult>,
    },
    /// Everything above is in `results.json`.
    Stored,
}

/// What killed runs left after the last `Stored`.
#[derive(Default)]
pub struct Unstored {
    pub results: Vec<CellResult>,
    pub logs: Vec<String>,
    /// The cells that they did not get to, and since when.
    pub unreached: HashMap<String, Timestamp>,
}

impl Unstored {
    /// With the length of the lines that are whole.
    fn read(path: &Path) -> io::Result<(Self, u64)> {
        let (mut unstored, mut length) = (Unstored::default(), 0);
        let bytes = limits::read_file(path, limits::RESULTS_MIB)?;
        for line in bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            length += line.len() as u64;
            match serde_json::from_slice(line) {
                Ok(Entry::Planned { time, ids }) => {
                    unstored.unreached.extend(ids.into_iter().map(|id| (id, time)))
                }
                Ok(Entry::Log { name }) => unstored.logs.push(name),
                Ok(Entry::Cell { result }) => {
                    unstored.unreached.remove(&result.id);
                    unstored.results.push(*result);
                }
                Ok(Entry::Stored) => unstored = Unstored::default(),
                Ok(Entry::Begun { format, .. }) if format > Results::FORMAT => {
                    return Err(io::Error::other(super::json::other_format(format.into())));
                }
                Ok(Entry::Begun { .. }) | Err(_) => {}
            }
        }
        Ok((unstored, length))
    }

    fn is_empty(&self) -> bool {
        self.results.is_empty() && self.logs.is_empty() && self.unreached.is_empty()
    }
}

/// Whether a run has begun in the folder since its `results.json` was stored.
pub fn has_unfinished_run(folder: &Path) -> bool {
    Unstored::read(&folder.join(JOURNAL)).is_ok_and(|(unstored, _)| !unstored.is_empty())
}

pub struct Journal {
    file: File,
    /// Of the lines that were written whole.
    length: u64,
}

impl Journal {
    pub fn open(folder: &Path) -> io::Result<(Self, Unstored)> {
        let path = folder.join(JOURNAL);
        let file = File::options().create(true).write(true).truncate(false).open(&path)?;
        let (unstored, length) = Unstored::read(&path)?;
        // What only the journal knows stays in it until it is stored.
        let mut journal = Self { file, length: if unstored.is_empty() { 0 } else { length } };
        journal.drop_the_rest()?;
        Ok((journal, unstored))
    }

    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        match self.file.write_all(line.as_bytes()) {
            Ok(()) => {
                self.length += line.len() as u64;
                Ok(())
            }
            // On a full disk, half a line would spoil the next one too.
            Err(error) => self.drop_the_rest().and(Err(error)),
        }
    }

    fn drop_the_rest(&mut self) -> io::Result<()> {
        self.file.set_len(self.length)?;
        self.file.seek(SeekFrom::Start(self.length)).map(drop)
    }
}
