//! Lays out a diagnosis for a terminal. Lines are never wrapped, so that paths and commands can be
//! copied.

use console::style;

use super::libraries::{self, one_line};
use crate::doctor::{Diagnosis, Fix, LibraryChoice, MachineFacts, Problem, SubjectFacts};
use crate::model::{Axis, Target};
use crate::util::text;

/// How many lines of a problem's evidence are shown. The JSON has them all.
const SHOWN_EVIDENCE: usize = 4;

/// Returns the whole page.
pub fn render(diagnosis: &Diagnosis) -> String {
    let mut sections = vec![machine_section(&diagnosis.machine)];
    for facts in &diagnosis.subjects {
        let choices: Vec<&LibraryChoice> = diagnosis
            .libraries
            .iter()
            .filter(|choice| choice.subject == facts.name)
            .collect();
        if !choices.is_empty() || facts.name != SubjectFacts::MACHINE {
            sections.push(subject_section(facts, &choices));
        }
    }
    sections.push(other_copies_section(diagnosis));
    sections.push(notes_section(diagnosis));
    for (index, problem) in diagnosis.findings.iter().enumerate() {
        sections.push(problem_section(problem, &diagnosis.findings[..index]));
    }
    sections.push(vec![conclusion(diagnosis)]);
    sections.push(command_section(diagnosis));

    sections.retain(|lines| !lines.is_empty());
    let sections: Vec<String> = sections.iter().map(|lines| lines.join("\n")).collect();
    sections.join("\n\n")
}

fn machine_section(facts: &MachineFacts) -> Vec<String> {
    let mut cards = Vec::new();
    for card in &facts.gpus {
        let name = card.name.as_deref().unwrap_or_default();
        cards.push(format!(
            "{name} ({})",
            Target::from_capability(&card.capability)
        ));
    }

    let mut driver = Vec::new();
    if let Some(version) = &facts.driver {
        driver.push(version.to_string());
    }
    if let Some(cuda) = &facts.driver_cuda {
        driver.push(format!("for CUDA up to {cuda}"));
    }
    if let Some(kernel) = &facts.kernel_driver
        && facts.driver.as_ref() != Some(kernel)
    {
        driver.push(format!("kernel module {kernel}"));
    }

    let mut lines = vec![
        style("This machine").bold().to_string(),
        row("GPU", &list_or_none(&cards)),
        row("driver", &list_or_none(&driver)),
    ];
    if let Some(os) = &facts.os {
        lines.push(row("system", os));
    }
    if let (Some(version), Some(path)) = (&facts.python, &facts.python_path) {
        lines.push(row("Python", &format!("{version}, {path}")));
    }
    for (name, value) in &facts.variables {
        lines.push(format!("  {name}={}", one_line(value)));
    }
    lines
}

fn row(label: &str, value: &str) -> String {
    format!("  {label:8}{}", one_line(value))
}

fn list_or_none(items: &[String]) -> String {
    if items.is_empty() {
        return "none found".into();
    }
    items.join(", ")
}

fn subject_section(facts: &SubjectFacts, choices: &[&LibraryChoice]) -> Vec<String> {
    let title = match &facts.version {
        Some(version) => format!("{} {version}", facts.title),
        None => facts.title.clone(),
    };
    let mut built_with = Vec::new();
    for (axis, version) in [
        (Axis::Cuda, &facts.cuda_built),
        (Axis::CUDNN, &facts.cudnn_built),
    ] {
        if let Some(version) = version {
            built_with.push(format!("{} {version}", axis.title()));
        }
    }
    let mut heading = style(one_line(&title)).bold().to_string();
    if !built_with.is_empty() {
        heading += &format!(", built with {}", built_with.join(" and "));
    }

    let mut lines = vec![heading];
    for coverage in &facts.coverage {
        lines.push(format!("  {}.", coverage.summary));
    }
    lines.extend(libraries::choice_lines(choices));
    if choices.is_empty() && !facts.is_only_read {
        lines.push("  It loads no CUDA library that is here.".into());
    }
    lines
}

fn other_copies_section(diagnosis: &Diagnosis) -> Vec<String> {
    if diagnosis.other_copies.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![style("Other copies").bold().to_string()];
    for line in libraries::folder_lines(&diagnosis.other_copies) {
        lines.push(format!("  {line}"));
    }
    lines
}

fn notes_section(diagnosis: &Diagnosis) -> Vec<String> {
    let mut lines = Vec::new();
    for note in &diagnosis.notes {
        lines.push(format!("Note: {}", one_line(note)));
    }
    for error in &diagnosis.errors {
        lines.push(format!(
            "{} {}",
            style("Error:").yellow().bold(),
            one_line(error)
        ));
    }
    lines
}

fn problem_section(problem: &Problem, earlier_problems: &[Problem]) -> Vec<String> {
    let cause = style(format!("✖ {}:", problem.cause)).red().bold();
    let mut lines = vec![format!("{cause} {}", one_line(&problem.summary))];
    for line in problem.evidence.iter().take(SHOWN_EVIDENCE) {
        lines.push(format!("    {}", style(one_line(line)).dim()));
    }

    let mut earlier = earlier_problems.iter();
    if let Some(other) = earlier.find(|other| !other.fixes.is_empty() && other.fix == problem.fix) {
        lines.push(format!(
            "  The fix for {} above cures this too.",
            other.cause
        ));
        return lines;
    }
    if !problem.has_tried_fix() {
        lines.push(format!("  {}", one_line(&problem.advice)));
    }
    for (index, fix) in problem.fixes.iter().enumerate() {
        lines.extend(fix_lines(if index == 0 { "Fix" } else { "Or" }, fix));
    }
    for description in &problem.ruled_out {
        lines.push(format!("  Tried, and no cure: {}", one_line(description)));
    }
    lines
}

fn fix_lines(label: &str, fix: &Fix) -> Vec<String> {
    let status = if fix.tried {
        "tried in a child process, and it cures this"
    } else if fix.needs_root {
        "needs root; not tried"
    } else {
        "not tried"
    };
    let heading = style(format!("{label} ({status}):")).bold();
    let mut lines = vec![
        String::new(),
        format!("  {heading} {}", one_line(&fix.description)),
    ];
    for line in fix.command.lines() {
        lines.push(format!("    {}", style(one_line(line)).cyan()));
    }
    lines
}

/// Repeats the fixes as one command, if there are several problems.
fn command_section(diagnosis: &Diagnosis) -> Vec<String> {
    let Some(command) = diagnosis
        .command
        .as_ref()
        .filter(|_| diagnosis.findings.len() > 1)
    else {
        return Vec::new();
    };
    let is_covered = |problem: &Problem| problem.fixes.first().is_some_and(|fix| !fix.needs_root);
    let heading = if diagnosis.findings.iter().all(is_covered) {
        "To fix them all:"
    } else {
        "To fix those that a command without root can:"
    };
    let lines = command
        .lines()
        .map(|line| format!("    {}", style(one_line(line)).cyan()));
    [style(heading).bold().to_string()]
        .into_iter()
        .chain(lines)
        .collect()
}

fn conclusion(diagnosis: &Diagnosis) -> String {
    if !diagnosis.findings.is_empty() {
        let count = text::count(diagnosis.findings.len(), "fault");
        style(format!("{count}.")).red().bold().to_string()
    } else if !diagnosis.errors.is_empty() {
        "Not everything could be checked.".into()
    } else if diagnosis.machine.gpus.is_empty() {
        "No fault was found. Nothing ran on a GPU.".into()
    } else {
        "No fault was found. `knowngood run --here` also computes on the GPU.".into()
    }
}
