//! Reads what Slurm has given the job that this process is part of, from the variables that the
//! manuals of `sbatch` and `srun` list.
//!
//! Only some clusters enforce an allocation, so the machine may show more than the job may use.

use std::fmt;

use bytesize::ByteSize;

use super::cgroup;
use crate::util::text;

/// A job's share of this node. An amount is `None` if Slurm does not limit it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allocation {
    pub processors: Option<usize>,
    pub memory_bytes: Option<u64>,
    /// Whether it has GPUs. `CUDA_VISIBLE_DEVICES` then hides the node's others.
    pub has_gpus: bool,
}

impl Allocation {
    /// Returns `None` outside a job, and in the shell that `salloc` starts on a login node.
    pub fn current() -> Option<Self> {
        let mut allocation = Self::from_variables(|name| std::env::var(name).ok())?;
        // A job that `srun` itself has asked for may have no variable for its memory.
        allocation.memory_bytes = allocation.memory_bytes.or_else(cgroup::memory_limit_bytes);
        Some(allocation)
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        variable("SLURMD_NODENAME")?;
        // `--mem=0` asks for all of the node's memory.
        let number = |name: &str| variable(name)?.parse::<u64>().ok().filter(|it| *it > 0);
        let product = |each: &str, count: &str| number(each)?.checked_mul(number(count)?);

        let mebibytes = number("SLURM_MEM_PER_NODE")
            .or_else(|| product("SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"))
            .or_else(|| product("SLURM_MEM_PER_GPU", "SLURM_GPUS_ON_NODE"));
        let processors = number("SLURM_CPUS_PER_TASK").or_else(|| number("SLURM_CPUS_ON_NODE"));
        let devices = variable("CUDA_VISIBLE_DEVICES");
        Some(Self {
            processors: processors.and_then(|count| count.try_into().ok()),
            memory_bytes: mebibytes.and_then(|count| count.checked_mul(1 << 20)),
            // Old releases say `NoDevFiles` where newer ones leave the variable unset.
            has_gpus: devices.is_some_and(|list| !["", "NoDevFiles"].contains(&list.as_str())),
        })
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::from_iter(self.processors.map(|it| text::count(it, "processor")));
        parts.extend(
            self.memory_bytes
                .map(|it| format!("{} of memory", ByteSize(it))),
        );
        if !self.has_gpus {
            parts.push("no GPU (ask for one with `--gpus 1`)".into());
        }
        write!(formatter, "Slurm: this job has {}.", parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocation(variables: &str) -> Option<Allocation> {
        Allocation::from_variables(|name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            Some(pairs.find(|pair| pair.0 == name)?.1.to_owned())
        })
    }

    #[test]
    fn memory_is_read_in_each_of_its_three_forms() {
        for (variables, mebibytes) in [
            ("SLURM_MEM_PER_NODE=4096", Some(4096)),
            ("SLURM_MEM_PER_CPU=500 SLURM_CPUS_ON_NODE=4", Some(2000)),
            ("SLURM_MEM_PER_GPU=800 SLURM_GPUS_ON_NODE=2", Some(1600)),
            ("SLURM_MEM_PER_NODE=0", None),
        ] {
            let found = allocation(&format!("SLURMD_NODENAME=a {variables}")).unwrap();
            assert_eq!(found.memory_bytes, mebibytes.map(|count: u64| count << 20));
        }
    }

    #[test]
    fn a_login_node_is_no_allocation() {
        assert_eq!(allocation("SLURM_JOB_ID=7 SLURM_MEM_PER_NODE=1"), None);
    }
}
