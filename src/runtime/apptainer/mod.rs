//! Runs each cell (one environment under test) in its own container on Apptainer, which needs no
//! daemon and no root. The container is a child process, so it stays inside a Slurm job's limits.

mod container;
mod executor;
mod images;

use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

use super::interface::{Runtime, RuntimeOptions};
use super::local;
use super::placement::Machines;
use super::staging::LocalStager;
use crate::host::cgroup;
use crate::model::{Error, Version};
use crate::util::text;
use executor::ApptainerExecutor;

/// Opens the runtime with the `apptainer` on `PATH`.
pub async fn open(options: RuntimeOptions<'_>) -> Result<Runtime, Error> {
    let missing = |why: String| {
        Error::Machine(format!(
            "Apptainer does not start ({why}). Put `apptainer` on PATH, as `module load apptainer` does, or use --runtime local."
        ))
    };
    let program = which::which("apptainer").map_err(|error| missing(error.to_string()))?;
    let mut command = Command::new(&program);
    let answer = command.arg("version").stdin(Stdio::null()).output().await;
    let answer = answer.map_err(|error| missing(error.to_string()))?;
    let version = Version::leading(&String::from_utf8_lossy(&answer.stdout)).ok_or_else(|| {
        missing(text::printable(
            String::from_utf8_lossy(&answer.stderr).trim(),
        ))
    })?;

    let hardware = local::detect_hardware(options).await?;
    Ok(Runtime {
        name: "apptainer",
        description: format!("Runtime: apptainer {version}."),
        machines: Machines::this_machine(hardware, cgroup::machine_memory_bytes()),
        stager: Arc::new(LocalStager),
        executor: Box::new(ApptainerExecutor::new(program, options)?),
    })
}
