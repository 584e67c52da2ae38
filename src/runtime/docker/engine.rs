//! Finds the container engine (Docker or Podman), and knows where the two differ.

use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error as EngineError;
use bollard::models::{DeviceRequest, SystemInfoCgroupVersionEnum};

use crate::model::Version;
use crate::util::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The first Podman whose Docker API honours a request for a device.
const FIRST_PODMAN_WITH_GPUS: [u32; 2] = [5, 4];

/// A Docker or Podman service that has answered.
pub struct Engine {
    pub client: Docker,
    pub info: EngineInfo,
}

/// What an engine says of itself, as far as it changes how containers are created.
#[derive(Clone, Debug, Default)]
pub struct EngineInfo {
    pub version: String,
    /// The memory of the engine's machine.
    pub memory_bytes: Option<u64>,
    pub is_podman: bool,
    pub is_rootless: bool,
    /// Whether Docker has `userns-remap`, under which no id in a container is the same outside.
    pub remaps_users: bool,
    pub has_selinux: bool,
    pub has_cgroups_v1: bool,
    /// Whether it starts containers with runc, or with NVIDIA's wrapper of that.
    pub uses_runc: bool,
}

/// Why no engine answered.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("it timed out")]
    TimedOut,
    #[error("{}", text::error_chain(.0))]
    Failed(EngineError),
}

impl Engine {
    /// Connects to `DOCKER_HOST` if that is set. Otherwise it tries Docker's usual socket, and
    /// then Podman's.
    pub async fn connect() -> Result<Self, ConnectError> {
        if std::env::var_os("DOCKER_HOST").is_some_and(|host| !host.is_empty()) {
            return Self::connect_with(Docker::connect_with_defaults()).await;
        }
        let docker_error = match Self::connect_with(Docker::connect_with_unix_defaults()).await {
            Ok(engine) => return Ok(engine),
            Err(error) => error,
        };
        tracing::debug!(error = %docker_error, "Docker does not answer; trying Podman");
        Self::connect_with(Docker::connect_with_podman_defaults())
            .await
            .map_err(|_| docker_error)
    }

    async fn connect_with(client: Result<Docker, EngineError>) -> Result<Self, ConnectError> {
        let handshake = async {
            let client = client?.negotiate_version().await?;
            let info = EngineInfo::query(&client).await?;
            tracing::info!(?info, "connected to a container engine");
            Ok(Self { client, info })
        };
        tokio::time::timeout(CONNECT_TIMEOUT, handshake)
            .await
            .map_err(|_| ConnectError::TimedOut)?
            .map_err(ConnectError::Failed)
    }
}

impl EngineInfo {
    async fn query(client: &Docker) -> Result<Self, EngineError> {
        let (info, version) = futures::try_join!(client.info(), client.version())?;
        let security_options = info.security_options.unwrap_or_default();
        let has_option = |name: &str| security_options.iter().any(|option| option == name);
        let components = version.components.unwrap_or_default();
        let memory_bytes = info.mem_total.and_then(|bytes| bytes.try_into().ok());
        Ok(Self {
            version: info.server_version.unwrap_or_default(),
            memory_bytes: memory_bytes.filter(|bytes| *bytes > 0),
            is_podman: components
                .iter()
                .any(|part| part.name.starts_with("Podman")),
            is_rootless: has_option("name=rootless"),
            remaps_users: has_option("name=userns"),
            uses_runc: matches!(info.default_runtime.as_deref(), Some("runc" | "nvidia")),
            has_selinux: has_option("name=selinux"),
            has_cgroups_v1: info.cgroup_version == Some(SystemInfoCgroupVersionEnum::_1),
        })
    }

    /// Tells the user which engine was chosen, and what it cannot do.
    pub fn describe(&self) -> String {
        let kind = match (self.is_podman, self.is_rootless) {
            (true, true) => "rootless Podman",
            (true, false) => "Podman",
            (false, _) => "engine",
        };
        let version = text::printable(&self.version);
        let mut description = format!("Runtime: docker, because {kind} {version} answers.");
        if self.is_rootless && self.has_cgroups_v1 {
            description += " Without root or cgroups v2, it cannot limit a cell's memory.";
        }
        description
    }

    /// Says why the engine cannot give a container a GPU, if it cannot.
    pub fn gpu_fault(&self) -> Option<String> {
        let version = Version::leading(&self.version)?;
        let first = Version::new(&FIRST_PODMAN_WITH_GPUS);
        (self.is_podman && version < first).then(|| {
            format!(
                "This machine has a GPU, and Podman {version} ignores a request for one. Use Podman {first} or newer, or --runtime local."
            )
        })
    }

    /// Returns the request for the GPUs with these UUIDs.
    pub fn gpu_request(&self, uuids: &[String]) -> DeviceRequest {
        if self.is_podman {
            // Podman silently ignores any request but one for CDI devices.
            let devices = uuids.iter().map(|uuid| format!("nvidia.com/gpu={uuid}"));
            return DeviceRequest {
                driver: Some("cdi".into()),
                device_ids: Some(devices.collect()),
                ..DeviceRequest::default()
            };
        }
        DeviceRequest {
            driver: Some("nvidia".into()),
            device_ids: Some(uuids.into()),
            capabilities: Some(vec![vec!["gpu".into()]]),
            ..DeviceRequest::default()
        }
    }

    /// Returns the user namespace mode in which a container's user keeps its id. In any other,
    /// the user's own files would belong to someone else inside the container.
    pub fn userns_mode(&self) -> Option<String> {
        if self.is_podman {
            self.is_rootless.then(|| "keep-id".into())
        } else {
            self.remaps_users.then(|| "host".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_podman_cannot_provide_gpus() {
        for (is_podman, version, has_fault) in [
            (true, "4.3.1", true),
            (true, "5.3.2-dev", true),
            (true, "5.4.0", false),
            (true, "5.10.0", false),
            (false, "1.13.1", false),
        ] {
            let info = EngineInfo {
                is_podman,
                version: version.into(),
                ..EngineInfo::default()
            };
            assert_eq!(info.gpu_fault().is_some(), has_fault, "{version}");
        }
    }
}
