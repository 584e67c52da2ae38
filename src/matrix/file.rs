//! Defines the sections of `matrix.yaml` as types. The `section!` macro derives both the reader and
//! the JSON Schema from them, so this is the one place that lists the file's keys. Doc comments are
//! the schema's descriptions, and `=> "…"` marks a required key and tells the user what it is for.
//!
//! A cell is one combination of the matrix's values, and a var is an axis that the user defines. A
//! stray is a wrong or missing library that is arranged on purpose.
//!
//! Fields of type `Unchecked` are read later, by `validate`, so that one error does not hide the
//! next. `validate` also checks whatever involves several values, such as whether a name is a var.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::choices::{Choice, Flag, ToolkitPart, keyword_schema};
use super::quantities::{GpuCount, HistoryLength, MemorySize, ProcessCount, TimeLimit};
use super::scalars::{
    Argv, ArtifactPattern, BuildName, Checksum, DataName, DownloadUrl, EnvName, FilePatterns,
    FormatNumber, IndexUrl, PackageEntry, SearchPlace, Text, Tool, VarName, VersionNumber,
    WheelPath, Word,
};
use crate::catalog;
use crate::model::{Axis, Cause, Operation, VersionRule};
use crate::util::yaml::{
    self, Checked, FromYaml, List, Mapping, Node, NonEmptyList, Unchecked, section,
};

/// The key of `axes` under which Python packages are axes.
pub const PACKAGE_AXES: &str = "packages";
/// The name of an axis, a var or a Python package.
const KEY_PATTERN: &str = "^[a-z0-9_][a-z0-9_-]*$";

/// Returns the JSON Schema of `matrix.yaml`.
pub fn schema() -> Value {
    let mut schema = yaml::schema_for::<MatrixSections>().to_value();
    // Unlike a section, the file may not be empty.
    schema["type"] = "object".into();
    schema
}

section! {
    /// The combinations to test, and what runs in each.
    #[schemars(title = "knowngood matrix.yaml")]
    pub struct MatrixSections {
        /// The format of this file.
        #[expect(dead_code, reason = "reading it is the whole check")]
        version: Option<FormatNumber>,
        /// The title of the results.
        name: Option<Unchecked<Word>>,
        /// Every combination of these values and of `vars` is a cell.
        axes: Option<Unchecked<AxisTable>>,
        /// Free axes: KNOWNGOOD_<NAME> in commands, and {name} in this file.
        vars: Option<Unchecked<Mapping<VarName, List<Word>>>>,
        /// Frameworks of your own, and further builds of the built-in ones.
        frameworks: Option<Unchecked<Mapping<Word, FrameworkSection>>>,
        /// Python requirements, your project's folder, wheel, sdist or git URL, `-r FILE`, `-c FILE` or `--group NAME`.
        #[schemars(default)]
        packages: List<Unchecked<Word>>,
        /// How the projects under `packages` are built from their sources.
        build: Option<Unchecked<ProjectBuildSection>>,
        /// Variables for every check.
        env: Option<Unchecked<Mapping<EnvName, Text>>>,
        /// Combinations to leave out.
        #[schemars(default)]
        exclude: List<Unchecked<ExcludeRow>>,
        /// Further cells. A row has only the axes and vars that it names.
        #[schemars(default)]
        include: List<Unchecked<IncludeRow>>,
        /// Known failures: they stay red, and do not fail the run.
        #[schemars(default)]
        expect: List<Unchecked<ExpectationSection>>,
        /// Commands that run before a cell's workloads.
        #[schemars(default)]
        setup: List<Unchecked<SetupSection>>,
        /// What runs in each cell besides the load checks. The default is `builtin`.
        workloads: Option<List<Unchecked<WorkloadItem>>>,
        /// Named subsets of the cells; `default` applies when none is named.
        profiles: Option<Unchecked<Mapping<Word, ProfileSection>>>,
        /// What one cell may use.
        limits: Option<Unchecked<LimitsSection>>,
        /// How many earlier results each cell keeps, such as 20, or for how many days, such as 90d.
        history: Option<Unchecked<HistoryLength>>,
        /// Whether the site opens with the catalog: what to install, and a page for each package.
        catalog: Option<Unchecked<Flag>>,
    }
}

section! {
    /// Files of your own in place of a release.
    #[schemars(extend("oneOf" = [{ "required": ["path"] }, { "required": ["url", "sha256"] }]))]
    pub struct LayerSection {
        /// Its label in cell ids and tables.
        name: Unchecked<Word> => "label it in cell ids and tables",
        /// A folder or an archive, relative to this file.
        path: Option<Word>,
        /// An archive to download.
        url: Option<DownloadUrl>,
        /// The archive's checksum.
        sha256: Option<Checksum>,
    }
}

section! {
    /// An environment that exists already.
    #[schemars(extend("oneOf" = [{ "required": ["image"] }, { "required": ["lock"] }, { "required": ["python"] }]))]
    pub struct FromSection {
        /// Its label in cell ids and tables.
        name: Unchecked<Word> => "label it in cell ids and tables",
        /// The name of a container image, or a Dockerfile or its folder.
        image: Option<Word>,
        /// A uv.lock, a pylock.toml or a requirements file of exact versions.
        lock: Option<Word>,
        /// The lock's extras and dependency groups to install, besides the default ones.
        #[schemars(default)]
        groups: List<Word>,
        /// The folder of a virtual or conda environment on the runner.
        python: Option<Word>,
    }
}

section! {
    /// A way in which a machine is messy.
    pub struct StraySection {
        /// Its label in cell ids and tables.
        name: Unchecked<Word> => "label it in cell ids and tables",
        /// The CUDA release that the stray files come from.
        cuda: Option<VersionNumber>,
        /// The cuDNN release that the stray files come from.
        cudnn: Option<VersionNumber>,
        /// A folder or an archive, relative to this file.
        path: Option<Word>,
        /// An archive to download.
        url: Option<DownloadUrl>,
        /// The archive's checksum.
        sha256: Option<Checksum>,
        /// Where the stray copy lies: /usr/local/cuda/lib64, library-path or preload.
        at: Option<StrayPlace>,
        /// Patterns of the libraries that it overwrites.
        over: Option<FilePatterns>,
        /// Patterns of the libraries that are gone.
        remove: Option<FilePatterns>,
    }
}

/// Where a stray copy of a library lies.
#[derive(JsonSchema)]
#[schemars(with = "String")]
#[schemars(extend("pattern" = "^(/usr/local/cuda/lib64|library-path|preload)/*$"))]
pub enum StrayPlace {
    System,
    LibraryPath,
    Preload,
}

impl FromYaml for StrayPlace {
    fn from_yaml(node: &Node) -> Checked<Self> {
        match node.word()?.trim_end_matches('/') {
            "/usr/local/cuda/lib64" => Ok(Self::System),
            "library-path" => Ok(Self::LibraryPath),
            "preload" => Ok(Self::Preload),
            other => Err(node.error(format!(
                "a stray cannot be at `{other}`; use /usr/local/cuda/lib64, library-path or preload"
            ))),
        }
    }
}

/// The keys of a [`FrameworkSection`] that a built-in framework takes too.
pub const FRAMEWORK_ADDITIONS: [&str; 5] = ["index", "wheel", "builds", "needs", "toolkit"];

section! {
    /// A framework of your own, or additions to a built-in one.
    pub struct FrameworkSection {
        /// Its name in tables.
        title: Option<Word>,
        /// The Python package that holds it.
        package: Option<Unchecked<PackageEntry>>,
        /// The module that is imported.
        module: Option<Word>,
        /// The adapter that computes its operations.
        script: Option<Word>,
        /// What the script computes.
        #[schemars(default)]
        operations: List<Choice<Operation>>,
        /// How the loaded cuDNN must relate to the one it was built with.
        cudnn_rule: Option<Choice<VersionRule>>,
        /// Where it looks for cuDNN: `loader`, or folders inside site-packages.
        #[schemars(default)]
        search: List<SearchPlace>,
        /// The Python index that has its wheels.
        index: Option<Unchecked<IndexUrl>>,
        /// The path of its wheel, or a pattern.
        wheel: Option<Unchecked<WheelPath>>,
        /// Its builds, each for one CUDA.
        #[schemars(default)]
        builds: List<BuildSection>,
        /// Python requirements that it does not declare.
        #[schemars(default)]
        needs: List<PackageEntry>,
        /// Further parts of the CUDA toolkit that it loads.
        #[schemars(default)]
        toolkit: List<Choice<ToolkitPart>>,
    }
}

section! {
    /// One release of a framework, made for one CUDA.
    pub struct BuildSection {
        /// The release, or the series of releases.
        version: VersionNumber => "say which release it is",
        /// What follows the + in the framework axis.
        name: Option<BuildName>,
        /// The CUDA that it was built for.
        cuda: VersionNumber => "say which CUDA it was built for",
        /// The cuDNN that it was built with.
        cudnn: Option<VersionNumber>,
        /// The newest Python that it supports.
        python: Option<VersionNumber>,
        /// The Python index that has its wheels.
        index: Option<Unchecked<IndexUrl>>,
        /// The path of its wheel, or a pattern.
        wheel: Option<Unchecked<WheelPath>>,
    }
}

section! {
    /// How projects are built from their sources.
    pub struct ProjectBuildSection {
        /// nvcc, c++, or packages of conda-forge. The default follows from the sources.
        tools: Option<List<Tool>>,
        /// From its start, such as 90s or 5m. The default is an hour.
        timeout: Option<TimeLimit>,
        /// Whether the build is on the network.
        network: Option<Flag>,
    }
}

section! {
    /// A known failure.
    pub struct ExpectationSection {
        /// The cells that are known to fail, by their resolved values.
        r#where: Unchecked<SelectorTable> => "say which cells are known to fail",
        /// Only a failure with this cause is known.
        cause: Option<Choice<Cause>>,
        /// The footnote.
        why: Option<Text>,
    }
}

section! {
    /// A command that must pass before a cell's workloads run.
    pub struct SetupSection {
        /// Its label.
        name: Unchecked<Word> => "label the step",
        /// A list is a program and its arguments. Text goes to a shell.
        run: Argv => "say what the step does",
        /// From its start, such as 90s or 5m.
        timeout: Option<TimeLimit>,
        /// The cells that run it.
        r#where: Option<Unchecked<SelectorTable>>,
        /// Text that it must print.
        expect_output: Option<Word>,
        /// The memory that it needs, such as 8GiB.
        memory: Option<MemorySize>,
        /// nvcc, c++, or packages of conda-forge such as `cmake`.
        #[schemars(default)]
        tools: List<Tool>,
        /// Folders that it may read, each at $KNOWNGOOD_DATA/NAME.
        data: Option<Mapping<DataName, Word>>,
        /// Variables of the runner's that it gets. Their values are masked in all output.
        #[schemars(default)]
        secrets: List<EnvName>,
        /// Whether its cell is on the network.
        network: Option<Flag>,
        /// Patterns of the files to keep from $KNOWNGOOD_WORK, such as plots/*.png.
        #[schemars(default)]
        artifacts: List<ArtifactPattern>,
    }
}

/// The keys of a [`WorkloadSection`] that mean nothing without `run`.
pub const COMMAND_KEYS: [&str; 9] = [
    "expect_output",
    "memory",
    "tools",
    "gpu",
    "gpus",
    "data",
    "secrets",
    "network",
    "artifacts",
];

section! {
    /// A command of your own, or a built-in workload with settings.
    #[schemars(extend("dependencies" = command_keys_need_run()))]
    pub struct WorkloadSection {
        /// Its label, or the name of a built-in workload.
        name: Unchecked<Word> => "label the workload",
        /// A list is a program and its arguments. Text goes to a shell.
        run: Option<Argv>,
        /// From its start, such as 90s or 5m.
        timeout: Option<TimeLimit>,
        /// The cells that run it.
        r#where: Option<Unchecked<SelectorTable>>,
        /// Text that it must print.
        expect_output: Option<Word>,
        /// The memory that it needs, such as 8GiB.
        memory: Option<MemorySize>,
        /// nvcc, c++, or packages of conda-forge such as `cmake`.
        #[schemars(default)]
        tools: List<Tool>,
        /// Folders that it may read, each at $KNOWNGOOD_DATA/NAME.
        data: Option<Mapping<DataName, Word>>,
        /// Variables of the runner's that it gets. Their values are masked in all output.
        #[schemars(default)]
        secrets: List<EnvName>,
        /// Whether its cell is on the network.
        network: Option<Flag>,
        /// Patterns of the files to keep from $KNOWNGOOD_WORK, such as plots/*.png.
        #[schemars(default)]
        artifacts: List<ArtifactPattern>,
        /// Whether it must use a GPU.
        gpu: Option<Flag>,
        /// How many GPUs it needs.
        gpus: Option<Unchecked<GpuCount>>,
    }
}

fn command_keys_need_run() -> Map<String, Value> {
    Map::from_iter(COMMAND_KEYS.map(|key| (key.to_owned(), json!(["run"]))))
}

/// The name of a built-in workload, or a workload with its settings.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum WorkloadItem {
    Name(#[schemars(with = "String", example = &"builtin")] Unchecked<Word>),
    Section(Box<WorkloadSection>),
}

impl FromYaml for WorkloadItem {
    fn from_yaml(node: &Node) -> Checked<Self> {
        match node.text() {
            Some(_) => Ok(Self::Name(Unchecked::from_yaml(node)?)),
            None => Ok(Self::Section(Box::new(WorkloadSection::from_yaml(node)?))),
        }
    }
}

section! {
    /// A subset of the cells.
    pub struct ProfileSection {
        /// The cells that match any of these.
        #[schemars(default)]
        r#where: List<Unchecked<SelectorTable>>,
    }
}

section! {
    /// What one cell may use.
    pub struct LimitsSection {
        /// A container's memory, such as 8GiB.
        memory: Option<MemorySize>,
        /// A container's processes and threads.
        processes: Option<ProcessCount>,
        /// How long the driver may take to compile PTX.
        warm_up: Option<TimeLimit>,
    }
}

// The keys of the next four are axes and vars, which differ from file to file. `Scope` reads them.

/// The values of each axis.
#[derive(JsonSchema)]
#[schemars(schema_with = "axes_schema")]
#[schemars(extend("type" = ["object", "null"], "additionalProperties" = false))]
pub struct AxisTable;

/// Axes and vars with their values. Every combination of them is a cell.
#[derive(JsonSchema)]
#[schemars(schema_with = "row_schema", extend("type" = "object", "minProperties" = 1))]
pub struct IncludeRow;

/// Each axis or var with a value, a list of values or a range.
#[derive(JsonSchema)]
#[schemars(schema_with = "selector_schema", extend("type" = ["object", "null"]))]
pub struct SelectorTable;

/// A selector that names at least one axis or var.
#[derive(JsonSchema)]
#[schemars(schema_with = "selector_schema", extend("type" = "object", "minProperties" = 1))]
pub struct ExcludeRow;

/// Returns the words that an axis of versions takes besides versions.
pub fn keywords(axis: Axis) -> &'static [&'static str] {
    match axis {
        Axis::Cuda => &["latest", "bundled", "as-installed", "none"],
        Axis::Component(_) => &["latest", "bundled", "none"],
        Axis::Driver => &["auto", "latest"],
        Axis::Python => &["latest"],
        Axis::Framework | Axis::Stray => &["none"],
        Axis::Resolution => &["highest", "lowest", "as-released"],
        Axis::From => &["none"],
        Axis::Arch => &["x86_64", "aarch64", "amd64", "arm64"],
        Axis::Os | Axis::Gpu => &[],
    }
}

fn selector_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "propertyNames": { "pattern": KEY_PATTERN },
        "additionalProperties": generator.subschema_for::<NonEmptyList<Word>>(),
    })
}

fn axes_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut properties: Map<String, Value> = Axis::all()
        .map(|axis| (axis.key().to_owned(), axis_schema(axis, generator)))
        .collect();
    let packages = json!({
        "description": "Python packages as axes: a version, `last N`, a range, `match`, `latest` or `none`.",
        "type": ["object", "null"],
        "propertyNames": { "pattern": KEY_PATTERN },
        "additionalProperties": generator.subschema_for::<List<Word>>(),
    });
    properties.insert(PACKAGE_AXES.into(), packages);
    json_schema!({ "properties": properties })
}

fn row_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut properties = Map::new();
    for axis in Axis::all() {
        let mut values = axis_schema(axis, generator);
        // In a row, this key may mean a var, which takes any text.
        if axis.yields_to_var() {
            let text = generator.subschema_for::<NonEmptyList<Word>>();
            values = json!({ "description": values["description"], "anyOf": [values, text] });
        }
        properties.insert(axis.key().to_owned(), values);
    }

    let mut schema = selector_schema(generator);
    schema.insert("properties".into(), properties.into());
    schema
}

/// Returns the schema of one axis: a value, or a list of them.
fn axis_schema(axis: Axis, generator: &mut SchemaGenerator) -> Value {
    let keyword = keyword_schema(keywords(axis));
    let version = generator.subschema_for::<VersionNumber>();
    let layer = generator.subschema_for::<LayerSection>();
    let word = generator.subschema_for::<Word>();

    let (value, description) = match axis {
        Axis::Cuda | Axis::Component(_) => (
            json!({ "anyOf": [version, keyword, layer] }),
            format!(
                "{} versions. A prefix means its newest release.",
                axis.title()
            ),
        ),
        Axis::Driver => (
            json!({ "anyOf": [version, keyword, layer] }),
            "Driver branches or versions; `auto` is the runner's.".into(),
        ),
        Axis::Python => (
            json!({ "anyOf": [version, keyword] }),
            "Python versions.".into(),
        ),
        Axis::Framework => {
            let names: Vec<&String> = catalog::frameworks()
                .iter()
                .map(|framework| &framework.name)
                .collect();
            (
                json!({ "type": "string", "pattern": r"^\s*[A-Za-z][^@]*$", "examples": names }),
                "`none`, or NAME [VERSION][+BUILD]. The version may be `last N` or a range.".into(),
            )
        }
        Axis::Os => (
            json!({ "allOf": [word], "examples": catalog::base_image().names() }),
            "A base image, any other image, a SIF file, a Dockerfile or its folder, or `windows`.".into(),
        ),
        Axis::Arch => (json!(keyword), "Processors. Left out, it is the runner's.".into()),
        Axis::Gpu => (
            word.to_value(),
            "An architecture such as sm_90, or words of a model's name.".into(),
        ),
        Axis::Stray => (
            json!({ "anyOf": [keyword, generator.subschema_for::<StraySection>()] }),
            "Ways in which a machine is messy.".into(),
        ),
        Axis::Resolution => (
            json!(keyword),
            "Whether dependencies get their newest releases, their oldest, or those of the framework's day.".into(),
        ),
        Axis::From => (
            json!({ "anyOf": [keyword, generator.subschema_for::<FromSection>()] }),
            "Environments that exist already, and are tested as they are.".into(),
        ),
    };
    json!({
        "description": description,
        "anyOf": [{ "type": "array", "minItems": 1, "items": value }, value],
    })
}
