//! Lists the packages that are installed in a Python environment, from their `.dist-info` folders.

use std::fs;
use std::path::{Path, PathBuf};

use super::binary;
use super::discover::files_in;
use super::python::Python;
use crate::util::requirement::project_name;

/// One installed package.
pub struct Distribution {
    /// Its name in normal form, such as `nvidia-cudnn-cu12`.
    pub name: String,
    pub version: String,
    /// The names of the projects that it requires, with any extra.
    pub requires: Vec<String>,
    /// The compiled libraries that its installer recorded.
    pub binaries: Vec<RecordedFile>,
    /// The conda package that installed it, if one did.
    pub conda_package: Option<String>,
}

pub struct RecordedFile {
    pub path: PathBuf,
    /// Its hash as the record spells it.
    pub hash: String,
    size: Option<u64>,
}

impl RecordedFile {
    /// Whether the file is gone, or has been cut short. One that was only stripped can still be read.
    pub fn is_lost(&self) -> bool {
        match self.path.metadata() {
            Ok(file) => Some(file.len()) < self.size && binary::read_file(&self.path).is_err(),
            Err(_) => true,
        }
    }
}

impl Distribution {
    pub fn label(&self) -> String {
        format!("{} {}", self.name, self.version)
    }
}

/// Returns a Python's packages. Of several with one name, only the one that is imported is listed.
pub fn list(python: &Python) -> Vec<Distribution> {
    let mut all: Vec<Distribution> = Vec::new();
    for folder in python.search_path.iter().flat_map(|site| files_in(site)) {
        if let Some(found) = read(&folder, &python.prefix)
            && all.iter().all(|earlier| earlier.name != found.name)
        {
            all.push(found);
        }
    }
    all
}

fn read(folder: &Path, prefix: &Path) -> Option<Distribution> {
    let folder_name = folder.file_name()?.to_str()?;
    let (name, version) = folder_name.strip_suffix(".dist-info")?.split_once('-')?;
    let text = |file: &str| fs::read_to_string(folder.join(file)).unwrap_or_default();
    let (metadata, record) = (text("METADATA"), text("RECORD"));
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    let requires = headers.filter_map(|line| line.strip_prefix("Requires-Dist:"));

    let mut rows = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(record.as_bytes());
    let binaries = rows.records().flatten().filter_map(|row| {
        let path = row.get(0).filter(|path| is_library(path))?;
        Some(RecordedFile {
            path: folder.with_file_name("").join(path),
            hash: row.get(1)?.to_owned(),
            size: row.get(2).and_then(|size| size.parse().ok()),
        })
    });
    Some(Distribution {
        name: project_name(name),
        version: version.to_owned(),
        requires: requires.map(|line| project_name(line.trim())).collect(),
        binaries: binaries.collect(),
        conda_package: (text("INSTALLER").trim() == "conda")
            .then(|| conda_package(prefix, folder_name))
            .flatten(),
    })
}

fn is_library(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let without_version = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    [".so", ".pyd", ".dll"]
        .iter()
        .any(|ending| without_version.ends_with(ending))
}

/// Returns the name of the conda package whose record lists this `.dist-info` folder.
fn conda_package(prefix: &Path, folder_name: &str) -> Option<String> {
    // A record is `NAME-VERSION-BUILD.json`, and only those of the same version are read.
    let version = folder_name
        .split(['-', '+'])
        .nth(1)?
        .trim_end_matches(".dist");
    files_in(&prefix.join("conda-meta"))
        .iter()
        .find_map(|record| {
            let (name, _) = record
                .file_name()?
                .to_str()?
                .split_once(&format!("-{version}"))?;
            fs::read_to_string(record)
                .ok()?
                .contains(&format!("{folder_name}/"))
                .then(|| name.to_owned())
        })
}
