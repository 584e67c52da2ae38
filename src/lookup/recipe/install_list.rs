//! Sorts the packages of a test result by the tool that installs them (pip, conda or tar), and
//! writes each tool's commands for `knowngood export`. No package is dropped silently: each is
//! installed, is named in a comment, only served the test machine, or is an error.

use indexmap::IndexSet;

use super::format::{NoRecipe, RecipeFormat};
use super::library_links::LINK_LIBRARIES;
use crate::model::{Axis, CellResult, Component, LockedPackage, Version};
use crate::util::text;

/// The Python to install when there are wheels and the tested environment had no Python from conda.
const FALLBACK_PYTHON: &str = "python=3.12";

/// A result's packages, sorted by the tool that installs them.
#[derive(Default)]
pub struct InstallList<'a> {
    /// pip's arguments: `name==version`, or the path of a user's wheel.
    pub wheels: IndexSet<String>,
    /// conda's arguments: `name=version=build`.
    conda_specs: Vec<String>,
    /// Whether `conda_specs` lack a Python and its dependencies, which conda must then solve.
    needs_python: bool,
    /// The libraries that the matrix supplied itself, each as a folder or a tar archive.
    pub custom_layers: Vec<&'a LockedPackage>,
    /// The projects that were built from their sources, which no recipe can name.
    pub projects: Vec<&'a LockedPackage>,
}

impl<'a> InstallList<'a> {
    /// Sorts a result's packages, or says why one of them cannot be installed in this format.
    pub fn new(result: &'a CellResult, format: RecipeFormat) -> Result<Self, NoRecipe> {
        if result.packages.iter().any(|it| it.source == "found") {
            return Err(NoRecipe::Existing);
        }
        if result.packages.is_empty() {
            return Err(NoRecipe::NoPackages);
        }
        if result.platform != "linux" {
            return Err(NoRecipe::NotLinux(result.platform.clone()));
        }

        let mut list = Self::default();
        for package in &result.packages {
            if package.source == "built" {
                list.projects.push(package);
            } else if !belongs_to_test_machine(&package.layer) {
                list.add(package, result, format)?;
            }
        }
        let mut specs = list.conda_specs.iter();
        let has_python = specs.any(|spec| spec.starts_with("python="));
        list.needs_python = !has_python && !list.wheels.is_empty();
        Ok(list)
    }

    fn add(
        &mut self,
        package: &'a LockedPackage,
        result: &CellResult,
        format: RecipeFormat,
    ) -> Result<(), NoRecipe> {
        let LockedPackage {
            layer,
            name,
            version,
            file,
            ..
        } = package;
        // Results may come from anywhere, and these words end up in a shell.
        if ![name, version, file].iter().all(|word| is_safe(word)) {
            return Err(NoRecipe::UnsafeName(text::printable(file)));
        }

        let axis = Axis::from_key(layer);
        let is_library = matches!(axis, Some(Axis::Cuda | Axis::Component(_)));
        let is_wheel = file.ends_with(".whl");
        match package.source.as_str() {
            "pypi" => {
                self.wheels.insert(format!("{name}=={version}"));
            }
            "conda" if format != RecipeFormat::Pip => self.conda_specs.push(conda_spec(package)),
            // A virtual environment uses the system's Python of the same series.
            "conda" if axis == Some(Axis::Python) => {}
            "conda" => {
                let wheel =
                    equivalent_wheel(package, result).ok_or_else(|| NoRecipe::NotOnPypi {
                        name: name.clone(),
                        version: version.clone(),
                    })?;
                self.wheels.insert(wheel);
            }
            source if is_wheel && (source == "path" || is_library) => {
                self.wheels.insert(format!("./{file}"));
            }
            _ if is_library && self.can_unpack(file) => self.custom_layers.push(package),
            _ => {
                return Err(NoRecipe::NotOnAnyIndex {
                    layer: text::printable(layer),
                    file: file.clone(),
                });
            }
        }
        Ok(())
    }

    /// Whether `cp` or `tar` can install a file of this name from the current folder.
    fn can_unpack(&self, file: &str) -> bool {
        let has_a_name = !file.is_empty() && !file.starts_with('.');
        let is_zip = file.ends_with(".zip") || file.ends_with(".conda");
        let is_taken = self.custom_layers.iter().any(|other| other.file == file);
        has_a_name && !is_zip && !is_taken
    }

    /// Returns the commands with which `conda`, or a tool like it, creates the environment.
    pub fn create_commands(&self, conda: &str) -> Vec<String> {
        let mut command =
            format!(r#"{conda} create -y -p "$env" --override-channels -c conda-forge"#);
        let mut specs = self.conda_specs.clone();
        if self.needs_python {
            specs.insert(0, FALLBACK_PYTHON.into());
        } else {
            // Everything is listed, so solving dependencies could only add a second CUDA.
            command += " --no-deps";
        }

        let mut commands = vec![wrap_arguments(&command, &specs)];
        if !self.wheels.is_empty() {
            commands.push(r#""$env/bin/python" -m ensurepip"#.into());
        }
        commands
    }

    /// Returns the commands that add the wheels and custom layers, and then link the libraries.
    pub fn install_commands(&self) -> Vec<String> {
        let mut commands = Vec::new();
        if !self.wheels.is_empty() {
            let pip = r#""$env/bin/python" -m pip install --no-deps"#;
            commands.push(wrap_arguments(pip, &self.wheels));
        }
        for LockedPackage { layer, file, .. } in &self.custom_layers {
            let folder = format!(r#""$env/lib/custom-{layer}""#);
            commands.push(format!("mkdir -p {folder}"));
            commands.push(format!(
                "if [ -d ./{file} ]; then cp -R ./{file}/. {folder}; \
                 else tar -xf ./{file} -C {folder}; fi"
            ));
        }
        commands.push(r#"mkdir -p "$env/cuda-libraries""#.into());
        commands.push(LINK_LIBRARIES.clone());
        commands
    }
}

/// Whether the packages with this `layer` (their role, such as `cuda` or `os`) only set up the
/// test: tools, OS, driver, or a stray, which is a library that is wrong on purpose.
fn belongs_to_test_machine(layer: &str) -> bool {
    let axis = Axis::from_key(layer);
    layer == "tools" || matches!(axis, Some(Axis::Os | Axis::Driver | Axis::Stray))
}

/// Whether a word needs no quotes in a shell, and cannot be taken for an option.
fn is_safe(word: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.+!".contains(c);
    !word.starts_with('-') && word.chars().all(is_plain)
}

fn conda_spec(package: &LockedPackage) -> String {
    let stem = package.file.trim_end_matches(".conda");
    let stem = stem.trim_end_matches(".tar.bz2");
    let build = stem.rsplit('-').next().unwrap_or_default();
    format!("{}={}={build}", package.name, package.version)
}

/// Returns the pip requirement for the same release as the conda package of an NVIDIA library such
/// as cuDNN, if PyPI has it.
fn equivalent_wheel(package: &LockedPackage, result: &CellResult) -> Option<String> {
    let component = Component::from_key(&package.layer)?;
    let cuda = Version::leading(result.resolved.get(Axis::Cuda.key())?)?;
    let wheel = component.wheel_name(cuda.major())?;
    let version = Version::leading(&package.version)?;

    // Every cuDNN 9 release has a wheel with the same version, but only some of cuDNN 8 do.
    if component == Component::CUDNN {
        return (version.major() >= 9).then(|| format!("{wheel}=={}", package.version));
    }
    let first_wheel = component.first_wheel.as_ref();
    if !component.conda.contains(&package.name) || first_wheel.is_some_and(|first| version < *first)
    {
        return None;
    }
    // conda-forge's fourth number is a build number, which a wheel may not have.
    Some(format!("{wheel}=={}.*", version.truncated(3)))
}

/// Returns a command with its arguments on continuation lines of about 100 columns.
fn wrap_arguments<'a>(command: &str, arguments: impl IntoIterator<Item = &'a String>) -> String {
    let mut lines = vec![command.to_owned()];
    for argument in arguments {
        let argument = text::shell_word(argument);
        match &mut lines[..] {
            [_, .., last] if last.len() + argument.len() < 100 => *last += &format!(" {argument}"),
            _ => lines.push(format!("  {argument}")),
        }
    }
    lines.join(" \\\n")
}
