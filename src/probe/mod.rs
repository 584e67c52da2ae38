//! Runs inside a cell and reports evidence. It must not judge, or know the scheduler.

pub mod check;
mod native;
