//! Lets a cell reuse the bytecode that earlier cells with the same Python packages compiled.
//! Compiling a framework's modules takes several times as long as importing them.
//!
//! Python checks bytecode only by its source's size and time, and all files of layers have one
//! time. So each set of sources has a folder of its own.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::spec::ProbeSpec;
use crate::model::{CheckKind, CheckReport, Ending, Fault};
use crate::util::os;

/// The folder in the JIT cache that holds the folder of each set of sources.
pub const BYTECODE_FOLDER: &str = "python";
/// How long a folder stays after its last use.
const LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);

/// What CPython says of bytecode that is cut short or overwritten.
const DAMAGE: [&str; 3] = [
    "marshal data too short",
    "bad marshal data",
    "EOF read where",
];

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

/// After a failed check, drops the shared bytecode so that no later cell can fail by it. A full disk
/// makes Python store a part of a file. If that is what the check failed of, it is no verdict.
pub fn distrust(spec: &ProbeSpec, report: &mut CheckReport) {
    let has_passed = report.exited_as_expected() && report.faults().next().is_none();
    let runs_no_python = matches!(report.kind, CheckKind::Load | CheckKind::Native);
    let Some(folder) = &spec.bytecode else { return };
    if has_passed || runs_no_python || matches!(report.ending, Ending::Skipped(_)) {
        return;
    }
    let was_shared = fs::remove_dir_all(folder).is_ok();
    if was_shared && DAMAGE.iter().any(|sign| report.output.contains(sign)) {
        let message = "the cached bytecode was damaged, and has been removed".into();
        report.facts.insert(0, Fault::Harness { message }.into());
    }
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
