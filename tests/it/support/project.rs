//! Runs the real binary in a scratch folder, as a user would.

use std::borrow::BorrowMut;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::output::Output;
use super::page::Page;
use super::process::succeed;
use super::snapshot::Transcript;

/// The variables by which the shell that runs the tests could change the width or the colour of the output.
const TERMINAL_VARIABLES: [&str; 4] = ["COLUMNS", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"];

/// A shell script that gives its mount namespace a `/dev` without this machine's GPUs.
pub const NEW_DEV: &str = "mkdir -p dev; mount -t tmpfs tmpfs dev; cp -a /dev/{null,zero,urandom,fd} dev; mount --move dev /dev; mkdir /dev/shm";

/// A temporary folder with a `matrix.yaml`, and the environment in which knowngood runs there.
pub struct Project {
    folder: Arc<TempDir>,
    env: Vec<(String, OsString)>,
    runtime: &'static str,
    /// The argv that starts knowngood, before its own arguments.
    pub(super) launcher: Vec<OsString>,
}

impl Project {
    /// Creates a project that has its own cache and home folder, sees no GPU and reaches no index.
    pub fn new(matrix: &str) -> Self {
        let project = Self::with_runtime(matrix, "local");
        let cache = project.path("cache");
        let home = project.path("home");
        project
            .env("KNOWNGOOD_CACHE", cache)
            .env("HOME", home)
            .env("KNOWNGOOD_CONDA_CHANNEL", "file:///nonexistent")
            .env("KNOWNGOOD_DEBIAN_MIRROR", "file:///nonexistent")
            .env("no_proxy", "127.0.0.1")
    }

    /// Creates a project that uses the real indexes and the user's cache, and starts from the shipped lock.
    pub fn online(matrix: &str, runtime: &'static str) -> Self {
        let project = Self::with_runtime(matrix, runtime);
        project.write("matrix.lock", include_str!("../../../matrix.lock"));
        project
    }

    /// Creates an [online](Self::online) project whose cells run in Docker.
    pub fn in_docker(matrix: &str) -> Self {
        Self::online(matrix, "docker")
    }

    /// Makes another user than root run knowngood, with this cache.
    /// That user keeps the right to read, and nothing else, since the build may lie in root's home.
    pub fn unprivileged(mut self, user: u32, cache: &Path) -> Self {
        fs::create_dir_all(cache).unwrap();
        for folder in [cache, &self.path("")] {
            std::os::unix::fs::chown(folder, Some(user), Some(user)).unwrap();
        }
        let setpriv = format!(
            "setpriv --reuid {user} --regid {user} --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search"
        );
        self.launcher
            .splice(0..0, setpriv.split(' ').map(Into::into));
        self.env("KNOWNGOOD_CACHE", cache)
    }

    /// Returns the same folder as a project for the aarch64 build of `.ci/aarch64`, under qemu.
    pub fn under_qemu(&self) -> Self {
        let build = std::env::var_os("KNOWNGOOD_ARM_BUILD").expect(".ci/aarch64 has been sourced");
        Self {
            folder: Arc::clone(&self.folder),
            env: self.env.clone(),
            runtime: "local",
            launcher: vec![
                concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/qemu").into(),
                build,
            ],
        }
    }

    /// Makes knowngood start in a mount namespace of its own, after a shell script has run there.
    pub fn after_mounting(mut self, script: &str) -> Self {
        let script = format!("set -e\n{script}\nexec \"$@\"");
        self.launcher.splice(
            0..0,
            ["unshare", "--mount", "bash", "-c", &script, "bash"].map(Into::into),
        );
        self
    }

    fn with_runtime(matrix: &str, runtime: &'static str) -> Self {
        let project = Self {
            folder: Arc::new(tempfile::tempdir().unwrap()),
            env: Vec::new(),
            runtime,
            launcher: vec![env!("CARGO_BIN_EXE_knowngood").into()],
        };
        project.write("matrix.yaml", matrix);
        let leases = project.path("leases");
        project
            .env("CUDA_VISIBLE_DEVICES", "")
            // Every test's stand-in GPU has the same UUID, so shared leases would make tests wait for each other.
            .env("KNOWNGOOD_LEASES", leases)
            // Only the tests of retries want their pauses.
            .env("KNOWNGOOD_RETRIES", "0")
            // A test plays several nights within one CI pipeline.
            .env("GITHUB_RUN_ID", "")
            .env("CI_PIPELINE_ID", "")
    }

    /// Returns the same folder as a project for the Windows build of `.ci/wine`.
    /// Wine's file locks are not Linux's, so it has a separate cache.
    pub fn under_wine(&self) -> Self {
        let variable = |name| std::env::var_os(name).expect(".ci/wine has been sourced");
        Self {
            folder: Arc::clone(&self.folder),
            env: vec![(
                "KNOWNGOOD_CACHE".into(),
                variable("KNOWNGOOD_WINDOWS_CACHE"),
            )],
            runtime: "local",
            launcher: vec!["wine".into(), variable("KNOWNGOOD_WINDOWS_BUILD")],
        }
    }

    /// Sets a variable for every later command.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Gives the runner one GPU. `library_path` must hold a stand-in driver.
    pub fn with_gpu(self, library_path: impl AsRef<OsStr>) -> Self {
        self.env("LD_LIBRARY_PATH", library_path)
            .env("CUDA_VISIBLE_DEVICES", "0")
    }

    /// Returns whether the project's cells run on Kubernetes.
    pub fn is_on_cluster(&self) -> bool {
        self.runtime == "kubernetes"
    }

    /// Returns the absolute path of a file in the project.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and creates its folder if need be.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes an executable file. Another process makes it, because a file that this one had open for writing
    /// while another test forked could not be run (ETXTBSY).
    pub fn write_script(&self, name: &str, content: &str) {
        let draft = format!("{name}.draft");
        self.write(&draft, content);
        self.execute(self.program("install").args(["-m", "755", &draft, name]))
            .exits(0);
        fs::remove_file(self.path(&draft)).unwrap();
    }

    /// Returns a number of seconds that no other project sleeps for, by which `is_running` can find a `sleep`.
    pub fn unique_seconds(&self) -> String {
        let mut digest = DefaultHasher::new();
        self.folder.path().hash(&mut digest);
        format!("900.{:09}", digest.finish() % 1_000_000_000)
    }

    /// Returns the text of a file in the project.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// Returns the `results.json` of an output folder.
    #[track_caller]
    pub fn results(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/results.json"))).unwrap()
    }

    /// Reads one page of a site, such as `reports/index.html`.
    #[track_caller]
    pub fn page(&self, name: &str) -> Page {
        Page {
            html: self.read(name),
            project: self.path("").components().collect(),
        }
    }

    /// Returns the HTML of every page of the site in `reports`, as one text.
    pub fn pages(&self) -> String {
        let mut html = self.read("reports/index.html") + &self.read("reports/index.zh.html");
        for entry in fs::read_dir(self.path("reports/cells")).unwrap() {
            let path = entry.unwrap().path();
            if path
                .extension()
                .is_some_and(|extension| extension == "html")
            {
                html += &fs::read_to_string(path).unwrap();
            }
        }
        html
    }

    /// Returns the text of every file in `reports`, as one text, in which a test can look for a secret.
    #[track_caller]
    pub fn published_text(&self) -> String {
        let mut text = String::new();
        for entry in walkdir::WalkDir::new(self.path("reports")) {
            let entry = entry.unwrap();
            if entry.file_type().is_file() {
                text += &String::from_utf8_lossy(&fs::read(entry.path()).unwrap());
            }
        }
        assert!(text.contains("\"verdict\""), "no result was published");
        text
    }

    /// Compiles C source to the file `name` in the project.
    pub fn compile(&self, name: &str, source: &str, flags: &[&str]) {
        let file = format!("{name}.c");
        self.write(&file, source);
        succeed(
            Command::new("cc")
                .args([&file, "-o", name])
                .args(flags)
                .current_dir(self.folder.path()),
        );
    }

    /// Copies stand-in libraries into `folder` under their sonames alone, as a wheel has them. Returns that folder.
    pub fn install(&self, libraries: &Path, folder: &str) -> PathBuf {
        for entry in fs::read_dir(libraries).unwrap() {
            let path = entry.unwrap().path();
            if path.is_symlink() {
                let name = path.file_name().unwrap().display();
                self.write(&format!("{folder}/{name}"), fs::read(&path).unwrap());
            }
        }
        self.path(folder)
    }

    /// Prepares any program to run in the project's folder and environment, with its output piped.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for name in TERMINAL_VARIABLES {
            command.env_remove(name);
        }
        command
            .envs(self.env.iter().cloned())
            .current_dir(self.folder.path());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Prepares `knowngood ARGUMENTS`, for a test that changes or spawns it.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.launcher[0]);
        command.args(&self.launcher[1..]).args(arguments);
        command
    }

    /// Prepares what [`Project::run`] runs.
    pub fn run_command(&self, arguments: &[&str]) -> Command {
        self.command(
            &[
                &["run", "--runtime", self.runtime, "--out", "reports"],
                arguments,
            ]
            .concat(),
        )
    }

    /// Runs `knowngood ARGUMENTS`.
    pub fn knowngood(&self, arguments: &[&str]) -> Output {
        self.execute(self.command(arguments))
    }

    /// Runs `knowngood` with a command line that is split as a shell would split it.
    pub fn command_line(&self, command_line: &str) -> Output {
        let arguments = shlex::split(command_line).unwrap();
        self.execute(self.command(&[]).args(arguments))
    }

    /// Runs each command line, asserts that it is refused as bad input, and returns the errors for a snapshot.
    #[track_caller]
    pub fn refusals(&self, command_lines: &[&str]) -> Transcript {
        let mut transcript = Transcript::default();
        for line in command_lines {
            transcript.add(
                format!("knowngood {line}"),
                self.command_line(line).refusal(),
            );
        }
        transcript
    }

    /// Runs `knowngood run` on the project's runtime, with `reports` as the output folder.
    pub fn run(&self, arguments: &[&str]) -> Output {
        self.execute(self.run_command(arguments))
    }

    /// Runs a prepared command to its end.
    pub fn execute(&self, mut command: impl BorrowMut<Command>) -> Output {
        self.capture(command.borrow_mut().output().unwrap())
    }

    /// Waits for a spawned command to end.
    pub fn wait(&self, child: Child) -> Output {
        self.capture(child.wait_with_output().unwrap())
    }

    fn capture(&self, output: process::Output) -> Output {
        Output {
            code: output.status.code().unwrap_or(Output::KILLED),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            project: Arc::clone(&self.folder),
        }
    }
}
