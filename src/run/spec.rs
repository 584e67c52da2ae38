//! Builds the instructions for the probe, the part of knowngood that runs inside a cell (the
//! environment of one combination of versions). They list the checks to run, the environment
//! variables and the search paths.

use std::path::Path;
use std::sync::Arc;

use super::launch;
use super::plan::PlannedCell;
use super::resources;
use super::source::EnvironmentSource;
use crate::catalog;
use crate::environment::{Environment, frameworks_in};
use crate::matrix::Settings;
use crate::model::{
    Axis, BuiltinWorkload, Coordinates, Error, Framework, Gpu, Library, LibraryName, Platform,
    Survey, Version, Workload,
};
use crate::probe::{ProbeSpec, StepBuilder, WORKLOADS};
use crate::util::files;

/// Everything that one cell's spec is made from.
pub struct SpecBuilder<'a> {
    pub plan: &'a PlannedCell,
    pub environment: &'a Environment,
    /// What was found in an environment that existed already.
    pub survey: Option<&'a Survey>,
    /// The cell's exact versions, with its driver and GPU.
    pub resolved: &'a Coordinates,
    pub gpus: &'a [Gpu],
    pub settings: &'a Settings,
    /// The matrix's folder.
    pub folder: &'a Path,
    /// The memory of the machine, if it is known.
    pub memory_bytes: Option<u64>,
    /// Whether workloads are also timed.
    pub benches: bool,
}

impl SpecBuilder<'_> {
    /// Returns the spec that first loads the cell's libraries and framework, and then runs
    /// `workloads`.
    pub fn build(&self, workloads: &[Arc<Workload>]) -> Result<ProbeSpec, Error> {
        let environment = self.environment;
        let mut values = self.plan.cell.axes();
        values.extend(self.resolved.clone());

        let mut libraries = environment.libraries.clone();
        if !self.gpus.is_empty() && self.plan.cell.has_stack() {
            libraries
                .entry(Library::Driver)
                .or_insert(Platform::HOST.driver_library().into());
        }

        let frameworks = self.frameworks();
        let step_builder = StepBuilder {
            libraries: &libraries,
            cudnn_parts: &environment.cudnn_parts,
            frameworks: &frameworks,
            own_wheels: &environment.own_wheels,
            gpus: self.gpus,
            memory_bytes: self.memory_bytes,
            warm_up: self
                .may_need_ptx(&values)
                .then_some(self.settings.limits.warm_up),
        };
        let workloads: Vec<Arc<Workload>> = workloads
            .iter()
            .filter(|workload| self.applies(workload))
            .cloned()
            .collect();
        let steps = step_builder.steps(&workloads, |argument| self.fill(argument, &values))?;

        let mut spec = ProbeSpec {
            steps,
            secrets: resources::secrets(std::slice::from_ref(&self.plan.cell)),
            libraries,
            benches: self.benches,
            env: self.variables(&values),
            python: self.found_python().map(str::to_owned),
            ..launch::search_paths(environment)
        };
        for folder in spec.data_folders_mut() {
            *folder = files::locate(self.folder, folder);
        }
        Ok(spec)
    }

    /// Returns the cell's frameworks, each with the Python that has it.
    fn frameworks(&self) -> Vec<(&Framework, &str)> {
        if let Some((survey, python)) = self.survey.zip(self.found_python()) {
            return Vec::from_iter(frameworks_in(survey).0.into_iter().map(|it| (it, python)));
        }
        Vec::from_iter(match &self.plan.source {
            EnvironmentSource::Assembled(_) => self.plan.cell.framework_spec().zip(Some("python")),
            EnvironmentSource::Host(host) => host
                .framework
                .zip(host.python.as_ref().map(|it| &*it.executable)),
        })
    }

    fn found_python(&self) -> Option<&str> {
        Some(&self.survey?.python.as_ref()?.program)
    }

    /// Whether the GPU may be newer than the libraries, so that the driver must compile their PTX.
    fn may_need_ptx(&self, values: &Coordinates) -> bool {
        let Some(gpu) = self.gpus.first() else {
            return false;
        };
        let cuda = self.release(Library::Cudart, values);
        let cudnn = self.release(Library::CUDNN, values);
        catalog::may_need_ptx(cuda.as_ref(), cudnn.as_ref(), gpu)
    }

    /// Returns a library's release, as far as it is known before the cell runs.
    fn release(&self, library: Library, values: &Coordinates) -> Option<Version> {
        if let EnvironmentSource::Host(host) = &self.plan.source {
            return host.release(library);
        }
        if let Some(Ok(version)) = values.get(library.axis().key()).map(|text| text.parse()) {
            return Some(version);
        }
        // A library that the user supplies has a name instead of a version on its axis, but its
        // file names end in a version.
        let mut files = self.environment.expected.asked(library.key());
        files.find_map(|file| LibraryName::parse(&file.path)?.suffix)
    }

    /// Whether to run a workload. One that the matrix only implied, with `builtin`, is left out
    /// where the cell has no package of a library that it calls, as when a framework carries its
    /// CUDA inside its own wheel.
    fn applies(&self, workload: &Workload) -> bool {
        let native = WORKLOADS.iter().find(|native| native.name == workload.name);
        match native {
            Some(native) if workload.is_implied => native
                .needs
                .iter()
                .all(|library| self.has_layer_for(*library)),
            None if workload.is_implied => self.frameworks().iter().any(|(framework, _)| {
                BuiltinWorkload::for_framework(framework).any(|it| it.name == workload.name)
            }),
            _ => true,
        }
    }

    fn has_layer_for(&self, library: Library) -> bool {
        if let Some(survey) = self.survey {
            let library = if library == Library::Driver {
                Library::Cudart
            } else {
                library
            };
            return survey.libraries.contains_key(&library);
        }
        // The driver is usually the machine's, and every cell with a CUDA gets one.
        let axis = match library.axis() {
            Axis::Driver => Axis::Cuda,
            axis => axis,
        };
        self.environment
            .expected
            .files
            .iter()
            .any(|file| file.axis == axis.key())
    }

    /// Fills in the `{name}` placeholders of a command's argument.
    fn fill(&self, argument: &str, values: &Coordinates) -> Result<String, Error> {
        // What was typed on the command line has no placeholders.
        if let EnvironmentSource::Host(_) = self.plan.source {
            return Ok(argument.to_owned());
        }
        self.settings.fill(argument, values).map_err(|name| {
            Error::Input(format!(
                "A command uses {{{name}}}, and this cell has no {name}. \
                 Give that workload a `where`."
            ))
        })
    }

    /// Returns a variable `KNOWNGOOD_<AXIS>` for each axis, and then the matrix's `env`.
    fn variables(&self, values: &Coordinates) -> Vec<(String, String)> {
        let mut variables = Vec::new();
        if self.plan.source.tests_the_machine() {
            return variables;
        }
        for (key, value) in values {
            let name = key.to_uppercase().replace('-', "_");
            variables.push((format!("KNOWNGOOD_{name}"), value.clone()));
        }
        if self.plan.cell.is_as_installed() {
            variables.push(("KNOWNGOOD_AS_INSTALLED".into(), "1".into()));
        }
        variables.extend(self.settings.variables(values));
        variables
    }
}
