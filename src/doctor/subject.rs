//! One thing that loads libraries: what it asks for, what is predicted to answer, and what was seen to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::frameworks::Installed;
use crate::host::binary;
use crate::host::installed::name_of;
use crate::host::inventory::Inventory;
use crate::host::python::Python;
use crate::host::search::{Place, Process};
use crate::model::{
    Candidate, CheckReport, Demand, Fact, GpuCode, Library, LibraryCopy, LibraryName, Lookup, Search,
    SubjectFacts, Version, Via, cudnn_parts,
};

pub enum Kind {
    /// Any program that has no search path of its own.
    Machine,
    /// An interpreter without a known framework.
    Python,
    Framework(Installed),
    Program(PathBuf),
}

pub struct Subject {
    pub kind: Kind,
    pub facts: SubjectFacts,
    pub process: Process,
    /// The real paths that a child process mapped for a name of its own.
    pub confirmed: Vec<PathBuf>,
    /// For each name, the prediction that a child process proved wrong.
    pub refuted: HashMap<String, PathBuf>,
    /// Whether it was really started, and whether cuDNN was really made to open its parts.
    was_started: bool,
    pub were_parts_checked: bool,
    has_cudnn_inside: bool,
}

const LOADER: &[Place] = &[Place::Loader];

impl Subject {
    pub fn new(kind: Kind, python: Option<&Python>) -> Self {
        let interpreter = python.map(|python| Path::new(&python.executable));
        let named = |name: &str, title: &str| SubjectFacts {
            name: name.into(),
            title: title.into(),
            ..SubjectFacts::default()
        };
        let (facts, program) = match &kind {
            Kind::Machine => (named("machine", "A program with no search path of its own"), None),
            Kind::Python => (named("python", "Python"), interpreter),
            Kind::Program(path) => {
                let facts = named("program", &path.file_name().unwrap_or_default().to_string_lossy());
                (
                    SubjectFacts {
                        cuda_built: binary::of_file(path).ok().and_then(|binary| binary.cuda),
                        ..facts
                    },
                    Some(path.as_path()),
                )
            }
            Kind::Framework(installed) => {
                let facts = named(&installed.framework.name, &installed.framework.title);
                (
                    SubjectFacts {
                        version: installed.version.clone(),
                        cuda_built: installed.cuda(),
                        ..facts
                    },
                    interpreter,
                )
            }
        };
        let process = Process::start(program);
        let mut subject = Self {
            kind,
            facts,
            process,
            confirmed: Vec::new(),
            refuted: HashMap::new(),
            was_started: false,
            were_parts_checked: false,
            has_cudnn_inside: false,
        };
        if let Some(build) = subject
            .framework()
            .zip(subject.facts.cuda_built.as_ref())
            .and_then(|(installed, cuda)| installed.build(cuda))
        {
            (subject.facts.cudnn_built, subject.has_cudnn_inside) =
                (build.cudnn.clone(), build.linked_statically);
        }
        subject
    }

    pub fn framework(&self) -> Option<&Installed> {
        if let Kind::Framework(installed) = &self.kind { Some(installed) } else { None }
    }

    /// A framework's own word counts for more than the vendor's table.
    pub fn learn_from_import(&mut self, report: &CheckReport) {
        let facts = &mut self.facts;
        let version = report.facts.iter().find_map(|fact| {
            if let Fact::Framework { version } = fact { Some(version.clone()) } else { None }
        });
        facts.version = version.or(facts.version.take());
        facts.cuda_built = report.built_with(Library::Cudart).cloned().or(facts.cuda_built.take());
        facts.cudnn_built = report.built_with(Library::Cudnn).cloned().or(facts.cudnn_built.take());
        if let Kind::Framework(installed) = &mut self.kind {
            installed.version = installed.version.take().or(facts.version.clone());
        }
    }

    pub fn predict(&mut self, inventory: &Inventory, has_card: bool) {
        match self.kind {
            Kind::Machine | Kind::Python => self.ask_for_every_library(inventory),
            Kind::Framework(_) => self.ask_as_framework(inventory, has_card),
            Kind::Program(_) => {
                for asker in self.own_binaries() {
                    let names: Vec<String> = binary::library_names_in(&asker)
                        .into_iter()
                        .filter(|name| !self.asks_for(name))
                        .collect();
                    names
                        .iter()
                        .for_each(|name| _ = self.process.open(Some(&asker), name, LOADER, Demand::Optional));
                }
            }
        }
        self.process.open(None, crate::model::HOST_DRIVER, LOADER, Demand::Optional);
    }

    fn asks_for(&self, name: &str) -> bool {
        self.process.lookups.iter().any(|lookup| {
            lookup.name == name && (!lookup.found.is_empty() || lookup.demand != Demand::Optional)
        })
    }

    fn ask_for_every_library(&mut self, inventory: &Inventory) {
        let mut copies: Vec<&LibraryCopy> =
            inventory.copies.iter().filter(|copy| !copy.key.starts_with("cudnn_")).collect();
        copies.sort_by_cached_key(|copy| {
            (
                copy.key.clone(),
                std::cmp::Reverse(LibraryName::of(&copy.usual_name()).and_then(|name| name.suffix)),
            )
        });
        for copy in copies {
            let name = copy.usual_name();
            if self.process.open(None, &name, LOADER, Demand::Optional).is_none()
                && copy.in_environment
                && matches!(self.kind, Kind::Python)
            {
                let folder = copy
                    .alias(&name)
                    .and_then(|alias| alias.parent())
                    .map(|folder| Place::Folder(folder.into()));
                self.process.open(None, &name, folder.as_slice(), Demand::Optional);
            }
        }
        let found = self.process.lookups.iter_mut().flat_map(|lookup| &mut lookup.found);
        found
            .filter(|candidate| candidate.via == Via::OwnSearch)
            .for_each(|candidate| candidate.via = Via::Environment);
    }

    fn ask_as_framework(&mut self, inventory: &Inventory, has_card: bool) {
        let Kind::Framework(installed) = &self.kind else { return };
        let opened: Vec<PathBuf> = installed
            .binaries
            .iter()
            .filter_map(|path| self.process.open(None, &path.to_string_lossy(), LOADER, Demand::Linked))
            .collect();
        let (cudnn, asker) = (Library::Cudnn.key(), opened.first().map(PathBuf::as_path));
        let is_linked = self
            .process
            .lookups
            .iter()
            .any(|lookup| is_of(lookup, cudnn) && !lookup.found.is_empty() && !lookup.name.contains('/'));
        let Some(search) = installed.search().filter(|_| !is_linked && !self.has_cudnn_inside) else {
            return;
        };
        let built = self.facts.cudnn_built.as_ref();
        let demand = if built.is_some() { Demand::Opened } else { Demand::Optional };
        if search.unversioned {
            self.process.open(asker, "libcudnn.so", &installed.places(search), demand);
            // It opens these at their first use, which comes only on a GPU.
            for part in std::iter::once(Library::Cublas.key())
                .chain(installed.framework.toolkit.iter().map(String::as_str))
            {
                let demand =
                    if has_card && part == Library::Cublas.key() { demand } else { Demand::Optional };
                self.process.open(asker, &format!("lib{part}.so"), LOADER, demand);
            }
        } else {
            // One that leaves cuDNN to the loader does so with the rest, at their first use.
            let is_opened = |copy: &&LibraryCopy| {
                let is_used =
                    [Library::Cudart, Library::Cublas].iter().any(|library| library.key() == copy.key)
                        || installed.framework.toolkit.contains(&copy.key);
                is_used
                    && copy.in_environment
                    && asker.is_some()
                    && search.places.first().is_some_and(|first| first == Search::LOADER)
            };
            for copy in inventory.copies.iter().filter(is_opened) {
                self.process.open(asker, &copy.usual_name(), LOADER, Demand::Optional);
            }
            let own = inventory
                .copies
                .iter()
                .filter(|copy| copy.key == cudnn && copy.in_environment)
                .filter_map(|copy| copy.version.as_ref());
            if let Some(version) = built.or(own.max()) {
                self.process.open(
                    asker,
                    &LibraryName::on_this_system(cudnn, version.major()),
                    &installed.places(search),
                    demand,
                );
            }
        }
    }

    /// Takes in what an import or the loader's own listing mapped, if there was one, and adds cuDNN's parts.
    pub fn complete(&mut self, mapped: Option<&[PathBuf]>, inventory: &mut Inventory) {
        self.was_started = mapped.is_some();
        let is_part = |path: &PathBuf| name_of(path).is_some_and(|name| name.cudnn_part().is_some());
        let (parts, others): (Vec<PathBuf>, _) =
            mapped.unwrap_or_default().iter().cloned().partition(is_part);
        // Where the parts are sought depends on which front library it really was.
        self.saw_start(&others, inventory);
        self.predict_cudnn_parts(inventory);
        self.saw_start(&parts, inventory);
    }

    /// cuDNN's front library opens its parts by name, through its own search path.
    fn predict_cudnn_parts(&mut self, inventory: &mut Inventory) {
        let fronts = self
            .process
            .lookups
            .iter()
            .filter(|lookup| is_of(lookup, Library::Cudnn.key()))
            .filter_map(|lookup| lookup.found.first());
        for front in fronts.map(|front| front.path.clone()).collect::<Vec<_>>() {
            let Some(copy) = inventory.copy_at(&front) else { continue };
            let Some(major) = LibraryName::of(&copy.usual_name())
                .and_then(|name| name.suffix)
                .or(copy.version.clone())
                .map(|version| version.major())
            else {
                continue;
            };
            let asker = self.process.open(None, &front.to_string_lossy(), LOADER, Demand::Optional);
            for part in cudnn_parts(major) {
                let usual = LibraryName::on_this_system(&format!("cudnn_{part}"), major);
                // From 9 on, it tries the names that spell out its release first.
                let exact = copy.version.iter().filter(|_| major >= 9 && !cfg!(windows));
                let mut names = exact.flat_map(|version| {
                    [3, 2].map(|precision| format!("libcudnn_{part}.so.{}", version.truncated(precision)))
                });
                let is_linked = self.asks_for(&usual);
                if !is_linked
                    && !names.any(|name| {
                        self.process.open(asker.as_deref(), &name, LOADER, Demand::Optional).is_some()
                    })
                {
                    self.process.open(asker.as_deref(), &usual, LOADER, Demand::Opened);
                }
            }
        }
    }

    fn saw_start(&mut self, mapped: &[PathBuf], inventory: &mut Inventory) {
        for (copy, path) in self.saw(mapped, inventory) {
            let found = vec![Candidate { path, via: Via::Unforeseen }];
            self.process.lookups.push(Lookup {
                name: copy.usual_name(),
                asker: None,
                demand: Demand::Linked,
                found,
            });
            self.confirmed.push(copy.path);
        }
    }

    /// Confirms or corrects the predictions, and returns the copies that no lookup accounts for.
    pub fn saw(&mut self, mapped: &[PathBuf], inventory: &mut Inventory) -> Vec<(LibraryCopy, PathBuf)> {
        let mut seen: Vec<_> =
            mapped.iter().filter_map(|path| Some((inventory.copy_at(path)?, path.clone()))).collect();
        let real = |candidate: &Candidate| std::fs::canonicalize(&candidate.path).unwrap_or_default();
        let winners: Vec<PathBuf> =
            self.process.lookups.iter().filter_map(|lookup| lookup.found.first().map(real)).collect();
        self.confirmed
            .extend(seen.extract_if(.., |(copy, _)| winners.contains(&copy.path)).map(|(copy, _)| copy.path));
        seen.retain(|(copy, path)| {
            let is_open = |lookup: &&mut Lookup| {
                copy.serves(&lookup.name)
                    && lookup.found.first().is_none_or(|winner| !self.confirmed.contains(&real(winner)))
            };
            let Some(lookup) = self.process.lookups.iter_mut().find(is_open) else { return true };
            self.refuted.extend(lookup.found.first().map(|predicted| (lookup.name.clone(), real(predicted))));
            let foreseen = lookup
                .found
                .iter()
                .position(|candidate| real(candidate) == copy.path)
                .map(|index| lookup.found.remove(index));
            lookup
                .found
                .insert(0, foreseen.unwrap_or(Candidate { path: path.clone(), via: Via::Unforeseen }));
            self.confirmed.push(copy.path.clone());
            false
        });
        seen
    }

    /// The libraries that it needs and does not find. Where it was really tried, the attempt speaks instead.
    pub fn absent(&self) -> Vec<&Lookup> {
        let is_answered = |name: &str| {
            self.process.lookups.iter().any(|other| other.name == name && !other.found.is_empty())
        };
        let was_tried = |lookup: &Lookup| match lookup.demand {
            Demand::Linked => self.was_started && self.framework().is_some(),
            _ => self.were_parts_checked && lookup.asker.as_deref().is_some_and(is_nvidias),
        };
        let is_of_driver =
            |lookup: &Lookup| is_of(lookup, Library::Driver.key()) && !matches!(self.kind, Kind::Program(_));
        let unanswered = self.process.lookups.iter().filter(|lookup| match lookup.demand {
            // The loader gives up at once, whoever might find it later.
            Demand::Linked => lookup.found.is_empty(),
            Demand::Opened => !is_answered(&lookup.name),
            Demand::Optional => false,
        });
        unanswered.filter(|lookup| !was_tried(lookup) && !is_of_driver(lookup)).collect()
    }

    /// Its own files, as against NVIDIA's and the system's.
    fn own_binaries(&self) -> Vec<PathBuf> {
        match &self.kind {
            Kind::Machine | Kind::Python => Vec::new(),
            Kind::Framework(installed) => installed.binaries.clone(),
            Kind::Program(program) => {
                let linked = self.process.lookups.iter().filter_map(|lookup| {
                    lookup
                        .found
                        .first()
                        .filter(|found| lookup.demand == Demand::Linked || found.via == Via::Preload)
                });
                let own =
                    linked.map(|found| &found.path).filter(|path| !is_nvidias(path) && !is_beside_libc(path));
                std::iter::once(program).chain(own).cloned().collect()
            }
        }
    }

    pub fn gpu_code(&self) -> Vec<(String, GpuCode)> {
        let code = |path: PathBuf| {
            Some((path.file_name()?.to_string_lossy().into_owned(), binary::gpu_code(&path).ok()?))
        };
        self.own_binaries().into_iter().filter_map(code).filter(|(_, code)| !code.is_empty()).collect()
    }

    /// Whether a cuDNN of this version would do, as far as is known.
    pub fn takes_cudnn(&self, version: Option<&Version>) -> bool {
        let rule = self.framework().map(|installed| installed.framework.cudnn_rule);
        rule.zip(self.facts.cudnn_built.as_ref())
            .zip(version)
            .is_none_or(|((rule, built), own)| rule.accepts(built, own))
    }
}

pub fn is_of(lookup: &Lookup, key: &str) -> bool {
    LibraryName::of(&lookup.name).is_some_and(|name| name.key == key)
}

fn is_nvidias(path: &Path) -> bool {
    name_of(path).is_some()
}

pub fn is_beside_libc(path: &Path) -> bool {
    path.with_file_name("libc.so.6").exists()
}
