//! What every runtime must do alike. The Docker half needs an engine and the base image's packages.

mod support;

use std::process::{Child, Command};

use support::{Project, eventually, is_running, layer, standin};

macro_rules! on_every_runtime {
    ($($test:ident),+ $(,)?) => {
        mod local {
            $(#[test] fn $test() { super::$test(&|matrix| super::Project::new(matrix)) })+
        }
        mod docker {
            $(#[test] #[ignore = "needs Docker and conda-forge"] fn $test() { super::$test(&|matrix| super::Project::online(matrix, "docker")) })+
        }
    };
}

on_every_runtime!(
    every_way_to_end_is_a_result_with_its_log,
    a_command_that_cannot_start_is_an_error,
    a_cell_gets_its_values_and_none_of_the_runners_secrets,
    a_flood_is_cut_and_nothing_outlives_its_workload,
    an_interrupted_run_keeps_what_it_has,
    a_killed_run_leaves_no_process_and_loses_no_result,
    a_cell_is_judged_by_the_files_that_it_loads,
);

type NewProject<'a> = &'a dyn Fn(&str) -> Project;

fn every_way_to_end_is_a_result_with_its_log(project: NewProject) {
    let ran = project(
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
        ("silent", "undetermined", "failed", "exited with 9 and no output"),
        ("mute", "undetermined", "failed", "never printed `OK`"),
        ("skips", "untested", "skipped", "77"),
    ] {
        let cell = ran.cell(&format!("case={case}")).is(outcome);
        assert_eq!(cell.status("it"), status);
        assert!(cell.log().contains(in_log), "{}", cell.log());
    }
    assert_eq!(
        [ran.cell("case=segfaults").status("next"), ran.cell("case=hangs").status("next")],
        ["passed"; 2]
    );
}

fn a_command_that_cannot_start_is_an_error(project: NewProject) {
    let matrix = "vars: { form: [list, text] }\nworkloads:\n\
                  - { name: it, run: [no-such-program], where: { form: list } }\n\
                  - { name: it, run: no-such-program, where: { form: text } }";
    for cell in project(matrix).run(&[]).exits(3).cells() {
        cell.is("error").says("no-such-program");
    }
}

fn a_cell_gets_its_values_and_none_of_the_runners_secrets(project: NewProject) {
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
    let log = project.run(&[]).exits(0).cell("").is("loads").log();
    assert!(
        log.contains("KNOWNGOOD_WORD=a b; $(false)\n") && log.contains("GREETING=hi a b; $(false)\n"),
        "{log}"
    );
    assert!(!log.contains("hunter2"));
}

/// A number of seconds that no other test sleeps for.
fn marker(project: &Project) -> String {
    let unique: u32 = project
        .path("")
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .fold(7, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
    format!("900.{unique}")
}

fn a_flood_is_cut_and_nothing_outlives_its_workload(project: NewProject) {
    let project = project("");
    let seconds = marker(&project);
    let script = format!("(set -m; sleep {seconds} &); echo first; yes | head -c 20000000; echo last");
    project.write("matrix.yaml", format!("vars: {{ a: 1 }}\nworkloads: [{{ name: it, run: '{script}' }}]"));
    let log = project.run(&[]).exits(0).cell("").log();
    assert!(
        log.len() < 300_000
            && log.contains("first")
            && log.contains("bytes left out")
            && log.ends_with("last\n")
    );
    assert!(!is_running(&seconds));
}

/// Returns once one cell has finished and the other is running.
fn start_stuck_run(project: &Project) -> (Child, String) {
    let seconds = marker(project);
    project.write(
        "matrix.yaml",
        format!("vars: {{ time: [0, {seconds}] }}\nworkloads: [{{ name: it, run: [sleep, '{{time}}'] }}]"),
    );
    let run = project.run_command(&["--jobs", "2"]).spawn().unwrap();
    let is_journalled = || {
        std::fs::read_to_string(project.path("reports/journal.jsonl"))
            .is_ok_and(|journal| journal.contains(r#""id":"time=0""#))
    };
    eventually("one cell ended and the other began", || is_journalled() && is_running(&seconds));
    (run, seconds)
}

fn an_interrupted_run_keeps_what_it_has(project: NewProject) {
    let project = project("");
    let (run, seconds) = start_stuck_run(&project);
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", run.id())]).status().unwrap().success());
    let ran = project.ran(run.wait_with_output().unwrap()).exits(130);
    ran.cell("time=0").is("loads");
    ran.cell(&format!("time={seconds}")).is("untested").says("interrupted");
    assert!(project.path("reports/index.html").exists() && !is_running(&seconds));
}

fn a_killed_run_leaves_no_process_and_loses_no_result(project: NewProject) {
    let project = project("");
    let (mut run, seconds) = start_stuck_run(&project);
    run.kill().unwrap();
    run.wait().unwrap();
    eventually("the cell ended with its run", || !is_running(&seconds));
    project.write("matrix.yaml", "vars: { time: [0, 1] }\nworkloads: [{ name: it, run: ['true'] }]");
    project.run(&["--only", "time=1"]).exits(0).cell("time=0").is("loads");
}

fn a_cell_is_judged_by_the_files_that_it_loads(project: NewProject) {
    let stack = standin::Stack::current();
    let other = standin::cudnn("9.12.0", "13.0");
    let (driver, cuda, cudnn) =
        (layer("d", &stack.driver), layer("c", &stack.cuda), layer("n", &stack.cudnn));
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
    project.write("own/libcudnn.so.9", std::fs::read(other.join("libcudnn.so.9")).unwrap());
    let source = "#include <dlfcn.h>\nint main(void) { return !dlopen(\"libcudnn.so.9\", RTLD_LAZY); }";
    project.compile("app", source, &["-ldl", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/own"]);
    let ran = project.run(&[]).exits(1);

    let whole = ran.cell("stray=none").is("loads").says("Unverified: cudnn_engines_precompiled");
    assert_eq!(
        [whole.text("driver_mode"), whole.text("resolved/driver"), whole.text("loaded/cudnn/version")],
        ["load-only", "580.65.06", "9.14.0"]
    );
    assert!(whole.text("loaded/cudnn/path").ends_with("/lib/libcudnn.so.9.14.0"));
    let shadowed = ran
        .cell("stray=on-path")
        .is("library-shadowed")
        .says("stray/libcudnn.so.9.12.0")
        .says("lib/libcudnn.so.9.14.0");
    assert_eq!(shadowed.text("loaded/cudnn/version"), "9.12.0");
    ran.cell("stray=same-content").is("loads");
    ran.cell("stray=ops")
        .is("cudnn-sublibrary-mismatch")
        .says("libcudnn_ops.so.9.12.0")
        .says("libcudnn.so.9.14.0");
    ran.cell("stray=engines").is("cudnn-sublibrary-mismatch").says("libcudnn_engines_precompiled.so.9.12.0");
    ran.cell("stray=no-engines").is("library-missing").says("libcudnn_engines_precompiled.so.9");
    ran.cell("stray=typo").is("error").says("matches no library");
    assert_eq!(
        ran.cell("stray=rpath").is("library-shadowed").says("own/libcudnn.so.9").status("app"),
        "passed"
    );
}
