//! Condenses the cells (tested combinations of versions) that passed into the few rows of the
//! site's tables "Known to work" and "Only known to load". A row stands for every combination of
//! its values, and each of those combinations passed. A key is the name of an axis, and a label is
//! a cell's value on it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::data::{GPU_MODEL_KEY, PLATFORM_KEY, SiteCell, SiteData, grid_link, hardware, last_try};
use crate::model::{Axis, Verdict};
use crate::report::phrases::{NO_FRAMEWORK, days, framework_name, framework_title, platform_title};
use crate::report::spans::{Span, spans};
use crate::results::gaps;

/// How many rows one framework gets. The grid has the rest.
const MAX_ROWS: usize = 40;

/// The rows of one platform.
#[derive(Serialize)]
pub struct RangeTable<'a> {
    platform: &'a str,
    /// The titles of the axes that have a column each.
    columns: Vec<&'a str>,
    /// Whether it needs the column that all other keys share.
    has_others: bool,
    frameworks: Vec<FrameworkRows<'a>>,
}

#[derive(Serialize)]
struct FrameworkRows<'a> {
    title: String,
    rows: Vec<Row<'a>>,
    left_out: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    /// The framework's releases.
    releases: Vec<Span>,
    columns: Vec<Field<'a>>,
    others: Vec<Field<'a>>,
    verdict: Verdict,
    symbol: &'static str,
    caveats: Vec<String>,
    dates: String,
    /// How many cells it stands for.
    cells: usize,
    /// The anchor of its cell, if it has only one.
    anchor: Option<&'a str>,
    /// The URL of the grid with only its cells.
    link: String,
}

/// A row's values for one key.
#[derive(Serialize)]
struct Field<'a> {
    title: &'a str,
    spans: Vec<Span>,
    /// Whether the framework loaded nothing of this axis.
    unused: bool,
}

/// Cells that form a whole Cartesian product: every combination of the labels is one of them.
struct Block<'a> {
    /// The cells' labels for each of the site's keys.
    labels: Vec<BTreeSet<Option<&'a str>>>,
    cells: Vec<&'a SiteCell<'a>>,
}

/// Cells by the name of their framework.
type ByFramework<'a> = BTreeMap<Option<&'a str>, Vec<&'a SiteCell<'a>>>;

/// Returns a table for each platform, of the cells that have this verdict.
pub fn tables<'a>(site: &'a SiteData<'a>, verdict: Verdict) -> Vec<RangeTable<'a>> {
    let mut platforms: BTreeMap<&str, ByFramework> = BTreeMap::new();
    for cell in uncontradicted(site, verdict) {
        let label = site.labels.get(cell.result, Axis::Framework.key());
        let frameworks = platforms.entry(cell.result.system()).or_default();
        let cells = frameworks.entry(label.map(framework_name)).or_default();
        cells.push(cell);
    }

    let builder = TableBuilder::new(site);
    platforms
        .into_iter()
        .map(|(platform, frameworks)| builder.table(platform, &frameworks))
        .collect()
}

/// Returns the cells with this verdict whose versions have not also failed. A failure on the same
/// GPU contradicts `works`, and a failure anywhere on the platform contradicts `loads`.
fn uncontradicted<'a>(site: &'a SiteData<'a>, verdict: Verdict) -> Vec<&'a SiteCell<'a>> {
    let claim = |cell: &'a SiteCell<'a>| {
        let mut stack = Vec::from_iter(site.labels_of(cell));
        stack.retain(|(key, _)| *key != Axis::Gpu.key());
        let result = cell.result;
        let hardware = (verdict == Verdict::Works).then_some((&result.gpu, result.driver_mode));
        (result.system(), stack, hardware)
    };
    let failures = site.cells.iter();
    let failures = failures.filter(|cell| cell.verdict == Verdict::Fails);
    let contradicted: HashSet<_> = failures.map(claim).collect();

    let mut cells = Vec::from_iter(&site.cells);
    cells.retain(|cell| cell.verdict == verdict && !contradicted.contains(&claim(cell)));
    cells
}

/// Groups the cells into blocks, by starting with one for each cell and joining them along one key
/// at a time. The largest block comes first, and then those with the newest versions.
fn blocks<'a>(cells: &[&'a SiteCell<'a>]) -> Vec<Block<'a>> {
    let mut blocks = Vec::new();
    for cell in cells {
        let labels = cell.labels.iter().map(|label| BTreeSet::from([*label]));
        blocks.push(Block {
            labels: labels.collect(),
            cells: vec![*cell],
        });
    }

    let first = &cells[0].labels;
    for key in (0..first.len()).rev() {
        // A key that does not vary is skipped, except the last, so that cells with equal labels are
        // joined too.
        if key == 0 || cells.iter().any(|cell| cell.labels[key] != first[key]) {
            blocks = join_along(blocks, key);
        }
    }
    blocks.sort_by_cached_key(|block| Reverse((block.cells.len(), block.cells[0].sort_key())));
    blocks
}

/// Joins the blocks that have like evidence and differ only in the key at this index, which keeps
/// each block a whole product.
fn join_along(blocks: Vec<Block<'_>>, key: usize) -> Vec<Block<'_>> {
    let mut joined: IndexMap<_, Block> = IndexMap::new();
    for Block { mut labels, cells } in blocks {
        let differing = std::mem::take(&mut labels[key]);
        let result = cells[0].result;
        let evidence = (
            &result.gpu,
            result.driver_mode,
            &result.unused,
            result.later_attempt.as_ref().map(|later| later.verdict),
            gaps(result),
        );
        // A row cannot show "no value" beside values, so those blocks stay apart.
        let has_no_value = differing.contains(&None);

        let entry = joined.entry((evidence, has_no_value, labels));
        let block = entry.or_insert_with_key(|(_, _, labels)| Block {
            labels: labels.clone(),
            cells: Vec::new(),
        });
        block.labels[key].extend(differing);
        block.cells.extend(cells);
    }
    joined.into_values().collect()
}

/// Turns blocks into the rows of tables.
struct TableBuilder<'a> {
    site: &'a SiteData<'a>,
    /// The axes that get a column each, in a table that has them.
    column_keys: Vec<&'a str>,
    /// For each of the site's keys, every label that any cell has, whatever its verdict.
    known_labels: Vec<BTreeSet<&'a str>>,
}

impl<'a> TableBuilder<'a> {
    fn new(site: &'a SiteData<'a>) -> Self {
        let libraries = site.axes().libraries();
        let column_axes = libraries.chain([Axis::Driver, Axis::Python, Axis::Os]);
        let labels_at = |index: usize| site.cells.iter().filter_map(move |cell| cell.labels[index]);
        Self {
            site,
            column_keys: column_axes.map(Axis::key).collect(),
            known_labels: (0..site.keys.len())
                .map(|index| labels_at(index).collect())
                .collect(),
        }
    }

    fn table(&self, platform: &'a str, by_framework: &ByFramework<'a>) -> RangeTable<'a> {
        let mut columns = self.column_keys.clone();
        columns.retain(|key| {
            let mut cells = by_framework.values().flatten();
            cells.any(|cell| self.site.labels.get(cell.result, key).is_some())
        });

        let mut groups = Vec::from_iter(by_framework);
        groups.sort_by_cached_key(|(name, _)| {
            let title = name.map(|name| framework_title(name).to_lowercase());
            (name.is_none(), title)
        });
        let mut frameworks = Vec::new();
        for (name, cells) in groups {
            let blocks = blocks(cells);
            let shown = blocks.iter().take(MAX_ROWS);
            frameworks.push(FrameworkRows {
                title: name.map_or(NO_FRAMEWORK.into(), framework_title),
                rows: shown.map(|block| self.row(block, &columns)).collect(),
                left_out: blocks.len().saturating_sub(MAX_ROWS),
            });
        }

        let axes = self.site.axes();
        let has_others = frameworks
            .iter()
            .flat_map(|framework| &framework.rows)
            .any(|row| !row.others.is_empty());
        RangeTable {
            platform: platform_title(platform),
            columns: columns.iter().map(|key| axes.title(key)).collect(),
            has_others,
            frameworks,
        }
    }

    fn row(&self, block: &Block<'a>, columns: &[&'a str]) -> Row<'a> {
        let first = block.cells[0];
        let mut others = Vec::new();
        for key in &self.site.keys {
            // The evidence names the GPU's model, which says more than its architecture.
            let is_shown_elsewhere = self.column_keys.contains(key)
                || *key == Axis::Framework.key()
                || (*key == Axis::Gpu.key() && first.result.gpu.is_some());
            if !is_shown_elsewhere {
                others.push(self.field(block, key));
            }
        }
        others.retain(|field| !field.spans.is_empty());

        let mut caveats = hardware(first.result);
        caveats.extend(gaps(first.result));
        caveats.extend(last_try(first.result));
        let results = block.cells.iter().map(|cell| cell.result);
        Row {
            releases: self.field(block, Axis::Framework.key()).spans,
            columns: columns.iter().map(|key| self.field(block, key)).collect(),
            others,
            verdict: first.verdict,
            symbol: first.symbol,
            caveats,
            dates: days(results, " – ").unwrap_or_default(),
            cells: block.cells.len(),
            anchor: (block.cells.len() == 1).then_some(&first.anchor),
            link: self.link(block),
        }
    }

    fn field(&self, block: &Block<'a>, key: &'a str) -> Field<'a> {
        let axes = self.site.axes();
        let unused = block.cells[0].result.unused.iter().any(|axis| axis == key);
        let mut field = Field {
            title: axes.title(key),
            spans: Vec::new(),
            unused,
        };
        let Some(index) = self.site.keys.iter().position(|other| *other == key) else {
            return field;
        };

        // Only these axes number their releases consecutively, so that a range on them implies no
        // release that was never tested.
        let axis = axes.get(key);
        let is_numbered = matches!(
            axis,
            Some(Axis::Framework | Axis::Cuda | Axis::Component(_) | Axis::Python)
        );
        let known = (is_numbered && !unused).then_some(&self.known_labels[index]);
        let labels = block.labels[index].iter().flatten().copied().collect();
        field.spans = spans(labels, known, axis == Some(Axis::Framework));
        field
    }

    fn link(&self, block: &Block<'a>) -> String {
        let mut filters = Vec::new();
        for (key, labels) in self.site.keys.iter().zip(&block.labels) {
            filters.extend(labels.iter().map(|label| (*key, label.unwrap_or_default())));
        }
        let result = block.cells[0].result;
        filters.push((PLATFORM_KEY, result.system()));
        filters.push((GPU_MODEL_KEY, result.gpu.as_deref().unwrap_or_default()));
        grid_link(filters)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::model::Verdict::*;
    use crate::model::{CellResult, Component, DriverMode};
    use crate::results::samples::{result, result_with, results};

    /// Returns each row that these results give, such as `works 12.8 – 12.9 × 9.10`.
    fn rows(cells: Vec<CellResult>) -> Vec<String> {
        let results = results(cells);
        let site = SiteData::new(&results);
        let mut rows = Vec::new();
        for table in [Works, Loads]
            .into_iter()
            .flat_map(|verdict| tables(&site, verdict))
        {
            for framework in &table.frameworks {
                rows.extend(framework.rows.iter().map(describe));
            }
        }
        rows
    }

    fn describe(row: &Row) -> String {
        let columns = row.columns.iter().map(|field| &field.spans);
        let mut fields = Vec::new();
        for spans in [&row.releases].into_iter().chain(columns) {
            if !spans.is_empty() {
                fields.push(Vec::from_iter(spans.iter().map(|span| &*span.text)).join(", "));
            }
        }
        format!("{} {}", row.verdict, fields.join(" × "))
    }

    fn along_cuda(cells: &[(&str, Verdict)]) -> Vec<String> {
        rows(
            cells
                .iter()
                .map(|(cuda, verdict)| result(&format!("cuda={cuda}"), *verdict))
                .collect(),
        )
    }

    #[test]
    fn a_release_that_did_not_pass_breaks_a_range() {
        let with = |middle| along_cuda(&[("12.1.1", Works), ("12.2.2", middle), ("12.3.2", Works)]);
        assert_eq!(with(Works), ["works 12.1 – 12.3"]);
        assert_eq!(with(Loads), ["works 12.1.1, 12.3.2", "loads 12.2.2"]);
        for verdict in [Fails, Error, Untested, Unavailable] {
            assert_eq!(with(verdict), ["works 12.1.1, 12.3.2"]);
        }
        assert_eq!(
            along_cuda(&[("12.1.1", Works), ("12.3.2", Works)]),
            ["works 12.1.1, 12.3.2"]
        );
        assert_eq!(
            along_cuda(&[("12.9.2", Works), ("13.0.3", Works)]),
            ["works 12.9.2, 13.0.3"]
        );
        assert_eq!(
            along_cuda(&[("12.8.1", Works), ("12.9.0", Fails), ("12.9.2", Works)]),
            ["works 12.8.1, 12.9.2"]
        );
    }

    #[test]
    fn a_corner_that_was_never_listed_is_not_claimed() {
        let ids = [
            "cuda=12.8,cudnn=9.9",
            "cuda=12.8,cudnn=9.10",
            "cuda=12.9,cudnn=9.10",
            "cuda=12.9,cudnn=9.9",
        ];
        let rows_of = |ids: &[&str]| rows(ids.iter().map(|id| result(id, Loads)).collect());
        assert_eq!(rows_of(&ids), ["loads 12.8 – 12.9 × 9.9 – 9.10"]);
        assert_eq!(
            rows_of(&ids[..3]),
            ["loads 12.8 × 9.9 – 9.10", "loads 12.9 × 9.10"]
        );
    }

    #[test]
    fn only_like_evidence_is_joined() {
        let differences: [fn(&mut CellResult); 4] = [
            |result| result.gpu = Some("B".into()),
            |result| result.driver_mode = Some(DriverMode::ForwardCompat),
            |result| result.platform = "wine".into(),
            |result| result.unused = vec!["cuda".into()],
        ];
        for change in differences {
            let mut cells = vec![result("cuda=12.8", Works), result("cuda=12.9", Works)];
            change(&mut cells[1]);
            assert_eq!(rows(cells).len(), 2);
        }
        let unused = |id| CellResult {
            unused: vec!["cuda".into()],
            ..result(id, Works)
        };
        assert_eq!(
            rows(vec![unused("cuda=12.8"), unused("cuda=12.9")]),
            ["works 12.8, 12.9"]
        );
        let builds = ["2.8.0+cu128", "2.9.1+cu128", "2.10.0+cu130"];
        assert_eq!(
            rows(
                builds
                    .map(|build| result(&format!("framework=torch {build}"), Works))
                    .into()
            ),
            ["works 2.8+cu128 – 2.9+cu128, 2.10.0+cu130"]
        );
    }

    #[test]
    fn a_stack_that_fails_on_a_gpu_is_not_listed_for_loading() {
        let on = |gpu: &str, verdict| CellResult {
            gpu: Some(gpu.into()),
            ..result("cuda=12.9", verdict)
        };
        assert_eq!(
            rows(vec![result("cuda=12.9", Loads), on("A", Fails)]),
            [""; 0]
        );
        assert_eq!(rows(vec![on("A", Works), on("A", Fails)]), [""; 0]);
        assert_eq!(rows(vec![on("B", Works), on("A", Fails)]), ["works 12.9"]);
    }

    #[test]
    fn blocks_cover_the_passes_and_nothing_else() {
        let mut rng = SmallRng::seed_from_u64(6);
        for _ in 0..50 {
            let ids =
                (0..64).map(|n| format!("cuda=12.{},cudnn=9.{},v={}", n % 4, n / 4 % 4, n / 16));
            let results = results(
                ids.filter(|_| rng.random_bool(0.85))
                    .map(|id| result(&id, Works))
                    .collect(),
            );
            let site = SiteData::new(&results);
            let blocks = blocks(&Vec::from_iter(&site.cells));
            for Block {
                labels: sides,
                cells,
            } in &blocks
            {
                assert_eq!(
                    sides.iter().map(BTreeSet::len).product::<usize>(),
                    cells.len()
                );
                assert!(cells.iter().all(|cell| {
                    sides
                        .iter()
                        .zip(&cell.labels)
                        .all(|(side, label)| side.contains(label))
                }));
            }
            assert_eq!(
                blocks.iter().map(|block| block.cells.len()).sum::<usize>(),
                site.cells.len()
            );
        }
    }

    #[test]
    fn a_component_has_a_column_whose_range_leaves_out_a_failure() {
        for component in Component::axes() {
            let cells = [
                ("9.1.0", Works),
                ("9.2.0", Works),
                ("9.3.0", Fails),
                ("9.4.0", Works),
            ]
            .map(|(version, verdict)| result_with("cuda=12.9", component, version, verdict));
            assert_eq!(rows(cells.to_vec()), ["works 12.9 × 9.1 – 9.2, 9.4.0"]);

            let results = results(cells.into());
            let site = SiteData::new(&results);
            assert_eq!(tables(&site, Works)[0].columns, ["CUDA", &component.title]);
        }
    }
}
