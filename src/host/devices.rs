//! The device files through which a process reaches NVIDIA's GPUs.

use std::fs;
use std::path::PathBuf;

use super::wsl;

/// The devices that every CUDA program opens, beside those of its GPUs.
const SHARED: [&str; 2] = ["nvidiactl", "nvidia-uvm"];

/// Returns the devices of single GPUs, such as `/dev/nvidia0`.
pub fn of_gpus() -> Vec<PathBuf> {
    let is_gpu = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("nvidia"));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let entries = fs::read_dir("/dev").into_iter().flatten().flatten();
    let mut devices: Vec<PathBuf> = entries.filter(is_gpu).map(|entry| entry.path()).collect();
    devices.sort();
    devices
}

/// Returns those of the devices that every CUDA program opens which this process sees.
pub fn shared() -> Vec<PathBuf> {
    let mut devices = Vec::from(SHARED.map(|name| PathBuf::from("/dev").join(name)));
    devices.push(wsl::DEVICE.into());
    devices.retain(|device| cfg!(unix) && device.exists());
    devices
}

/// Returns the groups that a user must be in to open the devices. Some distributions keep them for
/// the group `video`.
#[cfg(unix)]
pub fn required_groups() -> std::collections::BTreeSet<u32> {
    use std::os::unix::fs::MetadataExt;
    const OPEN_TO_OTHERS: u32 = 0o006;

    let devices = shared().into_iter().chain(of_gpus());
    devices
        .filter_map(|device| device.metadata().ok())
        .filter(|device| device.mode() & OPEN_TO_OTHERS != OPEN_TO_OTHERS)
        .map(|device| device.gid())
        .collect()
}
