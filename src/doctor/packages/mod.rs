//! Checks every package of a Python environment from its files alone: the packages with GPU code that
//! are no built-in framework, and the faults that lie between packages.

mod gpu_package;
mod records;
mod symbols;

pub use gpu_package::{GpuPackageCheck, Surroundings};
pub use records::check_records;
