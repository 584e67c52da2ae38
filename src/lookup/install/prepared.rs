//! Works out in advance what `knowngood lookup` answers for each package and a few usual sets, on
//! every kind of machine. A site's front page then only picks among these answers.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::adviser::{Advice, Adviser};
use super::known::KnownBuilds;
use super::question::Question;
use super::want::{Origin, Want};
use crate::catalog::{self, GpuPackage, Role};
use crate::lookup::candidates::{Evidence, Failure, TestedOn};
use crate::lookup::installation::InstallCommand;
use crate::lookup::machine::Machine;
use crate::model::{Arch, Gpu, Platform, Version};
use crate::requirements::Dependency;

/// Packages that people often install together.
const USUAL_SETS: [&[&str]; 8] = [
    &["torch", "torchvision"],
    &["torch", "torchaudio"],
    &["torch", "torchvision", "torchaudio"],
    &["torch", "xformers"],
    &["torch", "torchvision", "xformers"],
    &["torch", "bitsandbytes"],
    &["torch", "onnxruntime"],
    &["torch", "ctranslate2"],
];

/// The answers for every set of packages on every kind of machine.
pub struct PreparedAnswers {
    /// The packages that can be asked for.
    pub packages: Vec<String>,
    /// The sets that have answers, each in the order of `packages`.
    pub sets: Vec<Vec<String>>,
    pub machines: Vec<MachineAnswers>,
}

/// The answers for one kind of GPU on one platform.
pub struct MachineAnswers {
    pub platform: Platform,
    pub capability: Version,
    /// One for each of [`PreparedAnswers::sets`].
    pub of_sets: Vec<SetAnswers>,
}

/// The answers for one set on one kind of machine.
pub struct SetAnswers {
    pub without_driver: PreparedAnswer,
    /// Each answer holds from its driver on, up to the next one's.
    pub by_driver: Vec<(Version, PreparedAnswer)>,
}

/// The best answer to one question, or why there is none. No sentence names the driver that was
/// asked about.
#[derive(Clone, PartialEq)]
pub struct PreparedAnswer {
    /// Whether `install` suits the machine as it is. Otherwise it needs the change that `lead` names.
    pub is_answer: bool,
    pub install: Option<InstallCommand>,
    pub evidence: Option<Evidence>,
    pub tested: Vec<TestedOn>,
    /// What stands in the way, or what a plain install would get wrong.
    pub lead: Vec<String>,
    pub facts: Vec<String>,
    pub caveats: Vec<String>,
}

impl Adviser<'_> {
    /// Answers every question that a site's front page offers, without reading from an index.
    pub fn prepare_answers(&self) -> PreparedAnswers {
        let mut packages = self.file.catalog.packages();
        packages.retain(|package| package.role == Role::Application);
        let mut sets = Vec::from_iter(packages.iter().map(|package| vec![package]));
        for names in USUAL_SETS {
            sets.push(
                packages
                    .iter()
                    .filter(|package| names.contains(&&*package.name))
                    .collect(),
            );
        }

        let machines = kinds_of_machine()
            .into_par_iter()
            .map(|(platform, capability)| {
                let known = self.known();
                let machine = Machine::with_gpu(platform, &capability);
                let drivers = self.driver_steps(&machine, &known);
                let of_sets = sets
                    .iter()
                    .map(|set| self.answer_set(set, &machine, &drivers, &known));
                MachineAnswers {
                    platform,
                    of_sets: of_sets.collect(),
                    capability,
                }
            });
        let names = |set: &[&GpuPackage]| set.iter().map(|package| package.name.clone()).collect();
        PreparedAnswers {
            machines: machines.collect(),
            packages: packages
                .iter()
                .map(|package| package.name.clone())
                .collect(),
            sets: sets.iter().map(|set| names(set)).collect(),
        }
    }

    /// Returns the drivers at which any answer for the machine can change, oldest first.
    fn driver_steps(&self, machine: &Machine, known: &KnownBuilds) -> Vec<Version> {
        let mut steps = BTreeSet::from([Version::new(&[100])]);
        steps.extend(catalog::DROPPING_BRANCHES.map(|branch| Version::new(&[branch])));
        // Where nothing suits Windows, the answer is the one for Linux.
        let on_linux = Machine {
            os: None,
            ..machine.clone()
        };
        for package in self.file.catalog.packages() {
            let parts = [machine, &on_linux]
                .into_iter()
                .flat_map(|machine| known.parts(&package.name, machine));
            steps.extend(parts.filter_map(|part| part.suitability.oldest_driver.cloned()));
        }
        let failures = self
            .runs
            .iter()
            .flat_map(|run| &run.failures)
            .chain(&self.failures);
        steps.extend(failures.filter_map(|failure| Failure::new(failure).next_branch()));
        steps.into_iter().collect()
    }

    fn answer_set(
        &self,
        set: &[&GpuPackage],
        machine: &Machine,
        drivers: &[Version],
        known: &KnownBuilds,
    ) -> SetAnswers {
        let want = |package: &&GpuPackage| {
            let dependency = Dependency {
                name: package.name.clone(),
                ..Dependency::default()
            };
            Want::new(package, &dependency, Origin::CommandLine)
        };
        let question = Question::new(set.iter().map(want).collect());
        let ask = |driver: Option<&Version>| {
            // A step such as 450 stands for the oldest drivers that reach it, and not for its whole branch.
            let driver = driver.and_then(|step| format!("{step}.0.0").parse().ok());
            let machine = Machine {
                driver,
                ..machine.clone()
            };
            PreparedAnswer::new(&self.advise_from(known, &question, &machine, 1), &machine)
        };
        let ask_step = |index: usize| ask(Some(&drivers[index]));
        let last = drivers.len() - 1;
        let mut changes = vec![(0, ask_step(0))];
        find_changes(&mut changes, 0, (last, ask_step(last)), &ask_step);
        let by_driver = changes
            .into_iter()
            .map(|(index, answer)| (drivers[index].clone(), answer))
            .collect();
        SetAnswers {
            without_driver: ask(None),
            by_driver,
        }
    }
}

/// Adds to `changes` each step after `start`, up to `end`, at which the answer changes. The last of
/// `changes` is the answer at `start`. An answer that a newer driver has replaced never returns, so
/// two steps with the same answer have no change between them.
fn find_changes<T: PartialEq>(
    changes: &mut Vec<(usize, T)>,
    start: usize,
    end: (usize, T),
    ask: &impl Fn(usize) -> T,
) {
    if changes.last().is_some_and(|(_, answer)| *answer == end.1) {
        return;
    }
    let middle = start.midpoint(end.0);
    if middle == start {
        changes.push(end);
    } else {
        find_changes(changes, start, (middle, ask(middle)), ask);
        find_changes(changes, middle, end, ask);
    }
}

/// Returns each platform with the capability of each card that is sold for it.
fn kinds_of_machine() -> Vec<(Platform, Version)> {
    let mut kinds = Vec::new();
    for platform in Platform::WITH_GPU_WHEELS {
        let cards = catalog::card_names().iter().filter(|(words, capability)| {
            let name = words.join(" ");
            !catalog::is_jetson(&name, Some(capability))
                && (platform.arch == Arch::X86_64 || Gpu::comes_with_arm(&name))
        });
        let capabilities = BTreeSet::from_iter(cards.map(|(_, capability)| capability));
        kinds.extend(
            capabilities
                .into_iter()
                .map(|capability| (platform, capability.clone())),
        );
    }
    kinds
}

impl PreparedAnswer {
    fn new(advice: &Advice, machine: &Machine) -> Self {
        let mut lead = match machine.dropped_card() {
            Some((_, last)) => vec![format!(
                "This driver has dropped this GPU. The last branch that supports it is {last}."
            )],
            None => advice
                .problems
                .iter()
                .map(|problem| problem.message.clone())
                .collect(),
        };
        lead.extend(advice.change.as_ref().map(|change| change.sentence()));
        let changed = advice
            .change
            .as_ref()
            .filter(|change| change.install.is_some());
        let answer = advice
            .answers
            .first()
            .or(changed.map(|change| &change.answer));
        lead.extend(answer.and_then(|answer| answer.pitfall.clone()));
        Self {
            is_answer: !advice.answers.is_empty(),
            install: answer.and_then(|answer| answer.install.clone()),
            evidence: answer.map(|answer| answer.evidence),
            tested: answer
                .map(|answer| answer.tested.clone())
                .unwrap_or_default(),
            lead,
            facts: answer.map(|answer| answer.facts()).unwrap_or_default(),
            caveats: answer
                .map(|answer| answer.caveats.clone())
                .unwrap_or_default(),
        }
    }
}
