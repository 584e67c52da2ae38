//! Fixes that download something or need root, and so are offered untried.

use std::path::Path;

use super::change::{links_folder, quote};
use super::remedies::Healer;
use crate::model::{Cause, Library, LibraryName, Problem, Remedy, Search, Version, VersionRule, Via};
use crate::rules;
use crate::system::LIBRARY_PATH;

pub fn remedies(healer: &Healer, problem: &Problem) -> Vec<Remedy> {
    let libraries = match problem.cause {
        Cause::CudnnSublibraryMismatch | Cause::CudnnVersionMismatch => vec![Library::Cudnn.key().to_owned()],
        Cause::LibraryMissing | Cause::CudaVersionMismatch => {
            problem.libraries.iter().filter_map(|name| Some(LibraryName::of(name)?.key)).collect()
        }
        _ => Vec::new(),
    };
    let of_libraries = libraries.first().and_then(|key| install_library(healer, problem, key));
    let of_machine = match problem.cause {
        Cause::DriverTooOld | Cause::PtxUnsupported => newer_driver(healer),
        Cause::NoDevice if healer.machine.driver.is_none() => newer_driver(healer),
        Cause::NoDevice
            if healer.machine.gpus.is_empty()
                && healer.machine.kernel_driver.is_none()
                && problem.summary.contains("kernel") =>
        {
            vec![as_root("Load the driver's kernel module.", "sudo modprobe nvidia".into())]
        }
        Cause::DriverLibraryMismatch => {
            vec![as_root("After a driver upgrade, restart the machine.", "sudo reboot".into())]
        }
        _ => Vec::new(),
    };
    of_libraries
        .into_iter()
        .chain(other_release(healer, problem))
        .chain(of_machine)
        .chain(move_aside(healer, problem))
        .collect()
}

fn as_user(what: String, command: String) -> Remedy {
    Remedy { what, command, tried: false, needs_root: false }
}

fn as_root(what: &str, command: String) -> Remedy {
    Remedy { what: what.into(), command, tried: false, needs_root: true }
}

fn pip(healer: &Healer) -> String {
    format!("{} -m pip install", healer.python.map_or("python3".into(), |python| quote(&python.executable)))
}

/// A whole release from NVIDIA's wheels or conda-forge, in the environment if that is where the subject looks.
fn install_library(healer: &Healer, problem: &Problem, key: &str) -> Option<Remedy> {
    let key = if LibraryName::is_cudnn(key) { Library::Cudnn.key() } else { key };
    let choice = |key: &str| healer.choices.iter().find(|choice| choice.name == key);
    let asked = problem.libraries.first().and_then(|name| LibraryName::of(name)?.suffix);
    let (facts, is_cudnn) = (&healer.subject.facts, key == Library::Cudnn.key());
    let of_files = || {
        healer
            .choices
            .iter()
            .filter(|choice| LibraryName::is_cudnn(&choice.name))
            .find_map(|choice| crate::host::binary::of_file(Path::new(choice.path.as_ref()?)).ok()?.cuda)
    };
    let is_named_for_cuda = ["cudart", "cublas", "cublasLt", "nvrtc"].contains(&key);
    let cuda = asked
        .clone()
        .filter(|_| is_named_for_cuda)
        .or(facts.cuda_built.clone())
        .or_else(of_files)
        .or_else(|| choice("cudart")?.version.clone())?;
    let series = match is_cudnn {
        true => {
            let built = facts.cudnn_built.as_ref();
            let is_exact = healer
                .subject
                .framework()
                .is_some_and(|installed| installed.framework.cudnn_rule == VersionRule::Exact);
            let own = choice(key).and_then(|choice| choice.version.as_ref()).filter(|own| {
                problem.cause != Cause::CudnnVersionMismatch && healer.subject.takes_cudnn(Some(own))
            });
            Some(
                own.or(built.filter(|_| is_exact))
                    .cloned()
                    .or(built.or(asked.as_ref()).map(|version| version.truncated(1)))?,
            )
        }
        false => None,
    };
    let (project, inside) = wheel_of(key, &cuda, series.as_ref()).unzip();
    let title =
        Library::ALL.into_iter().find(|library| library.key() == key).map_or(key, |library| library.title());
    let own_folder = links_folder().with_file_name(format!("{key}-cuda{}", cuda.major()));
    let winner = choice(key).and_then(|choice| choice.winner.as_ref());
    let looks_in_environment =
        healer.subject.framework().and_then(|installed| installed.search()?.own_folder()).is_some()
            || winner.is_some_and(|winner| {
                winner.copy.in_environment && winner.copy.path.iter().any(|part| part == "nvidia")
            });
    let (install, folder) = match (project, inside) {
        (Some(project), Some(inside)) => {
            let requirement =
                quote(series.as_ref().map_or(project.clone(), |series| format!("{project}=={series}.*")));
            if looks_in_environment {
                return Some(as_user(
                    format!("Install {project} whole, in this environment."),
                    format!("{} --force-reinstall --no-deps {requirement}", pip(healer)),
                ));
            }
            (
                format!("{} --upgrade --no-deps --target {} {requirement}", pip(healer), quote(&own_folder)),
                own_folder.join(inside),
            )
        }
        _ if cuda.major() < 12
            && key != Library::Driver.key()
            && (is_cudnn || key.starts_with("cu") || key == "nvrtc") =>
        {
            let cudnn = series.as_ref().map(|series| format!(" cudnn={series}")).unwrap_or_default();
            (
                format!(
                    "conda create -y -p {} -c conda-forge cudatoolkit={}{cudnn}",
                    quote(&own_folder),
                    cuda.truncated(2)
                ),
                own_folder.join("lib"),
            )
        }
        _ => return None,
    };
    // The library path comes too late for these.
    if winner.is_some_and(|winner| {
        matches!(winner.via, Some(Via::Rpath(_) | Via::Preload))
            || healer
                .subject
                .framework()
                .is_some_and(|installed| installed.comes_before_loader(&winner.opened))
    }) {
        return Some(as_user(
            format!("Install {title} in a folder of your own, then run doctor again for the way to load it."),
            format!("{install}\n{}", export(&folder)),
        ));
    }
    // NVIDIA's wheels lack the unversioned names.
    let unversioned =
        problem.libraries.first().filter(|name| name.ends_with(".so") && install.contains(" pip "));
    let link = unversioned
        .map(|name| format!("ln -sf {}.* {}\n", quote(folder.join(name)), quote(folder.join(name))))
        .unwrap_or_default();
    Some(as_user(
        format!("Install {title} in a folder of your own."),
        format!("{install}\n{link}{}", export(&folder)),
    ))
}

/// NVIDIA's wheel of a library, and the folder of its files.
fn wheel_of(key: &str, cuda: &Version, cudnn: Option<&Version>) -> Option<(String, String)> {
    let name = match key {
        "cudart" => "cuda_runtime",
        "nvrtc" => "cuda_nvrtc",
        "cublasLt" => "cublas",
        "cudnn" | "cublas" | "cufft" | "curand" | "cusolver" | "cusparse" => key,
        _ => return None,
    };
    let project = format!("nvidia-{}", name.replace('_', "-"));
    let has_wheel = cudnn.is_none_or(|cudnn| {
        cudnn.major() > 8 || (cudnn.major() == 8 && (cudnn.precision() == 1 || cudnn.minor() >= 5))
    });
    match cuda.major() {
        ..11 => None,
        major @ 13.. if key != Library::Cudnn.key() => Some((project, format!("nvidia/cu{major}/lib"))),
        major => has_wheel.then(|| (format!("{project}-cu{major}"), format!("nvidia/{name}/lib"))),
    }
}

fn export(folder: &Path) -> String {
    format!("export {LIBRARY_PATH}={}\"${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}\"", quote(folder))
}

/// A release of the framework that lacks the fault.
fn other_release(healer: &Healer, problem: &Problem) -> Option<Remedy> {
    let installed = healer.subject.framework()?;
    let (framework, title) = (installed.framework, &installed.framework.title);
    let package = Some(&framework.package).filter(|package| !package.contains('{'))?;
    match problem.cause {
        Cause::LibraryShadowed => {
            let winner = healer
                .choices
                .iter()
                .find(|choice| problem.libraries.contains(&choice.asked_as))?
                .winner
                .as_ref()?;
            let cuda = healer
                .subject
                .facts
                .cuda_built
                .as_ref()
                .filter(|_| installed.comes_before_loader(&winner.opened))?;
            let python = Version::leading(&healer.python?.version)?.truncated(2);
            let asks_loader_first = |release| {
                framework
                    .search_of(release)
                    .is_some_and(|search| search.places.first().is_some_and(|first| first == Search::LOADER))
            };
            let builds = framework.builds.iter().filter(|build| {
                build.public
                    && build.cuda.major() == cuda.major()
                    && build.newest_python.as_ref().is_none_or(|newest| python <= *newest)
            });
            let next = builds
                .map(|build| &build.series)
                .filter(|series| Some(*series) > installed.release().as_ref() && asks_loader_first(series))
                .max()?;
            Some(as_user(
                format!("Move to {title} {next}, which asks the loader first."),
                format!("{} {}", pip(healer), quote(format!("{package}=={next}.*"))),
            ))
        }
        Cause::CpuOnlyBuild => Some(as_user(
            format!("Install the CUDA build of {title}."),
            format!("{} --force-reinstall {}", pip(healer), quote(package)),
        )),
        Cause::ImportFailed => {
            let needs: Vec<String> =
                framework.needs_of(&installed.release()?).map(|need| quote(&need.requirement)).collect();
            (!needs.is_empty()).then(|| {
                as_user(
                    format!("Install what {title} needs and does not declare."),
                    format!("{} {}", pip(healer), needs.join(" ")),
                )
            })
        }
        Cause::ArchUnsupported if problem.libraries.is_empty() => {
            let card =
                healer.request.card.as_ref().or(healer.machine.gpus.first().map(|card| &card.capability))?;
            let oldest: &Version = rules::first_cuda_for(card)?;
            let is_card_newer = healer.subject.facts.cuda_built.as_ref().is_some_and(|built| built < oldest);
            is_card_newer.then(|| {
                as_user(
                    format!("Move to a {title} that was built for CUDA {oldest} or later."),
                    format!("{} --upgrade {}", pip(healer), quote(package)),
                )
            })
        }
        _ => None,
    }
}

fn newer_driver(healer: &Healer) -> Vec<Remedy> {
    let folder = links_folder().with_file_name("cuda-compat");
    let is_allowed = healer
        .machine
        .gpus
        .first()
        .and_then(|card| card.name.as_deref())
        .is_some_and(rules::is_data_centre_card);
    let compat = is_allowed.then(|| {
        let install = format!("conda create -y -p {} -c conda-forge cuda-compat", quote(&folder));
        as_user(
            "Use NVIDIA's newer user-mode driver, which data-centre GPUs allow.".into(),
            format!("{install}\n{}", export(&folder.join("cuda-compat"))),
        )
    });
    let of_ubuntu = Path::new("/usr/bin/ubuntu-drivers").exists().then(|| {
        as_root(
            "Install the driver that Ubuntu recommends, then restart.",
            "sudo ubuntu-drivers install".into(),
        )
    });
    compat.into_iter().chain(of_ubuntu).collect()
}

/// Only the unversioned link goes, which programs that are already built seldom use.
fn move_aside(healer: &Healer, problem: &Problem) -> Option<Remedy> {
    let choice = healer.choices.iter().find(|choice| {
        problem.cause == Cause::LibraryShadowed && problem.libraries.contains(&choice.asked_as)
    })?;
    let link = &choice
        .winner
        .as_ref()
        .filter(|winner| winner.via == Some(Via::OwnSearch) && choice.asked_as.ends_with(".so"))?
        .opened;
    Some(as_root(
        "Move the system's unversioned name aside, for every user.",
        format!("sudo mv {} {}", quote(link), quote(link.with_extension("so.aside"))),
    ))
}
