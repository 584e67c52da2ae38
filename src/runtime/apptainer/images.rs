//! Gets the image that the matrix's `os` or `from` names into a form that Apptainer runs: a folder
//! for a base image, and a SIF file for any other.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::process::Command;

use crate::environment::RootFs;
use crate::model::{Error, Platform};
use crate::packages::{Cache, Layer, blocking};
use crate::runtime::container_layout as layout;
use crate::runtime::executor::ImageSource;
use crate::runtime::interface::RuntimeOptions;
use crate::util::{digest, text};

/// The one file in the layer of a pulled image.
const PULLED_FILE: &str = "image.sif";

/// The images of one run.
pub struct ImageStore {
    program: PathBuf,
    cache: Arc<Cache>,
    offline: bool,
    /// The base images, which are trees of links into their layers.
    folders: Mutex<Vec<TempDir>>,
}

impl ImageStore {
    pub fn new(program: PathBuf, options: RuntimeOptions<'_>) -> Self {
        Self {
            program,
            cache: Arc::clone(options.cache),
            offline: options.offline,
            folders: Mutex::default(),
        }
    }

    /// Returns an id that stands for the image's content, and its path.
    pub async fn prepare(&self, image: &ImageSource) -> Result<(String, PathBuf), Error> {
        match image {
            ImageSource::Base { name, files } => {
                let id = format!("{}:{}", RootFs::REPOSITORY, files.tag(name));
                Ok((id, self.link_base_image(files.clone()).await?))
            }
            ImageSource::Sif(path) => identify(path.clone()).await,
            ImageSource::Named(name) => {
                let layer = self.pull(name).await?;
                let record = layer.manifest.files.get(PULLED_FILE);
                let sha256 = record.map_or(&layer.digest, |file| &file.sha256);
                Ok((format!("sha256:{sha256}"), layer.root.join(PULLED_FILE)))
            }
            ImageSource::Dockerfile(_) => Err(Error::Untested(
                "Apptainer builds no Dockerfile. Turn its image into a SIF file with `apptainer build`, and name that.".into(),
            )),
        }
    }

    async fn link_base_image(&self, files: RootFs) -> Result<PathBuf, Error> {
        let cache = Arc::clone(&self.cache);
        let link = move || {
            let folder = cache.scratch()?;
            files.tree().write(folder.path())?;
            // Where the kernel gives users no overlay, Apptainer may be unable to add these.
            for mount_point in layout::TEMPORARY_FOLDERS
                .into_iter()
                .chain(["/proc", "/sys", "/dev"])
            {
                fs::create_dir_all(folder.path().join(&mount_point[1..]))?;
            }
            Ok::<_, std::io::Error>(folder)
        };
        let failed = Error::while_trying("put the base image together");
        let folder = blocking(move || link().map_err(failed)).await?;
        let path = folder.path().to_owned();
        self.folders.lock().push(folder);
        Ok(path)
    }

    /// Returns the layer that holds a registry's image, and pulls it first if the cache lacks it.
    async fn pull(&self, name: &str) -> Result<Layer, Error> {
        // Nodes with either processor may share the cache.
        let digest = digest::of_bytes(format!("{name} as SIF for {}", Platform::HOST));
        if let Some(layer) = self.cache.get(&digest) {
            return Ok(layer);
        }
        if self.offline {
            return Err(Error::Machine(format!(
                "The cache has no image {name}, and --offline forbids pulling it."
            )));
        }

        tracing::info!(name, "pulling an image");
        let task = format!("pull the image {name}");
        let scratch = self.cache.scratch().map_err(Error::while_trying(&task))?;
        let draft = scratch.path().join(PULLED_FILE);
        let mut command = Command::new(&self.program);
        command.args(["--silent", "--nocolor", "pull", "--disable-cache"]);
        command.arg(&draft).arg(format!("docker://{name}"));
        let pulled = command
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await;
        let pulled = pulled.map_err(Error::while_trying(&task))?;
        if !pulled.status.success() {
            let why = text::printable(String::from_utf8_lossy(&pulled.stderr).trim());
            return Err(Error::Machine(format!(
                "Cannot {task}: {why}. Check its name, and `apptainer registry login` to its registry if it is private."
            )));
        }
        let (cache, label) = (Arc::clone(&self.cache), name.to_owned());
        blocking(move || {
            cache
                .get_or_add(&digest, &label, |files| {
                    fs::rename(draft, files.join(PULLED_FILE))
                })
                .map_err(Error::while_trying(task))
        })
        .await
    }
}

/// Returns the digest of a SIF file, and its absolute path.
async fn identify(path: PathBuf) -> Result<(String, PathBuf), Error> {
    let read =
        |path: &Path| Ok::<_, std::io::Error>((digest::of_file(path)?, fs::canonicalize(path)?));
    blocking(move || match read(&path) {
        Ok((sha256, path)) => Ok((format!("sha256:{sha256}"), path)),
        Err(error) => Err(Error::Machine(format!(
            "Cannot read the image {} ({error}); its path is relative to the matrix file.",
            path.display()
        ))),
    })
    .await
}
