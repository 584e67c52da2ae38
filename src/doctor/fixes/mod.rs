//! Finds commands that solve the problems which `doctor` found.
//!
//! A fix that uses the copies which are already on the machine is planned (`plans`) and then tried
//! in a child process (`trial`). One that downloads something or needs root is offered untried
//! (`reinstall`, `install_library`, `install_framework`, `system`).

mod change;
mod commands;
mod context;
mod finder;
mod install_framework;
mod install_library;
mod plans;
mod reinstall;
mod system;
mod trial;

pub use context::FixContext;
pub use finder::FixFinder;
pub use reinstall::{command_for_all, offer_reinstall};
