//! Puts the parts of a first matrix together.

use std::path::{Path, PathBuf};

use super::render::render;
use super::rows::Rows;
use super::sources::Sources;
use super::suite::Suite;
use crate::model::FrameworkRequest;

/// A first matrix.
pub struct Draft {
    pub text: String,
    /// The project's files that it follows.
    pub files: Vec<PathBuf>,
    /// What could not be read, and where the matrix departs from the project.
    pub warnings: Vec<String>,
    /// Whether it tests CUDA and cuDNN alone, for want of anything that uses them.
    pub lacks_framework: bool,
}

impl Draft {
    /// Drafts the matrix of `folder` from `files`, or else from the usual ones there. The `named`
    /// frameworks replace those that the project requires.
    pub fn new(
        folder: &Path,
        files: &[PathBuf],
        named: &[FrameworkRequest],
    ) -> Result<Self, String> {
        let sources = Sources::read(folder, files).map_err(|error| error.to_string())?;
        let rows = Rows::choose(&sources, named)?;
        let suite = Suite::find(&sources, &rows, !named.is_empty());
        Ok(Self {
            text: render(&sources, &rows, &suite),
            lacks_framework: rows.list.is_empty(),
            warnings: [sources.warnings, rows.warnings, suite.warnings].concat(),
            files: sources.files,
        })
    }
}
