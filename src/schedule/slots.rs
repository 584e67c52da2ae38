//! Job slots and GPU leases.

use std::collections::{BTreeMap, BTreeSet};

pub struct Slots {
    free_jobs: usize,
    free_gpus: BTreeSet<usize>,
    /// Each waiting cell, with the GPUs that would do for it; none means that it needs none.
    waiting: BTreeMap<usize, Vec<usize>>,
}

impl Slots {
    pub fn new(jobs: usize, gpus: usize) -> Self {
        Self { free_jobs: jobs, free_gpus: (0..gpus).collect(), waiting: BTreeMap::new() }
    }

    pub fn request(&mut self, cell: usize, gpus: Vec<usize>) {
        self.waiting.insert(cell, gpus);
    }

    /// The first waiting cell that can start, with its GPU.
    pub fn grant(&mut self) -> Option<(usize, Option<usize>)> {
        let free_jobs = self.free_jobs.checked_sub(1)?;
        let (cell, gpu) = self.waiting.iter().find_map(|(cell, gpus)| {
            let gpu = gpus.iter().copied().find(|gpu| self.free_gpus.contains(gpu));
            (gpus.is_empty() || gpu.is_some()).then_some((*cell, gpu))
        })?;
        self.free_jobs = free_jobs;
        self.free_gpus.retain(|free| Some(*free) != gpu);
        self.waiting.remove(&cell);
        Some((cell, gpu))
    }

    pub fn release(&mut self, gpu: Option<usize>) {
        self.free_jobs += 1;
        self.free_gpus.extend(gpu);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_has_one_cell_and_a_waiting_cell_holds_nobody_up() {
        let mut slots = Slots::new(2, 1);
        for (cell, gpus) in [vec![0], vec![0], vec![], vec![]].into_iter().enumerate() {
            slots.request(cell, gpus);
        }
        assert_eq!(
            [slots.grant(), slots.grant(), slots.grant()],
            [Some((0, Some(0))), Some((2, None)), None]
        );
        slots.release(None);
        assert_eq!(slots.grant(), Some((3, None)));
        slots.release(Some(0));
        assert_eq!([slots.grant(), slots.grant()], [Some((1, Some(0))), None]);
    }
}
