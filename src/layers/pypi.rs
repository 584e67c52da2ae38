//! Python indexes, through uv. It resolves and finds files; it never builds or runs one.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use tempfile::TempDir;
use url::Url;

use super::mirrors;
use super::package::{Package, Source};
use crate::model::{Obstacle, Version};
use crate::text;

/// uv's words for a name of which the index has no release at all.
pub const UNKNOWN_NAME: &str = "was not found in the package registry";

/// A prefix that holds uv and a Python for it.
pub struct Uv {
    pub prefix: TempDir,
    pub cache: std::path::PathBuf,
}

/// The system that wheels must fit.
pub struct Target {
    pub python: Version,
    pub glibc: Version,
}

/// The parts of `pylock.toml` (PEP 751) that matter here.
#[derive(Deserialize)]
struct PyLock {
    #[serde(default)]
    packages: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: Option<String>,
    #[serde(default)]
    wheels: Vec<Wheel>,
}

#[derive(Deserialize)]
struct Wheel {
    url: Option<String>,
    path: Option<String>,
    size: Option<u64>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl Target {
    /// NVIDIA's libraries are fetched whatever glibc they ask for; whether they load is for the run to show.
    pub fn any() -> Self {
        Self { python: Version::new(&[3, 12]), glibc: Version::new(&[2, 39]) }
    }

    /// uv knows only some glibc versions.
    fn platform(&self) -> String {
        let minor = match self.glibc.minor() {
            ..28 => 17,
            28..31 => 28,
            minor => minor.min(39),
        };
        format!("x86_64-manylinux_2_{minor}")
    }
}

impl Uv {
    /// The wheels that satisfy `requirements`, without those that were given as files. `Unavailable` if none do.
    pub async fn resolve(
        &self,
        requirements: &[String],
        target: &Target,
        with_dependencies: bool,
    ) -> Result<Vec<Package>, Obstacle> {
        let (python, platform) = (target.python.to_string(), target.platform());
        let mut options = vec!["--python-version", &python, "--python-platform", &platform];
        options.extend((!with_dependencies).then_some("--no-deps"));
        let locked = self.compile(requirements, &options).await;
        // A wrong address answers 404 to every name, which must not be locked as the lack of a build.
        if matches!(&locked, Err(Obstacle::Unavailable(why)) if why.contains(UNKNOWN_NAME))
            && self.compile(&["pip".into()], &["--no-deps"]).await.is_err()
        {
            return Err(Obstacle::Machine(
                "The Python index does not even have pip. Check its address in uv's and pip's settings."
                    .into(),
            ));
        }
        let locked = locked?;
        let package = |locked: Locked| {
            let wheel = locked.wheels.last()?;
            let described =
                wheel.hashes.get("sha256").zip(wheel.address(self.prefix.path())).map(|(sha256, address)| {
                    Package {
                        source: Source::Pypi,
                        name: locked.name.clone(),
                        version: locked.version.clone().unwrap_or_default(),
                        file: text::file_name(address.path()).replace("%2B", "+"),
                        sha256: sha256.to_lowercase(),
                        size: wheel.size,
                        address: Some(address),
                    }
                });
            Some(described.ok_or_else(|| {
                Obstacle::Machine(format!(
                    "The index gives no sha256 for {}, so it cannot be verified.",
                    locked.name
                ))
            }))
        };
        locked.into_iter().filter_map(package).collect()
    }

    /// Where this user's index keeps a locked wheel.
    pub async fn locate(&self, package: &Package, python: &Version) -> Result<Url, Obstacle> {
        let pinned = [format!("{}==={}", package.name, package.version)];
        let listed = self
            .compile(&pinned, &["--universal", "--no-deps", "--python-version", &python.to_string()])
            .await;
        let listed = match listed {
            Err(Obstacle::Unavailable(_)) => Vec::new(),
            other => other?,
        };
        let mut wheels = listed.iter().flat_map(|locked| &locked.wheels);
        let wheel = wheels.find(|wheel| {
            wheel.hashes.get("sha256").is_some_and(|sha256| sha256.eq_ignore_ascii_case(&package.sha256))
        });
        wheel.and_then(|wheel| wheel.address(self.prefix.path())).ok_or_else(|| {
            Obstacle::Machine(format!(
                "The index does not have the locked file {}. `knowngood fetch --update` locks what it has.",
                package.file
            ))
        })
    }

    async fn compile(&self, requirements: &[String], options: &[&str]) -> Result<Vec<Locked>, Obstacle> {
        let prefix = self.prefix.path();
        let input = tempfile::Builder::new()
            .suffix(".in")
            .tempfile_in(prefix)
            .map_err(Obstacle::while_trying("write uv's input"))?;
        std::fs::write(&input, requirements.join("\n"))
            .map_err(Obstacle::while_trying("write uv's input"))?;
        let output = tokio::process::Command::new(prefix.join("bin/uv"))
            .args([
                "pip",
                "compile",
                "--format=pylock.toml",
                "--only-binary=:all:",
                "--no-header",
                "--quiet",
                "--color=never",
            ])
            .arg("--python")
            .arg(prefix.join("bin/python3"))
            .arg("--cache-dir")
            .arg(&self.cache)
            .args(options)
            .arg(input.path())
            .envs([("UV_SYSTEM_CERTS", "1"), ("UV_NO_WRAP", "1"), ("UV_PYTHON_DOWNLOADS", "never")])
            .envs(mirrors::pip_indexes_for_uv())
            .env_remove("PYTHONHOME")
            .env_remove("UV_OFFLINE")
            .current_dir(prefix)
            .kill_on_drop(true)
            .output()
            .await
            .map_err(Obstacle::while_trying("start uv"))?;
        if !output.status.success() {
            let message =
                String::from_utf8_lossy(&output.stderr).replace(&*input.path().to_string_lossy(), "packages");
            return Err(obstacle(&message.replace(&*prefix.to_string_lossy(), "")));
        }
        let lock: PyLock = toml::from_str(&String::from_utf8_lossy(&output.stdout))
            .map_err(Obstacle::while_trying("read uv's answer"))?;
        Ok(lock.packages)
    }
}

impl Wheel {
    fn address(&self, working_folder: &Path) -> Option<Url> {
        match (&self.url, &self.path) {
            (Some(url), _) => Url::parse(url).ok(),
            (_, path) => Url::from_file_path(working_folder.join(path.as_ref()?)).ok(),
        }
    }
}

/// uv also finds no solution when an index turns it away, which says nothing about what exists.
fn obstacle(stderr: &str) -> Obstacle {
    let message = text::without_secrets(&stderr.split_whitespace().collect::<Vec<_>>().join(" "));
    let message = message.trim_start_matches("error: ");
    let was_refused = ["could not be queried", "401 Unauthorized", "403 Forbidden", "network was disabled"]
        .iter()
        .any(|sign| message.contains(sign));
    match message.split_once("No solution found when resolving dependencies") {
        Some((_, why)) if !was_refused => {
            Obstacle::Unavailable(why.trim_start_matches([':', ' ']).trim_start_matches("cause: ").to_owned())
        }
        _ if message.contains("Couldn't parse requirement") => {
            Obstacle::Input(format!("One of the matrix's `packages` is no requirement: {message}"))
        }
        _ if message.contains(" @ file://") => {
            Obstacle::Input(format!("A wheel in the matrix's `packages` is not valid: {message}"))
        }
        _ => Obstacle::Machine(format!("Cannot query the Python index: {message}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answered_query_shows_that_no_build_exists() {
        let none = "error: No solution found when resolving dependencies\n  cause: Because x was not found";
        assert!(matches!(obstacle(none), Obstacle::Unavailable(why) if why == "Because x was not found"));
        let refused =
            format!("{none}\nhint: An index URL (https://me:secret@m.test/simple) could not be queried");
        assert!(matches!(obstacle(&refused), Obstacle::Machine(why) if !why.contains("secret")));
        assert!(matches!(obstacle("error: Failed to fetch"), Obstacle::Machine(_)));
    }
}
