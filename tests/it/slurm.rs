//! `deploy/slurm.sh`, run by a user who is not root on the cluster of `.ci/slurm`.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Project, apptainer, eventually, standin, succeed};

/// A login node's shell in a project's folder.
struct Login {
    project: Project,
    cluster: PathBuf,
}

impl Login {
    /// Gives each node its kind of GPU, and the project a copy of the program and of a stand-in CUDA.
    fn new(matrix: &str) -> Self {
        let cluster = PathBuf::from(
            std::env::var_os("KNOWNGOOD_SLURM").expect(".ci/services has been sourced"),
        );
        let project = apptainer::project(matrix);
        let copy =
            |from: PathBuf, to: PathBuf| succeed(Command::new("cp").arg("-aT").args([from, to]));
        for (node, model) in [("a", "A100"), ("b", "H100")] {
            copy(
                standin::driver_with("580.65.06", "13.0", 2, model, 90),
                cluster.join(node).join("driver"),
            );
        }
        copy(standin::Stack::current().cuda, project.path("cuda"));
        copy(
            concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/slurm.sh").into(),
            project.path("slurm.sh"),
        );
        std::fs::create_dir(project.path("bin")).unwrap();
        copy(
            env!("CARGO_BIN_EXE_knowngood").into(),
            project.path("bin/knowngood"),
        );
        Self { project, cluster }
    }

    /// Runs a command line, and returns its output.
    fn shell(&self, line: &str) -> String {
        let user = apptainer::NOBODY;
        let mut command = self.project.program("setpriv");
        command
            .args([
                &format!("--reuid={user}"),
                &format!("--regid={user}"),
                "--clear-groups",
                "bash",
                "-ec",
                line,
            ])
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env_remove("KNOWNGOOD_LEASES")
            .env(
                "PATH",
                format!(
                    "{}:{}",
                    self.project.path("bin").display(),
                    apptainer::search_path()
                ),
            )
            .env("SLURM_CONF", self.cluster.join("slurm.conf"))
            .env("LD_LIBRARY_PATH", self.cluster.join("driver"));
        succeed(&mut command).trim().to_owned()
    }

    /// Waits for a job to end, and returns its exit code.
    fn exit_code(&self, job: &str) -> String {
        let line = format!(
            "while squeue --noheader --jobs {job} | grep -q .; do sleep 1; done; scontrol show job {job} | grep -oP ' ExitCode=\\K\\d+'"
        );
        self.shell(&format!("timeout 240 bash -ec \"{line}\""))
    }
}

#[test]
#[ignore = "needs .ci/services"]
fn slow_cancelled_task_is_missed_and_a_requeue_makes_the_night_whole() {
    let gate = Project::new("");
    gate.write("closed", "");
    let login = Login::new(&format!(
        r#"
axes: {{ cuda: [{{ name: c, path: cuda }}], gpu: [A100, H100] }}
vars: {{ part: [1, 2, 3, 4] }}
workloads:
  - memcpy
  - name: gated
    where: {{ gpu: H100, part: 4 }}
    data: {{ gate: '{}' }}
    run: touch $CUDA_CACHE_PATH/$(cat mark); while test -e $KNOWNGOOD_DATA/gate/closed; do sleep 0.2; done
"#,
        gate.path("").display()
    ));
    let mark = login.project.unique_seconds();
    login.project.write("mark", &mark);
    let results = apptainer::cache().join(format!("results-{mark}"));

    let submitted = login.shell(&format!(
        "RESULTS={} ./slurm.sh a100 h100",
        results.display()
    ));
    let merge = submitted
        .split("Submitted batch job ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    let mark = apptainer::cache().join(format!("jit/{}/{mark}", apptainer::NOBODY));
    let others_have_ended = || {
        login
            .shell("squeue --noheader --array --name knowngood --format %i")
            .lines()
            .count()
            == 1
    };
    eventually("the gated cell began", || mark.exists());
    eventually("the other tasks ended", others_have_ended);
    let task = login.shell("squeue --noheader --array --name knowngood --format %i");
    login.shell(&format!("scancel {task}"));

    let verdicts = || {
        let site = std::fs::read(results.join("site/results.json")).unwrap();
        let site: serde_json::Value = serde_json::from_slice(&site).unwrap();
        let cells = site["cells"].as_array().unwrap().iter();
        let mut verdicts = Vec::from_iter(cells.map(|cell| {
            (
                cell["id"].to_string(),
                cell["verdict"].to_string(),
                cell["time"].to_string(),
            )
        }));
        verdicts.sort();
        verdicts
    };
    assert_eq!(login.exit_code(merge), "3");
    let log = login.shell(&format!("cat {}/*/merge.log", results.display()));
    assert!(log.contains("missing (cuda=c,gpu=H100,part=4)"), "{log}");
    let stopped = verdicts();
    assert!(
        stopped
            .iter()
            .all(|cell| ["\"works\"", "\"untested\""].contains(&&*cell.1)),
        "{stopped:?}"
    );

    std::fs::remove_file(gate.path("closed")).unwrap();
    login.shell(&format!(
        "scontrol requeue {task}; scontrol update JobId={task} StartTime=now"
    ));
    assert_eq!(login.exit_code(&task), "0");
    login.shell(&format!(
        "scontrol requeue {merge}; scontrol update JobId={merge} StartTime=now"
    ));
    assert_eq!(login.exit_code(merge), "0");
    let whole = verdicts();
    assert_eq!(
        Vec::from_iter(whole.iter().map(|cell| &*cell.1)),
        ["\"works\""; 8]
    );
    // What had finished was not run again.
    let finished = Vec::from_iter(stopped.iter().filter(|cell| cell.1 == "\"works\""));
    assert!(
        finished.len() >= 6 && finished.iter().all(|cell| whole.contains(cell)),
        "{stopped:?}"
    );
    std::fs::remove_dir_all(results).unwrap();
}

#[test]
#[ignore = "needs .ci/services"]
fn slow_job_uses_only_its_share_and_its_memory_limit_blames_no_stack() {
    let login =
        Login::new("vars: { a: 1 }\nworkloads: [{ name: it, run: 'head -c 2G /dev/zero | tail' }]");
    login.shell("knowngood fetch --runtime apptainer --any-runner");
    let run = |options: &str| {
        login.shell(&format!("srun --job-name share {options} knowngood run --runtime apptainer --offline 2>&1 || true"))
    };
    let without_gpu = run("--mem 600M");
    for expected in [
        "1 processor, 600.0 MiB of memory, no GPU",
        "GPU: none",
        "limit on memory",
        "1 error",
    ] {
        assert!(without_gpu.contains(expected), "{without_gpu}");
    }
    let with_gpu = run("--mem 600M --gpus-per-node h100:1");
    assert!(with_gpu.contains("GPU: Stand-in H100"), "{with_gpu}");
}
