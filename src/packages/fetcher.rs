//! Looks up packages and brings each into the cache once, however many test environments (cells)
//! and runs want it. A lookup's answer is a [`Pin`], which the lock file keeps. An unpacked package
//! in the cache is a [`Layer`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::try_join_all;
use tokio::sync::Semaphore;
use url::Url;

use super::blocking::blocking;
use super::cache::Cache;
use super::conda::CondaIndex;
use super::git::GitSource;
use super::http::Network;
use super::layer::{Layer, Manifest};
use super::lock::{Lock, LockKey, Pin};
use super::package::{Package, PackageSource};
use super::simple_index::ListedWheel;
use super::source_tree::{SourceLocation, SourceTree};
use super::uv::Uv;
use super::wheel_request::{WheelIndex, WheelTarget};
use super::{debian, mirrors, own_files, unpack};
use crate::host::binary;
use crate::model::{CodeByFile, Component, Error, Observer, Platform, Progress, Version};
use crate::util::once::OncePerKey;
use crate::util::{files, text};

/// This is small, so that the first cells' layers arrive early.
const DOWNLOADS_AT_ONCE: usize = 3;

/// What a wheel was resolved with. The lock holds no URLs, so this is needed to find the wheel
/// again.
#[derive(Clone, Copy)]
pub struct WheelOrigin<'a> {
    pub python: &'a Version,
    pub index: &'a WheelIndex,
}

/// A run's access to the lock, the package indexes and the cache.
///
/// Each piece of work is done once, and its result is shared by all cells that ask for it. The
/// futures that do the work are boxed, since they are large enough to overflow the stack when each
/// caller holds a copy.
pub struct Fetcher {
    /// The platform that packages are chosen for.
    pub platform: Platform,
    shared: Arc<SharedWork>,
}

impl std::ops::Deref for Fetcher {
    type Target = SharedWork;

    fn deref(&self) -> &SharedWork {
        &self.shared
    }
}

/// What the fetchers of one run have in common, whatever their platform.
pub struct SharedWork {
    pub cache: Arc<Cache>,
    pub lock: Lock,
    pub network: Network,
    observer: Observer,
    download_slots: Semaphore,
    layers: OncePerKey<Arc<Layer>, Error>,
    pins: OncePerKey<Pin, Error>,
    gpu_code: OncePerKey<CodeByFile, Error>,
    sources: OncePerKey<SourceTree, Error>,
    // These hold one value for each platform.
    conda: OncePerKey<Arc<CondaIndex>, Error>,
    debian_drivers: OncePerKey<Vec<Package>, Error>,
    uv: OncePerKey<Arc<Uv>, Error>,
}

impl Fetcher {
    pub fn new(cache: Arc<Cache>, lock: Lock, offline: bool, observer: Observer) -> Self {
        let shared = SharedWork {
            cache,
            lock,
            network: Network::new(offline),
            observer,
            download_slots: Semaphore::new(DOWNLOADS_AT_ONCE),
            layers: OncePerKey::default(),
            pins: OncePerKey::default(),
            gpu_code: OncePerKey::default(),
            sources: OncePerKey::default(),
            conda: OncePerKey::default(),
            debian_drivers: OncePerKey::default(),
            uv: OncePerKey::default(),
        };
        Self {
            platform: Platform::HOST,
            shared: Arc::new(shared),
        }
    }

    /// Returns a fetcher that chooses packages for `platform`, with the same lock and cache.
    pub fn for_platform(&self, platform: Platform) -> Self {
        Self {
            platform,
            shared: Arc::clone(&self.shared),
        }
    }

    pub fn is_offline(&self) -> bool {
        self.network.offline
    }

    /// Lets failed work be tried again, before retry number `retry`. Returns whether anything had
    /// failed.
    pub fn forget_failures(&self, retry: u32) -> bool {
        // `|` does not short-circuit, so every map forgets.
        self.layers.forget_failures(retry)
            | self.pins.forget_failures(retry)
            | self.gpu_code.forget_failures(retry)
            | self.sources.forget_failures(retry)
            | self.conda.forget_failures(retry)
            | self.debian_drivers.forget_failures(retry)
            | self.uv.forget_failures(retry)
    }

    /// Returns the lock's entry for `key`. If there is none, `look_up` asks the indexes and its
    /// answer is locked.
    pub async fn pin(
        &self,
        key: LockKey,
        look_up: impl Future<Output = Result<Pin, Error>>,
    ) -> Result<Pin, Error> {
        let find = async {
            if let Some(pin) = self.lock.get(&key)? {
                tracing::debug!("`{key}` is in the lock");
                return Ok(pin);
            }
            self.network
                .check_online(&format!("`{key}`, which is not in the lock"))?;
            tracing::info!("resolving `{key}`");
            let pin = Pin::from_answer(look_up.await)?;
            self.lock.add(key.clone(), pin.clone());
            Ok(pin)
        };
        self.pins
            .get(key.to_string(), Box::pin(find))
            .await?
            .into_answer()
    }

    /// Returns conda-forge's list of packages.
    pub async fn conda(&self) -> Result<Arc<CondaIndex>, Error> {
        let fetch = async {
            (self.observer)(Progress::Message("Reading conda-forge's list of packages"));
            let index = CondaIndex::fetch(&self.network, self.cache.root(), self.platform).await?;
            Ok(Arc::new(index))
        };
        self.conda
            .get(self.platform.to_string(), Box::pin(fetch))
            .await
    }

    /// Returns the packages of every user-mode driver that Debian has.
    pub async fn debian_drivers(&self) -> Result<Vec<Package>, Error> {
        let (cache, platform) = (Arc::clone(&self.cache), self.platform);
        let read = blocking(move || {
            let folder = cache
                .scratch()
                .map_err(Error::while_trying("write to the cache"))?;
            debian::driver_packages(folder.path(), platform)
        });
        self.debian_drivers.get(platform.to_string(), read).await
    }

    /// Removes a layer from the cache. It is fetched again if a cell asks for it.
    pub fn drop_layer(&self, digest: &str) -> std::io::Result<()> {
        self.layers.forget(digest);
        self.cache.remove(digest)
    }

    /// Returns the locked uv, which is installed on first use.
    pub async fn uv(&self) -> Result<Arc<Uv>, Error> {
        let install = async {
            // A mirror without uv is no reason to think that a cell's build does not exist.
            let pin = self.uv_pin().await.map_err(|error| match error {
                Error::Unavailable(why) => Error::Machine(why),
                other => other,
            })?;
            let layers =
                try_join_all(pin.packages.iter().map(|package| self.layer(package, None))).await?;
            let uv =
                Uv::install(&self.cache, &layers).map_err(Error::while_trying("install uv"))?;
            Ok(Arc::new(uv))
        };
        self.uv
            .get(Platform::HOST.to_string(), Box::pin(install))
            .await
    }

    /// Returns the Python index that the user's settings name, or else the public one.
    pub async fn default_index(&self) -> Result<Url, Error> {
        let url = match mirrors::named_default_index()? {
            Some(url) => url,
            None if mirrors::has_uv_settings() => self.uv().await?.default_index().await?,
            // Getting uv takes seconds, and its built-in answer does not change.
            None => {
                let file = self.cache.root().join("public-index");
                if !file.is_file() {
                    let url = self.uv().await?.default_index().await?;
                    files::replace(&file, url)
                        .map_err(Error::while_trying("write to the cache"))?;
                }
                std::fs::read_to_string(file).map_err(Error::while_trying("read from the cache"))?
            }
        };
        Url::parse(&url).map_err(|error| {
            Error::Input(format!(
                "The Python index is no address ({error}); check uv's and pip's settings."
            ))
        })
    }

    /// Returns the releases of a project that have a wheel on the default index, oldest first.
    pub async fn releases(&self, project: &str) -> Result<Vec<Version>, Error> {
        self.network
            .check_online(&format!("the releases of {project}"))?;
        let index = self.default_index().await?;
        let wheels = self.network.list_wheels(&index, project).await?;
        let release = |wheel: &ListedWheel| {
            let version: pep440_rs::Version = wheel.name.split('-').nth(1)?.parse().ok()?;
            Version::leading(&version.to_string()).filter(|_| !version.any_prerelease())
        };
        let releases: BTreeSet<Version> = wheels.iter().flatten().filter_map(release).collect();
        Ok(releases.into_iter().collect())
    }

    /// Returns the conda packages of uv and of the Python that it needs.
    pub async fn uv_pin(&self) -> Result<Pin, Error> {
        let look_up = async {
            // It runs on this machine, whatever platform it resolves for.
            let conda = self.for_platform(Platform::HOST).conda().await?;
            let mut specs = Vec::new();
            // Where a mirror has no uv for Windows, the one on `PATH` is used.
            if !self.platform.is_windows() || !conda.builds("uv")?.is_empty() {
                specs.push("uv >=0.11".to_owned());
            }
            specs.push(format!(
                "python {}.*",
                WheelTarget::any(self.platform).python
            ));
            conda.solve(&specs).map(Pin::from_packages)
        };
        self.pin(Self::uv_key(), look_up).await
    }

    /// Makes this fetcher use the uv that another machine has locked.
    pub async fn set_uv_pin(&self, pin: Pin) -> Result<(), Error> {
        self.pins
            .get(Self::uv_key().to_string(), async { Ok(pin) })
            .await?;
        Ok(())
    }

    fn uv_key() -> LockKey {
        LockKey::new(Platform::HOST, "tools")
    }

    /// Returns a package's layer, and downloads it if the cache lacks it.
    pub async fn layer(
        &self,
        package: &Package,
        origin: Option<WheelOrigin<'_>>,
    ) -> Result<Arc<Layer>, Error> {
        let fetch = async {
            let file = package.file_name();
            if let Some(layer) = self.cached(&package.sha256).await? {
                tracing::debug!("{file} is in the cache");
                return Ok(layer);
            }
            self.network
                .check_online(&format!("{file}, which is not in the cache"))?;
            // This comes before taking a download slot, because finding a wheel may have to
            // download uv.
            let url = self.url_of(package, origin).await?;
            let layer = self.download(package, url).await;
            (self.observer)(Progress::Fetched { file });
            layer
        };
        self.layer_once(&package.sha256, Box::pin(fetch)).await
    }

    /// Returns the layer of a user's own folder, archive or wheel.
    pub async fn own_layer(&self, path: &Path) -> Result<Arc<Layer>, Error> {
        let cache = Arc::clone(&self.cache);
        let source = path.to_owned();
        let task = format!("read {}", path.file_name().unwrap_or_default().display());
        let add = blocking(move || {
            own_files::add_to_cache(&cache, &source).map_err(Error::while_trying(task))
        });
        self.layer_once(&path.to_string_lossy(), add).await
    }

    /// Makes [`Self::own_layer`] answer with a cached layer for a path that only another machine
    /// has.
    pub async fn set_own_layer(&self, path: &Path, digest: &str) -> Result<(), Error> {
        let find = async {
            let layer = self.cache.get(digest);
            layer.ok_or_else(|| {
                Error::Machine(format!(
                    "The cache has lost its copy of {}.",
                    path.display()
                ))
            })
        };
        self.layer_once(&path.to_string_lossy(), find).await?;
        Ok(())
    }

    /// Returns a project's sources, as they were at the first call. From then on,
    /// [`Self::own_layer`] answers with them for the root of their layer.
    pub async fn source(&self, location: &SourceLocation) -> Result<SourceTree, Error> {
        let copy = async {
            let tree = self.copy_source(location.clone()).await?;
            self.set_own_layer(&tree.layer.root, &tree.layer.digest)
                .await?;
            Ok(tree)
        };
        self.sources
            .get(format!("{location:?}"), Box::pin(copy))
            .await
    }

    async fn copy_source(&self, location: SourceLocation) -> Result<SourceTree, Error> {
        let cache = Arc::clone(&self.cache);
        match location {
            SourceLocation::Folder(folder) => {
                // These change without a change to the project.
                let mut left_out = vec![cache.root().to_owned()];
                left_out.extend(self.lock.path().map(PathBuf::from));
                left_out.extend(self.lock.matrix().map(PathBuf::from));
                let failed = Error::while_trying(format!("copy the project {}", folder.display()));
                blocking(move || SourceTree::of_folder(&cache, &folder, &left_out).map_err(failed))
                    .await
            }
            SourceLocation::Archive(path) => {
                blocking(move || {
                    SourceTree::of_archive(&cache, &path).map_err(|error| {
                        let path = path.display();
                        Error::Input(format!(
                            "{path} is no readable archive ({error}); build it again."
                        ))
                    })
                })
                .await
            }
            SourceLocation::Git(source) => {
                let commit = self.commit_of(&source).await?;
                if !cache.has(&SourceTree::digest_of_commit(&commit)) {
                    self.network
                        .check_online("a git repository that is not in the cache")?;
                }
                let failed = Error::while_trying("fetch a git repository under `packages`");
                blocking(move || SourceTree::of_commit(&cache, &source, commit).map_err(failed))
                    .await
            }
        }
    }

    /// Returns the commit that a repository's branch or tag is locked to.
    async fn commit_of(&self, source: &GitSource) -> Result<String, Error> {
        if let Some(commit) = source.commit() {
            return Ok(commit.to_owned());
        }
        let key = LockKey::new(Platform::LINUX, &source.description());
        let source = source.clone();
        let look_up = blocking(move || {
            Ok(Pin {
                commit: Some(source.find_commit()?),
                ..Pin::default()
            })
        });
        Ok(self.pin(key, look_up).await?.commit.unwrap_or_default())
    }

    /// Counts the GPU code in each library of a layer.
    pub async fn gpu_code_in(&self, layer: Arc<Layer>) -> Result<CodeByFile, Error> {
        let key = layer.digest.clone();
        self.gpu_code
            .get(key, blocking(move || Ok(count_gpu_code(&layer))))
            .await
    }

    async fn layer_once(
        &self,
        key: &str,
        make: impl Future<Output = Result<Layer, Error>>,
    ) -> Result<Arc<Layer>, Error> {
        self.layers
            .get(key.to_owned(), async { make.await.map(Arc::new) })
            .await
    }

    async fn cached(&self, digest: &str) -> Result<Option<Layer>, Error> {
        let cache = Arc::clone(&self.cache);
        let digest = digest.to_owned();
        blocking(move || Ok(cache.get(&digest))).await
    }

    async fn url_of(
        &self,
        package: &Package,
        origin: Option<WheelOrigin<'_>>,
    ) -> Result<Url, Error> {
        if let Some(url) = &package.url {
            return Ok(url.clone());
        }
        if let Some(WheelOrigin { python, index }) = origin
            && package.is_wheel()
        {
            let uv = self.uv().await?;
            return uv.locate(package, python, index).await;
        }
        let mirror = match package.source {
            PackageSource::Debian => debian::mirror()?,
            _ => mirrors::conda_channel()?,
        };
        mirror
            .join(&package.file)
            .map_err(Error::while_trying(format!("find {}", package.file)))
    }

    /// Waits for a download slot, then downloads the package and unpacks it into the cache.
    async fn download(&self, package: &Package, url: Url) -> Result<Layer, Error> {
        let file = package.file_name();
        let task = format!("unpack {file}");
        let _slot = self
            .download_slots
            .acquire()
            .await
            .map_err(Error::while_trying(&task))?;

        let cache = Arc::clone(&self.cache);
        let digest = package.sha256.clone();
        let _claim = blocking(move || {
            cache
                .claim(&digest)
                .map_err(Error::while_trying("lock the cache"))
        })
        .await?;
        // Another run may have fetched it while this one waited for the claim.
        if let Some(layer) = self.cached(&package.sha256).await? {
            return Ok(layer);
        }

        tracing::info!("downloading {file}");
        let scratch = self
            .cache
            .scratch()
            .map_err(Error::while_trying("write to the cache"))?;
        let archive = scratch.path().join("download");
        let streamed = self
            .network
            .download(package, url, &archive, &self.observer)
            .await?;

        (self.observer)(Progress::Unpacking { file });
        let manifest = Manifest {
            label: file.to_owned(),
            cudnn_release: package.release_of(Component::CUDNN),
            ..Manifest::default()
        };
        let cache = Arc::clone(&self.cache);
        let digest = package.sha256.clone();
        blocking(move || {
            let fill = |folder: &Path| unpack::downloaded(&archive, folder, streamed.as_ref());
            cache
                .add(&digest, manifest, fill)
                .map_err(Error::while_trying(task))
        })
        .await
    }
}

fn count_gpu_code(layer: &Layer) -> CodeByFile {
    let mut files = CodeByFile::new();
    for path in layer.manifest.files.keys() {
        let is_library = [".so", ".dll", ".pyd"]
            .iter()
            .any(|extension| path.contains(extension));
        if is_library
            && let Ok(code) = binary::gpu_code(&layer.root.join(path))
            && !code.is_empty()
        {
            files.insert(text::file_name(path).to_owned(), code);
        }
    }
    files
}
