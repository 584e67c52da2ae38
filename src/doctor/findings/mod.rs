//! Names the problems of a subject (the program, framework, Python or machine that `doctor`
//! examines). The rules look at the library files that it gets, its GPU code, the dynamic loader's
//! errors, and the reports of the child processes that loaded its libraries.

mod checks;
mod copies;
mod examined;
mod gpu_code;
mod list;
mod loader_errors;

pub use examined::Examined;
use list::Findings;

/// Applies every rule to a subject.
pub fn collect(examined: &Examined) -> Findings {
    let mut findings = Findings::default();
    // What the files show comes first, since it explains the symptoms and names them best.
    copies::check(examined, &mut findings);
    gpu_code::check(examined, &mut findings);
    loader_errors::check(examined, &mut findings);
    if let Some(import) = examined.import {
        checks::judge_reports(examined, std::slice::from_ref(import), &mut findings);
    }
    for reports in examined.rounds {
        checks::judge_reports(examined, reports, &mut findings);
    }
    checks::add_further_missing(examined, &mut findings);
    findings
}
