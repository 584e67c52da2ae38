//! Describes what is already installed, on this machine and in a Python, as environments to test.
//! Nothing is downloaded or copied: the libraries are opened where they are.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::assembled::Environment;
use crate::catalog;
use crate::host::discover;
use crate::host::python::Python;
use crate::model::{ExpectedLibraries, Framework, Library, LibraryName, Version};

/// One installed thing to test: the machine's libraries, a Python's libraries, or one framework.
#[derive(Default)]
pub struct HostEnvironment {
    /// The file to open for each library. A framework finds its own, and so has only the driver.
    pub libraries: BTreeMap<Library, PathBuf>,
    /// The Python that it belongs to. `None` for the machine's own libraries.
    pub python: Option<Arc<Python>>,
    pub framework: Option<&'static Framework>,
    /// The files that pip recorded for cuDNN's wheel. They reveal a file that was replaced since.
    expected: ExpectedLibraries,
}

impl HostEnvironment {
    /// Finds the machine's libraries, those of `python` and each of its frameworks, in that order.
    /// If there is none, the list has one environment with no library but perhaps the driver.
    pub fn discover(python: Option<Python>) -> Vec<Self> {
        let machine = discover::on_machine();
        let mut driver = machine.clone();
        driver.retain(|library, _| *library == Library::Driver);

        let mut environments = match python {
            Some(python) => Self::in_python(Arc::new(python), &driver),
            None => Vec::new(),
        };
        if machine.len() > driver.len() || environments.is_empty() {
            let machine = Self {
                libraries: machine,
                ..Self::default()
            };
            environments.insert(0, machine);
        }
        environments
    }

    fn in_python(python: Arc<Python>, driver: &BTreeMap<Library, PathBuf>) -> Vec<Self> {
        let mut libraries = discover::in_environment(&python);
        let expected = match libraries.get(&Library::CUDNN) {
            Some(cudnn) => discover::recorded_libraries(&python, cudnn),
            None => ExpectedLibraries::default(),
        };
        let environment = |libraries, framework| Self {
            libraries,
            python: Some(Arc::clone(&python)),
            framework,
            expected: expected.clone(),
        };

        let mut environments = Vec::new();
        if !libraries.is_empty() {
            libraries.extend(driver.clone());
            environments.push(environment(libraries, None));
        }
        for framework in catalog::frameworks() {
            if has_framework(&python.modules, framework) {
                environments.push(environment(driver.clone(), Some(framework)));
            }
        }
        environments
    }

    /// Returns the [`Environment`] that checks are built from. Its tree of files is empty.
    pub fn to_environment(&self) -> Environment {
        let mut environment = Environment {
            expected: self.expected.clone(),
            ..Environment::default()
        };
        for (library, path) in &self.libraries {
            environment
                .libraries
                .insert(*library, path.to_string_lossy().into_owned());
        }
        if let Some(cudnn) = self.libraries.get(&Library::CUDNN) {
            environment.cudnn_parts = discover::cudnn_parts_beside(cudnn);
        }
        environment
    }

    /// Returns as much of a library's release as pip's record or the name of its real file tells.
    pub fn release(&self, library: Library) -> Option<Version> {
        let mut recorded = self.expected.asked(library.key());
        if let Some(release) = recorded.find_map(|file| file.release.clone()) {
            return Some(release);
        }
        let file = dunce::canonicalize(self.libraries.get(&library)?).ok()?;
        LibraryName::parse(&file.to_string_lossy())?.suffix
    }
}

/// Whether the framework is among the installed `modules`. A framework that is only another name for a different
/// one is left out, since the same package would be tested twice.
pub fn has_framework(modules: &[String], framework: &Framework) -> bool {
    let is_alias = framework.like.is_some() && framework.add_on.is_none();
    let module = framework.module.as_ref();
    !is_alias && module.is_some_and(|module| modules.contains(module))
}
