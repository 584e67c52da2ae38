//! `knowngood doctor --runtime`: tests this runner with real cells, and prints each link's state.

use std::path::PathBuf;

use clap::Args;

use crate::cli::shared_args::Sources;
use crate::run::{LinkResult, LinkStatus, WorkspaceOptions};
use crate::runtime::Backend;

#[derive(Args)]
#[command(next_help_heading = "Checking a runner")]
pub struct RunnerCheck {
    /// Start real cells on this runtime, and test each link from the disk to a kernel on the GPU
    #[arg(long, value_enum, conflicts_with_all = ["program", "python", "gpu", "no_load"])]
    runtime: Option<Backend>,
    /// This runner is meant to have no GPU
    #[arg(long, requires = "runtime")]
    no_gpu: bool,
    /// Use only ./matrix.lock and the cache
    #[arg(long, requires = "runtime")]
    offline: bool,
    /// With --runtime kubernetes: a file of settings for the cluster
    #[arg(long, value_name = "FILE", env = "KNOWNGOOD_KUBERNETES")]
    kubernetes: Option<PathBuf>,
}

impl RunnerCheck {
    /// Returns `None` if no check of the runner was asked for.
    pub fn options(self) -> Option<WorkspaceOptions> {
        let sources = Sources {
            runtime: self.runtime?,
            no_gpu: self.no_gpu,
            locked: false,
            offline: self.offline,
            retries: 0,
            kubernetes: self.kubernetes,
        };
        Some(sources.options(false))
    }
}

/// Returns a line for each link, and then what is wrong with the broken ones.
pub fn render(links: &[LinkResult]) -> String {
    let mut page = String::new();
    let mut faults = String::new();
    for LinkResult {
        link,
        status,
        summary,
    } in links
    {
        let seen = if *status == LinkStatus::Broken {
            faults += &format!("\nThe link `{link}` is broken. {summary}\n");
            ""
        } else {
            summary
        };
        page += format!("{:<18}{:<10}{seen}", link.to_string(), status.to_string()).trim_end();
        page.push('\n');
    }
    if faults.is_empty() {
        faults = "\nThis runner is ready.\n".into();
    }
    page + faults.trim_end()
}
