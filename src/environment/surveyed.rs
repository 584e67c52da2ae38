//! Turns what the probe found in an existing environment into things to check.

use super::assemble::modules::WheelModules;
use super::assembled::Environment;
use super::host::has_framework;
use crate::catalog::{self, GpuPackage, Role};
use crate::model::{Framework, LockedPackage, Survey};

/// Returns the frameworks to test, and those that are installed only in a build for the CPU. An
/// environment that has no other is tested with those, and so fails.
pub fn frameworks_in(survey: &Survey) -> (Vec<&'static Framework>, Vec<&'static Framework>) {
    let modules = survey.python.as_ref().map_or(&[][..], |it| &it.modules);
    let installed = catalog::frameworks()
        .iter()
        .filter(|it| has_framework(modules, it));
    let is_gpu_build = |framework: &&Framework| {
        let name = framework.like.as_ref().unwrap_or(&framework.name);
        let packages = catalog::packages().iter().filter(|it| it.name == *name);
        let mut projects = packages.flat_map(|package| &package.projects);
        projects.any(|project| survey.packages.iter().any(|found| found.name == *project))
    };
    match installed.partition::<Vec<_>, _>(is_gpu_build) {
        (for_gpu, others) if for_gpu.is_empty() => (others, for_gpu),
        both => both,
    }
}

impl Environment {
    /// Adds the libraries to load and the packages to import. It adds no file.
    pub fn add_survey(&mut self, survey: &Survey) {
        self.libraries.extend(survey.libraries.clone());
        self.cudnn_parts.clone_from(&survey.cudnn_parts);
        self.expected.files.extend(survey.expected.files.clone());

        let was_installed = self.packages.iter().any(|it| it.layer == "packages");
        for found in &survey.packages {
            // A framework has a check of its own, which also loads the libraries that it needs.
            let is_checked = |package: &GpuPackage| {
                package.is_installed_by(&found.name)
                    && package.role == Role::Application
                    && package.framework().is_none()
            };
            let modules = WheelModules::of_files(found.name.clone(), &found.files).to_import();
            if catalog::packages().iter().any(is_checked)
                && !modules.is_empty()
                && self.own_wheels.iter().all(|(name, _)| *name != found.name)
            {
                self.own_wheels.push((found.name.clone(), modules));
            }
            if !was_installed {
                self.packages.push(LockedPackage {
                    layer: "packages".into(),
                    source: "found".into(),
                    name: found.name.clone(),
                    version: found.version.clone(),
                    file: String::new(),
                    sha256: String::new(),
                });
            }
        }
    }
}
