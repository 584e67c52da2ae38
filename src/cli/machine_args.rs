//! The flags with which `lookup` and `explain` describe a machine.

use std::path::{Path, PathBuf};

use clap::Args;

use super::exit::Failure;
use super::output;
use super::shared_args::read_input;
use crate::lookup::{Machine, MachineOptions, Request, paste};
use crate::model::{Arch, Version};
use crate::run::open_cache;
use crate::runtime::open_host;
use crate::util::text;

#[derive(Args)]
pub struct MachineArgs {
    /// A model, an architecture or a capability: 'RTX 4090', sm_89, 8.9; repeat it for several cards
    #[arg(long)]
    gpu: Vec<String>,
    /// The driver's version or branch
    #[arg(long, value_name = "VERSION")]
    driver: Option<Version>,
    /// A CUDA on the machine that must stay
    #[arg(long, value_name = "VERSION")]
    cuda: Option<Version>,
    /// A cuDNN on the machine that must stay
    #[arg(long, value_name = "VERSION")]
    cudnn: Option<Version>,
    /// linux, windows, or a Linux by its glibc, such as glibc-2.28
    #[arg(long, value_parser = parse_os)]
    os: Option<String>,
    /// x86_64 or aarch64
    #[arg(long)]
    arch: Option<Arch>,
    /// The Python to install for
    #[arg(long, value_name = "VERSION")]
    python: Option<Version>,
    /// The output of nvidia-smi, nvcc --version, collect_env, Paddle's start-up, pip list or conda list; - is standard input
    #[arg(long, value_name = "FILE")]
    paste: Option<PathBuf>,
}

impl MachineArgs {
    /// Returns the machine. Flags override a paste. If neither describes a machine, it is this one,
    /// provided that `may_be_this_one`.
    pub async fn read(
        self,
        requests: &[Request],
        may_be_this_one: bool,
    ) -> Result<Machine, Failure> {
        let options = MachineOptions {
            frameworks: requests.iter().map(Request::as_framework).collect(),
            gpus: self.gpu,
            arch: self.arch,
            driver: self.driver,
            cuda: self.cuda,
            cudnn: self.cudnn,
            os: self.os,
            python: self.python,
        };
        let machine = match &self.paste {
            Some(file) => pasted_machine(file)?,
            None if may_be_this_one && !options.describe_a_machine() => this_machine().await?,
            None => Machine::default(),
        };
        let machine = options.apply_to(machine)?;
        if let Some(cuda) = &machine.framework_cuda {
            output::say(&format!(
                "The framework brings CUDA {cuda}, so the answers are for that and not for the toolkit."
            ));
        }
        Ok(machine)
    }
}

fn parse_os(written: &str) -> Result<String, &'static str> {
    let os = written.trim().to_lowercase();
    if !Machine::is_known_os(&os) {
        return Err("write linux, windows, or a glibc such as glibc-2.28");
    }
    Ok(os)
}

/// Returns the machine that a file describes.
fn pasted_machine(file: &Path) -> Result<Machine, Failure> {
    let fix = "name a file with the pasted text, or - for standard input";
    let (name, bytes) = read_input(file, fix)?;
    // All that matters in it is ASCII, whatever code page the rest is in.
    let pasted = text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
    let Some(machine) = paste::read(&pasted) else {
        return Err(Failure::input(format!(
            "{name}: it names no GPU, driver, CUDA or framework; \
             paste the whole output of nvidia-smi, or use --gpu and --driver"
        )));
    };
    Ok(machine)
}

async fn this_machine() -> Result<Machine, Failure> {
    // `false` is `no_gpu`: the GPUs are wanted.
    let host = open_host(&open_cache()?, Path::new("."), false).await?;
    let hardware = host.hardware();
    if hardware.gpus.is_empty() {
        let why = hardware.fault.as_deref();
        output::say(&text::printable(&format!(
            "{} Describe one with --gpu and --driver, or with --paste.",
            why.unwrap_or("This machine has no GPU.")
        )));
    }
    Ok(Machine::from_hardware(hardware))
}
