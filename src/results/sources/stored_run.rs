//! Reads the results and logs of one finished run, either as a command's argument or as a baseline:
//! the earlier results that a new run is compared with and takes its history from.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::ErrorKind;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::location::{Location, is_transient};
use crate::model::{CellResult, Error, Results};
use crate::results::contents::results_of_killed_run;
use crate::results::folder_writer::FolderWriter;
use crate::results::json::parse_results;
use crate::results::unstored::unfinished_run;
use crate::util::retry::Retry;
use crate::util::text;

/// How many logs are read at the same time.
pub const CONCURRENT_LOGS: usize = 8;

/// How far in the future a result may be dated.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_hours(1);

/// What the command line calls a RUN: results, and the place where their logs are.
#[derive(Clone)]
pub struct StoredRun {
    pub results: Results,
    pub(super) location: Location,
}

impl StoredRun {
    /// Reads an output folder, its `results.json` or `index.html`, the URL of any of those, or `-`.
    pub(super) async fn read(name: &OsStr) -> Result<Self, Error> {
        let location = Location::parse(name)?;
        let bytes = location.read_results().await;
        if bytes
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && let Some(results) = location.output_folder().and_then(results_of_killed_run)
        {
            return Ok(Self { results, location });
        }
        let bytes = bytes.map_err(|error| location.read_error(&error))?;
        let mut run = Self::parse(&bytes, location)?;
        if let Some(folder) = run.location.output_folder() {
            let remarks = &mut run.results.bookkeeping.remarks;
            remarks.extend(unfinished_run(folder));
        }
        Ok(run)
    }

    /// Reads a baseline. The error is `Unavailable` only if there is clearly none, because the
    /// caller then starts with no history, which forgets every regression.
    pub async fn read_baseline(name: &OsStr) -> Result<Self, Error> {
        if name.to_string_lossy().trim().is_empty() {
            return Err(Error::Input(
                "--baseline is empty; is a variable unset?".into(),
            ));
        }
        let location = Location::parse(name)?;
        let bytes = Retry::BRIEF
            .run(
                "read the baseline",
                || location.read_results(),
                is_transient,
            )
            .await;
        let run = match bytes {
            Ok(bytes) => Self::parse(&bytes, location)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let message = format!("there is no baseline ({location}: {error})");
                return Err(Error::Unavailable(message));
            }
            Err(error) => return Err(location.read_error(&error)),
        };
        run.check_clock()?;
        Ok(run)
    }

    fn parse(bytes: &[u8], location: Location) -> Result<Self, Error> {
        match parse_results(bytes) {
            Ok(results) => Ok(Self { results, location }),
            Err(error) => Err(Error::Input(format!("{location}: {error}"))),
        }
    }

    /// Refuses a run that is dated in the future, since no real result could replace its results
    /// until then.
    pub(super) fn check_clock(&self) -> Result<(), Error> {
        let times = self.results.cells.iter().map(|result| result.time);
        let latest = times.fold(self.results.started, Ord::max);
        let now = Timestamp::now();
        if latest.duration_since(now) <= CLOCK_TOLERANCE {
            return Ok(());
        }
        Err(Error::Machine(format!(
            "{}: it is dated {latest:.0}, and it is now {now:.0}, so it would outrank newer \
             results; set the clock of its runner or of this machine, or leave it out",
            self.location
        )))
    }

    /// Returns a result's log without control characters, or `None` if it names no log.
    pub(super) async fn log(&self, result: &CellResult) -> Result<Option<String>, Error> {
        let Some(name) = &result.log else {
            return Ok(None);
        };
        if !CellResult::is_log_name(name) {
            return Err(Error::Input(format!(
                "{}: `{name}` is not a .log file in logs/",
                self.location
            )));
        }
        let bytes = self.location.read_log(text::file_name(name)).await?;
        let log = text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Some(text::printable(&log)))
    }

    /// Copies to `folder` the logs of the results that it keeps from this run. Returns an error for
    /// each log that had to be left out.
    pub async fn copy_logs_to(&self, folder: &mut FolderWriter) -> Vec<Error> {
        let without_log = folder.earlier().filter(|result| result.log.is_none());
        let wanted: HashSet<String> = without_log.map(|result| result.identity()).collect();
        let results = self.results.cells.iter();
        let mut logs = stream::iter(results.filter(|result| wanted.contains(&result.identity())))
            .map(async |result| (result, self.log(result).await))
            .buffered(CONCURRENT_LOGS);

        let mut errors = Vec::new();
        while let Some((result, log)) = logs.next().await {
            let copied = match log {
                Ok(Some(log)) => folder
                    .add_log(result, &log)
                    .map_err(Error::while_trying("copy a log")),
                Ok(None) => Ok(()),
                Err(error) => Err(error),
            };
            errors.extend(copied.err());
            // A site or a disk that has failed would fail for every log, and delay storing the new
            // results.
            if matches!(errors.last(), Some(Error::Machine(_))) {
                break;
            }
        }
        errors
    }
}
