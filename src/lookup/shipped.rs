//! The published results that are compiled into the program, so that `lookup` and `export` work
//! before the user has run anything.

use std::ffi::OsString;

use crate::model::{CellResult, Error};
use crate::results::parse_results;
use crate::results::sources::Joined;

const SHIPPED: [&[u8]; 2] = [
    include_bytes!("../../reports/published/nightly/results.json"),
    include_bytes!("../../reports/published/h200/results.json"),
];

/// Returns the results of the named runs, or the shipped results if no run is named.
pub async fn read_or_shipped(runs: &[OsString]) -> Result<Vec<CellResult>, Error> {
    if !runs.is_empty() {
        return Ok(Joined::read(runs).await?.results.cells);
    }

    tracing::debug!("no run is named, so the shipped results are used");
    shipped()
}

pub fn shipped() -> Result<Vec<CellResult>, Error> {
    let mut cells = Vec::new();
    for bytes in SHIPPED {
        let results = parse_results(bytes).map_err(|error| Error::Machine(error.to_string()))?;
        cells.extend(results.cells);
    }
    Ok(cells)
}
