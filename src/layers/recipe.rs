//! The exact layers that a cell needs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::fetcher::Fetcher;
use super::lock::Pin;
use super::package::Package;
use crate::model::{Coordinates, StrayAction, Version};
use crate::rules::FrameworkBuild;

/// For a cell with packages that names no Python, and the newest that a framework is given unasked.
pub const DEFAULT_PYTHON: [u32; 2] = [3, 12];

#[derive(Clone, Default)]
pub struct Recipe {
    pub resolved: Coordinates,
    pub image: Option<Image>,
    pub build: Option<&'static FrameworkBuild>,
    pub(super) cuda: Supply,
    pub(super) cudnn: Supply,
    pub(super) driver: Supply,
    pub(super) stray: Option<(StrayAction, Supply)>,
    pub(super) python: Supply,
    pub(super) wheels: Supply,
}

/// The layers that one axis brings.
#[derive(Clone, Default)]
pub struct Supply {
    pub(super) version: Option<Version>,
    pub(super) packages: Vec<Package>,
    pub(super) own_files: Vec<PathBuf>,
}

#[derive(Clone)]
pub enum Image {
    Base(Supply),
    Named(String),
    Dockerfile(PathBuf),
}

impl From<Pin> for Supply {
    fn from(pin: Pin) -> Self {
        Self { version: pin.version, packages: pin.packages, own_files: Vec::new() }
    }
}

impl Recipe {
    pub(super) fn supplies(&self) -> impl Iterator<Item = &Supply> {
        let base = match &self.image {
            Some(Image::Base(supply)) => Some(supply),
            _ => None,
        };
        let stray = self.stray.as_ref().map(|(_, supply)| supply);
        base.into_iter()
            .chain([&self.driver, &self.cuda, &self.cudnn, &self.python, &self.wheels])
            .chain(stray)
    }

    /// The size of each package that is not yet in the cache, by digest.
    pub fn downloads(&self, fetcher: &Fetcher) -> BTreeMap<String, u64> {
        let missing = self
            .supplies()
            .flat_map(|supply| &supply.packages)
            .filter(|package| !fetcher.cache.has(&package.sha256));
        missing.map(|package| (package.sha256.clone(), package.size.unwrap_or(0))).collect()
    }

    pub fn files(&self) -> Vec<&str> {
        self.supplies().flat_map(|supply| &supply.packages).map(Package::file_name).collect()
    }

    /// `3.12`.
    pub(super) fn python_series(&self) -> Version {
        self.python.version.as_ref().map_or(Version::new(&DEFAULT_PYTHON), |version| version.truncated(2))
    }
}
