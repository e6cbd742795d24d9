//! Why we gave up, and the exit status that says so.

use std::fmt::{Arguments, format};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;

use crate::os::errors::cause;
use crate::sys::signal::Signal;

pub type Result<T> = std::result::Result<T, Failure>;

/// The path that a message is about. JSON gives it a field of its own.
#[derive(Clone, Copy)]
pub enum About {
    Nothing,
    Lock(&'static Path),
    Command(&'static Path),
    File(&'static Path),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Usage,
    /// What we need is not there, and we may not wait for it. This carries the status.
    Conflict(u8),
    /// What we waited for did not come in time. This carries the status, and how long we waited.
    Timeout(u8, Duration),
    /// This signal ended the start. That was asked for, so it gets no message.
    Stopped(Signal),
    Lock(Errno),
    Open(Errno),
    Write(Errno),
    Exec(Errno),
    /// A file's content is not what it should be.
    BadData,
    System,
    /// Any other failure, with its status.
    Status(u8),
}

impl Kind {
    pub fn status(self) -> u8 {
        use Errno::*;
        match self {
            Self::Conflict(status) | Self::Timeout(status, _) | Self::Status(status) => status,
            Self::Stopped(signal) => 128 + signal as u8,
            Self::Usage => 64,
            Self::System
            | Self::Lock(ENOLCK | ENOMEM)
            | Self::Open(ENOMEM | EMFILE | ENFILE)
            | Self::Write(ENOMEM | EMFILE | ENFILE)
            | Self::Exec(ENOMEM | EMFILE | ENFILE | EAGAIN) => 71,
            Self::Lock(_) | Self::BadData => 65,
            Self::Write(_) | Self::Open(EROFS | ENOSPC | EDQUOT) => 73,
            Self::Open(_) => 66,
            Self::Exec(ENOENT | ENOTDIR) => 127,
            Self::Exec(_) => 126,
        }
    }
}

pub struct Failure(Box<Details>);

struct Details {
    kind: Kind,
    about: About,
    attempt: String,
    cause: String,
}

impl Failure {
    /// Reads "ATTEMPT: CAUSE", where the attempt is usually "unable to ...".
    pub fn new(kind: Kind, about: About, attempt: Arguments, cause: &str) -> Self {
        Self(Box::new(Details { kind, about, attempt: format(attempt), cause: cause.to_owned() }))
    }

    pub fn usage(problem: Arguments) -> Self {
        Self::new(Kind::Usage, About::Nothing, format_args!(""), &format(problem))
    }

    pub fn stopped_by(signal: Signal) -> Self {
        Self::new(Kind::Stopped(signal), About::Nothing, format_args!(""), "")
    }

    /// A system call failed that has no reason to.
    pub fn system(action: &str, errno: Errno) -> Self {
        let failure = Self::new(Kind::System, About::Nothing, format_args!("unable to {action}"), &cause(errno));
        match errno {
            Errno::EAGAIN | Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE => {
                failure.with_hint(format_args!("raise the limit on processes, memory or open files"))
            }
            Errno::EPERM | Errno::ENOSYS => failure.with_hint(format_args!("check the seccomp profile")),
            _ => failure,
        }
    }

    pub fn with_hint(mut self, hint: Arguments) -> Self {
        self.0.cause = format!("{}; {hint}", self.0.cause);
        self
    }

    /// Puts what we were doing before the whole message.
    pub fn during(mut self, activity: Arguments) -> Self {
        self.0.cause = self.message();
        self.0.attempt = format(activity);
        self
    }

    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn waited(&self) -> Option<Duration> {
        if let Kind::Timeout(_, waited) = self.0.kind { Some(waited) } else { None }
    }

    pub fn about(&self) -> About {
        self.0.about
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn message(&self) -> String {
        if self.0.attempt.is_empty() { self.0.cause.clone() } else { format!("{}: {}", self.0.attempt, self.0.cause) }
    }
}
