//! Checks that call the CUDA libraries directly.

use super::check::{Check, Stop};
use crate::model::{Fault, Library};

/// A built-in GPU workload.
pub struct Workload {
    pub name: &'static str,
    /// It applies to a cell that has all of these.
    pub needs: &'static [Library],
    run: fn(&Check) -> Result<(), Stop>,
}

pub const WORKLOADS: &[Workload] = &[];

/// Runs the load check or the workload that the request names.
pub fn run(check: &Check) -> Result<(), Stop> {
    let name = &check.request.name;
    match WORKLOADS.iter().find(|workload| workload.name == name) {
        Some(workload) => (workload.run)(check),
        None => Err(Fault::Harness { message: format!("there is no check named {name}") }.into()),
    }
}
