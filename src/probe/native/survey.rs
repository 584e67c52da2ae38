//! Finds the Python, the packages and NVIDIA's libraries of an environment that exists already. It
//! loads and imports none of them.

use std::path::Path;

use crate::catalog;
use crate::host::discover;
use crate::host::python::{self, Python, PythonError};
use crate::model::{Fact, Fault, FoundPackage, FoundPython, Library, Survey};
use crate::probe::check::{Check, Stop};
use crate::util::requirement::project_name;

/// The check that searches the Python on `PATH`.
pub const ENVIRONMENT: &str = "environment";
/// The check that also searches where the loader does.
pub const IMAGE: &str = "image";

pub fn run(check: &Check) -> Result<(), Stop> {
    let frameworks = catalog::frameworks().iter();
    let modules: Vec<&str> = frameworks.filter_map(|it| it.module.as_deref()).collect();
    let python = match python::active(&modules) {
        Ok(python) => python,
        // This is Python 2, which the checks cannot use.
        Err(PythonError::Broken {
            last_error_line, ..
        }) if last_error_line.starts_with("SyntaxError") => None,
        Err(error) => {
            return Err(Fault::Import {
                message: error.to_string(),
            }
            .into());
        }
    };

    let mut libraries = python
        .as_ref()
        .map(discover::in_environment)
        .unwrap_or_default();
    // A Python that has its own CUDA does not mix it with the image's.
    if check.request.name == IMAGE && !libraries.contains_key(&Library::Cudart) {
        for (library, file) in discover::on_machine() {
            libraries.entry(library).or_insert(file);
        }
    }
    libraries.remove(&Library::Driver);

    let mut survey = Survey::default();
    if let Some(cudnn) = libraries.get(&Library::CUDNN) {
        survey.cudnn_parts = discover::cudnn_parts_beside(cudnn);
        if let Some(python) = &python {
            survey.expected = discover::recorded_libraries(python, cudnn);
        }
    }
    for (library, file) in libraries {
        survey.libraries.insert(library, file.display().to_string());
    }
    if let Some(python) = python {
        survey.packages = packages(&python);
        let program = Path::new(&python.executable)
            .file_name()
            .unwrap_or_default();
        survey.python = Some(FoundPython {
            program: program.to_string_lossy().into_owned(),
            version: python.version,
            modules: python.modules,
        });
    }
    check.report(Fact::Survey {
        survey: Box::new(survey),
    });
    Ok(())
}

/// Lists the installed packages. Of two with one name, the first on `sys.path` counts.
fn packages(python: &Python) -> Vec<FoundPackage> {
    let mut packages: Vec<FoundPackage> = Vec::new();
    for folder in python
        .search_path
        .iter()
        .flat_map(|site| discover::files_in(site))
    {
        let is_metadata = folder
            .extension()
            .is_some_and(|it| it == "dist-info" || it == "egg-info");
        let stem = folder.file_stem().unwrap_or_default().to_string_lossy();
        let mut parts = stem.split('-');
        let name = project_name(parts.next().unwrap_or_default());
        if !is_metadata || packages.iter().any(|other| other.name == name) {
            continue;
        }
        let mut files = Vec::new();
        if catalog::packages()
            .iter()
            .any(|package| package.is_installed_by(&name))
        {
            let record = std::fs::read_to_string(folder.join("RECORD")).unwrap_or_default();
            let paths = record.lines().filter_map(|line| line.split(',').next());
            files.extend(
                paths
                    .filter(|path| path.matches('/').count() < 2)
                    .map(str::to_owned),
            );
        }
        let version = parts.next().unwrap_or_default().to_owned();
        packages.push(FoundPackage {
            name,
            version,
            files,
        });
    }
    packages
}
