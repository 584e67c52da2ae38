//! What a framework was built with, against what it loaded.

use super::Observed;
use super::loaded::LoadedLibraries;
use super::wording::Situation;
use crate::model::{Cause, CheckKind, CheckReport, Finding, Library, LibraryName};

pub fn findings(observed: &Observed, report: &CheckReport, loaded: &LoadedLibraries) -> Vec<Finding> {
    let Some(framework) = observed.framework.filter(|_| report.kind == CheckKind::Import) else {
        return Vec::new();
    };
    let mismatch = |cause, library: Library, situation: Situation| Finding {
        cause,
        summary: situation.summary(cause),
        checks: vec![report.name.clone()],
        evidence: loaded.get(library.key()).map(|file| format!("loaded {}", file.path)).into_iter().collect(),
        fix: situation.fix(cause),
    };
    let rule = framework.cudnn_rule;
    let cudnn = report
        .built_with(Library::Cudnn)
        .or(observed.build.map(|build| &build.cudnn))
        .zip(report.version_of(Library::Cudnn));
    let cudnn = cudnn.filter(|(built, own)| !rule.accepts(built, own));

    // A framework may bring a runtime of its own, which then is the one that counts.
    let own_runtime = report
        .mapped
        .iter()
        .find(|file| file.key == Library::Cudart.key())
        .and_then(|file| LibraryName::of(&file.path)?.suffix);
    let runtime =
        own_runtime.as_ref().or(loaded.get(Library::Cudart.key()).and_then(|file| file.version.as_ref()));
    let cuda =
        report.built_with(Library::Cudart).zip(runtime).filter(|(built, own)| built.major() != own.major());
    let findings = [
        cudnn.map(|(built, own)| {
            let (cudnn_built, cudnn_loaded) = (Some(built.clone()), Some(own.clone()));
            mismatch(
                Cause::CudnnVersionMismatch,
                Library::Cudnn,
                Situation { cudnn_built, cudnn_loaded, ..Situation::of(observed) },
            )
        }),
        cuda.map(|(built, own)| {
            let (cuda_built, cuda_loaded) = (Some(built.clone()), Some(own.clone()));
            mismatch(
                Cause::CudaVersionMismatch,
                Library::Cudart,
                Situation { cuda_built, cuda_loaded, ..Situation::of(observed) },
            )
        }),
    ];
    findings.into_iter().flatten().collect()
}

/// The axes of which the framework's processes mapped no library, in any copy.
pub fn unused_axes(observed: &Observed) -> Vec<String> {
    let reports = || {
        observed
            .reports
            .iter()
            .filter(|report| matches!(report.kind, CheckKind::Import | CheckKind::Framework))
    };
    let is_unused = |axis: &&str| {
        let mut keys =
            observed.stock.files.iter().filter(|file| file.axis == *axis).map(|file| &file.key).peekable();
        keys.peek().is_some()
            && !keys.any(|key| reports().flat_map(|report| &report.mapped).any(|file| file.key == *key))
    };
    ["cuda", "cudnn"]
        .into_iter()
        .filter(|_| reports().next().is_some())
        .filter(is_unused)
        .map(str::to_owned)
        .collect()
}
