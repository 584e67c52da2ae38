//! Reads and checks `matrix.yaml`, and expands it into cells. A cell is one combination of values,
//! such as a CUDA, a cuDNN and a framework, that is tested in an environment of its own.
//!
//! `file` mirrors the file's sections as types, `validate` checks them against each other, and
//! `expand` makes the cells. This module must not look at the host or use the network.

mod bisect;
mod choices;
mod error;
mod expand;
mod file;
mod frameworks;
mod parsed;
mod quantities;
mod requirement;
mod scalars;
mod scope;
mod series;
mod settings;
mod shard;
pub mod template;
mod validate;
mod values;
mod workloads;

pub use error::MatrixError;
pub use file::schema;
pub use parsed::Matrix;
pub use requirement::{EntryKind, PackageRequirement};
pub use series::Releases;
pub use settings::Settings;
pub use shard::{shard, shard_numbers};
