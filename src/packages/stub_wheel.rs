//! Writes a wheel that holds nothing but requirements, through which uv is told of a project that
//! has not been built.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use url::Url;
use zip::write::SimpleFileOptions;

/// What a wheel says of itself.
#[derive(Clone, Default)]
pub struct StubWheel {
    /// The project's normalised name.
    pub name: String,
    pub version: String,
    pub requires_python: Option<String>,
    pub requirements: Vec<String>,
}

impl StubWheel {
    /// Writes the wheel into `folder`, and returns the requirement that names it.
    pub(super) fn write(&self, folder: &Path) -> io::Result<String> {
        let Self { name, version, .. } = self;
        let mut metadata = format!("Metadata-Version: 2.3\nName: {name}\nVersion: {version}\n");
        let python = self.requires_python.iter().map(|it| ("Python", it));
        for (kind, value) in python.chain(self.requirements.iter().map(|it| ("Dist", it))) {
            metadata += &format!("Requires-{kind}: {}\n", value.replace(['\r', '\n'], " "));
        }

        let stem = format!("{}-{version}", name.replace('-', "_"));
        let path = std::path::absolute(folder.join(format!("{stem}-py3-none-any.whl")))?;
        let mut wheel = zip::ZipWriter::new(File::create(&path)?);
        let files = [
            ("METADATA", metadata.as_str()),
            ("WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n"),
            ("RECORD", ""),
        ];
        for (file, content) in files {
            let name = format!("{stem}.dist-info/{file}");
            wheel.start_file(name, SimpleFileOptions::default())?;
            wheel.write_all(content.as_bytes())?;
        }
        wheel.finish()?;
        let url = Url::from_file_path(path).map_err(|()| io::Error::other("it has no URL"))?;
        Ok(format!("{name} @ {url}"))
    }
}
