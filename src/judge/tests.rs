//! Tests of the judge on hand-built reports. Those of components loop over every component axis.

use super::judgement::{Judgement, judge};
use super::observed::Observed;
use crate::catalog;
use crate::model::{
    Cause, CheckKind, CheckReport, CheckStatus, Component, Coordinates, DriverMode, Ending, Error,
    ExpectedFile, ExpectedLibraries, Fact, Fault, Framework, Gpu, Library, MappedFile, Mismatch,
    Verdict, v,
};

/// The release that the cells of these tests have of any component.
const RELEASE: &str = "9.4.1";

/// The owned values behind an [`Observed`].
#[derive(Default)]
struct TestCell {
    reports: Vec<CheckReport>,
    cut_short: Option<Error>,
    expected: ExpectedLibraries,
    resolved: Coordinates,
    gpu: Option<Gpu>,
    framework: Option<&'static Framework>,
}

impl TestCell {
    /// Creates a cell with a GPU and one workload that passed on it.
    fn working() -> Self {
        let gpu = Gpu {
            name: "Tesla T4".into(),
            capability: v("7.5"),
            uuid: "GPU-1".into(),
        };
        let ran_on_gpu = Fact::RanOnGpu {
            name: gpu.name.clone(),
        };
        Self {
            reports: vec![finished("gemm", CheckKind::Native, vec![ran_on_gpu])],
            gpu: Some(gpu),
            ..Self::default()
        }
    }

    /// Creates a working cell that chose a component, whose load check passed. That check is first.
    fn with_component(component: Component) -> Self {
        let library = Library::Component(component);
        let file = mapped_file(library.key(), "/opt/cell", "the cell's");
        let mut cell = Self::working();
        cell.resolved.insert(component.key.clone(), RELEASE.into());
        cell.expected.files.push(ExpectedFile {
            key: file.key.clone(),
            path: file.path.clone(),
            sha256: "the cell's".into(),
            release: None,
            axis: component.key.clone(),
        });
        cell.reports[0].mapped.push(file.clone());
        let load_check = CheckReport {
            mapped: vec![file],
            ..finished(
                library.key(),
                CheckKind::Load,
                vec![version(library, RELEASE)],
            )
        };
        cell.reports.insert(0, load_check);
        cell
    }

    /// Adds an import of PyTorch.
    fn import(&mut self, facts: Vec<Fact>, mapped: Vec<MappedFile>) {
        self.framework = catalog::framework("torch");
        self.reports.push(CheckReport {
            mapped,
            ..finished("torch", CheckKind::Import, facts)
        });
    }

    /// Adds a user's command that printed `output` and exited with 1.
    fn fail_command(&mut self, output: &str) {
        let kind = CheckKind::Command {
            gpu: false,
            is_setup: false,
        };
        self.reports.push(CheckReport {
            output: output.into(),
            ..CheckReport::new("train", kind, Ending::Exited(1))
        });
    }

    fn judge(&self) -> Judgement {
        judge(&Observed {
            reports: &self.reports,
            cut_short: self.cut_short.as_ref(),
            expected: &self.expected,
            resolved: &self.resolved,
            gpu: self.gpu.as_ref(),
            driver_mode: Some(DriverMode::Host),
            host_driver: None,
            framework: self.framework,
            other_frameworks: &[],
            build: None,
        })
    }

    fn outcome(&self) -> (Verdict, Option<Cause>) {
        let judgement = self.judge();
        (judgement.verdict, judgement.cause)
    }

    fn causes(&self) -> Vec<Cause> {
        let findings = self.judge().findings;
        findings.iter().map(|finding| finding.cause).collect()
    }
}

/// Returns the report of a built-in check that ran to its closing record.
fn finished(name: &str, kind: CheckKind, mut facts: Vec<Fact>) -> CheckReport {
    facts.push(Fact::Closed { skipped: None });
    CheckReport {
        facts,
        ..CheckReport::new(name, kind, Ending::Exited(0))
    }
}

fn mapped_file(key: &str, folder: &str, content: &str) -> MappedFile {
    MappedFile {
        path: format!("{folder}/lib{key}.so.9"),
        key: key.into(),
        sha256: Some(content.into()),
        release: None,
    }
}

fn version(library: Library, number: &str) -> Fact {
    Fact::Version {
        library,
        version: v(number),
    }
}

fn import_error(message: String) -> Vec<Fact> {
    let fault = Fault::Import { message };
    vec![Fact::Fault { fault }]
}

fn wrong_result() -> Fact {
    let mismatch = Mismatch {
        variant: "f32".into(),
        output: "y".into(),
        index: vec![0],
        got: "2".into(),
        expected: 1.0,
        tolerance: 0.001,
        wrong_elements: 1,
        elements: 4,
    };
    let fault = Fault::WrongResult { mismatch };
    Fact::Fault { fault }
}

/// Returns each component axis with the key of its library.
fn components() -> impl Iterator<Item = (Component, &'static str)> {
    Component::axes().map(|component| (component, Library::Component(component).key()))
}

#[test]
fn works_needs_a_workload_that_passed_on_the_gpu() {
    assert_eq!(TestCell::working().outcome(), (Verdict::Works, None));

    let mut without_gpu = TestCell::working();
    without_gpu.gpu = None;
    assert_eq!(without_gpu.outcome(), (Verdict::Loads, None));

    let mut without_device = TestCell::working();
    without_device.reports = vec![finished("gemm", CheckKind::Native, Vec::new())];
    assert_eq!(without_device.outcome(), (Verdict::Loads, None));
}

#[test]
fn a_cell_without_checks_is_untested() {
    assert_eq!(TestCell::default().outcome(), (Verdict::Untested, None));
}

#[test]
fn a_check_without_its_closing_record_fails() {
    let mut cell = TestCell::working();
    cell.reports[0].facts.pop();
    assert_eq!(cell.outcome(), (Verdict::Fails, Some(Cause::Undetermined)));
}

#[test]
fn work_on_the_cpu_fails_in_a_cell_with_a_gpu() {
    let mut cell = TestCell::working();
    cell.reports = vec![finished("step", CheckKind::Framework, vec![Fact::RanOnCpu])];
    assert_eq!(cell.outcome(), (Verdict::Fails, Some(Cause::CpuFallback)));
}

#[test]
fn a_full_disk_is_an_error_without_findings() {
    let mut cell = TestCell::working();
    cell.fail_command("OSError: No space left on device");
    assert_eq!(cell.outcome(), (Verdict::Error, None));
    assert_eq!(cell.causes(), []);
}

#[test]
fn incomplete_reports_decide_nothing_unless_a_result_was_wrong() {
    let mut cell = TestCell::working();
    cell.cut_short = Some(Error::Machine("The engine was lost.".into()));
    assert_eq!(cell.outcome(), (Verdict::Error, None));

    cell.reports[0].facts.push(wrong_result());
    assert_eq!(cell.outcome(), (Verdict::Fails, Some(Cause::WrongResult)));
}

#[test]
fn a_warm_up_counts_only_for_a_wrong_result() {
    let mut cell = TestCell::working();
    let warm_up = CheckReport::new("warm-up", CheckKind::WarmUp, Ending::Exited(1));
    cell.reports.insert(0, warm_up);
    assert_eq!(cell.outcome(), (Verdict::Works, None));

    cell.reports[0].facts.push(wrong_result());
    assert_eq!(cell.outcome(), (Verdict::Fails, Some(Cause::WrongResult)));
}

#[test]
fn the_asked_component_is_listed_with_its_version() {
    for (component, key) in components() {
        let judgement = TestCell::with_component(component).judge();
        assert_eq!(judgement.verdict, Verdict::Works, "{key}");
        assert_eq!(judgement.loaded[key].version, Some(v(RELEASE)), "{key}");
        assert_eq!(judgement.loaded[key].asked, Some(true), "{key}");
    }
}

#[test]
fn a_shadowing_copy_fails_the_load_check() {
    for (component, key) in components() {
        let mut cell = TestCell::with_component(component);
        cell.reports[0].mapped = vec![mapped_file(key, "/usr/lib", "another")];
        cell.reports[0].facts[0] = version(Library::Component(component), "9.0.0");

        let judgement = cell.judge();
        assert_eq!(judgement.verdict, Verdict::Fails, "{key}");
        assert_eq!(cell.causes(), [Cause::LibraryShadowed], "{key}");
        assert_eq!(judgement.checks[0].status, CheckStatus::Failed, "{key}");
    }
}

#[test]
fn a_copy_that_only_the_framework_loads_fails_the_cell() {
    for (component, key) in components() {
        let mut cell = TestCell::with_component(component);
        cell.import(Vec::new(), vec![mapped_file(key, "/usr/lib", "another")]);

        let judgement = cell.judge();
        assert_eq!(judgement.cause, Some(Cause::LibraryShadowed), "{key}");
        assert_eq!(judgement.loaded[key].asked, Some(false), "{key}");
    }
}

#[test]
fn a_file_of_unknown_identity_never_works() {
    for (component, key) in components() {
        let mut cell = TestCell::with_component(component);
        cell.reports[0].mapped[0].sha256 = None;
        assert_eq!(cell.outcome(), (Verdict::Loads, None), "{key}");

        cell.reports[0].mapped.clear();
        assert_eq!(cell.outcome(), (Verdict::Error, None), "{key}");
    }
}

#[test]
fn the_reported_version_must_agree_with_the_cell() {
    for (component, key) in components() {
        let mut cell = TestCell::with_component(component);
        for agreeing in ["9.4", "9.4.1.70", "my-build"] {
            cell.resolved[&component.key] = agreeing.into();
            assert_eq!(cell.outcome(), (Verdict::Works, None), "{key} {agreeing}");
        }

        cell.resolved[&component.key] = "9.4.2".into();
        let mismatch = Some(component.mismatch_cause());
        assert_eq!(cell.outcome(), (Verdict::Fails, mismatch), "{key}");
    }
}

#[test]
fn a_component_that_no_gpu_workload_maps_only_loads() {
    // cuDNN has reference checks of its own.
    for (component, _) in components().filter(|(component, _)| *component != Component::CUDNN) {
        let mut cell = TestCell::with_component(component);
        assert_eq!(cell.outcome(), (Verdict::Works, None));
        cell.reports[1].mapped.clear();
        assert_eq!(cell.outcome(), (Verdict::Loads, None));
    }
}

#[test]
fn a_component_that_the_framework_never_maps_is_unused() {
    for (component, key) in components() {
        let mut unused = TestCell::with_component(component);
        unused.import(Vec::new(), Vec::new());
        assert_eq!(unused.judge().unused, [component.key.as_str()]);

        let mut used = TestCell::with_component(component);
        used.import(Vec::new(), used.reports[0].mapped.clone());
        assert!(used.judge().unused.is_empty(), "{key}");
    }
}

#[test]
fn a_component_that_does_not_load_is_named_as_missing() {
    for (component, key) in components() {
        let name = format!("lib{key}.so.9");
        let fault = Fault::Load {
            missing: None,
            message: format!("{name}: cannot open shared object file: No such file or directory"),
            name: name.clone(),
        };
        let mut cell = TestCell::with_component(component);
        cell.reports[0] = finished(key, CheckKind::Load, vec![Fact::Fault { fault }]);

        let judgement = cell.judge();
        assert_eq!(judgement.cause, Some(Cause::LibraryMissing), "{key}");
        assert_eq!(judgement.findings[0].missing_libraries, [name]);
    }
}

#[test]
fn a_missing_symbol_is_a_mismatch_of_its_component() {
    for (component, key) in components() {
        let message = format!("ImportError: /a/libtorch_cuda.so: undefined symbol: {key}Register");
        let mut in_import = TestCell::with_component(component);
        in_import.import(import_error(message.clone()), Vec::new());
        let mut in_command = TestCell::with_component(component);
        in_command.fail_command(&message);

        for cell in [in_import, in_command] {
            let judgement = cell.judge();
            assert_eq!(judgement.cause, Some(component.mismatch_cause()), "{key}");
            let finding = &judgement.findings[0];
            assert!(
                finding.summary.contains(&format!("{key}Register")),
                "{finding:?}"
            );
            assert!(finding.fix.contains(&component.title), "{finding:?}");
        }
    }
}

#[test]
fn a_framework_that_seeks_another_major_is_a_mismatch() {
    for (component, key) in components() {
        let message = format!("ImportError: lib{key}.so.8: cannot open shared object file");
        let mut cell = TestCell::with_component(component);
        cell.import(import_error(message), Vec::new());

        assert_eq!(cell.causes(), [component.mismatch_cause()], "{key}");
        let title = &component.title;
        assert_eq!(
            cell.judge().summary,
            format!("PyTorch was built with {title} 8 and got {RELEASE}.")
        );
    }
}

#[test]
fn a_var_named_like_a_component_is_not_checked() {
    for (component, key) in components() {
        let mut cell = TestCell::working();
        cell.resolved.insert(component.key.clone(), "1.0".into());
        cell.import(Vec::new(), vec![mapped_file(key, "/a", "the framework's")]);
        assert_eq!(cell.outcome(), (Verdict::Works, None), "{key}");
    }
}

/// Judges a cell that asked for cuDNN 8.9.7, has a stray 8.9.6, and loaded two sub-libraries from
/// these releases. The front library is the same file in both releases.
fn causes_with_parts_from(releases: [&str; 2]) -> Vec<Cause> {
    let keys = ["cudnn", "cudnn_ops_infer", "cudnn_ops_train"];
    let content = |key: &str, release: &str| match key {
        "cudnn" => "common".to_owned(),
        _ => format!("{key} {release}"),
    };

    let mut cell = TestCell::default();
    for (axis, release) in [("cudnn", "8.9.7"), ("stray", "8.9.6")] {
        cell.expected.files.extend(keys.map(|key| ExpectedFile {
            key: key.into(),
            path: String::new(),
            sha256: content(key, release),
            release: Some(v(release)),
            axis: axis.into(),
        }));
    }
    let mut report = finished("cudnn", CheckKind::Load, Vec::new());
    for (key, release) in keys.into_iter().zip(["", releases[0], releases[1]]) {
        report.mapped.push(MappedFile {
            path: format!("/lib{key}.so.8"),
            ..mapped_file(key, "", &content(key, release))
        });
    }
    cell.reports.push(report);
    cell.causes()
}

#[test]
fn a_file_that_two_releases_share_belongs_to_both() {
    let mixed = [Cause::CudnnSublibraryMismatch];
    assert_eq!(causes_with_parts_from(["8.9.7", "8.9.7"]), []);
    assert_eq!(
        causes_with_parts_from(["8.9.6", "8.9.6"]),
        [Cause::LibraryShadowed]
    );
    assert_eq!(causes_with_parts_from(["8.9.7", "8.9.6"]), mixed);
    assert_eq!(causes_with_parts_from(["8.9.6", "8.9.7"]), mixed);
}
