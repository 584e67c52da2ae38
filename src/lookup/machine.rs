//! Describes the machine that a lookup is for, and what its user wants to install on it.

use serde::Serialize;

use crate::catalog::{self, Floors};
use crate::host;
use crate::model::{Arch, Error, FrameworkRequest, Gpu, Hardware, Os, Platform, Version};

/// What is known about a machine. A field that is `None` rules out nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Machine {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<Version>,
    /// The newest CUDA that the driver supports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_cuda: Option<Version>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
    /// The GPU's compute capability.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_arch: Option<Version>,
    /// Its GPUs of other kinds than the first. An answer must suit them too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_gpus: Vec<Card>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cuda: Option<Version>,
    /// The CUDA that the framework brings with it, if that differs from the installed toolkit in
    /// `cuda`.
    #[serde(skip)]
    pub framework_cuda: Option<Version>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cudnn: Option<Version>,
    /// The name of the first of `frameworks`, for the JSON output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub framework: Option<String>,
    /// The version of the first of `frameworks`, for the JSON output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub framework_version: Option<Version>,
    /// The frameworks to install. They must all share one CUDA and cuDNN.
    #[serde(skip)]
    pub frameworks: Vec<FrameworkRequest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<Version>,
    /// `linux`, `windows`, `wine`, or a Linux by its glibc, such as `glibc-2.28`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<String>,
    /// The version of glibc, if it is known and `os` does not give it.
    #[serde(skip)]
    pub glibc: Option<Version>,
    /// Its processor. If that is not known, x86-64 is assumed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<Arch>,
}

/// A GPU by its name, with its compute capability if that is known.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Card {
    pub gpu: String,
    pub gpu_arch: Option<Version>,
}

impl Machine {
    /// Describes this machine. Without a GPU, nothing is assumed.
    pub fn from_hardware(hardware: &Hardware) -> Self {
        if hardware.gpus.is_empty() {
            return Self::default();
        }
        let mut machine = Self {
            driver: hardware.driver().cloned(),
            os: Some(std::env::consts::OS.into()),
            glibc: host::glibc::version(),
            python: active_python(),
            arch: Some(Platform::HOST.arch).filter(|arch| *arch != Arch::X86_64),
            ..Self::default()
        };
        machine.set_cards(hardware.gpus.iter().map(|gpu| Card {
            gpu: gpu.name.clone(),
            gpu_arch: Some(gpu.capability.clone()),
        }));
        machine
    }

    /// Describes a machine of which only the platform and the GPU's capability are known.
    pub fn with_gpu(platform: Platform, capability: &Version) -> Self {
        Self {
            gpu_arch: Some(capability.clone()),
            os: platform.is_windows().then(|| "windows".into()),
            arch: Some(platform.arch),
            ..Self::default()
        }
    }

    /// Replaces its GPUs. Of several with one capability, the first is kept.
    pub fn set_cards(&mut self, cards: impl IntoIterator<Item = Card>) {
        let mut distinct: Vec<Card> = Vec::new();
        for card in cards {
            if Gpu::comes_with_arm(&card.gpu)
                || catalog::is_jetson(&card.gpu, card.gpu_arch.as_ref())
            {
                self.arch = Some(Arch::Aarch64);
            }
            if !distinct.iter().any(|other| other.gpu_arch == card.gpu_arch) {
                distinct.push(card);
            }
        }
        let mut cards = distinct.into_iter();
        (self.gpu, self.gpu_arch) = cards
            .next()
            .map_or((None, None), |first| (Some(first.gpu), first.gpu_arch));
        self.other_gpus = cards.collect();
    }

    /// Returns the name and the capability of each of its GPUs, as far as they are known.
    pub fn cards(&self) -> impl Iterator<Item = (Option<&str>, Option<&Version>)> {
        let first = (self.gpu.as_deref(), self.gpu_arch.as_ref());
        let others = self
            .other_gpus
            .iter()
            .map(|card| (Some(card.gpu.as_str()), card.gpu_arch.as_ref()));
        [first]
            .into_iter()
            .chain(others)
            .filter(|card| *card != (None, None))
    }

    /// Returns the compute capability of each kind of GPU that it has.
    pub fn capabilities(&self) -> impl Iterator<Item = &Version> {
        self.cards().filter_map(|(_, capability)| capability)
    }

    /// Returns its Python if at least the minor is known, since a bare `3` decides no marker.
    pub fn precise_python(&self) -> Option<&Version> {
        self.python.as_ref().filter(|python| python.precision() > 1)
    }

    /// Returns the platform whose wheels it installs.
    pub fn wheel_platform(&self) -> Platform {
        let is_windows = matches!(self.platform(), Some("windows" | "wine"));
        Platform {
            os: if is_windows { Os::Windows } else { Os::Linux },
            arch: self.arch.unwrap_or(Arch::X86_64),
        }
    }

    /// Returns the oldest driver that `floors` allow on its OS.
    pub fn driver_floor(&self, floors: &Floors) -> Option<&'static Version> {
        if self.wheel_platform().is_windows() {
            floors.windows_driver
        } else {
            floors.driver
        }
    }

    /// Whether its driver is known to be older than `floor` or, if only the CUDA that the driver
    /// supports is known, too old for `cuda`.
    pub fn has_driver_below(&self, floor: Option<&Version>, cuda: Option<&Version>) -> bool {
        match (&self.driver, &self.driver_cuda) {
            (Some(driver), _) => floor.is_some_and(|floor| catalog::is_below(driver, floor)),
            (None, Some(supported)) => cuda.is_some_and(|cuda| !catalog::runs_on(cuda, supported)),
            (None, None) => false,
        }
    }

    /// Says why nothing at all can be recommended for it, if that is so.
    pub fn obstacle(&self) -> Option<String> {
        self.uncovered_card().or_else(|| {
            let (name, last) = self.dropped_card()?;
            let driver = self.driver.as_ref()?;
            let name = name.unwrap_or("this GPU");
            Some(format!(
                "Driver {driver} has dropped {name}. The last branch that supports it is {last}."
            ))
        })
    }

    /// Says which of its GPUs knowngood has no answers for, if there is one.
    pub fn uncovered_card(&self) -> Option<String> {
        self.cards().find_map(|(name, capability)| {
            let name = name?;
            if catalog::is_jetson(name, capability) {
                return Some(format!(
                    "{name} is not covered: a Jetson needs the builds that NVIDIA publishes for its JetPack release."
                ));
            }
            capability.is_none().then(|| format!(
                "{name} is not covered: it is no NVIDIA GPU that knowngood knows. If it is one, give its compute capability, \
                 as in --gpu 8.6; `nvidia-smi --query-gpu=compute_cap --format=csv` prints that."
            ))
        })
    }

    /// Returns the name of a GPU that its driver has dropped, with the last branch that supports it.
    pub fn dropped_card(&self) -> Option<(Option<&str>, u32)> {
        let driver = self.driver.as_ref()?;
        self.cards().find_map(|(name, capability)| {
            let capability =
                capability.filter(|capability| catalog::has_dropped(driver, capability))?;
            Some((name, catalog::last_branch(capability)?))
        })
    }

    /// Whether this is a valid value of `os`.
    pub fn is_known_os(os: &str) -> bool {
        glibc_in(os).is_some() || ["linux", "windows", "wine"].contains(&os)
    }

    /// Returns the OS as a result's `platform` spells it.
    pub fn platform(&self) -> Option<&str> {
        let os = self.os.as_deref()?;
        Some(if os.starts_with("glibc-") {
            "linux"
        } else {
            os
        })
    }

    /// Returns the version of glibc, from `os` if that names one.
    pub fn glibc(&self) -> Option<Version> {
        let named = self.os.as_deref().and_then(glibc_in);
        named.or_else(|| self.glibc.clone())
    }

    /// Returns the CUDA that the frameworks will run on.
    pub fn effective_cuda(&self) -> Option<&Version> {
        self.framework_cuda.as_ref().or(self.cuda.as_ref())
    }
}

/// Returns the Python of the active virtual or conda environment, where a command would install.
fn active_python() -> Option<Version> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .find_map(std::env::var_os)?;
    let python = host::python::active(&[]).ok()??;
    Some(Version::leading(&python.version)?.truncated(2))
}

fn glibc_in(os: &str) -> Option<Version> {
    os.strip_prefix("glibc-")?.parse().ok()
}

/// What the user stated with flags. It overrides what was pasted or detected.
pub struct MachineOptions {
    pub frameworks: Vec<FrameworkRequest>,
    pub gpus: Vec<String>,
    pub arch: Option<Arch>,
    pub driver: Option<Version>,
    pub cuda: Option<Version>,
    pub cudnn: Option<Version>,
    pub os: Option<String>,
    pub python: Option<Version>,
}

impl MachineOptions {
    /// Whether the flags describe some other machine, so that the local one must not be detected.
    pub fn describe_a_machine(&self) -> bool {
        !self.gpus.is_empty() || self.driver.is_some() || self.os.is_some() || self.arch.is_some()
    }

    /// Returns `machine` with everything that was stated put in its place.
    pub fn apply_to(self, mut machine: Machine) -> Result<Machine, Error> {
        if !self.gpus.is_empty() {
            machine.set_cards(self.gpus.iter().map(|gpu| Card {
                gpu: gpu.trim().into(),
                gpu_arch: catalog::parse_gpu(gpu),
            }));
        }
        machine.arch = self.arch.or(machine.arch);
        if let Some(first) = self.frameworks.first() {
            machine.framework = Some(first.name.clone());
            machine.framework_version = first.version.clone();
            machine.frameworks = self.frameworks;
            machine.framework_cuda = None;
        }
        if self.driver.is_some() {
            machine.driver = self.driver;
            machine.driver_cuda = None;
        }
        if self.cuda.is_some() {
            machine.cuda = self.cuda;
            machine.framework_cuda = None;
        }
        if self.os.is_some() {
            machine.os = self.os;
            machine.glibc = None;
        }
        machine.cudnn = self.cudnn.or(machine.cudnn);
        machine.python = self.python.or(machine.python);

        // Driver branches have three digits, so a smaller number is a CUDA version given by
        // mistake.
        if let Some(driver) = &machine.driver
            && driver.major() < 100
        {
            let message = "--driver: write the driver's own version, such as 550.54, \
                           and not the CUDA that it supports";
            return Err(Error::Input(message.into()));
        }
        Ok(machine)
    }
}
