//! The site with the catalog: its question, the packages' pages and the feed.

use std::collections::HashSet;
use std::io::Write;

use flate2::write::GzEncoder;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::browser::{Browser, ENTER, TAB, file_url};
use crate::support::results::{cell, results};
use crate::support::{Project, eventually};

const PUBLISHED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/reports/published");

/// Makes the site of the results that `lookup` has built in.
fn published_site() -> Project {
    let project = Project::new("");
    let runs = ["nightly", "h200"].map(|name| format!("{PUBLISHED}/{name}"));
    project
        .knowngood(&["report", &runs[0], &runs[1], "--out", "site"])
        .exits(0);
    project
}

fn tables(project: &Project) -> Value {
    let script = project.read("site/cells/knowngood-answers.js");
    let quoted = &script[script.find('(').unwrap() + 1..script.rfind(')').unwrap()];
    serde_json::from_str(&serde_json::from_str::<String>(quoted).unwrap()).unwrap()
}

fn compressed_size(text: &str) -> usize {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap().len()
}

/// Returns the class of each square in the first row that has this title.
fn squares(page: &str, title: &str) -> String {
    let (_, row) = page.split_once(&format!(">{title}</a></th>")).unwrap();
    let class = Regex::new(r#"class="mark (\w+)""#).unwrap();
    let classes = class.captures_iter(row.split_once("</tr>").unwrap().0);
    Vec::from_iter(classes.map(|found| found[1].to_owned())).join(" ")
}

fn assert_links_lead_somewhere(project: &Project, name: &str) {
    let page = project.read(&format!("site/{name}"));
    let folder = project.path(&format!("site/{name}")).with_file_name("");
    for link in Regex::new(r##" href="([^"#?:]*)(?:#(build-\d+))?["#]"##)
        .unwrap()
        .captures_iter(&page)
    {
        assert!(folder.join(&link[1]).exists(), "{name}: {}", &link[1]);
        assert!(
            link.get(2)
                .is_none_or(|id| page.contains(&format!(r#"id="{}""#, id.as_str())))
        );
    }
}

#[test]
fn published_site_is_whole_in_both_languages() {
    let project = published_site();
    let front = project.read("site/index.html");
    let answers = project.read("site/cells/knowngood-answers.js");
    assert!(compressed_size(&front) + compressed_size(&answers) < 300_000);
    assert!(front.find(r#"id="find""#) < front.find(r#"id="known""#));

    // The columns run from the K80 to the RTX 50. torch 2.11 was computed on an H200.
    let torch = project.read("site/packages/torch.html");
    assert_eq!(
        squares(&torch, "2.11.0"),
        "fails fails fails fails fails loads loads loads loads works loads loads"
    );
    assert_eq!(
        squares(&torch, "2.10.0 cu126"),
        "fails read read read read read read read read read fails fails"
    );
    let (_, glance) = torch.split_once("The last on the default index").unwrap();
    let older = Regex::new(r#"class="older">([\d.]+)"#).unwrap();
    let older = older.captures_iter(glance.split_once("</tr>").unwrap().0);
    assert_eq!(
        Vec::from_iter(older.map(|found| found[1].to_owned())),
        ["2.0.1", "2.7.1", "2.7.1", "2.7.1", "2.10.0"]
    );

    let feed = project.read("site/changes.atom");
    let feed = roxmltree::Document::parse(&feed).unwrap();
    let text_of = |entry: roxmltree::Node, name: &str| {
        let child = entry.children().find(|child| child.has_tag_name(name));
        child.unwrap().text().unwrap().to_owned()
    };
    let entries = Vec::from_iter(feed.descendants().filter(|node| node.has_tag_name("entry")));
    let ids: HashSet<String> = entries.iter().map(|entry| text_of(*entry, "id")).collect();
    assert_eq!(ids.len(), entries.len());
    let entry = entries
        .iter()
        .find(|entry| text_of(**entry, "title") == "torch 2.11.0");
    assert_eq!(
        text_of(*entry.unwrap(), "summary"),
        "It drops V100. A build on the vendor's own index still serves V100. The oldest driver rises from 525.60.13 to 580.65.06."
    );
    assert_eq!(
        project
            .read("site/changes.zh.atom")
            .matches("<entry>")
            .count(),
        entries.len()
    );

    let tables = tables(&project);
    let sentences = tables["catalog"]["sentences"].as_array().unwrap().iter();
    let mut chinese = Vec::from_iter(sentences.map(|pair| pair[1].as_str().unwrap().to_owned()));
    for file in std::fs::read_dir(project.path("site/packages")).unwrap() {
        let name = format!("packages/{}", file.unwrap().file_name().display());
        assert_links_lead_somewhere(&project, &name);
        if name.ends_with(".zh.html") {
            let page = project.read(&format!("site/{name}"));
            chinese.extend(
                page.lines()
                    .filter(|line| !line.contains(r#"lang="en""#))
                    .map(str::to_owned),
            );
        }
    }
    assert_links_lead_somewhere(&project, "index.zh.html");
    let english = Regex::new(r"(?i)[ >](the|is|and|for|or|to|of|it|has|needs|only|with) ").unwrap();
    chinese.retain(|text| english.is_match(text));
    assert_eq!(chinese[..chinese.len().min(5)], [""; 0]);
}

#[test]
fn own_site_leads_with_supported_versions_and_has_the_catalog_only_if_asked() {
    let project = Project::new("");
    let ours = json!({ "projects": [{ "name": "ours", "version": "1.2" }] });
    let failure = json!({ "cause": "import-failed" });
    let mut cells = [
        cell("framework=torch 2.8.0", "loads", ours.clone()),
        cell("framework=torch 2.9.1", "loads", ours),
        cell("cuda=as-installed,framework=torch 2.10.0", "fails", failure),
    ];
    cells[2]["resolved"]["cuda"] = json!("12.8");
    project.write("run/results.json", results("Ours", &cells));
    project.write("site/packages/torch.html", "mine");
    let refusal = project.command_line("report run --out site --catalog");
    assert!(
        refusal
            .stderr
            .contains("torch.html: knowngood did not write this file")
    );
    assert_eq!(project.read("site/packages/torch.html"), "mine");

    project
        .command_line("report run --out other --catalog")
        .exits(0);
    // A release that failed as it is installed is not recommended, whatever its wheel states.
    let torch = project.read("other/packages/torch.html");
    assert_eq!(squares(&torch, "2.10.0"), ["fails"; 12].join(" "));
    assert!(torch.contains("torch 2.10.0 failed in a published run (import-failed)."));

    project.command_line("report run --out other").exits(0);
    assert!(
        !project.path("other/packages/torch.html").exists()
            && !project.path("other/changes.atom").exists()
    );
    let page = project.page("other/index.html");
    assert_eq!(
        page.section("supported"),
        "Supported versions of ours 1.2\n◐ loads torch 2.8–2.9 Linux"
    );
    assert!(!page.text().contains("What should I install?"));
}

/// Asks the page about a machine and packages, and returns the command that it shows, if any.
fn ask_page(browser: &Browser, gpu: &str, driver: &str, os: &str, packages: &[&str]) -> Value {
    let script = "const [gpu, driver, os, packages, done] = arguments;
        form.gpu.value = gpu;
        form.driver.value = driver;
        form.os.value = os;
        for (const box of packageBoxes) box.checked = packages.includes(box.value);
        form.gpu.dispatchEvent(new Event('input', { bubbles: true }));
        loadTable().then(() => setTimeout(() => done([
            [...document.querySelectorAll('#answers pre')].map(it => it.textContent),
            document.querySelector('.reply:not(.refused)') !== null,
        ])));";
    browser.post(
        "/execute/async",
        json!({ "script": script, "args": [gpu, driver, os, packages] }),
    )
}

fn ask_lookup(project: &Project, flags: &[&str], packages: &[&str]) -> Value {
    let reply = project
        .knowngood(
            &[
                &["lookup", "--offline", "--format", "json"],
                flags,
                packages,
            ]
            .concat(),
        )
        .json();
    let is_answer = reply["answers"][0].is_object();
    let install = if is_answer {
        &reply["answers"][0]["install"]
    } else {
        &reply["change"]["install"]
    };
    json!([
        Vec::from_iter(
            ["pip", "uv"]
                .iter()
                .filter_map(|name| install[name].as_str())
        ),
        is_answer
    ])
}

fn page_agrees_with_lookup(project: &Project, browser: &Browser, count: usize) {
    let tables = tables(project);
    let cards: Vec<(Vec<String>, String)> =
        serde_json::from_value(tables["cards"].clone()).unwrap();
    let sets: Vec<Vec<String>> = serde_json::from_value(tables["catalog"]["sets"].clone()).unwrap();
    let branches = [
        390, 418, 440, 450, 455, 470, 510, 520, 525, 535, 550, 560, 570, 575, 580, 590, 610,
    ];
    let rng = &mut SmallRng::seed_from_u64(19);
    let mut questions = Vec::new();
    for _ in 0..count {
        let gpu = cards.choose(rng).unwrap().0.join(" ");
        let branch = branches.choose(rng).unwrap();
        let driver = match rng.random_range(0..8) {
            0 => String::new(),
            1..4 => branch.to_string(),
            _ => format!(
                "{branch}.{}.0{}",
                rng.random_range(10..99),
                rng.random_range(1..9)
            ),
        };
        let is_arm = tables["arm"]
            .as_array()
            .unwrap()
            .iter()
            .any(|word| gpu.contains(word.as_str().unwrap()));
        let os = if !is_arm && rng.random_ratio(1, 4) {
            "windows"
        } else {
            "linux"
        };
        let packages = Vec::from_iter(sets.choose(rng).unwrap().iter().map(String::as_str));
        let by_page = ask_page(browser, &gpu, &driver, os, &packages);
        questions.push((gpu, driver, os, packages, by_page));
    }
    questions
        .par_iter()
        .for_each(|(gpu, driver, os, packages, by_page)| {
            let mut flags = vec!["--gpu", gpu, "--os", os];
            if !driver.is_empty() {
                flags.extend(["--driver", driver]);
            }
            assert_eq!(
                *by_page,
                ask_lookup(project, &flags, packages),
                "{flags:?} {packages:?}"
            );
        });
    let different: HashSet<String> = questions
        .iter()
        .map(|question| question.4.to_string())
        .collect();
    assert!(different.len() > count / 10);
}

fn pastes_and_other_questions_are_understood(project: &Project, browser: &Browser) {
    let smi = |rows: &[&str]| {
        let rows = rows
            .iter()
            .map(|row| format!("|   0  {row}  | 00000000:3B:00.0 Off |\r\n"));
        format!(
            "| NVIDIA-SMI 1.2   Driver Version: 572.13   CUDA Version: 12.8 |\r\n{}",
            String::from_iter(rows)
        )
    };
    for row in [
        "NVIDIA GeForce RTX 3060 ...  WDDM",
        "Tesla V100-SXM2...  On",
        "NVIDIA GH200 480GB  On",
    ] {
        project.write("dump", smi(&[row, row]));
        let by_page = ask_page(browser, &project.read("dump"), "", "linux", &["torch"]);
        assert_eq!(
            by_page,
            ask_lookup(project, &["--paste", "dump"], &["torch"]),
            "{row}"
        );
    }
    let two_cards = smi(&["Tesla T4  On", "Tesla P4  On"]);
    for (gpu, packages, command) in [
        (
            &*two_cards,
            &["jax"][..],
            r#"knowngood lookup jax --gpu "Tesla T4" --gpu "Tesla P4" --driver 572.13"#,
        ),
        (
            "T4 $(x)",
            &["tensorflow", "cupy"],
            r#"knowngood lookup tensorflow cupy --gpu "T4 x""#,
        ),
    ] {
        assert_eq!(
            ask_page(browser, gpu, "", "linux", packages),
            json!([[command], false])
        );
    }
    for (gpu, reply) in [
        ("Jetson Orin", "A Jetson is not covered"),
        ("Odd 1", "This GPU is not known"),
    ] {
        assert_eq!(
            ask_page(browser, gpu, "", "linux", &["torch"]),
            json!([[], false])
        );
        assert!(browser.shows(reply));
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn question_is_answered_in_one_step() {
    let project = published_site();
    let page = file_url(&project.path("site/index.html"));
    let browser = Browser::start();
    browser.resize(375);
    browser.open(&page);
    browser.evaluate(
        "addEventListener('copy', e => window.copied = e.clipboardData.getData('text/plain'))",
    );
    let tab_to = |selector: &str| {
        let is_focused =
            || browser.evaluate(&format!("document.activeElement.matches('{selector}')")) == true;
        let mut tabs = 0;
        while !is_focused() {
            browser.press(TAB);
            tabs += 1;
            assert!(tabs < 20, "{selector}");
        }
    };
    for (field, keys) in [
        ("[name=gpu]", "RTX 3060"),
        ("[name=driver]", "550"),
        ("[value=torch]", " "),
    ] {
        tab_to(field);
        keys.chars().for_each(|key| browser.press(&key.to_string()));
    }
    eventually("the answer came", || !browser.texts(".reply").is_empty());
    assert!(browser.fits_the_screen());
    tab_to(".copyable button");
    browser.press(ENTER);
    let expected = ask_lookup(
        &project,
        &["--gpu", "RTX 3060", "--driver", "550"],
        &["torch"],
    );
    assert_eq!(browser.evaluate("window.copied"), expected[0][0]);

    browser.click("[name=share]");
    let shared = browser.evaluate("window.copied");
    assert_eq!(
        shared,
        format!("{page}#gpu=RTX+3060&driver=550&packages=torch")
    );
    browser.open(
        &shared
            .as_str()
            .unwrap()
            .replace("index.html", "index.zh.html"),
    );
    eventually("the answer came", || {
        browser.texts(".reply pre")[..] == [expected[0][0].as_str().unwrap()]
    });
    assert!(browser.shows("若任由安装工具自行选择"));

    browser.open(&page);
    pastes_and_other_questions_are_understood(&project, &browser);
    page_agrees_with_lookup(&project, &browser, 40);

    ask_page(&browser, "H100", "580", "linux", &["torch", "torchvision"]);
    browser.click(".reply a.loads");
    browser.in_panel(|| assert!(browser.shows("torchvision=match")));
    browser.open(&file_url(&project.path("site/packages/torch.html")));
    assert!(browser.fits_the_screen());
    browser.click(".coverage a.fails");
    assert!(browser.texts(".build:target")[0].contains("has no code for"));
}

#[test]
#[ignore = "needs Chromium and chromedriver, and takes minutes"]
fn slow_page_agrees_with_lookup_on_500_questions() {
    let project = published_site();
    let browser = Browser::start();
    browser.open(&file_url(&project.path("site/index.html")));
    page_agrees_with_lookup(&project, &browser, 500);
}
