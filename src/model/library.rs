//! The CUDA libraries that checks open, and how their files are named.

use serde::{Deserialize, Serialize};

use super::Version;

/// A library that the probe opens and calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Library {
    Driver,
    Cudart,
    Cublas,
    Nvrtc,
    Cudnn,
}

impl Library {
    pub const ALL: [Self; 5] = [Self::Driver, Self::Cudart, Self::Cublas, Self::Nvrtc, Self::Cudnn];

    /// Its key in a result's `loaded`, and the name of its load check.
    pub fn key(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Cudart => "cudart",
            Self::Cublas => "cublas",
            Self::Nvrtc => "nvrtc",
            Self::Cudnn => "cudnn",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Driver => "the driver",
            Self::Cudart => "the CUDA runtime",
            Self::Cublas => "cuBLAS",
            Self::Nvrtc => "NVRTC",
            Self::Cudnn => "cuDNN",
        }
    }
}

/// The sub-libraries that every release of a cuDNN major has: `ops` is `libcudnn_ops.so.9`.
pub fn cudnn_parts(major: u32) -> &'static [&'static str] {
    match major {
        ..=7 => &[],
        8 => &["ops_infer", "ops_train", "cnn_infer", "cnn_train", "adv_infer", "adv_train"],
        _ => &["graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled"],
    }
}

/// What the file name of a CUDA library says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LibraryName {
    /// `cudnn_ops` for `libcudnn_ops.so.9`; the driver's `libcuda` is `driver`.
    pub key: String,
    /// The numbers after `.so`.
    pub suffix: Option<Version>,
}

const FAMILIES: [&str; 14] = [
    "cudart",
    "cublas",
    "cudnn",
    "cufft",
    "curand",
    "cusolver",
    "cusparse",
    "cupti",
    "nvrtc",
    "nvJitLink",
    "nccl",
    "nvinfer",
    "nvidia-ptxjitcompiler",
    "nvidia-nvvm",
];

impl LibraryName {
    /// `None` for a file that is no part of a CUDA stack.
    pub fn of(path: &str) -> Option<Self> {
        let file = crate::text::file_name(path);
        let (stem, suffix) = file.strip_prefix("lib")?.split_once(".so")?;
        let suffix = match suffix {
            "" => None,
            numbers => Some(numbers.strip_prefix('.')?.parse().ok()?),
        };
        let key = match without_wheel_hash(stem) {
            "cuda" => "driver",
            stem if FAMILIES.iter().any(|family| stem.starts_with(family)) => stem,
            _ => return None,
        };
        Some(Self { key: key.to_owned(), suffix })
    }

    /// Whether `key` is that of cuDNN's front library or of one of its parts.
    pub fn is_cudnn(key: &str) -> bool {
        key == "cudnn" || key.starts_with("cudnn_")
    }

    /// Whether a file of this name ships with the user-mode driver.
    pub fn is_of_driver(file: &str) -> bool {
        ["libcuda.so", "libcudadebugger", "libnvidia-"].iter().any(|start| file.starts_with(start))
    }

    /// The release, where the name spells it out: `libcudnn_ops.so.9.1.0`, `libcuda.so.570.26`.
    pub fn release(&self) -> Option<&Version> {
        let numbers = if self.key == "driver" { 2 } else { 3 };
        self.suffix.as_ref().filter(|suffix| suffix.precision() >= numbers)
    }

    /// `ops` for `libcudnn_ops.so.9`.
    pub fn cudnn_part(&self) -> Option<&str> {
        self.key.strip_prefix("cudnn_")
    }
}

/// auditwheel renames the copy that it bundles to `libcudart-d0da41ae.so.11.0`.
fn without_wheel_hash(stem: &str) -> &str {
    match stem.rsplit_once('-') {
        Some((name, hash)) if hash.len() == 8 && hash.bytes().all(|b| b.is_ascii_hexdigit()) => name,
        _ => stem,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_give_keys() {
        let key = |path| LibraryName::of(path).map(|name| name.key);
        assert_eq!(key("/usr/lib/libcuda.so.575.57.08").as_deref(), Some("driver"));
        assert_eq!(key("libcudnn_ops_train.so.8").as_deref(), Some("cudnn_ops_train"));
        assert_eq!(key("libcudart-d0da41ae.so.11.0").as_deref(), Some("cudart"));
        assert_eq!(key("libnvrtc-builtins.so.12.9").as_deref(), Some("nvrtc-builtins"));
        for other in ["libcurl.so.4", "libcudart_static.a", "libcudnn.so.8.bak", "libtorch_cuda.so"] {
            assert_eq!(key(other), None, "{other}");
        }
    }
}
