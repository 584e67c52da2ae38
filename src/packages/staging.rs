//! A run's temporary folder in the cache.
//!
//! The folder is locked while the run lives, so an unlocked one was left behind by a killed run.
//! On a shared disk, only the kernel that took a folder's lock may know of it. So the folder's name
//! tells its kernel, and one from any other kernel is judged by its age instead.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::TempDir;

use crate::util::{digest, os};

const PREFIX: &str = "run-";
/// The time without a change after which another kernel's folder counts as abandoned. A run changes
/// its folder with every cell.
const FOREIGN_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// How the names of this kernel's folders start. All containers of a machine have its boot id.
static OWN_PREFIX: LazyLock<String> = LazyLock::new(|| {
    let boot_id = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{PREFIX}{}-", &digest::of_bytes(boot_id)[..8])
});

/// This run's folder, which is removed when the value is dropped.
pub struct Staging {
    _lock: File,
    folder: TempDir,
}

impl Staging {
    /// Creates this run's folder in `parent`, and removes those of dead runs.
    pub fn claim(parent: &Path) -> io::Result<Self> {
        // This keeps other runs from seeing our folder before it is locked.
        let parent_lock = os::lock_file_of(parent)?;
        parent_lock.lock()?;
        let abandoned = abandoned_folders(parent)?;
        let folder = os::temporary(0o700)
            .prefix(&*OWN_PREFIX)
            .tempdir_in(parent)?;
        let lock = os::lock_file_of(folder.path())?;
        lock.lock()?;
        drop(parent_lock);

        for folder in abandoned {
            // The next run tries again if this fails.
            let _ = fs::remove_dir_all(folder);
        }
        Ok(Self {
            _lock: lock,
            folder,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Whether `folder` belonged to a run that used this cache and has ended. In doubt, it did not.
    pub fn is_of_dead_run(&self, folder: &Path) -> bool {
        folder.parent() == self.path().parent() && is_unlocked(folder)
    }
}

fn abandoned_folders(parent: &Path) -> io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(parent)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_old = || {
            let changed = entry.metadata().and_then(|folder| folder.modified());
            changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > FOREIGN_AGE))
        };
        let lock_tells = name.starts_with(&*OWN_PREFIX) || (name.starts_with(PREFIX) && is_old());
        if lock_tells && is_unlocked(&entry.path()) {
            folders.push(entry.path());
        }
    }
    Ok(folders)
}

fn is_unlocked(folder: &Path) -> bool {
    match os::lock_file_of(folder) {
        Ok(file) => file.try_lock_shared().is_ok(),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn another_nodes_folder_stays_although_its_lock_cannot_be_seen() {
        let parent = tempfile::tempdir().unwrap();
        let names = [
            &format!("{}dead", *OWN_PREFIX),
            "run-other-live",
            "run-other-old",
        ];
        let folders = names.map(|name| parent.path().join(name));
        for folder in &folders {
            fs::create_dir(folder).unwrap();
        }
        os::set_modified(&folders[2], SystemTime::now() - 2 * FOREIGN_AGE).unwrap();

        let _staging = Staging::claim(parent.path()).unwrap();
        assert_eq!(folders.map(|folder| folder.exists()), [false, true, false]);
    }
}
