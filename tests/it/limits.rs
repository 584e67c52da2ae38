//! Input past the limits of docs/reference/limits.md is refused with a clear error,
//! by a process that has little memory and processor time.

use std::io::Write;
use std::os::unix::process::CommandExt;

use insta::assert_snapshot;
use nix::sys::resource::{Resource, setrlimit};

use crate::support::{Output, Project, Transcript, layer, standin};

const MEMORY_BYTES: u64 = 512 << 20;
/// The limit on processor time. Unlike wall time, it does not depend on how busy the machine is.
const SECONDS: u64 = 30;

/// Runs knowngood with little memory and processor time.
fn capped(project: &Project, arguments: &[&str]) -> Output {
    let mut command = project.command(arguments);
    let cap = || {
        setrlimit(Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES)?;
        Ok(setrlimit(Resource::RLIMIT_CPU, SECONDS, SECONDS)?)
    };
    // SAFETY: the closure makes two system calls and nothing else.
    project.execute(unsafe { command.pre_exec(cap) })
}

/// Creates a file of this size that takes no room on the disk.
fn sparse(project: &Project, name: &str, bytes: u64) {
    project.write(name, "");
    std::fs::File::create(project.path(name))
        .unwrap()
        .set_len(bytes)
        .unwrap();
}

/// Returns a YAML list of this many numbers.
fn numbers(count: usize) -> String {
    format!("{:?}", (0..count).collect::<Vec<_>>())
}

/// Returns YAML of 60 lines, each of which holds the one before it twice.
fn doubling_aliases() -> String {
    let lines: String = (1..60)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    format!("a0: &a0 x\n{lines}")
}

#[test]
fn deep_or_expanding_yaml() {
    let deepening: String = (1..60)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect();
    let mut transcript = Transcript::default();
    for (case, yaml) in [
        ("nested brackets", "[".repeat(8 << 20)),
        ("nested dashes", "- ".repeat(4 << 20)),
        ("nested aliases", format!("a0: &a0 x\n{deepening}")),
        (
            "many aliases of a long text",
            format!(
                "a: &a {}\nb: [{}]",
                "x".repeat(1 << 20),
                "*a,".repeat(100_000)
            ),
        ),
        ("an alias of itself", "a: &a [*a]".into()),
    ] {
        transcript.add(case, capped(&Project::new(&yaml), &["plan"]).refusal());
    }
    assert_snapshot!(transcript);
}

#[test]
#[ignore = "takes half a minute in a debug build"]
fn yaml_with_too_many_values() {
    let mut transcript = Transcript::default();
    for (case, yaml) in [
        ("doubling aliases", doubling_aliases()),
        ("a long list", format!("a: [{}]", "1,".repeat(4 << 20))),
    ] {
        transcript.add(case, capped(&Project::new(&yaml), &["plan"]).refusal());
    }

    let project = Project::new("vars: { n: 1 }");
    project.write("matrix.lock", doubling_aliases());
    project.write("environment.yml", doubling_aliases());
    transcript.add(
        "doubling aliases in the lock",
        capped(&project, &["fetch", "--runtime", "local"]).refusal(),
    );
    transcript.add(
        "doubling aliases in a conda file",
        capped(&project, &["init", "-f", "-"]).refusal(),
    );
    assert_snapshot!(transcript);
}

#[test]
fn oversized_matrix() {
    let million = format!("vars:\n  a: {0}\n  b: {0}\n", numbers(1000));
    let workloads: String = (0..1001)
        .map(|n| format!("- {{ name: w{n}, run: x }}\n"))
        .collect();
    let past_any_integer: String = ('c'..='z')
        .map(|name| format!("  {name}: {}\n", numbers(100)))
        .collect();
    let mut transcript = Transcript::default();
    for (case, matrix) in [
        (
            "more cells than an integer can count",
            format!("{million}{past_any_integer}"),
        ),
        ("two million cells", format!("{million}  c: [1, 2]")),
        (
            "a million long ids",
            format!("{million}  c: {}", "x".repeat(1000)),
        ),
        (
            "a million cells and 100 selectors",
            format!("{million}exclude:\n{}", "- { a: 1 }\n".repeat(100)),
        ),
        (
            "1001 workloads",
            format!("vars: {{ a: 1 }}\nworkloads:\n{workloads}"),
        ),
    ] {
        transcript.add(case, capped(&Project::new(&matrix), &["plan"]).refusal());
    }
    assert_snapshot!(transcript);
}

#[test]
fn large_matrix_is_planned() {
    let project = Project::new(&format!(
        "vars:\n  a: {}\n  b: {}",
        numbers(1000),
        numbers(100)
    ));
    let output = capped(&project, &["plan"]).exits(0);
    assert_snapshot!(output.stdout.lines().last().unwrap(), @"100000 cells.");
}

#[test]
fn oversized_files() {
    let project = Project::new("vars: { n: 1 }");
    let mut transcript = Transcript::default();
    for (name, arguments) in [
        ("large.yaml", &["plan", "-f", "large.yaml"][..]),
        ("matrix.lock", &["fetch", "--runtime", "local"]),
        ("paste.txt", &["lookup", "--paste", "paste.txt"]),
        ("requirements.txt", &["init", "-f", "-"]),
        ("run/results.json", &["report", "run", "--format", "csv"]),
    ] {
        sparse(&project, name, 8 << 30);
        transcript.add(name, capped(&project, arguments).refusal());
    }
    assert_snapshot!(transcript);
}

#[test]
fn oversized_file_in_output_folder() {
    let mut transcript = Transcript::default();
    for name in ["reports/results.json", "reports/journal.jsonl"] {
        let project = Project::new("vars: { n: 1 }");
        sparse(&project, name, 8 << 30);
        transcript.add(
            name,
            capped(&project, &["run", "--runtime", "local"]).refusal(),
        );
    }
    assert_snapshot!(transcript);
}

#[test]
fn deeply_nested_results() {
    let project = Project::new("");
    project.write(
        "deep.json",
        format!(r#"{{ "format": 1, "cells": {}"#, "[".repeat(4 << 20)),
    );
    assert_snapshot!(capped(&project, &["report", "deep.json", "--format", "csv"]).refusal(), @"error: deep.json: it is damaged: EOF while parsing a list at line 1 column 4194328");
}

#[test]
fn oversized_log_is_left_out() {
    let project = Project::new("");
    let cell =
        crate::support::results::cell("n=1", "loads", serde_json::json!({ "log": "logs/a.log" }));
    project.write(
        "run/results.json",
        crate::support::results::results("Large", &[cell]),
    );
    sparse(&project, "run/logs/a.log", 8 << 30);
    assert_snapshot!(capped(&project, &["report", "run", "--out", "site"]).exits(0).messages(), @"warning: 1 log left out; cannot read logs/a.log beside run/results.json: it is larger than 64 MiB, the most that is read");
}

#[test]
fn archive_bomb() {
    const SIZE: u64 = 40 << 30;
    let mut header = tar::Header::new_gnu();
    header.set_path("lib/libcudnn.so.9").unwrap();
    header.set_size(SIZE);
    header.set_cksum();

    // Nine members, each of which its directory entry gives nearly 4 GiB.
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for number in 0..9 {
        zip.start_file(
            format!("lib/{number}.so"),
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
        zip.write_all(b"\x7fELF").unwrap();
    }
    let mut zip = zip.finish().unwrap().into_inner();
    for entry in memchr::memmem::find_iter(&zip.clone(), b"PK\x01\x02") {
        zip[entry + 24..entry + 28].copy_from_slice(&(u32::MAX - 1).to_le_bytes());
    }

    let mut transcript = Transcript::default();
    for (name, bytes) in [("large.tar", &header.as_bytes()[..]), ("large.zip", &zip)] {
        let driver = layer("own", &standin::Stack::current().driver);
        let project = Project::new(&format!(
            "axes: {{ cuda: none, driver: {driver}, cudnn: {{ name: own, path: {name} }} }}"
        ));
        project.write(name, bytes);
        transcript.add(name, capped(&project, &["run", "--runtime", "local"]));
    }
    let project = Project::new("");
    project.write("large.zip", zip);
    transcript.add(
        "inspect large.zip",
        capped(&project, &["inspect", "large.zip"]).refusal(),
    );
    assert_snapshot!(transcript);
}

#[test]
fn results_beyond_the_memory_limit_are_refused() {
    let project = Project::new("");
    sparse(&project, "large/results.json", MEMORY_BYTES + 1);
    let output = capped(&project, &["merge", "large", "--out", "site"]).exits(3);
    assert_snapshot!(output.messages(), @"error: knowngood was refused more memory; raise the limit (`ulimit -v`), or keep less `history` in the results");
}
