//! Finds what a compiled extension needs of its framework and does not get, without loading either.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::host::binary::{self, Binary};
use crate::host::distributions::Distribution;

/// The symbols in the C++ namespaces of PyTorch, TensorFlow and Paddle, and of PyTorch's C interface.
static FRAMEWORK_SYMBOL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^_Z(T[A-Z])?N[KVRO]*(2at|3c10|4c10d|5torch|6caffe2|10tensorflow|3tsl|6paddle|3phi)|^(aoti_)?torch_")
        .expect("tests use this pattern")
});

/// How the names of the frameworks' own libraries start.
const FRAMEWORK_LIBRARIES: [(&str, &[&str]); 3] = [
    (
        "torch",
        &["libtorch.", "libtorch_", "libc10", "torch_", "c10"],
    ),
    ("tensorflow", &["libtensorflow_"]),
    ("paddlepaddle-gpu", &["libpaddle.", "libphi"]),
];

/// An installed framework that extensions link to.
pub struct Host<'a> {
    pub distribution: &'a Distribution,
    library_names: &'static [&'static str],
    exported: OnceCell<HashSet<String>>,
}

impl<'a> Host<'a> {
    pub fn find_all(installed: &'a [Distribution]) -> Vec<Self> {
        let host = |(name, library_names): (&str, &'static [&'static str])| {
            let distribution = installed.iter().find(|it| it.name == name)?;
            Some(Self {
                distribution,
                library_names,
                exported: OnceCell::new(),
            })
        };
        FRAMEWORK_LIBRARIES.into_iter().filter_map(host).collect()
    }

    /// Returns the libraries of this framework that a binary links to.
    pub fn linked_by<'b>(&self, binary: &'b Binary) -> impl Iterator<Item = &'b String> {
        let needed = binary.links.needed.iter();
        needed.filter(|name| {
            self.library_names
                .iter()
                .any(|start| name.starts_with(start))
        })
    }

    /// Returns the libraries and symbols that the binary at `path` needs, and that neither the
    /// framework nor the `extension` itself has.
    pub fn lacks(&self, extension: &Distribution, path: &Path, binary: &Binary) -> Vec<String> {
        // conda keeps a framework's libraries in another package.
        if self.distribution.conda_package.is_some() {
            return Vec::new();
        }
        let files = || self.distribution.binaries.iter().chain(&extension.binaries);
        let libraries = self
            .linked_by(binary)
            .filter(|name| !files().any(|file| file.path.ends_with(name)));
        let libraries = Vec::from_iter(libraries.cloned());
        if !libraries.is_empty() {
            return libraries;
        }

        let mut symbols = binary::imported_symbols(path);
        let exported = self.exported.get_or_init(|| exported_by(self.distribution));
        symbols.retain(|symbol| FRAMEWORK_SYMBOL.is_match(symbol) && !exported.contains(symbol));
        if !symbols.is_empty() {
            let own = exported_by(extension);
            symbols.retain(|symbol| !own.contains(symbol));
        }
        symbols
    }
}

fn exported_by(package: &Distribution) -> HashSet<String> {
    package
        .binaries
        .iter()
        .flat_map(|file| binary::exported_symbols(&file.path))
        .collect()
}
