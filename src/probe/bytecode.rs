//! Lets a cell reuse the bytecode that earlier cells with the same Python packages compiled.
//! Compiling a framework's modules takes several times as long as importing them.
//!
//! Python checks bytecode only by its source's size and time, and all files of layers have one
//! time. So each set of sources has a folder of its own.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::spec::ProbeSpec;
use crate::util::os;

/// The folder in the JIT cache that holds the folder of each set of sources.
pub const BYTECODE_FOLDER: &str = "python";
/// How long a folder stays after its last use.
const LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);

/// Links the spec's folder to where Python looks for the bytecode of the cell's files. That of all
/// other files, such as the user's tests, still ends with the cell.
pub fn share(spec: &ProbeSpec) -> io::Result<()> {
    let (Some(folder), Some(prefix), Some(root)) = (
        &spec.bytecode,
        spec.variable("PYTHONPYCACHEPREFIX"),
        spec.variable("KNOWNGOOD_CELL"),
    ) else {
        return Ok(());
    };
    if cfg!(windows) {
        return Ok(());
    }
    if !folder.exists() {
        fs::create_dir_all(folder)?;
        remove_unused_beside(folder)?;
    }
    os::set_modified(folder, SystemTime::now())?;

    // Under the prefix, Python repeats each source's whole path.
    let link = PathBuf::from(prefix + &root);
    fs::create_dir_all(link.parent().unwrap_or(&link))?;
    os::alias(folder, &link)
}

fn remove_unused_beside(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder.parent().unwrap_or(folder))? {
        let entry = entry?;
        if entry
            .metadata()?
            .modified()?
            .elapsed()
            .is_ok_and(|age| age > LIFETIME)
        {
            // Another cell may be removing it too.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
