//! Compares one build with a machine: its Python, glibc, GPUs and driver, and any CUDA and cuDNN
//! that must stay.

use std::rc::Rc;

use super::known::{KnownBuild, KnownBuilds};
use super::problem::{Certainty, Problem, Suitability};
use crate::catalog::{self, Basis, Floors, Role};
use crate::lookup::machine::Machine;
use crate::model::{Support, Target, Version};

/// A build, and how it fares on a machine.
#[derive(Clone)]
pub struct Part<'a> {
    pub known: &'a KnownBuild,
    pub suitability: Rc<Suitability>,
}

impl KnownBuilds<'_> {
    /// Returns a function that says how a build fares on the machine. A site asks thousands of
    /// questions, so each build is compared with each machine only once.
    pub fn judge<'m>(
        &self,
        machine: &'m Machine,
    ) -> impl Fn(&KnownBuild) -> Rc<Suitability> + use<'m> {
        let mut machines = self.machines.borrow_mut();
        let index = machines
            .iter()
            .position(|other| other == machine)
            .unwrap_or_else(|| {
                machines.push(machine.clone());
                machines.len() - 1
            });
        move |known| {
            let mut all = known.suitabilities.borrow_mut();
            Rc::clone(
                all.entry(index)
                    .or_insert_with(|| Rc::new(Suitability::new(known, machine))),
            )
        }
    }

    /// Returns a package's builds for the machine's platform, with how each fares on it.
    pub fn parts(&self, package: &str, machine: &Machine) -> Vec<Part<'_>> {
        let (platform, judge) = (machine.wheel_platform(), self.judge(machine));
        let builds = self
            .of(package)
            .iter()
            .filter(|known| known.wheel.platform == platform);
        builds
            .map(|known| Part {
                known,
                suitability: judge(known),
            })
            .collect()
    }
}

/// A clause that follows a build's name, such as "has no code for sm_61".
type Objection = (Certainty, String);

impl Suitability {
    pub fn new(known: &KnownBuild, machine: &Machine) -> Self {
        let mut suitability = Self::default();
        let mut objections = Vec::new();
        if known.wheel.is_cpu_only() {
            objections.push("is built without CUDA".to_owned());
        }
        objections.extend(why_not_installable(known, machine));
        objections.extend(kept_library_objection(known, machine));
        let mut objections: Vec<Objection> = objections
            .into_iter()
            .map(|clause| (Certainty::Certain, clause))
            .collect();

        suitability.oldest_driver = machine.driver_floor(&floors(known, None));
        for gpu in machine.capabilities() {
            suitability.oldest_driver = suitability
                .oldest_driver
                .max(machine.driver_floor(&floors(known, Some(gpu))));
            match coverage(known, gpu, machine) {
                Ok(Support::Ptx) => suitability.through_ptx.push(Target::from_capability(gpu)),
                Ok(_) => {}
                Err(objection) => objections.push(objection),
            }
        }
        if let Some(cuda) = &known.wheel.cuda {
            if !suitability.through_ptx.is_empty() {
                suitability.oldest_driver =
                    suitability.oldest_driver.max(catalog::driver_for_ptx(cuda));
            }
            if machine.has_driver_below(suitability.oldest_driver, Some(cuda)) {
                let floor = suitability
                    .oldest_driver
                    .map_or("a newer driver".into(), |oldest| {
                        format!("driver {oldest} or newer")
                    });
                objections.push((
                    Certainty::Certain,
                    format!("is built for CUDA {cuda}, and needs {floor} here"),
                ));
            }
        } else if known.wheel.code().is_none_or(|code| !code.is_empty()) {
            objections.push((doubt(known), "is built for a CUDA that is not known".into()));
        }

        if let Some(failure) = known
            .failures
            .iter()
            .find(|failure| failure.applies_to(machine))
        {
            let cause = failure
                .cause
                .map(|cause| format!(" ({cause})"))
                .unwrap_or_default();
            objections.push((
                Certainty::Certain,
                format!("failed in a published run{cause}"),
            ));
        }

        // Of equally sure objections, the first is taken.
        suitability.problem = objections
            .into_iter()
            .rev()
            .max_by_key(|(certainty, _)| *certainty)
            .map(|(certainty, clause)| {
                Problem::new(
                    certainty,
                    &known.package.name,
                    format!("{} {clause}.", known.wheel.label()),
                )
            });
        suitability
    }

    /// Whether no problem is surer than `tolerated`.
    pub fn is_within(&self, tolerated: Option<Certainty>) -> bool {
        self.problem.as_ref().map(|problem| problem.certainty) <= tolerated
    }
}

/// Returns why an installer would pass over the build on this machine.
pub fn why_not_installable(known: &KnownBuild, machine: &Machine) -> Option<String> {
    let wheel = &known.wheel;
    if machine
        .python
        .as_ref()
        .is_some_and(|python| !wheel.pythons.contains(python))
    {
        return Some(format!("is for {}", wheel.pythons.in_words()));
    }
    let needed = wheel.glibc.as_ref()?;
    (machine.glibc()? < *needed).then(|| format!("needs glibc {needed} or newer"))
}

fn floors(known: &KnownBuild, gpu: Option<&Version>) -> Floors {
    match &known.wheel.cuda {
        Some(cuda) => catalog::floors(cuda, known.wheel.cudnn.as_ref(), gpu),
        None => Floors::default(),
    }
}

/// Returns how unsure a fact is that the build's row lacks.
fn doubt(known: &KnownBuild) -> Certainty {
    if known.wheel.is_unread() {
        Certainty::Unread
    } else {
        Certainty::Unknown
    }
}

/// Returns how the build serves a card, or why it does not.
fn coverage(known: &KnownBuild, gpu: &Version, machine: &Machine) -> Result<Support, Objection> {
    let wheel = &known.wheel;
    let card = Target::from_capability(gpu);
    let code = wheel.code();
    let support = code
        .as_ref()
        .and_then(|code| code.coverage(gpu))
        .map(|coverage| coverage.support);
    if support == Some(Support::None) {
        let clause = match wheel.basis {
            Basis::Vendor => format!("is not listed for {card}, only for {}", wheel.sass.names()),
            _ => format!("has no code for {card}, only for {}", wheel.sass.names()),
        };
        return Err((Certainty::Certain, clause));
    }

    let release = wheel.release();
    let own_floor = known.package.oldest_gpu.range(..=&release).next_back();
    if let Some((_, oldest)) = own_floor.filter(|(_, oldest)| gpu < *oldest) {
        return Err((
            Certainty::Certain,
            format!("needs {} or newer", Target::from_capability(oldest)),
        ));
    }
    if let Some(cuda) = &wheel.cuda {
        let kept = machine
            .cudnn
            .as_ref()
            .filter(|_| wheel.cudnn.is_some() && !known.package.self_contained);
        let cudnn = kept.or(wheel.cudnn.as_ref());
        if let Some(oldest) = catalog::floors(cuda, cudnn, Some(gpu))
            .gpu
            .filter(|oldest| gpu < *oldest)
        {
            let with = cudnn
                .map(|cudnn| format!(" and cuDNN {}", cudnn.truncated(2)))
                .unwrap_or_default();
            return Err((
                Certainty::Certain,
                format!(
                    "runs on CUDA {cuda}{with}, and so needs {} or newer",
                    Target::from_capability(oldest)
                ),
            ));
        }
    }

    // PTX alone proves little on a card that its CUDA has never heard of: the libraries and
    // compilers around it fail, as TensorFlow's do on an RTX 5090.
    let knows_card = wheel.cuda.as_ref().is_some_and(|cuda| {
        cuda.precision() > 1 && catalog::floors(cuda, None, Some(gpu)).cuda_knows_gpu
    });
    match support {
        Some(Support::Native) => Ok(Support::Native),
        Some(_) if knows_card => Ok(Support::Ptx),
        Some(_) => Err((
            Certainty::Unknown,
            format!(
                "has no machine code for {card}, and its PTX is from a CUDA that is older than that card"
            ),
        )),
        None if code.is_none() => Err((doubt(known), format!("is not known to cover {card}"))),
        None if wheel.cuda.is_none() || knows_card => Ok(Support::Native),
        None => Err((
            Certainty::Unknown,
            format!("is built for a CUDA that is older than {card}"),
        )),
    }
}

/// Returns why the build does not run on the CUDA or cuDNN that the user must keep.
fn kept_library_objection(known: &KnownBuild, machine: &Machine) -> Option<String> {
    let package = &known.package;
    if let (Some(built), Some(kept)) = (&known.wheel.cuda, machine.effective_cuda()) {
        let oldest = package
            .oldest_cuda
            .iter()
            .filter(|oldest| oldest.major() == built.major())
            .chain([built])
            .min()?;
        let takes_any_minor = package.role == Role::Library || known.is_extension();
        // From CUDA 11 on, a build also runs on the later minors of its major.
        let runs = kept.agrees_with(built)
            || (kept.major() == built.major()
                && built.major() >= 11
                && (takes_any_minor || oldest <= kept));
        if !runs {
            return Some(format!(
                "is built for CUDA {built}, and does not run on {}",
                kept.truncated(2)
            ));
        }
    }
    let (built, kept) = (known.wheel.cudnn.as_ref()?, machine.cudnn.as_ref()?);
    let rule = package.cudnn_rule();
    (!rule.accepts(built, kept)).then(|| format!("needs cuDNN {}, not {kept}", rule.wanted(built)))
}
