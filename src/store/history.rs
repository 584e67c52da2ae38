//! What a key's earlier results were.

use crate::model::{CellResult, Coordinates, Past};

/// How many are kept.
const LENGTH: usize = 20;

/// Gives `new` the past of the results that it replaces.
pub fn carry(replaced: &[CellResult], new: &mut CellResult) {
    let now = Past::of(new);
    let mut history = std::mem::take(&mut new.history);
    for old in replaced {
        let attempt = old.later_attempt.as_ref().map(|later| Past {
            time: later.time,
            verdict: later.verdict,
            cause: None,
            resolved: Coordinates::new(),
            gpu: None,
            driver_mode: None,
        });
        history.extend(old.history.iter().cloned().chain([Past::of(old)]).chain(attempt));
    }
    // A result without a key may have replaced those of several GPUs, whose pasts must not mix from here on.
    let is_unplaced = |past: &Past| past.driver_mode.is_none() && !past.verdict.ran();
    let is_alike = |past: &Past| is_unplaced(past) || is_unplaced(&now) || past.place() == now.place();
    history.retain(|past| past.time < now.time && is_alike(past));
    history.sort_by_key(|past| past.time);
    history.dedup();
    history.drain(..history.len().saturating_sub(LENGTH));
    new.history = history;
}
