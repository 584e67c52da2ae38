//! Expands a validated matrix into its cells, one for each combination of values, and gives each
//! cell its workloads (the tests to run in it).
//!
//! A `Product` is a list of values for each of some axes. `axes` and `vars` together make one, and
//! so does each row of `include`.

use std::collections::HashSet;
use std::sync::Arc;

use super::scope::Product;
use super::template;
use super::validate::MatrixSpec;
use super::workloads::WorkloadRule;
use crate::catalog;
use crate::model::{
    Axis, Cell, Component, Existing, PackageChoice, Selector, StrayAction, VersionRequest,
};
use crate::util::limits;
use crate::util::yaml::{Checked, YamlError};

/// Returns the cells, and a warning for each `exclude`, workload and profile that matches none.
pub fn expand(spec: &MatrixSpec) -> Checked<(Vec<Cell>, Vec<YamlError>)> {
    check_size(spec)?;
    let mut cells = combinations(&spec.product);

    let mut warnings = Vec::new();
    for (selector, position) in &spec.excludes {
        if !matches_any(selector, &cells) {
            warnings.push(
                position.error("this `exclude` matches no cell of the axes; correct or remove it"),
            );
        }
    }
    cells.retain(|cell| {
        !spec
            .excludes
            .iter()
            .any(|(selector, _)| selector.matches(cell))
    });

    add_included(spec, &mut cells)?;
    if cells.is_empty() {
        return Err(spec
            .position
            .error("this matrix has no cells; add `axes`, `vars` or `include`, or exclude less"));
    }
    for cell in &mut cells {
        complete(spec, cell)?;
    }

    warnings.extend(unused_rules(spec, &cells));
    Ok((cells, warnings))
}

/// Checks a newly made cell, and adds the workloads that apply to it.
pub fn complete(spec: &MatrixSpec, cell: &mut Cell) -> Checked<()> {
    check_cuda_is_known(spec, cell)?;
    check_nothing_is_added(spec, cell)?;
    check_nothing_is_swapped(spec, cell)?;
    let mut rules = spec.workloads.iter();
    cell.tests_its_image = has_bare_image(cell)
        && spec.settings.packages.is_empty()
        && rules.any(|rule| rule.stands_for_builtins_in(cell));
    for rule in &spec.workloads {
        if rule.applies_to(cell) {
            check_placeholders(spec, rule, cell)?;
            add_workload(spec, rule, cell)?;
        }
    }
    Ok(())
}

/// Whether a cell's `os` is an image of the user's, and its axes add no library or Python to it.
fn has_bare_image(cell: &Cell) -> bool {
    let is_own = |os: &str| os != "windows" && catalog::base_image().glibc_of(os).is_none();
    cell.text(Axis::Os).is_some_and(is_own)
        && !cell.has_stack()
        && cell.text(Axis::Python).is_none()
        && cell.packages().next().is_none()
}

/// Returns a warning if `packages` gives a cell a Python in front of the one in its image.
pub fn hidden_python_warning(spec: &MatrixSpec, cells: &[Cell], file: &str) -> Option<String> {
    let image = cells
        .iter()
        .find(|cell| has_bare_image(cell))?
        .text(Axis::Os)?;
    (!spec.settings.packages.is_empty()).then(|| {
        format!(
            "{file}: `packages` go into a Python of the cell's own, which hides any in {image}; name a `python` if that is meant, or test the image as it is with `from`"
        )
    })
}

/// Refuses a cell that would change the environment which its `from` names.
fn check_nothing_is_added(spec: &MatrixSpec, cell: &Cell) -> Checked<()> {
    let Some(existing) = cell.existing() else {
        return Ok(());
    };
    let is_lock = matches!(existing, Existing::Lock { .. });
    let adds = |axis: &Axis| match axis {
        Axis::Driver | Axis::Arch | Axis::Gpu | Axis::From => false,
        Axis::Python | Axis::Os if is_lock => false,
        _ => cell.text(*axis).is_some_and(|value| value != "none"),
    };
    let mut packages = cell.packages();
    let package = packages.find(|(_, choice)| **choice != PackageChoice::None);
    match Axis::all().find(adds).map(Axis::key).or(package.map(|it| it.0)) {
        None => Ok(()),
        Some(key) => Err(spec.position.error(format!(
            "the cell `{}` has both `from` and `{key}`, and such an environment is tested as it is; move `from` to a row of `include`",
            cell.id
        ))),
    }
}

/// Refuses a cell that has `cuda: as-installed` and would change one of the installed libraries.
fn check_nothing_is_swapped(spec: &MatrixSpec, cell: &Cell) -> Checked<()> {
    let swaps = |axis: &Axis| match axis {
        Axis::Component(_) => cell.text(*axis).is_some_and(|value| value != "bundled"),
        Axis::Stray => matches!(
            cell.stray().map(|stray| &stray.action),
            Some(StrayAction::Over(..) | StrayAction::Remove(_))
        ),
        _ => false,
    };
    match Axis::all().find(swaps) {
        Some(axis) if cell.is_as_installed() => Err(spec.position.error(format!(
            "the cell `{}` has `cuda: as-installed`, which leaves every library as it is; leave out its `{axis}`, or write `cuda: bundled`",
            cell.id
        ))),
        _ => Ok(()),
    }
}

fn matches_any(selector: &Selector, cells: &[Cell]) -> bool {
    cells.iter().any(|cell| selector.matches(cell))
}

/// Appends the cells of each row of `include`.
fn add_included(spec: &MatrixSpec, cells: &mut Vec<Cell>) -> Checked<()> {
    if spec.includes.is_empty() {
        return Ok(());
    }
    let mut ids: HashSet<String> = cells.iter().map(|cell| cell.id.clone()).collect();
    for (row, position) in &spec.includes {
        for cell in combinations(row) {
            if !ids.insert(cell.id.clone()) {
                return Err(position.error(format!(
                    "there is already a cell `{}`; remove this row",
                    cell.id
                )));
            }
            cells.push(cell);
        }
    }
    Ok(())
}

/// Returns a warning for each workload and profile whose selector matches no cell.
fn unused_rules(spec: &MatrixSpec, cells: &[Cell]) -> Vec<YamlError> {
    let mut warnings = Vec::new();
    for rule in &spec.workloads {
        if let Some(position) = rule.position
            && !cells.iter().any(|cell| rule.applies_to(cell))
        {
            warnings.push(
                position.error("this workload's `where` matches no cell; correct or remove it"),
            );
        }
    }
    for profile in &spec.profiles {
        let mut selectors = profile.selectors.iter();
        if selectors.any(|selector| !matches_any(selector, cells)) {
            warnings.push(profile.position.error(format!(
                "a selector of the profile `{}` matches no cell; correct or remove it",
                profile.name
            )));
        }
    }
    warnings
}

/// Refuses a matrix whose expansion would take too much memory or time.
fn check_size(spec: &MatrixSpec) -> Checked<()> {
    let mut products = vec![&spec.product];
    products.extend(spec.includes.iter().map(|(row, _)| row));
    let cells = products
        .iter()
        .map(|product| cell_count(product))
        .fold(0, usize::saturating_add);

    let profile_selectors: usize = spec
        .profiles
        .iter()
        .map(|profile| profile.selectors.len())
        .sum();
    let rules = spec.excludes.len()
        + spec.workloads.len()
        + spec.settings.expectations.len()
        + profile_selectors;

    // The number of cells is checked first, so the other figures cannot overflow.
    let excess = if cells > limits::CELLS {
        format!("this makes more than {} cells", limits::CELLS)
    } else if products.into_iter().map(id_bytes).sum::<usize>() > limits::IDS_MIB << 20 {
        format!(
            "the ids of its cells come to more than {} MiB",
            limits::IDS_MIB
        )
    } else if spec.workloads.len() > limits::WORKLOADS {
        format!("it has more than {} workloads", limits::WORKLOADS)
    } else if cells * rules > limits::CELLS_TIMES_RULES {
        format!(
            "its {cells} cells times its {rules} selectors and workloads come to more than {}",
            limits::CELLS_TIMES_RULES
        )
    } else {
        return Ok(());
    };
    Err(spec.position.error(format!("{excess}; split the matrix")))
}

fn cell_count(product: &Product) -> usize {
    if product.is_empty() {
        return 0;
    }
    product.iter().map(Vec::len).fold(1, usize::saturating_mul)
}

/// Returns the length of all of a product's ids together, without making them.
fn id_bytes(product: &Product) -> usize {
    let mut bytes = 0;
    for values in product {
        let cells_per_value = cell_count(product) / values.len();
        for value in values {
            bytes += (value.key.len() + value.text.len() + "=,".len()) * cells_per_value;
        }
    }
    bytes
}

/// Returns every combination of a product's values. The last axis changes fastest.
fn combinations(product: &Product) -> Vec<Cell> {
    let count = cell_count(product);
    let mut cells = Vec::with_capacity(count);
    for number in 0..count {
        // Read the cell's number in mixed radix, with one digit for each axis.
        let mut digits = number;
        let mut coordinates = Vec::with_capacity(product.len());
        for values in product.iter().rev() {
            coordinates.push(Arc::clone(&values[digits % values.len()]));
            digits /= values.len();
        }
        cells.push(Cell::new(coordinates));
    }
    cells
}

/// Refuses a cell that takes a library such as cuDNN from the user's own files and names neither a
/// CUDA nor a framework. A published release tells which CUDA it is for, but such files do not.
fn check_cuda_is_known(spec: &MatrixSpec, cell: &Cell) -> Checked<()> {
    if *cell.request(Axis::Cuda) != VersionRequest::Implied || cell.framework().is_some() {
        return Ok(());
    }
    for component in Component::axes() {
        if let VersionRequest::Custom(layer) = cell.request(Axis::Component(component)) {
            return Err(spec.position.error(format!(
                "the cell `{}` does not say which CUDA the {} `{}` was built for; give it a `cuda`, or `cuda: none`",
                cell.id, component.title, layer.name
            )));
        }
    }
    Ok(())
}

/// Checks that a cell has a value for each `{name}` in a workload's command. Only the names that
/// this matrix declares, such as its vars, are checked.
fn check_placeholders(spec: &MatrixSpec, rule: &WorkloadRule, cell: &Cell) -> Checked<()> {
    let Some(command) = &rule.workload.command else {
        return Ok(());
    };
    for name in command.argv.iter().flat_map(|word| template::names(word)) {
        if cell.written(name).is_none() && spec.settings.declared_names().contains(&name) {
            return Err(rule.position.unwrap_or(spec.position).error(format!(
                "the cell `{}` has no `{name}`; add one to its `include` row, or a `where` to this workload",
                cell.id
            )));
        }
    }
    Ok(())
}

fn add_workload(spec: &MatrixSpec, rule: &WorkloadRule, cell: &mut Cell) -> Checked<()> {
    let workload = &rule.workload;
    let mut earlier_ones = cell.workloads.iter_mut();
    let Some(earlier) = earlier_ones.find(|earlier| earlier.name == workload.name) else {
        cell.workloads.push(Arc::clone(workload));
        return Ok(());
    };
    if workload.command.is_some() {
        return Err(rule.position.unwrap_or(spec.position).error(format!(
            "the cell `{}` has two workloads named `{}`; rename one",
            cell.id, workload.name
        )));
    }
    // The same built-in workload may come from `builtin`, which stands for all of them, and from an
    // entry with its name. The settings of that entry win.
    if !workload.is_implied {
        *earlier = Arc::clone(workload);
    }
    Ok(())
}
