//! Runs `uv pip compile` to resolve Python requirements to wheels, and to find the URL of a wheel
//! that the lock file names. No package is built, and none of its code is run.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use url::Url;

use super::cache::Cache;
use super::layer::Layer;
use super::mirrors;
use super::package::Package;
use super::pylock::{PyLock, PyLockPackage};
use super::tree::Tree;
use super::uv_error::{self, NoSolution};
use super::uv_input;
use super::wheel_request::{Preference, WheelIndex, WheelRequest, WheelTarget};
use crate::model::{Error, Platform, Version};
use crate::util::requirement::project_name;
use crate::util::text;

/// This is long because uv downloads a whole wheel when the index gives no hash for it.
const TIMEOUT: Duration = Duration::from_secs(3600);

const COMPILE: [&str; 7] = [
    "pip",
    "compile",
    "--format=pylock.toml",
    "--only-binary=:all:",
    "--no-header",
    "--quiet",
    "--color=never",
];

/// Whether a resolution includes what the requirements depend on.
#[derive(Clone, Copy, PartialEq)]
pub enum Dependencies {
    Include,
    Skip,
}

/// A temporary installation of uv, with a Python for it.
pub struct Uv {
    prefix: TempDir,
    program: PathBuf,
    python: PathBuf,
    cache: PathBuf,
}

impl Uv {
    /// Installs the unpacked conda packages in `layers`. If they hold no uv, the one on `PATH` is
    /// used.
    pub fn install(cache: &Cache, layers: &[Arc<Layer>]) -> io::Result<Self> {
        let mut tree = Tree::default();
        for layer in layers {
            layer.install_conda_package(&mut tree, "");
        }
        let prefix = cache.scratch()?;
        tree.write(prefix.path())?;

        let installed = tree
            .entries
            .keys()
            .find(|path| ["uv", "uv.exe"].contains(&text::file_name(path)));
        let program = installed.map_or("uv".into(), |path| prefix.path().join(path));
        let python = prefix.path().join(if cfg!(windows) {
            "python.exe"
        } else {
            "bin/python3"
        });
        Ok(Self {
            prefix,
            program,
            python,
            cache: cache.root().join("uv"),
        })
    }

    /// Returns the wheels that satisfy `request`, without those that it gives as files.
    /// Fails with [`Error::Unavailable`] if there is no solution.
    pub async fn resolve(
        &self,
        request: &WheelRequest,
        target: &WheelTarget,
        dependencies: Dependencies,
    ) -> Result<Vec<Package>, Error> {
        let projects = match self.compile_for(request, target, dependencies).await {
            Ok(projects) => projects,
            Err(error) => return Err(self.blame_index(error, &request.index).await),
        };
        if let Some(requirement) = &request.not_public {
            self.check_is_not_public(requirement, &projects, target)
                .await?;
        }
        let mut packages = Vec::new();
        for project in &projects {
            packages.extend(project.to_package(request)?);
        }
        Ok(packages)
    }

    /// Returns the URL at which the user's indexes keep a locked file.
    pub async fn locate(
        &self,
        package: &Package,
        python: &Version,
        index: &WheelIndex,
    ) -> Result<Url, Error> {
        let mut request = WheelRequest::one(&format!("{}==={}", package.name, package.version));
        request.index = index.clone();
        if !package.file.ends_with(".whl") {
            request.source_only.push(package.name.clone());
        }
        // From an index without hashes, uv downloads every wheel that it lists.
        let tags = package.file.trim_end_matches(".whl").rsplit('-').next();
        let mut platforms = [Platform::HOST]
            .into_iter()
            .chain(Platform::WITH_GPU_WHEELS);
        let platform = platforms.find(|it| tags.is_some_and(|tags| it.accepts_wheel_tag(tags)));
        let options = [
            "--python-platform",
            &WheelTarget::any(platform.unwrap_or(Platform::HOST)).uv_platform(),
            // The file's hash is checked, so any index may have it.
            "--index-strategy=unsafe-first-match",
            "--no-deps",
            "--python-version",
            &python.to_string(),
        ];
        let projects = empty_if_unavailable(self.compile(&request, &options).await)?;

        let mut files = projects.iter().flat_map(|project| project.files(&request));
        let file = files.find(|file| {
            file.sha256()
                .is_some_and(|sha256| sha256.eq_ignore_ascii_case(&package.sha256))
        });
        file.and_then(|file| file.download_url(index)).ok_or_else(|| {
            Error::Machine(format!(
                "The index does not have the locked file {}. `knowngood fetch --update` locks what it has.",
                package.file
            ))
        })
    }

    /// Returns the URL of the index that uv uses by default: the user's mirror, or the public one.
    pub async fn default_index(&self) -> Result<String, Error> {
        let task = "ask uv for the default index";
        let folder = tempfile::tempdir_in(self.prefix.path()).map_err(Error::while_trying(task))?;
        let output = tokio::process::Command::new(&self.program)
            .args([
                "pip",
                "compile",
                "-",
                "--emit-index-url",
                "--no-header",
                "--offline",
                "--no-cache",
                "--python",
            ])
            .arg(&self.python)
            .env_remove("PYTHONHOME")
            .current_dir(&folder)
            .stdin(std::process::Stdio::null())
            .output()
            .await
            .map_err(Error::while_trying(task))?;
        let printed = String::from_utf8_lossy(&output.stdout);
        match printed
            .lines()
            .find_map(|line| line.strip_prefix("--index-url "))
        {
            Some(url) => Ok(url.trim().to_owned()),
            None => Err(uv_error::from_stderr(&String::from_utf8_lossy(
                &output.stderr,
            ))),
        }
    }

    /// Replaces `error` if the real cause is an index that is misconfigured or out of reach.
    async fn blame_index(&self, error: Error, index: &WheelIndex) -> Error {
        match (&error, index) {
            // A wrong URL answers 404 to every name. The lock file must not record that as "no such
            // build".
            (Error::Unavailable(why), _)
                if NoSolution(why).has_unknown_project() && !self.usual_index_works().await =>
            {
                Error::Machine("The Python index does not even have pip. Check its URL in uv's and pip's settings.".into())
            }
            (Error::Machine(_), WheelIndex::Torch(build)) if self.usual_index_works().await => Error::Untested(format!(
                "The build {build} is on PyTorch's own index, which gave no answer for it. Name a mirror as `frameworks: {{ torch: {{ index: … }} }}`."
            )),
            _ => error,
        }
    }

    async fn usual_index_works(&self) -> bool {
        self.compile(&WheelRequest::one("pip"), &["--no-deps"])
            .await
            .is_ok()
    }

    /// Fails if the wheel that was resolved for `requirement` is the one on the public index.
    async fn check_is_not_public(
        &self,
        requirement: &str,
        resolved: &[PyLockPackage],
        target: &WheelTarget,
    ) -> Result<(), Error> {
        let public = self
            .compile_for(&WheelRequest::one(requirement), target, Dependencies::Skip)
            .await;
        let public = empty_if_unavailable(public)?;

        let project = project_name(requirement);
        let public_hashes = wheel_hashes(&public, &project);
        if wheel_hashes(resolved, &project)
            .iter()
            .any(|hash| public_hashes.contains(hash))
        {
            return Err(Error::Untested(format!(
                "The build's index has no {requirement} but the public one. Check its URL, and the cell's +BUILD."
            )));
        }
        Ok(())
    }

    async fn compile_for(
        &self,
        request: &WheelRequest,
        target: &WheelTarget,
        dependencies: Dependencies,
    ) -> Result<Vec<PyLockPackage>, Error> {
        let python = target.python.to_string();
        let platform = target.uv_platform();
        let mut options = vec!["--python-version", &python, "--python-platform", &platform];
        if request.is_complete && !request.hashes.is_empty() {
            options.push("--index-strategy=unsafe-first-match");
        }
        let last_day;
        if let Preference::AsReleased(requirement) = &request.preference {
            let day = self.release_day(request, requirement, &options).await?;
            last_day = format!("--exclude-newer={day}T23:59:59Z");
            options.push(&last_day);
        }
        if dependencies == Dependencies::Skip || request.is_complete {
            options.push("--no-deps");
        }
        self.compile(request, &options).await
    }

    /// Returns the day, in UTC, on which the newest wheel of `requirement` was published.
    async fn release_day(
        &self,
        request: &WheelRequest,
        requirement: &str,
        options: &[&str],
    ) -> Result<toml::value::Date, Error> {
        let alone = WheelRequest {
            index: request.index.clone(),
            ..WheelRequest::one(requirement)
        };
        let options = [options, &["--no-deps"]].concat();
        let projects = self.compile(&alone, &options).await?;
        let wheels = projects.iter().flat_map(|project| &project.wheels);
        let days = wheels.filter_map(|wheel| wheel.upload_time?.date);
        days.max().ok_or_else(|| {
            Error::Untested(format!(
                "The index does not say when {} was published, so `as-released` has no day to go by.",
                project_name(requirement)
            ))
        })
    }

    /// Runs `uv pip compile`.
    async fn compile(
        &self,
        request: &WheelRequest,
        options: &[&str],
    ) -> Result<Vec<PyLockPackage>, Error> {
        let prefix = self.prefix.path();
        let folder =
            tempfile::tempdir_in(prefix).map_err(Error::while_trying("write uv's input"))?;
        let input_arguments = uv_input::write(request, folder.path())?;
        let projects: Vec<String> = request
            .requirements
            .iter()
            .map(|requirement| project_name(requirement))
            .collect();
        tracing::debug!(
            "uv pip compile {} for {}",
            options.join(" "),
            projects.join(", ")
        );

        let mut command = tokio::process::Command::new(&self.program);
        for name in uv_input::withheld_variables() {
            command.env_remove(name);
        }
        let running = command
            .args(COMPILE)
            .arg("--python")
            .arg(&self.python)
            .arg("--cache-dir")
            .arg(&self.cache)
            .args(options)
            .args(input_arguments)
            .envs([
                ("UV_SYSTEM_CERTS", "1"),
                ("UV_NO_WRAP", "1"),
                ("UV_PYTHON_DOWNLOADS", "never"),
            ])
            .envs(mirrors::pip_indexes_for_uv()?)
            .current_dir(&folder)
            .kill_on_drop(true)
            .output();
        let output = tokio::time::timeout(TIMEOUT, running)
            .await
            .map_err(Error::while_trying("get an answer from uv"))?
            .map_err(Error::while_trying(
                "start uv, which comes from the conda mirror or else from PATH",
            ))?;
        if !output.status.success() {
            let stderr =
                String::from_utf8_lossy(&output.stderr).replace(&*prefix.to_string_lossy(), "");
            return Err(uv_error::from_stderr(&stderr));
        }

        let mut lock: PyLock = toml::from_str(&String::from_utf8_lossy(&output.stdout))
            .map_err(Error::while_trying("read uv's answer"))?;
        for wheel in lock
            .packages
            .iter_mut()
            .flat_map(|project| &mut project.wheels)
        {
            if let (None, Some(path)) = (&wheel.url, &wheel.path) {
                wheel.url = file_url(&folder.path().join(path));
            }
        }
        Ok(lock.packages)
    }
}

fn empty_if_unavailable(
    resolved: Result<Vec<PyLockPackage>, Error>,
) -> Result<Vec<PyLockPackage>, Error> {
    match resolved {
        Err(Error::Unavailable(_)) => Ok(Vec::new()),
        other => other,
    }
}

fn wheel_hashes<'a>(projects: &'a [PyLockPackage], name: &str) -> Vec<&'a str> {
    projects
        .iter()
        .filter(|project| project.name == name)
        .flat_map(|project| &project.wheels)
        .filter_map(|wheel| wheel.sha256())
        .collect()
}

fn file_url(path: &Path) -> Option<String> {
    let path = dunce::canonicalize(path).ok()?;
    Url::from_file_path(path).ok().map(String::from)
}
