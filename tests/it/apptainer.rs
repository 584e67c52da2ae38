//! Where Apptainer differs from Docker; `runtimes` tests what they do alike.

use crate::support::{Project, apptainer, layer, standin, succeed};

const COMMAND: &str = "vars: { a: 1 }\nworkloads: [{ name: it, run: [cat, matrix.yaml] }]";

#[test]
fn missing_apptainer_is_named() {
    let output = Project::new(COMMAND)
        .env("PATH", "/nonexistent")
        .command_line("run --runtime apptainer");
    insta::assert_snapshot!(output.exits(3).messages(), @"error: Apptainer does not start (cannot find binary path). Put `apptainer` on PATH, as `module load apptainer` does, or use --runtime local.");
}

#[test]
#[ignore = "needs Apptainer and conda-forge"]
fn cell_gets_the_runners_driver_and_only_its_own_gpus() {
    let project = apptainer::project("");
    let driver = project.path("driver");
    succeed(
        project
            .program("cp")
            .arg("-a")
            .args([&standin::driver_with_gpus("580.65.06", "13.0", 3), &driver]),
    );
    project.compile("count", standin::COUNT_GPUS, &["driver/libcuda.so.1"]);
    project.write(
        "matrix.yaml",
        format!(
            "axes: {{ cuda: [{}] }}\nworkloads:\n- memcpy\n\
         - {{ name: one, run: [./count], gpu: true, expect_output: 1 GPUs }}\n\
         - {{ name: two, run: [./count], gpus: 2, expect_output: 2 GPUs }}",
            layer("c", &standin::Stack::current().cuda)
        ),
    );
    let project = project
        .with_gpu(driver)
        .env("CUDA_VISIBLE_DEVICES", "0,1,2");
    let cell = project
        .run(&["--no-benches"])
        .exits(0)
        .only_cell()
        .is("works");
    assert_eq!(
        [cell.text("runtime"), cell.text("loaded/driver/version")],
        ["apptainer", "580.65.06"]
    );
    assert_eq!([cell.status("one"), cell.status("two")], ["passed"; 2]);
    project.command_line("doctor --runtime apptainer").exits(0);
}

#[test]
#[ignore = "needs Apptainer and conda-forge"]
fn users_variables_add_nothing_and_any_path_is_mounted() {
    let project = apptainer::project("")
        .env("APPTAINER_BIND", "/etc:/leak")
        .env("APPTAINERENV_LEAK", "1");
    project.write(
        "a,b:\"c/matrix.yaml",
        "vars: { a: 1 }\nworkloads: [{ name: it, run: 'test -e matrix.yaml -a ! -e /leak -a -z \"$LEAK\"' }]",
    );
    project
        .run(&["-f", "a,b:\"c/matrix.yaml"])
        .exits(0)
        .only_cell()
        .is("loads");
}

#[test]
#[ignore = "needs Apptainer and conda-forge"]
fn shell_passes_on_the_exit_code() {
    let project = apptainer::project(COMMAND);
    let output = project.command_line("shell --runtime apptainer a=1 -- bash -c 'ls; exit 7'");
    output.exits(7).contains_in_ignored_test("matrix.yaml");
}

#[test]
#[ignore = "needs Apptainer and conda-forge"]
fn sif_file_is_tested_as_it_is() {
    let project = apptainer::project(
        "axes: { from: [{ name: ours, image: ours.sif }] }\nworkloads: [{ name: it, run: [cat, /etc/mark], expect_output: ours }]",
    );
    let missing = project.run(&[]).exits(3);
    missing
        .only_cell()
        .is("error")
        .contains_in_ignored_test("ours.sif");

    let stack = standin::Stack::current();
    for libraries in [&stack.driver, &stack.cudnn] {
        project.install(libraries, "root/usr/local/cuda/lib64");
    }
    project.write("root/etc/mark", "ours");
    let build = format!(
        "for file in /usr/bin/{{cat,sh}} $(ldd /usr/bin/cat /usr/bin/sh | grep -o '/lib[^ ]*') /lib/*-linux-gnu/libm.so.6; \
         do install -D $file root$file; done; ln -s usr/bin root/bin; {}/bin/apptainer --silent build ours.sif root",
        apptainer::prefix().display()
    );
    succeed(project.program("bash").args(["-ec", &build]));

    let cell = project.run(&[]).exits(0).only_cell().is("loads");
    assert_eq!(cell.text("loaded/cudnn/version"), "9.14.0");
    let sha256 = succeed(project.program("sha256sum").arg("ours.sif"));
    assert_eq!(cell.text("image"), format!("sha256:{}", &sha256[..64]));
}
