//! Reads several stored runs as one. For `report` and `lookup` they are simply joined. For `merge`
//! they become a night, one round of the matrix, which is checked for missing parts and takes its
//! history from the baseline (the night before).

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::mem::take;
use std::path::Path;

use indexmap::IndexSet;

use super::stored_run::StoredRun;
use crate::model::{CellResult, Error, Remark, Results, Retention};
use crate::results::changes::Change;
use crate::results::forget::Forget;
use crate::results::merge::{MergedNight, merge_night};
use crate::results::objections::{Excuses, Night, Objection};
use crate::results::result_set::ResultSet;
use crate::results::stale_runs::NamedRun;

/// The results of several runs, and the way to each result's log.
pub struct Joined {
    pub results: Results,
    /// The runs without their results, which have moved to `results`.
    runs: Vec<StoredRun>,
    /// If there are several runs, the index of the one that has each log, by the result's identity.
    log_sources: HashMap<String, usize>,
}

impl Joined {
    /// Reads and joins runs. For each cell (combination of versions) and machine, the newest result
    /// other than `error` or `untested` wins, in whatever order the runs are named.
    pub async fn read(names: &[OsString]) -> Result<Self, Error> {
        let (mut runs, name) = read_all(names).await?;
        let log_sources = log_sources(&runs);
        let mut cells = Vec::new();
        for run in &mut runs {
            cells.extend(take(&mut run.results.cells));
        }

        let mut results = Results {
            name,
            cells,
            ..runs[0].results.clone()
        };
        if runs.len() > 1 {
            join_results(&mut results, &runs);
        }
        Ok(Self {
            results,
            runs,
            log_sources,
        })
    }

    /// Returns a result's log from the run that has it, or `None` if it has no log.
    pub async fn log(&self, result: &CellResult) -> Result<Option<String>, Error> {
        match self.run_with_log(result) {
            Some(run) => run.log(result).await,
            None => Ok(None),
        }
    }

    /// Returns the folder of this machine that has a result's log and artifacts, if one does.
    pub(super) fn folder_of(&self, result: &CellResult) -> Option<&Path> {
        self.run_with_log(result)?.location.folder()
    }

    fn run_with_log(&self, result: &CellResult) -> Option<&StoredRun> {
        match &self.runs[..] {
            [run] => Some(run),
            runs => Some(&runs[*self.log_sources.get(&result.identity())?]),
        }
    }

    /// Points each result at the copy of its log in `destination`. `names` has an item for each.
    pub(super) fn relocate_logs(&mut self, destination: StoredRun, names: Vec<Option<String>>) {
        for (result, name) in self.results.cells.iter_mut().zip(names) {
            result.log = name;
        }
        self.runs = vec![destination];
    }

    /// Whether one of the runs is in this folder.
    pub(super) fn was_read_from(&self, folder: &Path) -> bool {
        let folder = fs::canonicalize(folder).ok();
        let mut sources = self.runs.iter().filter_map(|run| run.location.folder());
        sources.any(|source| fs::canonicalize(source).ok() == folder)
    }
}

/// The runs of one night, merged with each other and with the baseline.
pub struct MergedRuns {
    pub joined: Joined,
    /// The results that the night's runs made themselves.
    pub made: Vec<CellResult>,
    /// A warning for each `--forget` that matches nothing.
    pub warnings: Vec<String>,
}

impl MergedRuns {
    /// Reads the named runs, and merges them without the results that `forget` selects. An empty folder
    /// stands for a run that never started.
    pub async fn read(
        names: &[OsString],
        baseline: Option<&StoredRun>,
        forget: &Forget,
    ) -> Result<Self, Error> {
        let is_empty =
            |name: &&OsString| fs::read_dir(name).is_ok_and(|mut it| it.next().is_none());
        let (empty, filled): (Vec<_>, Vec<_>) = names.iter().partition(is_empty);
        let filled = Vec::from_iter(filled.into_iter().cloned());
        if filled.is_empty() {
            return Err(Error::Machine(
                "none of these runs has started, since their folders are empty; nothing was written".into(),
            ));
        }
        let (mut runs, name) = read_all(&filled).await?;
        let unstarted = empty
            .into_iter()
            .map(|folder| Remark::unstarted(Path::new(folder)));
        let mut named = Vec::new();
        for run in &runs {
            run.check_clock()?;
            named.push(NamedRun {
                name: run.location.short_name(),
                results: &run.results,
            });
        }
        let all_runs = runs.iter().chain(baseline);
        let warnings = forget.check(all_runs.flat_map(|run| &run.results.cells))?;
        let MergedNight { results, made } = merge_night(
            &named,
            unstarted.collect(),
            baseline.map(|run| &run.results),
            forget,
        );

        runs.extend(baseline.cloned());
        let log_sources = log_sources(&runs);
        for run in &mut runs {
            run.results.cells = Vec::new();
        }
        Ok(Self {
            joined: Joined {
                results: Results { name, ..results },
                runs,
                log_sources,
            },
            made,
            warnings,
        })
    }

    /// Returns the results that the night made and that were kept in the merged results.
    pub fn standing_results(&self) -> Vec<CellResult> {
        let made: HashSet<String> = self.made.iter().map(CellResult::identity).collect();
        let results = self.joined.results.cells.iter();
        results
            .filter(|result| made.contains(&result.identity()))
            .cloned()
            .collect()
    }

    /// Returns the reasons why `merge` should not exit with success, given the changes since the
    /// baseline.
    pub fn objections(&self, baseline: Option<&Results>, changes: &[Change]) -> Vec<Objection> {
        let results = &self.joined.results;
        let night = Night {
            results,
            made: &self.made,
            runners: &results.bookkeeping.runners,
            changes,
            excuses: match baseline {
                Some(baseline) => Excuses::Baseline(baseline, results.started),
                None => Excuses::None,
            },
            is_whole: true,
        };
        night.objections()
    }
}

/// Returns the runs and a name for them all. The newest run comes first, because it knows the most
/// about a result that several of them carry.
async fn read_all(names: &[OsString]) -> Result<(Vec<StoredRun>, String), Error> {
    let mut runs = Vec::new();
    for name in names.iter().collect::<IndexSet<_>>() {
        runs.push(StoredRun::read(name).await?);
    }

    let titles: IndexSet<&str> = runs.iter().map(|run| run.results.name.as_str()).collect();
    let name = match titles.len() {
        0 => return Err(Error::Input("name at least one run".into())),
        1..=3 => Vec::from_iter(titles).join(" + "),
        count => format!("{} + {} more", titles[0], count - 1),
    };
    runs.sort_by_key(|run| Reverse(run.results.started));
    Ok((runs, name))
}

/// Given `results` with the cells of all `runs` and the bookkeeping of the first, drops the cells'
/// superseded results and makes the bookkeeping cover all the runs.
fn join_results(results: &mut Results, runs: &[StoredRun]) {
    let ids: IndexSet<String> = results.cells.iter().map(|cell| cell.id.clone()).collect();
    let order: Vec<&str> = ids.iter().map(String::as_str).collect();
    results.cells = ResultSet::join(take(&mut results.cells)).into_list(&order);

    let bookkeeping = &mut results.bookkeeping;
    bookkeeping.retention = Retention::first_stated(runs.iter().map(|run| &run.results));
    bookkeeping.catalog = runs.iter().any(|run| run.results.bookkeeping.catalog);
    bookkeeping.gone.retain(|gone| !ids.contains(&gone.id));
    // What is missing from one run is missing from the report of them all.
    for remark in runs.iter().flat_map(|run| &run.results.bookkeeping.remarks) {
        if !bookkeeping.remarks.contains(remark) {
            bookkeeping.remarks.push(remark.clone());
        }
    }
}

/// Finds the first run that has each result's log. One run alone needs no such index.
fn log_sources(runs: &[StoredRun]) -> HashMap<String, usize> {
    let mut sources = HashMap::new();
    if runs.len() == 1 {
        return sources;
    }
    for (index, run) in runs.iter().enumerate() {
        for result in &run.results.cells {
            if result.log.is_some() {
                sources.entry(result.identity()).or_insert(index);
            }
        }
    }
    sources
}
