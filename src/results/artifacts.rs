//! Keeps the files that a cell's commands asked to have kept. They lie in a folder that is named
//! after the result's log, and stay as long as that does.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::model::{Artifact, CellResult};
use crate::util::files;

/// Returns the path, inside an output folder, of the artifacts that belong to a log.
pub fn artifact_folder(log: &str) -> Option<PathBuf> {
    let name = log.strip_prefix("logs/")?.strip_suffix(".log")?;
    (CellResult::is_log_name(log) && Artifact::is_safe_path(name))
        .then(|| Path::new("artifacts").join(name))
}

/// Writes an artifact of the result that has this log.
pub fn write(output: &Path, log: &str, path: &str, content: &[u8]) -> io::Result<()> {
    let folder = artifact_folder(log).filter(|_| Artifact::is_safe_path(path));
    let folder = folder.ok_or_else(|| io::Error::other(format!("{path} names no artifact")))?;
    let file = output.join(folder).join(path);
    fs::create_dir_all(files::folder_of(&file))?;
    files::replace(&file, content)
}

/// Copies those of a result's artifacts that the output folder `from` has. `log` is the name of the
/// result's log in `to`.
pub fn copy(result: &CellResult, from: &Path, to: &Path, log: &str) -> io::Result<()> {
    let Some(source) = result.log.as_deref().and_then(artifact_folder) else {
        return Ok(());
    };
    for path in result.workloads.iter().flat_map(|check| &check.artifacts) {
        let file = source.join(path);
        // Results may come from anywhere, and a link could lead to any file of this machine.
        let has_link = file
            .ancestors()
            .any(|part| part.file_name().is_some() && from.join(part).is_symlink());
        if Artifact::is_safe_path(path) && !has_link && from.join(&file).is_file() {
            write(to, log, path, &fs::read(from.join(file))?)?;
        }
    }
    Ok(())
}

/// Removes a log and its artifacts. What stays behind does no harm.
pub fn remove_with_log(output: &Path, log: &str) {
    let _ = fs::remove_file(output.join(log));
    if let Some(folder) = artifact_folder(log)
        && !output.join("artifacts").is_symlink()
    {
        let _ = fs::remove_dir_all(output.join(folder));
    }
}
