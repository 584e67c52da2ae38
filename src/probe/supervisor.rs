//! The first process of a cell, the environment built to test one combination of versions. It runs
//! the steps of a [`ProbeSpec`] in order, and writes an [`Event`] to standard output before and
//! after each, for the knowngood process outside to read.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::native::TOGETHER;
use super::spec::{Action, ProbeSpec, Step};
use super::step_runner::StepRunner;
use super::{bytecode, forked, process};
use crate::model::{CheckKind, CheckReport, Ending, Event};

/// The exit code when the cell is stopped from outside, which is a shell's code for Ctrl-C.
const STOPPED: i32 = 130;

/// Runs the spec in the first line of standard input. If standard input closes, nobody wants the
/// results any more, and the cell ends.
pub fn supervise() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let spec: ProbeSpec = serde_json::from_str(&line)?;
    exit_after(|| _ = io::copy(&mut io::stdin(), &mut io::sink()))?;
    run_steps(&spec)
}

/// Runs one spec for each line of standard input, until that closes.
pub fn serve() -> io::Result<()> {
    // `sender` stays alive in this function, so the loop below cannot end, and return from `main`,
    // before the other thread has killed the cell's processes.
    let (sender, lines) = mpsc::channel();
    let thread_sender = sender.clone();
    exit_after(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            let _ = thread_sender.send(line);
        }
    })?;

    for line in lines {
        run_steps(&serde_json::from_str(&line)?)?;
    }
    Ok(())
}

/// Runs the specs in a JSON file, whether or not anyone reads the events. A signal stops it.
pub fn supervise_unattended(specs: &Path) -> io::Result<()> {
    let specs: Vec<ProbeSpec> = serde_json::from_slice(&fs::read(specs)?)?;
    exit_after(process::catch_stop_signals()?)?;
    for spec in &specs {
        run_steps(spec)?;
    }
    Ok(())
}

/// Calls `wait` on another thread. Once it returns, every process of the cell is killed and this
/// one exits.
fn exit_after(wait: impl FnOnce() + Send + 'static) -> io::Result<()> {
    process::become_supervisor()?;
    thread::Builder::new().spawn::<_, ()>(|| {
        wait();
        // With this lock held, the main thread cannot announce another step, and so cannot start
        // one.
        let _stdout = io::stdout().lock();
        process::kill_descendants();
        std::process::exit(STOPPED);
    })?;
    Ok(())
}

fn run_steps(spec: &ProbeSpec) -> io::Result<()> {
    // Without it, the cell is only slower.
    let _ = bytecode::share(spec);
    let mut runner = StepRunner::new(spec);
    let mut warm_up_time = Duration::ZERO;
    let mut failed_setup = None;
    let mut has_failed_load = false;
    let mut passed_ahead = HashMap::new();
    for (index, step) in spec.steps.iter().enumerate() {
        emit(&Event::Started {
            check: step.name.clone(),
        })?;

        // Warm-ups, the first runs that let the driver compile PTX, all share one time limit.
        let is_warm_up = step.kind == CheckKind::WarmUp;
        let mut timeout = step.timeout;
        if is_warm_up {
            timeout = timeout.saturating_sub(warm_up_time);
        }

        let started = Instant::now();
        // If this goes wrong, each check only runs by itself.
        let group = forked::group(spec, index);
        passed_ahead.extend(forked::run(&mut runner, spec, &group).unwrap_or_default());
        let mut report = match (failed_setup, &step.action) {
            (Some(setup), Action::Command { .. }) => {
                let ending = Ending::Skipped(Step::failed_setup_reason(setup));
                CheckReport::new(&step.name, step.kind, ending)
            }
            // It would only repeat that failure.
            (_, Action::Native { check }) if check == TOGETHER && has_failed_load => {
                let ending = Ending::Skipped("a library fails by itself".into());
                CheckReport::new(&step.name, step.kind, ending)
            }
            _ => passed_ahead
                .remove(&step.name)
                .unwrap_or_else(|| runner.run(step, timeout)),
        };
        bytecode::distrust(spec, &mut report);
        let elapsed = started.elapsed();
        report.seconds = report.seconds.max(elapsed.as_secs_f64());

        if is_warm_up {
            warm_up_time += elapsed;
        }
        has_failed_load |= step.kind == CheckKind::Load
            && (!report.exited_as_expected() || report.faults().next().is_some());
        let is_setup = matches!(step.action, Action::Command { is_setup: true, .. });
        if is_setup && !report.exited_as_expected() {
            failed_setup.get_or_insert(step.name.as_str());
        }

        let is_last = ProbeSpec::ends_early(&report);
        emit(&Event::Ended {
            report: Box::new(report),
        })?;
        if is_last {
            break;
        }
    }
    emit(&Event::Finished)
}

fn emit(event: &Event) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", serde_json::to_string(event)?)
}
