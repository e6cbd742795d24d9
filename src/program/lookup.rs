//! Finds the file that a command names, and says why it will not start or did not start.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use tracing::warn;

use super::capabilities;
use super::inspection::{self, Binary, Fault, is_executable};
use crate::os::environment::{Candidates, Environment, ExecError};
use crate::os::errors::SystemError;
use crate::os::executable::{FileFormat, FormatCache, Shebang};
use crate::os::files::show_command;
use crate::os::text::{Shown, file_name, show, words_of};
use crate::plan::Command;
use crate::report::path::with_detail;
use crate::report::{Failure, Kind, Result, Subject};

/// The name of a command or a helper, and the files that it can mean.
#[derive(Clone)]
pub struct Program {
    pub name: PathBuf,
    pub candidates: Candidates,
    after_lock: Option<PathBuf>,
    formats: FormatCache,
}

/// A failure that we expect without having tried.
pub struct Refusal {
    pub failure: Failure,
    is_certain: bool,
}

impl Program {
    pub fn find(command: &Command, environment: &Environment) -> Self {
        let candidates = Candidates::find(command.name(), environment);
        Self {
            name: command.name().into(),
            candidates,
            after_lock: command.after_lock.clone(),
            formats: FormatCache::default(),
        }
    }

    /// Shares what other looks at the command have read, so that its file is read again only if it has changed.
    pub fn with_cache(self, formats: &FormatCache) -> Self {
        Self { formats: formats.clone(), ..self }
    }

    /// The first candidate that we may execute.
    pub fn file(&self) -> Option<&Path> {
        self.candidates.paths().find(|path| is_executable(path))
    }

    /// Fails only for what is sure to keep it from starting. No open here blocks.
    pub fn check_can_start(&self, environment: &Environment) -> Result<()> {
        match self.inspect(environment) {
            Err(Refusal { failure, is_certain: true }) => Err(failure),
            _ => Ok(()),
        }
    }

    /// Returns the file that would be started, and the binary that would run in the end.
    pub fn inspect(&self, environment: &Environment) -> std::result::Result<(&Path, Binary), Refusal> {
        let refuse = |path: &Path, Fault { errno, text, is_certain }| Refusal {
            failure: self.failure(path, Kind::Exec(errno.into()), text),
            is_certain,
        };
        let (path, binary) = match self.first_sound() {
            Ok(found) => found,
            Err(refusal) => match self.candidates.paths().nth(refusal.index) {
                Some(path) => (path, inspection::inspect(path, &self.formats).map_err(|fault| refuse(path, fault))?),
                None => return Err(Refusal { failure: self.explain(refusal), is_certain: true }),
            },
        };
        inspection::check_script(path, environment, &self.formats).map_err(|fault| refuse(path, fault))?;
        Ok((path, binary))
    }

    fn first_sound(&self) -> std::result::Result<(&Path, Binary), ExecError> {
        self.candidates
            .first_that_runs(|path| inspection::inspect(path, &self.formats).map_err(|fault| fault.errno.into()))
    }

    /// The kernel starts such a file, and a crash is then all that the user would see.
    pub fn warn_if_truncated(&self) {
        if let Some(file) =
            self.file().filter(|file| matches!(self.formats.format_of(file), Ok(FileFormat::TruncatedElf)))
        {
            warn!(command = %show(&self.name), "{} is truncated, as by a failed download, and is likely to crash; copy it again", show(file));
        }
    }

    /// Warns if it will start without capabilities that it would have had without us.
    pub fn warn_of_lost_capabilities(&self) {
        if capabilities::can_be_lost()
            && let Ok((_, binary)) = self.first_sound()
            && let Some(loss) = capabilities::explain_loss(&binary.path)
        {
            warn!(command = %show(&self.name), "{loss}");
        }
    }

    /// Fails for a script whose `#!` line names us, and no interpreter. We would run the script, which would run us.
    /// `own_words` is our command line up to the command.
    pub fn check_is_not_us_again(&self, own_words: &[OsString]) -> Result<()> {
        // A command that cannot be read is no script that the kernel could have started us for.
        let Some(Ok(FileFormat::Script(Shebang(line)))) = self.file().map(|file| self.formats.format_of(file)) else {
            return Ok(());
        };
        // The kernel passes the line's arguments as one word, and `env -S` as several.
        let ours: Vec<_> = own_words.iter().flat_map(|word| words_of(word.as_bytes())).collect();
        let theirs: Vec<_> = words_of(&line).collect();
        let Some((our_name, our_arguments)) = ours.split_first() else { return Ok(()) };
        match theirs.strip_suffix(our_arguments).and_then(<[_]>::last) {
            Some(their_name) if file_name(their_name) == file_name(our_name) => Err(Failure::usage(format!(
                "{} would run itself for ever: its first line, #!{}, makes the script our command; name an interpreter there, as in #!/usr/bin/env -S flockinit LOCK /bin/sh",
                show(&self.name),
                Shown(&line)
            ))),
            _ => Ok(()),
        }
    }

    /// Explains execve's answer for the candidate that is to blame, or that PATH had no file to try.
    pub fn explain(&self, ExecError { index, error }: ExecError) -> Failure {
        let (name, path) = (self.name.as_os_str().as_bytes(), self.candidates.paths().nth(index));
        let detail = match error.errno() {
            _ if path.is_none() && words_of(name).nth(1).is_some() => Some(inspection::advice_on_command_line(name)),
            _ if path.is_none() => Some("no directory in PATH has it"),
            Errno::ETXTBSY => Some("it is open for writing; wait until it has been copied"),
            Errno::E2BIG => Some("an argument or a variable is longer than the kernel allows"),
            Errno::EACCES | Errno::EPERM => Some("check the SELinux, AppArmor or seccomp policy"),
            _ => None,
        };
        let specific = path
            .and_then(|path| inspection::inspect(path, &self.formats).err())
            .filter(|fault| fault.errno == error.errno());
        let cause = specific.map_or_else(|| with_detail(&error, detail.map(str::to_owned)), |fault| fault.text);
        self.failure(path.unwrap_or(&self.name), Kind::Exec(error), cause)
    }

    /// `path` is the candidate that cannot run.
    pub fn failure(&self, path: &Path, kind: Kind, cause: String) -> Failure {
        let failure = Failure::new(kind, cause).during(format!("unable to run {}", show_command(path)));
        let failure =
            if self.after_lock.is_some() && is_second_lock(&self.name) { failure.with_hint(ONE_LOCK) } else { failure };
        suspect_forgotten_lock(failure.about(Subject::Command(self.name.clone())), self.after_lock.as_deref())
    }
}

pub const ONE_LOCK: &str =
    "if that is a second lock, give it a flockinit of its own, as in: flockinit A.lock /flockinit -F B.lock COMMAND";

pub fn is_second_lock(name: &Path) -> bool {
    name.as_os_str().as_bytes().ends_with(b"lock") && !is_executable(name)
}

/// With LOCK left out, the program is taken for the lock, and its first argument for the program.
pub fn suspect_forgotten_lock(failure: Failure, lock: Option<&Path>) -> Failure {
    match lock.filter(|lock| is_executable(lock)) {
        Some(lock) => failure.with_hint(format!(
            "{} was taken as LOCK, but it is a program: put a lock path before it, or --no-lock",
            show(lock)
        )),
        None => failure,
    }
}
