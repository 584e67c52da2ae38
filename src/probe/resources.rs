//! Gives a user's command the data folders and secrets that it asked for, and collects its
//! artifacts: the files that it wants kept from the work folder.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use globset::GlobBuilder;
use walkdir::WalkDir;

use super::spec::ProbeSpec;
use crate::model::{Artifact, CheckKind, CheckReport, Fact, Resources};
use crate::util::{limits, os};

/// The limit on one command's artifacts, which leave the cell through the probe's output.
const MAX_ARTIFACTS_MIB: u64 = 64;
/// The limit on a wheel that was built in the cell.
const MAX_WHEEL_MIB: u64 = 2048;

/// Links the data folders into `folder`, which is the step's own, and sets the variables.
pub fn provide(
    command: &mut Command,
    resources: &Resources,
    spec: &ProbeSpec,
    folder: &Path,
) -> io::Result<()> {
    for name in &resources.secrets {
        command.envs(spec.secrets.get_key_value(name));
    }
    // The cell's Python looks for its certificates at the path where it was built.
    if let Some(cell) = spec.variable("KNOWNGOOD_CELL")
        && resources.network
        && spec.variable("SSL_CERT_FILE").is_none()
    {
        let certificates = Path::new(&cell).join("python/ssl/cacert.pem");
        command.envs(
            certificates
                .is_file()
                .then_some(("SSL_CERT_FILE", certificates)),
        );
    }
    if resources.data.is_empty() {
        return Ok(());
    }
    let links = tempfile::tempdir_in(folder)?.keep();
    for (name, target) in &resources.data {
        fs::read_dir(target)
            .and_then(|_| os::link_folder(target, &links.join(name)))
            .map_err(|error| io::Error::other(format!("its data folder `{name}`: {error}")))?;
    }
    command.env("KNOWNGOOD_DATA", links);
    Ok(())
}

/// Adds the files that match `patterns` to a report, and a note on each that could not be kept. A
/// pattern that matches a folder keeps all that is in it. Links are never followed.
pub fn collect_artifacts(patterns: &[String], work: &Path, report: &mut CheckReport) {
    let mib = match report.kind {
        CheckKind::Build => MAX_WHEEL_MIB,
        _ => MAX_ARTIFACTS_MIB,
    };
    let mut total = 0;
    for pattern in patterns {
        let paths = matching_files(pattern, work);
        let mut problem = paths.is_empty().then(|| "no file matches it".to_owned());
        for path in paths {
            if report.artifacts.iter().any(|kept| kept.path == path) {
                continue;
            }
            match limits::read_file(&work.join(&path), mib) {
                Ok(content) if total + content.len() as u64 <= mib << 20 => {
                    total += content.len() as u64;
                    report.artifacts.push(Artifact { path, content });
                }
                Ok(_) => problem = Some(format!("a command may keep {mib} MiB")),
                Err(error) => problem = Some(format!("{path}: {error}")),
            }
        }
        if let Some(problem) = problem {
            let text = format!("`{}` did not keep all of {pattern}: {problem}", report.name);
            report.facts.push(Fact::Note { text });
        }
    }
}

fn matching_files(pattern: &str, work: &Path) -> Vec<String> {
    let Ok(glob) = GlobBuilder::new(pattern).literal_separator(true).build() else {
        return Vec::new();
    };
    let glob = glob.compile_matcher();
    let mut paths = Vec::new();
    for entry in WalkDir::new(work).sort_by_file_name().into_iter().flatten() {
        if entry.file_type().is_file()
            && let Ok(path) = entry.path().strip_prefix(work)
            && path.ancestors().any(|part| glob.is_match(part))
        {
            paths.push(
                path.to_string_lossy()
                    .replace(std::path::MAIN_SEPARATOR, "/"),
            );
        }
    }
    paths.retain(|path| Artifact::is_safe_path(path));
    paths
}
