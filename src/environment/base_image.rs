//! Builds the root file system of a base image: the minimal container image that tests run in
//! unless the user names another. It is made of the conda-forge packages that `images/base.yaml`
//! lists, each of which is unpacked in the cache as a layer.

use std::sync::Arc;
use std::{fs, io};

use tar::{Builder, EntryType, Header};

use super::index::PackageIndex;
use super::layers::fetch_set;
use super::request::PackageRequest;
use crate::model::{Error, Version};
use crate::packages::{Fetcher, Layer, Package, Tree, TreeEntry, WheelTarget, is_shared_library};
use crate::util::digest;

/// Part of the image's tag. Raise it when this file changes the image, so that engines import it
/// again.
const LAYOUT_REVISION: &str = "2";

/// conda-forge keeps the C library in a folder such as `x86_64-conda-linux-gnu/sysroot/`.
const SYSROOT_SUFFIX: &str = "-conda-linux-gnu/sysroot/";

/// The image's symbolic links, each with its target.
const LINKS: [(&str, &str); 6] = [
    ("bin", "usr/bin"),
    ("sbin", "usr/sbin"),
    ("lib", "usr/lib64"),
    ("lib64", "usr/lib64"),
    ("usr/lib", "lib64"),
    ("usr/bin/sh", "bash"),
];

/// The files of `/etc`, with their content. NVIDIA's container toolkit needs `ld.so.conf`, because
/// it adds to `ld.so.conf.d` and runs `ldconfig`.
const CONFIG_FILES: [(&str, &str); 4] = [
    (
        "etc/passwd",
        "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/home/cell:/bin/sh\n",
    ),
    ("etc/group", "root:x:0:\nnobody:x:65534:\n"),
    ("etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n"),
    ("etc/ld.so.conf.d/system.conf", "/usr/lib64\n"),
];

/// The files of a base image.
#[derive(Clone)]
pub struct RootFs {
    /// The digests of its packages, joined.
    package_digests: String,
    layers: Vec<Arc<Layer>>,
}

impl RootFs {
    /// The image's name, without its tag.
    pub const REPOSITORY: &str = "knowngood-base";

    /// Resolves and fetches the base image with this glibc.
    pub async fn fetch(fetcher: &Fetcher, glibc: &Version) -> Result<Self, Error> {
        let set = fetcher
            .find(&PackageRequest::BaseImage(glibc.clone()))
            .await?
            .into();
        let layers = fetch_set(fetcher, &set, &WheelTarget::any(fetcher.platform).python).await?;
        Self::from_layers(layers).ok_or_else(|| {
            Error::Input(format!(
                "The lock has no packages for glibc-{glibc}; delete that entry."
            ))
        })
    }

    /// Returns `None` if there are no layers.
    pub(super) fn from_layers(layers: Vec<Arc<Layer>>) -> Option<Self> {
        if layers.is_empty() {
            return None;
        }
        let package_digests = layers.iter().map(|layer| layer.digest.as_str()).collect();
        Some(Self {
            package_digests,
            layers,
        })
    }

    /// Describes an image that another machine has. It has a tag, but no files.
    pub fn unfetched(packages: &[Package]) -> Self {
        Self {
            package_digests: packages
                .iter()
                .map(|package| package.sha256.as_str())
                .collect(),
            layers: Vec::new(),
        }
    }

    /// Returns the image's tag, which changes whenever its content does.
    pub fn tag(&self, os: &str) -> String {
        let digest = digest::of_bytes(format!("{}{LAYOUT_REVISION}", self.package_digests));
        format!("{os}-{}", &digest[..12])
    }

    /// Returns the file system as a tar archive that a container engine can import.
    pub fn to_tar(&self) -> io::Result<Vec<u8>> {
        let tree = self.tree();
        let mut archive = Builder::new(Vec::new());
        for folder in tree.folders() {
            archive.append_data(&mut header(EntryType::Directory, 0), folder, io::empty())?;
        }
        for (path, entry) in &tree.entries {
            let content = match entry {
                TreeEntry::Link(target) => {
                    archive.append_link(&mut header(EntryType::Symlink, 0), path, target)?;
                    continue;
                }
                TreeEntry::File(source) => fs::read(source)?,
                TreeEntry::Generated(content) => content.clone(),
            };
            archive.append_data(
                &mut header(EntryType::Regular, content.len()),
                path,
                &content[..],
            )?;
        }
        archive.into_inner()
    }

    /// Returns its files.
    pub fn tree(&self) -> Tree {
        let mut tree = Tree::default();
        for (path, entry) in self.layers.iter().flat_map(|layer| layer.entries()) {
            if let Some(path) = path_in_image(path) {
                tree.insert(path, entry);
            }
        }
        for (path, target) in LINKS {
            tree.insert(path.into(), TreeEntry::Link(target.into()));
        }
        for (path, text) in CONFIG_FILES {
            tree.insert(path.into(), TreeEntry::Generated(text.into()));
        }
        tree
    }
}

fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Returns where a package's file goes in the image, or `None` if programs do not need it at run
/// time.
fn path_in_image(path: &str) -> Option<String> {
    let (folder, file) = path.rsplit_once('/')?;
    let in_sysroot = folder.split_once(SYSROOT_SUFFIX).map(|(_, inside)| inside);
    let destination = match in_sysroot {
        Some("lib64") if is_shared_library(file) || file.starts_with("ld-") => "usr/lib64",
        Some("usr/bin") if ["ldd", "getconf", "locale"].contains(&file) => "usr/bin",
        Some("sbin") if file == "ldconfig" => "usr/sbin",
        Some(folder) if folder.starts_with("usr/lib64/locale/C.utf8") => folder,
        None if folder == "bin" => "usr/bin",
        None if folder == "lib" && is_shared_library(file) => "usr/lib64",
        _ => return None,
    };
    Some(format!("{destination}/{file}"))
}
