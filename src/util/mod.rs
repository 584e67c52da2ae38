//! Plumbing that has nothing to do with CUDA. It must not import any other module of this crate.

pub mod digest;
pub mod files;
pub mod limits;
pub mod once;
pub mod os;
pub mod redact;
pub mod requirement;
pub mod retry;
pub mod shell;
pub mod text;
pub mod yaml;
