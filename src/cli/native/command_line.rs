//! Turns our own command line into a request.

use std::mem::take;
use std::path::Path;
use std::time::Duration;

use super::choices::{Choices, Form};
use super::table::{Key, SECTIONS, TABLE};
use super::{doubts, mistakes, needs, reporting};
use crate::cli::invocation::Invocation;
use crate::cli::reader::Reading;
use crate::cli::{help, values};
use crate::os::environment::Environment;
use crate::os::files::path_of_word;
use crate::os::text::Shown;
use crate::plan::{
    Command, Creation, Job, Lock, LockTarget, Log, Patience, Plan, Request, Supervision, WaitSignals, Waiting, Words,
};
use crate::report::{Failure, Result};

pub fn parse(words: Words, environment: &Environment) -> Invocation {
    let reading = Reading::of(&TABLE, words);
    let (reporting, variable_error) = reporting::choose(&reading, environment);
    let mut invocation = Invocation::new(reporting, interpret(&reading, environment));
    if let Some(plan) = invocation.plan() {
        invocation.warnings = doubts::about(&reading, plan);
        if let Some(failure) = variable_error {
            invocation.request = Err(failure);
        }
    }
    invocation
}

/// Whether we would read our options up to and including the first word of `rest`, which ends `words`.
pub fn accepts_word_at(words: Words, rest: Words) -> bool {
    match Reading::of(&TABLE, words).operands {
        Ok(operands) => operands.words.len() < rest.len(),
        Err(rejection) => rejection.rest.len() < rest.len() || !rejection.is_unknown(),
    }
}

fn interpret(reading: &Reading<Key>, environment: &Environment) -> Result<Request> {
    if let Some(text) = reading.options.iter().find_map(|given| text_for(given.key)) {
        return Ok(Request::Print(text));
    }
    let mut choices = Choices::of(reading)?;
    let operands = reading.operands.map_err(mistakes::rejected_option)?.words;
    mistakes::check_detached_boolean(reading.options.last(), operands.first())?;
    needs::check(reading, &choices, operands)?;

    let request = match choices.form.take() {
        None => return plan(&mut choices, operands, environment).map(Request::Run),
        Some(Form::Check) => {
            return command(&mut choices, operands, None).map(|command| Request::Check(Box::leak(Box::new(command))));
        }
        Some(Form::Started) => Request::Started,
        Some(Form::Probe(dependency)) => {
            const USUAL_LIMIT: Duration = Duration::from_secs(1);
            Request::Probe(dependency, choices.timeout.filter(|limit| !limit.is_zero()).unwrap_or(USUAL_LIMIT))
        }
        Some(Form::Status(lock)) => Request::Status(lock, choices.format),
        Some(Form::Install(destination)) => Request::Install(destination),
    };
    expect_none(operands).map(|()| request)
}

fn text_for(key: Key) -> Option<String> {
    match key {
        Key::ShortHelp => Some(help::summary(&TABLE)),
        Key::Help => {
            let mut text = help::summary(&TABLE);
            for (heading, lines) in &SECTIONS {
                help::add_section(&mut text, heading, lines);
            }
            Some(text)
        }
        Key::Version => Some(help::version()),
        Key::Licenses => Some(help::LICENCES.to_owned()),
        _ => None,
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

fn plan(choices: &mut Choices, operands: Words, environment: &Environment) -> Result<&'static Plan> {
    let (lock_path, rest) = split_lock(choices, operands)?;
    let timeout = match choices.timeout {
        _ if choices.never_waits => Some(Duration::ZERO),
        None => mistakes::variable(environment, "FLOCKINIT_TIMEOUT", values::duration)?,
        given => given,
    };
    let signals = wait_signals(&choices.supervision);
    let job = job(choices, rest, lock_path)?;
    let plan = Plan {
        waiting: Waiting {
            patience: Patience::from(timeout),
            conflict_status: choices.conflict_status,
            signals,
            shows_in_process_name: true,
            checks_command_first: true,
        },
        dependencies: take(&mut choices.dependencies),
        lock: lock_path.map(|path| Lock {
            target: LockTarget::Path(path, Creation::Exact(choices.lock_mode)),
            kind: choices.lock_kind,
            range: None,
            reopen_for_writing: true,
            command_inherits: choices.command_inherits_lock,
            expects_shared_volume: true,
            holder: choices.holder,
        }),
        free_ports: take(&mut choices.free_ports),
        steps: take(&mut choices.steps),
        narration: None,
        job,
    };
    Ok(plan.leak())
}

fn split_lock(choices: &Choices, operands: Words) -> Result<(Option<&'static Path>, Words)> {
    match operands.split_first() {
        _ if !choices.wants_lock => Ok((None, operands)),
        Some((lock, _)) if lock.is_empty() => {
            Err(Failure::usage(format_args!("LOCK is empty; give a path, or --no-lock")))
        }
        Some((lock, rest)) => Ok((Some(path_of_word(lock)), rest)),
        None if choices.runs_command() => Err(Failure::usage(format_args!("missing LOCK and COMMAND; see --help"))),
        None => Ok((None, operands)),
    }
}

/// A container that has been told to stop must not go on to start its command.
fn wait_signals(supervision: &Supervision) -> WaitSignals {
    let stop_signals = supervision.stop_signals();
    let becomes_stop_signal = |signal| supervision.rewrite(signal).is_some_and(|sent| stop_signals.contains(sent));
    let rewritten = supervision.rewrites.iter().map(|&(from, _)| from).filter(|&from| becomes_stop_signal(from));
    WaitSignals::EndedBy(rewritten.fold(WaitSignals::USUAL_ENDINGS.and(stop_signals), |set, signal| set.with(signal)))
}

fn job(choices: &mut Choices, words: Words, lock: Option<&'static Path>) -> Result<Job> {
    if !choices.runs_command() {
        expect_none(words)?;
        let policy = &choices.supervision;
        return Ok(if choices.pauses { Job::Pause(policy.parentage, policy.stop_signals()) } else { Job::Nothing });
    }
    let command = command(choices, words, lock)?;
    if choices.execs {
        return Ok(Job::Exec(command, choices.log_path));
    }
    choices.supervision.log = choices.log_path.map(|path| Log { path, pump: choices.pump() });
    choices.supervision.announces_foreign_signal = true;
    Ok(Job::Supervise(command, take(&mut choices.supervision)))
}

fn command(choices: &mut Choices, words: Words, after_lock: Option<&'static Path>) -> Result<Command> {
    let (words, is_marked) = match words.split_first() {
        Some((first, rest)) if *first == c"--" && after_lock.is_some() => (rest, true),
        _ => (words, false),
    };
    let name = *words.first().ok_or_else(|| mistakes::missing_command(after_lock))?;
    let stderr_joins_stdout = choices.log_path.is_some() && choices.logs_stderr;
    match (name.to_bytes().first(), after_lock) {
        (Some(b'-'), Some(lock)) if !is_marked => Err(mistakes::option_after_lock(name, lock)),
        (first, _) if first != Some(&b'/') && !choices.searches_path => Err(mistakes::not_absolute(name, after_lock)),
        _ => Ok(Command { words, after_lock, stderr_joins_stdout, ..take(&mut choices.command) }),
    }
}
