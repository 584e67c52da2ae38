//! Renders results as Markdown, CSV, JUnit and badges. In each format, text from a matrix or a log
//! is escaped so that it stays text.

pub(super) mod badges;
pub mod changes;
mod csv;
mod escape;
mod junit;
mod layout;
mod markdown;
mod markdown_summary;
mod markers;
pub(super) mod support;

pub use csv::csv;
pub use junit::junit;
pub use layout::LayoutOptions;
pub use markdown::markdown;
pub use markers::{TableState, update_table};
