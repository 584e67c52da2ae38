//! Keeps and compares runs. It must not render.

mod folder;
mod log;
mod merge;
mod timings;

pub use folder::Folder;
pub use log::transcript;
