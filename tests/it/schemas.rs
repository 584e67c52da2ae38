//! The JSON Schemas: current, and in step with the readers, as an independent validator sees them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::results::{cell, results};
use crate::support::{Project, manual, succeed};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn schema_file(kind: &str) -> PathBuf {
    Path::new(ROOT).join(format!("schemas/{kind}.schema.json"))
}

/// Returns the files with this ending under a folder of the repository. There must be at least one.
fn files_under(folder: &str, ending: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(Path::new(ROOT).join(folder))
        .into_iter()
        .flatten();
    let files: Vec<_> = entries
        .map(|entry| entry.into_path())
        .filter(|path| path.to_string_lossy().ends_with(ending))
        .collect();
    assert!(!files.is_empty(), "no {ending} under {folder}");
    files
}

/// Prepares check-jsonschema, which `.ci/oracles` installs.
fn validator() -> Command {
    let oracles = std::env::var_os("KNOWNGOOD_ORACLES").expect("KNOWNGOOD_ORACLES is set");
    let mut command = Command::new(Path::new(&oracles).join("schemas/bin/python"));
    command.args(["-m", "check_jsonschema"]);
    command
}

/// Returns what the independent validator finds wrong with these files.
fn errors(kind: &str, files: &[PathBuf]) -> Vec<Value> {
    succeed(validator().arg("--check-metaschema").arg(schema_file(kind)));
    let output = validator()
        .args(["-o", "json", "--schemafile"])
        .arg(schema_file(kind))
        .args(files)
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        report["parse_errors"].as_array().is_none_or(Vec::is_empty),
        "{report}"
    );
    report["errors"].as_array().unwrap().clone()
}

/// Writes each text to a numbered file, and returns the paths.
fn saved<S: AsRef<str>>(project: &Project, extension: &str, texts: &[S]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (number, text) in texts.iter().enumerate() {
        let name = format!("{number}.{extension}");
        project.write(&name, text.as_ref());
        paths.push(project.path(&name));
    }
    paths
}

#[track_caller]
fn assert_each_is_refused(kind: &str, files: &[PathBuf]) {
    let errors = errors(kind, files);
    for file in files {
        let is_refused = errors
            .iter()
            .any(|error| error["filename"].as_str() == file.to_str());
        assert!(
            is_refused,
            "the schema accepts {}",
            fs::read_to_string(file).unwrap()
        );
    }
}

#[test]
fn committed_schemas_are_current() {
    for kind in ["results", "matrix"] {
        let printed = Project::new("")
            .knowngood(&["schema", kind])
            .exits(0)
            .json();
        let committed: Value =
            serde_json::from_slice(&fs::read(schema_file(kind)).unwrap()).unwrap();
        assert!(
            printed == committed,
            "run: cargo run -q -- schema {kind} > schemas/{kind}.schema.json"
        );
    }
}

#[test]
fn every_matrix_key_is_described() {
    let mut open = vec![
        Project::new("")
            .knowngood(&["schema", "matrix"])
            .exits(0)
            .json(),
    ];
    let mut described = 0;
    while let Some(schema) = open.pop() {
        for (key, property) in schema
            .get("properties")
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
        {
            assert!(
                property["description"].is_string(),
                "describe `{key}` in src/matrix/file.rs"
            );
            described += 1;
        }
        match schema {
            Value::Object(members) => open.extend(members.into_values()),
            Value::Array(items) => open.extend(items),
            _ => {}
        }
    }
    assert!(described > 50);
}

#[test]
#[ignore = "needs KNOWNGOOD_ORACLES, a folder filled by .ci/oracles"]
fn matrix_schema_accepts_valid_matrices() {
    let project = Project::new("");
    let mut texts: Vec<String> = [
        "axes: { cuda: LATEST, cudnn: [9.10, '9.1', None], driver: Auto, python: 3.10 }",
        "version: '1'\nname: 2026\naxes:\nvars: { flag: [true, 1, x] }\nexclude:\nprofiles: { all: }\nenv: { A: '' }",
        "include: { cuda: 12.9 }\nexpect: { where: { cuda: '>=12' }, cause: Driver-Too-Old }\nworkloads: builtin",
        "vars: { n: 1 }\nworkloads: [{ name: a, run: 'true', gpu: yes, gpus: '2', timeout: 90, memory: 1.5 GB }]",
        "axes: { cuda: 12.9 }\nworkloads: [{ name: builtin, timeout: 1h 30m }]\nlimits: { processes: 64 }",
    ]
    .map(Into::into)
    .into();
    for text in &texts {
        project.write("matrix.yaml", text);
        project.knowngood(&["plan"]).exits(0);
    }
    texts.extend(manual::matrices().into_iter().map(|(_, matrix)| matrix));
    let shipped = [
        files_under("examples", "matrix.yaml"),
        vec![Path::new(ROOT).join("matrix.yaml")],
    ]
    .concat();
    assert_eq!(
        errors(
            "matrix",
            &[saved(&project, "yaml", &texts), shipped].concat()
        ),
        [] as [Value; 0]
    );
}

#[test]
#[ignore = "needs KNOWNGOOD_ORACLES, a folder filled by .ci/oracles"]
fn matrix_schema_refuses_invalid_matrices() {
    let project = Project::new("");
    let texts = [
        "version: 2",
        "axis: { cuda: 12.9 }",
        "axes: { cudn: 9 }",
        "axes: { cudnn: [] }",
        "axes: { cudnn: newest }",
        "axes: { driver: bundled }",
        "axes: { cudnn: { name: own } }",
        "axes: { cudnn: { name: own, url: 'https://example.com/a.tar' } }",
        "axes: { cudnn: { name: own, url: 'https://example.com/a.tar', sha256: abc } }",
        "axes: { framework: torch@2.9 }",
        "axes: { stray: { name: a, cudnn: 8, at: home } }",
        "vars: { Upper: 1 }",
        "vars: { cuda: 1 }",
        "vars: { work: 1 }",
        "env: { 1A: x }",
        "env: [A]",
        "exclude: [{}]",
        "exclude: [{ cuda: [] }]",
        "expect: [{ why: x }]",
        "expect: [{ where: { cuda: 12 }, cause: unrelated }]",
        "setup: [build]",
        "setup: [{ name: a, run: x, gpu: true }]",
        "workloads: [{ run: x }]",
        "workloads: [{ name: a, run: [] }]",
        "workloads: [{ name: builtin, gpu: true }]",
        "workloads: [{ name: a, run: x, gpu: perhaps }]",
        "workloads: [{ name: a, run: x, timeout: long }]",
        "profiles: { a: { cuda: 12 } }",
        "limits: { memory: 8 }",
        "limits: { processes: 2 }",
        "frameworks: { torch: { builds: [{ version: 2.9 }] } }",
        "frameworks: { own: { script: a.py, operations: [sort] } }",
    ];
    let with_a_cell = |text: &str| format!("include: {{ cuda: 12.9 }}\n{text}");
    let sound = saved(&project, "yml", &[with_a_cell("")]);
    project.knowngood(&["plan", "-f", "0.yml"]).exits(0);
    assert!(errors("matrix", &sound).is_empty());
    let files = saved(&project, "yaml", &texts.map(with_a_cell));
    for file in &files {
        project
            .knowngood(&["plan", "-f", file.to_str().unwrap()])
            .exits(2);
    }
    assert_each_is_refused("matrix", &files);
}

#[test]
#[ignore = "needs KNOWNGOOD_ORACLES, a folder filled by .ci/oracles"]
fn results_schema_agrees_with_reader() {
    let project = Project::new("vars: { n: [0, 1] }\nworkloads: [{ name: a, run: 'exit {n}' }]");
    project.run(&[]).exits(1);
    let sound = results("Sound", &[cell("n=1", "loads", json!({}))]);
    project.write("sound.json", &sound);
    let fresh = vec![
        project.path("reports/results.json"),
        project.path("sound.json"),
    ];
    assert_eq!(
        errors(
            "results",
            &[files_under("reports/published", "results.json"), fresh].concat()
        ),
        [] as [Value; 0]
    );

    let changes = [
        ("\"format\":1", "\"format\":2"),
        ("\"loads\"", "\"great\""),
        ("\"1\"", "1"),
        ("\"id\"", "\"di\""),
        ("T12:", " at "),
    ];
    let files = saved(
        &project,
        "json",
        &changes.map(|(from, to)| sound.replace(from, to)),
    );
    for file in &files {
        project
            .knowngood(&["report", file.to_str().unwrap(), "--format", "json"])
            .exits(2);
    }
    assert_each_is_refused("results", &files);
}
