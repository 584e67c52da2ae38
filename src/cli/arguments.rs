//! The commands and their flags.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::model::{Shard, Version};
use crate::runtime::Choice;

/// Runs CUDA × cuDNN × driver × framework combinations and publishes what works.
#[derive(Parser)]
#[command(name = "knowngood", version, max_term_width = 110)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a first matrix.yaml, for a framework or from this project's requirements
    Init(super::init::Init),
    /// Run the cells of a matrix, and write results.json and index.html
    #[command(
        after_help = "Exit codes: 0 as expected; 1 an unexpected cell that no baseline excuses; 2 bad input; 3 an error cell, lost evidence, or nothing ran; 130 interrupted."
    )]
    Run(Run),
    /// List the cells and what vendors' tables predict for them, without a network
    Plan(Plan),
    /// Make the site of one or more runs, or print them in another format
    #[command(
        after_help = "Exit codes: 0 done, whatever the verdicts; 1 --check found a stale table; 2 bad input; 3 a server or the disk failed."
    )]
    Report(Report),
    /// Join the runs of shards and runners into one site, and say what is amiss among them
    #[command(
        after_help = "Exit codes: 0 as expected; 1 an unexpected cell that no baseline excuses; 2 bad input; 3 an error cell, lost evidence, a missing or stale shard, or a server that failed."
    )]
    Merge(super::merge::Merge),
    /// Say what changed between two runs: regressions, fixes, timings, and what differs in the lock
    #[command(
        after_help = "Exit codes: 0 nothing got worse; 1 a regression or a new failure; 2 bad input; 3 an error cell, lost evidence, or a server that failed."
    )]
    Diff(super::diff::Diff),
    /// Find the first version along one axis at which a cell fails
    #[command(
        after_help = "Exit codes: 0 the turn was found; 1 both ends are alike; 2 bad input; 3 a value that matters gave no answer; 130 interrupted."
    )]
    Bisect(super::bisect::Bisect),
    /// Print the JSON Schema of results.json or of matrix.yaml
    Schema {
        #[arg(value_enum)]
        file: SchemaOf,
    },
    /// Say which copy of each CUDA library loads and why, what is wrong, and how to fix it
    #[command(
        after_help = "Exit codes: 0 no fault; 1 a fault; 2 bad input; 3 something could not be checked; 130 interrupted."
    )]
    Doctor(Doctor),
    /// Show what a program, library, wheel or folder needs and which GPUs it has code for, without running it
    Inspect(Inspect),
    /// Lock and download the layers of a matrix, so that it can run offline
    Fetch(Fetch),
    /// Read the log of a failed program, and name the root cause, the lines that show it and the fix
    #[command(
        after_help = "Exit codes: 0 the log was read, whatever it shows; 2 it cannot be read, or is empty or no text."
    )]
    Explain(Explain),
    /// Say what to install: the combinations that are known to work on a machine
    #[command(after_help = "Exit codes: 0 there is an answer; 1 there is none; 2 bad input.")]
    Lookup(super::lookup::Lookup),
    /// Print the commands that install a cell's exact packages
    Export(super::export::Export),
    /// Open a shell inside a cell, or run one command there
    #[command(
        after_help = "It exits as the shell or the command does, or with 2 or 3 if the cell cannot be opened."
    )]
    Shell(Shell),
    /// List, verify or prune the cache of layers (KNOWNGOOD_CACHE, else the user's cache folder)
    Cache {
        #[command(subcommand)]
        action: Option<CacheAction>,
    },
    /// Write the images that a Kubernetes cluster needs to one archive, and print their names
    #[cfg(unix)]
    Image(super::image::Image),
    /// What runs beside a cell in its pod. Its protocol changes without notice
    #[cfg(unix)]
    #[command(subcommand, hide = true)]
    Node(NodeCommand),
    /// Print the script that completes these commands in a shell
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
    /// What runs inside a cell. Its protocol changes without notice
    #[command(subcommand, hide = true)]
    Probe(ProbeCommand),
}

#[derive(Args)]
pub struct Selection {
    /// The matrix file, or - for standard input
    #[arg(short, long, value_name = "FILE", default_value = "matrix.yaml")]
    pub file: PathBuf,
    /// A named subset of the matrix [default: `default`, if there is one]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Only the cells that match, such as 'cuda=12.9,cudnn>=9' or a cell's id; repeat it to add more
    #[arg(long, value_name = "SELECTOR")]
    pub only: Vec<String>,
    /// Exactly the cell that has this id, whatever its profile
    #[arg(long, value_name = "ID", conflicts_with_all = ["profile", "only"])]
    pub cell: Option<String>,
    /// Only the I-th of N parts of those cells, for N like runners; `merge` joins their results
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
}

#[derive(Args)]
pub struct Sources {
    /// Where cells run
    #[arg(long, value_enum, default_value = "auto")]
    pub runtime: Choice,
    /// This run is meant to have no GPU: use none, and let the workloads that need one be skipped
    #[arg(long)]
    pub no_gpu: bool,
    /// Fail rather than add to the lock file
    #[arg(long)]
    pub locked: bool,
    /// Use only the lock file and the cache
    #[arg(long)]
    pub offline: bool,
    /// How often to try again after a fault of the machine or the network, with pauses of 2 s, 8 s, 32 s and so on
    #[arg(long, value_name = "N", default_value = "2", env = "KNOWNGOOD_RETRIES")]
    pub retries: u32,
    /// With --runtime kubernetes: a file of settings for the cluster
    #[arg(long, value_name = "FILE", env = "KNOWNGOOD_KUBERNETES")]
    pub kubernetes: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub sources: Sources,
    /// How many cells run at once [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// The folder for the results [default: reports, or reports/here with --here]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Take over a folder or a baseline that has another matrix's results, and drop those that this one lacks
    #[arg(long)]
    pub replace: bool,
    /// What to print at the end
    #[arg(long, value_enum, default_value = "table")]
    pub format: Format,
    /// Exit with 3 unless a GPU ran a workload
    #[arg(long, conflicts_with = "no_gpu")]
    pub require_gpu: bool,
    /// Check results without timing them
    #[arg(long)]
    pub no_benches: bool,
    /// Keep the folder's results that are decided and whose inputs are unchanged, and run the rest
    #[arg(long, conflicts_with = "here")]
    pub resume: bool,
    /// Only the cells whose last result was `fails`, `error` or unexpected, and those that a stopped run did not reach
    #[arg(long, conflicts_with_all = ["here", "resume"])]
    pub failed: bool,
    /// Start no cell after this long, such as 90m, and run those with the oldest evidence first
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with = "here")]
    pub budget: Option<Duration>,
    /// Believe a new failure at once, without running it again alone
    #[arg(long)]
    pub no_confirm: bool,
    /// Resolve the cells again first, to the newest releases that fit
    #[arg(long, conflicts_with_all = ["locked", "offline", "here"])]
    pub update: bool,
    /// Test this machine and the active Python environment as they are: no matrix, download or container
    #[arg(long, conflicts_with_all = ["file", "profile", "only", "cell", "shard", "locked"])]
    pub here: bool,
    /// With --here: a command of your own to run as a workload
    #[arg(last = true, requires = "here")]
    pub command: Vec<String>,
    #[command(flatten)]
    pub nights: super::baseline::Baseline,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    pub selection: Selection,
    /// Also find each cell's builds and the size of the download; this may use the network and add to the lock file
    #[arg(long)]
    pub resolve: bool,
    /// With --resolve: lock the newest releases that fit, and download none of them
    #[arg(long, requires = "resolve", conflicts_with_all = ["locked", "offline"])]
    pub update: bool,
    #[command(flatten)]
    pub sources: Sources,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    pub format: PlanFormat,
    /// With --format github: a job for each of N shards, not for each cell
    #[arg(long, value_name = "N", conflicts_with = "shard")]
    pub shards: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum PlanFormat {
    Table,
    Json,
    /// A job matrix for GitHub Actions
    Github,
}

#[derive(Args)]
pub struct Report {
    /// An output folder, its results.json, the address of a published site, or - for standard input
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<OsString>,
    /// The folder for the site, with results.json and the logs
    #[arg(long, value_name = "DIR", required_unless_present_any = ["format", "update", "rows", "columns"])]
    pub out: Option<PathBuf>,
    /// With --out: drop the results and history in that folder which these runs lack
    #[arg(long, requires = "out")]
    pub replace: bool,
    /// Print this
    #[arg(long, value_enum)]
    pub format: Option<ReportFormat>,
    /// The axes and vars down a Markdown table, with commas between; those on neither side are folded
    #[arg(long, value_name = "AXES", value_delimiter = ',')]
    pub rows: Vec<String>,
    /// The axes and vars across a Markdown table
    #[arg(long, value_name = "AXES", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// Put the Markdown between <!-- knowngood:start --> and <!-- knowngood:end --> in this file
    #[arg(long, value_name = "FILE")]
    pub update: Option<PathBuf>,
    /// With --update: write nothing, and exit with 1 if the file would change
    #[arg(long, requires = "update", conflicts_with = "out")]
    pub check: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    /// A table for a README
    #[value(alias = "md")]
    Markdown,
    /// One row for each cell
    Csv,
    /// One test case for each cell
    Junit,
    /// The joined results.json
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaOf {
    Results,
    Matrix,
}

#[derive(Args)]
pub struct Doctor {
    /// A compiled program or library, which is not run [default: this machine and the active Python]
    #[arg(value_name = "BINARY", conflicts_with = "python")]
    pub program: Option<PathBuf>,
    /// A Python interpreter, or the folder of a virtual or conda environment
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// Check the GPU code against this card, not this machine's: sm_90, 9.0, or a name such as 'RTX 4090'
    #[arg(long, value_name = "CARD", value_parser = super::inspect::card)]
    pub gpu: Option<Version>,
    /// Only predict: load no library, import no framework and try no fix
    #[arg(long)]
    pub no_load: bool,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    pub format: DoctorFormat,
    #[arg(long, hide = true)]
    pub trial_of: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DoctorFormat {
    Table,
    Json,
    /// A block for a bug report, without user and host names
    Markdown,
}

#[derive(Args)]
pub struct Inspect {
    /// An ELF or PE file, a static library, a wheel or zip, a folder, or - for standard input
    pub file: PathBuf,
    /// Also say whether this card is covered: sm_90, 9.0, or a name such as 'RTX 4090'
    #[arg(long, value_name = "CARD", value_parser = super::inspect::card)]
    pub gpu: Option<Version>,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    pub format: Format,
}

#[derive(Args)]
pub struct Shell {
    /// A cell's id, or a selector that matches one cell
    pub cell: String,
    /// The matrix file
    #[arg(short, long, value_name = "FILE", default_value = "matrix.yaml")]
    pub file: PathBuf,
    #[command(flatten)]
    pub sources: Sources,
    /// Do not run the cell's set-up steps first
    #[arg(long)]
    pub no_setup: bool,
    /// A command to run instead of a shell
    #[arg(last = true)]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct Fetch {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub sources: Sources,
    /// Resolve these cells again, to the newest releases that fit
    #[arg(long, conflicts_with_all = ["locked", "offline"])]
    pub update: bool,
}

#[derive(Args)]
pub struct Explain {
    /// The log, or - for standard input [default: standard input]
    pub log: Option<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum CacheAction {
    /// Show each layer with its size and last use (the default)
    List {
        /// What to print
        #[arg(long, value_enum, default_value = "table")]
        format: Format,
    },
    /// Print the cache's folder
    Dir,
    /// Hash every file again, and remove the layers that are damaged
    Verify,
    /// Remove the layers that no run has used lately
    Prune {
        /// How long a layer must have been unused
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = humantime::parse_duration)]
        unused_for: Duration,
        /// Remove every layer
        #[arg(long, conflicts_with = "unused_for")]
        all: bool,
    },
}

#[derive(Subcommand)]
pub enum NodeCommand {
    Provide,
    Receive { waybill: String },
}

#[derive(Subcommand)]
pub enum ProbeCommand {
    Supervise,
    Serve,
    Unattended { specs: PathBuf },
    Enter { spec: String },
    Check { request: String },
}
