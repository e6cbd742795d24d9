//! What the stand-ins have in common: they search PATH, take no lock, and need no `--`.

use std::time::Duration;

use super::native_line;
use crate::cli::grammar::Table;
use crate::cli::invocation::Invocation;
use crate::cli::reader::{Given, Reading};
use crate::cli::values::Parsed;
use crate::cli::words::{Scanner, is_option};
use crate::os::environment::Environment;
use crate::os::text::{Shown, show};
use crate::plan::{Command, Drain, Job, Plan, Request, Supervision, Words};
use crate::report::{About, Failure, Kind, Reporting, Result, Verdict};

/// The originals exit at once, and the kernel kills what is left. Nobody notices a tenth of a second
/// more, and it lets the rest act on TERM.
pub const BRIEF_DRAIN: Drain = Drain { timeout: Duration::from_millis(100), announces_kill: false, ..Drain::USUAL };

pub struct StandIn<Key: 'static> {
    pub table: Table<Key>,
    /// Whether it takes its own options from among the command's, as glibc's getopt does.
    pub permutes: bool,
    pub interpret: fn(&Reading<Key>, &Environment) -> (Reporting, Result<Request>),
}

impl<Key: Copy + PartialEq> StandIn<Key> {
    pub fn parse(&self, words: Words, environment: &Environment) -> Invocation {
        let reading = Reading::of(&self.table, words);
        if let Some(invocation) = native_line::recognise(words, reading.operands, self.table.grammar.name, environment)
        {
            return invocation;
        }
        let may_permute = self.permutes && environment.get("POSIXLY_CORRECT").is_none();
        let has_later_option = |words: Words| words.iter().any(|word| is_option(word) || *word == c"--");
        match reading.operands {
            Ok(operands) if may_permute && !operands.follow_double_dash && has_later_option(operands.words) => {
                self.parse_permuted(words, environment).unwrap_or_else(|| self.invoke(&reading, environment))
            }
            _ => self.invoke(&reading, environment),
        }
    }

    fn invoke(&self, reading: &Reading<Key>, environment: &Environment) -> Invocation {
        let (reporting, request) = (self.interpret)(reading, environment);
        Invocation::new(reporting, request)
    }

    /// `None` where the original would not run the command. Nothing can depend on that, so the command
    /// gets its words as they are.
    fn parse_permuted(&self, words: Words, environment: &Environment) -> Option<Invocation> {
        let permuted = Scanner { grammar: &self.table.grammar, options: &self.table.options() }.permute(words);
        let mut invocation = self.invoke(&Reading::of(&self.table, permuted), environment);
        let program = invocation.plan()?.job.command()?.name();
        let warning = format!(
            "some of the words after {0} are taken as ours; to pass them all on, put -- before {0}",
            show(program)
        );
        invocation.warnings.push((About::Command(program), warning));
        Some(invocation)
    }
}

/// Reads an option's value, and names the option if that fails.
pub fn value_of<Key, T>(given: &Given<Key>, parse: fn(&[u8]) -> Parsed<T>) -> Result<T> {
    let (value, name) = (Shown(given.value), given.option.name());
    parse(given.value)
        .map_err(|expected| Failure::usage(format_args!("invalid value '{value}' for {name}: {expected}")))
}

pub fn command_in<Key>(reading: &Reading<Key>) -> Result<Command> {
    let operands = reading.operands.map_err(|rejection| rejection.to_failure().with_hint(format_args!("see -h")))?;
    if operands.words.is_empty() {
        return Err(Failure::new(Kind::Status(1), About::Nothing, format_args!(""), "missing COMMAND; see -h"));
    }
    Ok(Command { shell_fallback: true, ..Command::new(operands.words) })
}

pub fn run(job: Job) -> Request {
    Request::Run(Box::new(Plan::only(job)))
}

pub fn supervise<Key>(reading: &Reading<Key>, supervision: Supervision) -> Result<Request> {
    Ok(run(Job::Supervise(command_in(reading)?, Box::new(supervision))))
}

/// Our message, with the original's status.
pub fn verdict_with(status: u8, failure: &Failure) -> Verdict {
    Verdict { status, ..Verdict::usual(failure) }
}
