//! What to ask a Python index for: which requirements, from which index, and for which system.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stub_wheel::StubWheel;
use crate::model::{Platform, Version};

/// An index that is searched before the user's usual ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum WheelIndex {
    /// Only the user's usual indexes are searched.
    #[default]
    Public,
    /// PyTorch's index for a build such as `cu126`. uv knows its URL.
    Torch(String),
    /// The URL of a simple index, or of a page of links if it ends in `.html`.
    Url(String),
}

/// Requirements that are resolved together.
#[derive(Clone, Default)]
pub struct WheelRequest {
    pub requirements: Vec<String>,
    /// Those of the requirements that point at the user's own wheel files.
    pub own_wheels: Vec<String>,
    /// The user's projects that are built from their sources, as far as uv needs to know them.
    pub stubs: Vec<StubWheel>,
    /// Bounds on projects that hold only if something requires them.
    pub constraints: Vec<String>,
    /// The allowed SHA-256 hashes of each project that has `--hash` options.
    pub hashes: BTreeMap<String, Vec<String>>,
    /// Projects that are left out, even if another requires them.
    pub excluded: Vec<String>,
    /// Pure Python projects without dependencies, whose source archive is used in place of a wheel.
    pub source_only: Vec<String>,
    pub index: WheelIndex,
    /// A requirement whose wheel must come from `index`. uv would silently fall back to the public
    /// wheel.
    pub not_public: Option<String>,
    /// The projects whose requirements here hold even against another package's pin.
    pub insisted: Vec<String>,
    /// Whether other packages' pins of the `insisted` projects are being ignored.
    pub overrides_pins: bool,
    pub preference: Preference,
    /// Whether the requirements come from a lock file, and so are all that is installed.
    pub is_complete: bool,
}

/// Which releases are chosen among those that fit.
#[derive(Clone, Default)]
pub enum Preference {
    #[default]
    Newest,
    /// The oldest for these requirements, and the newest for all others.
    OldestOf(Vec<String>),
    /// The newest on the day on which the wheel of this requirement was published.
    AsReleased(String),
}

impl WheelRequest {
    pub fn one(requirement: &str) -> Self {
        Self {
            requirements: vec![requirement.into()],
            ..Self::default()
        }
    }

    /// Whether a file with this hash may be used for the project.
    pub fn allows(&self, project: &str, sha256: &str) -> bool {
        self.hashes
            .get(project)
            .is_none_or(|hashes| hashes.contains(&sha256.to_lowercase()))
    }
}

/// The system that wheels must fit.
#[derive(Clone)]
pub struct WheelTarget {
    pub platform: Platform,
    pub python: Version,
    pub glibc: Version,
}

impl WheelTarget {
    /// Returns the target for NVIDIA's libraries. They are fetched whatever glibc they need,
    /// since it is for the run to show whether they load.
    pub fn any(platform: Platform) -> Self {
        Self {
            platform,
            python: Version::new(&[3, 12]),
            glibc: Version::new(&[2, 39]),
        }
    }

    /// Returns the value for uv's `--python-platform`.
    pub fn uv_platform(&self) -> String {
        let arch = self.platform.arch.name();
        if self.platform.is_windows() {
            return format!("{arch}-pc-windows-msvc");
        }
        // uv knows only some glibc versions, so this rounds down to one of them (2.17 at the
        // least).
        let minor = match self.glibc.minor() {
            ..28 => 17,
            28..31 => 28,
            minor => minor.min(39),
        };
        format!("{arch}-manylinux_2_{minor}")
    }
}
