//! Works out which kinds of GPU each build of a package serves, by the rules that `lookup` uses.
//! A site shows this as a table for each package.

use rayon::prelude::*;

use super::adviser::{Adviser, setting};
use super::describe;
use super::known::{KnownBuild, KnownBuilds};
use super::problem::{Certainty, Problem};
use super::question::Question;
use super::search::Search;
use super::set::InstallSet;
use super::want::{Origin, Want};
use crate::catalog::{self, GpuPackage, WheelBuild};
use crate::lookup::answer::Answer;
use crate::lookup::machine::Machine;
use crate::model::{Platform, Version};
use crate::requirements::Dependency;

/// The builds of one package that have CUDA, the newest first.
pub struct PackageCoverage {
    pub package: GpuPackage,
    pub builds: Vec<BuildCoverage>,
}

/// One build, and how it fares on each of [`catalog::GPU_KINDS`].
pub struct BuildCoverage {
    pub wheel: WheelBuild,
    pub fits: Vec<BuildFit>,
}

/// How a build fares on one kind of GPU, with whatever it requires.
pub enum BuildFit {
    Suits {
        answer: Box<Answer>,
        through_ptx: bool,
    },
    Unsuited(Problem),
}

impl BuildCoverage {
    /// Returns the oldest driver with which it serves any GPU.
    pub fn oldest_driver(&self) -> Option<&Version> {
        self.fits
            .iter()
            .filter_map(|fit| fit.answer()?.oldest_driver.as_ref())
            .min()
    }
}

impl BuildFit {
    pub fn answer(&self) -> Option<&Answer> {
        match self {
            Self::Suits { answer, .. } => Some(answer),
            Self::Unsuited(_) => None,
        }
    }

    /// Whether the build is sure to fail, and not only unknown.
    pub fn is_ruled_out(&self) -> bool {
        matches!(self, Self::Unsuited(problem) if problem.certainty == Certainty::Certain)
    }
}

impl Adviser<'_> {
    /// Returns the coverage of every package in the catalog that has a build with CUDA.
    pub fn coverage(&self) -> Vec<PackageCoverage> {
        let packages = self.file.catalog.packages().into_par_iter();
        let all = packages.map_init(
            || self.known(),
            |known, package| {
                let of_platform = |platform| self.builds_on(platform, &package, known);
                let builds = Platform::WITH_GPU_WHEELS
                    .into_iter()
                    .flat_map(of_platform)
                    .collect();
                PackageCoverage { package, builds }
            },
        );
        all.filter(|coverage| !coverage.builds.is_empty()).collect()
    }

    fn builds_on(
        &self,
        platform: Platform,
        package: &GpuPackage,
        known: &KnownBuilds,
    ) -> Vec<BuildCoverage> {
        let mut builds = Vec::from_iter(known.of(&package.name));
        builds.retain(|build| build.wheel.platform == platform && !build.wheel.is_cpu_only());
        let mut rows = Vec::from_iter(builds.iter().map(|build| BuildCoverage {
            wheel: build.wheel.clone(),
            fits: Vec::new(),
        }));
        let question = Question::new(vec![Want::new(
            package,
            &Dependency::default(),
            Origin::CommandLine,
        )]);

        for kind in catalog::GPU_KINDS {
            let machine = Machine::with_gpu(platform, &kind.capability());
            let setting = setting(known, &machine);
            let sound = Search::new(setting, None);
            let any = Search::new(setting, Some(Certainty::Certain));
            for (build, row) in builds.iter().zip(&mut rows) {
                row.fits.push(match sound.around(build, &question.wants) {
                    Some(set) => BuildFit::Suits {
                        answer: Box::new(describe::answer(&set, &question, setting, self.runs)),
                        through_ptx: !set.parts[0].suitability.through_ptx.is_empty(),
                    },
                    None => {
                        BuildFit::Unsuited(first_problem(build, any.around(build, &question.wants)))
                    }
                });
            }
        }
        rows
    }
}

/// Returns the surest problem of the nearest set that a build is in.
fn first_problem(build: &KnownBuild, set: Option<InstallSet>) -> Problem {
    set.and_then(|set| set.problems.into_iter().next())
        .unwrap_or_else(|| {
            let message = format!(
                "The catalog does not have all that {} requires.",
                build.wheel.label()
            );
            Problem::unknown(&build.package.name, message)
        })
}
