//! Resolves each cell (one combination of requested versions) to exact packages, and works out
//! whether the runtime's machines can run it. This happens before anything is fetched or started.

use std::sync::LazyLock;

use super::placement;
use super::source::EnvironmentSource;
use super::workspace_options::Target;
use crate::catalog;
use crate::environment::{EnvironmentSpec, ResolveOptions, Resolver};
use crate::model::{
    Axis, Cell, Coordinates, Error, Outlook, Platform, Prediction, Verdict, Version,
};
use crate::packages::Package;
use crate::runtime::Machines;

/// A cell with the source of its environment, or with the reason why it will not run.
pub struct PlannedCell {
    pub cell: Cell,
    pub source: EnvironmentSource,
    /// Why it will not run.
    pub error: Option<Error>,
    /// For a cell whose GPU these machines lack: the wheels to read, whose GPU code shows whether
    /// they would run on that GPU.
    pub inspected: Option<EnvironmentSpec>,
}

impl PlannedCell {
    /// Returns the exact versions that are known before it runs.
    pub fn resolved(&self) -> &Coordinates {
        static NONE: LazyLock<Coordinates> = LazyLock::new(Coordinates::new);
        self.source.spec().map_or(&NONE, |spec| &spec.resolved)
    }

    /// Returns the packages that a run would fetch for it, whether they are cached or not.
    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        let to_run = self.source.spec().filter(|_| self.error.is_none());
        let specs = to_run.into_iter().chain(&self.inspected);
        specs.flat_map(EnvironmentSpec::packages)
    }

    /// Returns the file names of its packages.
    pub fn files(&self) -> Vec<&str> {
        self.source
            .spec()
            .map(EnvironmentSpec::files)
            .unwrap_or_default()
    }

    /// Returns its verdict, if it will not run.
    pub fn verdict(&self) -> Option<Verdict> {
        self.error.as_ref().map(Error::verdict)
    }

    /// Returns the compute capability of the GPU that it names, if that is known.
    pub fn capability(&self) -> Option<Version> {
        catalog::capability(self.cell.text(Axis::Gpu)?)
    }

    /// Returns what the vendors' support tables predict for it. They know nothing of the versions
    /// that packages pin, so a cell that cannot be installed is never called `supported`.
    pub fn prediction(&self) -> Option<Prediction> {
        let prediction = catalog::predict(&self.cell, self.resolved())?;
        let cannot_be_installed = self.verdict().is_some_and(Verdict::is_decided);
        if cannot_be_installed && prediction.outlook == Outlook::Supported {
            return None;
        }
        Some(prediction)
    }
}

/// Resolves each cell. Only bad input is an error, which stops the run before anything has started.
pub async fn resolve_all(
    resolver: &Resolver<'_>,
    cells: &[Cell],
    machines: &Machines,
    target: Target,
) -> Result<Vec<PlannedCell>, Error> {
    let mut plans = Vec::with_capacity(cells.len());
    for cell in cells {
        plans.push(resolve(resolver, cell, machines, target).await?);
    }
    Ok(plans)
}

/// Resolves one cell, and works out whether it can run on these machines.
pub async fn resolve(
    resolver: &Resolver<'_>,
    cell: &Cell,
    machines: &Machines,
    target: Target,
) -> Result<PlannedCell, Error> {
    let resolver = &Resolver {
        index: &resolver.index.for_platform(cell.platform()),
        ..*resolver
    };
    let hardware = &machines.hardware;
    let host = machines.host_os.as_ref();
    let ruled_out = match target {
        Target::ThisRunner => placement::check(cell, hardware, host).err(),
        Target::AnyRunner => placement::check_system(cell, host).err(),
    };
    let is_for_another_processor = cell.arch() != Platform::HOST.arch;
    let mut options = ResolveOptions {
        driver_layer: ruled_out.is_none()
            && !cfg!(windows)
            && placement::needs_driver_layer(cell, hardware),
        host: machines.host_os.clone(),
        // Many wheels do not exist for another processor, which only looking for them shows.
        stack_only: ruled_out.is_some() && !is_for_another_processor,
    };

    // A Windows cell is not resolved on Linux, nor the reverse: one system's packages say nothing
    // of which builds the other has.
    let is_for_another_os = match cell.text(Axis::Os) {
        Some(os) => (os == "windows") != cfg!(windows),
        None => cfg!(windows) && is_for_another_processor,
    };
    let (mut spec, mut unresolved) = if is_for_another_os {
        (EnvironmentSpec::default(), None)
    } else {
        resolver.resolve(cell, &options).await
    };
    if target == Target::AnyRunner
        && options.driver_layer
        && matches!(unresolved, Some(Error::Untested(_)))
    {
        // No package may have the cell's driver, and yet some runner may.
        options.driver_layer = false;
        (spec, unresolved) = resolver.resolve(cell, &options).await;
    }
    // An error about the packages themselves, such as a build that does not exist, is worth more
    // than "cannot run on this machine".
    let error = match unresolved {
        Some(input @ Error::Input(_)) => return Err(input),
        Some(decided) if decided.verdict().is_decided() => Some(decided),
        other => ruled_out.or(other),
    };

    let mut inspected = None;
    let is_untested = matches!(error, Some(Error::Untested(_)));
    if is_untested && placement::lacks_gpu(cell, hardware) && has_linux_wheels(cell, resolver) {
        // Only a prediction depends on this, so an error changes nothing.
        let options = ResolveOptions {
            stack_only: false,
            ..options
        };
        let (mut whole, _) = resolver.resolve(cell, &options).await;
        inspected = whole.for_inspection();
        if inspected.is_some() {
            whole.resolved.shift_remove(Axis::Os.key());
            spec.resolved.extend(whole.resolved);
        }
    }

    if let Some(error) = &error {
        tracing::debug!(cell = cell.id, verdict = %error.verdict(), "the cell will not run");
    }
    Ok(PlannedCell {
        cell: cell.clone(),
        source: EnvironmentSource::Assembled(Box::new(spec)),
        error,
        inspected,
    })
}

/// Whether the cell is for Linux and has a framework or a wheel of the user's.
fn has_linux_wheels(cell: &Cell, resolver: &Resolver) -> bool {
    let packages = &resolver.settings.packages;
    let has_wheels =
        cell.framework().is_some() || packages.iter().any(|package| package.contains(".whl"));
    has_wheels && cell.text(Axis::Os) != Some("windows")
}
