//! Writes the text of a first matrix, with comments that tell the user how to go on.

use std::path::Path;

use super::rows::{Row, Rows};
use super::sources::Sources;
use super::suite::Suite;
use crate::model::Axis;
use crate::requirements::Project;
use crate::util::files;

const HEADER: &str = "\
# `knowngood plan` lists the cells, and `knowngood run` runs them and writes reports/index.html.
# `knowngood schema matrix` prints every key, for an editor.
version: 1
";

/// Returns the matrix. Without rows, it tests CUDA and cuDNN alone.
pub fn render(sources: &Sources, rows: &Rows, suite: &Suite) -> String {
    let folder = sources
        .package
        .as_ref()
        .map(|(root, _)| files::locate(Path::new("."), root));
    let folder = folder.and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
    let name = match sources.project.name.clone().or(folder) {
        Some(name) => format!("{name} support matrix"),
        None => "Support matrix".into(),
    };
    let mut sections = vec![format!("{HEADER}name: {}\n", quoted(&name))];
    let mut included = String::new();
    for (comment, row) in &rows.list {
        included += &format!(
            "  # {comment}\n  - {{ {} }}\n",
            row_values(row, &rows.packages)
        );
    }
    included.extend(lock_row(sources, suite));

    if rows.list.is_empty() {
        sections.push(library_axes(&sources.project));
    } else if !rows.packages.is_empty() {
        let names = Vec::from_iter(rows.packages.iter().map(|name| format!("{name}: []")));
        sections.push(format!(
            "# Every table shows the versions of these. `match` is the release that fits the rest of the row.\naxes:\n  packages: {{ {} }}\n",
            names.join(", ")
        ));
    }
    if !included.is_empty() {
        sections.push(format!("# A list in a row, such as `driver: [auto, 575]`, makes a cell for each value.\ninclude:\n{included}"));
    }
    if !suite.packages.is_empty() {
        let entries = suite
            .packages
            .iter()
            .map(|it| format!("  - {}\n", quoted(it)));
        sections.push(format!("packages:\n{}", String::from_iter(entries)));
    }
    sections.push(workloads(sources, suite));
    sections.join("\n")
}

/// Returns `axes` with the project's CUDA and cuDNN, or with recent ones if it pins neither.
fn library_axes(project: &Project) -> String {
    let axes = match (project.pinned_cuda(), project.pinned_cudnn()) {
        (None, None) => "  cuda: [12.9, 13.0]\n  cudnn: [9.12]".into(),
        (Some(cuda), None) => format!("  cuda: [{cuda}]\n  cudnn: [latest]"),
        (None, Some(cudnn)) => format!("  cudnn: [{cudnn}]"),
        (Some(cuda), Some(cudnn)) => format!("  cuda: [{cuda}]\n  cudnn: [{cudnn}]"),
    };
    format!(
        "\
# Every combination is a cell. A version stands for its newest release.
axes:
{axes}
  # driver: [auto, 575]
  # framework: [none, torch]
"
    )
}

fn row_values(row: &Row, packages: &[String]) -> String {
    let mut values = Vec::new();
    if let Some(request) = &row.framework {
        let version = request.version.as_ref().map(|it| format!(" {it}"));
        let build = request.build.as_ref().map(|it| format!("+{it}"));
        let suffix = String::from_iter(version.into_iter().chain(build));
        values.push(format!("{}: {}{suffix}", Axis::Framework, request.name));
    }
    for (number, name) in packages.iter().enumerate() {
        let series = row.package.as_ref().filter(|_| number == 0);
        values.push(format!(
            "{name}: {}",
            series.map_or("match".into(), ToString::to_string)
        ));
    }
    for (axis, version) in [
        (Axis::Cuda, &row.cuda),
        (Axis::CUDNN, &row.cudnn),
        (Axis::Python, &row.python),
    ] {
        values.extend(version.as_ref().map(|version| format!("{axis}: {version}")));
    }
    if row.is_lowest {
        values.push(format!("{}: lowest", Axis::Resolution));
    }
    values.join(", ")
}

fn lock_row(sources: &Sources, suite: &Suite) -> Option<String> {
    let (path, _) = sources.lock.as_ref()?;
    let groups = suite
        .lock_groups
        .as_ref()
        .filter(|groups| !groups.is_empty());
    let groups = groups.map_or(String::new(), |it| format!(", groups: {}", list(it)));
    let lock = word(&sources.relative(path));
    Some(format!(
        "  # The project's lock, as it is.\n  - {{ from: {{ name: locked, lock: {lock}{groups} }} }}\n"
    ))
}

fn workloads(sources: &Sources, suite: &Suite) -> String {
    let example = ["pytest", "-p", "no:cacheprovider"].map(String::from);
    let command = list(suite.command.as_deref().unwrap_or(&example));
    // A lock without pytest cannot run the tests.
    let lacks_pytest = sources.lock.is_some() && suite.lock_groups.is_none();
    let place = if lacks_pytest {
        ", where: { from: none }"
    } else {
        ""
    };
    let section = format!("workloads:\n  - builtin\n  - {{ name: tests, run: {command}{place} }}");
    let missing = match suite.command {
        Some(_) if suite.is_incomplete => "what they need",
        Some(_) => {
            return format!(
                "# With `gpu: true`, the tests are skipped without a GPU, and fail unless they use it.\n{section}\n"
            );
        }
        None => "pytest",
    };
    format!(
        "# The built-in workloads run by themselves. For your own tests, add {missing} to `packages`, and uncomment the rest.\n# {}\n",
        section.replace('\n', "\n# ")
    )
}

fn list(words: &[String]) -> String {
    format!(
        "[{}]",
        Vec::from_iter(words.iter().map(|it| word(it))).join(", ")
    )
}

/// Quotes a word unless YAML reads it as it is.
fn word(text: &str) -> String {
    match text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && text.len() > 1
        && text != "null"
    {
        true => text.to_owned(),
        false => quoted(text),
    }
}

/// Quotes a text as a JSON string, which YAML reads too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text.replace(char::is_control, " ").trim()).to_string()
}
