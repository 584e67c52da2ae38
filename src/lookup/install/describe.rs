//! Turns a set of builds into an answer: its packages, its command, the evidence for it, and what
//! that evidence does not show.

use super::command;
use super::known::KnownBuild;
use super::question::Question;
use super::set::{InstallSet, Setting, pick_library};
use super::suitability::Part;
use super::want::{Origin, bracketed, installed_version};
use crate::catalog::{self, Basis};
use crate::lookup::answer::Answer;
use crate::lookup::candidates::{Candidate, Evidence, is_run_of_wheel};
use crate::lookup::fit::Covers;
use crate::lookup::installation::InstalledPackage;
use crate::lookup::machine::Machine;
use crate::model::{Axis, Component, Coordinates, Platform, Version};
use crate::util::text;

/// How many unchecked packages a caveat names.
const NAMED_PACKAGES: usize = 8;

impl InstalledPackage {
    fn new(known: &KnownBuild, version: &pep440_rs::Version) -> Self {
        let wheel = &known.wheel;
        let name = if known.package.front.is_some() {
            &known.package.name
        } else {
            &wheel.project
        };
        Self {
            name: name.clone(),
            version: version.to_string(),
            project: wheel.project.clone(),
            index: wheel.index.clone(),
            cuda: wheel.cuda.clone(),
            sass: wheel.sass.0.clone(),
            ptx: wheel.ptx.0.clone(),
            basis: Some(wheel.basis),
        }
    }
}

/// Describes a set that has no problem. `runs` are the combinations that have passed somewhere.
pub fn answer(
    set: &InstallSet,
    question: &Question,
    setting: Setting,
    runs: &[Candidate],
) -> Answer {
    let machine = setting.machine;
    let (cuda, cudnn) = libraries(set, machine);
    let mut axes = Coordinates::new();
    axes.extend(
        cuda.as_ref()
            .map(|cuda| (Axis::Cuda.key().into(), cuda.truncated(2).to_string())),
    );
    axes.extend(
        cudnn
            .as_ref()
            .map(|cudnn| (Axis::CUDNN.key().into(), cudnn.truncated(3).to_string())),
    );
    let labels = set.parts.iter().map(|part| axis_value(part.known));
    axes.insert(
        Axis::Framework.key().into(),
        Vec::from_iter(labels).join(", "),
    );

    let matching_runs = Vec::from_iter(set.parts.iter().map(|part| {
        runs.iter().find(|run| {
            is_run_of(run, part, cuda.as_ref(), cudnn.as_ref())
                && run.suits(machine)
                && !run.fails_on(machine)
        })
    }));
    let mut evidence = matching_runs
        .iter()
        .map(|run| run.map_or(Evidence::Declared, Candidate::evidence))
        .max();
    if !question.others.is_empty() {
        evidence = None;
    }
    let mut distinct_runs: Vec<&Candidate> = Vec::new();
    for run in matching_runs.into_iter().flatten() {
        if !distinct_runs.iter().any(|other| std::ptr::eq(*other, run)) {
            distinct_runs.push(run);
        }
    }
    let mut caveats = caveats(set, question, setting);
    caveats.extend(distinct_runs.iter().flat_map(|run| run.caveats(machine)));
    if distinct_runs.len() > 1 {
        caveats.push("They were not run in one environment.".into());
    }

    let others = Vec::from_iter(question.others.iter().map(|(dependency, version)| {
        let extras = bracketed(&dependency.extras);
        format!("{}{extras}=={version}", dependency.name)
    }));
    Answer {
        axes,
        evidence: evidence.unwrap_or(Evidence::Declared),
        covers_gpu: machine.gpu_arch.as_ref().map(|_| Covers::Yes),
        oldest_driver: set.oldest_driver().cloned(),
        tested: distinct_runs.iter().map(|run| run.tested_on()).collect(),
        caveats,
        packages: packages(set, question),
        install: Some(command::install(
            set,
            &question.wants,
            &others,
            machine.wheel_platform(),
        )),
        pythons: Some(set.pythons().shared_with(question.pythons)),
        why: None,
        pitfall: None,
        brings_libraries: set.parts_without_libraries().next().is_none(),
    }
}

/// Returns the CUDA and the cuDNN that the set will run on.
fn libraries(set: &InstallSet, machine: &Machine) -> (Option<Version>, Option<Version>) {
    let uses_system =
        set.parts_without_libraries().next().is_some() && set.self_contained().is_none();
    let cuda = machine
        .effective_cuda()
        .filter(|kept| uses_system && kept.precision() > 1)
        .cloned()
        .or(set.cuda());
    let built_cudnn = set
        .parts
        .iter()
        .filter_map(|part| part.known.wheel.cudnn.clone())
        .max();
    let cudnn = set
        .cudnn()
        .or(built_cudnn.map(|built| machine.cudnn.clone().unwrap_or(built)));

    (cuda, cudnn)
}

/// Returns a build as a matrix would name it, such as `torch 2.8.0+cu126`.
fn axis_value(known: &KnownBuild) -> String {
    let value = format!("{} {}", known.package.name, known.wheel.release());
    match known.wheel.index {
        Some(_) => format!("{value}+{}", known.wheel.build),
        None => value,
    }
}

/// Whether a run had this very build on this CUDA and cuDNN.
fn is_run_of(
    run: &Candidate,
    part: &Part,
    cuda: Option<&Version>,
    cudnn: Option<&Version>,
) -> bool {
    let wheel = &part.known.wheel;
    let Some(framework) = &run.framework else {
        return false;
    };
    let cut =
        |version: Option<&Version>, precision| version.map(|version| version.truncated(precision));
    let name = &part.known.package.name;
    // A package that is an axis of the matrix is imported and checked, from the default index.
    let is_axis = wheel.index.is_none()
        && framework.build.is_none()
        && wheel.platform == Platform::LINUX
        && run.result.platform == "linux"
        && run.axes.get(name) == Some(&wheel.version.to_string());
    (is_axis || is_run_of_wheel(run.result, framework, name, wheel))
        && cut(run.cuda.as_ref(), 2) == cut(cuda, 2)
        && (wheel.cudnn.is_none() || cut(run.cudnn.as_ref(), 3) == cut(cudnn, 3))
}

fn packages(set: &InstallSet, question: &Question) -> Vec<InstalledPackage> {
    let mut packages =
        Vec::from_iter(
            question
                .others
                .iter()
                .map(|(dependency, version)| InstalledPackage {
                    name: dependency.name.clone(),
                    version: version.to_string(),
                    project: dependency.name.clone(),
                    index: None,
                    cuda: None,
                    sass: Vec::new(),
                    ptx: Vec::new(),
                    basis: None,
                }),
        );
    for part in &set.parts {
        packages.push(InstalledPackage::new(
            part.known,
            installed_version(part.known, &question.wants),
        ));
    }
    let capped = set.libraries.iter().filter(|library| library.needs_cap);
    packages.extend(capped.map(|library| InstalledPackage::new(library.known, &library.version)));
    packages
}

fn caveats(set: &InstallSet, question: &Question, setting: Setting) -> Vec<String> {
    let machine = setting.machine;
    let mut caveats = Vec::new();
    if machine.gpu_arch.is_none() {
        caveats
            .push("No GPU was named, so it may lack code for yours; give one with --gpu.".into());
    }
    if machine.driver.is_none()
        && machine.driver_cuda.is_none()
        && let Some(last) = machine
            .capabilities()
            .filter_map(catalog::last_branch)
            .min()
    {
        caveats.push(format!(
            "Keep a driver of branch {last} or older, since later ones have dropped this GPU."
        ));
    }
    for (part, has_extras) in set.parts.iter().zip(&set.has_extras) {
        let label = part.known.wheel.label();
        for card in &part.suitability.through_ptx {
            caveats.push(format!(
                "{label} covers {card} through PTX, so its first start is slow."
            ));
        }
        if part.known.wheel.basis == Basis::Vendor && !part.known.is_extension() {
            caveats.push(format!(
                "{label} is on the vendor's own index, and its wheel has not been read."
            ));
        }
        caveats.extend(part.known.package.note.clone().filter(|_| *has_extras));
    }
    if !setting.is_locked {
        caveats.extend(
            set.parts_without_libraries()
                .filter_map(|part| libraries_caveat(part, set, setting)),
        );
    }

    for (package, rival) in question.overwritten(set) {
        caveats.push(format!("It also installs {rival}, which overwrites {package}. Uninstall both, and then install {package} alone."));
    }
    if !question.unchecked.is_empty() {
        let count = question.unchecked.len();
        let mut names = question.unchecked[..count.min(NAMED_PACKAGES)].join(", ");
        if count > NAMED_PACKAGES {
            names += ", …";
        }
        let is_from_file = question
            .wants
            .iter()
            .any(|want| matches!(want.origin, Origin::File(_)));
        let whose = if is_from_file {
            "other requirement"
        } else {
            "required package"
        };
        caveats.push(format!(
            "Nothing is known of {}, which may have GPU code too: {names}.",
            text::count(count, whose)
        ));
    }
    caveats
}

/// Says where a part must get the CUDA and cuDNN that its installation does not bring.
fn libraries_caveat(part: &Part, set: &InstallSet, setting: Setting) -> Option<String> {
    let wheel = &part.known.wheel;
    let label = wheel.label();
    if let Some(framework) = set.self_contained() {
        let name = &framework.package.name;
        return Some(format!(
            "{label} uses the CUDA libraries that {name} brings, so import {name} first."
        ));
    }

    let machine = setting.machine;
    let cuda = wheel.cuda.as_ref()?;
    let mut needed = Vec::new();
    if machine.effective_cuda().is_none() {
        let any_minor = part
            .known
            .package
            .oldest_cuda
            .iter()
            .any(|oldest| oldest.major() == cuda.major());
        needed.push(format!(
            "CUDA {}",
            if any_minor {
                cuda.truncated(1)
            } else {
                cuda.clone()
            }
        ));
    }
    if let (Some(cudnn), None) = (&wheel.cudnn, &machine.cudnn) {
        let mut wanted = format!("cuDNN {}", part.known.package.cudnn_rule().wanted(cudnn));
        let project = Component::CUDNN
            .spec()
            .wheel
            .as_ref()?
            .replace("{cuda}", &cuda.major().to_string());
        let same_major = format!("=={}.*", cudnn.major()).parse().ok()?;
        let any_release = Setting {
            is_as_installed: false,
            ..setting
        };
        if let Ok(Some(library)) = pick_library(&project, &same_major, any_release)
            && library.needs_cap
        {
            wanted += &format!(
                " (at most {} for this GPU)",
                library.known.wheel.release().truncated(2)
            );
        }
        needed.push(wanted);
    }
    (!needed.is_empty()).then(|| {
        format!(
            "{label} needs {} on the library path, which installing it does not bring.",
            needed.join(" and ")
        )
    })
}
