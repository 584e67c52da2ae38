//! Prepares the section on failures in the site's index page: one group for each platform and
//! cause, with what its cells (the failing combinations of versions) have in common.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::data::{CAUSE_KEY, PLATFORM_KEY, SiteCell, SiteData, grid_link};
use crate::model::{Cause, Verdict};
use crate::report::phrases::{key_and_value, platform_title};

/// How many of a group's cells are listed, and how many of its distinct fixes. The grid has the
/// rest.
const MAX_CELLS: usize = 8;
const MAX_FIXES: usize = 3;

/// Every axis and value, such as `("cuda", "12.9")`, that some passing cell of a platform has.
type PassingLabels<'a> = HashSet<(&'a str, &'a str)>;

/// The failures of one platform that have one cause.
#[derive(Serialize)]
pub struct FailureGroup<'a> {
    cause: Cause,
    platform: &'a str,
    count: usize,
    shared: Vec<SharedValue>,
    /// Each fix, with the summary of a finding that it is for.
    fixes: Vec<(&'a str, &'a str)>,
    /// Each listed cell, with the labels that set it apart from the others.
    cells: Vec<(&'a SiteCell<'a>, String)>,
    /// The URL of the grid with only these cells.
    link: String,
}

/// A value that all cells of a group have.
#[derive(Serialize)]
struct SharedValue {
    text: String,
    /// Whether other cells passed, and none of them has this value.
    is_suspect: bool,
}

/// Returns the groups, the largest first.
pub fn groups<'a>(site: &'a SiteData<'a>) -> Vec<FailureGroup<'a>> {
    let mut failures: BTreeMap<(&str, Cause), Vec<&SiteCell>> = BTreeMap::new();
    let mut passing: HashMap<&str, PassingLabels> = HashMap::new();
    for cell in &site.cells {
        let platform = cell.result.system();
        if cell.verdict == Verdict::Fails {
            let cause = cell.result.cause.unwrap_or(Cause::Undetermined);
            failures.entry((platform, cause)).or_default().push(cell);
        } else if cell.verdict.passed() {
            let labels = passing.entry(platform).or_default();
            labels.extend(site.labels_of(cell));
        }
    }

    let mut groups = Vec::new();
    for ((platform, cause), cells) in failures {
        let varying = site.varying_keys(&cells);
        let listed = cells.iter().take(MAX_CELLS);
        let listed = listed.map(|cell| (*cell, site.describe(cell, &varying)));
        let passing = passing.entry(platform).or_default();
        groups.push(FailureGroup {
            cause,
            platform: platform_title(platform),
            count: cells.len(),
            shared: shared_values(site, &cells, &varying, passing),
            fixes: fixes(&cells, cause),
            cells: listed.collect(),
            link: grid_link([(PLATFORM_KEY, platform), (CAUSE_KEY, &cause.to_string())]),
        });
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

fn shared_values<'a>(
    site: &SiteData<'a>,
    cells: &[&SiteCell<'a>],
    varying: &[&str],
    passing: &PassingLabels,
) -> Vec<SharedValue> {
    let mut shared = Vec::new();
    for (key, label) in site.labels_of(cells[0]) {
        if varying.contains(&key) {
            continue;
        }
        // A library that a cell did not load cannot be what made it fail.
        let mut unused = cells.iter().flat_map(|cell| &cell.result.unused);
        let is_used = unused.all(|axis| axis != key);
        shared.push(SharedValue {
            text: key_and_value(site.axes(), key, label),
            is_suspect: is_used && !passing.is_empty() && !passing.contains(&(key, label)),
        });
    }

    if let Some(gpu) = &cells[0].result.gpu
        && cells
            .iter()
            .all(|cell| cell.result.gpu.as_ref() == Some(gpu))
    {
        shared.push(SharedValue {
            text: gpu.clone(),
            is_suspect: false,
        });
    }
    shared
}

fn fixes<'a>(cells: &[&SiteCell<'a>], cause: Cause) -> Vec<(&'a str, &'a str)> {
    let mut fixes = IndexMap::new();
    for cell in cells {
        let mut findings = cell.result.findings.iter();
        if let Some(finding) = findings.find(|finding| finding.cause == cause) {
            fixes.insert(finding.fix.as_str(), finding.summary.as_str());
        }
    }
    fixes.into_iter().take(MAX_FIXES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::samples::{result, results};

    #[test]
    fn a_value_that_only_failures_have_is_the_suspect() {
        let results = results(vec![
            result("cuda=13.0,cudnn=9.1,driver=575", Verdict::Fails),
            result("cuda=13.0,cudnn=9.2,driver=575", Verdict::Fails),
            result("cuda=13.0,cudnn=9.2,driver=580", Verdict::Loads),
        ]);
        let site = SiteData::new(&results);
        let groups = groups(&site);
        let shared: Vec<_> = groups[0]
            .shared
            .iter()
            .map(|value| (&*value.text, value.is_suspect))
            .collect();
        assert_eq!(shared, [("CUDA 13.0", false), ("driver 575", true)]);
        assert_eq!(groups[0].cells[1].1, "cuDNN 9.2");
    }
}
