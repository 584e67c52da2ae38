//! The built-in GPU workloads, one to a file.

pub mod batchnorm_backward;
pub mod conv_backward;
pub mod gemm;
pub mod jit_kernel;
pub mod memcpy;
pub mod pool_backward;
pub mod softmax_backward;
pub mod train_step;
