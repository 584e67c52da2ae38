//! Checks a project before it is installed: works out which builds its files would install on a
//! machine, and names the requirement behind each one that does not suit it.

use super::adviser::{Advice, Adviser, setting};
use super::describe;
use super::known::KnownBuilds;
use super::problem::{Certainty, Problem};
use super::question::Question;
use super::search::Search;
use super::set::{InstallSet, Setting};
use super::want::{Origin, Want};
use crate::catalog::Role;
use crate::lookup::answer::Answer;
use crate::lookup::change::SuggestedChange;
use crate::lookup::machine::Machine;
use crate::model::{Error, Version};
use crate::requirements::{Dependency, PYTHON, Project, machine_marker};
use crate::util::text;

/// The minors of Python 3 for which a project is checked if the machine's Python is not known.
const PYTHON_MINORS: std::ops::RangeInclusive<u32> = 8..=15;

/// What a project installs under one Python.
struct Outcome {
    machine: Machine,
    /// The answer, or why there is none.
    answer: Result<Answer, Vec<Problem>>,
    /// Whether every GPU package has a wheel for that Python.
    has_wheels: bool,
}

impl Adviser<'_> {
    /// Checks a project with the given extras or dependency groups. If it suits the machine, the
    /// one answer is what it installs.
    pub async fn check(
        &mut self,
        project: &Project,
        groups: &[String],
        machine: &Machine,
    ) -> Result<Advice, Error> {
        check_group_names(project, groups)?;
        let groups = &project.with_implied_groups(groups);
        if let Some(problem) = outside_of_project(project, machine) {
            return Ok(Advice {
                problems: vec![problem],
                ..Advice::default()
            });
        }

        let mut outcomes = Vec::new();
        let alike_machines = machines_by_pins(project, groups, machine, &self.known());
        for machines in alike_machines {
            let question = Box::pin(self.question_of(project, groups, &machines)).await?;
            Box::pin(self.read_missing(&question.wants, &machines[0], Some(&project.indexes)))
                .await?;
            let known = self.known();
            let mut alike = Vec::from_iter(
                machines
                    .into_iter()
                    .map(|machine| self.judge(project, groups, &question, machine, &known)),
            );
            // `>=3.9` also allows Pythons that are newer than any pin, and nobody can use those.
            if alike.iter().any(|outcome| outcome.has_wheels) {
                alike.retain(|outcome| outcome.has_wheels);
            }
            outcomes.extend(alike.into_iter().map(|outcome| (outcome, question.clone())));
        }

        let depends_on_python = outcomes
            .iter()
            .any(|(outcome, _)| outcome.answer.is_ok() || !outcome.has_wheels);
        let worst = outcomes
            .into_iter()
            .min_by_key(|(outcome, _)| outcome.answer.is_ok());
        let (outcome, question) = worst.expect("there is at least one machine");
        let mut problems = match outcome.answer {
            Ok(answer) => {
                return Ok(Advice {
                    answers: vec![answer],
                    ..Advice::default()
                });
            }
            Err(problems) => problems,
        };
        let mut machine = machine;
        if let (None, Some(python), true) =
            (&machine.python, &outcome.machine.python, depends_on_python)
        {
            for problem in &mut problems {
                problem.message += &format!(" That is under Python {python}.");
            }
            machine = &outcome.machine;
        }
        let change = self.cure(&question, machine, &self.known());
        Ok(Advice {
            answers: Vec::new(),
            problems,
            change,
        })
    }

    fn judge(
        &self,
        project: &Project,
        groups: &[String],
        question: &Question,
        machine: Machine,
        known: &KnownBuilds,
    ) -> Outcome {
        let setting = Setting {
            is_as_installed: true,
            is_locked: project.is_locked,
            ..setting(known, &machine)
        };
        let search = Search::as_installed(setting, &project.indexes);
        let mut problems = question.problems.clone();
        problems.extend(
            machine
                .obstacle()
                .map(|obstacle| Problem::certain("", obstacle)),
        );

        let mut wants = question.wants.clone();
        wants.retain_mut(|want| {
            if want.is_constraint || !search.builds_for(want, &question.wants).is_empty() {
                return true;
            }
            // NVIDIA's tables judge a framework's libraries, so an unlisted one is no problem.
            want.is_constraint = !is_application(want, known);
            if !want.is_constraint {
                let index = search
                    .deciding_index(&want.package, &question.wants)
                    .map(str::to_owned);
                problems.push(self.unmet(
                    &Want {
                        index,
                        ..want.clone()
                    },
                    &question.wants,
                    setting,
                ));
            }
            want.is_constraint
        });
        let set = search.best(&wants).filter(|set| !set.parts.is_empty());
        match &set {
            Some(set) => problems.extend(problems_of(set, question)),
            None if problems.is_empty() => problems.push(nothing_to_check(project, groups, &wants)),
            None => {}
        }
        for problem in &mut problems {
            blame(problem, &question.wants, set.as_ref());
        }
        problems.dedup();

        let has_wheels = set
            .as_ref()
            .zip(machine.python.as_ref())
            .is_none_or(|(set, python)| set.pythons().contains(python));
        let answer = match set {
            Some(set) if problems.is_empty() => {
                Ok(describe::answer(&set, question, setting, self.runs))
            }
            _ => Err(problems),
        };
        Outcome {
            machine: machine.clone(),
            answer,
            has_wheels,
        }
    }

    /// Collects what a project requires on machines that differ only in their Python.
    async fn question_of(
        &mut self,
        project: &Project,
        groups: &[String],
        machines: &[Machine],
    ) -> Result<Question, Error> {
        let machine = &machines[0];
        // The newest of several Pythons often lacks wheels, which would hide what a package requires.
        let any_python = Machine {
            python: machine.python.clone().filter(|_| machines.len() == 1),
            ..machine.clone()
        };
        let from_file =
            |dependency: &Dependency| (dependency.clone(), Origin::File(dependency.place.clone()));
        let mut question = Question::new(Vec::new());
        let requirements = applying(&project.dependencies, groups, machine)
            .map(from_file)
            .collect();
        // A lock names everything already.
        let reader = self.reader.as_ref().filter(|_| !project.is_locked);
        question
            .add(requirements, &any_python, reader, &mut self.file.catalog)
            .await?;

        question.unchecked.extend(project.unnamed.iter().cloned());

        let mut limits = Question::new(Vec::new());
        let constraints = applying(&project.constraints, groups, machine)
            .map(from_file)
            .collect();
        limits
            .add(constraints, machine, None, &mut self.file.catalog)
            .await?;
        question.problems.extend(limits.problems);
        question
            .wants
            .extend(limits.wants.into_iter().map(|want| Want {
                is_constraint: true,
                ..want
            }));
        Ok(question)
    }

    /// Finds the least that must change for the project to suit the machine.
    fn cure(
        &self,
        question: &Question,
        machine: &Machine,
        known: &KnownBuilds,
    ) -> Option<SuggestedChange> {
        let mut question = Question {
            unchecked: Vec::new(),
            ..question.clone()
        };
        // The libraries follow from the frameworks.
        if question
            .wants
            .iter()
            .any(|want| is_application(want, known) && !want.is_constraint)
        {
            question.wants.retain(|want| is_application(want, known));
        }
        if question.wants.iter().all(|want| want.is_constraint) {
            return None;
        }
        let same_releases = Question {
            wants: question.wants.iter().map(Want::for_any_build).collect(),
            ..question.clone()
        };
        match self.answers(&same_releases, machine, 1).pop() {
            Some(answer) => Some(SuggestedChange::of_packages(answer)),
            None => self.smallest_change(&question, machine, known),
        }
    }
}

/// Returns the entries of a list that are installed on the machine.
fn applying<'a>(
    list: &'a [Dependency],
    groups: &'a [String],
    machine: &Machine,
) -> impl Iterator<Item = &'a Dependency> + use<'a> {
    let marker = machine_marker(machine.wheel_platform(), machine.precise_python());
    list.iter().filter(move |dependency| {
        let is_chosen = dependency
            .group
            .as_ref()
            .is_none_or(|group| groups.contains(group));
        dependency.name != PYTHON && is_chosen && dependency.applies_on(&marker, groups)
    })
}

fn is_application(want: &Want, known: &KnownBuilds) -> bool {
    known
        .of(&want.package)
        .first()
        .is_some_and(|build| build.package.role == Role::Application)
}

fn group_names(project: &Project) -> Vec<&str> {
    project.groups.keys().map(String::as_str).collect()
}

fn check_group_names(project: &Project, groups: &[String]) -> Result<(), Error> {
    let names = group_names(project);
    match groups.iter().find(|group| !names.contains(&group.as_str())) {
        Some(group) => Err(Error::Input(format!(
            "--extra: the project has no `{group}`; {}",
            text::suggestion(group, &names)
        ))),
        None => Ok(()),
    }
}

/// Says why the project is not meant for the machine at all, if it is not.
fn outside_of_project(project: &Project, machine: &Machine) -> Option<Problem> {
    let platform = machine.wheel_platform();
    let marker = machine_marker(platform, None);
    let message = match machine.precise_python() {
        _ if !project.environments.is_empty()
            && project
                .environments
                .iter()
                .all(|environment| environment.is_disjoint(&marker)) =>
        {
            format!("The lock is not for {platform}.")
        }
        Some(python) if !project.allows_python(&python.truncated(2)) => {
            format!("The project does not allow Python {python}.")
        }
        _ => return None,
    };
    Some(Problem::certain("", message))
}

/// Returns the machine with each Python that the project allows, newest first, and grouped by the
/// GPU packages that are required there. If Python makes no difference, it is left open.
fn machines_by_pins(
    project: &Project,
    groups: &[String],
    machine: &Machine,
    known: &KnownBuilds,
) -> Vec<Vec<Machine>> {
    let mut alike: Vec<(Vec<_>, Vec<Machine>)> = Vec::new();
    let pythons = PYTHON_MINORS.rev().map(|minor| Version::new(&[3, minor]));
    for python in pythons.filter(|python| project.allows_python(python)) {
        let with_python = Machine {
            python: Some(python),
            ..machine.clone()
        };
        let lists = [&project.dependencies, &project.constraints].into_iter();
        let chosen = lists
            .flat_map(|list| applying(list, groups, &with_python))
            .filter(|dependency| known.package_of(&dependency.name).is_some());
        let pins = Vec::from_iter(
            chosen.map(|dependency| (&dependency.name, &dependency.versions, &dependency.index)),
        );
        match alike.iter_mut().find(|(other, _)| *other == pins) {
            Some((_, machines)) => machines.push(with_python),
            None => alike.push((pins, vec![with_python])),
        }
    }
    if alike.len() > 1 {
        alike.retain(|(pins, _)| !pins.is_empty());
    }
    let is_open = matches!(&alike[..], [(_, machines)] if machines.len() == PYTHON_MINORS.count());
    if machine.python.is_some() || alike.is_empty() || is_open {
        return vec![vec![machine.clone()]];
    }
    alike.into_iter().map(|(_, machines)| machines).collect()
}

/// Returns the problems of a set that an installer picked.
fn problems_of(set: &InstallSet, question: &Question) -> Vec<Problem> {
    let wants = &question.wants;
    let mut problems = set.problems.clone();
    let has_application = set
        .parts
        .iter()
        .any(|part| part.known.package.role == Role::Application);
    let is_application_at_fault = set.parts.iter().any(|part| {
        part.known.package.role == Role::Application
            && !part.suitability.is_within(Some(Certainty::Unknown))
    });
    for part in &set.parts {
        let package = &part.known.package;
        // A lock pins these because a framework pulls them in, and they change with it.
        let is_excused = is_application_at_fault
            || package.only_if_named
            || part.suitability.is_within(Some(Certainty::Unread));
        if package.role == Role::Library && has_application && is_excused {
            problems.retain(|problem| problem.package != package.name);
        }
        let mut own = wants.iter().filter(|want| want.concerns(part.known));
        if package.front.is_some()
            && !own.any(|want| want.project.is_some() || want.cuda_major.is_some())
        {
            problems.retain(|problem| problem.package != package.name);
            let message = format!(
                "{} is installed without an extra for CUDA, and so uses no GPU.",
                package.name
            );
            problems.push(Problem::certain(&package.name, message));
        }
    }
    for (project, rival) in question.overwritten(set) {
        let part = set
            .parts
            .iter()
            .find(|part| part.known.wheel.project == project);
        let message = format!(
            "{rival} is installed too, and may overwrite {project} with files that use no GPU."
        );
        problems.push(Problem::unknown(
            part.map_or(project, |part| &part.known.package.name),
            message,
        ));
    }
    problems
}

fn nothing_to_check(project: &Project, groups: &[String], wants: &[Want]) -> Problem {
    if wants.iter().any(|want| !want.is_constraint) {
        return Problem::unknown(
            "",
            "No known builds meet these requirements together.".into(),
        );
    }
    let mut message = "The project installs no package that is known to have GPU code.".to_owned();
    let mut unused = group_names(project);
    unused.retain(|name| !groups.iter().any(|group| group == name));
    if !unused.is_empty() {
        message += &format!(" --extra adds one of: {}.", unused.join(", "));
    }
    Problem::unknown("", message)
}

/// Notes the requirement in the project's files that a problem goes back to.
fn blame(problem: &mut Problem, wants: &[Want], set: Option<&InstallSet>) {
    let in_file = |package: &str| {
        let own = wants
            .iter()
            .filter(|want| want.package == package && matches!(want.origin, Origin::File(_)));
        own.min_by_key(|want| !want.is_narrow())
    };
    // A package that no file names was pulled in by one that a file does.
    let mut parts = set
        .into_iter()
        .flat_map(|set| &set.parts)
        .map(|part| part.known);
    let culprit = in_file(&problem.package)
        .or_else(|| wants.iter().find(|want| want.package == problem.package))
        .or_else(|| {
            in_file(
                &parts
                    .find(|known| {
                        known
                            .required_pins()
                            .any(|pin| pin.project == problem.package)
                    })?
                    .package
                    .name,
            )
        });
    if let Some(want) = culprit {
        problem.requirement = Some(want.requirement());
        problem.place = match &want.origin {
            Origin::File(place) => Some(place.clone()),
            Origin::Package(by) => Some(format!("required by {by}")),
            Origin::CommandLine => None,
        };
    }
}
