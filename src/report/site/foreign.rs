//! Keeps the site from overwriting a file that knowngood did not write.

use std::fs;
use std::path::Path;

use super::assets::ANSWERS_FILE;
use crate::model::{Coordinates, Error};
use crate::report::formats::badges::{BADGE_SIGNATURE, badge_paths};

/// Fails if an index page or a badge would replace a user's file. `cells` are the axis values of
/// the results that the site will show, which decide the badges' file names.
pub fn check_folder<'a>(
    folder: &Path,
    cells: impl Iterator<Item = &'a Coordinates>,
) -> Result<(), Error> {
    for name in ["index.html", "index.zh.html"] {
        check_file(&folder.join(name), ANSWERS_FILE)?;
    }
    for path in badge_paths(folder, cells) {
        check_file(&path, BADGE_SIGNATURE)?;
    }
    Ok(())
}

/// Fails if a package's page or a feed would replace a user's file.
pub fn check_catalog_files(folder: &Path, names: &[String]) -> Result<(), Error> {
    names
        .iter()
        .try_for_each(|name| check_file(&folder.join(name), catalog_signature(name)))
}

/// Whether this is a package's page or a feed that knowngood wrote.
pub fn is_own_catalog_file(folder: &Path, name: &str) -> bool {
    check_file(&folder.join(name), catalog_signature(name)).is_ok()
}

fn catalog_signature(name: &str) -> &'static str {
    if name.starts_with("packages/") {
        "../cells/knowngood.css"
    } else {
        "<generator>knowngood</generator>"
    }
}

/// Fails if something is at `path`, unless it is a file that contains `signature`.
fn check_file(path: &Path, signature: &str) -> Result<(), Error> {
    let is_signed = |bytes: Vec<u8>| memchr::memmem::find(&bytes, signature.as_bytes()).is_some();
    if path.symlink_metadata().is_err() || (path.is_file() && fs::read(path).is_ok_and(is_signed)) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "{}: knowngood did not write this file, and will not replace it; \
         move it away, or choose another folder with --out",
        path.display()
    )))
}
