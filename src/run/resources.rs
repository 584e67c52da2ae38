//! Finds what a matrix's commands ask of the runner (the machine that a run starts on): data
//! folders and secrets. What is missing is refused before any cell starts.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Cell, Error, Resources};
use crate::util::files;

/// Returns what each command of these cells asks for, with the command's name.
fn wanted(cells: &[Cell]) -> impl Iterator<Item = (&str, &Resources)> {
    let workloads = cells.iter().flat_map(|cell| &cell.workloads);
    workloads.filter_map(|workload| Some((&*workload.name, &workload.command.as_ref()?.resources)))
}

/// Returns the value of each secret of these cells that the runner has. CI systems give an empty
/// value for a secret that they withhold.
pub fn secrets(cells: &[Cell]) -> BTreeMap<String, String> {
    let names = wanted(cells).flat_map(|(_, resources)| &resources.secrets);
    names
        .filter_map(|name| Some((name.clone(), env::var(name).ok()?)))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

/// Fails if the runner lacks a data folder of these cells. `matrix` names their file.
pub fn require_data(cells: &[Cell], matrix: &str, folder: &Path) -> Result<(), Error> {
    for (command, resources) in wanted(cells) {
        for (name, path) in &resources.data {
            if !files::locate(folder, path).is_dir() {
                return Err(Error::Input(format!(
                    "{matrix}: the data `{name}` of `{command}`, {}, is no folder on this machine; create it, or correct the path, which is relative to the matrix file",
                    path.display()
                )));
            }
        }
    }
    Ok(())
}

/// Fails if the runner lacks a secret of these cells.
pub fn require_secrets(cells: &[Cell], matrix: &str) -> Result<(), Error> {
    let known = secrets(cells);
    for (command, resources) in wanted(cells) {
        if let Some(name) = resources
            .secrets
            .iter()
            .find(|name| !known.contains_key(*name))
        {
            return Err(Error::Input(format!(
                "{matrix}: `{command}` needs the secret {name}, which is unset or empty here; export it, or leave that workload's cells out"
            )));
        }
    }
    Ok(())
}

/// Returns a message for each value in a matrix's `env` that refers to a variable of the runner's,
/// or to the variable that it sets. No shell reads these values, so the reference would arrive as
/// text.
pub fn references_in_env(variables: &[(String, String)], matrix: &str) -> Vec<String> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)").expect("the pattern is valid")
    });
    let mut messages = Vec::new();
    for (name, value) in variables {
        let mut others = REFERENCE
            .captures_iter(value)
            .map(|found| found[1].to_owned());
        let Some(other) = others.find(|other| other == name || env::var_os(other).is_some()) else {
            continue;
        };
        let cure = match other.as_str() {
            "PATH" | "LD_LIBRARY_PATH" => {
                "leave it out, since the cell's own folders are added".into()
            }
            _ => format!("write the value itself, or give a workload `secrets: [{other}]`"),
        };
        messages.push(format!(
            "{matrix}: under `env`, {name} refers to ${other}, and cells do not see the runner's variables; {cure}"
        ));
    }
    messages
}
