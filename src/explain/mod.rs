//! Reads a log and names the root cause of its failure. It serves `knowngood explain`, and also
//! `judge`, which passes it the output of failed checks.
//!
//! Bytes become lines (`lines`, `clean`). The lines are searched for signals, the known kinds of
//! message in `signals.yaml` (`scan`). The signals that were seen are weighed against each other
//! (`weigh`), and `advice` puts the resulting cause and its fix into words.
//!
//! It must not import `judge`, `host` or `runtime`.

mod advice;
mod clean;
mod environment;
mod explanation;
mod facts;
mod lines;
mod loader_messages;
mod pattern;
mod scan;
mod signals;
#[cfg(test)]
mod tests;
mod weigh;

pub use advice::{AdviceContext, VersionRole};
pub use explanation::{Explanation, explain, explain_stream, shows};
pub use lines::ReadLogError;
pub use loader_messages::{missing_library, undefined_symbol};
