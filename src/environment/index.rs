//! Answers a [`PackageRequest`], such as "cuDNN 9.1 for CUDA 12", with a [`Pin`]: the exact
//! packages. The answer comes from the lock file, or else from conda-forge and the Python index.
//!
//! This file knows which packages hold each CUDA, driver, Python, base image and component (a
//! library on top of CUDA, such as cuDNN or NCCL). A series is a version prefix, such as 12.9.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::request::{PackageRequest, Series, cuda_family};
use crate::catalog;
use crate::model::{Component, Error, Platform, Version};
use crate::packages::conda::CondaBuild;
use crate::packages::{
    Dependencies, Fetcher, NoSolution, Package, Pin, SourceLocation, SourceTree, WheelRequest,
    WheelTarget, conflict,
};
use crate::util::requirement::project_name;

/// The first CUDA that NVIDIA publishes as a set of wheels. Older ones come from conda-forge.
const FIRST_CUDA_WITH_WHEELS: [u32; 2] = [11, 8];
/// conda-forge has the branches after this one.
const LAST_DRIVER_FROM_DEBIAN: u32 = 550;
/// The CUDA majors whose wheels are searched for a component, when the cell names no CUDA.
const WHEEL_CUDA_MAJORS: [u32; 3] = [11, 12, 13];

/// The source of answers for the resolver. Tests put a fake in its place.
pub trait PackageIndex {
    /// Returns the platform that packages are chosen for.
    fn platform(&self) -> Platform;

    /// Fails with [`Error::Unavailable`] if no packages satisfy the request.
    async fn find(&self, request: &PackageRequest) -> Result<Pin, Error>;

    /// Returns the sources of a project of the user's.
    async fn source(&self, location: &SourceLocation) -> Result<SourceTree, Error>;
}

impl PackageIndex for Fetcher {
    fn platform(&self) -> Platform {
        self.platform
    }

    async fn find(&self, request: &PackageRequest) -> Result<Pin, Error> {
        let look_up = Box::pin(look_up(self, request));
        self.pin(request.lock_key(self.platform), look_up).await
    }

    async fn source(&self, location: &SourceLocation) -> Result<SourceTree, Error> {
        Fetcher::source(self, location).await
    }
}

async fn look_up(fetcher: &Fetcher, request: &PackageRequest) -> Result<Pin, Error> {
    match request {
        PackageRequest::Cuda(series) => {
            let pin = find_cuda(fetcher, series).await?;
            pin.ok_or_else(|| no_package("CUDA", series, None))
        }
        PackageRequest::ToolkitExtras { cuda, extras } => {
            let name = format!("cuda-toolkit[{}]", extras.join(","));
            let series = Some(cuda.clone());
            let wheels = find_wheels(fetcher, &name, &series, Dependencies::Include).await?;
            wheels
                .found()
                .map(Pin::from_packages)
                .ok_or_else(|| no_package(&name, &series, None))
        }
        PackageRequest::Component {
            component,
            series,
            cuda,
        } => find_component(fetcher, *component, series, cuda.as_ref()).await,
        PackageRequest::NewestWheel {
            component,
            cuda_major,
        } => {
            let wheels = component_wheels(fetcher, *component, &None, *cuda_major).await?;
            let cuda = Version::new(&[*cuda_major]);
            wheels
                .found()
                .map(Pin::from_packages)
                .ok_or_else(|| no_package(&component.title, &None, Some(&cuda)))
        }
        PackageRequest::Driver(series) => find_driver(fetcher, series).await,
        PackageRequest::Python(series) => {
            let spec = series
                .as_ref()
                .map_or("python".into(), |series| format!("python {series}.*"));
            let packages = fetcher.conda().await?.solve(&[spec])?;
            Ok(Pin {
                version: release_of(&packages, "python"),
                ..Pin::from_packages(packages)
            })
        }
        PackageRequest::NewestRelease {
            requirement,
            target,
        } => {
            let uv = fetcher.uv().await?;
            let project = project_name(requirement);
            let newest = async |requirement: &str, dependencies| {
                let request = WheelRequest::one(requirement);
                let packages = uv.resolve(&request, target, dependencies).await?;
                Ok::<_, Error>(release_of(&packages, &project))
            };
            let mut version = newest(requirement, Dependencies::Skip).await?;
            // An installer goes back to an earlier patch if the newest needs what the index lacks.
            if let Some(series) = version.as_ref().map(|it| it.truncated(2)) {
                let comma = if requirement.contains("==") { "," } else { "" };
                let within = format!("{requirement}{comma}=={series}.*");
                match newest(&within, Dependencies::Include).await {
                    Ok(installable) => version = installable.or(version),
                    Err(Error::Unavailable(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(Pin {
                version,
                ..Pin::default()
            })
        }
        PackageRequest::Wheels {
            request, target, ..
        } => conflict::resolve(&*fetcher.uv().await?, request, target).await,
        PackageRequest::BaseImage(glibc) => find_base_image(fetcher, glibc).await,
        PackageRequest::Tools { specs, glibc } => {
            let packages = fetcher.conda().await?.solve_on(specs, &glibc.to_string())?;
            Ok(Pin::from_packages(packages))
        }
    }
}

fn no_package(title: &str, series: &Series, cuda: Option<&Version>) -> Error {
    Error::Unavailable(format!(
        "There is no package of {}.",
        describe(title, series, cuda)
    ))
}

/// Returns a phrase such as `cuDNN 9.1 for CUDA 12`.
fn describe(title: &str, series: &Series, cuda: Option<&Version>) -> String {
    let mut phrase = title.to_owned();
    if let Some(series) = series {
        phrase += &format!(" {series}");
    }
    if let Some(cuda) = cuda {
        phrase += &format!(" for CUDA {cuda}");
    }
    phrase
}

fn release_of(packages: &[Package], name: &str) -> Option<Version> {
    packages
        .iter()
        .find(|package| package.name == name)?
        .release()
}

/// Returns the newest of the builds that belong to `series`.
fn newest_build(builds: Vec<CondaBuild>, series: &Series) -> Option<Pin> {
    let build = builds
        .into_iter()
        .filter(|build| {
            series
                .as_ref()
                .is_none_or(|series| build.version.starts_with(series))
        })
        .max_by_key(|build| {
            (
                build.version.clone(),
                build.build_number,
                build.package.file.clone(),
            )
        })?;
    Some(Pin {
        version: Some(build.version.truncated(3)),
        ..Pin::from_packages(vec![build.package])
    })
}

/// What the Python index has of a release.
enum WheelSearch {
    Found(Vec<Package>),
    /// The release exists, but this index has no wheel of it for this platform.
    NoWheels,
    NoRelease,
}

impl WheelSearch {
    fn found(self) -> Option<Vec<Package>> {
        match self {
            Self::Found(packages) => Some(packages),
            Self::NoWheels | Self::NoRelease => None,
        }
    }
}

async fn find_wheels(
    fetcher: &Fetcher,
    name: &str,
    series: &Series,
    dependencies: Dependencies,
) -> Result<WheelSearch, Error> {
    let requirement = series
        .as_ref()
        .map_or(name.into(), |series| format!("{name}=={series}.*"));
    let target = WheelTarget::any(fetcher.platform);
    let uv = fetcher.uv().await?;
    match uv
        .resolve(&WheelRequest::one(&requirement), &target, dependencies)
        .await
    {
        Ok(packages) => Ok(WheelSearch::Found(packages)),
        // A mirror that lacks NVIDIA's project says nothing about which releases exist.
        Err(Error::Unavailable(why)) if NoSolution(&why).has_unknown_project() => {
            Err(Error::Machine(format!(
                "The Python index does not carry {name}; use one that does."
            )))
        }
        Err(Error::Unavailable(why)) if NoSolution(&why).lacks_wheels() => {
            Ok(WheelSearch::NoWheels)
        }
        Err(Error::Unavailable(_)) => Ok(WheelSearch::NoRelease),
        Err(other) => Err(other),
    }
}

/// Returns the newest CUDA of `series`, as NVIDIA's wheels or, for an old one, as a conda package.
async fn find_cuda(fetcher: &Fetcher, series: &Series) -> Result<Option<Pin>, Error> {
    let first = Version::new(&FIRST_CUDA_WITH_WHEELS);
    if series
        .as_ref()
        .is_some_and(|series| *series < first && !first.starts_with(series))
    {
        return Ok(newest_build(
            fetcher.conda().await?.builds("cudatoolkit")?,
            series,
        ));
    }
    // This wheel has no files. It is NVIDIA's list of the library versions that make up a release.
    let toolkit = "cuda-toolkit[cudart,cublas,nvrtc]";
    let wheels = find_wheels(fetcher, toolkit, series, Dependencies::Include).await?;
    let Some(mut packages) = wheels.found() else {
        return Ok(None);
    };
    let version = release_of(&packages, "cuda-toolkit");
    packages.retain(|package| package.name != "cuda-toolkit");
    Ok(Some(Pin {
        version,
        ..Pin::from_packages(packages)
    }))
}

/// Returns the newest driver of `series` from conda-forge or, if it is older than those, from Debian.
async fn find_driver(fetcher: &Fetcher, series: &Series) -> Result<Pin, Error> {
    let builds = fetcher.conda().await?.builds("cuda-compat-impl")?;
    let mut pin = newest_build(builds, series);
    if let Some(series) = series
        && pin.is_none()
        && series.major() <= LAST_DRIVER_FROM_DEBIAN
    {
        pin = newest_debian_driver(fetcher.debian_drivers().await?, series);
    }
    pin.ok_or_else(|| no_package("the user-mode driver", series, None))
}

/// Returns the newest `libcuda` of `series`, with the packages that were built beside it.
fn newest_debian_driver(mut packages: Vec<Package>, series: &Version) -> Option<Pin> {
    let is_wanted = |package: &&Package| {
        package.name.ends_with("cuda1")
            && package.release().is_some_and(|it| it.starts_with(series))
    };
    let libcuda = packages
        .iter()
        .filter(is_wanted)
        .max_by_key(|it| it.release())?
        .clone();
    let folder = |package: &Package| Some(package.file.rsplit_once('/')?.0.to_owned());
    packages.retain(|it| it.version == libcuda.version && folder(it) == folder(&libcuda));
    Some(Pin {
        version: libcuda.release(),
        ..Pin::from_packages(packages)
    })
}

async fn find_base_image(fetcher: &Fetcher, glibc: &Version) -> Result<Pin, Error> {
    let conda = fetcher.conda().await?;
    let base = catalog::base_image();
    let missing = |what: &str| {
        Error::Machine(format!(
            "The conda mirror lacks a part of the base image: {what}"
        ))
    };

    let sysroot = base
        .sysroot
        .replace("{platform}", fetcher.platform.conda_subdir());
    let mut pin = newest_build(conda.builds(&sysroot)?, &Some(glibc.clone()))
        .ok_or_else(|| missing(&sysroot))?;
    let programs = conda
        .solve(&base.packages)
        .map_err(|error| missing(&error.to_string()))?;
    pin.packages.extend(programs);
    Ok(pin)
}

/// Returns the newest release in either index. If both have it, the smaller download is taken.
async fn find_component(
    fetcher: &Fetcher,
    component: Component,
    series: &Series,
    cuda: Option<&Version>,
) -> Result<Pin, Error> {
    let mut candidates = conda_candidates(fetcher, component, series).await?;
    let mut lacks_wheels = false;
    for major in wheel_cuda_majors(component, series, cuda) {
        match component_wheels(fetcher, component, series, major).await? {
            WheelSearch::Found(packages) => candidates.push(Pin {
                version: packages.first().and_then(Package::release),
                for_cuda: Some(Version::new(&[major])),
                ..Pin::from_packages(packages)
            }),
            WheelSearch::NoWheels => lacks_wheels = true,
            WheelSearch::NoRelease => {}
        }
    }

    candidates.retain(|pin| cuda.is_none() || pin.for_cuda.as_ref() == cuda);
    let size = |pin: &Pin| {
        pin.packages
            .iter()
            .filter_map(|package| package.size)
            .sum::<u64>()
    };
    let best = candidates.into_iter().max_by_key(|pin| {
        (
            pin.version.clone(),
            pin.for_cuda.clone(),
            Reverse(size(pin)),
        )
    });
    match best {
        Some(pin) if component == Component::CUDNN => with_zlib_if_needed(fetcher, pin).await,
        Some(pin) => Ok(pin),
        // The release exists, so it must be reported as untested and not as `unavailable`.
        None if lacks_wheels && component.on_vendor_index => Err(Error::Untested(format!(
            "The Python index lists {}, but its wheel is only on NVIDIA's own index. Add that index to pip's or uv's settings, or give `{}` a `path` or `url`.",
            describe(&component.title, series, cuda),
            component.key
        ))),
        None => Err(no_package(&component.title, series, cuda)),
    }
}

/// Returns the newest matching conda package for each CUDA that the component was built for.
async fn conda_candidates(
    fetcher: &Fetcher,
    component: Component,
    series: &Series,
) -> Result<Vec<Pin>, Error> {
    let mut by_cuda: BTreeMap<Version, Vec<CondaBuild>> = BTreeMap::new();
    for name in &component.conda {
        for build in fetcher.conda().await?.builds(name)? {
            // A package that depends on another package of the same component holds no libraries.
            let is_metapackage = build.depends.iter().any(|dependency| {
                component
                    .conda
                    .iter()
                    .any(|name| dependency.starts_with(name))
            });
            if !is_metapackage && let Some(cuda) = built_for(&build.depends) {
                by_cuda.entry(cuda).or_default().push(build);
            }
        }
    }
    let mut candidates = Vec::new();
    for (cuda, builds) in by_cuda {
        if let Some(pin) = newest_build(builds, series) {
            candidates.push(Pin {
                for_cuda: Some(cuda),
                ..pin
            });
        }
    }
    Ok(candidates)
}

/// Returns the CUDA majors for which a wheel of this series may exist.
fn wheel_cuda_majors(component: Component, series: &Series, cuda: Option<&Version>) -> Vec<u32> {
    let is_too_old = series
        .as_ref()
        .zip(component.first_wheel.as_ref())
        .is_some_and(|(series, first)| series < first && !first.starts_with(series));
    if is_too_old || component.wheel.is_none() {
        return Vec::new();
    }
    let mut majors = cuda.map_or(WHEEL_CUDA_MAJORS.into(), |cuda| vec![cuda.major()]);
    majors.retain(|major| *major >= component.first_wheel_cuda.unwrap_or(WHEEL_CUDA_MAJORS[0]));
    majors
}

async fn component_wheels(
    fetcher: &Fetcher,
    component: Component,
    series: &Series,
    cuda_major: u32,
) -> Result<WheelSearch, Error> {
    match component.wheel_name(cuda_major) {
        Some(name) => find_wheels(fetcher, &name, series, Dependencies::Skip).await,
        None => Ok(WheelSearch::NoRelease),
    }
}

/// On Windows, cuDNN 8.3 to 8.9.3 need a zlib that they do not ship.
async fn with_zlib_if_needed(fetcher: &Fetcher, mut pin: Pin) -> Result<Pin, Error> {
    let affected = Version::new(&[8, 3])..Version::new(&[8, 9, 4]);
    if fetcher.platform.is_windows()
        && pin
            .version
            .as_ref()
            .is_some_and(|version| affected.contains(version))
    {
        let Some(zlib) = newest_build(fetcher.conda().await?.builds("libzlib-wapi")?, &None) else {
            return Err(Error::Untested(
                "This cuDNN needs zlibwapi.dll, and the conda mirror has no libzlib-wapi.".into(),
            ));
        };
        pin.packages.extend(zlib.packages);
    }
    Ok(pin)
}

/// Returns the CUDA that a conda package was built for: the lower bound in `cuda-version >=12,<13`
/// or in `cudatoolkit 10.2.*`.
fn built_for(depends: &[String]) -> Option<Version> {
    for name in ["cuda-version ", "cudatoolkit "] {
        let mut ranges = depends
            .iter()
            .filter_map(|dependency| dependency.strip_prefix(name));
        if let Some(cuda) =
            ranges.find_map(|range| Version::leading(range.trim_start_matches(['>', '='])))
        {
            return Some(cuda_family(&cuda));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn dependencies_tell_which_cuda_a_build_is_for() {
        for (depends, cuda) in [
            (&["cudatoolkit 10.2|10.2.*"][..], "10.2"),
            (&["cudatoolkit 11.*"], "11"),
            (&["cudatoolkit", "cuda-version >=11,<12.0a0"], "11"),
            (&["cuda-nvrtc", "cuda-version >=12.0,<13"], "12"),
        ] {
            let depends: Vec<String> = depends.iter().map(|text| (*text).to_owned()).collect();
            assert_eq!(built_for(&depends).unwrap().to_string(), cuda);
        }
    }

    #[test]
    fn wheels_are_searched_only_where_they_can_exist() {
        let majors = |series, cuda: Option<&str>| {
            wheel_cuda_majors(Component::CUDNN, &Some(v(series)), cuda.map(v).as_ref())
        };
        assert_eq!(majors("8", None), [11, 12, 13]);
        assert_eq!(majors("9.1", Some("12")), [12]);
        assert!(majors("7.6", None).is_empty());
        assert!(majors("8.2", Some("10.2")).is_empty());
    }
}
