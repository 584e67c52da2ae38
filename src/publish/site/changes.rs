//! What the newest run changed, from each result's own history.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::sheet::{Entry, Sheet, phrase};
use crate::model::{CellResult, Change, Past, Verdict};
use crate::publish::formats::words::day;

/// Of one kind.
const MOST_CELLS: usize = 25;

/// The worst news first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Kind {
    Regressed,
    #[serde(rename = "Evidence lost")]
    EvidenceLost,
    Slower,
    #[serde(rename = "Another outcome")]
    Otherwise,
    Fixed,
    #[serde(rename = "Evidence gained")]
    EvidenceGained,
    Faster,
    #[serde(rename = "Other versions, same outcome")]
    Moved,
    New,
}

#[derive(Serialize)]
pub struct Group<'a> {
    kind: Kind,
    count: usize,
    cells: Vec<Changed<'a>>,
}

#[derive(Serialize)]
struct Changed<'a> {
    cell: &'a Entry<'a>,
    words: String,
    /// The earlier verdict, its symbol and its day.
    before: Option<(Verdict, &'static str, String)>,
    details: Vec<String>,
}

/// `None` if there was no earlier run.
pub fn groups<'a>(sheet: &'a Sheet<'a>) -> Option<Vec<Group<'a>>> {
    let started = sheet.results.started;
    sheet.results.cells.iter().find(|result| !result.history.is_empty() || result.time < started)?;
    let mut kinds: BTreeMap<Kind, Vec<&Entry>> = BTreeMap::new();
    for cell in &sheet.cells {
        kinds_of(cell.result, started).into_iter().for_each(|kind| kinds.entry(kind).or_default().push(cell));
    }
    let changed = |kind, cell: &'a Entry<'a>| {
        let result = cell.result;
        let before = last_known(result).filter(|_| result.time >= started);
        let timings = timings_of(result).filter(|(own, ..)| *own == kind);
        let timings = timings.map(|(_, name, ratio)| format!("{name} ×{ratio:.2}"));
        let platform = (result.platform != "linux").then(|| result.platform.clone());
        let words = platform.into_iter().chain([sheet.describe(cell, |_| true)]);
        Changed {
            cell,
            words: words.collect::<Vec<_>>().join(" · "),
            before: before.map(|past| (past.verdict, past.verdict.symbol(), day(past.time))),
            details: before.into_iter().flat_map(|past| moves(past, result)).chain(timings).collect(),
        }
    };
    let group = |(kind, cells): (Kind, Vec<&'a Entry<'a>>)| Group {
        kind,
        count: cells.len(),
        cells: cells.into_iter().take(MOST_CELLS).map(|cell| changed(kind, cell)).collect(),
    };
    Some(kinds.into_iter().map(group).collect())
}

/// A night on which the machine was at fault must not hide a regression on the next.
fn last_known(result: &CellResult) -> Option<&Past> {
    let decided = result.history.iter().rfind(|past| past.verdict.is_decided());
    decided.filter(|_| result.verdict.is_decided()).or(result.history.last())
}

fn kinds_of(result: &CellResult, started: Timestamp) -> Vec<Kind> {
    use Verdict::*;
    if result.time < started {
        let was_tried = result.later_attempt.as_ref().is_some_and(|later| later.time >= started);
        return Vec::from_iter(was_tried.then_some(Kind::EvidenceLost));
    }
    let Some(past) = last_known(result) else { return vec![Kind::New] };
    let outcome = match (past.verdict, result.verdict) {
        (Works | Loads, Fails) => Some(Kind::Regressed),
        (Fails, Works | Loads) => Some(Kind::Fixed),
        (Works, Loads) | (Works | Loads | Fails, Error | Untested | Unavailable) => Some(Kind::EvidenceLost),
        (Loads, Works) | (Error | Untested | Unavailable, Works | Loads) => Some(Kind::EvidenceGained),
        (before, now) if before != now || past.cause != result.cause => Some(Kind::Otherwise),
        _ => moves(past, result).next().map(|_| Kind::Moved),
    };
    let timed = [Kind::Slower, Kind::Faster].into_iter();
    outcome.into_iter().chain(timed.filter(|kind| timings_of(result).any(|(own, ..)| own == *kind))).collect()
}

fn timings_of(result: &CellResult) -> impl Iterator<Item = (Kind, &str, f64)> {
    result.workloads.iter().flat_map(|workload| &workload.timings).filter_map(|timing| {
        let comparison = timing.comparison?;
        let kind = match comparison.change {
            Change::Slower => Kind::Slower,
            Change::Faster => Kind::Faster,
            Change::Same | Change::CannotTell => return None,
        };
        Some((kind, &*timing.name, comparison.ratio))
    })
}

/// `cuDNN 9.11.0 → 9.12.0`, for each version that differs.
pub fn moves(past: &Past, result: &CellResult) -> impl Iterator<Item = String> {
    result.resolved.iter().filter_map(|(axis, now)| {
        let before = past.resolved.get(axis).filter(|before| *before != now)?;
        let now = now.split_once(' ').filter(|_| axis == "framework").map_or(&**now, |(_, release)| release);
        Some(format!("{} → {now}", phrase(axis, before)))
    })
}

#[cfg(test)]
mod tests {
    use super::super::sheet::made_up::result;
    use super::*;
    use crate::model::Verdict::*;

    fn after(earlier: &[Verdict], now: Verdict) -> Vec<Kind> {
        let history = earlier.iter().map(|verdict| Past::of(&result("cuda=12.9", *verdict))).collect();
        kinds_of(&CellResult { history, ..result("cuda=12.9", now) }, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_machines_fault_is_no_regression_and_hides_none() {
        assert_eq!(after(&[Works], Error), [Kind::EvidenceLost]);
        assert_eq!(after(&[Works, Error], Fails), [Kind::Regressed]);
        assert_eq!(after(&[Works, Error], Works), []);
        assert_eq!(after(&[Error], Fails), [Kind::Otherwise]);
        assert_eq!(after(&[Works], Loads), [Kind::EvidenceLost]);
        assert_eq!(after(&[Fails], Works), [Kind::Fixed]);
        assert_eq!(after(&[], Works), [Kind::New]);
    }
}
