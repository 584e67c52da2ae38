//! Adds a new result to the ones that a folder has.

use std::collections::HashMap;

use super::{history, timings};
use crate::model::{Attempt, CellResult};

#[derive(Default)]
pub struct Merged {
    by_id: HashMap<String, Vec<CellResult>>,
}

impl Merged {
    pub fn of(results: Vec<CellResult>) -> Self {
        let mut merged = Self::default();
        results
            .into_iter()
            .for_each(|result| merged.by_id.entry(result.id.clone()).or_default().push(result));
        merged
    }

    /// For one key, the newest decided result wins. `new` must be the newest.
    pub fn add(&mut self, mut new: CellResult) {
        let own = self.by_id.entry(new.id.clone()).or_default();
        if let Some(old) = own.iter().find(|old| old.key() == new.key()) {
            timings::carry_history(old, &mut new);
        }
        // A cell that never started has no driver or GPU, and so speaks for every key of its id.
        let is_keyless = |result: &CellResult| result.driver_mode.is_none() && !result.verdict.ran();
        let is_rival = |old: &CellResult| {
            old.key() == new.key() || (old.platform == new.platform && (is_keyless(old) || is_keyless(&new)))
        };
        let attempt = Attempt::of(&new);
        let stays = |old: &CellResult| {
            // An old result must not stand for other inputs, or hide a fault that has been seen since.
            let is_outdated = !new.findings.is_empty() || (new.inputs.is_some() && new.inputs != old.inputs);
            old.verdict.is_decided() && !new.verdict.is_decided() && !is_outdated
        };
        let replaced: Vec<CellResult> = own.extract_if(.., |old| is_rival(old) && !stays(old)).collect();
        let mut is_outranked = false;
        for old in own.iter_mut().filter(|old| is_rival(old)) {
            old.later_attempt = Some(attempt.clone());
            is_outranked = true;
        }
        if !is_outranked {
            history::carry(&replaced, &mut new);
            own.push(new);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &CellResult> {
        self.by_id.values().flatten()
    }

    pub fn of_id(&mut self, id: &str) -> &mut [CellResult] {
        self.by_id.get_mut(id).map_or(&mut [], Vec::as_mut_slice)
    }

    /// In the order of `ids`. Results of other ids follow, unless they are `obsolete`.
    pub fn into_list(mut self, ids: &[&str], obsolete: fn(&CellResult) -> bool) -> Vec<CellResult> {
        let mut list: Vec<CellResult> =
            ids.iter().filter_map(|id| self.by_id.remove(*id)).flatten().collect();
        let mut others: Vec<CellResult> =
            self.by_id.into_values().flatten().filter(|result| !obsolete(result)).collect();
        others.sort_by(|a, b| a.id.cmp(&b.id));
        list.append(&mut others);
        list
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cell, DriverMode, Verdict};

    fn result(verdict: Verdict, gpu: Option<&str>) -> CellResult {
        let blank = CellResult::without_checks(
            &Cell::new(Vec::new()),
            "local",
            verdict,
            String::new(),
            jiff::Timestamp::UNIX_EPOCH,
        );
        CellResult { gpu: gpu.map(Into::into), driver_mode: gpu.map(|_| DriverMode::Host), ..blank }
    }

    fn after(results: Vec<CellResult>) -> Vec<(Verdict, Option<Verdict>)> {
        let mut merged = Merged::default();
        results.into_iter().for_each(|result| merged.add(result));
        merged
            .into_list(&[], |_| false)
            .iter()
            .map(|result| (result.verdict, result.later_attempt.as_ref().map(|later| later.verdict)))
            .collect()
    }

    #[test]
    fn a_pass_does_not_outlive_its_inputs() {
        let with =
            |verdict, inputs: &str| CellResult { inputs: Some(inputs.into()), ..result(verdict, Some("A")) };
        assert_eq!(
            after(vec![with(Verdict::Works, "a"), with(Verdict::Error, "a")]),
            [(Verdict::Works, Some(Verdict::Error))]
        );
        assert_eq!(
            after(vec![with(Verdict::Works, "a"), with(Verdict::Error, "b")]),
            [(Verdict::Error, None)]
        );
    }

    #[test]
    fn the_newest_decided_result_of_a_key_wins() {
        use Verdict::*;
        assert_eq!(after(vec![result(Works, Some("A")), result(Fails, Some("A"))]), [(Fails, None)]);
        assert_eq!(
            after(vec![result(Works, Some("A")), result(Fails, Some("B"))]),
            [(Works, None), (Fails, None)]
        );
        assert_eq!(after(vec![result(Works, Some("A")), result(Error, None)]), [(Works, Some(Error))]);
        assert_eq!(after(vec![result(Error, None), result(Works, Some("A"))]), [(Works, None)]);
        assert_eq!(after(vec![result(Works, Some("A")), result(Unavailable, None)]), [(Unavailable, None)]);
        assert_eq!(after(vec![result(Unavailable, None), result(Error, None)]), [(Unavailable, Some(Error))]);
    }

    fn histories(results: Vec<CellResult>) -> Vec<Vec<Verdict>> {
        let mut merged = Merged::default();
        for (second, result) in (0..).zip(results) {
            merged.add(CellResult { time: jiff::Timestamp::from_second(second).unwrap(), ..result });
        }
        let verdicts = |result: &CellResult| result.history.iter().map(|past| past.verdict).collect();
        merged.into_list(&[], |_| false).iter().map(verdicts).collect()
    }

    #[test]
    fn a_history_is_bounded_and_of_one_key() {
        use Verdict::*;
        let (a, b) = (|verdict| result(verdict, Some("A")), |verdict| result(verdict, Some("B")));
        assert_eq!(histories(vec![a(Works), result(Error, None), a(Fails)]), [[Works, Error]]);
        assert_eq!(histories(vec![a(Works), b(Fails), a(Loads)]), [vec![], vec![Works]]);
        assert_eq!(
            histories(vec![a(Works), b(Fails), result(Unavailable, None), b(Works)]),
            [[Fails, Unavailable]]
        );
        assert_eq!(histories([vec![a(Fails)], vec![a(Works); 21]].concat()), [[Works; 20]]);
    }
}
