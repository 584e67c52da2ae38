//! Implements `knowngood export`: finds the stored result of the cell (one combination of versions)
//! that the user names, and returns its recipe, the commands that install the same packages.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::Path;

use indexmap::IndexSet;

use super::recipe::{RecipeFormat, recipe};
use super::shipped::read_or_shipped;
use crate::model::{Cell, CellResult, Error, Platform, Selector};
use crate::results::RESULTS;

/// The output folder that `run` uses by default.
const DEFAULT_FOLDER: &str = "reports";

/// How many ids an error lists when a selector matches several cells.
const MAX_LISTED: usize = 20;

/// Returns the recipe of the cell that an id or a selector names. Without `runs`, it looks in the
/// default output folder and then in the results that are built into knowngood.
pub async fn export(cell: &str, runs: &[OsString], format: RecipeFormat) -> Result<String, Error> {
    let mut results = Vec::new();
    if runs.is_empty() && Path::new(DEFAULT_FOLDER).join(RESULTS).is_file() {
        results = matching(read_or_shipped(&[DEFAULT_FOLDER.into()]).await?, cell)?;
    }
    if results.is_empty() {
        results = matching(read_or_shipped(runs).await?, cell)?;
    }

    let best = best_result(&results, cell)?;
    tracing::debug!("exporting {} as it ran at {}", best.id, best.time);
    recipe(best, format)
        .map_err(|error| Error::Input(format!("'{}' has no such recipe: {error}", best.id)))
}

/// Keeps the results whose id is `cell`. If there are none, `cell` is read as a selector, and the
/// results that match it are kept.
fn matching(mut results: Vec<CellResult>, cell: &str) -> Result<Vec<CellResult>, Error> {
    if results.iter().any(|result| result.id == cell) {
        results.retain(|result| result.id == cell);
    } else {
        let selector = Selector::parse(cell).map_err(|error| Error::Input(error.to_string()))?;
        results.retain(|result| {
            selector.matches_resolved(&Cell::from_axes(&result.axes), &result.resolved)
        });
    }
    Ok(results)
}

/// Of one cell's results on several machines, prefers Linux, then the best verdict, then the
/// newest.
fn best_result<'a>(results: &'a [CellResult], cell: &str) -> Result<&'a CellResult, Error> {
    let ids: IndexSet<&str> = results.iter().map(|result| result.id.as_str()).collect();
    if ids.len() > 1 {
        let listed: Vec<&str> = ids.iter().take(MAX_LISTED).copied().collect();
        return Err(Error::Input(format!(
            "'{cell}' matches {} cells; name one, such as:\n  {}",
            ids.len(),
            listed.join("\n  ")
        )));
    }

    let best = results.iter().min_by_key(|result| {
        let is_other_os = result.system() != Platform::HOST.arch.system("linux");
        (is_other_os, result.verdict, Reverse(result.time))
    });
    best.ok_or_else(|| {
        Error::Input(format!(
            "'{cell}' matches no cell of these results; name others with --from, \
             or ask `knowngood lookup`"
        ))
    })
}
