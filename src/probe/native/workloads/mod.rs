//! The built-in GPU workloads, one to a file.

pub mod batchnorm_backward;
pub mod memcpy;
pub mod pool_backward;
