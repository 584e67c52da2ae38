//! The cause of a failed check, from the statuses that it got and the last of what it printed.

use super::files::loaded_line;
use super::loaded::LoadedLibraries;
use super::wording::Situation;
use super::{Observed, checks, machine};
use crate::model::{
    Cause, CheckKind, CheckReport, CheckResult, CheckStatus, Fault, Finding, Library, LibraryName,
};
use crate::text;

/// Earlier lines are mostly warnings that the program lived through.
const TELLING_LINES: usize = 12;

/// A line shows a cause if it holds one of its signs: status names, or the words of the loader, the driver
/// and the frameworks.
const SIGNS: [(Cause, &[&str]); 9] = [
    (
        Cause::SystemAbiMismatch,
        &["version `GLIBC", "version `CXXABI", "version `GCC_", "version GLIBC_", "wrong ELF class"],
    ),
    (
        Cause::CudnnSublibraryMismatch,
        &["CUDNN_STATUS_VERSION_MISMATCH", "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"],
    ),
    (
        Cause::LibraryMissing,
        &[
            "SUBLIBRARY_LOADING_FAILED",
            "SUBLIBRARY_UNAVAILABLE",
            "RUNTIME_PREREQUISITE_MISSING",
            "Unable to load any of {libcu",
            "Please make sure it is in your library path",
            "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE",
            "STUB_LIBRARY",
            "StubLibrary",
        ],
    ),
    (
        Cause::DriverTooOld,
        &[
            "cudaErrorInsufficientDriver",
            "driver version is insufficient",
            "CallRequiresNewerDriver",
            "INCOMPATIBLE_CUDA_DRIVER",
            "NVIDIA driver on your system is too old",
        ],
    ),
    (Cause::CudnnVersionMismatch, &["cuDNN version incompatibility", "cudnn version mismatch"]),
    (Cause::CudaVersionMismatch, &["INCOMPATIBLE_CUDART"]),
    (
        Cause::ArchUnsupported,
        &[
            "ARCH_MISMATCH",
            "NO_BINARY_FOR_GPU",
            "NoKernelImageForDevice",
            "no kernel image is available",
            "InvalidDeviceFunction",
            "invalid device function",
            // The only option that the probe gives NVRTC is the architecture.
            "NVRTC_ERROR_INVALID_OPTION",
        ],
    ),
    (
        Cause::PtxUnsupported,
        &[
            "UNSUPPORTED_PTX_VERSION",
            "UnsupportedPtxVersion",
            "compiled with an unsupported toolchain",
            "CUDA_ERROR_INVALID_PTX",
            "JIT_COMPILER_NOT_FOUND",
        ],
    ),
    (
        Cause::OutOfMemory,
        &[
            "CUDA_ERROR_OUT_OF_MEMORY",
            "cudaErrorMemoryAllocation",
            "STATUS_ALLOC_FAILED",
            "DEVICE_ALLOCATION_FAILED",
            "CUDA out of memory",
        ],
    ),
];

/// At least one finding, for a check that failed through no fault of the machine.
pub fn findings(
    observed: &Observed,
    report: &CheckReport,
    check: &CheckResult,
    loaded: &LoadedLibraries,
) -> Vec<Finding> {
    let output = text::printable(text::tail(&report.output, 8000));
    let lines: Vec<&str> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last_lines = &lines[lines.len().saturating_sub(TELLING_LINES)..];
    let clip = |line: &str| line.chars().take(400).collect::<String>();
    let reason = check.reason.clone().unwrap_or_default();

    let mut seen: Vec<(Cause, String)> =
        report.faults().map(|fault| (cause_of_fault(fault), checks::describe(fault))).collect();
    if checks::fell_back(observed, report) {
        seen.push((Cause::CpuFallback, reason.clone()));
    } else if seen.iter().all(|(cause, _)| *cause == Cause::Undetermined)
        && check.status != CheckStatus::TimedOut
    {
        let in_log = last_lines
            .iter()
            .rev()
            .filter_map(|line| Some((cause_of_line(line)?, clip(line))))
            .min_by_key(|(cause, _)| *cause);
        seen.splice(0..0, in_log);
    }
    if seen.is_empty() {
        let cause = if report.kind == CheckKind::Import { Cause::ImportFailed } else { Cause::Undetermined };
        seen.push((cause, reason));
    }
    let finding = |(cause, symptom): (Cause, String)| {
        let mut evidence = vec![format!("{}: {symptom}", report.name)];
        if cause == Cause::Undetermined || cause == Cause::ImportFailed {
            evidence.extend(last_lines.iter().rev().take(3).rev().map(|line| clip(line)));
        }
        let (summary, fix) = words(observed, report, cause, &symptom, loaded, &mut evidence);
        Finding { cause, summary, checks: vec![report.name.clone()], evidence, fix }
    };
    seen.into_iter().map(finding).collect()
}

fn cause_of_fault(fault: &Fault) -> Cause {
    let in_message = |message: &str| message.lines().filter_map(cause_of_line).min();
    match fault {
        Fault::Abi { .. } => Cause::SystemAbiMismatch,
        Fault::Load { message, .. } => in_message(message).unwrap_or(Cause::LibraryMissing),
        Fault::Symbol { library: Library::Driver, .. } => Cause::DriverTooOld,
        Fault::Symbol { library: Library::Cudnn, .. } => Cause::CudnnVersionMismatch,
        Fault::Symbol { .. } => Cause::CudaVersionMismatch,
        Fault::Call { status, .. } => cause_of_line(&status.name).unwrap_or(Cause::Undetermined),
        Fault::WrongResult { .. } => Cause::WrongResult,
        Fault::CpuOnlyBuild => Cause::CpuOnlyBuild,
        Fault::Import { message } => in_message(message).unwrap_or(Cause::ImportFailed),
        Fault::Exception { message } | Fault::Harness { message } => {
            in_message(message).unwrap_or(Cause::Undetermined)
        }
    }
}

fn cause_of_line(line: &str) -> Option<Cause> {
    let words = line.split(|c: char| c.is_whitespace() || "'\"`:;,(){}".contains(c));
    let libraries: Vec<LibraryName> =
        words.filter_map(|word| LibraryName::of(word.trim_end_matches('.'))).collect();
    let by_sign =
        SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| line.contains(sign))).map(|(cause, _)| *cause);
    // The loader names the object that lacks the symbol just before these words.
    let lacking = line
        .split_once(": undefined symbol")
        .and_then(|(before, _)| LibraryName::of(before.rsplit(' ').next()?));
    by_sign.or(match lacking {
        Some(library) if library.cudnn_part().is_some() && !line.contains("libcublas") => {
            Some(Cause::CudnnSublibraryMismatch)
        }
        Some(_) => Some(Cause::CudaVersionMismatch),
        None if machine::is_driver_refusal(line) => Some(Cause::DriverLibraryMismatch),
        None if line.contains("cannot open shared object file") && !libraries.is_empty() => {
            Some(Cause::LibraryMissing)
        }
        None => None,
    })
}

/// The summary and the fix.
fn words(
    observed: &Observed,
    report: &CheckReport,
    cause: Cause,
    symptom: &str,
    loaded: &LoadedLibraries,
    evidence: &mut Vec<String>,
) -> (String, String) {
    let name = &report.name;
    let plain = format!("`{name}` failed: {}.", symptom.trim_end_matches('.'));
    let version = |library: Library| loaded.get(library.key()).and_then(|file| file.version.clone());
    let situation = Situation {
        cuda_loaded: version(Library::Cudart),
        driver: version(Library::Driver),
        driver_cuda: observed.reports.iter().find_map(|report| report.version_of(Library::Driver)).cloned(),
        ..Situation::of(observed)
    };
    let summary = match cause {
        Cause::CudnnSublibraryMismatch => {
            let files: Vec<_> = report.mapped.iter().filter(|file| file.is_cudnn()).collect();
            evidence.extend(files.iter().map(|file| loaded_line(observed, file)));
            let part = files.iter().find(|file| file.key.replacen('_', "-", 1) == *name).or(files.last());
            files.first().zip(part).filter(|(front, part)| front != part).map(|(front, part)| {
                let [front, part] = [front, part].map(|file| text::file_name(&file.path));
                format!("cuDNN is mixed: {part} does not fit {front} or another of its parts.")
            })
        }
        Cause::DriverTooOld | Cause::CpuOnlyBuild => situation.exact_summary(cause),
        Cause::ImportFailed => {
            let framework = observed.framework.map_or("The framework", |framework| &framework.title);
            Some(format!("{framework} does not import: {symptom}"))
        }
        _ => None,
    };
    // What only a matrix can change.
    let fix = match cause {
        Cause::Undetermined if observed.gpu.is_none() && machine::says_no_device(&report.output) => {
            format!("`{name}` needs a GPU. Give it `gpu: true`, so that it is skipped where there is none.")
        }
        Cause::Undetermined if report.output.contains("Read-only file system") => {
            format!("Have `{name}` write under $KNOWNGOOD_WORK; the matrix's folder is read-only.")
        }
        Cause::Undetermined => {
            format!("Read the log of `{name}`, and compare it with a cell in which it passes.")
        }
        Cause::ImportFailed => format!("{} A matrix pins under `packages`.", situation.fix(cause)),
        _ => situation.fix(cause),
    };
    (summary.unwrap_or(plain), fix)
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
            ("ImportError: libGL.so.1: cannot open shared object file: No such file or directory", None),
            (
                "Error: /a/libcudnn_ops_train.so.8: undefined symbol: _Z3foo, version libcudnn_ops_infer.so.8",
                Some(Cause::CudnnSublibraryMismatch),
            ),
            (
                "/a/libcublas.so.11: undefined symbol: cublasLtFoo, version libcublasLt.so.11",
                Some(Cause::CudaVersionMismatch),
            ),
            ("/a/ext.so: undefined symbol: _ZN2at3fooEv", None),
            (
                "/lib64/libc.so.6: version `GLIBC_2.27' not found (required by /a/libcudnn.so.9)",
                Some(Cause::SystemAbiMismatch),
            ),
            ("AssertionError: 1 != 2", None),
        ] {
            assert_eq!(cause_of_line(line), cause, "{line}");
        }
    }
}
