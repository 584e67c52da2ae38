//! Stores results, merges them and compares them. It must not render, nor import `runtime`. A
//! result is that of one cell (one combination of versions) on one runner (a machine).
//!
//! The files here share these terms:
//! - A *run* is one `knowngood run`. A *night* is the runs that are published together: one run,
//!   or the shards and runners that `merge` joins. The *baseline* is the night before.
//! - A result's *key* is its cell, platform, GPU model, driver branch and driver mode. Only results
//!   of one key are compared. A cell that never started has no GPU or driver, so it is *keyless*.
//! - A result is *decided* unless it is `error` or `untested`.
//! - A result is *fresh* if the night made it, and *carried* if it is kept from an earlier one.

mod artifacts;
pub mod changes;
mod contents;
mod files;
mod folder_writer;
mod forget;
mod history;
mod host;
mod journal;
mod json;
mod labels;
mod last_results;
mod losses;
mod memory;
mod merge;
pub mod objections;
pub mod ownership;
mod redaction;
mod remarks;
mod renewal;
mod result_set;
#[cfg(test)]
pub mod samples;
pub mod sources;
mod stale_runs;
#[cfg(test)]
mod tests;
mod timings;
mod transcript;
mod unstored;

pub use artifacts::artifact_folder;
pub use contents::FolderContents;
pub use files::{RESULTS, write_error, write_results};
pub use folder_writer::{Extent, FolderWriter, RunPlan};
pub use forget::Forget;
pub use host::is_of_this_system;
pub use json::parse_results;
pub use labels::{AxisSet, Labels, axis_title, gaps};
pub use last_results::LastResults;
pub use stale_runs::note_left_over_runs;
pub use transcript::transcript;
