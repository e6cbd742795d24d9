//! Our own command line.

use std::ffi::CString;
use std::path::Path;

use tracing::Level;

use super::options::{Key, NATIVE};
use super::reader::{self, Given, Reading};
use super::values::{self, Parsed};
use super::{help, slips};
use crate::files::{path_of, path_of_word};
use crate::plan::{
    Command, Creation, Dependency, Job, Lock, LockKind, LockTarget, LogFile, Patience, Plan, Pumping, Request, Signals,
    Supervision, Waiting, Words,
};
use crate::report::{self, Failure, Result, Settings, TerminationLog};
use crate::sys::start;
use crate::text::Shown;

pub fn parse(words: Words) -> Result<Request> {
    let reading = read(words);
    let variable_level = configure_reporting(&reading);
    let request = interpret(&reading)?;
    if let Request::Run(plan) = &request {
        variable_level?;
        if let Some(Lock { target: LockTarget::Path(path, _), .. }) = plan.lock {
            slips::warn_of_odd_lock_path(path);
        }
    }
    Ok(request)
}

/// go-runner's flags may have one dash, as Go's may. Only clap can tell whether such a word is
/// an option of ours, a value or the command's, so each is mended when clap rejects it.
pub fn read(mut words: Words) -> Reading {
    const GO_RUNNER_FLAGS: [&[u8]; 3] = [b"-log-file", b"-also-stdout", b"-redirect-stderr"];
    loop {
        let reading = reader::read(&NATIVE, words);
        match reading.operands {
            Err(rejection) if GO_RUNNER_FLAGS.iter().any(|flag| rejection.word().starts_with(flag)) => {
                let mended = CString::new([b"-", rejection.word()].concat()).unwrap_or_default();
                let mut copy = words.to_vec();
                copy[words.len() - rejection.rest.len()] = Box::leak(mended.into_boxed_c_str());
                words = copy.leak();
            }
            _ => return reading,
        }
    }
}

/// Comes first, so that even a usage error has the right format and reaches the termination log.
/// Returns an error in FLOCKINIT_LOG.
fn configure_reporting(reading: &Reading) -> Result<()> {
    let later = reading.operands.err().map(|rejection| read(&rejection.rest[1..]).options);
    let mut settings = Settings::DEFAULT;
    let mut level = None;
    for given in reading.options.iter().chain(later.iter().flatten()) {
        match given.option.key {
            Key::Verbose => level = Some(Level::DEBUG),
            Key::Quiet => level = Some(Level::ERROR),
            Key::LoggingFormat => settings.style = values::style(given.value).unwrap_or(settings.style),
            Key::TerminationLog if !given.value.starts_with(b"--") => {
                settings.termination_log = TerminationLog::Path(path_of(given.value))
            }
            _ => {}
        }
    }
    // A probe shares the file with the container that it probes.
    if find(&reading.options, Key::Started).is_some() {
        settings.termination_log = TerminationLog::None;
    }
    let level = if level.is_some() { Ok(level) } else { variable("FLOCKINIT_LOG", values::level) };
    if let Ok(Some(level)) = level {
        settings.level = level;
    }
    report::configure(settings);
    level.map(drop)
}

fn variable<T>(name: &str, parse: fn(&[u8]) -> Parsed<T>) -> Result<Option<T>> {
    let value = start::variable(name).map(|value| value.to_bytes()).filter(|value| !value.is_empty());
    value.map(|value| parse(value).map_err(|expected| slips::bad_value(name, value, expected))).transpose()
}

fn find(options: &[Given], key: Key) -> Option<&Given> {
    options.iter().rfind(|given| given.option.key == key)
}

pub fn interpret(reading: &Reading) -> Result<Request> {
    let options = reading.options.as_slice();
    let has = |key| find(options, key).is_some();
    for given in options {
        match given.option.key {
            Key::ShortHelp => return Ok(Request::Print(help::summary(&NATIVE))),
            Key::Help => return Ok(Request::Print(help::full(&NATIVE))),
            Key::Version => return Ok(Request::Print(help::version())),
            _ => {}
        }
    }
    let mut choices = Choices::default();
    for given in options {
        choices
            .apply(given)
            .map_err(|expected| slips::bad_value(&format!("--{}", given.option.name()), given.value, expected))?;
    }
    let operands = reading.operands.map_err(slips::rejected_option)?;
    slips::check_detached_boolean(options.last(), operands.first())?;
    check_combinations(options, &choices, operands)?;

    if let Some(destination) = choices.install {
        expect_none(operands).map(|()| Request::Install(destination))
    } else if has(Key::Started) {
        expect_none(operands).map(|()| Request::Started)
    } else if has(Key::Check) {
        command(operands, None, has(Key::SearchPath)).map(Request::Check)
    } else {
        choices.into_plan(&has, operands).map(|plan| Request::Run(Box::new(plan)))
    }
}

fn expect_none(operands: Words) -> Result<()> {
    match operands.first() {
        Some(extra) => Err(Failure::usage(format_args!(
            "unexpected argument '{}': this form runs no command, and its options go first",
            Shown(extra.to_bytes())
        ))),
        None => Ok(()),
    }
}

fn command(words: Words, after_lock: Option<&'static Path>, search_path: bool) -> Result<Command> {
    let (words, is_marked) = match words.split_first() {
        Some((first, rest)) if *first == c"--" && after_lock.is_some() => (rest, true),
        _ => (words, false),
    };
    let name = *words.first().ok_or_else(|| slips::missing_command(after_lock))?;
    match (name.to_bytes().first(), after_lock) {
        (Some(b'-'), Some(lock)) if !is_marked => Err(slips::option_after_lock(name, lock)),
        (first, _) if first != Some(&b'/') && !search_path => Err(slips::not_absolute(name, after_lock)),
        _ => Ok(Command { words, after_lock, shell_fallback: false, reset_sigchld: false }),
    }
}

/// The options that carry values, read and checked.
#[derive(Default)]
struct Choices {
    is_shared: bool,
    lock_mode: Option<u32>,
    timeout: Option<std::time::Duration>,
    conflict_status: Option<u8>,
    dependencies: Vec<Dependency>,
    free_ports: Vec<u16>,
    supervision: Supervision,
    log_path: Option<&'static Path>,
    leaves_stderr: bool,
    pumping: Pumping,
    install: Option<&'static Path>,
}

impl Choices {
    fn apply(&mut self, given: &Given) -> Parsed<()> {
        let (value, supervision) = (given.value, &mut self.supervision);
        let items = || value.split(|&byte| byte == b',');
        if value.starts_with(b"--") {
            return Err("that is an option, so the value is missing");
        }
        match given.option.key {
            Key::Exclusive => self.is_shared = false,
            Key::Shared => self.is_shared = true,
            Key::LockMode => self.lock_mode = Some(values::mode(value)?),
            Key::Timeout => self.timeout = Some(values::duration(value)?),
            Key::ConflictExitCode => self.conflict_status = Some(values::exit_status(value)?),
            Key::WaitFor => self.dependencies.push(values::dependency(value)?),
            Key::WaitPortFree => {
                items().try_for_each(|port| values::port(port).map(|port| self.free_ports.push(port)))?
            }
            Key::DrainTimeout => supervision.drain_timeout = values::duration(value)?,
            Key::KillAfter => supervision.kill_after = Some(values::duration(value)?),
            Key::SignalGroup => supervision.signal_group = true,
            Key::Subreaper => supervision.adoption.subreaper = true,
            Key::ParentDeathSignal => supervision.adoption.parent_death_signal = Some(values::signal(value)?),
            Key::Rewrite => supervision.rewrites.push(values::rewrite(value)?),
            Key::RemapExit => supervision.successful_statuses.push(values::exit_status(value)?),
            Key::UnlockOnPortFree => supervision.unlock_port = Some(values::port(value)?),
            // As with go-runner, an empty path and a zero limit mean none.
            Key::LogFile => self.log_path = values::path(value).ok(),
            Key::LogFileSize => self.pumping.size_limit = Some(values::size(value)?).filter(|&size| size > 0),
            Key::LogFileAge => self.pumping.age_limit = Some(values::duration(value)?).filter(|age| !age.is_zero()),
            Key::AlsoStdout => self.pumping.also_stdout = values::boolean(value)?,
            Key::RedirectStderr => self.leaves_stderr = !values::boolean(value)?,
            Key::LoggingFormat => drop(values::style(value)?),
            Key::TerminationLog => drop(values::path(value)?),
            Key::Install => self.install = Some(values::path(value)?),
            _ => {}
        }
        Ok(())
    }

    /// Whether a log option has ended up asking for anything.
    fn needs_pump_for(&self, key: Key) -> bool {
        match key {
            Key::AlsoStdout => self.pumping.also_stdout && self.log_path.is_some(),
            Key::LogFileSize => self.pumping.size_limit.is_some(),
            Key::LogFileAge => self.pumping.age_limit.is_some(),
            _ => false,
        }
    }

    fn into_plan(self, has: &dyn Fn(Key) -> bool, operands: Words) -> Result<Plan> {
        let (lock_path, rest) = match operands.split_first() {
            Some((lock, rest)) if !has(Key::NoLock) => (Some(path_of_word(lock)), rest),
            None if !has(Key::NoLock) && !has(Key::Pause) => {
                return Err(Failure::usage(format_args!("missing LOCK and COMMAND; see --help")));
            }
            _ => (None, operands),
        };
        if lock_path.is_some_and(|path| path.as_os_str().is_empty()) {
            return Err(Failure::usage(format_args!("LOCK is empty; give a path, or --no-lock")));
        }
        let log = self.log_path.map(|path| LogFile { path, includes_stderr: !self.leaves_stderr });
        let job = if has(Key::Pause) {
            expect_none(rest)?;
            Job::Pause(self.supervision.adoption)
        } else {
            let command = command(rest, lock_path, has(Key::SearchPath))?;
            if has(Key::NoFork) {
                Job::Exec(command, log)
            } else {
                Job::Supervise(command, Supervision { log: log.map(|log| (log, self.pumping)), ..self.supervision })
            }
        };
        let timeout = match self.timeout {
            _ if has(Key::Nonblock) => Some(std::time::Duration::ZERO),
            None => variable("FLOCKINIT_TIMEOUT", values::duration)?,
            given => given,
        };
        Ok(Plan {
            signals: Signals::Managed,
            waiting: Waiting {
                patience: Patience::from(timeout),
                conflict_status: self.conflict_status.unwrap_or(1),
                attentive: true,
            },
            dependencies: self.dependencies,
            lock: lock_path.map(|path| Lock {
                target: LockTarget::Path(path, Creation::Exact(self.lock_mode.unwrap_or(0o600))),
                kind: if self.is_shared { LockKind::Shared } else { LockKind::Exclusive },
                range: None,
                reopen_for_writing: true,
                command_inherits: !has(Key::Close),
            }),
            free_ports: self.free_ports,
            narrate: false,
            job,
        })
    }
}

/// An option that would silently do nothing is an error.
fn check_combinations(options: &[Given], choices: &Choices, operands: Words) -> Result<()> {
    use Key::*;
    let has = |key| find(options, key).is_some();
    let other_form =
        options.iter().map(|given| given.option).find(|option| matches!(option.key, Check | Started | Install));
    let (execs, pauses) = (has(NoFork), has(Pause));
    let lacks_lock = has(NoLock) || (pauses && operands.is_empty());
    for Given { option, .. } in options {
        let key = option.key;
        let needs_lock = matches!(key, Exclusive | Shared | Close | LockMode | UnlockOnPortFree);
        let supervises_command =
            matches!(key, Close | DrainTimeout | KillAfter | SignalGroup | Rewrite | RemapExit | UnlockOnPortFree)
                || choices.needs_pump_for(key);
        let problem = match other_form {
            _ if matches!(key, Verbose | Quiet | LoggingFormat | TerminationLog) => continue,
            Some(form) if form.key == key || (form.key == Check && key == SearchPath) => continue,
            Some(form) => &format!("cannot be used with --{}", form.name()),
            None if execs && (supervises_command || matches!(key, Pause | Subreaper | ParentDeathSignal)) => {
                "needs a supervisor, so it cannot be used with -F (--no-fork)"
            }
            None if pauses && (supervises_command || matches!(key, LogFile | SearchPath)) => {
                "needs a command, so it cannot be used with --pause"
            }
            None if needs_lock && lacks_lock => "needs a LOCK, so it cannot be used with --no-lock or without one",
            None if choices.log_path.is_none() && choices.needs_pump_for(key) => "needs --log-file",
            None => continue,
        };
        return Err(Failure::usage(format_args!("--{} {problem}", option.name())));
    }
    Ok(())
}
