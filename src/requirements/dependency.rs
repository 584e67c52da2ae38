//! Parses a Python requirement into a `Dependency`.

use pep440_rs::{Operator, VersionSpecifiers};
use pep508_rs::{MarkerTree, VersionOrUrl};
use percent_encoding::percent_decode_str;

use super::error::ProjectError;
use crate::catalog;
use crate::model::{Framework, Platform, Version};
use crate::util::requirement::{self, Location, project_name};
use crate::util::text;

/// A package that a project needs, from pip or from conda.
#[derive(Clone, Default)]
pub struct Dependency {
    /// Its normalised name.
    pub name: String,
    pub extras: Vec<String>,
    pub versions: VersionSpecifiers,
    /// Whether it comes from a file or a repository whose version is not known.
    pub is_from_url: bool,
    pub is_from_conda: bool,
    /// The requirement as it was written, for the matrix's `packages`. It is `None` for a package
    /// that is optional, or that comes from conda or a URL.
    pub pip_requirement: Option<String>,
    /// The machines on which it applies.
    pub marker: MarkerTree,
    /// The project's extra or dependency group that it belongs to.
    pub group: Option<String>,
    /// The URL of the one index that it must come from.
    pub index: Option<String>,
    /// The SHA-256 digests of the wheels that a lock file allows.
    pub hashes: Vec<String>,
    /// The folder, file or git URL that a lock file takes it from, as pip would write it.
    pub location: Option<String>,
    /// Where it was written, such as `requirements.txt:3`.
    pub place: String,
}

impl Dependency {
    /// Parses a Python requirement. Returns `None` for an empty one, and for a path or URL that
    /// does not tell its project.
    pub fn parse(written: &str) -> Result<Option<Self>, ProjectError> {
        // pip allows a comma after the last bound.
        let written = written.trim().trim_end_matches(',');
        if written.is_empty() {
            return Ok(None);
        }
        if is_unnamed(written) {
            return match name_in_location(written) {
                Some(name) => Ok(Self::parse(&format!("{name} @ {written}")).ok().flatten()),
                None => Ok(None),
            };
        }
        let Some(requirement) = requirement::parse(written) else {
            return Err(ProjectError::InvalidRequirement(written.to_owned()));
        };

        let mut dependency = Self::from_requirement(requirement);
        if dependency.pip_requirement.is_some() {
            dependency.pip_requirement = Some(written.to_owned());
        }
        Ok(Some(dependency))
    }

    pub fn from_requirement(requirement: pep508_rs::Requirement<Location>) -> Self {
        let mut dependency = Self {
            name: requirement.name.to_string(),
            extras: requirement.extras.iter().map(ToString::to_string).collect(),
            pip_requirement: Some(requirement.to_string()),
            marker: requirement.marker,
            ..Self::default()
        };
        match requirement.version_or_url {
            None => {}
            Some(VersionOrUrl::VersionSpecifier(versions)) => dependency.versions = versions,
            Some(VersionOrUrl::Url(Location(url))) => {
                dependency.pip_requirement = None;
                match wheel_pin(&url) {
                    Some(pin) => dependency.versions = pin,
                    None => dependency.is_from_url = true,
                }
            }
        }
        dependency
    }

    /// Whether it can apply on a machine of which `machine` holds, with these extras of the project.
    pub fn applies_on(&self, machine: &MarkerTree, extras: &[String]) -> bool {
        let has_extra = |name: &pep508_rs::ExtraName| {
            // uv writes an extra that excludes others as `extra-5-thing-cu126`.
            let name = name.to_string();
            extras
                .iter()
                .any(|extra| name == *extra || name.ends_with(&format!("-{extra}")))
        };
        let mut marker = self.marker.clone().simplify_extras_with(has_extra);
        let needs_other_extra = !marker.evaluate_extras(&[]);
        marker.and(machine.clone());
        !needs_other_extra && !marker.is_false()
    }

    /// Returns the one release or series that it asks for, such as `2.6.2.post116`.
    pub fn pin(&self) -> Option<String> {
        let bound = self.versions.iter().find(|bound| {
            matches!(
                bound.operator(),
                Operator::Equal | Operator::EqualStar | Operator::ExactEqual
            )
        })?;
        Some(bound.version().to_string())
    }

    /// Whether its bounds name an oldest release.
    pub fn has_floor(&self) -> bool {
        use Operator::{EqualStar, GreaterThan, GreaterThanEqual, TildeEqual};
        let mut operators = self.versions.iter().map(|bound| bound.operator());
        operators.any(|it| matches!(it, GreaterThan | GreaterThanEqual | TildeEqual | EqualStar))
    }

    /// Returns the numbers of its pin: 2.6.2 for `==2.6.2.post116`.
    pub fn pinned_version(&self) -> Option<Version> {
        Version::leading(&self.pin()?)
    }

    /// Whether its bounds accept some release of a series such as 2.9. Trying the patch numbers 0,
    /// 1 and 99 is enough for the usual bounds.
    pub fn allows(&self, series: &Version) -> bool {
        [0, 1, 99]
            .iter()
            .filter_map(|patch| format!("{series}.{patch}").parse().ok())
            .any(|release| self.versions.contains(&release))
    }

    /// Returns the CUDA that its extras or name ask for, as `jax[cuda12]` and `cupy-cuda12x` do.
    pub fn cuda_in_name(&self) -> Option<Version> {
        let names = self.extras.iter().chain([&self.name]);
        names
            .flat_map(|name| name.split('-'))
            .filter(|word| word.starts_with("cuda"))
            .find_map(catalog::cuda_of_build)
    }

    /// Returns its name without the build: `cupy` for `cupy-cuda12x`, `tensorflow` for
    /// `tensorflow-gpu`.
    pub fn family(&self) -> &str {
        match self.name.rsplit_once('-') {
            Some((start, end)) if end == "gpu" || catalog::cuda_of_build(end).is_some() => start,
            _ => &self.name,
        }
    }

    /// Whether this is the package of a framework.
    pub fn provides(&self, framework: &Framework) -> bool {
        let mut packages = catalog::packages().iter();
        // conda has one name for all builds, and pip another for the one without CUDA.
        if !self.is_from_conda && packages.any(|it| it.overwritten_by.as_ref() == Some(&self.name))
        {
            return false;
        }
        let mut names = Vec::new();
        // An add-on, such as PaddleSlim, has a package of its own. Any other framework that is
        // `like` another only shares the other's package, so no dependency implies it.
        if let Some(add_on) = &framework.add_on {
            names.push(add_on);
        } else if framework.like.is_none() {
            names.push(&framework.package);
        }
        // conda calls PyTorch `pytorch`. Short aliases such as `tf` are other projects on PyPI.
        let aliases = framework.also_called.iter();
        names.extend(aliases.filter(|alias| alias.len() > framework.name.len()));

        names
            .iter()
            .any(|name| project_name(name).split('-').next() == Some(self.family()))
    }
}

/// Whether a requirement is only a path or a URL, which does not say what it installs.
fn is_unnamed(written: &str) -> bool {
    let start = written.split([';', '@']).next().unwrap_or(written).trim();
    let is_archive = [".whl", ".zip", ".gz"]
        .iter()
        .any(|extension| start.ends_with(extension));
    is_archive || start.starts_with('.') || start.contains(['/', '\\'])
}

/// Returns the project of a path or URL that ends in a wheel or in `#egg=NAME`.
fn name_in_location(location: &str) -> Option<String> {
    let name = match location.split_once("#egg=") {
        Some((_, egg)) => project_name(egg),
        None => wheel_pin(location).map(|_| requirement::wheel_project(location))?,
    };
    name.parse::<pep508_rs::PackageName>()
        .ok()
        .filter(|_| !name.is_empty() && !is_unnamed(&name))?;
    Some(name)
}

/// Returns the marker that holds for CPython on a platform, in a series such as 3.12 if one is given.
pub fn machine_marker(platform: Platform, python: Option<&Version>) -> MarkerTree {
    let [platform, system, name, machine] = platform.marker_values();
    let mut marker = format!(
        "sys_platform == '{platform}' and platform_system == '{system}' and os_name == '{name}' \
         and platform_machine == '{machine}' and implementation_name == 'cpython' \
         and platform_python_implementation == 'CPython'"
    );
    if let Some(python) = python {
        // A series stands for its latest patches.
        let patch = if python.precision() < 3 { ".99" } else { "" };
        marker += &format!(" and python_full_version == '{python}{patch}'");
    }
    marker.parse().expect("the marker is valid")
}

/// Returns a pin such as `==2.1.0+cu118` for a URL that ends in a wheel of that version.
fn wheel_pin(url: &str) -> Option<VersionSpecifiers> {
    let path = url.split(['#', '?']).next()?.trim();
    let file_name = percent_decode_str(text::file_name(path)).decode_utf8_lossy();
    let version = file_name.strip_suffix(".whl")?.split('-').nth(1)?;
    format!("=={version}").parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn forms_that_pip_takes_are_read() {
        for (written, expected) in [
            ("Torch_Audio (>=2.1)", "torch-audio>=2.1"),
            ("torch>=2.1,", "torch>=2.1"),
            ("torch [a, b] == 2.1 ; python_version < '3.9'", "torch==2.1"),
            (
                "torch @ ./my%20wheels/torch-2.1%2Bcu118-py3-none-any.whl",
                "torch==2.1+cu118",
            ),
            ("torch @ ${WHEEL}", "torch"),
        ] {
            let Dependency { name, versions, .. } = Dependency::parse(written).unwrap().unwrap();
            assert_eq!(format!("{name}{versions}"), expected);
        }
    }

    #[test]
    fn a_name_that_ends_in_punctuation_is_refused() {
        for written in ["torch-==2", "torch_ >1", "jax[cuda-]", "jax[a., b]"] {
            assert!(Dependency::parse(written).is_err(), "{written}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_is_read_has_a_name(written in r"a[a1é._\-\[\](), =<!~;@']{0,8}") {
            if let Ok(Some(dependency)) = Dependency::parse(&written) {
                prop_assert!(dependency.name.starts_with('a'));
            }
        }
    }
}
