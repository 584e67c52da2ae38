//! Cures an environment whose packages are known, by moving them to the nearest builds that work.

use super::installer::{Cure, Installer};
use crate::catalog::{self, CPU_BUILD, GpuPackage, Role};
use crate::host::distributions::Distribution;
use crate::host::python::Python;
use crate::lookup::{Answer, Machine, Request, nearest_install};
use crate::model::{Error, Platform, Version, split_cuda_suffix};
use crate::util::os::LIBRARY_PATH;
use crate::util::shell::{Shell, quote};

/// Returns the installer that made a Python's environment.
pub fn installer_of(python: &Python) -> Installer {
    let mut program = Shell::current().program(&python.executable);
    // An application's embedded Python must not see the user's own packages.
    if python.is_embedded {
        program += " -s";
    }
    Installer {
        python: program,
        is_uv: python.is_made_by_uv,
        is_on_windows: Platform::HOST.is_windows(),
    }
}

/// Returns the package of the catalog that an installed project is, or is the build without CUDA of.
pub fn catalog_package(project: &str) -> Option<&'static GpuPackage> {
    let mut packages = catalog::packages().iter();
    packages.find(|package| {
        package.is_installed_by(project) || package.overwritten_by.as_deref() == Some(project)
    })
}

/// Returns the cure for an extension that the catalog does not know.
pub fn rebuild(installer: &Installer, extension: &Distribution, framework: &Distribution) -> Cure {
    let pin = quote(format!("{}=={}", framework.name, framework.version));
    Cure {
        description: format!(
            "Replace {} with a build for {}. Compiling one needs the CUDA toolkit.",
            extension.name,
            framework.label()
        ),
        command: installer.join(&installer.rebuild(&extension.name, Some(&pin))),
    }
}

/// The nearest working builds of all of an environment's GPU packages.
pub struct Reinstall<'a> {
    python: &'a Python,
    installed: &'a [Distribution],
    answer: Answer,
}

impl<'a> Reinstall<'a> {
    /// Returns `None` if no builds are known to suit the machine.
    pub fn solve(
        python: &'a Python,
        installed: &'a [Distribution],
        machine: &Machine,
    ) -> Result<Option<Self>, Error> {
        let mut requirements = Vec::new();
        for package in catalog::packages()
            .iter()
            .filter(|package| package.role == Role::Application)
        {
            let mut own = Vec::from_iter(installed.iter().filter(|it| is_of(it, package)));
            // Of a GPU and a CPU build that overwrite each other, the GPU one was meant.
            own.sort_by_key(|it| !package.is_installed_by(&it.name));
            if let Some(first) = own.first() {
                let version = first.version.replace(&format!("+{CPU_BUILD}"), "");
                let name = if package.projects.contains(&first.name) && own.len() == 1 {
                    &first.name
                } else {
                    &package.name
                };
                requirements.push(format!("{name}=={version}"));
            }
        }
        // A version that no index could have, such as a nightly's, leaves the release open.
        let request = |written: &String| {
            let name = written.split('=').next().unwrap_or_default().to_owned();
            Request::parse_all(std::slice::from_ref(written))
                .or_else(|_| Request::parse_all(&[name]))
        };
        let requests: Vec<Vec<Request>> =
            requirements.iter().map(request).collect::<Result<_, _>>()?;
        let answer = nearest_install(&requests.concat(), machine)?;
        Ok(answer.map(|answer| Self {
            python,
            installed,
            answer,
        }))
    }

    /// Whether the builds get NVIDIA's libraries with them, and will find them.
    pub fn brings_libraries(&self) -> bool {
        self.answer.brings_libraries
            && (notes(&self.answer).next().is_none() || self.export().is_some())
    }

    /// Whether any package is to be another build than it is.
    pub fn changes_a_build(&self) -> bool {
        self.answer.packages.iter().any(|package| {
            !self
                .installed
                .iter()
                .any(|it| it.name == package.project && it.version == package.version)
        })
    }

    /// Returns the command. The `broken` projects are removed first, so that whole ones replace them.
    pub fn cure(&self, broken: &[&str]) -> Option<Cure> {
        let installer = installer_of(self.python);
        let removed = Vec::from_iter(
            self.installed
                .iter()
                .filter(|it| broken.contains(&&*it.name) || self.is_in_the_way(it)),
        );
        let (of_conda, of_pip): (Vec<&Distribution>, _) = removed
            .into_iter()
            .partition(|it| it.conda_package.is_some());

        let mut calls = Vec::new();
        // pip would leave conda's record of the files that it replaces.
        let conda_packages = Vec::from_iter(
            of_conda
                .iter()
                .filter_map(|it| it.conda_package.as_ref().map(quote)),
        );
        if !conda_packages.is_empty() {
            calls.push(format!(
                "conda remove -y --force -p {} {}",
                quote(&self.python.prefix),
                conda_packages.join(" ")
            ));
        }
        calls.extend(installer.uninstall(&Vec::from_iter(of_pip.iter().map(|it| &*it.name))));
        calls.extend(installer.install_answer(self.answer.install.as_ref()?, false));
        calls.extend(self.export());
        Some(Cure {
            description: describe(&self.answer),
            command: installer.join(&calls),
        })
    }

    /// Returns the line that puts NVIDIA's wheels on the library path, for a package that does not
    /// look for them by itself.
    fn export(&self) -> Option<String> {
        notes(&self.answer)
            .next()
            .filter(|_| !Platform::HOST.is_windows())?;
        let mut sites = self.python.search_path.iter();
        let site = sites.find(|site| {
            site.starts_with(&self.python.prefix) && site.ends_with("site-packages")
        })?;
        let folders = format!(
            "find {} -maxdepth 2 -name lib | paste -sd:",
            quote(site.join("nvidia"))
        );
        Some(format!(
            "export {LIBRARY_PATH}=\"$({folders})${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}\""
        ))
    }

    /// Whether an installer would leave a project although it must go.
    fn is_in_the_way(&self, installed: &Distribution) -> bool {
        let Some(package) = catalog_package(&installed.name.replace("-pjrt", "-plugin"))
            .filter(|it| it.role == Role::Application)
        else {
            let (stem, _) = split_cuda_suffix(&installed.name);
            // The wheels of one library for two CUDAs share their files, so both must go.
            return self.installed.iter().any(|other| {
                split_cuda_suffix(&other.name).0 == stem && self.is_for_another_cuda(other)
            });
        };
        let mut chosen = self.answer.packages.iter();
        let Some(chosen) = chosen.find(|chosen| package.projects.contains(&chosen.project)) else {
            return false;
        };
        let is_other_project = installed.name != chosen.name
            && installed.name.replace("-pjrt", "-plugin") != chosen.project;
        // To an installer, `2.8.0+cpu` meets `==2.8.0`.
        let is_other_build = installed.version != chosen.version
            && (installed.version.contains('+') || installed.conda_package.is_some());
        is_other_project || is_other_build
    }

    /// Whether a project is one of NVIDIA's for another CUDA, which nothing that stays requires.
    fn is_for_another_cuda(&self, library: &Distribution) -> bool {
        let cuda = self
            .answer
            .packages
            .iter()
            .find_map(|package| package.cuda.as_ref());
        let is_required = |other: &Distribution| {
            catalog_package(&other.name).is_none()
                && !other.name.starts_with("nvidia-")
                && other.requires.contains(&library.name)
        };
        library.name.starts_with("nvidia-")
            && split_cuda_suffix(&library.name)
                .1
                .zip(cuda.map(Version::major))
                .is_some_and(|(own, new)| own != new)
            && !self.installed.iter().any(is_required)
    }
}

fn is_of(installed: &Distribution, package: &GpuPackage) -> bool {
    catalog_package(&installed.name).is_some_and(|own| own.name == package.name)
}

/// Returns what the user must do beside installing an answer's packages.
fn notes(answer: &Answer) -> impl Iterator<Item = &str> {
    let packages = answer
        .packages
        .iter()
        .filter_map(|package| catalog_package(&package.project));
    packages.filter_map(|package| package.note.as_deref())
}

/// Says what an answer installs, and which driver that needs.
pub(super) fn describe(answer: &Answer) -> String {
    let packages = Vec::from_iter(
        answer
            .packages
            .iter()
            .map(|package| format!("{} {}", package.name, package.version)),
    );
    let driver = answer
        .oldest_driver
        .as_ref()
        .map(|driver| format!(", for driver {driver} or newer"));
    let sentence = format!(
        "Install {}{}.",
        packages.join(", "),
        driver.unwrap_or_default()
    );
    Vec::from_iter([&*sentence].into_iter().chain(notes(answer))).join(" ")
}
