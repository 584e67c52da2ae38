//! What differs under WSL2, where Linux reaches the GPU through the driver of Windows.
//!
//! There is no NVIDIA kernel module and no `/dev/nvidia*`, and the driver's files do not have its
//! release in their names.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::model::Version;

/// The one device through which WSL reaches all GPUs, of any maker.
pub const DEVICE: &str = "/dev/dxg";
/// The folder in which Windows shows its drivers' libraries.
pub const FOLDER: &str = "/usr/lib/wsl";

/// Whether GPUs are reached through Windows.
pub fn is_in_use() -> bool {
    cfg!(unix) && Path::new(DEVICE).exists()
}

/// Whether Windows has an NVIDIA driver.
pub fn has_nvidia_driver() -> bool {
    is_in_use() && Path::new(FOLDER).join("lib/libcuda.so.1").exists()
}

/// Returns the release of Windows's NVIDIA driver.
pub fn driver() -> Option<Version> {
    if !is_in_use() {
        return None;
    }
    // In a container, the program is only on `PATH`.
    let programs = [
        Path::new(FOLDER).join("lib/nvidia-smi"),
        "nvidia-smi".into(),
    ];
    programs.into_iter().find_map(|program| {
        let output = Command::new(program)
            .args(["--query-gpu=driver_version", "--format=csv,noheader"])
            .stdin(Stdio::null())
            .output()
            .ok()?;
        let answer = String::from_utf8_lossy(&output.stdout);
        answer.lines().next()?.trim().parse().ok()
    })
}
