//! Offers fixes that change the driver, or move or copy installed files. `doctor` must leave the
//! machine as it is, so these are not tried out first.

use std::path::Path;

use super::context::FixContext;
use super::{change, commands};
use crate::catalog;
use crate::doctor::diagnosis::{Fix, MachineFacts, Problem};
use crate::doctor::subject::SubjectKind;
use crate::host::loader::Via;
use crate::model::{Cause, Platform};
use crate::util::shell::quote;

/// Returns the fixes for a problem. `is_solved` says that another fix was already seen to work.
pub fn fixes(context: &FixContext, problem: &Problem, is_solved: bool) -> Vec<Fix> {
    // On Windows no command installs or loads the driver.
    if Platform::HOST.is_windows() {
        return match problem.cause {
            Cause::LibraryShadowed => Vec::from_iter(copy_beside_program(context, problem)),
            _ => Vec::new(),
        };
    }

    let machine = context.machine;
    match problem.cause {
        Cause::DriverTooOld | Cause::PtxUnsupported => newer_driver(machine),
        Cause::LibraryShadowed => Vec::from_iter(move_link_aside(context, problem)),
        _ if is_solved => Vec::new(),
        Cause::NoDevice if machine.kernel_driver.is_some() => Vec::new(),
        Cause::NoDevice if machine.driver.is_none() => newer_driver(machine),
        Cause::NoDevice => {
            let description = "Load the driver's kernel module.";
            vec![Fix::as_root(description, "sudo modprobe nvidia")]
        }
        Cause::DriverLibraryMismatch => {
            let description = "After a driver upgrade, restart the machine.";
            vec![Fix::as_root(description, "sudo reboot")]
        }
        _ => Vec::new(),
    }
}

fn newer_driver(machine: &MachineFacts) -> Vec<Fix> {
    let mut fixes = Vec::new();
    let model = machine.gpus.first().and_then(|card| card.name.as_deref());
    if model.is_some_and(catalog::is_data_centre_card) {
        let package = "cuda-compat";
        let folder = change::data_folder().join(package);
        let install = commands::conda_create(&folder, package);
        let export = commands::prepend_to_library_path(&folder.join(package));
        fixes.push(Fix::as_user(
            "Use NVIDIA's newer user-mode driver, which data-centre GPUs allow.",
            format!("{install}\n{export}"),
        ));
    }
    if Path::new("/usr/bin/ubuntu-drivers").exists() {
        fixes.push(Fix::as_root(
            "Install the driver that Ubuntu recommends, then restart.",
            "sudo ubuntu-drivers install",
        ));
    }
    fixes
}

/// Offers to rename the unversioned link, such as `libcudnn.so`, that a framework's own search
/// found. That is fairly safe, since compiled programs ask for the versioned name.
fn move_link_aside(context: &FixContext, problem: &Problem) -> Option<Fix> {
    let name = problem
        .libraries
        .iter()
        .find(|name| name.ends_with(".so"))?;
    let winner = context.winner(name)?;
    if winner.via != Some(Via::OwnSearch) {
        return None;
    }
    let link = &winner.opened;
    Some(Fix::as_root(
        "Move the system's unversioned name aside, for every user.",
        format!(
            "sudo mv {} {}",
            quote(link),
            quote(link.with_extension("so.aside"))
        ),
    ))
}

/// Copies the intended DLLs into the program's folder, which Windows searches first.
fn copy_beside_program(context: &FixContext, problem: &Problem) -> Option<Fix> {
    let SubjectKind::Program(program) = &context.subject.kind else {
        return None;
    };
    let mut choices = context.choices.iter();
    let choice = choices.find(|choice| problem.libraries.contains(&choice.asked_as))?;
    if !choice.winner.as_ref()?.comes_before_windows_path() {
        return None;
    }

    let intended = problem.intended.first()?;
    let files = intended
        .path
        .with_file_name(format!("{}*.dll", intended.key));
    Some(Fix::as_user(
        format!(
            "Copy {} beside the program, where Windows looks first.",
            files.display()
        ),
        format!("copy {} {}", quote(&files), quote(program.parent()?)),
    ))
}
