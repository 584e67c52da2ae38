//! Builds the static site of a run's results: an index in each language, and a page for each cell
//! (one tested combination of versions). Everything that the site claims is worked out here; its
//! scripts only filter and arrange.

mod answers;
mod assets;
mod cell;
mod changes;
mod charts;
mod data;
mod escape;
mod failures;
mod foreign;
mod grid;
mod grid_data;
mod index;
mod language;
mod page_list;
mod ranges;
mod write;

pub use foreign::check_folder;
pub use write::write_site;
