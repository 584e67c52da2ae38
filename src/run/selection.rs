//! Parses a matrix file and picks the cells (combinations of versions) that the user asked for. It
//! also builds the redactor that masks the matrix's secrets in all output.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::releases::{self, ReadError, UsedReleases};
use super::resources;
use super::workspace_options::WorkspaceOptions;
use crate::environment::{self, UserLock};
use crate::matrix::{self, Matrix, MatrixError, template};
use crate::model::{
    BuildSource, Cell, Error, Existing, MatrixFile, Observer, Progress, RunnerRecord, Shard,
};
use crate::packages::{LockMode, configured_indexes};
use crate::util::redact::Redactor;
use crate::util::{digest, files};

/// Which cells of which matrix the user asked for.
#[derive(Default)]
pub struct CellSelection {
    /// The matrix file. `None` for standard input.
    pub file: Option<PathBuf>,
    pub profile: Option<String>,
    /// Selectors, of which a cell must match one.
    pub only: Vec<String>,
    /// The id of one cell, or a selector that matches one.
    pub cell: Option<String>,
    pub shard: Option<Shard>,
}

/// A matrix, and those of its cells that were asked for.
pub struct SelectedCells {
    /// What messages call the matrix file.
    pub(super) name: String,
    pub matrix: Matrix,
    pub selection: CellSelection,
    pub cells: Vec<Cell>,
    /// The digest of the selected ids before they were split into shards, one for each machine.
    /// `merge` recognises the shards of one run by it.
    pub selection_digest: String,
    /// Those ids, if the cells were split.
    pub(super) ids_of_all_shards: Vec<String>,
    pub(super) releases: UsedReleases,
    redactor: OnceLock<Redactor>,
}

/// Returns a redactor for the secrets in this process's variables and the configured package
/// indexes.
pub fn host_redactor() -> &'static Redactor {
    static REDACTOR: OnceLock<Redactor> = OnceLock::new();
    REDACTOR.get_or_init(|| Redactor::new(&[], &configured_indexes()))
}

/// Returns a message for each lock file that a cell's `from` names and that cannot be used.
fn lock_problems(cells: &[Cell], folder: &Path) -> Vec<String> {
    let locks = cells.iter().filter_map(|cell| match cell.existing()? {
        Existing::Lock { file, groups } => Some((file, groups)),
        _ => None,
    });
    let locks = BTreeSet::from_iter(locks).into_iter();
    let problems = locks.filter_map(|(file, groups)| UserLock::read(folder, file, groups).err());
    problems.map(|why| format!("under `from`, {why}")).collect()
}

impl SelectedCells {
    /// Parses the matrix in `bytes`, which messages call `name`, and reports its warnings.
    /// `options` are those with which its cells will be resolved, if they will be.
    pub async fn parse(
        name: &str,
        bytes: &[u8],
        selection: CellSelection,
        options: Option<&WorkspaceOptions>,
        observer: &Observer,
    ) -> Result<Self, ReadError> {
        let online = options.filter(|options| !options.offline);
        let mode = online.map_or(LockMode::Frozen, WorkspaceOptions::lock_mode);
        let file = selection.file.as_deref();
        let (matrix, releases) = releases::parse_matrix(name, bytes, file, mode, observer).await?;
        Self::select(name, matrix, releases, selection, observer).map_err(ReadError::Matrix)
    }

    fn select(
        name: &str,
        matrix: Matrix,
        releases: UsedReleases,
        selection: CellSelection,
        observer: &Observer,
    ) -> Result<Self, MatrixError> {
        for warning in &matrix.warnings {
            observer(Progress::Warning(warning));
        }
        let folder = selection
            .file
            .as_deref()
            .map_or(Path::new("."), files::folder_of);
        let mut problems = resources::references_in_env(&matrix.settings.env, name);
        let in_files = environment::check_packages(&matrix.settings, folder);
        let in_files = in_files
            .into_iter()
            .chain(lock_problems(&matrix.cells, folder));
        problems.extend(in_files.map(|problem| format!("{name}: {problem}")));
        if !problems.is_empty() {
            return Err(MatrixError(problems));
        }

        let mut cells = match &selection.cell {
            Some(id) => vec![matrix.cell(id)?],
            None => matrix.select(selection.profile.as_deref(), &selection.only)?,
        };
        let selection_digest =
            RunnerRecord::selection_digest(cells.iter().map(|cell| cell.id.as_str()));
        let mut ids_of_all_shards = Vec::new();
        if let Some(shard) = selection.shard {
            ids_of_all_shards.extend(cells.iter().map(|cell| cell.id.clone()));
            cells = matrix::shard(cells, shard);
        }
        Ok(Self {
            name: name.to_owned(),
            matrix,
            selection,
            cells,
            selection_digest,
            ids_of_all_shards,
            releases,
            redactor: OnceLock::new(),
        })
    }

    /// Replaces the cells by one for each of `values` along `axis`, for `bisect` to search.
    pub fn vary(&mut self, axis: &str, values: &[String]) -> Result<(), MatrixError> {
        self.cells = self.matrix.cells_along(&self.cells, axis, values)?;
        // The new cells may have other frameworks, and so other indexes.
        self.redactor.take();
        Ok(())
    }

    /// Fails if this machine lacks a data folder or a secret that the cells' commands ask for.
    pub(super) fn require_resources(&self) -> Result<(), Error> {
        resources::require_data(&self.cells, &self.name, self.folder())?;
        resources::require_secrets(&self.cells, &self.name)
    }

    /// Whether a shard was asked for and has no cell, as when there are more shards than cells.
    pub fn is_empty_shard(&self) -> bool {
        self.selection.shard.is_some() && self.cells.is_empty()
    }

    /// Returns the matrix file, or `None` for standard input.
    pub fn file(&self) -> Option<&Path> {
        self.selection.file.as_deref()
    }

    /// Returns the folder that the matrix's paths are relative to, and that cells start in.
    pub fn folder(&self) -> &Path {
        self.file().map_or(Path::new("."), files::folder_of)
    }

    /// Returns how the results in `output_folder`, which must exist, refer to this matrix.
    pub fn matrix_file(&self, output_folder: &Path) -> MatrixFile {
        let name = self.matrix.settings.name.clone();
        let Some(file) = self.file().and_then(Path::file_name) else {
            return MatrixFile {
                name,
                file: "-".into(),
                location: None,
            };
        };
        let file = file.to_string_lossy().into_owned();
        let folder = files::path_between(output_folder, self.folder()).ok();
        // A digest identifies the matrix file without publishing its path.
        let location =
            folder.map(|folder| digest::of_bytes(format!("{folder}/{file}"))[..16].to_owned());
        MatrixFile {
            name,
            file,
            location,
        }
    }

    /// Returns a redactor that also knows the matrix's variables and its frameworks' indexes.
    /// It is built at the first call.
    pub fn redactor(&self) -> &Redactor {
        self.redactor.get_or_init(|| self.build_redactor())
    }

    fn build_redactor(&self) -> Redactor {
        let mut index_urls = BTreeSet::new();
        for framework in self.cells.iter().filter_map(Cell::framework_spec) {
            let of_builds = framework
                .own_builds
                .iter()
                .filter_map(|build| build.found_at.as_ref());
            for source in framework.source.iter().chain(of_builds) {
                if let BuildSource::Index(url) = source {
                    index_urls.insert(url);
                }
            }
        }
        let mut indexes = configured_indexes();
        indexes.extend(index_urls.into_iter().filter_map(|url| url.parse().ok()));

        // A value may have `{name}` placeholders. What fills them is public in the cell's id, so
        // the secret to mask is the text around them.
        let mut variables = self.matrix.settings.env.clone();
        for (name, value) in &self.matrix.settings.env {
            for literal in template::literals(value) {
                variables.push((name.clone(), literal.to_owned()));
            }
        }
        // These are secret whatever their names are.
        for value in resources::secrets(&self.matrix.cells).into_values() {
            variables.push(("SECRET".into(), value));
        }
        Redactor::new(&variables, &indexes)
    }
}
