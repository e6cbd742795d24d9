//! Take a flock(2) lock, then run a program, as a correct PID 1 or by exec.
//! docs/architecture.md describes the way through.

#![cfg_attr(not(test), no_main)]

mod cli;
mod diagnose;
mod files;
mod install;
mod launch;
mod lock;
mod narration;
mod output;
mod plan;
mod procfs;
mod report;
mod signals;
mod started;
mod supervise;
mod sys;
mod text;
mod wait;

use launch::{Inherited, Setup};
use lock::Held;
use narration::Narration;
use plan::{Job, Plan, Request, Signals, Words};
use report::Result;
use wait::Waiter;

/// Called by `sys::start::main`. Returns the exit status.
fn run(words: Words) -> u8 {
    // First of all, because the kernel discards a signal to PID 1 that is neither handled nor blocked.
    let inherited = Inherited::block_all_signals();
    let request = cli::parse(words);
    inherited.and_then(|inherited| serve(request?, inherited)).unwrap_or_else(|failure| report::fatal(&failure))
}

fn serve(request: Request, inherited: Inherited) -> Result<u8> {
    match request {
        Request::Run(plan) => follow(&plan, inherited),
        Request::Check(command) => diagnose::check(&command, inherited).map(|()| 0),
        Request::Started => started::probe(),
        Request::Install(destination) => install::copy_self(destination).map(|()| 0),
        Request::Print(text) => report::print(&text).map(|()| 0),
    }
}

fn follow(plan: &Plan, inherited: Inherited) -> Result<u8> {
    if plan.signals == Signals::Untouched {
        inherited.restore_mask()?;
    }
    supervise::adopt(plan.job.adoption());

    let mut waiter = Waiter::new(plan)?;
    wait::for_dependencies(&plan.dependencies, &mut waiter)?;
    waiter.check_command()?;
    let lock = plan.lock.as_ref().map(|lock| lock::acquire(lock, &mut waiter)).transpose()?;
    wait::for_free_ports(&plan.free_ports, &mut waiter)?;

    let narration = Narration::begin(plan, waiter.elapsed())?;
    narration.end(start(&plan.job, lock.as_ref(), waiter, inherited))
}

fn start(job: &Job, lock: Option<&Held>, waiter: Waiter, inherited: Inherited) -> Result<u8> {
    match job {
        Job::Nothing => Ok(0),
        Job::Pause(_) => {
            waiter.finish()?;
            supervise::pause()
        }
        // The waiter's handlers stay until exec: PID 1 would lose a TERM that found none.
        Job::Exec(command, log) => {
            let log = log.map(|log| output::open(log, lock)).transpose()?;
            Err(launch::exec(command, &Setup::new(inherited, log.as_ref())))
        }
        Job::Await(command) => launch::run_to_end(command, inherited),
        Job::Supervise(command, supervision) => {
            let log = supervision.log.map(|(log, _)| output::open(log, lock)).transpose()?;
            waiter.finish()?;
            supervise::run(command, supervision, inherited, lock, log)
        }
    }
}
