//! Reads `/proc` to find this process's descendants, and whether one of them has a CUDA context.

use std::collections::HashMap;
use std::fs;

use nix::unistd::Pid;

/// Returns every process that descends from this one.
pub fn descendants() -> Vec<Pid> {
    let mut children_by_parent: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Ok(id) = entry.file_name().to_string_lossy().parse() else {
            continue;
        };
        let process = Pid::from_raw(id);
        if let Some(parent) = parent_of(process) {
            children_by_parent.entry(parent).or_default().push(process);
        }
    }

    let mut descendants = Vec::new();
    let mut pending = vec![Pid::this()];
    while let Some(parent) = pending.pop() {
        let children = children_by_parent.remove(&parent).unwrap_or_default();
        descendants.extend(&children);
        pending.extend(children);
    }
    descendants
}

/// Returns the number of processes and threads on the machine. It reads only one short file.
pub fn machine_task_count() -> Option<u64> {
    // The file reads `0.20 0.18 0.12 RUNNING/TOTAL 11206`.
    let loadavg = fs::read_to_string("/proc/loadavg").ok()?;
    let (_, rest) = loadavg.split_once('/')?;
    rest.split(' ').next()?.parse().ok()
}

/// Returns the processors that this process may run on, as a list such as `0-3,8`.
pub fn allowed_processors() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mut lines = status.lines();
    let list = lines.find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    Some(list.trim().to_owned())
}

/// Whether a process has a CUDA context. Creating one maps `/dev/nvidia-uvm`; listing GPUs does
/// not.
pub fn holds_gpu_context(process: Pid) -> bool {
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().any(|line| {
        line.trim_end_matches(" (deleted)")
            .ends_with("/dev/nvidia-uvm")
    })
}

fn parent_of(process: Pid) -> Option<Pid> {
    // The file reads `PID (NAME) STATE PARENT ...`, and the name may contain anything.
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (_, after_name) = stat.rsplit_once(')')?;
    let parent = after_name.split_whitespace().nth(1)?.parse().ok()?;
    Some(Pid::from_raw(parent))
}
