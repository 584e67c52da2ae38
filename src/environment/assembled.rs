//! The result of assembling a cell (one combination of versions under test) from its layers, which
//! are unpacked packages in the cache. It holds the cell's tree of files, and what the checks that
//! run in the cell need to know about them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::library_folder::LibraryFolder;
use crate::model::{ExpectedLibraries, Library, LockedPackage, Version};
use crate::packages::{Tree, TreeEntry};
use crate::util::{digest, files};

/// The folder for wrong libraries that are planted on purpose to imitate a system-wide CUDA. A
/// container shows it as `/usr/local/cuda/lib64`.
pub const SYSTEM_STRAY_FOLDER: &str = "system";

/// A cell's files before they are written to disk. Paths are relative to the cell's root.
#[derive(Default, Serialize, Deserialize)]
pub struct Environment {
    #[serde(skip)]
    pub(super) tree: Tree,
    /// The folders to put on the loader's search path, in order.
    pub library_path: Vec<String>,
    /// The folders to put before those for knowngood's own checks, and for no other program.
    pub native_library_path: Vec<String>,
    /// The folders to put on `PATH`, in order.
    pub program_path: Vec<String>,
    /// Environment variables whose value is one file or folder, such as `CUDA_HOME`.
    pub path_variables: Vec<(String, String)>,
    /// Every package that the files came from.
    pub packages: Vec<LockedPackage>,
    /// Whether [`SYSTEM_STRAY_FOLDER`] exists.
    pub has_system_stray: bool,
    /// The file name of each library that a check should try to load.
    pub libraries: BTreeMap<Library, String>,
    /// The sub-libraries that its cuDNN has, such as `ops`.
    pub cudnn_parts: Vec<String>,
    /// The name of each of the user's own wheels, with the modules to import from it.
    pub own_wheels: Vec<(String, Vec<String>)>,
    /// The library files that the cell asked for, to compare with those that get loaded.
    pub expected: ExpectedLibraries,
    /// The SHA-256 of each CUDA library in the tree, by path, so that the checks need not hash it.
    pub known_digests: BTreeMap<String, String>,
    pub driver: Option<DriverLayer>,
    pub layer_digests: BTreeSet<String>,
    /// A digest of its Python sources, if it has any. Cells with the same one can share bytecode.
    pub python_digest: Option<String>,
}

/// A user-mode driver that the cell brings along.
#[derive(Serialize, Deserialize)]
pub struct DriverLayer {
    pub version: Version,
    /// The kernel driver branches that it says it runs on.
    pub runs_on: Option<Vec<u32>>,
}

impl Environment {
    /// Returns an environment of one empty file, and that file's path. Reading the file from inside
    /// a cell shows that the machine can give cells their files.
    pub fn with_marker() -> (Self, PathBuf) {
        let mut environment = Self::default();
        environment
            .tree
            .insert("marker".into(), TreeEntry::Generated(Vec::new()));
        (environment, "marker".into())
    }

    /// Writes the files into the folder `root`, as hard links into the cache.
    pub fn write(&self, root: &Path) -> io::Result<()> {
        files::create_folder(root, 0o755)?;
        self.tree.write(root)
    }

    /// Sets [`Self::python_digest`], once the tree is complete.
    pub(super) fn identify_python_sources(&mut self) {
        let mut listing = String::new();
        for (path, entry) in &self.tree.entries {
            // The path of a layer's file has that layer's digest.
            if path.ends_with(".py") {
                listing += &format!("{path} {entry:?}\n");
            }
        }
        self.python_digest = (!listing.is_empty()).then(|| digest::of_bytes(listing));
    }

    /// Puts `libraries` into the folder at `path`.
    pub(super) fn add_libraries(&mut self, path: &str, libraries: &LibraryFolder) {
        libraries.add_to(&mut self.tree, path);
        for (name, file) in libraries.real_files() {
            self.known_digests
                .insert(format!("{path}/{name}"), file.sha256.clone());
        }
    }
}
