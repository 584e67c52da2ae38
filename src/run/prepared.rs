//! A cell (one combination of versions to test) that is ready to run.

use super::placement::Placement;
use super::plan::PlannedCell;
use crate::environment::Environment;
use crate::model::Survey;
use crate::runtime::{Evidence, StagedEnvironment};

/// A cell whose files and image have been fetched, and that waits only for a job slot and its GPUs.
pub struct PreparedCell {
    pub staged: StagedEnvironment,
    /// The id of its image, where the runtime uses one.
    pub image: Option<String>,
    pub placement: Placement,
    /// Its plan with the wheels of the user's projects, if any had to be built.
    pub replanned: Option<Box<PlannedCell>>,
    /// What was found in it, if its environment existed already.
    pub survey: Option<Box<Survey>>,
    /// The evidence of the build or the survey that failed. It is judged in place of the checks.
    pub failure: Option<Evidence>,
    pub notes: Vec<String>,
}

impl PreparedCell {
    pub fn new(staged: StagedEnvironment, image: Option<String>, placement: Placement) -> Self {
        Self {
            staged,
            image,
            placement,
            replanned: None,
            survey: None,
            failure: None,
            notes: Vec::new(),
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.staged.environment
    }

    /// Returns the plan that it was staged from, given the one that it started with.
    pub fn plan<'a>(&'a self, first: &'a PlannedCell) -> &'a PlannedCell {
        self.replanned.as_deref().unwrap_or(first)
    }
}
