//! Offers commands that install a whole release of a CUDA library, from NVIDIA's wheels or from
//! conda-forge, for a subject (the program, framework, Python or machine that `doctor` examines).
//! Unlike fixes that use local files, these are not tried out first.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::change;
use super::commands::{conda_create, pip_install, prepend_to_library_path};
use super::context::FixContext;
use crate::doctor::diagnosis::{CandidateCopy, Fix, Problem};
use crate::host::binary;
use crate::host::loader::Via;
use crate::model::{Cause, Component, Library, LibraryName, Platform, Version, VersionRule};
use crate::util::shell::quote;

/// The toolkit's libraries whose file names carry the major of their CUDA.
const NAMED_AFTER_CUDA: [&str; 4] = ["cudart", "cublas", "cublasLt", "nvrtc"];
/// NVIDIA's wheels start with this CUDA major.
const FIRST_CUDA_WITH_WHEELS: u32 = 11;
/// From this major on, the toolkit's wheels have no suffix such as `-cu12`, and share one folder.
const FIRST_CUDA_WITH_SHARED_FOLDER: u32 = 13;
/// Up to this major, conda-forge has the whole toolkit in one package.
const LAST_CUDA_IN_ONE_PACKAGE: u32 = 11;

/// The release of a library that is to be installed.
struct WantedLibrary {
    /// Which library it is; see [`LibraryName::key`].
    key: String,
    /// The CUDA that it must be built for.
    cuda: Version,
    /// The release or the major of cuDNN, if the library is cuDNN.
    cudnn: Option<Version>,
}

/// The wheel that holds a library.
struct Wheel {
    requirement: String,
    /// The folder of its libraries, relative to where it is installed.
    folder: PathBuf,
}

/// Returns the fix, if the problem is of wrong or missing libraries that can be downloaded.
pub fn fix(context: &FixContext, problem: &Problem) -> Option<Fix> {
    if !matches!(
        problem.cause,
        Cause::CudnnSublibraryMismatch
            | Cause::CudnnVersionMismatch
            | Cause::LibraryMissing
            | Cause::CudaVersionMismatch
    ) {
        return None;
    }
    // The parts of one library share a description, and one install brings them all.
    let mut commands = IndexMap::new();
    for fix in problem
        .libraries
        .iter()
        .filter_map(|name| fix_for(context, problem, name))
    {
        commands.entry(fix.description).or_insert(fix.command);
    }
    let (descriptions, commands): (Vec<String>, Vec<String>) = commands.into_iter().unzip();
    (!commands.is_empty()).then(|| Fix::as_user(descriptions.join(" "), commands.join("\n")))
}

/// Returns the fix for the library that the subject requests as `name`.
fn fix_for(context: &FixContext, problem: &Problem, name: &str) -> Option<Fix> {
    let winner = context.winner(name);
    let wanted = WantedLibrary::choose(context, problem.cause, name)?;
    let title = match Library::from_key(&wanted.key) {
        Some(library) => library.title(),
        None if wanted.key == "cublasLt" => Library::Cublas.title(),
        None => &wanted.key,
    };

    let key = wanted.key.replace("cublasLt", "cublas");
    let root = change::data_folder().join(format!("{key}-cuda{}", wanted.cuda.major()));
    let (install, folder) = match wanted.wheel() {
        Some(wheel) if uses_wheels(context, winner) => {
            let arguments = format!("--force-reinstall --no-deps {}", quote(wheel.requirement));
            return Some(Fix::as_user(
                format!("Install {title} whole, in this environment."),
                pip_install(context.python, &arguments),
            ));
        }
        Some(wheel) => (
            install_wheel(context, &wheel, &root, name),
            root.join(wheel.folder),
        ),
        None => {
            let folder = if Platform::HOST.is_windows() {
                r"Library\bin"
            } else {
                "lib"
            };
            (
                conda_create(&root, &wanted.conda_packages()?),
                root.join(folder),
            )
        }
    };

    let mut description = format!("Install {title} in a folder of your own");
    if winner.is_some_and(|winner| beats_library_path(context, winner)) {
        description += ", then run doctor again for the way to load it";
    }
    let export = prepend_to_library_path(&folder);
    Some(Fix::as_user(
        description + ".",
        format!("{install}\n{export}"),
    ))
}

/// Returns the commands that unpack a wheel into `root`, so that it answers to `name`.
fn install_wheel(context: &FixContext, wheel: &Wheel, root: &Path, name: &str) -> String {
    let requirement = quote(&wheel.requirement);
    let arguments = format!("--upgrade --no-deps --target {} {requirement}", quote(root));
    let mut commands = pip_install(context.python, &arguments);
    // NVIDIA's wheels lack the unversioned names.
    if name.ends_with(".so") && !name.contains('/') {
        let link = quote(root.join(&wheel.folder).join(name));
        commands += &format!("\nln -sf {link}.* {link}");
    }
    commands
}

/// Whether the subject looks for the library among its environment's wheels.
fn uses_wheels(context: &FixContext, winner: Option<&CandidateCopy>) -> bool {
    if let Some(winner) = winner
        && winner.copy.in_environment
        && winner.copy.path.iter().any(|part| part == "nvidia")
    {
        return true;
    }
    let installed = context.subject.installed();
    installed.is_some_and(|installed| {
        let search = installed.cudnn_search();
        search.is_some_and(|search| search.site_packages_folder().is_some())
    })
}

/// Whether the file that wins now would still beat a folder at the start of the library path.
fn beats_library_path(context: &FixContext, winner: &CandidateCopy) -> bool {
    let installed = context.subject.installed();
    matches!(winner.via, Some(Via::Rpath(_) | Via::Preload))
        || winner.comes_before_windows_path()
        || installed.is_some_and(|installed| installed.tries_before_loader(&winner.opened))
}

impl WantedLibrary {
    /// Chooses what to install for the requested `name`. Returns `None` if too little is known.
    fn choose(context: &FixContext, cause: Cause, name: &str) -> Option<Self> {
        let requested = LibraryName::parse(name)?;
        let cuda = wanted_cuda(context, &requested)?;
        if !LibraryName::is_cudnn(&requested.key) {
            return Some(Self {
                key: requested.key,
                cuda,
                cudnn: None,
            });
        }
        Some(Self {
            key: Library::CUDNN.key().into(),
            cuda,
            cudnn: Some(wanted_cudnn(context, cause, name, &requested)?),
        })
    }

    fn wheel(&self) -> Option<Wheel> {
        let major = self.cuda.major();
        if major < FIRST_CUDA_WITH_WHEELS {
            return None;
        }
        if let Some(cudnn) = &self.cudnn {
            // For CUDA 11, the wheels start with cuDNN 8.5. A bare major of 8 sorts before 8.5, but
            // includes it.
            let first = Version::new(&[8, 5]);
            if *cudnn < first && !cudnn.agrees_with(&first) {
                return None;
            }
            return Some(Wheel {
                requirement: format!("{}=={cudnn}.*", Component::CUDNN.wheel_name(major)?),
                folder: wheel_folder(&self.key),
            });
        }

        let module = match self.key.as_str() {
            "cudart" => "cuda_runtime",
            "nvrtc" => "cuda_nvrtc",
            "cublasLt" => "cublas",
            key @ ("cublas" | "cufft" | "curand" | "cusolver" | "cusparse") => key,
            _ => return None,
        };
        let project = format!("nvidia-{}", module.replace('_', "-"));
        if major < FIRST_CUDA_WITH_SHARED_FOLDER {
            return Some(Wheel {
                requirement: format!("{project}-cu{major}"),
                folder: wheel_folder(module),
            });
        }
        let mut folder = wheel_folder(&format!("cu{major}"));
        if Platform::HOST.is_windows() {
            folder.push(Platform::HOST.arch.name());
        }
        Some(Wheel {
            requirement: project,
            folder,
        })
    }

    fn conda_packages(&self) -> Option<String> {
        if self.cuda.major() > LAST_CUDA_IN_ONE_PACKAGE {
            return None;
        }
        let toolkit = format!("cudatoolkit={}", self.cuda.truncated(2));
        if let Some(cudnn) = &self.cudnn {
            return Some(format!(
                "{toolkit} {}={cudnn}",
                Component::CUDNN.conda.first()?
            ));
        }

        let key = &self.key;
        let is_released_apart = Component::all()
            .any(|component| component.owns_file(key) || key.eq_ignore_ascii_case(&component.key));
        let is_in_toolkit =
            key == Library::Nvrtc.key() || (key.starts_with("cu") && !is_released_apart);
        is_in_toolkit.then_some(toolkit)
    }
}

/// Returns the folder in which the package `nvidia.MODULE` keeps its libraries.
fn wheel_folder(module: &str) -> PathBuf {
    let libraries = if Platform::HOST.is_windows() {
        "bin"
    } else {
        "lib"
    };
    Path::new("nvidia").join(module).join(libraries)
}

/// Returns the CUDA to install a library for. It is the subject's, unless the requested name gives
/// another major. If neither is known, it is that of the cuDNN which the subject gets now.
fn wanted_cuda(context: &FixContext, requested: &LibraryName) -> Option<Version> {
    let built = context.subject.facts.cuda_built.as_ref();
    if NAMED_AFTER_CUDA.contains(&requested.key.as_str())
        && let Some(in_name) = &requested.suffix
        && built.is_none_or(|built| built.major() != in_name.major())
    {
        return Some(in_name.clone());
    }
    if built.is_some() {
        return built.cloned();
    }

    let any_major_will_do = !LibraryName::is_cudnn(&requested.key) || requested.suffix.is_none();
    context
        .cudnn_files()
        .filter(|copy| any_major_will_do || copy.version_in_name() == requested.suffix)
        .find_map(|copy| binary::read_file(&copy.path).ok()?.cuda)
}

/// Returns the cuDNN to install: the present release again if that is acceptable, or the exact one
/// that a framework demands, or else the newest of the right major.
fn wanted_cudnn(
    context: &FixContext,
    cause: Cause,
    name: &str,
    requested: &LibraryName,
) -> Option<Version> {
    let subject = context.subject;
    if cause != Cause::CudnnVersionMismatch
        && let Some(present) = context
            .winner(name)
            .and_then(|winner| winner.copy.version.as_ref())
        && subject.accepts_cudnn(Some(present))
    {
        return Some(present.truncated(3));
    }

    let rule = subject.framework().map(|framework| framework.cudnn_rule);
    match &subject.facts.cudnn_built {
        Some(built) if rule == Some(VersionRule::Exact) => Some(built.truncated(3)),
        Some(built) => Some(built.truncated(1)),
        None => Some(requested.suffix.as_ref()?.truncated(1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn each_library_comes_from_a_package_that_exists() {
        for (key, cuda, cudnn, package) in [
            ("cudnn", "11.8", Some("8"), "nvidia-cudnn-cu11==8.*"),
            (
                "cudnn",
                "13.0",
                Some("9.20.0"),
                "nvidia-cudnn-cu13==9.20.0.*",
            ),
            (
                "cudnn",
                "11.6",
                Some("8.4.1"),
                "cudatoolkit=11.6 cudnn=8.4.1",
            ),
            ("cudnn", "10.2", Some("7"), "cudatoolkit=10.2 cudnn=7"),
            ("cublasLt", "12", None, "nvidia-cublas-cu12"),
            ("cudart", "13", None, "nvidia-cuda-runtime"),
            ("cusparse", "10.2", None, "cudatoolkit=10.2"),
            ("cusparseLt", "11.8", None, ""),
            ("cutensor", "11.8", None, ""),
            ("driver", "11.8", None, ""),
        ] {
            let wanted = WantedLibrary {
                key: key.into(),
                cuda: v(cuda),
                cudnn: cudnn.map(v),
            };
            let found = wanted.wheel().map(|wheel| wheel.requirement);
            assert_eq!(
                found.or(wanted.conda_packages()).unwrap_or_default(),
                package
            );
        }
    }
}
