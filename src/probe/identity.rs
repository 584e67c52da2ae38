//! Turns the paths that a check mapped into identified files.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::digest;
use crate::host::loader_trace;
use crate::model::{LibraryName, MappedFile};

pub struct Identities<'a> {
    sealed: &'a BTreeMap<PathBuf, String>,
    hashed: HashMap<(PathBuf, Option<SystemTime>), Option<String>>,
}

impl<'a> Identities<'a> {
    pub fn new(sealed: &'a BTreeMap<PathBuf, String>) -> Self {
        Self { sealed, hashed: HashMap::new() }
    }

    /// The CUDA libraries in the loader's traces.
    pub fn mapped(&mut self, traces: &Path) -> Vec<MappedFile> {
        let mut files: Vec<MappedFile> = Vec::new();
        for opened in loader_trace::mapped_paths(traces) {
            let real = fs::canonicalize(&opened).unwrap_or_else(|_| opened.clone().into());
            let path = real.to_string_lossy().into_owned();
            let Some(name) = LibraryName::of(&path).or_else(|| LibraryName::of(&opened)) else { continue };
            if files.iter().all(|file| file.path != path) {
                files.push(MappedFile {
                    path,
                    release: name.release().cloned(),
                    key: name.key,
                    sha256: self.digest(real),
                });
            }
        }
        files
    }

    fn digest(&mut self, path: PathBuf) -> Option<String> {
        let modified = fs::metadata(&path).and_then(|metadata| metadata.modified()).ok();
        match self.sealed.get(&path) {
            Some(sha256) if modified == Some(digest::seal_time()) => Some(sha256.clone()),
            _ => self
                .hashed
                .entry((path, modified))
                .or_insert_with_key(|(path, _)| digest::of_file(path).ok())
                .clone(),
        }
    }
}
