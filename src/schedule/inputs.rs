//! The digest of what a result was made from.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use walkdir::WalkDir;

use super::cell::{Ready, Runner};
use crate::digest;
use crate::model::JOURNAL;
use crate::probe::{Action, Adapter, Spec};

/// A named folder may be a data set. Files past this number are left out, and larger ones count by size.
const MOST_FILES: usize = 10_000;
const LARGEST_READ: u64 = 1 << 20;

/// The digest of each path that a command names, taken once in a run.
#[derive(Default)]
pub struct NamedFiles(Mutex<HashMap<PathBuf, Option<String>>>);

impl Runner<'_> {
    /// Covers the files and folders of the matrix's folder that a command names, though not what those read in turn.
    pub(super) fn inputs_digest(&self, ready: &Ready, spec: &Spec) -> String {
        let commands = spec.steps.iter().filter_map(|step| {
            if let Action::Command { words, .. } = &step.action { Some(words) } else { None }
        });
        let is_break = |c: char| c.is_whitespace() || ";&|()'\"".contains(c);
        let words =
            commands.flatten().flat_map(|word| [word.as_str()].into_iter().chain(word.split(is_break)));
        let is_inside = |path: &&Path| {
            let parts = || path.components().filter(|part| *part != Component::CurDir);
            parts().next().is_some() && parts().all(|part| matches!(part, Component::Normal(_)))
        };
        let scripts = spec.steps.iter().filter_map(|step| match &step.action {
            Action::Script { adapter: Adapter::Users(path), operation: None, .. } => Some(path.as_path()),
            _ => None,
        });
        let mut known = self.named_files.0.lock().unwrap_or_else(PoisonError::into_inner);
        let files: Vec<String> = words
            .map(Path::new)
            .filter(is_inside)
            .chain(scripts)
            .filter_map(|path| {
                known.entry(path.into()).or_insert_with(|| of_path(&self.folder.join(path))).clone()
            })
            .collect();
        // Cards of one model are alike.
        let mut steps = spec.steps.clone();
        for step in &mut steps {
            if let Action::Command { gpus, .. } = &mut step.action {
                gpus.iter_mut().for_each(String::clear);
            }
        }
        let inputs = (
            env!("CARGO_PKG_VERSION"),
            &ready.blueprint.layer_digests,
            &ready.image,
            steps,
            &spec.env,
            &spec.sealed,
            files,
        );
        digest::of_bytes(serde_json::json!(inputs).to_string())
    }
}

fn of_path(path: &Path) -> Option<String> {
    if !path.is_dir() {
        return path.is_file().then(|| digest::of_file(path).ok()).flatten();
    }
    // A word of a command may happen to name a run's own output.
    if path.join(JOURNAL).exists() {
        return None;
    }
    // Running tests leaves caches among them.
    let is_cache = |name: &str| name.starts_with('.') || name == "__pycache__";
    let entries = WalkDir::new(path).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|it| it.depth() == 0 || !is_cache(&it.file_name().to_string_lossy()));
    let describe = |entry: walkdir::DirEntry| {
        let size = entry.path().metadata().ok().filter(std::fs::Metadata::is_file)?.len();
        let content = (size <= LARGEST_READ).then(|| digest::of_file(entry.path()).ok());
        Some(format!("{:?} {size} {content:?}\n", entry.path().strip_prefix(path).ok()?))
    };
    Some(digest::of_bytes(entries.flatten().filter_map(describe).take(MOST_FILES).collect::<String>()))
}
