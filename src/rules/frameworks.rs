//! What is known of each framework: its builds, and its rule for cuDNN versions.

use std::sync::LazyLock;

use serde::Deserialize;

use super::tables::{BUILDS, FrameworkBuild};
use crate::model::{FrameworkPick, Version};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Framework {
    pub name: String,
    pub title: String,
    #[serde(default)]
    pub also_called: Vec<String>,
    pub module: Option<String>,
    pub cudnn_rule: VersionRule,
    pub install: Option<Install>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VersionRule {
    Exact,
    NoOlderMinor,
    SameMajor,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Install {
    pub package: String,
    pub public_build: String,
    majors_elsewhere: Vec<u32>,
    needs: Vec<Need>,
}

/// A package that the framework needs and does not declare.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Need {
    requirement: String,
    before: Option<Version>,
}

pub enum BuildChoice {
    Build(&'static FrameworkBuild),
    /// The vendor made none, for this reason.
    NoSuchBuild(String),
    /// There may be one, but the table does not say.
    Unknown,
}

pub fn frameworks() -> &'static [Framework] {
    static ALL: LazyLock<Vec<Framework>> = LazyLock::new(|| {
        serde_yaml::from_str(include_str!("data/frameworks.yaml")).expect("tests read this built-in file")
    });
    &ALL
}

pub fn framework(name: &str) -> Option<&'static Framework> {
    frameworks().iter().find(|framework| framework.name == name)
}

impl VersionRule {
    /// A version that is only a series (`9`) breaks the rule only if all of its releases do.
    pub fn accepts(self, built: &Version, loaded: &Version) -> bool {
        match self {
            Self::Exact => loaded.truncated(3).agrees_with(built),
            Self::SameMajor => loaded.major() == built.major(),
            Self::NoOlderMinor => {
                loaded.major() == built.major() && (loaded.precision() < 2 || loaded.minor() >= built.minor())
            }
        }
    }

    /// The versions that a framework built with `built` takes.
    pub fn wanted(self, built: &Version) -> String {
        match self {
            Self::Exact => format!("exactly {}", built.truncated(3)),
            Self::SameMajor => format!("{}.x", built.major()),
            Self::NoOlderMinor => format!("{} or a newer {}.x", built.truncated(2), built.major()),
        }
    }
}

impl Framework {
    /// The build that a cell means: the one it names, or else the one made for its CUDA.
    pub fn choose_build(&self, pick: &FrameworkPick, cuda: Option<&Version>) -> BuildChoice {
        let is_public =
            |build: &FrameworkBuild| self.install.as_ref().is_some_and(|i| i.public_build == build.build);
        let all = || BUILDS.iter().filter(|build| build.framework == self.name);
        let agreeing =
            all().filter(|build| pick.version.as_ref().is_none_or(|asked| asked.agrees_with(&build.series)));
        let Some(newest) = agreeing.max_by_key(|build| (is_public(build), &build.series)) else {
            let never_released =
                pick.version.as_ref().zip(self.install.as_ref()).filter(|(asked, install)| {
                    !install.majors_elsewhere.contains(&asked.major())
                        && all().any(|build| build.series < **asked)
                });
            return never_released.map_or(BuildChoice::Unknown, |(asked, _)| {
                BuildChoice::NoSuchBuild(format!("There is no {} {asked}.", self.title))
            });
        };
        let builds = || all().filter(|build| build.series == newest.series);
        let chosen = match (&pick.build, cuda) {
            (Some(name), _) => {
                let spelt =
                    |build: &FrameworkBuild| format!("cu{}{}", build.cuda.major(), build.cuda.minor());
                builds().find(|build| build.build == *name || spelt(build) == *name)
            }
            (None, None) => builds().max_by_key(|build| (is_public(build), &build.cuda)),
            // From CUDA 11 on, a build also runs on later minors of its major.
            (None, Some(cuda)) => builds()
                .filter(|build| {
                    cuda.agrees_with(&build.cuda)
                        || (cuda.major() >= 11 && cuda.major() == build.cuda.major() && build.cuda <= *cuda)
                })
                .max_by_key(|build| &build.cuda),
        };
        if chosen.is_none() && !is_public(newest) {
            return BuildChoice::Unknown;
        }
        chosen.map(BuildChoice::Build).unwrap_or_else(|| {
            let made: Vec<String> = builds().map(|build| build.cuda.to_string()).collect();
            let wanted = pick
                .build
                .as_ref()
                .map(|name| format!("`{name}`"))
                .or(cuda.map(|cuda| format!("for CUDA {cuda}")));
            BuildChoice::NoSuchBuild(format!(
                "{} {} has no build {}; it was built for CUDA {}.",
                self.title,
                newest.series,
                wanted.unwrap_or_default(),
                made.join(", ")
            ))
        })
    }
}

impl Install {
    pub fn needs<'a>(&'a self, series: &'a Version) -> impl Iterator<Item = String> + 'a {
        let applies = |need: &&Need| need.before.as_ref().is_none_or(|before| *series < *before);
        self.needs.iter().filter(applies).map(|need| need.requirement.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    fn choice(text: &str, cuda: Option<&str>) -> String {
        let pick = FrameworkPick::parse(text).unwrap();
        match framework(&pick.name).unwrap().choose_build(&pick, cuda.map(v).as_ref()) {
            BuildChoice::Build(build) => format!("{} {}", build.series, build.build),
            BuildChoice::NoSuchBuild(_) => "none".into(),
            BuildChoice::Unknown => "unknown".into(),
        }
    }

    #[test]
    fn a_build_follows_the_cells_cuda() {
        assert_eq!(choice("paddle 2.6.2", None), "2.6 default");
        assert_eq!(choice("paddle", Some("11.8.0")), "2.6 default");
        assert_eq!(choice("paddle 2.6.2", Some("11.6")), "2.6 post116");
        assert_eq!(choice("paddle 2.6.2", Some("12.9")), "2.6 post120");
        assert_eq!(choice("paddle 2.6.2", Some("13.0")), "none");
        assert_eq!(choice("paddle 2.6.2+cu118", Some("12.9")), "2.6 default");
        assert_eq!(choice("torch 2.9+cu130", None), "2.9 cu130");
    }

    #[test]
    fn a_gap_in_the_table_is_not_a_missing_build() {
        assert_eq!(choice("paddle 3.1", None), "unknown");
        assert_eq!(choice("paddle 1.8.5", None), "unknown");
        assert_eq!(choice("paddle 3.0", Some("13.0")), "unknown");
        assert_eq!(choice("paddle 2.9", None), "none");
    }

    #[test]
    fn each_rule_draws_its_own_line() {
        let accepts = |rule: VersionRule, loaded| rule.accepts(&v("8.6.0"), &v(loaded));
        assert!(accepts(VersionRule::NoOlderMinor, "8.9.7") && !accepts(VersionRule::NoOlderMinor, "8.5.0"));
        assert!(!accepts(VersionRule::NoOlderMinor, "9.12.0"));
        assert!(accepts(VersionRule::SameMajor, "8.5.0"));
        assert!(accepts(VersionRule::Exact, "8.6.0.163") && !accepts(VersionRule::Exact, "8.6.1"));
    }
}
