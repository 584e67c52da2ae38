//! Resolves every cell for one runner, before the first is fetched or started.

use std::collections::BTreeMap;

use super::placement;
use crate::layers::{Circumstances, Fetcher, Recipe, Resolver};
use crate::model::{Cell, Hardware, HostOs, Obstacle};

pub struct Planned {
    pub cell: Cell,
    pub recipe: Recipe,
    /// Why it will not run.
    pub obstacle: Option<Obstacle>,
}

/// What a runner can give its cells.
pub struct Supplies<'a> {
    pub hardware: &'a Hardware,
    /// `None` where cells run in images.
    pub host: Option<HostOs>,
}

/// `Err` for bad input, which stops the run before anything has started.
pub async fn resolve(
    resolver: &Resolver<'_>,
    cells: Vec<Cell>,
    supplies: &Supplies<'_>,
) -> Result<Vec<Planned>, Obstacle> {
    let mut plans = Vec::with_capacity(cells.len());
    for cell in cells {
        let ruled_out = placement::check(&cell, supplies.hardware, supplies.host.as_ref()).err();
        let circumstances = Circumstances {
            driver_layer: ruled_out.is_none() && placement::needs_driver_layer(&cell, supplies.hardware),
            host: supplies.host.clone(),
            stack_only: ruled_out.is_some(),
        };
        // Linux's packages say nothing of which builds Windows has.
        let (recipe, unresolved) = match cell.written("os") {
            Some("windows") if ruled_out.is_some() => (Recipe::default(), None),
            _ => resolver.resolve(&cell, &circumstances).await,
        };
        let obstacle = match unresolved {
            Some(input @ Obstacle::Input(_)) => return Err(input),
            Some(unavailable @ Obstacle::Unavailable(_)) => Some(unavailable),
            other => ruled_out.or(other),
        };
        plans.push(Planned { cell, recipe, obstacle });
    }
    Ok(plans)
}

/// The number of packages that the runnable cells still need, and their size as far as the indexes tell it.
pub fn download_size(plans: &[Planned], fetcher: &Fetcher) -> (usize, u64) {
    let runnable = plans.iter().filter(|plan| plan.obstacle.is_none());
    let packages: BTreeMap<String, u64> = runnable.flat_map(|plan| plan.recipe.downloads(fetcher)).collect();
    (packages.len(), packages.values().sum())
}
