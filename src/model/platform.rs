//! An operating system and processor, and what each packaging system calls them.
//! This is the only file that spells out a processor's names.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The operating system and processor that packages are chosen for. It is written `linux-x86_64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Platform {
    pub os: Os,
    pub arch: Arch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Os {
    Linux,
    Windows,
}

/// A processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    #[default]
    X86_64,
    Aarch64,
}

impl Platform {
    /// The platform that this program was built for.
    pub const HOST: Self = Self {
        os: if cfg!(windows) {
            Os::Windows
        } else {
            Os::Linux
        },
        arch: if cfg!(target_arch = "aarch64") {
            Arch::Aarch64
        } else {
            Arch::X86_64
        },
    };

    pub const LINUX: Self = Self {
        os: Os::Linux,
        arch: Arch::X86_64,
    };

    /// The platforms for which vendors publish GPU wheels.
    pub const WITH_GPU_WHEELS: [Self; 3] = [
        Self::LINUX,
        Self {
            os: Os::Linux,
            arch: Arch::Aarch64,
        },
        Self {
            os: Os::Windows,
            arch: Arch::X86_64,
        },
    ];

    /// Returns its `sys_platform`, `platform_system`, `os_name` and `platform_machine`, as Python's
    /// environment markers have them.
    pub fn marker_values(self) -> [&'static str; 4] {
        match (self.os, self.arch) {
            (Os::Linux, arch) => ["linux", "Linux", "posix", arch.name()],
            (Os::Windows, Arch::X86_64) => ["win32", "Windows", "nt", "AMD64"],
            (Os::Windows, Arch::Aarch64) => ["win32", "Windows", "nt", "ARM64"],
        }
    }

    pub const fn is_windows(self) -> bool {
        matches!(self.os, Os::Windows)
    }

    /// Returns the file name by which programs ask for the machine's driver.
    pub const fn driver_library(self) -> &'static str {
        if self.is_windows() {
            "nvcuda.dll"
        } else {
            "libcuda.so.1"
        }
    }

    /// Returns the file name by which programs ask for cuDNN, one of its sub-libraries or cuBLAS.
    pub fn library_file(self, key: &str, major: u32) -> String {
        if self.is_windows() {
            format!("{key}64_{major}.dll")
        } else {
            format!("lib{key}.so.{major}")
        }
    }

    /// Returns the folder of a conda channel that holds this platform's packages.
    pub fn conda_subdir(self) -> &'static str {
        match (self.os, self.arch) {
            (Os::Linux, Arch::X86_64) => "linux-64",
            (Os::Linux, Arch::Aarch64) => "linux-aarch64",
            (Os::Windows, Arch::X86_64) => "win-64",
            (Os::Windows, Arch::Aarch64) => "win-arm64",
        }
    }

    /// Whether a wheel with this platform tag, such as `manylinux_2_28_x86_64`, is for this
    /// platform.
    pub fn accepts_wheel_tag(self, tag: &str) -> bool {
        match (self.os, self.arch) {
            _ if tag == "any" => true,
            (Os::Windows, arch) => tag.strip_prefix("win_") == Some(arch.docker_name()),
            (Os::Linux, arch) => {
                tag.contains("linux") && !tag.starts_with("musl") && tag.ends_with(arch.name())
            }
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let os = if self.is_windows() {
            "windows"
        } else {
            "linux"
        };
        write!(formatter, "{os}-{}", self.arch.name())
    }
}

impl FromStr for Platform {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (os, arch) = match text.split_once('-') {
            Some(("linux", arch)) => (Os::Linux, arch),
            Some(("windows", arch)) => (Os::Windows, arch),
            _ => return Err("write linux-x86_64, linux-aarch64 or windows-x86_64"),
        };
        Ok(Self {
            os,
            arch: arch.parse()?,
        })
    }
}

impl TryFrom<String> for Platform {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Platform> for String {
    fn from(platform: Platform) -> Self {
        platform.to_string()
    }
}

impl FromStr for Arch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_lowercase().replace('-', "_");
        [Self::X86_64, Self::Aarch64]
            .into_iter()
            .find(|arch| name == arch.name() || name == arch.docker_name())
            .ok_or("write x86_64 or aarch64")
    }
}

impl Arch {
    pub fn is_x86_64(&self) -> bool {
        *self == Self::X86_64
    }

    /// Joins a stored `platform` with this processor into the name of a system, such as `linux` or
    /// `linux-aarch64`. Results of different systems never stand for each other.
    pub fn system(self, platform: &str) -> &str {
        match (self, platform) {
            (Self::Aarch64, "linux") => "linux-aarch64",
            (Self::Aarch64, "windows") => "windows-aarch64",
            _ => platform,
        }
    }

    /// Returns its name in target triples and wheel tags.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// Returns its name in container images and Kubernetes labels.
    pub const fn docker_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    /// Returns the path of glibc's loader.
    pub const fn glibc_loader(self) -> &'static str {
        match self {
            Self::X86_64 => "/lib64/ld-linux-x86-64.so.2",
            Self::Aarch64 => "/lib/ld-linux-aarch64.so.1",
        }
    }

    /// Returns what Debian calls it.
    pub const fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    /// Returns the folder under a CUDA toolkit's `targets/`.
    pub const fn cuda_target(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-linux",
            Self::Aarch64 => "sbsa-linux",
        }
    }
}
