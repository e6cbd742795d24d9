//! Turns our own command line into a request.

mod choices;
mod mistakes;
mod table;
mod targets;

use std::ffi::OsString;
use std::mem::take;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::Level;

use self::choices::Choices;
use self::table::{Key, SECTIONS, SUMMARY, TABLE};
use super::reader::{Invocation, Reading};
use super::{about, values};
use crate::os::environment::Environment;
use crate::os::files::path_of;
use crate::plan::{
    Command, Creation, Job, Lock, LockTarget, Log, Pause, Plan, Redacted, Request, Revision, Supervision, WaitSignals,
    Waiting,
};
use crate::report::{Failure, Reporting, Result, TerminationLog, Verdict};

pub fn parse(words: &[OsString], environment: &Environment) -> Invocation {
    let reading = Reading::of(&TABLE, words);
    let (reporting, variable_error) = choose_reporting(&reading, environment);
    let mut invocation = Invocation::new(reporting, interpret(&reading, words, environment));
    if invocation.plan().is_some() {
        invocation.warnings = reading.options.iter().filter_map(mistakes::about_option).collect();
        if let Some(failure) = variable_error {
            invocation.request = Err(failure);
        }
    }
    invocation
}

fn interpret(reading: &Reading<Key>, words: &[OsString], environment: &Environment) -> Result<Request> {
    if let Some(text) = reading.options.iter().find_map(|given| text_for(given.row.key)) {
        return Ok(Request::Print(text));
    }
    let mut choices = Choices::of(reading)?;
    let operands = reading.operands.as_ref().map_err(mistakes::rejected_option)?;
    mistakes::check_detached_boolean(reading.word_before_operands(words), operands.first())?;
    choices::check_needs(reading, &choices, operands)?;

    let Some(form) = choices::form_in(reading) else {
        let request = if reading.has(Key::DryRun) { Request::DryRun } else { Request::Run };
        return Ok(request(Box::new(plan(&mut choices, operands, environment)?)));
    };
    let request = match form.row.key {
        Key::Check => return command(&mut choices, operands, None).map(Request::Check),
        Key::Started => Request::Started,
        Key::Standby => Request::Standby,
        Key::Status => Request::Status(form.read(values::path)?, choices.format),
        Key::Install => Request::Install(form.read(values::path)?),
        Key::Probe => {
            const USUAL_LIMIT: Duration = Duration::from_secs(1);
            let limit = choices.timeout.filter(|limit| !limit.is_zero()).unwrap_or(USUAL_LIMIT);
            let probes = reading.options.iter().filter(|given| given.row.key == Key::Probe);
            let checks = probes.map(|given| given.read(|text| targets::dependency(text, choices.searches_path)));
            Request::Probe(checks.collect::<Result<_>>()?, limit)
        }
        _ => unreachable!("every form has its arm"),
    };
    expect_none(operands).map(|()| request)
}

fn text_for(key: Key) -> Option<String> {
    match key {
        Key::ShortHelp => Some(format!("{}\n\n{SUMMARY}", TABLE.about)),
        Key::Help => Some(TABLE.help_with(&SECTIONS)),
        Key::Version => Some(about::version(TABLE.name)),
        Key::Licenses => Some(about::LICENCES.to_owned()),
        _ => None,
    }
}

fn expect_none(operands: &[OsString]) -> Result<()> {
    match operands.first() {
        Some(extra) => Err(Failure::usage(format!(
            "unexpected argument '{}': this form runs no command, and its options go first",
            Redacted::word(extra.as_bytes())
        ))),
        None => Ok(()),
    }
}

fn plan(choices: &mut Choices, operands: &[OsString], environment: &Environment) -> Result<Plan> {
    let (lock_path, rest) = split_lock(choices, operands)?;
    let timeout = match choices.timeout {
        _ if choices.never_waits => Some(Duration::ZERO),
        None => mistakes::variable(environment, "FLOCKINIT_TIMEOUT", values::duration)?,
        given => given,
    };
    let signals = wait_signals(&choices.supervision);
    let job = job(choices, rest, lock_path)?;
    lock_path.map_or(Ok(()), mistakes::check_lock_path)?;
    Ok(Plan {
        waiting: Waiting {
            timeout,
            conflict_status: choices.conflict_status,
            signals,
            keeps_process_name: false,
            checks_command: true,
        },
        dependencies: take(&mut choices.dependencies),
        lock: lock_path.map(|path| Lock {
            target: LockTarget::Path(path.into(), Creation::Exact(choices.lock_mode)),
            kind: choices.lock_kind,
            range: None,
            reopen_for_writing: true,
            command_inherits: choices.command_inherits_lock,
            guards_containers: true,
            holder: choices.holder.take(),
            revision: choices.revision.map(|number| Revision {
                number,
                trial: choices.trial,
                checks: take(&mut choices.checks),
                ready_timeout: choices.ready_timeout,
            }),
        }),
        free_ports: take(&mut choices.free_ports),
        steps: take(&mut choices.steps),
        verbose_lines: None,
        job,
    })
}

fn split_lock<'a>(choices: &Choices, operands: &'a [OsString]) -> Result<(Option<&'a Path>, &'a [OsString])> {
    match operands.split_first() {
        _ if !choices.wants_lock => Ok((None, operands)),
        Some((lock, _)) if lock.is_empty() => Err(Failure::usage("LOCK is empty; give a path, or --no-lock")),
        Some((lock, rest)) => Ok((Some(Path::new(lock)), rest)),
        None if choices.runs_command() => Err(Failure::usage("missing LOCK and COMMAND; see --help")),
        None => Ok((None, operands)),
    }
}

/// A container that has been told to stop must not go on to start its command.
fn wait_signals(supervision: &Supervision) -> WaitSignals {
    let stop_signals = supervision.stop_signals();
    let becomes_stop_signal = |signal| supervision.rewrite(signal).is_some_and(|sent| stop_signals.contains(sent));
    let rewritten = supervision.rewrites.iter().map(|&(from, _)| from).filter(|&from| becomes_stop_signal(from));
    WaitSignals::EndedBy(rewritten.fold(WaitSignals::USUAL_ENDINGS.union(stop_signals), |set, signal| set.with(signal)))
}

fn job(choices: &mut Choices, words: &[OsString], lock: Option<&Path>) -> Result<Job> {
    if !choices.runs_command() {
        expect_none(words)?;
        let policy = &choices.supervision;
        return Ok(if choices.pauses {
            Job::Pause(Pause {
                parentage: policy.parentage,
                stop_signals: policy.stop_signals(),
                closes_inherited_files: false,
            })
        } else {
            Job::Nothing
        });
    }
    let command = command(choices, words, lock)?;
    if choices.execs {
        return Ok(Job::Exec(command, choices.log_path.clone()));
    }
    choices.supervision.log = choices.log_path.clone().map(|path| Log { path, pump: choices.pump() });
    choices.supervision.explains_end = true;
    Ok(Job::Supervise(command, take(&mut choices.supervision)))
}

fn command(choices: &mut Choices, words: &[OsString], after_lock: Option<&Path>) -> Result<Command> {
    let (words, is_marked) = match words.split_first() {
        Some((first, rest)) if first == "--" && after_lock.is_some() => (rest, true),
        _ => (words, false),
    };
    let name = words.first().ok_or_else(|| mistakes::missing_command(after_lock))?;
    let stderr_joins_stdout = choices.log_path.is_some() && choices.logs_stderr;
    match (name.as_bytes().first(), after_lock) {
        (Some(b'-'), Some(lock)) if !is_marked => Err(mistakes::option_after_lock(name, lock)),
        (first, _) if first != Some(&b'/') && !choices.searches_path => Err(mistakes::not_absolute(name, after_lock)),
        _ => Ok(Command {
            words: words.to_vec(),
            after_lock: after_lock.map(PathBuf::from),
            stderr_joins_stdout,
            ..take(&mut choices.command)
        }),
    }
}

/// How our messages are to look, and where a fatal one goes. Even a usage error follows these options.
///
/// Also returns an error in FLOCKINIT_LOG, which matters only for a run.
fn choose_reporting(reading: &Reading<Key>, environment: &Environment) -> (Reporting, Option<Failure>) {
    let after_rejection = reading.operands.as_ref().err().map(|rejection| Reading::of(&TABLE, &rejection.rest[1..]));
    let readings = || [reading].into_iter().chain(&after_rejection);
    let mut reporting = Reporting::new("flockinit", Level::INFO, Verdict::usual);
    // A supervisor leaves its working directory.
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or(path.into());
    let (mut level, mut path, mut log, mut is_probe) = (None, None, None, false);
    for given in readings().flat_map(|reading| &reading.options) {
        match given.row.key {
            Key::Verbose => level = Some(Level::DEBUG),
            Key::Quiet => level = Some(Level::ERROR),
            Key::LoggingFormat => reporting.format = values::format(&given.value).unwrap_or(reporting.format),
            Key::TerminationLog if !given.value.starts_with(b"--") => path = Some(absolute(path_of(&given.value))),
            Key::LogFile => log = Some(absolute(path_of(&given.value))),
            Key::DryRun | Key::Started | Key::Standby | Key::Probe | Key::Status => is_probe = true,
            _ => {}
        }
    }
    // A probe shares the file with the container that it probes.
    if !is_probe {
        let first_operand = readings().find_map(|reading| reading.operands.as_ref().ok()?.first());
        let lock = if reading.has(Key::NoLock) || reading.has(Key::Check) { None } else { first_operand };
        reporting.termination_log =
            Some(TerminationLog { path, lock: lock.map(|lock| absolute(Path::new(lock))), log });
    }
    let level =
        if level.is_some() { Ok(level) } else { mistakes::variable(environment, "FLOCKINIT_LOG", values::level) };
    if let Ok(Some(level)) = level {
        reporting.level = level;
    }
    (reporting, level.err())
}
