//! Prepares the results in the form that every part of the site uses. A cell is one tested
//! combination of versions, a key is the name of an axis such as `cuda`, and a label is the text
//! shown for a cell's value on it.

use std::collections::HashMap;

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Serialize;

use crate::lookup::TestedOn;
use crate::model::{Axis, CellResult, DriverMode, Results, Verdict};
use crate::report::phrases::{
    LabelOrder, key_and_value, known_failure, label_order, page_name, verdict_caveats,
};
use crate::results::{AxisSet, Labels};
use crate::util::text;

/// The keys by which the grid of results filters on facts that are not axes. They appear in URLs.
/// No user-defined axis can have one of these names, because of the hyphen.
pub const GPU_MODEL_KEY: &str = "gpu-model";
pub const DRIVER_MODE_KEY: &str = "driver-mode";
pub const CAUSE_KEY: &str = "failure-cause";
pub const PLATFORM_KEY: &str = "run-on";

/// A run, prepared for the site.
pub struct SiteData<'a> {
    pub results: &'a Results,
    pub labels: Labels<'a>,
    /// Every key for which some cell has a label. The framework comes first.
    pub keys: Vec<&'a str>,
    /// One for each result, in the same order.
    pub cells: Vec<SiteCell<'a>>,
    /// The reasons for known failures, which are those that the matrix expects.
    pub footnotes: IndexSet<&'a str>,
    /// The indexes into `cells` of each id.
    by_id: HashMap<&'a str, Vec<usize>>,
}

/// One result. It serializes to what a template needs for its square.
#[derive(Serialize)]
pub struct SiteCell<'a> {
    #[serde(skip)]
    pub result: &'a CellResult,
    /// Its label for each of [`SiteData::keys`].
    #[serde(skip)]
    pub labels: Vec<Option<&'a str>>,
    /// The name of its page. It is the same in every run, so that links to the cell last.
    pub anchor: String,
    pub id: &'a str,
    pub verdict: Verdict,
    pub symbol: &'static str,
    /// The number of its footnote, counted from 1.
    pub footnote: Option<usize>,
    /// What must be said wherever the verdict is shown. A cause comes first.
    pub caveats: Vec<String>,
}

impl<'a> SiteData<'a> {
    pub fn new(results: &'a Results) -> Self {
        let cells = &results.cells;
        let labels = Labels::new(cells);
        let mut keys: IndexSet<&str> = labels.keys.iter().copied().collect();
        keys.extend([Axis::Framework, Axis::Python, Axis::Os].map(Axis::key));
        keys.retain(|key| cells.iter().any(|cell| labels.get(cell, key).is_some()));
        keys.sort_by_key(|key| (*key != Axis::Framework.key(), labels.axes.rank(key)));

        let mut footnotes = IndexSet::new();
        let mut site_cells = Vec::new();
        let mut by_id: HashMap<&str, Vec<usize>> = HashMap::new();
        for result in cells {
            by_id.entry(&result.id).or_default().push(site_cells.len());
            site_cells.push(SiteCell {
                result,
                labels: keys.iter().map(|key| labels.get(result, key)).collect(),
                anchor: page_name(result),
                id: &result.id,
                verdict: result.verdict,
                symbol: result.verdict.symbol(),
                footnote: known_failure(result).map(|why| footnotes.insert_full(why).0 + 1),
                caveats: caveats(result, results.started),
            });
        }
        Self {
            results,
            labels,
            keys: keys.into_iter().collect(),
            cells: site_cells,
            footnotes,
            by_id,
        }
    }

    /// Returns the cell that an answer of `lookup` names as its evidence.
    pub fn cell_of(&self, run: &TestedOn) -> Option<&SiteCell<'a>> {
        let mut cells = self
            .by_id
            .get(&*run.id)?
            .iter()
            .map(|index| &self.cells[*index]);
        cells.find(|SiteCell { result, .. }| {
            (result.time, result.system(), &result.gpu)
                == (run.time, run.platform.as_str(), &run.gpu)
        })
    }

    pub fn axes(&self) -> &AxisSet {
        &self.labels.axes
    }

    /// Returns each key that a cell has a label for, with that label.
    pub fn labels_of(&self, cell: &SiteCell<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pairs = self.keys.iter().zip(&cell.labels);
        pairs.filter_map(|(key, label)| Some((*key, (*label)?)))
    }

    /// Returns the keys for which these cells do not all have the same label.
    pub fn varying_keys(&self, cells: &[&SiteCell]) -> Vec<&'a str> {
        let mut keys = Vec::new();
        for (index, key) in self.keys.iter().enumerate() {
            let mut labels = cells.iter().map(|cell| cell.labels[index]);
            if labels.any(|label| label != cells[0].labels[index]) {
                keys.push(*key);
            }
        }
        keys
    }

    /// Describes a cell by its labels for some keys: `PyTorch 2.9 · CUDA 13.0.3`.
    pub fn describe(&self, cell: &SiteCell<'a>, keys: &[&str]) -> String {
        let phrases: Vec<String> = self
            .labels_of(cell)
            .filter(|(key, _)| keys.contains(key))
            .map(|(key, label)| key_and_value(self.axes(), key, label))
            .collect();
        phrases.join(" · ")
    }
}

impl<'a> SiteCell<'a> {
    /// Returns the path of its page in the site's folder.
    pub fn page(&self) -> String {
        format!("cells/{}.html", self.anchor)
    }

    /// Sorts cells by their labels, older versions first.
    pub fn sort_key(&self) -> Vec<LabelOrder<'a>> {
        self.labels.iter().copied().map(label_order).collect()
    }
}

/// Names the driver mode, unless the driver was the machine's own.
pub fn unusual_driver_mode(result: &CellResult) -> Option<String> {
    let mode = result.driver_mode?;
    (mode != DriverMode::Host).then(|| mode.to_string())
}

/// Names the GPU, and the driver mode if it is unusual.
pub fn hardware(result: &CellResult) -> Vec<String> {
    let gpu = result.gpu.iter().cloned();
    gpu.chain(unusual_driver_mode(result)).collect()
}

/// Names the verdict of a later attempt that decided nothing, so that this result was kept.
pub fn last_try(result: &CellResult) -> Option<String> {
    let later = result.later_attempt.as_ref()?;
    Some(format!("last try: {}", later.verdict))
}

/// Says how old a result was when the newest run `started`, or returns `None` if that run made it.
pub fn age(time: Timestamp, started: Timestamp) -> Option<String> {
    if time >= started {
        return None;
    }
    // Nightly runs are not exactly a day apart, so 18 hours count as a day.
    let days = (started.duration_since(time).as_hours() + 6) / 24;
    if days == 0 {
        return Some("from an earlier run".into());
    }
    Some(format!("{} old", text::count(days as usize, "day")))
}

fn caveats(result: &CellResult, started: Timestamp) -> Vec<String> {
    let mut caveats = Vec::from_iter(result.cause.map(|cause| cause.to_string()));
    caveats.extend(hardware(result));
    caveats.extend(verdict_caveats(result));
    caveats.extend(age(result.time, started));
    caveats.extend(last_try(result));
    caveats
}

/// Returns the relative URL of the grid, filtered to these keys and values.
pub fn grid_link<'a>(filters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    for (key, value) in filters {
        query.append_pair(&format!("only.{key}"), value);
    }
    format!("?{}#grid", query.finish())
}
