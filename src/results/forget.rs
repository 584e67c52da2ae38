//! Applies `--forget`, which drops results that are kept from earlier runs, such as those of a
//! retired machine.

use std::mem::take;

use indexmap::IndexSet;
use jiff::Timestamp;

use super::history;
use super::result_set::ResultSet;
use crate::model::{Axis, Cell, CellResult, Coordinates, Error, Gone, Selector, Verdict};
use crate::util::text;

/// What a selector may name besides the matrix's axes: the platform, the GPU model and the driver
/// mode.
const MACHINE_KEYS: [&str; 3] = ["platform", "model", "mode"];

/// The selectors of `--forget`, each with the text that the user wrote.
#[derive(Default)]
pub struct Forget(pub Vec<(String, Selector)>);

impl Forget {
    /// Returns a warning for each selector that matches none of the results.
    /// An unknown key is an error, since with `!=` it would match everything.
    pub fn check<'a>(
        &self,
        results: impl Iterator<Item = &'a CellResult> + Clone,
    ) -> Result<Vec<String>, Error> {
        let mut known: IndexSet<&str> = Axis::keys().iter().copied().collect();
        known.extend(MACHINE_KEYS);
        for result in results.clone() {
            known.extend(result.axes.keys().map(String::as_str));
        }

        let mut warnings = Vec::new();
        for (written, selector) in &self.0 {
            if let Some(key) = selector.keys().find(|key| !known.contains(key)) {
                let suggestion = text::suggestion(key, &Vec::from_iter(known));
                return Err(Error::Input(format!(
                    "--forget: `{key}` is no axis or var; {suggestion}"
                )));
            }
            if !results.clone().any(|result| selects(selector, result)) {
                let written = text::shell_word(written);
                warnings.push(format!("--forget {written} matches no result"));
            }
        }
        Ok(warnings)
    }

    pub(super) fn matches(&self, result: &CellResult) -> bool {
        self.0.iter().any(|(_, selector)| selects(selector, result))
    }

    /// Drops the matching results from before `started`, and returns what is remembered of them.
    ///
    /// A newer matching result that proves less than its history did (lost evidence) drops that
    /// history, so the loss is no longer reported. Any other keeps its history, since that is what
    /// shows a regression.
    pub(super) fn apply(&self, results: &mut ResultSet, started: Timestamp) -> Vec<Gone> {
        let mut gone = results.remove(|result| result.renewed() < started && self.matches(result));
        for result in results.groups_mut().flatten() {
            if self.matches(result)
                && result.verdict != Verdict::Error
                && history::lost_evidence(result.history.iter(), result).is_some()
                && let Some(last) = take(&mut result.history).pop()
            {
                gone.push(Gone {
                    last,
                    ..Gone::from_result(result)
                });
            }
        }
        gone
    }
}

fn selects(selector: &Selector, result: &CellResult) -> bool {
    let machine = [
        Some(result.system().to_owned()),
        result.gpu.clone(),
        result.driver_mode.map(|mode| mode.to_string()),
    ];
    let mut values = Coordinates::new();
    for (key, value) in MACHINE_KEYS.into_iter().zip(machine) {
        values.insert(key.into(), value.unwrap_or("none".into()));
    }
    values.extend(result.resolved.clone());
    selector.matches_resolved(&Cell::from_axes(&result.axes), &values)
}
