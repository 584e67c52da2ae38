//! Implements `knowngood lookup`: says what to install on one machine, or what to change if there is
//! nothing. It decides whether the catalog of wheels or stored runs answer a question.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::answer::Answer;
use super::change::{SuggestedChange, easiest_answer};
use super::fit::Covers;
use super::install::{Advice, Adviser, Origin, Problem, Question, Want};
use super::machine::Machine;
use super::recipe::{RecipeFormat, recipe};
use super::request::Request;
use super::shipped::read_or_shipped;
use super::solver::{DEFAULT_ANSWERS, Solver};
use crate::catalog;
use crate::model::{Axis, CellResult, Error, Observer};
use crate::requirements::{self, Dependency, Index, IndexKind};
use crate::results::AxisSet;
use crate::util::text;
use crate::wheels::{CatalogFile, IndexReader};

/// A question for `lookup`.
pub struct Query {
    pub machine: Machine,
    pub subject: Subject,
    /// The runs whose results alone are to answer. If there are none, the catalog and the shipped
    /// results do.
    pub runs: Vec<OsString>,
    pub lists_all: bool,
    pub is_offline: bool,
    pub observer: Observer,
}

/// What a question is about.
pub enum Subject {
    /// What to install for these requirements, or for any framework if there are none.
    Packages(Vec<Request>),
    /// Whether a project suits the machine, with these of its extras and dependency groups.
    Project {
        files: Vec<PathBuf>,
        groups: Vec<String>,
    },
}

/// The outcome of a query. It serializes to the command's JSON output.
#[derive(Serialize)]
pub struct Reply {
    pub machine: Machine,
    /// The best come first.
    pub answers: Vec<Answer>,
    /// Beside answers from the catalog: the combinations with the same frameworks that passed in a run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Answer>,
    /// Why there is no answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// What to change, if there is no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<SuggestedChange>,
    /// Whether the answers are combinations to choose from, with no one command to recommend.
    #[serde(skip)]
    pub is_listing: bool,
    /// Says which keys of an answer are built-in axes and which are user-defined vars.
    #[serde(skip)]
    pub axes: AxisSet,
    /// The cell id and format to pass to `export`, for the best answer that can be exported.
    #[serde(skip)]
    pub exportable: Option<(String, RecipeFormat)>,
}

impl Reply {
    /// Whether some answer is known to suit the machine.
    pub fn has_recommendation(&self) -> bool {
        self.answers
            .iter()
            .any(|answer| answer.covers_gpu != Some(Covers::Unknown))
    }
}

impl Query {
    pub async fn answer(self) -> Result<Reply, Error> {
        let results = read_or_shipped(&self.runs).await?;
        let solver = Solver::new(&results);
        let mut is_listing = false;
        let mut runs = Vec::new();
        let advice = match &self.subject {
            Subject::Project { files, groups } => {
                let project = requirements::read_project(files)
                    .map_err(|error| Error::Input(error.to_string()))?;
                if project.is_for_conda {
                    return Err(Error::Input(
                        "-r: conda's packages are not covered; name a requirements file, pyproject.toml, uv.lock or pylock.toml".into(),
                    ));
                }
                let mut adviser = self.adviser(&solver, &project.indexes)?;
                Box::pin(adviser.check(&project, groups, &self.machine)).await?
            }
            Subject::Packages(requests) if self.is_for_catalog(requests) => {
                if self.machine.obstacle().is_none()
                    && requests.iter().all(Request::is_release_or_any)
                {
                    runs =
                        solver.answers(&solver.offers(&self.machine), &self.machine, self.limit());
                    runs.retain(|run| run.covers_gpu != Some(Covers::Unknown));
                }
                let mut adviser = self.adviser(&solver, &[])?;
                Box::pin(adviser.advise(requests, &self.machine, self.limit())).await?
            }
            Subject::Packages(requests) => {
                is_listing = true;
                check_framework_names(requests, &self.machine, &results)?;
                self.list(&solver)?
            }
        };

        // `export` installs the packages of one cell (one tested combination), and no cell has
        // several frameworks.
        let mut exportable = None;
        if self.machine.frameworks.len() < 2 {
            let suggested = advice.change.as_ref().map(|change| &change.answer);
            let listed = advice
                .answers
                .iter()
                .chain(suggested)
                .filter(|_| is_listing);
            exportable = listed
                .chain(&runs)
                .find_map(|answer| export_arguments(answer, &results));
        }
        Ok(Reply {
            machine: self.machine,
            answers: advice.answers,
            runs,
            problems: advice.problems,
            change: advice.change,
            is_listing,
            axes: solver.axes,
            exportable,
        })
    }

    fn limit(&self) -> usize {
        if self.lists_all {
            usize::MAX
        } else {
            DEFAULT_ANSWERS
        }
    }

    /// Whether the catalog is to answer. Only runs know of a framework such as `paddle-inference`,
    /// which is a way of using another.
    fn is_for_catalog(&self, requests: &[Request]) -> bool {
        let is_variant = |request: &Request| {
            catalog::framework(&request.dependency.name)
                .is_some_and(|framework| framework.like.is_some())
        };
        self.runs.is_empty() && !requests.is_empty() && !requests.iter().any(is_variant)
    }

    fn adviser<'a>(&self, solver: &'a Solver, indexes: &[Index]) -> Result<Adviser<'a>, Error> {
        // The names of a project that has an index of its own must not be sent to another.
        let has_own_index = indexes
            .iter()
            .any(|index| index.is_first && IndexKind::of(&index.url) == IndexKind::Ordinary);
        let is_online = !self.is_offline && !has_own_index;
        let reader = is_online.then(|| IndexReader::new(None, Arc::clone(&self.observer)));
        Ok(Adviser::new(
            CatalogFile::open(None)?,
            reader,
            Arc::clone(&self.observer),
            solver,
        ))
    }

    /// Lists the combinations that passed in runs. If the user named neither runs nor a framework,
    /// the catalog's best builds of each framework follow.
    fn list(&self, solver: &Solver) -> Result<Advice, Error> {
        let machine = &self.machine;
        let mut advice = Advice::default();
        if let Some(obstacle) = machine.obstacle() {
            advice.problems.push(Problem::certain("", obstacle));
        } else {
            advice.answers = solver.answers(&solver.offers(machine), machine, self.limit());
        }
        if self.runs.is_empty() && machine.frameworks.is_empty() {
            let adviser = self.adviser(solver, &[])?;
            for package in catalog::packages()
                .iter()
                .filter(|package| package.framework().is_some())
            {
                let question = Question::new(vec![Want::new(
                    package,
                    &Dependency::default(),
                    Origin::CommandLine,
                )]);
                let is_of_package = |answer: &&Answer| {
                    answer
                        .axes
                        .get(Axis::Framework.key())
                        .is_some_and(|value| value.split(' ').next() == Some(&package.name))
                };
                let room = self
                    .limit()
                    .saturating_sub(advice.answers.iter().filter(is_of_package).count());
                advice
                    .answers
                    .extend(adviser.answers(&question, machine, room));
            }
            advice.answers.sort_by_key(|answer| answer.covers_gpu);
        }
        if advice.answers.is_empty() {
            // Try again with some axes left open, such as the driver, until there is an answer.
            advice.change = SuggestedChange::find(
                machine,
                !machine.frameworks.is_empty(),
                |relaxed, open_axes| {
                    easiest_answer(&solver.offers(relaxed), relaxed, open_axes, &solver.axes)
                },
            );
        }
        Ok(advice)
    }
}

/// Refuses a framework that neither the catalog nor the results know, which is most likely a typo.
/// Also refuses a range of versions, which runs are not chosen by.
fn check_framework_names(
    requests: &[Request],
    machine: &Machine,
    results: &[CellResult],
) -> Result<(), Error> {
    if let Some(request) = requests.iter().find(|request| !request.is_release_or_any()) {
        let Dependency { name, versions, .. } = &request.dependency;
        return Err(Error::Input(format!(
            "`{name}{versions}`: runs are chosen by one release or series; write one such as '{name} 2.9'"
        )));
    }

    let mut known = BTreeSet::new();
    known.extend(catalog::frameworks().iter().map(|spec| spec.name.as_str()));
    for result in results {
        if let Some(label) = result.resolved.get(Axis::Framework.key()) {
            // A label is the name and the version, such as `torch 2.5.1`.
            known.extend(label.split(' ').next());
        }
    }

    for framework in &machine.frameworks {
        let name = framework.name.as_str();
        if !known.contains(name) {
            let suggestion = text::suggestion(name, &Vec::from_iter(known));
            return Err(Error::Input(format!(
                "--framework: nothing is known of `{name}`; {suggestion}"
            )));
        }
    }
    Ok(())
}

/// Returns the id of the answer's cell and the first format in which that cell can be exported.
fn export_arguments(answer: &Answer, results: &[CellResult]) -> Option<(String, RecipeFormat)> {
    let tested = answer.tested.first()?;
    let result = results
        .iter()
        .find(|result| result.id == tested.id && result.time == tested.time)?;
    let format = [RecipeFormat::Pip, RecipeFormat::Conda]
        .into_iter()
        .find(|format| recipe(result, *format).is_ok())?;
    Some((result.id.clone(), format))
}
