//! `knowngood image`: writes the container images that a Kubernetes cluster needs to run a matrix
//! into one archive.

use std::path::PathBuf;

use clap::Args;

use crate::cli::exit::{Exit, Failure};
use crate::cli::output::print;
use crate::cli::progress;
use crate::cli::shared_args::Selection;
use crate::cli::signals::cancel_on_signals;
use crate::run::open_cache;
use crate::runtime::{ImageArchiveOptions, write_images};

#[derive(Args)]
pub struct Image {
    /// The matrix file, whose cells and lock say which base images there are
    #[arg(short, long, value_name = "FILE", default_value = "matrix.yaml")]
    file: PathBuf,
    /// The cluster's settings, whose `registry` comes before the images' names
    #[arg(long, value_name = "FILE", env = "KNOWNGOOD_KUBERNETES")]
    kubernetes: Option<PathBuf>,
    /// The archive to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub async fn image(arguments: Image) -> Result<Exit, Failure> {
    let observer = progress::observer();
    let cancel = cancel_on_signals();
    let selected = Selection::for_file(arguments.file)
        .read(None, &observer)
        .await?;

    let write = write_images(ImageArchiveOptions {
        cells: &selected.matrix.cells,
        matrix_file: selected.file(),
        settings_file: arguments.kubernetes.as_deref(),
        out: &arguments.out,
        cache: open_cache()?,
        observer: &observer,
    });
    let Some(names) = cancel.run_until_cancelled(write).await.transpose()? else {
        return Ok(Exit::Interrupted);
    };
    print(names.join("\n"))?;
    Ok(Exit::Success)
}
