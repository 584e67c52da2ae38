//! Says why nothing suits a machine, and finds the least that must change.

use super::adviser::{Adviser, setting};
use super::describe;
use super::known::KnownBuilds;
use super::problem::{Certainty, Problem};
use super::question::Question;
use super::search::Search;
use super::set::Setting;
use super::suitability::why_not_installable;
use super::want::{Origin, Want};
use crate::catalog;
use crate::lookup::change::SuggestedChange;
use crate::lookup::machine::Machine;
use crate::model::Axis;
use crate::requirements::IndexKind;

impl Adviser<'_> {
    /// Says why no set suits the machine.
    pub(super) fn why_none(&self, wants: &[Want], setting: Setting) -> Vec<Problem> {
        if let Some(obstacle) = setting.machine.obstacle() {
            return vec![Problem::certain(&wants[0].package, obstacle)];
        }
        let doubtful = Search::new(setting, Some(Certainty::Unknown));
        if let Some(set) = doubtful.best(wants) {
            return set.problems;
        }

        let any = Search::new(setting, Some(Certainty::Certain));
        let mut problems = Vec::new();
        for want in wants
            .iter()
            .filter(|want| doubtful.builds_for(want, wants).is_empty())
        {
            // The newest build with CUDA for this Python comes nearest.
            let builds = any.builds_for(want, wants);
            let nearest = builds.iter().min_by_key(|part| {
                (
                    part.known.wheel.is_cpu_only(),
                    why_not_installable(part.known, setting.machine).is_some(),
                )
            });
            let problem = match nearest.and_then(|part| part.suitability.problem.clone()) {
                Some(problem) if builds.len() > 1 => Problem {
                    message: format!(
                        "No known build of {} suits this machine. {}",
                        want.requirement(),
                        problem.message
                    ),
                    ..problem
                },
                Some(problem) => problem,
                None => self.unmet(want, wants, setting),
            };
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        if problems.is_empty() {
            let nearest = doubtful.without_agreement().best(wants);
            problems = nearest.map(|set| set.problems).unwrap_or_default();
        }
        if problems.is_empty() {
            // The named packages suit the machine, so the fault lies with what they require.
            problems = any
                .without_agreement()
                .best(wants)
                .map(|set| set.problems)
                .unwrap_or_default();
        }
        problems
    }

    /// Says why no row of the catalog meets a want.
    pub(super) fn unmet(&self, want: &Want, wants: &[Want], setting: Setting) -> Problem {
        let requirement = want.requirement();
        let kinds = [want.named_build(), want.index.clone()];
        if kinds
            .iter()
            .flatten()
            .any(|name| IndexKind::of(name) == IndexKind::WithoutCuda)
        {
            return Problem::certain(
                &want.package,
                format!("{requirement} is a build without CUDA."),
            );
        }

        let platform = setting.machine.wheel_platform();
        let builds = setting.known.of(&want.package);
        let meeting = Vec::from_iter(builds.iter().filter(|known| want.is_met_by(known)));
        let mut rivals = wants.iter().filter(|other| {
            other.package == want.package && !meeting.iter().any(|known| other.is_met_by(known))
        });
        if let (false, Some(rival)) = (meeting.is_empty(), rivals.next()) {
            let message = format!(
                "No known release is both {} and {}.",
                with_origin(want),
                with_origin(rival)
            );
            return Problem::certain(&want.package, message);
        }
        let mut message = match (&want.index, meeting.is_empty()) {
            (Some(_), false) => {
                format!("The catalog does not know what the project's index has for {requirement}.")
            }
            (None, false) if meeting.iter().any(|known| known.wheel.platform == platform) => {
                format!("{requirement} is not known to be on the indexes that are named.")
            }
            (None, false) => format!("No build of {requirement} for {platform} is known."),
            (_, true) => format!("The catalog does not have {}.", with_origin(want)),
        };
        if meeting.is_empty() && self.reader.is_none() {
            message += " Without --offline, the index is asked for it.";
        }
        Problem::unknown(&want.package, message)
    }

    /// Finds the least that must change for there to be an answer.
    pub(super) fn smallest_change(
        &self,
        question: &Question,
        machine: &Machine,
        known: &KnownBuilds,
    ) -> Option<SuggestedChange> {
        let is_own = |want: &Want| !matches!(want.origin, Origin::Package(_));
        let can_free = question
            .wants
            .iter()
            .any(|want| is_own(want) && (want.is_narrow() || want.index.is_some()));
        SuggestedChange::find(machine, can_free, |machine, freed| {
            if machine.obstacle().is_some() {
                return None;
            }
            let setting = setting(known, machine);
            let search = Search::new(setting, None);
            let mut choices = vec![question.wants.clone()];
            if freed.contains(&Axis::Framework) {
                choices = loosened(&question.wants, known);
            }
            choices.into_iter().find_map(|wants| {
                let set = if freed.contains(&Axis::Driver)
                    && machine
                        .capabilities()
                        .all(|gpu| catalog::last_branch(gpu).is_none())
                {
                    search.with_oldest_driver(&wants)?
                } else {
                    search.all(&wants).next()?
                };
                let question = Question {
                    wants: wants.clone(),
                    ..question.clone()
                };
                Some(describe::answer(&set, &question, setting, self.runs))
            })
        })
    }
}

fn with_origin(want: &Want) -> String {
    match &want.origin {
        Origin::Package(by) => format!("{} (which {by} requires)", want.requirement()),
        Origin::CommandLine | Origin::File(_) => want.requirement(),
    }
}

/// Returns ever looser versions of the user's own wants: other builds of the same releases, other
/// patches, and then another release of one package, of all but the frameworks, of one with its
/// extensions, and of all.
fn loosened(wants: &[Want], known: &KnownBuilds) -> Vec<Vec<Want>> {
    let with = |loosen: &dyn Fn(&Want) -> Want| {
        Vec::from_iter(wants.iter().map(|want| match want.origin {
            Origin::Package(_) => want.clone(),
            Origin::CommandLine | Origin::File(_) => loosen(want),
        }))
    };
    let freeing = |is_freed: &dyn Fn(&Want) -> bool| {
        with(&|want| {
            if is_freed(want) {
                want.for_any_release()
            } else {
                want.for_any_build()
            }
        })
    };

    let mut choices = vec![with(&Want::for_any_build), with(&Want::for_any_patch)];
    let narrow = Vec::from_iter(wants.iter().rev().filter(|want| want.is_narrow()));
    for freed in &narrow {
        choices.push(freeing(&|want| want.package == freed.package));
    }
    let is_framework = |want: &Want| {
        known
            .of(&want.package)
            .first()
            .is_some_and(|build| build.package.framework().is_some())
    };
    choices.push(freeing(&|want| !is_framework(want)));
    for freed in &narrow {
        let extends_it = |want: &Want| {
            known.of(&want.package).first().is_some_and(|build| {
                build
                    .required_pins()
                    .any(|pin| pin.project == freed.package)
            })
        };
        choices.push(freeing(&|want| {
            want.package == freed.package || extends_it(want)
        }));
    }
    choices.push(with(&Want::for_any_release));
    choices
}
