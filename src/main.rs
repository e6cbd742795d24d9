//! Take a flock(2) lock, then run a program, as a correct PID 1 or by exec.
//! docs/architecture.md describes the way through.

#![cfg_attr(not(test), no_main)]

// The layers, from the top. Each uses only those below it.
mod commands;

mod cli;

mod supervise;

mod stages;

mod diagnose;

mod plan;
mod report;

mod os;

mod sys;

use cli::Invocation;
use commands::{check, install, probe, run, started, status};
use os::environment::Environment;
use plan::{Request, Words};
use report::{Failure, Result};
use sys::signal_state::SignalState;

sys::start::entry_point!(start, on_allocation_failure: report::on_allocation_failure);

/// Returns the exit status.
fn start(words: Words) -> u8 {
    // This comes first, because the kernel discards a signal to PID 1 that is neither handled nor blocked.
    let signals = SignalState::take_over();
    std::panic::set_hook(Box::new(report::on_panic));

    let Invocation { reporting, warnings, request } = cli::parse(words, &Environment::inherited());
    reporting.start(signals.ok());
    for (about, warning) in &warnings {
        report::warn(*about, format_args!("{warning}"));
    }
    let signals = signals.map_err(|errno| Failure::system("block signals", errno));
    signals.and_then(|signals| serve(request?, words, signals)).unwrap_or_else(|failure| reporting.conclude(failure))
}

fn serve(request: Request, words: Words, signals: SignalState) -> Result<u8> {
    match request {
        Request::Run(plan) => run::follow(plan, words, signals),
        Request::Check(command) => check::check(command, signals).map(|()| 0),
        Request::Started => started::probe(),
        Request::Probe(dependency, limit) => probe::probe(dependency, limit, signals).map(|()| 0),
        Request::Status(lock, format) => status::report_holder(lock, format),
        Request::Install(destination) => install::copy_self(destination).map(|()| 0),
        Request::Print(text) => report::print(&text).map(|()| 0),
    }
}
