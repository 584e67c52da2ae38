//! The requests that are put to the package indexes, such as "the newest cuDNN 9.1 for CUDA 12".
//! Each has a key, under which the lock file stores its answer for later runs.

use url::Url;

use crate::model::{Component, Platform, Version};
use crate::packages::{LockKey, Preference, WheelIndex, WheelRequest, WheelTarget};
use crate::util::digest;

/// The first numbers of a version, such as 12.4. `None` means the newest release.
pub type Series = Option<Version>;

/// One question for the indexes. Its answer is one entry of the lock.
pub enum PackageRequest {
    /// The runtime, cuBLAS and NVRTC of a CUDA release.
    Cuda(Series),
    /// Further libraries of a CUDA release, named as extras of the `cuda-toolkit` wheel.
    ToolkitExtras {
        cuda: Version,
        extras: Vec<String>,
    },
    /// A library on top of CUDA, such as cuDNN or NCCL. `cuda` is the [`cuda_family`] that it must
    /// be built for, or `None` for any.
    Component {
        component: Component,
        series: Series,
        cuda: Option<Version>,
    },
    /// A component's newest wheel for a CUDA major.
    NewestWheel {
        component: Component,
        cuda_major: u32,
    },
    /// The user-mode driver.
    Driver(Series),
    Python(Series),
    /// The newest release that satisfies a requirement. The answer has a version and no packages.
    NewestRelease {
        requirement: String,
        target: WheelTarget,
    },
    /// Wheels with their dependencies. `descriptions` stand for the requirements in the lock's key,
    /// since the requirements themselves may hold local paths.
    Wheels {
        request: Box<WheelRequest>,
        descriptions: Vec<String>,
        target: WheelTarget,
    },
    /// The packages of the base image with this glibc.
    BaseImage(Version),
    /// Programs from conda-forge that run on this glibc.
    Tools {
        specs: Vec<String>,
        glibc: Version,
    },
}

impl PackageRequest {
    pub fn lock_key(&self, platform: Platform) -> LockKey {
        let request = match self {
            Self::Cuda(series) => series_key("cuda", series),
            Self::ToolkitExtras { cuda, extras } => format!("{} of cuda {cuda}", extras.join(" ")),
            Self::Component {
                component,
                series,
                cuda,
            } => match cuda {
                Some(cuda) => format!("{} for cuda {cuda}", series_key(&component.key, series)),
                None => series_key(&component.key, series),
            },
            Self::NewestWheel {
                component,
                cuda_major,
            } => format!("{} for cuda {cuda_major}", component.key),
            Self::Driver(series) => series_key("driver", series),
            Self::Python(series) => series_key("python", series),
            Self::NewestRelease {
                requirement,
                target,
            } => format!("the newest {requirement} for python {}", target.python),
            Self::Wheels {
                request,
                descriptions,
                target,
            } => {
                let mut key = format!("{} for python {}", descriptions.join(" "), target.python);
                if !platform.is_windows() {
                    key += &format!(" on glibc {}", target.glibc);
                }
                key += match request.preference {
                    Preference::Newest => "",
                    Preference::OldestOf(_) => " at their oldest",
                    Preference::AsReleased(_) => " as released",
                };
                key + &index_suffix(&request.index)
            }
            Self::BaseImage(glibc) => format!("os glibc-{glibc}"),
            Self::Tools { specs, glibc } => format!("tools {} on glibc {glibc}", specs.join(", ")),
        };
        LockKey::new(platform, &request)
    }
}

/// Shortens a CUDA version to what libraries such as cuDNN are built for: 12 for 12.4, but 10.2 for
/// 10.2.89, since minor releases are compatible only from CUDA 11 on.
pub fn cuda_family(cuda: &Version) -> Version {
    cuda.truncated(if cuda.major() >= 11 { 1 } else { 2 })
}

fn series_key(name: &str, series: &Series) -> String {
    match series {
        Some(series) => format!("{name} {series}"),
        None => format!("{name} latest"),
    }
}

/// Names an index without its URL, which the lock must not hold.
fn index_suffix(index: &WheelIndex) -> String {
    match index {
        WheelIndex::Public => String::new(),
        WheelIndex::Torch(build) => format!(" from PyTorch's index of {build}"),
        WheelIndex::Url(url) => {
            let place = Url::parse(url)
                .map(|url| format!("{}{}", url.host_str().unwrap_or_default(), url.path()))
                .unwrap_or_default();
            format!(" from the index #{}", &digest::of_bytes(place)[..8])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PackageRequest::*;
    use super::*;
    use crate::model::{Arch, Component, Os, v};

    const LINUX: Platform = Platform {
        os: Os::Linux,
        arch: Arch::X86_64,
    };

    fn wheels(index: WheelIndex) -> PackageRequest {
        Wheels {
            request: Box::new(WheelRequest {
                index,
                ..WheelRequest::default()
            }),
            descriptions: vec!["torch==2.9.*".into(), "numpy".into()],
            target: WheelTarget::any(LINUX),
        }
    }

    /// Users' locks hold these keys, so a failure here means that their locks would stop working.
    #[test]
    fn lock_keys_never_change() {
        let cudnn = Component::CUDNN;
        let nccl = Component::from_key("nccl").unwrap();
        let requests = [
            Cuda(None),
            Cuda(Some(v("12.4"))),
            ToolkitExtras {
                cuda: v("12.4.1"),
                extras: vec!["cufft".into(), "curand".into()],
            },
            PackageRequest::Component {
                component: cudnn,
                series: None,
                cuda: None,
            },
            PackageRequest::Component {
                component: cudnn,
                series: Some(v("9.1")),
                cuda: Some(v("12")),
            },
            NewestWheel {
                component: nccl,
                cuda_major: 12,
            },
            Driver(Some(v("575"))),
            Python(Some(v("3.10"))),
            NewestRelease {
                requirement: "jax[cuda12]".into(),
                target: WheelTarget::any(LINUX),
            },
            wheels(WheelIndex::Public),
            wheels(WheelIndex::Torch("cu126".into())),
            wheels(WheelIndex::Url("https://me:secret@m.test/simple".into())),
            BaseImage(v("2.28")),
            Tools {
                specs: vec!["cmake".into(), "gxx 12.*".into()],
                glibc: v("2.28"),
            },
        ];
        assert_eq!(
            requests.map(|request| request.lock_key(LINUX).to_string()),
            [
                "cuda latest",
                "cuda 12.4",
                "cufft curand of cuda 12.4.1",
                "cudnn latest",
                "cudnn 9.1 for cuda 12",
                "nccl for cuda 12",
                "driver 575",
                "python 3.10",
                "the newest jax[cuda12] for python 3.12",
                "torch==2.9.* numpy for python 3.12 on glibc 2.39",
                "torch==2.9.* numpy for python 3.12 on glibc 2.39 from PyTorch's index of cu126",
                "torch==2.9.* numpy for python 3.12 on glibc 2.39 from the index #8df1e34e",
                "os glibc-2.28",
                "tools cmake, gxx 12.* on glibc 2.28",
            ]
        );
    }

    #[test]
    fn other_platforms_have_keys_of_their_own() {
        let windows = Platform {
            os: Os::Windows,
            ..LINUX
        };
        let arm = Platform {
            arch: Arch::Aarch64,
            ..LINUX
        };
        assert_eq!(
            wheels(WheelIndex::Public).lock_key(windows).to_string(),
            "windows: torch==2.9.* numpy for python 3.12"
        );
        assert_eq!(Cuda(None).lock_key(arm).to_string(), "aarch64: cuda latest");
    }
}
