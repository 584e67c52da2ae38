//! What every runtime must do alike. All but `local` need their service and the base image's packages.

use std::process::Child;

use insta::{allow_duplicates, assert_snapshot};
use nix::sys::signal::Signal;

use crate::support::{
    Project, apptainer, cluster, eventually, is_running, layer, podman, send_signal, standin,
};

/// Declares the tests for one runtime. Each holds the value of `$guard` while it runs.
macro_rules! suite {
    ($runtime:ident, $project:expr, $guard:expr, [$(#[$attribute:meta] $test:ident),+]) => {
        mod $runtime {
            $(#[test] #[$attribute] fn $test() { let _guard = $guard; super::$test(&$project) })+
        }
    };
}

/// Declares each test once for each runtime, as `runtimes::RUNTIME::TEST`.
/// The tests after the semicolon are for containers alone.
macro_rules! on_every_runtime {
    ($($test:ident),+; $($confined:ident),+) => {
        mod local {
            $(#[test] fn $test() { super::$test(&crate::runtimes::Project::new) })+
        }
        on_every_runtime!(in containers: $($test),+, $($confined),+);
    };
    (in containers: $($test:ident),+) => {
        suite!(docker, crate::runtimes::Project::in_docker, None::<()>, [$(#[ignore = "needs Docker and conda-forge"] $test),+]);
        suite!(in_apptainer, crate::runtimes::apptainer::project, None::<()>, [$(#[ignore = "needs Apptainer and conda-forge"] $test),+]);
        suite!(slow_podman, crate::runtimes::podman::as_root, None::<()>, [$(#[ignore = "needs .ci/services"] $test),+]);
        suite!(slow_rootless_podman, crate::runtimes::podman::rootless, None::<()>, [$(#[ignore = "needs .ci/services"] $test),+]);
        suite!(slow_kubernetes, crate::runtimes::cluster::project, crate::runtimes::cluster::use_shared(), [$(#[ignore = "needs .ci/services"] $test),+]);
    };
}

on_every_runtime!(
    every_ending_is_recorded,
    missing_program_is_error,
    cell_gets_values_but_no_secrets,
    cell_starts_clean,
    command_gets_only_what_it_asks_for,
    output_is_cut_and_children_are_ended,
    interrupted_run_keeps_results,
    killed_run_keeps_results,
    cell_is_judged_by_loaded_files;
    cell_is_confined,
    network_is_on_and_data_is_read_only,
    system_stray_matters_only_if_opened,
    fork_loop_is_error
);

/// A function that creates a project from a matrix, on the runtime under test.
type NewProject<'a> = &'a dyn Fn(&str) -> Project;

fn every_ending_is_recorded(project: NewProject) {
    let output = project(
        r#"
vars: { case: [passes, segfaults, hangs, silent, mute, skips] }
workloads:
  - { name: it, run: 'echo OK', expect_output: OK, where: { case: passes } }
  - { name: it, run: 'echo last words; kill -SEGV $$', where: { case: segfaults } }
  - { name: it, run: 'echo stalling; sleep 600', timeout: 3s, where: { case: hangs } }
  - { name: it, run: 'exit 9', where: { case: silent } }
  - { name: it, run: 'exit 0', expect_output: OK, where: { case: mute } }
  - { name: it, run: 'exit 77', where: { case: skips } }
  - { name: next, run: [echo, still here], where: { case: [segfaults, hangs] } }
"#,
    )
    .run(&[])
    .exits(1);
    for (case, outcome, status, in_log) in [
        ("passes", "loads", "passed", "OK"),
        ("segfaults", "undetermined", "crashed", "last words"),
        ("hangs", "undetermined", "timed-out", "stalling"),
        (
            "silent",
            "undetermined",
            "failed",
            "exited with 9 and no output",
        ),
        ("mute", "undetermined", "failed", "never printed `OK`"),
        ("skips", "untested", "skipped", "77"),
    ] {
        let cell = output.cell(&format!("case={case}")).is(outcome);
        assert_eq!(cell.status("it"), status);
        assert!(cell.log().contains(in_log), "{}", cell.log());
    }
    assert_eq!(
        [
            output.cell("case=segfaults").status("next"),
            output.cell("case=hangs").status("next")
        ],
        ["passed"; 2]
    );
}

fn missing_program_is_error(project: NewProject) {
    let matrix = "vars: { form: [list, text] }\nworkloads:\n\
                  - { name: it, run: [no-such-program], where: { form: list } }\n\
                  - { name: it, run: no-such-program, where: { form: text } }";
    for cell in project(matrix).run(&[]).exits(3).cells() {
        cell.is("error").contains_test_data("no-such-program");
    }
}

fn cell_gets_values_but_no_secrets(project: NewProject) {
    let project = project(
        r#"
vars: { word: ['a b; $(false)'] }
env: { GREETING: "hi {word}" }
workloads:
  - { name: env, run: [env] }
  - { name: text, run: [echo, "<{word}>"], expect_output: "<a b; $(false)>" }
  - { name: files, run: 'cp input.txt $KNOWNGOOD_WORK; touch $HOME/a $CUDA_CACHE_PATH/.b' }
  - { name: later, run: 'cat $KNOWNGOOD_WORK/input.txt', expect_output: from the project }
"#,
    )
    .env("DEPLOY_TOKEN", "hunter2");
    project.write("input.txt", "from the project");
    let log = project.run(&[]).exits(0).only_cell().is("loads").log();
    assert!(log.contains("KNOWNGOOD_WORD=a b; $(false)\n"), "{log}");
    assert!(log.contains("GREETING=hi a b; $(false)\n"), "{log}");
    assert!(!log.contains("hunter2"));
}

fn cell_starts_clean(project: NewProject) {
    let output = project(
        r#"
vars: { leaves: [work, home, temporary, mode, no-folder, nothing] }
workloads:
  - name: it
    run: |
      T=$(dirname $(mktemp -u))
      for folder in $KNOWNGOOD_WORK $HOME $T; do
        test -d $folder && test ! -e $folder/left && test $(stat -c %a $folder) != 701 || exit 1
      done
      case $KNOWNGOOD_LEAVES in
        work) touch $KNOWNGOOD_WORK/left;; home) mkdir $HOME/left;; temporary) touch $T/left;;
        mode) chmod 701 $HOME || true;; no-folder) rmdir $T || true;;
      esac
"#,
    )
    .run(&["--jobs", "1", "--no-confirm"])
    .exits(0);
    assert_eq!(output.cells().len(), 6);
    for cell in output.cells() {
        cell.is("loads");
    }
}

fn output_is_cut_and_children_are_ended(project: NewProject) {
    let project = project("");
    let seconds = project.unique_seconds();
    let script =
        format!("(set -m; sleep {seconds} &); echo first; yes | head -c 20000000; echo last");
    project.write(
        "matrix.yaml",
        format!("vars: {{ a: 1 }}\nworkloads: [{{ name: it, run: '{script}' }}]"),
    );
    let log = project.run(&[]).exits(0).only_cell().log();
    assert!(log.len() < 300_000);
    assert!(log.contains("first"));
    assert!(log.contains("bytes left out"));
    assert!(log.ends_with("last\n"));
    assert!(!is_running(&seconds));
}

/// Starts a run, and waits until one cell has finished and the other sleeps. Returns the run and the sleep's marker.
fn start_stuck_run(project: &Project) -> (Child, String) {
    let seconds = project.unique_seconds();
    project.write(
        "matrix.yaml",
        format!("vars: {{ time: [0, {seconds}] }}\nworkloads: [{{ name: it, run: [sleep, '{{time}}'] }}]"),
    );
    let run = project.run_command(&["--jobs", "2"]).spawn().unwrap();
    let is_journalled = || {
        std::fs::read_to_string(project.path("reports/journal.jsonl"))
            .is_ok_and(|journal| journal.contains(r#""id":"time=0""#))
    };
    eventually("one cell ended and the other began", || {
        is_journalled() && is_running(&seconds)
    });
    (run, seconds)
}

fn interrupted_run_keeps_results(project: NewProject) {
    let project = project("");
    let (run, seconds) = start_stuck_run(&project);
    send_signal(&run, Signal::SIGINT);
    let output = project.wait(run).exits(130);
    output.cell("time=0").is("loads");
    allow_duplicates!(
        assert_snapshot!(output.cell(&format!("time={seconds}")).is("untested").explanation(), @"The run was interrupted.")
    );
    assert!(project.path("reports/index.html").exists());
    assert!(!is_running(&seconds));
}

fn killed_run_keeps_results(project: NewProject) {
    let project = project("");
    let (mut run, seconds) = start_stuck_run(&project);
    run.kill().unwrap();
    run.wait().unwrap();
    // A Job waits for `--resume`, and any other run in its folder removes it.
    eventually("the cell ended with its run", || {
        project.is_on_cluster() || !is_running(&seconds)
    });
    project.write(
        "matrix.yaml",
        "vars: { time: [0, 1] }\nworkloads: [{ name: it, run: ['true'] }]",
    );
    project
        .run(&["--only", "time=1"])
        .exits(0)
        .cell("time=0")
        .is("loads");
    assert!(!is_running(&seconds));
}

/// Returns a project with a cell for each way in which another cuDNN can get in.
fn with_strays(project: NewProject) -> Project {
    let stack = standin::Stack::current();
    let other = standin::cudnn("9.12.0", "13.0");
    let driver = layer("d", &stack.driver);
    let cuda = layer("c", &stack.cuda);
    let cudnn = layer("n", &stack.cudnn);
    let project = project(&format!(
        r#"
axes:
  driver: [{driver}]
  cuda: [{cuda}]
  cudnn: [{cudnn}]
  stray:
    - none
    - {{ name: on-path, path: '{other}', at: library-path }}
    - {{ name: same-content, path: '{same}', at: library-path }}
    - {{ name: ops, path: '{other}', over: [libcudnn_ops.so*] }}
    - {{ name: engines, path: '{other}', over: [libcudnn_engines_precompiled.so*] }}
    - {{ name: no-engines, remove: ['libcudnn_engines_*'] }}
    - {{ name: typo, remove: [libcudnn_engine.so*] }}
    - {{ name: rpath, remove: [libnvidia-ml*] }}
env: {{ STANDIN_GPUS: "0" }}
workloads: [{{ name: app, run: [./app], where: {{ stray: rpath }} }}]
"#,
        other = other.display(),
        same = stack.cudnn.display(),
    ));
    project.write(
        "own/libcudnn.so.9",
        std::fs::read(other.join("libcudnn.so.9")).unwrap(),
    );
    let source =
        "#include <dlfcn.h>\nint main(void) { return !dlopen(\"libcudnn.so.9\", RTLD_LAZY); }";
    project.compile(
        "app",
        source,
        &["-ldl", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/own"],
    );
    project
}

fn cell_is_judged_by_loaded_files(project: NewProject) {
    let output = with_strays(project).run(&[]).exits(1);

    let whole = output.cell("stray=none").is("loads");
    assert_eq!(
        whole.json["loaded"]["cudnn_engines_precompiled"]["verified"],
        false
    );
    assert_eq!(
        [
            whole.text("driver_mode"),
            whole.text("resolved/driver"),
            whole.text("loaded/cudnn/version")
        ],
        ["load-only", "580.65.06", "9.14.0"]
    );
    assert!(
        whole
            .text("loaded/cudnn/path")
            .ends_with("/lib/libcudnn.so.9.14.0")
    );
    let shadowed = output
        .cell("stray=on-path")
        .is("library-shadowed")
        .contains_test_data("stray/libcudnn.so.9.12.0")
        .contains_test_data("lib/libcudnn.so.9.14.0");
    assert_eq!(shadowed.text("loaded/cudnn/version"), "9.12.0");
    output.cell("stray=same-content").is("loads");
    output
        .cell("stray=ops")
        .is("cudnn-sublibrary-mismatch")
        .contains_test_data("libcudnn_ops.so.9.12.0")
        .contains_test_data("libcudnn.so.9.14.0");
    output
        .cell("stray=engines")
        .is("cudnn-sublibrary-mismatch")
        .contains_test_data("libcudnn_engines_precompiled.so.9.12.0");
    output
        .cell("stray=no-engines")
        .is("library-missing")
        .contains_test_data("libcudnn_engines_precompiled.so.9");
    output
        .cell("stray=typo")
        .is("error")
        .contains_test_data("libcudnn_engine.so*");
    assert_eq!(
        output
            .cell("stray=rpath")
            .is("library-shadowed")
            .contains_test_data("own/libcudnn.so.9")
            .status("app"),
        "passed"
    );
}

fn command_gets_only_what_it_asks_for(project: NewProject) {
    let data = Project::new("");
    data.write("set/one.txt", "first picture");
    let project = project(&format!(
        r#"
vars: {{ resources: 1 }}
workloads:
  - name: asks
    data: {{ images: '{}' }}
    secrets: [HUB_WORD]
    artifacts: [plots/*.txt]
    run: |
      test ${{#HUB_WORD}} = 17
      echo "sent $HUB_WORD"
      cd "$KNOWNGOOD_WORK"; mkdir plots; touch plots/other.bin
      cp "$KNOWNGOOD_DATA/images/one.txt" plots/a.txt
      echo "$HUB_WORD" > plots/b.txt
      echo '<testsuite><testcase name="a"/></testsuite>' > "$KNOWNGOOD_JUNIT"
  - {{ name: plain, run: 'test -z "$HUB_WORD$KNOWNGOOD_DATA"' }}
"#,
        data.path("set").display()
    ))
    .env("HUB_WORD", "abracadabra-opens");
    let cell = project.run(&[]).exits(0).only_cell().is("loads");
    assert_eq!(cell.check("asks")["tests"]["passed"], 1);
    assert_eq!(
        cell.check("asks")["artifacts"],
        serde_json::json!(["plots/a.txt", "plots/b.txt"])
    );
    let folder = cell
        .text("log")
        .replace("logs/", "reports/artifacts/")
        .replace(".log", "");
    assert_eq!(
        project.read(&format!("{folder}/plots/a.txt")),
        "first picture"
    );
    assert_eq!(project.read(&format!("{folder}/plots/b.txt")), "***\n");
    assert!(!project.published_text().contains("abracadabra"));
}

fn network_is_on_and_data_is_read_only(project: NewProject) {
    let project = project(
        r#"
vars: { connected: 1 }
workloads:
  - { name: route, network: true, run: 'test "$(grep -c . /proc/net/route)" -gt 1' }
  - { name: data, data: { set: set }, run: 'grep -E " $(realpath $KNOWNGOOD_DATA/set | cut -d/ -f1-3)\S* \S+ ro[, ]" /proc/mounts' }
"#,
    );
    project.write("set/one.txt", "");
    project.run(&[]).exits(0).only_cell().is("loads");
}

fn cell_is_confined(project: NewProject) {
    let project = project(
        r#"
vars: { confined: 1 }
workloads:
  - { name: not-root, run: 'test $(id -u) != 0' }
  - { name: no-capabilities, run: 'grep -E "^CapBnd:\s+0+$" /proc/self/status && grep -E "^NoNewPrivs:\s+1" /proc/self/status' }
  - { name: no-network, run: 'test "$(grep -c . /proc/net/route)" -le 1 && ! grep -v " lo$" /proc/net/if_inet6' }
  - { name: own-names, run: 'for name in localhost $(cat /proc/sys/kernel/hostname); do (bash -c "echo >/dev/tcp/$name/1" 2>&1 || true) | grep refused || exit; done' }
  - { name: no-account, run: 'test ! -e /var/run/secrets/kubernetes.io && test ! -e /etc/knowngood' }
  - { name: read-only, run: 'for at in / /project /opt/cell /opt/knowngood; do grep -E "^\S+ $at \S+ ro[, ]" /proc/mounts || exit; done' }
  - { name: runs-what-it-builds, run: 'for at in /tmp $HOME $KNOWNGOOD_WORK; do cp /usr/bin/true $at && $at/true || exit; done' }
"#,
    );
    project.run(&[]).exits(0).only_cell().is("loads");
}

fn system_stray_matters_only_if_opened(project: NewProject) {
    let stack = standin::Stack::current();
    let driver = layer("d", &stack.driver);
    let cudnn = layer("n", &stack.cudnn);
    let stray = standin::cudnn("8.9.7", "13.0");
    let project = project(&format!(
        "axes: {{ driver: [{driver}], cuda: none, cudnn: [{cudnn}], stray: [{{ name: old, path: '{}', at: /usr/local/cuda/lib64 }}] }}\n\
         vars: {{ opens: [libcudnn.so, /usr/local/cuda/lib64/libcudnn.so] }}\nworkloads: [{{ name: app, run: [./app, '{{opens}}'] }}]",
        stray.display()
    ));
    project.compile(
        "app",
        "#include <dlfcn.h>\nint main(int count, char **argv) { return !dlopen(argv[1], RTLD_LAZY); }",
        &["-ldl"],
    );
    let output = project.run(&[]).exits(1);
    output.cell("opens=libcudnn.so").is("loads");
    output
        .cell("opens=/usr/local/cuda/lib64/libcudnn.so")
        .is("library-shadowed")
        .contains_in_ignored_test("/usr/local/cuda/lib64/libcudnn.so.8.9.7");
}

fn fork_loop_is_error(project: NewProject) {
    let project = project(
        "vars: { a: 1 }\nlimits: { processes: 40 }\nworkloads: [{ name: it, run: [./forks] }]",
    );
    let source = "#include <unistd.h>\nint main(void) { for (int n = 0; n < 100; n++) { int p = fork(); if (p < 0) return 1; if (!p) pause(); } pause(); }";
    project.compile("forks", source, &[]);
    project
        .run(&[])
        .exits(3)
        .only_cell()
        .is("error")
        .contains_in_ignored_test("limits.processes");
}

#[test]
#[ignore = "needs .ci/services and Docker"]
fn slow_memory_limit_is_error() {
    let _guard = cluster::use_shared();
    // Rootless Podman has that limit only under cgroups v2.
    for project in [Project::in_docker, podman::as_root, cluster::project] {
        let matrix = "vars: { a: 1 }\nlimits: { memory: 200MiB }\nworkloads: [{ name: it, run: 'head -c 900000000 /dev/zero | tail' }]";
        project(matrix)
            .run(&[])
            .exits(3)
            .only_cell()
            .is("error")
            .contains_in_ignored_test("limits.memory");
    }
}

#[test]
#[ignore = "needs .ci/services, Docker and the real libraries"]
fn slow_real_cudnn_agrees_across_runtimes() {
    let _guard = cluster::use_shared();
    let matrix = "axes: { cuda: 13.0, cudnn: 9.13.1, stray: [none, { name: mixed, cudnn: 9.12, over: [libcudnn_ops.so*] }] }";
    // With an empty cache, the runner leaves all downloading to its one node.
    let on_cluster = cluster::project(matrix).env("KNOWNGOOD_KUBERNETES", "cluster.yaml");
    on_cluster.write(
        "cluster.yaml",
        "pod: { nodeSelector: { kubernetes.io/hostname: a } }",
    );
    let own_cache = tempfile::tempdir().unwrap();
    let projects = [
        Project::online(matrix, "local"),
        Project::in_docker(matrix),
        podman::as_root(matrix),
        podman::rootless(matrix),
        apptainer::project(matrix),
        on_cluster.env("KNOWNGOOD_CACHE", own_cache.path()),
    ];
    let mut lock = projects[0].read("matrix.lock");
    let seen = projects.map(|project| {
        project.write("matrix.lock", &lock);
        let output = project.run(&["--no-confirm"]).exits(1);
        lock = project.read("matrix.lock");
        let whole = output.cell("stray=none").is("loads");
        let mixed = output
            .cell("stray=mixed")
            .is("cudnn-sublibrary-mismatch")
            .contains_in_ignored_test("libcudnn_ops.so.9.12.0");
        assert!(mixed.log().contains("SUBLIBRARY_VERSION_MISMATCH (1002)"));
        [whole, mixed].map(|cell| {
            ["cudnn", "cudnn_ops", "cudart", "driver"]
                .map(|key| cell.text(&format!("loaded/{key}/sha256")).to_owned())
        })
    });
    assert!(
        seen[0]
            .as_flattened()
            .iter()
            .all(|sha256| sha256.len() == 64),
        "{seen:?}"
    );
    assert!(seen.iter().all(|files| *files == seen[0]), "{seen:?}");
    assert_eq!(
        std::fs::read_dir(own_cache.path().join("layers"))
            .unwrap()
            .count(),
        0
    );
}
