//! The command line of util-linux's flock, which we take when we are called by that name.

use std::ffi::CStr;
use std::fmt::Arguments;
use std::os::fd::RawFd;
use std::time::Duration;

use nix::errno::Errno;
use tracing::Level;

use super::flock_values::{self, Seconds};
use super::help;
use super::options::{FLOCK, Key};
use super::reader::{self, Given};
use crate::files::path_of_word;
use crate::plan::{
    ByteRange, Command, Creation, Job, Lock, LockKind, LockTarget, Patience, Plan, Request, Signals, Supervision,
    Waiting, Words,
};
use crate::report::{self, Failure, Result, Settings, Style, TerminationLog};
use crate::supervise::is_init;
use crate::sys::start;
use crate::text::Shown;

pub fn parse(words: Words) -> Result<Request> {
    let reading = reader::read(&FLOCK, words);
    let has = |key| reading.options.iter().any(|given| given.option.key == key);
    report::configure(Settings {
        level: Level::ERROR,
        style: Style::Flock { tell_conflicts: has(Key::Verbose) },
        termination_log: TerminationLog::None,
    });

    let mut choices =
        Choices { kind: LockKind::Exclusive, timeout: None, conflict_status: 1, range: None, descriptor: None };
    for given in &reading.options {
        match given.option.key {
            Key::Help => return Ok(Request::Print(help::summary(&FLOCK))),
            Key::Version => return Ok(Request::Print(help::flock_version())),
            _ => choices.apply(given).ok_or_else(|| {
                usage(format_args!("invalid value '{}' for --{}", Shown(given.value), given.option.name()))
            })?,
        }
    }
    let operands = match reading.operands {
        Ok(operands) => operands,
        // After --fd there is no FILE to end the options.
        Err(rejection) if has(Key::Fd) && is_shell_flag(rejection.rest[0]) => rejection.rest,
        Err(rejection) => {
            let problem = if rejection.is_unknown() { "unknown or ambiguous option" } else { rejection.problem() };
            return Err(usage(format_args!("{problem} '{}'", Shown(rejection.word()))));
        }
    };
    // clap reads `-w=1` as `-w 1`, but to getopt the value is `=1`.
    let mut option_words = words[..words.len() - operands.len()].iter().map(|word| word.to_bytes());
    if let Some(word) = option_words.find(|word| !word.starts_with(b"--") && word.contains(&b'=')) {
        return Err(usage(format_args!("a short option takes its value without '=': '{}'", Shown(word))));
    }
    choices.into_plan(&has, operands).map(|plan| Request::Run(Box::new(plan)))
}

fn usage(problem: Arguments) -> Failure {
    Failure::usage(format_args!("{problem}; see flock --help"))
}

fn is_shell_flag(word: &CStr) -> bool {
    word == c"-c" || word == c"--command"
}

struct Choices {
    kind: LockKind,
    timeout: Option<Seconds>,
    conflict_status: u8,
    range: Option<ByteRange>,
    descriptor: Option<RawFd>,
}

impl Choices {
    fn apply(&mut self, &Given { option, value }: &Given) -> Option<()> {
        match option.key {
            Key::Shared => self.kind = LockKind::Shared,
            Key::Exclusive => self.kind = LockKind::Exclusive,
            Key::Unlock => self.kind = LockKind::Unlock,
            Key::Timeout => self.timeout = Some(flock_values::seconds(value)?),
            Key::ConflictExitCode => self.conflict_status = flock_values::integer(value)?.try_into().ok()?,
            Key::Fcntl => self.range = self.range.or(Some(ByteRange::default())),
            Key::Start => self.range.get_or_insert_default().start = flock_values::size(value)?,
            Key::Length => self.range.get_or_insert_default().length = flock_values::size(value)?,
            Key::Fd => self.descriptor = Some(flock_values::integer(value)?),
            _ => {}
        }
        Some(())
    }

    fn into_plan(self, has: &dyn Fn(Key) -> bool, operands: Words) -> Result<Plan> {
        if has(Key::NoFork) && has(Key::Close) {
            return Err(usage(format_args!("--no-fork and --close together would leave nothing to hold the lock")));
        }
        let (target, command_words) = match (self.descriptor, operands) {
            (Some(_), []) => return Err(usage(format_args!("--fd needs a command"))),
            (Some(number), words) => (LockTarget::Descriptor(number), words),
            (None, []) => return Err(usage(format_args!("missing a file, directory or descriptor to lock"))),
            (None, [word]) => {
                let not_a_number = || {
                    usage(format_args!(
                        "'{}' is not a descriptor number, and no command follows it",
                        Shown(word.to_bytes())
                    ))
                };
                (LockTarget::Descriptor(flock_values::integer(word.to_bytes()).ok_or_else(not_a_number)?), &[][..])
            }
            (None, [path, words @ ..]) => (LockTarget::Path(path_of_word(path), Creation::Ordinary), words),
        };
        let job = match command(command_words)? {
            None => Job::Nothing,
            Some(command) if has(Key::NoFork) => Job::Exec(command, None),
            Some(command) if is_init() => Job::Supervise(command, Supervision::default()),
            Some(command) => Job::Await(command),
        };
        let timeout = match self.timeout {
            Some(Seconds::OutOfRange) => {
                return Err(Failure::system("", Errno::EINVAL)
                    .in_flock_words(format_args!("cannot set up timer: Invalid argument")));
            }
            _ if has(Key::Nonblock) => Some(Duration::ZERO),
            Some(Seconds::Valid(limit)) => Some(limit),
            None => None,
        };
        Ok(Plan {
            signals: if is_init() { Signals::Managed } else { Signals::Untouched },
            waiting: Waiting {
                patience: Patience::from(timeout),
                conflict_status: self.conflict_status,
                attentive: false,
            },
            dependencies: Vec::new(),
            lock: Some(Lock {
                target,
                kind: self.kind,
                range: self.range,
                reopen_for_writing: self.kind != LockKind::Shared,
                command_inherits: !has(Key::Close),
            }),
            free_ports: Vec::new(),
            narrate: has(Key::Verbose),
            job,
        })
    }
}

fn command(words: Words) -> Result<Option<Command>> {
    let words = match *words {
        [] => return Ok(None),
        [flag, script] if is_shell_flag(flag) => {
            let shell = start::variable("SHELL").filter(|shell| !shell.is_empty()).unwrap_or(c"/bin/sh");
            vec![shell, c"-c", script].leak()
        }
        [flag, ..] if is_shell_flag(flag) => {
            return Err(usage(format_args!("{} takes exactly one string", Shown(flag.to_bytes()))));
        }
        _ => words,
    };
    Ok(Some(Command { words, after_lock: None, shell_fallback: true, reset_sigchld: true }))
}
