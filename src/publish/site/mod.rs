//! The static site.

use std::path::Path;
use std::{fs, io};

use crate::files;
use crate::model::{CellResult, Results};

/// Writes the whole site into `folder`: its pages, `results.json`, and the logs that are not there yet.
pub fn write_site(
    results: &Results,
    folder: &Path,
    read_log: impl Fn(&CellResult) -> Option<String>,
) -> io::Result<()> {
    fs::create_dir_all(folder.join("logs"))?;
    for result in &results.cells {
        let absent = result.log_name().map(|name| folder.join(name)).filter(|path| !path.exists());
        if let Some((path, log)) = absent.and_then(|path| Some((path, read_log(result)?))) {
            fs::write(path, log)?;
        }
    }
    super::formats::write_badges(results, folder)?;
    files::replace(&folder.join("results.json"), serde_json::to_string_pretty(results)? + "\n")?;
    files::replace(
        &folder.join("index.html"),
        super::page::render(results, read_log).map_err(io::Error::other)?,
    )
}
