//! Take a flock(2) lock, then run a program, as a correct PID 1 or by exec.

#![cfg_attr(not(test), no_main)]

// docs/architecture.md lists these as layers. Each uses only those below it.
mod check;
mod cli;
mod env;
mod export;
mod inspect;
mod install;
mod lock;
mod log;
mod os;
mod plan;
mod process;
mod program;
mod report;
mod run;
mod steps;
mod supervise;
mod sys;
mod wait;

use std::ffi::OsString;

use cli::Invocation;
use inspect::{standby, started, status};
use os::environment::Environment;
use plan::Request;
use report::{Failure, Result};
use sys::signal_state::SignalState;

use crate::process::SignalGate;

sys::start::entry_point!(start, on_allocation_failure: report::on_allocation_failure);

/// Returns the exit status.
fn start(words: &[OsString]) -> u8 {
    // This comes first, because the kernel discards a signal to PID 1 that is neither handled nor blocked.
    let signals = SignalState::take_over();
    std::panic::set_hook(Box::new(report::on_panic));

    let Invocation { reporting, warnings, request } = cli::parse(words, &Environment::inherited());
    reporting.start(signals.ok());
    for (subject, warning) in warnings {
        subject.warn(warning);
    }
    let signals = signals.map_err(|error| Failure::system("block signals", error));
    signals.and_then(|signals| serve(request?, words, signals)).unwrap_or_else(|failure| reporting.conclude(failure))
}

fn serve(request: Request, words: &[OsString], signals: SignalState) -> Result<u8> {
    let interruptible = || SignalGate::with_usual_endings(signals);
    match request {
        Request::Run(plan) => run::follow(&plan, words, signals),
        Request::DryRun(plan) => check::dry_run(&plan, words, &interruptible()?),
        Request::Probe(dependency, limit) => {
            wait::dependencies::probe(&dependency, limit, &interruptible()?).map(|()| 0)
        }
        Request::Check(command) => check::command(&command, &interruptible()?).map(|()| 0),
        Request::Started => started::probe(&interruptible()?),
        Request::Standby => standby::answer(&interruptible()?),
        Request::Status(lock, format) => interruptible().and_then(|_| status::report_holder(&lock, format)),
        Request::Install(destination) => install::copy_self(&destination, &interruptible()?).map(|()| 0),
        Request::Export(export) => export::fill(&export, &interruptible()?),
        Request::Print(text) => interruptible().and_then(|_| report::print(&text)).map(|()| 0),
    }
}
