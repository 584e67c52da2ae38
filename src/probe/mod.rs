//! The probe: the part of this program that runs inside a cell, which is the environment built to
//! test one combination of versions. It runs each check (loading a library, or a workload) in a
//! process of its own, and reports what it saw as JSON lines. Verdicts are reached outside the
//! cell.
//!
//! The probe must not decide verdicts or write log messages, and must not import `packages`,
//! `runtime`, `judge`, tokio or tracing.

mod access;
mod bytecode;
mod check;
mod enter;
mod fact_files;
mod forked;
mod identity;
mod junit;
mod native;
mod process;
mod resources;
pub mod runner_libc;
mod script;
mod shell;
mod spec;
mod step_runner;
pub mod steps;
mod supervisor;

pub use bytecode::BYTECODE_FOLDER;
pub use enter::enter;
pub use native::health::{KERNEL_NAME as GPU_KERNEL, NAME as GPU_HEALTH};
pub use native::survey;
pub use native::{TOGETHER, WORKLOADS, run_check};
pub use spec::{Action, Adapter, PROGRAM_FOLDER, ProbeSpec, Step};
pub use steps::{StepBuilder, builtins};
pub use supervisor::{serve, supervise, supervise_unattended};
