//! What a framework was built with, against what it loaded.

use super::Observed;
use super::loaded::LoadedLibraries;
use crate::model::{Cause, CheckKind, CheckReport, Finding, Library, LibraryName, Version};

pub fn findings(observed: &Observed, report: &CheckReport, loaded: &LoadedLibraries) -> Vec<Finding> {
    let Some(framework) = observed.framework.filter(|_| report.kind == CheckKind::Import) else {
        return Vec::new();
    };
    let title = &framework.title;
    let mismatch = |cause, library: Library, built: &Version, own: &Version, wanted: String| {
        let name = if library == Library::Cudnn { "cuDNN" } else { "CUDA" };
        Finding {
            cause,
            summary: format!("{title} was built with {name} {built} and got {own}."),
            checks: vec![report.name.clone()],
            evidence: loaded
                .get(library.key())
                .map(|file| format!("loaded {}", file.path))
                .into_iter()
                .collect(),
            fix: format!(
                "Give it {name} {wanted}, or install a build of {title} that was made for {name} {own}."
            ),
        }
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
            mismatch(Cause::CudnnVersionMismatch, Library::Cudnn, built, own, rule.wanted(built))
        }),
        cuda.map(|(built, own)| {
            mismatch(Cause::CudaVersionMismatch, Library::Cudart, built, own, format!("{}.x", built.major()))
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
