//! Runs one step of a cell (the environment under test) in a process of its own. A step loads a
//! library, runs a built-in workload or runs a user's command. Its report joins what was seen from
//! outside, such as the exit status and the mapped libraries, with the "facts" that the process
//! wrote about itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use super::bytecode::BYTECODE_FOLDER;
use super::check::CheckRequest;
use super::identity::FileIdentifier;
use super::process::{self, RunOptions};
use super::spec::{Action, ProbeSpec, SEED, Step, command_from_argv};
use super::{access, fact_files, junit, resources, runner_libc, script, shell};
use crate::host::cgroup::LimitCounts;
use crate::host::loader::trace;
use crate::model::{
    CheckKind, CheckReport, Ending, Fact, Fault, IMPORTS_VARIABLE, LibraryName, Resources,
};
use crate::util::files;

/// The file in a step's folder to which a built-in check writes its facts.
pub const FACTS_FILE: &str = "facts.jsonl";
/// The file in a step's folder to which the cell's Python writes what it imported.
pub const IMPORTS_FILE: &str = "imports.jsonl";

/// Runs the steps of one cell, one at a time.
pub struct StepRunner<'a> {
    spec: &'a ProbeSpec,
    /// The folder with a copy of the host machine's C library, if the image's glibc is too old for
    /// this program.
    runner_libc: Option<&'a Path>,
    identifier: FileIdentifier<'a>,
}

impl<'a> StepRunner<'a> {
    pub fn new(spec: &'a ProbeSpec) -> Self {
        let has_native_steps = spec
            .steps
            .iter()
            .any(|step| matches!(step.action, Action::Native { .. }));
        let runner_libc = match &spec.runner_libc {
            Some(folder) if has_native_steps && !runner_libc::starts_by_itself(&spec.probe) => {
                Some(folder.as_path())
            }
            _ => None,
        };
        Self {
            spec,
            runner_libc,
            identifier: FileIdentifier::new(spec),
        }
    }

    /// Runs a step. If it cannot be started, its report says why.
    pub fn run(&mut self, step: &Step, timeout: Duration) -> CheckReport {
        self.try_run(step, timeout).unwrap_or_else(|error| {
            CheckReport::new(&step.name, step.kind, Ending::NotStarted(error.to_string()))
        })
    }

    fn try_run(&mut self, step: &Step, timeout: Duration) -> io::Result<CheckReport> {
        let folder = &empty_step_folder(&self.spec.scratch)?;
        let facts_file = folder.join(FACTS_FILE);
        let is_timed = self.spec.benches && step.is_timed;

        let mut command = match &step.action {
            Action::Skip { reason } => {
                let ending = Ending::Skipped(reason.clone());
                return Ok(CheckReport::new(&step.name, step.kind, ending));
            }
            Action::Canary { readable, writable } => {
                access::check_access(readable, writable)?;
                let mut report = CheckReport::new(&step.name, step.kind, Ending::Exited(0));
                report.facts.push(Fact::Closed { skipped: None });
                return Ok(report);
            }
            Action::Native { check } => self.native_command(check, is_timed, folder)?,
            Action::Script {
                python,
                adapter,
                operation,
            } => {
                let task = script::Task {
                    operation: *operation,
                    gpu: self.spec.gpu,
                    is_timed,
                };
                script::command(python, adapter, &task, folder, &facts_file)?
            }
            Action::Import { modules, check } => {
                let python = self.spec.python.as_deref().unwrap_or("python");
                script::import_command(python, modules, check.as_deref(), folder, &facts_file)?
            }
            Action::Command { argv, .. } => shell::command(argv, self.spec)?,
        };
        command.env(IMPORTS_VARIABLE, folder.join(IMPORTS_FILE));
        self.spec.set_environment(&mut command, &step.action);

        let mut report = match &step.action {
            Action::Command { resources, .. } => {
                self.run_command(step, command, resources, timeout, folder)?
            }
            _ => self.run_process(step, command, timeout, folder)?,
        };
        self.add_facts(step, folder, &mut report);
        Ok(report)
    }

    /// Runs a user's command with what it asked for, and gathers its tests and artifacts.
    fn run_command(
        &mut self,
        step: &Step,
        mut command: Command,
        wanted: &Resources,
        timeout: Duration,
        folder: &Path,
    ) -> io::Result<CheckReport> {
        resources::provide(&mut command, wanted, self.spec, folder)?;
        junit::request(&mut command, self.spec, folder);
        let earlier_reports = junit::in_work_folder(self.spec);
        let mut report = self.run_process(step, command, timeout, folder)?;

        match junit::read(self.spec, folder, &earlier_reports) {
            Ok(tests) => report.tests = tests,
            // Its failures might be in that report.
            Err(error) if report.exited_as_expected() => {
                let message = format!("its JUnit report is unreadable ({error})");
                report.facts.push(Fault::Harness { message }.into());
            }
            Err(_) => {}
        }
        if let Some(work) = self.spec.work_folder() {
            resources::collect_artifacts(&wanted.artifacts, &work, &mut report);
        }
        Ok(report)
    }

    /// Returns the command that starts this program again to run one built-in check.
    fn native_command(&self, check: &str, benches: bool, folder: &Path) -> io::Result<Command> {
        let scratch = folder.join("scratch");
        fs::create_dir(&scratch)?;
        let request = CheckRequest {
            name: check.to_owned(),
            libraries: self.spec.libraries.clone(),
            gpu: self.spec.gpu,
            benches,
            seed: SEED,
            facts: folder.join(FACTS_FILE),
            scratch,
        };

        let probe = &self.spec.probe;
        let mut command = match self.runner_libc {
            None => Command::new(probe),
            Some(libc) => {
                let library_path = self.spec.native_search_path();
                command_from_argv(&runner_libc::launcher(libc, &library_path, probe))
            }
        };
        command.args(["probe", "check", &serde_json::to_string(&request)?]);
        Ok(command)
    }

    /// Runs a step's process, and reports what can be seen of it from outside.
    pub fn run_process(
        &mut self,
        step: &Step,
        command: Command,
        timeout: Duration,
        folder: &Path,
    ) -> io::Result<CheckReport> {
        let expect_output = match &step.action {
            Action::Command { expect_output, .. } => expect_output.as_deref(),
            _ => None,
        };
        let options = RunOptions {
            timeout,
            expect_output,
            watch_for_gpu_context: self.needs_proof_of_gpu(step),
            max_processes: self.spec.most_processes,
            trace_folder: folder,
        };

        let program = command.get_program().to_string_lossy().into_owned();
        let limits_before = LimitCounts::read();
        let cache_before = (step.kind == CheckKind::WarmUp).then(|| self.jit_cache_size());
        let (observation, output) = process::run(command, &options)
            .map_err(|error| io::Error::other(format!("{program}: {error}")))?;

        let mut report = CheckReport::new(&step.name, step.kind, observation.ending);
        report.compiled_ptx = cache_before.is_some_and(|before| self.jit_cache_size() > before);
        report.limit_hit = limit_hit(limits_before, observation.forked_too_much).map(str::to_owned);
        report.held_gpu = observation.held_gpu;
        report.abort = observation.abort;
        report.lacked_driver = observation.lacked_driver;
        report.output = output.text;
        if !output.has_expected_text {
            report.missing_output = expect_output.map(str::to_owned);
        }
        report.mapped = self.identifier.cuda_libraries(&observation.mapped);
        if cfg!(windows) && matches!(step.action, Action::Command { .. }) {
            report.dlls = self.identifier.dlls(&observation.mapped);
        }
        Ok(report)
    }

    /// Whether a step counts as having used the GPU only if its process is seen to hold a context.
    /// A framework's own claim to have used the GPU is not trusted, and nor is a user's command.
    fn needs_proof_of_gpu(&self, step: &Step) -> bool {
        match step.kind {
            CheckKind::Framework => self.spec.gpu,
            CheckKind::Command { gpu, .. } => gpu,
            _ => false,
        }
    }

    /// Adds the facts that a finished step wrote, and those that follow from what it left behind.
    pub fn add_facts(&self, step: &Step, folder: &Path, report: &mut CheckReport) {
        // A user's command could write anything to the facts file, so the file is not read for one.
        if !matches!(step.action, Action::Command { .. }) {
            report.facts = fact_files::read_facts(&folder.join(FACTS_FILE), &report.ending);
        }
        let imports = fact_files::read_imports(&folder.join(IMPORTS_FILE), self.spec);
        report.facts.extend(imports);
        if let Some(message) = access::disk_full_message(folder) {
            report.facts.push(Fault::Harness { message }.into());
        }

        match &step.action {
            Action::Script {
                operation: Some(operation),
                ..
            } => {
                // A framework that claims the GPU but never held a CUDA context ran on the CPU.
                let mut facts = report.facts.iter();
                let claims_gpu = facts.any(|fact| matches!(fact, Fact::RanOnGpu { .. }));
                if claims_gpu && self.needs_proof_of_gpu(step) && report.held_gpu == Some(false) {
                    report.facts.push(Fact::RanOnCpu);
                }
                script::verify(*operation, &step.name, folder, &mut report.facts);
            }
            Action::Command { .. } if !report.exited_as_expected() => {
                add_reasons_for_failure(folder, report);
            }
            Action::Native { .. } if self.runner_libc.is_some() => {
                let library_path = self.spec.native_search_path();
                for file in &report.mapped {
                    if let Some(fault) = runner_libc::abi_fault(file, &library_path) {
                        report.facts.push(fault.into());
                    }
                }
            }
            _ => {}
        }
    }

    /// Returns the size in bytes of the driver's cache of compiled PTX.
    fn jit_cache_size(&self) -> u64 {
        let Some(cache) = self.spec.variable("CUDA_CACHE_PATH") else {
            return 0;
        };
        walkdir::WalkDir::new(cache)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != BYTECODE_FOLDER)
            .filter_map(|entry| entry.ok()?.metadata().ok())
            .map(|metadata| metadata.len())
            .sum()
    }
}

/// Returns an empty folder for a step. The previous step's is reused if it can be emptied, since
/// making a folder takes longer than a quick step does.
pub fn empty_step_folder(scratch: &Path) -> io::Result<PathBuf> {
    let usual = scratch.join("step");
    match files::make_empty(&usual) {
        Ok(()) => Ok(usual),
        Err(_) => Ok(tempfile::tempdir_in(scratch)?.keep()),
    }
}

/// Adds what may explain a failed command: CUDA libraries that it asked for and never got, and an
/// input that the cell's user may not read.
fn add_reasons_for_failure(folder: &Path, report: &mut CheckReport) {
    for name in trace::requested_names(folder) {
        if let Some(library) = LibraryName::parse(&name)
            && report.mapped.iter().all(|file| file.key != library.key)
        {
            report.facts.push(Fact::LibraryNotFound { name });
        }
    }
    if report.ending != Ending::Exited(0)
        && let Some(message) = access::unreadable_input_message(&report.output)
    {
        report.facts.push(Fault::Harness { message }.into());
    }
}

/// Names the limit of the cell that has been hit since `before`, if any.
fn limit_hit(before: LimitCounts, forked_too_much: bool) -> Option<&'static str> {
    let after = LimitCounts::read();
    if after.out_of_memory_kills > before.out_of_memory_kills {
        Some("memory")
    } else if after.refused_forks > before.refused_forks || forked_too_much {
        Some("processes")
    } else {
        None
    }
}
