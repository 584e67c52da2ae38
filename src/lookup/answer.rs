//! Builds what `knowngood lookup` tells the user: the versions to install, the evidence for them,
//! and caveats about what that evidence does not show. Its input is an offer: versions that fit the
//! user's machine, with one part for each wanted framework.

use serde::Serialize;

use super::candidates::{Candidate, Evidence, TestedOn};
use super::fit::{Covers, GpuSupport};
use super::installation::{InstallCommand, InstalledPackage};
use super::machine::Machine;
use super::offer::Offer;
use crate::catalog::Pythons;
use crate::model::{Axis, Coordinates, Target, Version};
use crate::results::AxisSet;

/// A combination to install.
#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub axes: Coordinates,
    pub evidence: Evidence,
    /// Whether it has code for the user's GPU; `None` if no GPU was named. It is never `No`, since
    /// such offers are dropped.
    pub covers_gpu: Option<Covers>,
    pub oldest_driver: Option<Version>,
    /// Where and when each part was run. A part that has not been run has no entry.
    pub tested: Vec<TestedOn>,
    /// What the evidence does not show, as sentences.
    pub caveats: Vec<String>,
    /// This and the rest are known only of an answer from the catalog of wheels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<InstalledPackage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<InstallCommand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pythons: Option<Pythons>,
    /// Why it is the best answer, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The part of `why` that says what a plain install would get wrong.
    #[serde(skip)]
    pub pitfall: Option<String>,
    /// Whether the command brings NVIDIA's libraries.
    #[serde(skip)]
    pub brings_libraries: bool,
}

impl Answer {
    pub(super) fn new(offer: &Offer, machine: &Machine, axis_set: &AxisSet) -> Self {
        let mut axes = versions(offer);
        axes.sort_by_cached_key(|key, _| axis_set.rank(key));
        Self {
            axes,
            evidence: offer.evidence(),
            covers_gpu: offer.covers(),
            oldest_driver: offer.oldest_driver().cloned(),
            tested: offer.candidates().map(Candidate::tested_on).collect(),
            caveats: caveats(offer, machine),
            packages: Vec::new(),
            install: None,
            pythons: None,
            why: None,
            pitfall: None,
            brings_libraries: false,
        }
    }

    /// Says what each package was built for, and which Python and driver they need.
    pub fn facts(&self) -> Vec<String> {
        let mut facts = Vec::from_iter(
            self.packages
                .iter()
                .filter_map(InstalledPackage::description),
        );
        let mut needs = Vec::from_iter(self.pythons.map(Pythons::in_words));
        needs.extend(
            self.oldest_driver
                .as_ref()
                .map(|driver| format!("driver {driver} or newer")),
        );
        facts.push(format!("It needs {}.", needs.join(", and ")));
        facts
    }
}

/// Joins the versions of an offer's parts. Where they differ, the first part wins.
fn versions(offer: &Offer) -> Coordinates {
    let mut axes = Coordinates::new();
    for candidate in offer.candidates().rev() {
        axes.extend(candidate.axes.clone());
    }

    let frameworks: Vec<&str> = offer
        .candidates()
        .filter_map(|candidate| candidate.axes.get(Axis::Framework.key()))
        .map(String::as_str)
        .collect();
    if !frameworks.is_empty() {
        axes.insert(Axis::Framework.key().into(), frameworks.join(", "));
    }
    axes
}

fn caveats(offer: &Offer, machine: &Machine) -> Vec<String> {
    let mut caveats = Vec::new();
    if let Some(gpu) = &machine.gpu_arch {
        let supports = offer.parts.iter().filter_map(|part| part.fit.support);
        caveats.extend(supports.filter_map(|support| gpu_caveat(support, gpu)));
    }

    for candidate in offer.candidates() {
        caveats.extend(candidate.caveats(machine));
    }
    if offer.parts.len() > 1 {
        caveats.push("They were not run in one environment.".into());
    }
    caveats.dedup();
    caveats
}

fn gpu_caveat(support: GpuSupport, gpu: &Version) -> Option<String> {
    let card = Target::from_capability(gpu);
    let unknown = match support {
        GpuSupport::Native | GpuSupport::Missing => return None,
        GpuSupport::ThroughPtx => {
            return Some(format!(
                "It covers {card} through PTX, so its first start is slow."
            ));
        }
        GpuSupport::UnknownBuild => "this build",
        GpuSupport::UnknownCuda => "a CUDA that is older than the card",
        GpuSupport::UnknownCudnn => "its cuDNN",
    };
    Some(format!("It is unknown whether {unknown} covers {card}."))
}
