//! go-runner, and kube-log-runner, which Kubernetes has grown from it.

use std::ffi::OsString;
use std::time::Duration;

use tracing::Level;

use super::common::{command_in, plain_supervision, verdict_with};
use crate::cli::grammar::{BOOL, Table, row};
use crate::cli::reader::{Given, Invocation, Reading};
use crate::cli::values::{self, Parsed};
use crate::plan::{Command, Grouping, Job, Log, PumpOptions, Request};
use crate::report::{Failure, Kind, Reporting, Result, Verdict};

#[derive(Clone, Copy, PartialEq)]
enum Key {
    LogFile,
    AlsoStdout,
    RedirectStderr,
    LogFileSize,
    LogFileAge,
    FlushInterval,
    Help,
}

#[rustfmt::skip]
const TABLE: Table<Key> = Table {
    name: "go-runner",
    about: "Run a program and keep its log. This is flockinit, with go-runner's command line.",
    usage: "go-runner [OPTIONS] [--] COMMAND [ARG...]",
    allows_abbreviations: false,
    one_dash_prefixes: &["-"],
    groups: &[("Options, with one dash or two", &[
    row(Key::LogFile, &["--log-file"], "PATH", &[], "Append the command's output to a file"),
    row(Key::AlsoStdout, &["--also-stdout"], BOOL, &[], "Copy the log to stdout too (default false)"),
    row(Key::RedirectStderr, &["--redirect-stderr"], BOOL, &[], "Join stderr to stdout (default true)"),
    row(Key::LogFileSize, &["--log-file-size"], "SIZE", &[], "Rotate the log at this size, such as 100Mi"),
    row(Key::LogFileAge, &["--log-file-age"], "DURATION", &[], "Remove rotated logs older than this"),
    row(Key::FlushInterval, &["--flush-interval"], "DURATION", &[], "Sync the log this soon after a write"),
    row(Key::Help, &["--help", "--h"], "", &[], "Print this summary"),
])],
};

pub fn parse(words: &[OsString], always_uses_pipe: bool) -> Invocation {
    let request = request(&Reading::of(&TABLE, words), always_uses_pipe);
    Invocation::new(Reporting::new("go-runner", Level::WARN, verdict), request)
}

fn request(reading: &Reading<Key>, always_uses_pipe: bool) -> Result<Request> {
    let (mut path, mut stderr_joins_stdout) = (None, true);
    let mut pump = PumpOptions { prunes_dashed_names: true, ..PumpOptions::default() };
    for given in &reading.options {
        match given.row.key {
            Key::LogFile => path = values::path(&given.value).ok(),
            Key::AlsoStdout => pump.also_stdout = given.read(values::boolean)?,
            Key::RedirectStderr => stderr_joins_stdout = given.read(values::boolean)?,
            Key::LogFileSize => pump.size_limit = Some(limit_in(given, size)?).filter(|&size| size > 0),
            Key::LogFileAge => pump.age_limit = limit_in(given, values::age)?,
            Key::FlushInterval => pump.sync_interval = given.read(interval)?,
            Key::Help => return Ok(Request::Print(TABLE.help())),
        }
    }
    let command =
        Command { shell_fallback: false, stdin_is_empty: true, stderr_joins_stdout, ..command_in(&reading.operands)? };
    let mut supervision = plain_supervision(Grouping::Shared);
    // go-runner hands the file itself to the command if it can. The last three options are only kube-log-runner's.
    let uses_pipe = always_uses_pipe
        || pump.also_stdout
        || [Key::LogFileSize, Key::LogFileAge, Key::FlushInterval].into_iter().any(|key| reading.has(key));
    // Both go on for as long as any process holds their pipe, which keeps a daemon's container alive.
    supervision.drain.awaits_end_of_output = uses_pipe && path.is_some();
    supervision.log = path.map(|path| Log { path, pump: uses_pipe.then_some(pump) });
    Ok(Job::Supervise(command, supervision).into_request())
}

/// go-runner finds a negative limit only after its flags are parsed, and so with another status.
fn limit_in<T>(given: &Given<Key>, parse: fn(&[u8]) -> Parsed<T>) -> Result<T> {
    let is_negative = given.value.strip_prefix(b"-").is_some_and(|magnitude| parse(magnitude).is_ok());
    given.read(parse).map_err(|failure| if is_negative { failure.with_kind(Kind::Status(1)) } else { failure })
}

/// In a Kubernetes quantity `m` means thousandths, and go-runner rounds those up.
fn size(text: &[u8]) -> Parsed<u64> {
    text.strip_suffix(b"m")
        .map_or_else(|| values::size(text), |thousandths| Ok(values::size(thousandths)?.div_ceil(1000)))
}

/// One that is not positive turns syncing off.
fn interval(text: &[u8]) -> Parsed<Option<Duration>> {
    text.strip_prefix(b"-")
        .map_or_else(|| values::duration_unless_zero(text), |length| values::duration(length).map(|_| None))
}

fn verdict(failure: &Failure) -> Verdict {
    verdict_with(if matches!(failure.kind(), Kind::Usage) { 2 } else { 1 }, failure)
}
