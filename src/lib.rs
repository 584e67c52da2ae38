//! Runs CUDA × cuDNN × driver × framework combinations and publishes what works.

mod model;
mod probe;
mod store;

use std::process::ExitCode;

/// The command line.
pub fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let ran = match &arguments[..] {
        [probe, check, request] if probe == "probe" && check == "check" => {
            serde_json::from_str(request).map_err(Into::into).and_then(probe::check::run)
        }
        _ => Err(std::io::Error::other("usage: knowngood probe check REQUEST")),
    };
    match ran {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
