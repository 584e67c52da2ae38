//! Markdown, CSV, JUnit and badges, each read back by a real parser.

use std::collections::HashMap;
use std::fs;

use insta::{allow_duplicates, assert_snapshot};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use roxmltree::{Document, Node};
use serde_json::{Value, json};

use crate::support::results::{cell, results};
use crate::support::{Project, Transcript};

/// Texts that some format would take for markup or a formula.
const MARKUP: [&str; 14] = [
    "<script>alert(1)</script><img src=x>",
    "a | b \\| c \\",
    "**bold** _it_ `code` ~~gone~~ a_b_c",
    "[link](http://example.com) ![](x) <http://example.com> www.example.com",
    "$x^2$ {{ site }} [^1] :smile:",
    "&amp; &#0; ]]> \"quoted\" 'too'",
    "<!-- knowngood:end -->",
    "# heading",
    "- [ ] item",
    "=1+1",
    "@SUM(A1)",
    "+cmd|' /C calc'!A0",
    "显卡 é",
    "```",
];
/// Control characters, which no format may pass on.
const CONTROLS: &str = "a\0\u{7}\u{1b}[31m\u{ffff}\u{202e}b\r\n\n\t# c\u{2028}d";

fn project_with(name: &str, cells: &[Value]) -> Project {
    let project = Project::new("");
    project.write("run/results.json", results(name, cells));
    project
}

fn printed(project: &Project, format: &str, flags: &[&str]) -> String {
    project
        .knowngood(&[&["report", "run", "--format", format], flags].concat())
        .exits(0)
        .stdout
}

/// Returns a project whose run has every verdict, a known failure, and two driver modes.
fn with_every_verdict() -> Project {
    let known = json!({ "expected": "CUDA 13 needs driver 580.", "unexpected": false });
    project_with(
        "Nightly",
        &[
            cell(
                "cuda=12.9,cudnn=9.10,framework=torch 2.9",
                "works",
                json!({ "driver_mode": "forward-compat" }),
            ),
            cell(
                "cuda=12.9,cudnn=9.9,framework=torch 2.9",
                "works",
                json!({ "unused": ["cudnn"] }),
            ),
            cell("cuda=13.0,cudnn=9.10,framework=torch 2.9", "fails", known),
            cell(
                "cuda=13.0,cudnn=9.9,framework=torch 2.9",
                "fails",
                json!({ "log": "logs/a.log" }),
            ),
            cell(
                "cuda=12.9,cudnn=9.10,framework=jax 0.7",
                "loads",
                json!({ "time": "2026-02-01T00:00:00Z" }),
            ),
            cell("cuda=12.9,cudnn=9.9,framework=jax 0.7", "error", json!({})),
            cell(
                "cuda=13.0,cudnn=9.10,framework=jax 0.7",
                "untested",
                json!({}),
            ),
            cell(
                "cuda=13.0,cudnn=9.9,framework=jax 0.7",
                "unavailable",
                json!({}),
            ),
        ],
    )
}

/// Returns a project whose run has `text` wherever a user or a log can put it.
fn with_text_everywhere(text: &str) -> Project {
    let more = |verdict: &str, expected: Option<&str>| {
        json!({
            "id": format!("{text} {verdict}"), "axes": { "framework": text, "note": format!("{text}{verdict}") }, "resolved": {},
            "gpu": text, "summary": text, "expected": expected, "unexpected": expected.is_none(), "log": "logs/a.log",
            "findings": [{ "cause": "undetermined", "summary": text, "checks": [], "evidence": [text], "fix": text }],
        })
    };
    let project = project_with(
        text,
        &[
            cell("", "fails", more("1", Some(text))),
            cell("", "fails", more("2", None)),
        ],
    );
    project.write(
        "run/logs/a.log",
        format!("log: {text}\n[[ATTACHMENT|/etc/hosts]]"),
    );
    project
}

/// The text of a Markdown document, as a reader sees it.
#[derive(Default)]
struct Rendered {
    tables: Vec<Vec<Vec<String>>>,
    /// Paragraphs and footnotes.
    prose: Vec<String>,
}

/// Parses Markdown, and panics on any markup that a table does not need.
fn render(markdown: &str) -> Rendered {
    let options =
        Options::all() - Options::ENABLE_SMART_PUNCTUATION - Options::ENABLE_OLD_FOOTNOTES;
    let mut rendered = Rendered::default();
    let mut text = String::new();
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Text(part) => text += &part,
            Event::InlineHtml(tag) if &*tag == "<br>" => text += " / ",
            Event::InlineHtml(tag) if ["<sub>", "</sub>"].contains(&&*tag) => {}
            Event::Start(Tag::Table(_)) => rendered.tables.push(Vec::new()),
            Event::Start(Tag::TableHead | Tag::TableRow) => {
                rendered.tables.last_mut().unwrap().push(Vec::new())
            }
            Event::End(TagEnd::TableCell) => {
                rendered
                    .tables
                    .last_mut()
                    .unwrap()
                    .last_mut()
                    .unwrap()
                    .push(std::mem::take(&mut text));
            }
            Event::End(TagEnd::Paragraph | TagEnd::Item) => {
                rendered.prose.push(std::mem::take(&mut text))
            }
            Event::Start(
                Tag::Paragraph | Tag::TableCell | Tag::Strong | Tag::List(Some(1)) | Tag::Item,
            ) => {}
            Event::End(_) => {}
            other => panic!("{other:?} in:\n{markdown}"),
        }
    }
    rendered
}

fn csv_rows(text: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

fn elements<'a>(document: &'a Document, name: &str) -> Vec<Node<'a, 'a>> {
    document
        .descendants()
        .filter(|node| node.has_tag_name(name))
        .collect()
}

/// Returns the text and the colour of each part of a badge.
fn badge_parts(svg: &str) -> Vec<(String, String)> {
    let part = |text: &Node| {
        let colour = text
            .prev_sibling_element()
            .unwrap()
            .attribute("fill")
            .unwrap();
        (
            text.text().unwrap().replace('\u{fe0e}', ""),
            colour.to_owned(),
        )
    };
    elements(&Document::parse(svg).unwrap(), "text")
        .iter()
        .map(part)
        .collect()
}

#[test]
fn markdown_shows_verdicts_with_evidence() {
    let Rendered { tables, prose } = render(&printed(&with_every_verdict(), "markdown", &[]));
    let fails = "✖ fails / driver-too-old, no GPU, load-only driver";
    let known = "✖ fails / driver-too-old (note 1), no GPU, load-only driver";
    assert_eq!(
        tables,
        [[
            ["framework", "CUDA", "cuDNN 9.9", "cuDNN 9.10"],
            [
                "JAX 0.7",
                "12.9",
                "! error",
                "◐ loads / no GPU, load-only driver, from 2026-02-01"
            ],
            ["JAX 0.7", "13.0", "– unavailable", "? untested"],
            [
                "PyTorch 2.9",
                "12.9",
                "✔ works / Test GPU, host driver, cuDNN not used",
                "✔ works / Test GPU, forward-compat driver"
            ],
            ["PyTorch 2.9", "13.0", fails, known],
        ]]
    );
    assert_snapshot!(prose.join("\n"), @"
    Nightly · Linux · 8 cells, 2026-02-01 to 2026-03-01
    ◐ loads with jax 0.7
    ✔ works: its checks passed on a named GPU. ◐ loads: what ran passed, but that is no proof on a GPU. ✖ fails: a check failed, crashed or timed out. ! error: the test machine was at fault. ? untested: it could not run here. – unavailable: its packages cannot be had together.
    Known failure: CUDA 13 needs driver 580.
    ");
}

#[test]
fn markdown_folds_axes() {
    let project = with_every_verdict();
    let Rendered { tables, prose } = render(&printed(
        &project,
        "markdown",
        &["--rows", "Framework", "--columns", "cudnn"],
    ));
    assert_snapshot!(prose[0], @"Nightly · Linux · 8 cells, 2026-02-01 to 2026-03-01 · Squares fold: CUDA");
    assert_eq!(tables[0][1][1], "! 1 error / – 1 unavailable");
    assert_eq!(
        tables[0][2][1],
        "✖ 1 fails / driver-too-old, no GPU, load-only driver / ✔ 1 works / Test GPU, host driver, cuDNN not used"
    );
    let by_cuda = render(&printed(
        &project,
        "markdown",
        &["--rows", "cuda", "--columns", "framework"],
    ));
    assert_snapshot!(by_cuda.tables[0][1][2], @"✔ 2 works / Test GPU, forward-compat driver (1 of 2), host driver (1 of 2), cuDNN not used (1 of 2)");
    assert_snapshot!(project.refusals(&[
        "report run --rows cudn",
        "report run --rows cuda --columns cuda",
        "report run --rows cuda --format csv"
    ]));
}

#[test]
fn markdown_has_table_per_platform() {
    let cells = [
        cell("cuda=12.9", "works", json!({})),
        cell("cuda=12.9", "loads", json!({ "platform": "wine" })),
    ];
    let Rendered { tables, prose } = render(&printed(&project_with("N", &cells), "markdown", &[]));
    assert_eq!(
        tables,
        [[["Result"], ["✔ works"]], [["Result"], ["◐ loads"]]]
    );
    assert_snapshot!(prose.join("\n"), @"
    N · Linux · 1 cell, 2026-03-01 · CUDA 12.9 · All that ran: Test GPU, host driver
    N · Wine (no evidence for Windows) · 1 cell, 2026-03-01 · CUDA 12.9 · All that ran: no GPU, load-only driver
    ✔ works: its checks passed on a named GPU. ◐ loads: what ran passed, but that is no proof on a GPU.
    ");
}

#[test]
fn update_keeps_other_bytes() {
    let project = with_every_verdict();
    let table = printed(&project, "markdown", &[]);
    const EXAMPLE: &str = "```html\n<!-- knowngood:start -->\n<!-- knowngood:end -->\n```\n";
    let file = |newline: &str, inside: &str| {
        let marked = format!("<!--KnownGood:start--> \n{inside}<!-- knowngood:end -->")
            .replace('\n', newline);
        format!("{marked}\r\n# 标题  \n{EXAMPLE}no last break")
    };
    let encodings: [fn(String) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text| {
            format!("{EXAMPLE}{text}")
                .encode_utf16()
                .flat_map(u16::to_be_bytes)
                .collect()
        },
    ];
    for (encode, newline) in encodings
        .iter()
        .flat_map(|encode| ["\n", "\r\n", "\r"].map(|newline| (encode, newline)))
    {
        let stale = encode(file(newline, "old\n"));
        project.write("README.md", &stale);
        allow_duplicates!(
            assert_snapshot!(project.knowngood(&["report", "run", "--update", "README.md", "--check"]).exits(1).messages(), @"The table in README.md is stale; run this again without --check.")
        );
        assert_eq!(fs::read(project.path("README.md")).unwrap(), stale);
        project
            .knowngood(&["report", "run", "--update", "README.md"])
            .exits(0);
        assert_eq!(
            fs::read(project.path("README.md")).unwrap(),
            encode(file(newline, &format!("\n{table}\n")))
        );
        project
            .knowngood(&["report", "run", "--update", "README.md", "--check"])
            .exits(0);
    }

    let gbk = b"\xb1\xea\xcc\xe2\n<!-- knowngood:start -->\n";
    project.write(
        "README.md",
        [&gbk[..], b"<!-- knowngood:end -->\n"].concat(),
    );
    project
        .knowngood(&["report", "run", "--update", "README.md"])
        .exits(0);
    let updated = fs::read(project.path("README.md")).unwrap();
    let added = str::from_utf8(updated.strip_prefix(gbk).unwrap()).unwrap();
    assert!(added.is_ascii());
    assert_eq!(
        render(added.trim_end_matches("<!-- knowngood:end -->\n")).tables,
        render(&table).tables
    );
}

#[cfg(unix)]
#[test]
fn update_checks_markers_and_keeps_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let project = with_every_verdict();
    let start = "<!-- knowngood:start -->\n";
    let end = "<!-- knowngood:end -->\n";
    let mut transcript = Transcript::default();
    for text in [
        "# Title".into(),
        format!("x\n{start}"),
        format!("{end}{start}"),
        format!("{start}{end}{start}{end}"),
    ] {
        project.write("real.md", &text);
        transcript.add(
            text.trim_end(),
            project
                .knowngood(&["report", "run", "--update", "real.md"])
                .refusal(),
        );
        assert_eq!(project.read("real.md"), text);
    }
    assert_snapshot!(transcript);

    project.write("real.md", format!("{start}{end}"));
    fs::set_permissions(project.path("real.md"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.md", project.path("README.md")).unwrap();
    project
        .knowngood(&["report", "run", "--update", "README.md"])
        .exits(0);
    assert!(project.path("README.md").is_symlink());
    assert!(project.read("real.md").contains("Nightly"));
    assert_eq!(
        fs::metadata(project.path("real.md"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}

#[test]
fn csv_has_row_per_cell() {
    let rows = csv_rows(&printed(&with_every_verdict(), "csv", &[]));
    assert_eq!(rows.len(), 8);
    let first = ["cudnn", "verdict", "gpu_model", "driver_mode", "time"]
        .map(|title| rows[0][title].as_str());
    assert_eq!(
        first,
        [
            "9.10",
            "works",
            "Test GPU",
            "forward-compat",
            "2026-03-01T12:00:00Z"
        ]
    );

    let odd = project_with(
        "N",
        &[cell("a=-1,b=-O2,c=x; \t=1,verdict=own", "loads", json!({}))],
    );
    let rows = csv_rows(&printed(&odd, "csv", &[]));
    assert_eq!(
        ["a", "b", "c", "vars.verdict", "verdict"].map(|title| &rows[0][title]),
        ["-1", "'-O2", "x;' =1", "own", "loads"]
    );
}

#[test]
fn junit_marks_and_counts_verdicts() {
    let project = with_every_verdict();
    project.write("run/logs/a.log", "the last line\n");
    let text = printed(&project, "junit", &[]);
    let document = Document::parse(&text).unwrap();
    let mark = |case: &Node| {
        case.first_element_child()
            .unwrap()
            .tag_name()
            .name()
            .to_owned()
    };
    let output = |case: &Node| {
        case.last_element_child()
            .unwrap()
            .text()
            .unwrap()
            .to_owned()
    };
    let cases = elements(&document, "testcase");
    let mut seen: Vec<_> = cases
        .iter()
        .map(|case| format!("{} {}", output(case).split(':').next().unwrap(), mark(case)))
        .collect();
    seen.sort();
    assert_eq!(
        seen.join(", "),
        "error error, fails failure, fails skipped, loads system-out, unavailable skipped, untested skipped, works system-out, works system-out"
    );
    assert!(
        cases
            .iter()
            .any(|case| mark(case) == "failure" && output(case).ends_with("the last line"))
    );
    for (attribute, element) in [
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ] {
        let suites = elements(&document, "testsuite");
        assert!(!suites.is_empty());
        for suite in suites {
            let count = suite
                .descendants()
                .filter(|node| node.has_tag_name(element))
                .count();
            assert_eq!(suite.attribute(attribute).unwrap(), count.to_string());
        }
    }

    let surprise = project_with(
        "N",
        &[cell(
            "n=1",
            "works",
            json!({ "expected": "Too old.", "unexpected": true }),
        )],
    );
    let text = printed(&surprise, "junit", &[]);
    let document = Document::parse(&text).unwrap();
    assert_eq!(
        elements(&document, "failure")[0].attribute("message"),
        Some("works, but was expected to fail: Too old.")
    );
}

#[test]
fn badges_are_green_only_for_works() {
    let project = with_every_verdict();
    project.write("site/badges/own.svg", "<svg/>");
    project
        .knowngood(&["report", "run", "--out", "site"])
        .exits(0);
    let is_green = |colour: &str| colour[3..5] > colour[1..3] && colour[3..5] > colour[5..7];
    let parts = |name: &str| -> Vec<String> {
        let parts = badge_parts(&project.read(name));
        assert!(
            parts
                .iter()
                .all(|(text, colour)| is_green(colour) == text.ends_with("works")),
            "{parts:?}"
        );
        parts.into_iter().map(|(text, _)| text).collect()
    };
    assert_eq!(
        parts("site/badge.svg"),
        [
            "Nightly",
            "✔ 2 works",
            "◐ 1 loads",
            "✖ 2 fails",
            "! 1 error",
            "? 1 untested"
        ]
    );
    assert_eq!(
        parts("site/badges/torch.svg"),
        ["torch", "✔ 2 works", "✖ 2 fails"]
    );
    assert_eq!(
        parts("site/badges/jax.svg"),
        ["jax", "0.7 ◐ loads", "! 1 error", "? 1 untested"]
    );

    project.write(
        "matrix.yaml",
        "vars: { n: [1] }\nworkloads: [{ name: a, run: 'true' }]",
    );
    project
        .knowngood(&["run", "--runtime", "local", "--out", "site", "--replace"])
        .exits(0);
    assert_eq!(parts("site/badge.svg"), ["Support matrix", "◐ 1 loads"]);
    let left: Vec<_> = fs::read_dir(project.path("site/badges"))
        .unwrap()
        .map(|file| file.unwrap().file_name())
        .collect();
    assert_eq!(left, ["own.svg"]);
}

#[test]
fn markup_is_escaped() {
    let mut cases = Vec::from(MARKUP.map(|text| (text, text)));
    cases.push((CONTROLS, "ab # c d"));
    for (text, shown) in cases {
        let project = with_text_everywhere(text);
        assert_markdown_shows(&project, shown);
        assert_csv_shows(&project, shown);
        assert_junit_shows(&project, shown);
        assert_badge_shows(&project, shown);
    }
}

fn assert_markdown_shows(project: &Project, shown: &str) {
    let Rendered { tables, prose } = render(&printed(
        project,
        "markdown",
        &["--rows", "note", "--columns", "framework"],
    ));
    assert_eq!(tables[0][0], ["note", shown]);
    assert_eq!(tables[0].len(), 3);
    assert_eq!(tables[0][1][0], format!("{shown}1"));
    assert!(
        prose[0].starts_with(&format!("{shown} · Linux")),
        "{}",
        prose[0]
    );
    assert_eq!(prose[2..], [format!("Known failure: {shown}")]);
    project.write(
        "README.md",
        "<!-- knowngood:start -->\n<!-- knowngood:end -->",
    );
    project
        .knowngood(&["report", "run", "--update", "README.md"])
        .exits(0);
    project
        .knowngood(&["report", "run", "--update", "README.md", "--check"])
        .exits(0);
}

fn assert_csv_shows(project: &Project, shown: &str) {
    let rows = csv_rows(&printed(project, "csv", &[]));
    assert_eq!(rows[0]["summary"].trim_start_matches('\''), shown);
    assert!(
        rows.iter()
            .flat_map(HashMap::values)
            .all(|field| !field.starts_with(['=', '+', '-', '@'])),
        "{rows:?}"
    );
}

fn assert_junit_shows(project: &Project, shown: &str) {
    let junit = printed(project, "junit", &[]);
    let document = Document::parse(&junit).unwrap();
    assert_eq!(document.root_element().attribute("name"), Some(shown));
    assert_eq!(
        elements(&document, "skipped")[0]
            .attribute("message")
            .unwrap(),
        format!("Known failure: {shown}")
    );
    let output = elements(&document, "system-out")[1]
        .text()
        .unwrap()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(output.contains(&format!("log: {shown}")), "{output}");
    assert!(!output.contains("[[ATTACHMENT|"), "{output}");
}

fn assert_badge_shows(project: &Project, shown: &str) {
    project
        .knowngood(&["report", "run", "--out", "site"])
        .exits(0);
    let svg = project.read("site/badge.svg");
    let document = Document::parse(&svg).unwrap();
    assert!(
        elements(&document, "title")[0]
            .text()
            .unwrap()
            .starts_with(&format!("{shown}: 2 fails"))
    );
    assert!(shown.starts_with(badge_parts(&svg)[0].0.trim_end_matches('…')));
    assert_eq!(
        fs::read_dir(project.path("site/badges")).unwrap().count(),
        1
    );
}

#[test]
fn empty_results_in_every_format() {
    let project = project_with("Empty", &[]);
    assert_eq!(
        render(&printed(&project, "markdown", &[])).prose,
        ["Empty has no results."]
    );
    assert!(printed(&project, "csv", &[]).starts_with("id,platform,"));
    assert_eq!(
        Document::parse(&printed(&project, "junit", &[]))
            .unwrap()
            .root_element()
            .attribute("tests"),
        Some("0")
    );
    project
        .knowngood(&["report", "run", "--out", "site"])
        .exits(0);
    assert_eq!(
        badge_parts(&project.read("site/badge.svg"))[1].0,
        "no results"
    );
}

#[test]
fn readme_table_and_badge_name_the_project_and_its_supported_releases() {
    let cell = |torch: &str, verdict, more: serde_json::Value| {
        let numpy = serde_json::json!({ "layer": "packages", "source": "pypi", "name": "numpy", "version": "2.3.1", "file": "", "sha256": "" });
        let mut fields = serde_json::json!({
            "projects": [{ "name": "mine", "version": "1.2", "commit": "0123abcdef" }],
            "packages": [numpy],
            "workloads": [{ "name": "tests", "status": "passed", "seconds": 1, "tests": { "passed": 12, "failed": 0, "skipped": 1 } }],
        });
        fields
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        crate::support::results::cell(&format!("framework=torch {torch}"), verdict, fields)
    };
    let plain = || serde_json::json!({});
    let mut cells = Vec::from_iter(
        ["2.13.0", "2.14.1", "2.15.0", "2.16.0"].map(|it| cell(it, "works", plain())),
    );
    cells.extend([
        cell("2.9.1", "loads", plain()),
        cell("2.11.0,cuda=12.9", "works", plain()),
        cell(
            "2.11.0,cuda=13.0",
            "fails",
            serde_json::json!({ "workloads": [] }),
        ),
        cell(
            "2.12.0",
            "works",
            serde_json::json!({ "overridden": "It pins another." }),
        ),
    ]);
    let project = Project::new("");
    project.write("run.json", crate::support::results::results("Mine", &cells));
    let output = project
        .command_line("report run.json --out site --link https://a.test/my(site)/")
        .exits(0);
    assert_snapshot!(output.stdout);

    for link in output.stdout.split("%29/").skip(1) {
        let page = link.split(')').next().unwrap();
        assert!(project.path("site").join(page).is_file(), "{page}");
    }
    let badge = project.read("site/badges/torch.svg");
    assert!(
        badge.contains("torch 2.13–2.16") && !badge.contains("2.11") && !badge.contains("2.12"),
        "{badge}"
    );
    project
        .command_line("report run.json --link https://me:pw@a.test")
        .exits(2);
}
