//! What a cluster's node needs in order to fetch the layers (unpacked packages) of a cell, which is
//! one environment under test, and the summary of them that it sends back. With that summary, the
//! machine that leads the run need not download them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::environment::{self, Environment, EnvironmentSpec, Image, Purpose, RootFs};
use crate::model::{Axis, CodeByFile, Error};
use crate::packages::{Fetcher, Layer, PackageSource, Pin};
use crate::util::digest;

/// An [`EnvironmentSpec`] in a form that another machine can fetch. Treat it as a secret, because
/// its URLs may hold logins.
#[derive(Serialize, Deserialize)]
pub struct RemoteFetchRequest {
    /// The spec without its image, which the node's kubelet pulls.
    spec: EnvironmentSpec,
    /// The URL of each package that is on no index, by the package's digest.
    urls: BTreeMap<String, Url>,
    /// The digest of each of the user's own folders, archives and wheels.
    user_files: BTreeMap<PathBuf, String>,
    /// The locked uv, which finds wheels on an index.
    uv_pin: Option<Pin>,
    /// The layers of `user_files`. They are uploaded to a node that asks for them.
    #[serde(skip)]
    pub user_layers: Vec<Arc<Layer>>,
}

/// All that a run needs to know of a cell's files in order to plan and judge the cell.
#[derive(Serialize, Deserialize)]
pub struct EnvironmentSummary {
    /// The environment without its tree of files.
    environment: Environment,
    pub gpu_code: BTreeMap<String, CodeByFile>,
}

impl RemoteFetchRequest {
    /// Describes `spec` for another machine. It downloads no layer.
    pub async fn new(fetcher: &Fetcher, spec: &EnvironmentSpec) -> Result<Self, Error> {
        let spec = spec.without_image();
        let mut user_files = BTreeMap::new();
        let mut user_layers = Vec::new();
        let mut urls = BTreeMap::new();
        let mut needs_uv = false;
        for (_, set) in spec.package_sets() {
            for path in &set.own_files {
                let layer = fetcher.own_layer(path).await?;
                user_files.insert(path.clone(), layer.digest.clone());
                user_layers.push(layer);
            }
            for package in &set.packages {
                needs_uv |= package.is_wheel();
                if package.source == PackageSource::Url
                    && let Some(url) = &package.url
                {
                    urls.insert(package.sha256.clone(), url.clone());
                }
            }
        }

        // A missing pin is no error, because a node that has the wheels already needs no uv.
        let uv_pin = if needs_uv {
            fetcher.uv_pin().await.ok()
        } else {
            None
        };
        Ok(Self {
            spec,
            urls,
            user_files,
            uv_pin,
            user_layers,
        })
    }

    /// Returns the digest of the files that it asks for, wherever they are downloaded from.
    /// Requests with the same digest have the same summary.
    pub fn content_digest(&self) -> String {
        let user_digests: Vec<_> = self.user_digests().collect();
        digest::of_bytes(serde_json::json!((&self.spec, user_digests)).to_string())
    }

    /// Returns the digests of the layers that only the run's machine has.
    pub fn user_digests(&self) -> impl Iterator<Item = &String> {
        self.user_files.values()
    }

    /// Whether the cache of `fetcher` has every package.
    pub fn is_cached(&self, fetcher: &Fetcher) -> bool {
        self.spec.downloads(&fetcher.cache).is_empty()
    }

    /// Fetches the layers and works out the cell's files. The user's layers must be in the cache.
    pub async fn fetch(&self, fetcher: &Fetcher) -> Result<Environment, Error> {
        let spec = self.restore_spec(fetcher).await?;
        let (environment, _) = environment::assemble(fetcher, &spec).await?;
        Ok(environment)
    }

    /// Fetches the layers and describes them. The user's layers must be in the cache.
    pub async fn summarize(&self, fetcher: &Fetcher) -> Result<EnvironmentSummary, Error> {
        let spec = self.restore_spec(fetcher).await?;
        let (environment, _) = environment::assemble(fetcher, &spec).await?;
        Ok(EnvironmentSummary {
            environment,
            gpu_code: environment::gpu_code(fetcher, &spec).await?,
        })
    }

    /// Returns the spec with its URLs, and tells `fetcher` which uv to use and which cached layer
    /// stands for each of the user's paths.
    async fn restore_spec(&self, fetcher: &Fetcher) -> Result<EnvironmentSpec, Error> {
        if let Some(pin) = &self.uv_pin {
            fetcher.set_uv_pin(pin.clone()).await?;
        }
        for (path, digest) in &self.user_files {
            fetcher.set_own_layer(path, digest).await?;
        }

        let mut spec = self.spec.clone();
        for package in spec.axis_packages_mut() {
            package.url = self.urls.get(&package.sha256).cloned();
        }
        Ok(spec)
    }
}

impl EnvironmentSummary {
    /// Returns the environment and base image that fetching `spec` here would give, but without
    /// their files. The summary lacks the base image, since the request left it out.
    pub fn into_environment(self, spec: &EnvironmentSpec) -> (Environment, Option<RootFs>) {
        let mut environment = self.environment;
        let Some(Image::Base(base)) = &spec.image else {
            return (environment, None);
        };
        let digests = base.packages.iter().map(|package| &package.sha256);
        environment.layer_digests.extend(digests.cloned());
        environment
            .packages
            .splice(0..0, base.listing(Purpose::Axis(Axis::Os), &[]));
        (environment, Some(RootFs::unfetched(&base.packages)))
    }
}
