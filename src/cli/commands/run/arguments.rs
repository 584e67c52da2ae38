//! The flags of `knowngood run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;

use crate::cli::shared_args::{Baseline, Format, Selection, Sources};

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
    /// Run only the cells whose inputs, card or driver differ from their last result's, or whose result is too old
    #[arg(long, conflicts_with_all = ["here", "resume", "failed"])]
    pub changed: bool,
    /// With --changed: the age at which a result is too old
    #[arg(long, value_name = "AGE", default_value = "7d", value_parser = humantime::parse_duration, requires = "changed")]
    pub max_age: Duration,
    /// The most disk that layers may take, such as 30GB. Those that are needed last are dropped first
    #[arg(long, value_name = "SIZE", value_parser = cache_size, conflicts_with_all = ["here", "offline"])]
    pub cache_limit: Option<u64>,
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
    pub history: Baseline,
}

/// Reads a size, which must have a unit: a bare `30` would empty the cache.
fn cache_size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<ByteSize>().ok();
    let size = size.filter(|_| text.contains(char::is_alphabetic));
    Ok(size.ok_or("write a size with its unit, such as 30GB")?.0)
}
