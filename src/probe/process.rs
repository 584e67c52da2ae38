//! Runs one process to its end or its time limit, and leaves nothing of it behind.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use crate::host::processes;
use crate::model::Ending;

/// How much of each end of a check's output is kept.
const KEPT_BYTES: usize = 128 << 10;
/// Creating a CUDA context takes several times this long.
const GPU_WATCH_INTERVAL: Duration = Duration::from_millis(10);
/// For processes to die and their output to drain. One that is stuck in the driver may never do so.
const GRACE: Duration = Duration::from_secs(10);

pub struct Watch<'a> {
    pub timeout: Duration,
    pub expect_output: Option<&'a str>,
    pub for_gpu_context: bool,
}

pub struct Finished {
    pub ending: Ending,
    pub output: String,
    pub saw_expected_output: bool,
    pub held_gpu: bool,
}

/// The caller must be a child subreaper with no other children, since every descendant is reaped and killed.
pub fn run(mut command: Command, watch: &Watch) -> io::Result<Finished> {
    let (mut reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
    let capture = Arc::new(Mutex::new(Capture::expecting(watch.expect_output)));
    let (drained, when_drained) = mpsc::channel::<()>();
    let shared = Arc::clone(&capture);
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = reader.read(&mut buffer) {
            shared.lock().unwrap_or_else(PoisonError::into_inner).push(&buffer[..length]);
        }
        drop(drained);
    })?;
    // Started before the child, which could use up the cell's limit on processes.
    let (started, when_started) = mpsc::channel();
    let (ended, when_ended) = mpsc::channel();
    thread::Builder::new().spawn(move || when_started.recv().map(|child| ended.send(reap_until(child))))?;

    let child = command.spawn()?.id();
    drop(command);
    started.send(child).map_err(io::Error::other)?;
    let deadline = Instant::now() + watch.timeout;
    let mut held_gpu = false;
    let ending = loop {
        let left = deadline.saturating_duration_since(Instant::now());
        let watching = watch.for_gpu_context && !held_gpu;
        match when_ended.recv_timeout(if watching { left.min(GPU_WATCH_INTERVAL) } else { left }) {
            Ok(ending) => break ending,
            Err(RecvTimeoutError::Timeout) if Instant::now() >= deadline => break Ending::TimedOut,
            Err(RecvTimeoutError::Timeout) => {
                held_gpu = held_gpu || processes::descendants().into_iter().any(processes::holds_gpu_context);
            }
            Err(lost @ RecvTimeoutError::Disconnected) => return Err(io::Error::other(lost)),
        }
    };
    kill_descendants();
    let _ = when_drained.recv_timeout(GRACE);
    let capture = capture.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(Finished { ending, output: capture.text(), saw_expected_output: capture.saw_expected, held_gpu })
}

/// Orphans are reaped on the way, so that they do not count against the limit on processes.
fn reap_until(child: u32) -> Ending {
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. nix's wrapper would lose a child that a real-time signal killed.
        match unsafe { libc::waitpid(-1, &raw mut status, 0) } {
            -1 if Errno::last() == Errno::EINTR => {}
            -1 => return Ending::NotStarted(format!("its process was lost: {}", Errno::last())),
            reaped if reaped.unsigned_abs() != child => {}
            _ if libc::WIFEXITED(status) => return Ending::Exited(libc::WEXITSTATUS(status)),
            _ => {
                let number = libc::WTERMSIG(status);
                return Ending::Killed(
                    Signal::try_from(number).map_or(format!("signal {number}"), |s| s.to_string()),
                );
            }
        }
    }
}

pub fn kill_descendants() {
    let deadline = Instant::now() + GRACE;
    while Instant::now() < deadline {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Err(Errno::ECHILD) => return,
            Ok(WaitStatus::StillAlive) => {
                for process in processes::descendants() {
                    // It may have ended since it was listed.
                    let _ = kill(process, Signal::SIGKILL);
                }
                thread::sleep(Duration::from_millis(2));
            }
            _ => {}
        }
    }
}

/// The two ends of a stream, and whether a text appeared anywhere in it.
#[derive(Default)]
struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
    expected: Vec<u8>,
    /// The end of the stream so far, in which a match may have begun.
    recent: Vec<u8>,
    saw_expected: bool,
}

impl Capture {
    fn expecting(text: Option<&str>) -> Self {
        let expected: Vec<u8> = text.unwrap_or_default().into();
        Self { saw_expected: expected.is_empty(), expected, ..Self::default() }
    }

    fn push(&mut self, bytes: &[u8]) {
        if !self.saw_expected {
            self.recent.extend_from_slice(bytes);
            self.saw_expected =
                self.recent.windows(self.expected.len()).any(|window| window == self.expected);
            self.recent.drain(..self.recent.len().saturating_sub(self.expected.len()));
        }
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess;
    }

    fn text(&self) -> String {
        let mut bytes = self.head.clone();
        if self.left_out > 0 {
            bytes.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        bytes.extend(&self.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expected_output_is_found_across_reads_and_in_what_is_left_out() {
        let mut capture = Capture::expecting(Some("DONE"));
        for bytes in [&[b'a'; KEPT_BYTES][..], b"DO", b"N", b"E", &[b'z'; KEPT_BYTES]] {
            capture.push(bytes);
        }
        assert!(capture.saw_expected);
        assert!(capture.text().contains("a\n[4 bytes left out]\nz"));
    }
}
