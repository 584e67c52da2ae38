//! Projects that are built from their sources. The ignored tests need conda-forge for Python and uv,
//! and the public index.

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::{Cell, Project, Transcript, succeed};

const BUILD_SYSTEM: &str =
    "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n";

fn write_project(project: &Project, folder: &str, version: &str) {
    project.write(
        &format!("{folder}/pyproject.toml"),
        format!(
            "{BUILD_SYSTEM}[project]\nname = 'mine'\nversion = '{version}'\ndependencies = ['six>=1.12']\n\
             optional-dependencies.test = ['idna']\n[dependency-groups]\ndocs = ['packaging']\n\
             [tool.setuptools]\npackages = ['mine']\n"
        ),
    );
    project.write(&format!("{folder}/mine/__init__.py"), "import six");
}

fn git(project: &Project, arguments: &str) -> String {
    let identity = ["-c", "user.name=Test", "-c", "user.email=test@a.test"];
    succeed(
        project
            .program("git")
            .args(identity)
            .args(arguments.split(' ')),
    )
    .trim()
    .to_owned()
}

fn version_of<'a>(cell: &'a Cell, name: &str) -> Option<&'a str> {
    let mut packages = cell.json["packages"].as_array().unwrap().iter();
    packages.find(|it| it["name"] == name)?["version"].as_str()
}

#[test]
fn bad_entries_are_refused_by_plan() {
    let mut transcript = Transcript::default();
    for entry in [
        "'.[tset]'",
        "'--group doc'",
        "./absent",
        "'-r list.txt'",
        "'numpy=2'",
    ] {
        let project = Project::new(&format!("axes: {{ python: 3.12 }}\npackages: [{entry}]"));
        write_project(&project, ".", "1.0");
        project.write("list.txt", "six\na @ https://me:hunter2@a.test/a.whl");
        transcript.add(entry, project.knowngood(&["plan"]).refusal());
    }
    assert_snapshot!(transcript);
}

#[test]
#[ignore = "needs Docker and the indexes"]
fn project_is_built_once_and_its_lock_survives_a_release() {
    let project = Project::in_docker(
        "axes: { python: 3.12, resolution: [highest, lowest] }\npackages: ['.[test]', --group docs, -c pins.txt]\n\
         workloads: [{ name: it, run: [python, -c, 'import mine, idna, packaging'] }]",
    )
    .env("UV_RESOLUTION", "lowest");
    write_project(&project, ".", "1.0");
    project.write("pins.txt", "idna==3.7\nunused==1");
    project.write(".gitignore", "reports\nleases\nmatrix.lock");
    git(&project, "init -q");
    git(&project, "add .");
    git(&project, "commit -qm First");

    let output = project.run(&[]).exits(0);
    let [newest, oldest] =
        ["highest", "lowest"].map(|it| output.cell(&format!("resolution={it}")).is("loads"));
    assert_eq!(version_of(&oldest, "six"), Some("1.12.0"));
    assert_ne!(version_of(&newest, "six"), Some("1.12.0"));
    assert_eq!(version_of(&newest, "idna"), Some("3.7"));
    assert_eq!(version_of(&newest, "unused"), None);
    assert_eq!(
        newest.text("projects/0/commit"),
        git(&project, "rev-parse HEAD")
    );
    assert_eq!(git(&project, "status --porcelain"), "");
    let wheel = |cell: &Cell| -> Value {
        let mut packages = cell.json["packages"].as_array().unwrap().iter();
        packages.find(|it| it["source"] == "built").unwrap().clone()
    };
    assert_eq!(wheel(&newest), wheel(&oldest));
    let imported = newest.check("it")["imported"]["mine"].as_str().unwrap();
    assert!(imported.starts_with("/opt/cell/"), "{imported}");

    let lock = project.read("matrix.lock");
    write_project(&project, ".", "1.1");
    let cell = project
        .run(&["--locked"])
        .exits(0)
        .cell("resolution=highest");
    assert_eq!(cell.text("projects/0/version"), "1.1");
    assert_eq!(cell.json["projects"][0]["modified"], true);
    assert_eq!(project.read("matrix.lock"), lock);
}

#[test]
#[ignore = "needs the indexes"]
fn sdist_and_repository_are_built() {
    let project = Project::online("", "local");
    write_project(&project, "mine-2.0", "2.0");
    succeed(
        project
            .program("tar")
            .args(["czf", "mine-2.0.tar.gz", "mine-2.0"]),
    );
    git(&project, "-C mine-2.0 init -q");
    git(&project, "-C mine-2.0 add .");
    git(&project, "-C mine-2.0 commit -qm First");
    git(&project, "-C mine-2.0 tag v2");
    let commit = git(&project, "-C mine-2.0 rev-parse HEAD");
    let url = format!(
        "mine[test] @ git+file://{}@v2",
        project.path("mine-2.0").display()
    );
    for (entry, commit) in [("mine-*.tar.gz[test]", Value::Null), (&url, commit.into())] {
        project.write(
            "matrix.yaml",
            format!("axes: {{ python: 3.12 }}\npackages: ['{entry}']"),
        );
        let cell = project.run(&["--replace"]).exits(0).only_cell().is("loads");
        assert_eq!(cell.status("import mine"), "passed");
        assert_eq!(cell.json["projects"][0]["commit"], commit);
        assert!(version_of(&cell, "idna").is_some());
    }
}

#[test]
#[ignore = "needs Docker and the indexes"]
fn extension_is_compiled_in_its_cell_and_a_failed_build_quotes_the_compiler() {
    let project = Project::in_docker("axes: { python: 3.12 }\npackages: [.]");
    project.write(
        "setup.py",
        "from setuptools import Extension, setup\n\
         setup(name='fast', version='0.3', install_requires=['six'], ext_modules=[Extension('fast', ['fast.c'])])",
    );
    let source = "#include <Python.h>\nstatic PyModuleDef it = { PyModuleDef_HEAD_INIT, \"fast\" };\n\
                  PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&it); }\n";
    project.write("fast.c", source);
    let cell = project.run(&[]).exits(0).only_cell().is("loads");
    assert_eq!(cell.status("import fast"), "passed");
    assert_eq!(cell.text("projects/0/version"), "0.3");
    assert!(version_of(&cell, "six").is_some());
    assert!(!project.path("build").exists());

    project.write("fast.c", format!("{source}int broken = undeclared_name;"));
    let cell = project.run(&[]).exits(1).only_cell().is("build-failed");
    assert!(
        cell.text("summary").contains("undeclared_name"),
        "{}",
        cell.text("summary")
    );
}
