//! The project's own wheels and the pins under `packages`. They need conda-forge for Python and uv, and the public index.

use crate::support::mirror::sha256;
use crate::support::{Project, wheel};

/// Returns a project with the wheel `mine`, whose module has this source. `rest` is the rest of its matrix.
fn with_wheel(requirements: &[&str], source: &str, rest: &str) -> Project {
    let project = Project::online(&format!("axes: {{ python: 3.12 }}\n{rest}"), "local");
    write_wheel(&project, requirements, source);
    project
}

fn write_wheel(project: &Project, requirements: &[&str], source: &str) {
    let files = [
        ("mine/__init__.py", source.as_bytes()),
        ("setup.py", b"raise SystemExit(9)"),
    ];
    project.write(
        "dist/mine-1.0-py3-none-any.whl",
        wheel("mine", "1.0", requirements, &files),
    );
}

const WITH_WHEEL: &str = "packages: [dist/*.whl]";

#[test]
#[ignore = "needs the indexes"]
fn wheel_is_always_imported() {
    let project = with_wheel(&["six"], "import six", WITH_WHEEL);
    // Sound sources beside the matrix must not stand in for the wheel.
    project.write("mine/__init__.py", "");
    let sound = project.run(&[]).exits(0).only_cell().is("loads");
    assert!(
        sound.check("import mine")["imported"]["mine"]
            .as_str()
            .unwrap()
            .starts_with("$KNOWNGOOD_CELL")
    );
    for broken in [
        "raise RuntimeError('broken')",
        "import undeclared",
        "import os; os._exit(0)",
    ] {
        write_wheel(&project, &["six"], broken);
        project
            .run(&["--no-confirm"])
            .exits(1)
            .only_cell()
            .is("import-failed")
            .contains_in_ignored_test("`import mine` failed");
    }
    write_wheel(
        &project,
        &["six"],
        "raise RuntimeError('Found no NVIDIA driver on your system.')",
    );
    assert_eq!(
        project
            .run(&[])
            .only_cell()
            .is("untested")
            .check("import mine")["status"],
        "skipped"
    );
}

#[test]
#[ignore = "needs the indexes"]
fn unsatisfiable_wheel_fails() {
    let project = with_wheel(&["six"], "", WITH_WHEEL);
    project
        .knowngood(&["run", "--runtime", "local", "--out", "first"])
        .exits(0);
    write_wheel(&project, &["six>=99"], "");
    for flags in [&[][..], &["--locked", "--offline"]] {
        let output = project
            .run(&[&["--baseline", "first"], flags].concat())
            .exits(1)
            .contains_in_ignored_test("Regressed (1)");
        assert!(
            output
                .only_cell()
                .is("dependency-conflict")
                .contains_in_ignored_test("six>=99")
                .json["prediction"]
                .is_null()
        );
    }
    project.knowngood(&["diff", "first", "reports"]).exits(1);
    write_wheel(&project, &["six"], "");
    project.run(&[]).exits(0).only_cell().is("loads");
}

#[test]
#[ignore = "needs the indexes"]
fn conflicting_pins_are_unavailable() {
    let matrix =
        "vars: { six: [1.17.0, 1.15.0, 0.0.99] }\npackages: [dist/*.whl, packaging, 'six=={six}']";
    let project = with_wheel(&["six>=1.16"], "", matrix);
    let output = project
        .run(&[])
        .exits(0)
        .contains_in_ignored_test("These pins exclude each other: six==1.15.0, mine.");
    output.cell("six=1.17.0").is("loads");
    output.cell("six=1.15.0").is("unavailable");
    assert!(
        !output
            .cell("six=0.0.99")
            .is("unavailable")
            .text("summary")
            .contains("exclude each other")
    );
    let table = project
        .command_line("report reports --format markdown")
        .exits(0)
        .stdout;
    assert!(table.contains("unavailable"));
    assert!(!table.contains("no such build"));
}

#[test]
#[ignore = "needs the indexes"]
fn hash_is_enforced() {
    const SIX: &str = "4721f391ed90541fddacab5acf947aa0d3dc7d27b2e1e8eda2be8970586c3274";
    let wrong = "0".repeat(64);
    let project = with_wheel(&[], "", "");
    let actual = sha256(&std::fs::read(project.path("dist/mine-1.0-py3-none-any.whl")).unwrap());
    let run = |six_hash: &str, wheel_hash: &str| {
        let six = format!(
            "six==1.17.0 --hash=sha256:{} --hash=sha256:{six_hash}",
            "1".repeat(64)
        );
        project.write(
            "matrix.yaml",
            format!(
                "axes: {{ python: 3.12 }}\npackages: ['{six}', 'dist/*.whl --hash=sha256:{wheel_hash}']"
            ),
        );
        project.run(&[])
    };
    run(&wrong, &actual)
        .exits(2)
        .contains_in_ignored_test("no --hash matches six-1.17.0")
        .contains_in_ignored_test(SIX);
    run(SIX, &wrong)
        .exits(2)
        .contains_in_ignored_test("no --hash matches mine-1.0");
    run(SIX, &actual).exits(0).only_cell().is("loads");
}

#[test]
#[ignore = "needs the indexes"]
fn file_name_is_not_a_package() {
    let project = with_wheel(&[], "", "packages: [deps.lock]");
    project.write("deps.lock", "six");
    project
        .run(&[])
        .exits(2)
        .contains_in_ignored_test("`deps.lock` is no wheel");
}

#[test]
#[ignore = "needs the indexes"]
fn bytecode_is_reused_only_for_the_same_sources() {
    let command =
        "workloads: [{ name: it, run: [python, -c, 'import mine; print(mine.WORD * 2)'] }]";
    let project = with_wheel(&[], "", &format!("{WITH_WHEEL}\n{command}"));
    // Both sources have one size and one time, which is all that Python compares.
    for word in ["old", "new"] {
        write_wheel(
            &project,
            &[],
            &format!("WORD = '{word}' # {}", project.unique_seconds()),
        );
        let log = project.run(&[]).exits(0).only_cell().log();
        assert!(log.contains(&word.repeat(2)), "{log}");
    }

    let with_script = |script: &str| {
        let own = r#"own() { find -L "$PYTHONPYCACHEPREFIX" -path '*/mine/*.pyc' "$@"; }"#;
        project.write("check.sh", format!("{own}\n{script}"));
        let check = "workloads: [{ name: it, run: sh -e check.sh }]";
        let matrix = format!("axes: {{ python: 3.12 }}\n{WITH_WHEEL}\n{check}");
        project.write("matrix.yaml", matrix);
    };
    with_script(r#"test -n "$(own)"; test -z "$(own -newer check.sh)""#);
    project.run(&[]).exits(0).only_cell().is("loads");

    // A full disk would leave it like this.
    with_script("own -exec truncate -s 30 {} +");
    project.run(&[]).exits(0);
    with_script("true");
    let retried = project.run(&["--retries", "1", "--no-confirm"]).exits(0);
    retried
        .contains_in_ignored_test("bytecode was damaged")
        .only_cell()
        .is("loads");
}
