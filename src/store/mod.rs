//! Keeps and compares runs. It must not render.

pub mod timings;
