//! Writes commands for the installer of one Python environment.

use crate::lookup::InstallCommand;

/// A command, and what it does.
#[derive(Clone, Debug)]
pub struct Cure {
    pub description: String,
    pub command: String,
}

/// pip or uv, aimed at one interpreter.
pub struct Installer {
    /// The interpreter as a shell takes it, with any options that it needs.
    pub python: String,
    pub is_uv: bool,
    pub is_on_windows: bool,
}

impl Installer {
    /// Returns `install` with these arguments, which are quoted already.
    pub fn install(&self, arguments: &str) -> String {
        self.call("install", arguments)
    }

    /// Returns the calls that install an answer of `lookup`. With `is_forced`, packages that are
    /// there already are installed again.
    pub fn install_answer(&self, command: &InstallCommand, is_forced: bool) -> Vec<String> {
        let force = if is_forced { "--force-reinstall " } else { "" };
        let steps = command.steps.iter();
        steps
            .map(|step| self.install(&format!("{force}{}", step[usize::from(self.is_uv)])))
            .collect()
    }

    /// Returns the call that removes these projects, or nothing if there are none.
    pub fn uninstall(&self, projects: &[&str]) -> Option<String> {
        let verb = if self.is_uv {
            "uninstall"
        } else {
            "uninstall -y"
        };
        (!projects.is_empty()).then(|| self.call(verb, &projects.join(" ")))
    }

    /// Returns the calls that replace an extension with a build for the framework that is there. The
    /// installer takes a release whose requirements allow `framework`, or compiles one against it.
    pub fn rebuild(&self, extension: &str, framework: Option<&str>) -> Vec<String> {
        let cache = if self.is_uv {
            "--no-cache"
        } else {
            "--no-cache-dir"
        };
        let requirements = Vec::from_iter([extension].into_iter().chain(framework)).join(" ");
        let install = self.install(&format!("--no-build-isolation {cache} {requirements}"));
        self.uninstall(&[extension])
            .into_iter()
            .chain([install])
            .collect()
    }

    /// Joins calls into one command. Windows PowerShell has no `&&`, so there each has its own line.
    pub fn join(&self, calls: &[String]) -> String {
        calls.join(if self.is_on_windows { "\n" } else { " && " })
    }

    fn call(&self, verb: &str, arguments: &str) -> String {
        match (self.is_uv, self.python.trim_start_matches("& ")) {
            (true, python) => format!("uv pip {verb} --python {python} {arguments}"),
            (false, _) => format!("{} -m pip {verb} {arguments}", self.python),
        }
    }
}
