//! The list of commands. Each has a file with its flags, its call into the library and its
//! rendering. No command imports another.

mod bisect;
mod cache;
mod catalog;
mod completions;
mod diff;
mod doctor;
mod explain;
mod export;
mod fetch;
#[cfg(unix)]
mod image;
mod init;
mod inspect;
mod lookup;
mod merge;
#[cfg(unix)]
mod node;
mod plan;
mod probe;
mod report;
mod run;
mod schema;
mod shell;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};

use super::exit::{Exit, Failure};

/// Runs CUDA × cuDNN × driver × framework combinations and publishes what works.
#[derive(Parser)]
#[command(name = "knowngood", version, max_term_width = 110)]
pub struct Arguments {
    /// Log what is being done to standard error; -vv logs more
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 900)]
    pub verbose: u8,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a first matrix.yaml, for a framework or from this project's requirements
    Init(init::Init),
    /// Run the cells of a matrix, and write results.json and index.html
    #[command(
        after_help = "Exit codes: 0 as expected; 1 an unexpected cell that no baseline excuses; 2 bad input; 3 an error cell, lost evidence, or nothing ran; 130 interrupted."
    )]
    Run(run::Run),
    /// List the cells and what vendors' tables predict for them, without a network
    Plan(plan::Plan),
    /// Make the site of one or more runs, or print them in another format
    #[command(
        after_help = "Exit codes: 0 done, whatever the verdicts; 1 --check found a stale table; 2 bad input; 3 a server or the disk failed."
    )]
    Report(report::Report),
    /// Join the runs of shards and runners into one site, and say what is amiss among them
    #[command(
        after_help = "Exit codes: 0 as expected; 1 an unexpected cell that no baseline excuses; 2 bad input; 3 an error cell, lost evidence, a missing or stale shard, or a server that failed."
    )]
    Merge(merge::Merge),
    /// Say what changed between two runs: regressions, fixes, timings, and what differs in the lock
    #[command(
        after_help = "Exit codes: 0 nothing got worse; 1 a regression or a new failure; 2 bad input; 3 an error cell, lost evidence, or a server that failed."
    )]
    Diff(diff::Diff),
    /// Find the first version along one axis at which a cell fails
    #[command(
        after_help = "Exit codes: 0 the turn was found; 1 both ends are alike; 2 bad input; 3 a value that matters gave no answer; 130 interrupted."
    )]
    Bisect(bisect::Bisect),
    /// Print the JSON Schema of results.json or of matrix.yaml
    Schema {
        #[arg(value_enum)]
        file: schema::SchemaOf,
    },
    /// Say which copy of each CUDA library loads and why, what is wrong, and how to fix it
    #[command(
        after_help = "Exit codes: 0 no fault; 1 a fault; 2 bad input; 3 something could not be checked; 130 interrupted."
    )]
    Doctor(doctor::Doctor),
    /// Show what a program, library, wheel or folder needs and which GPUs it has code for, without running it
    Inspect(inspect::Inspect),
    /// Lock and download the layers of a matrix, so that it can run offline
    Fetch(fetch::Fetch),
    /// Read the log of a failed program, and name the root cause, the lines that show it and the fix
    #[command(
        after_help = "Exit codes: 0 the log was read, whatever it shows; 2 it cannot be read, or is empty or no text."
    )]
    Explain(Box<explain::Explain>),
    /// Say what to install on a machine, or check that a project's requirements suit it
    #[command(
        after_help = "Exit codes: 0 there is an answer, or the project suits the machine; 1 there is none, or it is not known; 2 bad input; 3 the index failed."
    )]
    Lookup(Box<lookup::Lookup>),
    /// Show which CUDA, cuDNN and GPUs each build of a package is for, or read new releases
    #[command(subcommand)]
    Catalog(catalog::CatalogAction),
    /// Print the commands that install a cell's exact packages
    Export(export::Export),
    /// Open a shell inside a cell, or run one command there
    #[command(
        after_help = "It exits as the shell or the command does, or with 2 or 3 if the cell cannot be opened."
    )]
    Shell(shell::Shell),
    /// List, verify or prune the cache of layers (KNOWNGOOD_CACHE, else the user's cache folder)
    Cache {
        #[command(subcommand)]
        action: Option<cache::CacheAction>,
    },
    /// Write the images that a Kubernetes cluster needs to one archive, and print their names
    #[cfg(unix)]
    Image(image::Image),
    /// What runs beside a cell in its pod. Its protocol changes without notice
    #[cfg(unix)]
    #[command(subcommand, hide = true)]
    Node(node::NodeCommand),
    /// Print the script that completes these commands in a shell
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
    /// What runs inside a cell. Its protocol changes without notice
    #[command(subcommand, hide = true)]
    Probe(probe::ProbeCommand),
}

impl Command {
    /// Runs the command to its end.
    pub fn execute(self) -> Result<Exit, Failure> {
        match self {
            Self::Init(arguments) => init::init(&arguments),
            Self::Completions { shell } => completions::completions(shell, Arguments::command()),
            Self::Run(arguments) => block_on(run::run(arguments)),
            Self::Plan(arguments) => block_on(plan::plan(arguments)),
            Self::Report(arguments) => block_on(report::report(arguments)),
            Self::Merge(arguments) => block_on(merge::merge(arguments)),
            Self::Diff(arguments) => block_on(diff::diff(arguments)),
            Self::Bisect(arguments) => block_on(bisect::bisect(arguments)),
            Self::Schema { file } => schema::schema(file),
            Self::Fetch(arguments) => block_on(fetch::fetch(arguments)),
            Self::Doctor(arguments) => block_on(doctor::doctor(arguments)),
            Self::Inspect(arguments) => inspect::inspect(&arguments),
            Self::Explain(arguments) => block_on(explain::explain(*arguments)),
            Self::Shell(arguments) => {
                block_on(shell::shell(arguments)).map(|code| std::process::exit(code))
            }
            Self::Lookup(arguments) => block_on(Box::pin(lookup::lookup(*arguments))),
            Self::Catalog(action) => block_on(catalog::catalog(action)),
            Self::Export(arguments) => block_on(export::export(arguments)),
            Self::Cache { action } => cache::cache(action),
            #[cfg(unix)]
            Self::Image(arguments) => block_on(image::image(arguments)),
            #[cfg(unix)]
            Self::Node(command) => block_on(node::node(command)),
            Self::Probe(command) => probe::probe(command),
        }
    }
}

/// Runs an asynchronous command on this thread.
fn block_on<T>(command: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| Failure::machine(format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(command);
    // An interrupted run does not wait for an archive that is being unpacked; the next one sweeps
    // it up.
    runtime.shutdown_background();
    outcome
}
