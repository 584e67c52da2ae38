//! Reads from the index the few releases that a question needs and the catalog lacks.

use super::adviser::{Adviser, setting};
use super::known::{KnownBuild, KnownBuilds};
use super::problem::Certainty;
use super::search::Search;
use super::set::Setting;
use super::want::{Origin, Want};
use crate::catalog::{GpuPackage, Role};
use crate::lookup::machine::Machine;
use crate::model::{Error, Progress, Support};
use crate::requirements::Index;

/// How many large libraries one question may have read.
const MAX_LARGE_READS: usize = 3;

impl Adviser<'_> {
    /// Reads from the index what the catalog lacks in order to settle these wants. With `indexes`,
    /// it reads what an installer would take from them.
    pub(super) async fn read_missing(
        &mut self,
        wants: &[Want],
        machine: &Machine,
        indexes: Option<&[Index]>,
    ) -> Result<(), Error> {
        let Some(reader) = self
            .reader
            .as_ref()
            .filter(|_| machine.obstacle().is_none())
        else {
            return Ok(());
        };
        let mut wanted = unlisted_releases(wants, &self.known(), indexes.is_some());
        for round in 0..=MAX_LARGE_READS {
            if round > 0 {
                let known = self.known();
                wanted = unread_parts(wants, setting(&known, machine), indexes);
                if wanted.is_empty() {
                    break;
                }
            }
            for (package, project, versions) in wanted.drain(..) {
                let reading =
                    reader.read_release(&package, &project, &versions, machine.wheel_platform());
                match Box::pin(reading).await {
                    Ok(rows) => self.file.add(rows)?,
                    Err(error @ Error::Input(_)) => return Err(error),
                    // The catalog still answers, if only that the release is not known.
                    Err(error) => {
                        (self.observer)(Progress::Warning(&error.to_string()));
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}

/// A release to read: its package, its project and its bounds.
type ToRead = (GpuPackage, String, pep440_rs::VersionSpecifiers);

/// Returns what to read for the wants that no row meets. With `needs_default`, only the rows of the
/// default index count, unless a want has an index of its own.
fn unlisted_releases(wants: &[Want], known: &KnownBuilds, needs_default: bool) -> Vec<ToRead> {
    let mut wanted = Vec::new();
    for want in wants
        .iter()
        .filter(|want| !want.is_constraint && want.named_build().is_none())
    {
        let builds = known.of(&want.package);
        let Some(first) = builds.first() else {
            continue;
        };
        let counts = |known: &&KnownBuild| {
            known.wheel.index.is_none() || !needs_default || want.index.is_some()
        };
        let is_listed = builds
            .iter()
            .filter(counts)
            .any(|known| want.is_met_by(known));
        // Other releases of a library that is pinned by the dozen would cost gigabytes.
        if !is_listed
            && (first.package.role == Role::Application || want.origin == Origin::CommandLine)
        {
            let projects = first.package.projects.iter();
            for project in
                projects.filter(|project| want.project.as_ref().is_none_or(|own| own == *project))
            {
                wanted.push((
                    (*first.package).clone(),
                    project.clone(),
                    want.versions.clone(),
                ));
            }
        }
    }
    wanted
}

/// Returns what to read for the best set that only an unread library stands in the way of.
fn unread_parts(wants: &[Want], setting: Setting, indexes: Option<&[Index]>) -> Vec<ToRead> {
    let mut builds = wants
        .iter()
        .flat_map(|want| setting.known.of(&want.package));
    if !builds.any(|known| known.wheel.is_unread()) {
        return Vec::new();
    }
    let set = match indexes {
        Some(indexes) => Search::as_installed(setting, indexes).best(wants),
        None => Search::new(setting, Some(Certainty::Unread)).best(wants),
    };
    let mut wanted = Vec::new();
    for part in set.iter().flat_map(|set| &set.parts) {
        let (package, wheel) = (&part.known.package, &part.known.wheel);
        let is_unread = !part.suitability.is_within(None)
            && part.suitability.is_within(Some(Certainty::Unread));
        // If no other release has ever covered the card, this one is not worth the download.
        let mut codes = setting
            .known
            .of(&package.name)
            .iter()
            .filter_map(|known| known.wheel.code());
        let is_promising = indexes.is_some()
            || codes.any(|code| {
                setting.machine.capabilities().all(|gpu| {
                    code.coverage(gpu)
                        .is_some_and(|coverage| coverage.support >= Support::Ptx)
                })
            });
        if is_unread && is_promising && package.role == Role::Application {
            let pin = pep440_rs::VersionSpecifier::equals_version(wheel.version.clone());
            wanted.push(((**package).clone(), wheel.project.clone(), pin.into()));
        }
    }
    wanted
}
