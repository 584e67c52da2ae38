//! Runs CUDA × cuDNN × driver × framework combinations and publishes what works.
//!
//! The supported interface is the command line and its JSON. `docs/architecture.md` describes the modules.

// Windows has no container runtime, and so no use for what builds its images.
#![cfg_attr(windows, allow(dead_code))]

mod catalog;
mod cli;
mod cure;
mod doctor;
mod environment;
mod explain;
mod host;
mod init;
mod judge;
mod lookup;
mod matrix;
mod model;
mod packages;
mod probe;
mod report;
mod requirements;
mod results;
mod run;
mod runtime;
mod util;
mod wheels;

pub use cli::Allocator;

/// Runs the `knowngood` command with this process's arguments.
///
/// Cells start the current executable again as their probe, so this must be all that its `main` does.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
