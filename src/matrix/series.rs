//! Expands a value that follows new releases, such as `torch last 4` or `>=0.26`, into plain ones
//! such as `torch 2.16`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::{self, WheelCatalog};
use crate::model::{Framework, Version, VersionRange};
use crate::util::requirement::project_name;

/// The releases of Python projects: those that were given, or else those in the catalog.
#[derive(Default)]
pub struct Releases {
    pub given: BTreeMap<String, Vec<Version>>,
    pub catalog: WheelCatalog,
    /// What was answered for each project that a matrix asked about.
    answers: RefCell<BTreeMap<String, Option<Vec<Version>>>>,
}

impl Releases {
    /// Returns each project that has been asked about, with its releases if they are known.
    pub fn take_answers(&self) -> BTreeMap<String, Option<Vec<Version>>> {
        self.answers.take()
    }

    fn of(&self, project: &str) -> Option<Vec<Version>> {
        let in_catalog = || Some(self.catalog.public_releases(project)).filter(|it| !it.is_empty());
        let releases = self.given.get(project).cloned().or_else(in_catalog);
        let mut answers = self.answers.borrow_mut();
        answers.insert(project.to_owned(), releases.clone());
        releases
    }
}

/// Which of a project's releases a value stands for.
pub enum Series {
    /// This many of the newest series.
    Last(usize),
    Within(VersionRange),
}

impl Series {
    /// Returns `None` for a value that stands for one release.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        if let Some(count) = text.strip_prefix("last") {
            return match count.trim().parse() {
                Ok(count @ 1..) => Ok(Some(Self::Last(count))),
                _ => Err("say how many releases, as in `last 3`, or write `latest`".into()),
            };
        }
        if !text.starts_with(['<', '>', '!']) {
            return Ok(None);
        }
        let range = VersionRange::parse(text).map_err(|error| error.to_string())?;
        Ok(Some(Self::Within(range)))
    }

    /// Returns the series, such as 2.16, that it stands for among the releases of `projects`,
    /// oldest first. Where a bound cuts a series short, its last allowed release stands for it.
    pub fn expand(&self, projects: &[String], releases: &Releases) -> Result<Vec<Version>, String> {
        let known = projects.iter().filter_map(|project| releases.of(project));
        let known: Vec<Vec<Version>> = known.collect();
        let name = projects.join(" or ");
        if known.is_empty() {
            return Err(format!(
                "neither the lock nor the catalog lists the releases of {name}; `knowngood plan --resolve` asks the index and locks them"
            ));
        }
        let all: BTreeSet<Version> = known.into_iter().flatten().collect();

        let mut chosen: BTreeMap<Version, Version> = BTreeMap::new();
        let mut newest_allowed = BTreeMap::new();
        for release in &all {
            let series = release.truncated(2);
            if !matches!(self, Self::Within(range) if !range.contains(release)) {
                newest_allowed.insert(series.clone(), release.clone());
                chosen.insert(series.clone(), series);
            } else if let Some(allowed) = newest_allowed.get(&series) {
                chosen.insert(series, allowed.clone());
            }
        }
        let mut chosen: Vec<Version> = chosen.into_values().collect();
        if let Self::Last(count) = self {
            chosen.drain(..chosen.len().saturating_sub(*count));
        }
        if chosen.is_empty() {
            return Err(format!(
                "no known release of {name} fits this; correct it, or look for new ones with `knowngood fetch --update`"
            ));
        }
        Ok(chosen)
    }
}

/// Returns the projects on the index whose releases are the framework's.
pub fn projects_of(framework: &Framework) -> Vec<String> {
    let name = framework.like.as_ref().unwrap_or(&framework.name);
    let mut packages = catalog::packages().iter();
    match (&framework.add_on, packages.find(|it| it.name == *name)) {
        (Some(add_on), _) => vec![project_name(add_on)],
        (None, Some(package)) => package.projects.clone(),
        (None, None) => vec![project_name(&framework.package)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn a_series_stands_for_its_newest_allowed_release() {
        let mut releases = Releases::default();
        let all = ["1.9", "1.10.0", "1.10.1", "1.11.0", "1.11.2", "2.0.0"];
        releases.given.insert("a".into(), all.map(v).into());
        for (text, expected) in [
            ("last 2", "1.11 2.0"),
            ("last 9", "1.9 1.10 1.11 2.0"),
            (">=1.10.1", "1.10 1.11 2.0"),
            (">1.10", "1.11 2.0"),
            ("<=1.10", "1.9 1.10"),
            (">=1.9.1, <1.11.2", "1.10 1.11.0"),
            ("<2, !=1.10", "1.9 1.11"),
        ] {
            let series = Series::parse(text).unwrap().unwrap();
            let found = series.expand(&["a".into()], &releases).unwrap();
            let found: Vec<String> = found.iter().map(ToString::to_string).collect();
            assert_eq!(found.join(" "), expected, "{text}");
        }
    }
}
