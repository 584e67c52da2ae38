//! Resolves a cell to its recipe, downloading none of its layers.

use std::path::Path;

use super::catalogue::{Request, cudnn_flavour};
use super::fetcher::Fetcher;
use super::package::{Package, Source};
use super::pypi::Target;
use super::recipe::{DEFAULT_PYTHON, Image, Recipe, Supply};
use super::wheel;
use crate::matrix::{Settings, template};
use crate::model::{Cell, Coordinates, FrameworkPick, HostOs, Obstacle, Origin, Pick, StraySource, Version};
use crate::rules::{self, BuildChoice, Framework, FrameworkBuild};

/// Assumed of a user's own image when wheels are chosen for it.
const OTHER_IMAGES_GLIBC: [u32; 2] = [2, 28];

/// What the runner has decided for a cell.
pub struct Circumstances {
    /// The cell brings its own user-mode driver.
    pub driver_layer: bool,
    /// `None` where cells run in images.
    pub host: Option<HostOs>,
    /// The cell will not run here, so it only matters whether its stack exists.
    pub stack_only: bool,
}

pub struct Resolver<'a> {
    pub fetcher: &'a Fetcher,
    pub settings: &'a Settings,
    /// The matrix file.
    pub file: &'a Path,
}

impl Resolver<'_> {
    /// The recipe as far as it got, so that a cell that cannot run still shows what was resolved.
    pub async fn resolve(&self, cell: &Cell, runner: &Circumstances) -> (Recipe, Option<Obstacle>) {
        let mut recipe = Recipe::default();
        let obstacle = self.fill(&mut recipe, cell, runner).await.err();
        (recipe, obstacle)
    }

    async fn fill(&self, recipe: &mut Recipe, cell: &Cell, runner: &Circumstances) -> Result<(), Obstacle> {
        let as_written =
            cell.axes().into_iter().filter(|(key, _)| key == "stray" || self.settings.vars.contains(key));
        recipe.resolved.extend(as_written);
        // That no build exists outranks that this runner cannot test it, so the second waits for the first.
        let mut untested = None;
        let mut defer = |outcome: Result<(), Obstacle>| match outcome {
            Err(obstacle @ Obstacle::Untested(_)) => {
                untested.get_or_insert(obstacle);
                Ok(())
            }
            other => other,
        };
        let build = self.stack(recipe, cell).await?;
        recipe.build = build;
        if runner.stack_only {
            return Ok(());
        }
        if let Some(framework) = cell.framework().and_then(|pick| rules::framework(&pick.name)) {
            defer(within_reach(framework, build))?;
        }
        if runner.driver_layer {
            defer(self.driver(recipe, cell).await)?;
        }
        self.stray(recipe, cell).await?;
        if let Some(obstacle) = untested {
            return Err(obstacle);
        }
        let glibc = self.image(recipe, cell, runner).await?;
        self.python(recipe, cell, build, glibc).await
    }

    /// CUDA and cuDNN, each of which may follow from the other or from the framework's build.
    async fn stack(
        &self,
        recipe: &mut Recipe,
        cell: &Cell,
    ) -> Result<Option<&'static FrameworkBuild>, Obstacle> {
        match cell.pick("cuda") {
            Pick::Custom(layer) => recipe.cuda = self.own(&layer.name, &layer.origin)?,
            pick @ (Pick::Series(_) | Pick::Latest) => {
                recipe.cuda = self.pinned(Request::Cuda(pick.series().cloned())).await?
            }
            Pick::Implied | Pick::Bundled | Pick::None => {}
        }
        note(&mut recipe.resolved, cell, "cuda", &recipe.cuda);
        let build = cell
            .framework()
            .map(|pick| choose_build(pick, recipe.cuda.version.as_ref()))
            .transpose()?
            .flatten();
        if let Some(axis) = ["cuda", "cudnn"].into_iter().find(|axis| *cell.pick(axis) == Pick::Bundled) {
            return match cell.framework().and_then(|pick| rules::framework(&pick.name)) {
                None => {
                    Err(Obstacle::Unavailable(format!("`{axis}: bundled` needs a framework to bundle it.")))
                }
                Some(framework) if within_reach(framework, build).is_err() => Ok(build),
                Some(framework) => Err(Obstacle::Unavailable(format!(
                    "This {} neither carries nor pins a {axis}.",
                    framework.title
                ))),
            };
        }
        if let (Pick::Implied, Some(build)) = (cell.pick("cuda"), build) {
            recipe.cuda = self.pinned(Request::Cuda(Some(build.cuda.clone()))).await?;
            note(&mut recipe.resolved, cell, "cuda", &recipe.cuda);
        }
        let series = match (cell.pick("cudnn"), build) {
            (pick @ (Pick::Series(_) | Pick::Latest), _) => Some(pick.series().cloned()),
            (Pick::Implied, Some(build)) => Some(Some(build.cudnn.truncated(3))),
            _ => None,
        };
        if let Some(series) = series {
            let pin = self
                .fetcher
                .pin(&Request::Cudnn(series, recipe.cuda.version.as_ref().map(cudnn_flavour)))
                .await?;
            if *cell.pick("cuda") == Pick::Implied && build.is_none() {
                recipe.cuda = self.pinned(Request::Cuda(pin.for_cuda.clone())).await?;
                note(&mut recipe.resolved, cell, "cuda", &recipe.cuda);
            }
            recipe.cudnn = pin.into();
        } else if let Pick::Custom(layer) = cell.pick("cudnn") {
            recipe.cudnn = self.own(&layer.name, &layer.origin)?;
        }
        note(&mut recipe.resolved, cell, "cudnn", &recipe.cudnn);
        Ok(build)
    }

    async fn driver(&self, recipe: &mut Recipe, cell: &Cell) -> Result<(), Obstacle> {
        recipe.driver =
            match cell.pick("driver") {
                Pick::Custom(layer) => self.own(&layer.name, &layer.origin)?,
                pick => self.pinned(Request::Driver(pick.series().cloned())).await.map_err(|obstacle| {
                    match obstacle {
                        Obstacle::Unavailable(why) => Obstacle::Untested(format!(
                            "{why} Run the cell on a machine that has this driver."
                        )),
                        other => other,
                    }
                })?,
            };
        note(&mut recipe.resolved, cell, "driver", &recipe.driver);
        Ok(())
    }

    async fn stray(&self, recipe: &mut Recipe, cell: &Cell) -> Result<(), Obstacle> {
        let Some(stray) = cell.stray() else { return Ok(()) };
        let supply = match stray.action.source() {
            None => Supply::default(),
            Some(StraySource::Custom(origin)) => self.own(&stray.name, origin)?,
            Some(StraySource::Cuda(series)) => self.pinned(Request::Cuda(Some(series.clone()))).await?,
            // A stray need not fit the cell, but the one that does is the likelier accident.
            Some(StraySource::Cudnn(series)) => {
                let request = |flavour| Request::Cudnn(Some(series.clone()), flavour);
                match self.pinned(request(recipe.cuda.version.as_ref().map(cudnn_flavour))).await {
                    Err(Obstacle::Unavailable(_)) => self.pinned(request(None)).await?,
                    fitting => fitting?,
                }
            }
        };
        recipe.stray = Some((stray.action.clone(), supply));
        Ok(())
    }

    /// Returns the glibc that wheels are chosen for.
    async fn image(
        &self,
        recipe: &mut Recipe,
        cell: &Cell,
        runner: &Circumstances,
    ) -> Result<Version, Obstacle> {
        let base = rules::base_image();
        if let Some(host) = &runner.host {
            recipe.resolved.insert("os".into(), host.to_string());
            // No newer than the default image's, so that one lock serves both runtimes.
            return Ok(host.glibc().map_or(&base.default, |glibc| glibc.min(&base.default)).clone());
        }
        let os = cell.written("os").map_or_else(|| format!("glibc-{}", base.default), str::to_owned);
        let path = self.folder().join(&os);
        let glibc = base.glibc_of(&os).cloned();
        recipe.image = Some(match &glibc {
            Some(glibc) => Image::Base(self.pinned(Request::BaseImage(glibc.clone())).await?),
            None if path.join("Dockerfile").is_file() => Image::Dockerfile(path.join("Dockerfile")),
            None if path.is_file() => Image::Dockerfile(path),
            None if os.starts_with(['.', '/']) || os.starts_with("images/") => {
                return Err(Obstacle::Machine(format!(
                    "There is no Dockerfile at {os}, which is taken relative to the matrix file."
                )));
            }
            None => Image::Named(os.clone()),
        });
        recipe.resolved.insert("os".into(), os);
        Ok(glibc.unwrap_or(Version::new(&OTHER_IMAGES_GLIBC)))
    }

    async fn python(
        &self,
        recipe: &mut Recipe,
        cell: &Cell,
        build: Option<&FrameworkBuild>,
        glibc: Version,
    ) -> Result<(), Obstacle> {
        let default = Version::new(&DEFAULT_PYTHON);
        let series = match cell.pick("python") {
            Pick::Implied if build.is_none() && self.settings.packages.is_empty() => return Ok(()),
            Pick::Implied => Some(
                build
                    .and_then(|build| build.newest_python.clone())
                    .map_or(default.clone(), |newest| newest.min(default)),
            ),
            pick => pick.series().cloned(),
        };
        recipe.python = self.pinned(Request::Python(series)).await?;
        note(&mut recipe.resolved, cell, "python", &recipe.python);
        let target = Target { python: recipe.python_series(), glibc };

        let framework = cell
            .framework()
            .zip(build)
            .and_then(|(pick, build)| Some((pick, build, rules::framework(&pick.name)?.install.as_ref()?)));
        let mut requirements = Vec::new();
        if let Some((pick, build, install)) = framework {
            let series =
                pick.version.as_ref().filter(|version| version.precision() > 2).unwrap_or(&build.series);
            requirements.push(format!("{}=={series}.*", install.package));
            requirements.extend(install.needs(&build.series));
        }
        let (mut described, mut own_files) = (requirements.clone(), Vec::new());
        let mut values = cell.axes();
        values.extend(recipe.resolved.clone());
        if cell.written("gpu").is_none()
            && self.settings.packages.iter().any(|entry| template::names(entry).any(|name| name == "gpu"))
        {
            let file = self.file.display();
            return Err(Obstacle::Input(format!(
                "{file}: `packages` uses {{gpu}}, and the cell `{}` names none; give it a `gpu`.",
                cell.id
            )));
        }
        // An entry that names a var which this cell lacks is not for this cell.
        let entries = self
            .settings
            .packages
            .iter()
            .filter_map(|entry| template::fill(entry, &self.settings.vars, &values).ok());
        for entry in entries {
            if entry.ends_with(".whl") {
                let own = wheel::find(self.folder(), &entry, &target.python)?;
                requirements.extend(own.iter().map(|wheel| wheel.requirement.clone()));
                described.extend(own.iter().map(|wheel| wheel.description.clone()));
                own_files.extend(own.into_iter().map(|wheel| wheel.path));
            } else {
                described.push(entry.clone());
                requirements.push(entry);
            }
        }
        if !requirements.is_empty() {
            recipe.wheels = Supply {
                own_files,
                ..self.pinned(Request::Wheels { requirements, described, target }).await?
            };
        }
        if let Some((pick, _, install)) = framework {
            let package = recipe.wheels.packages.iter().find(|package| package.name == install.package);
            recipe.resolved.extend(
                package.map(|package| ("framework".into(), format!("{} {}", pick.name, package.version))),
            );
        }
        Ok(())
    }

    fn folder(&self) -> &Path {
        crate::files::folder_of(self.file)
    }

    async fn pinned(&self, request: Request) -> Result<Supply, Obstacle> {
        self.fetcher.pin(&request).await.map(Supply::from)
    }

    fn own(&self, name: &str, origin: &Origin) -> Result<Supply, Obstacle> {
        match origin {
            Origin::Path(path) if self.folder().join(path).exists() => {
                Ok(Supply { own_files: vec![self.folder().join(path)], ..Supply::default() })
            }
            Origin::Path(path) => Err(Obstacle::Input(format!(
                "{}: the `path` of `{name}`, {}, does not exist; paths are relative to the matrix file.",
                self.file.display(),
                path.display()
            ))),
            Origin::Url { url, sha256 } => {
                let file = url.path().rsplit('/').find(|part| !part.is_empty()).unwrap_or(name).to_owned();
                let (name, sha256, address) = (name.to_owned(), sha256.clone(), Some(url.clone()));
                let package = Package {
                    source: Source::Url,
                    name,
                    version: String::new(),
                    file,
                    sha256,
                    size: None,
                    address,
                };
                Ok(Supply { packages: vec![package], ..Supply::default() })
            }
        }
    }
}

/// Records an axis's version, or the name of a user's own layer.
fn note(resolved: &mut Coordinates, cell: &Cell, axis: &str, supply: &Supply) {
    let name = match cell.pick(axis) {
        Pick::Custom(layer) => Some(layer.name.clone()),
        _ => None,
    };
    resolved.extend(
        supply.version.as_ref().map(Version::to_string).or(name).map(|value| (axis.to_owned(), value)),
    );
}

fn choose_build(
    pick: &FrameworkPick,
    cuda: Option<&Version>,
) -> Result<Option<&'static FrameworkBuild>, Obstacle> {
    match rules::framework(&pick.name).map(|framework| framework.choose_build(pick, cuda)) {
        Some(BuildChoice::Build(build)) => Ok(Some(build)),
        Some(BuildChoice::NoSuchBuild(why)) => Err(Obstacle::Unavailable(why)),
        Some(BuildChoice::Unknown) | None => Ok(None),
    }
}

fn within_reach(framework: &Framework, build: Option<&FrameworkBuild>) -> Result<(), Obstacle> {
    let title = &framework.title;
    Err(Obstacle::Untested(match (&framework.install, build) {
        (Some(install), Some(build)) if install.public_build == build.build => return Ok(()),
        (Some(_), Some(build)) => format!(
            "{title} {} for CUDA {} is only on {title}'s own index, which knowngood does not read.",
            build.series, build.cuda
        ),
        (Some(_), None) => format!("knowngood does not know where this build of {title} is published."),
        (None, _) => format!(
            "knowngood cannot install {title} in a cell. Name it under `packages` and test it with a workload of your own."
        ),
    }))
}
