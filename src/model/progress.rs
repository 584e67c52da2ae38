//! What a run tells whoever is watching. Only the command line prints.

use std::sync::Arc;

use super::CellResult;

pub type Observer = Arc<dyn Fn(Progress) + Send + Sync>;

pub enum Progress<'a> {
    Message(&'a str),
    Warning(&'a str),
    /// `received` starts at 0, and does so again on a retry.
    Downloading {
        file: &'a str,
        received: u64,
        size: Option<u64>,
    },
    Unpacking {
        file: &'a str,
    },
    /// Whether or not it succeeded.
    Fetched {
        file: &'a str,
    },
    Planned {
        cells: usize,
    },
    Checking {
        cell: &'a str,
        check: &'a str,
    },
    /// The cell runs no check any more.
    Idle {
        cell: &'a str,
    },
    Finished(&'a CellResult),
    /// An earlier run finished it.
    Resumed(&'a CellResult),
}
