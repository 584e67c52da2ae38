//! Keeps and compares runs. It must not render.

mod folder;
mod history;
mod log;
mod merge;
mod parse;
mod timings;

pub use folder::{Folder, JOURNAL, RESULTS, claim, log_name, read_results};
pub use log::transcript;
pub use merge::Merged;
pub use parse::parse_results;
