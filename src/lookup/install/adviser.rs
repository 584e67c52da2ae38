//! Defines the adviser, whose work the other files of this folder share, and what it returns.

use super::failures;
use super::known::KnownBuilds;
use super::problem::Problem;
use super::set::Setting;
use crate::lookup::answer::Answer;
use crate::lookup::candidates::Candidate;
use crate::lookup::change::SuggestedChange;
use crate::lookup::machine::Machine;
use crate::lookup::solver::Solver;
use crate::model::{CellResult, Observer};
use crate::wheels::{CatalogFile, IndexReader};

/// Answers questions from the catalog of wheels.
pub struct Adviser<'a> {
    pub(super) file: CatalogFile,
    /// `None` if the network must not be used.
    pub(super) reader: Option<IndexReader>,
    pub(super) observer: Observer,
    /// The combinations that have passed somewhere.
    pub(super) runs: &'a [Candidate<'a>],
    /// The runs in which a release failed as it is installed.
    pub(super) failures: Vec<&'a CellResult>,
}

impl<'a> Adviser<'a> {
    /// The results of `solver` are the evidence for and against the catalog's builds.
    pub fn new(
        file: CatalogFile,
        reader: Option<IndexReader>,
        observer: Observer,
        solver: &'a Solver,
    ) -> Self {
        Self {
            file,
            reader,
            observer,
            runs: &solver.candidates,
            failures: failures::as_installed(solver.results),
        }
    }

    pub(super) fn known(&self) -> KnownBuilds<'_> {
        KnownBuilds::new(&self.file.catalog, &self.failures)
    }
}

/// The answers to a question, or why there are none.
#[derive(Default)]
pub struct Advice {
    pub answers: Vec<Answer>,
    pub problems: Vec<Problem>,
    pub change: Option<SuggestedChange>,
}

/// Returns the setting for a set that is chosen freely.
pub(super) fn setting<'a>(known: &'a KnownBuilds<'a>, machine: &'a Machine) -> Setting<'a> {
    Setting {
        known,
        machine,
        is_as_installed: false,
        is_locked: false,
    }
}
