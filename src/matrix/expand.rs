//! Turns a checked matrix file into its cells.

use std::collections::HashSet;

use super::problem::{Checked, Problem};
use super::read::{Document, Product};
use super::template;
use crate::model::{Cell, Pick};

/// Past this, a matrix is taken for a mistake before it can fill the memory.
const MOST_CELLS: usize = 1_000_000;

/// The cells, and the rules that match none of them.
pub fn cells(document: &Document) -> Checked<(Vec<Cell>, Vec<Problem>)> {
    let products = || [&document.product].into_iter().chain(document.includes.iter().map(|(row, _)| row));
    if products().map(size).fold(0, usize::saturating_add) > MOST_CELLS {
        return Err(document
            .root
            .problem(format!("this makes more than {MOST_CELLS} cells; split the matrix")));
    }
    let mut warnings = Vec::new();
    let mut cells = combinations(&document.product);
    for (selector, node) in &document.excludes {
        if !cells.iter().any(|cell| selector.matches(cell)) {
            warnings.push(node.problem("this `exclude` matches no cell of the axes; correct or remove it"));
        }
    }
    cells.retain(|cell| !document.excludes.iter().any(|(selector, _)| selector.matches(cell)));

    let mut ids: HashSet<String> = cells.iter().map(|cell| cell.id.clone()).collect();
    for (row, node) in &document.includes {
        for cell in combinations(row) {
            if !ids.insert(cell.id.clone()) {
                return Err(node.problem(format!("there is already a cell `{}`; remove this row", cell.id)));
            }
            cells.push(cell);
        }
    }
    if cells.is_empty() {
        return Err(document
            .root
            .problem("this matrix has no cells; add `axes`, `vars` or `include`, or exclude less"));
    }
    for cell in &mut cells {
        check_cuda_is_known(document, cell)?;
        choose_workloads(document, cell)?;
    }
    for entry in &document.workloads {
        if let Some(node) = entry.node.as_ref().filter(|_| !cells.iter().any(|cell| entry.applies_to(cell))) {
            warnings.push(node.problem("this workload's `where` matches no cell; correct or remove it"));
        }
    }
    for (name, selectors, node) in &document.profiles {
        if selectors.iter().any(|selector| !cells.iter().any(|cell| selector.matches(cell))) {
            warnings.push(node.problem(format!(
                "a selector of the profile `{name}` matches no cell; correct or remove it"
            )));
        }
    }
    Ok((cells, warnings))
}

fn size(product: &Product) -> usize {
    match product.is_empty() {
        true => 0,
        false => product.iter().map(Vec::len).fold(1, usize::saturating_mul),
    }
}

/// The last axis changes fastest.
fn combinations(product: &Product) -> Vec<Cell> {
    let combination = |mut number: usize| {
        let choose = |values: &Vec<_>| {
            let index = number % values.len();
            number /= values.len();
            std::sync::Arc::clone(&values[index])
        };
        Cell::new(product.iter().rev().map(choose).collect())
    };
    (0..size(product)).map(combination).collect()
}

fn check_cuda_is_known(document: &Document, cell: &Cell) -> Checked<()> {
    match (cell.pick("cudnn"), cell.pick("cuda"), cell.framework()) {
        (Pick::Custom(layer), Pick::Implied, None) => Err(document.root.problem(format!(
            "the cell `{}` does not say which CUDA the cuDNN `{}` was built for; give it a `cuda`, or `cuda: none`",
            cell.id, layer.name
        ))),
        _ => Ok(()),
    }
}

fn choose_workloads(document: &Document, cell: &mut Cell) -> Checked<()> {
    for entry in &document.workloads {
        if !entry.applies_to(cell) {
            continue;
        }
        let (workload, node) = (&entry.workload, entry.node.as_ref().unwrap_or(&document.root));
        let words = workload.command.iter().flat_map(|command| &command.words);
        let is_unset_var = |name: &&str| {
            document.settings.vars.iter().any(|var| var == name) && cell.written(name).is_none()
        };
        if let Some(var) = words.flat_map(|word| template::names(word)).find(is_unset_var) {
            return Err(node.problem(format!(
                "the cell `{}` has no `{var}`; add one to its `include` row, or a `where` to this workload",
                cell.id
            )));
        }
        match cell.workloads.iter_mut().find(|earlier| earlier.name == workload.name) {
            None => cell.workloads.push(workload.clone()),
            Some(_) if workload.command.is_some() => {
                return Err(node.problem(format!(
                    "the cell `{}` has two workloads named `{}`; rename one",
                    cell.id, workload.name
                )));
            }
            // A built-in workload that is also named keeps the settings that it was named with.
            Some(earlier) if entry.node.is_some() => *earlier = workload.clone(),
            Some(_) => {}
        }
    }
    Ok(())
}
