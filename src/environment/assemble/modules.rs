//! Works out from the file list of a user's own wheel which modules it has, and which of them a
//! check should import to show that the wheel works.

use std::collections::{BTreeMap, BTreeSet};

use crate::packages::Layer;
use crate::util::requirement::{project_name, wheel_project};
use crate::util::text;

/// Top-level names that many wheels ship by mistake. Each may also end in an `s`.
const SHIPPED_BY_MISTAKE: [&str; 10] = [
    "benchmark",
    "conftest",
    "demo",
    "doc",
    "example",
    "noxfile",
    "script",
    "setup",
    "test",
    "tool",
];

/// The files of one of the user's own wheels, as they lie in site-packages.
pub struct WheelModules<'a> {
    /// The wheel's normalised project name.
    pub project: String,
    files: BTreeSet<&'a str>,
}

impl<'a> WheelModules<'a> {
    pub fn new(wheel: &'a Layer) -> Self {
        Self::of_files(
            wheel_project(&wheel.manifest.label),
            wheel.manifest.files.keys(),
        )
    }

    pub fn of_files(project: String, paths: impl IntoIterator<Item = &'a String>) -> Self {
        let files = paths
            .into_iter()
            .map(|path| in_site_packages(path))
            .collect();
        Self { project, files }
    }

    /// Returns each module that lies inside no other package: `mine`, or in a namespace
    /// `company.mine`.
    pub fn top_level(&self) -> BTreeSet<String> {
        self.files
            .iter()
            .filter_map(|path| self.top_level_module(path))
            .collect()
    }

    /// Returns the modules to import: the one named like the project, and each top-level package or
    /// extension module. Any other top-level file may be a script, a plug-in or a plain library, so
    /// it is imported only if there is nothing else.
    pub fn to_import(&self) -> Vec<String> {
        let packages_and_extensions = self.files.iter().filter(|path| {
            // An extension module has a tag in its name, as in `_speedups.abi3.so`.
            path.ends_with("/__init__.py") || text::file_name(path).matches('.').count() > 1
        });
        let mut modules = shallowest(
            packages_and_extensions
                .filter_map(|path| self.top_level_module(path))
                .collect(),
        );

        let all_modules = self.files.iter().filter_map(|path| module_in(path));
        modules.extend(all_modules.filter(|module| project_name(module) == self.project));
        if modules.is_empty() {
            modules = shallowest(self.top_level());
        }
        modules.into_iter().collect()
    }

    /// Returns the module at `path`, unless it lies inside a package or was shipped by mistake.
    fn top_level_module(&self, path: &str) -> Option<String> {
        let module = module_in(path)?;
        for (dot, _) in module.match_indices('.') {
            let parent = module[..dot].replace('.', "/");
            if self
                .files
                .contains(format!("{parent}/__init__.py").as_str())
            {
                return None;
            }
        }
        let root = root_of(&module);
        let is_mistake = SHIPPED_BY_MISTAKE.contains(&root.trim_end_matches('s'))
            && project_name(root) != self.project;
        (!is_mistake).then_some(module)
    }
}

/// Returns the path that a wheel's file has inside site-packages once it is installed. That removes
/// a leading `NAME.data/purelib/` or `NAME.data/platlib/`.
fn in_site_packages(path: &str) -> &str {
    match path
        .split_once(".data/purelib/")
        .or(path.split_once(".data/platlib/"))
    {
        Some((top, rest)) if !top.contains('/') => rest,
        _ => path,
    }
}

/// Returns the dotted name of the module in the file at `path`, if it is one.
fn module_in(path: &str) -> Option<String> {
    let (name, extension) = path.split_once('.')?;
    let is_plain_library = extension == "so" && text::file_name(name).starts_with("lib");
    let is_code = extension == "py" || ["so", "pyd"].contains(&extension.rsplit('.').next()?);
    if extension.contains('/') || is_plain_library || !is_code {
        return None;
    }
    let name = name.strip_suffix("/__init__").unwrap_or(name);
    name.split('/')
        .all(is_importable)
        .then(|| name.replace('/', "."))
}

fn is_importable(name: &str) -> bool {
    !name.is_empty() && name != "__main__" && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Returns `company` for `company.mine`.
fn root_of(module: &str) -> &str {
    module.split_once('.').map_or(module, |(root, _)| root)
}

/// Keeps the least nested modules of each namespace. Deeper ones are often optional parts with
/// needs of their own.
fn shallowest(modules: BTreeSet<String>) -> BTreeSet<String> {
    let depth = |module: &str| module.matches('.').count();
    let mut least_depth: BTreeMap<&str, usize> = BTreeMap::new();
    for module in &modules {
        let least = least_depth.entry(root_of(module)).or_insert(usize::MAX);
        *least = depth(module).min(*least);
    }
    modules
        .iter()
        .filter(|module| depth(module) == least_depth[root_of(module)])
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn imported(project: &str, paths: &[&str]) -> Vec<String> {
        let files = paths.iter().copied().map(in_site_packages).collect();
        WheelModules {
            project: project.into(),
            files,
        }
        .to_import()
    }

    #[test]
    fn only_modules_are_imported() {
        let paths = [
            "mine/__init__.py",
            "mine/inner.py",
            "_speedups.cpython-312-x86_64-linux-gnu.so",
            "company/part/__init__.py",
            "company/extras/optional.py",
            "company/__main__.py",
            "mine-1.0.data/platlib/built.abi3.so",
            "mine-1.0.data/scripts/tool.py",
            "mine.libs/libz-1a2b3c4d.so",
            "native/lib/libkernels.so",
            "my-script.py",
            "setup.py",
            "tests/__init__.py",
        ];
        assert_eq!(
            imported("mine", &paths),
            ["_speedups", "built", "company.part", "mine"]
        );
    }

    #[test]
    fn the_module_named_like_the_project_is_found_at_any_depth() {
        assert_eq!(
            imported("co-mine", &["co/__init__.py", "co/mine/__init__.py"]),
            ["co", "co.mine"]
        );
        assert_eq!(
            imported("mine", &["co/version.py", "co/gpu/mine/__init__.py"]),
            ["co.gpu.mine"]
        );
        assert_eq!(
            imported("tools", &["tools/__init__.py", "tests/__init__.py"]),
            ["tools"]
        );
        assert_eq!(
            imported("mine", &["mine.py", "pytest_mine.py", "kernels/plain.so"]),
            ["mine"]
        );
        assert_eq!(imported("mine-cuda12", &["mine.py", "setup.py"]), ["mine"]);
    }
}
