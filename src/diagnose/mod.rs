//! Explains a failed open or exec from the files themselves. Nobody can open a shell in these
//! images, so the message is all that the user has.

mod format;
mod libraries;
pub mod path;
mod program;

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use format::Format;
use program::Fault;

use crate::files::path_of_word;
use crate::launch::{self, Inherited};
use crate::plan::Command;
use crate::report::{self, About, Failure, Kind, Result};
use crate::text::{cause, show};

/// The executable file that the command names.
pub fn locate(command: &Command) -> Result<PathBuf> {
    let mut first_failure = None;
    for candidate in launch::candidates(command.words[0]) {
        let path = path_of_word(&candidate);
        match program::check_access(path) {
            Ok(()) => return Ok(path.to_owned()),
            Err(fault) => first_failure.get_or_insert_with(|| failure(command, path, &fault)),
        };
    }
    Err(first_failure.unwrap_or_else(|| exec_failure(command, None, Errno::ENOENT)))
}

pub fn is_executable(path: &Path) -> bool {
    program::check_access(path).is_ok()
}

pub fn is_elf(path: &Path) -> bool {
    matches!(program::format_of(path), Some(Format::Elf { .. } | Format::BrokenElf))
}

/// Before a wait: fails if the command is sure not to start, and warns if it is unlikely to.
pub fn foresee(command: &Command) -> Result<()> {
    let path = locate(command)?;
    match program::inspect(&path) {
        Ok(_) => {}
        Err(fault) if fault.is_certain => return Err(failure(command, &path, &fault)),
        Err(fault) => report::warn_of(&failure(command, &path, &fault), "the start will probably fail"),
    }
    Ok(())
}

/// `--check`
pub fn check(command: &Command, inherited: Inherited) -> Result<()> {
    crate::wait::exit_on_signals()?;
    let path = locate(command)?;
    let binary = program::inspect(&path).map_err(|fault| failure(command, &path, &fault))?;
    if let Some(loader) = &binary.loader
        && let Some(text) = libraries::complaint(&binary.path, loader, inherited.watch_children()?)
    {
        return Err(failure(command, &path, &Fault { errno: Errno::ENOENT, text, is_certain: true }));
    }
    report::debug(About::Command(command.name()), format_args!("{} can be run", show(&path)));
    Ok(())
}

/// Explains execve's answer for `path`, or that PATH had no file to try.
pub fn exec_failure(command: &Command, path: Option<&Path>, errno: Errno) -> Failure {
    let found = path.and_then(|path| program::inspect(path).err()).filter(|fault| fault.errno == errno);
    let fault = found.unwrap_or_else(|| {
        let detail = match errno {
            _ if path.is_none() => Some("no directory in PATH has it"),
            Errno::ETXTBSY => Some("it is open for writing; wait until it has been copied"),
            Errno::EACCES | Errno::EPERM => Some("check the SELinux, AppArmor or seccomp policy"),
            _ => None,
        };
        Fault { errno, text: path::with_detail(errno, detail.map(str::to_owned)), is_certain: true }
    });
    failure(command, path.unwrap_or(command.name()), &fault)
}

fn failure(command: &Command, path: &Path, fault: &Fault) -> Failure {
    let (name, cause) = (command.name(), cause(fault.errno));
    let detail = fault.text.strip_prefix(cause).map_or_else(|| format!(": {}", fault.text), str::to_owned);
    let failure = Failure::new(
        Kind::Exec(fault.errno),
        About::Command(name),
        format_args!("unable to run {}", show(path)),
        &fault.text,
    )
    .in_flock_words(format_args!("failed to execute {}: {cause}{detail}", show(name)));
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
