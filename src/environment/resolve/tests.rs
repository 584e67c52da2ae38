//! Resolves small matrices against a fake index.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use super::{ResolveOptions, Resolver};
use crate::environment::index::PackageIndex;
use crate::environment::request::PackageRequest;
use crate::environment::spec::{EnvironmentSpec, PackageSet};
use crate::matrix::Matrix;
use crate::model::{Arch, Component, Error, HostOs, Os, Platform, v};
use crate::packages::{Pin, SourceLocation, SourceTree, made_up_wheel};

const TORCH: &str = "torch==2.9.* numpy for python 3.12 on glibc 2.34";

/// Answers requests by their lock keys, and remembers which were asked.
#[derive(Default)]
struct FakeIndex {
    answers: BTreeMap<String, Result<Pin, Error>>,
    asked: RefCell<Vec<String>>,
}

impl PackageIndex for FakeIndex {
    fn platform(&self) -> Platform {
        Platform {
            os: Os::Linux,
            arch: Arch::X86_64,
        }
    }

    async fn find(&self, request: &PackageRequest) -> Result<Pin, Error> {
        let key = request.lock_key(self.platform()).to_string();
        self.asked.borrow_mut().push(key.clone());
        let answer = self.answers.get(&key).cloned();
        answer.unwrap_or(Err(Error::Unavailable(format!("no {key}"))))
    }

    async fn source(&self, location: &SourceLocation) -> Result<SourceTree, Error> {
        panic!("{location:?} was asked for")
    }
}

impl FakeIndex {
    /// Adds an answer. Each wheel is written as `NAME VERSION`.
    fn with(mut self, key: &str, version: &str, wheels: &[&str]) -> Self {
        let packages = wheels
            .iter()
            .map(|wheel| wheel.split_once(' ').unwrap())
            .map(|(name, version)| made_up_wheel(name, version))
            .collect();
        let pin = Pin {
            version: version.parse().ok(),
            for_cuda: Some(v("12")),
            ..Pin::from_packages(packages)
        };
        self.answers.insert(key.into(), Ok(pin));
        self
    }

    /// Has torch 2.9, which pins CUDA 12.8, cuDNN 9.10.2 and a 1.0 of every other component.
    fn with_torch() -> Self {
        let mut wheels = vec![
            "torch 2.9.1".to_owned(),
            "nvidia-cuda-runtime-cu12 12.8.90".to_owned(),
            "nvidia-cufft-cu12 11.3.3".to_owned(),
        ];
        for component in Component::all() {
            let version = if component == Component::CUDNN {
                "9.10.2.21"
            } else {
                "1.0.0"
            };
            wheels.extend(
                component
                    .wheel_name(12)
                    .map(|name| format!("{name} {version}")),
            );
        }
        let wheels: Vec<&str> = wheels.iter().map(String::as_str).collect();
        Self::default()
            .with("python 3.12", "3.12.9", &[])
            .with(TORCH, "", &wheels)
    }

    /// Resolves the first cell of a matrix, as for a runner without containers.
    fn try_resolve(&self, matrix: &str) -> (EnvironmentSpec, Option<Error>) {
        let matrix = Matrix::parse("matrix.yaml", matrix.as_bytes(), &[]).unwrap();
        let resolver = Resolver {
            index: self,
            settings: &matrix.settings,
            file: Path::new("matrix.yaml"),
            built: &BTreeMap::new(),
        };
        let options = ResolveOptions {
            driver_layer: false,
            host: Some(HostOs::Glibc(v("2.36"))),
            stack_only: false,
        };
        futures::executor::block_on(resolver.resolve(&matrix.cells[0], &options))
    }

    #[track_caller]
    fn resolve(&self, matrix: &str) -> EnvironmentSpec {
        let (spec, error) = self.try_resolve(matrix);
        assert!(error.is_none(), "{error:?}");
        spec
    }
}

fn wheels(set: &PackageSet) -> Vec<String> {
    set.packages
        .iter()
        .map(|package| format!("{} {}", package.name, package.version))
        .collect()
}

/// Returns the version of each wheel of a component that the cell has, wherever it is.
fn copies(spec: &EnvironmentSpec, component: Component) -> Vec<&str> {
    spec.packages()
        .filter(|package| package.component() == Some(component))
        .map(|package| package.version.as_str())
        .collect()
}

#[test]
fn a_component_alone_decides_the_cuda() {
    assert!(Component::axes().count() > 0);
    for component in Component::axes() {
        let key = &component.key;
        let index = FakeIndex::default()
            .with(&format!("{key} 9.1"), "9.1.1", &["library 9.1.1"])
            .with("cuda 12", "12.9.1", &["runtime 12.9"]);
        let spec = index.resolve(&format!("axes: {{ {key}: 9.1 }}"));
        assert_eq!(spec.resolved[key], "9.1.1");
        assert_eq!(spec.resolved["cuda"], "12.9.1");
    }
}

#[test]
fn a_component_is_chosen_for_the_cells_cuda() {
    let index = FakeIndex::default().with("cuda 10.2", "10.2.89", &["runtime 10.2"]);
    let (spec, error) = index.try_resolve("axes: { cuda: 10.2, cudnn: 9.1 }");
    assert!(matches!(error, Some(Error::Unavailable(_))));
    assert_eq!(
        *index.asked.borrow(),
        ["cuda 10.2", "cudnn 9.1 for cuda 10.2"]
    );
    assert_eq!(spec.resolved["cuda"], "10.2.89");
}

#[test]
fn a_framework_alone_keeps_its_pins() {
    let spec = FakeIndex::with_torch().resolve("axes: { framework: torch 2.9 }");
    let resolved: Vec<String> = spec
        .resolved
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    assert_eq!(
        resolved,
        [
            "os=host (glibc 2.36)",
            "python=3.12.9",
            "framework=torch 2.9.1",
            "cuda=12.8",
            "cudnn=9.10.2"
        ]
    );
    assert_eq!(
        wheels(&spec.cuda),
        [
            "nvidia-cuda-runtime-cu12 12.8.90",
            "nvidia-cufft-cu12 11.3.3"
        ]
    );
    assert_eq!(Vec::from_iter(spec.components.keys()), [&Component::CUDNN]);
}

#[test]
fn an_axis_replaces_adopts_or_removes_the_frameworks_pin() {
    for component in Component::axes() {
        let key = &component.key;
        let other_release = format!("{} 9.5.1", component.wheel_name(12).unwrap());
        let index = FakeIndex::with_torch().with(
            &format!("{key} 9.5 for cuda 12"),
            "9.5.1",
            &[&other_release],
        );
        let resolve =
            |value| index.resolve(&format!("axes: {{ framework: torch 2.9, {key}: {value} }}"));

        let replaced = resolve("9.5");
        assert_eq!(copies(&replaced, component), ["9.5.1"]);
        assert_eq!(replaced.resolved[key], "9.5.1");

        let bundled = resolve("bundled");
        let [pinned] = copies(&bundled, component)[..] else {
            panic!("{key} must have one copy")
        };
        assert_eq!(bundled.resolved[key], v(pinned).truncated(3).to_string());

        assert!(copies(&resolve("none"), component).is_empty());
    }
}

#[test]
fn a_named_cuda_also_replaces_the_frameworks_other_toolkit_libraries() {
    let index = FakeIndex::with_torch()
        .with("cuda 12.9", "12.9.1", &["nvidia-cuda-runtime-cu12 12.9.79"])
        .with(
            "cufft of cuda 12.9.1",
            "",
            &["cuda-toolkit 12.9.1", "nvidia-cufft-cu12 11.4.1"],
        );
    let spec = index.resolve("axes: { framework: torch 2.9+cu128, cuda: 12.9 }");
    assert_eq!(
        wheels(&spec.cuda),
        [
            "nvidia-cuda-runtime-cu12 12.9.79",
            "nvidia-cufft-cu12 11.4.1"
        ]
    );
}

#[test]
fn bundled_needs_a_framework() {
    let (_, error) = FakeIndex::default()
        .with("cuda 12.9", "12.9.1", &[])
        .try_resolve("axes: { cuda: 12.9, cudnn: bundled }");
    assert!(matches!(error, Some(Error::Unavailable(_))));
}

#[test]
fn a_package_that_contradicts_an_axis_is_not_tested() {
    let mut index = FakeIndex::with_torch().with(
        "cudnn 9.5 for cuda 12",
        "9.5.1",
        &["nvidia-cudnn-cu12 9.5.1"],
    );
    let torch = index.answers[TORCH].clone();
    index
        .answers
        .insert(TORCH.replace("numpy", "numpy nvidia-cudnn-cu12"), torch);
    let (_, error) = index
        .try_resolve("axes: { framework: torch 2.9, cudnn: 9.5 }\npackages: [nvidia-cudnn-cu12]");
    assert!(matches!(error, Some(Error::Untested(_))), "{error:?}");
}

#[test]
fn a_strays_copy_does_not_satisfy_a_package() {
    let mut index = FakeIndex::with_torch()
        .with(
            "cuda 12.8",
            "12.8.1",
            &[
                "nvidia-cuda-runtime-cu12 12.8.90",
                "nvidia-cufft-cu12 11.3.3",
            ],
        )
        .with(
            "cudnn 9.5 for cuda 12",
            "9.5.1",
            &["nvidia-cudnn-cu12 9.5.1"],
        )
        .with(
            "cudnn 9.10 for cuda 12",
            "9.10.2",
            &["nvidia-cudnn-cu12 9.10.2.21"],
        );
    let torch = index.answers[TORCH].clone();
    index
        .answers
        .insert(TORCH.replace("numpy", "numpy nvidia-cudnn-cu12"), torch);
    let matrix = "axes: { framework: torch 2.9, cuda: 12.8, cudnn: 9.5, stray: [{ name: s, cudnn: 9.10, at: library-path }] }";
    index.resolve(matrix);
    let (_, error) = index.try_resolve(&format!("{matrix}\npackages: [nvidia-cudnn-cu12]"));
    assert!(matches!(error, Some(Error::Untested(_))), "{error:?}");
}

#[test]
fn a_var_named_like_a_component_only_fills_placeholders() {
    let mut index = FakeIndex::with_torch();
    let torch = index.answers[TORCH].clone();
    let key = TORCH.replace("numpy", "numpy tool==2.27.*");
    index.answers.insert(key.clone(), torch);
    let spec = index.resolve(
        "axes: { framework: torch 2.9 }\nvars: { nccl: 2.27 }\npackages: ['tool=={nccl}.*']",
    );
    assert_eq!(*index.asked.borrow(), ["python 3.12", &key]);
    assert_eq!(spec.resolved["nccl"], "2.27");
}

#[test]
fn a_dependency_without_wheels_leaves_the_cell_untested() {
    let mut index = FakeIndex::with_torch();
    index.answers.insert(
        TORCH.into(),
        Err(Error::Unavailable("Because x has no usable wheels".into())),
    );
    let (_, error) = index.try_resolve("axes: { framework: torch 2.9 }");
    assert!(matches!(error, Some(Error::Untested(_))), "{error:?}");
}

#[test]
fn a_failing_index_is_not_a_missing_build() {
    let mut index = FakeIndex::default();
    index
        .answers
        .insert("cuda 12.9".into(), Err(Error::Machine("no network".into())));
    let (_, error) = index.try_resolve("axes: { cuda: 12.9 }");
    assert!(matches!(error, Some(Error::Machine(_))), "{error:?}");
}
