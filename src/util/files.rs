//! Writes files safely, and does other small jobs on files and folders.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::os;

/// How the name of a temporary file of [`replace`] starts.
const DRAFT_PREFIX: &str = ".knowngood-draft-";

/// Returns the folder that holds `path`, which is `.` for a bare file name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Returns the relative path from one existing folder to another, with `/` on every system.
pub fn path_between(from: &Path, to: &Path) -> io::Result<String> {
    let from = fs::canonicalize(from)?;
    let to = fs::canonicalize(to)?;
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let up = from.iter().skip(shared).map(|_| "..".into());
    let down = to.iter().skip(shared).map(|part| part.to_string_lossy());
    let parts: Vec<_> = up.chain(down).collect();
    Ok(parts.join("/"))
}

/// Writes a file atomically: readers see the old content or the new, even after a crash.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    replace_with(path, |file| file.write_all(content.as_ref()))
}

/// Like [`replace`], for content that is too large to hold in memory.
pub fn replace_with(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let draft = os::temporary(0o666)
        .prefix(DRAFT_PREFIX)
        .tempfile_in(folder_of(path))?;
    let mut file = BufWriter::with_capacity(1 << 16, draft.as_file());
    write(&mut file)?;
    file.into_inner()?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|error| error.error)
}

/// Removes the temporary files that a killed [`replace`] left. The caller must be the folder's only
/// writer.
pub fn remove_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(DRAFT_PREFIX)
        {
            // One that stays behind does no harm.
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Like [`replace`], for a file of the user's: it keeps its mode, and a link to it stays a link.
pub fn rewrite(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let permissions = fs::metadata(&path)?.permissions();
    if permissions.readonly() {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it is read-only",
        ));
    }
    replace(&path, content)?;
    fs::set_permissions(&path, permissions)
}

/// Writes a file quickly: unlike [`replace`], it is not atomic and does not wait for the disk. It
/// never writes through a link, and leaves a file alone that already has this content.
pub fn overwrite(path: &Path, content: &str) -> io::Result<()> {
    match create_new(path, content) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        outcome => return outcome,
    }
    let old = fs::symlink_metadata(path)?;
    let may_be_same = old.is_file() && old.len() == content.len() as u64;
    if may_be_same && fs::read(path).is_ok_and(|old| old == content.as_bytes()) {
        return Ok(());
    }
    // The file is removed and not truncated, because truncating would make ext4 flush it to disk.
    fs::remove_file(path)?;
    create_new(path, content)
}

fn create_new(path: &Path, content: &str) -> io::Result<()> {
    fs::File::create_new(path)?.write_all(content.as_bytes())
}

/// Creates a folder with exactly this mode, whatever the umask. A container that uses the folder
/// may run as another user.
pub fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path)?;
    os::set_mode(path, mode)
}

/// Creates a folder, or removes what is in it. A link in its place is not followed.
pub fn make_empty(folder: &Path) -> io::Result<()> {
    if !fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir()) {
        fs::create_dir_all(folder_of(folder))?;
        return fs::create_dir(folder);
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Returns the absolute path of a file or folder that a file in `folder` names.
pub fn locate(folder: &Path, written: &Path) -> PathBuf {
    let path = match (written.strip_prefix("~"), dirs::home_dir()) {
        (Ok(inside), Some(home)) => home.join(inside),
        _ => folder.join(written),
    };
    dunce::canonicalize(&path).unwrap_or(path)
}
