//! Writes the log of a cell (one tested combination of versions): the output of each check that ran
//! in it, headed by the check's outcome and the libraries that it loaded.

use crate::model::{CellResult, CheckReport, Fact};
use crate::util::text;

/// Returns the log of a cell, or `None` if no check ran in it.
pub fn transcript(result: &CellResult, reports: &[CheckReport]) -> Option<String> {
    if reports.is_empty() {
        return None;
    }
    let title = format!("{}: {}. {}", result.id, result.verdict, result.summary);
    let mut lines = vec![title];
    for report in reports {
        lines.push(String::new());
        lines.push(heading(result, report));
        if report.dlls.is_empty() {
            for file in &report.mapped {
                lines.push(format!("-- mapped {}", file.path));
            }
        }
        for dll in &report.dlls {
            lines.push(match &dll.version {
                Some(version) => format!("-- mapped {} ({version})", dll.path),
                None => format!("-- mapped {}", dll.path),
            });
        }
        if let Some(tests) = &report.tests {
            lines.push(format!("-- tests: {}", tests.counts));
        }
        lines.extend(report.facts.iter().filter_map(describe_fact));

        let output = report.output.trim_end();
        if !output.is_empty() {
            lines.push(output.to_owned());
        }
    }
    Some(text::printable(&(lines.join("\n") + "\n")))
}

/// Returns the line that starts a check's part of the log.
fn heading(result: &CellResult, report: &CheckReport) -> String {
    // Look in the right list, since a user's workload may have the same name as a check that loads
    // a library.
    let checks = if report.kind.is_workload() {
        &result.workloads
    } else {
        &result.checks
    };
    let check = checks.iter().find(|check| check.name == report.name);
    let status = check.map_or("ended".into(), |check| check.status.to_string());

    let mut heading = format!("== {} {status} in {:.2} s", report.name, report.seconds);
    if let Some(reason) = check.and_then(|check| check.reason.as_ref()) {
        heading += &format!(": {reason}");
    }
    heading
}

/// Returns the line for a fact, if the log shows facts of its kind.
fn describe_fact(fact: &Fact) -> Option<String> {
    Some(match fact {
        Fact::Version { library, version } => format!("-- {} answered {version}", library.title()),
        Fact::BuiltWith { library, version } => {
            format!("-- built with {} {version}", library.title())
        }
        Fact::Tensorrt { built, loaded } => {
            format!("-- built with TensorRT {built}, which answered {loaded}")
        }
        Fact::Imported { module, path, .. } => format!("-- imported {module} from {path}"),
        Fact::NoDevice { status } => format!(
            "-- no device: {} returned {} ({})",
            status.function, status.name, status.code
        ),
        _ => return None,
    })
}
