//! Renders tables for the terminal, and the summary that ends a run: a row for each cell (one
//! tested combination), a paragraph on each failure, and the totals.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, TableComponent, presets};
use console::{Style, Term};
use indexmap::{IndexMap, IndexSet};

use crate::model::{Cause, CellResult, Outlook, Prediction, Verdict};
use crate::results::{Labels, gaps};
use crate::util::text;

/// What stands before each line that explains a verdict.
const INDENT: &str = "  ";
/// How many failed tests are shown with their messages.
const MAX_FAILED_TESTS: usize = 10;
/// The width of a table in a pipe, such as a CI log, unless `COLUMNS` gives one.
const PIPE_WIDTH: usize = 160;
/// The least room in which a column of sentences is still readable.
const MIN_TEXT_WIDTH: usize = 24;
/// The space between two columns.
const GAP: usize = 2;

/// Returns the width of the terminal, or the one that `COLUMNS` gives.
pub fn known_width() -> Option<usize> {
    let terminal = Term::stdout()
        .size_checked()
        .map(|(_, columns)| columns.into());
    terminal
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())
        .filter(|width| *width > 0)
}

/// Renders a table in which only the column `text` is wrapped. If that cannot fit the terminal, each
/// row becomes a paragraph that starts with its column `first`.
pub fn fitted(
    headings: &[&str],
    rows: Vec<Vec<String>>,
    first: usize,
    text: Option<usize>,
) -> String {
    let width = known_width().unwrap_or(PIPE_WIDTH);
    let mut widths = column_widths(headings, &rows);
    if widths.iter().sum::<usize>() <= width {
        return unwrapped(headings, rows);
    }
    if let Some(text) = text {
        widths[text] = MIN_TEXT_WIDTH;
    }
    if widths.iter().sum::<usize>() > width {
        let paragraphs = rows
            .iter()
            .map(|row| paragraph(headings, row, (first, text), width));
        return Vec::from_iter(paragraphs).join("\n");
    }
    let mut table = new(headings);
    table.set_width(u16::try_from(width).unwrap_or(u16::MAX));
    for column in table.column_iter_mut().filter(|it| Some(it.index) != text) {
        column.set_constraint(ColumnConstraint::ContentWidth);
    }
    table.add_rows(rows).trim_fmt()
}

fn paragraph(
    headings: &[&str],
    row: &[String],
    (first, text): (usize, Option<usize>),
    width: usize,
) -> String {
    let mut values = Vec::new();
    for (index, (heading, value)) in headings.iter().zip(row).enumerate() {
        if index != first && Some(index) != text && value != "-" {
            // A line is broken only between values.
            values.push(format!("{heading} {value}").replace(' ', "\0"));
        }
    }
    let body = format!(
        "{}\n{}",
        values.join(", "),
        text.map_or("", |index| &row[index])
    );
    let lines = wrap(body.trim(), width.saturating_sub(INDENT.len()));
    let lines = lines
        .iter()
        .map(|line| format!("\n{INDENT}{}", line.replace('\0', " ")));
    row[first].clone() + &String::from_iter(lines)
}

fn column_widths(headings: &[&str], rows: &[Vec<String>]) -> Vec<usize> {
    let mut widths = Vec::from_iter(headings.iter().map(|text| display_width(text) + GAP));
    for row in rows {
        for (text, width) in row.iter().zip(&mut widths) {
            *width = (*width).max(display_width(text) + GAP);
        }
    }
    widths
}

/// Returns an empty table with these headings, which wraps to the terminal's width.
pub fn new<S: AsRef<str>>(headings: impl IntoIterator<Item = S>) -> Table {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_style(TableComponent::HeaderLines, '─')
        .set_style(TableComponent::MiddleHeaderIntersections, '─')
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(
            headings
                .into_iter()
                .map(|heading| heading.as_ref().to_owned()),
        );
    for column in table.column_iter_mut() {
        column.set_padding((0, 1));
    }
    table
}

/// Renders a table that looks like one from [`new`] and wraps nothing. For a large matrix it takes
/// a fraction of the time and memory.
pub fn unwrapped(headings: &[&str], mut rows: Vec<Vec<String>>) -> String {
    let widths = column_widths(headings, &rows);
    rows.insert(0, headings.iter().map(ToString::to_string).collect());

    let mut table = String::new();
    for (number, row) in rows.into_iter().enumerate() {
        for (text, width) in row.iter().zip(&widths) {
            table.push_str(text);
            table.extend(std::iter::repeat_n(' ', width - display_width(text)));
        }
        table.truncate(table.trim_end().len());
        table.push('\n');
        if number == 0 {
            table += &"─".repeat(widths.iter().sum::<usize>() - 1);
            table.push('\n');
        }
    }
    table.pop();
    table
}

fn display_width(text: &str) -> usize {
    if text.is_ascii() && !text.contains('\x1b') {
        text.len()
    } else {
        console::measure_text_width(text)
    }
}

/// Renders indented pairs of a label and a value. Those with an empty value are left out.
pub fn facts<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic);
    for (label, value) in rows {
        if !value.is_empty() {
            table.add_row([label.to_owned(), value]);
        }
    }
    for column in table.column_iter_mut() {
        column.set_padding((2, 0));
    }
    table.trim_fmt()
}

/// Returns the style in which a verdict is shown.
pub fn verdict_colour(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Works => Style::new().green().bold(),
        Verdict::Loads => Style::new().blue(),
        Verdict::Fails => Style::new().red().bold(),
        Verdict::Error => Style::new().yellow().bold(),
        Verdict::Untested | Verdict::Unavailable => Style::new().dim(),
    }
}

/// Renders a verdict with its symbol and colour.
pub fn verdict(verdict: Verdict) -> String {
    verdict_colour(verdict)
        .apply_to(format!("{} {verdict}", verdict.symbol()))
        .to_string()
}

/// Renders a prediction as its cause, as `supported`, or as a dash.
pub fn prediction(prediction: Option<&Prediction>) -> String {
    match prediction {
        Some(Prediction {
            cause: Some(cause), ..
        }) => cause.to_string(),
        Some(Prediction {
            outlook: Outlook::Supported,
            ..
        }) => Outlook::Supported.to_string(),
        _ => "-".into(),
    }
}

/// Renders what stands beside a verdict: its cause, what did not run, the GPU and the driver's
/// mode.
pub fn detail(result: &CellResult) -> String {
    let mut parts = Vec::new();
    match result.cause {
        Some(cause) if result.unexpected => parts.push(cause.to_string()),
        Some(cause) => parts.push(format!("{cause} (known)")),
        None => {}
    }
    parts.extend(gaps(result));
    parts.extend(result.tests().map(|tests| format!("tests: {tests}")));
    parts.extend(result.gpu.clone());
    parts.extend(result.driver_mode.map(|mode| mode.to_string()));
    text::printable(&parts.join(", "))
}

/// Renders the end of a run: the table of results, why cells did not pass, and the totals.
/// `rerun` returns the command that runs a result's cell again.
pub fn closing(results: &[CellResult], rerun: impl Fn(&CellResult) -> String) -> String {
    format!(
        "{}\n{}\n{}: {}.",
        result_table(results),
        explanations(results, rerun),
        text::count(results.len(), "cell"),
        totals(results)
    )
}

fn result_table(results: &[CellResult]) -> String {
    let labels = Labels::new(results);
    let has_predictions = results.iter().any(|result| result.prediction.is_some());
    let mut headings: Vec<&str> = labels
        .keys
        .iter()
        .map(|key| labels.axes.title(key))
        .collect();
    headings.extend(["verdict", "detail"]);
    if has_predictions {
        headings.push("predicted");
    }

    let mut rows = Vec::new();
    for result in results {
        let values = labels
            .keys
            .iter()
            .map(|key| labels.get(result, key).unwrap_or("-"));
        let mut row: Vec<String> = values.map(str::to_owned).collect();
        row.extend([verdict(result.verdict), detail(result)]);
        if has_predictions {
            row.push(prediction(result.prediction.as_ref()));
        }
        rows.push(row);
    }
    let verdict = labels.keys.len();
    fitted(&headings, rows, verdict, Some(verdict + 1))
}

/// Renders how many cells have each verdict, such as `3 works, 1 fails`.
fn totals(results: &[CellResult]) -> String {
    let mut totals = Vec::new();
    for verdict in Verdict::ALL {
        let count = results
            .iter()
            .filter(|result| result.verdict == *verdict)
            .count();
        if count > 0 {
            totals.push(format!("{count} {verdict}"));
        }
    }
    totals.join(", ")
}

/// Renders a paragraph for each group of notable cells that share a verdict and a summary.
fn explanations(results: &[CellResult], rerun: impl Fn(&CellResult) -> String) -> String {
    let mut groups: IndexMap<(Verdict, &str), Vec<&CellResult>> = IndexMap::new();
    for result in results.iter().filter(|result| needs_explaining(result)) {
        groups
            .entry((result.verdict, &result.summary))
            .or_default()
            .push(result);
    }
    groups
        .values()
        .map(|group| explain_group(group, &rerun))
        .collect()
}

fn needs_explaining(result: &CellResult) -> bool {
    result.unexpected
        || result.flaky.is_some()
        || !result.verdict.passed()
        || result.notable_skips().next().is_some()
        || !result.limitations().is_empty()
}

fn explain_group(group: &[&CellResult], rerun: impl Fn(&CellResult) -> String) -> String {
    // An unexpected cell speaks for its group, so that a known failure cannot hide a new one.
    let first = group
        .iter()
        .find(|result| result.unexpected)
        .unwrap_or(&group[0]);
    let mut heading = format!(
        "{} {}",
        verdict_colour(first.verdict).apply_to(first.verdict),
        first.id
    );
    if group.len() > 1 {
        heading += &format!(" and {} more", group.len() - 1);
    }

    let mut lines = vec![first.summary.clone()];
    lines.extend(advice(first));
    // A summary can be a whole paragraph, so it is wrapped. The commands are added afterwards,
    // since they are for copying.
    if let Some(columns) = known_width() {
        let width = columns.saturating_sub(INDENT.len());
        lines = lines.iter().flat_map(|line| wrap(line, width)).collect();
    }
    if matches!(first.verdict, Verdict::Fails | Verdict::Error) {
        let commands: IndexSet<String> = group.iter().map(|result| rerun(result)).collect();
        lines.extend(commands.iter().map(|command| format!("Rerun: {command}")));
    }
    let body = text::printable(&lines.join(&format!("\n{INDENT}")));
    format!("\n{heading}\n{INDENT}{body}\n")
}

/// Breaks a text at spaces into lines of at most `width` columns. A longer word stays whole.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.lines() {
        let mut line = String::new();
        for word in paragraph.split_inclusive(' ') {
            let is_full = display_width(&line) + display_width(word.trim_end()) > width;
            if is_full && !line.trim().is_empty() {
                lines.push(line.trim_end().to_owned());
                line.clear();
            }
            line += word;
        }
        lines.push(line);
    }
    lines
}

/// Returns the lines that follow a result's summary.
fn advice(result: &CellResult) -> Vec<String> {
    let mut lines = Vec::new();
    if !result.unexpected
        && let Some(failure) = &result.flaky
    {
        lines.push(format!("The failure: {}", failure.summary));
    } else if result.unexpected && result.verdict == Verdict::Works {
        lines.push("An `expect` says that it fails; remove that.".into());
    } else if result.verdict == Verdict::Fails
        && let Some(finding) = result.findings.first()
    {
        if !result.unexpected
            && let Some(why) = &result.expected
        {
            lines.push(format!("Known: {why}"));
        }
        if finding.cause == Cause::TestsFailed {
            // The first line of the evidence repeats the summary.
            let tests = finding.evidence.iter().skip(1).take(MAX_FAILED_TESTS);
            lines.extend(tests.map(|test| format!("{INDENT}{test}")));
        }
        lines.push(format!("Fix: {}", finding.fix));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_words_whole() {
        assert_eq!(
            wrap("torch==2.9.0 needs six>=1.16, not 1.15.\nPin less.", 10),
            [
                "torch==2.9.0",
                "needs",
                "six>=1.16,",
                "not 1.15.",
                "Pin less."
            ]
        );
    }

    #[test]
    fn both_kinds_of_table_look_alike() {
        let rows = [["名前=x", "1"], ["a", "twelve"]]
            .map(|row| row.map(str::to_owned).to_vec())
            .to_vec();
        let mut table = new(["cell", "n"]);
        table.force_no_tty().add_rows(rows.clone());
        assert_eq!(unwrapped(&["cell", "n"], rows), table.trim_fmt());
    }
}
