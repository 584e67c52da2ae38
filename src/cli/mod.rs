//! Parses flags, renders results on the terminal and chooses the exit code.
//! It must not hold logic, and it is the only module that prints.

mod allocator;
mod changes;
mod commands;
mod exit;
mod help;
mod logging;
mod machine_args;
mod output;
mod progress;
mod shared_args;
mod signals;
mod stderr;
mod table;

use std::process::ExitCode;

pub use allocator::Allocator;

use clap::FromArgMatches;

use commands::Arguments;

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    crate::util::os::forbid_error_dialogs();
    let matches = help::command().get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    logging::start(arguments.verbose);
    logging::mask_with(crate::run::host_redactor);

    let exit = arguments.command.execute().unwrap_or_else(|failure| {
        for message in &failure.messages {
            stderr::error(message);
        }
        failure.exit
    });
    ExitCode::from(exit as u8)
}
