//! dumb-init.

use std::ffi::OsString;

use bstr::ByteSlice;
use libc::{SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
use tracing::Level;

use super::common::{command_in, plain_supervision, verdict_with};
use crate::cli::about;
use crate::cli::grammar::{Table, row};
use crate::cli::reader::{Invocation, Reading};
use crate::cli::values::{self, Parsed};
use crate::os::environment::Environment;
use crate::os::signal_names;
use crate::plan::{Command, Grouping, Job, Request, Suspension};
use crate::report::{Failure, Kind, Reporting, Result, Verdict};
use crate::sys::signal::Signal;

#[derive(Clone, Copy, PartialEq)]
enum Key {
    SingleChild,
    Rewrite,
    Verbose,
    Help,
    Version,
}

#[rustfmt::skip]
const TABLE: Table<Key> = Table {
    name: "dumb-init",
    about: "Run a program as a correct PID 1. This is flockinit, with dumb-init's command line.",
    usage: "dumb-init [OPTIONS] [--] COMMAND [ARG...]",
    allows_abbreviations: true,
    one_dash_prefixes: &[],
    groups: &[("Options", &[
    row(Key::SingleChild, &["-c", "--single-child"], "", &[], "Signal only the command (DUMB_INIT_SETSID=0)"),
    row(Key::Rewrite, &["-r", "--rewrite"], "FROM:TO", &[], "Forward signal FROM as TO; 0 drops it"),
    row(Key::Verbose, &["-v", "--verbose"], "", &[], "Print more messages (DUMB_INIT_DEBUG=1)"),
    row(Key::Help, &["-h", "--help"], "", &[], "Print this summary"),
    row(Key::Version, &["-V", "--version"], "", &[], "Print the version"),
])],
};

pub fn parse(words: &[OsString], environment: &Environment) -> Invocation {
    let reading = &Reading::of(&TABLE, words);
    let is_verbose = reading.has(Key::Verbose) || environment.get("DUMB_INIT_DEBUG") == Some(b"1");
    let level = if is_verbose { Level::DEBUG } else { Level::WARN };
    Invocation::new(Reporting::new("dumb-init", level, verdict), request(reading, environment))
}

fn request(reading: &Reading<Key>, environment: &Environment) -> Result<Request> {
    let mut supervision = plain_supervision(Grouping::Shared);
    (supervision.suspension, supervision.drain.continues_stopped) = (Suspension::OnSignal, false);
    if !reading.has(Key::SingleChild) && environment.get("DUMB_INIT_SETSID") != Some(b"0") {
        (supervision.grouping, supervision.drain.terminates_group) = (Grouping::SignalledSession, true);
        // The kernel ignores these three in a session that has no shell to undo them.
        supervision.rewrites = vec![(SIGTSTP, SIGSTOP), (SIGTTIN, SIGSTOP), (SIGTTOU, SIGSTOP)];
    }
    for given in &reading.options {
        match given.row.key {
            Key::SingleChild | Key::Verbose => {}
            Key::Rewrite => supervision.rewrites.push(given.read(rewrite)?),
            Key::Help => return Ok(Request::Print(TABLE.help())),
            Key::Version => return Ok(Request::Print(format!("dumb-init v{}_flockinit\n", about::VERSION))),
        }
    }
    Ok(Job::Supervise(Command { unblocks_signals: true, ..command_in(&reading.operands)? }, supervision).into_request())
}

/// dumb-init accepts a rule for a signal that it can never forward.
fn rewrite(text: &[u8]) -> Parsed<(Signal, Signal)> {
    let signals =
        text.split_once_str(":").and_then(|(from, to)| values::signal(from).ok().zip(signal_names::parse(to)));
    signals.ok_or("give two signals, as in 15:3, or 15:0 to drop one")
}

fn verdict(failure: &Failure) -> Verdict {
    verdict_with(if matches!(failure.kind(), Kind::Exec(_)) { 2 } else { 1 }, failure)
}
