//! Prepares the site's charts of timings. A chart has one benchmark on one GPU model, since other
//! timings cannot be compared. It has a bar for each cell (one tested combination of versions),
//! with a trend line over that cell's earlier runs.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use super::data::{SiteCell, SiteData, unusual_driver_mode};
use crate::model::{CellResult, Change, Timing};
use crate::report::phrases::{day, platform_title};

/// The most bars in a chart. The newest versions are kept. The timings that are left out still
/// appear on their cells' pages.
const MAX_BARS: usize = 12;

/// The top of a trend line's scale is at least about this many times its bottom, so that noise
/// looks flat.
const MIN_TREND_FACTOR: f64 = 1.2;

/// A timing, and the cell that it is from.
type TimedCell<'a> = (&'a SiteCell<'a>, &'a Timing);

/// The charts of one GPU model on one platform.
#[derive(Serialize)]
pub struct ChartCard<'a> {
    gpu: &'a str,
    platform: &'a str,
    charts: Vec<Chart<'a>>,
}

#[derive(Serialize)]
struct Chart<'a> {
    bench: &'a str,
    bars: Vec<Bar<'a>>,
    /// How many more cells have this timing.
    left_out: usize,
}

#[derive(Serialize)]
struct Bar<'a> {
    cell: &'a SiteCell<'a>,
    description: String,
    /// The median and the ends of its 95% confidence interval, as percentages of the chart's width.
    marks: [String; 3],
    figures: TimingFigures<'a>,
}

/// A timing, formatted for a template.
#[derive(Serialize)]
pub struct TimingFigures<'a> {
    name: &'a str,
    median: String,
    interval: String,
    rate: Option<String>,
    /// Why the GPU held its clock down. It is empty if the GPU did not.
    throttled: String,
    change: Option<ShownChange>,
    /// The trend line as SVG. It is safe to embed, since it holds only numbers and dates.
    trend: Option<String>,
}

/// How a timing compares with earlier runs.
#[derive(Serialize)]
struct ShownChange {
    phrase: &'static str,
    /// The kind of change, whose serialized name is used as the CSS class.
    class: Change,
    ratio: String,
}

/// Returns the charts of each GPU model and platform.
pub fn cards<'a>(site: &'a SiteData<'a>) -> Vec<ChartCard<'a>> {
    let mut cells = Vec::from_iter(&site.cells);
    cells.retain(|cell| timings(cell.result).next().is_some());
    cells.sort_by_cached_key(|cell| cell.sort_key());

    let mut by_machine: BTreeMap<(&str, &str), IndexMap<&str, Vec<TimedCell>>> = BTreeMap::new();
    for cell in cells {
        let Some(gpu) = &cell.result.gpu else {
            continue;
        };
        let benches = by_machine.entry((gpu, cell.result.system())).or_default();
        for timing in timings(cell.result) {
            let timed = benches.entry(&timing.name).or_default();
            timed.push((cell, timing));
        }
    }

    let mut cards = Vec::new();
    for ((gpu, platform), benches) in by_machine {
        let benches = benches.into_iter();
        let charts = benches.map(|(bench, timed)| chart(site, bench, &timed));
        cards.push(ChartCard {
            gpu,
            platform: platform_title(platform),
            charts: charts.collect(),
        });
    }
    cards
}

/// Returns the timings of all of a result's workloads.
pub fn timings(result: &CellResult) -> impl Iterator<Item = &Timing> {
    result.workloads.iter().flat_map(|check| &check.timings)
}

fn chart<'a>(site: &SiteData<'a>, bench: &'a str, timed: &[TimedCell<'a>]) -> Chart<'a> {
    // A bar is described by what sets it apart, or in full if nothing does.
    let mut keys = site.varying_keys(&Vec::from_iter(timed.iter().map(|(cell, _)| *cell)));
    if keys.is_empty() {
        keys = site.keys.clone();
    }
    let left_out = timed.len().saturating_sub(MAX_BARS);
    let shown = &timed[left_out..];
    let upper_bounds = shown.iter().map(|(_, timing)| timing.interval_us[1]);
    let longest = upper_bounds.fold(f64::MIN_POSITIVE, f64::max);

    let mut bars = Vec::new();
    for (cell, timing) in shown {
        let mut parts = vec![site.describe(cell, &keys)];
        parts.extend(unusual_driver_mode(cell.result));
        parts.retain(|part| !part.is_empty());
        let [low, high] = timing.interval_us;
        bars.push(Bar {
            cell,
            description: parts.join(" · "),
            marks: [timing.median_us, low, high]
                .map(|time| format!("{:.2}%", (99.0 * time / longest).clamp(0.0, 99.0))),
            figures: TimingFigures::new(timing, cell.result.time),
        });
    }
    Chart {
        bench,
        bars,
        left_out,
    }
}

impl<'a> TimingFigures<'a> {
    /// `time` is when the timing was taken.
    pub fn new(timing: &'a Timing, time: Timestamp) -> Self {
        let flops = timing.tflop_per_s.map(|rate| format!("{rate:.1} TFLOP/s"));
        let bandwidth = timing.gb_per_s.map(|rate| format!("{rate:.0} GB/s"));
        let change = timing.comparison.map(|comparison| ShownChange {
            phrase: match comparison.change {
                Change::Slower => "slower",
                Change::Faster => "faster",
                Change::Same => "same",
                Change::CannotTell => "cannot tell",
            },
            class: comparison.change,
            ratio: format!("×{:.2}", comparison.ratio),
        });
        Self {
            name: &timing.name,
            median: format!("{:.1}", timing.median_us),
            interval: interval(timing),
            rate: flops.or(bandwidth),
            throttled: timing.throttled.join(", "),
            change,
            trend: (!timing.earlier.is_empty()).then(|| trend(timing, time)),
        }
    }
}

fn interval(timing: &Timing) -> String {
    format!("{:.1}–{:.1}", timing.interval_us[0], timing.interval_us[1])
}

/// Draws a point for each run, oldest first, with its interval as a whisker, in 120 × 32 units.
fn trend(timing: &Timing, time: Timestamp) -> String {
    let mut runs: Vec<_> = timing.earlier.iter().map(|run| (run, run.time)).collect();
    runs.push((timing, Some(time)));

    let intervals = || runs.iter().map(|(run, _)| run.interval_us);
    let lowest = intervals().map(|[low, _]| low).fold(f64::MAX, f64::min);
    let highest = intervals().map(|[_, high]| high).fold(0.0, f64::max);
    let middle = (lowest + highest) / 2.0;
    let span = (highest - lowest)
        .max(middle * (MIN_TREND_FACTOR - 1.0))
        .max(f64::MIN_POSITIVE);
    // `middle` is drawn at half height, and `span` fills 26 of the 32 units, which leaves a margin.
    // Slower runs are drawn higher.
    let y = |time: f64| (16.0 - 26.0 * (time - middle) / span).clamp(0.0, 32.0);

    let mut line = String::new();
    let mut points = String::new();
    let mut medians = Vec::new();
    for (index, (run, time)) in runs.iter().enumerate() {
        // The points are spread evenly, with a margin of 4 units on each side.
        let x = 4.0 + 112.0 * index as f64 / (runs.len() - 1) as f64;
        let median = y(run.median_us);
        let [from, to] = run.interval_us.map(y);
        let date = time.map(|time| day(time) + ": ").unwrap_or_default();
        let title = format!("{date}{:.1} µs ({})", run.median_us, interval(run));
        line += &format!("{x:.0},{median:.1} ");
        points += &format!(r#"<path d="M{x:.0} {from:.1}V{to:.1}"/>"#);
        points += &format!(
            r#"<circle cx="{x:.0}" cy="{median:.1}" r="2.2"><title>{title}</title></circle>"#
        );
        medians.push(format!("{:.1}", run.median_us));
    }
    format!(
        r#"<svg class="trend" viewBox="0 0 120 32" role="img" aria-label="{} µs"><polyline points="{line}"/>{points}</svg>"#,
        medians.join(", ")
    )
}
