//! Drafts a first `matrix.yaml` for `knowngood init`, from a user's project or for a named
//! framework.
//!
//! `sources` reads the project's files, `rows` chooses the cells from the `releases` that the
//! project allows, `suite` finds what to install and how to run its tests, and `render` writes the
//! text. This module must not print, write files or fetch packages.

mod draft;
mod releases;
mod render;
mod rows;
mod sources;
mod suite;

pub use draft::Draft;
