//! Runs cells (the environments under test): in containers, in a cluster's Jobs or as local
//! processes. Inside each, a copy of this program called the probe starts the checks.
//!
//! A [`Runtime`] has three separate parts:
//! - [`Machines`] says what hardware there is, and who places a cell on it;
//! - a [`Stager`] gets a cell's files to the machine that runs it;
//! - an [`Executor`] runs the probe there and returns its [`Evidence`].
//!
//! To add a backend, write a folder with an `open` function that puts the three together, and list
//! it in [`BACKENDS`].
//!
//! This module must not judge evidence, schedule cells or read the command line.

#[cfg(unix)]
mod apptainer;
mod backends;
mod canary;
#[cfg(unix)]
mod container_layout;
#[cfg(unix)]
mod docker;
mod evidence;
mod executor;
mod hardware;
mod host_files;
mod interface;
mod job;
#[cfg(unix)]
mod kubernetes;
mod local;
mod placement;
mod probe_process;
mod staging;

pub use backends::{BACKENDS, Backend, open_host};
pub use canary::canary_spec;
pub use evidence::Evidence;
pub use executor::{ImageSource, RunContext};
pub use interface::{Runtime, RuntimeOptions};
pub use job::Job;
#[cfg(unix)]
pub use kubernetes::{ImageArchiveOptions, node, write_images};
pub use placement::{Machines, PlacedBy};
pub use staging::{CellRoot, StagedEnvironment};
