//! The checks that a cell runs, in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::matrix::Builtin;
use crate::model::{CheckKind, Library, LibraryName, Obstacle, Workload, cudnn_parts};
use crate::probe::{Action, Operation, Step, WORKLOADS};
use crate::rules::{self, Framework};

/// Every workload that the probe has.
pub fn builtins() -> Vec<Builtin> {
    let native = WORKLOADS.iter().map(|workload| Builtin {
        name: workload.name.into(),
        needs: workload.needs,
        framework: None,
    });
    let scripted =
        rules::frameworks().iter().filter(|framework| framework.module.is_some()).flat_map(|framework| {
            let name = &framework.name;
            Operation::ALL.map(|operation| Builtin {
                name: operation.workload_name(name),
                needs: &[],
                framework: Some(name.clone()),
            })
        });
    native.chain(scripted).collect()
}

/// What a cell has to run its checks with.
pub struct Equipment<'a> {
    pub libraries: &'a BTreeMap<Library, String>,
    /// Beyond those that every release of its major has.
    pub cudnn_parts: &'a [String],
    /// With the Python that has it.
    pub framework: Option<(&'a Framework, &'a str)>,
    pub has_gpu: bool,
    /// The time for compiling PTX, where the GPU is newer than the libraries.
    pub warm_up: Option<Duration>,
}

impl Equipment<'_> {
    /// `fill` completes a word of a command.
    pub fn steps(
        &self,
        workloads: &[Arc<Workload>],
        fill: impl Fn(&str) -> Result<String, Obstacle>,
    ) -> Result<Vec<Step>, Obstacle> {
        let workloads = workloads
            .iter()
            .map(|workload| self.workload(workload, &fill))
            .collect::<Result<Vec<Step>, _>>()?;
        // Users' commands are not run twice, since they may change things.
        let compiling = workloads
            .iter()
            .filter(|step| matches!(step.action, Action::Native { .. } | Action::Script { .. }));
        let warm_ups = compiling.filter_map(|step| {
            Some(Step {
                name: format!("warm-up of {}", step.name),
                kind: CheckKind::WarmUp,
                timeout: self.warm_up?,
                action: step.action.clone(),
            })
        });
        let warm_ups: Vec<Step> = warm_ups.collect();
        Ok([self.load_checks(), warm_ups, workloads].concat())
    }

    fn load_checks(&self) -> Vec<Step> {
        let mut steps: Vec<Step> =
            self.libraries.keys().map(|library| Step::load_check(library.key())).collect();
        let major = self
            .libraries
            .get(&Library::Cudnn)
            .and_then(|name| LibraryName::of(name)?.suffix)
            .map(|suffix| suffix.major());
        let required = major.map(cudnn_parts).unwrap_or_default();
        let others = self.cudnn_parts.iter().map(String::as_str).filter(|part| !required.contains(part));
        steps.extend(
            required.iter().copied().chain(others).map(|part| Step::load_check(&format!("cudnn-{part}"))),
        );
        steps.extend(self.framework.map(|(framework, python)| {
            Step::load(&framework.name, CheckKind::Import, script(framework, python, None))
        }));
        steps
    }

    fn workload(
        &self,
        workload: &Workload,
        fill: impl Fn(&str) -> Result<String, Obstacle>,
    ) -> Result<Step, Obstacle> {
        let skip = |reason: String| Action::Skip { reason };
        let (kind, action) = if let Some(command) = &workload.command {
            let words = command.words.iter().map(|word| fill(word)).collect::<Result<_, _>>()?;
            let action = match command.gpu && !self.has_gpu {
                true => skip("the cell has no GPU".into()),
                false => Action::Command { words, expect_output: command.expect_output.clone() },
            };
            (CheckKind::Command { gpu: command.gpu }, action)
        } else if let Some(native) = WORKLOADS.iter().find(|native| native.name == workload.name) {
            let lacking = native.needs.iter().find(|library| !self.libraries.contains_key(library));
            let action = lacking.map_or(Action::Native { check: workload.name.clone() }, |library| {
                skip(format!("the cell lacks {}", library.title()))
            });
            (CheckKind::Native, action)
        } else {
            let action = self.framework.and_then(|(framework, python)| {
                let operation = Operation::ALL
                    .into_iter()
                    .find(|operation| operation.workload_name(&framework.name) == workload.name)?;
                Some(script(framework, python, Some(operation)))
            });
            (CheckKind::Framework, action.unwrap_or_else(|| skip("the cell lacks that framework".into())))
        };
        Ok(Step { name: workload.name.clone(), kind, timeout: workload.timeout, action })
    }
}

fn script(framework: &Framework, python: &str, operation: Option<Operation>) -> Action {
    Action::Script { python: python.to_owned(), framework: framework.name.clone(), operation }
}
