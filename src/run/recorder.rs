//! Writes a run to its output folder. Each outcome is appended to a journal as it comes, so that a
//! killed run loses nothing that it finished. At the end come `results.json` and the HTML site.

use std::io;
use std::path::{Path, PathBuf};

use super::outcome::Outcome;
use super::previous::PreviousResults;
use crate::matrix::Settings;
use crate::model::{CellResult, Coordinates, Error, Results, RunnerRecord, StopReason};
use crate::report;
use crate::results::sources::StoredRun;
use crate::results::{self, Extent, FolderContents, FolderWriter, RunPlan};
use crate::util::redact::Redactor;

/// An output folder that has been locked for this run and read, and not yet written to.
pub struct OutputFolder {
    pub path: PathBuf,
    pub baseline: Option<StoredRun>,
    contents: FolderContents,
}

impl OutputFolder {
    /// Locks the folder, unless the site would replace a file of the user's. `cells` are the axis
    /// values of the cells to run, as the matrix writes them; they decide the badges' file names.
    pub fn open(
        path: &Path,
        baseline: Option<StoredRun>,
        cells: &[Coordinates],
    ) -> Result<Self, Error> {
        let inherited = baseline
            .iter()
            .flat_map(|run| &run.results.cells)
            .map(|result| &result.axes);
        report::check_folder(path, cells.iter().chain(inherited))?;
        let contents = FolderContents::read(path)?;
        Ok(Self {
            path: path.to_owned(),
            baseline,
            contents,
        })
    }

    /// Returns the results that the folder holds.
    pub fn last_run(&self) -> Option<&Results> {
        self.contents.last_night.as_ref()
    }

    /// Returns the folder's results, and then those of the baseline (the run to compare with).
    pub fn earlier_runs(&self) -> impl Iterator<Item = &Results> + Clone {
        self.last_run()
            .into_iter()
            .chain(self.baseline.as_ref().map(|run| &run.results))
    }

    /// Returns the results of the run that `--resume` continues. With `uses_baseline`, the results
    /// that it merely kept from earlier runs are left out.
    pub fn resumable(&self, uses_baseline: bool) -> Vec<CellResult> {
        if uses_baseline {
            return self.contents.results_of_last_run();
        }
        self.last_run()
            .map(|run| run.cells.clone())
            .unwrap_or_default()
    }
}

/// What a run is about to do, as its journal records it.
pub struct RunIntent<'a> {
    pub name: &'a str,
    pub extent: Extent,
    /// The cells to run, as far as they are known beforehand.
    pub ids: Vec<String>,
    pub resumes: bool,
}

/// An output folder while a run writes to it.
pub struct Recorder {
    pub path: PathBuf,
    pub baseline: Option<StoredRun>,
    pub folder: FolderWriter,
    /// Whether the results that this run keeps stay those of their own nights.
    pub only_changed: bool,
    /// The first error in writing the journal or a log. The run goes on, since it may still be
    /// stored.
    write_error: Option<io::Error>,
}

impl Recorder {
    /// Starts the journal.
    pub fn begin(
        output: OutputFolder,
        intent: RunIntent,
        redactor: &Redactor,
    ) -> Result<Self, Error> {
        let OutputFolder {
            path,
            baseline,
            contents,
        } = output;
        let plan = RunPlan {
            name: intent.name,
            extent: intent.extent,
            ids: intent.ids,
            resumes: intent.resumes,
            baseline: baseline.as_ref().map(|run| &run.results),
        };
        let folder = FolderWriter::begin(contents, plan, redactor.clone())?;
        Ok(Self {
            path,
            baseline,
            folder,
            only_changed: false,
            write_error: None,
        })
    }

    /// Returns what is known from earlier runs. `resumed` are the results that may be kept.
    pub fn previous_results(&self, resumed: Vec<CellResult>) -> PreviousResults {
        PreviousResults::new(self.folder.results(), resumed)
    }

    /// Records what `knowngood merge` needs to know of this run.
    pub fn describe(&mut self, settings: &Settings, runner: RunnerRecord) {
        let written = self
            .folder
            .describe(settings.retention, settings.shows_catalog, runner);
        self.keep_first_error(written);
    }

    /// Records that the run ends before its first cell, so that a later one does not take it for
    /// killed.
    pub fn abandon(&mut self, reason: StopReason) {
        let written = self.folder.abandon(reason);
        self.keep_first_error(written);
    }

    /// Records a cell's outcome. `is_unfinished` says that the run was interrupted before the cell
    /// had an answer.
    pub fn record(&mut self, outcome: &Outcome, is_unfinished: bool) {
        let written = if outcome.is_resumed && self.only_changed {
            self.folder.keep(&outcome.result)
        } else if outcome.is_resumed {
            self.folder.resume(&outcome.result)
        } else {
            let artifacts = outcome.reports.iter().flat_map(|report| &report.artifacts);
            let written = self.folder.write_artifacts(&outcome.result, artifacts);
            let recorded = self
                .folder
                .record(&outcome.result, log_of(outcome), is_unfinished);
            recorded.and(written)
        };
        self.keep_first_error(written);
    }

    /// Writes `results.json` in the order of `ids`. A result with another id is dropped if
    /// `is_obsolete` says so.
    pub fn store(
        &mut self,
        ids: &[&str],
        is_obsolete: fn(&CellResult) -> bool,
    ) -> Result<Results, Error> {
        let stored = self.folder.store(ids, is_obsolete);
        stored.map_err(|error| self.describe_error(&error))
    }

    /// Writes the site of the results that [`Self::store`] returned.
    pub fn write_site(&self, stored: &Results) -> Result<(), Error> {
        report::write_site(stored, &self.path, |result| self.folder.read_log(result))
            .map_err(|error| self.describe_error(&error))
    }

    /// Returns the first error in writing the journal or a log, if there was one.
    pub fn write_error(&self) -> Option<Error> {
        self.write_error
            .as_ref()
            .map(|error| self.describe_error(error))
    }

    fn keep_first_error(&mut self, written: io::Result<()>) {
        if let Err(error) = written {
            self.write_error.get_or_insert(error);
        }
    }

    fn describe_error(&self, error: &io::Error) -> Error {
        results::write_error(&self.path, error)
    }
}

/// Returns the log of a cell's last try, followed by that of a first try which ended otherwise.
fn log_of(outcome: &Outcome) -> Option<String> {
    let log = results::transcript(&outcome.result, &outcome.reports)?;
    let first_try = outcome.first_try.as_ref();
    match first_try.and_then(|first| results::transcript(&first.result, &first.reports)) {
        Some(first) => Some(format!("{log}\n==== The first try\n{first}")),
        None => Some(log),
    }
}
