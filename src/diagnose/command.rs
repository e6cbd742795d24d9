//! Finds the file that a command names, and says why it will not start or did not start.

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::format::Format;
pub use super::program::Binary;
use super::program::{self, Fault, HAS_CRLF};
use super::{capabilities, interpreter, path};
use crate::os::environment::{Environment, leak_word};
use crate::os::files::path_of_word;
use crate::os::search::{Candidates, Refusal};
use crate::os::text::{Shown, show};
use crate::plan::Command;
use crate::report::{self, About, Failure, Kind, Result};

/// A failure that we expect, without having tried.
pub enum Prediction {
    Certain(Failure),
    /// binfmt_misc, or a rule that we cannot see, may let the program run after all.
    Likely(Failure),
}

impl Prediction {
    pub fn into_failure(self) -> Failure {
        let (Self::Certain(failure) | Self::Likely(failure)) = self;
        failure
    }
}

pub fn is_executable(path: &Path) -> bool {
    program::check_access(path).is_ok()
}

pub fn is_elf(path: &Path) -> bool {
    matches!(program::format_of(path), Some(Format::Elf { .. } | Format::BrokenElf))
}

/// The loader that a dynamically linked program needs.
pub fn loader_of(path: &Path) -> Option<Vec<u8>> {
    program::inspect(path).ok()?.loader
}

/// The quick check, which opens nothing: the command names a file that we may execute.
pub fn check_exists(command: &Command, environment: &Environment) -> Result<()> {
    let candidates = Candidates::find(command.words[0], environment);
    let found = candidates.first_that_runs(&mut |path| program::check_access(path_of_word(path)).map_err(errno_of));
    found.map(drop).map_err(|refusal| explain(command, &candidates, refusal))
}

/// The thorough check. Returns the file that would be started, and the binary that would run in the end.
pub fn predict_start(
    command: &Command,
    environment: &Environment,
) -> std::result::Result<(PathBuf, Binary), Prediction> {
    let candidates = Candidates::find(command.words[0], environment);
    let predict = |path: &Path, fault: Fault| match fault.is_certain {
        true => Prediction::Certain(failure(command, path, &fault)),
        false => Prediction::Likely(failure(command, path, &fault)),
    };
    let (path, binary) = match first_sound(&candidates) {
        Ok(found) => found,
        Err(refusal) => match candidates.paths().nth(refusal.index) {
            Some(path) => (path, program::inspect(path).map_err(|fault| predict(path, fault))?),
            None => return Err(Prediction::Certain(explain(command, &candidates, refusal))),
        },
    };
    check_script(path, environment).map_err(|fault| predict(path, fault))?;
    Ok((path.to_owned(), binary))
}

fn first_sound(candidates: &Candidates) -> std::result::Result<(&Path, Binary), Refusal> {
    let mut binary = Binary::default();
    let path = candidates.first_that_runs(&mut |path| {
        binary = program::inspect(path_of_word(path)).map_err(errno_of)?;
        Ok(())
    })?;
    Ok((path, binary))
}

fn errno_of(fault: Fault) -> Errno {
    fault.errno
}

/// These faults show only once the interpreter runs, so they play no part in the search of PATH.
fn check_script(path: &Path, environment: &Environment) -> std::result::Result<(), Fault> {
    let Some(Format::Script { interpreter, argument }) = program::format_of(path) else { return Ok(()) };
    let is_missing = |name: &&[u8]| !Candidates::find(leak_word(name), environment).paths().any(is_executable);
    let text = match interpreter::program_behind_env(&interpreter, &argument).filter(is_missing) {
        Some([.., b'\r']) => HAS_CRLF.to_owned(),
        Some(name) => format!("its #! line asks env for '{}', and no directory in PATH has that", Shown(name)),
        None if interpreter::chokes_on_carriage_return(&interpreter, &argument) => HAS_CRLF.to_owned(),
        None => return Ok(()),
    };
    Err(Fault::likely(Errno::ENOENT, text))
}

/// Warns if the command will start without capabilities that it would have had without us.
pub fn warn_of_lost_capabilities(command: &Command, candidates: &Candidates) {
    if capabilities::can_be_lost()
        && let Ok((_, binary)) = first_sound(candidates)
        && let Some(loss) = capabilities::explain_loss(&binary.path)
    {
        report::warn(About::Command(command.name()), format_args!("{loss}"));
    }
}

/// Explains execve's answer for the candidate that is to blame, or that PATH had no file to try.
pub fn explain(command: &Command, candidates: &Candidates, Refusal { index, errno }: Refusal) -> Failure {
    let path = candidates.paths().nth(index);
    let detail = match errno {
        _ if path.is_none() => Some("no directory in PATH has it"),
        Errno::ETXTBSY => Some("it is open for writing; wait until it has been copied"),
        Errno::E2BIG => Some("an argument or a variable is longer than the kernel allows"),
        Errno::EACCES | Errno::EPERM => Some("check the SELinux, AppArmor or seccomp policy"),
        _ => None,
    };
    let general = Fault::certain(errno, path::with_detail(errno, detail.map(str::to_owned)));
    let specific = path.and_then(|path| program::inspect(path).err()).filter(|fault| fault.errno == errno);
    failure(command, path.unwrap_or(command.name()), &specific.unwrap_or(general))
}

/// Explains that a dynamic program's loader cannot load it.
pub fn loader_failure(command: &Command, path: &Path, complaint: String) -> Failure {
    failure(command, path, &Fault::certain(Errno::ENOENT, complaint))
}

fn failure(command: &Command, path: &Path, fault: &Fault) -> Failure {
    let attempt = format_args!("unable to run {}", show(path));
    let failure = Failure::new(Kind::Exec(fault.errno), About::Command(command.name()), attempt, &fault.text);
    suspect_forgotten_lock(failure, command.after_lock)
}

/// With LOCK left out, the program is taken for the lock, and its first argument for the program.
pub fn suspect_forgotten_lock(failure: Failure, lock: Option<&Path>) -> Failure {
    match lock.filter(|lock| is_executable(lock)) {
        Some(lock) => failure.with_hint(format_args!(
            "{} was taken as LOCK, but it is a program: put a lock path before it, or --no-lock",
            show(lock)
        )),
        None => failure,
    }
}
