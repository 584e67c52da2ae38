//! What the tests share: a scratch [`Project`] in which to run the real binary, the [`Output`] of a command,
//! and stand-ins for the GPU, the indexes and the other services.

pub mod apptainer;
pub mod browser;
pub mod check;
pub mod cluster;
pub mod fatbin;
pub mod index;
pub mod manual;
pub mod mirror;
pub mod podman;
pub mod results;
pub mod server;
pub mod snapshot;
pub mod standin;
pub mod wine;

mod output;
mod packages;
mod page;
mod process;
mod project;

pub use output::{Cell, Output};
pub use packages::{layer, wheel};
pub use process::{docker, eventually, is_running, send_signal, succeed};
pub use project::{NEW_DEV, Project};
pub use snapshot::Transcript;
