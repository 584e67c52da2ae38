//! Defines what a check reports from inside its process. A check loads a library or runs a workload
//! in a cell, the environment under test. Facts say only what was seen, and the `judge` module
//! decides what they mean.

use serde::{Deserialize, Serialize};

use super::{Gpu, Library, Survey, Timing, Version};

/// The environment variable that names the file to which a cell's Python appends
/// [`Fact::Imported`].
pub const IMPORTS_VARIABLE: &str = "_KNOWNGOOD_IMPORTS";

/// One thing that a check saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case")]
pub enum Fact {
    /// A library reported this version. For the driver, it is the newest CUDA that it supports.
    Version { library: Library, version: Version },
    /// The subject of the check, which is cuDNN or a framework, was compiled against this version.
    BuiltWith { library: Library, version: Version },
    /// The driver lists this GPU.
    Visible { gpu: Gpu },
    /// The driver or the runtime found no device to use.
    NoDevice { status: Status },
    /// The work that this check verified was done on this GPU model.
    RanOnGpu { name: String },
    /// A framework did the work on the CPU.
    RanOnCpu,
    /// A framework reported this version of itself.
    Framework { version: String },
    /// A framework was compiled against one TensorRT, and loaded this one.
    Tensorrt { built: Version, loaded: Version },
    /// Python found a module that is under test in this file.
    Imported {
        module: String,
        path: String,
        /// Whether the file is neither the one that the cell installed, nor one that a set-up step
        /// built.
        hides_installed: bool,
    },
    /// A command asked the loader for this CUDA library, and mapped no copy of it under any name.
    #[serde(rename = "unfound")]
    LibraryNotFound { name: String },
    /// A variant of a workload matched the reference, or was skipped for the reason given.
    Variant {
        name: String,
        skipped: Option<String>,
    },
    /// An environment that existed already holds this.
    Survey { survey: Box<Survey> },
    /// A workload was timed.
    Timing { timing: Timing },
    /// A framework called `os.add_dll_directory` with this.
    DllFolder { path: std::path::PathBuf },
    /// Something that a reader of the result should know, though nothing failed.
    Note { text: String },
    /// Something went wrong. A check may report several.
    Fault { fault: Fault },
    /// The check reached its end. No built-in check passes without this. `skipped` is the reason if
    /// it did not do its work.
    Closed { skipped: Option<String> },
}

impl From<Fault> for Fact {
    fn from(fault: Fault) -> Self {
        Self::Fault { fault }
    }
}

/// A way in which a check failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Fault {
    /// The loader refused a library.
    Load {
        name: String,
        /// The loader's own message.
        message: String,
        /// On Windows, the DLL that is in no searched folder: the library itself, or one that it
        /// imports.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        missing: Option<String>,
    },
    /// A library loaded with the host's C library, but the container image's own loader would
    /// refuse it.
    Abi { name: String, message: String },
    /// A framework raised an exception while it was imported.
    Import { message: String },
    /// A framework raised an exception after it was imported.
    Exception { message: String },
    /// The framework was built without CUDA.
    CpuOnlyBuild,
    /// A loaded library lacks a function that its version should have.
    Symbol { library: Library, symbol: String },
    /// A function returned an error, in the named variant if there is one.
    Call {
        status: Status,
        variant: Option<String>,
    },
    /// An output did not match the reference.
    WrongResult { mismatch: Mismatch },
    /// knowngood or the machine failed, as when other processes fill the GPU. It says nothing about
    /// the libraries under test.
    Harness { message: String },
}

/// The status that a function returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub library: Library,
    pub function: String,
    pub code: i32,
    /// The header's name for `code` in the loaded version: `CUDNN_STATUS_BAD_PARAM`.
    pub name: String,
}

/// The element of an output that is furthest outside its tolerance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    pub variant: String,
    /// The name of the output, such as `dx` or `dscale`.
    pub output: String,
    /// The element's coordinates in NCHW order, whatever the layout in memory.
    pub index: Vec<usize>,
    /// The element's value, as text because JSON has no NaN. It is `unwritten` if the kernel never
    /// wrote it.
    pub got: String,
    pub expected: f64,
    pub tolerance: f64,
    /// How many of the output's `elements` are outside their tolerance.
    pub wrong_elements: usize,
    pub elements: usize,
}
