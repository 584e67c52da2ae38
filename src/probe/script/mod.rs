//! Tests a framework such as PyTorch through its adapter, a Python file that runs a few fixed
//! operations in that framework. This module writes out the inputs and `harness.py`, which calls
//! the adapter. Afterwards it compares the outputs with a reference computed on the CPU in f64.

mod cases;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use serde::Deserialize;
use serde_json::json;

use super::native::tensor::Tensor;
use super::native::tolerance;
use super::spec::Adapter;
use crate::model::{Fact, Fault, Mismatch, Operation, Timing};
use cases::Case;

macro_rules! modules {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../scripts/", $name, ".py")))),+] };
}

/// The name and the source of each Python module. Every check gets all of them, so that one adapter
/// can import another.
const MODULES: [(&str, &str); 13] = modules![
    "harness",
    "paddle_eager",
    "paddle_fluid",
    "with_cupy",
    "with_jax",
    "with_megengine",
    "with_onnxruntime",
    "with_paddle",
    "with_paddle_inference",
    "with_paddle_tensorrt",
    "with_paddleslim",
    "with_tensorflow",
    "with_torch"
];

/// The file in a step's folder that tells `harness.py` what to do.
pub const TASK_FILE: &str = "task.json";

/// The content of `outputs.json`, which `harness.py` writes.
#[derive(Default, Deserialize)]
struct Outputs {
    /// The flattened output arrays of each case, by its `variant` name. Numbers come as text,
    /// because JSON has no NaN.
    arrays: BTreeMap<String, Vec<Vec<String>>>,
    /// The duration of each timed repetition.
    step_seconds: Vec<f64>,
}

/// What an adapter is to do.
#[derive(Default)]
pub struct Task {
    /// The operation to compute, or `None` to only import the framework.
    pub operation: Option<Operation>,
    pub gpu: bool,
    pub is_timed: bool,
}

/// Writes the scripts and their task to `folder`, and returns the command that runs them. The
/// command appends what it observes to the file `facts`.
pub fn command(
    python: &str,
    adapter: &Adapter,
    task: &Task,
    folder: &Path,
    facts: &Path,
) -> io::Result<Command> {
    let adapter = match adapter {
        Adapter::BuiltIn(name) => folder.join(format!("with_{}.py", name.replace('-', "_"))),
        Adapter::Users(path) => path.clone(),
    };
    write_modules(folder)?;
    // An unreadable adapter must not look like a framework that fails to import.
    fs::File::open(&adapter)
        .map_err(|error| io::Error::other(format!("{}: {error}", adapter.display())))?;

    let cases = task.operation.map(cases::for_operation).unwrap_or_default();
    let task = json!({
        "adapter": adapter,
        "gpu": task.gpu,
        "timed": task.gpu && task.is_timed,
        "facts": facts,
        "outputs": folder.join("outputs.json"),
        "cases": cases.iter().map(case_json).collect::<Vec<_>>(),
    });
    harness_command(python, &task, folder)
}

/// Returns the command that imports `modules` from a wheel under test. The working folder is not on
/// its `sys.path`, so the sources of the user's project cannot stand in for the wheel.
pub fn import_command(
    python: &str,
    modules: &[String],
    check: Option<&str>,
    folder: &Path,
    facts: &Path,
) -> io::Result<Command> {
    write_modules(folder)?;
    harness_command(
        python,
        &json!({ "modules": modules, "check": check, "facts": facts }),
        folder,
    )
}

/// Returns a case as `harness.py` reads it, without its expected outputs.
fn case_json(case: &Case) -> serde_json::Value {
    let inputs: Vec<_> = case
        .inputs
        .iter()
        .map(|input| json!({ "shape": input.shape, "values": input.values }))
        .collect();
    json!({
        "variant": case.variant,
        "function": case.function,
        "inputs": inputs,
        "timed_shapes": case.timed_shapes,
    })
}

fn write_modules(folder: &Path) -> io::Result<()> {
    for (name, source) in MODULES {
        fs::write(folder.join(format!("{name}.py")), source)?;
    }
    Ok(())
}

fn harness_command(python: &str, task: &serde_json::Value, folder: &Path) -> io::Result<Command> {
    fs::write(folder.join(TASK_FILE), task.to_string())?;
    let mut command = Command::new(python);
    command
        .arg(folder.join("harness.py"))
        .arg(folder.join(TASK_FILE));
    Ok(command)
}

/// Compares the outputs in `folder` with the reference, and adds the result to `facts`. It adds
/// nothing if the script failed, was skipped or did not finish.
pub fn verify(operation: Operation, workload: &str, folder: &Path, facts: &mut Vec<Fact>) {
    let has_finished = facts.contains(&Fact::Closed { skipped: None });
    let has_fault = facts.iter().any(|fact| matches!(fact, Fact::Fault { .. }));
    if !has_finished || has_fault {
        return;
    }

    // Missing or unreadable outputs count as empty, and so as wrong.
    let json = fs::read(folder.join("outputs.json")).unwrap_or_default();
    let outputs: Outputs = serde_json::from_slice(&json).unwrap_or_default();
    for case in cases::for_operation(operation) {
        facts.push(match find_mismatch(&case, &outputs) {
            Some(mismatch) => Fault::WrongResult { mismatch }.into(),
            None => Fact::Variant {
                name: case.variant.to_owned(),
                skipped: None,
            },
        });
        if let Some(timing) = timing(&case, workload, &outputs) {
            facts.push(Fact::Timing { timing });
        }
    }
}

/// Returns the worst element of the first output of `case` that is wrong.
fn find_mismatch(case: &Case, outputs: &Outputs) -> Option<Mismatch> {
    let arrays = outputs.arrays.get(case.variant);
    for (index, (name, exact)) in case.expected.iter().enumerate() {
        let values = match arrays.and_then(|arrays| arrays.get(index)) {
            Some(array) if array.len() == exact.tensor.values.len() => array
                .iter()
                .map(|text| text.parse().unwrap_or(f64::NAN))
                .collect(),
            // An output of another size is wrong, however it begins.
            _ => Vec::new(),
        };
        let got = Tensor {
            shape: exact.tensor.shape,
            values,
        };
        if let Err(mismatch) = tolerance::compare(name, &got, exact, case.arithmetic) {
            return Some(Mismatch {
                variant: case.variant.to_owned(),
                ..*mismatch
            });
        }
    }
    None
}

/// Returns the timing of a case, if it is one that is timed and the script timed it.
fn timing(case: &Case, workload: &str, outputs: &Outputs) -> Option<Timing> {
    let [batch, channels, height, width] = case.timed_shapes.as_ref()?.first()?;
    let name = format!("{workload} {batch}x{channels}x{height}x{width} f32 wall time");
    let samples_us = outputs.step_seconds.iter().map(|seconds| seconds * 1e6);
    Timing::from_samples(name, samples_us.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::native::reference::Exact;

    /// Applies `spoil` to the right outputs of batch norm, and returns each wrong output with its
    /// value.
    fn faults_after(spoil: impl Fn(&mut Vec<Vec<String>>)) -> Vec<(String, String)> {
        let operation = Operation::BatchnormBackward;
        let folder = tempfile::tempdir().unwrap();
        let case = cases::for_operation(operation).remove(0);
        let texts = |exact: &Exact| {
            exact
                .tensor
                .values
                .iter()
                .map(|value| (*value as f32).to_string())
                .collect()
        };
        let mut outputs = case
            .expected
            .iter()
            .map(|(_, exact)| texts(exact))
            .collect();
        spoil(&mut outputs);
        fs::write(
            folder.path().join("outputs.json"),
            json!({ "arrays": { case.variant: outputs }, "step_seconds": [] }).to_string(),
        )
        .unwrap();
        let mut facts = vec![Fact::Closed { skipped: None }];
        verify(operation, "it", folder.path(), &mut facts);
        let fault = |fact| match fact {
            Fact::Fault {
                fault: Fault::WrongResult { mismatch },
            } => Some((mismatch.output, mismatch.got)),
            _ => None,
        };
        facts.into_iter().filter_map(fault).collect()
    }

    #[test]
    fn a_frameworks_wrong_or_missing_numbers_are_caught() {
        assert_eq!(faults_after(|_| {}), []);
        assert_eq!(
            faults_after(|outputs| outputs[1][9] = "7".into()),
            [("dx".into(), "7".into())]
        );
        assert_eq!(
            faults_after(|outputs| outputs[2][0] = "nan".into()),
            [("dscale".into(), "NaN".into())]
        );
        assert_eq!(
            faults_after(|outputs| outputs.truncate(3)),
            [("dbias".into(), "unwritten".into())]
        );
        assert_eq!(
            faults_after(|outputs| outputs[0].push("0".into())),
            [("y".into(), "unwritten".into())]
        );
    }

    #[test]
    fn every_built_in_framework_has_a_script() {
        for framework in crate::catalog::frameworks() {
            let folder = tempfile::tempdir().unwrap();
            let adapter = Adapter::for_framework(framework);
            command(
                "python",
                &adapter,
                &Task::default(),
                folder.path(),
                folder.path(),
            )
            .unwrap();
        }
    }
}
