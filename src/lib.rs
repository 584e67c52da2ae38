//! Runs CUDA × cuDNN × driver × framework combinations and publishes what works.
//!
//! The supported interface is the command line and its JSON. `docs/architecture.md` describes the modules.

// Windows has no container runtime, and so no use for what builds its images.
#![cfg_attr(windows, allow(dead_code))]

mod cli;
mod digest;
mod doctor;
mod files;
mod host;
mod judge;
mod layers;
mod limits;
mod matrix;
mod model;
mod once;
mod outline;
mod parallel;
mod probe;
mod publish;
mod redact;
mod rules;
mod runs;
mod runtime;
mod schedule;
mod starter;
mod store;
mod system;
mod text;

/// Runs the `knowngood` command with this process's arguments.
///
/// Cells start the current executable again as their probe, so this must be all that its `main` does.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
