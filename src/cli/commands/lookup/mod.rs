//! `knowngood lookup`: says what to install on a machine, or checks a project's requirements against
//! it. The machine is this one, or is described by flags or by pasted output such as that of
//! `nvidia-smi`.

mod advice;
mod listing;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use crate::cli::exit::{Exit, Failure};
use crate::cli::machine_args::MachineArgs;
use crate::cli::output::{print, print_json};
use crate::cli::progress;
use crate::cli::shared_args::Format;
use crate::lookup::{Machine, Query, Request, Subject};
use crate::model::{Axis, Target};
use crate::util::requirement::project_name;
use crate::util::text;

#[derive(Args)]
pub struct Lookup {
    /// What to install together, such as torch, 'paddle 2.6', 'jax>=0.9' or faster-whisper
    #[arg(value_name = "REQUIREMENT")]
    requirements: Vec<String>,
    /// Check a requirements file, pyproject.toml, uv.lock or pylock.toml
    #[arg(short = 'r', long = "requirement", value_name = "FILE", conflicts_with_all = ["requirements", "framework", "from"])]
    files: Vec<PathBuf>,
    /// With -r, an extra or dependency group of the project to include
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "files")]
    extra: Vec<String>,
    /// The same as a REQUIREMENT
    #[arg(long, value_name = "REQUIREMENT")]
    framework: Vec<String>,
    /// Answer from these results alone: a folder, a results.json or a site [default: the catalog and the shipped results]
    #[arg(long, value_name = "RUN")]
    from: Vec<OsString>,
    #[command(flatten)]
    machine: MachineArgs,
    /// List every answer, and not only the best three of each framework
    #[arg(long)]
    all: bool,
    /// Use only the catalog, and ask no index
    #[arg(long)]
    offline: bool,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub async fn lookup(arguments: Lookup) -> Result<Exit, Failure> {
    let mut requests = Request::parse_all(&[arguments.requirements, arguments.framework].concat())?;
    let machine = arguments.machine.read(&requests, true).await?;
    if requests.is_empty() {
        let pasted = machine.frameworks.iter();
        requests.extend(pasted.filter_map(|framework| Request::from_framework(framework, false)));
    }

    let files = arguments.files;
    let subject = if files.is_empty() {
        Subject::Packages(requests)
    } else if machine.gpu.is_none() && machine.gpu_arch.is_none() {
        return Err(Failure::input(
            "-r needs a GPU to check against; name one with --gpu".into(),
        ));
    } else {
        let groups = arguments
            .extra
            .iter()
            .map(|name| project_name(name))
            .collect();
        Subject::Project {
            files: files.clone(),
            groups,
        }
    };
    let query = Query {
        machine,
        subject,
        runs: arguments.from.clone(),
        lists_all: arguments.all,
        is_offline: arguments.offline,
        observer: progress::observer(),
    };
    let reply = query.answer().await?;

    match arguments.format {
        Format::Json => print_json(&reply)?,
        Format::Table => {
            let body = if reply.is_listing {
                listing::render(&reply, &arguments.from)
            } else if files.is_empty() {
                advice::render(&reply)
            } else {
                advice::render_check(&reply, &files)
            };
            print(format!(
                "For {}:\n\n{body}",
                describe_machine(&reply.machine)
            ))?;
        }
    }
    Ok(if reply.has_recommendation() {
        Exit::Success
    } else {
        Exit::Unexpected
    })
}

fn describe_machine(machine: &Machine) -> String {
    let mut facts = Vec::new();
    for (name, capability) in machine.cards() {
        let card = capability.map(|capability| Target::from_capability(capability).to_string());
        facts.push(match (name, card) {
            (Some(name), Some(card)) if name != card => format!("{name} ({card})"),
            (name, card) => card.or(name.map(str::to_owned)).unwrap_or_default(),
        });
    }
    if facts.is_empty() {
        facts.push("any GPU".into());
    }
    for (title, version) in [
        ("driver", &machine.driver),
        (
            "a driver for CUDA",
            &machine
                .driver_cuda
                .clone()
                .filter(|_| machine.driver.is_none()),
        ),
        (Axis::Cuda.title(), &machine.effective_cuda().cloned()),
        (Axis::CUDNN.title(), &machine.cudnn),
        (Axis::Python.title(), &machine.python),
        ("glibc", &machine.glibc()),
    ] {
        facts.extend(version.as_ref().map(|version| format!("{title} {version}")));
    }
    facts.push(match machine.platform() {
        Some("wine") => "Wine".into(),
        _ => machine.wheel_platform().to_string(),
    });
    text::printable(&facts.join(", "))
}
