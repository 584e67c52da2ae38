//! Follows one Job's pod from its creation to its last report. The pod's `fetch` container gathers
//! the layers (unpacked packages) of one environment under test, and may ask for uploads. Its
//! `cell` container then runs the checks. A survey has only `fetch`, and reports what the layers
//! hold.
//!
//! Everything is read from the pod's logs, and from their start each time. So a lost connection, or
//! a run that was killed and resumed, misses nothing.

use std::collections::HashSet;
use std::fmt::Display;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ListParams, LogParams};
use tokio::sync::watch::Receiver;

use super::api::ApiServer;
use super::jobs::RunJobs;
use super::manifest::{JobPlan, PodKind};
use super::pod_status::{ContainerPhase, PodLoss, PodPhase, PodStatus};
use super::protocol::{CELL_CONTAINER, FETCH_CONTAINER, FetchMessage};
use super::remote_fetch::EnvironmentSummary;
use super::uploads::Uploads;
use crate::model::{CheckReport, Error};
use crate::packages::Layer;
use crate::probe::ProbeSpec;
use crate::runtime::evidence::{self, OnCheck, ProbeError, ProbeOutput};
use crate::util::text;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a pod may wait for a node, when the last pod of its kind has just waited in vain.
const SHORT_PATIENCE: Duration = Duration::from_secs(5);
/// The least time that a pod which has a node gets to start.
const LEAST_START_TIME: Duration = Duration::from_secs(60);
/// How long pulls of an image may keep failing. With its pauses of 10, 20 and 40 s, the kubelet
/// tries four times.
const PULL_PATIENCE: Duration = Duration::from_secs(90);
/// How often to ask why a Job has no pod.
const EVENT_INTERVAL: Duration = Duration::from_secs(10);
/// The time limit of the `fetch` container. Downloads have their own, so this only catches a hang.
const FETCH_TIMEOUT: Duration = Duration::from_secs(4 * 3600);
/// How long the log must stay silent after a request for an upload before it is served. The log is
/// read from its start, so a request with lines after it is an old one.
const UPLOAD_DELAY: Duration = Duration::from_millis(100);
/// How often the log of a container that has ended is read before it counts as incomplete.
const READS_AFTER_EXIT: usize = 3;
/// How many failed uploads to one pod are retried.
const UPLOAD_RETRIES: usize = 3;

/// A handle on one Job's pod.
#[derive(Clone)]
pub struct PodFollower {
    server: ApiServer,
    jobs: Arc<RunJobs>,
    job_name: String,
    /// How long the pod may wait for a node or an image.
    patience: Duration,
    status: Receiver<PodStatus>,
}

/// One reading of a container's log.
struct ContainerLog {
    /// Its complete lines from the start. They end when the container or the connection does.
    lines: BoxStream<'static, String>,
    /// How the container ended, if it had ended before this reading began.
    exit: Option<String>,
}

/// How one reading of the `fetch` container's log ended.
enum FetchProgress {
    /// The container has done its work. A survey has a summary.
    Done(Option<Box<EnvironmentSummary>>),
    /// The log broke off. The text is its last line that was no message, such as a panic.
    Unfinished(String),
}

/// The uploads to one pod, over all readings of its log.
struct PodUploads<'a> {
    source: &'a Uploads,
    user_layers: &'a [Arc<Layer>],
    /// The digests of the layers that have been sent.
    sent: HashSet<String>,
    failures: usize,
}

impl PodFollower {
    pub fn new(
        server: &ApiServer,
        jobs: &Arc<RunJobs>,
        job_name: &str,
        patience: Duration,
    ) -> Self {
        Self {
            server: server.clone(),
            jobs: Arc::clone(jobs),
            job_name: job_name.into(),
            patience,
            status: jobs.watch.subscribe(job_name),
        }
    }

    pub fn status(&self) -> PodStatus {
        self.status.borrow().clone()
    }

    /// Returns the pod's node, once it has one.
    pub fn node(&self) -> Option<String> {
        self.status().node
    }

    /// Returns an error whose message is "The pod on NODE" followed by `predicate`.
    fn error(&self, predicate: impl Display) -> Error {
        let place = match self.node() {
            Some(node) => format!(" on {node}"),
            None => String::new(),
        };
        let predicate = text::without_secrets(&text::printable(&predicate.to_string()));
        let predicate = predicate.trim_end_matches([' ', '.', ':']);
        Error::Machine(format!("The pod{place} {predicate}."))
    }

    /// Runs `step` with a time limit that starts when the pod has a node. The wait for a node has
    /// its own limit, in [`Self::wait_for_failure`].
    pub async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut status = self.status.clone();
        let _ = status.wait_for(|pod| pod.node.is_some()).await.map(drop);
        tokio::time::timeout(limit, step)
            .await
            .unwrap_or_else(|_| Err(self.error("stopped answering")))
    }

    /// Fails if the pod or the cluster is lost, so that the pod's output cannot be trusted.
    pub fn check_not_lost(&self) -> Result<(), Error> {
        match self.status().phase {
            PodPhase::Lost(loss) => Err(self.error(loss)),
            PodPhase::Gone => Err(self.error(PodLoss::Deleted)),
            _ => self.server.check_not_lost(),
        }
    }

    /// Returns only if the pod is lost, or waits too long to be created, scheduled or started.
    pub async fn wait_for_failure(&self, plan: &JobPlan) -> Error {
        let kind = plan.pod_kind();
        let mut changes = self.status.clone();
        let mut last_phase = discriminant(&PodPhase::NotCreated);
        let mut waiting_since = Instant::now();
        let mut events_read_at = Instant::now();
        let mut first_failed_pull = None;
        loop {
            if let Err(error) = self.check_not_lost() {
                return error;
            }
            let PodStatus {
                phase,
                name,
                failed_pull,
                ..
            } = self.status();
            if let Some(loss) = failed_pull
                && first_failed_pull.get_or_insert_with(Instant::now).elapsed()
                    > PULL_PATIENCE.min(self.patience)
            {
                return self.error(loss);
            }
            if discriminant(&phase) != last_phase || self.is_wait_excused(&phase, &kind) {
                last_phase = discriminant(&phase);
                waiting_since = Instant::now();
            }
            let waited = waiting_since.elapsed();
            let is_overdue = waited > self.scheduling_patience(&kind);

            match phase {
                PodPhase::NotCreated if events_read_at.elapsed() > EVENT_INTERVAL => {
                    events_read_at = Instant::now();
                    let warning = self.last_warning(&self.job_name).await;
                    if let Some(error) = warning.as_deref().and_then(|text| self.refusal(text)) {
                        return error;
                    }
                    if is_overdue {
                        let reason = warning.as_deref().unwrap_or("its Job made none.");
                        return self.give_up_scheduling(kind, reason);
                    }
                }
                PodPhase::Unscheduled(reason) if is_overdue => {
                    return self.give_up_scheduling(kind, &reason);
                }
                PodPhase::Starting if waited > self.patience.max(LEAST_START_TIME) => {
                    let warning = self.last_warning(&name).await.unwrap_or_default();
                    return self.error(format!("did not start: {warning}"));
                }
                PodPhase::Starting | PodPhase::Started => {
                    self.jobs.unschedulable.lock().remove(&kind);
                }
                _ => {}
            }
            let _ = tokio::time::timeout(POLL_INTERVAL, changes.changed()).await;
        }
    }

    /// Whether the pod only waits for the run's other pods to finish, or for the API server to
    /// come back. That time does not count against its patience.
    fn is_wait_excused(&self, phase: &PodPhase, kind: &PodKind) -> bool {
        let is_queued = match phase {
            // A quota covers the namespace, so the pods of any pool may be using it up.
            PodPhase::NotCreated => self.jobs.watch.will_free_room(None),
            PodPhase::Unscheduled(_) => self.jobs.watch.will_free_room(Some(&kind.pool)),
            _ => false,
        };
        is_queued || self.server.is_down()
    }

    fn scheduling_patience(&self, kind: &PodKind) -> Duration {
        if self.jobs.unschedulable.lock().contains(kind) {
            self.patience.min(SHORT_PATIENCE)
        } else {
            self.patience
        }
    }

    /// Records that pods of this kind find no node, and returns the cell's error.
    fn give_up_scheduling(&self, kind: PodKind, reason: &str) -> Error {
        self.jobs.unschedulable.lock().insert(kind);
        let reason = text::printable(reason);
        Error::Untested(format!("The cluster could not place its pod: {reason}"))
    }

    /// Returns the error for a Job's warning that it could not create its pod, unless waiting may
    /// help. Kubernetes gives the cause only in the warning's text.
    fn refusal(&self, warning: &str) -> Option<Error> {
        if warning.contains("PodSecurity") {
            let fix = "Allow `privileged` pods in the namespace, or set `restricted: true` in the cluster's settings";
            Some(self.error(format!("was refused: {warning}. {fix}")))
        } else if warning.contains("exceeded quota") {
            None
        } else {
            Some(self.error(format!("was refused: {warning}")))
        }
    }

    /// Returns the message of the newest warning event about a Job or a pod.
    async fn last_warning(&self, object: &str) -> Option<String> {
        let api = self.server.api::<Event>();
        let params =
            ListParams::default().fields(&format!("involvedObject.name={object},type=Warning"));
        let warnings = self.server.request("list events", || api.list(&params));
        let warnings = warnings.await.ok()?.into_iter();
        warnings
            .max_by_key(|event| event.last_timestamp.clone())?
            .message
    }

    /// Waits for a container to start, and opens its log.
    async fn open_log(&self, container: &str) -> Result<ContainerLog, Error> {
        let mut changes = self.status.clone();
        let pod = changes
            .wait_for(|pod| *pod.container(container) != ContainerPhase::Waiting)
            .await
            .map(|pod| pod.clone())
            .map_err(|_| self.error("is no longer watched"))?;
        let exit = match pod.container(container) {
            ContainerPhase::Ended(exit) => Some(exit.clone()),
            ContainerPhase::Waiting | ContainerPhase::Running => None,
        };

        let api = self.server.api::<Pod>();
        let params = LogParams {
            container: Some(container.into()),
            follow: true,
            ..LogParams::default()
        };
        let reader = self
            .server
            .request("read a pod's log", || api.log_stream(&pod.name, &params))
            .await?;
        let lines = futures::stream::unfold(Box::pin(reader), |mut reader| async move {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line).await.ok()?;
            // A line that breaks off is dropped, and comes again with the next reading.
            if !line.ends_with(b"\n") {
                return None;
            }
            Some((String::from_utf8_lossy(&line).into_owned(), reader))
        });
        Ok(ContainerLog {
            lines: lines.fuse().boxed(),
            exit,
        })
    }

    /// Uploads what the `fetch` container asks for, until it has done its work. For a survey, it
    /// returns the summary.
    pub async fn serve_fetch(
        &self,
        source: &Uploads,
        user_layers: &[Arc<Layer>],
        on_check: OnCheck<'_>,
    ) -> Result<Option<Box<EnvironmentSummary>>, Error> {
        let mut uploads = PodUploads {
            source,
            user_layers,
            sent: HashSet::new(),
            failures: 0,
        };
        let serve = async {
            let mut reads_after_exit = 0;
            loop {
                let log = self.open_log(FETCH_CONTAINER).await?;
                let last_line = match self
                    .read_fetch_log(log.lines, &mut uploads, on_check)
                    .await?
                {
                    FetchProgress::Done(summary) => return Ok(summary),
                    FetchProgress::Unfinished(line) => line,
                };
                if let Some(exit) = log.exit {
                    reads_after_exit += 1;
                    if reads_after_exit == READS_AFTER_EXIT {
                        let last_line = text::tail(&last_line, 500);
                        return Err(self.error(format!(
                            "could not get the cell's files: {exit}. {last_line}"
                        )));
                    }
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        self.within(FETCH_TIMEOUT, serve).await
    }

    /// Reads the `fetch` container's log once, and acts on its messages.
    async fn read_fetch_log(
        &self,
        mut lines: BoxStream<'static, String>,
        uploads: &mut PodUploads<'_>,
        on_check: OnCheck<'_>,
    ) -> Result<FetchProgress, Error> {
        let mut requested: Option<String> = None;
        let mut last_other_line = String::new();
        loop {
            let Ok(line) = tokio::time::timeout(UPLOAD_DELAY, lines.next()).await else {
                if let Some(digest) = &requested {
                    self.upload_once(uploads, digest, on_check).await?;
                }
                continue;
            };
            let Some(line) = line else {
                return Ok(FetchProgress::Unfinished(last_other_line));
            };
            // A request that is followed by another line has been served already.
            requested = None;
            match serde_json::from_str(&line) {
                Ok(FetchMessage::NeedsUpload(digest)) => requested = Some(digest),
                Ok(FetchMessage::Downloading(file)) => on_check(&format!("fetching {file}")),
                Ok(FetchMessage::Surveyed(summary)) => {
                    return Ok(FetchProgress::Done(Some(summary)));
                }
                Ok(FetchMessage::Ready) => return Ok(FetchProgress::Done(None)),
                Ok(FetchMessage::Failed(Error::Machine(reason))) => {
                    return Err(self.error(format!("could not get the cell's files. {reason}")));
                }
                Ok(FetchMessage::Failed(error)) => return Err(error),
                Err(_) => last_other_line = line,
            }
        }
    }

    /// Uploads a layer unless it has been sent. A failure is an error only once the retries are
    /// used up; until then the caller comes back, if the pod still wants the layer.
    async fn upload_once(
        &self,
        uploads: &mut PodUploads<'_>,
        digest: &str,
        on_check: OnCheck<'_>,
    ) -> Result<(), Error> {
        if uploads.sent.contains(digest) {
            return Ok(());
        }
        on_check("sending files");
        match self.upload(uploads, digest).await {
            Ok(()) => {
                uploads.sent.insert(digest.to_owned());
            }
            Err(error) if uploads.failures < UPLOAD_RETRIES => {
                tracing::debug!(job = self.job_name, %error, "an upload failed");
                uploads.failures += 1;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn upload(&self, uploads: &PodUploads<'_>, digest: &str) -> Result<(), Error> {
        let mut layers = uploads.user_layers.iter();
        let upload = match layers.find(|layer| layer.digest == digest) {
            Some(layer) => Some(uploads.source.layer(layer).await?),
            None => uploads.source.packed_folder(digest),
        };
        let upload = upload.ok_or_else(|| self.error("waits for files that have changed since"))?;
        upload.send(&self.server, &self.status().name).await
    }

    /// Reads the `cell` container's log to its end.
    pub async fn read_cell(
        &self,
        specs: &[ProbeSpec],
        on_check: OnCheck<'_>,
    ) -> Result<CellLog, Error> {
        let mut reads_after_exit = 0;
        loop {
            let log = self.open_log(CELL_CONTAINER).await?;
            let mut reports = Vec::new();
            let reason = match read_cell_log(log.lines, specs, &mut reports, on_check).await {
                Ok(()) => {
                    return Ok(CellLog {
                        reports,
                        cut_short: None,
                    });
                }
                Err(CellLogError::Unfinished(reason)) => reason,
                Err(CellLogError::PartMissing) => {
                    return Err(self.error(
                        "has lost a part of its log; raise the kubelet's containerLogMaxSize",
                    ));
                }
            };
            if let Some(exit) = log.exit {
                reads_after_exit += 1;
                if reads_after_exit == READS_AFTER_EXIT {
                    let cut_short = Some(self.error(format!("did not finish ({exit}): {reason}")));
                    return Ok(CellLog { reports, cut_short });
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// What the `cell` container reported.
pub struct CellLog {
    /// The reports of each spec (list of checks) that it began.
    pub reports: Vec<Vec<CheckReport>>,
    /// Why it ended early, as when the kernel kills all of its processes for want of memory.
    pub cut_short: Option<Error>,
}

/// Why one reading of the `cell` container's log gave no complete set of reports.
enum CellLogError {
    /// The log broke off, because the process that runs the checks ended or the connection did.
    Unfinished(ProbeError),
    /// The reports are not those of the specs, as happens when the kubelet rotates the log.
    PartMissing,
}

async fn read_cell_log(
    lines: BoxStream<'static, String>,
    specs: &[ProbeSpec],
    all_reports: &mut Vec<Vec<CheckReport>>,
    on_check: OnCheck<'_>,
) -> Result<(), CellLogError> {
    // A log mixes standard output with standard error. Only events are JSON objects.
    let mut output = lines.map(|line| {
        if line.starts_with('{') {
            Ok(ProbeOutput::Events(line.into()))
        } else {
            Ok(ProbeOutput::Stderr(line.into()))
        }
    });
    for spec in specs {
        let mut reports = Vec::new();
        match evidence::read_reports(&mut output, &mut reports, on_check).await {
            Ok(()) if spec.is_answered_by(&reports) => all_reports.push(reports),
            Err(reason) if spec.begins_with(&reports) => {
                all_reports.push(reports);
                return Err(CellLogError::Unfinished(reason));
            }
            _ => return Err(CellLogError::PartMissing),
        }
    }
    Ok(())
}
