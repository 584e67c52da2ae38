//! Packs the files that only this machine has, and sends them to a pod through `exec`. These are
//! the folder of the matrix file, data folders, and the user's own layers: cached copies of the
//! libraries and wheels that the matrix names by path.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use parking_lot::Mutex;
use tar::{Builder, EntryType, Header};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, BufReader};
use walkdir::{DirEntry, WalkDir};

use super::api::ApiServer;
use super::protocol::{FETCH_CONTAINER, UploadHeader};
use crate::model::{Error, JOURNAL};
use crate::packages::{Cache, Layer, blocking};
use crate::util::once::OncePerKey;
use crate::util::{digest, text};

/// The limit on a folder, of which every node gets a copy through the API server.
const MAX_FOLDER_BYTES: u64 = 4 << 30;
const BUFFER_BYTES: usize = 1 << 18;

/// The archives that a run has packed. Each is packed once, however many nodes ask for it.
pub struct Uploads {
    cache: Arc<Cache>,
    project_folder: PathBuf,
    packed: OncePerKey<Arc<Upload>, Error>,
    /// The archives of folders, by their digests.
    folders: Mutex<HashMap<String, Arc<Upload>>>,
}

/// An archive that is ready to be sent. Dropping it removes its file.
pub struct Upload {
    pub header: UploadHeader,
    archive: PathBuf,
    _scratch: TempDir,
}

impl Uploads {
    pub fn new(cache: &Arc<Cache>, project_folder: &Path) -> Self {
        Self {
            cache: Arc::clone(cache),
            project_folder: project_folder.into(),
            packed: OncePerKey::default(),
            folders: Mutex::default(),
        }
    }

    /// Returns the archive of the matrix's folder, as that was at the first call.
    pub async fn project(&self) -> Result<Arc<Upload>, Error> {
        self.folder(&self.project_folder, "the matrix's folder")
            .await
    }

    /// Returns the archive of a command's data folder, as that was at the first call.
    pub async fn data(&self, folder: &Path) -> Result<Arc<Upload>, Error> {
        self.folder(folder, "a data folder").await
    }

    /// Returns the archive with this digest, if it is of a folder that has been packed.
    pub fn packed_folder(&self, digest: &str) -> Option<Arc<Upload>> {
        self.folders.lock().get(digest).cloned()
    }

    async fn folder(&self, folder: &Path, label: &'static str) -> Result<Arc<Upload>, Error> {
        let cache = Arc::clone(&self.cache);
        let key = folder.display().to_string();
        let folder = folder.to_owned();
        let pack = blocking(move || {
            pack_folder(&cache, &folder, label)
                .map(Arc::new)
                .map_err(Error::while_trying(format!("pack {label}")))
        });
        let upload = self.packed.get(key, pack).await?;
        let digest = upload.header.digest.clone();
        self.folders.lock().insert(digest, Arc::clone(&upload));
        Ok(upload)
    }

    /// Returns the archive of one of the user's layers.
    pub async fn layer(&self, layer: &Arc<Layer>) -> Result<Arc<Upload>, Error> {
        let key = layer.digest.clone();
        let cache = Arc::clone(&self.cache);
        let layer = Arc::clone(layer);
        let pack = blocking(move || {
            let task = format!("pack {}", layer.manifest.label);
            pack_layer(&cache, &layer)
                .map(Arc::new)
                .map_err(Error::while_trying(task))
        });
        self.packed.get(key, pack).await
    }
}

impl Upload {
    /// Runs `knowngood node receive` in a pod, with the archive on its standard input.
    pub async fn send(&self, server: &ApiServer, pod: &str) -> Result<(), Error> {
        tracing::debug!(
            pod,
            label = self.header.label,
            bytes = self.header.archive_size,
            "uploading"
        );
        let task = format!("send {} to the node", self.header.label);
        let error = |reason: &str| {
            Error::Machine(format!("Cannot {task}: {}", text::printable(reason.trim())))
        };

        let api = server.api::<Pod>();
        let header = serde_json::json!(self.header).to_string();
        let argv = ["knowngood", "node", "receive", &header];
        let params = AttachParams::default()
            .container(FETCH_CONTAINER)
            .stdin(true)
            .stdout(false)
            .max_stdin_buf_size(BUFFER_BYTES);
        let mut process = server
            .request(&task, || api.exec(pod, argv, &params))
            .await?;
        let (Some(mut stdin), Some(mut stderr), Some(status)) =
            (process.stdin(), process.stderr(), process.take_status())
        else {
            return Err(error("its streams are missing"));
        };

        let archive = tokio::fs::File::open(&self.archive)
            .await
            .map_err(Error::while_trying(&task))?;
        let write = async {
            // Only the exit status tells how it went: a node that has got the layer in the
            // meantime reads none of it.
            let mut archive = BufReader::with_capacity(BUFFER_BYTES, archive);
            let _ = tokio::io::copy_buf(&mut archive, &mut stdin).await;
            std::future::pending().await
        };
        let mut message = String::new();
        let (status, _) = tokio::select! {
            ended = futures::future::join(status, stderr.read_to_string(&mut message)) => ended,
            never = write => never,
        };
        match status.and_then(|status| status.status).as_deref() {
            Some("Success") => Ok(()),
            _ if message.is_empty() => Err(error("the connection broke")),
            _ => Err(error(&message)),
        }
    }
}

fn pack_folder(cache: &Cache, folder: &Path, label: &str) -> io::Result<Upload> {
    let entries: Vec<DirEntry> = WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_left_out(entry))
        .collect::<Result<_, _>>()?;
    let size: u64 = entries
        .iter()
        .filter_map(|entry| entry.metadata().ok())
        .map(|metadata| metadata.len())
        .sum();
    if size > MAX_FOLDER_BYTES {
        return Err(io::Error::other(format!(
            "it holds {:.2}, and a node is sent at most {:.2}. Move what the cells do not need out of it",
            ByteSize(size).display(),
            ByteSize(MAX_FOLDER_BYTES).display()
        )));
    }
    pack(cache, folder, &entries, label)
}

/// Whether an entry of the matrix's folder is git's own folder, a tagged cache or a run's results.
fn is_left_out(entry: &DirEntry) -> bool {
    let contains = |name: &str| entry.path().join(name).exists();
    entry.depth() > 0
        && entry.file_type().is_dir()
        && (entry.file_name() == ".git" || contains("CACHEDIR.TAG") || contains(JOURNAL))
}

fn pack_layer(cache: &Cache, layer: &Layer) -> io::Result<Upload> {
    let entries: Vec<DirEntry> = WalkDir::new(&layer.root)
        .into_iter()
        .collect::<Result<_, _>>()?;
    let mut upload = pack(cache, &layer.root, &entries, &layer.manifest.label)?;
    // The node must cache the layer under the same key as this machine does.
    upload.header.digest = layer.digest.clone();
    Ok(upload)
}

/// Writes `entries` to an archive without times or owners, so that the same files always have the
/// same digest.
fn pack(cache: &Cache, root: &Path, entries: &[DirEntry], label: &str) -> io::Result<Upload> {
    let scratch = cache.scratch()?;
    let archive = scratch.path().join("upload");
    let mut builder = Builder::new(zstd::Encoder::new(File::create(&archive)?, 1)?);
    for entry in entries {
        let name = entry.path().strip_prefix(root).map_err(io::Error::other)?;
        append(&mut builder, entry, name)
            .map_err(|error| io::Error::other(format!("{}: {error}", name.display())))?;
    }
    let archive_size = builder.into_inner()?.finish()?.metadata()?.len();
    let archive_sha256 = digest::of_file(&archive)?;
    Ok(Upload {
        header: UploadHeader {
            digest: archive_sha256.clone(),
            label: label.into(),
            archive_size,
            archive_sha256,
        },
        archive,
        _scratch: scratch,
    })
}

/// Adds a file or a symbolic link to an archive, and skips anything else.
fn append(builder: &mut Builder<impl io::Write>, entry: &DirEntry, name: &Path) -> io::Result<()> {
    let mut header = Header::new_gnu();
    if entry.file_type().is_symlink() {
        header.set_size(0);
        header.set_mode(0o755);
        header.set_entry_type(EntryType::Symlink);
        builder.append_link(&mut header, name, fs::read_link(entry.path())?)?;
    } else if entry.file_type().is_file() {
        let file = File::open(entry.path())?;
        let metadata = file.metadata()?;
        let is_executable = metadata.permissions().mode() & 0o111 != 0;
        header.set_size(metadata.len());
        header.set_mode(if is_executable { 0o755 } else { 0o644 });
        let mut content = file.take(metadata.len());
        builder.append_data(&mut header, name, &mut content)?;
        if content.limit() > 0 {
            return Err(io::Error::other("it changed while it was being read"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the digest of a project that consists of these empty files.
    fn project_digest(files: &[&str]) -> String {
        let scratch = tempfile::tempdir().unwrap();
        let cache = Cache::open(&scratch.path().join("cache")).unwrap();
        let project = scratch.path().join("project");
        for file in files {
            let path = project.join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        pack_folder(&cache, &project, "").unwrap().header.digest
    }

    #[test]
    fn project_digest_ignores_history_caches_and_results() {
        let plain = project_digest(&["tests/a.py"]);
        let journal = format!("out/{JOURNAL}");
        let used = ["tests/a.py", ".git/config", "target/CACHEDIR.TAG", &journal];
        assert_eq!(project_digest(&used), plain);
        assert_ne!(project_digest(&["tests/a.py", "tests/b.py"]), plain);
    }
}
