//! Checks file permissions and disk space inside a cell (the environment under test), so that a
//! problem with either is not blamed on the CUDA libraries.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::util::os;

/// How many entries of the working folder are searched for the file that an error message names.
const MAX_ENTRIES: usize = 20_000;

/// Opens each of `readable`, and writes a file in each of the `writable` folders.
pub fn check_access(readable: &[PathBuf], writable: &[PathBuf]) -> io::Result<()> {
    // An image whose file system hangs must hang here, and not in a check of the stack.
    let _ = fs::metadata("/etc");
    for path in readable {
        let opened = if path.is_dir() {
            fs::read_dir(path).map(drop)
        } else {
            fs::File::open(path).map(drop)
        };
        opened.map_err(|error| access_error("read", path, &error))?;
    }
    for folder in writable {
        tempfile::NamedTempFile::new_in(folder)
            .and_then(|mut file| file.write_all(b"canary"))
            .map_err(|error| access_error("write to", folder, &error))?;
    }
    Ok(())
}

fn access_error(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot {verb} {}: {error}", path.display()))
}

/// Returns a message if nothing more can be written to `folder`. A full disk silently truncates the
/// `LD_DEBUG` trace of loaded libraries, and makes programs fail without saying why.
pub fn disk_full_message(folder: &Path) -> Option<String> {
    let error = fs::write(folder.join("room"), [0; 4096]).err()?;
    Some(format!("its evidence may be cut short ({error})"))
}

/// Returns a message if a failed command's `output` says "Permission denied" about a file in the
/// working folder, and the cell's user really may not read that file.
pub fn unreadable_input_message(output: &str) -> Option<String> {
    let denials: Vec<&str> = output
        .lines()
        .filter(|line| line.contains("Permission denied"))
        .collect();
    if denials.is_empty() {
        return None;
    }

    let entries = walkdir::WalkDir::new(".").min_depth(1).into_iter();
    let unreadable = entries.take(MAX_ENTRIES).flatten().find(|entry| {
        let name = entry.file_name().to_string_lossy();
        denials.iter().any(|line| line.contains(&*name)) && !os::may_read(entry.path())
    })?;
    Some(format!(
        "the cell's user, {}, may not read {}; `chmod -R a+rX` it",
        os::user_id(),
        unreadable.path().display()
    ))
}
