//! Shortens a list of releases that passed to ranges such as `12.1 – 12.3`, without
//! claiming any release that did not pass.

use std::collections::BTreeSet;

use serde::Serialize;

use super::phrases::label_order;
use crate::model::Version;

/// One release, or a range of release series.
#[derive(Serialize)]
pub struct Span {
    pub text: String,
    /// If `text` is a range, the releases that were run.
    exactly: Option<String>,
}

/// A release series: all releases with one major and minor version. `12.9.2` is of the series 12.9,
/// and `torch 2.9.1+cu130` of `torch 2.9+cu130`.
#[derive(Clone, Copy, PartialEq)]
struct Series<'a> {
    name: &'a str,
    major: u32,
    minor: u32,
    /// The build with its `+`, or nothing.
    build: &'a str,
}

/// Lists `labels`, the releases that passed, in order. `known` has every release in the results,
/// whatever its verdict. Consecutive series become a range if none of their `known` releases is
/// missing from `labels`. Without `known`, there are no ranges. `drop_name` shows `torch 2.9` as
/// `2.9`.
pub fn spans(mut labels: Vec<&str>, known: Option<&BTreeSet<&str>>, drop_name: bool) -> Vec<Span> {
    labels.sort_by_cached_key(|label| label_order(Some(*label)));
    let mut releases = Vec::new();
    for label in &labels {
        let text = match label.split_once(' ') {
            Some((_, release)) if drop_name => release,
            _ => label,
        };
        let series = known.and_then(|known| whole_series(label, &labels, known));
        releases.push((text, series));
    }

    let mut spans = Vec::new();
    for run in releases.chunk_by(|(_, a), (_, b)| a.zip(*b).is_some_and(|(a, b)| a.adjoins(b))) {
        let texts = run.iter().map(|(text, _)| *text);
        match (run[0].1, run[run.len() - 1].1) {
            (Some(first), Some(last)) if first != last => spans.push(Span {
                text: format!("{} – {}", first.number(), last.number()),
                exactly: Some(Vec::from_iter(texts).join(", ")),
            }),
            _ => spans.extend(texts.map(|text| Span {
                text: text.to_owned(),
                exactly: None,
            })),
        }
    }
    spans
}

/// Returns a label's series, if `labels` have all of its `known` releases.
fn whole_series<'a>(label: &'a str, labels: &[&str], known: &BTreeSet<&str>) -> Option<Series<'a>> {
    let series = Series::parse(label)?;
    let mut releases = known
        .iter()
        .filter(|other| Series::parse(other) == Some(series));
    releases
        .all(|release| labels.contains(release))
        .then_some(series)
}

impl<'a> Series<'a> {
    /// Returns `None` for a pre-release, a bare major, or a name that the user chose.
    fn parse(label: &'a str) -> Option<Self> {
        let (name, release) = label.split_once(' ').unwrap_or(("", label));
        let (numbers, build) = release.split_at(release.find('+').unwrap_or(release.len()));
        let version: Version = numbers.parse().ok()?;
        (version.precision() > 1).then(|| Self {
            name,
            major: version.major(),
            minor: version.minor(),
            build,
        })
    }

    /// Whether `next` is this series or the one after it.
    fn adjoins(self, next: Self) -> bool {
        let minor = self.minor.saturating_add(1);
        next == self || next == Self { minor, ..self }
    }

    fn number(self) -> String {
        format!("{}.{}{}", self.major, self.minor, self.build)
    }
}
