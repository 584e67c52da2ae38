//! Turns a cell (one combination of CUDA, cuDNN, framework and so on) into the files that it runs
//! with. [`Resolver`] chooses the exact packages, and [`assemble()`] fetches them and lays them
//! out.
//!
//! It must not start cells, judge them, or make HTTP requests of its own.

mod assemble;
mod assembled;
mod base_image;
mod entries;
mod gpu_code;
mod host;
mod index;
mod layers;
mod library_folder;
mod locked;
mod nvidia_wheels;
mod request;
mod resolve;
mod spec;
mod surveyed;

pub use assemble::assemble;
pub use assembled::{DriverLayer, Environment};
pub use base_image::RootFs;
pub use entries::check_packages;
pub use gpu_code::gpu_code;
pub use host::HostEnvironment;
pub use locked::UserLock;
pub use resolve::{BuiltWheels, ResolveOptions, Resolver};
pub use spec::{EnvironmentSpec, Image, ProjectSource};
pub use surveyed::frameworks_in;
// Only the container runtimes use these.
#[cfg(unix)]
pub use {assembled::SYSTEM_STRAY_FOLDER, spec::Purpose};
