//! What the stand-ins have in common: they search PATH, take no lock, and need no `--`.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;

use crate::cli::grammar::Table;
use crate::cli::native;
use crate::cli::reader::{Invocation, Reading, Rejection, is_option};
use crate::os::environment::{Candidates, Environment};
use crate::os::executable;
use crate::os::files::{self, bytes_of};
use crate::os::text::{file_name, show};
use crate::plan::{Command, DrainPolicy, Grouping, Job, Plan, Request, Supervision};
use crate::report::{Failure, Kind, Result, Subject, Verdict};

/// The originals exit at once, and the kernel kills what is left. Nobody notices a tenth of a second
/// more, and it lets the rest act on TERM.
const BRIEF_DRAIN: DrainPolicy =
    DrainPolicy { timeout: Duration::from_millis(100), announces_kill: false, ..DrainPolicy::USUAL };

pub struct StandIn<Key: 'static> {
    pub table: &'static Table<Key>,
    /// Whether it takes its own options from among the command's, as glibc's getopt does and musl's does not.
    pub permutes: bool,
    pub interpret: fn(&Reading<Key>, &Environment) -> Invocation,
}

impl<Key: PartialEq> StandIn<Key> {
    pub fn parse(self, words: &[OsString], environment: &Environment) -> Invocation {
        let reading = Reading::of(self.table, words);
        let follows_double_dash = reading.word_before_operands(words).is_some_and(|word| word == "--");
        if let Some(invocation) = self.parse_as_native(words, &reading, follows_double_dash, environment) {
            return invocation;
        }
        let may_permute = self.permutes && !follows_double_dash && environment.get("POSIXLY_CORRECT").is_none();
        let has_later_option = reading.operands.iter().flatten().any(|word| is_option(word) || word == "--");
        if may_permute
            && has_later_option
            && !is_on_musl()
            && let Some(invocation) = self.parse_permuted(words, environment)
        {
            return invocation;
        }
        (self.interpret)(&reading, environment)
    }

    /// `None` where the original would not run the command. Nothing can depend on that, so the command
    /// gets its words as they are.
    fn parse_permuted(&self, words: &[OsString], environment: &Environment) -> Option<Invocation> {
        let mut invocation = (self.interpret)(&Reading::permuted(self.table, words), environment);
        let program = invocation.plan()?.job.command()?.name().to_owned();
        let warning = format!(
            "some of the words after {0} are taken as ours; to pass them all on, put -- before {0}",
            show(&program)
        );
        invocation.warnings.push((Subject::Command(program), warning));
        Some(invocation)
    }

    /// Reads the line as our own, if it is that. Any name but `flock` takes our own command line too.
    fn parse_as_native(
        &self,
        words: &[OsString],
        reading: &Reading<Key>,
        follows_double_dash: bool,
        environment: &Environment,
    ) -> Option<Invocation> {
        let first = match &reading.operands {
            Ok(operands) => Path::new(operands.first()?),
            Err(rejection) => {
                let is_ours = rejection.is_unknown() && native::accepts_word_at(words, &rejection.rest);
                return is_ours.then(|| native::parse(words, environment));
            }
        };
        // After `--`, a missing file is far more likely to be a missing entrypoint, which must not be skipped.
        if is_program(first, environment)
            || is_missing_program(first, environment)
            || (follows_double_dash && !looks_like_lock(first))
        {
            return None;
        }
        let mut invocation = native::parse(words, environment);
        invocation.plan()?;
        let warning = format!(
            "'{}' is not a program, so this is read as flockinit's own command line, which takes a lock, and not as {}'s",
            show(first),
            self.table.name
        );
        invocation.warnings.insert(0, (Subject::Nothing, warning));
        Some(invocation)
    }
}

/// How the stand-ins supervise, before their options are applied.
pub fn plain_supervision(grouping: Grouping) -> Box<Supervision> {
    Box::new(Supervision { grouping, drain: BRIEF_DRAIN, ..Supervision::default() })
}

pub fn command_in(operands: &std::result::Result<Vec<OsString>, Rejection>) -> Result<Command> {
    let operands = operands.as_ref().map_err(|rejection| rejection.to_failure().with_hint("see -h"))?;
    if operands.is_empty() {
        return Err(Failure::new(Kind::Status(1), "missing COMMAND; see -h"));
    }
    Ok(Command { shell_fallback: true, ..Command::new(operands.clone()) })
}

pub fn run(job: Job) -> Request {
    Plan::only(job).into_request()
}

pub fn supervise(
    operands: &std::result::Result<Vec<OsString>, Rejection>,
    supervision: Box<Supervision>,
) -> Result<Request> {
    Ok(run(Job::Supervise(command_in(operands)?, supervision)))
}

/// Our message, with the original's status.
pub fn verdict_with(status: u8, failure: &Failure) -> Verdict {
    Verdict { status, ..Verdict::usual(failure) }
}

/// A script that has lost its execute bit is still a program.
fn is_program(name: &Path, environment: &Environment) -> bool {
    Candidates::find(name, environment)
        .paths()
        .any(|path| executable::looks_executable(path) || executable::is_program(path))
}

/// Taking it for a lock would create it, skip it, and run its first argument.
fn is_missing_program(path: &Path, environment: &Environment) -> bool {
    const SCRIPT_SUFFIXES: [&str; 9] = ["sh", "bash", "ash", "zsh", "py", "pl", "rb", "js", "php"];
    let (name, directory) = (file_name(bytes_of(path)).to_ascii_lowercase(), path.parent().unwrap_or(path));
    let is_script = name
        .rsplit_once_str(".")
        .is_some_and(|(_, suffix)| SCRIPT_SUFFIXES.iter().any(|known| known.as_bytes() == suffix));
    let is_among_programs = ["bin", "sbin", "libexec"].iter().any(|known| directory.ends_with(known))
        || (directory.is_absolute() && environment.search_path().any(|known| known == directory));
    !path.exists() && !name.ends_with(b".lock") && (is_script || name.contains_str("entrypoint") || is_among_programs)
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

fn looks_like_lock(name: &Path) -> bool {
    let is_plain_and_empty = |file: &Metadata| file.is_file() && file.len() == 0 && file.mode() & 0o111 == 0;
    fs::metadata(name).is_ok_and(|file| file.is_dir() || is_plain_and_empty(&file))
        || bytes_of(name).ends_with(b".lock")
}
