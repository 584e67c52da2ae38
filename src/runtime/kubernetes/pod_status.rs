//! Reduces a pod's Kubernetes status to what the run needs: how far the pod has come, and whether
//! its output can still be trusted. A pod's `fetch` container gathers the files of one environment
//! under test, and its `cell` container then runs the checks.

use k8s_openapi::api::core::v1::{self, ContainerState, ContainerStatus, Pod};

use super::protocol::{CELL_CONTAINER, FETCH_CONTAINER};

/// The reasons that a container gives when it cannot get its image, and waiting does not help.
const IMAGE_ERRORS: [&str; 2] = ["ErrImageNeverPull", "InvalidImageName"];
/// Those that it gives while the kubelet goes on trying to pull it.
const PULL_ERRORS: [&str; 2] = ["ErrImagePull", "ImagePullBackOff"];

/// The last known state of a Job's pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodStatus {
    /// The pod's name. It is empty until the Job has created a pod.
    pub name: String,
    pub node: Option<String>,
    pub phase: PodPhase,
    pub fetch: ContainerPhase,
    pub cell: ContainerPhase,
    /// The digest of the image that the node gave the cell.
    pub image: Option<String>,
    /// Why the last pull of an image failed, while the kubelet goes on trying.
    pub failed_pull: Option<PodLoss>,
}

/// How far a pod has come. These are finer than Kubernetes's own phases.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum PodPhase {
    #[default]
    NotCreated,
    /// It has no node, for this reason of the scheduler's.
    Unscheduled(String),
    /// The kubelet has yet to start the container whose turn it is.
    Starting,
    /// That container has started, and may have ended since.
    Started,
    /// Its output can no longer be trusted.
    Lost(PodLoss),
    /// The pod no longer exists.
    Gone,
}

/// Why a pod's output cannot be trusted. Each message continues "The pod ...".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PodLoss {
    #[error("was evicted: {0}")]
    Evicted(String),
    #[error("was deleted")]
    Deleted,
    #[error("was ended by its node ({reason}): {message}")]
    EndedByNode { reason: String, message: String },
    #[error("cannot get the image {image} ({reason}). {}", image_fix(.image))]
    NoImage { image: String, reason: String },
    /// The container that held the cell's files has ended in this way, and was restarted.
    #[error("lost its container `{FETCH_CONTAINER}` ({0})")]
    FetchRestarted(String),
}

/// How far one of a pod's containers has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ContainerPhase {
    #[default]
    Waiting,
    Running,
    /// It has ended, in the way that the text describes.
    Ended(String),
}

impl PodStatus {
    pub fn from_pod(pod: &Pod) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
        let fetch_status = find_container(&status, FETCH_CONTAINER);
        let cell_status = find_container(&status, CELL_CONTAINER);
        let fetch = fetch_status.map(container_phase).unwrap_or_default();
        let cell = cell_status.map(container_phase).unwrap_or_default();
        // The `fetch` container counts as started once its startup probe has passed.
        let is_cell_due =
            cell_status.is_some() && fetch_status.is_some_and(|fetch| fetch.started == Some(true));

        let phase = if let Some(loss) = find_loss(pod, &status) {
            PodPhase::Lost(loss)
        } else if node.is_none() {
            let reason = condition_message(&status, "PodScheduled", "False");
            PodPhase::Unscheduled(reason.unwrap_or("no scheduler has taken it up".into()))
        } else if fetch == ContainerPhase::Waiting
            || (is_cell_due && cell == ContainerPhase::Waiting)
        {
            PodPhase::Starting
        } else {
            PodPhase::Started
        };
        Self {
            name: pod.metadata.name.clone().unwrap_or_default(),
            node,
            phase,
            fetch,
            cell,
            image: cell_status
                .and_then(|cell| cell.image_id.find("sha256:").map(|at| &cell.image_id[at..]))
                .map(str::to_owned),
            failed_pull: containers(&status).find_map(|it| missing_image(it, &PULL_ERRORS)),
        }
    }

    /// Returns the phase of the container with this name.
    pub fn container(&self, name: &str) -> &ContainerPhase {
        if name == FETCH_CONTAINER {
            &self.fetch
        } else {
            &self.cell
        }
    }

    /// Whether the pod takes up room on a node that it is sure to free. A pod that never starts
    /// is removed only if the run is following it.
    pub fn will_free_room(&self, is_followed: bool) -> bool {
        match self.phase {
            PodPhase::Starting => is_followed,
            PodPhase::Started => {
                self.fetch == ContainerPhase::Running || self.cell == ContainerPhase::Running
            }
            _ => false,
        }
    }
}

fn containers(status: &v1::PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    let init_containers = status.init_container_statuses.iter();
    init_containers.chain(&status.container_statuses).flatten()
}

fn find_container<'a>(status: &'a v1::PodStatus, name: &str) -> Option<&'a ContainerStatus> {
    containers(status).find(|container| container.name == name)
}

/// Returns the message of the pod's condition `kind`, if that condition has this value.
fn condition_message(status: &v1::PodStatus, kind: &str, value: &str) -> Option<String> {
    let mut conditions = status.conditions.iter().flatten();
    let condition =
        conditions.find(|condition| condition.type_ == kind && condition.status == value)?;
    let message = condition.message.as_ref().or(condition.reason.as_ref());
    Some(message.cloned().unwrap_or_default())
}

fn find_loss(pod: &Pod, status: &v1::PodStatus) -> Option<PodLoss> {
    if let Some(message) = condition_message(status, "DisruptionTarget", "True") {
        return Some(PodLoss::Evicted(message));
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return Some(PodLoss::Deleted);
    }
    if status.phase.as_deref() == Some("Failed")
        && let Some(reason) = &status.reason
    {
        return Some(PodLoss::EndedByNode {
            reason: reason.clone(),
            message: status.message.clone().unwrap_or_default(),
        });
    }
    if let Some(loss) = containers(status).find_map(|it| missing_image(it, &IMAGE_ERRORS)) {
        return Some(loss);
    }

    let fetch = find_container(status, FETCH_CONTAINER)?;
    let earlier_exit = fetch.last_state.as_ref().and_then(describe_exit);
    let has_restarted = fetch.restart_count > 0 || earlier_exit.is_some();
    has_restarted.then(|| PodLoss::FetchRestarted(earlier_exit.unwrap_or_default()))
}

fn container_phase(container: &ContainerStatus) -> ContainerPhase {
    let state = container.state.clone().unwrap_or_default();
    match describe_exit(&state) {
        Some(exit) => ContainerPhase::Ended(exit),
        None if state.running.is_some() => ContainerPhase::Running,
        None => ContainerPhase::Waiting,
    }
}

/// Says how a container ended, if it has.
fn describe_exit(state: &ContainerState) -> Option<String> {
    let exit = state.terminated.as_ref()?;
    Some(match (exit.reason.as_deref(), &exit.message) {
        (Some("OOMKilled"), _) => "it ran out of memory; see `limits.memory`".into(),
        (_, Some(message)) => message.clone(),
        _ => format!("it exited with {}", exit.exit_code),
    })
}

fn missing_image(container: &ContainerStatus, reasons: &[&str]) -> Option<PodLoss> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let reason = waiting.reason.as_deref()?;
    if !reasons.contains(&reason) {
        return None;
    }
    let message = waiting.message.as_deref().unwrap_or(reason);
    Some(PodLoss::NoImage {
        image: container.image.clone(),
        reason: message.trim_end_matches('.').into(),
    })
}

fn image_fix(image: &str) -> &'static str {
    if image.contains("/knowngood") {
        "`knowngood image` writes it; import it on every node, or push it to the `registry`"
    } else {
        "Check its name"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn scheduled_pod(status: Value) -> PodStatus {
        let pod = json!({ "spec": { "nodeName": "a" }, "status": status });
        PodStatus::from_pod(&serde_json::from_value(pod).unwrap())
    }

    #[test]
    fn pod_ended_by_its_node_is_lost() {
        for reason in ["Evicted", "UnexpectedAdmissionError"] {
            let status = json!({ "phase": "Failed", "reason": reason, "message": "low on disk" });
            let loss = PodLoss::EndedByNode {
                reason: reason.into(),
                message: "low on disk".into(),
            };
            assert_eq!(scheduled_pod(status).phase, PodPhase::Lost(loss));
        }
    }

    #[test]
    fn failed_pull_does_not_lose_the_pod() {
        let waiting = |reason| {
            let state = json!({ "waiting": { "reason": reason } });
            let fetch = json!({ "name": FETCH_CONTAINER, "image": "a", "state": state });
            scheduled_pod(json!({ "initContainerStatuses": [fetch] }))
        };
        for reason in PULL_ERRORS {
            assert_eq!(waiting(reason).phase, PodPhase::Starting);
            assert!(waiting(reason).failed_pull.is_some());
        }
        assert!(matches!(
            waiting("InvalidImageName").phase,
            PodPhase::Lost(_)
        ));
    }

    #[test]
    fn pod_with_restarted_fetch_container_is_lost() {
        let fetch =
            json!({ "name": FETCH_CONTAINER, "restartCount": 1, "state": { "running": {} } });
        assert_eq!(
            scheduled_pod(json!({ "initContainerStatuses": [fetch] })).phase,
            PodPhase::Lost(PodLoss::FetchRestarted(String::new()))
        );
    }

    #[test]
    fn only_running_or_followed_pods_will_free_room() {
        let pod_with = |state: Value| {
            let fetch = json!({ "name": FETCH_CONTAINER, "state": state });
            scheduled_pod(json!({ "containerStatuses": [fetch] }))
        };
        assert!(pod_with(json!({ "running": {} })).will_free_room(false));
        assert!(!pod_with(json!({ "terminated": { "exitCode": 0 } })).will_free_room(true));
        assert!(pod_with(json!({})).will_free_room(true));
        assert!(!pod_with(json!({})).will_free_room(false));
    }
}
