//! Lays out what the catalog says of each package: a page with its builds down and the kinds of GPU
//! across, and the front page's table of the last release for each kind.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};

use super::data::SiteData;
use super::releases;
use crate::catalog::{GPU_KINDS, GpuKind, Role, WheelBuild};
use crate::lookup::{BuildCoverage, BuildFit, Evidence, PackageCoverage, Survey};
use crate::model::{Platform, Target, Verdict, Version};

/// Returns the template variable `catalog`, for the front page and the feed.
pub fn overview(survey: &Survey) -> Value {
    let packages = survey.packages.iter().map(|coverage| {
        let builds = builds_on(coverage, Platform::LINUX);
        json!({ "name": coverage.package.name, "last": last_releases(&builds, |_| true) })
    });
    json!({
        "choices": survey.answers.packages,
        "packages": Vec::from_iter(packages),
        "releases": releases::find(&survey.packages),
    })
}

/// Returns the template variable `generations`, which heads each table.
pub fn generations() -> Vec<Value> {
    let generations = GPU_KINDS.chunk_by(|a, b| a.generation == b.generation);
    let heading = |kinds: &[GpuKind]| {
        let columns = kinds
            .iter()
            .map(|kind| (kind.example, Target::from_capability(&kind.capability())));
        json!({ "name": kinds[0].generation, "kinds": Vec::from_iter(columns) })
    };
    generations.map(heading).collect()
}

/// Returns the template variable `package`.
pub fn page(site: &SiteData, coverage: &PackageCoverage) -> Value {
    let mut tables = Vec::new();
    for platform in Platform::WITH_GPU_WHEELS {
        let builds = builds_on(coverage, platform);
        let mut glance =
            vec![json!({ "title": "The last release", "last": last_releases(&builds, |_| true) })];
        if builds.iter().any(|build| build.wheel.index.is_some()) {
            let last = last_releases(&builds, |wheel| wheel.index.is_none());
            glance.push(json!({ "title": "The last on the default index", "last": last }));
        }

        let mut seen = IndexSet::new();
        let mut releases = Vec::new();
        for of_release in builds.chunk_by(|a, b| a.wheel.release() == b.wheel.release()) {
            let was_run = of_release
                .iter()
                .flat_map(|build| &build.fits)
                .any(|fit| fit.answer().is_some_and(|answer| !answer.tested.is_empty()));
            // A patch may lack a build that the one before it had.
            let series = coverage.package.series(&of_release[0].wheel.release());
            let new_builds = of_release
                .iter()
                .filter(|build| seen.insert((series.to_string(), &build.wheel.build)));
            if new_builds.count() > 0 || was_run {
                releases.push(Vec::from_iter(
                    of_release.iter().map(|build| row(site, coverage, build)),
                ));
            }
        }
        if !releases.is_empty() {
            tables.push(json!({ "platform": platform, "glance": glance, "releases": releases }));
        }
    }
    json!({
        "name": coverage.package.name,
        "is_choice": coverage.package.role == Role::Application,
        "tables": tables,
    })
}

fn builds_on(coverage: &PackageCoverage, platform: Platform) -> Vec<&BuildCoverage> {
    coverage
        .builds
        .iter()
        .filter(|build| build.wheel.platform == platform)
        .collect()
}

/// Returns, for each kind of GPU, the newest of the builds that serves it and is `eligible`.
fn last_releases(
    builds: &[&BuildCoverage],
    is_eligible: impl Fn(&WheelBuild) -> bool,
) -> Vec<Option<Value>> {
    let last_for = |kind: usize| {
        let serves = |build: &&&BuildCoverage| {
            is_eligible(&build.wheel) && build.fits[kind].answer().is_some()
        };
        let wheel = &builds.iter().find(serves)?.wheel;
        Some(json!({
            "release": wheel.release(),
            "build": wheel.index.as_ref().map(|_| &wheel.build),
            "is_newest": wheel.release() == builds[0].wheel.release(),
        }))
    };
    (0..GPU_KINDS.len()).map(last_for).collect()
}

/// One build on one kind of GPU.
#[derive(Serialize)]
struct Square<'a> {
    kind: &'static str,
    class: &'static str,
    symbol: &'static str,
    meaning: &'static str,
    /// The anchor of the cell that vouches for it.
    cell: Option<&'a str>,
    note: Option<String>,
}

/// Returns a build's row, and its entry in the list of evidence.
fn row(site: &SiteData, coverage: &PackageCoverage, build: &BuildCoverage) -> Value {
    let wheel = &build.wheel;
    let mut commands: IndexMap<&str, Vec<&str>> = IndexMap::new();
    let mut problems: IndexMap<String, Vec<&str>> = IndexMap::new();
    for (kind, fit) in GPU_KINDS.iter().zip(&build.fits) {
        match fit {
            BuildFit::Suits { answer, .. } => {
                if let Some(install) = &answer.install {
                    commands.entry(&install.pip).or_default().push(kind.example);
                }
            }
            BuildFit::Unsuited(problem) => {
                // Without the card's name, most reasons hold for several cards.
                let card = Target::from_capability(&kind.capability()).to_string();
                let reason =
                    problem
                        .message
                        .replacen(&format!(" {card}, only"), " these GPUs, only", 1);
                problems.entry(reason).or_default().push(kind.example);
            }
        }
    }

    let is_one_of_several =
        coverage.package.projects.len() > 1 || coverage.package.library_for_each_cuda;
    let mut title = wheel.release().to_string();
    if wheel.index.is_some() || is_one_of_several {
        title += &format!(" {}", wheel.build);
    }
    let index = coverage
        .builds
        .iter()
        .position(|other| std::ptr::eq(other, build));
    let answer = build
        .fits
        .iter()
        .filter_map(BuildFit::answer)
        .min_by_key(|answer| &answer.oldest_driver);
    let shown = |version: Option<&Version>| {
        version
            .map(|version| version.truncated(2).to_string())
            .unwrap_or_default()
    };
    json!({
        "anchor": format!("build-{}", index.unwrap_or_default()),
        "title": title,
        "label": wheel.label(),
        "index": wheel.index,
        "date": wheel.date,
        "cuda": shown(wheel.cuda.as_ref()),
        "cudnn": shown(wheel.cudnn.as_ref()),
        "driver": shown(build.oldest_driver()),
        "squares": Vec::from_iter((0..GPU_KINDS.len()).map(|kind| square(site, build, kind))),
        "facts": answer.map(|answer| answer.facts()).unwrap_or_default(),
        "commands": Vec::from_iter(commands),
        "problems": Vec::from_iter(problems),
        "source": wheel.source,
    })
}

fn square<'a>(site: &'a SiteData, build: &BuildCoverage, index: usize) -> Square<'a> {
    let (kind, fit) = (GPU_KINDS[index], &build.fits[index]);
    let (mut cell, mut note) = (None, None);
    let (class, symbol, meaning) = match fit {
        BuildFit::Suits {
            answer,
            through_ptx,
        } => {
            let driver = answer
                .oldest_driver
                .as_ref()
                .filter(|own| Some(*own) != build.oldest_driver());
            let notes = Vec::from_iter(
                driver
                    .map(|driver| driver.major().to_string())
                    .into_iter()
                    .chain(through_ptx.then(|| "PTX".into())),
            );
            note = (!notes.is_empty()).then(|| notes.join(" "));
            let run = answer
                .tested
                .first()
                .filter(|_| answer.evidence != Evidence::Declared);
            cell = run
                .and_then(|run| site.cell_of(run))
                .map(|cell| &*cell.anchor);
            let is_of_kind = run.is_some_and(|run| run.gpu_arch == Some(kind.capability()));
            match answer.evidence {
                Evidence::Works if is_of_kind => ("works", Verdict::Works.symbol(), "computed"),
                Evidence::Works | Evidence::Loads => ("loads", Verdict::Loads.symbol(), "loaded"),
                Evidence::Declared => ("read", "●", "read from the build"),
            }
        }
        BuildFit::Unsuited(_) if fit.is_ruled_out() => {
            ("fails", Verdict::Fails.symbol(), "does not run")
        }
        BuildFit::Unsuited(_) => ("untested", "?", "unknown"),
    };
    Square {
        kind: kind.example,
        class,
        symbol,
        meaning,
        cell,
        note,
    }
}
