//! dumb-init.

use libc::{SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
use tracing::Level;

use super::common::{StandIn, plain_supervision, supervise, verdict_with};
use crate::cli::grammar::{Grammar, Table, row};
use crate::cli::help;
use crate::cli::invocation::Invocation;
use crate::cli::reader::{Reading, Uses};
use crate::cli::values::{self, Parsed};
use crate::cli::words::Scanner;
use crate::os::environment::Environment;
use crate::os::signal_names;
use crate::os::text::split_once;
use crate::plan::{Grouping, Request, Suspension, Words};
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

const GRAMMAR: Grammar = Grammar {
    name: "dumb-init",
    about: "Run a program as a correct PID 1. This is flockinit, with dumb-init's command line.",
    usage: "dumb-init [OPTIONS] [--] COMMAND [ARG...]",
    allows_abbreviations: true,
    one_dash_prefixes: &[],
};

#[rustfmt::skip]
const TABLE: Table<Key> = Table { grammar: &GRAMMAR, groups: &[("Options", &[
    row(Key::SingleChild, "-c --single-child", "", &[], "Signal only the command (DUMB_INIT_SETSID=0)"),
    row(Key::Rewrite, "-r --rewrite", "FROM:TO", &[], "Forward signal FROM as TO; 0 drops it"),
    row(Key::Verbose, "-v --verbose", "", &[], "Print more messages (DUMB_INIT_DEBUG=1)"),
    row(Key::Help, "-h --help", "", &[], "Print this summary"),
    row(Key::Version, "-V --version", "", &[], "Print the version"),
])]};

pub fn parse(words: Words, environment: &Environment) -> Invocation {
    StandIn { scanner: Scanner::of(&TABLE), permutes: false, interpret }.parse(words, environment)
}

fn interpret(uses: &Uses, environment: &Environment) -> Invocation {
    let reading = &Reading::with_keys(&TABLE, uses);
    let is_verbose = reading.has(Key::Verbose) || environment.get("DUMB_INIT_DEBUG") == Some(c"1");
    let level = if is_verbose { Level::DEBUG } else { Level::WARN };
    Invocation::new(Reporting::new("dumb-init", level, verdict), request(reading, environment))
}

fn request(reading: &Reading<Key>, environment: &Environment) -> Result<Request> {
    let mut supervision = plain_supervision(Grouping::Shared);
    supervision.suspension = Suspension::OnSignal;
    if !reading.has(Key::SingleChild) && environment.get("DUMB_INIT_SETSID") != Some(c"0") {
        (supervision.grouping, supervision.drain.terminates_group) = (Grouping::SignalledSession, true);
        // The kernel ignores these three in a session that has no shell to undo them.
        supervision.rewrites = vec![(SIGTSTP, SIGSTOP), (SIGTTIN, SIGSTOP), (SIGTTOU, SIGSTOP)];
    }
    for given in &reading.options {
        match given.key {
            Key::SingleChild | Key::Verbose => {}
            Key::Rewrite => supervision.rewrites.push(given.read(rewrite)?),
            Key::Help => return Ok(Request::Print(help::summary(&TABLE))),
            Key::Version => return Ok(Request::Print(format!("dumb-init v{}_flockinit\n", help::VERSION))),
        }
    }
    supervise(&reading.operands, supervision)
}

/// dumb-init accepts a rule for a signal that it can never forward.
fn rewrite(text: &[u8]) -> Parsed<(Signal, Signal)> {
    let signals = split_once(text, ":").and_then(|(from, to)| values::signal(from).ok().zip(signal_names::parse(to)));
    signals.ok_or("give two signals, as in 15:3, or 15:0 to drop one")
}

fn verdict(failure: &Failure) -> Verdict {
    verdict_with(if matches!(failure.kind(), Kind::Exec(_)) { 2 } else { 1 }, failure)
}
