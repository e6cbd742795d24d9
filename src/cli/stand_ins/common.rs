//! What the stand-ins have in common: they search PATH, take no lock, and need no `--`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;

use crate::cli::grammar::Table;
use crate::cli::reader::{Invocation, Reading, Rejection, is_option};
use crate::os::environment::Environment;
use crate::os::executable;
use crate::os::files::{self, bytes_of};
use crate::os::text::file_name;
use crate::plan::{Command, DrainPolicy, Grouping, Supervision};
use crate::report::{Failure, Kind, Result, Subject, Verdict};

/// The originals exit at once, and the kernel kills what is left. Nobody notices a tenth of a second
/// more, and it lets the rest act on TERM.
const BRIEF_DRAIN: DrainPolicy =
    DrainPolicy { timeout: Duration::from_millis(100), announces_kill: false, ..DrainPolicy::USUAL };

/// For an original that takes its own options from among the command's, as glibc's getopt does and musl's does not.
pub fn parse_permuting<Key: PartialEq>(
    table: &Table<Key>,
    interpret: fn(&Reading<Key>, &Environment) -> Invocation,
    words: &[OsString],
    environment: &Environment,
) -> Invocation {
    let reading = Reading::of(table, words);
    let follows_double_dash = reading.word_before_operands(words).is_some_and(|word| word == "--");
    let has_later_option = reading.operands.iter().flatten().any(|word| is_option(word) || word == "--");
    if has_later_option && !follows_double_dash && environment.get("POSIXLY_CORRECT").is_none() && !is_on_musl() {
        let mut invocation = interpret(&Reading::permuted(table, words), environment);
        // Where the original would not run the command, nothing can depend on that. The command then gets its words.
        if let Some(program) = invocation.plan().and_then(|plan| Some(plan.job.command()?.name().to_owned())) {
            let warning = format!(
                "some of the words after {0} are taken as ours; to pass them all on, put -- before {0}",
                files::show_command(&program)
            );
            invocation.warnings.push((Subject::Command(program), warning));
            return invocation;
        }
    }
    interpret(&reading, environment)
}

/// How the stand-ins supervise, before their options are applied.
pub fn plain_supervision(grouping: Grouping) -> Box<Supervision> {
    Box::new(Supervision { grouping, drain: BRIEF_DRAIN, ..Supervision::default() })
}

pub fn command_in(operands: &std::result::Result<Vec<OsString>, Rejection>) -> Result<Command> {
    let operands = operands.as_ref().map_err(|rejection| {
        rejection.to_failure().with_hint("see -h, or run this file as flockinit for flockinit's own options")
    })?;
    if operands.is_empty() {
        return Err(Failure::new(Kind::Status(1), "missing COMMAND; see -h"));
    }
    Ok(Command { shell_fallback: true, ..Command::new(operands.clone()) })
}

/// Our message, with the original's status.
pub fn verdict_with(status: u8, failure: &Failure) -> Verdict {
    Verdict { status, ..Verdict::usual(failure) }
}

/// Whether the program that we replace was built against musl, as far as this root's loaders tell.
fn is_on_musl() -> bool {
    let loaders = executable::installed_loaders();
    // Alpine's compatibility packages give glibc's names to musl's loader, or to a stub that runs it.
    let is_musl = |path: &PathBuf| {
        let names_musl = |name: &Path| file_name(bytes_of(name)).contains_str("musl");
        names_musl(&files::walk(path, |name| !names_musl(name)))
    };
    loaders.iter().any(is_musl) && (loaders.iter().all(is_musl) || Path::new("/lib/libgcompat.so.0").exists())
}
