//! Talks to a running probe: the copy of this program that starts the checks inside an environment
//! under test. It sends the probe a spec (the list of checks) and collects their reports as
//! [`Evidence`], over whatever streams the backend provides.

use std::io;

use futures::{Stream, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::model::{CheckKind, CheckReport, Ending, Error, Event, Fact, Gpu};
use crate::probe::ProbeSpec;
use crate::util::redact::Redactor;
use crate::util::text;

/// How much of the end of a probe's standard error is kept.
const STDERR_TAIL: usize = 2000;

/// A callback that gets the name of each check as it starts.
pub type OnCheck<'a> = &'a (dyn Fn(&str) + Sync);

/// The outcome of one job (one spec, run by one probe), before it is judged.
#[derive(Clone, Default)]
pub struct Evidence {
    /// The reports of the checks that ended.
    pub reports: Vec<CheckReport>,
    /// Why the other checks have no report.
    pub cut_short: Option<Error>,
    /// The card that the job got, if the backend picked it.
    pub gpu: Option<Gpu>,
    /// The digest of the image that the job ran in, if the backend learns it only then.
    pub image: Option<String>,
}

/// A piece of a probe's output. It may end in the middle of a line.
pub enum ProbeOutput {
    /// Its standard output, which has one [`Event`] on each line.
    Events(Vec<u8>),
    /// Its standard error, where the probe or the loader says why it cannot go on.
    Stderr(Vec<u8>),
    /// The name of the signal that killed the probe. It comes last, if the executor can tell.
    Killed(String),
}

/// Why a probe's output stopped before its last event.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{to} was lost ({cause}).")]
    ConnectionLost {
        to: &'static str,
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    #[error("its evidence is unreadable ({0}).")]
    Unreadable(serde_json::Error),
    #[error("{}", describe_early_exit(.check.as_deref(), .stderr))]
    ExitedEarly {
        /// The last check that started.
        check: Option<String>,
        stderr: String,
    },
    #[error("{}", describe_kill(.signal, .check.as_deref(), .stderr))]
    Killed {
        signal: String,
        /// The last check that started.
        check: Option<String>,
        stderr: String,
    },
}

impl Evidence {
    /// Whether every process of the job has ended. One that timed out may be stuck in the driver.
    pub fn ended_cleanly(&self) -> bool {
        self.cut_short.is_none()
            && self
                .reports
                .iter()
                .all(|report| report.ending != Ending::TimedOut)
    }

    /// Masks secrets in the checks' output and artifacts. Call it before judging: the judge quotes
    /// parts of lines, and half a secret would no longer be recognised.
    pub fn mask_secrets(&mut self, redactor: &Redactor) {
        for report in &mut self.reports {
            report.rewrite_output(|output| redactor.mask_secrets(&text::printable(output)));
            // A built wheel is installed, and never published.
            if report.kind != CheckKind::Build {
                mask_artifacts(report, redactor);
            }
        }
    }
}

/// Masks secrets in artifacts that are text. Any other file that holds one is dropped, since
/// masking would damage it.
fn mask_artifacts(report: &mut CheckReport, redactor: &Redactor) {
    report.artifacts.retain_mut(|artifact| {
        if let Ok(text) = std::str::from_utf8(&artifact.content) {
            artifact.content = redactor.mask_secrets(text).into_bytes();
        }
        let is_clean = !redactor.has_secret(&artifact.content)
            && !redactor.has_secret(artifact.path.as_bytes());
        if !is_clean {
            let path = redactor.mask_secrets(&artifact.path);
            let text = format!(
                "`{}` did not keep {path}, which holds a secret",
                report.name
            );
            report.facts.push(Fact::Note { text });
        }
        is_clean
    });
}

impl From<Error> for Evidence {
    fn from(error: Error) -> Self {
        Self {
            cut_short: Some(error),
            ..Self::default()
        }
    }
}

/// Sends `spec` to a probe and reads its reports, until it finishes, overruns its deadline or is
/// cancelled. A probe that is still running then ends when the caller closes `input`.
pub async fn collect(
    spec: &ProbeSpec,
    input: &mut (impl AsyncWrite + Unpin),
    output: impl Stream<Item = Result<ProbeOutput, ProbeError>>,
    on_check: OnCheck<'_>,
    cancel: &CancellationToken,
) -> Evidence {
    let mut reports = Vec::new();
    let exchange = async {
        let mut line = serde_json::to_vec(spec).map_err(io::Error::from)?;
        line.push(b'\n');
        // A probe that could not start says why in its output, which helps more than a broken pipe.
        let _ = input.write_all(&line).await.and(input.flush().await);
        read_reports(output, &mut reports, on_check).await
    };
    let cut_short = tokio::select! {
        outcome = exchange => {
            outcome.err().map(|error| Error::Machine(format!("The probe did not finish: {error}")))
        }
        () = tokio::time::sleep(spec.deadline()) => {
            Some(Error::Machine("The probe stopped answering.".into()))
        }
        () = cancel.cancelled() => Some(Error::interrupted()),
    };
    Evidence {
        reports,
        cut_short,
        ..Evidence::default()
    }
}

/// Reads the events of one spec. Each report is added to `reports` as it arrives, so the caller
/// keeps them if this fails or is dropped.
pub async fn read_reports(
    output: impl Stream<Item = Result<ProbeOutput, ProbeError>>,
    reports: &mut Vec<CheckReport>,
    on_check: OnCheck<'_>,
) -> Result<(), ProbeError> {
    let mut output = std::pin::pin!(output);
    let mut line = Vec::new();
    let mut stderr = String::new();
    let mut last_check = None;

    while let Some(chunk) = output.next().await {
        let bytes = match chunk? {
            ProbeOutput::Events(bytes) => bytes,
            ProbeOutput::Stderr(bytes) => {
                stderr += &String::from_utf8_lossy(&bytes);
                stderr = text::tail(&stderr, STDERR_TAIL).to_owned();
                continue;
            }
            ProbeOutput::Killed(signal) => {
                return Err(ProbeError::Killed {
                    signal,
                    check: last_check,
                    stderr,
                });
            }
        };
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            match serde_json::from_slice(&line).map_err(ProbeError::Unreadable)? {
                Event::Started { check } => on_check(last_check.insert(check)),
                Event::Ended { report } => reports.push(*report),
                Event::Finished => return Ok(()),
            }
            line.clear();
        }
    }
    Err(ProbeError::ExitedEarly {
        check: last_check,
        stderr,
    })
}

fn describe_early_exit(check: Option<&str>, stderr: &str) -> String {
    let when = match check {
        Some(check) => {
            format!("during `{check}`, as it does when temporary files use up `limits.memory`")
        }
        None => "before its first check".into(),
    };
    let message = format!("it ended {when}. {}", text::printable(stderr));
    message.trim_end().to_owned()
}

fn describe_kill(signal: &str, check: Option<&str>, stderr: &str) -> String {
    let when = match check {
        Some(check) => format!("during `{check}`"),
        None => "before its first check".into(),
    };
    let stderr = text::printable(stderr);
    let message = format!("it was killed by {signal} {when}. {stderr}");
    message.trim_end().to_owned()
}
