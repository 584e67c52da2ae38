//! Finds the user's conda and Python mirrors in the settings that conda, mamba, pip and uv read.

use std::path::PathBuf;
use std::{env, fs};

use rattler_conda_types::ChannelConfig;
use serde_json::Value;
use url::Url;

use super::ini;
use crate::model::Error;
use crate::util::text;

const CHANNEL: &str = "conda-forge";

/// Every variable in which uv or pip takes the URL of an index.
const INDEX_VARIABLES: [&str; 8] = [
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_INDEX",
    "UV_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "PIP_FIND_LINKS",
];

/// Where a program looks for its settings, the most specific place first.
struct SettingsPlaces {
    /// The variable that may name a file.
    variable: &'static str,
    in_home: &'static [&'static str],
    system: &'static str,
}

const CONDA: SettingsPlaces = SettingsPlaces {
    variable: "CONDARC",
    in_home: &[
        ".mambarc",
        ".condarc",
        ".conda/.condarc",
        ".config/conda/.condarc",
    ],
    system: if cfg!(windows) {
        "/ProgramData/conda/.condarc"
    } else {
        "/etc/conda/.condarc"
    },
};
const PIP: SettingsPlaces = SettingsPlaces {
    variable: "PIP_CONFIG_FILE",
    in_home: &[
        ".config/pip/pip.conf",
        ".pip/pip.conf",
        "AppData/Roaming/pip/pip.ini",
        "pip/pip.ini",
    ],
    system: if cfg!(windows) {
        "/ProgramData/pip/pip.ini"
    } else {
        "/etc/pip.conf"
    },
};
const UV: SettingsPlaces = SettingsPlaces {
    variable: "UV_CONFIG_FILE",
    in_home: &[".config/uv/uv.toml", "AppData/Roaming/uv/uv.toml"],
    system: if cfg!(windows) {
        "/ProgramData/uv/uv.toml"
    } else {
        "/etc/uv/uv.toml"
    },
};

struct SettingsFile {
    path: PathBuf,
    text: String,
}

impl SettingsPlaces {
    /// Reads the files that exist.
    fn read(&self) -> Vec<SettingsFile> {
        let home = dirs::home_dir().unwrap_or_default();
        let mut paths: Vec<PathBuf> = variable(self.variable)
            .map(PathBuf::from)
            .into_iter()
            .collect();
        paths.extend(self.in_home.iter().map(|name| {
            match name
                .strip_prefix(".config/")
                .zip(variable("XDG_CONFIG_HOME"))
            {
                Some((inside, folder)) => PathBuf::from(folder).join(inside),
                None => home.join(name),
            }
        }));
        paths.push(self.system.into());
        paths
            .into_iter()
            .filter_map(|path| {
                let text = text::decode(&fs::read(&path).ok()?).ok()?;
                Some(SettingsFile { path, text })
            })
            .collect()
    }
}

/// Returns a variable's value, unless it is blank.
fn variable(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

/// Returns the URL of conda-forge or of the user's mirror of it. It ends in a slash.
pub fn conda_channel() -> Result<Url, Error> {
    let url = variable("KNOWNGOOD_CONDA_CHANNEL")
        .or_else(|| variable("CONDA_CHANNEL_ALIAS").map(|alias| channel_under(&alias)))
        .or_else(|| {
            CONDA
                .read()
                .iter()
                .find_map(|file| channel_in_condarc(&file.text))
        })
        .unwrap_or_else(|| channel_under(default_conda_alias().as_str()));
    Url::parse(&format!("{}/", url.trim_end_matches('/'))).map_err(|error| {
        Error::Input(format!("The conda mirror is no address ({error}); check KNOWNGOOD_CONDA_CHANNEL, CONDA_CHANNEL_ALIAS and .condarc."))
    })
}

fn default_conda_alias() -> Url {
    ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias
}

/// Returns conda-forge's URL on a server that has many channels.
fn channel_under(alias: &str) -> String {
    format!("{}/{CHANNEL}", alias.trim_end_matches('/'))
}

fn channel_in_condarc(text: &str) -> Option<String> {
    let settings: Value = crate::util::yaml::from_str(text).ok()?;
    if let Some(mirror) = settings["mirrored_channels"][CHANNEL][0].as_str() {
        return Some(mirror.to_owned());
    }
    for channel in settings["channels"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        if channel.contains("://") && channel.trim_end_matches('/').ends_with(CHANNEL) {
            return Some(channel.to_owned());
        }
    }
    let alias = settings["custom_channels"][CHANNEL]
        .as_str()
        .or(settings["channel_alias"].as_str())?;
    Some(channel_under(alias))
}

/// Returns the variables that make uv use pip's indexes, since uv does not read pip's settings.
/// There are none if uv has an index of its own.
pub fn pip_indexes_for_uv() -> Result<Vec<(&'static str, String)>, Error> {
    let has_variable = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX"]
        .into_iter()
        .any(|name| variable(name).is_some());
    if has_variable || has_uv_settings() {
        return Ok(Vec::new());
    }

    let mut variables = Vec::new();
    for (uv_name, pip_name, key) in [
        ("UV_DEFAULT_INDEX", "PIP_INDEX_URL", "index-url"),
        ("UV_INDEX", "PIP_EXTRA_INDEX_URL", "extra-index-url"),
    ] {
        let value = match variable(pip_name) {
            Some(value) => Some(value),
            None => pip_setting(&PIP.read(), key)?,
        };
        if let Some(value) = value {
            variables.push((uv_name, value));
        }
    }
    Ok(variables)
}

/// Returns the path and text of each file of settings that uv would read, the most specific first.
pub fn uv_settings() -> Vec<(PathBuf, String)> {
    let mut files = UV.read();
    if let Some(named) = variable(UV.variable) {
        files.retain(|file| file.path.as_os_str() == &*named);
    } else if variable("UV_NO_CONFIG").is_some() {
        files.clear();
    }
    Vec::from_iter(files.into_iter().map(|file| (file.path, file.text)))
}

/// Whether one of uv's files names an index.
pub fn has_uv_settings() -> bool {
    uv_settings().iter().any(|(_, text)| text.contains("://"))
}

/// Returns the default Python index, if a variable or pip's settings name one.
pub fn named_default_index() -> Result<Option<String>, Error> {
    let for_uv = pip_indexes_for_uv()?.into_iter();
    let mut from_pip = for_uv
        .filter(|(name, _)| *name == "UV_DEFAULT_INDEX")
        .map(|(_, url)| url);
    Ok(variable("UV_DEFAULT_INDEX")
        .or(variable("UV_INDEX_URL"))
        .or(from_pip.next()))
}

/// Returns the first value of `key` in pip's files, on one line.
fn pip_setting(files: &[SettingsFile], key: &str) -> Result<Option<String>, Error> {
    for file in files {
        // Ignoring a broken file would send requests to the public index in place of the user's
        // mirror.
        let settings = ini::parse(&file.text).map_err(|error| {
            Error::Input(format!(
                "{}: {error}. Correct pip's settings there.",
                file.path.display()
            ))
        })?;
        for section in ["install", "global", "download"] {
            let value = settings
                .get(section, key)
                .or_else(|| settings.get(section, &key.replace('-', "_")));
            if let Some(value) = value {
                return Ok(Some(value.split_whitespace().collect::<Vec<_>>().join(" ")));
            }
        }
    }
    Ok(None)
}

/// Adds the user name and password of whichever index has the same scheme, host and port as `url`.
pub fn with_credentials(url: &Url, indexes: impl IntoIterator<Item = Url>) -> Url {
    let mut url = url.clone();
    if url.username().is_empty()
        && let Some(index) = indexes
            .into_iter()
            .find(|index| index.origin() == url.origin())
    {
        // These fail only for a URL without a host, which has no origin in common with another.
        let _ = url.set_username(index.username());
        let _ = url.set_password(index.password());
    }
    url
}

/// Returns those URLs of Python indexes that include a user name. Downloads need them, because uv
/// leaves credentials out of the URLs that it reports.
pub fn indexes_with_credentials() -> Vec<Url> {
    python_indexes()
        .into_iter()
        .filter(|url| !url.username().is_empty())
        .collect()
}

/// Returns every URL that the user's settings give for packages, so that they can be kept out of
/// results.
pub fn configured_indexes() -> Vec<Url> {
    let mut urls = python_indexes();
    if let Ok(channel) = conda_channel()
        && channel.origin() != default_conda_alias().origin()
    {
        urls.push(channel);
    }
    urls
}

/// Returns every URL in uv's and pip's variables and files, whatever setting it belongs to.
fn python_indexes() -> Vec<Url> {
    let files = UV
        .read()
        .into_iter()
        .chain(PIP.read())
        .map(|file| file.text);
    let texts: Vec<String> = INDEX_VARIABLES
        .into_iter()
        .filter_map(variable)
        .chain(files)
        .collect();
    let words = texts
        .iter()
        .flat_map(|text| text.split(|c: char| c.is_whitespace() || c == '"' || c == '\''));
    words
        .filter_map(|word| Url::parse(&word[word.find("http")?..]).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(text: &str, key: &str) -> Result<Option<String>, Error> {
        pip_setting(
            &[SettingsFile {
                path: "pip.conf".into(),
                text: text.into(),
            }],
            key,
        )
    }

    #[test]
    fn each_way_to_name_a_conda_mirror_is_read() {
        for condarc in [
            "channel_alias: https://m.test/cloud/",
            "custom_channels: { conda-forge: 'https://m.test/cloud' }",
            "mirrored_channels: { conda-forge: ['https://m.test/cloud/conda-forge'] }",
            "channels: [defaults, 'https://m.test/cloud/conda-forge']",
        ] {
            assert_eq!(
                channel_in_condarc(condarc).as_deref(),
                Some("https://m.test/cloud/conda-forge"),
                "{condarc}"
            );
        }
        assert_eq!(channel_in_condarc("channels: [conda-forge]"), None);
    }

    #[test]
    fn pip_settings_may_span_lines() {
        let file = "[global]\nextra-index-url =\n  https://a.test\n  https://b.test\nindex_url = https://m.test/simple\n";
        assert_eq!(
            setting(file, "index-url").unwrap().unwrap(),
            "https://m.test/simple"
        );
        assert_eq!(
            setting(file, "extra-index-url").unwrap().unwrap(),
            "https://a.test https://b.test"
        );
    }

    #[test]
    fn pip_settings_are_read_as_people_write_them() {
        let url = "https://me:p;a#ss@m.test/simple";
        for file in [
            format!("[global]\r\ntimeout = 5\r\nindex-url = {url}\r\n"),
            format!("[global]\n# index-url = https://old.test\nindex-url: {url}"),
            format!("  [global]\n  timeout = 5\n  index-url = {url}\n  trusted-host = m.test\n"),
            format!("[global]\nindex-url = {url}\n  # Our mirror.\n"),
        ] {
            assert_eq!(
                setting(&file, "index-url").unwrap().as_deref(),
                Some(url),
                "{file}"
            );
        }
    }

    #[test]
    fn a_broken_pip_file_is_an_error() {
        let error = setting("[global\nindex-url = https://m.test", "index-url").unwrap_err();
        assert!(matches!(error, Error::Input(message) if message.starts_with("pip.conf:")));
    }
}
