//! Renders the pages that a site has once in English and once in Chinese: the index, which has its
//! style, its script and the data of its grid inside it, and with the catalog the feed and the page
//! of each package.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tera::Context;

use super::assets::{ASK_SCRIPT, FIND_SCRIPT, INDEX_SCRIPTS, STYLE};
use super::data::SiteData;
use super::escape::script_json;
use super::grid_data::grid_data;
use super::language::{CHINESE, Language};
use super::{changes, charts, failures, grid, packages, ranges};
use crate::lookup::Survey;
use crate::model::{CellResult, Verdict};
use crate::report::formats::support;
use crate::report::phrases::{meaning, minute, platform_title};

/// The pages in both languages, each with its path in the site.
#[derive(Default)]
pub struct Pages {
    pub indexes: Vec<(String, String)>,
    pub of_catalog: Vec<(String, String)>,
}

pub fn render(site: &SiteData, survey: Option<&Survey>) -> tera::Result<Pages> {
    let mut context = shared_context(site, survey);
    let of_packages = survey.iter().flat_map(|survey| &survey.packages);
    let of_packages = Vec::from_iter(
        of_packages.map(|coverage| (&coverage.package.name, packages::page(site, coverage))),
    );
    let mut pages = Pages::default();
    // `suffix` is appended to each link to a cell's page, and selects that page's language.
    for (language, infix, suffix, dictionary) in [
        (Language::English, "", "", json!({})),
        (Language::Chinese, ".zh", "#zh", json!(*CHINESE)),
    ] {
        let templates = language.templates()?;
        let feed = format!("changes{infix}.atom");
        context.insert("zh", &(language == Language::Chinese));
        context.insert("suffix", suffix);
        context.insert("extension", &format!("{infix}.html"));
        context.insert("feed", &feed);
        context.insert("dictionary", &script_json(&dictionary));
        pages.indexes.push((
            format!("index{infix}.html"),
            templates.render("index.html", &context)?,
        ));
        if survey.is_some() {
            pages
                .of_catalog
                .push((feed, templates.render("feed.xml", &context)?));
        }
        for (name, package) in &of_packages {
            context.insert("package", package);
            pages.of_catalog.push((
                format!("packages/{name}{infix}.html"),
                templates.render("package.html", &context)?,
            ));
        }
    }
    Ok(pages)
}

/// Returns the template variables that are the same in both languages.
fn shared_context(site: &SiteData, survey: Option<&Survey>) -> Context {
    let results = site.results;
    let cells = results.cells.iter();
    let working = cells.filter(|result| result.verdict == Verdict::Works);
    let gpus: IndexSet<&String> = working.filter_map(|result| result.gpu.as_ref()).collect();
    let tables = json!({
        "works": ranges::tables(site, Verdict::Works),
        "loads": ranges::tables(site, Verdict::Loads),
    });
    // The page's Content-Security-Policy allows the script by its hash. A browser hashes it with
    // `\n` line endings, and a checkout on Windows may have `\r\n`.
    let last_part = if survey.is_some() {
        ASK_SCRIPT
    } else {
        FIND_SCRIPT
    };
    let script = (INDEX_SCRIPTS.concat() + last_part).replace('\r', "");

    let mut context = Context::new();
    context.insert("name", &results.name);
    context.insert("harness", &results.harness);
    context.insert("started", &minute(results.started));
    context.insert("gpus", &gpus);
    context.insert("time", &results.started);
    context.insert("catalog", &survey.map(packages::overview));
    context.insert("generations", &packages::generations());
    context.insert("projects", &support::common_projects(&results.cells));
    context.insert("supported", &supported(site));
    context.insert("legend", &legend(site));
    context.insert("tables", &tables);
    context.insert("grids", &grid::grids(&results.cells, &site.labels));
    context.insert("cells", &site.cells);
    context.insert("footnotes", &site.footnotes);
    context.insert("failures", &failures::groups(site));
    context.insert("changes", &changes::section(site));
    context.insert("cards", &charts::cards(site));
    context.insert("data", &script_json(&grid_data(site)));
    context.insert("style", STYLE);
    context.insert("script_digest", &STANDARD.encode(Sha256::digest(&script)));
    context.insert("script", &script);
    context
}

/// Returns the lines that say which releases passed on each platform.
fn supported(site: &SiteData) -> Vec<Value> {
    let mut platforms: IndexMap<&str, Vec<&CellResult>> = IndexMap::new();
    for result in &site.results.cells {
        platforms.entry(result.system()).or_default().push(result);
    }
    let mut lines = Vec::new();
    for (platform, cells) in platforms {
        for (verdict, releases) in support::by_verdict(&cells) {
            lines.push(json!({
                "platform": platform_title(platform),
                "verdict": verdict,
                "symbol": verdict.symbol(),
                "releases": releases,
            }));
        }
    }
    lines
}

/// Returns each verdict with its meaning and the number of cells that have it.
fn legend(site: &SiteData) -> Vec<Value> {
    let mut entries = Vec::new();
    for verdict in Verdict::ALL {
        let cells = site.cells.iter().filter(|cell| cell.verdict == *verdict);
        entries.push(json!({
            "verdict": verdict,
            "symbol": verdict.symbol(),
            "count": cells.count(),
            "meaning": meaning(*verdict),
        }));
    }
    entries
}
