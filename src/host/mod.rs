//! Reads the machine that the program runs on: its binaries, its dynamic loader, its installed CUDA
//! libraries and its Python. That machine may be a user's own, or a cell (the environment built to
//! test one combination of versions).
//!
//! It must not judge what it finds, and must not import `judge` or `packages`.

pub mod binary;
pub mod cgroup;
mod collection;
pub mod devices;
pub mod discover;
pub mod distributions;
pub mod elf;
pub mod glibc;
pub mod inspect;
pub mod inventory;
pub mod loader;
#[cfg(unix)]
pub mod processes;
pub mod python;
pub mod slurm;
pub mod wsl;
