//! The Windows versions of the functions that differ between systems.
//! Those with no comment here are described in `unix.rs`.

pub mod debugger;
mod paths;

use std::borrow::Cow;
use std::ffi::{CStr, OsString, c_char};
use std::fs::{self, File};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::time::SystemTime;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::signal::windows::{ctrl_break, ctrl_c};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, FILE_WRITE_ATTRIBUTES};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SEM_NOOPENFILEERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::LibraryLoader::SetDllDirectoryW;
use windows_sys::Win32::System::Registry::{
    HKEY, HKEY_LOCAL_MACHINE, KEY_READ, RegCloseKey, RegEnumValueW, RegOpenKeyExW,
};
use windows_sys::Win32::System::SystemInformation::GetSystemWindowsDirectoryW;
use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;
use windows_sys::w;

use super::link::link_or_copy;
use paths::read_path;

/// The variables that Windows sets for every process, and that programs rely on.
const MACHINE_VARIABLES: [&str; 15] = [
    "SystemRoot",
    "SystemDrive",
    "windir",
    "ComSpec",
    "PATHEXT",
    "OS",
    "NUMBER_OF_PROCESSORS",
    "PROCESSOR_ARCHITECTURE",
    "PROCESSOR_IDENTIFIER",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
    "ProgramW6432",
    "CommonProgramFiles",
    "ALLUSERSPROFILE",
];

/// Makes a missing DLL or a crash end a program instead of opening a dialog. Children inherit this.
pub fn forbid_error_dialogs() {
    // SAFETY: takes flags.
    unsafe {
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX)
    };
}

/// Returns the version of Wine, if that is what runs this program.
pub fn wine_version() -> Option<String> {
    let ntdll = libloading::os::windows::Library::open_already_loaded("ntdll.dll").ok()?;
    // SAFETY: only Wine has this function, which takes nothing and returns a static string.
    unsafe {
        let version = ntdll
            .get::<unsafe extern "C" fn() -> *const c_char>("wine_get_version")
            .ok()?;
        Some(CStr::from_ptr(version()).to_string_lossy().into_owned())
    }
}

/// Makes this process look for DLLs in `folder` right after its own, and not in its working folder.
pub fn search_first(folder: &Path) {
    let name: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
    // SAFETY: the name ends in a zero.
    unsafe { SetDllDirectoryW(name.as_ptr()) };
}

pub fn glibc_version() -> Option<String> {
    None
}

/// Returns the folder that holds Windows.
pub fn windows_folder() -> Option<PathBuf> {
    // SAFETY: the buffer has the length that is passed with it.
    read_path(|buffer, length| unsafe { GetSystemWindowsDirectoryW(buffer, length) })
}

/// Returns the DLLs that Windows always takes from its own folder, in lower case.
pub fn known_dlls() -> Vec<String> {
    let place = w!(r"SYSTEM\CurrentControlSet\Control\Session Manager\KnownDLLs");
    let mut key = null_mut();
    // SAFETY: a constant string, and one handle to write.
    if unsafe { RegOpenKeyExW(HKEY_LOCAL_MACHINE, place, 0, KEY_READ, &mut key) } != 0 {
        return Vec::new();
    }
    let names = (0..)
        .map_while(|index| registry_text(key, index))
        .map(|name| name.to_lowercase())
        .collect();
    // SAFETY: the key is open, and not used again.
    unsafe { RegCloseKey(key) };
    names
}

/// Returns the text of a value of an open registry key, or `None` after the last one.
fn registry_text(key: HKEY, index: u32) -> Option<String> {
    let mut name = [0_u16; 512];
    let mut name_units = name.len() as u32;
    let mut data = [0_u16; 512];
    let mut data_bytes = size_of_val(&data) as u32;
    // SAFETY: the key is open, and each buffer has the length that is passed with it.
    let status = unsafe {
        RegEnumValueW(
            key,
            index,
            name.as_mut_ptr(),
            &mut name_units,
            null(),
            null_mut(),
            data.as_mut_ptr().cast(),
            &mut data_bytes,
        )
    };
    if status != 0 {
        return None;
    }
    let text = String::from_utf16_lossy(&data);
    Some(text.trim_end_matches('\0').to_owned())
}

pub fn interrupts() -> Vec<BoxStream<'static, ()>> {
    let mut streams = Vec::new();
    if let Ok(mut key) = ctrl_c() {
        streams.push(stream::poll_fn(move |context| key.poll_recv(context)).boxed());
    }
    if let Ok(mut key) = ctrl_break() {
        streams.push(stream::poll_fn(move |context| key.poll_recv(context)).boxed());
    }
    streams
}

pub fn shield_from_interrupts(command: &mut tokio::process::Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

pub fn essential_variables(home: &Path, temporary: &Path) -> Vec<(&'static str, OsString)> {
    let machine = MACHINE_VARIABLES
        .into_iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    let homes = ["USERPROFILE", "APPDATA", "LOCALAPPDATA"].map(|name| (name, home.into()));
    let temporaries = ["TEMP", "TMP"].map(|name| (name, temporary.into()));
    // Python would write to a pipe in the machine's code page, which lacks most letters.
    let others = [
        ("USERNAME", "cell".into()),
        ("PYTHONIOENCODING", "utf-8".into()),
    ];
    machine
        .chain(homes)
        .chain(temporaries)
        .chain(others)
        .collect()
}

/// Turns a program's output into text. A line that is not UTF-8 is read in the machine's code
/// page, which is what the C runtime writes.
pub fn decode_output(bytes: &[u8]) -> Cow<'_, str> {
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let text: String = lines.map(decode_line).collect();
    text.replace("\r\n", "\n").into()
}

fn decode_line(line: &[u8]) -> String {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn MultiByteToWideChar(
            page: u32,
            flags: u32,
            from: *const u8,
            bytes: i32,
            to: *mut u16,
            units: i32,
        ) -> i32;
    }
    const MACHINE_CODE_PAGE: u32 = 0;

    if let Ok(text) = str::from_utf8(line) {
        return text.to_owned();
    }
    let Ok(length) = i32::try_from(line.len()) else {
        return String::from_utf8_lossy(line).into_owned();
    };
    let mut units = vec![0; line.len()];
    // SAFETY: both buffers are `length` long.
    let written = unsafe {
        MultiByteToWideChar(
            MACHINE_CODE_PAGE,
            0,
            line.as_ptr(),
            length,
            units.as_mut_ptr(),
            length,
        )
    };
    String::from_utf16_lossy(&units[..written.unsigned_abs() as usize])
}

pub fn exit_code(status: std::process::ExitStatus) -> i32 {
    status.code().unwrap_or(1)
}

/// Returns 0. On Windows, tests run as the user who started knowngood, so the id has no use.
pub fn user_id() -> u32 {
    0
}

pub fn give_to(_: &Path, _user: u32) -> io::Result<()> {
    Ok(())
}

pub fn user_name() -> Option<String> {
    std::env::var("USERNAME").ok()
}

pub fn may_write(_: &Path) -> bool {
    true
}

pub fn may_read(_: &Path) -> bool {
    true
}

pub fn set_mode(_: &Path, _mode: u32) -> io::Result<()> {
    Ok(())
}

pub fn temporary(_mode: u32) -> tempfile::Builder<'static, 'static> {
    tempfile::Builder::new()
}

/// Sets a file's modification time, so that a later write can be detected. Unlike on Linux, the
/// file stays writable, since older systems cannot delete a link to a read-only one.
pub fn seal(path: &Path, time: SystemTime) -> io::Result<()> {
    let mut permissions = fs::metadata(path)?.permissions();
    if permissions.readonly() {
        #[allow(clippy::permissions_set_readonly_false)] // The lint is about Unix.
        permissions.set_readonly(false);
        fs::set_permissions(path, permissions)?;
    }
    set_modified(path, time)
}

pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    let mut options = File::options();
    options
        .access_mode(FILE_WRITE_ATTRIBUTES)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    options.open(path)?.set_modified(time)
}

/// Opens the file to lock in order to claim a folder. Windows cannot lock the folder itself.
pub fn lock_file_of(folder: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(folder.join(".lock"))
}

/// Makes `path` a hard link to `target`, since only administrators may make symbolic links.
pub fn alias(target: &Path, path: &Path) -> io::Result<()> {
    link_or_copy(&path.with_file_name("").join(target), path)
}

/// Makes `path` a symbolic link to the folder `target`. That takes Developer Mode or an
/// administrator.
pub fn link_folder(target: &Path, path: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_dir(target, path)
}
