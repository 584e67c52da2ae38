//! Asks a Python interpreter about its environment, without importing any framework.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use serde::Deserialize;

/// The exit code of the `python.exe` that Windows provides when no Python is installed.
const STORE_PLACEHOLDER: i32 = 9009;

const SCRIPT: &str = include_str!("describe_python.py");

/// A Python interpreter and its environment, as `describe_python.py` prints them.
#[derive(Debug, Deserialize)]
pub struct Python {
    pub executable: String,
    /// On Windows, the interpreter that a virtual environment's launcher starts.
    pub base_executable: Option<String>,
    pub version: String,
    pub prefix: PathBuf,
    pub is_made_by_uv: bool,
    /// Whether it is the embeddable Python that applications for Windows ship.
    pub is_embedded: bool,
    /// Its `sys.path`.
    pub search_path: Vec<PathBuf>,
    /// Which of the modules that it was asked about are installed.
    pub modules: Vec<String>,
}

/// Why a Python could not be described.
#[derive(Debug, thiserror::Error)]
pub enum PythonError {
    #[error("{} is no Python interpreter, and no folder of a virtual or conda environment", .0.display())]
    NotFound(PathBuf),
    #[error("`{}` does not start ({status}). {last_error_line}", .interpreter.display())]
    Broken {
        interpreter: PathBuf,
        status: ExitStatus,
        last_error_line: String,
    },
}

/// Describes the first Python 3 on `PATH`, if there is one, and checks it for `modules`.
pub fn active(modules: &[&str]) -> Result<Option<Python>, PythonError> {
    describe_first(&["python", "python3"].map(PathBuf::from), modules)
}

/// Describes the interpreter at `path`, or that of the virtual or conda environment in that folder.
pub fn at(path: &Path, modules: &[&str]) -> Result<Python, PythonError> {
    let interpreters = if path.is_dir() {
        let names = [
            "bin/python",
            "bin/python3",
            "Scripts/python.exe",
            "python.exe",
        ];
        names.map(|name| path.join(name)).into()
    } else {
        vec![path.to_owned()]
    };
    describe_first(&interpreters, modules)?.ok_or_else(|| PythonError::NotFound(path.to_owned()))
}

/// Describes the first of `interpreters` that answers. It is an error if some exist and none
/// answers.
fn describe_first(
    interpreters: &[PathBuf],
    modules: &[&str],
) -> Result<Option<Python>, PythonError> {
    let mut outcome = Ok(None);
    for interpreter in interpreters {
        tracing::debug!("asking {} for its environment", interpreter.display());
        let output = Command::new(interpreter)
            .args(["-c", SCRIPT])
            .args(modules)
            .stdin(Stdio::null())
            .output();
        let Ok(output) = output else {
            continue;
        };
        if output.status.code() == Some(STORE_PLACEHOLDER) {
            continue;
        }

        // Start-up files may print before the script does.
        if let Ok(python) = serde_json::from_str(&last_line(&output.stdout)) {
            return Ok(Some(python));
        }
        outcome = Err(PythonError::Broken {
            interpreter: interpreter.clone(),
            status: output.status,
            last_error_line: last_line(&output.stderr),
        });
    }
    outcome
}

fn last_line(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    text.lines().last().unwrap_or_default().to_owned()
}
