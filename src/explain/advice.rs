//! Writes the one-sentence summary and the fix for each cause of a failure. `run`, `doctor` and
//! `explain` share this wording, which names versions and files where they are known.

use std::collections::BTreeMap;

use crate::catalog;
use crate::model::{Cause, Framework, Library, Version};

/// How the names of the files that come with NVIDIA's driver start.
const DRIVER_FILES: [&str; 5] = [
    "libcuda.so.",
    "libnvidia-",
    "libnvcuvid",
    "nvcuda.dll",
    "nvml.dll",
];

// The fixes that do not depend on any detail of the failure.
const DEPENDENCY_FIX: &str = "Correct the wheel's requirements, or list a wheel of what it needs under `packages`. If that has been published since, run `knowngood fetch --update`.";
const WINDOWS_ABI_FIX: &str =
    "Install the current Visual C++ runtime, and use 64-bit builds of the program and every DLL.";
const LINUX_ABI_FIX: &str =
    "Use an OS with a newer glibc and libstdc++, or a build that was made for this one.";
const DRIVER_MISMATCH_FIX: &str = "Take other copies of libcuda off the library path; after a driver upgrade, restart the machine.";
const TENSORRT_FIX: &str = "Use the TensorRT release that the program was built for, and build each engine again with the release that runs it.";
const COMPONENT_FIX: &str = "Use the release of that library which the program was built with.";
const PTX_FIX: &str = "Use a driver, and a ptxas if the program calls one, at least as new as the CUDA which produced the PTX.";
const BUILD_FIX: &str = "Correct the project, or its build requirements; the log has the whole build. A program that the build lacks goes under `build: { tools: … }`.";
const EXTENSION_FIX: &str =
    "Install the extension's build for this release of the framework, or compile it again.";
const COMPILER_FIX: &str = "Give nvcc a C++ compiler that this CUDA supports, with `-ccbin` or NVCC_CCBIN, or use a newer toolkit. On Windows, build from a Visual Studio prompt.";
const CONTAINER_FIX: &str = "Check that `nvidia-smi` works on the host. Then install the NVIDIA Container Toolkit, configure the engine with `nvidia-ctk runtime configure`, and restart it.";
const TESTS_FIX: &str =
    "Read the failures in the log, and compare them with a cell in which these tests pass.";
const IMPORT_FIX: &str = "Pin the package that the log names, or try another Python or OS.";
const CPU_FALLBACK_FIX: &str =
    "Have the program put its work on the GPU, and look in its log for why it did not.";
const WRONG_RESULT_FIX: &str = "Do not use this combination on this GPU. If another GPU of the model gives the right result, test this one's memory.";
const MEMORY_FIX: &str =
    "Use a smaller batch or model, stop other programs on the GPU, or use a GPU with more memory.";
const NO_DEVICE_FIX: &str = "Check that `nvidia-smi` lists a GPU where the program runs: the driver is installed and loaded, and a container is given the GPU. Then check CUDA_VISIBLE_DEVICES.";
const UNRELATED_FIX: &str =
    "Fix the error that the log ends in. Another CUDA, cuDNN or driver will not cure it.";
const UNDETERMINED_FIX: &str = "Look further up in the log for the first error, and include it. `knowngood run --here` tests the stack itself.";

/// What a version of a library is to the program that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum VersionRole {
    /// The version that the program was built with.
    Built,
    /// The version that the program loaded. For the driver this is a version such as 550.54, never
    /// the CUDA version that it supports.
    Loaded,
    /// The oldest version that the program says it accepts.
    Needed,
}

/// What is known about a failure. The less there is, the more general the advice.
#[derive(Clone, Debug, Default)]
pub struct AdviceContext {
    /// The known versions of each library. CUDA's are those of [`Library::Cudart`].
    pub versions: BTreeMap<(Library, VersionRole), Version>,
    /// The library whose release is wrong, for a cause that does not name one by itself.
    pub mismatched: Option<Library>,
    /// The newest CUDA that the driver supports.
    pub driver_cuda: Option<Version>,
    /// The GPU's compute capability.
    pub gpu_arch: Option<Version>,
    pub gpu_name: Option<String>,
    /// The file that is missing, too old, short of a symbol, or loaded in another's place.
    pub file: Option<String>,
    pub framework: Option<&'static Framework>,
    pub on_windows: bool,
}

impl AdviceContext {
    pub fn version(&self, library: Library, role: VersionRole) -> Option<&Version> {
        self.versions.get(&(library, role))
    }

    /// Sets a version if it is known, and otherwise changes nothing.
    pub fn with_version(
        mut self,
        library: Library,
        role: VersionRole,
        version: Option<&Version>,
    ) -> Self {
        if let Some(version) = version {
            self.versions.insert((library, role), version.clone());
        }
        self
    }

    pub fn with_file(mut self, file: &str) -> Self {
        self.file = Some(file.to_owned());
        self
    }

    /// Describes the failure in one sentence.
    pub fn summary(&self, cause: Cause) -> String {
        self.exact_summary(cause)
            .unwrap_or_else(|| general_summary(cause).into())
    }

    /// Describes the failure with its versions or its file, if these are known and bear it out.
    pub fn exact_summary(&self, cause: Cause) -> Option<String> {
        let file = self.file.as_ref();
        Some(match cause {
            Cause::SystemAbiMismatch => format!("This {} does not fit the program.", file?),
            Cause::CudnnSublibraryMismatch => {
                format!(
                    "cuDNN is mixed: {} does not fit another of its parts.",
                    file?
                )
            }
            Cause::LibraryMissing => format!("{} could not be loaded.", file?),
            Cause::DriverTooOld => self.old_driver_summary()?,
            Cause::ArchUnsupported => format!("This build holds no code for {}.", self.card()?),
            Cause::CpuOnlyBuild => format!("This build of {} has no CUDA support.", self.program()),
            _ => self.mismatch_summary(self.mismatched_library(cause)?)?,
        })
    }

    /// Says what to do about the failure.
    pub fn fix(&self, cause: Cause) -> String {
        match cause {
            Cause::DependencyConflict => DEPENDENCY_FIX.into(),
            Cause::SystemAbiMismatch if self.on_windows => WINDOWS_ABI_FIX.into(),
            Cause::SystemAbiMismatch => LINUX_ABI_FIX.into(),
            Cause::CudnnSublibraryMismatch => self.mixed_cudnn_fix(),
            Cause::LibraryShadowed => self.shadowing_fix(),
            Cause::LibraryMissing => self.missing_library_fix(),
            Cause::DriverLibraryMismatch => DRIVER_MISMATCH_FIX.into(),
            Cause::DriverTooOld => self.old_driver_fix(),
            Cause::CudnnVersionMismatch => self.component_mismatch_fix(Library::CUDNN),
            Cause::CudaVersionMismatch => self.cuda_mismatch_fix(),
            Cause::TensorrtMismatch | Cause::ComponentVersionMismatch
                if let Some(library) = self.mismatched =>
            {
                self.component_mismatch_fix(library)
            }
            Cause::TensorrtMismatch => TENSORRT_FIX.into(),
            Cause::ComponentVersionMismatch => COMPONENT_FIX.into(),
            Cause::ArchUnsupported => {
                let card = self.card().unwrap_or("this GPU".into());
                format!("Use releases that hold code for {card}.")
            }
            Cause::PtxUnsupported => PTX_FIX.into(),
            Cause::CpuOnlyBuild => format!("Install a CUDA build of {}.", self.program()),
            Cause::BuildFailed => BUILD_FIX.into(),
            Cause::ExtensionMismatch => EXTENSION_FIX.into(),
            Cause::HostCompilerUnsupported => COMPILER_FIX.into(),
            Cause::ContainerRuntimeFault => CONTAINER_FIX.into(),
            Cause::TestsFailed => TESTS_FIX.into(),
            Cause::ImportFailed => IMPORT_FIX.into(),
            Cause::CpuFallback => CPU_FALLBACK_FIX.into(),
            Cause::WrongResult => WRONG_RESULT_FIX.into(),
            Cause::OutOfMemory => MEMORY_FIX.into(),
            Cause::NoDevice => NO_DEVICE_FIX.into(),
            Cause::Unrelated => UNRELATED_FIX.into(),
            Cause::Undetermined => UNDETERMINED_FIX.into(),
        }
    }

    /// Returns the library whose release a cause blames.
    fn mismatched_library(&self, cause: Cause) -> Option<Library> {
        match cause {
            Cause::CudnnVersionMismatch => Some(Library::CUDNN),
            Cause::CudaVersionMismatch => Some(Library::Cudart),
            _ if cause.is_version_mismatch() => self.mismatched,
            _ => None,
        }
    }

    fn mismatch_summary(&self, library: Library) -> Option<String> {
        let program = self
            .framework
            .map_or("The program", |framework| &framework.title);
        let name = library.axis().title();
        let loaded = self.version(library, VersionRole::Loaded)?;
        if let Some(needed) = self.version(library, VersionRole::Needed) {
            return Some(format!("{program} needs {name} {needed} and got {loaded}."));
        }

        let built = self.version(library, VersionRole::Built)?;
        if built == loaded {
            return None;
        }
        Some(format!(
            "{program} was built with {name} {built} and got {loaded}."
        ))
    }

    fn component_mismatch_fix(&self, library: Library) -> String {
        let needed = self.version(library, VersionRole::Needed);
        let built = self.version(library, VersionRole::Built);
        let wanted = match (needed, built, self.framework) {
            (Some(needed), ..) => format!("{needed} or a newer {}.x", needed.major()),
            (None, Some(built), Some(framework)) if library == Library::CUDNN => {
                framework.cudnn_rule.wanted(built)
            }
            (None, Some(built), _) => built.to_string(),
            (None, None, _) => {
                return format!(
                    "Use the {} that {} was built with, and keep other copies off {}.",
                    library.title(),
                    self.program(),
                    self.search_path()
                );
            }
        };
        self.change_library_or_build(library, &wanted)
    }

    fn cuda_mismatch_fix(&self) -> String {
        if let Some(built) = self.version(Library::Cudart, VersionRole::Built)
            && let Some(loaded) = self.version(Library::Cudart, VersionRole::Loaded)
            && built != loaded
        {
            return self.change_library_or_build(Library::Cudart, &built.to_string());
        }
        format!(
            "Take every CUDA library from the one release that {} was built for, and keep other copies off {}.",
            self.program(),
            self.search_path()
        )
    }

    /// Offers the two ways out of a mismatch: the wanted release, or a build for the loaded one.
    fn change_library_or_build(&self, library: Library, wanted: &str) -> String {
        let name = library.axis().title();
        match self.version(library, VersionRole::Loaded) {
            Some(loaded) => format!(
                "Give it {name} {wanted}, or install a build of {} that was made for {name} {loaded}.",
                self.program()
            ),
            None => format!("Give it {name} {wanted}."),
        }
    }

    fn mixed_cudnn_fix(&self) -> String {
        let pattern = if self.on_windows {
            "cudnn*.dll"
        } else {
            "libcudnn*"
        };
        format!(
            "Remove every {pattern} file from the folders that are searched, and install one cuDNN release whole. Keep other copies off {}.",
            self.search_path()
        )
    }

    fn shadowing_fix(&self) -> String {
        let path = self.file.as_deref().unwrap_or_default();
        let copy = match path.rsplit_once(['/', '\\']) {
            Some((folder, _)) => format!("copy in {folder}"),
            None => "other copy".into(),
        };
        format!(
            "Remove the {copy}, or have the program search the wanted copy's folder before that one."
        )
    }

    fn missing_library_fix(&self) -> String {
        let file = self.file.as_deref().unwrap_or("this library");
        if DRIVER_FILES.iter().any(|start| file.starts_with(start)) {
            return format!(
                "Install the NVIDIA driver, which {file} is part of. A container gets it from the host, with `--gpus all`."
            );
        }
        if file == "libcuda.so" {
            return "Make a link named libcuda.so to the driver's libcuda.so.1, and put its folder on LD_LIBRARY_PATH.".into();
        }

        let mut fix = format!(
            "Install the package that holds {file} whole, and put its folder on {}.",
            self.search_path()
        );
        if file.contains(|c: char| c.is_ascii_digit()) {
            fix += " Another major's file will not do under this name.";
        }
        fix
    }

    fn old_driver_summary(&self) -> Option<String> {
        let cuda = self.cuda()?.truncated(2);
        let supported = self.driver_cuda.as_ref()?;
        if cuda <= *supported {
            return None;
        }
        let driver = match self.version(Library::Driver, VersionRole::Loaded) {
            Some(version) => format!("Driver {version}"),
            None => "The driver".into(),
        };
        Some(format!(
            "{driver} supports CUDA up to {supported}, and CUDA {cuda} refused it."
        ))
    }

    fn old_driver_fix(&self) -> String {
        let newer_driver = match self.oldest_sufficient_driver() {
            Some(version) => format!("driver {version} or newer"),
            None => "a newer driver".into(),
        };
        let older_cuda = match &self.driver_cuda {
            Some(cuda) => format!("CUDA {cuda}"),
            None => "a build for an older CUDA".into(),
        };
        format!("Install {newer_driver}, or use {older_cuda}.")
    }

    /// Returns the oldest driver that NVIDIA lists for this CUDA. Returns `None` on Windows, since
    /// the list is for Linux, and if the installed driver is already that new, since naming it
    /// would not help.
    fn oldest_sufficient_driver(&self) -> Option<&'static Version> {
        let cuda = self.cuda()?;
        let oldest = catalog::oldest_driver(cuda)?;
        let installed = self.version(Library::Driver, VersionRole::Loaded);
        let supported_major = self.driver_cuda.as_ref().map(Version::major);
        let is_met = supported_major == Some(cuda.major())
            || installed.is_some_and(|installed| installed >= oldest);
        (!self.on_windows && !is_met).then_some(oldest)
    }

    fn program(&self) -> &str {
        self.framework
            .map_or("the program", |framework| &framework.title)
    }

    fn search_path(&self) -> &'static str {
        if self.on_windows {
            "PATH"
        } else {
            "LD_LIBRARY_PATH"
        }
    }

    fn cuda(&self) -> Option<&Version> {
        self.version(Library::Cudart, VersionRole::Loaded)
            .or(self.version(Library::Cudart, VersionRole::Built))
    }

    /// Names the GPU by its model, its architecture, or both.
    fn card(&self) -> Option<String> {
        let architecture = self
            .gpu_arch
            .as_ref()
            .map(|arch| format!("sm_{}{}", arch.major(), arch.minor()));
        match (&self.gpu_name, architecture) {
            (Some(name), Some(architecture)) => Some(format!("{name} ({architecture})")),
            (name, architecture) => architecture.or(name.clone()),
        }
    }
}

/// Returns what a cause means, for when no details are known.
fn general_summary(cause: Cause) -> &'static str {
    match cause {
        Cause::DependencyConflict => "The project's own package cannot be installed.",
        Cause::SystemAbiMismatch => "The system's C or C++ runtime does not fit the program.",
        Cause::CudnnSublibraryMismatch => "cuDNN is mixed: its parts are from different releases.",
        Cause::LibraryShadowed => {
            "Another copy of a library was loaded than the one that was meant."
        }
        Cause::LibraryMissing => "A library of the CUDA stack could not be loaded.",
        Cause::DriverLibraryMismatch => "The driver's libraries do not fit the kernel's driver.",
        Cause::DriverTooOld => "The driver is older than this CUDA needs.",
        Cause::CudnnVersionMismatch => {
            "The cuDNN that was loaded is not one that the program takes."
        }
        Cause::CudaVersionMismatch => {
            "Parts of the stack are from CUDA releases that do not fit each other."
        }
        Cause::TensorrtMismatch => {
            "This TensorRT is not the one that the engine or the program was built with."
        }
        Cause::ComponentVersionMismatch => {
            "A library that was loaded is not of a release that the program takes."
        }
        Cause::ArchUnsupported => "This build holds no code for the GPU.",
        Cause::PtxUnsupported => {
            "The PTX is newer than the driver or the assembler that had to compile it."
        }
        Cause::CpuOnlyBuild => "This build has no CUDA support.",
        Cause::BuildFailed => "The project does not build.",
        Cause::ExtensionMismatch => {
            "A compiled extension was built for another release of its framework."
        }
        Cause::HostCompilerUnsupported => "nvcc cannot work with this C++ compiler.",
        Cause::ContainerRuntimeFault => "The container engine gives no GPU.",
        Cause::TestsFailed => "Some of the project's tests failed.",
        Cause::ImportFailed => "The framework does not import.",
        Cause::CpuFallback => "The work ran on the CPU.",
        Cause::WrongResult => "The GPU gave a wrong result.",
        Cause::OutOfMemory => "The GPU ran out of memory.",
        Cause::NoDevice => "The program can reach no GPU.",
        Cause::Unrelated => "The CUDA stack is not at fault.",
        Cause::Undetermined => "The log does not show the cause.",
    }
}
