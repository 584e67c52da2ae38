//! Finds this machine's driver, and reads its GPUs from the report of the `driver` check. That
//! check loads the driver in a separate process, so that a broken one cannot crash this program.

use std::fs;
use std::path::{Path, PathBuf};

use crate::host::loader::dll_search;
use crate::host::{discover, wsl};
use crate::model::{CheckReport, Fact, Gpu, Hardware, Library, LibraryName, Version};

/// The driver's statuses for a GPU that exists but cannot be used: `SYSTEM_NOT_READY`,
/// `SYSTEM_DRIVER_MISMATCH` and `COMPAT_NOT_SUPPORTED_ON_DEVICE`.
const UNUSABLE_GPU_STATUSES: [i32; 3] = [802, 803, 804];

/// Returns the installed `libcuda.so.1` or `nvcuda.dll`.
pub fn driver_library() -> Option<PathBuf> {
    discover::on_machine().remove(&Library::Driver)
}

/// Returns the driver's libraries that lie beside `driver`. A process that does not inherit this
/// one's library path might not find them.
pub fn driver_files(driver: &Path) -> Vec<PathBuf> {
    // Every program searches Windows's own folders.
    if dll_search::is_in_windows_folder(driver) {
        return Vec::new();
    }
    let Some(Ok(entries)) = driver.parent().map(fs::read_dir) else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter(|file| LibraryName::is_driver_file(&file.file_name().to_string_lossy()))
        .filter_map(|file| std::path::absolute(file.path()).ok())
        .collect()
}

fn driver_checks(reports: &[CheckReport]) -> impl Iterator<Item = &CheckReport> {
    reports
        .iter()
        .filter(|report| report.name == Library::Driver.key())
}

/// Returns the GPUs that the `driver` check listed.
pub fn visible_gpus(reports: &[CheckReport]) -> Vec<Gpu> {
    driver_checks(reports)
        .flat_map(|report| &report.facts)
        .filter_map(|fact| match fact {
            Fact::Visible { gpu } => Some(gpu.clone()),
            _ => None,
        })
        .collect()
}

/// Returns the release of the driver library that the `driver` check loaded.
pub fn loaded_driver(reports: &[CheckReport]) -> Option<Version> {
    let library = driver_checks(reports)
        .flat_map(|report| &report.mapped)
        .find(|file| file.key == Library::Driver.key())?;
    library.release.clone()
}

/// Describes this machine from the report of its `driver` check. `reports` is empty if no driver
/// is installed.
pub fn from_reports(reports: &[CheckReport]) -> Hardware {
    let gpus = visible_gpus(reports);
    if gpus.is_empty() {
        return Hardware {
            fault: missing_gpu_fault(reports),
            ..Hardware::default()
        };
    }
    let driver = loaded_driver(reports).or_else(discover::kernel_driver);
    Hardware {
        is_behind_windows: wsl::is_in_use(),
        ..Hardware::single_machine(driver, gpus)
    }
}

/// Says why the driver listed no GPU, if the machine has one that the user has not hidden.
fn missing_gpu_fault(reports: &[CheckReport]) -> Option<String> {
    let mut facts = reports.iter().flat_map(|report| &report.facts);
    let status = facts.find_map(|fact| match fact {
        Fact::NoDevice { status } => Some(status),
        _ => None,
    });
    let has_gpu = discover::has_device_node()
        || status.is_some_and(|status| UNUSABLE_GPU_STATUSES.contains(&status.code));
    let is_hidden =
        std::env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|list| ["", "-1"].contains(&list.trim()));
    if !has_gpu || is_hidden {
        return None;
    }

    let symptom = match status {
        Some(status) => format!("{} gives {}", status.function, status.name),
        None if reports.is_empty() => "libcuda.so.1 is not installed".into(),
        None => "its driver's library does not answer".into(),
    };
    Some(format!(
        "This machine has an NVIDIA GPU, but {symptom}. Repair the driver, or use `run --no-gpu` to run without the GPU."
    ))
}
