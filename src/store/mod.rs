//! Keeps and compares runs. It must not render.

mod folder;
mod history;
mod journal;
mod log;
mod merge;
mod parse;
mod timings;

pub use folder::{Folder, RESULTS, claim, log_name, read_results};
pub use journal::JOURNAL;
pub use log::transcript;
pub use merge::Merged;
pub use parse::parse_results;
