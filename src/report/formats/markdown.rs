//! Renders results as Markdown for a README, with one table for each platform. A table's entry is
//! called a square, and holds the results of any number of cells (tested combinations of versions).
//! A key is the name of an axis, and a label is a value on it.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::escape;
use super::layout::{Layout, LayoutOptions, Position, all_keys};
use super::markdown_summary as summary;
use crate::model::{Axis, Cause, CellResult, Error, Results, Verdict};
use crate::report::phrases::{
    self, by_verdict, day, framework_title, marked, meaning, platform_title,
};
use crate::results::{AxisSet, Labels};
use crate::util::text;

/// Returns the tables with their legend and footnotes. `site` is the address of the published site,
/// to which they then link. It fails only on a wrong choice of axes.
pub fn markdown(
    results: &Results,
    options: &LayoutOptions,
    site: Option<&str>,
) -> Result<String, Error> {
    let labels = Labels::new(&results.cells);
    let chosen = options.resolve(&all_keys(&results.cells, &labels.axes))?;
    let mut writer = Writer {
        results,
        axes: &labels.axes,
        site,
        projects: super::support::common_projects(&results.cells),
        footnotes: IndexSet::new(),
        has_empty_squares: false,
    };
    if results.cells.is_empty() {
        return Ok(format!("{} has no results.", writer.title("")));
    }

    let mut platforms: BTreeMap<&str, Vec<&CellResult>> = BTreeMap::new();
    for result in &results.cells {
        platforms.entry(result.system()).or_default().push(result);
    }
    let mut blocks = Vec::new();
    for (platform, cells) in platforms {
        let layout = Layout::new(&cells, &labels, &chosen);
        let shared_notes = writer.shared_notes(&cells);
        blocks.push(writer.caption(platform, &cells, &layout, &shared_notes));
        blocks.extend(summary::supported_releases(&cells));
        blocks.push(writer.table(&layout, &shared_notes));
        blocks.extend(summary::resolved_packages(&cells));
    }

    blocks.push(writer.legend());
    if !writer.footnotes.is_empty() {
        blocks.push(writer.footnote_list());
    }
    Ok(blocks.join("\n\n"))
}

/// Writes the tables, and remembers what the legend and the footnotes must explain.
struct Writer<'a> {
    results: &'a Results,
    axes: &'a AxisSet,
    site: Option<&'a str>,
    /// The user's projects that all cells have in one version.
    projects: Vec<String>,
    /// The reasons for known failures (those that the matrix expects), in the order of their first
    /// mention.
    footnotes: IndexSet<&'a str>,
    has_empty_squares: bool,
}

impl<'a> Writer<'a> {
    /// Returns the matrix's name in bold, with the platform unless that is empty.
    fn title(&self, platform: &str) -> String {
        let mut title = escape::markdown(&self.results.name);
        if title.is_empty() {
            title = "Results".into();
        }
        let platform = escape::markdown(platform_title(platform));
        if !platform.is_empty() {
            title += &format!(" · {platform}");
        }
        format!("**{}**", self.link(title, "index.html"))
    }

    /// Links a text to a page of the site, if its address is known.
    fn link(&self, text: String, page: &str) -> String {
        let Some(site) = self.site else { return text };
        let folder = site.trim_end_matches("index.html").trim_end_matches('/');
        format!("[{text}]({}/{page})", escape::link_target(folder))
    }

    /// Returns the line above a table, which says what holds for all of its squares.
    fn caption(
        &self,
        platform: &str,
        cells: &[&CellResult],
        layout: &Layout,
        shared_notes: &[String],
    ) -> String {
        let days = phrases::days(cells.iter().copied(), " to ").unwrap_or_default();
        let mut facts = self.projects.clone();
        facts.push(format!("{}, {days}", text::count(cells.len(), "cell")));
        if !layout.constants.is_empty() {
            let constants = layout.constants.iter();
            let constants = constants.map(|(key, label)| self.titled_label(key, Some(label)));
            facts.push(Vec::from_iter(constants).join(", "));
        }
        if !shared_notes.is_empty() {
            facts.push(format!("All that ran: {}", shared_notes.join(", ")));
        }
        if !layout.folded_keys.is_empty() {
            let titles = layout.folded_keys.iter().map(|key| self.axes.title(key));
            let titles = Vec::from_iter(titles).join(", ");
            facts.push(format!("Squares fold: {titles}"));
        }

        let facts: Vec<String> = facts.iter().map(|fact| escape::markdown(fact)).collect();
        format!("{} · {}", self.title(platform), facts.join(" · "))
    }

    fn table(&mut self, layout: &Layout<'a>, shared_notes: &[String]) -> String {
        let mut headings = Vec::new();
        for key in &layout.row_keys {
            headings.push(escape::markdown(self.axes.title(key)));
        }
        for column in &layout.columns {
            headings.push(self.column_heading(&layout.column_keys, column));
        }
        let rule = format!("|{}", "---|".repeat(headings.len()));
        let mut lines = vec![table_line(&headings), rule];

        for (position, squares) in &layout.rows {
            let mut fields = Vec::new();
            for (key, label) in layout.row_keys.iter().zip(position) {
                fields.push(escape::markdown(&self.row_label(key, label.text)));
            }
            for square in squares {
                fields.push(self.square(square, shared_notes));
            }
            lines.push(table_line(&fields));
        }
        lines.join("\n")
    }

    fn column_heading(&self, keys: &[&str], column: &Position) -> String {
        if column.is_empty() {
            return "Result".into();
        }
        let labels = keys.iter().zip(column);
        let labels = labels.map(|(key, label)| self.titled_label(key, label.text));
        Vec::from_iter(labels.map(|label| escape::markdown(&label))).join("<br>")
    }

    /// Returns a label with its key's title, for a place where no heading names the key.
    fn titled_label(&self, key: &str, label: Option<&str>) -> String {
        let title = self.axes.title(key);
        match (self.axes.get(key), label) {
            (Some(Axis::Framework), Some(label)) => framework_title(label),
            (_, Some(label)) => format!("{title} {label}"),
            // A library with no known version may still have been there.
            (Some(Axis::Cuda | Axis::Component(_) | Axis::Driver | Axis::Python), None) => {
                format!("no {title} version")
            }
            (_, None) => format!("no {title}"),
        }
    }

    /// Returns a label for the column that is headed by its key's title.
    fn row_label(&self, key: &str, label: Option<&str>) -> String {
        match (self.axes.get(key), label) {
            (Some(Axis::Framework), Some(label)) => framework_title(label),
            (Some(Axis::Framework | Axis::Stray), None) => "none".into(),
            _ => label.unwrap_or_default().into(),
        }
    }

    /// Returns a square's text, which shows every verdict in it, failures first.
    fn square(&mut self, results: &[&'a CellResult], shared_notes: &[String]) -> String {
        self.has_empty_squares |= results.is_empty();
        let mut groups = by_verdict(results);
        groups.sort_by_key(|(verdict, _)| *verdict != Verdict::Fails);

        let mut lines = Vec::new();
        for (verdict, group) in groups {
            let mut label = verdict.to_string();
            if results.len() > 1 {
                label = format!("{} {label}", group.len());
            }
            if verdict == Verdict::Works {
                label = format!("**{label}**");
            }
            if let [result] = group[..] {
                label = self.link(label, &format!("cells/{}.html", phrases::page_name(result)));
            }
            lines.push(format!("{} {label}", verdict.symbol()));

            let notes = self.counted_notes(&group, shared_notes);
            if !notes.is_empty() {
                lines.push(format!("<sub>{}</sub>", notes.join(", ")));
            }
        }
        lines.join("<br>")
    }

    /// Returns the causes and notes of some results. A note that only some of them have gets a
    /// count, such as `(2 of 3)`.
    fn counted_notes(&mut self, group: &[&'a CellResult], shared_notes: &[String]) -> Vec<String> {
        let mut counts: IndexMap<String, usize> = IndexMap::new();
        for result in group {
            if let Some(cause) = self.cause(result) {
                *counts.entry(cause).or_default() += 1;
            }
        }
        for note in group.iter().flat_map(|result| self.notes(result)) {
            if !shared_notes.contains(&note) {
                *counts.entry(escape::markdown(&note)).or_default() += 1;
            }
        }

        let mut notes = Vec::new();
        for (note, count) in counts {
            if count == group.len() {
                notes.push(note);
            } else {
                notes.push(format!("{note} ({count} of {})", group.len()));
            }
        }
        notes
    }

    /// Returns a result's cause, with the number of its footnote if the failure is known.
    fn cause(&mut self, result: &'a CellResult) -> Option<String> {
        let workloads = result.workloads.iter();
        let failed = workloads.filter(|check| check.status.is_failure());
        let failed: Vec<&str> = failed.map(|check| check.name.as_str()).collect();

        let mut parts = Vec::new();
        if result.cause == Some(Cause::Undetermined) && !failed.is_empty() {
            let names = failed.join(" and ");
            parts.push(escape::markdown(&format!("{names} failed")));
        } else if let Some(cause) = result.cause {
            parts.push(cause.to_string());
        }
        if let Some(why) = phrases::known_failure(result) {
            let (index, _) = self.footnotes.insert_full(why);
            parts.push(format!("(note {})", index + 1));
        }
        (!parts.is_empty()).then(|| parts.join(" "))
    }

    /// Returns a result's hardware, its caveats, its counts of tests, the projects that set it apart
    /// and, if it is from an earlier day, its date.
    fn notes(&self, result: &CellResult) -> Vec<String> {
        let mut notes = phrases::hardware(result);
        notes.extend(phrases::caveats(result));
        notes.extend(result.tests().map(|tests| format!("tests: {tests}")));
        let projects = result.projects.iter().filter(|it| it.version.is_some());
        notes.extend(
            projects
                .map(ToString::to_string)
                .filter(|it| !self.projects.contains(it)),
        );
        let tested = day(result.time);
        if tested < day(self.results.started) {
            notes.push(format!("from {tested}"));
        }
        notes
    }

    /// Returns the notes that every cell that ran has. The caption says them once.
    fn shared_notes(&self, cells: &[&CellResult]) -> Vec<String> {
        let ran = cells.iter().filter(|result| result.verdict.ran());
        let mut notes_of_each = ran.map(|result| self.notes(result));
        let mut shared = notes_of_each.next().unwrap_or_default();
        for notes in notes_of_each {
            shared.retain(|note| notes.contains(note));
        }
        shared
    }

    fn legend(&self) -> String {
        let mut sentences = Vec::new();
        for (verdict, _) in by_verdict(&Vec::from_iter(&self.results.cells)) {
            sentences.push(format!("{}: {}", marked(verdict), meaning(verdict)));
        }
        if self.has_empty_squares {
            sentences.push("An empty square has no cell".into());
        }
        format!("<sub>{}.</sub>", sentences.join(". "))
    }

    fn footnote_list(&self) -> String {
        let mut lines = Vec::new();
        for (number, why) in (1..).zip(&self.footnotes) {
            let why = escape::markdown(why);
            lines.push(format!("{number}. Known failure: {why}"));
        }
        lines.join("\n")
    }
}

fn table_line(fields: &[String]) -> String {
    format!("| {} |", fields.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Component;
    use crate::results::samples::{result_with, results};

    #[test]
    fn releases_of_a_component_get_their_own_squares_and_folding_hides_no_failure() {
        for component in Component::axes() {
            let results = results(vec![
                result_with("cuda=12.9", component, "9.1.0", Verdict::Works),
                result_with("cuda=12.9", component, "9.2.0", Verdict::Fails),
            ]);
            let render = |rows: &[String], columns: &[String]| {
                markdown(&results, &LayoutOptions { rows, columns }, None).unwrap()
            };

            let title = &component.title;
            let table = render(&[], &[]);
            let expected =
                format!("| {title} 9.1.0 | {title} 9.2.0 |\n|---|---|\n| ✔ **works** | ✖ fails |");
            assert!(table.contains(&expected), "{table}");

            let mut results = results.clone();
            for cell in &mut results.cells {
                cell.resolved.insert("python".into(), "3.12".into());
            }
            let options = LayoutOptions {
                rows: &["cuda".into()],
                columns: &["python".into()],
            };
            let folded = markdown(&results, &options, None).unwrap();
            assert!(
                folded.contains(&format!("Squares fold: {title}")),
                "{folded}"
            );
            assert!(folded.contains("✖ 1 fails<br>✔ **1 works**"), "{folded}");
        }
    }
}
