//! Builds the JSON from which the index page's script draws, pivots and filters the grid of
//! results. A cell is one tested combination of versions, with its result.

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::data::{CAUSE_KEY, DRIVER_MODE_KEY, GPU_MODEL_KEY, PLATFORM_KEY, SiteData};
use super::escape::visible;
use crate::model::{Axis, CellResult, Verdict};
use crate::report::phrases::label_order;
use crate::report::phrases::{framework_title, platform_title};

/// Something that the grid can pivot or filter on: an axis of the matrix, or a fact of the result
/// such as its GPU model.
#[derive(Serialize)]
struct Dimension<'a> {
    key: &'a str,
    title: String,
    /// Its distinct values in order, as URLs have them. An empty one stands for no value.
    values: IndexSet<String>,
    /// How each of `values` is shown.
    labels: Vec<String>,
    /// For each cell, the index of its value.
    #[serde(rename = "valueIndexes")]
    value_indexes: Vec<Option<usize>>,
}

/// Returns the data that view.js reads. A cell is an array, which keeps a large page small.
pub fn grid_data(site: &SiteData) -> Value {
    let caveats: IndexSet<&String> = site.cells.iter().flat_map(|cell| &cell.caveats).collect();
    let mut cells = Vec::new();
    for cell in &site.cells {
        let indexes = cell.caveats.iter().map(|text| caveats.get_index_of(text));
        let indexes = Vec::from_iter(indexes);
        cells.push(json!([cell.anchor, cell.verdict, cell.footnote, indexes]));
    }

    let verdicts = Verdict::ALL.iter();
    json!({
        "axes": dimensions(site),
        "libraries": Vec::from_iter(site.axes().libraries()),
        "preferredColumns": [Axis::CUDNN, Axis::Driver],
        "verdicts": Vec::from_iter(verdicts.map(|verdict| (verdict, verdict.symbol()))),
        "caveats": Vec::from_iter(caveats.iter().map(|caveat| visible(caveat))),
        "cells": cells,
    })
}

fn dimensions<'a>(site: &SiteData<'a>) -> Vec<Dimension<'a>> {
    let mut dimensions = Vec::new();
    for (index, key) in site.keys.iter().enumerate() {
        let labels = site.cells.iter().map(|cell| cell.labels[index]);
        let values = labels.map(|label| label.map(str::to_owned));
        dimensions.push(Dimension::new(key, site.axes().title(key), values));
    }

    type Fact = fn(&CellResult) -> Option<String>;
    let facts: [(&str, &str, Fact); 4] = [
        (GPU_MODEL_KEY, "GPU model", |result| result.gpu.clone()),
        (DRIVER_MODE_KEY, "driver mode", |result| {
            Some(result.driver_mode?.to_string())
        }),
        (CAUSE_KEY, "cause", |result| Some(result.cause?.to_string())),
        (PLATFORM_KEY, "platform", |result| {
            Some(result.system().to_owned())
        }),
    ];
    for (key, title, fact) in facts {
        let values = site.results.cells.iter().map(fact);
        dimensions.push(Dimension::new(key, title, values));
    }
    dimensions
}

impl<'a> Dimension<'a> {
    /// `cell_values` has one item for each cell.
    fn new(key: &'a str, title: &str, cell_values: impl Iterator<Item = Option<String>>) -> Self {
        let cell_values: Vec<String> = cell_values.map(Option::unwrap_or_default).collect();
        let mut values: IndexSet<&str> = cell_values.iter().map(String::as_str).collect();
        values.sort_by_cached_key(|value| label_order(Some(*value)));

        let value_indexes = cell_values.iter();
        let value_indexes = value_indexes.map(|value| values.get_index_of(value.as_str()));
        Self {
            key,
            title: visible(title),
            labels: values.iter().map(|value| label(key, value)).collect(),
            value_indexes: value_indexes.collect(),
            values: values.iter().map(|value| (*value).to_owned()).collect(),
        }
    }
}

/// Returns how a dimension's value is shown.
fn label(key: &str, value: &str) -> String {
    let axis = Axis::from_key(key);
    if value.is_empty() {
        // For other keys, a missing value only means that the cell did not choose or resolve one.
        let means_none = key == GPU_MODEL_KEY
            || matches!(axis, Some(Axis::Framework | Axis::CUDNN | Axis::Stray));
        return if means_none { "none" } else { "–" }.into();
    }
    match axis {
        Some(Axis::Framework) => visible(&framework_title(value)),
        _ if key == PLATFORM_KEY => visible(platform_title(value)),
        _ => visible(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Component;
    use crate::results::samples::{result_with, results};

    #[test]
    fn the_grid_can_filter_and_pivot_on_each_component() {
        for component in Component::axes() {
            let results = results(vec![
                result_with("cuda=12.9", component, "9.10.0", Verdict::Works),
                result_with("cuda=12.9", component, "9.9.0", Verdict::Fails),
            ]);
            let data = grid_data(&SiteData::new(&results));
            let expected = json!({
                "key": component.key,
                "title": component.title,
                "values": ["9.9.0", "9.10.0"],
                "labels": ["9.9.0", "9.10.0"],
                "valueIndexes": [1, 0],
            });
            assert_eq!(data["axes"][1], expected);
            let libraries = data["libraries"].as_array().unwrap();
            assert_eq!(libraries.last().unwrap(), &component.key);
        }
    }
}
