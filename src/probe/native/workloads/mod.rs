//! The built-in GPU workloads, one to a file. Each calls a CUDA library directly on small random
//! inputs, and compares the result with a reference computed on the CPU. Most then time a larger
//! case.

mod batchnorm_backward;
mod conv_backward;
mod gemm;
pub(super) mod jit_kernel;
mod memcpy;
mod pool_backward;
mod softmax_backward;
mod train_step;

use crate::model::Library;
use crate::probe::check::{Check, Stop};

/// A built-in workload that calls the CUDA libraries directly.
pub struct NativeWorkload {
    pub name: &'static str,
    /// The libraries that the workload calls. A cell (the environment under test) that lacks one
    /// skips it.
    pub needs: &'static [Library],
    pub(super) run: fn(&Check) -> Result<(), Stop>,
}

/// Every native workload, in the order in which a cell runs them.
pub const WORKLOADS: &[NativeWorkload] = &[
    NativeWorkload {
        name: "memcpy",
        needs: &[Library::Cudart],
        run: memcpy::run,
    },
    NativeWorkload {
        name: "pool-backward",
        needs: &[Library::CUDNN],
        run: pool_backward::run,
    },
    NativeWorkload {
        name: "batchnorm-backward",
        needs: &[Library::CUDNN],
        run: batchnorm_backward::run,
    },
    NativeWorkload {
        name: "conv-backward",
        needs: &[Library::CUDNN],
        run: conv_backward::run,
    },
    NativeWorkload {
        name: "softmax-backward",
        needs: &[Library::CUDNN],
        run: softmax_backward::run,
    },
    NativeWorkload {
        name: "gemm",
        needs: &[Library::Cublas],
        run: gemm::run,
    },
    NativeWorkload {
        name: "jit-kernel",
        needs: &[Library::Nvrtc],
        run: jit_kernel::run,
    },
    NativeWorkload {
        name: "train-step",
        needs: &[Library::CUDNN],
        run: train_step::run,
    },
];
