//! Checks that each option has what its row says it needs. One that would silently do nothing is an error.

use std::ffi::OsString;

use super::choices::Choices;
use super::table::Key;
use crate::cli::grammar::Need;
use crate::cli::reader::{Given, Reading};
use crate::plan::{Endpoint, LockKind, StepAction};
use crate::report::{Failure, Result};

pub fn check(reading: &Reading<Key>, choices: &Choices, operands: &[OsString]) -> Result<()> {
    let is_form = |given: &&Given<Key>| {
        matches!(given.row.key, Key::Check | Key::Started | Key::Probe | Key::Status | Key::Install)
    };
    let form = reading.options.iter().find(is_form);
    for given in reading.options.iter().filter(|given| !given.row.needs.is_empty()) {
        let problem = match form {
            Some(form) if goes_with(form.row.key, given.row.key) => continue,
            Some(form) => &format!("cannot be used with {}", form.name()),
            None if !choices.asks_for_something(given.row.key) => continue,
            None if given.row.key == Key::SearchPath && has_helper(choices) => continue,
            None if given.row.key == Key::Holder && choices.lock_kind == LockKind::Shared => {
                "needs an exclusive lock, so it cannot be used with --shared"
            }
            None => match unmet(given.row.needs, choices, operands) {
                Some(problem) => problem,
                None => continue,
            },
        };
        return Err(Failure::usage(format!("{} {problem}", given.name())));
    }
    Ok(())
}

fn goes_with(form: Key, key: Key) -> bool {
    key == form || matches!((form, key), (Key::Check | Key::Probe, Key::SearchPath) | (Key::Probe, Key::Timeout))
}

fn has_helper(choices: &Choices) -> bool {
    choices.steps.iter().any(|step| matches!(step.action, StepAction::Run(_)))
        || choices.dependencies.iter().any(|dependency| matches!(dependency.endpoint, Endpoint::Exec(_)))
}

fn unmet(needs: &[Need], choices: &Choices, operands: &[OsString]) -> Option<&'static str> {
    let has_lock = choices.wants_lock && (choices.runs_command() || !operands.is_empty());
    let lacks = |need, is_absent| needs.contains(&need) && is_absent;
    Some(if lacks(Need::Supervisor, choices.execs) {
        "needs a supervisor, so it cannot be used with -F (--no-fork)"
    } else if lacks(Need::Supervisor, choices.stops_after_steps) {
        "needs a supervisor, so it cannot be used with --no-command"
    } else if lacks(Need::Command, choices.stops_after_steps) {
        "needs a command, so it cannot be used with --no-command"
    } else if lacks(Need::Command, choices.pauses && !choices.execs) {
        // With both, it is `--pause` that reports what it lacks.
        "needs a command, so it cannot be used with --pause"
    } else if lacks(Need::Lock, !has_lock) {
        "needs a LOCK, so it cannot be used with --no-lock or without one"
    } else if lacks(Need::LogFile, choices.log_path.is_none()) {
        "needs --log-file"
    } else {
        return None;
    })
}
