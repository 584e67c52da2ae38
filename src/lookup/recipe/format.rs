//! The formats of a recipe (the commands that install a result's exact packages), and the reasons
//! why a result may have none in a format.

/// The tool that a recipe is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecipeFormat {
    /// A virtual environment.
    Pip,
    /// A conda environment.
    Conda,
    /// An image with that conda environment.
    Dockerfile,
}

/// Why a result has no recipe in a format.
#[derive(Debug, thiserror::Error)]
pub enum NoRecipe {
    #[error("it lists no packages: it did not run, or ran with --here or an earlier knowngood")]
    NoPackages,
    #[error("recipes are for Linux, and it ran on {0}")]
    NotLinux(String),
    #[error("`{0}` is no package's name")]
    UnsafeName(String),
    #[error("{name} {version} is not on PyPI; use --format conda")]
    NotOnPypi { name: String, version: String },
    #[error("its `{layer}` is the matrix's own {file}, which no index has")]
    NotOnAnyIndex { layer: String, file: String },
    #[error("it ran in an environment that existed already; use that one")]
    Existing,
    #[error("it ran on a Dockerfile of the matrix's own; add the conda recipe to that")]
    CustomImage,
}
