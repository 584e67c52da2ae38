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

const QUESTION: &str = include_str!("describe_python.py");

/// The first Python 3 on `PATH`.
pub fn active(modules: &[&str]) -> Option<Python> {
    ["python", "python3"].into_iter().find_map(|name| {
        let answer =
            Command::new(name).args(["-c", QUESTION]).args(modules).stdin(Stdio::null()).output().ok()?;
        // Start-up files may print before it.
        serde_json::from_str(String::from_utf8_lossy(&answer.stdout).lines().last()?).ok()
    })
}
