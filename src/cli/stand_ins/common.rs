//! What the stand-ins have in common: they search PATH, take no lock, and need no `--`.

use std::time::Duration;

use super::native_line;
use crate::cli::invocation::Invocation;
use crate::cli::reader::{Operands, Rejection, Uses};
use crate::cli::words::{Scanner, is_option};
use crate::os::environment::Environment;
use crate::os::text::show;
use crate::plan::{Command, Drain, Grouping, Job, Plan, Request, Supervision, Words};
use crate::report::{About, Failure, Kind, Result, Verdict};

/// The originals exit at once, and the kernel kills what is left. Nobody notices a tenth of a second
/// more, and it lets the rest act on TERM.
const BRIEF_DRAIN: Drain = Drain { timeout: Duration::from_millis(100), announces_kill: false, ..Drain::USUAL };

pub struct StandIn {
    pub scanner: Scanner,
    /// Whether it takes its own options from among the command's, as glibc's getopt does.
    pub permutes: bool,
    pub interpret: fn(&Uses, &Environment) -> Invocation,
}

impl StandIn {
    pub fn parse(self, words: Words, environment: &Environment) -> Invocation {
        let uses = Uses::of(&self.scanner, words);
        if let Some(invocation) = native_line::recognise(words, uses.operands, self.scanner.grammar.name, environment) {
            return invocation;
        }
        let may_permute = self.permutes && environment.get("POSIXLY_CORRECT").is_none();
        let has_later_option = |words: Words| words.iter().any(|word| is_option(word) || *word == c"--");
        if may_permute
            && uses.operands.is_ok_and(|operands| !operands.follow_double_dash && has_later_option(operands.words))
            && let Some(invocation) = self.parse_permuted(words, environment)
        {
            return invocation;
        }
        (self.interpret)(&uses, environment)
    }

    /// `None` where the original would not run the command. Nothing can depend on that, so the command
    /// gets its words as they are.
    fn parse_permuted(&self, words: Words, environment: &Environment) -> Option<Invocation> {
        let mut invocation = (self.interpret)(&Uses::of(&self.scanner, self.scanner.permute(words)), environment);
        let program = invocation.plan()?.job.command()?.name();
        let warning = format!(
            "some of the words after {0} are taken as ours; to pass them all on, put -- before {0}",
            show(program)
        );
        invocation.warnings.push((About::Command(program), warning));
        Some(invocation)
    }
}

/// How the stand-ins supervise, before their options are applied.
pub fn plain_supervision(grouping: Grouping) -> Box<Supervision> {
    Box::new(Supervision { grouping, drain: BRIEF_DRAIN, ..Supervision::default() })
}

pub fn command_in(operands: &std::result::Result<Operands, Rejection>) -> Result<Command> {
    let operands = operands.map_err(|rejection| rejection.to_failure().with_hint(format_args!("see -h")))?;
    if operands.words.is_empty() {
        return Err(Failure::new(Kind::Status(1), About::Nothing, format_args!(""), "missing COMMAND; see -h"));
    }
    Ok(Command { shell_fallback: true, ..Command::new(operands.words) })
}

pub fn run(job: Job) -> Request {
    Request::Run(Plan::only(job).leak())
}

pub fn supervise(
    operands: &std::result::Result<Operands, Rejection>,
    supervision: Box<Supervision>,
) -> Result<Request> {
    Ok(run(Job::Supervise(command_in(operands)?, supervision)))
}

/// Our message, with the original's status.
pub fn verdict_with(status: u8, failure: &Failure) -> Verdict {
    Verdict { status, ..Verdict::usual(failure) }
}
