//! When `knowngood lookup` finds nothing to install on a machine, this finds the smallest change
//! that would give it an answer, such as another CUDA or a newer driver. It does so by freeing
//! axes: forgetting what is known of the machine's CUDA, driver and so on, and asking again.

use serde::Serialize;

use super::answer::Answer;
use super::installation::InstallCommand;
use super::machine::Machine;
use super::offer::Offer;
use crate::catalog;
use crate::model::Axis;
use crate::results::{AxisSet, axis_title};

/// What can change, from the easiest to the hardest.
const AXES: [Axis; 7] = [
    Axis::CUDNN,
    Axis::Cuda,
    Axis::Python,
    Axis::Framework,
    Axis::Driver,
    Axis::Os,
    Axis::Gpu,
];

/// How many of [`AXES`] only take an install. The others change the machine itself.
const INSTALLABLE_AXES: usize = 4;

/// What must change for a machine to have an answer, and that answer.
#[derive(Debug, Serialize)]
pub struct SuggestedChange {
    pub axes: Vec<Axis>,
    pub summary: String,
    /// The answer's command, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<InstallCommand>,
    pub answer: Answer,
}

impl SuggestedChange {
    /// Frees ever harder sets of axes until `solve` has an answer for the machine without them.
    /// Returns `None` if nothing is known about the wanted packages on any machine. `has_pins` says
    /// whether other releases of them could help.
    pub(super) fn find(
        machine: &Machine,
        has_pins: bool,
        solve: impl Fn(&Machine, &[Axis]) -> Option<Answer>,
    ) -> Option<Self> {
        if machine.uncovered_card().is_some() {
            return None;
        }
        axis_sets(machine, has_pins).find_map(|axes| {
            let answer = solve(&without(machine, &axes), &axes)?;
            Some(Self::new(axes, answer, machine))
        })
    }

    /// Says what must change, after the problems have been named.
    pub fn sentence(&self) -> String {
        if self.axes.contains(&Axis::Gpu) {
            return "No known build covers this GPU. A vendor's container image or a build from source may.".into();
        }
        self.summary.replace("There is one", "There is an answer")
    }

    /// Describes a change that only takes other packages.
    pub(super) fn of_packages(answer: Answer) -> Self {
        Self::new(vec![Axis::Framework], answer, &Machine::default())
    }

    fn new(axes: Vec<Axis>, answer: Answer, machine: &Machine) -> Self {
        let steps: Vec<String> = axes
            .iter()
            .map(|axis| step(*axis, &answer, machine))
            .collect();
        Self {
            summary: format!("There is one with {}.", steps.join(" and ")),
            // A command for some other card would only get pasted on this one.
            install: answer
                .install
                .clone()
                .filter(|_| !axes.contains(&Axis::Gpu)),
            axes,
            answer,
        }
    }
}

/// Returns the best of some ranked offers. If the driver is among the `freed` axes, the best is
/// the one that needs the oldest driver.
pub fn easiest_answer<'a>(
    offers: impl IntoIterator<Item = &'a Offer<'a>>,
    machine: &Machine,
    freed: &[Axis],
    axis_set: &AxisSet,
) -> Option<Answer> {
    let mut offers = offers.into_iter();
    let offer = if freed.contains(&Axis::Driver) {
        offers.min_by_key(|offer| offer.oldest_driver())?
    } else {
        offers.next()?
    };
    Some(Answer::new(offer, machine, axis_set))
}

/// Returns every set of axes that could be freed, the easiest first. Any number of installs is
/// easier than a new driver, which is easier than a new OS or GPU.
fn axis_sets(machine: &Machine, has_pins: bool) -> impl Iterator<Item = Vec<Axis>> + use<> {
    // A set is a bit mask over `AXES`.
    let mut changeable = 0_u32;
    for (index, axis) in AXES.into_iter().enumerate() {
        let can_change = match axis {
            Axis::CUDNN => machine.cudnn.is_some(),
            Axis::Cuda => machine.cuda.is_some(),
            Axis::Python => machine.python.is_some(),
            Axis::Framework => has_pins,
            _ => true,
        };
        if can_change {
            changeable |= 1 << index;
        }
    }

    let mut masks: Vec<u32> = (1..=changeable)
        .filter(|mask| mask & !changeable == 0)
        .collect();
    // The shift leaves the bits of the changes to the machine, which count most. Among equals,
    // fewer axes come first, and then easier ones.
    masks.sort_by_key(|mask| (mask >> INSTALLABLE_AXES, mask.count_ones(), *mask));
    masks.into_iter().map(|mask| {
        let indexes = (0..AXES.len()).filter(|index| mask & (1 << index) != 0);
        indexes.map(|index| AXES[index]).collect()
    })
}

/// Returns the machine with nothing known about these axes. A framework loses only its version and
/// build.
fn without(machine: &Machine, axes: &[Axis]) -> Machine {
    let mut machine = machine.clone();
    for axis in axes {
        match *axis {
            Axis::CUDNN => machine.cudnn = None,
            Axis::Cuda => {
                machine.cuda = None;
                machine.framework_cuda = None;
            }
            Axis::Python => machine.python = None,
            Axis::Framework => {
                for framework in &mut machine.frameworks {
                    framework.version = None;
                    framework.build = None;
                }
            }
            Axis::Driver => {
                machine.driver = None;
                machine.driver_cuda = None;
            }
            Axis::Os => {
                machine.os = None;
                machine.glibc = None;
            }
            Axis::Gpu => {
                machine.gpu = None;
                machine.gpu_arch = None;
                machine.other_gpus.clear();
            }
            // A machine says nothing about these.
            Axis::Component(_) | Axis::Arch | Axis::Stray | Axis::Resolution | Axis::From => {}
        }
    }
    machine
}

/// Names what the answer needs on one axis, such as `driver 525.60.13 or newer`.
fn step(axis: Axis, answer: &Answer, machine: &Machine) -> String {
    let title = axis_title(axis.key());
    let last_branch = machine
        .capabilities()
        .filter_map(catalog::last_branch)
        .min();
    match (axis, answer.axes.get(axis.key()), &answer.oldest_driver) {
        (Axis::Driver, _, Some(oldest)) => match last_branch {
            Some(last) => format!("a driver from {oldest} up to branch {last}"),
            None => format!("driver {oldest} or newer"),
        },
        (Axis::Python, None, _) if let Some(pythons) = answer.pythons => pythons.in_words(),
        (Axis::Os, ..) if machine.wheel_platform().is_windows() => {
            "Linux, or WSL2 on this Windows".into()
        }
        (Axis::Os, None, _) if machine.glibc().is_some() => {
            "a newer glibc, as in a container".into()
        }
        (Axis::Framework, Some(value), _) => value.clone(),
        (Axis::Os, None, _) => "Linux".into(),
        (_, Some(value), _) => format!("{title} {value}"),
        (_, None, _) => format!("another {title}"),
    }
}
