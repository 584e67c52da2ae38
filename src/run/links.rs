//! Implements `knowngood doctor --runtime`: starts real cells, and tests each link between this
//! program and a kernel on the GPU. It names the link that is broken, and its fix.

use std::fs;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::cache::open_cache;
use super::pipeline::{Pipeline, PipelineOptions};
use super::prepared::PreparedCell;
use super::releases::ReadError;
use super::selection::{CellSelection, SelectedCells};
use super::workspace::Workspace;
use super::workspace_options::WorkspaceOptions;
use crate::host::devices;
use crate::judge;
use crate::model::{CheckKind, CheckReport, Ending, Error, Fault, Gpu, Library, Observer};
use crate::packages::Cache;
use crate::probe::{Action, GPU_KERNEL, ProbeSpec, Step};
use crate::runtime::{Evidence, PlacedBy, canary_spec};
use crate::util::text;

/// A matrix of one cell. Its workload needs four times the shared memory that Docker gives by
/// default, which is too little for a data loader.
const MATRIX: &str = r#"
vars: { doctor: runner }
workloads:
  - name: shared-memory
    run: 'file=$(mktemp -p /dev/shm) && trap "rm $file" EXIT && head -c 256M /dev/zero >$file'
"#;
/// The room for the layers of one framework's cell, and for unpacking them.
const LEAST_FREE_BYTES: u64 = 10_000_000_000;
const DEVICES_CHECK: &str = "devices";

/// A part of the runner, in the order in which they are tested.
#[derive(Clone, Copy, PartialEq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Link {
    Disk,
    Engine,
    Cell,
    SharedMemory,
    Gpu,
    /// The NVIDIA Container Toolkit, CDI, or whatever else hands a container its GPU.
    Toolkit,
    DeviceAccess,
    DriverLibraries,
    Kernel,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LinkStatus {
    Passed,
    Broken,
    Untested,
}

/// What the test of one link showed.
#[derive(Serialize)]
pub struct LinkResult {
    pub link: Link,
    pub status: LinkStatus,
    /// What was seen. For a broken link, it ends with the fix.
    pub summary: String,
}

/// The results so far. A link that has been found broken stays so.
#[derive(Default)]
struct Findings(Vec<LinkResult>);

impl Findings {
    /// Records what a link's test saw, and returns whether it passed.
    fn record(&mut self, link: Link, outcome: Result<String, String>) -> bool {
        let (status, summary) = match outcome {
            Ok(seen) => (LinkStatus::Passed, seen),
            Err(fault) => (LinkStatus::Broken, fault),
        };
        self.0
            .retain(|old| old.link != link || old.status == LinkStatus::Broken);
        if self.0.iter().all(|old| old.link != link) {
            self.0.push(LinkResult {
                link,
                status,
                summary,
            });
        }
        status == LinkStatus::Passed
    }

    fn into_results(mut self) -> Vec<LinkResult> {
        let result = |link: &Link| match self.0.iter().position(|it| it.link == *link) {
            Some(index) => self.0.swap_remove(index),
            None => LinkResult {
                link: *link,
                status: LinkStatus::Untested,
                summary: String::new(),
            },
        };
        <Link as strum::VariantArray>::VARIANTS
            .iter()
            .map(result)
            .collect()
    }
}

/// Tests every link that the ones before it let it reach.
pub async fn check_runner(
    options: &WorkspaceOptions,
    observer: &Observer,
    cancel: &CancellationToken,
) -> Result<Vec<LinkResult>, Error> {
    let mut findings = Findings::default();
    let cache = match open_cache() {
        Ok(cache) => cache,
        Err(error) => {
            findings.record(Link::Disk, Err(error.to_string()));
            return Ok(findings.into_results());
        }
    };
    findings.record(Link::Disk, check_disk(&cache));

    let folder = cache
        .scratch()
        .map_err(Error::while_trying("write to the cache"))?;
    let selected = select_cell(folder.path(), options, observer).await?;
    let workspace = match Box::pin(Workspace::open(&selected, options, observer)).await {
        Ok(workspace) => workspace,
        Err(error @ Error::Input(_)) => return Err(error),
        Err(error) => {
            findings.record(Link::Engine, Err(error.to_string()));
            return Ok(findings.into_results());
        }
    };
    let begun = workspace.begin(None, 1, 1, false).await;
    let engine = begun.map(|()| workspace.runtime.description.clone());
    if findings.record(Link::Engine, engine.map_err(|error| error.to_string())) {
        let pipeline_options = PipelineOptions::for_matrix(&selected, &workspace, None, false);
        let pipeline = Pipeline::new(&workspace, pipeline_options, cancel);
        Box::pin(check_cells(&pipeline, options.no_gpu, &mut findings)).await;
    }
    workspace.end().await;
    Ok(findings.into_results())
}

fn check_disk(cache: &Cache) -> Result<String, String> {
    let root = cache.root().display();
    let link_a_file = || {
        let folder = cache.scratch()?;
        fs::create_dir(folder.path().join("other"))?;
        fs::write(folder.path().join("file"), "knowngood")?;
        fs::hard_link(folder.path().join("file"), folder.path().join("other/link"))?;
        fs4::available_space(cache.root())
    };
    let fault = match link_a_file() {
        Ok(free) if free >= LEAST_FREE_BYTES => {
            return Ok(format!(
                "{root} has {} free.",
                ByteSize(free).display().si()
            ));
        }
        Ok(free) => format!(
            "{root} has {} free, and one framework needs about {}",
            ByteSize(free).display().si(),
            ByteSize(LEAST_FREE_BYTES).display().si()
        ),
        Err(error) => format!("{root} takes no new file or hard link ({error})"),
    };
    Err(format!(
        "{fault}. Set KNOWNGOOD_CACHE to a folder on another disk."
    ))
}

/// Returns the cell of [`MATRIX`], as if that lay in `folder`.
async fn select_cell(
    folder: &Path,
    options: &WorkspaceOptions,
    observer: &Observer,
) -> Result<SelectedCells, Error> {
    // With a copy of the user's lock, it takes the base image that their cells do, which a machine
    // without a network may have in its cache.
    let _ = fs::copy("matrix.lock", folder.join("matrix.lock"));
    let selection = CellSelection {
        file: Some(folder.join("matrix.yaml")),
        ..CellSelection::default()
    };
    let selected = SelectedCells::parse(
        "doctor",
        MATRIX.as_bytes(),
        selection,
        Some(options),
        observer,
    );
    selected.await.map_err(|error| match error {
        ReadError::Matrix(error) => Error::Input(error.0.join("\n")),
        ReadError::Releases(error) => error,
    })
}

async fn check_cells(pipeline: &Pipeline<'_>, no_gpu: bool, findings: &mut Findings) {
    let plan = &pipeline.workspace.plans[0];
    let start = async {
        let prepared = pipeline
            .preparer
            .prepare(plan, pipeline.launcher.cancel)
            .await?;
        // Windows has neither that shell nor that folder.
        let workloads = if cfg!(windows) {
            &[]
        } else {
            &plan.cell.workloads[..]
        };
        let mut spec = pipeline.spec(plan, &prepared, &[], workloads)?;
        spec.steps
            .splice(0..0, canary_spec(Vec::new(), false).steps);
        let evidence = run(pipeline, &prepared, &[], spec).await;
        match (
            evidence.cut_short,
            judge::canary_fault(&evidence.reports[..evidence.reports.len().min(1)], None),
        ) {
            (Some(error), _) => Err(error),
            (None, Some(fault)) => Err(Error::Machine(format!(
                "The cell {fault}. Its user must be able to read the cache and write to it."
            ))),
            (None, None) => Ok((prepared, evidence.reports)),
        }
    };
    let (prepared, reports) = match start.await {
        Ok(started) => started,
        Err(error) => {
            findings.record(Link::Cell, Err(error.to_string()));
            return;
        }
    };
    findings.record(
        Link::Cell,
        Ok("A cell starts, and reads and writes its folders.".into()),
    );
    if let Some(report) = reports.get(1) {
        findings.record(Link::SharedMemory, check_shared_memory(report));
    }

    let machines = &pipeline.workspace.runtime.machines;
    let hardware = &machines.hardware;
    let gpus = match &hardware.fault {
        Some(fault) => Err(fault.clone()),
        None if hardware.gpus.is_empty() && machines.placed_by == PlacedBy::Backend => Err(
            "No node offers a GPU. Check NVIDIA's device plugin, or pass --no-gpu if the cluster is meant to have none.".into(),
        ),
        None if hardware.gpus.is_empty() => Err(
            "No GPU was found. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or pass --no-gpu if this runner is meant to have none.".into(),
        ),
        None => Ok(hardware.summary()),
    };
    if no_gpu || !findings.record(Link::Gpu, gpus) {
        return;
    }
    for pool in &hardware.pools {
        // A cluster's scheduler picks the card, so one cell stands for each pool.
        let count = if machines.placed_by == PlacedBy::Run {
            usize::MAX
        } else {
            1
        };
        for gpu in hardware.gpus[pool.gpus.clone()].iter().take(count) {
            let evidence = run(pipeline, &prepared, std::slice::from_ref(gpu), gpu_spec()).await;
            let gpu = machines.gpu_used(Some(gpu), &evidence);
            check_gpu(&evidence, gpu, pipeline.workspace.runtime.name, findings);
        }
    }
}

async fn run(
    pipeline: &Pipeline<'_>,
    prepared: &PreparedCell,
    gpus: &[Gpu],
    spec: ProbeSpec,
) -> Evidence {
    let plan = &pipeline.workspace.plans[0];
    match pipeline.launcher.cell_job(plan, prepared, gpus, spec).await {
        Ok(job) => pipeline.launcher.run(job).await,
        Err(error) => error.into(),
    }
}

fn check_shared_memory(report: &CheckReport) -> Result<String, String> {
    if report.exited_as_expected() {
        return Ok("/dev/shm takes 256 MiB.".into());
    }
    Err(format!(
        "/dev/shm does not take 256 MiB, which data loaders and NCCL need ({}). Enlarge it, as with `mount -o remount,size=50% /dev/shm`, or with `--shm-size` if this runner is itself a container.",
        text::printable(report.output.trim())
    ))
}

/// Returns the checks that open the GPU's devices, load the driver, copy data and run a kernel.
fn gpu_spec() -> ProbeSpec {
    let mut readable = devices::shared();
    if readable.is_empty() && cfg!(unix) {
        readable.push(PathBuf::from("/dev/nvidiactl"));
    }
    let open_devices = Action::Canary {
        readable,
        writable: Vec::new(),
    };
    let mut spec = canary_spec(Vec::new(), true);
    spec.steps[0] = Step::load(DEVICES_CHECK, CheckKind::Load, open_devices);
    spec.steps.push(Step::load_check(GPU_KERNEL));
    spec
}

/// Finds the first link that the evidence of [`gpu_spec`] shows to be broken.
fn check_gpu(evidence: &Evidence, gpu: Option<&Gpu>, runtime: &str, findings: &mut Findings) {
    let passed = [
        (Link::Toolkit, "A cell is given its GPU, and sees no other."),
        (Link::DeviceAccess, "The cell's user can open the GPU."),
        (Link::DriverLibraries, "The driver loads in the cell."),
        (Link::Kernel, "A copy and a kernel give the right numbers."),
    ];
    let fault = gpu_fault(evidence, gpu, runtime);
    for (link, seen) in passed {
        match &fault {
            Some((broken, why)) if *broken == link => {
                findings.record(link, Err(why.clone()));
                return;
            }
            _ => findings.record(link, Ok(seen.into())),
        };
    }
}

fn gpu_fault(evidence: &Evidence, gpu: Option<&Gpu>, runtime: &str) -> Option<(Link, String)> {
    let ([devices, driver, work @ ..], None) = (&evidence.reports[..], &evidence.cut_short) else {
        let why = evidence.cut_short.as_ref().map(Error::to_string);
        return Some((Link::Toolkit, why.unwrap_or_default()));
    };
    let toolkit_fix = match runtime {
        "docker" => {
            "Install or upgrade the NVIDIA Container Toolkit. Then run `nvidia-ctk runtime configure --runtime docker` and restart Docker, or for Podman `nvidia-ctk cdi generate --output /etc/cdi/nvidia.yaml`."
        }
        "kubernetes" => "Check NVIDIA's device plugin, and `runtimeClassName` under `pod`.",
        _ => {
            "Run `nvidia-modprobe -c 0 -u` as root, which creates the devices, and check the driver with `knowngood doctor`."
        }
    };

    let driver_fault = judge::canary_fault(std::slice::from_ref(driver), gpu);
    let Some(driver_fault) = driver_fault else {
        let name = gpu.map_or("GPU", |gpu| &gpu.name);
        let fault = judge::canary_fault(work, None)?;
        return Some((
            Link::Kernel,
            format!(
                "On the {name}, {fault}. See whether `nvidia-smi` shows it busy or in error, and reinstall the driver if not."
            ),
        ));
    };
    // The devices matter only as the reason why the driver does not work.
    let is_loaded = driver
        .mapped
        .iter()
        .any(|file| file.key == Library::Driver.key());
    let has_failed = driver
        .faults()
        .any(|fault| !matches!(fault, Fault::Abi { .. }));
    Some(match &devices.ending {
        Ending::NotStarted(why) if why.contains("Permission denied") => (
            Link::DeviceAccess,
            format!(
                "The cell {why}. Add the runner's user to that device's group, as with `usermod -aG video USER`. Rootless Podman then needs crun, and a cluster `securityContext.supplementalGroups` under `pod`."
            ),
        ),
        Ending::NotStarted(why) if has_failed => {
            (Link::Toolkit, format!("The cell {why}. {toolkit_fix}"))
        }
        _ if is_loaded && !has_failed => (
            Link::Toolkit,
            format!("The cell has the wrong GPUs: {driver_fault}. {toolkit_fix}"),
        ),
        _ => (
            Link::DriverLibraries,
            format!("In the cell, {driver_fault}. {toolkit_fix}"),
        ),
    })
}
