//! Several runs as one.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use indexmap::IndexSet;
use serde_json::json;

use super::StoredRun;
use crate::model::{CellResult, Obstacle, Results};
use crate::store::Merged;

pub struct Joined {
    pub results: Results,
    /// Without their cells.
    runs: Vec<StoredRun>,
    /// The run that each result came from, by `identity`.
    origins: HashMap<String, usize>,
}

impl Joined {
    /// For one key the newest decided result wins, in whatever order the runs are named.
    pub async fn read(names: &[OsString]) -> Result<Self, Obstacle> {
        let (mut runs, mut cells, mut origins) = (Vec::new(), Vec::new(), HashMap::new());
        for name in names.iter().collect::<IndexSet<_>>() {
            runs.push(StoredRun::read(name).await?);
        }
        let titles: Vec<&str> =
            runs.iter().map(|run| run.results.name.as_str()).collect::<IndexSet<_>>().into_iter().collect();
        let name = match titles.len() {
            0..=3 => titles.join(" + "),
            count => format!("{} + {} more", titles[0], count - 1),
        };
        // A result that several runs carry is taken from the newest, which knows of later attempts.
        runs.sort_by_key(|run| std::cmp::Reverse(run.results.started));
        for (index, run) in runs.iter_mut().enumerate() {
            let own = std::mem::take(&mut run.results.cells).into_iter();
            cells.extend(own.filter(|result| *origins.entry(identity(result)).or_insert(index) == index));
        }
        let newest = &runs.first().ok_or_else(|| Obstacle::Input("name at least one run".into()))?.results;
        let cells = if runs.len() > 1 { merge(cells) } else { cells };
        Ok(Self { results: Results { name, cells, ..newest.clone() }, runs, origins })
    }

    pub async fn log(&self, result: &CellResult) -> Result<Option<String>, Obstacle> {
        match self.origins.get(&identity(result)) {
            Some(index) => self.runs[*index].log(result).await,
            None => Ok(None),
        }
    }

    pub(super) fn was_read_from(&self, folder: &Path) -> bool {
        let real = |folder: &Path| std::fs::canonicalize(folder).ok();
        self.runs.iter().filter_map(|run| run.place.folder()).any(|own| real(own) == real(folder))
    }
}

pub(super) fn identity(result: &CellResult) -> String {
    json!([result.key(), result.time, result.verdict]).to_string()
}

fn merge(mut cells: Vec<CellResult>) -> Vec<CellResult> {
    let ids: IndexSet<String> = cells.iter().map(|result| result.id.clone()).collect();
    // Of two results of one instant, the worse comes last, and so wins.
    cells.sort_by_key(|result| (result.time, result.verdict));
    // A result's own timing history may know of runs that are not among these.
    let has_history = |result: &&CellResult| {
        result
            .workloads
            .iter()
            .flat_map(|workload| &workload.timings)
            .any(|timing| !timing.earlier.is_empty())
    };
    let mut timed: HashMap<_, _> =
        cells.iter().filter(has_history).map(|result| (identity(result), result.workloads.clone())).collect();
    let mut merged = Merged::default();
    cells.into_iter().for_each(|result| merged.add(result));
    let mut cells = merged.into_list(&ids.iter().map(String::as_str).collect::<Vec<_>>(), |_| false);
    for result in &mut cells {
        if let Some(workloads) = timed.remove(&identity(result)) {
            result.workloads = workloads;
        }
    }
    cells
}
