//! The load checks. They open the CUDA libraries of a cell (the environment under test), one by one
//! and then together, and report their versions. None needs a GPU.

use super::device;
use super::ffi::cudart::cudaErrorInsufficientDriver;
use super::ffi::{Cublas, Cudart, Cudnn, Driver, Nvrtc, component, loader};
use crate::model::{Fact, Library, Platform, Status, Version, cudnn_parts};
use crate::probe::check::{Check, Stop};

/// The runtime's errors that are about the machine's devices, not the libraries under test. They
/// are listed by name, because CUDA 10.1 renumbered them.
const NO_USABLE_DEVICE: [&str; 9] = [
    "cudaErrorNoDevice",
    "cudaErrorInvalidDevice",
    "cudaErrorDevicesUnavailable",
    "cudaErrorInitializationError",
    "cudaErrorOperatingSystem",
    "cudaErrorSystemNotReady",
    "cudaErrorSystemDriverMismatch",
    "cudaErrorCompatNotSupportedOnDevice",
    // A host with device files but no kernel module gives this. Old runtimes also give it in place
    // of `cudaErrorSystemDriverMismatch`, which they do not know.
    "cudaErrorUnknown",
];

/// The libraries that [`together`] opens, in the order that frameworks do.
const HELD_TOGETHER: [Library; 4] = [
    Library::Cudart,
    Library::Cublas,
    Library::Nvrtc,
    Library::CUDNN,
];

/// Runs the load check of one library.
pub fn library(check: &Check, library: Library) -> Result<(), Stop> {
    let report_version = |version| check.report(Fact::Version { library, version });
    match library {
        Library::Driver => {
            let driver = Driver::open(check)?;
            report_version(driver.version()?);
            let outcome = report_devices(check, driver);
            // Without a GPU, any error from listing the devices counts as "no device".
            allow_no_device(check, outcome, |_| true)?;
        }
        Library::Cudart => {
            let cudart = Cudart::open(check)?;
            // Without a device, old runtimes give no version. Counting devices then shows why.
            if let Some(version) = cudart.version() {
                report_version(version);
            }
            count_runtime_devices(check, cudart)?;
        }
        Library::Cublas => report_version(Cublas::open(check)?.version()?),
        Library::Nvrtc => report_version(Nvrtc::open(check)?.version()?),
        Library::CUDNN => {
            let cudnn = Cudnn::open(check)?;
            report_version(cudnn.version()?);
            check.report(Fact::BuiltWith {
                library: Library::Cudart,
                version: cudnn.built_for()?,
            });
        }
        Library::Component(other) => report_version(component::version(check, other)?),
    }
    Ok(())
}

/// Opens the runtime, cuBLAS, NVRTC and all of cuDNN in this one process, as a framework does. Each
/// may load alone and still clash with another, over a symbol or a library that both need.
pub fn together(check: &Check) -> Result<(), Stop> {
    for member in HELD_TOGETHER {
        if check.request.libraries.contains_key(&member) {
            library(check, member)?;
        }
    }
    let major = Cudnn::open(check)?.version()?.major();
    for part in cudnn_parts(major) {
        cudnn_part(check, part)?;
    }
    Ok(())
}

/// Reports each GPU that the driver lists.
fn report_devices(check: &Check, driver: Driver) -> Result<(), Stop> {
    for ordinal in 0..device::count(driver)? {
        let gpu = device::describe(driver, ordinal)?;
        check.report(Fact::Visible { gpu });
    }
    Ok(())
}

/// Makes the runtime count its devices, which is when it checks that the driver is new enough.
fn count_runtime_devices(check: &Check, cudart: Cudart) -> Result<(), Stop> {
    let outcome = cudart.device_count().map(drop);
    let has_no_driver =
        !cudart.finds_driver() && !check.request.libraries.contains_key(&Library::Driver);
    allow_no_device(check, outcome, |status| {
        // On Windows, CUDA 13 keeps half of its runtime in the driver, and gives other statuses
        // when that is absent.
        let blames_driver = cfg!(windows) || status.code == cudaErrorInsufficientDriver;
        NO_USABLE_DEVICE.contains(&status.name.as_str()) || (has_no_driver && blames_driver)
    })
}

/// In a cell that was given no GPU, an error that only means "no device" is expected. This reports
/// it as an observation, and lets the check pass.
fn allow_no_device(
    check: &Check,
    outcome: Result<(), Stop>,
    means_no_device: impl Fn(&Status) -> bool,
) -> Result<(), Stop> {
    if !check.request.gpu
        && let Err(stop) = &outcome
        && let Some(status) = stop.status()
        && means_no_device(status)
    {
        let status = status.clone();
        check.report(Fact::NoDevice { status });
        return Ok(());
    }
    outcome
}

/// Makes cuDNN load one of its sub-libraries, such as `ops_train`, and check its version.
pub fn cudnn_part(check: &Check, part: &str) -> Result<(), Stop> {
    let cudnn = Cudnn::open(check)?;
    let version = cudnn.version()?;
    let version_check = match (version.major(), part) {
        // Releases before cuDNN 8.0.4 may lack some of these functions.
        _ if version < Version::new(&[8, 0, 4]) => return open_part(part, &version),
        (8, "ops_infer") => Cudnn::cudnnOpsInferVersionCheck,
        (8, "ops_train") => Cudnn::cudnnOpsTrainVersionCheck,
        (8, "cnn_infer") => Cudnn::cudnnCnnInferVersionCheck,
        (8, "cnn_train") => Cudnn::cudnnCnnTrainVersionCheck,
        (8, "adv_infer") => Cudnn::cudnnAdvInferVersionCheck,
        (8, "adv_train") => Cudnn::cudnnAdvTrainVersionCheck,
        (9.., "graph") => Cudnn::cudnnGraphVersionCheck,
        (9.., "ops") => Cudnn::cudnnOpsVersionCheck,
        (9.., "cnn") => Cudnn::cudnnCnnVersionCheck,
        (9.., "adv") => Cudnn::cudnnAdvVersionCheck,
        _ => return open_part(part, &version),
    };
    // SAFETY: each of these functions takes no argument.
    unsafe { version_check(&cudnn) }?;

    if part == "ops_infer" && version.minor() >= 9 {
        open_cublas_for(cudnn)?;
    }
    Ok(())
}

/// Opens the cuBLAS that cuDNN 8.9 needs. That release passes its version checks without cuBLAS,
/// and then aborts in `cudnnCreate`.
fn open_cublas_for(cudnn: Cudnn) -> Result<(), Stop> {
    let major = cudnn.built_for()?.major();
    for key in ["cublasLt", "cublas"] {
        let name = Platform::HOST.library_file(key, major);
        loader::open_as("libcudnn_ops_infer.so.8", &name)
            .map_err(|error| error.into_stop(&name))?;
    }
    Ok(())
}

/// Opens a sub-library that has no version check. It tries the names that cuDNN's graph library
/// tries when it first needs that sub-library, from the full version down to none.
fn open_part(part: &str, version: &Version) -> Result<(), Stop> {
    let opener = format!("libcudnn_graph.so.{}", version.major());
    let soname = Platform::HOST.library_file(&format!("cudnn_{part}"), version.major());
    let names = if cfg!(windows) {
        vec![soname.clone()]
    } else {
        vec![
            format!("libcudnn_{part}.so.{}", version.truncated(3)),
            format!("libcudnn_{part}.so.{}", version.truncated(2)),
            soname.clone(),
            format!("libcudnn_{part}.so"),
        ]
    };

    let mut first_error = None;
    for name in names {
        let Err(error) = loader::open_as(&opener, &name) else {
            return Ok(());
        };
        // The loader's message starts with the bare name if it found no such file. For any name
        // but the soname, that is normal.
        let is_absent = error.message.starts_with(&format!("{name}: "));
        if name == soname || !is_absent {
            first_error.get_or_insert(error);
        }
    }
    Err(first_error.unwrap_or_default().into_stop(&soname))
}
