//! Finds what a first matrix installs, and the command that runs the project's tests.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use walkdir::{DirEntry, WalkDir};

use super::rows::Rows;
use super::sources::Sources;
use crate::catalog;
use crate::matrix::{EntryKind, PackageRequirement};
use crate::requirements::{self, Dependency, Project, SourceProject};
use crate::util::{files, text};

const PYTEST: &str = "pytest";
/// What a folder of tests is called, and a list of what they need.
const TEST_NAMES: [&str; 3] = ["tests", "test", "testing"];

/// The `packages` and the test workload of a first matrix.
#[derive(Default)]
pub struct Suite {
    pub packages: IndexSet<String>,
    /// The arguments of the command that runs the tests, if there are any tests.
    pub command: Option<Vec<String>>,
    /// Whether something that the tests may need is missing from `packages`.
    pub is_incomplete: bool,
    /// The lock's extras and groups that the tests need, or `None` if the lock cannot run them.
    pub lock_groups: Option<Vec<String>>,
    pub warnings: Vec<String>,
}

/// An extra, a dependency group or a requirements file that may hold what the tests need.
struct TestList {
    name: String,
    kind: ListKind,
    size: usize,
    has_pytest: bool,
}

#[derive(PartialEq)]
enum ListKind {
    Extra,
    Group,
    File,
}

impl Suite {
    /// `are_named` says whether the user named the frameworks, which then replace the project's.
    pub fn find(sources: &Sources, rows: &Rows, are_named: bool) -> Self {
        let root = sources
            .package
            .as_ref()
            .map_or(&sources.folder, |(root, _)| root);
        let root = &files::locate(Path::new("."), root);
        let settings = SourceProject::read(root).ok();
        let mut suite = Self {
            command: test_command(sources, root, settings.as_ref()),
            ..Self::default()
        };
        let lists = test_lists(sources, root, settings.as_ref());
        let list = best_list(lists).filter(|_| suite.command.is_some());

        let mut extras = Vec::from_iter(framework_extra(sources, rows));
        extras.extend(
            list.iter()
                .filter(|it| it.kind == ListKind::Extra)
                .map(|it| it.name.clone()),
        );
        if sources.package.is_some() {
            let mut entry = format!("./{}", sources.relative(root))
                .trim_end_matches('/')
                .replace(".//", "/");
            if !extras.is_empty() {
                entry += &format!("[{}]", extras.join(","));
            }
            suite.packages.insert(entry);
        }
        for (path, list) in &sources.lists {
            suite.add_list(sources, path, list, are_named);
        }
        match &list {
            Some(TestList {
                kind: ListKind::Group,
                name,
                ..
            }) => {
                let file = sources.relative(&root.join("pyproject.toml"));
                let file = if file == "pyproject.toml" {
                    String::new()
                } else {
                    file + ":"
                };
                suite.packages.insert(format!("--group {file}{name}"));
                extras.push(name.clone());
            }
            Some(TestList {
                kind: ListKind::File,
                name,
                ..
            }) => drop(suite.packages.insert(format!("-r {name}"))),
            _ => {}
        }
        if suite.command.is_some() && list.is_none_or(|it| !it.has_pytest) {
            suite.packages.insert(PYTEST.into());
        }
        suite.lock_groups = sources
            .lock
            .as_ref()
            .and_then(|(_, lock)| groups_for_tests(lock, extras));
        suite
    }

    /// Adds a file's requirements, by its name if a cell can install the file as it is.
    fn add_list(&mut self, sources: &Sources, path: &Path, list: &Project, are_named: bool) {
        let is_replaced = |it: &Dependency| {
            catalog::frameworks()
                .iter()
                .any(|framework| it.provides(framework))
                && (are_named
                    || it.is_from_url
                    || it.pin().is_some_and(|pin| pin.ends_with("+cpu")))
        };
        if is_installable(list, &sources.folder) && !list.dependencies.iter().any(is_replaced) {
            self.packages
                .insert(format!("-r {}", sources.relative(path)));
            return;
        }
        self.packages
            .extend(list.other_packages().map(str::to_owned));
        let mut missing: IndexSet<&str> = list.packages_not_for_pip().collect();
        missing.retain(|name| ![PYTEST, "pip"].contains(name));
        missing.extend(list.unnamed.iter().map(String::as_str));
        if !missing.is_empty() {
            self.is_incomplete = sources.package.is_none();
            self.warnings.push(format!(
                "{} asks for more than pip could be given: {}; add what the tests need to `packages`, by the names on pip's index",
                path.display(),
                text::printable(&Vec::from_iter(missing).join(", "))
            ));
        }
    }
}

/// Whether `packages` takes every line of one of pip's lists.
fn is_installable(list: &Project, folder: &Path) -> bool {
    let is_taken = |(_, line): &(String, String)| {
        PackageRequirement::parse(line).is_ok_and(|entry| {
            entry.kind != EntryKind::Folder || SourceProject::read(&folder.join(entry.text)).is_ok()
        })
    };
    !list.is_for_conda && !list.lines.is_empty() && list.lines.iter().all(is_taken)
}

/// Returns the extra through which the project's only framework is installed.
fn framework_extra(sources: &Sources, rows: &Rows) -> Option<String> {
    let ([framework], Some((_, package))) = (&rows.frameworks[..], &sources.package) else {
        return None;
    };
    let on_it = sources
        .project
        .dependencies
        .iter()
        .filter(|it| it.provides(framework));
    let groups: Option<Vec<String>> = on_it.map(|it| it.group.clone()).collect();
    let is_candidate =
        |name: &String| package.extra_names().contains(name) && name != catalog::CPU_BUILD;
    let size = |name: &String| {
        package
            .requirements(std::slice::from_ref(name))
            .ok()
            .flatten()
            .map(|it| it.len())
    };
    groups?.into_iter().filter(is_candidate).min_by_key(size)
}

fn test_lists(sources: &Sources, root: &Path, settings: Option<&SourceProject>) -> Vec<TestList> {
    let list = |name, kind, requirements: Vec<String>| TestList {
        name,
        kind,
        size: requirements.len(),
        has_pytest: requirements.iter().any(|it| it.starts_with(PYTEST)),
    };
    let mut lists = Vec::new();
    if let Some(settings) = settings {
        for name in settings.group_names() {
            let requirements = settings.group(&name).unwrap_or_default();
            lists.push(list(name, ListKind::Group, requirements));
        }
        for name in settings
            .extra_names()
            .into_iter()
            .filter(|_| sources.package.is_some())
        {
            let requirements = settings.requirements(std::slice::from_ref(&name));
            lists.push(list(
                name,
                ListKind::Extra,
                requirements.ok().flatten().unwrap_or_default(),
            ));
        }
    }
    for path in files_under(root, 2) {
        let name = sources.relative(&path);
        if name.contains("requirements")
            && path.extension().is_some_and(|it| it == "txt")
            && let Ok(file) = requirements::read_list(&path)
            && is_installable(&file, &sources.folder)
        {
            let names = file.dependencies.into_iter().map(|it| it.name);
            lists.push(list(name, ListKind::File, names.collect()));
        }
    }
    lists
}

/// Returns the list that is named for tests, or else the smallest that has pytest.
fn best_list(lists: Vec<TestList>) -> Option<TestList> {
    let is_for_tests = |list: &TestList| {
        let mut words = list.name.split(|c: char| !c.is_alphanumeric());
        words.any(|word| TEST_NAMES.contains(&word))
    };
    let candidates = lists
        .into_iter()
        .filter(|it| it.has_pytest || is_for_tests(it));
    candidates.min_by_key(|it| (!is_for_tests(it), it.kind == ListKind::File, it.size))
}

/// Returns those of `wanted` that the lock has, if it installs pytest with them.
fn groups_for_tests(lock: &Project, mut wanted: Vec<String>) -> Option<Vec<String>> {
    wanted.retain(|name| lock.groups.contains_key(name));
    let groups = lock.with_implied_groups(&wanted);
    let is_installed =
        |it: &Dependency| it.group.as_ref().is_none_or(|group| groups.contains(group));
    let mut dependencies = lock.dependencies.iter();
    dependencies
        .any(|it| it.name == PYTEST && is_installed(it))
        .then_some(wanted)
}

fn test_command(
    sources: &Sources,
    root: &Path,
    settings: Option<&SourceProject>,
) -> Option<Vec<String>> {
    // Only `python -m` lets the tests import sources that are not installed.
    let program: &[&str] = if sources.package.is_some() {
        &[PYTEST]
    } else {
        &["python", "-m", PYTEST]
    };
    // The project's folder is read-only in a cell.
    let options = ["-p", "no:cacheprovider"];
    let mut command = Vec::from_iter(program.iter().chain(&options).map(ToString::to_string));

    let configured = settings.map(SourceProject::test_paths).unwrap_or_default();
    let mut places = Vec::from_iter(configured.iter().map(|it| root.join(it)));
    places.retain(|path| path.exists());
    if places.is_empty() {
        places.extend(
            TEST_NAMES
                .iter()
                .map(|it| root.join(it))
                .find(|it| has_tests(it)),
        );
    }
    if places.is_empty() {
        let tests = files_under(root, 5).filter(|path| is_test(path));
        let place = |path: PathBuf| match package_around(root, &path) {
            Some(package) => Some(package),
            None => (path.parent() == Some(root)).then_some(path),
        };
        places.extend(IndexSet::<PathBuf>::from_iter(tests.filter_map(place)));
    }

    // Tests inside the package are run from its installed copy.
    let installed = |path: &PathBuf| {
        let package = package_around(root, path).filter(|_| sources.package.is_some())?;
        let inside = path
            .strip_prefix(package.parent()?)
            .ok()?
            .with_extension("");
        Some(inside.to_string_lossy().replace(['/', '\\'], "."))
    };
    if places.iter().any(|path| installed(path).is_some()) {
        command.push("--pyargs".into());
    }
    command.extend(
        places
            .iter()
            .map(|path| installed(path).unwrap_or_else(|| sources.relative(path))),
    );
    (!places.is_empty()).then_some(command)
}

/// Returns the folder of the project's top-level Python package that holds `path`.
fn package_around(root: &Path, path: &Path) -> Option<PathBuf> {
    let folders = path.ancestors().take_while(|folder| *folder != root);
    let outermost = folders
        .filter(|folder| folder.join("__init__.py").is_file())
        .last()?;
    let mut parts = outermost.strip_prefix(root).ok()?.iter();
    let is_of_tests = parts.any(|part| TEST_NAMES.iter().any(|name| part == *name));
    (!is_of_tests).then(|| outermost.to_owned())
}

fn has_tests(folder: &Path) -> bool {
    files_under(folder, 5).any(|path| is_test(&path))
}

/// Whether pytest collects a file by default.
fn is_test(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    path.extension().is_some_and(|it| it == "py")
        && (stem.starts_with("test_") || stem.ends_with("_test"))
}

/// Lists the files down to a depth, except in hidden folders, builds and Python environments.
fn files_under(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_environment = ["pyvenv.cfg", "conda-meta"]
            .iter()
            .any(|it| entry.path().join(it).exists());
        entry.depth() == 0 || !(name.starts_with('.') || name == "build" || is_environment)
    };
    let walk = WalkDir::new(folder).max_depth(depth).sort_by_file_name();
    walk.into_iter()
        .filter_entry(is_own)
        .flatten()
        .map(DirEntry::into_path)
        .filter(|path| path.is_file())
}
