//! What a bench measured on a GPU.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The operation, shape, type and layout; the same in every run.
    pub name: String,
    /// The median time of one call.
    pub median_us: f64,
    /// A 95% confidence interval of the median.
    pub interval_us: [f64; 2],
    pub samples_us: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tflop_per_s: Option<f64>,
    /// The lowest SM clock seen while it ran, where NVML tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sm_clock_mhz: Option<u32>,
    /// Why the GPU held its clock down, if it did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub throttled: Vec<String>,
}
