//! Compares the libraries that a framework such as PyTorch was built with against those that it
//! loaded in a cell, the environment under test. A version that does not fit becomes a finding.

use super::finding::JudgedFinding;
use super::identity::version_in_name;
use super::loaded::{self, LoadedLibraries};
use super::observed::Observed;
use crate::explain::{AdviceContext, VersionRole};
use crate::model::{
    Axis, Cause, CheckKind, CheckReport, Component, Fault, Framework, Library, LibraryName,
    Version, VersionRule,
};

/// The libraries whose file names carry the major of their CUDA toolkit.
const NAMED_AFTER_CUDA: [&str; 3] = ["cudart", "cublas", "cublasLt"];

/// The check that imported the cell's framework.
struct FrameworkImport<'a> {
    observed: &'a Observed<'a>,
    report: &'a CheckReport,
    loaded: &'a LoadedLibraries,
    framework: &'static Framework,
    /// A library that the import could not open, because the cell has only another major of it.
    sought: Option<LibraryName>,
}

/// Returns the version mismatches that a check shows, if it is the import of the framework.
pub fn findings(
    observed: &Observed,
    report: &CheckReport,
    loaded: &LoadedLibraries,
) -> Vec<JudgedFinding> {
    let (Some(framework), CheckKind::Import) = (observed.framework, report.kind) else {
        return Vec::new();
    };
    let import = FrameworkImport {
        observed,
        report,
        loaded,
        framework,
        sought: other_major_sought(observed, report),
    };

    let mut findings = Vec::new();
    findings.extend(import.cudnn_mismatch());
    findings.extend(import.cuda_mismatch());
    findings.extend(import.tensorrt_mismatch());
    for component in observed.chosen_components() {
        findings.extend(import.component_mismatch(component));
    }
    findings
}

impl FrameworkImport<'_> {
    fn cudnn_mismatch(&self) -> Option<JudgedFinding> {
        let built = self.cudnn_built_with()?;
        let loaded = self.cudnn_loaded()?;
        if self.framework.cudnn_rule.accepts(built, loaded) {
            return None;
        }
        let cause = Cause::CudnnVersionMismatch;
        let mut mismatch = self.mismatch(cause, Library::CUDNN, &built.truncated(3), loaded);
        if self.framework.only_warns && self.report.faults().next().is_none() {
            mismatch.summary += &format!(
                " {} itself only warns of this, and the cell fails by knowngood's rule.",
                self.framework.title
            );
        }
        Some(mismatch)
    }

    /// Returns the cuDNN that the framework was built with. The catalog fills in for TensorFlow,
    /// which reports only the major, and for a framework that does not import.
    fn cudnn_built_with(&self) -> Option<&Version> {
        let listed = self.observed.build.and_then(|build| build.cudnn.as_ref());
        let reported = self
            .report
            .built_with(Library::CUDNN)
            .or(self.sought_version(LibraryName::is_cudnn));
        match (reported, listed) {
            (Some(major), Some(listed)) if major.precision() == 1 && major.agrees_with(listed) => {
                Some(listed)
            }
            _ => reported.or(listed),
        }
    }

    /// Returns the version of the cuDNN that the framework got. If the framework does not report
    /// it, the cell's cuDNN is assumed, but only if the framework mapped cuDNN or may have failed
    /// because of it.
    fn cudnn_loaded(&self) -> Option<&Version> {
        if let Some(reported) = self.report.version_of(Library::CUDNN) {
            return Some(reported);
        }
        let mut mapped = self.report.mapped.iter();
        let is_mapped = mapped.any(|file| file.key == Library::CUDNN.key());
        let mut faults = self.report.faults();
        let has_failed = faults.any(|fault| matches!(fault, Fault::Import { .. }));
        if is_mapped || has_failed || self.sought.is_some() {
            loaded::version(self.loaded, Library::CUDNN)
        } else {
            None
        }
    }

    fn cuda_mismatch(&self) -> Option<JudgedFinding> {
        // A framework may bring a runtime of its own, which then is the one that counts.
        let mut mapped = self.report.mapped.iter();
        let mapped_runtime = mapped
            .find(|file| file.key == Library::Cudart.key())
            .and_then(|file| version_in_name(&file.path));
        let runtime = mapped_runtime
            .as_ref()
            .or(loaded::version(self.loaded, Library::Cudart))?;

        let built = self.cuda_built_with()?;
        if built.major() == runtime.major() {
            return None;
        }
        Some(self.mismatch(Cause::CudaVersionMismatch, Library::Cudart, built, runtime))
    }

    /// Returns the CUDA that the framework reports. If it failed for want of another major of a
    /// library, the catalog or the name of that library tells instead.
    fn cuda_built_with(&self) -> Option<&Version> {
        if let Some(reported) = self.report.built_with(Library::Cudart) {
            return Some(reported);
        }
        if LibraryName::is_cudnn(&self.sought.as_ref()?.key) {
            return None;
        }
        let listed = self.observed.build.map(|build| &build.cuda);
        listed.or(self.sought_version(|key| NAMED_AFTER_CUDA.contains(&key)))
    }

    /// Checks a framework that reports both versions of TensorRT itself.
    fn tensorrt_mismatch(&self) -> Option<JudgedFinding> {
        // Within a major, TensorRT only adds to its interface.
        let rule = VersionRule::NoOlderMinor;
        let (built, got) = self.report.tensorrt()?;
        if rule.accepts(built, got) {
            return None;
        }

        let title = &self.framework.title;
        let summary = format!("{title} was built with TensorRT {built} and got {got}.");
        let fix = format!("Give it TensorRT {}.", rule.wanted(built));
        let finding = JudgedFinding::new(self.report, Cause::TensorrtMismatch, summary, fix);
        Some(finding.with_evidence(loaded::evidence(self.loaded, loaded::TENSORRT_KEY)))
    }

    /// Checks that the framework was built for the major of a component that the cell has.
    fn component_mismatch(&self, component: Component) -> Option<JudgedFinding> {
        let library = Library::Component(component);
        let built = self
            .report
            .built_with(library)
            .or(self.sought_version(|key| key == library.key()))?;
        let loaded = loaded::version(self.loaded, library)?;
        if built.major() == loaded.major() {
            return None;
        }
        Some(self.mismatch(component.mismatch_cause(), library, built, loaded))
    }

    /// Returns the version in the name of the library that was sought, if its key is a wanted one.
    fn sought_version(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&Version> {
        let name = self.sought.as_ref().filter(|name| is_wanted(&name.key))?;
        name.suffix.as_ref()
    }

    fn mismatch(
        &self,
        cause: Cause,
        library: Library,
        built: &Version,
        loaded: &Version,
    ) -> JudgedFinding {
        let context = AdviceContext {
            mismatched: Some(library),
            ..self.observed.advice_context()
        }
        .with_version(library, VersionRole::Built, Some(built))
        .with_version(library, VersionRole::Loaded, Some(loaded));
        JudgedFinding::new(
            self.report,
            cause,
            context.summary(cause),
            context.fix(cause),
        )
        .with_evidence(loaded::evidence(self.loaded, library.key()))
    }
}

/// Returns a library that a check could not open, and of which the cell has another major.
/// The mismatch is then the cause, and the missing file only its symptom.
pub fn other_major_sought(observed: &Observed, report: &CheckReport) -> Option<LibraryName> {
    let messages = report.faults().filter_map(|fault| match fault {
        Fault::Import { message } | Fault::Exception { message } | Fault::Load { message, .. } => {
            Some(message)
        }
        _ => None,
    });
    messages
        .flat_map(|text| text.split(|c: char| c.is_whitespace() || "'\"`:;,()[]".contains(c)))
        .filter_map(LibraryName::parse)
        .find(|name| has_only_other_majors(observed, name))
}

/// Whether the cell has the library of this name, but not in the major that the name asks for.
fn has_only_other_majors(observed: &Observed, name: &LibraryName) -> bool {
    let Some(wanted) = &name.suffix else {
        return false;
    };
    let majors: Vec<u32> = observed
        .expected
        .asked(&name.key)
        .filter_map(|file| version_in_name(&file.path))
        .map(|version| version.major())
        .collect();
    !majors.is_empty() && !majors.contains(&wanted.major())
}

/// Returns the cell's library axes, such as `cudnn`, whose libraries the framework's processes
/// never mapped. The result proves nothing about those versions.
pub fn unused_axes(observed: &Observed) -> Vec<String> {
    let reports: Vec<&CheckReport> = observed
        .reports
        .iter()
        .filter(|report| matches!(report.kind, CheckKind::Import | CheckKind::Framework))
        .collect();
    if reports.is_empty() {
        return Vec::new();
    }

    let mut unused = Vec::new();
    for axis in Axis::libraries() {
        let keys: Vec<&String> = observed
            .expected
            .files
            .iter()
            .filter(|file| file.axis == axis.key())
            .map(|file| &file.key)
            .collect();
        let mut mapped = reports.iter().flat_map(|report| &report.mapped);
        if !keys.is_empty() && !mapped.any(|file| keys.contains(&&file.key)) {
            unused.push(axis.key().to_owned());
        }
    }
    unused
}
