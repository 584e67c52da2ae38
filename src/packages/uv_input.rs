//! Writes all that a `uv pip compile` is given: its requirements, its settings and its variables.
//!
//! Of the runner's own settings for uv, only those that say where packages come from are passed on.
//! Any other could change the answer, and no result would show it.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs, io};

use toml::{Table, Value};

use super::mirrors;
use super::stub_wheel::StubWheel;
use super::wheel_request::{Preference, WheelIndex, WheelRequest};
use crate::model::Error;
use crate::util::requirement::project_name;

/// The starts of the names of the variables that are passed on, after `UV_`.
const INDEX_VARIABLES: [&str; 10] = [
    "INDEX",
    "DEFAULT_INDEX",
    "EXTRA_INDEX_URL",
    "FIND_LINKS",
    "INSECURE_HOST",
    "KEYRING_PROVIDER",
    "CREDENTIALS_DIR",
    "NATIVE_TLS",
    "HTTP_",
    "CONCURRENT_",
];

/// The keys of `uv.toml`, and of its table `pip`, that are passed on.
const INDEX_SETTINGS: [&str; 12] = [
    "index",
    "index-url",
    "extra-index-url",
    "no-index",
    "find-links",
    "index-strategy",
    "keyring-provider",
    "allow-insecure-host",
    "native-tls",
    "http-proxy",
    "https-proxy",
    "no-proxy",
];

/// Returns the names of this process's variables that uv must not see.
pub fn withheld_variables() -> impl Iterator<Item = OsString> {
    env::vars_os().map(|(name, _)| name).filter(|name| {
        let name = name.to_string_lossy().to_uppercase();
        let is_about_indexes = |rest: &str| INDEX_VARIABLES.iter().any(|it| rest.starts_with(it));
        name == "PYTHONHOME"
            || name
                .strip_prefix("UV_")
                .is_some_and(|it| !is_about_indexes(it))
    })
}

/// Writes uv's input files into `folder`, and returns the arguments for a uv that runs there.
pub fn write(request: &WheelRequest, folder: &Path) -> Result<Vec<String>, Error> {
    let settings = index_settings()?;
    write_files(request, settings, folder).map_err(Error::while_trying("write uv's input"))
}

fn write_files(
    request: &WheelRequest,
    mut settings: Table,
    folder: &Path,
) -> io::Result<Vec<String>> {
    let mut arguments = vec!["packages".to_owned(), "--config-file=uv.toml".to_owned()];
    let mut lines = request.requirements.clone();
    if let Preference::OldestOf(floors) = &request.preference {
        // uv lowers what it is asked for directly, so all else is asked for through a wheel.
        let others = StubWheel {
            name: "knowngood-cell".into(),
            version: "0".into(),
            requirements: lines,
            ..StubWheel::default()
        };
        lines = [
            floors.as_slice(),
            &request.own_wheels,
            &[others.write(folder)?],
        ]
        .concat();
        arguments.push("--resolution=lowest-direct".into());
    }
    for stub in &request.stubs {
        lines.push(stub.write(folder)?);
    }
    // An index's URL goes in the file and not in the arguments, since it may hold a password.
    match &request.index {
        WheelIndex::Public => {}
        WheelIndex::Torch(build) => arguments.push(format!("--torch-backend={build}")),
        WheelIndex::Url(page) if page.ends_with(".html") => {
            lines.push(format!("--find-links {page}"));
        }
        WheelIndex::Url(index) => lines.push(format!("--extra-index-url {index}")),
    }
    fs::write(folder.join("packages"), lines.join("\n"))?;

    let mut overrides = request.requirements.clone();
    overrides.retain(|it| request.overrides_pins && request.insisted.contains(&project_name(it)));
    for (option, list) in [
        ("excludes", &request.excluded),
        ("constraints", &request.constraints),
        ("overrides", &overrides),
    ] {
        if !list.is_empty() {
            fs::write(folder.join(option), list.join("\n"))?;
            arguments.push(format!("--{option}={option}"));
        }
    }

    // Once it is told that they have no dependencies, uv does not build them to find out.
    let mut metadata = Vec::new();
    for name in &request.source_only {
        metadata.push(Table::from_iter([("name".into(), name.as_str().into())]));
        arguments.push(format!("--no-binary={name}"));
    }
    settings.insert("dependency-metadata".into(), metadata.into());
    fs::write(folder.join("uv.toml"), settings.to_string())?;
    Ok(arguments)
}

/// Returns what the runner's `uv.toml` files say about indexes.
fn index_settings() -> Result<Table, Error> {
    let mut settings = Table::new();
    for (path, text) in mirrors::uv_settings() {
        // Ignoring a broken file would send requests to the public index in place of a mirror.
        let mut file: Table = text.parse().map_err(|error: toml::de::Error| {
            let (path, why) = (path.display(), error.message());
            Error::Input(format!("{path}: {why}. Correct uv's settings there."))
        })?;
        if let Some(Value::Table(pip)) = file.remove("pip") {
            let target = settings.entry("pip").or_insert(Table::new().into());
            if let Value::Table(target) = target {
                add_index_settings(target, pip);
            }
        }
        add_index_settings(&mut settings, file);
    }
    Ok(settings)
}

/// Adds the settings of a less specific file as uv does: lists are joined, and any other value that
/// is there already stays.
fn add_index_settings(settings: &mut Table, mut file: Table) {
    file.retain(|key, _| INDEX_SETTINGS.contains(&key));
    for (key, value) in file {
        match (settings.get_mut(&key), value) {
            (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
            (Some(_), _) => {}
            (None, value) => drop(settings.insert(key, value)),
        }
    }
}
