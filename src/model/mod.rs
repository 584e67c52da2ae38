//! The values that every stage shares. Nothing here does I/O.

mod fact;
mod gpu;
mod library;
mod timing;
mod version;

pub use fact::{Fact, Fault, Mismatch, Status};
pub use gpu::Gpu;
pub use library::{Library, LibraryName, cudnn_parts};
pub use timing::{Timing, median};
pub use version::Version;
#[cfg(test)]
pub use version::v;
