//! Holds the settings of a matrix file that apply to all of its cells (the combinations to test),
//! such as `packages`, `env` and `limits`.

use std::time::Duration;

use super::template::{self, MissingValue};
use crate::model::{Axis, Coordinates, Expectation, Limits, Retention};

/// The settings of a matrix that hold for all of its cells.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The title of the results.
    pub name: String,
    /// The names of the user's own dimensions.
    pub vars: Vec<String>,
    /// The names of the Python packages that are axes.
    pub package_axes: Vec<String>,
    /// The axes in use whose names a matrix may also give to a var, such as `nccl`. They are
    /// placeholders only if they are listed here. Otherwise `{nccl}` in a command is plain text.
    pub optional_axes: Vec<Axis>,
    /// The entries of `packages`, with `{name}` not yet filled in.
    pub packages: Vec<String>,
    pub build: BuildSettings,
    pub env: Vec<(String, String)>,
    /// The known failures, from `expect`.
    pub expectations: Vec<Expectation>,
    pub limits: Limits,
    /// How many earlier results to keep, from `history`.
    pub retention: Option<Retention>,
    /// Whether the site shows the catalog, from `catalog`.
    pub shows_catalog: bool,
}

/// How the user's projects are built from their sources.
#[derive(Clone, Debug, Default)]
pub struct BuildSettings {
    /// The tools, unless they are to follow from the sources.
    pub tools: Option<Vec<String>>,
    pub timeout: Option<Duration>,
    pub network: bool,
}

impl Settings {
    /// Returns the placeholders that this matrix adds to those that every matrix has, such as
    /// `{cuda}`.
    pub fn declared_names(&self) -> Vec<&str> {
        let axes = self.optional_axes.iter().map(|axis| axis.key());
        let mut names: Vec<&str> = axes.collect();
        names.extend(
            self.vars
                .iter()
                .chain(&self.package_axes)
                .map(String::as_str),
        );
        names
    }

    /// Returns the matrix's `env` for a cell with these values. A variable whose placeholder names
    /// an axis that the cell lacks is left out.
    pub fn variables(&self, values: &Coordinates) -> Vec<(String, String)> {
        let fill =
            |(name, value): &(String, String)| Some((name.clone(), self.fill(value, values).ok()?));
        self.env.iter().filter_map(fill).collect()
    }

    /// Replaces each `{name}` of an axis or var by a cell's value.
    pub fn fill(&self, text: &str, values: &Coordinates) -> Result<String, MissingValue> {
        template::fill(text, &self.declared_names(), values)
    }
}
