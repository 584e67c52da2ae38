//! Builds the manifest of a Job: what its pod may see and do, and where it may run.
//!
//! The pod of a cell (one environment under test) has two containers. `fetch` gathers the cell's
//! layers (unpacked packages) in the node's cache, and `cell` runs the checks. The pod of a survey
//! has only `fetch`, and reports what the layers hold.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    NodeSelectorRequirement, NodeSelectorTerm, PodSpec, PreferredSchedulingTerm, Toleration,
};
use serde_json::{Value, json};

use super::fleet::{GPU_RESOURCE, Labels};
use super::protocol::{self, CELL_CONTAINER, FETCH_CONTAINER};
use super::settings::ClusterSettings;
use crate::environment::SYSTEM_STRAY_FOLDER;
use crate::model::Platform;
use crate::runtime::container_layout::{self as layout, NOBODY};
use crate::util::digest;

/// How long a killed run's Jobs stay, so that `--resume` can adopt them.
const JOB_LIFETIME_SECONDS: u64 = 24 * 3600;
/// How long the `fetch` container gets to remove the cell's files when its pod is deleted.
const GRACE_SECONDS: u64 = 30;
/// The memory that the scheduler reserves for a cell whose commands ask for none.
const DEFAULT_MEMORY_REQUEST: u64 = 1 << 30;

/// What one Job runs, and on which nodes.
#[derive(Default)]
pub struct JobPlan {
    /// The Job's name for people.
    pub title: String,
    /// Identifies the work. A resumed run that wants the same work has the same digest.
    pub digest: String,
    /// `None` for a survey.
    pub cell: Option<CellContainer>,
    /// The labels that the node must have.
    pub selector: Labels,
    /// A node that has the layers already.
    pub preferred_node: Option<String>,
    /// The node of the last try. A retry goes elsewhere if it can, in case the node was at fault.
    pub last_node: Option<String>,
    /// Nodes that have failed a canary, which is a check of the machine itself.
    pub excluded_nodes: Vec<String>,
}

/// The image and resources of a pod's `cell` container.
pub struct CellContainer {
    pub image: String,
    pub gpus: usize,
    /// Whether wrong libraries are mounted on purpose, to imitate a system-wide CUDA toolkit.
    pub has_system_stray: bool,
    /// Whether one of its commands has a data folder.
    pub has_data: bool,
    pub memory_limit: Option<u64>,
    /// The most memory that one of the cell's commands asked for.
    pub memory_need: Option<u64>,
    /// The longest that its checks may take together.
    pub seconds: u64,
}

/// What decides whether the scheduler can find a node for a pod.
#[derive(PartialEq, Eq, Hash)]
pub struct PodKind {
    /// The pod's [`JobPlan::pool_label`].
    pub pool: String,
    /// A cell's number of GPUs and its need of memory.
    resources: Option<(usize, Option<u64>)>,
}

impl JobPlan {
    /// Returns its digest as the value of a label.
    pub fn label(&self) -> String {
        shorten_for_label(&self.digest)
    }

    /// Returns a label value that is the same for all plans which select the same nodes.
    pub fn pool_label(&self) -> String {
        shorten_for_label(&digest::of_bytes(format!("{:?}", self.selector)))
    }

    pub fn pod_kind(&self) -> PodKind {
        PodKind {
            pool: self.pool_label(),
            resources: self.cell.as_ref().map(|cell| (cell.gpus, cell.memory_need)),
        }
    }
}

/// A label's value has at most 63 characters, and a digest has 64.
fn shorten_for_label(digest: &str) -> String {
    digest.chars().take(32).collect()
}

/// Returns the Job for `plan`. Its pod is the user's `pod` setting with this program's on top.
pub fn job(
    settings: &ClusterSettings,
    runner_image: &str,
    name: &str,
    labels: &Labels,
    plan: &JobPlan,
) -> serde_json::Result<Job> {
    let mut pod = settings.pod.clone();
    if settings.restricted {
        // A new persistent volume belongs to root, and no container of a restricted pod runs as
        // root.
        let context = pod.security_context.get_or_insert_default();
        context.fs_group.get_or_insert(NOBODY.into());
        context
            .fs_group_change_policy
            .get_or_insert_with(|| "OnRootMismatch".into());
    }
    if plan.cell.is_none() {
        // In a survey, `fetch` is the main container, so the user's settings for it move there.
        pod.containers = pod
            .init_containers
            .iter_mut()
            .flat_map(|all| all.extract_if(.., |container| container.name == FETCH_CONTAINER))
            .collect();
    }
    // What is merged last wins, so the user's settings cannot loosen the cell's confinement.
    let required = required_pod(settings, runner_image, name, plan);
    pod.merge_from(serde_json::from_value::<PodSpec>(required)?);
    pod.tolerations = Some(tolerations(settings));
    add_node_affinity(&mut pod, plan);

    let annotations = json!({ "knowngood/cell": plan.title });
    let cell_seconds = plan.cell.as_ref().map_or(0, |cell| cell.seconds);
    serde_json::from_value(json!({
        "metadata": { "name": name, "labels": labels, "annotations": annotations },
        "spec": {
            // The run decides what is retried.
            "backoffLimit": 0,
            "activeDeadlineSeconds": JOB_LIFETIME_SECONDS + cell_seconds,
            "ttlSecondsAfterFinished": JOB_LIFETIME_SECONDS,
            "template": {
                "metadata": { "labels": labels, "annotations": annotations },
                "spec": pod,
            },
        },
    }))
}

/// Returns the user's tolerations, and one for the usual taint of GPU nodes.
pub fn tolerations(settings: &ClusterSettings) -> Vec<Toleration> {
    let mut tolerations = settings.pod.tolerations.clone().unwrap_or_default();
    tolerations.push(Toleration {
        key: Some(GPU_RESOURCE.into()),
        operator: Some("Exists".into()),
        effect: Some("NoSchedule".into()),
        ..Toleration::default()
    });
    tolerations
}

/// Returns the labels of the nodes that the user allows, and that this program can run on.
pub fn base_selector(settings: &ClusterSettings) -> Labels {
    let mut selector = settings.pod.node_selector.clone().unwrap_or_default();
    let architecture = Platform::HOST.arch.docker_name();
    selector.insert("kubernetes.io/os".into(), "linux".into());
    selector.insert("kubernetes.io/arch".into(), architecture.into());
    selector
}

/// Returns the parts of the pod that the user's settings cannot change.
fn required_pod(
    settings: &ClusterSettings,
    runner_image: &str,
    secret_name: &str,
    plan: &JobPlan,
) -> Value {
    let mut volumes = vec![
        json!({ "name": "ticket", "secret": { "secretName": secret_name } }),
        empty_volume("fetch-tmp"),
    ];
    if !settings.has_cache_volume() {
        volumes.push(json!({
            "name": "cache",
            "hostPath": { "path": protocol::CACHE_FOLDER, "type": "DirectoryOrCreate" },
        }));
    }
    let mut selector = base_selector(settings);
    selector.extend(plan.selector.clone());
    let mut pod = json!({
        "restartPolicy": "Never",
        "hostname": layout::HOST_NAME,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "nodeSelector": selector,
    });

    let mut fetch = fetch_container(settings, runner_image, plan);
    if let Some(cell) = &plan.cell {
        // This makes `fetch` a sidecar: `cell` starts once the startup probe of `fetch` passes, and
        // `fetch` ends after `cell`.
        fetch["restartPolicy"] = json!("Always");
        fetch["startupProbe"] = json!({
            "exec": { "command": ["test", "-e", protocol::DONE_FILE] },
            "periodSeconds": 1,
            "timeoutSeconds": 30,
            "failureThreshold": JOB_LIFETIME_SECONDS,
        });
        volumes.extend(layout::TEMPORARY_FOLDERS.map(|folder| empty_volume(&volume_name(folder))));
        volumes.push(json!({ "name": "shm", "emptyDir": { "medium": "Memory" } }));
        pod["initContainers"] = json!([fetch]);
        pod["containers"] = json!([cell_container(settings, cell)]);
    } else {
        pod["containers"] = json!([fetch]);
    }
    pod["volumes"] = json!(volumes);
    pod
}

fn empty_volume(name: &str) -> Value {
    json!({ "name": name, "emptyDir": {} })
}

/// Returns the name of the volume that is mounted at `folder`.
fn volume_name(folder: &str) -> String {
    folder.trim_start_matches('/').replace('/', "-")
}

fn security_context(user: u32, capabilities: &[&str]) -> Value {
    json!({
        "runAsUser": user,
        "runAsGroup": user,
        "runAsNonRoot": user != 0,
        "privileged": false,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": { "drop": ["ALL"], "add": capabilities },
        "seccompProfile": { "type": "RuntimeDefault" },
    })
}

/// Returns a variable whose value is a field of the pod.
fn field_variable(name: &str, field: &str) -> Value {
    json!({ "name": name, "valueFrom": { "fieldRef": { "fieldPath": field } } })
}

/// Returns the variable without which NVIDIA's runtime may show a container all of a node's GPUs.
fn no_gpu_variable() -> Value {
    json!({ "name": "NVIDIA_VISIBLE_DEVICES", "value": "void" })
}

fn fetch_container(settings: &ClusterSettings, runner_image: &str, plan: &JobPlan) -> Value {
    // Only root can write to a folder of the host, or use the capability that takes a cell's pod
    // off the network.
    let security = if settings.restricted {
        security_context(NOBODY, &[])
    } else if plan.cell.is_some() {
        security_context(0, &["NET_ADMIN"])
    } else {
        security_context(0, &[])
    };
    json!({
        "name": FETCH_CONTAINER,
        "image": runner_image,
        "imagePullPolicy": settings.pull_policy(runner_image),
        "command": ["knowngood", "node", "provide"],
        "env": [
            field_variable(protocol::POD_UID, "metadata.uid"),
            field_variable(protocol::POD_IP, "status.podIP"),
            field_variable(protocol::HOST_IP, "status.hostIP"),
            no_gpu_variable(),
        ],
        "securityContext": security,
        "volumeMounts": [
            { "name": "cache", "mountPath": protocol::CACHE_FOLDER },
            { "name": "ticket", "mountPath": protocol::SECRET_FOLDER, "readOnly": true },
            { "name": "fetch-tmp", "mountPath": "/tmp" },
        ],
    })
}

fn cell_container(settings: &ClusterSettings, cell: &CellContainer) -> Value {
    let mut env: Vec<Value> = layout::NVIDIA_VARIABLES
        .map(|(name, value)| json!({ "name": name, "value": value }))
        .into();
    env.push(field_variable(protocol::POD_UID, "metadata.uid"));
    if cell.gpus == 0 {
        env.push(no_gpu_variable());
    }
    let mut security = security_context(NOBODY, &[]);
    // NVIDIA's hooks write to the root, and crun before 1.26 would have made it read-only by then.
    security["readOnlyRootFilesystem"] = json!(cell.gpus == 0);
    json!({
        "name": CELL_CONTAINER,
        "image": cell.image,
        "imagePullPolicy": settings.pull_policy(&cell.image),
        "command": layout::probe_argv(),
        "args": ["probe", "unattended", format!("{}/{}", layout::PROBE_FOLDER, protocol::SPECS_FILE)],
        "workingDir": layout::PROJECT_FOLDER,
        "env": env,
        "resources": cell_resources(cell),
        "securityContext": security,
        "volumeMounts": cell_mounts(cell),
    })
}

fn cell_mounts(cell: &CellContainer) -> Vec<Value> {
    let mut mounts = vec![
        pod_folder_mount(protocol::ROOT_FOLDER, layout::ROOT),
        pod_folder_mount(protocol::PROJECT_FOLDER, layout::PROJECT_FOLDER),
        pod_folder_mount(protocol::PROBE_FOLDER, layout::PROBE_FOLDER),
    ];
    if cell.has_data {
        mounts.push(pod_folder_mount(protocol::DATA_FOLDER, layout::DATA));
    }
    if cell.has_system_stray {
        let stray = format!("{}/{SYSTEM_STRAY_FOLDER}", protocol::ROOT_FOLDER);
        mounts.push(pod_folder_mount(&stray, layout::SYSTEM_CUDA));
    }
    for folder in layout::TEMPORARY_FOLDERS {
        mounts.push(json!({ "name": volume_name(folder), "mountPath": folder }));
    }
    mounts.extend([
        json!({ "name": "cache", "subPath": protocol::JIT_FOLDER, "mountPath": layout::JIT_CACHE }),
        json!({ "name": "shm", "mountPath": "/dev/shm" }),
    ]);
    mounts
}

/// Returns a read-only mount of one part of the pod's folder in the node's cache.
fn pod_folder_mount(part: &str, target: &str) -> Value {
    let source = format!("{}/$({})/{part}", protocol::PODS_FOLDER, protocol::POD_UID);
    json!({ "name": "cache", "subPathExpr": source, "mountPath": target, "readOnly": true })
}

fn cell_resources(cell: &CellContainer) -> Value {
    let default_request = DEFAULT_MEMORY_REQUEST.min(cell.memory_limit.unwrap_or(u64::MAX));
    let memory_request = cell.memory_need.unwrap_or(default_request);
    let memory_limit = cell
        .memory_limit
        .map_or(0, |limit| limit.max(memory_request));

    let mut limits = json!({});
    if memory_limit > 0 {
        limits["memory"] = json!(memory_limit.to_string());
    }
    if cell.gpus > 0 {
        limits[GPU_RESOURCE] = json!(cell.gpus.to_string());
    }
    json!({ "limits": limits, "requests": { "memory": memory_request.to_string() } })
}

/// Adds the plan's preferred and excluded nodes to the user's own affinity.
fn add_node_affinity(pod: &mut PodSpec, plan: &JobPlan) {
    let affinity = pod.affinity.get_or_insert_default();
    let affinity = affinity.node_affinity.get_or_insert_default();

    let preference = match (&plan.last_node, &plan.preferred_node) {
        (Some(last_node), _) => Some(node_name_rule("NotIn", last_node)),
        (None, Some(preferred_node)) => Some(node_name_rule("In", preferred_node)),
        (None, None) => None,
    };
    if let Some(rule) = preference {
        let preferred = &mut affinity.preferred_during_scheduling_ignored_during_execution;
        preferred
            .get_or_insert_default()
            .push(PreferredSchedulingTerm {
                weight: 100,
                preference: NodeSelectorTerm {
                    match_fields: Some(vec![rule]),
                    match_expressions: None,
                },
            });
    }

    for node in &plan.excluded_nodes {
        let required = &mut affinity.required_during_scheduling_ignored_during_execution;
        let terms = &mut required.get_or_insert_default().node_selector_terms;
        if terms.is_empty() {
            terms.push(NodeSelectorTerm::default());
        }
        // A node needs to match only one term, so every term must exclude it.
        for term in terms {
            let rules = term.match_fields.get_or_insert_default();
            rules.push(node_name_rule("NotIn", node));
        }
    }
}

fn node_name_rule(operator: &str, node: &str) -> NodeSelectorRequirement {
    NodeSelectorRequirement {
        key: "metadata.name".into(),
        operator: operator.into(),
        values: Some(vec![node.into()]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: &str = "pod:
      automountServiceAccountToken: true
      tolerations: [{ key: team }]
      initContainers: [{ name: fetch, envFrom: [{ secretRef: { name: mirrors } }] }]
      containers:
        - name: cell
          resources: { requests: { cpu: '2' } }
          securityContext: { runAsUser: 0, capabilities: { add: [SYS_ADMIN] } }";

    fn pod_for(cell: Option<CellContainer>) -> Value {
        let settings = ClusterSettings::parse(SETTINGS.as_bytes()).unwrap();
        let plan = JobPlan {
            cell,
            ..JobPlan::default()
        };
        let job = job(&settings, "runner", "name", &Labels::new(), &plan).unwrap();
        json!(job.spec.unwrap().template.spec)
    }

    #[test]
    fn user_pod_settings_are_merged_without_loosening_the_cell() {
        let pod = pod_for(Some(CellContainer {
            image: "image".into(),
            gpus: 2,
            has_system_stray: false,
            has_data: false,
            memory_limit: None,
            memory_need: None,
            seconds: 1,
        }));
        let cell = &pod["containers"][0];
        let mut security = security_context(NOBODY, &[]);
        security["readOnlyRootFilesystem"] = json!(false);
        assert_eq!(cell["securityContext"], security);
        let resources = json!({
            "limits": { GPU_RESOURCE: "2" },
            "requests": { "cpu": "2", "memory": "1073741824" },
        });
        assert_eq!(cell["resources"], resources);
        assert_eq!(pod["automountServiceAccountToken"], false);
        assert_eq!(pod["tolerations"].as_array().unwrap().len(), 2);
        assert!(cell["envFrom"].is_null());
        assert!(pod["initContainers"][0]["envFrom"].is_array());
    }

    #[test]
    fn survey_has_only_the_fetch_container_with_user_settings() {
        let pod = pod_for(None);
        assert_eq!(pod["containers"].as_array().unwrap().len(), 1);
        assert_eq!(
            pod["containers"][0]["envFrom"],
            json!([{ "secretRef": { "name": "mirrors" } }])
        );
    }
}
