//! The parts of `pylock.toml` (PEP 751) that knowngood reads from uv's output.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::mirrors;
use super::package::{Package, PackageSource};
use super::wheel_request::{WheelIndex, WheelRequest};
use crate::model::Error;
use crate::util::text;

#[derive(Deserialize)]
pub struct PyLock {
    /// This is required, so that empty output does not pass for a lock without packages.
    #[serde(rename = "lock-version")]
    _version: String,
    #[serde(default)]
    pub packages: Vec<PyLockPackage>,
}

/// One resolved project.
#[derive(Deserialize)]
pub struct PyLockPackage {
    pub name: String,
    version: Option<String>,
    #[serde(default)]
    pub wheels: Vec<PyLockFile>,
    sdist: Option<PyLockFile>,
    /// The file that a requirement names in place of a version.
    archive: Option<PyLockFile>,
}

/// A wheel or a source archive.
#[derive(Deserialize)]
pub struct PyLockFile {
    pub url: Option<String>,
    /// uv gives a path in place of a URL for an index on disk.
    pub path: Option<String>,
    size: Option<u64>,
    #[serde(rename = "upload-time")]
    pub upload_time: Option<toml::value::Datetime>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl PyLockPackage {
    /// Returns the files that `request` may use: its wheels, and its source archive if that was
    /// asked for.
    pub fn files(&self, request: &WheelRequest) -> Vec<&PyLockFile> {
        let mut files: Vec<&PyLockFile> = self.wheels.iter().collect();
        if request.source_only.contains(&self.name) {
            files.extend(&self.sdist);
        }
        files
    }

    /// Chooses the file to download. A project that was given as a file of the user's has none.
    pub fn to_package(&self, request: &WheelRequest) -> Result<Option<Package>, Error> {
        let files = self.files(request);
        let allowed = files.iter().rfind(|file| {
            file.sha256()
                .is_some_and(|sha256| request.allows(&self.name, sha256))
        });
        // If no hash is allowed, the caller reports the one that this file has.
        let Some(file) = allowed.or(files.last()) else {
            let is_on_disk = |file: &PyLockFile| {
                file.path.is_some() || file.url.as_ref().is_some_and(|it| it.starts_with("file:"))
            };
            if self.archive.as_ref().is_some_and(is_on_disk) {
                return Ok(None);
            }
            return Err(Error::Untested(format!(
                "{} is required from a URL; list its wheel or its git URL under `packages`.",
                self.name
            )));
        };
        let (Some(sha256), Some(url)) = (file.sha256(), file.download_url(&request.index)) else {
            return Err(Error::Machine(format!(
                "The index gives no sha256 for {}, so it cannot be verified. uv 0.12.11 and later compute it; `knowngood fetch --update` locks the newest uv.",
                self.name
            )));
        };
        let file_name = percent_decode_str(text::file_name(url.path())).decode_utf8_lossy();
        Ok(Some(Package {
            source: PackageSource::Pypi,
            name: self.name.clone(),
            version: self.version.clone().unwrap_or_default(),
            file: file_name.into_owned(),
            sha256: sha256.to_lowercase(),
            size: file.size,
            url: Some(url),
        }))
    }
}

impl PyLockFile {
    pub fn sha256(&self) -> Option<&str> {
        self.hashes.get("sha256").map(String::as_str)
    }

    /// Returns its URL with the credentials of `index`, which uv leaves out.
    pub fn download_url(&self, index: &WheelIndex) -> Option<Url> {
        let url = Url::parse(self.url.as_ref()?).ok()?;
        let index_url = match index {
            WheelIndex::Url(index) => Url::parse(index).ok(),
            WheelIndex::Public | WheelIndex::Torch(_) => None,
        };
        Some(mirrors::with_credentials(&url, index_url))
    }
}
