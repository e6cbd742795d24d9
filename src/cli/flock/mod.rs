//! The command line of util-linux's flock, which we take when we are called by that name.

mod values;

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use nix::errno::Errno;
use tracing::Level;

use self::values::Timeout;
use super::about;
use super::grammar::{Need, Table, row};
use super::reader::{Given, Invocation, Reading};
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::files::{path_of, show_command};
use crate::os::processes::is_init;
use crate::os::text::{Shown, show};
use crate::plan::{ByteRange, Command, Creation, Job, Lock, LockKind, LockTarget, Plan, Request, WaitSignals, Waiting};
use crate::report::{Failure, Kind, Reporting, Result, Subject, Verdict};

pub fn parse(words: &[OsString], environment: &Environment) -> Invocation {
    let reading = Reading::of(&TABLE, words);
    let verdict = if reading.has(Key::Verbose) { verbose_verdict } else { verdict };
    Invocation::new(Reporting::new("flock", Level::WARN, verdict), interpret(&reading, words, environment))
}

fn interpret(reading: &Reading<Key>, words: &[OsString], environment: &Environment) -> Result<Request> {
    let mut options =
        LockOptions { kind: LockKind::Exclusive, timeout: None, conflict_status: 1, range: None, descriptor: None };
    for given in &reading.options {
        match given.row.key {
            Key::Help => return Ok(Request::Print(TABLE.help())),
            Key::Version => return Ok(Request::Print(format!("flock from flockinit {}\n", about::VERSION))),
            _ => options
                .apply(given)
                .ok_or_else(|| usage(format!("invalid value '{}' for {}", Shown(&given.value), given.name())))?,
        }
    }
    let operands = match &reading.operands {
        Ok(operands) => operands,
        // After --fd there is no FILE to end the options.
        Err(rejection) if reading.has(Key::Fd) && is_shell_flag(&rejection.rest[0]) => &rejection.rest,
        Err(rejection) if rejection.is_unknown() => {
            return Err(usage(format!("unknown or ambiguous option '{}'", Shown(rejection.word()))));
        }
        Err(rejection) => return Err(usage(rejection.to_failure())),
    };
    // clap reads `-w=1` as `-w 1`, but to getopt the value is `=1`.
    let mut option_words = words[..words.len() - operands.len()].iter().map(|word| word.as_bytes());
    if let Some(word) = option_words.find(|word| !word.starts_with(b"--") && word.contains(&b'=')) {
        return Err(usage(format!("a short option takes its value without '=': '{}'", Shown(word))));
    }
    if reading.has(Key::NoFork) && reading.options.iter().any(|given| given.row.needs.contains(&Need::Supervisor)) {
        return Err(usage("--no-fork and --close together would leave nothing to hold the lock"));
    }
    options.into_plan(reading, operands, environment).map(Box::new).map(Request::Run)
}

fn usage(problem: impl Display) -> Failure {
    Failure::usage(format!("{problem}; see flock --help"))
}

fn is_shell_flag(word: &OsStr) -> bool {
    word == "-c" || word == "--command"
}

struct LockOptions {
    kind: LockKind,
    timeout: Option<Timeout>,
    conflict_status: u8,
    range: Option<ByteRange>,
    descriptor: Option<RawFd>,
}

impl LockOptions {
    fn apply(&mut self, Given { row, value }: &Given<Key>) -> Option<()> {
        match row.key {
            Key::Shared => self.kind = LockKind::Shared,
            Key::Exclusive => self.kind = LockKind::Exclusive,
            Key::Unlock => self.kind = LockKind::Unlock,
            Key::Timeout => self.timeout = Some(values::seconds(value)?),
            Key::ConflictExitCode => self.conflict_status = values::integer(value)?.try_into().ok()?,
            Key::Fcntl => self.range = self.range.or(Some(ByteRange::default())),
            Key::Start => self.range.get_or_insert_default().start = values::size(value)?,
            Key::Length => self.range.get_or_insert_default().length = values::size(value)?,
            Key::Fd => self.descriptor = Some(values::integer(value)?),
            // It is enough to know whether these were given.
            Key::Nonblock | Key::Close | Key::NoFork | Key::Verbose | Key::Help | Key::Version => {}
        }
        Some(())
    }

    fn into_plan(self, reading: &Reading<Key>, operands: &[OsString], environment: &Environment) -> Result<Plan> {
        let (target, command_words) = match (self.descriptor, operands) {
            (Some(_), []) => return Err(usage("--fd needs a command")),
            (Some(number), words) => (LockTarget::Descriptor(number), words),
            (None, []) => return Err(usage("missing a file, directory or descriptor to lock")),
            (None, [word]) => {
                let not_a_number = || {
                    usage(format!(
                        "'{}' is not a descriptor number, and no command follows it",
                        show_command(word.as_ref())
                    ))
                };
                (LockTarget::Descriptor(values::integer(word.as_bytes()).ok_or_else(not_a_number)?), &[][..])
            }
            (None, [path, words @ ..]) => (LockTarget::Path(path.into(), Creation::Ordinary), words),
        };
        let job = match command(command_words, environment)? {
            None => Job::Nothing,
            Some(command) if reading.has(Key::NoFork) => Job::Exec(command, None),
            Some(command) if is_init() => Job::Supervise(command, Box::default()),
            Some(command) => Job::Await(command),
        };
        let timeout = match self.timeout {
            Some(Timeout::OutOfRange) => {
                return Err(Failure::new(Kind::System, Errno::EINVAL.text()).during("cannot set up timer"));
            }
            _ if reading.has(Key::Nonblock) => Some(Duration::ZERO),
            Some(Timeout::Valid(limit)) => Some(limit),
            None => None,
        };
        Ok(Plan {
            waiting: Waiting {
                timeout,
                conflict_status: self.conflict_status,
                signals: if is_init() {
                    WaitSignals::EndedBy(WaitSignals::USUAL_ENDINGS)
                } else {
                    WaitSignals::Untouched
                },
                keeps_process_name: true,
                checks_command: false,
            },
            lock: Some(Lock {
                target,
                kind: self.kind,
                range: self.range,
                reopen_for_writing: self.kind != LockKind::Shared,
                command_inherits: !reading.has(Key::Close),
                guards_containers: false,
                holder: None,
                revision: None,
            }),
            verbose_lines: reading.has(Key::Verbose).then_some(verbose_lines),
            job,
            ..Plan::default()
        })
    }
}

fn command(words: &[OsString], environment: &Environment) -> Result<Option<Command>> {
    let words = match words {
        [] => return Ok(None),
        [flag, script] if is_shell_flag(flag) => {
            let shell = environment.get("SHELL").filter(|shell| !shell.is_empty()).unwrap_or(b"/bin/sh");
            vec![path_of(shell).into(), "-c".into(), script.clone()]
        }
        [flag, ..] if is_shell_flag(flag) => {
            return Err(usage(format!("{} takes exactly one string", show(flag))));
        }
        _ => words.to_vec(),
    };
    Ok(Some(Command { shell_fallback: true, reset_sigchld: true, ..Command::new(words) }))
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Shared,
    Exclusive,
    Unlock,
    Nonblock,
    Timeout,
    ConflictExitCode,
    Close,
    NoFork,
    Fcntl,
    Start,
    Length,
    Fd,
    Verbose,
    Help,
    Version,
}

#[rustfmt::skip]
const TABLE: Table<Key> = Table {
    name: "flock",
    about: "Run a command under a file lock, or lock an open descriptor",
    usage: "\
flock [OPTIONS] FILE|DIR COMMAND [ARG...]
flock [OPTIONS] FILE|DIR -c STRING
flock [OPTIONS] --fd N COMMAND [ARG...]
flock [OPTIONS] --fd N -c STRING
flock [OPTIONS] N",
    allows_abbreviations: true,
    one_dash_prefixes: &[],
    groups: &[("Options", &[
    row(Key::Shared, &["-s", "--shared"], "", &[], "Take a shared lock"),
    row(Key::Exclusive, &["-x", "-e", "--exclusive"], "", &[], "Take an exclusive lock (default)"),
    row(Key::Unlock, &["-u", "--unlock"], "", &[], "Release the lock"),
    row(Key::Nonblock, &["-n", "--nonblocking", "--nb"], "", &[], "Fail at once instead of waiting"),
    row(Key::Timeout, &["-w", "--timeout", "--wait"], "SECONDS", &[], "Give up waiting after this long"),
    row(Key::ConflictExitCode, &["-E", "--conflict-exit-code"], "N", &[], "Status on conflict or timeout (default 1)"),
    row(Key::Close, &["-o", "--close"], "", &[Need::Supervisor], "Keep the lock's descriptor from the command"),
    row(Key::NoFork, &["-F", "--no-fork"], "", &[], "Become the command"),
    // util-linux 2.42 has no `--fd`, so it takes `--f` for this.
    row(Key::Fcntl, &["--fcntl", "--f"], "", &[], "Take an fcntl(2) lock, not a flock(2) one"),
    row(Key::Start, &["--start"], "OFFSET", &[], "First byte of the fcntl lock"),
    row(Key::Length, &["--length"], "SIZE", &[], "Number of bytes in the fcntl lock"),
    row(Key::Fd, &["--fd"], "N", &[], "Lock this open descriptor around the command"),
    row(Key::Verbose, &["--verbose"], "", &[], "Say how long the lock took, or why it failed"),
    row(Key::Help, &["-h", "--help"], "", &[], "Print this summary"),
    row(Key::Version, &["-V", "--version"], "", &[], "Print the version"),
])],
};

/// Scripts match flock's messages and statuses. Without `--verbose`, a conflict is silent.
fn verdict(failure: &Failure) -> Verdict {
    let verdict = verbose_verdict(failure);
    let is_conflict = matches!(failure.kind(), Kind::Conflict(_) | Kind::Timeout(..));
    if is_conflict { Verdict { message: None, ..verdict } } else { verdict }
}

fn verbose_verdict(failure: &Failure) -> Verdict {
    let message = match (failure.kind(), failure.subject()) {
        (Kind::Conflict(_), _) => "failed to get lock".to_owned(),
        (Kind::Timeout(..), _) => "timeout while waiting to get lock".to_owned(),
        (Kind::Open(error), Subject::Lock(path)) => format!("cannot open lock file {}: {}", show(path), error.text()),
        (Kind::Lock(error), Subject::Lock(path)) => format!("{}: {}", show(path), error.text()),
        (Kind::Exec(error), Subject::Command(name)) if failure.cause().starts_with(&error.text()) => {
            format!("failed to execute {}: {}", show_command(name), failure.cause())
        }
        (Kind::Exec(error), Subject::Command(name)) => {
            format!("failed to execute {}: {}: {}", show_command(name), error.text(), failure.cause())
        }
        _ => return Verdict::usual(failure),
    };
    let status = match failure.kind() {
        Kind::Exec(error) if error.errno() != Errno::ENOMEM => 69,
        Kind::Open(error) if error.errno() == Errno::EDQUOT => 66,
        kind => kind.status(),
    };
    Verdict { message: Some(message), status, is_error: true }
}

/// The lines that `--verbose` prints on stdout.
fn verbose_lines(took: Duration, command: Option<&Command>) -> String {
    let locking = format!("flock: getting lock took {}.{:06} seconds\n", took.as_secs(), took.subsec_micros());
    command.map_or(locking.clone(), |command| format!("{locking}flock: executing {}\n", show_command(command.name())))
}
