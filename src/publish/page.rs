//! `index.html`: one file that needs no script and fetches nothing.

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tera::{Context, Tera};

use super::grid::grids;
use super::labels::{Labels, axis_title};
use crate::model::{CellResult, DriverMode, Results, Verdict};
use crate::{digest, text};

/// How much of the end of each log the page itself holds.
const LOG_BYTES: usize = 12_000;

#[derive(Serialize)]
struct CellView<'a> {
    result: &'a CellResult,
    /// Stays the same from run to run, so that a link to a cell lasts.
    anchor: String,
    symbol: &'static str,
    /// The small print of its square.
    detail: String,
    values: Vec<(&'a str, &'a str)>,
    time: String,
    /// Set for a result that an earlier run left.
    age: Option<String>,
    footnote: Option<usize>,
    log: Option<String>,
    log_is_cut: bool,
}

pub fn render(results: &Results, read_log: impl Fn(&CellResult) -> Option<String>) -> tera::Result<String> {
    let labels = Labels::of(&results.cells);
    let footnotes: IndexSet<&String> =
        results.cells.iter().filter_map(|result| result.expected.as_ref()).collect();
    let view = |result| cell_view(result, results.started, &footnotes, read_log(result));
    let legend = Verdict::ALL.iter().map(|verdict| {
        let count = results.cells.iter().filter(|result| result.verdict == *verdict).count();
        json!({ "verdict": verdict, "symbol": verdict.symbol(), "count": count, "meaning": meaning(*verdict) })
    });
    let gpus: IndexSet<&String> = results
        .cells
        .iter()
        .filter(|result| result.verdict.ran())
        .filter_map(|result| result.gpu.as_ref())
        .collect();
    let mut context = Context::new();
    context.insert("name", &results.name);
    context.insert("harness", &results.harness);
    context.insert("started", &minute(results.started));
    context.insert("gpus", &gpus);
    context.insert("legend", &legend.collect::<Vec<_>>());
    context.insert("grids", &grids(&results.cells, &labels));
    context.insert("cells", &results.cells.iter().map(view).collect::<Vec<_>>());
    context.insert("footnotes", &footnotes);

    let mut tera = Tera::default();
    tera.add_raw_templates([
        ("index.html", include_str!("templates/index.html")),
        ("cell.html", include_str!("templates/cell.html")),
        ("style.css", include_str!("templates/style.css")),
    ])?;
    tera.render("index.html", &context)
}

fn cell_view<'a>(
    result: &'a CellResult,
    started: Timestamp,
    footnotes: &IndexSet<&String>,
    log: Option<String>,
) -> CellView<'a> {
    let mode = result.driver_mode.filter(|mode| *mode != DriverMode::Host).map(|mode| mode.to_string());
    let unused = result.unused.iter().map(|axis| format!("{} not used", axis_title(axis)));
    let detail = result
        .cause
        .map(|cause| cause.to_string())
        .into_iter()
        .chain(result.gpu.clone())
        .chain(mode)
        .chain(unused);
    let days = started.duration_since(result.time).as_hours() / 24;
    let age = if days < 1 {
        "from an earlier run".into()
    } else {
        format!("{} old", text::count(days as usize, "day"))
    };
    CellView {
        result,
        anchor: format!("cell-{}", &digest::of_bytes(json!(result.key()).to_string())[..10]),
        symbol: result.verdict.symbol(),
        detail: detail.collect::<Vec<_>>().join(" · "),
        values: result.resolved.iter().map(|(key, value)| (axis_title(key), value.as_str())).collect(),
        time: minute(result.time),
        age: (result.time < started).then_some(age),
        footnote: result
            .expected
            .as_ref()
            .and_then(|why| footnotes.get_index_of(&why))
            .map(|index| index + 1),
        log_is_cut: log.as_ref().is_some_and(|log| log.len() > LOG_BYTES),
        log: log.map(|log| text::tail(&log, LOG_BYTES).to_owned()),
    }
}

fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

pub fn meaning(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Works => "GPU workloads passed on a named GPU",
        Verdict::Loads => "what ran passed, but that is no proof on a GPU",
        Verdict::Fails => "a check failed, crashed or timed out",
        Verdict::Error => "the test machine was at fault",
        Verdict::Untested => "it could not run here",
        Verdict::Unavailable => "no such build exists",
    }
}
