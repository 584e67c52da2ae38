//! Renders a run's results as CSV, with one row for each tested combination of versions.

use super::escape::spreadsheet;
use super::layout::all_keys;
use crate::model::{CellResult, Results};
use crate::results::Labels;

/// A column's heading, and how to get its value.
type Column = (&'static str, fn(&CellResult) -> Option<String>);

/// The columns that every table has. They follow the id and a column for each axis of the matrix.
const FIXED_COLUMNS: [Column; 16] = [
    ("platform", |result| Some(result.system().to_owned())),
    ("gpu_model", |result| result.gpu.clone()),
    ("driver_mode", |result| {
        Some(result.driver_mode?.to_string())
    }),
    ("runtime", |result| Some(result.runtime.clone())),
    ("verdict", |result| Some(result.verdict.to_string())),
    ("cause", |result| Some(result.cause?.to_string())),
    ("unexpected", |result| Some(result.unexpected.to_string())),
    ("expected", |result| result.expected.clone()),
    ("unused", |result| Some(result.unused.join(" "))),
    ("failed", |result| Some(failed_checks(result))),
    ("summary", |result| Some(result.summary.clone())),
    ("fix", |result| Some(result.findings.first()?.fix.clone())),
    ("time", |result| Some(format!("{:.0}", result.time))),
    ("seconds", |result| Some(seconds(result.seconds))),
    ("later_attempt", |result| {
        Some(result.later_attempt.as_ref()?.verdict.to_string())
    }),
    ("log", |result| result.log_name().map(str::to_owned)),
];

/// Returns the table without a final newline.
pub fn csv(results: &Results) -> csv::Result<String> {
    let labels = Labels::new(&results.cells);
    // The axes of further libraries, such as NCCL, come last, so that adding one to a matrix moves
    // no other column.
    let (components, keys): (Vec<&str>, Vec<&str>) = all_keys(&results.cells, &labels.axes)
        .into_iter()
        .partition(|key| labels.axes.is_extra_component(key));

    let mut headings = vec!["id".to_owned()];
    headings.extend(keys.iter().map(|key| heading(key)));
    headings.extend(FIXED_COLUMNS.map(|(heading, _)| heading.to_owned()));
    headings.extend(components.iter().map(|key| heading(key)));

    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(headings.iter().map(|heading| spreadsheet(heading)))?;
    for result in &results.cells {
        let label = |key| labels.get(result, key).unwrap_or_default().to_owned();
        let mut row = vec![result.id.clone()];
        row.extend(keys.iter().copied().map(label));
        row.extend(FIXED_COLUMNS.map(|(_, value)| value(result).unwrap_or_default()));
        row.extend(components.iter().copied().map(label));
        writer.write_record(row.iter().map(|field| spreadsheet(field)))?;
    }

    writer.flush()?;
    let table = String::from_utf8_lossy(writer.get_ref());
    Ok(table.trim_end_matches('\n').to_owned())
}

/// Returns the heading of an axis. One that the user defined (a var) gets a prefix if it is named
/// like another column.
fn heading(key: &str) -> String {
    if key == "id" || FIXED_COLUMNS.iter().any(|(heading, _)| *heading == key) {
        format!("vars.{key}")
    } else {
        key.to_owned()
    }
}

fn failed_checks(result: &CellResult) -> String {
    let checks = result.checks.iter().chain(&result.workloads);
    let failed = checks.filter(|check| check.status.is_failure());
    Vec::from_iter(failed.map(|check| check.name.as_str())).join(", ")
}

/// Formats a duration. An edited file may hold a negative one.
fn seconds(seconds: f64) -> String {
    format!("{:.3}", if seconds > 0.0 { seconds } else { 0.0 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Component, Verdict};
    use crate::results::samples::{result_with, results};

    #[test]
    fn a_component_has_a_column_and_only_cudnn_is_among_the_first() {
        for component in Component::axes() {
            let cell = result_with("cuda=12.9", component, "9.1.0", Verdict::Works);
            let table = csv(&results(vec![cell])).unwrap();
            let mut reader = csv::Reader::from_reader(table.as_bytes());
            let headings = reader.headers().unwrap().clone();
            let row = reader.records().next().unwrap().unwrap();

            let column = if component == Component::CUDNN {
                2
            } else {
                2 + FIXED_COLUMNS.len()
            };
            assert_eq!(&headings[column], component.key);
            assert_eq!(&row[column], "9.1.0");
        }
    }
}
