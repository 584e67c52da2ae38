//! `knowngood doctor`: finds out which CUDA libraries load here, and what is wrong with them. Start
//! at [`examine`].
//!
//! A subject is one thing that loads libraries: a program, a framework, a Python or the machine.
//! For each subject it predicts which libraries would load (`predict`), really loads them in a
//! child process (`prober`), corrects the prediction (`confirm`), names the problems (`findings`)
//! and looks for commands that fix them (`fixes`). The environment's other packages are only read
//! (`packages`).
//!
//! It must not print, run the user's program or change the machine, and must not import `run`,
//! `results` or `report`.

mod choices;
mod confirm;
mod diagnosis;
mod examination;
mod findings;
mod fixes;
mod installed_framework;
mod load_plan;
mod machine;
mod options;
mod packages;
mod predict;
mod prober;
mod program;
mod reasons;
mod subject;

pub use diagnosis::{Diagnosis, Fix, LibraryChoice, MachineFacts, Problem, SubjectFacts};
pub use examination::examine;
pub use options::DoctorOptions;
