//! Keeps a list of the pages that knowngood wrote, so that the next build of the site can
//! remove the outdated ones without touching any file of the user's.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use super::foreign::is_own_catalog_file;
use crate::util::files;

const LIST: &str = "cells/knowngood-files.txt";

/// Removes the listed pages that the site no longer has, and writes the new list.
pub fn update(current: &BTreeSet<String>, folder: &Path) -> io::Result<()> {
    let earlier = fs::read_to_string(folder.join(LIST)).unwrap_or_default();
    for name in earlier.lines() {
        if !current.contains(name)
            && (is_page_name(name) || (is_catalog_name(name) && is_own_catalog_file(folder, name)))
        {
            // A page that stays behind does no harm.
            let _ = fs::remove_file(folder.join(name));
        }
    }

    let list: String = current.iter().flat_map(|name| [name, "\n"]).collect();
    files::replace(&folder.join(LIST), list)
}

/// Whether a name is that of a cell's page. An edited list could name any file.
fn is_page_name(name: &str) -> bool {
    name.strip_prefix("cells/cell-")
        .and_then(|rest| rest.strip_suffix(".html"))
        .is_some_and(|digest| digest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn is_catalog_name(name: &str) -> bool {
    !name
        .strip_prefix("packages/")
        .unwrap_or(name)
        .contains(['/', '\\'])
}
