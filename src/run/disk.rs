//! Keeps a run within its disk. Without a limit, it refuses a run that cannot fit. With one, it
//! orders the cells (the combinations to test) so that neighbours share layers, lets a cell fetch
//! only when there is room, and makes room by dropping the layers that are needed last.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::plan::PlannedCell;
use super::workspace::Workspace;
use crate::model::{Error, Progress};

/// An index gives only a package's download. A cell's packages unpack to at least this many times
/// that, in tenths, which is what a refusal rests on.
const LEAST_GROWTH: u64 = 14;
/// The tenths that are set aside while they are unpacked. Paddle's wheels grow the most: to five
/// times their download, which is on the disk too until then.
const MOST_GROWTH: u64 = 65;

/// The download size of each of a cell's packages, by digest.
pub type Needs<'a> = HashMap<&'a str, u64>;

pub fn needs(plan: &PlannedCell) -> Needs<'_> {
    let packages = plan.packages();
    Needs::from_iter(packages.map(|it| (&*it.sha256, it.size.unwrap_or(0))))
}

fn size(bytes: u64) -> String {
    format!("{:.1}", ByteSize(bytes).display().si())
}

/// Fails if the layers of `plans` are sure not to fit on the disk, or one cell's within `limit`.
pub fn check_room(
    workspace: &Workspace,
    plans: &[&PlannedCell],
    limit: Option<u64>,
) -> Result<(), Error> {
    if !workspace.runtime.stager.downloads_here() {
        return match limit {
            None => Ok(()),
            Some(_) => Err(Error::Input(
                "--cache-limit is for this machine's cache, and each node has its own; leave it out".into(),
            )),
        };
    }
    let unpacked = |download: u64| download * LEAST_GROWTH / 10;
    let cache = &workspace.fetcher.cache;
    let missing = workspace.missing_packages(plans.iter().copied());
    let mut needed = unpacked(missing.values().sum());
    if let Some(limit) = limit {
        let sizes = plans
            .iter()
            .map(|it| (unpacked(needs(it).values().sum()), &it.cell.id));
        if let Some((largest, id)) = sizes.max().filter(|(largest, _)| *largest > limit) {
            return Err(Error::Input(format!(
                "the cell `{id}` alone needs {} or more, and --cache-limit is {}; raise it",
                size(largest),
                size(limit)
            )));
        }
        let taken: u64 = cache.layers().iter().map(|layer| layer.size()).sum();
        needed = needed.min(limit.saturating_sub(taken));
    }

    match fs4::available_space(cache.root()) {
        Ok(free) if free < needed => Err(Error::Machine(format!(
            "The layers need {} or more, and the disk of {} has {} free. Give `run` a --cache-limit below that, or set KNOWNGOOD_CACHE to a folder on a larger disk.",
            size(needed),
            cache.root().display(),
            size(free)
        ))),
        _ => Ok(()),
    }
}

/// Returns an order of the cells in which each shares the most that it can with the one before.
pub fn sharing_order(cells: &[Needs]) -> Vec<usize> {
    let (mut order, mut left): (Vec<usize>, Vec<usize>) =
        (0..cells.len()).partition(|index| cells[*index].is_empty());
    let mut last = &Needs::new();
    loop {
        let cost = |index: &usize| {
            let (mut shared, mut new) = (0, 0);
            for (digest, bytes) in &cells[*index] {
                *(if last.contains_key(digest) {
                    &mut shared
                } else {
                    &mut new
                }) += bytes;
            }
            (Reverse(shared), new)
        };
        let Some(place) = (0..left.len()).min_by_key(|place| cost(&left[*place])) else {
            return order;
        };
        let next = left.remove(place);
        order.push(next);
        last = &cells[next];
    }
}

/// The room that `--cache-limit` gives. A cell is known by its turn, its place in the run's order.
pub struct Room<'a> {
    workspace: &'a Workspace,
    limit: u64,
    /// What each cell needs, by turn.
    cells: Vec<Needs<'a>>,
    /// Cells wait here in the order of their turns.
    queue: tokio::sync::Mutex<()>,
    changed: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The cells that may fetch and run.
    admitted: BTreeSet<usize>,
    /// The cells that have ended their fetch, well or not.
    fetched: BTreeSet<usize>,
    unfinished: BTreeSet<usize>,
    /// The size of each layer that has been seen in the cache.
    sizes: HashMap<String, u64>,
    has_warned: bool,
}

impl<'a> Room<'a> {
    pub fn new(workspace: &'a Workspace, limit: u64, cells: Vec<Needs<'a>>) -> Self {
        let state = State {
            unfinished: (0..cells.len()).collect(),
            ..State::default()
        };
        Self {
            workspace,
            limit,
            cells,
            queue: tokio::sync::Mutex::default(),
            changed: Notify::new(),
            state: Mutex::new(state),
        }
    }

    /// Waits until the cell's layers fit beside those in use. A cell that is alone always goes on.
    pub async fn admit(&self, turn: usize) {
        if self.cells[turn].is_empty() || self.state.lock().admitted.contains(&turn) {
            return;
        }
        let _first_in_line = self.queue.lock().await;
        while !self.try_to_admit(turn) {
            self.changed.notified().await;
        }
    }

    /// Notes that a cell has its layers, which may take less than was set aside.
    pub fn fetched(&self, turn: usize) {
        self.state.lock().fetched.insert(turn);
        self.changed.notify_one();
    }

    /// Notes that a cell needs its layers no more.
    pub fn release(&self, turn: usize) {
        let mut state = self.state.lock();
        state.admitted.remove(&turn);
        state.unfinished.remove(&turn);
        self.changed.notify_one();
    }

    /// Brings the cache down to the limit once the run is over.
    pub fn close(&self) {
        let mut state = self.state.lock();
        let cached = self.cached(&mut state);
        let droppable = Vec::from_iter(cached.keys().map(String::as_str));
        self.drop_layers(&mut state, droppable, &cached, self.limit);
    }

    fn try_to_admit(&self, turn: usize) -> bool {
        let mut state = self.state.lock();
        let cached = self.cached(&mut state);
        // The room set aside is a guess, so only one cell at a time may rest on it.
        let is_missing = |digest: &&str| !cached.contains_key(*digest);
        let mut fetching = state.admitted.difference(&state.fetched);
        if let Some(other) = fetching.find(|other| self.cells[**other].keys().any(is_missing))
            && self.cells[turn]
                .keys()
                .any(|digest| is_missing(digest) && !self.cells[*other].contains_key(digest))
        {
            return false;
        }
        let in_use: Needs = (state.admitted.iter().chain([&turn]))
            .flat_map(|turn| self.cells[*turn].clone())
            .collect();
        let to_come = in_use
            .iter()
            .filter(|(digest, _)| !cached.contains_key(**digest));
        let set_aside: u64 = to_come.map(|(_, bytes)| bytes * MOST_GROWTH / 10).sum();

        // A layer that this run has used and no plan names is a tool, a project or a built wheel.
        let planned: HashSet<&str> = self
            .cells
            .iter()
            .flat_map(|it| it.keys().copied())
            .collect();
        let cache = &self.workspace.fetcher.cache;
        let is_idle = |digest: &str| planned.contains(digest) || !cache.has_used(digest);
        let (droppable, held): (Vec<&str>, Vec<&str>) = (cached.keys().map(String::as_str))
            .partition(|digest| !in_use.contains_key(digest) && is_idle(digest));
        let held: u64 = held.iter().map(|digest| cached[*digest]).sum();
        if held + set_aside > self.limit && !state.admitted.is_empty() {
            return false;
        }
        self.drop_layers(
            &mut state,
            droppable,
            &cached,
            self.limit.saturating_sub(set_aside),
        );
        state.admitted.insert(turn);
        true
    }

    /// Returns the size of each layer in the cache.
    fn cached(&self, state: &mut State) -> HashMap<String, u64> {
        let cache = &self.workspace.fetcher.cache;
        let with_size = |digest: String| {
            let size = state.sizes.entry(digest.clone());
            let size = *size.or_insert_with(|| cache.size_of(&digest));
            (digest, size)
        };
        cache.digests().into_iter().map(with_size).collect()
    }

    /// Drops layers until the cache takes no more than `target`: first those that no cell needs any
    /// more, the least recently used first, and then those that are needed last.
    fn drop_layers(
        &self,
        state: &mut State,
        mut droppable: Vec<&str>,
        cached: &HashMap<String, u64>,
        target: u64,
    ) {
        let mut taken: u64 = cached.values().sum();
        if taken <= target {
            return;
        }
        let fetcher = &self.workspace.fetcher;
        droppable.sort_by_cached_key(|digest| {
            let mut turns = state.unfinished.iter();
            let next_use = turns.find(|turn| self.cells[**turn].contains_key(digest));
            let next_use = next_use.copied().unwrap_or(usize::MAX);
            Reverse((next_use, fetcher.cache.unused_for(digest)))
        });
        let dropped = fetcher.cache.exclusively(|| {
            for digest in droppable {
                if taken > target {
                    tracing::info!("dropping the layer {digest}");
                    fetcher.drop_layer(digest)?;
                    taken -= cached[digest];
                }
            }
            Ok(())
        });
        if let Err(error) = dropped
            && !std::mem::replace(&mut state.has_warned, true)
        {
            let warning = format!("the cache cannot be kept within --cache-limit: {error}");
            (self.workspace.observer)(Progress::Warning(&warning));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_that_share_a_large_layer_become_neighbours() {
        let cell =
            |framework, driver| Needs::from([(framework, 900), (driver, 40), ("python", 30)]);
        let cells = [
            cell("torch", "535"),
            cell("jax", "535"),
            Needs::new(),
            cell("torch", "590"),
            cell("jax", "590"),
        ];
        assert_eq!(sharing_order(&cells), [2, 0, 3, 4, 1]);
    }
}
