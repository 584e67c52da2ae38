//! Runs cells: the logic of `run`, `bisect`, `fetch`, `plan`, `shell`, `cache` and the
//! check of a runner. A cell is one
//! combination of versions from the user's matrix, with the environment built for it. A runtime is
//! what executes cells: this machine, Docker or Kubernetes.
//!
//! A run goes through these files in order:
//! 1. `selection` reads the matrix and picks its cells; for `--here`, `here` finds them instead.
//! 2. `workspace` opens a runtime, and `plan` resolves each cell for it.
//! 3. `scheduler` decides what happens next, and `dispatch` carries that out within `disk`.
//! 4. `pipeline` takes one cell through `prepare`, `spec`, `canary`, `launch` and `result`.
//! 5. `recorder` stores each outcome, and `session` ties the steps together.
//!
//! This module must not print, read the command line or know which runtime it has.

mod bisect;
mod bisection;
mod build;
mod cache;
mod canary;
mod disk;
mod dispatch;
mod fetch;
mod finished;
mod here;
mod inputs;
mod launch;
mod leases;
mod links;
mod options;
mod outcome;
mod pipeline;
mod placement;
mod plan;
mod policy;
mod prepare;
mod prepared;
mod previous;
mod project;
mod recorder;
mod releases;
mod resources;
mod result;
mod runner_record;
mod scheduler;
mod scope;
mod selection;
mod session;
mod shell;
mod source;
mod spec;
mod stage;
mod workspace;
mod workspace_options;

pub use bisect::{BisectReport, bisect};
pub use bisection::Bisection;
pub use cache::{LayerCache, open_cache};
pub use fetch::fetch;
pub use finished::FinishedRun;
pub use links::{LinkResult, LinkStatus, check_runner};
pub use options::RunOptions;
pub use plan::PlannedCell;
pub use releases::ReadError;
pub use selection::{CellSelection, SelectedCells, host_redactor};
pub use session::{RunEnd, Session};
pub use shell::shell;
pub use workspace::Workspace;
pub use workspace_options::{Target, WorkspaceOptions};
