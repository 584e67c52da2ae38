//! Reads how often this process's control group has hit its limits, its limit on memory, and the
//! machine's memory size.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The kernel's running counts of the times that the control group hit a limit.
#[derive(Clone, Copy, Default)]
pub struct LimitCounts {
    pub out_of_memory_kills: u64,
    pub refused_forks: u64,
}

impl LimitCounts {
    /// Reads the counts from cgroup v2 or v1. A count that the kernel does not give is zero.
    pub fn read() -> Self {
        Self {
            out_of_memory_kills: read_counter(&FILES.memory, "oom_kill"),
            refused_forks: read_counter(&FILES.pids, "max"),
        }
    }
}

/// The files that hold the counts.
struct CounterFiles {
    memory: Option<PathBuf>,
    pids: Option<PathBuf>,
}

static FILES: LazyLock<CounterFiles> = LazyLock::new(|| {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let find = |controller, files| candidates(&groups, controller, files).find(|it| it.exists());
    CounterFiles {
        memory: find("memory", ["memory.oom_control", "memory.events"]),
        pids: find("pids", ["pids.events"; 2]),
    }
});

/// Returns where a controller's file may be under cgroup v1 and v2, which each have their name for
/// it. The process's own group comes first, as in a Slurm job, and then those above it. In a
/// container, only the topmost exists, and is the container's own.
fn candidates(
    groups: &str,
    controller: &str,
    [v1, v2]: [&str; 2],
) -> impl Iterator<Item = PathBuf> {
    let mut files = Vec::new();
    // Each line reads `NUMBER:CONTROLLERS:PATH`. That of version 2 names no controller.
    for line in groups.lines() {
        let (folder, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("", v2, group),
            [_, name, group] if name == controller => (controller, v1, group),
            _ => continue,
        };
        let root = Path::new("/sys/fs/cgroup").join(folder);
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        files.extend(groups.map(|group| root.join(group).join(file)));
    }
    files.into_iter()
}

fn read_counter(file: &Option<PathBuf>, name: &str) -> u64 {
    let text = file.as_ref().and_then(|file| fs::read_to_string(file).ok());
    let mut lines = text.iter().flat_map(|text| text.lines());
    let count = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
    count.unwrap_or(0)
}

/// Returns the lowest limit on memory among this process's control group and those above it.
pub fn memory_limit_bytes() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let files = candidates(&groups, "memory", ["memory.limit_in_bytes", "memory.max"]);
    let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    // Version 1 writes "no limit" as a huge number.
    limits
        .min()
        .filter(|limit| Some(*limit) < machine_memory_bytes())
}

/// Returns the size of the machine's memory. It is known only on Linux.
pub fn machine_memory_bytes() -> Option<u64> {
    let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
    let total = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"))?;
    let kilobytes: u64 = total.trim().parse().ok()?;
    Some(kilobytes << 10)
}
