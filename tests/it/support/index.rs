//! A Python index of made-up wheels, on a local server.

use std::collections::BTreeMap;

use super::mirror::sha256;
use super::packages::wheel;
use super::project::Project;
use super::server::Server;

/// An index in the HTML format of PEP 503.
pub struct Index {
    pub server: Server,
    pages: BTreeMap<String, String>,
}

impl Index {
    /// Starts an empty index that answers requests for ranges.
    pub fn start() -> Self {
        let index = Self::refusing_ranges();
        index.server.accept_ranges();
        index
    }

    pub fn refusing_ranges() -> Self {
        Self {
            server: Server::start(),
            pages: BTreeMap::new(),
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}/simple", self.server.host)
    }

    /// Returns a project whose default index is this one.
    pub fn project(&self) -> Project {
        Project::new("").env("UV_DEFAULT_INDEX", self.url())
    }

    /// Returns a project that takes its wheels from this index, and its Python from conda-forge.
    pub fn project_with_python(&self, matrix: &str) -> Project {
        Project::online(matrix, "local")
            .env("UV_DEFAULT_INDEX", self.url())
            .env("no_proxy", no_proxy())
    }

    /// Publishes a wheel for Python 3.12 on x86-64 Linux.
    pub fn publish(
        &mut self,
        name: &str,
        version: &str,
        requirements: &[&str],
        files: &[(&str, &[u8])],
    ) {
        let stem = name.replace('-', "_");
        let file = format!("{stem}-{version}-cp312-cp312-manylinux_2_28_x86_64.whl");
        self.publish_file(name, &file, "", wheel(&stem, version, requirements, files));
    }

    /// Publishes a file, with further `attributes` in its link.
    pub fn publish_file(&mut self, name: &str, file: &str, attributes: &str, content: Vec<u8>) {
        let encoded = file.replace('+', "%2B");
        let hash = sha256(&content);
        self.server.serve(&format!("/files/{encoded}"), content);
        let page = self.pages.entry(name.into()).or_default();
        *page += &format!(
            "<a href=\"../../files/{encoded}#sha256={hash}\" {attributes}>{file}</a><br/>\n"
        );
        self.server.serve(&format!("/simple/{name}/"), page.clone());
    }

    /// Publishes a torch whose headers state this CUDA and these architectures, such as `80`.
    pub fn publish_torch(
        &mut self,
        version: &str,
        cuda: &str,
        architectures: &[&str],
        library: &[u8],
    ) {
        let flags = architectures
            .iter()
            .map(|number| format!("-gencode;arch=compute_{number},code=sm_{number};"));
        let config = format!(
            "#define NVCC_FLAGS_EXTRA \"{}\"\n",
            String::from_iter(flags)
        );
        let version_file = format!("cuda: Optional[str] = '{cuda}'\n");
        let files = [
            ("torch/version.py", version_file.as_bytes()),
            ("torch/lib/libtorch_cuda.so", library),
            ("torch/include/ATen/cuda/CUDAConfig.h", config.as_bytes()),
        ];
        self.publish("torch", version, &["filelock"], &files);
    }
}

fn no_proxy() -> String {
    format!(
        "127.0.0.1,{}",
        std::env::var("no_proxy").unwrap_or_default()
    )
}
