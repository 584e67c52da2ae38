//! The program that runs in a pod's `fetch` container. It fetches the layers (unpacked packages) of
//! one environment under test into the node's cache, and links them into a folder that the `cell`
//! container mounts. For a survey, it only reports what the layers hold.
//!
//! "The run" is the `knowngood run` that created the pod. It reads this container's log, and
//! uploads the files that cannot be downloaded.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;

use super::network;
use super::protocol::{self, CellRequest, FetchMessage, PodRequest, UploadHeader};
use crate::environment::Environment;
use crate::model::{Error, Observer, Progress};
use crate::packages::{self, Cache, Fetcher, Layer, Lock, LockMode, blocking};
use crate::runtime::container_layout;
use crate::runtime::host_files::this_program;
use crate::util::{digest, files, os};

/// Layers that have not been used for this long are removed from the node's cache.
const UNUSED_LAYER_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
/// The age at which an unlocked pod's folder is removed. A run notices far sooner that the pod
/// has lost its `fetch` container.
const ABANDONED_FOLDER_AGE: Duration = Duration::from_secs(3600);
const UPLOAD_POLL: Duration = Duration::from_millis(50);

/// What the container has set up so far. It is cleared up however the work ends.
#[derive(Default)]
struct PodState {
    is_survey: bool,
    cache: Option<Arc<Cache>>,
    folder: Option<PodFolder>,
}

/// The folder of one pod's files. Hard links need the layers' file system, so it lies in the
/// cache, and cannot be a volume that Kubernetes removes with the pod.
struct PodFolder {
    path: PathBuf,
    /// A locked file, which shows other pods that the folder is in use.
    _lock: File,
}

/// Serves the pod's request. For a cell, it then waits until the kubelet ends it, and clears up.
pub async fn provide() {
    let mut stop_signals = futures::stream::select_all(os::interrupts());
    let mut state = PodState::default();
    let last_message = tokio::select! {
        outcome = serve(&mut state) => Some(outcome.unwrap_or_else(FetchMessage::Failed)),
        _ = stop_signals.next() => None,
    };
    if let Some(message) = last_message {
        send(&message);
        // The file is created after a failure too. The cell then fails to start, which ends the
        // Job and frees its GPU.
        if !state.is_survey && File::create(protocol::DONE_FILE).is_ok() {
            stop_signals.next().await;
        }
    }

    // What cannot be removed now, a later pod removes.
    if let Some(folder) = state.folder {
        let _ = fs::remove_dir_all(&folder.path);
    }
    if let Some(cache) = state.cache {
        let _ = cache.prune(UNUSED_LAYER_AGE);
    }
}

/// Does what the pod's request asks for, and returns the message that reports it.
async fn serve(state: &mut PodState) -> Result<FetchMessage, Error> {
    let request = read_request().map_err(Error::while_trying("read the pod's Secret"))?;
    state.is_survey = request.cell.is_none();
    let cache = open_cache().map_err(Error::while_trying("write to the volume `cache`"))?;
    state.cache = Some(Arc::clone(&cache));
    let fetcher = new_fetcher(&cache, request.offline)?;

    for digest in request.layers.user_digests() {
        wait_for_upload(&cache, digest, request.patience).await?;
    }
    let Some(cell) = request.cell else {
        let summary = request.layers.summarize(&fetcher).await?;
        return Ok(FetchMessage::Surveyed(Box::new(summary)));
    };

    let folder =
        PodFolder::create(&cache).map_err(Error::while_trying("write to the volume `cache`"))?;
    let folder = state.folder.insert(folder).path.clone();
    // Uploads come before downloads, so that the pod can go on if the run is killed.
    let project = wait_for_upload(&cache, &cell.project_digest, request.patience).await?;
    for (name, digest) in &cell.data_digests {
        let data = wait_for_upload(&cache, digest, request.patience).await?;
        let mounts = folder.join(protocol::DATA_FOLDER);
        files::create_folder(&mounts, 0o755)
            .and_then(|()| data.link_to(&mounts.join(name)))
            .map_err(Error::while_trying("link a data folder"))?;
    }
    let environment = request.layers.fetch(&fetcher).await?;
    if !cell.keeps_network {
        network::disconnect_pod().map_err(Error::while_trying("take the pod off the network"))?;
    }
    blocking(move || {
        write_cell_files(&cache, &cell, &environment, &project, &folder)
            .map_err(Error::while_trying("link the cell's files"))
    })
    .await?;
    Ok(FetchMessage::Ready)
}

fn read_request() -> io::Result<PodRequest> {
    let file = Path::new(protocol::SECRET_FOLDER).join(protocol::REQUEST_FILE);
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}

fn open_cache() -> io::Result<Arc<Cache>> {
    let root = Path::new(protocol::CACHE_FOLDER);
    if os::user_id() == 0 {
        // The node's users must not read the matrix's files. Some volumes refuse a change of mode.
        let _ = os::set_mode(root, 0o700);
    }
    files::create_folder(&root.join(protocol::JIT_FOLDER), 0o777)?;
    Cache::open(root).map(Arc::new)
}

/// Returns a fetcher that tells the run of each download as it starts.
fn new_fetcher(cache: &Arc<Cache>, offline: bool) -> Result<Fetcher, Error> {
    let observer: Observer = Arc::new(|progress| {
        if let Progress::Downloading {
            file, received: 0, ..
        } = progress
        {
            send(&FetchMessage::Downloading(file.into()));
        }
    });
    let lock = Lock::beside(None, LockMode::Extend)?;
    Ok(Fetcher::new(Arc::clone(cache), lock, offline, observer))
}

/// Writes a message to the container's log, where the run reads it.
fn send(message: &FetchMessage) {
    // If the log cannot be written, the run finds that the pod has failed.
    let _ = writeln!(io::stdout(), "{}", serde_json::json!(message));
}

/// Returns a layer from the cache. If it is not there, this asks the run for it, and waits for
/// [`receive`] to add it.
async fn wait_for_upload(cache: &Cache, digest: &str, patience: Duration) -> Result<Layer, Error> {
    if let Some(layer) = cache.get(digest) {
        return Ok(layer);
    }
    send(&FetchMessage::NeedsUpload(digest.into()));
    let asked_at = Instant::now();
    while asked_at.elapsed() <= patience {
        tokio::time::sleep(UPLOAD_POLL).await;
        if let Some(layer) = cache.get(digest) {
            return Ok(layer);
        }
    }
    Err(Error::Machine(
        "The matrix's files did not arrive in time; raise `patience`.".into(),
    ))
}

/// Fills the pod's folder with everything that the `cell` container mounts.
fn write_cell_files(
    cache: &Cache,
    cell: &CellRequest,
    environment: &Environment,
    project: &Layer,
    folder: &Path,
) -> io::Result<()> {
    environment.write(&folder.join(protocol::ROOT_FOLDER))?;
    project.link_to(&folder.join(protocol::PROJECT_FOLDER))?;

    let program = this_program().map_err(io::Error::other)?;
    let harness = cache.get_or_add(&cell.program_digest, "knowngood", |draft| {
        container_layout::write_probe_folder(&program, draft)
    })?;
    let harness_folder = folder.join(protocol::PROBE_FOLDER);
    harness.link_to(&harness_folder)?;

    // The specs (the lists of checks) come last, because the `cell` container runs once it finds
    // them.
    let specs_file = harness_folder.join(protocol::SPECS_FILE);
    fs::write(&specs_file, serde_json::to_vec(&cell.specs)?)?;
    os::set_mode(&specs_file, 0o444)
}

/// Adds the archive on standard input to the cache, unless another pod has added it already.
/// `header` is an [`UploadHeader`] in JSON.
pub fn receive(header: &str) -> io::Result<()> {
    let header: UploadHeader = serde_json::from_str(header)?;
    let cache = open_cache()?;
    cache.get_or_add(&header.digest, &header.label, |folder: &Path| {
        let scratch = cache.scratch()?;
        let archive = scratch.path().join("archive");
        let mut input = io::stdin().take(header.archive_size);
        io::copy(&mut input, &mut File::create(&archive)?)?;
        if digest::of_file(&archive)? != header.archive_sha256 {
            return Err(io::Error::other("it did not arrive whole"));
        }
        packages::unpack(&archive, folder)
    })?;
    Ok(())
}

impl PodFolder {
    /// Creates this pod's folder, and removes the folders of pods that were killed.
    fn create(cache: &Cache) -> io::Result<Self> {
        let pods_folder = cache.root().join(protocol::PODS_FOLDER);
        fs::create_dir_all(&pods_folder)?;
        for other in fs::read_dir(&pods_folder)?.flatten() {
            if is_abandoned(&other) {
                // If this fails, a later pod tries again.
                let _ = fs::remove_dir_all(other.path());
            }
        }

        let path = pods_folder.join(std::env::var(protocol::POD_UID).map_err(io::Error::other)?);
        fs::create_dir_all(&path)?;
        let lock = open_lock_file(&path)?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }
}

fn open_lock_file(pod_folder: &Path) -> io::Result<File> {
    let path = pod_folder.join("lock");
    File::options().create(true).append(true).open(path)
}

/// Whether a pod's folder is old, and no container holds its lock.
fn is_abandoned(folder: &fs::DirEntry) -> bool {
    let modified = folder.metadata().and_then(|metadata| metadata.modified());
    let age = modified.ok().and_then(|time| time.elapsed().ok());
    age > Some(ABANDONED_FOLDER_AGE)
        && open_lock_file(&folder.path()).is_ok_and(|lock| lock.try_lock().is_ok())
}
