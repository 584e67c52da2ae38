//! Decides whether a cell, one tested combination of versions, works. The input is a report from
//! each check, a process that loaded a library or ran a workload in the cell. The output is a
//! verdict and the findings: what is wrong, each with a cause and a fix. Start at [`judge`].
//!
//! It must not do I/O, or import `host`, `packages`, `environment` or `runtime`.

mod aborts;
mod build;
mod caps;
mod checks;
mod components;
mod driver;
mod expectations;
mod faults;
mod finding;
mod framework;
mod identity;
mod judgement;
mod loaded;
mod machine;
mod mixed_cudnn;
mod notes;
mod observed;
mod pairs;
mod shadowing;
mod suite;
mod symptoms;
#[cfg(test)]
mod tests;
mod verdict;

pub use caps::name_exceeded_caps;
pub use driver::{kernel_refusal, refused_supplied_driver};
pub use expectations::{apply_expectations, idle_expectations};
pub use faults::missing_library;
pub use finding::{EvidenceLine, JudgedFinding, push_new};
pub use identity::file_label;
pub use judgement::{Judgement, blame_own_wheel, judge};
pub use machine::{canary_fault, would_recur};
pub use mixed_cudnn::mixed_cudnn_summary;
pub use observed::Observed;
pub use symptoms::{missing_symbol_cause, stack_cause};
