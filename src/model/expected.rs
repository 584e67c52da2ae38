//! Lists the library files that were put into a cell, the environment under test. The `judge`
//! module compares their digests with those of the files that were really loaded.
//!
//! A cell "asks for" the files of the versions that it tests. It may also be given strays, which
//! are wrong copies that imitate a messy machine.

use serde::{Deserialize, Serialize};

use super::{Axis, LibraryName, Version};

/// Every CUDA library file that a cell was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExpectedLibraries {
    pub files: Vec<ExpectedFile>,
}

/// One library file that a cell was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExpectedFile {
    /// Which library it is; see [`super::LibraryName::key`].
    pub key: String,
    /// Where it belongs, relative to the cell's root.
    pub path: String,
    pub sha256: String,
    /// The release of the package that it came in. A user's own folder has none.
    pub release: Option<Version>,
    /// The key of the axis that brought it, which may be `stray`.
    pub axis: String,
}

impl ExpectedLibraries {
    /// Returns the files that the cell asked for as this library. A stray copy was not asked for.
    pub fn asked<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a ExpectedFile> {
        self.files
            .iter()
            .filter(move |file| file.key == key && file.axis != Axis::Stray.key())
    }

    /// Returns the file that the cell asked for and that has the content of `mapped`.
    pub fn asked_copy<'a>(&'a self, mapped: &'a MappedFile) -> Option<&'a ExpectedFile> {
        self.asked(&mapped.key)
            .find(|file| mapped.sha256.as_ref() == Some(&file.sha256))
    }

    /// Returns every file, asked for or stray, that has the content of `mapped`.
    pub fn copies<'a>(&'a self, mapped: &'a MappedFile) -> impl Iterator<Item = &'a ExpectedFile> {
        self.files
            .iter()
            .filter(|file| mapped.sha256.as_ref() == Some(&file.sha256))
    }

    /// Returns the release of a package that has a file with the content of `mapped`.
    pub fn packaged_release<'a>(&'a self, mapped: &'a MappedFile) -> Option<&'a Version> {
        self.copies(mapped).find_map(|file| file.release.as_ref())
    }
}

/// A CUDA library that a check's process mapped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MappedFile {
    /// Its path, with links resolved.
    pub path: String,
    /// Which library it is; see [`LibraryName::key`].
    pub key: String,
    /// Its digest, or `None` if it could no longer be read.
    pub sha256: Option<String>,
    /// The release that its name or its version resource gives.
    pub release: Option<Version>,
}

impl MappedFile {
    /// Whether it is cuDNN's main library or one of its sub-libraries.
    pub fn is_cudnn(&self) -> bool {
        LibraryName::is_cudnn(&self.key)
    }
}
