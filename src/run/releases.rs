//! Parses a matrix whose values, such as `torch last 4`, may follow new releases. The releases come
//! from the lock, or else from the catalog. Only a command that resolves cells asks the index.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::cache::open_cache;
use crate::matrix::{Matrix, MatrixError, Releases};
use crate::model::{Error, Observer, Version};
use crate::packages::{Fetcher, Lock, LockMode};
use crate::probe;
use crate::wheels::CatalogFile;

/// The releases of each project that a matrix's values were chosen from.
pub type UsedReleases = BTreeMap<String, Vec<Version>>;

/// Why a matrix has no cells to offer.
pub enum ReadError {
    Matrix(MatrixError),
    Releases(Error),
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Releases(error)
    }
}

/// Parses the matrix of `file`, which messages call `name`. With [`LockMode::Frozen`] it uses no
/// network.
pub async fn parse_matrix(
    name: &str,
    bytes: &[u8],
    file: Option<&Path>,
    mode: LockMode,
    observer: &Observer,
) -> Result<(Matrix, UsedReleases), ReadError> {
    let builtins = probe::builtins();
    let parse = |releases: &Releases| Matrix::parse_with(name, bytes, &builtins, releases);
    let mut releases = Releases::default();
    let mut matrix = parse(&releases);

    // Most matrices name only plain values, and need neither the lock nor the user's catalog.
    if !releases.take_answers().is_empty() {
        let lock = Lock::beside(file, mode)?;
        releases.given = lock.releases();
        releases.catalog = CatalogFile::open(None)?.catalog;
        matrix = parse(&releases);
        if mode != LockMode::Frozen {
            let fetcher = Fetcher::new(open_cache()?, lock, false, Arc::clone(observer));
            // An error in one value hides the values after it, so this goes on until none is new.
            let mut asked = Vec::new();
            loop {
                let mut wanted = releases.take_answers();
                wanted.retain(|project, known| {
                    (mode == LockMode::Update || known.is_none()) && !asked.contains(project)
                });
                for project in wanted.keys() {
                    let listed = Box::pin(fetcher.releases(project)).await?;
                    releases.given.insert(project.clone(), listed);
                }
                matrix = parse(&releases);
                if wanted.is_empty() {
                    break;
                }
                asked.extend(wanted.into_keys());
            }
        }
    }
    let answers = releases.take_answers().into_iter();
    let used = answers.filter_map(|(project, known)| Some((project, known?)));
    Ok((matrix.map_err(ReadError::Matrix)?, used.collect()))
}
