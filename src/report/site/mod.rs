//! Builds the static site of a run's results: an index in each language, and a page for each cell
//! (one tested combination of versions). With the catalog, it also has a page for each package and a
//! feed. Everything that the site claims is worked out here; its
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
mod packages;
mod page_list;
mod ranges;
mod releases;
mod sentences;
mod write;

pub use foreign::check_folder;
pub use write::write_site;
