//! The values that every stage shares. Nothing here does I/O.

mod abort;
mod binary;
mod bookkeeping;
mod cell;
mod code;
mod diagnosis;
mod evidence;
mod fact;
mod framework;
mod gaps;
mod gpu;
mod host_os;
mod library;
mod lookup;
mod obstacle;
mod progress;
mod record;
mod selector;
mod stock;
mod timing;
mod verdict;
mod version;
mod workload;

pub use abort::{Abort, Lack, NtStatus, UnmetImport};
pub use binary::{Binary, Links};
pub use bookkeeping::{Bookkeeping, Gone, MatrixFile, Remark, RemarkKind, Retention, RunnerRecord, Shard};
pub use cell::{
    AXES, Cell, Coordinate, CustomLayer, FrameworkPick, Origin, Pick, Setting, Stray, StrayAction,
    StraySource, axis_rank,
};
pub use code::{Coverage, GpuCode, Reach, Support, Target};
pub use diagnosis::{Card, Choice, Diagnosis, MachineFacts, Problem, Remedy, Rival, SubjectFacts};
pub use evidence::{CheckKind, CheckReport, Ending, Event, MappedFile};
pub use fact::{Fact, Fault, IMPORTS_VARIABLE, Mismatch, Status};
pub use framework::{BuildSource, Framework, FrameworkBuild, Need, Operation, Search, VersionRule};
pub use gaps::{Limitation, PTX_VARIANT, first_capability_with};
pub use gpu::{Gpu, Hardware, Pool};
pub use host_os::HostOs;
pub use library::{HOST_DRIVER, Library, LibraryName, cudnn_parts};
pub use lookup::{Candidate, Demand, LibraryCopy, Lookup, Via};
pub use obstacle::Obstacle;
pub use progress::{Observer, Progress};
pub use record::{
    Attempt, CellResult, CheckResult, CodeByFile, Coordinates, Dll, DriverMode, Finding, JOURNAL, Loaded,
    LockedPackage, OUTPUT_MARKERS, OUTPUT_NAMES, Outlook, Past, Prediction, Results, Role, VariantResult,
};
pub use selector::{Expectation, Selector};
pub use stock::{Stock, StockFile};
pub use timing::{Change, Comparison, Timing, median};
pub use verdict::{Cause, CheckStatus, Verdict};
pub use version::Version;
#[cfg(test)]
pub use version::v;
pub use workload::{Command, Limits, Workload};
