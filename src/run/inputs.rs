//! Computes the digest of the inputs of a cell (one combination of versions to test): its packages,
//! image, commands and the user's files. `--resume` and `--changed` keep a result only while that
//! digest is unchanged. Likewise, an old result is not kept in place of a new `error` or `untested` that has
//! another digest.

use super::plan::PlannedCell;
use super::prepared::PreparedCell;
use super::project::{Project, data_digest};
use super::source::EnvironmentSource;
use crate::matrix::Settings;
use crate::model::{Cell, Error};
use crate::probe::{Action, Adapter, ProbeSpec};
use crate::runtime::Runtime;
use crate::util::{digest, files};

/// Returns the digest for a cell that runs `spec`.
pub fn digest(
    plan: &PlannedCell,
    prepared: &PreparedCell,
    spec: &ProbeSpec,
    project: &Project,
) -> String {
    if let EnvironmentSource::Host(_) = plan.source {
        return digest_of_commands(&plan.cell);
    }

    // There is no way to tell which files the user's code reads, so every file of the project
    // counts.
    let project = runs_users_code(spec).then(|| project.digest());

    // Cards of one model are alike, so their UUIDs do not count.
    let mut steps = spec.steps.clone();
    for step in &mut steps {
        if let Action::Command {
            gpus, resources, ..
        } = &mut step.action
        {
            gpus.fill(String::new());
            for folder in resources.data.values_mut() {
                *folder = data_digest(folder).into();
            }
        }
    }
    let inputs = (
        env!("CARGO_PKG_VERSION"),
        &prepared.environment().layer_digests,
        &prepared.image,
        steps,
        &spec.env,
        &spec.known_digests,
        project,
    );
    digest::of_bytes(serde_json::json!(inputs).to_string())
}

/// Returns a digest of all that decides a cell's inputs and its place on these machines. There is
/// none for a cell of which a download or a build would tell more.
pub fn digest_of_plan(
    plan: &PlannedCell,
    runtime: &Runtime,
    settings: &Settings,
    project: &Project,
) -> Option<String> {
    let spec = plan.source.spec().filter(|spec| spec.is_all_packages())?;
    if plan.error.is_some() {
        return None;
    }
    let cell = &plan.cell;
    let has_own_script = cell.framework_spec().is_some_and(|it| it.script.is_some());
    let runs_users_code = has_own_script || cell.commands().next().is_some();
    let folders = cell.commands().flat_map(|it| it.resources.data.values());
    let data = folders.map(|folder| data_digest(&files::locate(&project.folder, folder)));

    let hardware = runtime.hardware();
    let gpus = hardware.gpus.iter();
    let inputs = (
        env!("CARGO_PKG_VERSION"),
        (spec, &spec.resolved, Vec::from_iter(spec.packages())),
        format!(
            "{:?} {:?} {:?}",
            cell.workloads,
            cell.framework_spec(),
            settings.limits
        ),
        &settings.env,
        runs_users_code.then(|| project.digest()),
        Vec::from_iter(data),
        runtime.name,
        Vec::from_iter(gpus.map(|gpu| (&gpu.name, hardware.driver_of(gpu)))),
    );
    Some(digest::of_bytes(serde_json::json!(inputs).to_string()))
}

/// Returns the digest for a cell that `error` kept from running, if anything is known of its
/// inputs.
pub fn digest_when_stopped(plan: &PlannedCell, error: &Error) -> Option<String> {
    match (&plan.source, error) {
        // A Python that cannot be read does not show which command the cell would have had.
        (EnvironmentSource::Host(_), _) if plan.error.is_some() => None,
        (EnvironmentSource::Host(_), _) => Some(digest_of_commands(&plan.cell)),
        // These errors are determined by the inputs, so their text can stand for the inputs.
        (_, Error::Input(reason) | Error::Unavailable(reason)) => Some(digest::of_bytes(reason)),
        _ => None,
    }
}

/// The only input that `run --here` is given is its command.
fn digest_of_commands(cell: &Cell) -> String {
    let commands: Vec<_> = cell.commands().map(|command| &command.argv).collect();
    digest::of_bytes(format!("{commands:?}"))
}

fn runs_users_code(spec: &ProbeSpec) -> bool {
    spec.steps.iter().any(|step| match &step.action {
        Action::Command { .. } => true,
        Action::Script { adapter, .. } => matches!(adapter, Adapter::Users(_)),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::HostEnvironment;

    /// Other inputs would let this error replace the cell's last good result.
    #[test]
    fn an_unreadable_python_has_unknown_inputs() {
        let error = Error::Machine("Python does not start.".into());
        let matrix = crate::matrix::Matrix::parse(
            "m",
            b"vars: { a: 1 }\nworkloads: [{ name: a, run: x }]",
            &[],
        )
        .unwrap();
        let plan = PlannedCell {
            cell: matrix.cells[0].clone(),
            source: EnvironmentSource::Host(HostEnvironment::default()),
            error: Some(error.clone()),
            inspected: None,
        };
        assert_eq!(digest_when_stopped(&plan, &error), None);
    }
}
