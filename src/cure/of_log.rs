//! Finds the command that ends an explanation of a log: an install if enough is known of the machine
//! and its packages, and otherwise the command that finds out the rest.

use super::installed::{Reinstall, describe, installer_of};
use super::installer::{Cure, Installer};
use crate::catalog::{self, GpuPackage, Role};
use crate::explain::{Explanation, VersionRole};
use crate::host::distributions;
use crate::host::python::Python;
use crate::lookup::{Card, Machine, Request, nearest_install, package_named};
use crate::model::{Cause, Error, Library, LibraryName, Target, Version};

/// Modules that are not named like the package of the catalog that they come with or run on.
const OTHER_MODULES: [(&str, &str); 7] = [
    ("jaxlib", "jax"),
    ("jax_plugins", "jax"),
    ("faster_whisper", "ctranslate2"),
    ("cupy_backends", "cupy"),
    ("paddleocr", "paddle"),
    ("triton", "torch"),
    ("transformers", "torch"),
];

/// Extensions of PyTorch that are compiled as they are installed, by how their modules' names start.
const COMPILED_EXTENSIONS: [(&str, &str); 9] = [
    ("flash_attn", "flash-attn"),
    ("causal_conv1d", "causal-conv1d"),
    ("selective_scan", "mamba-ssm"),
    ("mamba_ssm", "mamba-ssm"),
    ("torch_scatter", "torch-scatter"),
    ("torch_sparse", "torch-sparse"),
    ("torch_cluster", "torch-cluster"),
    ("mmcv", "mmcv"),
    ("deepspeed", "deepspeed"),
];

/// What the user has said about a log, which outranks what the log shows.
pub struct KnownOfLog {
    pub machine: Machine,
    pub requests: Vec<Request>,
    /// The active Python, if the log is from this machine.
    pub python: Option<Python>,
}

/// Returns the command that cures the failure, or that finds out what is still unknown.
pub fn cure_for_log(explanation: &Explanation, known: &KnownOfLog) -> Result<Option<Cure>, Error> {
    let installer = match &known.python {
        Some(python) => installer_of(python),
        None => installer_in_log(explanation, &known.machine),
    };
    if let Some(command) = explanation.particular_command {
        let command = match command.strip_prefix("python -m pip install ") {
            Some(arguments) => installer.install(arguments),
            None => command.to_owned(),
        };
        return Ok((!command.is_empty()).then(|| Cure {
            description: String::new(),
            command,
        }));
    }

    let cause = explanation.cause;
    let machine = machine_of(explanation, &known.machine);
    let requests = if known.requests.is_empty() {
        requests_in_log(explanation)?
    } else {
        known.requests.clone()
    };
    // A user who names the packages asks what to install, so the likeliest candidate is answered.
    if cause == Cause::Undetermined
        && explanation
            .candidates
            .first()
            .is_some_and(|first| first.is_of_packages())
        && !known.requests.is_empty()
        && machine.gpu_arch.is_some()
        && let Some(mut cure) = install(explanation, known, &requests, &machine, &installer)?
    {
        cure.description = format!(
            "If the installed build is at fault, this cures it. {}",
            cure.description
        );
        return Ok(Some(cure));
    }
    if cause.is_of_packages() && !blames_the_driver(explanation) {
        if let Some(cure) = rebuild(explanation, &known.requests, &installer) {
            return Ok(Some(cure));
        }
        let knows_enough = machine.gpu_arch.is_some()
            && (!matches!(cause, Cause::DriverTooOld | Cause::PtxUnsupported)
                || machine.driver.is_some()
                || machine.driver_cuda.is_some());
        if knows_enough
            && let Some(cure) = install(explanation, known, &requests, &machine, &installer)?
        {
            return Ok(Some(cure));
        }
        if let Some(cure) = install_toolkit(explanation) {
            return Ok(Some(cure));
        }
        if !cause.is_of_libraries() && cause != Cause::ExtensionMismatch && !requests.is_empty() {
            return Ok(Some(ask_lookup(&requests, &machine, knows_enough)));
        }
    }
    let is_of_stack = !matches!(
        cause,
        Cause::Unrelated | Cause::OutOfMemory | Cause::HostCompilerUnsupported
    );
    Ok((is_of_stack && !explanation.evidence.is_empty())
        .then(|| ask_doctor(explanation, &installer)))
}

/// Whether the file at fault is one of the driver's, which no package brings.
fn blames_the_driver(explanation: &Explanation) -> bool {
    explanation.cause == Cause::LibraryMissing
        && explanation
            .context
            .file
            .as_deref()
            .is_some_and(LibraryName::is_driver_file)
}

fn install(
    explanation: &Explanation,
    known: &KnownOfLog,
    requests: &[Request],
    machine: &Machine,
    installer: &Installer,
) -> Result<Option<Cure>, Error> {
    let cause = explanation.cause;
    if let Some(python) = known.python.as_ref().filter(|_| known.requests.is_empty()) {
        let installed = distributions::list(python);
        let reinstall = Reinstall::solve(python, &installed, machine)?;
        // If the builds are right already, `doctor` must find what else is wrong.
        return Ok(reinstall
            .filter(Reinstall::changes_a_build)
            .and_then(|it| it.cure(&[])));
    }
    let Some(answer) = nearest_install(requests, machine)? else {
        return Ok(None);
    };
    let is_of_bitsandbytes = explanation.signal == Some("bitsandbytes-binary");
    let Some(command) = answer
        .install
        .as_ref()
        .filter(|_| !cause.is_of_libraries() || answer.brings_libraries || is_of_bitsandbytes)
    else {
        return Ok(None);
    };

    // A build without CUDA, or of the same version for another CUDA, would count as installed.
    let mut removed = Vec::new();
    for chosen in &answer.packages {
        let package = package_named(catalog::packages(), &chosen.project);
        if let Some(package) =
            package.filter(|it| it.role == Role::Application && !cause.is_of_libraries())
        {
            removed.extend(
                package
                    .projects
                    .iter()
                    .chain(&package.overwritten_by)
                    .map(String::as_str),
            );
        }
    }
    let mut calls = Vec::from_iter(installer.uninstall(&removed));
    calls.extend(installer.install_answer(command, cause.is_of_libraries()));
    let mut description = describe(&answer);
    if cause.is_of_libraries() {
        description +=
            " If the error stays, another copy comes first, and `knowngood doctor` shows which.";
    }
    Ok(Some(Cure {
        description,
        command: installer.join(&calls),
    }))
}

/// Returns the cure for an extension outside the catalog, which the user has named or the log blames.
fn rebuild(explanation: &Explanation, requests: &[Request], installer: &Installer) -> Option<Cure> {
    if explanation.cause != Cause::ExtensionMismatch {
        return None;
    }
    let mut named = requests.iter().map(|request| &*request.dependency.name);
    let mut extensions = COMPILED_EXTENSIONS.iter();
    let blamed = extensions.find(|(module, _)| explanation.root_line.contains(module));
    let project = named.find(|name| package_named(catalog::packages(), name).is_none());
    let project = project.or(blamed.map(|(_, project)| *project))?;
    Some(Cure {
        description: format!(
            "Replace {project} with a build for the installed PyTorch. Compiling one needs the CUDA toolkit."
        ),
        command: installer.join(&installer.rebuild(project, None)),
    })
}

/// Returns the cure for a build whose nvcc is of another CUDA than PyTorch.
fn install_toolkit(explanation: &Explanation) -> Option<Cure> {
    let built = explanation
        .context
        .version(Library::Cudart, VersionRole::Built)?
        .truncated(2);
    // NVIDIA's channel has a label for each release from 11.3 on.
    (explanation.signal == Some("torch-cuda") && built >= Version::new(&[11, 3])).then(|| Cure {
        description: format!(
            "Install the CUDA {built} toolkit in a conda environment, and set CUDA_HOME to that."
        ),
        command: format!("conda install -y -c nvidia/label/cuda-{built}.0 cuda-toolkit"),
    })
}

fn ask_lookup(requests: &[Request], machine: &Machine, knows_enough: bool) -> Cure {
    let mut words = vec!["knowngood lookup".to_owned()];
    words.extend(
        requests
            .iter()
            .map(|request| request.dependency.name.clone()),
    );
    if !knows_enough {
        return Cure {
            description: machine.uncovered_card().unwrap_or_else(|| {
                "The log does not name the GPU and the driver. Run this on that machine, or give --gpu and --driver.".into()
            }),
            command: words.join(" "),
        };
    }
    words.extend(
        machine
            .gpu_arch
            .iter()
            .map(|gpu| format!("--gpu {}", Target::from_capability(gpu))),
    );
    words.extend(
        machine
            .driver
            .iter()
            .map(|driver| format!("--driver {driver}")),
    );
    words.extend(
        machine
            .python
            .iter()
            .map(|python| format!("--python {python}")),
    );
    words.extend(machine.os.iter().map(|os| format!("--os {os}")));
    Cure {
        description:
            "The catalog has no builds that suit this machine. This asks the index too, and says what must change."
                .into(),
        command: words.join(" "),
    }
}

fn ask_doctor(explanation: &Explanation, installer: &Installer) -> Cure {
    let python = installer
        .python
        .trim_start_matches("& ")
        .trim_end_matches(" -s");
    Cure {
        description: if explanation.fix().contains("knowngood doctor") {
            String::new()
        } else {
            "Run this where the program failed. It finds the fault, and prints the command that cures it.".into()
        },
        command: match python {
            "python" => "knowngood doctor".into(),
            python => format!("knowngood doctor --python {python}"),
        },
    }
}

/// Fills in from the log what the user did not say about the machine.
fn machine_of(explanation: &Explanation, stated: &Machine) -> Machine {
    let (context, environment) = (&explanation.context, &explanation.environment);
    let mut machine = stated.clone();
    if machine.gpu.is_none() && machine.gpu_arch.is_none() {
        machine.set_cards(environment.gpu.iter().map(|(name, capability)| Card {
            gpu: name.clone(),
            gpu_arch: Some(capability.clone()),
        }));
        machine.gpu_arch = context.gpu_arch.clone().or(machine.gpu_arch);
    }
    if machine.driver.is_none() {
        machine.driver = context
            .version(Library::Driver, VersionRole::Loaded)
            .cloned();
        machine.driver_cuda = machine.driver_cuda.or(context.driver_cuda.clone());
    }
    // An extension is compiled with the machine's toolkit, so PyTorch must be built for that.
    if explanation.signal == Some("torch-cuda") && machine.cuda.is_none() {
        machine.cuda = context
            .version(Library::Cudart, VersionRole::Loaded)
            .cloned();
    }
    machine.python = machine.python.or(environment.python.clone());
    machine.os = machine.os.or(context.on_windows.then(|| "windows".into()));
    machine
}

/// Returns the GPU packages that the failure went through.
fn requests_in_log(explanation: &Explanation) -> Result<Vec<Request>, Error> {
    let environment = &explanation.environment;
    let mut names = Vec::from_iter(environment.modules.iter().map(|module| {
        let other = OTHER_MODULES.iter().find(|(other, _)| other == module);
        other.map_or(module.as_str(), |(_, package)| package)
    }));
    names.extend(
        explanation
            .context
            .framework
            .map(|framework| &*framework.name),
    );
    let message = explanation.root_line.to_lowercase();
    let is_in_log = |package: &&GpuPackage| {
        package.role == Role::Application
            && (names.contains(&&*package.name) || message.contains(&package.name))
    };
    let mut packages = Vec::from_iter(
        catalog::packages()
            .iter()
            .filter(is_in_log)
            .map(|package| &*package.name),
    );
    // Most applications have these two beside PyTorch, and they must move with it.
    if packages
        .iter()
        .any(|name| name.starts_with("torch") || *name == "xformers")
        && !packages.contains(&"vllm")
    {
        packages.retain(|name| !name.starts_with("torch"));
        packages.splice(0..0, ["torch", "torchvision", "torchaudio"]);
    }
    let written = packages.iter().map(|name| match &environment.torch {
        Some(version) if *name == "torch" => format!("torch=={version}"),
        _ => (*name).to_owned(),
    });
    Request::parse_all(&Vec::from_iter(written))
}

/// Returns the installer of the environment that a log's paths lead into.
fn installer_in_log(explanation: &Explanation, stated: &Machine) -> Installer {
    let environment = &explanation.environment;
    let prefix = environment.prefix.as_deref().unwrap_or_default();
    let has = |words: &[&str]| {
        words
            .iter()
            .any(|word| prefix.to_lowercase().contains(word))
    };
    let python = match &environment.python {
        // A folder in the home or the system is shared by several Pythons.
        Some(version)
            if ["/usr", "/usr/local"].contains(&prefix) || prefix.ends_with("/.local") =>
        {
            format!("python{version}")
        }
        _ if prefix.starts_with('/') => format!("{prefix}/bin/python"),
        _ if has(&["venv"]) => format!(r"{prefix}\Scripts\python.exe"),
        _ if has(&["embed"]) => format!(r"{prefix}\python.exe -s"),
        _ if has(&["conda", r"\envs\", r"\python3"]) => format!(r"{prefix}\python.exe"),
        _ => "python".into(),
    };
    Installer {
        python,
        is_uv: environment.is_made_by_uv,
        is_on_windows: explanation.context.on_windows || stated.wheel_platform().is_windows(),
    }
}
