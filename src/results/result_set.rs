//! Holds the current result of each cell (combination of versions) on each runner (machine), and
//! decides when a new one replaces an old one.
//!
//! A result's key is its cell, platform, GPU model, driver branch and driver mode; a cell that
//! never started has no GPU or driver, and is keyless. A result is undecided if it is `error` or
//! `untested`.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::{history, timings};
use crate::model::{Attempt, Bookkeeping, CellResult, Gone, Gpu, Retention, Verdict};

/// Results by the id of their cell. A cell has one for each machine that it was tried on.
#[derive(Default)]
pub struct ResultSet {
    by_id: HashMap<String, Vec<CellResult>>,
}

/// Whether one of two results of a cell may replace the other. That takes the same key, but a
/// result with no GPU or driver matches any key from the same runner.
pub fn can_replace(a: &CellResult, b: &CellResult) -> bool {
    let one_is_keyless = a.is_keyless() || b.is_keyless();
    let keys_match = a.key() == b.key() || (a.system() == b.system() && one_is_keyless);
    keys_match && !is_from_another_runner(a, b) && !is_from_another_runner(b, a)
}

/// Whether `result` is undecided, and `other` was made with another processor or other GPUs than
/// its runner has.
fn is_from_another_runner(result: &CellResult, other: &CellResult) -> bool {
    if result.runner_arch.is_some() && other.runner_arch.is_none() && !result.verdict.is_decided() {
        return true;
    }
    let models = &result.runner_gpus;
    if models.is_empty() || result.verdict.is_decided() {
        return false;
    }
    match &other.gpu {
        Some(gpu) => !models.iter().any(|model| Gpu::are_same_model(model, gpu)),
        None => !other.runner_gpus.is_empty() && other.runner_gpus != *models,
    }
}

/// A read-only index of results by the id of their cell.
#[derive(Default)]
pub struct ResultIndex<'a>(HashMap<&'a str, Vec<&'a CellResult>>);

impl<'a> ResultIndex<'a> {
    pub fn new(results: &'a [CellResult]) -> Self {
        let mut index = Self::default();
        for result in results {
            index.0.entry(&result.id).or_default().push(result);
        }
        index
    }

    /// Returns the results of a cell.
    pub fn get(&self, id: &str) -> &[&'a CellResult] {
        self.0.get(id).map_or(&[], Vec::as_slice)
    }

    /// Returns the results that `result` may replace, or be replaced by.
    pub fn matching(&self, result: &CellResult) -> Vec<&'a CellResult> {
        let mut matching = self.get(&result.id).to_vec();
        matching.retain(|other| can_replace(other, result));
        matching
    }
}

impl ResultSet {
    /// Takes the results of one stored run as they are.
    pub fn from_stored(results: Vec<CellResult>) -> Self {
        let mut set = Self::default();
        for result in results {
            set.by_id.entry(result.id.clone()).or_default().push(result);
        }
        set
    }

    /// Merges results of any age, given in any order. If several runs carry the same result, the
    /// first copy is used, and gains what the others know.
    pub fn join(results: impl IntoIterator<Item = CellResult>) -> Self {
        let mut unique: IndexMap<String, CellResult> = IndexMap::new();
        for result in results {
            match unique.entry(result.identity()) {
                Entry::Occupied(mut first) => complete_from_copy(first.get_mut(), result),
                Entry::Vacant(entry) => {
                    entry.insert(result);
                }
            }
        }
        // Of two results with the same time, the worse comes last, and so wins.
        unique.sort_by(|a_identity, a, b_identity, b| {
            (a.time, a.verdict, a_identity).cmp(&(b.time, b.verdict, b_identity))
        });

        let mut set = Self::default();
        for result in unique.into_values() {
            // A timing history that a result already has may cover runs that are not among these.
            if timings::has_history(&result) {
                set.insert(result);
            } else {
                set.add(result);
            }
        }
        set
    }

    /// Adds a result that is newer than all others, and compares its timings with the last ones.
    pub fn add(&mut self, mut new: CellResult) {
        if let Some(old) = self.get(&new.id).iter().find(|old| old.key() == new.key()) {
            timings::carry_history(old, &mut new);
        }
        self.insert(new);
    }

    /// Puts `new` in place of the results that it replaces. If an old one outranks it, `new` is
    /// only recorded as that result's later attempt.
    fn insert(&mut self, mut new: CellResult) {
        let results = self.by_id.entry(new.id.clone()).or_default();
        let replaced: Vec<CellResult> = results
            .extract_if(.., |old| can_replace(old, &new) && !outranks(old, &new))
            .collect();

        let mut is_outranked = false;
        for old in results.iter_mut() {
            if can_replace(old, &new) {
                old.later_attempt = Some(Attempt::from_result(&new));
                is_outranked = true;
            }
        }
        if is_outranked {
            return;
        }

        // If the runner once lacked its GPU, it left a `loads` result under another key, which is
        // of no more use.
        for later in replaced.iter().filter_map(|old| old.later_attempt.as_ref()) {
            results.retain(|other| {
                other.time != later.time || other.verdict != Verdict::Loads || other.gpu.is_some()
            });
        }
        history::inherit(&replaced, &mut new);
        results.push(new);
    }

    pub fn iter(&self) -> impl Iterator<Item = &CellResult> {
        self.by_id.values().flatten()
    }

    /// Returns the results of a cell.
    pub fn get(&self, id: &str) -> &[CellResult] {
        self.by_id.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn get_mut(&mut self, id: &str) -> &mut [CellResult] {
        self.by_id.get_mut(id).map_or(&mut [], Vec::as_mut_slice)
    }

    /// Returns the results of each cell in turn.
    pub fn groups_mut(&mut self) -> impl Iterator<Item = &mut [CellResult]> {
        self.by_id.values_mut().map(Vec::as_mut_slice)
    }

    /// Takes results out, and returns what is remembered of them.
    pub fn remove(&mut self, is_gone: impl Fn(&CellResult) -> bool) -> Vec<Gone> {
        let mut gone = Vec::new();
        for results in self.by_id.values_mut() {
            for result in results.extract_if(.., |result| is_gone(result)) {
                gone.push(Gone::from_result(&result));
            }
        }
        gone.sort_by(|a, b| (&a.id, a.last.time).cmp(&(&b.id, b.last.time)));
        gone
    }

    /// Returns the list to store for a matrix of these `ids`, with its histories trimmed, and
    /// updates `bookkeeping` to match. A result of another cell is dropped if it `is_obsolete`.
    pub fn finish(
        mut self,
        ids: &[&str],
        is_obsolete: impl Fn(&CellResult) -> bool,
        retentions: &[Retention],
        bookkeeping: &mut Bookkeeping,
    ) -> Vec<CellResult> {
        let planned: HashSet<&str> = ids.iter().copied().collect();
        let gone = self.remove(|result| !planned.contains(&*result.id) && is_obsolete(result));
        bookkeeping.gone.extend(gone);
        bookkeeping.matrix.clear();
        if ids.iter().any(|id| self.get(id).is_empty()) {
            bookkeeping.matrix = ids.iter().map(|id| (*id).to_owned()).collect();
        }

        let mut list = self.into_list(ids);
        for result in &mut list {
            history::trim(result, retentions);
        }
        list
    }

    /// Lists the results in the order of `ids`, and then those of other cells by id.
    pub fn into_list(mut self, ids: &[&str]) -> Vec<CellResult> {
        for results in self.by_id.values_mut() {
            drop_redundant(results);
        }
        let mut list = Vec::new();
        for id in ids {
            list.extend(self.by_id.remove(*id).unwrap_or_default());
        }
        let mut others: Vec<CellResult> = self.by_id.into_values().flatten().collect();
        others.sort_by(|a, b| a.id.cmp(&b.id));
        list.append(&mut others);
        list
    }
}

/// Adds to a result what another run's copy of it knows.
fn complete_from_copy(result: &mut CellResult, copy: CellResult) {
    if !timings::has_history(result) && timings::has_history(&copy) {
        result.workloads = copy.workloads;
        result.earlier_timings = copy.earlier_timings;
    }
    history::extend(result, copy.history);
    let attempts = [result.later_attempt.take(), copy.later_attempt];
    result.later_attempt = attempts
        .into_iter()
        .flatten()
        .max_by_key(|later| later.time);
    result.log = result.log.take().or(copy.log);
    result.kept = result.kept.max(copy.kept);
    result
        .later_attempt
        .take_if(|later| Some(later.time) < result.kept);
}

/// Whether an old result stays although a newer one could replace it. Only an undecided result can
/// be outranked, so that a broken runner does not erase what is known.
fn outranks(old: &CellResult, new: &CellResult) -> bool {
    if new.verdict.is_decided() {
        return false;
    }
    // An old result must not stand for other inputs, or hide a failure that has been seen since.
    let has_other_inputs = new.inputs.is_some() && new.inputs != old.inputs;
    if has_other_inputs || !new.findings.is_empty() {
        return false;
    }
    // An undecided result also stays if the new one is keyless, since that could not keep the
    // histories of several runners apart.
    old.verdict.is_decided() || (new.is_keyless() && !old.is_keyless())
}

/// Leaves one of a cell's results for each key.
fn drop_redundant(results: &mut Vec<CellResult>) {
    let mut index = 0;
    while index < results.len() {
        if is_redundant(results, index) {
            results.remove(index);
        } else {
            index += 1;
        }
    }
}

/// Whether a later result has the same key as the one at `index`, or that one only says that a
/// runner could not run a cell for which another runner has a result.
fn is_redundant(results: &[CellResult], index: usize) -> bool {
    let result = &results[index];
    results.iter().enumerate().any(|(other_index, other)| {
        match (runner_could_not_run(result), runner_could_not_run(other)) {
            (true, false) => other.system() == result.system(),
            (false, true) => false,
            _ => other_index > index && other.key() == result.key(),
        }
    })
}

fn runner_could_not_run(result: &CellResult) -> bool {
    result.verdict == Verdict::Untested
        && (!result.runner_gpus.is_empty() || result.runner_arch.is_some())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::super::samples;
    use super::*;
    use crate::model::DriverMode;
    use crate::model::Verdict::*;

    /// Returns the result of a cell that never started.
    fn keyless(verdict: Verdict) -> CellResult {
        samples::result("n=1", verdict)
    }

    fn on(gpu: &str, verdict: Verdict) -> CellResult {
        CellResult {
            gpu: Some(gpu.into()),
            driver_mode: Some(DriverMode::Host),
            ..keyless(verdict)
        }
    }

    /// Adds results a second apart, and returns what would be stored.
    fn stored(results: impl IntoIterator<Item = CellResult>) -> Vec<CellResult> {
        let mut set = ResultSet::default();
        for (second, mut result) in (0..).zip(results) {
            result.time = Timestamp::from_second(second).unwrap();
            set.add(result);
        }
        let retentions = [Retention::default()];
        set.finish(&[], |_| false, &retentions, &mut Bookkeeping::default())
    }

    /// Returns the verdict of each stored result, with that of its later attempt.
    fn verdicts(results: [CellResult; 2]) -> Vec<(Verdict, Option<Verdict>)> {
        let stored = stored(results).into_iter();
        stored
            .map(|result| {
                (
                    result.verdict,
                    result.later_attempt.map(|later| later.verdict),
                )
            })
            .collect()
    }

    fn histories(results: impl IntoIterator<Item = CellResult>) -> Vec<Vec<Verdict>> {
        let stored = stored(results).into_iter();
        stored
            .map(|result| result.history.iter().map(|past| past.verdict).collect())
            .collect()
    }

    #[test]
    fn a_pass_does_not_outlive_its_inputs() {
        let with = |verdict, inputs: &str| CellResult {
            inputs: Some(inputs.into()),
            ..on("A", verdict)
        };
        let same_inputs = verdicts([with(Works, "a"), with(Error, "a")]);
        assert_eq!(same_inputs, [(Works, Some(Error))]);
        let other_inputs = verdicts([with(Works, "a"), with(Error, "b")]);
        assert_eq!(other_inputs, [(Error, None)]);
    }

    #[test]
    fn the_newest_decided_result_of_a_key_wins() {
        for (old, new, expected) in [
            (on("A", Works), on("A", Fails), (Fails, None)),
            (on("A", Works), keyless(Error), (Works, Some(Error))),
            (keyless(Error), on("A", Works), (Works, None)),
            (on("A", Works), keyless(Unavailable), (Unavailable, None)),
            (
                keyless(Unavailable),
                keyless(Error),
                (Unavailable, Some(Error)),
            ),
        ] {
            assert_eq!(verdicts([old, new]), [expected]);
        }
        let two_keys = verdicts([on("A", Works), on("B", Fails)]);
        assert_eq!(two_keys, [(Works, None), (Fails, None)]);
    }

    #[test]
    fn a_history_is_bounded_and_of_one_key() {
        let with_an_error = [on("A", Works), keyless(Error), on("A", Fails)];
        assert_eq!(histories(with_an_error), [[Works, Error]]);

        let two_keys = [on("A", Works), on("B", Fails), on("A", Loads)];
        assert_eq!(histories(two_keys), [vec![], vec![Works]]);

        let unavailable = keyless(Unavailable);
        let through_keyless = [on("A", Works), on("B", Fails), unavailable, on("B", Works)];
        assert_eq!(histories(through_keyless), [[Fails, Unavailable]]);

        let long = [vec![on("A", Fails)], vec![on("A", Works); 21]].concat();
        assert_eq!(histories(long), [[Works; 20]]);
    }

    #[test]
    fn a_cell_that_a_cluster_could_not_place_matches_the_model_in_its_node_labels() {
        let ran = on("NVIDIA A100-SXM4-40GB", Works);
        let unplaced = |label: &str| CellResult {
            runner_gpus: vec![label.into()],
            ..keyless(Untested)
        };
        assert!(can_replace(&ran, &unplaced("NVIDIA A100 SXM4 40GB")));
        assert!(!can_replace(&ran, &unplaced("NVIDIA A100 SXM4 80GB")));
    }
}
