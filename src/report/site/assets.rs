//! The site's style sheet and scripts, which are compiled into the program.

pub const STYLE: &str = include_str!("assets/style.css");

const COMMON_SCRIPT: &str = include_str!("assets/common.js");

/// The parts of the index's script. They share one scope, and run in this order.
pub const INDEX_SCRIPTS: [&str; 6] = [
    COMMON_SCRIPT,
    include_str!("assets/page.js"),
    include_str!("assets/view.js"),
    include_str!("assets/grid.js"),
    include_str!("assets/controls.js"),
    include_str!("assets/machine.js"),
];

/// The last part of the index's script, on a site with the catalog and on one without.
pub const ASK_SCRIPT: &str = include_str!("assets/ask.js");
pub const FIND_SCRIPT: &str = include_str!("assets/find.js");

/// The parts of the script of a cell's or a package's page.
pub const CELL_SCRIPTS: [&str; 2] = [COMMON_SCRIPT, include_str!("assets/cell.js")];

/// The file with the answers to the form about a visitor's machine. The index page of every knowngood release
/// mentions this name, so it also shows that an index is ours and may be replaced.
pub const ANSWERS_FILE: &str = "cells/knowngood-answers.js";
