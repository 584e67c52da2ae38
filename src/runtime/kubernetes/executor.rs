//! Runs one cell (an environment under test) as a Kubernetes Job. Its pod runs several specs, or
//! lists of checks, in turn: the cell's own, and canaries, which test the node and its GPUs.
//!
//! Canaries run before and after the cell in its own pod, because only that pod is sure to have the
//! same node and cards. A pool is the nodes that have one driver and GPU model.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::cluster::{Cluster, run_not_begun};
use super::fleet::{NodeFault, NodePool};
use super::follower::{CellLog, PodFollower};
use super::manifest::{CellContainer, JobPlan};
use super::pod_status::PodStatus;
use super::protocol::CellRequest;
use super::remote_fetch::RemoteFetchRequest;
use super::stager::NodeStager;
use crate::environment::RootFs;
use crate::model::{CheckReport, Error, Gpu};
use crate::probe::{Action, ProbeSpec};
use crate::runtime::canary::{CanaryJudge, canary_spec};
use crate::runtime::container_layout;
use crate::runtime::evidence::{Evidence, OnCheck};
use crate::runtime::executor::{Executor, ImageSource, RunContext, no_sif_error};
use crate::runtime::job::Job;
use crate::runtime::staging::CellRoot;
use crate::util::digest;

/// The executor that runs each job on a node of the cluster.
pub struct KubernetesExecutor {
    cluster: Arc<Cluster>,
    stager: Arc<NodeStager>,
    /// It is set when the run begins.
    canary_judge: OnceLock<CanaryJudge>,
    /// The error of each GPU node that failed a canary, by image and then by node. The node gets
    /// no more of this run's GPU cells with that image.
    faulty_nodes: Mutex<BTreeMap<String, BTreeMap<String, Error>>>,
}

impl KubernetesExecutor {
    pub fn new(cluster: &Arc<Cluster>, stager: &Arc<NodeStager>) -> Self {
        Self {
            cluster: Arc::clone(cluster),
            stager: Arc::clone(stager),
            canary_judge: OnceLock::new(),
            faulty_nodes: Mutex::default(),
        }
    }

    async fn run_cell(
        &self,
        job: &Job,
        on_check: OnCheck<'_>,
        cancel: &CancellationToken,
    ) -> Result<Evidence, Error> {
        let cluster = &self.cluster;
        let canary_judge = *self.canary_judge.get().ok_or_else(run_not_begun)?;
        let (Some(layers), Some(image)) = (self.layers_of(job), &job.image) else {
            return Err(Error::Machine(
                "The cell was not prepared for a cluster.".into(),
            ));
        };
        let pool = job.gpu.as_ref().and_then(|gpu| cluster.fleet.pool_of(gpu));
        let (mut specs, cell_index) = specs_with_canaries(job);
        // Timings mean nothing on a card that is shared in time slices.
        if pool.is_some_and(|pool| pool.is_shared) {
            for spec in &mut specs {
                spec.benches = false;
            }
        }

        let plan = self.plan_job(job, image, pool, &specs, &layers)?;
        let mut data_digests = BTreeMap::new();
        for (name, folder) in job.data_folders() {
            let upload = cluster.uploads.data(folder).await?;
            data_digests.insert(name, upload.header.digest.clone());
        }
        let cell_request = CellRequest {
            project_digest: cluster.uploads.project().await?.header.digest.clone(),
            data_digests,
            program_digest: cluster.program_digest.clone(),
            specs: specs.clone(),
            keeps_network: cluster.settings.restricted || job.needs_network(),
        };
        let request = cluster.pod_request(&layers, Some(cell_request));

        on_check("starting");
        let follow = |pod| self.read_pod(pod, &layers, &specs, on_check);
        let (log, pod) = cluster.run_job(&plan, &request, cancel, follow).await?;
        let mut reports = log.reports;
        if let Some(error) = log.cut_short {
            // The checks that had ended still belong in the cell's log.
            return Ok(Evidence {
                reports: reports.into_iter().nth(cell_index).unwrap_or_default(),
                ..error.into()
            });
        }
        let node = pod.node.unwrap_or_default();

        let cell_reports = reports.remove(cell_index);
        match verify_canaries(&reports, pool, canary_judge) {
            Ok(gpu) => Ok(Evidence {
                reports: cell_reports,
                gpu,
                cut_short: None,
                image: pod.image,
            }),
            Err(fault) => {
                let error =
                    Error::Machine(format!("The node {node} {fault}, so no stack is to blame."));
                if pool.is_some() {
                    tracing::debug!(node, image, "the node gets no more GPU cells of this image");
                    let mut faulty_nodes = self.faulty_nodes.lock();
                    let nodes = faulty_nodes.entry(image.clone()).or_default();
                    nodes.insert(node, error.clone());
                }
                Err(error)
            }
        }
    }

    fn layers_of(&self, job: &Job) -> Option<Arc<RemoteFetchRequest>> {
        match &job.root {
            CellRoot::Remote(id) => self.stager.request(id),
            CellRoot::Existing(_) | CellRoot::Linked(_) => None,
        }
    }

    /// Works out the cell's container, and the nodes that it may run on.
    fn plan_job(
        &self,
        job: &Job,
        image: &str,
        pool: Option<&NodePool>,
        specs: &[ProbeSpec],
        layers: &RemoteFetchRequest,
    ) -> Result<JobPlan, Error> {
        let least_memory = match pool {
            Some(pool) => pool.least_memory_bytes,
            None => self.cluster.fleet.least_memory_bytes,
        };
        let default_limit = least_memory.map(container_layout::default_memory_limit);
        let cell = CellContainer {
            image: image.to_owned(),
            gpus: job.gpus().count(),
            has_system_stray: job.has_system_stray,
            has_data: !job.data_folders().is_empty(),
            memory_limit: job.limits.memory_bytes.or(default_limit),
            memory_need: job.needed_memory_bytes,
            seconds: total_deadline(specs).as_secs(),
        };
        let selector = pool.map(|pool| pool.selector.clone()).unwrap_or_default();
        let identity = (
            &self.cluster.runner_image,
            &job.name,
            &job.inputs,
            specs,
            &selector,
            cell.memory_limit,
        );
        let digest = digest::of_bytes(serde_json::json!(identity).to_string());
        Ok(JobPlan {
            title: job.name.clone(),
            last_node: self.cluster.last_node(&digest),
            digest,
            cell: Some(cell),
            selector,
            preferred_node: self.stager.node_with(layers),
            excluded_nodes: self.nodes_to_exclude(pool, image)?,
        })
    }

    /// Returns the pool's nodes that have failed a canary with this image. If no other node of
    /// the pool takes pods, it returns the error of one of them.
    fn nodes_to_exclude(&self, pool: Option<&NodePool>, image: &str) -> Result<Vec<String>, Error> {
        let faulty_nodes = self.faulty_nodes.lock();
        let (Some(pool), Some(errors)) = (pool, faulty_nodes.get(image)) else {
            return Ok(Vec::new());
        };
        let mut excluded = Vec::new();
        let mut has_usable_node = false;
        for (node, takes_pods) in &pool.nodes {
            if errors.contains_key(node) {
                excluded.push(node.clone());
            } else if *takes_pods {
                has_usable_node = true;
            }
        }
        match excluded.first() {
            Some(node) if !has_usable_node => Err(errors[node].clone()),
            _ => Ok(excluded),
        }
    }

    /// Follows a cell's pod to its end. Returns its reports, and the pod's last state.
    async fn read_pod(
        &self,
        pod: PodFollower,
        layers: &RemoteFetchRequest,
        specs: &[ProbeSpec],
        on_check: OnCheck<'_>,
    ) -> Result<(CellLog, PodStatus), Error> {
        pod.serve_fetch(&self.cluster.uploads, &layers.user_layers, on_check)
            .await?;
        let limit = total_deadline(specs) + self.cluster.settings.patience;
        let reports = pod.within(limit, pod.read_cell(specs, on_check)).await?;
        Ok((reports, pod.status()))
    }
}

impl Executor for KubernetesExecutor {
    fn execute<'a>(
        &'a self,
        job: &'a Job,
        on_check: OnCheck<'a>,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Evidence> {
        self.run_cell(job, on_check, cancel)
            .map(|outcome| outcome.unwrap_or_else(Evidence::from))
            .boxed()
    }

    /// Only names the image, because each node pulls it.
    fn prepare_image<'a>(&'a self, image: &'a ImageSource) -> BoxFuture<'a, Result<String, Error>> {
        let settings = &self.cluster.settings;
        Box::pin(std::future::ready(match image {
            ImageSource::Base { name, files } => {
                Ok(settings.image_name(RootFs::REPOSITORY, &files.tag(name)))
            }
            ImageSource::Named(name) => Ok(name.clone()),
            ImageSource::Sif(_) => Err(no_sif_error()),
            ImageSource::Dockerfile(_) => Err(Error::Untested(
                "A cluster builds no Dockerfile. Push its image, and name that as the `os`.".into(),
            )),
        }))
    }

    fn is_pinned(&self, image: &str) -> bool {
        self.cluster.settings.is_pinned(image)
    }

    fn begin<'a>(&'a self, context: RunContext<'a>) -> BoxFuture<'a, Result<usize, Error>> {
        self.canary_judge.get_or_init(|| context.canary_judge);
        Box::pin(async move { self.cluster.begin(&context).await })
    }

    fn end(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.cluster.end())
    }
}

fn total_deadline(specs: &[ProbeSpec]) -> Duration {
    specs.iter().map(ProbeSpec::deadline).sum()
}

/// Returns the specs that the pod runs in turn, and the index of the cell's own. A canary for
/// each GPU comes before the cell and again after it. Without a GPU there is one canary, before.
fn specs_with_canaries(job: &Job) -> (Vec<ProbeSpec>, usize) {
    let gpu_count = job.gpus().count();
    let canary = canary_spec(Vec::new(), gpu_count > 0);
    let mut specs: Vec<ProbeSpec> = (0..gpu_count.max(1))
        .map(|main_gpu| spec_in_pod(job, &canary, main_gpu))
        .collect();
    let cell_index = specs.len();
    specs.push(spec_in_pod(job, &job.spec, 0));
    specs.extend_from_within(..gpu_count);
    (specs, cell_index)
}

/// Returns `spec` as the job's pod runs it, on the card with the number `main_gpu`. The cards'
/// UUIDs are not known yet, but a container sees only its own cards, so their numbers will do.
fn spec_in_pod(job: &Job, spec: &ProbeSpec, main_gpu: usize) -> ProbeSpec {
    let mut cards: Vec<Gpu> = job.gpus().cloned().collect();
    for (index, card) in cards.iter_mut().enumerate() {
        card.uuid = index.to_string();
    }
    cards.rotate_left(main_gpu);

    let mut spec = spec.clone();
    for step in &mut spec.steps {
        if let Action::Command { gpus, .. } = &mut step.action {
            *gpus = (0..gpus.len()).map(|index| index.to_string()).collect();
        }
    }
    let mut cards = cards.into_iter();
    container_layout::spec_for(&Job {
        spec,
        gpu: cards.next(),
        more_gpus: cards.collect(),
        limits: job.limits,
        ..Job::default()
    })
}

/// Checks the reports of each canary, and returns the main GPU that the cell really had.
fn verify_canaries(
    canaries: &[Vec<CheckReport>],
    pool: Option<&NodePool>,
    judge: CanaryJudge,
) -> Result<Option<Gpu>, NodeFault> {
    let mut main_gpu = None;
    for reports in canaries {
        let gpu = pool.map(|pool| pool.verify(reports)).transpose()?;
        if let Some(fault) = judge(reports, gpu.as_ref()) {
            return Err(NodeFault::FailedCanary(fault));
        }
        main_gpu = main_gpu.or(gpu);
    }
    Ok(main_gpu)
}
