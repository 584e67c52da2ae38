//! Finds what to install for the requirements of a command line.

use std::collections::HashSet;

use super::adviser::{Advice, Adviser, setting};
use super::describe;
use super::known::KnownBuilds;
use super::problem::Problem;
use super::question::Question;
use super::search::Search;
use super::set::{InstallSet, Setting};
use super::want::{Origin, Want};
use crate::lookup::answer::Answer;
use crate::lookup::machine::Machine;
use crate::lookup::request::{Request, package_named};
use crate::model::{Axis, Error, Target};

impl Adviser<'_> {
    /// Gives at most `limit` answers, the best first.
    pub async fn advise(
        &mut self,
        requests: &[Request],
        machine: &Machine,
        limit: usize,
    ) -> Result<Advice, Error> {
        let mut question = Question::new(Vec::new());
        let requirements = requests
            .iter()
            .map(|request| (request.dependency.clone(), Origin::CommandLine));
        question
            .add(
                requirements.collect(),
                machine,
                self.reader.as_ref(),
                &mut self.file.catalog,
            )
            .await?;
        let packages = self.file.catalog.packages();
        for request in requests {
            let package = package_named(&packages, &request.dependency.name);
            for want in &mut question.wants {
                if package.is_some_and(|package| package.name == want.package)
                    && request.build.is_some()
                {
                    want.build.clone_from(&request.build);
                }
            }
        }
        if question.wants.is_empty() && question.problems.is_empty() {
            let name = &requests[0].dependency.name;
            let message = format!(
                "Neither {name} nor what it requires shows a sign of GPU code. `knowngood catalog update {name}` looks through all of its binaries."
            );
            question.problems.push(Problem::unknown(name, message));
        }
        if !question.problems.is_empty() {
            return Ok(Advice {
                problems: question.problems,
                ..Advice::default()
            });
        }

        self.read_missing(&question.wants, machine, None).await?;
        Ok(self.advise_from(&self.known(), &question, machine, limit))
    }

    /// Returns the answer that differs least from these requests, if one needs no change to the
    /// machine. Requests for packages outside the catalog are left out.
    pub fn nearest(&self, requests: &[Request], machine: &Machine) -> Option<Answer> {
        let packages = self.file.catalog.packages();
        let wants = Vec::from_iter(requests.iter().filter_map(|request| {
            let package = package_named(&packages, &request.dependency.name)?;
            let want = Want::new(package, &request.dependency, Origin::CommandLine);
            Some(Want {
                build: request.build.clone(),
                ..want
            })
        }));
        if wants.is_empty() {
            return None;
        }
        let advice = self.advise_from(&self.known(), &Question::new(wants), machine, 1);
        let change = advice
            .change
            .filter(|change| change.axes == [Axis::Framework]);
        advice
            .answers
            .into_iter()
            .next()
            .or(change.map(|change| change.answer))
    }

    /// Answers from the builds that are known already.
    pub(super) fn advise_from(
        &self,
        known: &KnownBuilds,
        question: &Question,
        machine: &Machine,
        limit: usize,
    ) -> Advice {
        let answers = self.answers_from(known, question, machine, limit);
        if !answers.is_empty() {
            return Advice {
                answers,
                ..Advice::default()
            };
        }
        Advice {
            answers,
            problems: self.why_none(&question.wants, setting(known, machine)),
            change: self.smallest_change(question, machine, known),
        }
    }

    /// Returns the best sets as answers, without reading anything from an index.
    pub fn answers(&self, question: &Question, machine: &Machine, limit: usize) -> Vec<Answer> {
        self.answers_from(&self.known(), question, machine, limit)
    }

    fn answers_from(
        &self,
        known: &KnownBuilds,
        question: &Question,
        machine: &Machine,
        limit: usize,
    ) -> Vec<Answer> {
        if machine.obstacle().is_some() {
            return Vec::new();
        }
        let setting = setting(known, machine);
        let search = Search::new(setting, None);

        // A vendor's index also has the default index's build, and an older patch is no alternative.
        let mut seen = HashSet::new();
        let mut sets = search.all(&question.wants).filter(|set| {
            let first = set.parts[0].known;
            let series = first.package.series(&first.wheel.release());
            !set.pythons().shared_with(question.pythons).is_empty()
                && seen.insert((series.to_string(), first.wheel.build.clone()))
        });
        let mut best = Vec::from_iter(sets.by_ref().take(limit));
        // One answer should need no other index than the default, if any can.
        let is_plain = |set: &InstallSet| {
            set.parts
                .iter()
                .all(|part| part.known.wheel.index.is_none())
        };
        if best.len() > 1
            && !best.iter().any(is_plain)
            && let Some(plain) = sets.find(is_plain)
        {
            best.pop();
            best.push(plain);
        }

        let mut answers = Vec::from_iter(
            best.iter()
                .map(|set| describe::answer(set, question, setting, self.runs)),
        );
        if let Some(first) = answers.first_mut() {
            first.pitfall = pitfall(&question.wants, setting);
            let sentences = [why_best(&best[0], machine)]
                .into_iter()
                .chain(first.pitfall.clone());
            first.why = Some(Vec::from_iter(sentences).join(" "));
        }
        answers
    }
}

/// Says why a set is the best.
fn why_best(best: &InstallSet, machine: &Machine) -> String {
    let mut merits = Vec::new();
    let cards = Vec::from_iter(
        machine
            .capabilities()
            .map(|gpu| Target::from_capability(gpu).to_string()),
    );
    if !cards.is_empty() {
        merits.push(format!("cover {}", cards.join(" and ")));
    }
    merits.extend(
        machine
            .driver
            .as_ref()
            .map(|driver| format!("run on driver {driver}")),
    );
    if best.parts.len() > 1 {
        merits.push("go together".into());
    }
    if merits.is_empty() {
        merits.push("suit this machine".into());
    }
    let subject = if best.parts.len() > 1 {
        "These are the newest builds that are"
    } else {
        "It is the newest build that is"
    };
    let last = merits.pop().unwrap_or_default();
    if merits.is_empty() {
        format!("{subject} known to {last}.")
    } else {
        format!("{subject} known to {} and {last}.", merits.join(", "))
    }
}

/// Says what would go wrong if an installer chose the builds.
fn pitfall(wants: &[Want], setting: Setting) -> Option<String> {
    // An installer left to itself is given the extras too, or it would lose by default.
    let mut plain_wants = wants.to_vec();
    for want in &mut plain_wants {
        let extras = setting
            .known
            .of(&want.package)
            .first()
            .map(|known| known.package.extras.clone());
        want.extras.extend(extras.unwrap_or_default());
    }
    let plain = Search::as_installed(setting, &[]).best(&plain_wants);
    let problem = plain?.problems.into_iter().next()?;
    Some(format!(
        "Left to itself, an installer would go wrong: {}",
        problem.message
    ))
}
