//! Checks one installed package that has GPU code or extends a framework: whether it covers the card,
//! whether it fits its framework and the driver, and whether the libraries that it opens are there.

use std::path::Path;

use super::symbols::Host;
use crate::catalog::{self, GpuPackage};
use crate::cure::catalog_package;
use crate::doctor::diagnosis::{Card, Diagnosis, Problem, SubjectFacts};
use crate::explain::{AdviceContext, VersionRole};
use crate::host::binary::{self, Binary};
use crate::host::distributions::Distribution;
use crate::host::loader::{Demand, LibraryCopy, Place, SimulatedProcess};
use crate::host::python::Python;
use crate::model::{Cause, Library, LibraryName, Support, Version};
use crate::util::text;

/// What a package is checked against.
pub struct Surroundings<'a> {
    python: &'a Python,
    hosts: Vec<Host<'a>>,
    /// What is known of the machine and of the frameworks.
    diagnosis: &'a Diagnosis,
    cards: &'a [Card],
    copies: &'a [LibraryCopy],
}

/// A package under examination, and what has been found.
pub struct GpuPackageCheck<'a> {
    around: &'a Surroundings<'a>,
    package: &'a Distribution,
    known: Option<&'static GpuPackage>,
    /// Its binaries, without the copies of NVIDIA's libraries that it carries.
    binaries: Vec<(&'a Path, Binary)>,
    /// The framework that it extends.
    host: Option<&'a Host<'a>>,
    pub facts: SubjectFacts,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
}

impl<'a> Surroundings<'a> {
    pub fn new(
        python: &'a Python,
        installed: &'a [Distribution],
        diagnosis: &'a Diagnosis,
        cards: &'a [Card],
        copies: &'a [LibraryCopy],
    ) -> Self {
        Self {
            python,
            hosts: Host::find_all(installed),
            diagnosis,
            cards,
            copies,
        }
    }
}

impl<'a> GpuPackageCheck<'a> {
    /// Checks a package. Returns `None` for a built-in framework, a library of NVIDIA's, and a package
    /// that has nothing to do with the GPU.
    pub fn run(package: &'a Distribution, around: &'a Surroundings<'a>) -> Option<Self> {
        let known = catalog_package(&package.name.replace("-pjrt", "-plugin"));
        if package.name.starts_with("nvidia-")
            || known.is_some_and(|known| known.framework().is_some() || known.only_if_named)
        {
            return None;
        }
        let files = package
            .binaries
            .iter()
            .filter(|file| LibraryName::parse(&file.path.to_string_lossy()).is_none());
        let binaries = Vec::from_iter(
            files.filter_map(|file| Some((&*file.path, binary::read_file(&file.path).ok()?))),
        );
        let host = around.hosts.iter().find(|host| {
            binaries
                .iter()
                .any(|(_, binary)| host.linked_by(binary).next().is_some())
        });
        if host.is_none() && binaries.iter().all(|(_, binary)| binary.code.is_empty()) {
            return None;
        }

        let facts = SubjectFacts {
            name: package.name.clone(),
            title: package.name.clone(),
            version: Some(package.version.clone()),
            is_only_read: true,
            ..SubjectFacts::default()
        };
        let mut check = Self {
            around,
            package,
            known,
            binaries,
            host,
            facts,
            problems: Vec::new(),
            notes: Vec::new(),
        };
        check.keep_library_for_torch();
        check.facts.cuda_built = check.fullest().and_then(|(_, binary)| binary.cuda.clone());
        check.check_framework();
        // Without a GPU, such a package works on the CPU or not at all, whatever is installed.
        if !around.cards.is_empty() {
            check.check_coverage();
            check.check_driver();
            check.check_libraries();
        }
        Some(check)
    }

    fn add(&mut self, cause: Cause, summary: String, context: &AdviceContext) -> &mut Problem {
        let index = self.problems.len();
        self.problems
            .push(Problem::new(&self.facts, cause, summary, context));
        &mut self.problems[index]
    }

    /// Returns the binary with the most GPU code.
    fn fullest(&self) -> Option<&(&'a Path, Binary)> {
        let with_code = self
            .binaries
            .iter()
            .filter(|(_, binary)| !binary.code.is_empty());
        with_code.max_by_key(|(_, binary)| binary.code.object_count())
    }

    fn cuda_of_torch(&self) -> Option<&'a Version> {
        let mut subjects = self.around.diagnosis.subjects.iter();
        subjects
            .find(|facts| facts.name == "torch")?
            .cuda_built
            .as_ref()
    }

    /// Of a package that has a library for each CUDA, keeps the one that PyTorch's CUDA makes it load.
    fn keep_library_for_torch(&mut self) {
        if !self.known.is_some_and(|known| known.library_for_each_cuda) {
            return;
        }
        let cuda = self.cuda_of_torch();
        let name = cuda.map(|cuda| format!("cuda{}{}.", cuda.major(), cuda.minor()));
        self.binaries.retain(|(path, _)| {
            name.as_ref()
                .is_some_and(|name| path.to_string_lossy().contains(name))
        });
        if let Some(cuda) =
            cuda.filter(|_| self.binaries.is_empty() && !self.around.cards.is_empty())
        {
            let summary = format!(
                "{} has no library for PyTorch's CUDA {}.",
                self.package.label(),
                cuda.truncated(2)
            );
            self.add(Cause::ExtensionMismatch, summary, &AdviceContext::default());
        }
    }

    fn check_framework(&mut self) {
        let Some(host) = self.host else {
            return;
        };
        let (ours, theirs) = (self.package.label(), host.distribution.label());
        let mut linked = Vec::from_iter(
            self.binaries
                .iter()
                .filter(|(_, binary)| host.linked_by(binary).next().is_some()),
        );
        // Its largest binary is its main one. Smaller ones may be optional, or for other releases.
        linked.sort_by_key(|(path, _)| path.metadata().map(|file| file.len()).ok());
        let main = linked
            .iter()
            .rfind(|(path, _)| text::file_name(&path.to_string_lossy()).starts_with("_C"))
            .or(linked.last());
        let Some((path, binary)) = main else {
            return;
        };
        let lacking = host.lacks(self.package, path, binary);
        let file = path.file_name().unwrap_or_default().display().to_string();
        let is_tied = self
            .known
            .is_some_and(|known| known.built_alongside.is_some());
        let cudas = binary.cuda.as_ref().zip(self.cuda_of_torch());
        let summary = match cudas {
            _ if !lacking.is_empty() => {
                format!("{ours} was built for another release or build than {theirs}.")
            }
            Some((own, torch)) if is_tied && own.major() != torch.major() => {
                format!(
                    "{ours} was built for CUDA {}, and {theirs} for CUDA {}.",
                    own.major(),
                    torch.major()
                )
            }
            _ => return,
        };
        let problem = self.add(Cause::ExtensionMismatch, summary, &AdviceContext::default());
        problem
            .evidence
            .extend(lacking.iter().map(|name| format!("{file} needs {name}")));
        problem.extends = Some(host.distribution.name.clone());
    }

    /// A package may have a binary for each kind of GPU, so it fails only if none covers the card.
    fn check_coverage(&mut self) {
        for card in self.around.cards {
            let coverages = self
                .binaries
                .iter()
                .filter_map(|(_, binary)| binary.code.coverage(&card.capability));
            let (uncovered, covered): (Vec<_>, Vec<_>) =
                coverages.partition(|coverage| coverage.support == Support::None);
            let fullest = self
                .fullest()
                .and_then(|(_, binary)| binary.code.coverage(&card.capability));
            if let Some(fullest) = fullest
                .as_ref()
                .filter(|_| covered.is_empty() && !uncovered.is_empty())
            {
                let context = AdviceContext {
                    gpu_arch: Some(card.capability.clone()),
                    gpu_name: card.name.clone(),
                    ..AdviceContext::default()
                };
                let summary = format!("In {}, {}.", self.package.label(), fullest.summary);
                self.add(Cause::ArchUnsupported, summary, &context);
            }
            let shown = fullest.filter(|it| it.support != Support::None || covered.is_empty());
            self.facts
                .coverage
                .extend(shown.or(covered.into_iter().next()));
        }
    }

    fn check_driver(&mut self) {
        let supported = self.around.diagnosis.machine.driver_cuda.as_ref();
        let Some((built, supported)) = self.facts.cuda_built.clone().zip(supported) else {
            return;
        };
        if !catalog::runs_on(&built, supported) {
            let summary = format!(
                "{} was built for CUDA {built}, and the driver supports CUDA up to {supported}.",
                self.package.label()
            );
            let context = AdviceContext {
                driver_cuda: Some(supported.clone()),
                ..AdviceContext::default()
            };
            self.add(
                Cause::DriverTooOld,
                summary,
                &context.with_version(Library::Cudart, VersionRole::Built, Some(&built)),
            );
        }
    }

    /// Looks for the CUDA libraries that its main binary links to, or names in order to open them later.
    fn check_libraries(&mut self) {
        let Some((path, binary)) = self.fullest() else {
            return;
        };
        let mut process = SimulatedProcess::start(Some(Path::new(&self.around.python.executable)));
        let asker = process.open(
            None,
            &path.to_string_lossy(),
            &[Place::Loader],
            Demand::Optional,
        );
        // A framework loads the environment's copies before its extension asks for them, and a package
        // that is not in the catalog may load them itself.
        let takes_environment = self.host.is_some()
            || self.known.is_none_or(|known| known.library_for_each_cuda)
            || !self.around.hosts.is_empty();
        let mut is_missing = |name: &String| {
            LibraryName::parse(name).is_some_and(|parsed| parsed.suffix.is_some())
                && !LibraryName::is_driver_file(name)
                && process
                    .open(asker.as_deref(), name, &[Place::Loader], Demand::Optional)
                    .is_none()
                && !self
                    .package
                    .binaries
                    .iter()
                    .any(|file| file.path.ends_with(name))
                && !(takes_environment
                    && self
                        .around
                        .copies
                        .iter()
                        .any(|copy| copy.in_environment && copy.serves(name)))
        };
        let mut missing = Vec::from_iter(
            binary
                .links
                .needed
                .iter()
                .filter(|name| is_missing(name))
                .cloned(),
        );
        let mut opened = binary::library_names_in(path);
        opened.retain(|name| !missing.contains(name) && is_missing(name));
        let is_essential = |name: &String| {
            let key = LibraryName::parse(name).map(|parsed| parsed.key);
            self.known.is_some()
                && [Library::Cublas, Library::CUDNN]
                    .iter()
                    .any(|library| key.as_deref() == Some(library.key()))
        };
        let (essential, optional): (Vec<String>, Vec<String>) =
            opened.into_iter().partition(is_essential);
        missing.extend(essential);

        let label = self.package.label();
        if !optional.is_empty() {
            self.notes.push(format!(
                "{label} may open {}, which it would not find.",
                optional.join(", ")
            ));
        }
        if let Some(first) = missing.first().cloned() {
            let summary = format!(
                "{label} needs {}, and would not find it.",
                missing.join(", ")
            );
            self.add(
                Cause::LibraryMissing,
                summary,
                &AdviceContext::default().with_file(&first),
            )
            .libraries = missing;
        }
    }
}
