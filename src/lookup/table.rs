//! Works out the answers of `knowngood lookup` for every OS, GPU and driver in advance. The "Find
//! mine" form of the published site then only looks them up, so its script holds no rules.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::answer::Answer;
use super::candidates::Failure;
use super::change::{SuggestedChange, easiest_answer};
use super::machine::Machine;
use super::offer::Offer;
use super::solver::{DEFAULT_ANSWERS, Solver};
use crate::catalog;
use crate::model::{CellResult, Version};

/// The key for an OS, capability or driver that the user did not give.
const ANY: &str = "";

/// The entries of one OS, by compute capability and then by driver.
type EntriesOfOs = BTreeMap<String, BTreeMap<String, TableEntry>>;

/// Every answer that a site's "Find mine" can give.
#[derive(Serialize)]
pub struct LookupTable {
    /// The driver versions at which some answer changes, oldest first. A driver is looked up under
    /// the last of these that it has reached. A bare branch, such as 525, counts as having reached
    /// every 525.x.
    drivers: Vec<Version>,
    pub answers: Vec<Answer>,
    /// The entries by OS.
    #[serde(rename = "places")]
    entries: BTreeMap<&'static str, EntriesOfOs>,
}

/// What one machine is told.
#[derive(Clone, Serialize)]
struct TableEntry {
    /// Indexes into [`LookupTable::answers`], the best first.
    answers: Vec<usize>,
    /// If there is no answer, the sentence that says what to change.
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<String>,
}

impl LookupTable {
    pub fn new(results: &[CellResult]) -> Self {
        let solver = Solver::new(results);
        let cards = catalog::card_names();
        let known = cards.iter().map(|(_, capability)| Some(capability));
        let capabilities: BTreeSet<Option<&Version>> = known.chain([None]).collect();
        let drivers = driver_steps(&solver, &capabilities);

        // If every result is from Linux, its entries are the same as those for any OS.
        let is_all_linux = results.iter().all(|result| result.platform == "linux");
        let mut systems = vec![None, Some("windows")];
        if !is_all_linux {
            systems.push(Some("linux"));
        }
        let mut machines = Vec::new();
        for os in &systems {
            machines.extend(capabilities.iter().map(|gpu| machine(*os, *gpu, None)));
        }

        let mut builder = TableBuilder::new(&solver, &machines);
        let mut entries = BTreeMap::new();
        for os in systems {
            let mut of_os = EntriesOfOs::new();
            for gpu in &capabilities {
                let of_gpu = of_os.entry(key(*gpu)).or_default();
                for driver in drivers.iter().map(Some).chain([None]) {
                    of_gpu.insert(key(driver), builder.entry(&machine(os, *gpu, driver)));
                }
            }
            entries.insert(os.unwrap_or(ANY), of_os);
        }
        if is_all_linux {
            entries.insert("linux", entries[ANY].clone());
        }

        Self {
            drivers,
            answers: builder.answers.into_values().collect(),
            entries,
        }
    }
}

fn machine(os: Option<&str>, gpu: Option<&Version>, driver: Option<&Version>) -> Machine {
    Machine {
        os: os.map(Into::into),
        gpu_arch: gpu.cloned(),
        // A step such as 450 stands for the oldest drivers that reach it, and not for its whole branch.
        driver: driver.and_then(|step| format!("{step}.0.0").parse().ok()),
        ..Machine::default()
    }
}

fn key(version: Option<&Version>) -> String {
    version.map_or(ANY.into(), Version::to_string)
}

/// Returns the driver versions at which any answer changes, oldest first.
fn driver_steps(solver: &Solver, capabilities: &BTreeSet<Option<&Version>>) -> Vec<Version> {
    let mut steps = BTreeSet::from([Version::new(&[0])]);
    steps.extend(catalog::DROPPING_BRANCHES.map(|branch| Version::new(&[branch])));
    let has_windows = solver
        .candidates
        .iter()
        .any(|candidate| candidate.result.platform == "windows");
    let mut stacks = BTreeSet::new();
    for candidate in &solver.candidates {
        if let Some(cuda) = &candidate.cuda {
            stacks.insert((cuda, candidate.cudnn.as_ref()));
        }
        // A failure that a driver caused no longer applies from the next branch on.
        let failures = candidate.failures.iter();
        steps.extend(failures.filter_map(|failure| Failure::new(failure).next_branch()));
    }

    for (cuda, cudnn) in stacks {
        for gpu in capabilities {
            let floors = catalog::floors(cuda, cudnn, *gpu);
            steps.extend(floors.driver.cloned());
            steps.extend(floors.windows_driver.filter(|_| has_windows).cloned());
        }
    }
    steps.into_iter().collect()
}

/// Makes the entries of a table, and collects the distinct answers that they point to.
struct TableBuilder<'a> {
    solver: &'a Solver<'a>,
    /// The ranked offers (possible answers) by OS and compute capability. A driver only rules
    /// offers out, so they are not ranked again for each driver.
    offers: BTreeMap<(Option<String>, Option<Version>), Vec<Offer<'a>>>,
    /// The answers by their debug text, which serves as their identity.
    answers: IndexMap<String, Answer>,
}

impl<'a> TableBuilder<'a> {
    /// `machines` has one machine without a driver for each OS and capability.
    fn new(solver: &'a Solver<'a>, machines: &'a [Machine]) -> Self {
        let mut offers = BTreeMap::new();
        for machine in machines {
            let key = (machine.os.clone(), machine.gpu_arch.clone());
            offers.insert(key, solver.offers(machine));
        }
        Self {
            solver,
            offers,
            answers: IndexMap::new(),
        }
    }

    fn entry(&mut self, machine: &Machine) -> TableEntry {
        let solver = self.solver;
        let answers = solver.answers(self.offers_for(machine), machine, DEFAULT_ANSWERS);
        let mut change = None;
        if answers.is_empty() {
            change = SuggestedChange::find(machine, false, |changed, freed| {
                easiest_answer(self.offers_for(changed), changed, freed, &solver.axes)
            });
        }

        let indexes = answers
            .into_iter()
            .map(|answer| self.answers.insert_full(format!("{answer:?}"), answer).0);
        TableEntry {
            answers: indexes.collect(),
            change: change.map(|change| change.summary),
        }
    }

    fn offers_for<'s>(&'s self, machine: &'s Machine) -> impl Iterator<Item = &'s Offer<'s>> {
        let offers: &[Offer<'s>] = &self.offers[&(machine.os.clone(), machine.gpu_arch.clone())];
        offers.iter().filter(|offer| offer.holds_on(machine))
    }
}
