//! Draws the SVG badges that summarise a run's results for a README. Each verdict gets its own
//! segment, so a mix is never shown as its best verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::escape::{one_line, xml};
use super::support;
use crate::model::{Axis, CellResult, Coordinates, Results, Verdict};
use crate::report::phrases::{by_verdict, days, framework_name, marked, marked_count, meaning};
use crate::util::{digest, files};

/// The attribute that tells our badges from files that a user keeps beside them.
pub const BADGE_SIGNATURE: &str = "data-made-by=\"knowngood\"";

/// The badge for all results, and the folder of those for each framework.
const OVERALL_BADGE: &str = "badge.svg";
const BADGE_FOLDER: &str = "badges";

/// A longer name is cut.
const MAX_NAME_COLUMNS: usize = 40;
const NAME_COLOUR: &str = "#3d444d";
/// The pixels on each side of a segment's text.
const PADDING: usize = 6;

/// Writes `badge.svg` for all results, and `badges/NAME.svg` for each framework's.
pub fn write_badges(results: &Results, folder: &Path) -> io::Result<()> {
    let overall = badge(&results.name, &Vec::from_iter(&results.cells), false);
    files::replace(&folder.join(OVERALL_BADGE), overall)?;

    let mut frameworks: BTreeMap<&str, Vec<&CellResult>> = BTreeMap::new();
    for result in &results.cells {
        if let Some(name) = framework_of(&result.axes) {
            frameworks.entry(name).or_default().push(result);
        }
    }
    let folder = folder.join(BADGE_FOLDER);
    let mut written = Vec::new();
    for (name, results) in frameworks {
        let path = folder.join(file_name(name));
        fs::create_dir_all(&folder)?;
        files::replace(&path, badge(name, &results, true))?;
        written.push(path);
    }

    // A framework that is no longer tested must not keep its last badge.
    for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if !written.contains(&path) && is_our_badge(&path) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Returns the files that [`write_badges`] would write for cells with these axis values, as the
/// matrix writes them.
pub fn badge_paths<'a>(
    folder: &Path,
    cells: impl Iterator<Item = &'a Coordinates>,
) -> Vec<PathBuf> {
    let mut paths = vec![folder.join(OVERALL_BADGE)];
    for name in BTreeSet::from_iter(cells.filter_map(framework_of)) {
        paths.push(folder.join(BADGE_FOLDER).join(file_name(name)));
    }
    paths
}

fn is_our_badge(path: &Path) -> bool {
    path.is_file() && fs::read_to_string(path).is_ok_and(|svg| svg.contains(BADGE_SIGNATURE))
}

fn framework_of(axes: &Coordinates) -> Option<&str> {
    let name = framework_name(axes.get(Axis::Framework.key())?);
    (name != "none").then_some(name)
}

/// A matrix allows only plain names, but results from elsewhere may hold any. Those are hashed.
fn file_name(framework: &str) -> String {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    if (1..100).contains(&framework.len()) && framework.bytes().all(is_plain) {
        format!("{framework}.svg")
    } else {
        format!("{}.svg", &digest::of_bytes(framework)[..12])
    }
}

/// Returns a segment's background. White text has a contrast of at least 4.5 to 1 on each.
fn colour(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Works => "#1a7f37",
        Verdict::Loads => "#0b62c4",
        Verdict::Fails => "#c62828",
        Verdict::Error => "#96600a",
        Verdict::Untested | Verdict::Unavailable => "#6b7280",
    }
}

/// Draws a badge. That of a framework shows the releases that passed, in place of their count.
fn badge(name: &str, results: &[&CellResult], is_framework: bool) -> String {
    let name = one_line(name);
    let shown_name = console::truncate_str(&name, MAX_NAME_COLUMNS, "…");
    let mut segments = vec![(shown_name.into_owned(), NAME_COLOUR)];
    let mut descriptions = Vec::new();

    let groups = by_verdict(results);
    for (verdict, group) in &groups {
        for (gaps, group) in by_gaps(group) {
            let count = group.len();
            descriptions.push(format!("{count} {verdict}{gaps} ({})", meaning(*verdict)));
            // Builds that do not exist get a segment only if there is nothing else to show.
            if *verdict == Verdict::Unavailable && groups.len() > 1 {
                continue;
            }
            // Only `works` without gaps (caveats such as skipped tests) is green.
            let shade = if gaps.is_empty() {
                *verdict
            } else {
                Verdict::Loads
            };
            let mut text = marked_count(*verdict, count);
            let releases = support::supported(&name, &group, results);
            let ranges = support::ranges(&name, &releases, results);
            if is_framework && verdict.passed() && (1..=MAX_NAME_COLUMNS).contains(&ranges.len()) {
                text = format!("{ranges} {}", marked(*verdict));
                descriptions.push(format!("{name} {ranges}"));
            }
            segments.push((text + &gaps, colour(shade)));
        }
    }
    if results.is_empty() {
        segments.push(("no results".into(), colour(Verdict::Untested)));
    }

    descriptions.push(days(results.iter().copied(), " to ").unwrap_or("no results".into()));
    draw(&segments, &format!("{name}: {}", descriptions.join(", ")))
}

/// Draws segments, each a text and a colour, from left to right. Screen readers say `description`.
fn draw(segments: &[(String, &str)], description: &str) -> String {
    let mut shapes = String::new();
    let mut left = 0;
    for (text, colour) in segments {
        let length = text_width(text);
        let width = length + 2 * PADDING;
        // Without the variation selector, some systems draw these as dark emoji.
        let text = xml(text)
            .replace('✔', "✔\u{fe0e}")
            .replace('✖', "✖\u{fe0e}");
        shapes += &format!(
            "<rect x=\"{left}\" width=\"{width}\" height=\"20\" fill=\"{colour}\"/>\
             <text x=\"{}\" y=\"14\" textLength=\"{length}\" \
             lengthAdjust=\"spacingAndGlyphs\">{text}</text>\n",
            left + PADDING,
        );
        left += width;
    }

    let description = xml(description);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{left}" height="20" role="img" aria-label="{description}" {BADGE_SIGNATURE}>
<title>{description}</title>
<clipPath id="round"><rect width="{left}" height="20" rx="3"/></clipPath>
<g clip-path="url(#round)" fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" aria-hidden="true">
{shapes}</g>
</svg>
"##
    )
}

/// Groups results by their gaps: the caveats that follow the verdict, such as `, flaky`. A badge
/// has no room for the names of skipped checks.
fn by_gaps<'a>(results: &[&'a CellResult]) -> BTreeMap<String, Vec<&'a CellResult>> {
    let mut groups: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for result in results {
        let mut gaps = String::new();
        for limitation in result.limitations() {
            gaps += &format!(", {limitation}");
        }
        if result.notable_skips().next().is_some() {
            gaps += ", tests skipped";
        }
        if result.overridden.is_some() {
            gaps += ", pin overridden";
        }
        if result.flaky.is_some() {
            gaps += ", flaky";
        }
        groups.entry(gaps).or_default().push(*result);
    }
    groups
}

/// Estimates a text's width in pixels. SVG's `textLength` then makes any font fit it.
fn text_width(text: &str) -> usize {
    // Rough widths in the badge's font, in tenths of a pixel. From U+2500 on come wide symbols and
    // CJK.
    let tenths = |c: char| match c {
        'i' | 'j' | 'l' | 'I' | '.' | ',' | ':' | '\'' => 33,
        ' ' | 'f' | 'r' | 't' | '!' | '-' | '(' | ')' => 43,
        'm' | 'w' | 'M' | 'W' => 98,
        'A'..='Z' => 76,
        '\0'..='\u{24ff}' => 66,
        _ => 105,
    };
    text.chars().map(tenths).sum::<usize>().div_ceil(10)
}
