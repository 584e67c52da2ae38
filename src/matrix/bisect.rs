//! Lists the cells that `knowngood bisect` searches. A cell is one combination of a matrix's
//! values, and these cells differ in only one `key`: an axis such as `cuda`, or a var (an axis that
//! the user defined).

use std::collections::HashSet;

use indexmap::IndexSet;

use super::error::MatrixError;
use super::expand;
use super::validate::MatrixSpec;
use crate::model::{Axis, Cell, Coordinates, FrameworkRequest, Version};
use crate::util::text;
use crate::util::yaml::{Checked, Node};

/// The most values that a range may have. It is far more than any library has releases.
const MAX_RANGE: u32 = 200;

/// Returns the cells to search. They are sorted if every value of `key` is a version.
///
/// The `chosen` cells must differ in nothing but `key`. If `values` are given, the result is a copy
/// of the first chosen cell for each value. Otherwise it is the chosen cells or, if only one was
/// chosen, the cells of `all` that differ from it in nothing but `key`.
pub fn cells_along(
    spec: &MatrixSpec,
    all: &[Cell],
    chosen: &[Cell],
    key: &str,
    values: &[String],
) -> Result<Vec<Cell>, MatrixError> {
    if let Some(message) = spec.scope.unknown_key_message(key) {
        return Err(MatrixError::new(message));
    }
    let Some(first) = chosen.first() else {
        return Err(MatrixError::new("no cell is selected"));
    };
    for other in chosen {
        check_differ_only_in(key, first, other)?;
    }

    let mut cells = if !values.is_empty() {
        with_each_value(spec, first, key, values)?
    } else if chosen.len() == 1 {
        let fixed = fixed_values(first, key);
        let neighbours = all.iter().filter(|cell| fixed_values(cell, key) == fixed);
        neighbours.cloned().collect()
    } else {
        chosen.to_vec()
    };

    // These keywords have no place in an order of releases.
    let is_axis = !spec.scope.vars.iter().any(|var| var == key);
    cells.retain(|cell| match cell.written(key) {
        Some("none" | "auto" | "bundled" | "as-installed" | "match") => !is_axis,
        value => value.is_some(),
    });
    if cells.iter().all(|cell| version(cell, key).is_some()) {
        cells.sort_by_key(|cell| version(cell, key));
    }
    if cells.len() < 2 {
        return Err(MatrixError::new(format!(
            "there must be at least two values of `{key}`; name them after it, such as `12.0..12.9 13.0`"
        )));
    }
    Ok(cells)
}

fn check_differ_only_in(key: &str, first: &Cell, other: &Cell) -> Result<(), MatrixError> {
    let first_values = fixed_values(first, key);
    let other_values = fixed_values(other, key);
    let differing: IndexSet<&str> = first_values
        .keys()
        .chain(other_values.keys())
        .filter(|key| first_values.get(*key) != other_values.get(*key))
        .map(String::as_str)
        .collect();
    if differing.is_empty() {
        return Ok(());
    }
    Err(MatrixError::new(format!(
        "these cells also differ in {}; narrow them with --only, or name one, such as --cell {}",
        Vec::from_iter(differing).join(" and "),
        text::shell_word(&first.id)
    )))
}

/// Returns a copy of `cell` for each value or range on the command line, without repeats.
fn with_each_value(
    spec: &MatrixSpec,
    cell: &Cell,
    key: &str,
    arguments: &[String],
) -> Result<Vec<Cell>, MatrixError> {
    let mut cells = Vec::new();
    let mut ids = HashSet::new();
    for argument in arguments {
        for value in expand_range(argument)? {
            let cell = with_value(spec, cell, key, value)
                .map_err(|error| MatrixError::new(error.message))?;
            if ids.insert(cell.id.clone()) {
                cells.push(cell);
            }
        }
    }
    Ok(cells)
}

fn with_value(spec: &MatrixSpec, cell: &Cell, key: &str, mut value: String) -> Checked<Cell> {
    // Along `framework`, a bare version is one of the cell's own framework.
    if let Some(framework) = varied_framework(cell, key)
        && (value == "latest" || value.starts_with(|c: char| c.is_ascii_digit()))
    {
        value = format!("{} {value}", framework.name);
    }
    let coordinate = spec.scope.read_value(key, &Node::from_text(&value))?;
    let mut cell = cell.with(coordinate);
    expand::complete(spec, &mut cell)?;
    Ok(cell)
}

/// Returns the cell's framework, if that is the axis being searched.
fn varied_framework<'a>(cell: &'a Cell, key: &str) -> Option<&'a FrameworkRequest> {
    if key == Axis::Framework.key() {
        cell.framework()
    } else {
        None
    }
}

/// Returns the values that stay the same along `key`. Of a framework, only the version varies.
fn fixed_values(cell: &Cell, key: &str) -> Coordinates {
    let mut values = cell.axes();
    values.shift_remove(key);
    if let Some(framework) = varied_framework(cell, key) {
        // This key is a phrase, because `check_differ_only_in` prints it.
        values.insert("the framework's name".into(), framework.name.clone());
    }
    values
}

/// Returns the version by which a cell is sorted. `latest` comes after all others.
fn version(cell: &Cell, key: &str) -> Option<Version> {
    let latest = || Version::new(&[u32::MAX]);
    if let Some(framework) = varied_framework(cell, key) {
        return Some(framework.version.clone().unwrap_or_else(latest));
    }
    match cell.written(key)? {
        "latest" => Some(latest()),
        text => text.strip_prefix("glibc-").unwrap_or(text).parse().ok(),
    }
}

/// Turns `12.0..12.2` into 12.0, 12.1 and 12.2. Anything but a range is one value.
fn expand_range(argument: &str) -> Result<Vec<String>, MatrixError> {
    let (from, to) = match argument.split_once("..") {
        Some((from, to)) if from.trim().parse::<Version>().is_ok() => (from.trim(), to.trim()),
        _ => return Ok(vec![argument.trim().to_owned()]),
    };
    if let Some((stem, first)) = split_last_number(from)
        && let Some((other_stem, last)) = split_last_number(to)
        && stem == other_stem
        && first <= last
        && last - first < MAX_RANGE
    {
        return Ok((first..=last)
            .map(|number| format!("{stem}{number}"))
            .collect());
    }
    Err(MatrixError::new(format!(
        "`{argument}` is no range: only its last number may rise, by less than {MAX_RANGE}; write several, such as `12.6..12.9 13.0..13.1`"
    )))
}

/// Splits `12.6` into `12.` and 6.
fn split_last_number(version: &str) -> Option<(&str, u32)> {
    let (stem, last) = version.split_at(version.rfind('.').map_or(0, |dot| dot + 1));
    Some((stem, last.parse().ok()?))
}
