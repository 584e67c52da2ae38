//! What a built-in check reports from inside its process. Facts say what was seen; only the judge
//! says what it means.

use serde::{Deserialize, Serialize};

use super::{Gpu, Library, Timing, Version};

/// Names the file to which a cell's Python adds [`Fact::Imported`].
pub const IMPORTS_VARIABLE: &str = "_KNOWNGOOD_IMPORTS";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case")]
pub enum Fact {
    /// A library's own answer. The driver's is the newest CUDA that it supports.
    Version {
        library: Library,
        version: Version,
    },
    /// What the subject of the check (cuDNN, or a framework) was compiled against.
    BuiltWith {
        library: Library,
        version: Version,
    },
    /// The driver lists this GPU.
    Visible {
        gpu: Gpu,
    },
    /// The driver or the runtime found no device to use.
    NoDevice {
        status: Status,
    },
    /// The work that this check verified was done on this GPU model.
    RanOnGpu {
        name: String,
    },
    /// A framework did the work on the CPU.
    RanOnCpu,
    /// A framework's own version.
    Framework {
        version: String,
    },
    /// The TensorRT that a framework was compiled against, and the one that it found.
    Tensorrt {
        built: Version,
        loaded: Version,
    },
    /// Python found a module that is under test in this file.
    Imported {
        module: String,
        path: String,
        /// The file is neither the one that the cell installed, nor one that a set-up step built.
        hides_installed: bool,
    },
    /// A command asked the loader for this CUDA library, and mapped no copy of it under any name.
    Unfound {
        name: String,
    },
    /// A variant of a workload matched the reference, or was skipped for the reason given.
    Variant {
        name: String,
        skipped: Option<String>,
    },
    Timing {
        timing: Timing,
    },
    /// A framework called `os.add_dll_directory` with this.
    DllFolder {
        path: std::path::PathBuf,
    },
    /// Something that a reader of the result should know, and that is no fault.
    Note {
        text: String,
    },
    /// Something went wrong. A check may report several.
    Fault {
        fault: Fault,
    },
    /// The closing record, without which no built-in check passes.
    Closed {
        skipped: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Fault {
    /// The loader refused a library, in these words.
    Load {
        name: String,
        message: String,
    },
    /// The image's own loader would refuse a library that loaded on the runner's C library.
    Abi {
        name: String,
        message: String,
    },
    /// A framework raised this while it was imported.
    Import {
        message: String,
    },
    /// A framework raised this later.
    Exception {
        message: String,
    },
    CpuOnlyBuild,
    /// A loaded library lacks a function that its version should have.
    Symbol {
        library: Library,
        symbol: String,
    },
    /// A function returned an error, in the named variant if there is one.
    Call {
        status: Status,
        variant: Option<String>,
    },
    WrongResult {
        mismatch: Mismatch,
    },
    /// The probe or the machine was at fault, such as a GPU filled by other processes.
    Harness {
        message: String,
    },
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
    /// `dx`, `dscale`.
    pub output: String,
    /// In NCHW order, whatever the layout in memory.
    pub index: Vec<usize>,
    /// Text, because JSON has no NaN; `unwritten` where the poison is still there.
    pub got: String,
    pub expected: f64,
    pub tolerance: f64,
    pub wrong_elements: usize,
    pub elements: usize,
}
