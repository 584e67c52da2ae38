//! Finds and reads the files in which a project says what it needs, and notes what they leave open.

use std::path::{Path, PathBuf};

use super::releases::uses_gpu;
use crate::model::{Platform, Version};
use crate::requirements::{
    self, Dependency, IndexKind, PYTHON, Project, ProjectError, SourceProject,
};
use crate::util::{files, text};

const PYPROJECT: &str = "pyproject.toml";
/// The files that list requirements besides `pyproject.toml`.
const LISTS: [&str; 4] = [
    "requirements.txt",
    "environment.yml",
    "environment.yaml",
    "pixi.toml",
];
const LOCKS: [&str; 2] = ["uv.lock", "pylock.toml"];
const SETUP_SCRIPTS: [&str; 2] = ["setup.py", "setup.cfg"];
const UNREAD_FILES: [&str; 4] = ["Pipfile", "poetry.lock", "pdm.lock", "conda-lock.yml"];

/// What a project's files say.
pub struct Sources {
    /// The matrix's folder.
    pub folder: PathBuf,
    /// The files that were read.
    pub files: Vec<PathBuf>,
    pub project: Project,
    /// The project's folder and how it is built, if it is a package.
    pub package: Option<(PathBuf, SourceProject)>,
    /// The files whose requirements must be installed besides the package's own.
    pub lists: Vec<(PathBuf, Project)>,
    pub lock: Option<(PathBuf, Project)>,
    /// The Python that `.python-version` names.
    pub python: Option<Version>,
    pub warnings: Vec<String>,
}

impl Sources {
    /// Reads the `named` files, or else the usual ones in `folder`.
    pub fn read(folder: &Path, named: &[PathBuf]) -> Result<Self, ProjectError> {
        let present = |names: &[&str]| {
            let paths = names.iter().map(|name| folder.join(name));
            Vec::from_iter(paths.filter(|path| path.is_file()))
        };
        let paths = match named {
            [] => present(&[&[PYPROJECT][..], &LISTS, &LOCKS].concat()),
            _ => named.to_vec(),
        };
        let pyproject = paths.iter().find(|path| path.ends_with(PYPROJECT));
        let root = pyproject.map_or(folder, |path| path.parent().unwrap_or(folder));
        let package = SourceProject::read(root).ok();
        let package =
            package.filter(|it| it.is_package() && (named.is_empty() || pyproject.is_some()));
        let mut sources = Self {
            folder: folder.to_owned(),
            files: Vec::new(),
            project: Project::default(),
            package: package.map(|it| (root.to_owned(), it)),
            lists: Vec::new(),
            lock: None,
            python: requirements::usual_python(root),
            warnings: Vec::new(),
        };

        for path in &paths {
            // A library's other lists describe its developers' machines, and would hide its ranges.
            let is_needed =
                !named.is_empty() || sources.package.is_none() || !sources.names_gpu_package();
            sources.add(path, is_needed)?;
        }
        sources.warn_of_other_sources();
        if let Some((path, lock)) = &sources.lock {
            if !sources.names_gpu_package() {
                let pins = lock.dependencies.iter().filter(|it| uses_gpu(it)).cloned();
                sources.project.dependencies.extend(pins);
            }
            sources.files.push(path.clone());
        }
        if let Some((_, package)) = sources.package.clone() {
            sources.guess_from_build(&package, &present(&SETUP_SCRIPTS))?;
        }
        sources.project = sources.project.on_platform(Platform::HOST);

        for path in present(&UNREAD_FILES).iter().filter(|_| named.is_empty()) {
            let name = path.display();
            sources.warnings.push(format!("{name} was not read; to test its pins, export it as a requirements file and name that under `from`"));
        }
        Ok(sources)
    }

    /// Returns a path as the matrix must write it.
    pub fn relative(&self, path: &Path) -> String {
        let absolute = |path| files::locate(Path::new("."), path);
        let path = absolute(path);
        let inside = path.strip_prefix(absolute(&self.folder)).unwrap_or(&path);
        inside.to_string_lossy().replace('\\', "/")
    }

    fn names_gpu_package(&self) -> bool {
        self.project.dependencies.iter().any(uses_gpu)
    }

    fn add(&mut self, path: &PathBuf, is_needed: bool) -> Result<(), ProjectError> {
        let alone = requirements::read_project(std::slice::from_ref(path))?;
        if alone.is_locked {
            self.lock
                .get_or_insert((path.clone(), alone.on_platform(Platform::HOST)));
        } else if is_needed {
            self.files.push(path.clone());
            self.project = requirements::read_project(&self.files)?;
            if self.package.is_none() || !path.ends_with(PYPROJECT) {
                self.lists
                    .push((path.clone(), alone.on_platform(Platform::HOST)));
            }
        } else {
            let name = path.display();
            self.warnings.push(format!("{name} was left out, since {PYPROJECT} declares what the project needs; --from names the files to follow"));
        }
        Ok(())
    }

    /// Fills in the GPU packages and the Pythons from the project's build, where nothing else has
    /// named them.
    fn guess_from_build(
        &mut self,
        package: &SourceProject,
        scripts: &[PathBuf],
    ) -> Result<(), ProjectError> {
        let lacks_packages = !self.names_gpu_package();
        let lacks_python = self.project.dependencies.iter().all(|it| it.name != PYTHON);
        let is_wanted = |it: &Dependency| {
            (lacks_packages && uses_gpu(it)) || (lacks_python && it.name == PYTHON)
        };
        let for_build = package.build_requirements().into_iter();
        let for_build = for_build.filter_map(|it| Dependency::parse(it).ok()?);
        self.project
            .dependencies
            .extend(for_build.filter(is_wanted));
        if !matches!(package.requirements(&[]), Ok(None)) {
            return Ok(());
        }
        for path in scripts {
            let mut mentioned = requirements::mentioned_in_script(path)?;
            mentioned.retain(is_wanted);
            if mentioned.is_empty() && path.extension().is_some_and(|it| it == "cfg") {
                continue;
            }
            self.project.dependencies.extend(mentioned);
            self.files.push(path.clone());
            let name = path.display();
            self.warnings.push(format!("only a build tells what {name} requires, so the rows follow the versions that it mentions; check them"));
        }
        Ok(())
    }

    /// Warns of the places that the project's own tool takes packages from, and a cell would not.
    fn warn_of_other_sources(&mut self) {
        let dependencies = self.project.dependencies.iter();
        let urls = self.project.indexes.iter().map(|index| &index.url);
        let urls = urls.chain(dependencies.clone().filter_map(|it| it.index.as_ref()));
        let is_in_list = |url: &String| {
            let mut lists = self.lists.iter().filter(|(_, list)| !list.lines.is_empty());
            lists.any(|(_, list)| list.indexes.iter().any(|index| index.url == *url))
        };
        for url in std::collections::BTreeSet::from_iter(urls) {
            if IndexKind::of(url) == IndexKind::Ordinary && !is_in_list(url) {
                let url = text::without_secrets(url);
                self.warnings.push(format!("cells do not use the index {url}; name it in uv's or pip's own settings before you run them"));
            }
        }
        // A dependency group takes its sources along, and the project's wheel does not.
        let is_required = |source: &&Dependency| {
            source.is_from_url
                && dependencies
                    .clone()
                    .any(|it| it.name == source.name && it.group.is_none())
        };
        for source in self.project.constraints.iter().filter(is_required) {
            let name = &source.name;
            self.warnings.push(format!("cells take {name} from the index, and not from where uv's sources say; list its folder or git URL under `packages`"));
        }
    }
}
