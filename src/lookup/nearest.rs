//! Finds the working builds that are nearest to what a failing environment has, for `explain` and
//! `doctor`.

use std::sync::Arc;

use super::answer::Answer;
use super::install::Adviser;
use super::machine::Machine;
use super::request::Request;
use super::shipped::shipped;
use super::solver::Solver;
use crate::model::Error;
use crate::wheels::CatalogFile;

/// Returns the builds that suit the machine and differ least from the requests: the same releases
/// if any build of them does, and otherwise the newest. No index is asked.
pub fn nearest_install(requests: &[Request], machine: &Machine) -> Result<Option<Answer>, Error> {
    let results = shipped()?;
    let solver = Solver::new(&results);
    let adviser = Adviser::new(CatalogFile::open(None)?, None, Arc::new(|_| {}), &solver);
    Ok(adviser.nearest(requests, machine))
}
