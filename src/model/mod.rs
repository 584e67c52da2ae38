//! Defines the types that all other modules share: versions, GPUs, cells (the combinations that a
//! matrix tests), the reports that come out of a cell, and stored results.
//!
//! It must not do I/O, ask the operating system anything, or import clap.

mod abort;
mod axis;
mod bookkeeping;
mod builtin;
mod cell;
mod check_result;
mod component;
mod coverage;
mod error;
mod evidence;
mod expected;
mod fact;
mod framework;
mod gpu;
mod gpu_code;
mod host_os;
mod library;
mod limitation;
mod past;
mod platform;
mod progress;
mod result;
mod selector;
mod shard;
mod stop_reason;
mod stored_run;
mod suite;
mod survey;
mod timing;
mod verdict;
mod version;
mod workload;

pub use abort::{Abort, ImportProblem, NtStatus, UnmetImport};
pub use axis::{Axis, Coordinates};
pub use bookkeeping::{Bookkeeping, Gone, MatrixFile, Remark, RemarkKind, Retention, RunnerRecord};
pub use builtin::BuiltinWorkload;
pub use cell::{
    Cell, Coordinate, CustomLayer, Existing, FrameworkRequest, Origin, PackageChoice, Resolution,
    Setting, Stray, StrayAction, StraySource, VersionRequest,
};
pub use check_result::{CheckResult, Dll, Role, VariantResult};
pub use component::{Component, split_cuda_suffix};
pub use coverage::{Coverage, Support};
pub use error::Error;
pub use evidence::{CheckKind, CheckReport, Ending, Event};
pub use expected::{ExpectedFile, ExpectedLibraries, MappedFile};
pub use fact::{Fact, Fault, IMPORTS_VARIABLE, Mismatch, Status};
pub use framework::{BuildSource, Framework, FrameworkBuild, Need, Operation, Search, VersionRule};
pub use gpu::{DriverMode, Gpu, Hardware, Pool};
pub use gpu_code::{CodeByFile, GpuCode, Reach, Target};
pub use host_os::HostOs;
pub use library::{Library, LibraryName, cudnn_parts};
pub use limitation::{Limitation, PTX_VARIANT, first_capability_with};
pub use past::{Past, PastOutcome};
pub use platform::{Arch, Os, Platform};
pub use progress::{Observer, Progress};
pub use result::{
    Attempt, CellResult, Finding, Loaded, LockedPackage, Outlook, Prediction, TestedProject,
};
pub use selector::{Expectation, Selector, VersionRange};
pub use shard::Shard;
pub use stop_reason::StopReason;
pub use stored_run::{JOURNAL, OUTPUT_MARKERS, OUTPUT_NAMES, Results};
pub use suite::{Artifact, FailedTest, TestCounts, TestReport};
pub use survey::{FoundPackage, FoundPython, Survey};
pub use timing::{Change, Comparison, Timing, median};
pub use verdict::{Cause, CheckStatus, Verdict};
pub use version::Version;
#[cfg(test)]
pub use version::v;
pub use workload::{Command, Limits, Resources, Workload};
