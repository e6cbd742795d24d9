//! A run: dependencies, the lock, the revision, free ports, the steps, the log, and then the command.

mod verbose;

use std::ffi::OsString;
use std::os::fd::OwnedFd;

use crate::lock::{self, Candidate, Held, OwnRecord};
use crate::os::environment::Environment;
use crate::os::executable::FormatCache;
use crate::plan::{Command, Job, Lock, Plan};
use crate::program::{Launch, Program};
use crate::report::Result;
use crate::sys::signal_state::SignalState;
use crate::wait::{Waiter, dependencies, port};
use crate::{env, log, steps, supervise};

/// `words` is the command line that the plan was made from.
pub fn follow(plan: &Plan, words: &[OsString], signals: SignalState) -> Result<u8> {
    let (environment, formats) = (Environment::inherited(), FormatCache::default());
    let find = |command| Program::find(command, &environment).with_cache(&formats);
    if let Some(command) = plan.job.command() {
        find(command).check_is_not_us_again(&words[..words.len().saturating_sub(command.words.len())])?;
    }
    let mut waiter = Waiter::new(plan, signals)?;
    // A pause that never has to wait answers TERM with 0 from the start.
    if !matches!(plan.job, Job::Pause(..)) {
        waiter.signals.install_handlers()?;
    }
    supervise::establish_parentage(plan.job.parentage());

    dependencies::wait_for_each(&plan.dependencies, &mut waiter)?;
    // A missing command, loader or interpreter fails now, and not at the hand-over.
    if let Some(command) = plan.command_to_check() {
        find(command).check_can_start(&environment)?;
    }
    let Some(lock) = &plan.lock else { return go_on_with_lock(plan, None, None, &formats, waiter) };
    let (held, candidate) = take_lock(lock, plan.job.command(), &mut waiter)?;
    go_on_with_lock(plan, Some(&held), candidate, &formats, waiter).inspect_err(|failure| held.record_failure(failure))
}

fn go_on_with_lock(
    plan: &Plan,
    lock: Option<&Held>,
    mut candidate: Option<Candidate>,
    formats: &FormatCache,
    mut waiter: Waiter,
) -> Result<u8> {
    port::wait_until_all_are_free(&plan.free_ports, &mut waiter)?;
    // A revision with no trial becomes current as late as it can, which is before anything touches the data.
    if let Some(untried) = candidate.take_if(|candidate| candidate.skips_trial() && !plan.steps.is_empty()) {
        waiter.signals.while_deferring_endings(|| untried.become_current())?;
    }
    steps::run_all(plan, lock, &mut waiter)?;
    verbose::around(plan, waiter.deadline.elapsed(), || start(plan, lock, candidate, formats, waiter))
}

fn take_lock<'a>(
    lock: &'a Lock,
    command: Option<&Command>,
    waiter: &mut Waiter,
) -> Result<(Held, Option<Candidate<'a>>)> {
    for (subject, warning) in lock::warnings_about(lock, command)? {
        subject.warn(warning);
    }
    let Some(path) = lock.path() else { return Ok((lock::acquire(lock, waiter)?, None)) };
    let (mut held, candidate) = match &lock.revision {
        Some(revision) => lock::turn::wait_for(revision, path, waiter, |waiter| lock::acquire(lock, waiter))?,
        None => (lock::acquire(lock, waiter)?, None),
    };
    if let Some(name) = &lock.holder {
        let begin =
            || OwnRecord::begin(name, command.map(Command::name), waiter.deadline.elapsed(), path, held.metadata());
        // A signal that ended us now would leave a temporary file.
        held.record = waiter.signals.while_deferring_endings(|| Ok(begin()))?;
    }
    Ok((held, candidate))
}

fn start(
    plan: &Plan,
    lock: Option<&Held>,
    mut candidate: Option<Candidate>,
    formats: &FormatCache,
    waiter: Waiter,
) -> Result<u8> {
    let launch = plan.job.command().map(|command| prepare(command, lock, formats, waiter.signals.state)).transpose()?;
    let log = plan.job.log_path().map(|path| log::open(path, plan.lock_path())).transpose()?;
    if let Some((untried, launch)) = candidate.take_if(|candidate| candidate.skips_trial()).zip(launch.as_ref()) {
        launch.check_can_start()?;
        waiter.signals.while_deferring_endings(|| untried.become_current())?;
    }
    // This comes last, since the lock file may have been deleted during any wait or any open.
    if plan.lock.as_ref().is_some_and(|lock| lock.guards_containers) {
        lock.map_or(Ok(()), Held::check_is_in_place)?;
    }
    match (&plan.job, launch) {
        (Job::Pause(pause), _) => {
            waiter.signals.hold_all()?;
            supervise::pause(pause, lock, waiter.progress.into_original_name());
            Ok(0)
        }
        (Job::Nothing, _) | (_, None) => Ok(0),
        // The waiter's handlers stay until exec, because PID 1 would lose a TERM that found none.
        (Job::Exec(..), Some(mut launch)) => {
            launch.stdout = log.map(OwnedFd::from);
            Err(launch.exec())
        }
        (Job::Await(_), Some(launch)) => launch.spawn()?.wait(),
        (Job::Supervise(_, policy), Some(launch)) => {
            waiter.signals.hold_all()?;
            supervise::run(launch, policy, lock, candidate, log, waiter.progress.into_original_name())
        }
    }
}

fn prepare<'a>(
    command: &'a Command,
    lock: Option<&'a Held>,
    formats: &FormatCache,
    signals: SignalState,
) -> Result<Launch<'a>> {
    let mut launch = Launch::new(command, env::environment_for(command)?, signals)?;
    launch.program = launch.program.with_cache(formats);
    launch.lock = lock.and_then(Held::for_command);
    launch.program.warn_if_truncated();
    launch.program.warn_of_lost_capabilities();
    Ok(launch)
}
