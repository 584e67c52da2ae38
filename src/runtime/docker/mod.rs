//! Runs each cell (one environment under test) in its own container, on Docker or Podman.

mod container;
mod engine;
mod executor;
mod images;
mod leftovers;
mod spares;
mod terminal;

use std::sync::Arc;

use super::interface::{Runtime, RuntimeOptions};
use super::local;
use super::placement::Machines;
use super::staging::LocalStager;
use crate::model::{Error, Hardware};
pub use engine::Engine;
use executor::DockerExecutor;

/// Opens the runtime on the first engine that answers.
pub async fn open(options: RuntimeOptions<'_>) -> Result<Runtime, Error> {
    let engine = Engine::connect().await.map_err(|error| {
        Error::Machine(format!(
            "No container engine answers ({error}). Start Docker or Podman's socket, check DOCKER_HOST, or use --runtime local."
        ))
    })?;
    open_on(engine, options).await
}

/// Opens the runtime on an engine that has answered.
pub async fn open_on(engine: Engine, options: RuntimeOptions<'_>) -> Result<Runtime, Error> {
    // A cell's files are bind-mounted from the cache, so the engine must be on this machine, and
    // has this machine's GPUs.
    let mut hardware = local::detect_hardware(options).await?;
    if !hardware.gpus.is_empty()
        && let Some(fault) = engine.info.gpu_fault()
    {
        hardware = Hardware {
            fault: Some(fault),
            ..Hardware::default()
        };
    }
    Ok(Runtime {
        name: "docker",
        description: engine.info.describe(),
        machines: Machines::this_machine(hardware, engine.info.memory_bytes),
        stager: Arc::new(LocalStager),
        executor: Box::new(DockerExecutor::new(engine, options)?),
    })
}
