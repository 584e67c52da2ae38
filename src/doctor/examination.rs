//! The main flow of `doctor`. It chooses the subjects to examine: a program, or else the installed
//! frameworks, a plain Python or the machine. For each, it predicts which libraries load, loads
//! them in a child process, names the problems and looks for fixes.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::diagnosis::{Card, Diagnosis, LibraryChoice, Problem, SubjectFacts};
use super::findings::{self, Examined};
use super::fixes::{self, FixContext, FixFinder};
use super::installed_framework::{self, InstalledFramework};
use super::options::DoctorOptions;
use super::packages::{self, GpuPackageCheck, Surroundings};
use super::prober::{self, Prober};
use super::subject::{Subject, SubjectKind};
use super::{choices, confirm, machine, predict, program};
use crate::host::inventory::Inventory;
use crate::host::loader::{self, LibraryCopy, Listing};
use crate::host::python::{self, Python};
use crate::host::{discover, distributions};
use crate::model::{
    Cause, CheckReport, Error, ExpectedLibraries, Library, Observer, Platform, Progress,
};

/// An examination that is under way.
struct Examination<'a> {
    options: &'a DoctorOptions,
    python: Option<&'a Python>,
    inventory: Inventory,
    /// Loads libraries in child processes. It is `None` if nothing is to be loaded.
    prober: Option<Prober>,
    diagnosis: Diagnosis,
    observer: &'a Observer,
}

/// Examines what `options` names, and returns what was found.
pub async fn examine(options: &DoctorOptions, observer: &Observer) -> Result<Diagnosis, Error> {
    let mut diagnosis = Diagnosis::default();
    let program = options.program.as_deref().map(program::find).transpose();
    let program = program.map_err(|error| Error::Input(error.to_string()))?;
    let python = find_python(options, &mut diagnosis.errors)?;

    let mut frameworks = Vec::new();
    let mut environment_folders = Vec::new();
    if let Some(python) = &python {
        frameworks = InstalledFramework::find_all(python);
        environment_folders = discover::environment_folders(python);
        environment_folders.extend(frameworks.iter().flat_map(InstalledFramework::folders));
    }
    let inventory = Inventory::scan(&environment_folders);

    let has_anything_to_load = program.is_some()
        || options.python.is_some()
        || !frameworks.is_empty()
        || !inventory.copies.is_empty();
    let mut prober = None;
    if options.may_load && has_anything_to_load {
        prober = Some(Prober::start().await?);
    }
    diagnosis.machine = machine::facts(prober.as_ref(), python.as_ref(), &inventory);

    let kinds = choose_subjects(options, program, frameworks, &inventory);
    let mut examination = Examination {
        options,
        python: python.as_ref(),
        inventory,
        prober,
        diagnosis,
        observer,
    };
    for kind in kinds {
        let subject = Subject::new(kind, python.as_ref());
        let only = options.trial_subject.as_ref();
        if only.is_none_or(|name| *name == subject.facts.name) {
            examination.examine_subject(subject).await?;
        }
    }
    if options.trial_subject.is_none()
        && let Some(python) = &python
    {
        examination.examine_packages(python).await?;
    }
    Ok(examination.finish())
}

/// Describes the Python to examine. A broken one stops the examination only if the user named it.
fn find_python(options: &DoctorOptions, errors: &mut Vec<String>) -> Result<Option<Python>, Error> {
    let modules = installed_framework::module_names();
    if let Some(path) = &options.python {
        let python = python::at(path, &modules).map_err(|error| Error::Input(error.to_string()))?;
        return Ok(Some(python));
    }
    if options.program.is_some() {
        return Ok(None);
    }
    Ok(python::active(&modules).unwrap_or_else(|error| {
        errors.push(error.to_string());
        None
    }))
}

fn choose_subjects(
    options: &DoctorOptions,
    program: Option<PathBuf>,
    frameworks: Vec<InstalledFramework>,
    inventory: &Inventory,
) -> Vec<SubjectKind> {
    if let Some(program) = program {
        return vec![SubjectKind::Program(program)];
    }
    let python_has_libraries = inventory.copies.iter().any(|copy| copy.in_environment);
    if frameworks.is_empty() && (python_has_libraries || options.python.is_some()) {
        return vec![SubjectKind::Python];
    }

    let mut kinds: Vec<_> = frameworks.into_iter().map(SubjectKind::Framework).collect();
    if options.python.is_none() {
        kinds.push(SubjectKind::Machine);
    }
    kinds
}

impl Examination<'_> {
    async fn examine_subject(&mut self, mut subject: Subject) -> Result<(), Error> {
        tracing::debug!("examining the subject `{}`", subject.facts.name);
        let cards = self.cards();
        let import = self.import_framework(&mut subject).await?;
        predict::requests(&mut subject, &self.inventory, !cards.is_empty());

        let listing = self.list_start(&subject, import.as_ref());
        subject.was_started = listing.is_some();
        let listing = listing.unwrap_or_default();
        confirm::start(&mut subject, &listing.mapped, &mut self.inventory);

        let mut rounds = match &self.prober {
            Some(prober) => prober.check(&mut subject, &mut self.inventory).await?,
            None => Vec::new(),
        };
        let choices = choices::collect(&subject, &mut self.inventory);
        machine::learn_driver(&mut self.diagnosis.machine, &choices, &rounds);
        let recorded = self.recorded_cudnn(&choices);
        self.add_digests(&mut rounds, &recorded);

        let found = findings::collect(&Examined {
            machine: &self.diagnosis.machine,
            subject: &subject,
            choices: &choices,
            loader_errors: &listing.complaints,
            import: import.as_ref(),
            rounds: &rounds,
            recorded: &recorded,
            cards: &cards,
        });
        let mut problems = self.new_problems(&subject.facts, found.problems).await?;
        if self.options.trial_subject.is_none() {
            let context = FixContext {
                options: self.options,
                machine: &self.diagnosis.machine,
                python: self.python,
                subject: &subject,
                choices: &choices,
                copies: &self.inventory.copies,
            };
            FixFinder::new(context, self.observer)
                .find_fixes(&mut problems)
                .await;
        }

        subject.facts.coverage = found.coverage;
        self.diagnosis.subjects.push(subject.facts);
        self.diagnosis.libraries.extend(choices);
        self.diagnosis.findings.extend(problems);
        self.diagnosis.notes.extend(found.notes);
        self.diagnosis.errors.extend(found.errors);
        Ok(())
    }

    /// Checks the environment's other packages, and finds the one install that cures all that it can.
    async fn examine_packages(&mut self, python: &Python) -> Result<(), Error> {
        let installed = distributions::list(python);
        let cards = self.cards();
        let around = Surroundings::new(
            python,
            &installed,
            &self.diagnosis,
            &cards,
            &self.inventory.copies,
        );
        let checks = installed
            .iter()
            .filter_map(|package| GpuPackageCheck::run(package, &around));
        let checks = Vec::from_iter(checks.map(|check| (check.facts, check.problems, check.notes)));
        drop(around);

        for (facts, mut problems, notes) in checks {
            let subject = Subject {
                facts,
                ..Subject::new(SubjectKind::Python, Some(python))
            };
            let context = FixContext {
                options: self.options,
                machine: &self.diagnosis.machine,
                python: self.python,
                subject: &subject,
                choices: &[],
                copies: &self.inventory.copies,
            };
            FixFinder::new(context, self.observer)
                .untried()
                .find_fixes(&mut problems)
                .await;
            self.diagnosis.subjects.push(subject.facts);
            self.diagnosis.findings.extend(problems);
            self.diagnosis.notes.extend(notes);
        }
        self.diagnosis
            .findings
            .extend(packages::check_records(&installed));
        fixes::offer_reinstall(&mut self.diagnosis, python, &installed, &cards)
    }

    /// Returns the GPUs to check code against: the one that the user named, or else the machine's.
    fn cards(&self) -> Vec<Card> {
        if let Some(capability) = &self.options.capability {
            return vec![Card {
                name: None,
                capability: capability.clone(),
            }];
        }
        let mut cards = self.diagnosis.machine.gpus.clone();
        cards.dedup();
        cards
    }

    /// Imports the subject in a child process, if it is a framework and loading is allowed.
    async fn import_framework(&self, subject: &mut Subject) -> Result<Option<CheckReport>, Error> {
        let (Some(prober), Some(framework), Some(python)) =
            (&self.prober, subject.framework(), self.python)
        else {
            return Ok(None);
        };
        let message = format!("Importing {} in a child process…", framework.title);
        (self.observer)(Progress::Message(&message));

        let report = prober.import(framework, python).await?;
        if let Some(report) = &report {
            subject.learn_from_import(report);
        }
        Ok(report)
    }

    /// Returns what really loads when the subject starts, if that can be seen.
    fn list_start(&self, subject: &Subject, import: Option<&CheckReport>) -> Option<Listing> {
        if let Some(report) = import {
            return Some(Listing {
                mapped: prober::mapped_paths(std::slice::from_ref(report)),
                ..Listing::default()
            });
        }
        match &subject.kind {
            SubjectKind::Program(program) if self.options.may_load => loader::listing(program),
            _ => None,
        }
    }

    /// Returns the files that pip recorded for the subject's cuDNN, if that came from a wheel.
    fn recorded_cudnn(&self, choices: &[LibraryChoice]) -> ExpectedLibraries {
        let main_library = choices
            .iter()
            .filter(|choice| choice.is_for(Library::CUDNN))
            .find_map(|choice| choice.winner.as_ref());
        match (self.python, main_library) {
            (Some(python), Some(main)) => discover::recorded_libraries(python, &main.copy.path),
            _ => ExpectedLibraries::default(),
        }
    }

    /// Hashes the mapped files that have a recorded digest to be compared with.
    fn add_digests(&mut self, rounds: &mut [Vec<CheckReport>], recorded: &ExpectedLibraries) {
        for report in rounds.iter_mut().flatten() {
            for file in &mut report.mapped {
                file.sha256 = match recorded.asked(&file.key).next() {
                    Some(_) => self.inventory.digest(Path::new(&file.path)),
                    None => None,
                };
            }
        }
    }

    /// Adds an unreachable GPU to a subject's problems, drops those that an earlier subject has
    /// shown, and sorts the rest by cause.
    async fn new_problems(
        &self,
        subject: &SubjectFacts,
        mut problems: Vec<Problem>,
    ) -> Result<Vec<Problem>, Error> {
        if self.options.may_load && !problems.iter().any(Problem::hides_the_gpu) {
            let machine = &self.diagnosis.machine;
            problems
                .extend(machine::unreachable_gpu(self.prober.as_ref(), machine, subject).await?);
        }
        problems.retain(|problem| {
            let mut earlier = self.diagnosis.findings.iter();
            !earlier.any(|other| other.cause == problem.cause && other.summary == problem.summary)
        });
        problems.sort_by_key(|problem| problem.cause);
        Ok(problems)
    }

    fn finish(self) -> Diagnosis {
        let mut diagnosis = self.diagnosis;
        // If one subject shows why the GPU is hidden, the missing GPU is no second problem.
        if diagnosis.findings.iter().any(Problem::hides_the_gpu) {
            diagnosis
                .findings
                .retain(|problem| problem.cause != Cause::NoDevice);
        }
        diagnosis.command = fixes::command_for_all(&diagnosis.findings);
        diagnosis.other_copies = unlisted_copies(self.inventory.copies, &diagnosis.libraries);

        let mut notes: IndexSet<String> = diagnosis.notes.drain(..).collect();
        notes.extend(
            general_notes(&diagnosis, self.options)
                .into_iter()
                .map(String::from),
        );
        diagnosis.notes.extend(notes);
        diagnosis
    }
}

/// Returns the copies that no choice lists. cuDNN's main library stands for its sub-libraries.
fn unlisted_copies(mut copies: Vec<LibraryCopy>, choices: &[LibraryChoice]) -> Vec<LibraryCopy> {
    copies.retain(|copy| {
        !choices.iter().any(|choice| choice.lists(&copy.path))
            && !confirm::is_cudnn_part(&copy.path)
    });
    copies
}

/// Says what was not looked at, so that silence is not taken for health.
fn general_notes(diagnosis: &Diagnosis, options: &DoctorOptions) -> Vec<&'static str> {
    let subjects = &diagnosis.subjects;
    let uses_cuda =
        !diagnosis.libraries.is_empty() || subjects.iter().any(|facts| facts.cuda_built.is_some());

    let mut notes = Vec::new();
    if !uses_cuda {
        notes.push("No CUDA library would be loaded here.");
    }
    if Platform::HOST.is_windows()
        && diagnosis.other_copies.iter().any(|copy| copy.is_on_path)
        && subjects
            .iter()
            .any(|facts| facts.name == SubjectFacts::PYTHON)
    {
        notes.push("From 3.8 on, Python does not search PATH for DLLs. A script calls os.add_dll_directory for that.");
    }
    if !options.may_load {
        notes.push("Nothing was loaded: this is a prediction, and no fix was tried.");
    }
    if uses_cuda && diagnosis.machine.gpus.is_empty() && options.capability.is_none() {
        notes.push("No GPU was seen, so the GPU code was not checked. `--gpu CARD` checks it for any card.");
    }
    notes
}
