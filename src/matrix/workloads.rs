//! Reads the `workloads` of a matrix, and chooses those of a cell.

use std::sync::Arc;
use std::time::Duration;

use super::problem::Checked;
use super::read::{Scope, duration};
use super::yaml::Node;
use crate::model::{Cell, Command, Library, Selector, Workload};
use crate::text;

/// A workload that the probe has.
pub struct Builtin {
    pub name: String,
    pub needs: &'static [Library],
    pub framework: Option<String>,
}

/// One workload of the file, with the cells that it is for.
pub struct Entry {
    pub workload: Arc<Workload>,
    pub selector: Selector,
    /// Set for those that `builtin` brought in, which run only where they apply.
    only_for: Option<(&'static [Library], Option<String>)>,
    pub node: Option<Node>,
}

impl Entry {
    pub fn applies_to(&self, cell: &Cell) -> bool {
        let has = |library: &Library| match library {
            Library::Driver => cell.has_stack(),
            Library::Cudnn => cell.has_cudnn(),
            Library::Cudart | Library::Cublas | Library::Nvrtc => cell.has_cuda(),
        };
        let is_served = |(needs, framework): &(&[Library], Option<String>)| {
            needs.iter().all(has)
                && framework.as_ref().is_none_or(|name| cell.framework().is_some_and(|own| own.name == *name))
        };
        self.only_for.as_ref().is_none_or(is_served) && self.selector.matches(cell)
    }
}

pub fn every_builtin(builtins: &[Builtin], selector: &Selector, timeout: Duration) -> Vec<Entry> {
    let entry = |builtin: &Builtin| Entry {
        workload: Arc::new(Workload { timeout, ..Workload::builtin(&builtin.name) }),
        selector: selector.clone(),
        only_for: Some((builtin.needs, builtin.framework.clone())),
        node: None,
    };
    builtins.iter().map(entry).collect()
}

pub fn read(node: &Node, scope: &Scope, builtins: &[Builtin]) -> Checked<Vec<Entry>> {
    let fields = match node.text() {
        Some(_) => None,
        None => Some(node.fields(&["name", "run", "gpu", "timeout", "expect_output", "where"])?),
    };
    let field = |key| fields.as_ref().and_then(|fields| fields.get(key));
    let name_node =
        fields.as_ref().map_or(Ok(node), |fields| fields.require("name", "label the workload"))?;
    let name = name_node.word()?;
    let timeout = field("timeout").map_or(Ok(Workload::DEFAULT_TIMEOUT), duration)?;
    let selector = field("where").map(|node| scope.selector(node)).transpose()?.unwrap_or_default();

    let mut builtin_names = vec!["builtin"];
    builtin_names.extend(builtins.iter().map(|builtin| builtin.name.as_str()));
    let command = match (field("run"), builtin_names.contains(&name)) {
        (Some(_), true) => {
            return Err(name_node.problem(format!("`{name}` is built in; give your command another name")));
        }
        (Some(run), false) => Some(Command {
            words: words(run)?,
            gpu: field("gpu").map_or(Ok(false), boolean)?,
            expect_output: field("expect_output").map(|node| node.word().map(str::to_owned)).transpose()?,
        }),
        (None, false) => {
            let nearest = text::suggestion(name, &builtin_names);
            return Err(name_node.problem(format!("`{name}` has no `run` and is not built in; {nearest}")));
        }
        (None, true) => match field("gpu").or(field("expect_output")) {
            Some(misplaced) => {
                return Err(misplaced.problem("this key is for commands; add `run` or remove it"));
            }
            None if name == "builtin" => return Ok(every_builtin(builtins, &selector, timeout)),
            None => None,
        },
    };
    let workload = Arc::new(Workload { name: name.to_owned(), command, timeout });
    Ok(vec![Entry { workload, selector, only_for: None, node: Some(node.clone()) }])
}

/// A list is a program and its arguments; text is for the shell.
fn words(run: &Node) -> Checked<Vec<String>> {
    let Some(first) = run.items().first() else {
        return Err(run.problem("`run` is empty; write a command such as [python, smoke.py]"));
    };
    match run.text() {
        Some(script) if !script.trim().is_empty() => Ok(["sh", "-ec", script].map(str::to_owned).into()),
        _ => first
            .word()
            .and_then(|_| run.items().iter().map(|word| word.verbatim().map(str::to_owned)).collect()),
    }
}

fn boolean(node: &Node) -> Checked<bool> {
    match node.word()?.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        other => Err(node.problem(format!("`{other}` is neither true nor false; write one of those"))),
    }
}
