//! The active Python environment, asked without importing any framework.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Python {
    pub executable: String,
    pub version: String,
    pub prefix: PathBuf,
    pub search_path: Vec<PathBuf>,
    /// Those of the modules asked about that it could import.
    pub modules: Vec<String>,
}

/// The exit code of the `python.exe` that Windows has where no Python is installed.
const STORE_PLACEHOLDER: i32 = 9009;

const QUESTION: &str = include_str!("describe_python.py");

/// The first Python 3 on `PATH`. `Err` has the last words of one that is there and does not answer.
pub fn active(modules: &[&str]) -> Result<Option<Python>, String> {
    let mut complaint = None;
    for name in ["python", "python3"] {
        let Ok(answer) =
            Command::new(name).args(["-c", QUESTION]).args(modules).stdin(Stdio::null()).output()
        else {
            continue;
        };
        if answer.status.code() == Some(STORE_PLACEHOLDER) {
            continue;
        }
        let last_line = |bytes| String::from_utf8_lossy(bytes).lines().last().unwrap_or_default().to_owned();
        // Start-up files may print before it.
        match serde_json::from_str(&last_line(&answer.stdout)) {
            Ok(python) => return Ok(Some(python)),
            Err(_) => {
                complaint = Some(format!(
                    "`{name}` does not start ({}). {}",
                    answer.status,
                    last_line(&answer.stderr)
                ))
            }
        }
    }
    complaint.map_or(Ok(None), Err)
}
