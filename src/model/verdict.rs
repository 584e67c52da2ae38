//! Defines the outcomes of testing: the verdict on a cell (one combination of driver, CUDA
//! libraries and framework, also called its stack), the cause of a failure, and the status of each
//! check in the cell. Their spellings are stored and printed, so they must not change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

/// The outcome of a cell.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    /// Every check passed, and its GPU workloads ran on a GPU.
    Works,
    /// No check failed, but nothing proves that it computes on a GPU.
    Loads,
    /// The stack or one of the user's commands failed.
    Fails,
    /// The machine, the network or knowngood failed, which says nothing about the stack.
    Error,
    /// It was not run here.
    Untested,
    /// Its packages do not exist, or exclude each other.
    Unavailable,
}

/// Why something failed. Of a cell's findings, the one that comes first in this list gives its cause.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    DependencyConflict,
    BuildFailed,
    SystemAbiMismatch,
    CudnnSublibraryMismatch,
    LibraryShadowed,
    LibraryMissing,
    DriverLibraryMismatch,
    DriverTooOld,
    CudnnVersionMismatch,
    CudaVersionMismatch,
    TensorrtMismatch,
    ComponentVersionMismatch,
    ArchUnsupported,
    PtxUnsupported,
    CpuOnlyBuild,
    ExtensionMismatch,
    HostCompilerUnsupported,
    ImportFailed,
    CpuFallback,
    WrongResult,
    OutOfMemory,
    ContainerRuntimeFault,
    NoDevice,
    Unrelated,
    Undetermined,
    TestsFailed,
}

/// The outcome of one check.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckStatus {
    Passed,
    Failed,
    Crashed,
    TimedOut,
    Skipped,
}

impl Verdict {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Whether the cell's checks ran to an answer.
    pub fn ran(self) -> bool {
        matches!(self, Self::Works | Self::Loads | Self::Fails)
    }

    /// Whether the checks ran and none failed.
    pub fn passed(self) -> bool {
        matches!(self, Self::Works | Self::Loads)
    }

    /// Whether it says something about the stack, rather than about the runner.
    pub fn is_decided(self) -> bool {
        self.ran() || self == Self::Unavailable
    }

    /// Returns a shape for the verdict, so that colour is never the only sign.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Works => "✔",
            Self::Loads => "◐",
            Self::Fails => "✖",
            Self::Error => "!",
            Self::Untested => "?",
            Self::Unavailable => "–",
        }
    }
}

impl Cause {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Whether it says that a library is of another release than a program needs.
    pub fn is_version_mismatch(self) -> bool {
        matches!(
            self,
            Self::CudnnVersionMismatch
                | Self::CudaVersionMismatch
                | Self::TensorrtMismatch
                | Self::ComponentVersionMismatch
        )
    }

    /// Whether installing other builds of a program's packages can cure it.
    pub fn is_of_packages(self) -> bool {
        self.is_of_libraries()
            || matches!(
                self,
                Self::DependencyConflict
                    | Self::DriverTooOld
                    | Self::ArchUnsupported
                    | Self::PtxUnsupported
                    | Self::CpuOnlyBuild
                    | Self::ExtensionMismatch
            )
    }

    /// Whether it says that one of CUDA's or cuDNN's libraries is missing or does not fit.
    pub fn is_of_libraries(self) -> bool {
        matches!(
            self,
            Self::CudnnSublibraryMismatch
                | Self::LibraryMissing
                | Self::CudnnVersionMismatch
                | Self::CudaVersionMismatch
        )
    }

    /// Whether a cell can have this cause. Only the commands `doctor` and `explain` give the
    /// others.
    pub fn can_fail_a_cell(self) -> bool {
        !matches!(
            self,
            Self::HostCompilerUnsupported
                | Self::ContainerRuntimeFault
                | Self::NoDevice
                | Self::Unrelated
        )
    }
}

impl CheckStatus {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Crashed | Self::TimedOut)
    }
}
