//! Finds the cause of a failed check (one test process) from the faults that it reported and the
//! end of its output. The cause is looked for in the stack: the driver, CUDA libraries and
//! framework of the cell, which is the combination under test.

use super::components::{self, MissingSymbol};
use super::finding::{EvidenceLine, JudgedFinding};
use super::loaded::{self, LoadedLibraries};
use super::observed::Observed;
use super::{checks, driver, faults, identity, suite};
use crate::explain::{self, AdviceContext, Explanation, VersionRole, explain};
use crate::model::{
    Cause, CheckKind, CheckReport, CheckResult, CheckStatus, Component, Ending, Fact, Fault,
    Library, MappedFile,
};
use crate::util::text;

/// How much of the end of a check's output is read.
const READ_BYTES: usize = 8000;
/// A failure that is followed by this many lines is one that the program survived.
const TELLING_LINES: usize = 12;
/// How many of the last lines are quoted when the cause is not known.
const QUOTED_LINES: usize = 3;

const WRONG_ON_CPU_FIX: &str = "Do not use this combination: it computes wrong numbers on the CPU. Try other releases of its packages.";
const WHEEL_IMPORT_FIX: &str = "Correct the wheel, have it require what its import needs, or choose another release. The log has the traceback.";

/// One sign of a failure, with the cause that it points to.
struct Symptom {
    cause: Cause,
    message: String,
    missing_library: Option<String>,
    missing_symbol: Option<MissingSymbol>,
}

impl Symptom {
    fn new(cause: Cause, message: String) -> Self {
        Self {
            cause,
            message,
            missing_library: None,
            missing_symbol: None,
        }
    }

    fn from_missing_symbol(missing: MissingSymbol, message: String) -> Self {
        let cause = missing.component.mismatch_cause();
        Self {
            missing_symbol: Some(missing),
            ..Self::new(cause, message)
        }
    }
}

/// A check that failed, with the end of its output.
struct FailedCheck<'a> {
    observed: &'a Observed<'a>,
    report: &'a CheckReport,
    loaded: &'a LoadedLibraries,
    lines: Vec<&'a str>,
    /// What `explain` makes of `lines`.
    log: Explanation,
}

/// Returns at least one finding for a check that failed through no fault of the machine.
pub fn findings(
    observed: &Observed,
    report: &CheckReport,
    check: &CheckResult,
    loaded: &LoadedLibraries,
) -> Vec<JudgedFinding> {
    let output = text::printable(text::tail(&report.output, READ_BYTES));
    let lines = telling_lines(&output);
    let failed = FailedCheck {
        observed,
        report,
        loaded,
        log: explain(&lines.join("\n")),
        lines,
    };
    failed
        .symptoms(check)
        .into_iter()
        .map(|symptom| failed.finding(symptom))
        .collect()
}

impl FailedCheck<'_> {
    fn symptoms(&self, check: &CheckResult) -> Vec<Symptom> {
        let reason = check.reason.clone().unwrap_or_default();
        let mut symptoms: Vec<Symptom> = self
            .report
            .faults()
            .map(|fault| symptom_of_fault(self.observed, fault))
            .collect();

        let has_cause = symptoms
            .iter()
            .any(|symptom| symptom.cause != Cause::Undetermined);
        if checks::fell_back_to_cpu(self.observed, self.report) {
            symptoms.push(Symptom::new(Cause::CpuFallback, reason.clone()));
        } else if !has_cause
            && check.status != CheckStatus::TimedOut
            && let Some(symptom) = self.symptom_in_tests().or_else(|| self.symptom_in_output())
        {
            symptoms.insert(0, symptom);
        }

        let unknown_cause = match self.report.kind {
            CheckKind::Import | CheckKind::WheelImport => Cause::ImportFailed,
            _ if check.status == CheckStatus::Failed && !check.failed_tests.is_empty() => {
                Cause::TestsFailed
            }
            _ => Cause::Undetermined,
        };
        if symptoms.is_empty() {
            symptoms.push(Symptom::new(unknown_cause, reason));
        }
        for symptom in &mut symptoms {
            if !self.could_apply(symptom.cause) {
                symptom.cause = unknown_cause;
            }
        }
        symptoms
    }

    /// Returns the symptom of the first failed test whose message blames the stack.
    fn symptom_in_tests(&self) -> Option<Symptom> {
        suite::failures(self.report).find_map(|test| {
            // An assertion may quote any text, such as an error that the test expected.
            let message = &test.message;
            if message.starts_with("assert ") || message.starts_with("AssertionError: assert ") {
                return None;
            }
            let log = explain(message);
            let cause = stack_cause(&log).filter(|cause| self.could_apply(*cause))?;
            let message = faults::clip(&format!("{}: {}", test.name, log.root_line));
            Some(Symptom::new(cause, message))
        })
    }

    /// Returns the symptom with which the output ends, if it is one of the stack's.
    fn symptom_in_output(&self) -> Option<Symptom> {
        let failed_at = self.log.failed_at? as usize;
        let later_lines = self.lines.get(failed_at..).unwrap_or_default();
        if later_lines.len() >= TELLING_LINES
            || later_lines.iter().any(|line| is_plain_assertion(line))
        {
            return None;
        }

        let message = faults::clip(&self.log.root_line);
        if let Some(missing) = components::missing_symbol(self.observed, &self.log.root_line) {
            return Some(Symptom::from_missing_symbol(missing, message));
        }
        let cause = stack_cause(&self.log).filter(|cause| self.could_apply(*cause))?;
        Some(Symptom {
            missing_library: explain::missing_library(&message).map(str::to_owned),
            ..Symptom::new(cause, message)
        })
    }

    /// Whether the cell had the thing that a cause blames. Libraries use the same words when it is
    /// absent.
    fn could_apply(&self, cause: Cause) -> bool {
        match cause {
            Cause::OutOfMemory => self.observed.gpu.is_some(),
            Cause::DriverTooOld | Cause::DriverLibraryMismatch => {
                driver::has_driver(self.observed, self.report)
            }
            _ => true,
        }
    }

    fn finding(&self, symptom: Symptom) -> JudgedFinding {
        let context = self.advice_context(&symptom);
        let summary = self.exact_summary(&symptom, &context).unwrap_or_else(|| {
            let message = symptom.message.trim_end_matches('.');
            format!("`{}` failed: {message}.", self.report.name)
        });
        let fix = self.fix(symptom.cause, &context);

        let mut finding = JudgedFinding::new(self.report, symptom.cause, summary, fix);
        finding.missing_libraries.extend(symptom.missing_library);
        finding.evidence.push(EvidenceLine::Symptom {
            check: self.report.name.clone(),
            message: symptom.message,
        });
        match symptom.cause {
            Cause::Undetermined | Cause::ImportFailed => {
                let last_lines = &self.lines[self.lines.len().saturating_sub(QUOTED_LINES)..];
                let quotes = last_lines.iter().map(|line| faults::clip(line));
                finding.with_evidence(quotes.map(EvidenceLine::Other))
            }
            Cause::TestsFailed => finding.with_evidence(suite::evidence(self.report)),
            Cause::CudnnSublibraryMismatch => {
                let files = self.cudnn_files().into_iter();
                finding.with_evidence(files.map(|file| identity::loaded_line(self.observed, file)))
            }
            _ => finding,
        }
    }

    /// Returns the explanation of the output, if it shows this cause.
    fn log_showing(&self, cause: Cause) -> Option<&Explanation> {
        (self.log.cause == cause && cause != Cause::Undetermined).then_some(&self.log)
    }

    /// Combines the versions that the output names with those that the cell was seen to load, which
    /// take precedence.
    fn advice_context(&self, symptom: &Symptom) -> AdviceContext {
        let mut context = self.observed.advice_context();
        if let Some(log) = self.log_showing(symptom.cause) {
            context.versions = log.context.versions.clone();
            context.driver_cuda = log.context.driver_cuda.clone();
            context.file = log.context.file.clone();
            context.framework = log.context.framework.or(context.framework);
        }

        let mut reports = self.observed.reports.iter();
        if let Some(supported) = reports.find_map(|report| report.version_of(Library::Driver)) {
            context.driver_cuda = Some(supported.clone());
        }
        // A driver that only the output names may not be the one that the cell loaded.
        context
            .versions
            .remove(&(Library::Driver, VersionRole::Loaded));
        for library in [Library::Cudart, Library::Driver] {
            let version = loaded::version(self.loaded, library);
            context = context.with_version(library, VersionRole::Loaded, version);
        }
        if let Some(missing) = &symptom.missing_symbol {
            context.mismatched = Some(Library::Component(missing.component));
        }
        context
    }

    /// Returns a summary that says more than the symptom's message, if there is one.
    fn exact_summary(&self, symptom: &Symptom, context: &AdviceContext) -> Option<String> {
        if let Some(MissingSymbol { component, symbol }) = &symptom.missing_symbol {
            let release = match loaded::version(self.loaded, Library::Component(*component)) {
                Some(version) => format!("{} {version}", component.title),
                None => format!("this {}", component.title),
            };
            let name = &self.report.name;
            return Some(format!("`{name}` needs {symbol}, which {release} lacks."));
        }

        match symptom.cause {
            Cause::CudnnSublibraryMismatch => self.mixed_cudnn_summary(),
            Cause::TestsFailed => Some(format!("In `{}`, {}.", self.report.name, symptom.message)),
            Cause::DriverTooOld | Cause::CudnnVersionMismatch | Cause::CpuOnlyBuild => {
                context.exact_summary(symptom.cause)
            }
            Cause::ImportFailed if self.report.kind == CheckKind::Import => {
                let framework = self.observed.framework;
                let title = framework.map_or("The framework", |framework| &framework.title);
                Some(format!("{title} does not import: {}", symptom.message))
            }
            _ => None,
        }
    }

    /// Blames the sub-library that the check is named after, or else the last one that it mapped.
    fn mixed_cudnn_summary(&self) -> Option<String> {
        let files = self.cudnn_files();
        let front = files.first()?;
        let part = files
            .iter()
            .find(|file| file.key.replacen('_', "-", 1) == self.report.name)
            .or(files.last())?;
        if front == part {
            return None;
        }
        Some(format!(
            "cuDNN is mixed: {} does not fit {} or another of its parts.",
            text::file_name(&part.path),
            text::file_name(&front.path)
        ))
    }

    fn cudnn_files(&self) -> Vec<&MappedFile> {
        let mapped = self.report.mapped.iter();
        mapped.filter(|file| file.is_cudnn()).collect()
    }

    fn fix(&self, cause: Cause, context: &AdviceContext) -> String {
        let computed_on_cpu =
            self.observed.gpu.is_none() || self.report.facts.contains(&Fact::RanOnCpu);
        match cause {
            Cause::Undetermined | Cause::TestsFailed => self.fix_without_cause(cause),
            Cause::WrongResult if computed_on_cpu => WRONG_ON_CPU_FIX.into(),
            Cause::ImportFailed if self.report.kind == CheckKind::WheelImport => {
                WHEEL_IMPORT_FIX.into()
            }
            Cause::ImportFailed => {
                format!("{} A matrix pins under `packages`.", context.fix(cause))
            }
            _ => match self.log_showing(cause).and_then(|log| log.particular_fix) {
                Some(fix) => fix.to_owned(),
                None => context.fix(cause),
            },
        }
    }

    /// Suggests a change to the matrix, if the first failed test or the last lines of the output
    /// call for one.
    fn fix_without_cause(&self, cause: Cause) -> String {
        let name = &self.report.name;
        let test = suite::failures(self.report).next().map(|it| &*it.message);
        let last_lines = self.lines.iter().rev().take(TELLING_LINES);
        for line in test.into_iter().chain(last_lines.map(|it| &**it)) {
            if line.contains("failure in name resolution")
                || line.contains("Network is unreachable")
            {
                return format!(
                    "`{name}` reached no other host. Give it `network: true`, or a `data` folder with what it downloads."
                );
            }
            if test == Some(line) && line.starts_with("ModuleNotFoundError") {
                return "If only the tests need that module, add its package to `packages`.".into();
            }
            let lacks_gpu = driver::says_no_device(line) || line.contains("no NVIDIA driver");
            if self.observed.gpu.is_none() && lacks_gpu {
                return format!(
                    "`{name}` needs a GPU. Give it `gpu: true`, so that it is skipped where there is none."
                );
            }
            if line.contains("Read-only file system") {
                return format!(
                    "Have `{name}` write under $KNOWNGOOD_WORK; the matrix's folder is read-only."
                );
            }
            if line.contains("Broken pipe") {
                return format!(
                    "A pipe's reader in `{name}`, such as `head`, left early. Write the output to a file first."
                );
            }
            // A failed assertion outranks whatever came before it.
            if line.to_lowercase().contains("assert") {
                break;
            }
        }
        if cause == Cause::TestsFailed {
            return self.observed.advice_context().fix(cause);
        }
        format!("Read the log of `{name}`, and compare it with a cell in which it passes.")
    }
}

fn symptom_of_fault(observed: &Observed, fault: &Fault) -> Symptom {
    let message = faults::describe(fault);
    let missing_symbol = match fault {
        Fault::Symbol {
            library: Library::Component(component),
            symbol,
        } if *component != Component::CUDNN => Some(MissingSymbol {
            component: *component,
            symbol: symbol.clone(),
        }),
        Fault::Load { message, .. } | Fault::Import { message } | Fault::Exception { message } => {
            components::missing_symbol(observed, message)
        }
        _ => None,
    };
    match missing_symbol {
        Some(missing) => Symptom::from_missing_symbol(missing, message),
        None => Symptom {
            missing_library: faults::missing_library(fault).map(str::to_owned),
            ..Symptom::new(cause_of_fault(fault), message)
        },
    }
}

fn cause_of_fault(fault: &Fault) -> Cause {
    let cause_in = |message: &str| stack_cause(&explain(message));
    match fault {
        Fault::Abi { .. } => Cause::SystemAbiMismatch,
        Fault::Load { message, .. } => cause_in(message).unwrap_or(Cause::LibraryMissing),
        Fault::Symbol { library, .. } => missing_symbol_cause(*library),
        // The only option that the built-in checks give NVRTC is the architecture.
        Fault::Call { status, .. } if status.name == "NVRTC_ERROR_INVALID_OPTION" => {
            Cause::ArchUnsupported
        }
        Fault::Call { status, .. } => cause_in(&status.name).unwrap_or(Cause::Undetermined),
        Fault::WrongResult { .. } => Cause::WrongResult,
        Fault::CpuOnlyBuild => Cause::CpuOnlyBuild,
        Fault::Import { message } => cause_in(message).unwrap_or(Cause::ImportFailed),
        Fault::Exception { message } => cause_in(message).unwrap_or(Cause::Undetermined),
        Fault::Harness { .. } => Cause::Undetermined,
    }
}

/// Returns the cause of a failure in which a library lacks a function that a program needs.
pub fn missing_symbol_cause(library: Library) -> Cause {
    match library {
        Library::Driver => Cause::DriverTooOld,
        Library::Cudart | Library::Cublas | Library::Nvrtc => Cause::CudaVersionMismatch,
        Library::Component(component) => component.mismatch_cause(),
    }
}

/// Returns the cause in a log, if it lies in the stack. A verdict is published, so this takes only
/// what the log shows for certain.
pub fn stack_cause(log: &Explanation) -> Option<Cause> {
    match log.signal {
        // A cuDNN sub-library is missing or of another release. In the second case, `mixed_cudnn`
        // sees it in the mapped files and corrects the cause.
        Some("cudnn-part-not-loaded") => Some(Cause::LibraryMissing),
        // Running out of the host's RAM says nothing about the stack.
        Some("host-memory" | "host-memory-suspected") => None,
        _ => (log.is_well_founded && log.cause.can_fail_a_cell()).then_some(log.cause),
    }
}

/// Returns the lines of an output without blank ones and Python's warnings. A warning in the last
/// line is kept, since it may have ended the program.
fn telling_lines(output: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = output
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let last = lines.pop();
    lines.retain(|line| !line.contains("Warning: "));
    lines.extend(last);
    lines
}

/// Whether a line reports a failed assertion, as Python and pytest do, without blaming the stack.
fn is_plain_assertion(line: &str) -> bool {
    (line.contains("AssertionError") || line.contains(" - assert "))
        && stack_cause(&explain(line)).is_none()
}

/// Adds to a finding the libraries that a check looked for in vain.
///
/// Programs also look for libraries that they can do without. So this is only a hint, and only for
/// a program that gave no reason of its own: it printed nothing, or exited with 0 half-way.
pub fn add_unfound_libraries(
    observed: &Observed,
    report: &CheckReport,
    finding: &mut JudgedFinding,
) {
    let gave_no_reason = report.output.trim().is_empty() || report.ending == Ending::Exited(0);
    if finding.cause != Cause::Undetermined || !gave_no_reason {
        return;
    }
    let names: Vec<&String> = report
        .facts
        .iter()
        .filter_map(|fact| match fact {
            Fact::LibraryNotFound { name } => Some(name),
            _ => None,
        })
        .collect();
    let Some(first) = names.first() else {
        return;
    };

    let fix = observed
        .advice_context()
        .with_file(first)
        .fix(Cause::LibraryMissing);
    finding.summary += &format!(" It looked for {first} and found none.");
    finding.fix += &format!(" If it needs that library: {fix}");
    for name in names {
        let line = EvidenceLine::Other(format!("not found: {name}"));
        finding.evidence.push(line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_blames_the_stack_only_for_the_stacks_own_files() {
        for (line, cause) in [
            (
                "libcublas.so.11: cannot open shared object file: No such file or directory",
                Some(Cause::LibraryMissing),
            ),
            (
                "ImportError: libGL.so.1: cannot open shared object file: No such file or directory",
                None,
            ),
            (
                "Error: /a/libcudnn_ops_train.so.8: undefined symbol: _Z3foo, version libcudnn_ops_infer.so.8",
                Some(Cause::CudnnSublibraryMismatch),
            ),
            (
                "/a/libcublas.so.11: undefined symbol: cublasLtFoo, version libcublasLt.so.11",
                Some(Cause::CudaVersionMismatch),
            ),
            (
                "/a/ext.so: undefined symbol: _ZN2at3fooEv",
                Some(Cause::ExtensionMismatch),
            ),
            (
                "/lib64/libc.so.6: version `GLIBC_2.27' not found (required by /a/libcudnn.so.9)",
                Some(Cause::SystemAbiMismatch),
            ),
            ("AssertionError: 1 != 2", None),
            ("OSError: [Errno 12] Cannot allocate memory", None),
            ("MemoryError: std::bad_alloc ", None),
            (
                "ImportError: libcublas.so.12: failed to map segment from shared object",
                None,
            ),
        ] {
            assert_eq!(stack_cause(&explain(line)), cause, "{line}");
        }
    }
}
