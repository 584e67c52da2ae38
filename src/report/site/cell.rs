//! Renders the site's page for one cell (one tested combination of versions): its verdict, checks,
//! libraries, history and log. The index shows the page in a panel.

use serde::Serialize;
use tera::{Context, Tera};

use super::charts::{TimingFigures, timings};
use super::data::{SiteCell, SiteData};
use crate::lookup::{RecipeFormat, recipe};
use crate::model::{CellResult, CheckResult, CheckStatus, Library, Verdict};
use crate::report::formats::changes::describe_version;
use crate::report::phrases::{day, minute, platform_title};
use crate::results::changes::version_changes;
use crate::results::{AxisSet, artifact_folder};
use crate::util::text;

/// A page shows only the end of the log: this many bytes for a pass, and more for other verdicts.
const LOG_BYTES_OF_PASS: usize = 3_000;
const LOG_BYTES_OF_FAILURE: usize = 12_000;

/// How many axes a page's title names. Axes of add-on libraries other than cuDNN, such as NCCL, are
/// always named and do not count.
const TITLE_KEYS: usize = 3;

/// A long list as plain text, which renders much faster than a loop in a template.
#[derive(Serialize)]
struct Listing {
    count: usize,
    text: String,
}

/// A row of the table of checks and workloads.
#[derive(Serialize)]
struct CheckRow<'a> {
    name: &'a str,
    status: CheckStatus,
    reason: Option<&'a str>,
    device: Option<&'a str>,
    facts: Vec<String>,
    passed_variants: usize,
    variants: Option<Listing>,
    dlls: Option<Listing>,
    failed_tests: Option<Listing>,
    artifacts: Option<Listing>,
}

/// What the matrix asked for on one axis, and the file that the cell's processes loaded for it.
#[derive(Serialize)]
struct LibraryRow<'a> {
    title: &'a str,
    /// The value as the matrix file gives it, such as `12`.
    written: Option<&'a str>,
    /// The exact release that it was resolved to.
    resolved: Option<&'a str>,
    /// The version of the file that was loaded.
    version: Option<String>,
    path: Option<&'a str>,
    warnings: Vec<&'static str>,
}

/// An earlier result of the cell.
#[derive(Serialize)]
struct HistoryRow {
    day: String,
    verdict: Verdict,
    symbol: &'static str,
    /// Its cause, and the versions that have changed since.
    details: Vec<String>,
}

/// Returns the HTML of a cell's page. `log` is the cell's whole log, if it has one.
pub fn render<'a>(
    site: &SiteData<'a>,
    cell: &SiteCell<'a>,
    log: Option<String>,
    templates: &Tera,
) -> tera::Result<String> {
    let result = cell.result;
    let axes = site.axes();
    let timings = timings(result).map(|timing| TimingFigures::new(timing, result.time));

    let mut context = Context::new();
    context.insert("name", &site.results.name);
    context.insert("cell", cell);
    context.insert("title", &title(site, cell));
    context.insert("summary", &result.summary);
    context.insert("expected", &result.expected);
    context.insert("unexpected", &result.unexpected);
    context.insert("later", &result.later_attempt);
    context.insert("notes", &result.notes);
    context.insert("findings", &result.findings);
    context.insert("has_cause", &result.cause.is_some());
    context.insert("values", &values(result, axes));
    let projects = result.projects.iter().map(ToString::to_string);
    context.insert("projects", &Vec::from_iter(projects));
    context.insert("image", &result.image);
    context.insert("gpu", &result.gpu);
    context.insert("mode", &result.driver_mode);
    context.insert("platform", platform_title(result.system()));
    context.insert("runtime", &result.runtime);
    context.insert("time", &minute(result.time));
    context.insert("prediction", &result.prediction);
    context.insert("libraries", &library_rows(result, axes));
    context.insert("timings", &Vec::from_iter(timings));
    context.insert("history", &history(result, axes));
    context.insert("files", &loaded_files(result));
    context.insert("packages", &packages(result));
    context.insert("recipes", &recipes(result));
    context.insert("rerun", &result.rerun);
    context.insert(
        "artifact_folder",
        &result.log_name().and_then(artifact_folder),
    );
    insert_checks(&mut context, result);
    if let (Some(name), Some(log)) = (result.log_name(), log) {
        insert_log(&mut context, name, &log, result.verdict);
    }
    templates.render("cell.html", &context)
}

fn title<'a>(site: &SiteData<'a>, cell: &SiteCell<'a>) -> String {
    let (mut keys, others): (Vec<&str>, Vec<&str>) = site
        .keys
        .iter()
        .partition(|key| site.axes().is_extra_component(key));
    keys.extend(others.into_iter().take(TITLE_KEYS));
    site.describe(cell, &keys)
}

/// Returns the title and exact value of each axis, and then the matrix's own value for each axis
/// that was not resolved.
fn values<'a>(result: &'a CellResult, axes: &AxisSet) -> Vec<(&'a str, &'a String)> {
    let written = result.axes.iter();
    let unresolved = written.filter(|(key, _)| !result.resolved.contains_key(*key));
    let all = result.resolved.iter().chain(unresolved);
    all.map(|(key, value)| (axes.title(key), value)).collect()
}

/// Adds a row for each workload, and for each load check (loading a library or importing a
/// framework) that is not a plain pass. The plain passes are only named.
fn insert_checks(context: &mut Context, result: &CellResult) {
    let load_checks = result.checks.iter().map(CheckRow::new);
    let (plain, mut rows): (Vec<_>, Vec<_>) = load_checks.partition(CheckRow::is_plain_pass);
    rows.extend(result.workloads.iter().map(CheckRow::new));
    let plain: Vec<&str> = plain.iter().map(|row| row.name).collect();
    context.insert("checks", &rows);
    context.insert("passed", &plain.join(", "));
}

fn insert_log(context: &mut Context, name: &str, log: &str, verdict: Verdict) {
    let limit = if verdict.passed() {
        LOG_BYTES_OF_PASS
    } else {
        LOG_BYTES_OF_FAILURE
    };
    let end = text::tail(log, limit);
    let file_name = text::file_name(name).as_bytes();
    let encoded: String = url::form_urlencoded::byte_serialize(file_name).collect();
    context.insert("log", end);
    context.insert("log_is_cut", &(end.len() < log.len()));
    context.insert("log_file", &encoded.replace('+', "%20"));
}

impl Listing {
    /// Returns `None` if there are no lines.
    fn new(lines: impl IntoIterator<Item = String>) -> Option<Self> {
        let lines = Vec::from_iter(lines);
        (!lines.is_empty()).then(|| Self {
            count: lines.len(),
            text: lines.join("\n"),
        })
    }
}

impl<'a> CheckRow<'a> {
    fn new(check: &'a CheckResult) -> Self {
        let mut facts = Vec::from_iter(check.tests.map(|tests| format!("tests: {tests}")));
        for (library, version) in &check.built_with {
            facts.push(format!("built with {library} {version}"));
        }
        for (module, path) in &check.imported {
            facts.push(format!("{module} from {path}"));
        }

        let variants = check.variants.iter().map(|variant| match &variant.reason {
            Some(reason) => format!("{:<9} {}: {reason}", variant.status, variant.name),
            None => format!("{:<9} {}", variant.status, variant.name),
        });
        let dlls = check.dlls.iter().map(|dll| match &dll.version {
            Some(version) => format!("{} {version}", dll.path),
            None => dll.path.clone(),
        });
        let statuses = check.variants.iter().map(|variant| variant.status);
        let passes = statuses.filter(|status| *status == CheckStatus::Passed);
        Self {
            name: &check.name,
            status: check.status,
            reason: check.reason.as_deref(),
            device: check.device.as_deref(),
            facts,
            passed_variants: passes.count(),
            variants: Listing::new(variants),
            dlls: Listing::new(dlls),
            failed_tests: Listing::new(check.failed_tests.clone()),
            artifacts: Listing::new(check.artifacts.clone()),
        }
    }

    /// Whether it passed, and there is nothing more to say about it.
    fn is_plain_pass(&self) -> bool {
        self.status == CheckStatus::Passed
            && self.facts.is_empty()
            && self.variants.is_none()
            && self.dlls.is_none()
    }
}

/// Returns a row for each axis that selects a library: CUDA (shown by its runtime), cuDNN, other
/// add-on libraries and the driver. Any other library gets a row only if the wrong file was loaded.
fn library_rows<'a>(result: &'a CellResult, axes: &AxisSet) -> Vec<LibraryRow<'a>> {
    if result.loaded.is_empty() {
        return Vec::new();
    }
    let mut main = vec![Library::Cudart, Library::CUDNN];
    for component in axes.extra_components() {
        if result.resolved.contains_key(&component.key) {
            main.push(Library::Component(*component));
        }
    }
    main.push(Library::Driver);

    let mut rows = Vec::new();
    for library in &main {
        let row = LibraryRow::new(result, axes, library.axis().key(), library.key());
        if row.resolved.is_some() || row.path.is_some() {
            rows.push(row);
        }
    }
    for (key, file) in &result.loaded {
        if file.asked == Some(false) && main.iter().all(|library| library.key() != key) {
            rows.push(LibraryRow::new(result, axes, key, key));
        }
    }
    rows
}

impl<'a> LibraryRow<'a> {
    /// `axis` is a key of `result.resolved`, and `library` is a key of `result.loaded`.
    fn new(result: &'a CellResult, axes: &AxisSet, axis: &'a str, library: &str) -> Self {
        let file = result.loaded.get(library);
        let mut warnings = Vec::new();
        if file.is_some_and(|file| file.asked == Some(false)) {
            warnings.push("not the file asked for");
        }
        if file.is_some_and(|file| !file.verified) {
            warnings.push("unverified");
        }
        if result.unused.iter().any(|unused| unused == axis) {
            warnings.push("not used");
        }
        Self {
            title: axes.title(axis),
            written: result.axes.get(axis).map(String::as_str),
            resolved: result.resolved.get(axis).map(String::as_str),
            version: file.and_then(|file| Some(file.version.as_ref()?.to_string())),
            path: file.map(|file| file.path.as_str()),
            warnings,
        }
    }
}

fn loaded_files(result: &CellResult) -> Option<Listing> {
    Listing::new(result.loaded.iter().map(|(key, file)| {
        let mut entry = match &file.version {
            Some(version) => format!("{key} {version}"),
            None => format!("{key} -"),
        };
        if !file.verified {
            entry += " (unverified)";
        }
        entry += &format!("\n    {}", file.path);
        if let Some(digest) = &file.sha256 {
            entry += &format!("\n    sha256 {digest}");
        }
        entry
    }))
}

fn packages(result: &CellResult) -> Option<Listing> {
    let packages = result.packages.iter();
    Listing::new(
        packages
            .map(|package| format!("{:<10} {} {}", package.layer, package.name, package.version)),
    )
}

/// Returns the name and text of each install script. Only a cell that passed is worth installing.
fn recipes(result: &CellResult) -> Vec<(&'static str, String)> {
    if !result.verdict.passed() {
        return Vec::new();
    }
    let formats = [
        ("pip", RecipeFormat::Pip),
        ("conda", RecipeFormat::Conda),
        ("Dockerfile", RecipeFormat::Dockerfile),
    ];
    formats
        .into_iter()
        .filter_map(|(name, format)| Some((name, recipe(result, format).ok()?)))
        .collect()
}

/// Returns the cell's earlier results, newest first.
fn history(result: &CellResult, axes: &AxisSet) -> Vec<HistoryRow> {
    let mut rows = Vec::new();
    for past in result.history.iter().rev() {
        let mut details = Vec::from_iter(past.cause.map(|cause| cause.to_string()));
        for change in version_changes(past, result) {
            details.push(describe_version(axes, change));
        }
        rows.push(HistoryRow {
            day: day(past.time),
            verdict: past.verdict,
            symbol: past.verdict.symbol(),
            details,
        });
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Component, Loaded, v};
    use crate::results::samples::{result_with, results};

    #[test]
    fn a_component_is_in_the_title_and_beside_its_loaded_file() {
        for component in Component::axes() {
            let id = "framework=mine 1.0,cuda=12.9,driver=580";
            let mut cell = result_with(id, component, "9.1.0", Verdict::Works);
            let file = Loaded {
                version: Some(v("9.1.0")),
                path: "/lib/file".into(),
                sha256: None,
                asked: Some(true),
                verified: true,
            };
            let library = Library::Component(component).key();
            cell.loaded.insert(library.into(), file);
            let results = results(vec![cell]);
            let site = SiteData::new(&results);

            let expected = format!("mine 1.0 · CUDA 12.9 · {} 9.1.0", component.title);
            assert!(title(&site, &site.cells[0]).starts_with(&expected));
            let row = &library_rows(&results.cells[0], site.axes())[1];
            assert_eq!(row.title, component.title);
            assert_eq!((row.resolved, row.path), (Some("9.1.0"), Some("/lib/file")));
        }
    }
}
