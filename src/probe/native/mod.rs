//! The built-in checks that call the CUDA libraries directly ("natively"), without a framework. A
//! load check opens one library, and a workload computes on the GPU and verifies the numbers. Each
//! runs in a process of its own, which starts at [`run_check`].

mod bench;
mod clocks;
mod cudnn;
mod device;
mod ffi;
pub(super) mod health;
mod load;
pub(super) mod reference;
mod session;
pub mod survey;
pub(super) mod tensor;
pub(super) mod tolerance;
mod workloads;

use std::io;
use std::panic::{self, AssertUnwindSafe};

use super::check::{Check, CheckRequest, Stop};
use crate::model::Library;
pub use workloads::WORKLOADS;

/// The load check of the cuDNN sub-library `ops` is called `cudnn-ops`.
pub const CUDNN_PART_PREFIX: &str = "cudnn-";
/// The load check that holds cuDNN and the CUDA beside it in one process.
pub const TOGETHER: &str = "cuda-with-cudnn";

/// Runs one check in this process, and writes what it observes to the request's `facts` file. A
/// failed check is recorded there too, and still returns `Ok`.
pub fn run_check(request: CheckRequest) -> io::Result<()> {
    let check = Check::start(request)?;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| dispatch(&check)));
    check.finish(outcome.unwrap_or_else(|_| {
        Err(Stop::harness(
            "the probe panicked; its log has the message".into(),
        ))
    }));
    Ok(())
}

/// Runs the load check or the workload that the request names.
fn dispatch(check: &Check) -> Result<(), Stop> {
    ffi::loader::prepare(check.request.libraries.values());
    let name = &check.request.name;
    if let Some(library) = Library::from_key(name) {
        load::library(check, library)
    } else if let Some(part) = name.strip_prefix(CUDNN_PART_PREFIX) {
        load::cudnn_part(check, part)
    } else if name == TOGETHER {
        load::together(check)
    } else if [survey::ENVIRONMENT, survey::IMAGE].contains(&name.as_str()) {
        survey::run(check)
    } else if name == health::NAME {
        health::run(check)
    } else if name == health::KERNEL_NAME {
        health::run_kernel(check)
    } else if let Some(workload) = WORKLOADS.iter().find(|workload| workload.name == name) {
        (workload.run)(check)
    } else {
        Err(Stop::harness(format!("there is no check named {name}")))
    }
}
