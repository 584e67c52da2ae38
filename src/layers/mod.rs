//! Resolves, locks, fetches and caches layers, and composes a cell's files. It must not start cells.

mod ahead;
mod cache;
mod catalogue;
mod compose;
mod conda;
mod conflict;
mod fetcher;
mod gpu_code;
mod libraries;
mod lock;
mod mirrors;
mod network;
mod nvidia_wheels;
mod order;
mod own_files;
mod package;
mod pypi;
mod recipe;
mod resolver;
mod rootfs;
mod site_packages;
mod staging;
mod tools;
mod tree;
mod unpack;
mod wheel;

pub use cache::Cache;
pub use compose::{Blueprint, DriverLayer, SYSTEM_STRAY_FOLDER};
pub use fetcher::Fetcher;
pub use lock::{Lock, LockMode};
pub use mirrors::configured_indexes;
pub use network::Network;
pub use order::Order;
pub use pypi::project_of;
pub use recipe::{Image, Recipe};
pub use resolver::{Circumstances, Resolver};
pub use rootfs::RootFs;
pub use staging::Staging;
#[cfg(unix)]
pub use {cache::Layer, order::Synopsis, unpack::archive as unpack};

use crate::model::Obstacle;

/// Runs file work off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Obstacle> + Send + 'static,
) -> Result<T, Obstacle> {
    tokio::task::spawn_blocking(work).await.map_err(Obstacle::while_trying("finish a background task"))?
}
