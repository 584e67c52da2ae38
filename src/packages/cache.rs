//! The download cache, which runs share. It holds layers: unpacked, read-only packages, each named
//! by the SHA-256 of what it came from.
//!
//! `layers/<sha256>/` holds `files/` and `manifest.json`. It appears through one rename, so it is
//! either complete or absent. Every run holds a shared lock on `use.lock`; pruning needs it
//! exclusively.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rayon::iter::{ParallelBridge, ParallelIterator};
use tempfile::TempDir;

use super::layer::{FileRecord, Layer, Manifest};
use super::staging::Staging;
use crate::model::Error;
use crate::util::{digest, os};

/// This file marks the folder as ours, and tells backup tools to skip it.
const TAG_FILE: &str = "CACHEDIR.TAG";
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# knowngood\n";
const MANIFEST_FILE: &str = "manifest.json";

/// An open cache folder.
pub struct Cache {
    root: PathBuf,
    /// This run's temporary folder inside the cache.
    pub staging: Staging,
    use_lock: File,
    /// The layers that this run has read or added.
    used: Mutex<HashSet<String>>,
}

/// Opens the cache that `KNOWNGOOD_CACHE` names, or else the one in the user's cache folder.
pub fn open_user_cache() -> Result<Arc<Cache>, Error> {
    let Some(root) = Cache::default_root() else {
        return Err(Error::Machine(
            "there is no home folder for the cache; set KNOWNGOOD_CACHE".into(),
        ));
    };
    tracing::debug!(folder = %root.display(), "opening the cache");
    let cache = Cache::open(&root).map_err(|error| {
        Error::Machine(format!(
            "cannot use the cache {}: {error}; set KNOWNGOOD_CACHE to a writable folder",
            root.display()
        ))
    })?;
    Ok(Arc::new(cache))
}

impl Cache {
    /// Returns `KNOWNGOOD_CACHE`, or else a folder in the user's cache directory.
    pub fn default_root() -> Option<PathBuf> {
        match std::env::var_os("KNOWNGOOD_CACHE") {
            Some(path) if !path.is_empty() => Some(path.into()),
            _ => Some(dirs::cache_dir()?.join("knowngood")),
        }
    }

    /// Opens the cache at `root`, creating it if needed.
    pub fn open(root: &Path) -> io::Result<Self> {
        for folder in ["layers", "locks", "staging"] {
            fs::create_dir_all(root.join(folder))?;
        }
        let root = dunce::canonicalize(root)?;
        if !root.join(TAG_FILE).exists() {
            fs::write(root.join(TAG_FILE), TAG)?;
        }
        // On NFS, a shared lock needs a file that is open for reading, and an exclusive lock one
        // that is open for writing.
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let use_lock = options.open(root.join("use.lock"))?;
        use_lock.lock_shared()?;
        let staging = Staging::claim(&root.join("staging"))?;
        tracing::debug!("using the cache at {}", root.display());
        Ok(Self {
            root,
            staging,
            use_lock,
            used: Mutex::default(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Creates a temporary folder on the layers' file system, so that it can hold hard links to
    /// them.
    pub fn scratch(&self) -> io::Result<TempDir> {
        os::temporary(0o700)
            .prefix("")
            .tempdir_in(self.staging.path())
    }

    pub fn has(&self, digest: &str) -> bool {
        self.folder(digest).join(MANIFEST_FILE).exists()
    }

    /// Returns the layer if it is there and undamaged, and records that it was used.
    pub fn get(&self, digest: &str) -> Option<Layer> {
        let layer = self.read(digest)?;
        // This is the quick check, which hashes only files whose modification time has changed.
        if let Some(file) = layer.damaged_file(false) {
            tracing::info!(
                "the cached {} is damaged: {file} has changed",
                layer.manifest.label
            );
            return None;
        }
        self.used.lock().insert(digest.to_owned());
        // This time only decides what is removed first, so a cache that cannot record it is still usable.
        let _ = os::set_modified(&self.folder(digest), SystemTime::now());
        Some(layer)
    }

    /// Locks this layer for fetching, and waits if another run has. Dropping the file unlocks it.
    pub fn claim(&self, digest: &str) -> io::Result<File> {
        let lock = File::create(self.root.join("locks").join(digest))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Adds a layer whose files `fill` writes. The caller must hold the [claim](Self::claim).
    pub fn add(
        &self,
        digest: &str,
        mut manifest: Manifest,
        fill: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<Layer> {
        let scratch = self.scratch()?;
        let draft = scratch.path().join("layer");
        fs::create_dir_all(draft.join("files"))?;
        fill(&draft.join("files"))?;
        seal(&draft.join("files"), &mut manifest)?;
        fs::write(draft.join(MANIFEST_FILE), serde_json::to_vec(&manifest)?)?;

        if self.folder(digest).exists() {
            fs::rename(self.folder(digest), scratch.path().join("damaged"))?;
        }
        fs::rename(draft, self.folder(digest))?;
        self.used.lock().insert(digest.to_owned());
        Ok(self.layer(digest, manifest))
    }

    /// Returns the layer, and has `fill` write its files first if the cache lacks it.
    pub fn get_or_add(
        &self,
        digest: &str,
        label: &str,
        fill: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<Layer> {
        let _claim = self.claim(digest)?;
        if let Some(layer) = self.get(digest) {
            return Ok(layer);
        }
        let manifest = Manifest {
            label: label.into(),
            ..Manifest::default()
        };
        self.add(digest, manifest, fill)
    }

    /// Returns every layer, sorted by label.
    pub fn layers(&self) -> Vec<Layer> {
        let mut layers: Vec<Layer> = self
            .digests()
            .iter()
            .filter_map(|digest| self.read(digest))
            .collect();
        layers.sort_by(|a, b| a.manifest.label.cmp(&b.manifest.label));
        layers
    }

    /// Whether this run has read or added the layer.
    pub fn has_used(&self, digest: &str) -> bool {
        self.used.lock().contains(digest)
    }

    /// Returns the bytes that a layer's files take.
    pub fn size_of(&self, digest: &str) -> u64 {
        self.read(digest).map_or(0, |layer| layer.size())
    }

    /// Returns the time since a run last used the layer.
    pub fn unused_for(&self, digest: &str) -> Duration {
        let last_used = fs::metadata(self.folder(digest)).and_then(|folder| folder.modified());
        last_used
            .ok()
            .and_then(|time| time.elapsed().ok())
            .unwrap_or_default()
    }

    pub fn remove(&self, digest: &str) -> io::Result<()> {
        // The rename removes the whole layer at once, even if the deletion is interrupted.
        fs::rename(self.folder(digest), self.scratch()?.path().join("removed"))
    }

    /// Removes the layers that no run has used for `age`, and returns their number and size.
    pub fn prune(&self, age: Duration) -> io::Result<(usize, u64)> {
        self.exclusively(|| {
            let mut count = 0;
            let mut bytes = 0;
            for digest in self.digests() {
                if self.unused_for(&digest) >= age {
                    bytes += self.size_of(&digest);
                    self.remove(&digest)?;
                    count += 1;
                }
            }
            Ok((count, bytes))
        })
    }

    /// Does `work` that removes layers, unless another run has the cache open.
    pub fn exclusively<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        // Windows does not turn one kind of lock into the other, so each is released first.
        // Wine reports a failure although it has unlocked.
        let _ = self.use_lock.unlock();
        let done = match self.use_lock.try_lock() {
            Ok(()) => work(),
            Err(_) => Err(io::Error::other(
                "another run is using it; try again when that has ended",
            )),
        };
        let _ = self.use_lock.unlock();
        self.use_lock.lock_shared()?;
        done
    }

    fn folder(&self, digest: &str) -> PathBuf {
        self.root.join("layers").join(digest)
    }

    fn layer(&self, digest: &str, manifest: Manifest) -> Layer {
        Layer {
            digest: digest.to_owned(),
            root: self.folder(digest).join("files"),
            manifest,
        }
    }

    fn read(&self, digest: &str) -> Option<Layer> {
        let json = fs::read(self.folder(digest).join(MANIFEST_FILE)).ok()?;
        Some(self.layer(digest, serde_json::from_slice(&json).ok()?))
    }

    /// Returns the digest of every layer.
    pub fn digests(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root.join("layers"))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| digest::is_sha256(name))
            .collect()
    }
}

/// Makes every file under `root` read-only, and records it in `manifest`. Each gets the same fixed
/// modification time, so that a later change shows without hashing.
fn seal(root: &Path, manifest: &mut Manifest) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).min_depth(1) {
        let entry = entry?;
        let path = entry.path();
        let Some(name) = path.strip_prefix(root).ok().and_then(Path::to_str) else {
            return Err(io::Error::other(format!(
                "the name {} is not UTF-8",
                path.display()
            )));
        };
        let name = name.replace(std::path::MAIN_SEPARATOR, "/");
        if entry.file_type().is_symlink() {
            manifest
                .links
                .insert(name, fs::read_link(path)?.to_string_lossy().into_owned());
        } else if entry.file_type().is_file() {
            os::seal(path, digest::cached_file_mtime())?;
            files.push((entry.metadata()?.len(), name, entry.into_path()));
        } else {
            os::set_mode(path, 0o755)?;
        }
    }

    // Starting with the largest keeps all threads busy to the end.
    files.sort_by_key(|(size, ..)| Reverse(*size));
    let records = files.into_iter().par_bridge().map(|(size, name, path)| {
        let sha256 = digest::of_file(&path)?;
        Ok((name, FileRecord { sha256, size }))
    });
    manifest.files = records.collect::<io::Result<_>>()?;
    Ok(())
}
