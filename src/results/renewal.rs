//! Finds the earlier results that a night (one round of the matrix) should have replaced with new
//! ones, and did not. Each gets a `later_attempt`, so that an old pass is never taken for a current
//! one.
//!
//! A result's key is its cell (combination of versions), platform, GPU model, driver branch and
//! driver mode. A runner is a machine that runs cells.

use std::collections::HashSet;

use jiff::Timestamp;

use super::history;
use super::result_set::ResultSet;
use crate::model::{Attempt, CellResult, DriverMode, Results, StopReason, Verdict};

/// What is known about the night whose results are checked.
pub struct Renewal<'a> {
    pub began: Timestamp,
    /// Tells whether the night made a result itself.
    pub is_fresh: &'a dyn Fn(&CellResult) -> bool,
    /// Whether every runner was given `--no-gpu`, so that none stands in for one with a GPU.
    pub no_gpu: bool,
}

impl Renewal<'_> {
    /// Marks the old results whose runner has lost its GPU, or has another card or driver branch,
    /// and now proves less. The new result has another key, so without the mark it would look like
    /// that of an additional runner.
    pub fn mark_displaced(&self, results: &mut ResultSet, earlier_keys: &ActiveKeys) {
        for group in results.groups_mut().filter(|group| group.len() > 1) {
            for index in 0..group.len() {
                let old = &group[index];
                if !self.was_passed_over(old) {
                    continue;
                }
                let successor = group.iter().find(|new| {
                    (self.is_fresh)(new)
                        && self.shows_less(new, old)
                        && !earlier_keys.has_both(new, old)
                });
                if let Some(attempt) = successor.map(Attempt::from_result) {
                    group[index].later_attempt = Some(attempt);
                }
            }
        }
    }

    fn shows_less(&self, new: &CellResult, old: &CellResult) -> bool {
        if new.system() != old.system() {
            return false;
        }
        if old.gpu.is_some() && new.gpu.is_none() {
            return new.verdict.ran() && !self.no_gpu;
        }
        match new.verdict {
            Verdict::Fails => new.unexpected && new.gpu == old.gpu,
            Verdict::Loads if old.verdict == Verdict::Works => true,
            _ => history::timeline(old).any(|past| past.ran.iter().any(|name| new.skipped(name))),
        }
    }

    /// Marks and returns the old results whose runner did not report. If `runner_reported` is true
    /// of a result and nobody tried its cell, that cell was just not selected, and is not marked.
    pub fn mark_absent(
        &self,
        results: &mut ResultSet,
        runner_reported: impl Fn(&CellResult) -> bool,
    ) -> Vec<CellResult> {
        let mut absent = Vec::new();
        for group in results.groups_mut() {
            for index in 0..group.len() {
                let old = &group[index];
                if !self.was_passed_over(old) {
                    continue;
                }
                let mut tried = Vec::from_iter(group.iter());
                tried.retain(|new| new.system() == old.system() && (self.is_fresh)(new));
                // A driver that the cell brings as a package may have moved on to another branch.
                // That changes the key, but no runner is missing.
                let is_superseded = old.driver_mode != Some(DriverMode::Host)
                    && tried
                        .iter()
                        .any(|new| new.gpu == old.gpu && new.driver_mode == old.driver_mode);
                let was_not_selected = tried.is_empty() && runner_reported(old);
                if !is_superseded && !was_not_selected {
                    absent.push(old.clone());
                    let attempt = Attempt::stopped(StopReason::NotReported, self.began);
                    group[index].later_attempt = Some(attempt);
                }
            }
        }
        absent
    }

    /// Whether a result ran in an earlier night, and this one has not tried to run it again.
    fn was_passed_over(&self, result: &CellResult) -> bool {
        result.verdict.ran() && result.last_tried() < self.began && !(self.is_fresh)(result)
    }
}

/// The keys (a cell on one GPU and driver) that each had a runner in one night.
#[derive(Default)]
pub struct ActiveKeys(HashSet<String>);

impl ActiveKeys {
    /// Returns the keys that `night` ran, or put off because its time budget was spent.
    pub fn from_night(night: &Results) -> Self {
        let mut keys = Self::default();
        // With a single runner, no two keys of a cell can be active together: a second key comes
        // from a rerun on other hardware.
        if night.bookkeeping.runners.len() == 1 {
            return keys;
        }
        for result in &night.cells {
            let last_planned = match &result.later_attempt {
                Some(later) if later.was_deferred() => later.time,
                _ => result.renewed(),
            };
            if last_planned >= night.started {
                keys.0.insert(key_text(result));
            }
        }
        keys
    }

    /// Returns the keys for a run that adds to `night`. That night has already been checked, so
    /// every result that it did not mark counts.
    pub fn from_amended_night(night: &Results) -> Self {
        let mut keys = Self::default();
        for result in &night.cells {
            let later = result.later_attempt.as_ref();
            if later.is_none_or(|later| later.time < night.started) {
                keys.0.insert(key_text(result));
            }
        }
        keys
    }

    /// Whether both results' keys had a runner, so that neither has taken the other's place.
    pub fn has_both(&self, a: &CellResult, b: &CellResult) -> bool {
        self.0.contains(&key_text(a)) && self.0.contains(&key_text(b))
    }
}

fn key_text(result: &CellResult) -> String {
    format!("{:?}", result.key())
}
