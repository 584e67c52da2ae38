//! The Linux versions of the functions that differ between systems.

use std::borrow::Cow;
use std::ffi::{CStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use nix::unistd::{AccessFlags, User, access, geteuid};
use tokio::signal::unix::{SignalKind, signal};

/// Does nothing. Only Windows opens a dialog when a program cannot start or crashes.
pub fn forbid_error_dialogs() {}

/// Returns `None`, since only the Windows build can run under Wine.
pub fn wine_version() -> Option<String> {
    None
}

/// Returns the version of the glibc that this process has loaded.
pub fn glibc_version() -> Option<String> {
    // SAFETY: glibc returns a pointer to a static, NUL-terminated string.
    let version = unsafe { CStr::from_ptr(nix::libc::gnu_get_libc_version()) };
    Some(version.to_string_lossy().into_owned())
}

/// Returns the folder that holds Windows, which Linux does not have.
pub fn windows_folder() -> Option<PathBuf> {
    None
}

/// Returns a stream for each way in which a user can ask this process to stop.
pub fn interrupts() -> Vec<BoxStream<'static, ()>> {
    let signals = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(signal)
        .into_iter()
        .flatten();
    signals
        .map(|mut signal| stream::poll_fn(move |context| signal.poll_recv(context)).boxed())
        .collect()
}

/// Keeps the terminal's Ctrl-C from reaching a child process.
pub fn shield_from_interrupts(command: &mut tokio::process::Command) {
    command.process_group(0);
}

/// Returns the variables that a process needs besides `PATH` and `HOME`.
pub fn essential_variables(_home: &Path, temporary: &Path) -> Vec<(&'static str, OsString)> {
    vec![("TMPDIR", temporary.into())]
}

/// Turns a program's output into text.
pub fn decode_output(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// Returns the exit code that a shell would report: 128 plus the signal for a killed process.
pub fn exit_code(status: std::process::ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}

/// Returns the id of this process's user.
pub fn user_id() -> u32 {
    geteuid().as_raw()
}

/// Makes `user` the owner of a file or folder.
pub fn give_to(path: &Path, user: u32) -> io::Result<()> {
    std::os::unix::fs::chown(path, Some(user), None)
}

/// Returns the name of this process's user.
pub fn user_name() -> Option<String> {
    Some(User::from_uid(geteuid()).ok()??.name)
}

/// Whether this process's user may write to a file or folder.
pub fn may_write(path: &Path) -> bool {
    access(path, AccessFlags::W_OK).is_ok()
}

/// Whether this process's user may read a file or folder.
pub fn may_read(path: &Path) -> bool {
    access(path, AccessFlags::R_OK).is_ok()
}

/// Sets a file's permissions. One that already has them is left alone, as it may be another user's.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    if fs::metadata(path)?.permissions().mode() & 0o7777 == mode {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Returns a builder of temporary files and folders with this mode, less the umask.
pub fn temporary(mode: u32) -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(mode));
    builder
}

/// Makes a file read-only for everyone, and sets its modification time.
pub fn seal(path: &Path, time: SystemTime) -> io::Result<()> {
    let is_program = fs::metadata(path)?.permissions().mode() & 0o111 != 0;
    set_mode(path, if is_program { 0o555 } else { 0o444 })?;
    set_modified(path, time)
}

/// Sets the modification time of a file or folder.
pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::open(path)?.set_modified(time)
}

/// Opens the file to lock in order to claim a folder. Here that is the folder itself.
pub fn lock_file_of(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Makes `path` another name of the file `target`, which exists and may be relative to `path`'s
/// folder.
pub fn alias(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

/// Makes `path` a symbolic link to the folder `target`.
pub fn link_folder(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}
