//! The program `flockinit`: hands each request to the module that serves it.

use std::ffi::OsString;

use crate::inspect::{standby, started, status};
use crate::plan::Request;
use crate::process::SignalGate;
use crate::report::{self, Result};
use crate::sys::signal_state::SignalState;
use crate::{check, cli, entry, install, run, wait};

/// Returns the exit status.
pub fn main(words: &[OsString]) -> u8 {
    entry::run(words, cli::parse, |request, signals| serve(request, words, signals))
}

fn serve(request: Request, words: &[OsString], signals: SignalState) -> Result<u8> {
    let interruptible = || SignalGate::with_usual_endings(signals);
    match request {
        Request::Run(plan) => run::follow(&plan, words, signals),
        Request::DryRun(plan) => check::dry_run(&plan, words, &interruptible()?),
        Request::Probe(checks, limit) => wait::dependencies::probe(&checks, limit, &interruptible()?).map(|()| 0),
        Request::Check(command) => check::command(&command, &interruptible()?).map(|()| 0),
        Request::Started => started::probe(&interruptible()?),
        Request::Standby => standby::answer(&interruptible()?),
        Request::Status(lock, format) => interruptible().and_then(|_| status::report_holder(&lock, format)),
        Request::Install(destination) => install::copy_self(&destination, &interruptible()?).map(|()| 0),
        Request::Print(text) => interruptible().and_then(|_| report::print(&text)).map(|()| 0),
    }
}
