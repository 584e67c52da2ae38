//! Runs cells (the environments under test) as plain processes. They get the files and environment
//! variables that a container would get, but are not isolated.

mod executor;
mod folders;

use std::sync::Arc;

use super::interface::{Runtime, RuntimeOptions};
use super::placement::Machines;
use super::staging::LocalStager;
use crate::host::{cgroup, glibc};
use crate::model::{Error, Hardware, HostOs};
use crate::util::os;
use executor::{LocalExecutor, Variables};

/// Opens the runtime for a matrix's cells. `reason` tells the user why it was chosen.
pub async fn open(options: RuntimeOptions<'_>, reason: &str) -> Result<Runtime, Error> {
    let cache_path = options.cache.root().to_string_lossy();
    if cache_path.contains(os::PATH_SEPARATOR) || cache_path.contains(';') {
        return Err(Error::Machine(
            "A library path cannot hold the : or ; in the cache's path; set KNOWNGOOD_CACHE to another folder."
                .into(),
        ));
    }
    let hardware = detect_hardware(options).await?;
    let executor = LocalExecutor::new(options, Variables::Clean)?;
    Ok(assemble(hardware, executor, reason))
}

/// Opens the runtime for testing what is already installed. Unlike with [`open`], its jobs inherit
/// all of the user's environment variables.
pub async fn open_inheriting(options: RuntimeOptions<'_>) -> Result<Runtime, Error> {
    let executor = LocalExecutor::new(options, Variables::Inherited)?;
    let hardware = executor.detect_hardware().await?;
    Ok(assemble(hardware, executor, "to test what is installed"))
}

/// Finds this machine's driver and GPUs.
pub async fn detect_hardware(options: RuntimeOptions<'_>) -> Result<Hardware, Error> {
    LocalExecutor::new(options, Variables::Inherited)?
        .detect_hardware()
        .await
}

fn assemble(hardware: Hardware, executor: LocalExecutor, reason: &str) -> Runtime {
    Runtime {
        name: "local",
        description: format!("Runtime: local, {reason}."),
        machines: Machines {
            host_os: Some(host_os()),
            ..Machines::this_machine(hardware, cgroup::machine_memory_bytes())
        },
        stager: Arc::new(LocalStager),
        executor: Box::new(executor),
    }
}

fn host_os() -> HostOs {
    match glibc::version() {
        Some(version) => HostOs::Glibc(version),
        None => os::wine_version().map_or(HostOs::Windows, HostOs::Wine),
    }
}
