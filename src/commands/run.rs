//! A run: dependencies, the lock, free ports, the steps, the log, and then the command.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use nix::unistd::isatty;

use crate::diagnose::{Prediction, Program};
use crate::lock::{self, Held, OwnRecord};
use crate::os::environment::Environment;
use crate::plan::{Command, Job, Lock, Plan};
use crate::process::{Launch, env_file};
use crate::report::{self, Result};
use crate::sys::fd::STDOUT;
use crate::sys::signal_state::SignalState;
use crate::wait::{Waiter, dependencies, port};
use crate::{log, steps, supervise};

/// `words` is the command line that the plan was made from.
pub fn follow(plan: &Plan, words: &[OsString], signals: SignalState) -> Result<u8> {
    if let Some(command) = plan.job.command() {
        let own_words = &words[..words.len().saturating_sub(command.words.len())];
        Program::find(command, &Environment::inherited()).check_is_not_us_again(own_words)?;
    }
    let predict = || predict_start(plan);
    let mut waiter = Waiter::new(&plan.waiting, signals)?;
    // A pause that never has to wait answers TERM with 0 from the start.
    if !matches!(plan.job, Job::Pause(..)) {
        waiter.signals.install_handlers()?;
    }
    supervise::establish_parentage(plan.job.parentage());

    dependencies::wait_for_all(&plan.dependencies, &mut waiter)?;
    if plan.waiting.checks_command_first {
        check_command_exists(plan)?;
        waiter.check_before_waiting = Some(&predict);
    }
    let lock = plan.lock.as_ref().map(|lock| take_lock(lock, plan.job.command(), &mut waiter)).transpose()?;
    port::wait_until_free(&plan.free_ports, &mut waiter)?;
    steps::run_all(&plan.steps, lock.as_ref(), plan.job.kill_after(), &mut waiter)?;

    let narration = Narration::begin(plan, waiter.deadline.elapsed())?;
    narration.end(start(&plan.job, lock.as_ref(), waiter))
}

/// A step may provide the command, and an env file may change PATH.
fn command_may_yet_change(plan: &Plan, command: &Command) -> bool {
    !plan.steps.is_empty() || (!command.env_files.is_empty() && !command.name().is_absolute())
}

/// A missing command fails now, and not at the hand-over.
fn check_command_exists(plan: &Plan) -> Result<()> {
    match plan.job.command() {
        Some(command) if !command_may_yet_change(plan, command) => {
            Program::find(command, &Environment::inherited()).check_exists().map(drop)
        }
        _ => Ok(()),
    }
}

/// Looks inside the command, which only a wait makes worth the time.
fn predict_start(plan: &Plan) -> Result<()> {
    let Some(command) = plan.job.command() else { return Ok(()) };
    let environment = Environment::inherited();
    match Program::find(command, &environment).predict_start(&environment) {
        Ok(_) => {}
        Err(prediction) if command_may_yet_change(plan, command) => {
            prediction.into_failure().warn("the start will fail unless a step or an env file mends this");
        }
        Err(Prediction::Likely(failure)) => failure.warn("the start will probably fail"),
        Err(Prediction::Certain(failure)) => return Err(failure),
    }
    Ok(())
}

fn take_lock(lock: &Lock, command: Option<&Command>, waiter: &mut Waiter) -> Result<Held> {
    if let Some(path) = lock.path() {
        lock::warn_if_program(path, command);
    }
    let mut held = lock::acquire(lock, waiter)?;
    if let Some((name, path)) = lock.holder.as_ref().zip(lock.path()) {
        held.record =
            OwnRecord::begin(name, command.map(Command::name), waiter.deadline.elapsed(), path, held.metadata());
    }
    Ok(held)
}

fn start(job: &Job, lock: Option<&Held>, waiter: Waiter) -> Result<u8> {
    let signals = waiter.signals.state;
    let open_log = |path: Option<&Path>| -> Result<Option<File>> { path.map(|path| log::open(path, lock)).transpose() };
    match job {
        Job::Nothing => Ok(0),
        Job::Pause(_, stop_signals) => {
            waiter.signals.hold_all()?;
            supervise::pause(*stop_signals, lock, waiter.progress.into_original_name());
            Ok(0)
        }
        // The waiter's handlers stay until exec, because PID 1 would lose a TERM that found none.
        Job::Exec(command, log) => {
            let mut command = prepare(command, lock, signals)?;
            command.stdout = open_log(log.as_deref())?.map(OwnedFd::from);
            Err(command.exec())
        }
        Job::Await(command) => prepare(command, lock, signals)?.spawn()?.wait(),
        Job::Supervise(command, policy) => {
            let command = prepare(command, lock, signals)?;
            let log = open_log(policy.log.as_ref().map(|log| log.path.as_path()))?;
            waiter.signals.hold_all()?;
            supervise::run(command, policy, lock, log, waiter.progress.into_original_name(), signals)
        }
    }
}

fn prepare<'a>(command: &'a Command, lock: Option<&'a Held>, signals: SignalState) -> Result<Launch<'a>> {
    let mut launch = Launch::new(command, env_file::environment_with(&command.env_files)?, signals)?;
    launch.lock = lock.and_then(Held::for_command);
    launch.program.warn_of_lost_capabilities();
    Ok(launch)
}

/// What is left to print of the lines on stdout that tell of the lock and the command.
/// Unless stdout is a terminal, flock(1) buffers these lines: they follow
/// the command's output, and are lost if it execs. Scripts that capture the output rely on that.
struct Narration(String);

impl Narration {
    fn begin(plan: &Plan, took: Duration) -> Result<Self> {
        let Some(word) = plan.narration else { return Ok(Self(String::new())) };
        let mut lines = word(took, plan.job.command());
        if isatty(STDOUT) == Ok(true) {
            report::print(&lines)?;
            lines.clear();
        } else if matches!(plan.job, Job::Exec(..)) {
            lines.clear();
        }
        Ok(Self(lines))
    }

    fn end(self, outcome: Result<u8>) -> Result<u8> {
        let printed = report::print(&self.0);
        outcome.and_then(|status| printed.map(|()| status))
    }
}
