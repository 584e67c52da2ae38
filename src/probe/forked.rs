//! Runs a framework's checks after one import, each in a process that is forked from it. Without a
//! GPU, importing is nearly all of a check's time.
//!
//! Only a pass is taken from here. Any other check runs again in a new process, so that a failure
//! is never the fork's doing.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::script;
use super::spec::{Action, Adapter, ProbeSpec, Step};
use super::step_runner::{FACTS_FILE, IMPORTS_FILE, StepRunner, empty_step_folder};
use crate::model::{CheckReport, Fact, IMPORTS_VARIABLE};
use crate::util::limits;

/// The frameworks that are made to be forked after their import, as their data loaders do.
const FORKABLE: [&str; 2] = ["torch", "paddle"];
/// The time for all of the checks together. It is less than the slack in [`ProbeSpec::deadline`].
const TIMEOUT: Duration = Duration::from_secs(100);

/// Returns the steps to run together with the one at `index`, which is the first of them. There
/// are none unless that one imports a framework which may be forked.
pub fn group(spec: &ProbeSpec, index: usize) -> Vec<&Step> {
    let framework_of = |step: &'_ Step| match &step.action {
        Action::Script {
            adapter: Adapter::BuiltIn(name),
            ..
        } => FORKABLE.into_iter().find(|it| it == name),
        _ => None,
    };
    let first = &spec.steps[index];
    let is_import = matches!(
        first.action,
        Action::Script {
            operation: None,
            ..
        }
    );
    if spec.gpu || cfg!(windows) || !is_import || framework_of(first).is_none() {
        return Vec::new();
    }
    // A command may change what the steps after it find.
    let steps = spec.steps[index..].iter();
    steps
        .take_while(|step| !matches!(step.action, Action::Command { .. }))
        .filter(|step| framework_of(step) == framework_of(first))
        .collect()
}

/// Runs a [`group`], and returns the reports of those that passed, by name.
pub fn run(
    runner: &mut StepRunner,
    spec: &ProbeSpec,
    steps: &[&Step],
) -> io::Result<HashMap<String, CheckReport>> {
    let mut reports = HashMap::new();
    if steps.len() < 2 {
        return Ok(reports);
    }
    let shared = empty_step_folder(&spec.scratch)?;
    let folders = Vec::from_iter((0..steps.len()).map(|number| shared.join(number.to_string())));
    let mut commands = Vec::new();
    for (step, folder) in steps.iter().zip(&folders) {
        if let Action::Script {
            python,
            adapter,
            operation,
        } = &step.action
        {
            let task = script::Task {
                operation: *operation,
                ..script::Task::default()
            };
            fs::create_dir(folder)?;
            commands.push(script::command(
                python,
                adapter,
                &task,
                folder,
                &folder.join(FACTS_FILE),
            )?);
        }
    }
    let mut command = commands.swap_remove(0);
    command.args(
        folders[1..]
            .iter()
            .map(|folder| folder.join(script::TASK_FILE)),
    );
    command.env(IMPORTS_VARIABLE, shared.join(IMPORTS_FILE));
    spec.set_environment(&mut command, &steps[0].action);

    let started = Instant::now();
    let parent = runner.run_process(steps[0], command, TIMEOUT, &shared)?;
    if !parent.exited_as_expected() || parent.limit_hit.is_some() {
        return Ok(reports);
    }
    let elapsed = started.elapsed();
    for (step, folder) in steps.iter().zip(&folders) {
        let seconds = fs::read_to_string(folder.join("passed"))
            .ok()
            .and_then(|it| it.parse().ok());
        let Some(seconds) = seconds.filter(|_| elapsed < step.timeout) else {
            continue;
        };
        // What the import printed, mapped and imported is part of every check.
        let mut report = CheckReport {
            name: step.name.clone(),
            kind: step.kind,
            seconds,
            ..parent.clone()
        };
        report.output +=
            &String::from_utf8_lossy(&limits::read_small_file(&folder.join("output"))?);
        if shared.join(IMPORTS_FILE).exists() {
            fs::copy(shared.join(IMPORTS_FILE), folder.join(IMPORTS_FILE))?;
        }
        runner.add_facts(step, folder, &mut report);
        if report.faults().next().is_none()
            && report.facts.contains(&Fact::Closed { skipped: None })
        {
            reports.insert(step.name.clone(), report);
        }
    }
    Ok(reports)
}
