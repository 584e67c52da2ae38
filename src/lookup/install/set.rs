//! Checks that the builds of several packages go together in one environment, and works out which
//! of NVIDIA's libraries an installer adds to them.

use std::cmp::Reverse;
use std::collections::HashSet;

use pep440_rs::VersionSpecifiers;

use super::known::{KnownBuild, KnownBuilds};
use super::problem::{Certainty, Problem};
use super::suitability::{Part, why_not_installable};
use super::want::{Want, installed_version};
use crate::catalog::{self, Pin, Pythons, Role};
use crate::lookup::machine::Machine;
use crate::model::{Component, Version, split_cuda_suffix};

/// The catalog's name for the package whose version is that of CUDA.
const CUDA_RUNTIME: &str = "cuda-runtime";

/// One of NVIDIA's libraries that a part pulls in.
pub struct PulledLibrary<'a> {
    pub known: &'a KnownBuild,
    pub version: pep440_rs::Version,
    /// Whether an installer would take a newer release, which does not suit the machine.
    pub needs_cap: bool,
}

/// Builds that are installed together.
pub struct InstallSet<'a> {
    pub parts: Vec<Part<'a>>,
    /// For each part, whether it is installed with the extras that bring NVIDIA's libraries.
    pub has_extras: Vec<bool>,
    /// What is left of an extra whose pins had to give way to another part's.
    pub loose_pins: Vec<&'a Pin>,
    pub libraries: Vec<PulledLibrary<'a>>,
    pub problems: Vec<Problem>,
}

/// What a set is put together for.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub known: &'a KnownBuilds<'a>,
    pub machine: &'a Machine,
    /// Whether the set is what an installer picks, with no care for the GPU.
    pub is_as_installed: bool,
    /// Whether the wants are all that gets installed, as those of a lock file are.
    pub is_locked: bool,
}

/// A pin that holds in a set, and the part that has it.
type ActivePin<'a> = (&'a Pin, &'a KnownBuild);

impl<'a> InstallSet<'a> {
    pub fn new(parts: Vec<Part<'a>>, wants: &[Want], setting: Setting<'a>) -> Self {
        let mut set = Self {
            problems: parts
                .iter()
                .filter_map(|part| part.suitability.problem.clone())
                .collect(),
            has_extras: Vec::new(),
            loose_pins: Vec::new(),
            libraries: Vec::new(),
            parts,
        };
        let pins = set.choose_extras(wants, setting);
        set.check_pins(&pins, wants, setting);
        if !setting.is_locked {
            set.pull_libraries(&pins, wants, setting);
        }
        for (index, part) in set.parts.iter().enumerate() {
            let earlier = set.parts[..index].iter();
            set.problems
                .extend(earlier.filter_map(|other| clash(part.known, other.known)));
        }
        set.check_cudnn();
        if set.pythons().is_empty() {
            let labels = Vec::from_iter(set.parts.iter().map(|part| part.known.wheel.label()));
            let message = format!("No one Python suits {}.", labels.join(" and "));
            set.problems
                .push(Problem::certain(&set.parts[0].known.package.name, message));
        }
        // The first of a package's surest problems says enough: the others tend to follow from it.
        set.problems
            .sort_by_key(|problem| Reverse(problem.certainty));
        let mut blamed = HashSet::new();
        set.problems
            .retain(|problem| blamed.insert(problem.package.clone()));
        set
    }

    pub fn pythons(&self) -> Pythons {
        let all = self.parts.iter().map(|part| part.known.wheel.pythons);
        all.fold(Pythons::ALL, Pythons::shared_with)
    }

    /// Returns the oldest driver that every part runs on.
    pub fn oldest_driver(&self) -> Option<&'static Version> {
        self.parts
            .iter()
            .filter_map(|part| part.suitability.oldest_driver)
            .max()
    }

    /// Returns the framework that brings its own CUDA libraries, if the set has one.
    pub fn self_contained(&self) -> Option<&'a KnownBuild> {
        let mut builds = self.parts.iter().map(|part| part.known);
        builds.find(|known| known.package.self_contained)
    }

    /// Returns the CUDA that gets installed, or else the newest that a part was built for.
    pub fn cuda(&self) -> Option<Version> {
        let runtime = self
            .library(CUDA_RUNTIME)
            .map(|version| version.truncated(2));

        let built = || {
            self.parts
                .iter()
                .filter_map(|part| part.known.wheel.cuda.clone())
                .max()
        };
        runtime
            .or_else(|| self.self_contained()?.wheel.cuda.clone())
            .or_else(built)
    }

    /// Returns the cuDNN that gets installed, as a wheel of its own or inside a framework's.
    pub fn cudnn(&self) -> Option<Version> {
        let mut carriers = self
            .parts
            .iter()
            .filter(|part| part.known.package.self_contained);
        self.library(&Component::CUDNN.key)
            .or_else(|| carriers.find_map(|part| part.known.wheel.cudnn.clone()))
    }

    /// Returns the parts for which the installer brings no CUDA.
    pub fn parts_without_libraries(&self) -> impl Iterator<Item = &Part<'a>> {
        self.parts
            .iter()
            .zip(&self.has_extras)
            .filter_map(|(part, has_extras)| {
                let known = part.known;
                let is_supplied = *has_extras
                    || known.package.self_contained
                    || known.package.role == Role::Library
                    || known.is_extension()
                    || known
                        .required_pins()
                        .any(|pin| pin.project.starts_with("nvidia-cuda-runtime"));
                (known.wheel.cuda.is_some() && !is_supplied).then_some(part)
            })
    }

    fn library(&self, package: &str) -> Option<Version> {
        let pulled = self
            .libraries
            .iter()
            .map(|library| (library.known, &library.version));
        let named = self
            .parts
            .iter()
            .map(|part| (part.known, &part.known.wheel.version));
        let (_, version) = pulled
            .chain(named)
            .find(|(known, _)| known.package.name == package)?;
        Some(catalog::release_of(version))
    }

    /// Decides which parts get their extras, and returns all pins that hold.
    fn choose_extras(&mut self, wants: &[Want], setting: Setting) -> Vec<ActivePin<'a>> {
        let mut pins: Vec<ActivePin> = Vec::new();
        for part in &self.parts {
            pins.extend(part.known.required_pins().map(|pin| (pin, part.known)));
        }
        let machine = setting.machine;
        let keeps_libraries = machine.effective_cuda().is_some() || machine.cudnn.is_some();
        for part in &self.parts {
            let known = part.known;
            let mut asked = wants
                .iter()
                .filter(|want| want.concerns(known))
                .flat_map(|want| &want.extras)
                .peekable();
            let has_own_choice = setting.is_as_installed
                || (known.package.front.is_some() && asked.peek().is_some());
            let is_asked = asked.any(|extra| known.package.extras.contains(extra));
            let mut optional =
                Vec::from_iter(known.pins().iter().filter(|pin| pin.extra.is_some()));
            if !is_asked && (has_own_choice || keeps_libraries) {
                optional.clear();
            }

            // An extra's exact pins only say what the package was tested with, so they give way.
            let gives_way = !setting.is_as_installed
                && optional.iter().any(|pin| {
                    catalog::exact_version(&pin.versions).is_some()
                        && pins.iter().any(|(other, _)| contradict(pin, other))
                });
            self.has_extras.push(!optional.is_empty() && !gives_way);
            if gives_way {
                // The other part brings the libraries, but not the compiler.
                optional.retain(|pin| pin.project.contains("nvcc"));
                self.loose_pins.extend(&optional);
            }
            pins.extend(optional.into_iter().map(|pin| (pin, known)));
        }
        pins
    }

    /// Finds the pins that a part or another pin goes against.
    fn check_pins(&mut self, pins: &[ActivePin], wants: &[Want], setting: Setting) {
        for (index, (pin, owner)) in pins.iter().enumerate() {
            let part = self
                .parts
                .iter()
                .map(|part| part.known)
                .find(|known| known.wheel.project == pin.project);
            // A lock may hold other libraries than a framework pins, on purpose.
            if setting.is_locked && part.is_none_or(|part| part.package.role == Role::Library) {
                continue;
            }
            if is_placeholder(&pin.project) {
                let message = format!(
                    "{} requires {}, and NVIDIA has published no such release.",
                    owner.wheel.label(),
                    pin.requirement()
                );
                self.problems
                    .push(Problem::certain(&owner.package.name, message));
            }
            let rival = pins[..index]
                .iter()
                .find(|(other, _)| contradict(pin, other));
            let mut own_wants = wants
                .iter()
                .filter(|want| want.project.as_ref() == Some(&pin.project));
            let version = match part {
                Some(part) if !part.is_within(&pin.versions) => {
                    Some(installed_version(part, wants))
                }
                _ => own_wants
                    .find_map(|want| catalog::exact_version(&want.versions))
                    .filter(|version| !pin.versions.contains(version)),
            };
            let contrast = match (version, rival) {
                (Some(version), _) => format!("not {version}"),
                (None, Some((other, rival))) => format!(
                    "and {} requires {}",
                    rival.wheel.label(),
                    other.requirement()
                ),
                _ => continue,
            };
            let message = format!(
                "{} requires {}, {contrast}.",
                owner.wheel.label(),
                pin.requirement()
            );
            self.problems
                .push(Problem::certain(&owner.package.name, message));
        }
    }

    /// Picks a release of each library that the pins name.
    fn pull_libraries(&mut self, pins: &[ActivePin<'a>], wants: &[Want], setting: Setting<'a>) {
        for (index, (pin, owner)) in pins.iter().enumerate() {
            let Some(package) = setting.known.package_of(&pin.project) else {
                continue;
            };
            let is_settled = pins[..index]
                .iter()
                .any(|(other, _)| other.project == pin.project)
                || self
                    .parts
                    .iter()
                    .any(|part| part.known.wheel.project == pin.project);
            if package.role != Role::Library || package.only_if_named || is_settled {
                continue;
            }
            let of_pins = pins
                .iter()
                .filter(|(other, _)| other.project == pin.project)
                .map(|(pin, _)| &pin.versions);
            let of_wants = wants
                .iter()
                .filter(|want| want.project.as_ref() == Some(&pin.project))
                .map(|want| &want.versions);
            let versions = of_pins
                .chain(of_wants)
                .flat_map(|versions| versions.iter().cloned())
                .collect();
            match pick_library(&pin.project, &versions, setting) {
                Ok(library) => self.libraries.extend(library),
                Err(problem) => self.problems.push(Problem {
                    package: owner.package.name.clone(),
                    message: format!(
                        "{} pulls in {}. {}",
                        owner.wheel.label(),
                        pin.requirement(),
                        problem.message
                    ),
                    ..problem
                }),
            }
        }
    }

    /// Finds the parts that refuse the cuDNN that gets installed.
    fn check_cudnn(&mut self) {
        let Some(installed) = self.cudnn() else {
            return;
        };
        for part in &self.parts {
            let rule = part.known.package.cudnn_rule();
            if let Some(built) = &part.known.wheel.cudnn
                && !rule.accepts(built, &installed)
            {
                let label = part.known.wheel.label();
                let message = format!(
                    "{label} needs cuDNN {}, and would get {}.",
                    rule.wanted(built),
                    installed.truncated(2)
                );
                self.problems
                    .push(Problem::certain(&part.known.package.name, message));
            }
        }
    }
}

/// Returns the newest release of a library that `versions` allow and that suits the machine.
/// Returns `None` for a pinned release that the catalog lacks: NVIDIA's tables have judged that.
pub fn pick_library<'a>(
    project: &str,
    versions: &VersionSpecifiers,
    setting: Setting<'a>,
) -> Result<Option<PulledLibrary<'a>>, Problem> {
    let Some(package) = setting.known.package_of(project) else {
        return Ok(None);
    };
    let machine = setting.machine;
    let pinned = catalog::exact_version(versions);
    let mut releases = Vec::from_iter(setting.known.of(&package.name).iter().filter(|known| {
        known.wheel.project == project && known.wheel.platform == machine.wheel_platform()
    }));
    let is_listed = !releases.is_empty();
    releases.retain(|known| known.is_within(versions));
    // An installer skips the releases that it cannot install, if there are others.
    if releases
        .iter()
        .any(|known| why_not_installable(known, machine).is_none())
    {
        releases.retain(|known| why_not_installable(known, machine).is_none());
    }
    if setting.is_as_installed {
        releases.truncate(1);
    }

    // The libraries that must stay are those of the system, and not these.
    let machine = Machine {
        cuda: None,
        framework_cuda: None,
        cudnn: None,
        ..machine.clone()
    };
    let judge = setting.known.judge(&machine);
    let mut first_problem = None;
    for (index, known) in releases.into_iter().enumerate() {
        let suitability = judge(known);
        if suitability.is_within(Some(Certainty::Unread)) {
            let version = known
                .version_within(versions)
                .unwrap_or(&known.wheel.version)
                .clone();
            return Ok(Some(PulledLibrary {
                known,
                version,
                needs_cap: index > 0,
            }));
        }
        first_problem = first_problem.or_else(|| suitability.problem.clone());
    }
    match first_problem {
        Some(problem) => Err(problem),
        None if pinned.is_some() || !is_listed => Ok(None),
        None => Err(Problem::certain(
            &package.name,
            format!("No known release is {versions}."),
        )),
    }
}

/// Whether a project is an empty one. From CUDA 13 on, the toolkit's wheels have no suffix.
fn is_placeholder(project: &str) -> bool {
    let (name, major) = split_cuda_suffix(project);
    name.starts_with("nvidia-cuda-") && major >= Some(13)
}

/// Whether one pin names a single release that the other rules out.
fn contradict(a: &Pin, b: &Pin) -> bool {
    let rules_out = |a: &Pin, b: &Pin| {
        catalog::exact_version(&a.versions).is_some_and(|exact| !b.versions.contains(exact))
    };
    a.project == b.project && (rules_out(a, b) || rules_out(b, a))
}

/// Returns why two builds cannot share one CUDA and one cuDNN.
pub fn clash(a: &KnownBuild, b: &KnownBuild) -> Option<Problem> {
    let (a, b) = if b.is_extension() && !a.is_extension() {
        (b, a)
    } else {
        (a, b)
    };
    let differ = |title: &str, ours: &Version, theirs: &Version| {
        let message = format!(
            "{} is built for {title} {ours}, and {} for {theirs}.",
            a.wheel.label(),
            b.wheel.label()
        );
        Some(Problem::certain(&a.package.name, message))
    };
    if let (Some(ours), Some(theirs)) = (&a.wheel.cuda, &b.wheel.cuda) {
        let is_alongside = a.package.built_alongside.as_ref() == Some(&b.package.name)
            && a.package
                .any_minor_from
                .as_ref()
                .is_none_or(|from| a.wheel.release() < *from);
        let needs_same_minor = is_alongside
            || (a.package.library_for_each_cuda && b.package.self_contained)
            || ours.major() < 11;
        if ours.major() != theirs.major() || (needs_same_minor && !ours.agrees_with(theirs)) {
            return differ("CUDA", ours, theirs);
        }
    }
    let (ours, theirs) = (a.wheel.cudnn.as_ref()?, b.wheel.cudnn.as_ref()?);
    if ours.major() != theirs.major() {
        return differ("cuDNN", &ours.truncated(2), &theirs.truncated(2));
    }
    None
}
