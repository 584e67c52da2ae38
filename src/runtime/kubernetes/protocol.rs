//! What a run and the `fetch` containers of its pods tell each other. Such a container gathers the
//! layers (unpacked packages) of one cell, which is an environment under test.
//!
//! The run sends a [`PodRequest`] in a Secret, and reads [`FetchMessage`]s from the container's
//! log. Both sides are the same build of this program, so the format needs no version.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::remote_fetch::{EnvironmentSummary, RemoteFetchRequest};
use crate::model::Error;
use crate::probe::ProbeSpec;

/// The name of the container that puts the cell's files together.
pub const FETCH_CONTAINER: &str = "fetch";
/// The name of the container that runs the probe: the copy of this program that starts the checks.
pub const CELL_CONTAINER: &str = "cell";

/// Where the `fetch` container has its Secret.
pub const SECRET_FOLDER: &str = "/etc/knowngood";
/// The Secret's only key, which holds the [`PodRequest`].
pub const REQUEST_FILE: &str = "ticket.json";
/// Where the `fetch` container has the node's cache.
pub const CACHE_FOLDER: &str = "/var/cache/knowngood";
/// The kubelet starts the `cell` container once the `fetch` container has created this file.
pub const DONE_FILE: &str = "/tmp/done";

/// The folder of the cache that holds a folder for each pod.
pub const PODS_FOLDER: &str = "pods";
/// The folder of the cache that holds compiled PTX.
pub const JIT_FOLDER: &str = "jit";
/// The part of a pod's folder that holds the cell's tree of layers.
pub const ROOT_FOLDER: &str = "cell";
/// The part of a pod's folder that holds a copy of the matrix's folder.
pub const PROJECT_FOLDER: &str = "project";
/// The part of a pod's folder that holds the data folders of the cell's commands.
pub const DATA_FOLDER: &str = "data";
/// The part of a pod's folder that holds the probe.
pub const PROBE_FOLDER: &str = "harness";
/// The file in [`PROBE_FOLDER`] that holds the specs (lists of checks) to run.
pub const SPECS_FILE: &str = "specs.json";

// Variables that Kubernetes sets from the pod's own fields.
pub const POD_UID: &str = "POD_UID";
pub const POD_IP: &str = "POD_IP";
pub const HOST_IP: &str = "HOST_IP";

/// What a pod's `fetch` container is to do.
#[derive(Serialize, Deserialize)]
pub struct PodRequest {
    pub layers: Arc<RemoteFetchRequest>,
    /// `None` for a survey, which only reports a summary of the layers.
    pub cell: Option<CellRequest>,
    pub offline: bool,
    /// How long to wait for an upload.
    pub patience: Duration,
}

/// What a cell needs besides its layers.
#[derive(Serialize, Deserialize)]
pub struct CellRequest {
    /// The digest of the matrix's folder.
    pub project_digest: String,
    /// The digest of each data folder, by the name under which it is mounted.
    pub data_digests: BTreeMap<String, String>,
    /// The digest of this program's file.
    pub program_digest: String,
    /// The specs that the probe runs in turn.
    pub specs: Vec<ProbeSpec>,
    /// Whether the pod stays on the network after its layers have been fetched.
    pub keeps_network: bool,
}

/// One line of the `fetch` container's log.
#[derive(Serialize, Deserialize)]
pub enum FetchMessage {
    /// It waits for the run to upload the layer with this digest.
    NeedsUpload(String),
    /// It has started to download this file.
    Downloading(String),
    /// The survey is done.
    Surveyed(Box<EnvironmentSummary>),
    /// The cell's files are in place.
    Ready,
    Failed(Error),
}

/// Describes an uploaded layer to the node that receives it.
#[derive(Clone, Serialize, Deserialize)]
pub struct UploadHeader {
    /// The layer's key in the cache.
    pub digest: String,
    /// The layer's name for people.
    pub label: String,
    pub archive_size: u64,
    pub archive_sha256: String,
}
