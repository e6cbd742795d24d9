//! Why we gave up, and the exit status that says so.

use std::fmt::{self, Display, Formatter};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use tracing::{error, info, warn};

use crate::os::errors::SystemError;
use crate::os::files::show_command;
use crate::os::text::{Seconds, show};
use crate::sys::process::Ending;
use crate::sys::signal::Signal;

pub type Result<T> = std::result::Result<T, Failure>;

/// The path that a message is about. JSON gives it a field of its own.
#[derive(Clone)]
pub enum Subject {
    Nothing,
    Lock(PathBuf),
    Command(PathBuf),
    File(PathBuf),
    /// A path that may be a secret, which was written in a path's place. It is never shown.
    Hidden(PathBuf),
}

impl Subject {
    pub fn warn(&self, message: impl Display) {
        warn!(lock = self.lock(), command = self.command(), path = self.path(), "{message}");
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Nothing => None,
            Self::Lock(path) | Self::Command(path) | Self::File(path) | Self::Hidden(path) => Some(path),
        }
    }

    /// As much of its path as a message may have.
    pub fn shown(&self) -> Option<String> {
        let hidden = matches!(self, Self::Hidden(_)).then(|| "of --env-from-file".to_owned());
        self.lock().or_else(|| self.command()).or_else(|| self.path()).or(hidden)
    }

    /// This and the next two are the values of a tracing event's fields.
    pub fn lock(&self) -> Option<String> {
        if let Self::Lock(path) = self { Some(show(path).to_string()) } else { None }
    }

    pub fn command(&self) -> Option<String> {
        if let Self::Command(path) = self { Some(show_command(path)) } else { None }
    }

    pub fn path(&self) -> Option<String> {
        if let Self::File(path) = self { Some(show(path).to_string()) } else { None }
    }
}

pub enum Kind {
    Usage,
    /// What we need is not there, and we may not wait for it. This carries the status.
    Conflict(u8),
    /// What we waited for did not come in time. This carries the status, and how long we waited.
    Timeout(u8, Duration),
    /// This signal ended the start. That was asked for, so it gets no message.
    Stopped(Signal),
    /// This and the next three carry a system call's answer, or the one that it would give.
    Lock(io::Error),
    Open(io::Error),
    Write(io::Error),
    Exec(io::Error),
    /// The lock's path no longer names the file that we locked.
    LockReplaced,
    /// An input is absent, or is one that we do not take.
    NoInput,
    /// A write might succeed, but would not do what was asked.
    RefusedWrite,
    /// A copy of several files has no directory to go to.
    NoDirectory,
    /// A program lacks its loader, a library or its interpreter.
    MissingPart,
    /// A program is damaged, or is for another architecture.
    NotRunnable,
    /// A file's content is not what it should be.
    BadData,
    System,
    /// Any other failure, with its status.
    Status(u8),
}

impl Kind {
    pub fn errno(&self) -> Option<Errno> {
        if let Self::Open(error) | Self::Write(error) | Self::Exec(error) = self { Some(error.errno()) } else { None }
    }

    /// Whether a file that comes later, or that becomes readable, could put this right.
    pub fn lacks_file(&self) -> bool {
        matches!(self, Self::MissingPart | Self::NoDirectory)
            || matches!(self.errno(), Some(Errno::ENOENT | Errno::EACCES))
    }

    pub fn status(&self) -> u8 {
        use Errno::*;
        match self {
            Self::Conflict(status) | Self::Timeout(status, _) | Self::Status(status) => *status,
            Self::Stopped(signal) => Ending::Killed(*signal).status(),
            Self::Usage => 64,
            Self::BadData | Self::LockReplaced => 65,
            Self::NoInput => 66,
            Self::System => 71,
            Self::RefusedWrite | Self::NoDirectory => 73,
            Self::NotRunnable => 126,
            Self::MissingPart => 127,
            Self::Lock(error) if matches!(error.errno(), ENOLCK | ENOMEM) => 71,
            Self::Lock(_) => 65,
            Self::Open(error) | Self::Write(error) | Self::Exec(error)
                if matches!(error.errno(), ENOMEM | EMFILE | ENFILE) =>
            {
                71
            }
            Self::Open(error) if matches!(error.errno(), EROFS | ENOSPC | EDQUOT) => 73,
            Self::Open(_) => 66,
            Self::Write(_) => 73,
            Self::Exec(error) => match error.errno() {
                EAGAIN => 71,
                ENOENT | ENOTDIR => 127,
                _ => 126,
            },
        }
    }
}

/// Reads "ATTEMPT: CAUSE", where the attempt is usually "unable to ...". It is boxed, since nearly every function
/// returns one.
pub struct Failure(Box<Details>);

struct Details {
    kind: Kind,
    subject: Subject,
    attempt: Option<String>,
    cause: String,
}

impl Failure {
    pub fn new(kind: Kind, cause: impl Display) -> Self {
        Self(Box::new(Details { kind, subject: Subject::Nothing, attempt: None, cause: cause.to_string() }))
    }

    pub fn usage(problem: impl Display) -> Self {
        Self::new(Kind::Usage, problem)
    }

    pub fn stopped_by(signal: Signal) -> Self {
        Self::new(Kind::Stopped(signal), "")
    }

    /// A system call failed that has no reason to.
    pub fn system(action: impl Display, error: impl SystemError) -> Self {
        let failure = Self::new(Kind::System, error.text()).during(format!("unable to {action}"));
        match error.errno() {
            Errno::EAGAIN | Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE => {
                failure.with_hint("raise the limit on processes, memory or open files")
            }
            Errno::EPERM | Errno::ENOSYS => failure.with_hint("check the seccomp profile"),
            _ => failure,
        }
    }

    /// Puts what we were doing before the whole message.
    pub fn during(mut self, attempt: impl Display) -> Self {
        self.0.cause = self.to_string();
        self.0.attempt = Some(attempt.to_string());
        self
    }

    pub fn about(mut self, subject: Subject) -> Self {
        self.0.subject = subject;
        self
    }

    pub fn about_file(self, path: &Path) -> Self {
        self.about(Subject::File(path.into()))
    }

    pub fn with_hint(mut self, hint: impl Display) -> Self {
        self.0.cause = format!("{}; {hint}", self.0.cause);
        self
    }

    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub fn subject(&self) -> &Subject {
        &self.0.subject
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn is_stop_request(&self) -> bool {
        matches!(self.kind(), Kind::Stopped(_))
    }

    /// Reports a failure that we can live with, and what follows from it.
    pub fn warn(&self, consequence: &str) {
        self.subject().warn(format!("{consequence}: {self}"));
    }

    pub fn report(&self) {
        self.report_as(self);
    }

    /// Reports it as an error. `message` may be worded differently from the failure itself.
    pub fn report_as(&self, message: impl Display) {
        let (subject, waited, err) = (self.subject(), self.waited(), self.cause());
        error!(lock = subject.lock(), command = subject.command(), path = subject.path(), waited, err, "{message}");
    }

    /// Reports one that the user has said to expect.
    pub fn mention_as(&self, message: impl Display) {
        info!(lock = self.subject().lock(), path = self.subject().path(), waited = self.waited(), "{message}");
    }

    fn waited(&self) -> Option<f64> {
        if let Kind::Timeout(_, waited) = *self.kind() { Some(Seconds(waited).number()) } else { None }
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match &self.0.attempt {
            Some(attempt) => write!(out, "{attempt}: {}", self.0.cause),
            None => out.write_str(self.cause()),
        }
    }
}
