//! Chooses the build of a framework that a request such as `torch 2.9+cu130` means. A build is one
//! release, made for one CUDA. The known builds come from `data/framework-builds.csv`, from the
//! catalog of wheels for a framework that has no row there, and from the user's matrix file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::packages::{GpuPackage, packages};
use super::pythons::Pythons;
use super::tables::BUILDS;
use super::vendor_builds;
use super::wheels::WheelCatalog;
use crate::model::{Framework, FrameworkBuild, FrameworkRequest, Platform, Version};

/// What the table of builds says about a request.
pub enum BuildChoice<'a> {
    Build(&'a FrameworkBuild),
    /// The vendor made no such build. The sentence says what it did make.
    NoSuchBuild(String),
    /// None of the release's known builds fits, and the vendor may have made more.
    Elsewhere,
    /// The table does not have the release.
    Unlisted,
}

/// Returns the build that `request` names, or else the one that was made for `cuda`.
/// Builds that the matrix describes come before the vendor's.
pub fn choose_build<'a>(
    framework: &'a Framework,
    request: &FrameworkRequest,
    cuda: Option<&Version>,
) -> BuildChoice<'a> {
    let (from_matrix, from_vendor): (Vec<_>, Vec<_>) =
        builds_of(framework, request).partition(|build| build.is_from_matrix);
    if let Some(build) = best_fit(&newest_release(&from_matrix), request, cuda) {
        return BuildChoice::Build(build);
    }

    let builds = newest_release(&from_vendor);
    if builds.is_empty() {
        if !from_matrix.is_empty() {
            return BuildChoice::Elsewhere;
        }
        if let Some(release) = &request.version
            && framework.complete_majors.contains(&release.major())
        {
            return BuildChoice::NoSuchBuild(format!("There is no {} {release}.", framework.title));
        }
        return BuildChoice::Unlisted;
    }

    if let Some(build) = best_fit(&builds, request, cuda) {
        BuildChoice::Build(build)
    } else if framework.has_unlisted_builds
        || builds.iter().all(|build| !build.public)
        || is_incomplete(framework, &builds)
    {
        BuildChoice::Elsewhere
    } else {
        BuildChoice::NoSuchBuild(describe_missing_build(framework, &builds, request, cuda))
    }
}

/// Whether a release is known only from the public index, though its vendor has an index too.
fn is_incomplete(framework: &Framework, builds: &[&FrameworkBuild]) -> bool {
    framework.on_torch_index && builds.iter().all(|build| build.public)
}

/// Returns all known builds of a framework: the built-in ones, and then the matrix's.
pub fn all_builds(framework: &Framework) -> impl Iterator<Item = &FrameworkBuild> {
    static FROM_WHEELS: LazyLock<Vec<FrameworkBuild>> = LazyLock::new(|| {
        let mut unlisted = Vec::new();
        for package in packages() {
            if package.framework().is_some()
                && !BUILDS.iter().any(|row| row.framework == package.name)
            {
                unlisted.extend(from_wheels(package));
            }
        }
        unlisted
    });

    let name = framework.like.as_ref().unwrap_or(&framework.name);
    let is_listed = BUILDS.iter().any(|row| row.framework == *name);
    let rows = if is_listed { &*BUILDS } else { &*FROM_WHEELS };
    rows.iter()
        .filter(move |row| row.framework == *name)
        .chain(&framework.own_builds)
}

/// Returns a row for each build of each series in the catalog of wheels, as of its newest release.
fn from_wheels(package: &GpuPackage) -> Vec<FrameworkBuild> {
    let mut rows = BTreeMap::new();
    let mut wheels = WheelCatalog::default().builds(package);
    wheels.retain(|wheel| wheel.platform == Platform::LINUX);
    let irregular = vendor_builds::irregular(package);
    for wheel in &wheels {
        let Some(cuda) = wheel.cuda.clone() else {
            continue;
        };
        let series = package.series(&wheel.release());
        // A Python that only some builds of a release have tends to lack its extensions.
        let siblings = wheels
            .iter()
            .filter(|other| other.version.release() == wheel.version.release());
        let pythons = siblings
            .map(|other| other.pythons)
            .fold(wheel.pythons, Pythons::shared_with);
        rows.entry((series.clone(), cuda.clone()))
            .or_insert(FrameworkBuild {
                framework: package.name.clone(),
                series,
                public: wheel.index.is_none(),
                source: match wheel.index {
                    Some(_) => wheel.source.clone(),
                    None => format!("the wheel of {}", wheel.label()),
                },
                build: wheel.build.clone(),
                only_if_named: irregular.iter().any(|other| other.is_same_wheel(wheel)),
                cuda,
                oldest_cuda: None,
                cudnn: wheel.cudnn.clone(),
                linked_statically: false,
                oldest_python: pythons.oldest(),
                newest_python: pythons.newest(),
                is_from_matrix: false,
                found_at: None,
            });
    }
    rows.into_values().collect()
}

/// Returns the builds of every release that `request` may mean.
pub fn builds_of<'a>(
    framework: &'a Framework,
    request: &FrameworkRequest,
) -> impl Iterator<Item = &'a FrameworkBuild> {
    all_builds(framework).filter(|build| {
        request
            .version
            .as_ref()
            .is_none_or(|version| version.agrees_with(&build.series))
    })
}

/// Keeps the builds of the newest release. A release with a build on the public index (PyPI) wins
/// over any release without one.
fn newest_release<'a>(builds: &[&'a FrameworkBuild]) -> Vec<&'a FrameworkBuild> {
    let Some(newest) = builds
        .iter()
        .max_by_key(|build| (build.public, &build.series))
    else {
        return Vec::new();
    };
    builds
        .iter()
        .copied()
        .filter(|build| build.series == newest.series)
        .collect()
}

/// Chooses among the builds of one release: the one that is named, or else the newest that runs on
/// `cuda`, or else the one on the public index.
fn best_fit<'a>(
    builds: &[&'a FrameworkBuild],
    request: &FrameworkRequest,
    cuda: Option<&Version>,
) -> Option<&'a FrameworkBuild> {
    let mut builds = builds.iter().copied();
    if let Some(name) = &request.build {
        builds.find(|build| build.build == *name || build_name(&build.cuda) == *name)
    } else if let Some(cuda) = cuda {
        builds
            .filter(|build| build.runs_on(cuda) && !build.only_if_named)
            .max_by_key(|build| &build.cuda)
    } else {
        builds.max_by_key(|build| (build.public, &build.cuda))
    }
}

/// Says that none of `builds`, which are those of one release, is the one that was asked for.
fn describe_missing_build(
    framework: &Framework,
    builds: &[&FrameworkBuild],
    request: &FrameworkRequest,
    cuda: Option<&Version>,
) -> String {
    let wanted = match (&request.build, cuda) {
        (Some(name), _) => format!("`{name}`"),
        (None, Some(cuda)) => format!("for CUDA {cuda}"),
        (None, None) => String::new(),
    };
    let built_for: Vec<String> = builds.iter().map(|build| build.cuda.to_string()).collect();
    format!(
        "{} {} has no build {wanted}; it was built for CUDA {}.",
        framework.title,
        builds[0].series,
        built_for.join(", ")
    )
}

/// Returns what most vendors call the build for a CUDA: `cu118` for 11.8.
pub fn build_name(cuda: &Version) -> String {
    format!("cu{}{}", cuda.major(), cuda.minor())
}

/// Returns the CUDA in a build's name, such as `cu118`, `post118`, `cuda12` or `cuda12x`.
pub fn cuda_of_build(name: &str) -> Option<Version> {
    let number: u32 = ["cu", "post", "cuda"].iter().find_map(|prefix| {
        name.strip_prefix(prefix)?
            .trim_end_matches('x')
            .parse()
            .ok()
    })?;
    // The oldest CUDA with builds is 9.0, so a smaller number is a major alone.
    if number < 90 {
        Some(Version::new(&[number]))
    } else {
        Some(Version::new(&[number / 10, number % 10]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::frameworks::framework;
    use crate::model::v;

    fn choice(text: &str, cuda: Option<&str>) -> String {
        let request = FrameworkRequest::parse(text).unwrap();
        match choose_build(
            framework(&request.name).unwrap(),
            &request,
            cuda.map(v).as_ref(),
        ) {
            BuildChoice::Build(build) => format!("{} {}", build.series, build.build),
            BuildChoice::NoSuchBuild(_) => "none".into(),
            BuildChoice::Elsewhere => "elsewhere".into(),
            BuildChoice::Unlisted => "unlisted".into(),
        }
    }

    #[test]
    fn a_build_follows_the_cells_cuda() {
        assert_eq!(choice("paddle 2.6.2", None), "2.6 default");
        assert_eq!(choice("paddle", Some("11.8.0")), "2.6 default");
        assert_eq!(choice("paddle 2.6.2", Some("11.6")), "2.6 post116");
        assert_eq!(choice("paddleslim 2.6.0", Some("12.9")), "2.6 post120");
        assert_eq!(choice("paddle 2.6.2", Some("13.0")), "none");
        assert_eq!(choice("paddle 2.6.2+cu118", Some("12.9")), "2.6 default");
        assert_eq!(choice("torch 2.9+cu130", None), "2.9 cu130");
        assert_eq!(choice("torch 2.9", Some("12.9")), "2.9 cu128");
        assert_eq!(choice("torch 2.9+cu129", None), "2.9 cu129");
        assert_eq!(choice("torch 2.9", None), "2.9 cu128");
        assert_eq!(choice("jax 0.10.2", Some("12.4")), "0.10.2 cuda12");
        assert_eq!(choice("tensorflow 2.21", Some("12.4")), "none");
        assert_eq!(choice("megengine", None), "1.13.0 cu101");
    }

    #[test]
    fn a_gap_in_the_table_is_not_a_missing_build() {
        assert_eq!(choice("paddle 3.1", None), "unlisted");
        assert_eq!(choice("paddle 1.6.3", None), "unlisted");
        assert_eq!(choice("paddle 3.0", Some("13.0")), "elsewhere");
        assert_eq!(choice("onnxruntime 1.30", Some("12.9")), "elsewhere");
        assert_eq!(choice("torch 2.16", Some("12.9")), "elsewhere");
        assert_eq!(choice("paddle 2.9", None), "none");
    }

    #[test]
    fn a_builds_name_tells_its_cuda() {
        let cudas = ["cu92", "cu130", "post116", "cuda12x", "mine"].map(cuda_of_build);
        assert_eq!(
            cudas,
            [
                Some(v("9.2")),
                Some(v("13.0")),
                Some(v("11.6")),
                Some(v("12")),
                None
            ]
        );
    }
}
