//! Implements `knowngood fetch`: downloads the packages and images that the selected cells (the
//! combinations of versions to test) need, so that they can later run offline.

use futures::StreamExt;
use indexmap::IndexSet;
use tokio_util::sync::CancellationToken;

use super::disk;
use super::pipeline::{Pipeline, PipelineOptions};
use super::selection::SelectedCells;
use super::workspace::Workspace;
use super::workspace_options::WorkspaceOptions;
use crate::model::{Error, Observer, Verdict};

/// Enough to keep every download slot busy.
const CELLS_AT_ONCE: usize = 8;

/// The outcome of a fetch.
#[derive(Default)]
pub struct FetchSummary {
    /// How many cells can run here and now have all their packages.
    pub ready: usize,
    /// The messages of the downloads that failed, each once.
    pub errors: IndexSet<String>,
}

/// Resolves and fetches the cells. Returns `None` if `cancel` came first.
pub async fn fetch(
    selected: &SelectedCells,
    options: &WorkspaceOptions,
    observer: &Observer,
    cancel: &CancellationToken,
) -> Result<Option<FetchSummary>, Error> {
    let resolving = Box::pin(Workspace::resolve(selected, options, observer));
    let Some(workspace) = cancel.run_until_cancelled(resolving).await.transpose()? else {
        return Ok(None);
    };
    disk::check_room(&workspace, &Vec::from_iter(&workspace.plans), None)?;
    workspace.begin(None, 0, CELLS_AT_ONCE, false).await?;
    let options = PipelineOptions::for_matrix(selected, &workspace, None, false);
    let summary = fetch_all(&Pipeline::new(&workspace, options, cancel), cancel).await;
    workspace.end().await;
    Ok((!cancel.is_cancelled()).then_some(summary))
}

async fn fetch_all(pipeline: &Pipeline<'_>, cancel: &CancellationToken) -> FetchSummary {
    let Pipeline {
        workspace,
        preparer,
        ..
    } = pipeline;
    let mut fetches = futures::stream::iter(&workspace.plans)
        .map(|plan| preparer.fetch(plan, cancel))
        .buffered(CELLS_AT_ONCE);

    let mut summary = FetchSummary::default();
    while let Some(fetched) = fetches.next().await {
        match fetched {
            Ok(()) => summary.ready += 1,
            Err(error) if error.verdict() == Verdict::Error => {
                summary.errors.insert(error.to_string());
            }
            // The cell cannot run here, so it needs nothing.
            Err(_) => {}
        }
    }
    summary
}
