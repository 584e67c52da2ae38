//! Drives a framework through its script, and checks what it computes against the f64 reference.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::native::reference::batchnorm::{self, Parameters};
use super::native::reference::pool::{self, Pooling};
use super::native::reference::{Exact, Window};
use super::native::tensor::{Element, Shape, Tensor};
use super::native::tolerance::{self, Arithmetic};
use super::spec::SEED;
use crate::model::{Fact, Fault, Mismatch};

const HARNESS: &str = include_str!("scripts/harness.py");
const ADAPTERS: [(&str, &str); 4] = [
    ("paddle", include_str!("scripts/with_paddle.py")),
    ("torch", include_str!("scripts/with_torch.py")),
    ("jax", include_str!("scripts/with_jax.py")),
    ("cupy", include_str!("scripts/with_cupy.py")),
];

const INPUT: Shape = [4, 8, 13, 11];
const WINDOW: Window = Window::square(3, 1, 2);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Operation {
    PoolBackward,
    BatchnormBackward,
}

/// One call of an adapter's function.
struct Case {
    variant: &'static str,
    function: &'static str,
    inputs: Vec<Tensor>,
    /// In the order in which the function returns them.
    expected: Vec<(&'static str, Exact)>,
}

impl Operation {
    pub const ALL: [Self; 2] = [Self::PoolBackward, Self::BatchnormBackward];

    /// `paddle-pool-backward`.
    pub fn workload_name(self, framework: &str) -> String {
        match self {
            Self::PoolBackward => format!("{framework}-pool-backward"),
            Self::BatchnormBackward => format!("{framework}-batchnorm-backward"),
        }
    }

    fn cases(self) -> Vec<Case> {
        let rng = &mut SmallRng::seed_from_u64(SEED);
        // No two are equal, so that no maximum is a tie.
        let mut x = Tensor::from_fn(INPUT, |index| (index as f64 - 2000.0) / 1024.0);
        x.values.shuffle(rng);
        match self {
            Self::PoolBackward => {
                let dy = Tensor::signed(WINDOW.output(INPUT), Element::F32, rng);
                let case = |(variant, function, pooling)| Case {
                    variant,
                    function,
                    inputs: vec![x.clone(), dy.clone()],
                    expected: vec![
                        ("y", pool::forward(pooling, WINDOW, &x)),
                        ("dx", pool::backward(pooling, WINDOW, &x, &dy)),
                    ],
                };
                let kinds = [
                    ("max", "max_pool", Pooling::Max),
                    ("average", "average_pool", Pooling::AverageWithPadding),
                ];
                kinds.map(case).into()
            }
            Self::BatchnormBackward => {
                let parameters = Parameters::random([1, INPUT[1], 1, 1], rng);
                let dy = Tensor::signed(INPUT, Element::F32, rng);
                let (y, gradients) =
                    (batchnorm::forward(&x, &parameters).y, batchnorm::backward(&x, &parameters.scale, &dy));
                vec![Case {
                    variant: "training",
                    function: "batch_norm",
                    inputs: vec![x, dy, parameters.scale, parameters.bias],
                    expected: vec![
                        ("y", y),
                        ("dx", gradients.dx),
                        ("dscale", gradients.dscale),
                        ("dbias", gradients.dbias),
                    ],
                }]
            }
        }
    }
}

/// Writes the scripts and their task to `folder`.
pub fn command(
    python: &str,
    framework: &str,
    operation: Option<Operation>,
    gpu: bool,
    folder: &Path,
    facts: &Path,
) -> io::Result<Command> {
    let adapter = ADAPTERS.iter().find(|(name, _)| *name == framework);
    let (_, adapter) =
        adapter.ok_or_else(|| io::Error::other(format!("there is no script for {framework}")))?;
    let describe = |case: Case| {
        let inputs: Vec<_> =
            case.inputs.iter().map(|input| json!({ "shape": input.shape, "values": input.values })).collect();
        json!({ "variant": case.variant, "function": case.function, "inputs": inputs })
    };
    let cases: Vec<_> = operation.into_iter().flat_map(Operation::cases).map(describe).collect();
    let task = json!({ "gpu": gpu, "facts": facts, "outputs": folder.join("outputs.json"), "cases": cases });
    fs::write(folder.join("task.json"), task.to_string())?;
    fs::write(folder.join("harness.py"), HARNESS)?;
    fs::write(folder.join("adapter.py"), adapter)?;
    let mut command = Command::new(python);
    command.arg(folder.join("harness.py")).arg(folder.join("task.json"));
    Ok(command)
}

/// Adds what the script's outputs show to the facts of a script that says it has finished.
pub fn verify(operation: Operation, folder: &Path, facts: &mut Vec<Fact>) {
    if !facts.contains(&Fact::Closed { skipped: None })
        || facts.iter().any(|fact| matches!(fact, Fact::Fault { .. }))
    {
        return;
    }
    // Numbers come as text, because JSON has no NaN.
    let outputs: BTreeMap<String, Vec<Vec<String>>> = fs::read(folder.join("outputs.json"))
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok())
        .unwrap_or_default();
    for case in operation.cases() {
        let mismatch = case.expected.iter().enumerate().find_map(|(index, (name, exact))| {
            let texts =
                outputs.get(case.variant).and_then(|outputs| outputs.get(index)).into_iter().flatten();
            let got = Tensor {
                shape: exact.tensor.shape,
                values: texts.map(|text| text.parse().unwrap_or(f64::NAN)).collect(),
            };
            tolerance::compare(name, &got, exact, Arithmetic::Direct(Element::F32)).err()
        });
        let variant = case.variant.to_owned();
        facts.push(match mismatch {
            Some(mismatch) => {
                Fact::Fault { fault: Fault::WrongResult { mismatch: Mismatch { variant, ..*mismatch } } }
            }
            None => Fact::Variant { name: variant, skipped: None },
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The faults found in the right outputs of batch norm, after `spoil` has had them.
    fn faults_after(spoil: impl Fn(&mut Vec<Vec<String>>)) -> Vec<(String, String)> {
        let (operation, folder) = (Operation::BatchnormBackward, tempfile::tempdir().unwrap());
        let case = operation.cases().remove(0);
        let texts =
            |exact: &Exact| exact.tensor.values.iter().map(|value| (*value as f32).to_string()).collect();
        let mut outputs = case.expected.iter().map(|(_, exact)| texts(exact)).collect();
        spoil(&mut outputs);
        fs::write(folder.path().join("outputs.json"), json!({ case.variant: outputs }).to_string()).unwrap();
        let mut facts = vec![Fact::Closed { skipped: None }];
        verify(operation, folder.path(), &mut facts);
        let fault = |fact| match fact {
            Fact::Fault { fault: Fault::WrongResult { mismatch } } => Some((mismatch.output, mismatch.got)),
            _ => None,
        };
        facts.into_iter().filter_map(fault).collect()
    }

    #[test]
    fn a_frameworks_wrong_or_missing_numbers_are_caught() {
        assert_eq!(faults_after(|_| {}), []);
        assert_eq!(faults_after(|outputs| outputs[1][9] = "7".into()), [("dx".into(), "7".into())]);
        assert_eq!(faults_after(|outputs| outputs[2][0] = "nan".into()), [("dscale".into(), "NaN".into())]);
        assert_eq!(faults_after(|outputs| outputs.truncate(3)), [("dbias".into(), "unwritten".into())]);
    }
}
