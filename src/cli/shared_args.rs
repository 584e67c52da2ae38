//! Flags and value parsers that several commands have in common.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::exit::{Exit, Failure};
use super::{logging, output};
use crate::catalog;
use crate::model::{Error, FrameworkRequest, Observer, Selector, Shard, Version};
use crate::results::Forget;
use crate::results::sources::StoredRun;
use crate::run::{CellSelection, ReadError, SelectedCells, Target, WorkspaceOptions};
use crate::runtime::{BACKENDS, Backend};
use crate::util::limits;

/// The flags that name a matrix and some of its cells.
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

impl Selection {
    /// Selects the default profile of a matrix, for a command that has only `--file`.
    pub fn for_file(file: PathBuf) -> Self {
        Self {
            file,
            profile: None,
            only: Vec::new(),
            cell: None,
            shard: None,
        }
    }

    /// Reads the matrix and selects its cells. From then on, the log also masks the matrix's
    /// secrets. `options` are those with which the cells will be resolved, if they will be.
    pub async fn read(
        &self,
        options: Option<&WorkspaceOptions>,
        observer: &Observer,
    ) -> Result<SelectedCells, Failure> {
        let fix = "name a matrix file with -f, write one with `knowngood init`, or test this machine with `knowngood run --here`";
        let (name, bytes) = read_input(&self.file, fix)?;
        let selection = CellSelection {
            file: (self.file != Path::new("-")).then(|| self.file.clone()),
            profile: self.profile.clone(),
            only: self.only.clone(),
            cell: self.cell.clone(),
            shard: self.shard,
        };
        let parsed = SelectedCells::parse(&name, &bytes, selection, options, observer).await;
        let selected = parsed.map_err(|error| match error {
            ReadError::Matrix(error) => Failure::from(error),
            ReadError::Releases(error) => error.into(),
        })?;
        logging::mask_with(|| selected.redactor());
        Ok(selected)
    }
}

impl clap::ValueEnum for Backend {
    fn value_variants<'a>() -> &'a [Self] {
        BACKENDS
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(clap::builder::PossibleValue::new(self.name).help(self.about))
    }
}

/// The flags that say where cells run and where their packages may come from.
#[derive(Args)]
pub struct Sources {
    /// Where cells run
    #[arg(long, value_enum, default_value = "auto")]
    pub runtime: Backend,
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

impl Sources {
    /// Returns these flags as options. `update` is the command's `--update`, if it has one.
    pub fn options(&self, update: bool) -> WorkspaceOptions {
        WorkspaceOptions {
            backend: self.runtime,
            settings_file: self.kubernetes.clone(),
            no_gpu: self.no_gpu,
            locked: self.locked,
            update,
            offline: self.offline,
            retries: self.retries,
            target: Target::ThisRunner,
        }
    }
}

/// The `--format` of most commands.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

/// The flags that relate a run to earlier ones.
#[derive(Args)]
#[command(next_help_heading = "Between nights")]
pub struct Baseline {
    /// Take history from this run or published site, say what changed, and excuse the failures that it already holds
    #[arg(long, value_name = "RUN")]
    pub baseline: Option<OsString>,
    /// Exit with 3 if the baseline does not exist, which is otherwise taken for the first night
    #[arg(long, requires = "baseline")]
    require_baseline: bool,
    /// Drop the earlier results that match and were not run again, or whose evidence is lost, such as 'model=NVIDIA T4'
    #[arg(long, value_name = "SELECTOR", value_parser = parse_selector)]
    forget: Vec<(String, Selector)>,
}

/// Parses a selector, and keeps its text for messages.
fn parse_selector(written: &str) -> Result<(String, Selector), String> {
    let selector = Selector::parse(written).map_err(|error| error.to_string())?;
    Ok((written.to_owned(), selector))
}

impl Baseline {
    /// Reads the baseline. Returns `None` without the flag, and if it does not exist yet.
    pub async fn read(&self) -> Result<Option<StoredRun>, Failure> {
        let Some(name) = &self.baseline else {
            return Ok(None);
        };
        let mut failure: Failure = match StoredRun::read_baseline(name).await {
            Ok(run) => return Ok(Some(run)),
            Err(Error::Unavailable(absence)) if !self.require_baseline => {
                output::warn([format!("{absence}, so this is taken for the first night")]);
                return Ok(None);
            }
            Err(error) => error.into(),
        };
        if failure.exit == Exit::Inconclusive {
            let consequence = "nothing was written, since results without the baseline \
                               would lose its history and its regressions";
            failure.messages.push(consequence.into());
        }
        Err(failure)
    }

    /// Returns the selectors of `--forget`.
    pub fn forget(&self) -> Forget {
        Forget(self.forget.clone())
    }
}

/// Parses `--gpu` to the compute capability that it means.
pub fn parse_gpu(written: &str) -> Result<Version, String> {
    catalog::parse_gpu(written).ok_or_else(|| {
        "no one capability is known for this card. Give it as sm_86 or 8.6; \
         `nvidia-smi --query-gpu=compute_cap --format=csv` prints it"
            .into()
    })
}

/// Parses `--framework`, which may also be spelt `torch==2.9`, `torch@2.9` or `PyTorch 2.9`.
pub fn parse_framework(written: &str) -> Result<FrameworkRequest, String> {
    let spaced = written.replace(['=', '@'], " ").to_lowercase();
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let mut request = FrameworkRequest::parse(&words.join(" "))
        .ok_or("write a name and perhaps a version, such as 'torch 2.9'")?;
    for known in catalog::frameworks() {
        if known.also_called.contains(&request.name) {
            request.name = known.name.clone();
            break;
        }
    }
    Ok(request)
}

/// Returns the name and content of a small file, or of standard input for `-`. An error ends in
/// `fix`.
pub fn read_input(file: &Path, fix: &str) -> Result<(String, Vec<u8>), Failure> {
    let (name, read) = if file == Path::new("-") {
        (
            "standard input".into(),
            limits::read_small(std::io::stdin()),
        )
    } else {
        (file.display().to_string(), limits::read_small_file(file))
    };
    let bytes = read.map_err(|error| Failure::input(format!("{name}: {error}; {fix}")))?;
    Ok((name, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_named_in_any_usual_way() {
        for (written, capability) in [
            ("sm_90", "9.0"),
            ("SM_90a", "9.0"),
            ("86", "8.6"),
            ("12.0", "12.0"),
            ("compute_100f", "10.0"),
            (" rtx 4090", "8.9"),
            ("4090", "8.9"),
            ("NVIDIA GeForce 920M", "3.5"),
            ("A100", "8.0"),
        ] {
            assert_eq!(
                parse_gpu(written).map(|found| found.to_string()).as_deref(),
                Ok(capability),
                "{written}"
            );
        }
        for unknown in ["", "RTX", "9", "8.66", "Radeon"] {
            assert!(parse_gpu(unknown).is_err(), "{unknown}");
        }
    }
}
