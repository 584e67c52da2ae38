//! The machines that a runtime offers, and who picks the machine and GPUs of each cell (one
//! environment under test): this program, or a cluster's scheduler.

use super::evidence::Evidence;
use crate::host::slurm::Allocation;
use crate::model::{Gpu, Hardware, HostOs};

/// The machine, or the machines, that a runtime runs cells on.
pub struct Machines {
    pub hardware: Hardware,
    /// The memory of the largest machine, if it is known.
    pub memory_bytes: Option<u64>,
    /// The operating system of every cell, if the runtime has no images.
    pub host_os: Option<HostOs>,
    /// How many cells run at once without `--jobs`.
    pub default_jobs: usize,
    pub placed_by: PlacedBy,
}

/// Who picks a cell's machine and GPUs. Whoever picks them also runs the canary on them, which is a
/// check that the machine itself is sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlacedBy {
    /// The run does. The GPUs are this machine's cards, which the run leases so that other runs
    /// keep off them. It runs each canary as a job of its own.
    Run,
    /// The backend's scheduler does. The GPUs are only slots in pools of like cards, and need no
    /// lease. The backend runs canaries before and after each cell, on the cards that it got.
    Backend,
}

impl Machines {
    /// Describes the machine that this program runs on, for a runtime that has images. In a Slurm
    /// job, that is the job's share of it.
    pub fn this_machine(hardware: Hardware, memory_bytes: Option<u64>) -> Self {
        let allocation = Allocation::current();
        let allocated_bytes = allocation.and_then(|it| it.memory_bytes);
        let allocated_processors = allocation.and_then(|it| it.processors);
        let processors = std::thread::available_parallelism().map_or(1, Into::into);
        Self {
            hardware,
            memory_bytes: memory_bytes.into_iter().chain(allocated_bytes).min(),
            host_os: None,
            default_jobs: processors.min(allocated_processors.unwrap_or(usize::MAX)),
            placed_by: PlacedBy::Run,
        }
    }

    /// Returns the card that a cell really ran on. A slot in a pool names no card, so a cell that
    /// the backend never started has none.
    pub fn gpu_used<'a>(
        &self,
        requested: Option<&'a Gpu>,
        evidence: &'a Evidence,
    ) -> Option<&'a Gpu> {
        match self.placed_by {
            PlacedBy::Run => requested,
            PlacedBy::Backend => evidence.gpu.as_ref(),
        }
    }
}
