//! Shows results to people. It must not change a verdict.

mod grid;
mod labels;
mod page;

pub use labels::{Labels, axis_title};
pub use page::render;
