//! Gets a planned cell (one combination of versions to test) ready to run. It builds the user's
//! projects, fetches the packages and the container image, surveys an environment that exists
//! already, and chooses the driver and the GPUs that the cell may use.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::build::{Builder, Builds};
use super::launch::Launcher;
use super::placement;
use super::plan::{self, PlannedCell};
use super::prepared::PreparedCell;
use super::source::EnvironmentSource;
use super::stage::{Stage, Staged, until};
use super::workspace::Workspace;
use crate::environment::{EnvironmentSpec, Image, frameworks_in};
use crate::host::discover;
use crate::model::{Cell, Error, Existing, Fact, Platform, Survey};
use crate::probe::{Step, survey};
use crate::runtime::{Evidence, StagedEnvironment};

/// Prepares the cells of one run.
pub struct Preparer<'a> {
    stage: Stage<'a>,
    builder: Builder,
}

impl<'a> Preparer<'a> {
    pub fn new(workspace: &'a Workspace, launcher: Launcher<'a>) -> Self {
        Self {
            stage: Stage::new(workspace, launcher),
            builder: Builder::default(),
        }
    }

    /// Gets a cell ready. Once `stop` is cancelled, it ends what it has started and fails.
    pub async fn prepare(
        &self,
        plan: &PlannedCell,
        stop: &CancellationToken,
    ) -> Result<PreparedCell, Error> {
        if let Some(error) = &plan.error {
            return Err(error.clone());
        }
        let hardware = self.stage.workspace.runtime.hardware();
        let spec = match &plan.source {
            EnvironmentSource::Assembled(spec) => spec,
            EnvironmentSource::Host(host) => {
                let placement =
                    placement::place_on_host(host, hardware, discover::kernel_driver().as_ref());
                let staged = StagedEnvironment::local(host.to_environment(), None);
                return Ok(PreparedCell::new(staged, None, placement));
            }
        };
        let cell = &plan.cell;
        let (builds, replanned, mut staged) =
            Box::pin(self.build_and_fetch(cell, spec, stop)).await?;
        let Builds {
            mut failure,
            mut notes,
            ..
        } = builds;

        let mut survey = None;
        if cell.is_surveyed() && failure.is_none() {
            match Box::pin(self.survey(cell, &mut staged, stop)).await? {
                Ok(found) => {
                    notes.extend(self.survey_notes(cell, &found));
                    survey = Some(found);
                }
                Err(evidence) => failure = Some(evidence),
            }
        }
        let (staged, image) = staged;
        let placement = placement::place(cell, hardware, staged.environment.driver.as_ref())?;
        Ok(PreparedCell {
            replanned,
            survey,
            failure,
            notes,
            ..PreparedCell::new(staged, image, placement)
        })
    }

    /// Brings everything that a run of the cell would download into the cache and the container
    /// engine. That takes a build of the user's projects, which may require further packages.
    pub async fn fetch(&self, plan: &PlannedCell, stop: &CancellationToken) -> Result<(), Error> {
        let Workspace {
            runtime, fetcher, ..
        } = self.stage.workspace;
        if let Some(inspected) = &plan.inspected {
            until(stop, runtime.stager.gpu_code(fetcher, inspected)).await?;
        }
        if let Some(error) = &plan.error {
            return Err(error.clone());
        }
        let Some(spec) = plan.source.spec() else {
            return Ok(());
        };
        if plan.cell.arch() != Platform::HOST.arch {
            let needs_engine = matches!(spec.image, Some(Image::Named(_) | Image::Dockerfile(_)));
            if needs_engine || !spec.unbuilt.is_empty() {
                return Err(Error::Machine(format!(
                    "An image is pulled and a project is built on the cell's own processor, so fetch {} on such a machine.",
                    plan.cell.id
                )));
            }
            let fetcher = &fetcher.for_platform(plan.cell.platform());
            until(stop, runtime.stager.stage(fetcher, spec, None)).await?;
        } else {
            Box::pin(self.build_and_fetch(&plan.cell, spec, stop)).await?;
        }
        Ok(())
    }

    /// Lets the downloads and images that have failed be tried again. `retry` is the number of the
    /// retry, counted from 1.
    pub fn forget_failures(&self, retry: u32) {
        self.stage.forget_failures(retry);
    }

    /// Returns a cell's builds, its plan with their wheels if there are any, and its files.
    async fn build_and_fetch(
        &self,
        cell: &Cell,
        spec: &EnvironmentSpec,
        stop: &CancellationToken,
    ) -> Result<(Builds, Option<Box<PlannedCell>>, Staged), Error> {
        let workspace = self.stage.workspace;
        let builds = self.builder.build_all(&self.stage, cell, spec, stop).await;
        let mut replanned = Ok(None);
        if let Ok(Builds {
            wheels,
            failure: None,
            ..
        }) = &builds
            && !wheels.is_empty()
        {
            let resolver = workspace.resolver(wheels);
            let resolving = plan::resolve(
                &resolver,
                cell,
                &workspace.runtime.machines,
                workspace.target,
            );
            replanned = until(stop, Box::pin(resolving))
                .await
                .map(|plan| Some(Box::new(plan)));
        }
        if !spec.unbuilt.is_empty() {
            workspace.save_lock();
        }

        let (builds, replanned) = (builds?, replanned?);
        if let Some(error) = replanned.as_ref().and_then(|plan| plan.error.clone()) {
            return Err(error);
        }
        let with_wheels = replanned.as_ref().and_then(|plan| plan.source.spec());
        let staged = until(stop, self.stage.fetch(cell, with_wheels.unwrap_or(spec))).await?;
        Ok((builds, replanned, staged))
    }

    /// Finds what an existing environment holds, and adds that to what will be checked in it.
    async fn survey(
        &self,
        cell: &Cell,
        staged: &mut Staged,
        stop: &CancellationToken,
    ) -> Result<Result<Box<Survey>, Evidence>, Error> {
        let name = match cell.existing() {
            Some(Existing::Lock { .. } | Existing::Python(_)) => survey::ENVIRONMENT,
            Some(Existing::Image(_)) | None => survey::IMAGE,
        };
        // The matrix's `env` may say where the image keeps its Python or its libraries.
        let env = self.stage.workspace.settings.variables(&cell.axes());
        let step = (Step::load_check(name), env);
        let evidence = self.stage.run_step(cell, staged, step, stop).await?;

        let mut facts = evidence.reports.iter().flat_map(|report| &report.facts);
        let Some(Fact::Survey { survey }) = facts.find(|it| matches!(it, Fact::Survey { .. }))
        else {
            return Ok(Err(evidence));
        };
        let environment = Arc::get_mut(&mut staged.0.environment);
        let environment =
            environment.ok_or(Error::Machine("The cell's files are still in use.".into()))?;
        environment.add_survey(survey);
        Ok(Ok(survey.clone()))
    }

    fn survey_notes(&self, cell: &Cell, survey: &Survey) -> Vec<String> {
        let (frameworks, for_cpu) = frameworks_in(survey);
        let mut notes = Vec::new();
        if frameworks.is_empty() && survey.libraries.is_empty() {
            notes.push("No CUDA library and no framework was found in this environment, so no built-in workload ran.".into());
        }
        for framework in for_cpu {
            notes.push(format!(
                "Not tested: {} is installed, but not from its package for GPUs.",
                framework.title
            ));
        }
        if cell.existing().is_some() && !self.stage.workspace.settings.packages.is_empty() {
            notes.push(
                "This environment was tested as it is, without the matrix's `packages`.".into(),
            );
        }
        notes
    }
}
