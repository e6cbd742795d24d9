//! A run: dependencies, the lock, free ports, the steps, the log, and then the command.

use std::os::fd::OwnedFd;
use std::path::Path;

use super::narration::Narration;
use crate::diagnose::command::{self, Prediction};
use crate::diagnose::shebang;
use crate::os::environment::Environment;
use crate::plan::{Command, Job, Lock, LockTarget, Plan, Words};
use crate::report::{self, Result};
use crate::stages::launch::Prepared;
use crate::stages::lock::{self, Held, OwnRecord};
use crate::stages::output;
use crate::stages::prepare::{env_file, steps};
use crate::stages::wait::{Waiter, dependencies, port};
use crate::supervise;
use crate::sys::signal_state::SignalState;

/// `words` is the command line that the plan was made from.
pub fn follow(plan: &Plan, words: Words, signals: SignalState) -> Result<u8> {
    plan.job.command().map_or(Ok(()), |command| shebang::check(words, command))?;
    let predict = || predict_start(plan);
    let mut waiter = Waiter::new(&plan.waiting, signals)?;
    // A pause that never has to wait answers TERM with 0 from the start.
    if !matches!(plan.job, Job::Pause(..)) {
        waiter.signals.install_handlers()?;
    }
    supervise::parentage::establish(plan.job.parentage());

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
            command::check_exists(command, &Environment::inherited())
        }
        _ => Ok(()),
    }
}

/// Looks inside the command, which only a wait makes worth the time.
fn predict_start(plan: &Plan) -> Result<()> {
    let Some(command) = plan.job.command() else { return Ok(()) };
    match command::predict_start(command, &Environment::inherited()) {
        Ok(_) => {}
        Err(prediction) if command_may_yet_change(plan, command) => {
            report::warn_of(&prediction.into_failure(), "the start will fail unless a step or an env file mends this");
        }
        Err(Prediction::Likely(failure)) => report::warn_of(&failure, "the start will probably fail"),
        Err(Prediction::Certain(failure)) => return Err(failure),
    }
    Ok(())
}

fn take_lock(lock: &Lock, command: Option<&Command>, waiter: &mut Waiter) -> Result<Held> {
    if let LockTarget::Path(path, _) = lock.target {
        lock::warn_if_program(path, command);
    }
    let mut held = lock::acquire(lock, waiter)?;
    if let Some((name, path)) = lock.holder.zip(held.path) {
        held.record = OwnRecord::begin(name, command.map(Command::name), waiter.deadline.elapsed(), path, held.stat());
    }
    Ok(held)
}

fn start(job: &Job, lock: Option<&Held>, waiter: Waiter) -> Result<u8> {
    let signals = waiter.signals.state;
    let open_log = |path: Option<&'static Path>| -> Result<Option<OwnedFd>> {
        path.map(|path| output::open(path, lock)).transpose()
    };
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
            command.setup.stdout = open_log(*log)?;
            Err(command.exec())
        }
        Job::Await(command) => prepare(command, lock, signals)?.spawn()?.wait(),
        Job::Supervise(command, policy) => {
            let command = prepare(command, lock, signals)?;
            let log = open_log(policy.log.as_ref().map(|log| log.path))?;
            waiter.signals.hold_all()?;
            supervise::run(command, policy, lock, log, waiter.progress.into_original_name(), signals)
        }
    }
}

fn prepare<'a>(command: &'a Command, lock: Option<&Held>, signals: SignalState) -> Result<Prepared<'a>> {
    let mut prepared = Prepared::new(command, env_file::environment_with(&command.env_files)?, signals)?;
    prepared.setup.lock = lock.and_then(Held::for_command);
    prepared.warn_of_lost_capabilities();
    Ok(prepared)
}
