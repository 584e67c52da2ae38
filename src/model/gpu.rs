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

    /// Whether a value of the `gpu` axis means this card: its architecture, or words of its name.
    pub fn answers_to(&self, wanted: &str) -> bool {
        let own = Self::model_words(&self.name);
        let wanted_words = Self::model_words(wanted);
        wanted == self.architecture()
            || (!wanted_words.is_empty() && own.windows(wanted_words.len()).any(|run| run == wanted_words))
    }

    /// A model's name without case, punctuation and the maker, which older drivers leave out.
    pub fn model_words(name: &str) -> Vec<String> {
        let words = name.split([' ', '-']).map(str::to_lowercase);
        words.filter(|word| !word.is_empty() && word != "nvidia").collect()
    }

    /// `9.0` for `sm_90`.
    pub fn capability_of(architecture: &str) -> Option<Version> {
        let number: u32 = architecture.strip_prefix("sm_")?.parse().ok()?;
        (number >= 10).then(|| Version::new(&[number / 10, number % 10]))
    }
}

/// What a runner has to offer to cells.
#[derive(Clone, Debug, Default)]
pub struct Hardware {
    /// The installed driver: `580.65.06`.
    pub driver: Option<Version>,
    pub gpus: Vec<Gpu>,
    /// Why a machine with an NVIDIA device offers no GPU. Its cells must not quietly settle for `loads`.
    pub fault: Option<String>,
}

impl Hardware {
    pub fn summary(&self) -> String {
        let names: Vec<&str> = self.gpus.iter().map(|gpu| gpu.name.as_str()).collect();
        match (&self.fault, &self.driver) {
            (Some(fault), _) => fault.clone(),
            _ if names.is_empty() => "GPU: none, so the best verdict is `loads`.".into(),
            (_, Some(driver)) => format!("GPU: {}, on driver {driver}.", names.join(", ")),
            (_, None) => format!("GPU: {}.", names.join(", ")),
        }
    }
}
