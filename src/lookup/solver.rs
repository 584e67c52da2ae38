//! Finds and ranks what to install on a machine. It takes candidates (combinations of versions that
//! passed in a run) and builds offers: one candidate for each wanted framework, on a
//! shared CUDA and cuDNN. `knowngood lookup` and the site's "Find mine" form both use it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::answer::Answer;
use super::candidates::{self, Candidate};
use super::fit::Fit;
use super::machine::Machine;
use super::offer::{Offer, OfferPart};
use crate::catalog;
use crate::model::{CellResult, Version};
use crate::results::AxisSet;

/// How many answers each framework gets, unless all are asked for.
pub const DEFAULT_ANSWERS: usize = 3;

/// The fingerprints of a CUDA version, a cuDNN version and a compute capability.
type StackKey = [Option<u64>; 3];

/// The candidates of some results, ready to be fitted to any number of machines.
pub struct Solver<'a> {
    pub results: &'a [CellResult],
    /// The best come first.
    pub candidates: Vec<Candidate<'a>>,
    pub axes: AxisSet,
    /// How each candidate, by its index, fits a GPU. This is cached because building a site asks
    /// thousands of times.
    fits: RefCell<HashMap<(usize, StackKey), Fit>>,
}

impl<'a> Solver<'a> {
    pub fn new(results: &'a [CellResult]) -> Self {
        let axes = AxisSet::new(results);
        Self {
            results,
            candidates: candidates::gather(results, &axes),
            axes,
            fits: RefCell::default(),
        }
    }

    /// Returns every offer for the machine, the best first.
    pub fn offers<'s>(&'s self, machine: &'s Machine) -> Vec<Offer<'s>> {
        let mut usable = Vec::new();
        for (index, candidate) in self.candidates.iter().enumerate() {
            if candidate.suits(machine)
                && candidate.accepts(machine.effective_cuda(), machine.cudnn.as_ref())
                && !candidate.fails_on(machine)
            {
                usable.push(index);
            }
        }

        let mut offers: Vec<Offer> = usable
            .iter()
            .filter_map(|anchor| self.offer_around(*anchor, &usable, machine))
            .collect();
        offers.sort_by_cached_key(|offer| offer.sort_key(machine));
        offers
    }

    /// Turns ranked offers into distinct answers, at most `limit` for each framework.
    pub fn answers<'s>(
        &self,
        offers: impl IntoIterator<Item = &'s Offer<'s>>,
        machine: &Machine,
        limit: usize,
    ) -> Vec<Answer> {
        let mut counts: BTreeMap<_, usize> = BTreeMap::new();
        let mut seen = HashSet::new();
        let mut answers = Vec::new();
        for offer in offers {
            let first = offer.parts[0].candidate;
            let framework = first.framework.as_ref().map(|framework| &framework.name);
            let count = counts.entry(framework).or_default();
            if *count >= limit {
                continue;
            }

            let answer = Answer::new(offer, machine, &self.axes);
            let platform = first.result.system();
            if seen.insert(format!("{platform} {:?}", answer.axes)) {
                *count += 1;
                answers.push(answer);
            }
        }
        answers
    }

    /// Builds the offer in which one candidate, the anchor, sets the CUDA and cuDNN. Each other
    /// wanted framework gets the best of the `usable` candidates that can join it.
    fn offer_around<'s>(
        &'s self,
        anchor_index: usize,
        usable: &[usize],
        machine: &'s Machine,
    ) -> Option<Offer<'s>> {
        let anchor = &self.candidates[anchor_index];
        let wanted = &machine.frameworks;
        if !wanted.is_empty() && !wanted.iter().any(|request| anchor.provides(request)) {
            return None;
        }

        let mut offer = Offer {
            parts: Vec::new(),
            cuda: anchor.cuda.as_ref(),
            cudnn: anchor.cudnn.as_ref(),
        };
        if wanted.is_empty() {
            offer.parts.push(self.part(anchor_index, &offer, machine)?);
        }
        for request in wanted {
            let part = if anchor.provides(request) {
                self.part(anchor_index, &offer, machine)?
            } else {
                let mut partners = usable.iter().filter(|index| {
                    let partner = &self.candidates[**index];
                    partner.provides(request) && self.can_join(partner, anchor, &offer)
                });
                partners.find_map(|index| self.part(*index, &offer, machine))?
            };
            offer.parts.push(part);
        }
        Some(offer)
    }

    /// Whether `partner` can be installed in one environment with the anchor and the offer so far.
    fn can_join(&self, partner: &Candidate, anchor: &Candidate, offer: &Offer) -> bool {
        partner.accepts(offer.cuda, offer.cudnn)
            && (offer.cudnn.is_some() || partner.cudnn.is_none())
            && self.agree_on_components(partner, anchor)
            && offer
                .candidates()
                .all(|other| self.agree_on_components(partner, other))
            && partner.result.system() == anchor.result.system()
            && partner
                .python()
                .zip(anchor.python())
                .is_none_or(|(a, b)| a == b)
    }

    /// Whether they have the same version of each further library, such as NCCL, that both name.
    fn agree_on_components(&self, a: &Candidate, b: &Candidate) -> bool {
        self.axes.extra_components().iter().all(|component| {
            match (a.axes.get(&component.key), b.axes.get(&component.key)) {
                (Some(a), Some(b)) => a == b,
                _ => true,
            }
        })
    }

    /// Returns a candidate as a part of the offer, unless the machine's driver or a GPU rules it out.
    fn part(&self, index: usize, offer: &Offer, machine: &Machine) -> Option<OfferPart<'_>> {
        let mut fit = self.fit(index, offer, machine.gpu_arch.as_ref());
        for gpu in machine.capabilities().skip(1) {
            fit = fit.and(self.fit(index, offer, Some(gpu)));
        }
        let candidate = &self.candidates[index];
        fit.allows(offer.cuda, machine)
            .then_some(OfferPart { candidate, fit })
    }

    fn fit(&self, index: usize, offer: &Offer, gpu: Option<&Version>) -> Fit {
        let key = [offer.cuda, offer.cudnn, gpu].map(|version| version.map(Version::fingerprint));
        let mut fits = self.fits.borrow_mut();
        *fits.entry((index, key)).or_insert_with(|| {
            let floors = offer
                .cuda
                .map(|cuda| catalog::floors(cuda, offer.cudnn, gpu));
            Fit::new(
                &self.candidates[index],
                &floors.unwrap_or_default(),
                offer.cudnn.is_some(),
                gpu,
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Component, FrameworkRequest, Verdict};
    use crate::results::samples::result_with;

    /// Returns the component's version in each answer for these frameworks.
    fn offered(results: &[CellResult], frameworks: &[&str], component: Component) -> Vec<String> {
        let requests = frameworks.iter().map(|name| FrameworkRequest::parse(name));
        let machine = Machine {
            frameworks: requests.flatten().collect(),
            ..Machine::default()
        };
        let solver = Solver::new(results);
        let answers = solver.answers(&solver.offers(&machine), &machine, usize::MAX);
        let version = |answer: &Answer| answer.axes[&component.key].clone();
        answers.iter().map(version).collect()
    }

    #[test]
    fn each_release_of_a_component_that_passed_is_an_answer_and_the_newest_is_first() {
        for component in Component::axes() {
            let results = [
                ("9.1.0", Verdict::Works),
                ("9.3.0", Verdict::Fails),
                ("9.2.0", Verdict::Works),
            ]
            .map(|(version, verdict)| result_with("cuda=12.9", component, version, verdict));
            assert_eq!(offered(&results, &[], component), ["9.2.0", "9.1.0"]);
        }
    }

    #[test]
    fn runs_on_different_systems_are_not_offered_together() {
        let component = Component::CUDNN;
        let mut results = ["torch", "jax"].map(|framework| {
            let id = format!("cuda=12.9,framework={framework} 1.0");
            result_with(&id, component, "9.1.0", Verdict::Works)
        });
        assert_eq!(offered(&results, &["torch", "jax"], component), ["9.1.0"]);
        results[1].platform = "windows".into();
        assert!(offered(&results, &["torch", "jax"], component).is_empty());
    }

    #[test]
    fn frameworks_are_offered_together_only_on_the_same_release_of_a_component() {
        for component in Component::axes() {
            let results = [("torch", "9.1.0"), ("torch", "9.2.0"), ("jax", "9.1.0")].map(
                |(framework, version)| {
                    let id = format!("cuda=12.9,framework={framework} 1.0");
                    result_with(&id, component, version, Verdict::Works)
                },
            );
            assert_eq!(offered(&results, &["torch", "jax"], component), ["9.1.0"]);
        }
    }
}
