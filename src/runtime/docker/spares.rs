//! Containers that are started before their cell is known, because starting one takes an engine far
//! longer than a quick cell does.
//!
//! A spare has an empty folder where a cell's files belong, and its probe waits for its checks. A
//! job takes one only if the container that it would get is the same in all else.

use std::collections::VecDeque;
use std::path::Path;
use std::{fs, io};

use bollard::container::AttachContainerResults;
use bollard::models::ContainerCreateBody;
use tempfile::TempDir;
use tokio::task::JoinHandle;

/// A container that has been started and attached to.
pub struct Started {
    pub id: String,
    pub streams: AttachContainerResults,
}

/// A container that is starting, or has started.
pub struct Spare {
    /// What it was created from, without its folder and its cell's name.
    pub kind: ContainerCreateBody,
    /// The folder that it shows as the cell's root.
    pub root: TempDir,
    /// `None` if it could not start. The job's own container then shows why.
    pub started: JoinHandle<Option<Started>>,
}

/// The spares of one run, oldest first.
#[derive(Default)]
pub struct Spares {
    waiting: VecDeque<Spare>,
    /// How many more may be started in this run.
    budget: usize,
    /// How many may wait at once.
    most: usize,
}

impl Spares {
    /// Prepares for a run of this many cells, of which `jobs` run at once.
    pub fn plan(&mut self, cells: usize, jobs: usize) {
        self.budget = if cells > 1 { cells } else { 0 };
        self.most = jobs + 2;
    }

    /// Takes the oldest spare of a kind.
    pub fn take(&mut self, kind: &ContainerCreateBody) -> Option<Spare> {
        let index = self.waiting.iter().position(|spare| spare.kind == *kind)?;
        self.waiting.remove(index)
    }

    /// Gives up the oldest spare if there is no room for another.
    pub fn make_room(&mut self) -> Option<Spare> {
        let is_full = self.budget > 0 && self.waiting.len() >= self.most;
        is_full.then(|| self.waiting.pop_front()).flatten()
    }

    /// Adds spares that `start` makes, until enough are waiting.
    pub fn fill(&mut self, mut start: impl FnMut() -> Option<Spare>) {
        while self.budget > 0
            && self.waiting.len() < self.most
            && let Some(spare) = start()
        {
            self.budget -= 1;
            self.waiting.push_back(spare);
        }
    }

    /// Gives up all spares.
    pub fn take_all(&mut self) -> VecDeque<Spare> {
        std::mem::take(&mut self.waiting)
    }
}

/// Moves a cell's files into a spare's folder, which is on the same disk.
pub fn move_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        fs::rename(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}
