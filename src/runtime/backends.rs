//! The list of backends that `--runtime` chooses from. A backend is a way to run cells (the
//! environments under test): in containers, as local processes or on a cluster.

use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;

use super::executor::no_shell_error;
use super::interface::{Runtime, RuntimeOptions};
use super::local;
#[cfg(unix)]
use super::{apptainer, docker, kubernetes};
use crate::model::Error;
use crate::packages::Cache;

/// One value of `--runtime`.
#[derive(Clone, Copy)]
pub struct Backend {
    pub name: &'static str,
    /// Its line in `--help`.
    pub about: &'static str,
    reach: Reach,
    open: for<'a> fn(RuntimeOptions<'a>) -> LocalBoxFuture<'a, Result<Runtime, Error>>,
}

/// Where a backend can run its cells, which decides the commands that it supports.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// It can run them as plain processes.
    Processes,
    /// It runs them in containers on this machine.
    Containers,
    OtherMachines,
}

/// Wraps a backend's `open` function that is not compiled for Windows. There, it gives an error.
macro_rules! linux_only {
    ($open:path) => {
        |_options| {
            #[cfg(unix)]
            let opened = $open(_options);
            #[cfg(windows)]
            let opened = std::future::ready(Err(Error::Input(
                "Cells run in containers only on Linux. Use --runtime local, or the Linux build under WSL."
                    .into(),
            )));
            Box::pin(opened)
        }
    };
}

const AUTO: &str = "auto";

/// Every backend, in the order of `--help`.
pub const BACKENDS: &[Backend] = &[
    Backend {
        name: AUTO,
        about: "Docker if an engine answers, else local",
        reach: Reach::Processes,
        open: |options| Box::pin(open_docker_or_local(options)),
    },
    Backend {
        name: "docker",
        about: "One container for each cell, on Docker or Podman",
        reach: Reach::Containers,
        open: linux_only!(docker::open),
    },
    Backend {
        name: "apptainer",
        about: "One container for each cell, on Apptainer, without root",
        reach: Reach::Containers,
        open: linux_only!(apptainer::open),
    },
    Backend {
        name: "local",
        about: "Plain processes on this machine, without confinement",
        reach: Reach::Processes,
        open: |options| Box::pin(local::open(options, "as asked")),
    },
    Backend {
        name: "kubernetes",
        about: "One Job for each cell, on the cluster of your kubeconfig",
        reach: Reach::OtherMachines,
        open: linux_only!(kubernetes::open),
    },
];

impl Backend {
    /// Connects to the backend and finds out what hardware it has.
    pub async fn open(self, options: RuntimeOptions<'_>) -> Result<Runtime, Error> {
        tracing::info!(backend = self.name, "opening the runtime");
        (self.open)(options).await
    }

    /// Whether the user left the choice of a backend to this program.
    pub fn is_auto(self) -> bool {
        self.name == AUTO
    }

    /// Whether it can run a cell without a container, as `run --here` does.
    pub fn can_run_here(self) -> bool {
        self.reach == Reach::Processes
    }

    /// Fails if its cells cannot be given the user's terminal, as `shell` does.
    pub fn require_shell(self) -> Result<(), Error> {
        match self.reach {
            Reach::Processes | Reach::Containers => Ok(()),
            Reach::OtherMachines => Err(no_shell_error()),
        }
    }
}

/// Opens a runtime whose jobs see the user's whole environment, to test what is installed.
pub async fn open_host(
    cache: &Arc<Cache>,
    working_folder: &Path,
    no_gpu: bool,
) -> Result<Runtime, Error> {
    let options = RuntimeOptions {
        cache,
        working_folder,
        offline: true,
        no_gpu,
        settings_file: None,
    };
    local::open_inheriting(options).await
}

#[cfg(unix)]
async fn open_docker_or_local(options: RuntimeOptions<'_>) -> Result<Runtime, Error> {
    match docker::Engine::connect().await {
        Ok(engine) => docker::open_on(engine, options).await,
        Err(error) => {
            let reason = format!("because no container engine answers ({error})");
            local::open(options, &reason).await
        }
    }
}

#[cfg(windows)]
async fn open_docker_or_local(options: RuntimeOptions<'_>) -> Result<Runtime, Error> {
    local::open(options, "the only one on Windows").await
}
