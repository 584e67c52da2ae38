//! Answers "what do I install?" from the catalog of wheels.
//!
//! A `Question` lists the wanted packages. `Search` picks one known build for each, `suitability`
//! compares each build with the machine, and `InstallSet` checks that they go together and decides
//! on NVIDIA's libraries. `advice` turns the best sets into answers with a command, `refusal`
//! explains why there is none, and `check` judges what a project's files would install. `prepared` and
//! `coverage` ask in bulk, for a site.

mod advice;
mod adviser;
mod check;
mod command;
mod coverage;
mod describe;
mod failures;
mod known;
mod missing;
mod prepared;
mod problem;
mod question;
mod refusal;
mod search;
mod set;
mod suitability;
mod want;

pub use adviser::{Advice, Adviser};
pub use coverage::{BuildCoverage, BuildFit, PackageCoverage};
pub use prepared::{PreparedAnswer, PreparedAnswers};
pub use problem::Problem;
pub use question::Question;
pub use want::{Origin, Want};
