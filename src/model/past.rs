//! Defines the entries of a result's history. They are stored, so fields may be added, but none may
//! be renamed or removed.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Axis, Cause, Coordinates, DriverMode, Verdict};

/// What is kept of a result after a newer one has replaced it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Past {
    pub time: Timestamp,
    /// Most nights end like the one before, so the entries of a long history share this.
    #[serde(flatten)]
    pub outcome: Arc<PastOutcome>,
}

/// All of a history's entry but its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastOutcome {
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    pub resolved: Coordinates,
    pub gpu: Option<String>,
    pub driver_mode: Option<DriverMode>,
    /// Whether an `expect` entry accepted its failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
    /// The names of the checks and workloads that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
    /// The names of the tests that failed in them. They are kept only while a comparison needs
    /// them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_tests: Vec<String>,
    /// What the stack would not do although the card can, such as `f16 declined`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limitations: Vec<String>,
    /// The workloads that ran in it and have not run since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ran: Vec<String>,
    /// Maps each package's `LAYER/NAME` to its version and the start of its SHA-256.
    /// It is kept only while a comparison needs it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<String, String>,
}

impl Deref for Past {
    type Target = PastOutcome;

    fn deref(&self) -> &PastOutcome {
        &self.outcome
    }
}

/// Writing to an entry gives it an outcome of its own, which costs memory even if nothing changes.
impl DerefMut for Past {
    fn deref_mut(&mut self) -> &mut PastOutcome {
        Arc::make_mut(&mut self.outcome)
    }
}

/// Reads a history, in which an entry shares the outcome of an equal one shortly before it.
pub(super) fn read_history<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Past>, D::Error> {
    /// Enough for a cell that alternates between a few GPUs, drivers or verdicts.
    const LOOK_BACK: usize = 16;

    let mut history = Vec::<Past>::deserialize(input)?;
    for index in 1..history.len() {
        let mut earlier = history[..index].iter().rev().take(LOOK_BACK);
        if let Some(same) = earlier.find(|past| past.outcome == history[index].outcome) {
            history[index].outcome = Arc::clone(&same.outcome);
        }
    }
    history.shrink_to_fit();
    Ok(history)
}

impl Past {
    pub fn ran_on_gpu(&self) -> bool {
        self.gpu.is_some() && self.verdict.ran()
    }

    /// Whether the cell never started, so that its key has no GPU and no driver.
    pub fn is_keyless(&self) -> bool {
        never_started(self.driver_mode, self.verdict, self.cause)
    }

    /// Returns the part of its key that depends on the runner: the GPU model, driver branch and
    /// driver mode.
    pub fn runner_key(&self) -> (Option<&str>, Option<&str>, Option<DriverMode>) {
        (
            self.gpu.as_deref(),
            driver_branch(&self.resolved),
            self.driver_mode,
        )
    }
}

/// Whether a cell ended before it was given a driver. The only failure that is found so early is a
/// conflict between its packages.
pub(super) fn never_started(
    driver_mode: Option<DriverMode>,
    verdict: Verdict,
    cause: Option<Cause>,
) -> bool {
    driver_mode.is_none() && (!verdict.ran() || cause == Some(Cause::DependencyConflict))
}

/// Returns the first number of the driver's version, such as `580`.
pub(super) fn driver_branch(resolved: &Coordinates) -> Option<&str> {
    resolved.get(Axis::Driver.key())?.split('.').next()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn equal_nights_share_their_memory_and_are_stored_whole() {
        let night = |day: u32, verdict: &str| {
            let time = format!("2026-01-0{day}T00:00:00Z");
            json!({ "time": time, "verdict": verdict, "cause": null, "resolved": {}, "gpu": null, "driver_mode": null })
        };
        let stored = json!([night(1, "works"), night(2, "error"), night(3, "works")]);
        let mut history = read_history(&stored).unwrap();
        assert!(Arc::ptr_eq(&history[0].outcome, &history[2].outcome));
        assert_eq!(json!(history), stored);

        history[2].accepted = true;
        assert!(!history[0].accepted);
    }
}
