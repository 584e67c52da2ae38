//! Shows results to people. It must not change a verdict.

pub mod export;
pub mod formats;
mod grid;
mod labels;
pub mod lookup;
mod site;

pub use labels::{Labels, axis_title};
pub use site::{check_folder, write_site};
