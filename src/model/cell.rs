//! Defines a cell, which is one combination of the values in a matrix. Each value belongs to an
//! axis such as `cuda`, or to a var (an axis that the user defines). Values here are as the matrix
//! wrote them, before `12` or `latest` is resolved to an exact release.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Arch, Axis, Command, Component, Coordinates, Framework, Gpu, Platform, Version, Workload,
};

/// One combination of a matrix, with the workloads that it is to run.
#[derive(Clone, Debug)]
pub struct Cell {
    /// Its values as `key=value,key=value`, which identify it in selectors and results.
    pub id: String,
    coordinates: Vec<Arc<Coordinate>>,
    pub workloads: Vec<Arc<Workload>>,
    /// Whether its `os` is an image of the user's to which nothing is added, and is to be searched
    /// for libraries and frameworks like one that `from` names.
    pub tests_its_image: bool,
}

/// One value of an axis or a var.
#[derive(Clone, Debug)]
pub struct Coordinate {
    pub key: String,
    /// The axis that the key names, or `None` for a var or a Python package.
    pub axis: Option<Axis>,
    /// The value as the matrix wrote it.
    pub text: String,
    pub setting: Setting,
}

/// What the text of a value means.
#[derive(Clone, Debug)]
pub enum Setting {
    /// A release of CUDA, the driver, Python or a component (a library such as cuDNN or NCCL).
    Layer(VersionRequest),
    /// A release of a framework, with the catalog entry of that framework.
    Framework(FrameworkRequest, &'static Framework),
    Stray(Stray),
    /// A release of the Python package that the key names.
    Package(PackageChoice),
    Resolution(Resolution),
    From(Existing),
    /// Nothing beyond the text itself, as for a var, an `os`, a `gpu` or `none`.
    Text,
}

/// Which release of CUDA, a component, the driver or Python a cell asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum VersionRequest {
    /// The axis is left out or `auto`, so the release follows from the rest of the cell.
    Implied,
    /// The cell is to have none.
    None,
    /// Whatever installing the cell's framework brings.
    Bundled,
    /// As `Bundled`, and the cell's programs get no help in finding it. Only `cuda` can be this.
    AsInstalled,
    Latest,
    /// The newest release that starts with these numbers.
    Series(Version),
    /// The user's own files.
    Custom(CustomLayer),
}

/// Which release of a Python package a cell asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum PackageChoice {
    /// The cell does not ask for the package.
    None,
    /// The newest release that fits the cell's other requirements.
    Match,
    Latest,
    /// The newest release that these bounds allow, such as `==0.27.*`.
    Pinned(String),
}

/// Which releases a cell's dependencies get.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Resolution {
    #[default]
    Highest,
    /// The oldest release that each direct requirement allows.
    Lowest,
    /// The newest ones on the day on which the framework was released.
    AsReleased,
}

/// An environment that exists already. Paths are relative to the matrix file.
#[derive(Clone, Debug)]
pub enum Existing {
    /// The name of a container image, or the path of a Dockerfile.
    Image(String),
    /// A lock file, and those of its extras and groups to install besides the default ones.
    Lock { file: PathBuf, groups: Vec<String> },
    /// The folder of a virtual or conda environment.
    Python(PathBuf),
}

/// A named set of the user's own files that stands in for a release.
#[derive(Clone, Debug, PartialEq)]
pub struct CustomLayer {
    pub name: String,
    pub origin: Origin,
}

/// Where the user's own files come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// A folder or an archive, relative to the matrix file.
    Path(PathBuf),
    /// An archive to download.
    Url { url: url::Url, sha256: String },
}

/// Which framework a cell asks for, as in `torch 2.9+cu130`.
#[derive(Clone, Debug, PartialEq)]
pub struct FrameworkRequest {
    pub name: String,
    /// The series, or `None` for the latest.
    pub version: Option<Version>,
    /// The text after `+`, such as `cu130`.
    pub build: Option<String>,
}

/// A value of the `stray` axis, which imitates a machine with leftover or missing libraries.
#[derive(Clone, Debug)]
pub struct Stray {
    pub name: String,
    pub action: StrayAction,
}

/// What a stray does to a cell's libraries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StrayAction {
    /// Puts a copy in `/usr/local/cuda/lib64`.
    InSystem(StraySource),
    /// Puts a copy at the front of the library path.
    OnLibraryPath(StraySource),
    /// Names a copy of cuDNN's main library or of the CUDA runtime in `LD_PRELOAD`, and puts its
    /// folder on the library path.
    Preloaded(StraySource),
    /// Overwrites the libraries that match these patterns with the source's.
    Over(StraySource, Vec<String>),
    /// Removes the libraries that match these patterns.
    Remove(Vec<String>),
}

/// Where a stray copy comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StraySource {
    Cuda(Version),
    Cudnn(Version),
    Custom(Origin),
}

impl Cell {
    /// Creates a cell with these values, in any order, and no workloads.
    pub fn new(mut coordinates: Vec<Arc<Coordinate>>) -> Self {
        coordinates.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        let mut id = String::new();
        for coordinate in &coordinates {
            if !id.is_empty() {
                id.push(',');
            }
            id.push_str(&coordinate.key);
            id.push('=');
            for character in coordinate.text.chars() {
                // An id is also a selector, in which these characters have a meaning.
                if matches!(character, ',' | '|' | '\\') {
                    id.push('\\');
                }
                id.push(character);
            }
        }
        Self {
            id,
            coordinates,
            workloads: Vec::new(),
            tests_its_image: false,
        }
    }

    /// Creates a cell from the text of its values alone, such as a stored result's `axes`.
    pub fn from_axes(axes: &Coordinates) -> Self {
        let coordinates = axes.iter().map(|(key, text)| Coordinate {
            key: key.clone(),
            axis: Axis::from_key(key),
            text: text.clone(),
            setting: Setting::Text,
        });
        Self::new(coordinates.map(Arc::new).collect())
    }

    /// Returns a cell like this one with one value replaced or added, and with no workloads.
    pub fn with(&self, coordinate: Arc<Coordinate>) -> Self {
        let others = self
            .coordinates
            .iter()
            .filter(|other| other.key != coordinate.key)
            .cloned();
        Self::new(others.chain([Arc::clone(&coordinate)]).collect())
    }

    /// Returns the value of every axis and var as the matrix wrote it.
    pub fn axes(&self) -> Coordinates {
        self.coordinates
            .iter()
            .map(|coordinate| (coordinate.key.clone(), coordinate.text.clone()))
            .collect()
    }

    /// Returns the value of an axis or var as the matrix wrote it.
    pub fn written(&self, key: &str) -> Option<&str> {
        let coordinate = self
            .coordinates
            .iter()
            .find(|coordinate| coordinate.key == key)?;
        Some(&coordinate.text)
    }

    /// Returns the value of an axis as the matrix wrote it.
    pub fn text(&self, axis: Axis) -> Option<&str> {
        self.coordinate(axis)
            .map(|coordinate| coordinate.text.as_str())
    }

    /// Returns the axis that a key means in this cell, or `None` if it means a var.
    pub fn axis(&self, key: &str) -> Option<Axis> {
        match self
            .coordinates
            .iter()
            .find(|coordinate| coordinate.key == key)
        {
            Some(coordinate) => coordinate.axis,
            None => Axis::from_key(key),
        }
    }

    /// Returns the axis by whose rules a selector compares a key's values. A Python package has
    /// series of releases, as CUDA does.
    pub fn compared_as(&self, key: &str) -> Option<Axis> {
        let is_package = self.packages().any(|(name, _)| name == key);
        self.axis(key).or(is_package.then_some(Axis::Cuda))
    }

    /// Returns the value that a selector such as `--only` is matched against: the written one, or
    /// the default of an axis that was left out.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.written(key).or_else(|| match Axis::from_key(key)? {
            Axis::Driver => Some("auto"),
            Axis::Framework | Axis::Stray | Axis::From => Some("none"),
            Axis::Resolution => Some("highest"),
            Axis::CUDNN if self.framework().is_none() => Some("none"),
            _ => None,
        })
    }

    /// Returns which CUDA, component, driver or Python the cell asks for.
    pub fn request(&self, axis: Axis) -> &VersionRequest {
        match self.coordinate(axis).map(|coordinate| &coordinate.setting) {
            Some(Setting::Layer(request)) => request,
            _ => &VersionRequest::Implied,
        }
    }

    /// Returns the framework that the cell asks for.
    pub fn framework(&self) -> Option<&FrameworkRequest> {
        match &self.coordinate(Axis::Framework)?.setting {
            Setting::Framework(request, _) => Some(request),
            _ => None,
        }
    }

    /// Returns the catalog entry of the cell's framework.
    pub fn framework_spec(&self) -> Option<&'static Framework> {
        match self.coordinate(Axis::Framework)?.setting {
            Setting::Framework(_, framework) => Some(framework),
            _ => None,
        }
    }

    /// Returns each Python package that is an axis, with the release that the cell asks for.
    pub fn packages(&self) -> impl Iterator<Item = (&str, &PackageChoice)> {
        let coordinates = self.coordinates.iter();
        coordinates.filter_map(|coordinate| match &coordinate.setting {
            Setting::Package(choice) => Some((coordinate.key.as_str(), choice)),
            _ => None,
        })
    }

    /// Returns its processor: the one that it names or that its GPU comes with, or else this
    /// machine's.
    pub fn arch(&self) -> Arch {
        let written = self.text(Axis::Arch).and_then(|text| text.parse().ok());
        let is_arm_card = self.text(Axis::Gpu).is_some_and(Gpu::comes_with_arm);
        written
            .or(is_arm_card.then_some(Arch::Aarch64))
            .unwrap_or(Platform::HOST.arch)
    }

    /// Returns the platform that its packages are chosen for.
    pub fn platform(&self) -> Platform {
        Platform {
            arch: self.arch(),
            ..Platform::HOST
        }
    }

    pub fn resolution(&self) -> Resolution {
        match self.coordinate(Axis::Resolution).map(|it| &it.setting) {
            Some(Setting::Resolution(resolution)) => *resolution,
            _ => Resolution::default(),
        }
    }

    /// Returns the environment that its `from` names.
    pub fn existing(&self) -> Option<&Existing> {
        match &self.coordinate(Axis::From)?.setting {
            Setting::From(existing) => Some(existing),
            _ => None,
        }
    }

    /// Whether its libraries and frameworks are not chosen, but looked for once it has started.
    pub fn is_surveyed(&self) -> bool {
        self.tests_its_image || self.existing().is_some()
    }

    /// Whether it has what a plain install of its framework gives, and nothing else.
    pub fn is_as_installed(&self) -> bool {
        *self.request(Axis::Cuda) == VersionRequest::AsInstalled
    }

    /// Returns the user's own set-up steps and workloads.
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.workloads
            .iter()
            .filter_map(|workload| workload.command.as_ref())
    }

    pub fn stray(&self) -> Option<&Stray> {
        match &self.coordinate(Axis::Stray)?.setting {
            Setting::Stray(stray) => Some(stray),
            _ => None,
        }
    }

    /// Whether the cell gets this component. If the axis is left out, a cell with a framework still
    /// gets cuDNN, but no other component.
    pub fn has_component(&self, component: Component) -> bool {
        match self.request(Axis::Component(component)) {
            VersionRequest::Implied => component == Component::CUDNN && self.framework().is_some(),
            request => *request != VersionRequest::None,
        }
    }

    fn has_any_component(&self) -> bool {
        Component::axes().any(|component| self.has_component(component))
    }

    /// Whether the cell gets a CUDA toolkit. A framework or a component implies one.
    pub fn has_cuda(&self) -> bool {
        match self.request(Axis::Cuda) {
            VersionRequest::Implied => self.framework().is_some() || self.has_any_component(),
            request => *request != VersionRequest::None,
        }
    }

    /// Whether the cell has any GPU library, or may turn out to. One that has none gets no driver
    /// and no load checks.
    pub fn has_stack(&self) -> bool {
        self.has_cuda()
            || self.has_any_component()
            || self.framework().is_some()
            || self.is_surveyed()
    }

    fn coordinate(&self, axis: Axis) -> Option<&Coordinate> {
        self.coordinates
            .iter()
            .find(|coordinate| coordinate.axis == Some(axis))
            .map(Arc::as_ref)
    }
}

impl Coordinate {
    /// Orders axes as [`Axis`] does, and vars after them by name.
    fn sort_key(&self) -> (bool, Option<Axis>, &str) {
        (self.axis.is_none(), self.axis, &self.key)
    }
}

impl PackageChoice {
    /// Whether the cell gets this release whatever other packages pin.
    pub fn names_a_release(&self) -> bool {
        matches!(self, Self::Pinned(_) | Self::Latest)
    }
}

impl VersionRequest {
    /// Whether the library must be the one that the framework carries or pins.
    pub fn is_from_framework(&self) -> bool {
        matches!(self, Self::Bundled | Self::AsInstalled)
    }

    /// Returns the numbers that were asked for, if any were.
    pub fn series(&self) -> Option<&Version> {
        match self {
            Self::Series(version) => Some(version),
            _ => None,
        }
    }
}

impl FrameworkRequest {
    /// Parses `NAME [VERSION][+BUILD]`. Returns `None` if what follows the name is no version.
    pub fn parse(text: &str) -> Option<Self> {
        let (text, build) = match text.split_once('+') {
            Some((text, build)) => (text, Some(build.trim().to_owned())),
            None => (text, None),
        };
        let (name, version) = text
            .trim()
            .split_once(' ')
            .unwrap_or((text.trim(), "latest"));
        let version = match version.trim() {
            "latest" => None,
            numbers => Some(numbers.parse().ok()?),
        };
        Some(Self {
            name: name.to_owned(),
            version,
            build,
        })
    }
}

impl StrayAction {
    /// Returns where its copy comes from, if it adds one.
    pub fn source(&self) -> Option<&StraySource> {
        match self {
            Self::InSystem(source)
            | Self::OnLibraryPath(source)
            | Self::Preloaded(source)
            | Self::Over(source, _) => Some(source),
            Self::Remove(_) => None,
        }
    }
}
