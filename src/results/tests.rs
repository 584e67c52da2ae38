//! Merges seeded random nights, and checks them against a plain model of what must be reported.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::changes::{self, ChangeKind};
use super::forget::Forget;
use super::merge::merge_night;
use super::result_set::ResultSet;
use super::samples;
use super::stale_runs::NamedRun;
use crate::model::Verdict::*;
use crate::model::{CellResult, DriverMode, Results, Retention};

const IDS: [&str; 4] = ["n=1", "n=2", "n=3", "n=4"];
const GPUS: [&str; 2] = ["A", "B"];
const RETENTIONS: [Retention; 3] = [
    Retention::Results(0),
    Retention::Results(3),
    Retention::Days(2),
];

/// A cell's id and a GPU.
type Key = (String, String);

/// The rule in its plainest form: a key has regressed if it once passed, and last failed
/// unexpectedly.
#[derive(Default)]
struct Model {
    passed: BTreeSet<Key>,
    regressed: BTreeSet<Key>,
}

impl Model {
    fn observe(&mut self, result: &CellResult, gpu: &str) {
        if !result.verdict.ran() {
            return;
        }
        let key = (result.id.clone(), gpu.to_owned());
        if result.verdict.passed() {
            self.passed.insert(key.clone());
        }
        if result.unexpected && self.passed.contains(&key) {
            self.regressed.insert(key);
        } else {
            self.regressed.remove(&key);
        }
    }
}

fn time(night: i64, second: i64) -> Timestamp {
    Timestamp::from_second(night * 86_400 + second).unwrap()
}

fn random_result(id: &str, gpu: &str, night: i64, rng: &mut SmallRng) -> CellResult {
    let verdicts = [Works, Works, Loads, Fails, Fails, Error, Untested];
    let mut result = samples::result(id, *verdicts.choose(rng).unwrap());
    result.time = time(night, rng.random_range(1..50_000));
    result.unexpected = result.verdict == Fails && rng.random_bool(0.8);
    if result.verdict.ran() || rng.random_bool(0.5) {
        result.gpu = Some(gpu.into());
        result.driver_mode = Some(DriverMode::Host);
        result.inputs = Some(rng.random_range(0..2).to_string());
    } else {
        result.runner_gpus = vec![gpu.into()];
    }
    result
}

/// Returns the results of `site` half of the time, as a runner may or may not have a baseline.
fn maybe_baseline<'a>(site: Option<&'a Results>, rng: &mut SmallRng) -> &'a [CellResult] {
    match site {
        Some(site) if rng.random_bool(0.5) => &site.cells,
        _ => &[],
    }
}

/// Returns what a runner stores that began with the `earlier` results and then `made` these.
fn run(night: i64, earlier: &[CellResult], made: &[CellResult], retention: Retention) -> Results {
    let mut results = ResultSet::join(earlier.to_vec());
    for result in made {
        results.add(result.clone());
    }
    let mut run = Results::new(String::new(), time(night, 0));
    run.bookkeeping.retention = Some(retention);
    run.cells = results.finish(&IDS, |_| true, &[retention], &mut run.bookkeeping);
    run
}

fn merge(runs: &[Results], baseline: Option<&Results>) -> Results {
    let named = runs.iter().map(|results| NamedRun {
        name: String::new(),
        results,
    });
    merge_night(
        &Vec::from_iter(named),
        Vec::new(),
        baseline,
        &Forget::default(),
    )
    .results
}

fn regressions(old: Option<&Results>, new: &Results) -> BTreeSet<Key> {
    let mut keys = BTreeSet::new();
    for change in changes::since(old, new) {
        if change.kind == ChangeKind::Regressed {
            keys.insert((
                change.id().to_owned(),
                change.before.unwrap().gpu.clone().unwrap(),
            ));
        }
    }
    keys
}

fn json(results: &Results) -> String {
    serde_json::to_string_pretty(results).unwrap()
}

#[test]
fn a_regression_is_reported_for_just_as_long_as_it_lasts() {
    for seed in 0..150 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let retention = *RETENTIONS.choose(rng).unwrap();
        let mut site = None;
        let mut model = Model::default();
        for night in 1..15 {
            let mut runs = Vec::new();
            let runner_count = rng.random_range(1..=2);
            for gpu in GPUS.choose_multiple(rng, runner_count) {
                let made = IDS.map(|id| random_result(id, gpu, night, rng));
                for result in &made {
                    model.observe(result, gpu);
                }
                let earlier = maybe_baseline(site.as_ref(), rng);
                runs.push(run(night, earlier, &made, retention));
            }

            let tonight = merge(&runs, site.as_ref());
            let context = format!("seed {seed}, night {night}");
            for old in [None, site.as_ref()] {
                let found = regressions(old, &tonight);
                assert_eq!(found, model.regressed, "{context}: {}", json(&tonight));
            }
            let keys: BTreeSet<_> = tonight.cells.iter().map(CellResult::key).collect();
            assert_eq!(keys.len(), tonight.cells.len(), "{context}");
            assert!(tonight.cells.iter().all(|result| result.history.len() <= 6));
            site = Some(tonight);
        }
    }
}

#[test]
fn any_parts_in_any_order_merge_to_the_whole() {
    for seed in 0..150 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let mut site: Option<Results> = None;
        for night in 1..5 {
            let made = IDS.map(|id| random_result(id, "A", night, rng));
            let earlier = site.as_ref().map_or(&[][..], |site| &site.cells);
            let whole = json(&run(night, earlier, &made, Retention::default()));

            let mut shares: BTreeMap<u8, Vec<CellResult>> = BTreeMap::new();
            for result in made {
                let share = shares.entry(rng.random_range(0..3)).or_default();
                share.push(result);
            }
            let mut parts = Vec::new();
            for share in shares.values() {
                let earlier = maybe_baseline(site.as_ref(), rng);
                parts.push(run(night, earlier, share, Retention::default()));
            }
            parts.shuffle(rng);
            let merged = merge(&parts, site.as_ref());
            assert_eq!(json(&merged), whole, "seed {seed}, night {night}");

            // Merging again on top of that changes no result, and remarks that nothing is new.
            let mut again = merge(&parts, Some(&merged));
            assert!(!std::mem::take(&mut again.bookkeeping.remarks).is_empty());
            assert_eq!(json(&again), whole, "seed {seed}, night {night}");
            site = Some(merged);
        }
    }
}
