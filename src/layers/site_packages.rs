//! A cell's Python, with CUDA and cuDNN put where its framework looks for them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::cache::Layer;
use super::compose::{Blueprint, Fetched, is_of_cudnn, is_of_toolkit};
use super::libraries::{LibraryFolder, is_shared_library, stem};
use super::package::Source;
use super::recipe::Recipe;
use super::tree::Entry;
use super::wheel;
use crate::model::Version;

const PREFIX: &str = "python";
const PROGRAMS: &[&str] =
    if cfg!(windows) { &["python", "python/Library/bin", "python/Scripts"] } else { &["python/bin"] };
const RECORDER: &str = include_str!("record_imports.py");
/// Folders that many wheels ship by mistake, and that every project has one of its own of.
const NOT_UNDER_TEST: [&str; 7] = ["benchmarks", "docs", "examples", "scripts", "test", "tests", "tools"];

impl Blueprint {
    /// `libraries` are the cell's, as its library path has them.
    pub(super) fn add_python(
        &mut self,
        recipe: &Recipe,
        fetched: &Fetched,
        libraries: &LibraryFolder,
    ) -> io::Result<()> {
        if fetched["python"].is_empty() {
            return Ok(());
        }
        let (python, wheels) = (recipe.python_series(), &fetched["packages"]);
        let site = wheel::site_packages(PREFIX, &python);
        fetched["python"].iter().for_each(|layer| self.tree.add_conda_package("python/", layer));
        self.program_path.extend(PROGRAMS.iter().map(|folder| (*folder).into()));
        wheels.iter().try_for_each(|layer| wheel::install(&mut self.tree, PREFIX, &python, layer))?;

        let own_wheels = &wheels[recipe.wheels.packages.len()..];
        let mut watched: BTreeSet<String> = own_wheels.iter().flat_map(|layer| top_modules(layer)).collect();
        if let Some(framework) = &recipe.framework {
            watched.extend(framework.module.clone());
            // These bring headers and compilers too, and frameworks have their folders on their RPATH.
            let is_of_stack = |name: &str| is_of_toolkit(name) || is_of_cudnn(name);
            let stack = recipe.cuda.packages.iter().zip(&fetched["cuda"]);
            let stack = stack.chain(recipe.cudnn.packages.iter().zip(&fetched["cudnn"]));
            for (_, layer) in stack.filter(|(package, _)| package.source == Source::Pypi) {
                wheel::install(&mut self.tree, PREFIX, &python, layer)?;
                self.replace_libraries(&site, layer, is_of_stack, libraries);
            }
            if cfg!(windows) {
                self.replace_namesakes(&site, libraries);
            }
            let cudnn = LibraryFolder(
                libraries.0.clone().into_iter().filter(|(name, _)| is_of_cudnn(name)).collect(),
            );
            if !fetched["cudnn"].is_empty() {
                let named = recipe
                    .wheels
                    .packages
                    .iter()
                    .zip(wheels)
                    .filter(|(wheel, _)| wheel.name == framework.project);
                let carriers = named.map(|(_, layer)| layer).chain(own_wheels);
                let carried: Vec<String> = carriers
                    .flat_map(|layer| self.replace_libraries(&site, layer, is_of_cudnn, &cudnn))
                    .collect();
                for folder in carried.iter().chain(&framework.searched_folder) {
                    self.put(&format!("{site}/{folder}"), &cudnn);
                }
            }
        }
        if python >= Version::new(&[3, 6]) {
            let start = format!(
                "import knowngood_imports; knowngood_imports.start({})\n",
                serde_json::json!(watched)
            );
            self.tree.insert(format!("{site}/knowngood_imports.pth"), Entry::Program(start.into()));
            self.tree.insert(format!("{site}/knowngood_imports.py"), Entry::Program(RECORDER.into()));
        }
        Ok(())
    }

    /// A wheel for Windows carries CUDA under NVIDIA's own names, where one for Linux pins or renames it.
    fn replace_namesakes(&mut self, site: &str, libraries: &LibraryFolder) {
        for (path, entry) in self.tree.entries.iter_mut().filter(|(path, _)| path.starts_with(site)) {
            if let Some(file) = libraries.0.get(crate::text::file_name(path)) {
                *entry = Entry::File(file.source.clone());
                self.sealed.insert(path.clone(), file.sha256.clone());
            }
        }
    }

    /// Swaps an installed wheel's libraries for the cell's, and returns the folders that had some.
    fn replace_libraries(
        &mut self,
        site: &str,
        wheel: &Layer,
        is_meant: fn(&str) -> bool,
        libraries: &LibraryFolder,
    ) -> Vec<String> {
        let mut stems: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for path in wheel.manifest.files.keys().filter(|path| is_shared_library(path)) {
            if let Some((folder, name)) =
                path.rsplit_once('/').filter(|(_, name)| is_meant(name) && !is_renamed(name))
            {
                self.tree.entries.remove(&format!("{site}/{path}"));
                stems.entry(folder).or_default().insert(stem(name));
            }
        }
        for (folder, stems) in &stems {
            let own = libraries.0.iter().filter(|(name, _)| stems.contains(stem(name)));
            let own = LibraryFolder(own.map(|(name, file)| (name.clone(), file.clone())).collect());
            self.put(&format!("{site}/{folder}"), &own);
        }
        stems.into_keys().map(str::to_owned).collect()
    }
}

/// auditwheel's copies are linked by a name of their own, which no other file has.
fn is_renamed(name: &str) -> bool {
    crate::model::LibraryName::of(name).is_some_and(|library| match cfg!(windows) {
        true => name.matches('-').count() > library.key.matches('-').count(),
        false => stem(name) != format!("lib{}", library.key),
    })
}

/// The outermost modules of a wheel: `mine`, or in a namespace `company.mine`.
fn top_modules(wheel: &Layer) -> impl Iterator<Item = String> {
    let files = &wheel.manifest.files;
    let module = |path: &str| {
        let (name, end) = path.split_once('.').filter(|(_, end)| !end.contains('/'))?;
        let name = name.strip_suffix("/__init__").unwrap_or(name);
        let is_inner = name
            .match_indices('/')
            .any(|(at, _)| files.contains_key(&format!("{}/__init__.py", &name[..at])));
        let is_code = ["py", "so", "pyd"].contains(&end.rsplit('.').next()?);
        (is_code && !is_inner && !NOT_UNDER_TEST.contains(&name.split('/').next()?))
            .then(|| name.replace('/', "."))
    };
    files.keys().filter_map(move |path| module(path))
}
