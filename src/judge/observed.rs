//! The input for judging a cell, one tested combination of versions: the libraries, driver and GPU
//! that it was given, and the reports of its checks, the processes that ran in it.

use crate::explain::AdviceContext;
use crate::model::{
    CheckReport, Component, Coordinates, DriverMode, Error, ExpectedLibraries, Framework,
    FrameworkBuild, Gpu, MappedFile, Platform, Version,
};

/// What a cell was given, and what its checks reported.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub reports: &'a [CheckReport],
    /// Why the reports are incomplete, if they are.
    pub cut_short: Option<&'a Error>,
    /// The library files that the cell was given.
    pub expected: &'a ExpectedLibraries,
    /// The exact value of each dimension of the matrix, as the result will publish it.
    pub resolved: &'a Coordinates,
    pub gpu: Option<&'a Gpu>,
    pub driver_mode: Option<DriverMode>,
    /// The version of the runner's driver, if the cell is meant to use that driver.
    pub host_driver: Option<&'a Version>,
    pub framework: Option<&'static Framework>,
    /// The further frameworks of an environment that existed already.
    pub other_frameworks: &'a [&'static Framework],
    /// The catalog's row for the framework's build. It fills in what the framework does not report.
    pub build: Option<&'a FrameworkBuild>,
}

impl<'a> Observed<'a> {
    /// Returns the cell as it concerns one check, with the framework that the check runs.
    pub(super) fn for_check(&self, report: &CheckReport) -> Self {
        let is_run = |framework: &&Framework| {
            let mut operations = framework.operations.iter();
            report.name == framework.name
                || operations.any(|it| it.workload_name(&framework.name) == report.name)
        };
        let other = self.other_frameworks.iter().copied().find(is_run);
        Self {
            framework: other.or(self.framework),
            ..*self
        }
    }

    /// Returns every file that any check mapped, in the order of the checks.
    pub(super) fn mapped_files(&self) -> impl Iterator<Item = &'a MappedFile> + use<'a> {
        self.reports.iter().flat_map(|report| &report.mapped)
    }

    /// Returns the separately released libraries, such as NCCL, whose version the cell chose. cuDNN
    /// is left out because it has stricter rules of its own.
    pub(super) fn chosen_components(&self) -> impl Iterator<Item = Component> {
        Component::axes().filter(|component| {
            let mut files = self.expected.files.iter();
            *component != Component::CUDNN && files.any(|file| file.axis == component.key)
        })
    }

    /// Returns what the wording of a fix needs to know about the cell.
    pub(super) fn advice_context(&self) -> AdviceContext {
        AdviceContext {
            gpu_arch: self.gpu.map(|gpu| gpu.capability.clone()),
            gpu_name: self.gpu.map(|gpu| gpu.name.clone()),
            framework: self.framework,
            on_windows: Platform::HOST.is_windows(),
            ..AdviceContext::default()
        }
    }
}
