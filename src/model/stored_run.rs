//! Defines the top level of `results.json`, which stores a run of a matrix, and names the files
//! beside it. Fields may be added, but none may be renamed or removed.

use jiff::Timestamp;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{Bookkeeping, CellResult, Retention};

/// The file to which a run appends each result as soon as it has it.
pub const JOURNAL: &str = "journal.jsonl";
/// Everything that `run`, `report` or `merge` writes to an output folder.
pub const OUTPUT_NAMES: [&str; 9] = [
    JOURNAL,
    "results.json",
    "logs",
    "artifacts",
    "index.html",
    "index.zh.html",
    "cells",
    "badge.svg",
    "badges",
];
/// A folder that has one of these files is an output folder.
pub const OUTPUT_MARKERS: [&str; 2] = [JOURNAL, "cells/knowngood-files.txt"];

/// The results of the newest run of a matrix, with those that it kept from earlier runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "knowngood results.json")]
pub struct Results {
    #[schemars(extend("const" = Results::FORMAT))]
    pub format: u32,
    /// The name of the matrix.
    pub name: String,
    /// The version of knowngood that wrote it.
    pub harness: String,
    /// When the newest run began. Older results were kept from earlier runs.
    pub started: Timestamp,
    pub cells: Vec<CellResult>,
    #[serde(flatten)]
    pub bookkeeping: Bookkeeping,
}

impl Results {
    /// The version of the stored format.
    pub const FORMAT: u32 = 1;

    /// Creates a run that has no result yet.
    pub fn new(name: String, started: Timestamp) -> Self {
        Self {
            format: Self::FORMAT,
            name,
            harness: env!("CARGO_PKG_VERSION").into(),
            started,
            cells: Vec::new(),
            bookkeeping: Bookkeeping::default(),
        }
    }

    /// Returns the results that the newest run made itself, or kept with `--changed`.
    pub fn fresh(&self) -> impl Iterator<Item = &CellResult> + Clone {
        self.cells
            .iter()
            .filter(|result| result.renewed() >= self.started)
    }

    /// Returns when the last of the machines that took part began. After `--resume` that differs
    /// from `started`, which is then the time of the oldest result that was kept.
    pub fn last_begun(&self) -> Timestamp {
        self.bookkeeping
            .runners
            .iter()
            .map(|runner| runner.started)
            .fold(self.started, Ord::max)
    }

    /// Returns the JSON Schema of `results.json`. It is in draft 7, which editors know best.
    pub fn schema() -> Schema {
        SchemaSettings::draft07()
            .with_transform(RecursiveTransform(remove_number_format))
            .into_generator()
            .into_root_schema_for::<Self>()
    }
}

impl Retention {
    /// Returns the `history` setting of the first of these runs that was made from a matrix. It is
    /// `None` if that matrix has none.
    pub fn first_stated<'a>(runs: impl IntoIterator<Item = &'a Results>) -> Option<Self> {
        let mut runs = runs.into_iter();
        let run = runs.find(|run| run.bookkeeping.stated_retention().is_some())?;
        run.bookkeeping.retention
    }
}

/// Removes a `format` such as `uint32`, which strict validators refuse.
fn remove_number_format(schema: &mut Schema) {
    if schema
        .get("format")
        .is_some_and(|format| format != "date-time")
    {
        schema.remove("format");
    }
}
