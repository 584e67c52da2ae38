//! Defines the names, URLs, paths and other kinds of text in a matrix file. Each type has a
//! `FromYaml` implementation, which checks a value, and a JSON Schema for editors.
//!
//! Doc comments here are the schema's descriptions. A schema must accept all that `from_yaml` does,
//! so it also allows a number wherever YAML would parse unquoted text, such as `12.9`, as one.

use schemars::JsonSchema;
use url::Url;

use super::requirement::{EntryKind, PackageRequirement};
use crate::model::{Artifact, Axis, Version};
use crate::util::digest;
use crate::util::yaml::{Checked, FromYaml, List, Node, NonEmptyList};

/// Names that no var (an axis that the user defines) may have. Commands get a var as
/// `KNOWNGOOD_<NAME>`, and knowngood uses these names itself.
const RESERVED_NAMES: [&str; 4] = ["work", "cell", "cache", "here"];

/// The pattern of a var's name.
pub const VAR_PATTERN: &str = "^[a-z_][a-z0-9_]*$";

/// One line of text.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "number", "boolean"], "pattern" = r"\S"))]
pub struct Word(pub String);

impl FromYaml for Word {
    fn from_yaml(node: &Node) -> Checked<Self> {
        Ok(Self(node.word()?.to_owned()))
    }
}

/// Any text, which may be empty or span lines.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "number", "boolean"]))]
pub struct Text(pub String);

impl FromYaml for Text {
    fn from_yaml(node: &Node) -> Checked<Self> {
        Ok(Self(node.verbatim()?.to_owned()))
    }
}

/// The number of the file's format.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "number"], "enum" = [1, "1", "1.0"]))]
pub struct FormatNumber;

impl FromYaml for FormatNumber {
    fn from_yaml(node: &Node) -> Checked<Self> {
        match node.word()? {
            "1" | "1.0" => Ok(Self),
            other => Err(node.error(format!(
                "this is format {other}, and this knowngood reads format 1; upgrade it, or write `version: 1`"
            ))),
        }
    }
}

/// Numbers with dots between them.
#[derive(JsonSchema)]
#[schemars(extend(
    "type" = ["string", "number"],
    "pattern" = r"^\s*[0-9]+(\.[0-9]+)*\s*$",
    "minimum" = 0,
))]
pub struct VersionNumber(#[schemars(with = "String")] pub Version);

impl FromYaml for VersionNumber {
    fn from_yaml(node: &Node) -> Checked<Self> {
        match node.word()?.parse::<Version>() {
            Ok(version) => Ok(Self(version)),
            Err(error) => Err(node.error(error.to_string())),
        }
    }
}

/// An http or https URL.
#[derive(JsonSchema)]
#[schemars(extend("pattern" = "^[hH][tT][tT][pP][sS]?://"))]
pub struct DownloadUrl(#[schemars(with = "String")] pub Url);

impl FromYaml for DownloadUrl {
    fn from_yaml(node: &Node) -> Checked<Self> {
        match Url::parse(node.word()?) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err(node.error("this is no http or https URL; use `path` for a file")),
        }
    }
}

/// The http or https URL of a Python index. It may hold placeholders.
#[derive(JsonSchema)]
#[schemars(extend("pattern" = r"^\s*https?://"))]
pub struct IndexUrl(pub String);

impl FromYaml for IndexUrl {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let url = node.word()?;
        let is_http = url.starts_with("http://") || url.starts_with("https://");
        if !is_http || url.contains(char::is_whitespace) {
            return Err(node.error("this is no http or https URL; use `wheel` for a file"));
        }
        Ok(Self(url.to_owned()))
    }
}

/// The path of a wheel. It may hold wildcards and placeholders.
#[derive(JsonSchema)]
#[schemars(extend("pattern" = r"\.whl\s*$"))]
pub struct WheelPath(pub String);

impl FromYaml for WheelPath {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let path = node.word()?;
        if !path.ends_with(".whl") || path.contains("://") {
            return Err(node
                .error("write the path of a wheel, such as dist/*.whl; a URL goes under `index`"));
        }
        Ok(Self(path.to_owned()))
    }
}

/// A SHA-256 digest in hexadecimal.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "number"], "pattern" = "^[0-9A-Fa-f]{64}$"))]
pub struct Checksum(pub String);

impl FromYaml for Checksum {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let sha256 = node.word()?.to_lowercase();
        if !digest::is_sha256(&sha256) {
            return Err(
                node.error("a sha256 has 64 hexadecimal digits; `sha256sum FILE` prints it")
            );
        }
        Ok(Self(sha256))
    }
}

/// The name of a var.
#[derive(JsonSchema)]
#[schemars(extend("pattern" = VAR_PATTERN, "not" = { "enum": unavailable_var_names() }))]
pub struct VarName(pub String);

/// Returns the reserved names, and those of the axes that a var may not replace.
fn unavailable_var_names() -> Vec<&'static str> {
    let axes = Axis::all().filter(|axis| !axis.yields_to_var());
    axes.map(Axis::key).chain(RESERVED_NAMES).collect()
}

impl FromYaml for VarName {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let name = node.word()?;
        let message = if !is_identifier(name) || name != name.to_lowercase() {
            format!("`{name}` cannot name a var; use lower-case letters, digits and _")
        } else if Axis::from_key(name).is_some_and(|axis| !axis.yields_to_var()) {
            format!("`{name}` is an axis; move it under `axes`")
        } else if RESERVED_NAMES.contains(&name) {
            format!("knowngood uses the name `{name}` itself; give the var another")
        } else {
            return Ok(Self(name.to_owned()));
        };
        Err(node.error(message))
    }
}

/// The name of an environment variable.
#[derive(JsonSchema)]
#[schemars(extend("pattern" = "^[A-Za-z_][A-Za-z0-9_]*$"))]
pub struct EnvName(pub String);

impl FromYaml for EnvName {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let name = node.word()?;
        if !is_identifier(name) {
            return Err(node.error(format!(
                "`{name}` cannot name a variable; use letters, digits and _"
            )));
        }

        // Windows ignores the letter case of these names.
        let effective = if cfg!(windows) {
            name.to_uppercase()
        } else {
            name.to_owned()
        };
        if effective.starts_with("KNOWNGOOD_")
            || effective.starts_with("LD_DEBUG")
            || effective.ends_with("_VISIBLE_DEVICES")
        {
            return Err(node.error(format!("knowngood sets `{name}` itself; remove it")));
        }
        Ok(Self(name.to_owned()))
    }
}

fn is_identifier(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit()) && is_alphanumeric_or(name, "_")
}

/// Whether a text has only ASCII letters, digits and the given punctuation.
pub fn is_alphanumeric_or(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// A Python requirement, or the path of a wheel.
#[derive(JsonSchema)]
pub struct PackageEntry(#[schemars(with = "Word")] pub String);

impl FromYaml for PackageEntry {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let entry = node.word()?;
        match PackageRequirement::parse(entry) {
            Ok(read) if read.kind == EntryKind::Named => Ok(Self(entry.to_owned())),
            Ok(_) => Err(node.error(
                "write a requirement such as numpy<2 here; files and URLs go under `wheel` or `packages`",
            )),
            Err(error) => Err(node.error(error.to_string())),
        }
    }
}

/// Letters and digits, such as cu128.
#[derive(JsonSchema)]
pub struct BuildName(#[schemars(with = "Word")] pub String);

impl FromYaml for BuildName {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let name = node.word()?.to_lowercase();
        if !is_alphanumeric_or(&name, "") {
            return Err(node.error(format!(
                "`{name}` cannot follow a +; use letters and digits"
            )));
        }
        Ok(Self(name))
    }
}

/// `loader`, or a folder.
#[derive(JsonSchema)]
pub struct SearchPlace(#[schemars(with = "Word")] pub String);

impl FromYaml for SearchPlace {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let place = node.word()?.trim_end_matches('/');
        let mut parts = place.strip_prefix('/').unwrap_or(place).split('/');
        if parts.any(|part| matches!(part, "" | "." | "..")) {
            return Err(node.error(
                "write `loader`, or a folder inside site-packages such as nvidia/cudnn/lib",
            ));
        }
        Ok(Self(place.to_owned()))
    }
}

/// Patterns of file names, such as libcudnn_ops.so*.
#[derive(JsonSchema)]
pub struct FilePatterns(#[schemars(with = "NonEmptyList<Word>")] pub Vec<String>);

impl FromYaml for FilePatterns {
    fn from_yaml(list: &Node) -> Checked<Self> {
        if list.items().is_empty() {
            return Err(list.error("no files are named; write patterns such as [libcudnn_ops.so*]"));
        }
        let mut patterns = Vec::new();
        for node in list.items() {
            let pattern = node.word()?;
            if let Err(error) = globset::Glob::new(pattern) {
                return Err(node.error(format!(
                    "{error}; write a file name such as libcudnn_ops.so*"
                )));
            }
            patterns.push(pattern.to_owned());
        }
        Ok(Self(patterns))
    }
}

/// A program and its arguments, or a shell script.
#[derive(JsonSchema)]
pub struct Argv(#[schemars(with = "NonEmptyList<Text>")] pub Vec<String>);

impl FromYaml for Argv {
    fn from_yaml(node: &Node) -> Checked<Self> {
        if let Some(script) = node.text()
            && !script.trim().is_empty()
        {
            return Ok(Self(["sh", "-ec", script].map(str::to_owned).into()));
        }
        let Some(program) = node.items().first() else {
            return Err(node.error("`run` is empty; write a command such as [python, smoke.py]"));
        };
        // Arguments may be empty or span lines, but the program's name may not.
        program.word()?;
        let argv = List::<Text>::from_yaml(node)?.0;
        Ok(Self(argv.into_iter().map(|Text(text)| text).collect()))
    }
}

/// A name and perhaps a version, such as `cmake`, `gxx 14` or `ninja >=1.11`.
#[derive(JsonSchema)]
pub struct Tool(#[schemars(with = "Word")] pub String);

impl FromYaml for Tool {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let word = node.word()?.to_lowercase();
        let (name, bounds) = word.split_at(word.find([' ', '=', '<', '>']).unwrap_or(word.len()));
        let bounds = bounds.replace(' ', "");

        if matches!(name, "nvcc" | "c++") {
            if !bounds.is_empty() {
                return Err(node.error(
                    "nvcc follows the cell's CUDA; for another compiler, add one such as `gxx 14`",
                ));
            }
            return Ok(Self(name.to_owned()));
        }
        if name.is_empty()
            || !is_alphanumeric_or(name, "-_.")
            || !is_alphanumeric_or(&bounds, ".*,<>=!")
        {
            return Err(node.error(
                "a tool is nvcc, c++, or a package of conda-forge such as `cmake` or `gxx 14`",
            ));
        }

        // A bare version means all releases that start with it, which conda writes as `gxx 14.*`.
        let series = bounds.trim_start_matches('=');
        if series.parse::<Version>().is_ok() {
            return Ok(Self(format!("{name} {series}.*")));
        }
        Ok(Self(format!("{name} {bounds}").trim_end().to_owned()))
    }
}

/// The name under which a command sees a data folder.
#[derive(JsonSchema)]
#[schemars(extend("pattern" = "^[A-Za-z0-9_-][A-Za-z0-9_.-]*$"))]
pub struct DataName(pub String);

impl FromYaml for DataName {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let name = node.word()?;
        if name.starts_with('.') || !is_alphanumeric_or(name, "-_.") {
            return Err(node.error(format!(
                "`{name}` cannot name a data folder; write NAME: PATH, with letters, digits, - and _ in the name"
            )));
        }
        Ok(Self(name.to_owned()))
    }
}

/// A pattern of paths inside $KNOWNGOOD_WORK.
#[derive(JsonSchema)]
pub struct ArtifactPattern(#[schemars(with = "Word")] pub String);

impl FromYaml for ArtifactPattern {
    fn from_yaml(node: &Node) -> Checked<Self> {
        let written = node.word()?;
        let pattern = written
            .trim_start_matches("$KNOWNGOOD_WORK/")
            .trim_start_matches("./")
            .trim_end_matches('/');
        if !Artifact::is_safe_path(pattern) || globset::Glob::new(pattern).is_err() {
            return Err(node.error(format!(
                "`{written}` is no pattern inside $KNOWNGOOD_WORK; write one such as plots/*.png"
            )));
        }
        Ok(Self(pattern.to_owned()))
    }
}
