//! Describes a GPU as the driver reports it, and all the GPUs of a runner. A runner is the machine
//! or Kubernetes cluster on which the cells of a matrix (its combinations) are tested.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::Version;

/// One GPU of a runner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// Its model, such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// Its compute capability, such as `9.0`.
    pub capability: Version,
    /// `GPU-` and the card's UUID, as `CUDA_VISIBLE_DEVICES` takes it. Results never store it.
    pub uuid: String,
}

impl Gpu {
    /// The words in the names of cards that are sold only together with an Arm processor.
    pub const ARM_WORDS: [&str; 5] = ["gh200", "gb200", "gb300", "gb10", "spark"];

    /// Returns its architecture, such as `sm_90` for capability 9.0.
    pub fn architecture(&self) -> String {
        format!("sm_{}{}", self.capability.major(), self.capability.minor())
    }

    /// Returns the compute capability of an architecture, such as 9.0 for `sm_90`.
    pub fn parse_architecture(architecture: &str) -> Option<Version> {
        let number: u32 = architecture.strip_prefix("sm_")?.parse().ok()?;
        (number >= 10).then(|| Version::new(&[number / 10, number % 10]))
    }

    /// Whether a value of the `gpu` axis means this card. The value is either an architecture or
    /// consecutive words of a model's name.
    pub fn matches_axis_value(&self, wanted: &str) -> bool {
        if wanted == self.architecture() {
            return true;
        }
        let words = Self::model_words(&self.name);
        let wanted = Self::model_words(wanted);
        !wanted.is_empty() && words.windows(wanted.len()).any(|run| run == wanted)
    }

    /// Whether the card of this name is sold only together with an Arm processor.
    pub fn comes_with_arm(name: &str) -> bool {
        let words = Self::model_words(name);
        words
            .iter()
            .any(|word| Self::ARM_WORDS.contains(&word.as_str()))
    }

    /// Whether it is of the model with this name.
    pub fn is_model(&self, name: &str) -> bool {
        Self::are_same_model(&self.name, name)
    }

    /// Whether two names mean one model. A Kubernetes label loses a name's punctuation.
    pub fn are_same_model(name: &str, other: &str) -> bool {
        Self::model_key(name) == Self::model_key(other)
    }

    /// Returns a model's name in lower case, with only its letters and digits.
    pub fn model_key(name: &str) -> String {
        name.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    }

    /// Splits a model's name into lower-case words. The maker is dropped, as older drivers do.
    pub fn model_words(name: &str) -> Vec<String> {
        name.split([' ', '-'])
            .map(str::to_lowercase)
            .filter(|word| !word.is_empty() && word != "nvidia")
            .collect()
    }
}

/// How a cell got its driver.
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
pub enum DriverMode {
    /// It used the runner's own driver.
    Host,
    /// It used a newer user-mode driver on top of the runner's kernel module.
    ForwardCompat,
    /// It was given a user-mode driver only so that libraries load, and no GPU.
    LoadOnly,
}

/// The GPUs that a runner offers to cells.
#[derive(Clone, Debug, Default)]
pub struct Hardware {
    pub gpus: Vec<Gpu>,
    /// A machine with GPUs has one pool. A cluster has one for each driver and model, best first.
    pub pools: Vec<Pool>,
    /// Why a machine that has an NVIDIA device offers no GPU. Such a machine is broken, so its
    /// cells must not get the passing verdict `loads`, as they would on a machine without a GPU.
    pub fault: Option<String>,
    /// Whether the GPUs are reached through Windows, as under WSL. No other user-mode driver than
    /// the machine's can then use them.
    pub is_behind_windows: bool,
}

/// A group of GPUs that have the same driver.
#[derive(Clone, Debug)]
pub struct Pool {
    /// The version of the installed driver, such as `580.65.06`.
    pub driver: Option<Version>,
    /// The indices of its GPUs in [`Hardware::gpus`].
    pub gpus: Range<usize>,
    /// The largest number of its GPUs that are in one machine.
    pub most_in_one_machine: usize,
}

impl Hardware {
    /// Describes a runner that is a single machine.
    pub fn single_machine(driver: Option<Version>, gpus: Vec<Gpu>) -> Self {
        Self {
            pools: vec![Pool {
                driver,
                gpus: 0..gpus.len(),
                most_in_one_machine: gpus.len(),
            }],
            gpus,
            ..Self::default()
        }
    }

    /// Returns the index of the pool that has this GPU.
    pub fn pool_of(&self, gpu: &Gpu) -> Option<usize> {
        let index = self.gpus.iter().position(|other| other.uuid == gpu.uuid)?;
        self.pools
            .iter()
            .position(|pool| pool.gpus.contains(&index))
    }

    /// Returns the driver of a runner that is a single machine.
    pub fn driver(&self) -> Option<&Version> {
        self.pools.first()?.driver.as_ref()
    }

    /// Returns the driver that serves this GPU.
    pub fn driver_of(&self, gpu: &Gpu) -> Option<&Version> {
        self.pools[self.pool_of(gpu)?].driver.as_ref()
    }

    /// Describes the GPUs in one sentence.
    pub fn summary(&self) -> String {
        if let Some(fault) = &self.fault {
            return fault.clone();
        }
        if self.gpus.is_empty() {
            return "GPU: none, so the best verdict is `loads`.".into();
        }
        let pools: Vec<String> = self.pools.iter().map(|pool| self.describe(pool)).collect();
        format!("GPU: {}.", pools.join("; "))
    }

    fn describe(&self, pool: &Pool) -> String {
        let mut parts = Vec::new();
        for same_model in self.gpus[pool.gpus.clone()].chunk_by(|a, b| a.name == b.name) {
            let name = &same_model[0].name;
            parts.push(match same_model.len() {
                1 => name.clone(),
                count => format!("{count} × {name}"),
            });
        }
        if let Some(driver) = &pool.driver {
            parts.push(format!("on driver {driver}"));
        }
        parts.join(", ")
    }
}
