//! Works out which cells (combinations of versions) a run covers, and so which earlier results in
//! its output folder it replaces or drops. It also refuses to mix the results of two matrices.

use super::plan::PlannedCell;
use super::recorder::OutputFolder;
use super::selection::SelectedCells;
use crate::model::{CellResult, Error};
use crate::results::is_of_this_system;
use crate::results::ownership::{self, MatrixCells};
use crate::results::{Extent, LastResults};

/// What a run is meant to cover, which decides what is stored beside its own results.
pub struct Scope<'a> {
    pub extent: Extent,
    /// Every id of the matrix, in order.
    pub ids: Vec<&'a str>,
    /// Says whether to drop an earlier result whose id is not in `ids`.
    pub is_obsolete: fn(&CellResult) -> bool,
    /// Whether the run is one machine's share of a matrix, to be merged with the others later.
    pub is_shard: bool,
    pub is_empty_shard: bool,
}

impl<'a> Scope<'a> {
    /// Returns the scope of `run --here`, which replaces what it found on this platform last time.
    pub fn for_host(plans: &'a [PlannedCell]) -> Self {
        Self {
            extent: Extent::Aside,
            ids: plans.iter().map(|plan| &*plan.cell.id).collect(),
            is_obsolete: |result| result.is_from_run_here() && is_of_this_system(result),
            is_shard: false,
            is_empty_shard: false,
        }
    }

    /// Returns the scope of a run of a matrix's cells. `only_failed` is `--failed`.
    pub fn for_matrix(selected: &'a SelectedCells, only_failed: bool) -> Self {
        let selection = &selected.selection;
        let is_shard = selection.shard.is_some();
        let extent = if only_failed || (selection.cell.is_some() && !is_shard) {
            Extent::Rerun
        } else if !selection.only.is_empty() && !is_shard {
            Extent::Selection
        } else {
            Extent::Night
        };

        // Only a run of the whole matrix shows that a cell has left it.
        let is_whole = selection.only.is_empty() && selection.cell.is_none() && !only_failed;
        Self {
            extent,
            ids: selected.matrix.cells.iter().map(|cell| &*cell.id).collect(),
            is_obsolete: if is_whole {
                |result| !result.is_from_run_here()
            } else {
                |_| false
            },
            is_shard,
            is_empty_shard: selected.is_empty_shard(),
        }
    }
}

/// Refuses a folder or a baseline whose results are another matrix's.
pub fn check_same_matrix(output: &OutputFolder, selected: &SelectedCells) -> Result<(), Error> {
    let matrix = MatrixCells {
        file: &selected.matrix_file(&output.path),
        ids: selected.matrix.cells.iter().map(|cell| &*cell.id).collect(),
    };
    if let Some(last_run) = output.last_run()
        && matrix.would_take_over(last_run, selected.matrix.settings.retention)
    {
        return Err(Error::Input(format!(
            "{}: it holds the results of another matrix, {}; choose another folder with --out, or take it over with --replace",
            output.path.display(),
            ownership::owner_of(last_run)
        )));
    }
    if let Some(baseline) = &output.baseline
        && !matrix.continues(&baseline.results)
    {
        return Err(Error::Input(format!(
            "the baseline is of another matrix, {}; name this one's with --baseline, or take it over with --replace",
            ownership::owner_of(&baseline.results)
        )));
    }
    Ok(())
}

/// Leaves only the cells whose last result went wrong, or that a stopped run did not reach.
pub fn keep_failed_cells(selected: &mut SelectedCells, output: &OutputFolder) -> Result<(), Error> {
    let last = LastResults::new(output.earlier_runs());
    if !selected.is_empty_shard() && !selected.cells.iter().any(|cell| last.knows(&cell.id)) {
        return Err(Error::Input(format!(
            "{} has no result of these cells; name the folder of the earlier run with --out",
            output.path.display()
        )));
    }
    selected.cells.retain(|cell| last.went_wrong(&cell.id));
    Ok(())
}
