//! Python packages as axes, values that follow new releases, and `resolution`.

use insta::assert_snapshot;

use crate::support::index::Index;
use crate::support::{Project, Transcript, wheel};

fn ids(project: &Project) -> Vec<String> {
    let plan = project
        .knowngood(&["plan", "--format", "json"])
        .exits(0)
        .json();
    let cells = plan["cells"].as_array().unwrap().iter();
    cells
        .map(|cell| cell["id"].as_str().unwrap().to_owned())
        .collect()
}

fn publish(index: &mut Index, name: &str, version: &str, requirements: &[&str], source: &str) {
    let module = format!("{name}/__init__.py");
    index.publish(name, version, requirements, &[(&module, source.as_bytes())]);
}

#[test]
fn series_become_plain_ids_without_the_network() {
    let project = Project::new(
        "axes:\n  framework: ['torch >=2.12, <2.14', torch==2.9]\n  packages: { torchvision: ['>=0.27, <0.29', match] }\nexclude: [{ torchvision: '>0.27' }]",
    );
    assert_snapshot!(ids(&project).join("\n"));

    let project = Project::new("axes: { framework: [torch last 2] }");
    project.write(
        "matrix.lock",
        "format: 1\nlayers:\n  releases of torch:\n    releases: [2.6.0, 2.7.0, 2.7.1, 2.8.0]\n",
    );
    assert_eq!(
        ids(&project),
        ["framework=torch 2.7", "framework=torch 2.8"]
    );
}

#[test]
fn vars_keep_the_names_of_new_axes() {
    let project = Project::new("vars: { resolution: [720p], from: [disk], batch: [8] }");
    assert_eq!(ids(&project), ["batch=8,from=disk,resolution=720p"]);
}

#[test]
fn bad_values_are_refused() {
    let mut transcript = Transcript::default();
    for matrix in [
        "axes: { framework: [torch last] }",
        "axes: { framework: ['torch >=99'] }",
        "axes: { packages: { unheard-of: [last 2] } }",
        "axes: { packages: { numpy: [newest] } }",
        "axes: { python: 3.12, resolution: [oldest] }",
        "axes: { cuda: 12, from: [{ name: a, image: b }] }",
        "axes: { from: [{ name: a, image: b, lock: uv.lock }] }",
        "axes: { from: [{ name: a, lock: uv.lock }] }",
        "axes: { from: [{ name: a, lock: loose.txt }] }",
    ] {
        let project = Project::new(matrix);
        project.write("loose.txt", "six==1.17.0\nnumpy>=2");
        transcript.add(matrix, project.knowngood(&["plan"]).refusal());
    }
    assert_snapshot!(transcript);
}

#[test]
#[ignore = "needs conda-forge"]
fn named_release_is_installed_against_a_pin_and_imported() {
    let mut index = Index::start();
    publish(&mut index, "base", "2.0", &[], "");
    publish(&mut index, "base", "3.0", &[], "");
    let missing = "raise ImportError('/a/_C.so: undefined symbol: _ZN3c104cuda9SetDeviceEi')";
    publish(&mut index, "addon", "1.0", &["base==1.0"], missing);
    publish(&mut index, "addon", "1.1", &["base==2.0"], "");
    publish(&mut index, "addon", "1.2", &["base==3.0"], "");
    let project =
        index.project_with_python("axes: { packages: { base: [2.0], addon: [last 3, match] } }");
    let output = project.run(&["--no-confirm"]).exits(1);

    let broken = output.cell("addon=1.0").is("extension-mismatch");
    assert!(
        broken.text("summary").contains("_ZN3c104cuda9SetDeviceEi"),
        "{}",
        broken.text("summary")
    );
    assert!(output.cell("addon=1.1").is("loads").json["overridden"].is_null());
    assert!(
        output
            .cell("addon=1.2")
            .is("loads")
            .text("overridden")
            .contains("base")
    );
    assert_eq!(output.cell("addon=match").text("resolved/addon"), "1.1");

    publish(&mut index, "addon", "1.3", &[], "");
    assert!(ids(&project)[0].contains("addon=1.0"));
    project
        .knowngood(&["plan", "--resolve", "--update", "--runtime", "local"])
        .exits(0);
    assert!(ids(&project)[0].contains("addon=1.1"));
}

#[test]
#[ignore = "needs conda-forge"]
fn as_released_takes_the_index_of_the_frameworks_day() {
    let mut index = Index::start();
    for (name, version, day, requirements) in [
        ("helper", "1.0", "01", &[][..]),
        ("engine", "1.0", "02", &["helper"]),
        ("helper", "1.1", "02", &[]),
        ("helper", "2.0", "03", &[]),
    ] {
        let file = format!("{name}-{version}-py3-none-any.whl");
        let time = format!("data-upload-time=\"2025-03-{day}T12:00:00Z\"");
        index.publish_file(name, &file, &time, wheel(name, version, requirements, &[]));
    }
    let project = index.project_with_python(
        "frameworks: { engine: { script: engine.py } }\n\
         axes: { framework: [engine 1.0], cuda: none, resolution: [highest, as-released], packages: { helper: [match] } }",
    );
    project.write("engine.py", "");
    let plan = project
        .command_line("plan --resolve --runtime local --format json")
        .exits(0)
        .json();
    let helpers = [0, 1].map(|cell| plan["cells"][cell]["resolved"]["helper"].clone());
    assert_eq!(helpers, ["2.0", "1.1"], "{plan}");
}

#[test]
#[ignore = "needs Docker and the indexes"]
fn slow_torchvision_of_another_torch_is_a_mismatch() {
    let project = Project::in_docker(
        "axes: { framework: [torch 2.13], packages: { torchvision: [0.27, match] } }",
    );
    let output = project.run(&["--no-confirm"]).exits(1);
    output.cell("torchvision=0.27").is("extension-mismatch");
    assert!(
        output
            .cell("torchvision=match")
            .is("loads")
            .text("resolved/torchvision")
            .starts_with("0.28")
    );
}
