//! Decides which checks a cell (the environment built for one combination of versions) runs, and in
//! what order. Each check becomes a [`Step`]. The order is:
//!
//! - load checks, which open each library and import the framework;
//! - warm-ups, which let the driver compile PTX before a workload's time limit applies;
//! - reference checks, the built-in workloads that always run on a GPU to verify its numbers;
//! - the workloads that the matrix file lists.
//!
//! The user's own wheels are imported after the last set-up step (a command that later commands
//! depend on), or before the reference checks if there is none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;

use super::native::{CUDNN_PART_PREFIX, TOGETHER, WORKLOADS};
use super::spec::{Action, Adapter, Step};
use crate::catalog;
use crate::model::{
    BuiltinWorkload, CheckKind, Command, Error, Framework, Gpu, Library, LibraryName, Operation,
    Workload, cudnn_parts,
};
use crate::util::text;

/// Returns every built-in workload: the native ones, and those of the built-in frameworks.
pub fn builtins() -> Vec<BuiltinWorkload> {
    let native = WORKLOADS.iter().map(|workload| BuiltinWorkload {
        name: workload.name.into(),
        needs: workload.needs,
        framework: None,
    });
    native
        .chain(
            catalog::frameworks()
                .iter()
                .flat_map(BuiltinWorkload::for_framework),
        )
        .collect()
}

/// Builds a cell's steps from what the cell and its machine have.
pub struct StepBuilder<'a> {
    /// The name or path by which to open each of the cell's libraries. Each gets a load check.
    pub libraries: &'a BTreeMap<Library, String>,
    /// The cuDNN sub-libraries to check, besides those that its major version always has.
    pub cudnn_parts: &'a [String],
    /// The cell's frameworks, each with the Python in which it is installed.
    pub frameworks: &'a [(&'a Framework, &'a str)],
    /// The name of each wheel of the user's project, with the modules to import from it.
    pub own_wheels: &'a [(String, Vec<String>)],
    /// The GPUs that the cell may use.
    pub gpus: &'a [Gpu],
    /// The size of the machine's memory, if that is known.
    pub memory_bytes: Option<u64>,
    /// The time allowed for compiling PTX. It is `Some` if the GPU is newer than the libraries.
    pub warm_up: Option<Duration>,
}

impl StepBuilder<'_> {
    /// Returns all of the cell's steps: load checks, warm-ups, reference checks and `workloads`.
    /// `expand` fills in the placeholders in one argument of a user's command.
    pub fn steps(
        &self,
        workloads: &[Arc<Workload>],
        expand: impl Fn(&str) -> Result<String, Error>,
    ) -> Result<Vec<Step>, Error> {
        let mut steps = Vec::new();
        for name in self.reference_checks() {
            if workloads.iter().all(|workload| workload.name != name) {
                let mut step = self.workload_step(&Workload::builtin(&name), &expand)?;
                step.is_timed = false;
                steps.push(step);
            }
        }

        // Once a set-up step is skipped, every later command is skipped too.
        let mut skipped_setup = None;
        for workload in workloads {
            let mut step = self.workload_step(workload, &expand)?;
            if let Some(command) = &workload.command {
                if let Some(setup) = skipped_setup {
                    step.action = skip(Step::failed_setup_reason(setup));
                } else if command.is_setup && matches!(step.action, Action::Skip { .. }) {
                    skipped_setup = Some(workload.name.as_str());
                }
            }
            steps.push(step);
        }

        // A wheel may need what a set-up step builds.
        let after_setup = steps
            .iter()
            .rposition(|step| matches!(step.kind, CheckKind::Command { is_setup: true, .. }))
            .map_or(0, |last| last + 1);
        steps.splice(after_setup..after_setup, self.wheel_imports());

        let mut loads = self.load_checks();
        if self.has(Library::CUDNN) && self.has(Library::Cudart) {
            let before_imports = loads.len() - self.frameworks.len();
            loads.insert(before_imports, Step::load_check(TOGETHER));
        }
        Ok([loads, self.warm_ups(&steps), steps].concat())
    }

    /// Returns the steps that open each library and each cuDNN sub-library, and import the
    /// framework.
    pub fn load_checks(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for library in self.libraries.keys() {
            steps.push(Step::load_check(library.key()));
        }
        for part in self.all_cudnn_parts() {
            steps.push(Step::load_check(&format!("{CUDNN_PART_PREFIX}{part}")));
        }
        for (framework, python) in self.frameworks {
            let action = script(framework, python, None);
            steps.push(Step::load(&framework.name, CheckKind::Import, action));
        }
        steps
    }

    /// Returns the sub-libraries that this major version of cuDNN requires, and then any others
    /// that the cell has.
    fn all_cudnn_parts(&self) -> Vec<&str> {
        let main_library = self.libraries.get(&Library::CUDNN);
        let required = match main_library.and_then(|name| LibraryName::parse(name)?.suffix) {
            Some(version) => cudnn_parts(version.major()),
            None => &[],
        };
        let others = self
            .cudnn_parts
            .iter()
            .map(String::as_str)
            .filter(|part| !required.contains(part));
        required.iter().copied().chain(others).collect()
    }

    /// Names the workloads that run on a GPU whatever the matrix lists, so that the verdict `works`
    /// always rests on verified numbers.
    fn reference_checks(&self) -> Vec<String> {
        if self.gpus.is_empty() {
            return Vec::new();
        }

        let mut names = Vec::new();
        if self.has(Library::CUDNN) {
            names
                .extend(["pool-backward", "batchnorm-backward", "conv-backward"].map(String::from));
        }
        // The CUDA runtime, and NVIDIA's add-on libraries other than cuDNN (NCCL, say), have no
        // reference check of their own. If the cell has no cuDNN or framework to verify either,
        // `gemm` is listed even without cuBLAS. It is then skipped, so the cell cannot get `works`
        // without having computed anything.
        let needs_a_result = self
            .libraries
            .keys()
            .any(|library| matches!(library, Library::Cudart | Library::Component(_)));
        let computes_otherwise = self.has(Library::CUDNN) || !self.frameworks.is_empty();
        if self.has(Library::Cublas) || (needs_a_result && !computes_otherwise) {
            names.push("gemm".into());
        }
        if self.has(Library::Nvrtc) {
            names.push("jit-kernel".into());
        }
        for (framework, _) in self.frameworks {
            let operation = framework.main_operation();
            names.extend(operation.map(|it| it.workload_name(&framework.name)));
        }
        names
    }

    /// Returns a warm-up for each built-in workload among `steps`, if the cell needs warm-ups.
    /// A user's command gets none, since running it twice could change its result.
    fn warm_ups(&self, steps: &[Step]) -> Vec<Step> {
        let Some(timeout) = self.warm_up else {
            return Vec::new();
        };
        steps
            .iter()
            .filter(|step| matches!(step.action, Action::Native { .. } | Action::Script { .. }))
            .map(|step| Step {
                name: format!("warm-up of {}", step.name),
                kind: CheckKind::WarmUp,
                timeout,
                ..step.clone()
            })
            .collect()
    }

    fn wheel_imports(&self) -> impl Iterator<Item = Step> {
        self.own_wheels.iter().map(|(name, modules)| {
            let package = catalog::packages()
                .iter()
                .find(|it| it.is_installed_by(name));
            let action = Action::Import {
                modules: modules.clone(),
                check: package.and_then(|it| it.check.clone()),
            };
            Step::load(&format!("import {name}"), CheckKind::WheelImport, action)
        })
    }

    /// Returns the step for a workload. It is a skip if the cell cannot run the workload.
    fn workload_step(
        &self,
        workload: &Workload,
        expand: impl Fn(&str) -> Result<String, Error>,
    ) -> Result<Step, Error> {
        let name = &workload.name;
        let (kind, action) = if let Some(command) = &workload.command {
            let kind = CheckKind::Command {
                gpu: command.gpus > 0,
                is_setup: command.is_setup,
            };
            let argv = command.argv.iter().map(|argument| expand(argument));
            (
                kind,
                self.command_action(command, argv.collect::<Result<_, _>>()?),
            )
        } else if let Some(native) = WORKLOADS.iter().find(|native| native.name == name) {
            (CheckKind::Native, self.native_action(name, native.needs))
        } else {
            (CheckKind::Framework, self.framework_action(name))
        };
        Ok(Step {
            name: name.clone(),
            kind,
            timeout: workload.timeout,
            is_timed: true,
            action,
        })
    }

    fn command_action(&self, command: &Command, argv: Vec<String>) -> Action {
        let Some(gpus) = self.gpus.get(..command.gpus) else {
            if self.gpus.is_empty() {
                return skip("the cell has no GPU".into());
            }
            return skip(format!(
                "it needs {}, and this runner has fewer of one model",
                text::count(command.gpus, "GPU")
            ));
        };
        if let (Some(needed), Some(available)) = (command.memory_bytes, self.memory_bytes)
            && needed > available
        {
            return skip(format!(
                "it needs {:.2} of memory, and this runner has {:.2}",
                ByteSize(needed).display(),
                ByteSize(available).display()
            ));
        }

        // An empty list gives the command the cell's first GPU.
        let mut uuids = Vec::new();
        if gpus.len() > 1 {
            uuids.extend(gpus.iter().map(|gpu| gpu.uuid.clone()));
        }
        Action::Command {
            argv,
            expect_output: command.expect_output.clone(),
            is_setup: command.is_setup,
            gpus: uuids,
            resources: command.resources.clone(),
        }
    }

    fn native_action(&self, name: &str, needs: &[Library]) -> Action {
        match needs.iter().find(|library| !self.has(**library)) {
            Some(missing) => skip(format!("the cell lacks {}", missing.title())),
            None => Action::Native {
                check: name.to_owned(),
            },
        }
    }

    fn framework_action(&self, name: &str) -> Action {
        for (framework, python) in self.frameworks {
            for operation in &framework.operations {
                if operation.workload_name(&framework.name) == name {
                    return script(framework, python, Some(*operation));
                }
            }
        }
        skip("the cell lacks that framework".into())
    }

    fn has(&self, library: Library) -> bool {
        self.libraries.contains_key(&library)
    }
}

fn skip(reason: String) -> Action {
    Action::Skip { reason }
}

fn script(framework: &Framework, python: &str, operation: Option<Operation>) -> Action {
    Action::Script {
        python: python.to_owned(),
        adapter: Adapter::for_framework(framework),
        operation,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Component, v};

    /// Returns the steps of a cell that has a GPU and these libraries, and lists no workload.
    fn steps_on_gpu(libraries: &[Library]) -> Vec<Step> {
        let gpu = Gpu {
            name: "A100".into(),
            capability: v("8.0"),
            uuid: "GPU-0".into(),
        };
        let libraries = libraries
            .iter()
            .map(|library| (*library, format!("lib{}.so", library.key())))
            .collect();
        let builder = StepBuilder {
            libraries: &libraries,
            cudnn_parts: &[],
            frameworks: &[],
            own_wheels: &[],
            gpus: &[gpu],
            memory_bytes: None,
            warm_up: None,
        };
        builder.steps(&[], |text| Ok(text.into())).unwrap()
    }

    #[test]
    fn every_component_gets_a_load_check_and_a_reference_check() {
        for library in Component::axes().map(Library::Component) {
            let steps = steps_on_gpu(&[library]);
            assert_eq!(steps[0].name, library.key());
            assert_eq!(steps[0].kind, CheckKind::Load);
            assert_eq!(steps[1].kind, CheckKind::Native, "{library:?}");
        }
    }

    #[test]
    fn a_runtime_without_cublas_gets_a_skipped_reference_check() {
        let steps = steps_on_gpu(&[Library::Cudart]);
        assert_eq!(steps[1].name, "gemm");
        assert!(matches!(steps[1].action, Action::Skip { .. }));
    }
}
