//! Lays out the grid of results that a browser without scripts shows: a table for each platform and
//! framework, with cuDNN and the driver across and every other axis down the side. A key is the
//! name of an axis, and a label is a result's value on it.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::{Axis, CellResult, Version};
use crate::report::phrases::{NO_FRAMEWORK, framework_title, platform_title};
use crate::results::Labels;

/// A table with more columns is hard to read, so a key then goes down the side instead.
const MAX_COLUMNS: usize = 12;

/// One table.
#[derive(Serialize)]
pub struct Grid<'a> {
    title: String,
    /// The titles of the keys down the side.
    row_axes: Vec<&'a str>,
    /// One line of headings for each key across.
    headings: Vec<Vec<Heading>>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Heading {
    text: String,
    /// How many columns it stands over.
    span: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    labels: Vec<&'a str>,
    /// For each column, the indexes of all the results that fall in it.
    squares: Vec<Vec<usize>>,
}

/// The labels of a row or a column, each paired with its parsed version so that they sort as
/// versions.
type Position<'a> = Vec<(Option<Version>, Option<&'a str>)>;

/// Returns a table for each platform and framework.
pub fn grids<'a>(results: &'a [CellResult], labels: &Labels<'a>) -> Vec<Grid<'a>> {
    let mut sections: IndexMap<(&str, Option<&str>), Section> = IndexMap::new();
    for (index, result) in results.iter().enumerate() {
        let framework = labels.get(result, Axis::Framework.key());
        let section = sections.entry((result.system(), framework));
        let section = section.or_insert_with(|| Section {
            labels,
            members: Vec::new(),
        });
        section.members.push((index, result));
    }
    sections.sort_by_cached_key(|(platform, _), _| *platform);

    let is_all_linux = results.iter().all(|result| result.system() == "linux");
    let mut grids = Vec::new();
    for ((platform, framework), section) in sections {
        let mut title = framework.map_or(NO_FRAMEWORK.into(), framework_title);
        if !is_all_linux {
            title = format!("{} · {title}", platform_title(platform));
        }
        grids.push(section.lay_out(title));
    }
    grids
}

/// The results of one platform and framework.
struct Section<'a, 'b> {
    labels: &'b Labels<'a>,
    /// Each result with its index among all results.
    members: Vec<(usize, &'a CellResult)>,
}

impl<'a> Section<'a, '_> {
    fn lay_out(&self, title: String) -> Grid<'a> {
        let mut row_keys = self.used_keys();
        let column_keys = self.column_keys(&row_keys);
        row_keys.retain(|key| !column_keys.contains(key));

        let columns = self.positions(&column_keys);
        let mut squares_by_row: BTreeMap<Position, Vec<Vec<usize>>> = BTreeMap::new();
        for (index, result) in &self.members {
            let column = columns.binary_search(&self.position(result, &column_keys));
            let squares = squares_by_row
                .entry(self.position(result, &row_keys))
                .or_insert_with(|| vec![Vec::new(); columns.len()]);
            squares[column.unwrap_or_default()].push(*index);
        }

        let mut rows = Vec::new();
        for (position, squares) in squares_by_row {
            let labels = row_keys.iter().zip(position);
            let labels = labels.map(|(key, (_, label))| label.unwrap_or(self.no_label(key)));
            rows.push(Row {
                labels: labels.collect(),
                squares,
            });
        }
        let axes = &self.labels.axes;
        Grid {
            title,
            row_axes: row_keys.iter().map(|key| axes.title(key)).collect(),
            headings: self.headings(&column_keys, &columns),
            rows,
        }
    }

    /// Returns what a row shows for a missing label. For a further library such as NCCL, "none"
    /// could be untrue, since a framework may bring its own.
    fn no_label(&self, key: &str) -> &'static str {
        if self.labels.axes.is_extra_component(key) {
            "–"
        } else {
            "none"
        }
    }

    /// Returns the keys that some member has a label for, except the framework, which is the title.
    fn used_keys(&self) -> Vec<&'a str> {
        let mut keys = self.labels.keys.clone();
        keys.retain(|key| {
            let mut members = self.members.iter();
            *key != Axis::Framework.key()
                && members.any(|(_, result)| self.labels.get(result, key).is_some())
        });
        keys
    }

    fn column_keys(&self, keys: &[&'a str]) -> Vec<&'a str> {
        let mut across = keys.to_vec();
        across.retain(|key| matches!(Axis::from_key(key), Some(Axis::CUDNN | Axis::Driver)));
        if across.is_empty() && keys.len() > 1 {
            across.extend(keys.last());
        }
        while self.positions(&across).len() > MAX_COLUMNS {
            across.remove(0);
        }
        across
    }

    /// Returns a line for each key. A heading spans the columns that agree up to its line.
    fn headings(&self, keys: &[&str], columns: &[Position]) -> Vec<Vec<Heading>> {
        let mut lines = Vec::new();
        for (level, key) in keys.iter().enumerate() {
            let title = self.labels.axes.title(key);
            let mut line = Vec::new();
            for group in columns.chunk_by(|a, b| a[..=level] == b[..=level]) {
                let text = match group[0][level] {
                    (_, Some(label)) => format!("{title} {label}"),
                    (_, None) if self.labels.axes.is_extra_component(key) => format!("{title} –"),
                    (_, None) => format!("no {title}"),
                };
                let span = group.len();
                line.push(Heading { text, span });
            }
            lines.push(line);
        }
        lines
    }

    /// Returns the members' distinct positions for these keys, in order.
    fn positions(&self, keys: &[&'a str]) -> Vec<Position<'a>> {
        let members = self.members.iter();
        let positions = members.map(|(_, result)| self.position(result, keys));
        Vec::from_iter(BTreeSet::from_iter(positions))
    }

    fn position(&self, result: &'a CellResult, keys: &[&'a str]) -> Position<'a> {
        keys.iter()
            .map(|key| self.labels.get(result, key))
            .map(|label| (label.and_then(Version::leading), label))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Component, Verdict};
    use crate::results::samples::{result, result_with};

    #[test]
    fn results_that_differ_in_a_component_or_a_var_never_share_a_square() {
        for component in Component::axes() {
            let results = [
                result_with("driver=580,n=1", component, "9.1.0", Verdict::Works),
                result_with("driver=580,n=1", component, "9.2.0", Verdict::Fails),
                result_with("driver=580,n=2", component, "9.1.0", Verdict::Fails),
                result("driver=580,n=1", Verdict::Fails),
            ];
            let grids = grids(&results, &Labels::new(&results));
            let mut squares: Vec<_> = grids[0].rows.iter().flat_map(|row| &row.squares).collect();
            squares.retain(|square| !square.is_empty());
            squares.sort();
            assert_eq!(squares, [&[0], &[1], &[2], &[3]]);
        }
    }
}
