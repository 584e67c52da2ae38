//! Renders an answer from the catalog of wheels: the command to paste, why it is the best, the
//! evidence and the alternatives. With no answer, it renders the problems and the smallest change.

use std::path::PathBuf;

use console::style;

use super::listing::{describe_run, export_command};
use crate::lookup::{Answer, InstallCommand, Reply};
use crate::model::Axis;
use crate::util::text;

/// Renders the reply to a question about packages.
pub fn render(reply: &Reply) -> String {
    let Some((best, alternatives)) = reply.answers.split_first() else {
        return refusal(reply, "Nothing is known to suit this machine.");
    };
    let mut sections = Vec::from_iter(best.install.as_ref().map(commands));
    sections.extend(best.why.as_deref().map(text::printable));
    sections.push(evidence(best));
    if !alternatives.is_empty() {
        let lines = alternatives
            .iter()
            .filter_map(|answer| Some(format!("  {}", answer.install.as_ref()?.pip)));
        sections.push(format!(
            "Alternatives:\n{}",
            text::printable(&Vec::from_iter(lines).join("\n"))
        ));
    }
    if let Some((id, format)) = &reply.exportable {
        let command = export_command(id, *format, &[]);
        sections.push(format!(
            "For the exact packages of a combination that passed in a published run:\n  {command}"
        ));
    }
    sections.join("\n\n")
}

/// Renders the reply to a check of a project's files.
pub fn render_check(reply: &Reply, files: &[PathBuf]) -> String {
    let names = text::printable(
        &Vec::from_iter(files.iter().map(|file| file.to_string_lossy())).join(" and "),
    );
    match reply.answers.first() {
        Some(answer) => format!(
            "The GPU packages of {names} suit this machine.\n\n{}",
            evidence(answer)
        ),
        None => refusal(
            reply,
            &format!("The GPU packages of {names} are not known to suit this machine."),
        ),
    }
}

fn refusal(reply: &Reply, heading: &str) -> String {
    let mut lines = vec![heading.to_owned()];
    for problem in &reply.problems {
        lines.push(text::printable(
            &match (&problem.place, &problem.requirement) {
                (Some(place), Some(requirement)) => {
                    format!("  {place}: `{requirement}`: {}", problem.message)
                }
                _ => format!("  {}", problem.message),
            },
        ));
    }
    let mut sections = vec![lines.join("\n")];
    if let Some(change) = &reply.change {
        sections.push(text::printable(&change.sentence()));
        if !change.axes.contains(&Axis::Gpu) {
            sections.extend(change.install.as_ref().map(commands));
            sections.push(evidence(&change.answer));
        }
    }
    sections.join("\n\n")
}

fn commands(install: &InstallCommand) -> String {
    let [pip, uv] = [&install.pip, &install.uv].map(|line| text::printable(line));
    format!("  {}\n  {uv}", style(pip).bold())
}

fn evidence(answer: &Answer) -> String {
    let mut lines = answer.facts();
    for run in &answer.tested {
        let outcome = if run.gpu.is_some() {
            "passed"
        } else {
            "loaded"
        };
        lines.push(format!(
            "The cell `{}` {outcome}: {}.",
            run.id,
            describe_run(run)
        ));
    }
    if answer.tested.is_empty() {
        lines.push("No published run has tested it.".into());
    }
    lines.extend(answer.caveats.iter().cloned());
    text::printable(&format!("Evidence:\n  {}", lines.join("\n  ")))
}
