//! Picks one build for each wanted package, by trying the preferred builds first and going back
//! when they do not fit together.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use super::known::KnownBuild;
use super::problem::Certainty;
use super::set::{InstallSet, Setting, clash};
use super::suitability::{Part, why_not_installable};
use super::want::{Origin, Want};
use crate::catalog::Role;
use crate::requirements::{Dependency, Index, IndexKind};

/// A search for one machine.
pub struct Search<'a> {
    setting: Setting<'a>,
    /// The surest problem that a build may have. With `None` it may have none.
    tolerated: Option<Certainty>,
    /// Whether the builds must go together.
    must_agree: bool,
    /// The indexes that a project names.
    indexes: &'a [Index],
    /// The acceptable builds of each package.
    parts: RefCell<HashMap<String, Rc<[Part<'a>]>>>,
}

impl<'a> Search<'a> {
    /// Looks for sets with no problem that is surer than `tolerated`.
    pub fn new(setting: Setting<'a>, tolerated: Option<Certainty>) -> Self {
        Self {
            setting,
            tolerated,
            must_agree: true,
            indexes: &[],
            parts: RefCell::default(),
        }
    }

    /// Looks for the set that an installer picks from these indexes, whatever its problems.
    pub fn as_installed(setting: Setting<'a>, indexes: &'a [Index]) -> Self {
        let setting = Setting {
            is_as_installed: true,
            ..setting
        };
        Self {
            indexes,
            ..Self::new(setting, Some(Certainty::Certain)).without_agreement()
        }
    }

    /// Also accepts builds that do not go together, in order to say why they do not.
    pub fn without_agreement(self) -> Self {
        Self {
            must_agree: false,
            ..self
        }
    }

    pub fn best(&self, wants: &[Want]) -> Option<InstallSet<'a>> {
        let with_pins = self.complete(Vec::new(), wants.to_vec(), true);
        if with_pins.is_some() || self.must_agree {
            return with_pins;
        }
        self.complete(Vec::new(), wants.to_vec(), false)
    }

    /// Returns the best set around each build of the first package, the best first.
    pub fn all<'s>(&'s self, wants: &'s [Want]) -> impl Iterator<Item = InstallSet<'a>> + 's {
        let parts = self.first_parts(wants).into_iter();
        parts.filter_map(|part| self.with_part(part, &[], wants, true))
    }

    /// Returns the best of the sets of [`Self::all`] that need the oldest driver.
    pub fn with_oldest_driver(&self, wants: &[Want]) -> Option<InstallSet<'a>> {
        let mut best: Option<InstallSet> = None;
        for part in self.first_parts(wants) {
            let beats_best = |driver| {
                best.as_ref()
                    .is_none_or(|best| driver < best.oldest_driver())
            };
            if beats_best(part.suitability.oldest_driver)
                && let Some(set) = self.with_part(part, &[], wants, true)
                && beats_best(set.oldest_driver())
            {
                best = Some(set);
            }
        }
        best
    }

    fn first_parts(&self, wants: &[Want]) -> Vec<Part<'a>> {
        let first = wants.iter().find(|want| !want.is_constraint);
        first
            .map(|first| self.builds_for(first, wants))
            .unwrap_or_default()
    }

    /// Returns the best set that has this build, if the build is acceptable.
    pub fn around(&self, build: &KnownBuild, wants: &[Want]) -> Option<InstallSet<'a>> {
        let parts = self.parts_of(&build.package.name);
        let part = parts.iter().find(|part| std::ptr::eq(part.known, build))?;
        self.with_part(part.clone(), &[], wants, true)
    }

    /// Returns the acceptable builds that meet a want, and every other want for its package.
    pub fn builds_for(&self, want: &Want, wants: &[Want]) -> Vec<Part<'a>> {
        let parts = self.parts_of(&want.package);
        let deciding = self
            .deciding_index(&want.package, wants)
            .filter(|_| self.setting.is_as_installed);
        let meets_all = |known: &KnownBuild| {
            let mut others = wants.iter().filter(|other| other.concerns(known));
            want.is_met_by(known) && others.all(|other| other.is_met_by(known))
        };
        let is_offered = |known: &KnownBuild| {
            !self.setting.is_as_installed || self.is_on_named_index(known, wants, deciding)
        };
        parts
            .iter()
            .filter(|part| meets_all(part.known) && is_offered(part.known))
            .cloned()
            .collect()
    }

    /// Chooses builds for the wants that `chosen` does not meet yet.
    fn complete(
        &self,
        mut chosen: Vec<Part<'a>>,
        wants: Vec<Want>,
        obeys_pins: bool,
    ) -> Option<InstallSet<'a>> {
        let mut open = wants.iter().filter(|want| {
            !want.is_constraint && !chosen.iter().any(|part| want.concerns(part.known))
        });
        let Some(want) = open.next() else {
            self.match_cuda_of_framework(&mut chosen);
            let set = InstallSet::new(chosen, &wants, self.setting);
            let surest = set.problems.iter().map(|problem| problem.certainty).max();
            return (!self.must_agree || surest <= self.tolerated).then_some(set);
        };
        // Without this, every combination of the others would be tried in vain.
        if open.any(|later| self.builds_for(later, &wants).is_empty()) {
            return None;
        }
        let parts = self.builds_for(want, &wants);
        parts
            .into_iter()
            .find_map(|part| self.with_part(part, &chosen, &wants, obeys_pins))
    }

    fn with_part(
        &self,
        part: Part<'a>,
        chosen: &[Part<'a>],
        wants: &[Want],
        obeys_pins: bool,
    ) -> Option<InstallSet<'a>> {
        let known = part.known;
        if self.must_agree
            && chosen
                .iter()
                .any(|other| clash(known, other.known).is_some())
        {
            return None;
        }
        let mut wants = wants.to_vec();
        for pin in known
            .required_pins()
            .filter(|_| obeys_pins && !self.setting.is_locked)
        {
            let package = self.setting.known.package_of(&pin.project);
            let Some(package) = package.filter(|package| package.role == Role::Application) else {
                continue;
            };
            let dependency = Dependency {
                name: pin.project.clone(),
                versions: pin.versions.clone(),
                ..Dependency::default()
            };
            let mut want = Want::new(package, &dependency, Origin::Package(known.wheel.label()));
            if known.wheel.cuda.is_none()
                && part.suitability.problem.is_some()
                && !self.setting.is_as_installed
            {
                // An extension that has not been read most likely has its framework's default CUDA.
                let default = self.setting.known.of(&package.name).iter().find(|other| {
                    other.wheel.index.is_none()
                        && other.wheel.cuda.is_some()
                        && want.is_met_by(other)
                });
                want.cuda_major =
                    default.and_then(|other| Some(other.wheel.cuda.as_ref()?.major()));
            }
            if chosen
                .iter()
                .any(|other| want.concerns(other.known) && !want.is_met_by(other.known))
            {
                return None;
            }
            wants.push(want);
        }
        self.complete([chosen, &[part]].concat(), wants, obeys_pins)
    }

    fn parts_of(&self, package: &str) -> Rc<[Part<'a>]> {
        let mut cache = self.parts.borrow_mut();
        let parts = cache.entry(package.to_owned()).or_insert_with(|| {
            let machine = self.setting.machine;
            let mut parts = self.setting.known.parts(package, machine);
            parts.retain(|part| part.suitability.is_within(self.tolerated));
            if self.setting.is_as_installed {
                // To an installer, `2.8.0+cu126` is newer than `2.8.0`. What it cannot install is
                // kept as a last resort, so that a pin on it gets its reason.
                parts.sort_by_key(|part| {
                    (
                        why_not_installable(part.known, machine).is_some(),
                        Reverse(&part.known.wheel.version),
                    )
                });
            }
            parts.into()
        });
        Rc::clone(parts)
    }

    /// Returns the one index from which an installer takes a package, if the project's files settle
    /// on another than the default one or a mirror of it.
    pub fn deciding_index<'s>(&'s self, package: &str, wants: &'s [Want]) -> Option<&'s str> {
        let builds = self.setting.known.of(package);
        let has_local_versions = builds.iter().any(|known| known.wheel.version.is_local());
        let is_special = |url: &&str| {
            builds.iter().any(|known| is_on(known, url))
                || (has_local_versions && IndexKind::of(url) != IndexKind::Ordinary)
        };
        let mut own_wants = wants.iter().filter(|want| want.package == package);
        if own_wants.clone().any(|want| want.named_build().is_some()) {
            return None;
        }
        if let Some(own) = own_wants.find_map(|want| want.index.as_deref()) {
            return Some(own).filter(is_special);
        }
        // An index without known builds has every release too, and its `+cpu` outranks no suffix.
        let decides = |index: &&Index| {
            index.is_first
                || matches!(
                    IndexKind::of(&index.url),
                    IndexKind::WithoutCuda | IndexKind::Unknown
                )
        };
        self.indexes
            .iter()
            .filter(decides)
            .map(|index| index.url.as_str())
            .find(is_special)
    }

    /// Whether an installer would see a build, given the indexes that the project names.
    fn is_on_named_index(
        &self,
        known: &KnownBuild,
        wants: &[Want],
        deciding: Option<&str>,
    ) -> bool {
        if let Some(only) = deciding {
            return is_on(known, only);
        }
        let mut own_wants = wants.iter().filter(|want| want.concerns(known));
        let has_own_index = own_wants.clone().any(|want| want.index.is_some());
        known.wheel.index.is_none()
            || (!has_own_index && self.indexes.iter().any(|index| is_on(known, &index.url)))
            || own_wants.any(|want| {
                want.named_build().is_some() || want.requirement().ends_with(&known.wheel.build)
            })
    }

    /// Swaps each part that has a library for each CUDA for the one that its framework loads.
    fn match_cuda_of_framework(&self, chosen: &mut [Part<'a>]) {
        let Some(framework) = chosen
            .iter()
            .map(|part| part.known)
            .find(|known| known.package.self_contained)
        else {
            return;
        };
        for part in chosen
            .iter_mut()
            .filter(|part| part.known.package.library_for_each_cuda)
        {
            let siblings = self.parts_of(&part.known.package.name);
            let loaded = siblings.iter().find(|other| {
                other.known.wheel.is_same_wheel(&part.known.wheel)
                    && other.known.wheel.cuda == framework.wheel.cuda
            });
            if let Some(loaded) = loaded {
                *part = loaded.clone();
            }
        }
    }
}

/// Whether a build is on the index at `url`, which may be a mirror of its vendor's.
fn is_on(known: &KnownBuild, url: &str) -> bool {
    known.wheel.index.as_ref().is_some_and(|own| {
        own.trim_end_matches('/') == url.trim_end_matches('/')
            || (known.wheel.version.is_local()
                && IndexKind::of(url) == IndexKind::Cuda(&known.wheel.build))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{self, WheelCatalog};
    use crate::lookup::install::known::KnownBuilds;
    use crate::lookup::machine::Machine;
    use crate::model::{Platform, v};

    /// A rule that wrongly refuses what a vendor ships would quietly lose that release.
    #[test]
    fn every_recent_release_that_covers_an_a100_is_an_answer_for_one() {
        let catalog = WheelCatalog::default();
        let known = KnownBuilds::new(&catalog, &[]);
        let machine = Machine {
            gpu_arch: Some(v("8.0")),
            ..Machine::default()
        };
        let setting = Setting {
            known: &known,
            machine: &machine,
            is_as_installed: false,
            is_locked: false,
        };
        let search = Search::new(setting, None);

        let mut solved = 0;
        for package in catalog::packages() {
            for build in known.of(&package.name) {
                let wheel = &build.wheel;
                let is_listed = |pin: &catalog::Pin| {
                    let package = known
                        .package_of(&pin.project)
                        .filter(|package| package.role == Role::Application);
                    package.is_none_or(|package| {
                        known
                            .of(&package.name)
                            .iter()
                            .any(|other| other.is_within(&pin.versions))
                    })
                };
                if build.required_pins().all(is_listed)
                    && wheel.platform == Platform::LINUX
                    && wheel.date.is_some_and(|date| date.year() >= 2024)
                    && wheel.sass.names().contains("sm_80")
                {
                    let pin = Dependency::parse(&format!("{}=={}", wheel.project, wheel.version));
                    let want = Want::new(package, &pin.unwrap().unwrap(), Origin::CommandLine);
                    // This one's extras pin wheels that NVIDIA published only as empty placeholders.
                    let is_broken = wheel.label() == "onnxruntime-gpu 1.27.0";
                    assert_eq!(
                        search.best(&[want]).is_none(),
                        is_broken,
                        "{}",
                        wheel.label()
                    );
                    solved += 1;
                }
            }
        }
        assert!(solved > 300);
    }
}
