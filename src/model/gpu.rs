//! A graphics card, as the driver describes it.

use serde::{Deserialize, Serialize};

use super::Version;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// The model: `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// The compute capability: `9.0`.
    pub capability: Version,
    /// `GPU-` and the card's UUID, as `CUDA_VISIBLE_DEVICES` takes it. Never stored in results.
    pub uuid: String,
}

impl Gpu {
    /// `sm_90` for capability 9.0.
    pub fn architecture(&self) -> String {
        format!("sm_{}{}", self.capability.major(), self.capability.minor())
    }
}
