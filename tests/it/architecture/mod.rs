//! Holds the source to the rules of docs/architecture.md: the order of the modules, what each must not
//! use, and that no files use each other in a circle.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use self::source::Program;

static PROGRAM: LazyLock<Program> =
    LazyLock::new(|| Program::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")));

const IO: &[&str] = &[
    "std::fs",
    "std::process",
    "std::net",
    "std::env",
    "std::io::stdin",
    "tokio",
    "reqwest",
    "crate::util::files",
    "crate::util::os",
];

/// The top modules in order, and what each must not use besides the modules after it.
const MODULES: &[(&str, &[&[&str]])] = &[
    ("util", &[]),
    ("model", &[IO]),
    ("catalog", &[IO]),
    ("matrix", &[&["std::process", "std::net", "reqwest"]]),
    ("host", &[&["crate::matrix", "reqwest"]]),
    ("probe", &[&["crate::matrix", "tokio", "reqwest"]]),
    (
        "packages",
        &[&[
            "crate::matrix",
            "crate::catalog",
            "crate::probe",
            "crate::model::cell::Cell",
        ]],
    ),
    ("requirements", &[&["crate::packages", "reqwest"]]),
    (
        "wheels",
        &[&["crate::matrix", "crate::probe", "std::process"]],
    ),
    ("environment", &[&["reqwest"]]),
    ("runtime", &[]),
    (
        "explain",
        &[&[
            "crate::host",
            "crate::packages",
            "crate::environment",
            "crate::runtime",
        ]],
    ),
    (
        "judge",
        &[
            IO,
            &[
                "crate::host",
                "crate::packages",
                "crate::environment",
                "crate::runtime",
            ],
        ],
    ),
    ("results", &[&["crate::runtime", "crate::judge"]]),
    ("lookup", &[&["crate::runtime", "crate::judge"]]),
    (
        "cure",
        &[&["crate::runtime", "crate::judge", "crate::results"]],
    ),
    (
        "report",
        &[&["crate::runtime", "crate::packages", "crate::judge"]],
    ),
    (
        "run",
        &[&[
            "crate::runtime::docker",
            "crate::runtime::kubernetes",
            "crate::runtime::local",
            "bollard",
            "kube",
        ]],
    ),
    (
        "doctor",
        &[&["crate::run", "crate::results", "crate::report"]],
    ),
    ("init", &[&["crate::packages", "crate::runtime", "reqwest"]]),
    (
        "cli",
        &[&["crate::packages", "crate::environment", "crate::judge"]],
    ),
];

/// What only `cli` may use. The probe is a program of its own, so it may print too.
const TERMINAL: &[&str] = &[
    "clap",
    "indicatif",
    "print!",
    "println!",
    "eprint!",
    "eprintln!",
];

fn is_under(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// Returns a line for each use of something that the module must not use.
fn forbidden_uses(program: &Program) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for module in program.files.keys().filter(|module| !module.is_empty()) {
        let position = MODULES
            .iter()
            .position(|(name, _)| *name == module[0])
            .unwrap_or_else(|| panic!("add `{}` to MODULES and docs/architecture.md", module[0]));
        let mut forbidden: Vec<String> = MODULES[position]
            .1
            .concat()
            .into_iter()
            .map(str::to_owned)
            .collect();
        forbidden.extend(
            MODULES[position + 1..]
                .iter()
                .map(|(later, _)| format!("crate::{later}")),
        );
        match module[0].as_str() {
            "cli" => {}
            "probe" => forbidden.extend(["clap".into(), "indicatif".into()]),
            _ => forbidden.extend(TERMINAL.iter().map(|name| (*name).to_owned())),
        }
        for name in program.used_names(module) {
            if let Some(prefix) = forbidden.iter().find(|prefix| is_under(&name, prefix)) {
                found.insert(format!("{} uses {prefix}", module.join("::")));
            }
        }
    }
    found
}

/// Returns each group of files that use each other, directly or through others.
fn circles(program: &Program) -> BTreeSet<String> {
    let direct: BTreeMap<_, _> = program
        .files
        .keys()
        .map(|module| (module, program.used_files(module)))
        .collect();
    let mut reachable = BTreeMap::new();
    for start in program.files.keys() {
        let mut seen = BTreeSet::new();
        let mut to_visit = vec![start];
        while let Some(module) = to_visit.pop() {
            to_visit.extend(direct[module].iter().filter(|next| seen.insert(*next)));
        }
        reachable.insert(start, seen);
    }

    let mut groups = BTreeSet::new();
    for (start, seen) in &reachable {
        let members: Vec<String> = seen
            .iter()
            .filter(|other| reachable[*other].contains(start))
            .map(|other| other.join("::"))
            .collect();
        if !members.is_empty() {
            groups.insert(members.join(", "));
        }
    }
    groups
}

#[track_caller]
fn assert_none(problems: &BTreeSet<String>) {
    assert!(problems.is_empty(), "{problems:#?}");
}

#[test]
fn no_module_uses_what_it_must_not() {
    assert_none(&forbidden_uses(&PROGRAM));
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    assert_none(&circles(&PROGRAM));
}

#[test]
fn no_command_uses_another() {
    let command_of = |module: &[String]| match module {
        [cli, commands, name, ..] if cli == "cli" && commands == "commands" => Some(name.clone()),
        _ => None,
    };
    let mut commands = BTreeSet::new();
    let mut problems = BTreeSet::new();
    for module in PROGRAM.files.keys() {
        let Some(command) = command_of(module) else {
            continue;
        };
        for other in PROGRAM
            .used_files(module)
            .iter()
            .filter_map(|used| command_of(used))
        {
            if other != command {
                problems.insert(format!("{command} uses {other}"));
            }
        }
        commands.insert(command);
    }
    assert!(commands.contains("run") && commands.contains("lookup"));
    assert_none(&problems);
}

#[test]
fn every_file_says_what_it_is_for() {
    let mut problems = BTreeSet::new();
    for (module, file) in &PROGRAM.files {
        if file.header.is_empty() {
            problems.insert(format!("{} has no `//!` header", module.join("::")));
        } else if module.len() == 1 && !file.header.contains("must not") {
            problems.insert(format!("{} does not say what it must not do", module[0]));
        }
    }
    assert_none(&problems);
}

#[test]
fn the_manual_and_the_source_have_the_same_modules() {
    let expected: Vec<&str> = MODULES.iter().map(|(name, _)| *name).collect();
    let page = include_str!("../../../docs/architecture.md");
    let rows = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("/` |"));
    assert_eq!(Vec::from_iter(rows.map(|(name, _)| name)), expected);

    let in_source = PROGRAM.files.keys().filter_map(|module| module.first());
    assert_eq!(
        BTreeSet::from_iter(in_source.map(String::as_str)),
        BTreeSet::from_iter(expected)
    );
}

#[test]
fn the_checks_see_through_reexports_and_macros_but_ignore_tests() {
    let program = Program::parse([
        (
            "model",
            "mod a; mod b; pub use a::A; pub use b::B; #[cfg(test)] mod tests;",
        ),
        ("model::a", "use super::B; use std::{fs}; pub struct A(B);"),
        (
            "model::b",
            r#"pub struct B; fn show() { println!("{}", crate::model::A::NAME); }"#,
        ),
        ("model::tests", "use crate::judge::Judgement;"),
        (
            "catalog",
            "use crate::judge::{self}; fn f(_: judge::Judgement) {}",
        ),
        ("judge", "use crate::model::A; pub struct Judgement(A);"),
    ]);
    assert_eq!(Vec::from_iter(circles(&program)), ["model::a, model::b"]);
    assert_eq!(
        Vec::from_iter(forbidden_uses(&program)),
        [
            "catalog uses crate::judge",
            "model::a uses std::fs",
            "model::b uses println!"
        ]
    );
}
