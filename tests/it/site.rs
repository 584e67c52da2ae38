//! The site, mostly in a real browser.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::browser::{Browser, ENTER, ESCAPE, TAB, file_url};
use crate::support::server::Server;
use crate::support::{Project, eventually, layer, standin};

/// Returns a made-up result on a made-up GPU.
fn cell(id: &str, verdict: &str) -> Value {
    let axes: Value = id
        .split(',')
        .filter_map(|term| term.split_once('='))
        .collect();
    json!({
        "id": id, "axes": axes, "resolved": axes, "platform": "linux", "runtime": "local",
        "gpu": "Made-up GPU", "driver_mode": "host", "verdict": verdict,
        "cause": (verdict == "fails").then_some("driver-too-old"), "summary": format!("Summary of {id}."),
        "findings": [], "notes": [], "unused": [], "loaded": {}, "checks": [], "workloads": [],
        "unexpected": false, "time": "2026-01-02T00:00:00Z", "seconds": 1,
    })
}

/// Replaces some of a result's fields.
fn with(mut cell: Value, fields: Value) -> Value {
    cell.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    cell
}

/// Makes a site of these cells, and returns the URL of its first page.
fn publish(project: &Project, name: &str, cells: Vec<Value>) -> String {
    let started = "2026-01-02T00:00:00Z";
    let results =
        json!({ "format": 1, "name": name, "harness": "0", "started": started, "cells": cells });
    project.write("run/results.json", results.to_string());
    project
        .knowngood(&["report", "run", "--out", "reports", "--replace"])
        .exits(0);
    file_url(&project.path("reports/index.html"))
}

/// Publishes two CUDAs × two cuDNNs × two drivers, where the newer CUDA fails on the older driver.
fn cube() -> (Project, String) {
    let project = Project::new("");
    let mut cells = Vec::new();
    for cuda in ["12.8", "12.9"] {
        for cudnn in ["9.9", "9.10"] {
            for driver in ["570", "580"] {
                let number = cells.len();
                let log = format!("logs/{number}.log");
                project.write(
                    &format!("run/{log}"),
                    format!("the log of number {number}\n"),
                );
                let id = format!("cuda={cuda},cudnn={cudnn},driver={driver}");
                let result = if cuda == "12.9" && driver == "570" {
                    with(cell(&id, "fails"), json!({ "expected": "Too new." }))
                } else {
                    cell(&id, "works")
                };
                cells.push(with(
                    result,
                    json!({ "log": log, "rerun": format!("rerun {number}") }),
                ));
            }
        }
    }
    let page = publish(&project, "Cube", cells);
    (project, page)
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn square_opens_cell_details() {
    let stack = standin::Stack::current();
    let old = layer("old", &standin::driver("575.57.08", "12.9"));
    let new = layer("new", &stack.driver);
    let project = Project::new(&format!(
        "axes: {{ cuda: [{}], cudnn: [{}], driver: [{old}, {new}] }}",
        layer("c", &stack.cuda),
        layer("n", &stack.cudnn)
    ));
    project.run(&[]).exits(1);
    project.run(&[]).exits(1);
    let evidence = [
        "Cause: driver-too-old",
        "Fix: Install driver 580 or newer",
        "libcuda.so.575.57.08",
        "== cudart failed",
        "knowngood run --cell",
        "History",
    ];
    let browser = Browser::start();
    for width in [1280, 375] {
        browser.resize(width);
        browser.open(&file_url(&project.path("reports/index.html")));
        assert!(browser.shows("none of these cells has been proved on a GPU"));
        assert!(browser.shows("Nothing changed."));
        assert_eq!(
            browser.texts(".square"),
            [
                "✖ fails driver-too-old · load-only",
                "◐ loads load-only · every workload skipped"
            ]
        );
        assert_eq!(
            browser.texts(".evidence"),
            ["◐ loads load-only · every workload skipped"]
        );
        assert!(browser.fits_the_screen());

        browser.click(".square.fails");
        browser.in_panel(|| {
            assert_eq!(evidence.map(|text| browser.shows(text)), [true; 6]);
            assert!(browser.fits_the_screen());
        });
        browser.click("#panel .close");
        assert!(browser.texts("#panel").is_empty());
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn view_is_pivoted_filtered_and_shared() {
    let (_project, page) = cube();
    let browser = Browser::start();
    browser.open(&page);
    assert_eq!(
        browser.texts(".ranges tbody tr"),
        [
            "Without a framework 12.8 9.9 – 9.10 570, 580 ✔ works ×4 Made-up GPU 2026-01-02",
            "Without a framework 12.9 9.9 – 9.10 580 ✔ works ×2 Made-up GPU 2026-01-02"
        ]
    );
    assert_eq!(
        browser.texts(".failure .tag"),
        ["CUDA 12.9", "driver 570", "Made-up GPU"]
    );
    assert_eq!(browser.texts(".square").len(), 8);
    assert_eq!(browser.texts(".grid tbody th"), ["12.8", "12.9"]);

    browser.click("[name='columns.driver']");
    assert_eq!(
        browser.texts(".grid thead th"),
        ["CUDA", "cuDNN 9.9", "cuDNN 9.10"]
    );
    assert_eq!(
        browser.texts(".square b"),
        [
            "✔ works ×2",
            "✔ works ×2",
            "✔ works ×1 ✖ fails ×1 1",
            "✔ works ×1 ✖ fails ×1 1"
        ]
    );
    assert!(browser.texts(".square.works").is_empty());
    browser.click("[data-axis=cudnn] summary");
    browser.click("[name='only.cudnn'][value='9.10']");
    assert_eq!(browser.texts("#status"), ["4 of 8 cells"]);
    let shared = browser.evaluate("location.href");
    let seen = browser.texts("#tables");

    browser.open(shared.as_str().unwrap());
    assert_eq!(browser.texts("#tables"), seen);
    assert_eq!(
        browser.texts("#controls [aria-pressed=true], summary.on"),
        ["CUDA", "cuDNN", "cuDNN: 9.10"]
    );
    browser.click("tr:last-child .folded");
    assert_eq!(browser.texts(".square b"), ["✖ fails1", "✔ works"]);
    browser.post("/back", json!({}));
    eventually("the view came back", || browser.texts("#tables") == seen);

    browser.click("[name=reset]");
    browser.click("[name='verdict.works']");
    browser.type_into("#controls [type=search]", "570 made-UP");
    assert_eq!(browser.texts("#status"), ["2 of 8 cells"]);
    browser.click(".evidence a");
    assert_eq!(browser.texts("#status"), ["4 of 8 cells"]);
    for (query, count) in [
        ("rows=no,cuda,cuda&columns=cuda,%&only.no=1", "8 cells"),
        ("only.cuda=1", "0 of 8 cells"),
    ] {
        browser.open(&format!("{page}?{query}"));
        assert_eq!(browser.texts("#status"), [count]);
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn cells_load_on_demand_under_sub_path() {
    let (project, _) = cube();
    let server = Server::start();
    // A browser asks for it beside a log, which names no icon.
    server.serve("/favicon.ico", "");
    for file in walkdir::WalkDir::new(project.path("reports"))
        .into_iter()
        .flatten()
    {
        let name = file
            .path()
            .strip_prefix(project.path("reports"))
            .unwrap()
            .display();
        server.serve(
            &format!("/a/b/{name}"),
            fs::read(file.path()).unwrap_or_default(),
        );
    }
    let browser = Browser::start();
    browser.open(&format!("http://{}/a/b/index.html", server.host));
    assert_eq!(
        server
            .take_requests()
            .iter()
            .filter(|request| !request.is_empty())
            .count(),
        1
    );
    assert!(!project.read("reports/index.html").contains("the log of"));

    browser.type_into(".square.fails", ENTER);
    let link = browser.evaluate("location.href");
    browser.in_panel(|| {
        assert!(browser.shows("the log of number 4") && browser.shows("Known failure: Too new."))
    });
    // From the button that closes it, the next stop is the cell's page.
    browser.press(TAB);
    browser.press(ESCAPE);
    eventually("the panel closed", || browser.texts("#panel").is_empty());
    assert_eq!(
        browser.evaluate("document.activeElement.className"),
        "square fails"
    );

    browser.open(link.as_str().unwrap());
    browser.in_panel(|| {
        browser.evaluate(
            "addEventListener('copy', e => window.copied = e.clipboardData.getData('text/plain'))",
        );
        browser.click(".copyable button");
        assert_eq!(browser.evaluate("window.copied"), "rerun 4");
        browser.click("h2 a");
    });
    eventually("the log opened", || {
        browser.evaluate("location.pathname") == "/a/b/logs/4.log"
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn chinese_dark_mode_and_labels() {
    let (_project, page) = cube();
    let browser = Browser::start();
    browser.resize(375);
    browser.open(&format!("{page}?verdict=fails"));
    browser.click("#language");
    assert_eq!(browser.texts("#status"), ["2 个组合（共 8 个）"]);
    assert_eq!(
        browser.texts(".square")[0],
        "✖ 失败1 驱动过旧 · Made-up GPU"
    );
    assert!(browser.shows("已知可用"));
    assert!(browser.fits_the_screen());

    let tree = browser.devtools("Accessibility.getFullAXTree", json!({}));
    let is_control = |node: &&Value| {
        ["button", "link", "searchbox", "textbox", "combobox"]
            .iter()
            .any(|role| node["role"]["value"] == *role)
    };
    let controls: Vec<&Value> = tree["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_control)
        .collect();
    assert!(controls.len() > 15);
    assert!(controls.iter().all(|node| node["name"]["value"] != ""));

    let ink = || browser.evaluate("getComputedStyle(document.body).color");
    let light = ink();
    let dark_system = json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] });
    browser.devtools("Emulation.setEmulatedMedia", dark_system);
    assert_ne!(ink(), light);
    browser.click("#theme");
    assert_eq!(ink(), light);
    browser.click(".square");
    browser.in_panel(|| {
        assert!(browser.shows("已知失败： Too new."));
        assert!(!browser.shows("Known failure"));
        assert_eq!(ink(), light);
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn readable_without_scripts() {
    let (_project, page) = cube();
    let browser = Browser::without_scripts();
    browser.open(&page);
    assert_eq!(browser.texts("noscript .square").len(), 8);
    assert!(browser.shows("9.9 – 9.10"));
    assert!(browser.shows("Too new."));
    assert!(browser.texts("button").is_empty());
    browser.click("#language");
    browser.click(".square.fails");
    assert!(browser.shows("the log of number 4"));
    assert!(browser.shows("重新运行"));
    browser.click(".way-back .zh:last-child");
    assert!(browser.shows("Run it again"));
    assert!(!browser.shows("重新运行"));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn results_show_their_caveats() {
    let project = Project::new("");
    let past = |verdict| {
        json!([{ "time": "2026-01-01T00:00:00Z", "verdict": verdict, "resolved": { "cuda": "12.8.0" },
        "gpu": "Made-up GPU", "driver_mode": "host" }])
    };
    let cells = vec![
        with(
            cell("cuda=12.8", "works"),
            json!({ "driver_mode": "forward-compat", "unused": ["cuda"] }),
        ),
        with(cell("cuda=12.8", "works"), json!({ "platform": "wine" })),
        with(
            cell("cuda=12.8.1", "fails"),
            json!({ "platform": "windows", "unexpected": true, "history": past("works") }),
        ),
    ];
    let browser = Browser::start();
    let page = publish(&project, "Three", cells);
    browser.open(&page);
    assert_eq!(
        browser.texts("#known h3"),
        ["Linux", "Wine (no evidence for Windows)"]
    );
    assert!(
        browser.texts(".ranges tbody")[0]
            .contains("not used12.8 ✔ works Made-up GPU · forward-compat")
    );
    assert_eq!(browser.texts("[aria-label=Windows] .square b"), ["✖ fails"]);
    assert_eq!(
        browser.texts("[aria-label=Linux] small"),
        ["Made-up GPU · forward-compat · CUDA not used"]
    );
    let changes = browser.texts("#changes details");
    assert!(changes[0].starts_with("Regressed 1 ✔ works → ✖ fails"));
    assert!(changes[0].contains("CUDA 12.8.0 → 12.8.1"));
    browser.open(&format!("{page}?rows=&columns="));
    assert_eq!(browser.texts(".square").len(), 3);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn markup_is_escaped() {
    const TEXT: &str = "</script></noscript><!--\"'><u>{{ 1 }}[[Close]]$&\u{1b}\u{202e}x";
    let project = Project::new("");
    project.write("run/logs/a.log", TEXT);
    let timing =
        json!({ "name": TEXT, "median_us": 2, "interval_us": [1, 3], "throttled": [TEXT] });
    let check = json!({
        "name": TEXT, "status": "failed", "reason": TEXT, "seconds": 1, "imported": { TEXT: TEXT },
        "variants": [{ "name": TEXT, "status": "failed" }], "dlls": [{ "path": TEXT }],
        "timings": [with(timing.clone(), json!({ "earlier": [timing] }))],
    });
    let marked_up = |number: usize, verdict| {
        let axes =
            json!({ "framework": TEXT, "cuda": TEXT, "os": TEXT, TEXT: format!("{TEXT}{number}") });
        let fields = json!({
            "id": format!("{TEXT}{number}"), "axes": axes, "resolved": axes, "platform": TEXT, "gpu": TEXT,
            "runtime": TEXT, "summary": TEXT, "notes": [TEXT], "unused": [TEXT], "expected": TEXT, "rerun": TEXT,
            "log": "logs/a.log", "checks": [check], "workloads": [check],
            "loaded": { TEXT: { "path": TEXT, "sha256": TEXT, "asked": false, "verified": false } },
            "findings": [{ "cause": "driver-too-old", "summary": TEXT, "checks": [], "evidence": [TEXT], "fix": TEXT }],
            "prediction": { "outlook": "unknown", "why": TEXT, "sources": [TEXT] },
            "history": [{ "time": "2026-01-01T00:00:00Z", "verdict": "loads", "resolved": { "cuda": format!("1{TEXT}") } }],
        });
        with(cell("", verdict), fields)
    };
    let page = publish(
        &project,
        TEXT,
        vec![
            marked_up(1, "works"),
            marked_up(2, "fails"),
            with(marked_up(3, "works"), json!({ "platform": "linux" })),
        ],
    );
    let shown = TEXT.replace(['\u{1b}', '\u{202e}'], "\u{fffd}");
    for (browser, has_scripts) in [
        (Browser::start(), true),
        (Browser::without_scripts(), false),
    ] {
        let is_text = || {
            let text = browser.texts("body").concat();
            assert!(text.contains(&shown));
            assert!(!text.contains(['\u{1b}', '\u{202e}']));
            assert_eq!(browser.evaluate("document.querySelectorAll('u').length"), 0);
        };
        for page in [page.clone(), page.replace("index.html", "index.zh.html")] {
            browser.open(&page);
            is_text();
            if has_scripts {
                browser.type_into("[name=gpu]", "V100");
                eventually("an answer came", || {
                    !browser.texts("#reading").concat().is_empty()
                });
                is_text();
            }
            assert_eq!(browser.texts("h1"), vec![shown.clone()]);
            assert_eq!(browser.texts(".square").len(), 3);
            browser.open(
                browser
                    .evaluate("document.querySelector('.square.fails').href")
                    .as_str()
                    .unwrap(),
            );
            is_text();
        }
    }
}

/// Returns each answer's axes, evidence and caveats, as `lookup` gives them and as the page does.
fn answers_of_both(project: &Project, browser: &Browser, flags: &[&str]) -> [Value; 2] {
    let reply = project
        .knowngood(&[&["lookup", "--from", "reports", "--format", "json"], flags].concat())
        .json();
    let answers = reply["answers"].as_array().unwrap().iter();
    let by_command: Value = answers
        .map(|answer| json!([answer["axes"], answer["evidence"], answer["caveats"]]))
        .collect();
    let by_page = browser.evaluate(
        "[...document.querySelectorAll('#answers tbody tr')].map(row => [
            Object.fromEntries([...row.querySelectorAll('[data-key]:not(:empty)')].map(it => [it.dataset.key, it.innerText])),
            row.querySelector('.mark').classList[1],
            [...row.querySelectorAll('.doubt')].map(it => it.innerText),
        ])",
    );
    assert!(
        reply["change"]["summary"]
            .as_str()
            .is_none_or(|change| browser.shows(change)),
        "{reply}"
    );
    [by_command, by_page]
}

/// Returns results of several cards, drivers and platforms, so that machines get different answers.
fn varied_cells() -> Vec<Value> {
    let loads = |id| {
        with(
            cell(id, "loads"),
            json!({ "gpu": null, "driver_mode": "load-only" }),
        )
    };
    vec![
        cell(
            "cuda=13.0.3,cudnn=9.12.0,driver=580.65.06,gpu=sm_90",
            "works",
        ),
        cell(
            "cuda=12.9.1,cudnn=9.10.2,driver=570.26,framework=torch 2.8.0,gpu=sm_80",
            "works",
        ),
        cell(
            "cuda=12.9.1,cudnn=9.10.2,driver=535.54,framework=torch 2.8.0,gpu=sm_80",
            "fails",
        ),
        with(
            cell("cuda=12.8.1,cudnn=9.8.0,driver=572.13,gpu=sm_86", "works"),
            json!({ "platform": "windows" }),
        ),
        loads("cuda=11.8.0,cudnn=8.9.7,driver=575.57.08,framework=paddle 2.6.2"),
        loads("cuda=10.2.89,cudnn=7.6.5,driver=575.57.08"),
    ]
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn find_mine_agrees_with_lookup() {
    let project = Project::new("");
    let browser = Browser::start();
    browser.open(&publish(&project, "Six", varied_cells()));
    let fill = |field: &str, text: &str| {
        let script =
            "const [name, value, done] = arguments, field = document.getElementsByName(name)[0];
            field.value = value;
            field.dispatchEvent(new Event('input', { bubbles: true }));
            loadTable().then(() => setTimeout(done));";
        browser.post(
            "/execute/async",
            json!({ "script": script, "args": [field, text] }),
        );
    };
    let mut different = std::collections::HashSet::new();
    let mut compare = |flags: &[&str]| {
        let [by_command, by_page] = answers_of_both(&project, &browser, flags);
        assert_eq!(by_command, by_page, "{flags:?}");
        different.insert(by_page.to_string());
    };
    for gpu in [
        "GeForce 920M",
        "v100",
        "NVIDIA GeForce RTX 5090",
        "sm_90",
        "Odd 1",
    ] {
        fill("gpu", gpu);
        for driver in ["390.1", "450.80.01", "525", "550.54.15", "580.10"] {
            fill("driver", driver);
            compare(&["--gpu", gpu, "--driver", driver]);
        }
    }
    let smi = |driver: &str, row: &str| {
        format!(
            "| NVIDIA-SMI 1.2   Driver Version: {driver}   CUDA Version: 12.8 |\r\n|   0  {row}  | 00000000:3B:00.0 Off |\r\n"
        )
    };
    for dump in [
        smi("570.26", "Tesla V100-SXM2...  On"),
        smi("572.13", "NVIDIA GeForce RTX 3060 ...  WDDM"),
        smi("535.54", "A100-PCIE-40GB  On"),
        smi("470.42", "GeForce RTX 208...  Off"),
        "GPU 0: Tesla T4 (UUID: GPU-1)".into(),
        "name, driver_version\nNVIDIA H200, 580.178.04\n".into(),
    ] {
        project.write("dump", &dump);
        fill("gpu", &dump);
        compare(&["--paste", "dump"]);
    }
    assert!(different.len() > 10);
    browser.click("#answers .works");
    browser.in_panel(|| assert!(browser.shows("cuda=13.0.3")));
    browser.click("#panel .close");
    fill("gpu", "$ nvidia-smi\ncommand not found");
    assert!(browser.shows("That names no GPU or driver"));
    assert!(browser.texts("#answers table").is_empty());
}

#[test]
fn removes_only_stale_pages() {
    let (project, _) = cube();
    let user_files = [
        "reports/CNAME",
        "reports/cells/cell-0123456789.html",
        "reports/logs/mine.log",
        "matrix.yaml",
    ];
    for name in user_files {
        project.write(name, "mine");
    }
    let list = project.read("reports/cells/knowngood-files.txt");
    project.write(
        "reports/cells/knowngood-files.txt",
        format!("{list}CNAME\n../matrix.yaml\n"),
    );
    publish(
        &project,
        "Cube",
        vec![cell("cuda=12.8,cudnn=9.9,driver=570", "works")],
    );
    assert_eq!(
        list.lines()
            .filter(|page| project.path(&format!("reports/{page}")).exists())
            .count(),
        1
    );
    assert!(user_files.iter().all(|name| project.read(name) == "mine"));
    publish(&project, "Empty", Vec::new());
    assert_snapshot!(project.page("reports/index.html").section("known"), @"
    Known to work
    Nothing has been proved on a GPU.
    ");
}

#[test]
fn only_passing_cells_have_install_commands() {
    let project = Project::new("");
    let wheel = json!({ "layer": "packages", "source": "pypi", "name": "fine", "version": "1", "file": "a.whl", "sha256": "" });
    for (verdict, has_them) in [("works", true), ("fails", false)] {
        publish(
            &project,
            "One",
            vec![with(
                cell("python=3.12.1", verdict),
                json!({ "packages": [wheel] }),
            )],
        );
        assert_eq!(project.pages().contains("fine==1"), has_them);
    }
}

#[test]
fn published_links_are_stable() {
    let project = Project::new("");
    let published = concat!(env!("CARGO_MANIFEST_DIR"), "/reports/published/h200");
    project
        .knowngood(&["report", published, "--out", "reports"])
        .exits(0);
    let page = project.read("reports/cells/cell-8099de903e.html");
    assert!(page.contains("here=machine"));
    assert!(page.contains("../logs/here-machine-679c253d.log"));
}
