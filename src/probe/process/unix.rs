//! Runs the process of one check on Linux, and watches its time, its number of processes and its
//! use of the GPU. This process adopts orphans, so that it can kill all that a check started. The
//! `LD_DEBUG` trace of glibc's loader shows which libraries were mapped.

use std::ffi::c_int;
use std::io::{self, PipeWriter, Read};
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, killpg, sigaction};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::forks::ForkWatch;
use super::observation::{GRACE, Observation, RunOptions};
use crate::host::loader::trace;
use crate::host::{processes, wsl};
use crate::model::{Ending, Library, LibraryName};

/// How often to look for a CUDA context. Creating one takes several times this long.
const GPU_WATCH_INTERVAL: Duration = Duration::from_millis(10);
const FORK_WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// The pipe to which [`on_stop_signal`] writes.
static STOP_PIPE: AtomicI32 = AtomicI32::new(-1);

/// Prepares this process to run checks: it adopts their orphans, and they leave no core files.
pub fn become_supervisor() -> io::Result<()> {
    match nix::sys::prctl::set_child_subreaper(true) {
        // Older releases of qemu refuse it. A check's process group is still killed.
        Ok(()) | Err(Errno::EINVAL) => {}
        Err(error) => return Err(error.into()),
    }
    // A crash is an ordinary result here, and the core file of a CUDA process takes gigabytes.
    Ok(setrlimit(Resource::RLIMIT_CORE, 0, 0)?)
}

/// Catches SIGINT and SIGTERM from now on. Returns a function that blocks until one has arrived.
///
/// It uses a handler, because a blocked signal would stay blocked in the checks' processes.
pub fn catch_stop_signals() -> io::Result<impl FnOnce() + Send> {
    let (mut reader, writer) = io::pipe()?;
    STOP_PIPE.store(writer.into_raw_fd(), Ordering::SeqCst);
    let handler = SigHandler::Handler(on_stop_signal);
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the handler does nothing but write to a pipe, which a signal handler may do.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(move || _ = reader.read_exact(&mut [0]))
}

extern "C" fn on_stop_signal(_signal: c_int) {
    // SAFETY: the pipe is never closed, and the buffer holds the one byte that is written.
    unsafe { libc::write(STOP_PIPE.load(Ordering::SeqCst), b"!".as_ptr().cast(), 1) };
}

/// Runs `command` with both of its output streams going to `output`, and then kills what is left of
/// it.
pub fn observe(
    mut command: Command,
    output: PipeWriter,
    options: &RunOptions,
) -> io::Result<Observation> {
    command
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .process_group(0);
    trace::enable(&mut command, options.trace_folder);

    // This thread starts before the child does. Afterwards, the child may have used up the
    // container's limit on processes and threads.
    let (child_sender, child_receiver) = mpsc::channel();
    let (ending_sender, ending_receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        if let Ok(child) = child_receiver.recv() {
            let _ = ending_sender.send(reap_until(child));
        }
    })?;

    let forks = options.max_processes.map(ForkWatch::new);
    let child = command.spawn()?.id();
    // The command holds the pipe's writing end, which must close for the reader to finish.
    drop(command);
    child_sender.send(child).map_err(io::Error::other)?;

    let group = Pid::from_raw(child.cast_signed());
    let mut observation = watch(group, &ending_receiver, forks, options)?;

    // A signal to the whole group reaches every member at once, however fast they fork. Processes
    // that left the group are then killed one by one.
    let _ = killpg(group, Signal::SIGKILL);
    kill_descendants();
    observation.mapped = trace::mapped_paths(options.trace_folder);

    // Under WSL a context maps no device file. All that shows is whether the driver was loaded,
    // without which there cannot have been one.
    let is_driver = |path: &String| {
        LibraryName::parse(path).is_some_and(|name| name.key == Library::Driver.key())
    };
    if options.watch_for_gpu_context && wsl::is_in_use() && observation.mapped.iter().any(is_driver)
    {
        observation.held_gpu = None;
    }
    Ok(observation)
}

/// Polls a process group until its leader ends, its time is up, or it has too many processes.
fn watch(
    group: Pid,
    ending_receiver: &Receiver<Ending>,
    mut forks: Option<ForkWatch>,
    options: &RunOptions,
) -> io::Result<Observation> {
    let deadline = Instant::now() + options.timeout;
    let mut held_gpu = false;
    let mut forked_too_much = false;
    let ending = loop {
        let look_for_gpu = options.watch_for_gpu_context && !held_gpu;
        let interval = if look_for_gpu {
            GPU_WATCH_INTERVAL
        } else {
            FORK_WATCH_INTERVAL
        };
        let time_left = deadline.saturating_duration_since(Instant::now());
        match ending_receiver.recv_timeout(time_left.min(interval)) {
            Ok(ending) => break ending,
            Err(RecvTimeoutError::Timeout) => {}
            Err(error @ RecvTimeoutError::Disconnected) => return Err(io::Error::other(error)),
        }

        if Instant::now() >= deadline {
            break Ending::TimedOut;
        }
        if let Some(forks) = &mut forks
            && forks.is_over_limit(group)
        {
            forked_too_much = true;
            break Ending::Killed(Signal::SIGKILL.to_string());
        }
        if look_for_gpu {
            let descendants = processes::descendants();
            held_gpu = descendants.into_iter().any(processes::holds_gpu_context);
        }
    };
    Ok(Observation {
        ending,
        held_gpu: Some(held_gpu),
        mapped: Default::default(),
        abort: None,
        lacked_driver: false,
        forked_too_much,
    })
}

/// Waits for `child` to end. Orphans are reaped meanwhile, so that they do not count against the
/// limit on processes.
fn reap_until(child: u32) -> Ending {
    loop {
        let mut status = 0;
        // nix's wrapper would lose a child that a real-time signal killed.
        // SAFETY: `status` outlives the call.
        let reaped = unsafe { libc::waitpid(-1, &raw mut status, 0) };
        if reaped == -1 {
            let error = Errno::last();
            if error != Errno::EINTR {
                return Ending::NotStarted(format!("its process was lost: {error}"));
            }
        } else if reaped.unsigned_abs() == child {
            return decode_wait_status(status);
        }
    }
}

fn decode_wait_status(status: c_int) -> Ending {
    if libc::WIFEXITED(status) {
        return Ending::Exited(libc::WEXITSTATUS(status));
    }
    let number = libc::WTERMSIG(status);
    match Signal::try_from(number) {
        Ok(signal) => Ending::Killed(signal.to_string()),
        Err(_) => Ending::Killed(format!("signal {number}")),
    }
}

/// Kills and reaps every descendant of this process. It gives up after [`GRACE`].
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
