//! Defines the axes, which are the built-in dimensions of a matrix, such as `cuda` and `driver`. A
//! user's own dimensions are called vars. A cell is one combination of their values, and has an id
//! such as `cuda=12.9,cudnn=9.1`.

use std::fmt;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::component::Component;

/// Maps the keys of axes and vars to their values, in the order of a cell's id.
pub type Coordinates = IndexMap<String, String>;

/// A built-in dimension of a matrix. Axes sort in the order that a cell's id lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Axis {
    Cuda,
    /// A library that is released apart from the CUDA toolkit, such as cuDNN or NCCL.
    Component(Component),
    Driver,
    Framework,
    Python,
    Os,
    /// The processor.
    Arch,
    Gpu,
    /// A wrong or missing library that is arranged on purpose, to imitate a messy machine.
    Stray,
    /// Whether dependencies get their newest or their oldest releases.
    Resolution,
    /// An environment that exists already, and is tested as it is.
    From,
}

impl Axis {
    pub const CUDNN: Self = Self::Component(Component::CUDNN);

    /// Returns every axis, in the order of a cell's id.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        let others = [
            Self::Driver,
            Self::Framework,
            Self::Python,
            Self::Os,
            Self::Arch,
            Self::Gpu,
            Self::Stray,
            Self::Resolution,
            Self::From,
        ];
        Self::libraries().chain(others)
    }

    /// Returns the axes that choose NVIDIA's libraries: CUDA and the components.
    pub fn libraries() -> impl Iterator<Item = Self> + Clone {
        [Self::Cuda]
            .into_iter()
            .chain(Component::axes().map(Self::Component))
    }

    /// Returns the key of every axis, in the order of a cell's id.
    pub fn keys() -> &'static [&'static str] {
        static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| Axis::all().map(Axis::key).collect());
        &KEYS
    }

    pub fn from_key(key: &str) -> Option<Self> {
        Self::all().find(|axis| axis.key() == key)
    }

    /// Returns its name in a matrix, an id and results.
    pub fn key(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Component(component) => &component.spec().key,
            Self::Driver => "driver",
            Self::Framework => "framework",
            Self::Python => "python",
            Self::Os => "os",
            Self::Arch => "arch",
            Self::Gpu => "gpu",
            Self::Stray => "stray",
            Self::Resolution => "resolution",
            Self::From => "from",
        }
    }

    /// Returns its name as the heading of a column.
    pub fn title(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA",
            Self::Component(component) => &component.spec().title,
            Self::Driver => "Driver",
            Self::Framework => "Framework",
            Self::Python => "Python",
            Self::Os => "OS",
            Self::Arch => "Processor",
            Self::Gpu => "GPU",
            Self::Stray => "Stray",
            Self::Resolution => "Resolution",
            Self::From => "From",
        }
    }

    /// Whether a matrix may have a var of this name, which then takes the axis's place. A matrix
    /// that already has a var such as `nccl` thus keeps its meaning and its ids when knowngood
    /// gains an axis of that name.
    pub fn yields_to_var(self) -> bool {
        match self {
            Self::Component(component) => component != Component::CUDNN,
            other => matches!(other, Self::Arch | Self::Resolution | Self::From),
        }
    }

    /// Returns a key's place in an id. Vars come after all axes.
    pub fn rank(key: &str) -> usize {
        let keys = Self::keys();
        keys.iter()
            .position(|axis| *axis == key)
            .unwrap_or(keys.len())
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.key())
    }
}

impl Serialize for Axis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.key())
    }
}

impl<'de> Deserialize<'de> for Axis {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        Self::from_key(&key)
            .ok_or_else(|| serde::de::Error::custom(format!("unknown axis `{key}`")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_sort_as_they_are_listed_and_have_distinct_keys() {
        assert!(Axis::all().is_sorted());
        for axis in Axis::all() {
            assert_eq!(Axis::from_key(axis.key()), Some(axis));
        }
    }
}
