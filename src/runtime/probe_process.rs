//! The probe as a child process. The probe is a copy of this program that reads the checks of a
//! cell (one environment under test) from its input, runs them and writes their reports. It can
//! serve one cell after another.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::process::{Child, ChildStdin, Command};
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use super::evidence::{self, Evidence, OnCheck, ProbeError, ProbeOutput};
use crate::probe::ProbeSpec;
use crate::util::os;

/// How long the probe gets to clear up after its input closes.
const EXIT_GRACE: Duration = Duration::from_secs(15);

/// A running probe. Dropping this closes the probe's input, which ends it.
pub struct ProbeProcess {
    child: Child,
    input: ChildStdin,
    output: BoxStream<'static, Result<ProbeOutput, ProbeError>>,
}

impl ProbeProcess {
    /// Starts the probe. `command` has its program, folder and variables, but no arguments.
    pub fn start(mut command: Command) -> io::Result<Self> {
        command.args(["probe", "serve"]);
        // This process handles Ctrl-C. If the signal killed the probe, that would look like a
        // crash.
        os::shield_from_interrupts(&mut command);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (Some(input), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("its pipes are missing"));
        };

        let stdout = ReaderStream::with_capacity(stdout, 1 << 16)
            .map_ok(|bytes| ProbeOutput::Events(bytes.into()));
        let stderr = ReaderStream::new(stderr).map_ok(|bytes| ProbeOutput::Stderr(bytes.into()));
        Ok(Self {
            child,
            input,
            output: stream::select(stdout, stderr).err_into().boxed(),
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Runs the checks of one cell.
    pub async fn run(
        &mut self,
        spec: &ProbeSpec,
        on_check: OnCheck<'_>,
        cancel: &CancellationToken,
    ) -> Evidence {
        // This is reached only if the output ends before the last check has.
        let ending = stream::once(self.child.wait()).filter_map(|status| async {
            let signal = killing_signal(status.ok()?)?;
            Some(Ok(ProbeOutput::Killed(signal)))
        });
        let output = self.output.by_ref().chain(ending);
        evidence::collect(spec, &mut self.input, output, on_check, cancel).await
    }

    /// Closes the probe's input and waits for it to end its cell's processes. A probe that takes
    /// too long is killed.
    pub async fn end(mut self) -> io::Result<()> {
        drop(self.input);
        drop(self.output);
        let exit = tokio::time::timeout(EXIT_GRACE, self.child.wait()).await;
        if exit.is_err() {
            self.child.start_kill()?;
        }
        Ok(())
    }
}

/// Returns the name of the signal that ended a process, if one did.
#[cfg(unix)]
fn killing_signal(status: ExitStatus) -> Option<String> {
    let number = std::os::unix::process::ExitStatusExt::signal(&status)?;
    match nix::sys::signal::Signal::try_from(number) {
        Ok(signal) => Some(signal.to_string()),
        Err(_) => Some(format!("signal {number}")),
    }
}

#[cfg(not(unix))]
fn killing_signal(_status: ExitStatus) -> Option<String> {
    None
}
