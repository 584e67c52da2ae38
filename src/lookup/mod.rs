//! Answers "what do I install?", and writes the commands that install a result's packages. It must
//! not import `runtime` or `report`.
//!
//! There are two sources of [`Answer`]s for a [`Machine`]. `install` chooses builds from the catalog
//! of wheels. The `Solver` chooses among the combinations that passed in stored runs: each is a
//! `Candidate`, and fitting it to the machine gives an `Offer`.

mod answer;
mod candidates;
mod change;
mod export;
mod fit;
mod install;
mod installation;
mod machine;
mod nearest;
mod offer;
pub mod paste;
mod query;
mod recipe;
mod request;
mod shipped;
mod solver;
mod survey;
mod table;

pub use answer::Answer;
pub use candidates::{Evidence, TestedOn};
pub use export::export;
pub use fit::Covers;
pub use install::{BuildCoverage, BuildFit, PackageCoverage, PreparedAnswer, PreparedAnswers};
pub use installation::InstallCommand;
pub use machine::{Card, Machine, MachineOptions};
pub use nearest::nearest_install;
pub use query::{Query, Reply, Subject};
pub use recipe::{RecipeFormat, recipe};
pub use request::{Request, package_named};
pub use survey::Survey;
pub use table::LookupTable;
