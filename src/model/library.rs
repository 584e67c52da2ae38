//! Names the CUDA libraries that knowngood loads and checks, and parses their file names on Linux
//! and Windows. A library's key, such as `cudart` or `cudnn_ops`, is its name on every system.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Axis, Component, Version};
use crate::util::text;

/// A library that knowngood opens and calls in the environment under test. It is stored as its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Library {
    Driver,
    Cudart,
    Cublas,
    Nvrtc,
    /// The main library of a separately released product that a matrix can choose, such as cuDNN.
    Component(Component),
}

impl Library {
    pub const CUDNN: Self = Self::Component(Component::CUDNN);

    /// The libraries that the built-in workloads call.
    pub const CORE: [Self; 5] = [
        Self::Driver,
        Self::Cudart,
        Self::Cublas,
        Self::Nvrtc,
        Self::CUDNN,
    ];

    /// Returns every library that has a load check.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        let built_in = [Self::Driver, Self::Cudart, Self::Cublas, Self::Nvrtc];
        built_in
            .into_iter()
            .chain(Component::axes().map(Self::Component))
    }

    pub fn from_key(key: &str) -> Option<Self> {
        Self::all().find(|library| library.key() == key)
    }

    /// Returns its key in a result's `loaded`, which is also the name of its load check.
    pub fn key(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Cudart => "cudart",
            Self::Cublas => "cublas",
            Self::Nvrtc => "nvrtc",
            Self::Component(component) => {
                let spec = component.spec();
                spec.library.as_ref().unwrap_or(&spec.key)
            }
        }
    }

    /// Returns its name inside a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Driver => "the driver",
            Self::Cudart => "the CUDA runtime",
            Self::Cublas => "cuBLAS",
            Self::Nvrtc => "NVRTC",
            Self::Component(component) => &component.spec().title,
        }
    }

    /// Returns the axis that chooses its release.
    pub fn axis(self) -> Axis {
        match self {
            Self::Driver => Axis::Driver,
            Self::Cudart | Self::Cublas | Self::Nvrtc => Axis::Cuda,
            Self::Component(component) => Axis::Component(component),
        }
    }
}

impl Serialize for Library {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.key())
    }
}

impl<'de> Deserialize<'de> for Library {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        Self::from_key(&key)
            .ok_or_else(|| serde::de::Error::custom(format!("unknown library `{key}`")))
    }
}

/// Returns the sub-libraries that every release of a cuDNN major has. `ops` is `libcudnn_ops.so.9`.
pub fn cudnn_parts(major: u32) -> &'static [&'static str] {
    match major {
        ..=7 => &[],
        8 => &[
            "ops_infer",
            "ops_train",
            "cnn_infer",
            "cnn_train",
            "adv_infer",
            "adv_train",
        ],
        _ => &[
            "graph",
            "ops",
            "cnn",
            "adv",
            "heuristic",
            "engines_precompiled",
            "engines_runtime_compiled",
        ],
    }
}

/// What the file name of a CUDA library says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LibraryName {
    /// Which library it is, on any system. Both `libcudnn_ops.so.9` and `cudnn_ops64_9.dll` have
    /// the key `cudnn_ops`, and both `libcuda.so.1` and `nvcuda.dll` have `driver`.
    pub key: String,
    /// The numbers after `.so`, or the version in a DLL's name: 10.2 for `cudart64_102.dll`.
    pub suffix: Option<Version>,
}

/// How the names of the toolkit's and the driver's libraries start, without `lib`.
const TOOLKIT_FAMILIES: [&str; 11] = [
    "cudart",
    "cublas",
    "cufft",
    "curand",
    "cusolver",
    "cusparse",
    "cupti",
    "nvrtc",
    "nvJitLink",
    "nvidia-ptxjitcompiler",
    "nvidia-nvvm",
];

/// Returns the prefixes, without `lib`, of all library files that results list.
fn families() -> impl Iterator<Item = &'static str> {
    let components = Component::all().filter_map(|component| component.spec().library.as_deref());
    components.chain(TOOLKIT_FAMILIES)
}

impl LibraryName {
    /// Parses the name of a file. Returns `None` if it is not a library of a CUDA stack.
    pub fn parse(path: &str) -> Option<Self> {
        let file = text::file_name(path);
        if let Some(stem) = file.to_ascii_lowercase().strip_suffix(".dll") {
            return Self::parse_dll(stem);
        }
        let (stem, suffix) = file.strip_prefix("lib")?.split_once(".so")?;
        let suffix = match suffix {
            "" => None,
            numbers => Some(numbers.strip_prefix('.')?.parse().ok()?),
        };
        let key = match without_wheel_hash(stem) {
            "cuda" => Library::Driver.key(),
            stem if families().any(|family| stem.starts_with(family)) => stem,
            _ => return None,
        };
        Some(Self {
            key: key.to_owned(),
            suffix,
        })
    }

    /// Parses the lower-case name of a DLL, without `.dll`. The key is spelt as on Linux.
    fn parse_dll(stem: &str) -> Option<Self> {
        let stem = without_wheel_hash(stem);
        if stem == "nvcuda" {
            return Some(Self {
                key: Library::Driver.key().into(),
                suffix: None,
            });
        }
        let numbers_start = stem
            .match_indices('_')
            .map(|(index, _)| index)
            .find(|index| stem[index + 1..].starts_with(|c: char| c.is_ascii_digit()));
        let (name, suffix) = match numbers_start {
            Some(index) => (
                &stem[..index],
                Some(version_in_dll_name(&stem[index + 1..])?),
            ),
            None => (stem, None),
        };
        let family = families().find(|family| name.starts_with(&family.to_ascii_lowercase()))?;
        // The toolkit's and cuDNN's DLLs end in `64`. Without it, one is a 32-bit build or
        // somebody's wrapper. nvJitLink and the other products, such as TensorRT, may have a plain
        // name.
        let is_plain = family == "nvJitLink"
            || (family != Library::CUDNN.key() && !TOOLKIT_FAMILIES.contains(&family));
        let rest = &name.strip_suffix("64").or(is_plain.then_some(name))?[family.len()..];
        // Restore the capitals of names such as `cublasLt` and `cusolverMg`.
        let rest = match rest {
            "lt" => "Lt",
            "mg" => "Mg",
            other => other,
        };
        Some(Self {
            key: format!("{family}{rest}"),
            suffix,
        })
    }

    /// Whether `key` is that of cuDNN's main library or of one of its sub-libraries.
    pub fn is_cudnn(key: &str) -> bool {
        key == Library::CUDNN.key() || key.starts_with("cudnn_")
    }

    /// Whether a file of this name ships with the user-mode driver.
    pub fn is_driver_file(file: &str) -> bool {
        [
            "libcuda.so",
            "nvcuda.dll",
            "libcudadebugger",
            "libnvidia-",
            "libdxcore.so",
        ]
        .iter()
        .any(|start| file.starts_with(start))
    }

    /// Returns the release if the name spells it out, as `libcudnn_ops.so.9.1.0` does.
    pub fn release(&self) -> Option<&Version> {
        self.suffix.as_ref().filter(|suffix| {
            if self.key == Library::Driver.key() {
                // A release may have only two numbers, as 570.26 does. What starts with the
                // soname's 1 is none, such as the `libcuda.so.1.1` of WSL and of Jetson.
                suffix.precision() >= 2 && suffix.major() != 1
            } else {
                suffix.precision() >= 3
            }
        })
    }

    /// Returns the release if a DLL's file version tells it. Each library encodes that differently.
    pub fn release_in(&self, file_version: &Version) -> Option<Version> {
        let third = file_version.part(2);
        let fourth = file_version.part(3);
        match self.key.as_str() {
            // The last five digits are the release: 32.0.15.6094 is 560.94.
            "driver" if third >= 10 => {
                format!("{}{:02}.{:02}", third % 10, fourth / 100, fourth % 100)
                    .parse()
                    .ok()
            }
            // 6.14.11.12040 is 12.4.
            "cudart" if file_version.major() == 6 => Some(Version::from_cuda(fourth)),
            // Only newer releases of cuDNN give their own version there. Older ones give their
            // CUDA.
            key if Self::is_cudnn(key) && self.suffix.as_ref()?.major() == file_version.major() => {
                Some(file_version.truncated(3))
            }
            _ => None,
        }
    }

    /// Returns which sub-library of cuDNN it is, such as `ops` for `libcudnn_ops.so.9`.
    pub fn cudnn_part(&self) -> Option<&str> {
        self.key.strip_prefix("cudnn_")
    }
}

/// Parses the version in a DLL's name. NVIDIA leaves out the dot, so `92` is 9.2 and `112_0` is
/// 11.2, but `9`, `12` and CUPTI's `2024.1.1` mean what they say.
fn version_in_dll_name(text: &str) -> Option<Version> {
    let written: Version = text.strip_suffix("_0").unwrap_or(text).parse().ok()?;
    match written.major() {
        number @ 50..1000 if written.precision() == 1 => {
            Some(Version::new(&[number / 10, number % 10]))
        }
        _ => Some(written),
    }
}

/// Removes the hash that a wheel's bundled copy has in its name, as in
/// `libcudart-d0da41ae.so.11.0`. auditwheel adds 8 hex digits, and delvewheel 32.
fn without_wheel_hash(stem: &str) -> &str {
    match stem.rsplit_once('-') {
        Some((name, hash))
            if [8, 32].contains(&hash.len()) && hash.bytes().all(|b| b.is_ascii_hexdigit()) =>
        {
            name
        }
        _ => stem,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_give_keys() {
        let key = |path| LibraryName::parse(path).map(|name| name.key);
        assert_eq!(
            key("/usr/lib/libcuda.so.575.57.08").as_deref(),
            Some("driver")
        );
        assert_eq!(
            key("libcudnn_ops_train.so.8").as_deref(),
            Some("cudnn_ops_train")
        );
        assert_eq!(key("libcudart-d0da41ae.so.11.0").as_deref(), Some("cudart"));
        assert_eq!(
            key("libnvrtc-builtins.so.12.9").as_deref(),
            Some("nvrtc-builtins")
        );
        for other in [
            "libcurl.so.4",
            "libcudart_static.a",
            "libcudnn.so.8.bak",
            "libtorch_cuda.so",
        ] {
            assert_eq!(key(other), None, "{other}");
        }
    }

    #[test]
    fn only_a_drivers_full_name_gives_its_release() {
        for (file, release) in [
            ("libcuda.so.570.26", Some("570.26")),
            ("libcuda.so.1", None),
            ("libcuda.so.1.1", None),
        ] {
            let name = LibraryName::parse(file).unwrap();
            assert_eq!(name.release().cloned(), release.map(crate::model::v));
        }
    }

    #[test]
    fn a_file_version_gives_a_release_only_where_it_is_one() {
        for (name, file_version, release) in [
            ("cudnn_ops64_9.dll", "9.1.0.70", Some("9.1.0")),
            ("cudnn64_7.dll", "6.14.11.10010", None),
            ("cudart64_12.dll", "6.14.11.12040", Some("12.4")),
            ("nvrtc64_120_0.dll", "6.14.11.9000", None),
            ("nvcuda.dll", "32.0.15.6094", Some("560.94")),
            ("nvcuda.dll", "27.21.14.5206", Some("452.06")),
        ] {
            let found = LibraryName::parse(name)
                .unwrap()
                .release_in(&crate::model::v(file_version));
            assert_eq!(
                found.map(|found| found.to_string()).as_deref(),
                release,
                "{name}"
            );
        }
    }

    #[test]
    fn dlls_have_the_keys_of_their_linux_twins() {
        for (path, key, suffix) in [
            (r"C:\Windows\System32\NVCUDA.DLL", "driver", None),
            (r"C:\my libs\cudnn64_9.dll", "cudnn", Some("9")),
            (
                "cudnn_engines_runtime_compiled64_9.dll",
                "cudnn_engines_runtime_compiled",
                Some("9"),
            ),
            ("cudart64_12.dll", "cudart", Some("12")),
            ("cudart64_110.dll", "cudart", Some("11.0")),
            ("cudart64_92.dll", "cudart", Some("9.2")),
            ("CUBLASLT64_11.dll", "cublasLt", Some("11")),
            ("nvrtc64_112_0.dll", "nvrtc", Some("11.2")),
            ("nvrtc-builtins64_124.dll", "nvrtc-builtins", Some("12.4")),
            ("nvJitLink_120_0.dll", "nvJitLink", Some("12.0")),
            ("cupti64_2024.1.1.dll", "cupti", Some("2024.1.1")),
            ("nvinfer.dll", "nvinfer", None),
        ] {
            let expected = LibraryName {
                key: key.into(),
                suffix: suffix.map(crate::model::v),
            };
            assert_eq!(LibraryName::parse(path), Some(expected), "{path}");
        }
        for other in [
            "cudart32_110.dll",
            "cudnn64_9.dll.bak",
            "torch_cuda.dll",
            "nvrtc64_120_0.alt.dll",
            ".dll",
        ] {
            assert_eq!(LibraryName::parse(other), None, "{other}");
        }
    }
}
