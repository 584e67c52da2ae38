//! Reads a machine, outside or inside a cell. It must not judge.

pub mod binary;
pub mod cgroup;
pub mod collection;
pub mod elf;
pub mod glibc;
pub mod installed;
pub mod loader_trace;
pub mod processes;
pub mod python;
