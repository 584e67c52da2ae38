//! Collects the Python requirements of one cell (a combination of versions under test) into a
//! request for uv. They are the cell's framework, and the entries under `packages` in the matrix
//! file.

use super::build::{ChosenBuild, WheelLocation, pinned_to};
use super::context::Context;
use crate::catalog;
use crate::environment::entries::{Entries, wrong_hash};
use crate::environment::index::PackageIndex;
use crate::environment::spec::{EnvironmentSpec, ProjectSource};
use crate::matrix::{EntryKind, PackageRequirement};
use crate::model::{Error, Resolution, TestedProject, Version};
use crate::packages::own_wheels::{self, OwnWheel};
use crate::packages::{
    Preference, SourceLocation, StubWheel, WheelIndex, WheelRequest, WheelTarget,
};
use crate::requirements::{Dependency, SourceProject, machine_marker};
use crate::util::digest;
use crate::util::requirement::{self, project_name, wheel_project};

/// The version of a project that has yet to be built and does not state one. It satisfies any floor
/// that a dependency sets for the project.
const UNKNOWN_VERSION: &str = "99999";

/// Everything that a cell wants installed in its Python.
#[derive(Default)]
pub struct WheelList {
    /// What uv is asked for.
    pub request: WheelRequest,
    /// The same requirements without local paths, for the lock's key.
    pub descriptions: Vec<String>,
    /// The requirements that are files of the user's.
    pub files: Vec<OwnWheel>,
    /// What the user's entries and projects require directly on the cell's machine.
    direct: Vec<Dependency>,
}

impl WheelList {
    /// Lists a cell's wheels, and records the user's projects among them in `spec`.
    pub async fn new(
        context: &Context<'_, impl PackageIndex>,
        spec: &mut EnvironmentSpec,
        build: Option<&ChosenBuild>,
        mut entries: Entries,
        target: &WheelTarget,
    ) -> Result<Self, Error> {
        let mut list = Self::default();
        if let Some(build) = build {
            list.add_framework(context, build, &entries.requirements(), target)?;
        }
        let framework_requirements = list.request.requirements.clone();
        let framework_files = list.files.len();

        // A project may require further ones by their URLs, which joins them to `entries`.
        let mut next = 0;
        while let Some((location, extras)) = entries.sources.get(next).cloned() {
            list.add_source(context, spec, &mut entries, (&location, &extras), target)
                .await?;
            next += 1;
        }
        let built_files = list.files.len();
        for entry in &entries.named {
            list.add_entry(context, entry, target)?;
        }
        let named = list.descriptions.len();
        for entry in &entries.listed {
            list.add_entry(context, entry, target)?;
        }
        let listed = list.descriptions.split_off(named);
        list.descriptions
            .extend(entries.description_of_files(&listed));
        spec.projects
            .extend(list.files[built_files..].iter().map(|wheel| TestedProject {
                name: project_name(&wheel.project),
                version: Some(wheel.version.clone()),
                commit: None,
                modified: false,
            }));
        let built = list.files[framework_files..built_files].iter();
        spec.built_projects = built.map(|wheel| project_name(&wheel.project)).collect();

        list.set_index(context, &entries, build.is_some())?;
        list.request.constraints = entries.constraints;
        list.request.is_complete = entries.is_complete;
        list.choose_releases(context, build, &framework_requirements)?;
        Ok(list)
    }

    fn set_index(
        &mut self,
        context: &Context<'_, impl PackageIndex>,
        entries: &Entries,
        has_framework: bool,
    ) -> Result<(), Error> {
        let index = match has_framework {
            true => entries.index_beside_framework(),
            false => entries.index.as_deref(),
        };
        match (index, &self.request.index) {
            (None, _) => {}
            (Some(url), WheelIndex::Public) => self.request.index = WheelIndex::Url(url.to_owned()),
            (Some(_), _) => {
                return Err(context.invalid_package(
                    "a file names an index, and the framework's build has another; set the file's in uv's or pip's own settings",
                ));
            }
        }
        Ok(())
    }

    /// Says which releases hold against any pin, and how the others are chosen.
    fn choose_releases(
        &mut self,
        context: &Context<'_, impl PackageIndex>,
        build: Option<&ChosenBuild>,
        framework_requirements: &[String],
    ) -> Result<(), Error> {
        let framework = build.map(|build| project_name(&build.package));
        let packages = context.cell.packages();
        let named = packages.filter(|(_, choice)| choice.names_a_release());
        self.request.insisted = named
            .map(|(name, _)| name.to_owned())
            .chain(framework.clone())
            .collect();

        self.request.preference = match context.cell.resolution() {
            Resolution::Highest => Preference::Newest,
            Resolution::Lowest => {
                // A named series stands for its newest release, and a project without a floor
                // would get one from years ago.
                let floored = self
                    .direct
                    .iter()
                    .filter(|it| it.has_floor() && !self.request.insisted.contains(&it.name));
                Preference::OldestOf(
                    floored
                        .map(|it| format!("{}{}", it.name, it.versions))
                        .collect(),
                )
            }
            Resolution::AsReleased => {
                let mut requirements = framework_requirements.iter();
                let own = requirements.find(|it| Some(project_name(it)) == framework);
                Preference::AsReleased(own.cloned().ok_or_else(|| {
                    Error::Unavailable(
                        "`resolution: as-released` needs a framework, whose day it takes.".into(),
                    )
                })?)
            }
        };
        Ok(())
    }

    /// Adds a project that is built from its sources. Until it has been, uv is told what its
    /// `pyproject.toml` requires, or nothing if only a build tells that.
    async fn add_source(
        &mut self,
        context: &Context<'_, impl PackageIndex>,
        spec: &mut EnvironmentSpec,
        entries: &mut Entries,
        (location, extras): (&SourceLocation, &[String]),
        target: &WheelTarget,
    ) -> Result<(), Error> {
        let tree = context.index.source(location).await?;
        let in_cache = tree.layer.root.display().to_string();
        let invalid =
            |why: String| context.invalid_package(&why.replace(&in_cache, "the project's sources"));
        let project = SourceProject::read(&tree.folder()).map_err(|it| invalid(it.to_string()))?;
        let requirements = project
            .requirements(extras)
            .map_err(|it| invalid(it.to_string()))?;
        let built = context.built.get(&tree.id());
        let wheel = built.map(|path| own_wheels::open(path)).transpose()?;

        let name = wheel.as_ref().map(|wheel| project_name(&wheel.project));
        let name = name.or(project.name()).unwrap_or_else(|| location.label());
        spec.projects.push(TestedProject {
            name: name.clone(),
            version: wheel
                .as_ref()
                .map(|it| it.version.clone())
                .or(project.version()),
            commit: tree.commit.clone(),
            modified: tree.modified,
        });

        let is_built = wheel.is_some();
        if let Some(requirements) = requirements {
            let stub = StubWheel {
                name: name.clone(),
                version: project.version().unwrap_or(UNKNOWN_VERSION.into()),
                requires_python: project.requires_python().map(str::to_owned),
                requirements: lift_urls(context, entries, requirements, target)?,
            };
            let content = digest::of_bytes(format!(
                "{:?} {:?}",
                stub.requires_python, stub.requirements
            ));
            self.descriptions.push(format!("{name}#{}", &content[..8]));
            self.note_direct(&stub.requirements, &[], target);
            self.request.stubs.push(stub);
            self.files.extend(wheel);
        } else if let Some(wheel) = wheel {
            self.note_direct(&wheel.requirements, extras, target);
            self.add_files(vec![wheel], &bracketed(extras));
        }
        if !is_built {
            spec.unbuilt.push(ProjectSource {
                name,
                tree,
                project,
            });
        }
        Ok(())
    }

    fn note_direct(&mut self, requirements: &[String], extras: &[String], target: &WheelTarget) {
        let machine = machine_marker(target.platform, Some(&target.python));
        let parsed = requirements
            .iter()
            .filter_map(|it| Dependency::parse(it).ok()?);
        self.direct
            .extend(parsed.filter(|it| it.applies_on(&machine, extras)));
    }

    /// Adds the framework's wheel, and what it needs but does not declare. `entries` are the
    /// matrix's `packages`, which may replace such a need.
    fn add_framework(
        &mut self,
        context: &Context<'_, impl PackageIndex>,
        build: &ChosenBuild,
        entries: &[String],
        target: &WheelTarget,
    ) -> Result<(), Error> {
        let framework = build.framework;
        let release = build.release.as_ref();
        // An add-on such as PaddleSlim shares only its major and minor with the framework below it.
        let series = match (release, &framework.add_on) {
            (Some(release), Some(_)) => Some(release.truncated(2)),
            _ => release.cloned(),
        };
        match build.location.as_ref().map_err(Error::clone)? {
            WheelLocation::Files(pattern) => {
                let wheels = own_wheels::find(context.folder(), pattern, target)?;
                self.add_framework_files(build, series.as_ref(), wheels);
            }
            WheelLocation::Index(index) => {
                self.add_framework_from_index(build, series.as_ref(), index)?
            }
        }
        if let Some(add_on) = &framework.add_on {
            self.add(pinned_to(add_on, release));
        }

        // No release means the newest, which this version stands for.
        let newest = Version::new(&[u32::MAX]);
        for need in framework.undeclared_needs(release.unwrap_or(&newest)) {
            let project = project_name(&need.requirement);
            if need.unless_named && entries.iter().any(|entry| names_project(entry, &project)) {
                continue;
            }
            // A cell without the cap shows what happens to someone who does not know of it.
            let is_named = context
                .cell
                .packages()
                .any(|(name, choice)| name == project && choice.names_a_release());
            let uncapped = need
                .capped_project()
                .filter(|_| is_named || context.cell.is_as_installed());
            self.add(uncapped.unwrap_or(&need.requirement).to_owned());
            self.request.excluded.extend(need.replaces.clone());
            if need.source_only {
                self.request.source_only.push(project);
            }
        }
        Ok(())
    }

    /// Adds a requirement or a pattern of wheels.
    fn add_entry(
        &mut self,
        context: &Context<'_, impl PackageIndex>,
        entry: &str,
        target: &WheelTarget,
    ) -> Result<(), Error> {
        let requirement = PackageRequirement::parse(entry)
            .map_err(|error| context.invalid_package(&error.to_string()))?;
        if requirement.kind == EntryKind::Wheel {
            let wheels = own_wheels::find(context.folder(), requirement.text, target)?;
            for wheel in &wheels {
                if !requirement.hashes.is_empty() {
                    check_hash(context, wheel, &requirement.hashes)?;
                }
                self.note_direct(&wheel.requirements, &requirement.extras, target);
            }
            self.add_files(wheels, &bracketed(&requirement.extras));
            return Ok(());
        }

        self.note_direct(&[requirement.text.to_owned()], &[], target);
        self.descriptions.push(entry.to_owned());
        self.request.requirements.push(requirement.text.to_owned());
        if !requirement.hashes.is_empty() {
            self.request
                .hashes
                .entry(project_name(requirement.text))
                .or_default()
                .extend(requirement.hashes);
        }
        Ok(())
    }

    fn add_framework_files(
        &mut self,
        build: &ChosenBuild,
        series: Option<&Version>,
        wheels: Vec<OwnWheel>,
    ) {
        // Pinning the version makes uv refuse a matching file that is of another release.
        let project = project_name(&build.package);
        if let Some(wheel) = wheels
            .iter()
            .find(|wheel| project_name(&wheel.project) == project)
        {
            self.add(pinned_to(&wheel.project, series));
        }
        let extras = build
            .package
            .find('[')
            .map_or("", |start| &build.package[start..]);
        self.add_files(wheels, extras);
    }

    fn add_framework_from_index(
        &mut self,
        build: &ChosenBuild,
        series: Option<&Version>,
        index: &WheelIndex,
    ) -> Result<(), Error> {
        let is_public = *index == WheelIndex::Public;
        // Paddle 2 keeps all of its builds on one page, as releases such as 2.6.2.post116.
        let post = build
            .name
            .as_ref()
            .filter(|name| name.starts_with("post") && !is_public);
        let requirement = match (post, &build.release) {
            (None, _) => pinned_to(&build.package, series),
            (Some(post), Some(release)) if release.precision() > 2 => {
                format!("{}=={release}.{post}", build.package)
            }
            (Some(post), _) => {
                return Err(Error::Untested(format!(
                    "The build {post} is found only by its whole release. Write all three numbers of {}.",
                    build.framework.title
                )));
            }
        };
        if !is_public && catalog::all_builds(build.framework).any(|row| row.public) {
            self.request.not_public = Some(requirement.clone());
        }
        self.request.index = index.clone();
        self.add(requirement);
        Ok(())
    }

    fn add(&mut self, requirement: String) {
        self.descriptions.push(requirement.clone());
        self.request.requirements.push(requirement);
    }

    fn add_files(&mut self, wheels: Vec<OwnWheel>, extras: &str) {
        for wheel in wheels {
            let requirement = format!("{}{extras} @ {}", wheel.project, wheel.url);
            self.request.own_wheels.push(requirement.clone());
            self.request.requirements.push(requirement);
            self.descriptions
                .push(format!("{}{extras}", wheel.description));
            self.files.push(wheel);
        }
    }
}

fn check_hash(
    context: &Context<'_, impl PackageIndex>,
    wheel: &OwnWheel,
    allowed: &[String],
) -> Result<(), Error> {
    let name = wheel.path.file_name().unwrap_or_default().to_string_lossy();
    let sha256 =
        digest::of_file(&wheel.path).map_err(Error::while_trying(format!("read {name}")))?;
    if allowed.contains(&sha256) {
        Ok(())
    } else {
        Err(context.invalid_package(&wrong_hash(&name, &sha256)))
    }
}

/// Writes extras as they follow a project's name.
fn bracketed(extras: &[String]) -> String {
    match extras {
        [] => String::new(),
        _ => format!("[{}]", extras.join(",")),
    }
}

/// Makes an entry of each requirement that has a URL, and returns the others. Left to itself, uv
/// would fetch such a project and might run its code outside any cell.
fn lift_urls(
    context: &Context<'_, impl PackageIndex>,
    entries: &mut Entries,
    requirements: Vec<String>,
    target: &WheelTarget,
) -> Result<Vec<String>, Error> {
    let machine = machine_marker(target.platform, Some(&target.python));
    let mut kept = Vec::new();
    for written in requirements {
        let parsed = requirement::parse(&written);
        let Some(mut with_url) =
            parsed.filter(|it| matches!(it.version_or_url, Some(pep508_rs::VersionOrUrl::Url(_))))
        else {
            kept.push(written);
            continue;
        };
        let marker = std::mem::take(&mut with_url.marker);
        if !entries.is_complete && !marker.is_disjoint(&machine) {
            let name = &with_url.name;
            entries
                .add(context.folder(), &with_url.to_string(), true)
                .map_err(|_| {
                    Error::Untested(format!(
                        "The project requires {name} from a URL, and only git URLs are fetched."
                    ))
                })?;
        }
    }
    Ok(kept)
}

/// Whether an entry of `packages` is for this project, with or without `nvidia-` before its name.
pub fn names_project(entry: &str, project: &str) -> bool {
    let name = match PackageRequirement::parse(entry) {
        Ok(requirement) if requirement.kind == EntryKind::Wheel => wheel_project(requirement.text),
        _ => project_name(entry),
    };
    name == project || name.trim_start_matches("nvidia-") == project
}
