//! Writes the command that cures a fault, for `explain` and `doctor`. The builds come from `lookup`'s
//! solver, and the command is for the installer that made the environment.
//!
//! It must not run anything, and must not import `runtime`, `judge` or `results`.

mod installed;
mod installer;
mod of_log;

pub use installed::{Reinstall, catalog_package, installer_of, rebuild};
pub use installer::Cure;
pub use of_log::{KnownOfLog, cure_for_log};
