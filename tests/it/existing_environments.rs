//! `from`: images, lock files and Python environments that are tested as they are.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::index::Index;
use crate::support::mirror::sha256;
use crate::support::server::Server;
use crate::support::{Project, docker, standin, succeed, wheel};

/// Builds an image on the base image, with the stand-ins of a CUDA and of a cuDNN 9.
fn build_image(project: &Project, name: &str, without: &str) {
    let stack = standin::Stack::current();
    for folder in [&stack.cuda, &stack.cudnn] {
        project.install(folder, &format!("{name}/lib"));
    }
    for entry in std::fs::read_dir(project.path(&format!("{name}/lib")))
        .unwrap()
        .flatten()
    {
        if entry.file_name().to_string_lossy().contains(without) {
            std::fs::remove_file(entry.path()).unwrap();
        }
    }
    let bases = docker(&[
        "images",
        "--format",
        "{{.Repository}}:{{.Tag}}",
        "knowngood-base:glibc-2.34-*",
    ]);
    let base = bases.lines().next().unwrap();
    project.write(
        &format!("{name}/Dockerfile"),
        format!("FROM {base}\nCOPY lib /opt/lib\nENV LD_LIBRARY_PATH=/opt/lib\n"),
    );
    succeed(
        Command::new("docker")
            .args([
                "build",
                "--quiet",
                "--tag",
                &format!("knowngood-test:{name}"),
            ])
            .arg(project.path(name))
            .env("DOCKER_BUILDKIT", "0"),
    );
}

#[test]
#[ignore = "needs Docker and conda-forge"]
fn image_is_surveyed_and_a_broken_one_is_caught() {
    let project = Project::in_docker(
        "axes: { from: [{ name: sound, image: 'knowngood-test:sound' }, { name: broken, image: 'knowngood-test:broken' }] }\n\
         include: [{ os: 'knowngood-test:sound' }]",
    );
    Project::in_docker("vars: { base: 1 }")
        .knowngood(&["fetch", "--runtime", "docker"])
        .exits(0);
    build_image(&project, "sound", "nothing");
    build_image(&project, "broken", "libcudnn_ops");
    let output = project.run(&["--no-confirm"]).exits(1);
    let id = docker(&["inspect", "--format", "{{.Id}}", "knowngood-test:sound"]);
    for cell in ["from=sound", "os=knowngood-test:sound"] {
        let cell = output.cell(cell).is("loads");
        assert_eq!(cell.text("image"), id.trim());
        assert!(cell.text("loaded/cudnn/path").starts_with("/opt/lib/"));
        assert!(cell.text("resolved/cudnn").starts_with("9."));
    }
    output
        .cell("from=broken")
        .is("library-missing")
        .contains_test_data("cudnn_ops");
}

#[test]
#[ignore = "needs Docker"]
fn image_is_pulled_with_the_stored_login() {
    let registry = Server::start();
    let host = &registry.host;
    registry.refuse_next(
        50,
        "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"test\"",
    );
    let project = Project::in_docker(&format!(
        "axes: {{ from: [{{ name: a, image: '{host}/private:1' }}] }}"
    ));
    let login = STANDARD.encode("me:open-sesame");
    project.write(
        "docker/config.json",
        format!(r#"{{ "auths": {{ "{host}": {{ "auth": "{login}" }} }} }}"#),
    );
    let settings = project.path("docker");
    let project = project.env("DOCKER_CONFIG", settings);
    project.run(&[]).exits(3).only_cell().is("error");
    assert!(
        registry
            .take_requests()
            .concat()
            .contains(&format!("Basic {login}"))
    );
    assert!(!project.published_text().contains("sesame"));
}

#[test]
#[ignore = "needs conda-forge"]
fn lock_is_installed_as_it_is() {
    let mut index = Index::start();
    let mut entries = String::new();
    for (name, version, source) in [("a", "1.0", "import b"), ("b", "1.0", ""), ("b", "2.0", "")] {
        let content = wheel(
            name,
            version,
            &[],
            &[(&format!("{name}.py"), source.as_bytes())],
        );
        let file = format!("{name}-{version}-py3-none-any.whl");
        if version == "1.0" {
            entries += &format!(
                "[[package]]\nname = '{name}'\nversion = '1.0'\nsource = {{ registry = '{}' }}\nwheels = [{{ url = 'http://a.test/{file}', hash = 'sha256:{}' }}]\n",
                index.url(),
                sha256(&content)
            );
        }
        index.publish_file(name, &file, "", content);
    }
    let lock = |dependencies: &str| {
        format!(
            "version = 1\nrequires-python = '>=3.12'\n[[package]]\nname = 'app'\nversion = '1'\nsource = {{ virtual = '.' }}\ndependencies = [{dependencies}]\n{entries}"
        )
    };
    let project = index.project_with_python(
        "axes: { from: [{ name: locked, lock: uv.lock }] }\nworkloads: [{ name: it, run: [python, -c, import a] }]",
    );
    let whole = lock("{ name = 'a' }, { name = 'b' }");
    project.write("uv.lock", &whole);
    let cell = project.run(&[]).exits(0).only_cell().is("loads");
    assert!(cell.json["packages"].to_string().contains("b-1.0-py3"));

    project.write("uv.lock", lock("{ name = 'a' }"));
    assert_eq!(
        project
            .run(&["--no-confirm"])
            .exits(1)
            .only_cell()
            .status("it"),
        "failed"
    );
    let hash = &whole[whole.rfind("sha256:").unwrap()..][7..71];
    for broken in [
        whole.replace("'1.0'", "'1.5'"),
        whole.replace(hash, &"0".repeat(64)),
    ] {
        project.write("uv.lock", broken);
        project
            .run(&[])
            .exits(1)
            .only_cell()
            .is("dependency-conflict");
    }
}

#[test]
#[ignore = "needs Python's venv"]
fn python_environment_is_used_in_place() {
    let project = Project::new(
        "axes: { from: [{ name: mine, python: .venv }] }\nworkloads: [builtin, { name: it, run: [python, -c, 'import sys; print(sys.prefix)'], expect_output: .venv }]",
    );
    project.run(&[]).exits(2).contains_test_data(".venv");
    succeed(
        project
            .program("python3")
            .args(["-m", "venv", "--without-pip", ".venv"]),
    );
    let cell = project.run(&[]).exits(0).only_cell().is("loads");
    assert!(cell.text("resolved/python").starts_with("3."));

    let site = succeed(
        project
            .program(".venv/bin/python")
            .args(["-c", "import site; print(site.getsitepackages()[0])"]),
    );
    project.write(
        &format!("{}/torch/__init__.py", site.trim()),
        "raise ImportError('half installed')",
    );
    project
        .run(&["--no-confirm"])
        .exits(1)
        .only_cell()
        .is("import-failed");
}
