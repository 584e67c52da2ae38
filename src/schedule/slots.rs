//! Job slots and GPU leases.

use std::collections::{BTreeMap, BTreeSet};

pub struct Slots {
    free_jobs: usize,
    free_gpus: BTreeSet<usize>,
    /// Each waiting cell, with the GPUs that would do for it and how many of them it needs.
    waiting: BTreeMap<usize, (Vec<usize>, usize)>,
}

impl Slots {
    pub fn new(jobs: usize, gpus: usize) -> Self {
        Self { free_jobs: jobs, free_gpus: (0..gpus).collect(), waiting: BTreeMap::new() }
    }

    pub fn request(&mut self, cell: usize, gpus: Vec<usize>, count: usize) {
        self.waiting.insert(cell, (gpus, count));
    }

    /// The first waiting cell that can start, with its GPUs. Nobody holds some while waiting for more.
    pub fn grant(&mut self) -> Option<(usize, Vec<usize>)> {
        let free_jobs = self.free_jobs.checked_sub(1)?;
        let (cell, gpus) = self.waiting.iter().find_map(|(cell, (gpus, count))| {
            let free: Vec<usize> =
                gpus.iter().copied().filter(|gpu| self.free_gpus.contains(gpu)).take(*count).collect();
            (free.len() == *count).then_some((*cell, free))
        })?;
        self.free_jobs = free_jobs;
        self.free_gpus.retain(|free| !gpus.contains(free));
        self.waiting.remove(&cell);
        Some((cell, gpus))
    }

    pub fn release(&mut self, gpus: Vec<usize>) {
        self.free_jobs += 1;
        self.free_gpus.extend(gpus);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_has_one_cell_and_a_waiting_cell_holds_nobody_up() {
        let mut slots = Slots::new(2, 1);
        for (cell, gpus) in [vec![0], vec![0], vec![], vec![]].into_iter().enumerate() {
            slots.request(cell, gpus.clone(), gpus.len());
        }
        assert_eq!(
            [slots.grant(), slots.grant(), slots.grant()],
            [Some((0, vec![0])), Some((2, vec![])), None]
        );
        slots.release(vec![]);
        assert_eq!(slots.grant(), Some((3, vec![])));
        slots.release(vec![0]);
        assert_eq!([slots.grant(), slots.grant()], [Some((1, vec![0])), None]);
    }

    #[test]
    fn a_cell_that_needs_two_gpus_waits_for_both() {
        let mut slots = Slots::new(4, 2);
        [1, 2].into_iter().enumerate().for_each(|(cell, count)| slots.request(cell, vec![0, 1], count));
        assert_eq!([slots.grant(), slots.grant()], [Some((0, vec![0])), None]);
        slots.release(vec![0]);
        assert_eq!(slots.grant(), Some((1, vec![0, 1])));
    }
}
