//! Reads what a project asks to have installed: pip's lists, `pyproject.toml`, lock files,
//! `pixi.toml` and conda's `environment.yml`.
//! `init` drafts a matrix from that, and `lookup -r` checks it.
//!
//! It must not write files or use the network.

mod conda;
mod dependency;
mod error;
mod lock;
mod pip;
mod pixi;
mod poetry;
mod project;
mod pyproject;
mod read;
mod setup_script;
mod source;
mod source_project;
mod toml_file;

pub use dependency::{Dependency, machine_marker};
pub use error::ProjectError;
pub use project::{Index, IndexKind, PYTHON, PYTHON_MINORS, Project};
pub use read::{read_constraints, read_list, read_project, usual_python};
pub use setup_script::mentioned_in_script;
pub use source_project::SourceProject;
