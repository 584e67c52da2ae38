//! What every step needs that resolves a cell (one combination of versions under test) to packages:
//! the cell, the settings of the matrix file that defines it, and the package index.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::environment::index::PackageIndex;
use crate::environment::request::PackageRequest;
use crate::environment::spec::PackageSet;
use crate::matrix::Settings;
use crate::model::{Axis, Cell, Coordinates, Error, Origin, VersionRequest};
use crate::packages::{Package, PackageSource};
use crate::util::files;

/// The wheel that was built from each of the user's source trees, by the tree's id.
pub type BuiltWheels = BTreeMap<String, PathBuf>;

pub struct Context<'a, I> {
    pub index: &'a I,
    pub settings: &'a Settings,
    /// The matrix file.
    pub file: &'a Path,
    pub cell: &'a Cell,
    pub built: &'a BuiltWheels,
}

impl<I: PackageIndex> Context<'_, I> {
    /// Returns the folder that the matrix's paths are relative to.
    pub fn folder(&self) -> &Path {
        files::folder_of(self.file)
    }

    /// Asks the index for a set of packages.
    pub async fn find(&self, request: PackageRequest) -> Result<PackageSet, Error> {
        let mut set = PackageSet::from(self.index.find(&request).await?);
        if let PackageRequest::Wheels { request, .. } = request {
            set.index = request.index;
        }
        Ok(set)
    }

    /// Returns the package set for a folder, archive or URL that the matrix names.
    pub fn own_layer(&self, name: &str, origin: &Origin) -> Result<PackageSet, Error> {
        let mut set = PackageSet::default();
        match origin {
            Origin::Path(path) => {
                let full_path = self.folder().join(path);
                if !full_path.exists() {
                    return Err(self.no_such_path("path", name, path));
                }
                set.own_files.push(full_path);
            }
            Origin::Url { url, sha256 } => {
                let file = url.path().rsplit('/').find(|part| !part.is_empty());
                set.packages.push(Package {
                    source: PackageSource::Url,
                    name: name.to_owned(),
                    version: String::new(),
                    file: file.unwrap_or(name).to_owned(),
                    sha256: sha256.clone(),
                    size: None,
                    url: Some(url.clone()),
                });
            }
        }
        Ok(set)
    }

    /// Records in `resolved` what an axis such as `cuda` resolved to: its version, or the name that
    /// the user gave to their own files.
    pub fn record(&self, resolved: &mut Coordinates, axis: Axis, set: &PackageSet) {
        let value = match (&set.version, self.cell.request(axis)) {
            (Some(version), _) => version.to_string(),
            (None, VersionRequest::Custom(layer)) => layer.name.clone(),
            (None, _) => return,
        };
        resolved.insert(axis.to_string(), value);
    }

    /// Returns an error about the matrix file, which stops the run.
    pub fn input_error(&self, message: &str) -> Error {
        Error::Input(format!("{}: {message}", self.file.display()))
    }

    /// Returns an error about an entry of `packages`.
    pub fn invalid_package(&self, why: &str) -> Error {
        self.input_error(&format!("under `packages`, {why}."))
    }

    pub fn no_such_path(&self, key: &str, owner: &str, path: &Path) -> Error {
        self.input_error(&format!(
            "the `{key}` of `{owner}`, {}, does not exist; paths are relative to the matrix file.",
            path.display()
        ))
    }
}
