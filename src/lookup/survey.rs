//! Gathers all that a site shows of the catalog of wheels, with a run's results as the evidence.

use std::sync::Arc;

use super::install::{Adviser, PackageCoverage, PreparedAnswers};
use super::solver::Solver;
use crate::model::{CellResult, Error};
use crate::wheels::CatalogFile;

/// What the built-in catalog and the user's additions to it say.
pub struct Survey {
    pub answers: PreparedAnswers,
    pub packages: Vec<PackageCoverage>,
}

impl Survey {
    pub fn new(results: &[CellResult]) -> Result<Self, Error> {
        let solver = Solver::new(results);
        let adviser = Adviser::new(CatalogFile::open(None)?, None, Arc::new(|_| {}), &solver);
        Ok(Self {
            answers: adviser.prepare_answers(),
            packages: adviser.coverage(),
        })
    }
}
