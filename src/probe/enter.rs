//! Runs a command interactively inside a cell (the environment under test), after the cell's set-up
//! commands. The command gets this process's own input and output, and no result is recorded.

use std::fs;
use std::io::{self, Write};
use std::process::Stdio;

use super::spec::{Action, ProbeSpec};
use super::{resources, shell};
use crate::util::os;

/// The exit code that shells give for a command that cannot be found.
const CANNOT_START: i32 = 127;

/// Runs the set-up steps until one fails, and then the last step in any case. Returns the exit code
/// of that last step.
pub fn enter(spec: &ProbeSpec) -> i32 {
    let mut code = 0;
    let mut setup_failed = false;
    for step in &spec.steps {
        let Action::Command {
            argv,
            is_setup,
            resources,
            ..
        } = &step.action
        else {
            continue;
        };
        if *is_setup && setup_failed {
            continue;
        }

        let command = shell::command(argv, spec).and_then(|mut command| {
            fs::create_dir_all(&spec.scratch)?;
            resources::provide(&mut command, resources, spec, &spec.scratch)?;
            Ok(command)
        });
        let mut command = match command {
            Ok(command) => command,
            Err(error) => {
                say(&format!("`{}` cannot start: {error}.", step.name));
                code = CANNOT_START;
                setup_failed = true;
                continue;
            }
        };
        if *is_setup {
            say(&format!("Setting up: {}", step.name));
            command.stdin(Stdio::null()).stdout(io::stderr());
        }
        spec.set_environment(&mut command, &step.action);

        code = match command.status() {
            Ok(status) => os::exit_code(status),
            Err(error) => {
                say(&format!("{}: {error}", command.get_program().display()));
                CANNOT_START
            }
        };
        if *is_setup && code != 0 {
            say(&format!(
                "`{}` exited with {code}, so the cell is not fully set up.",
                step.name
            ));
            setup_failed = true;
        }
    }
    code
}

/// Writes a line to standard error, which may have been closed.
fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
