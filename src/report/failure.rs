//! Why we gave up, and the exit status that says so.

use std::fmt::{Arguments, format};

use nix::errno::Errno;

use super::{About, Style};
use crate::text::cause;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy)]
pub enum Kind {
    Usage,
    /// What we would have waited for is not there, or not in time. Carries the status.
    Conflict(u8),
    Lock(Errno),
    Open(Errno),
    Exec(Errno),
    System,
    Write,
    Stdout,
}

impl Kind {
    pub fn status(self, style: Style) -> u8 {
        use Errno::*;
        let like_flock = matches!(style, Style::Flock { .. });
        match self {
            Self::Conflict(status) => status,
            Self::Stdout => 1,
            Self::Usage => 64,
            Self::System | Self::Lock(ENOLCK | ENOMEM) | Self::Open(ENOMEM | EMFILE | ENFILE) | Self::Exec(ENOMEM) => {
                71
            }
            Self::Lock(_) => 65,
            Self::Write | Self::Open(EROFS | ENOSPC) => 73,
            Self::Open(EDQUOT) if !like_flock => 73,
            Self::Open(_) => 66,
            Self::Exec(_) if like_flock => 69,
            Self::Exec(EAGAIN | EMFILE | ENFILE) => 71,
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
    flock_wording: Option<String>,
}

impl Failure {
    /// Reads "ATTEMPT: CAUSE", where the attempt is usually "unable to ...".
    pub fn new(kind: Kind, about: About, attempt: Arguments, cause: &str) -> Self {
        Self(Box::new(Details { kind, about, attempt: format(attempt), cause: cause.to_owned(), flock_wording: None }))
    }

    pub fn usage(problem: Arguments) -> Self {
        Self::new(Kind::Usage, About::Nothing, format_args!(""), &format(problem))
    }

    /// A system call failed that has no reason to.
    pub fn system(action: &str, errno: Errno) -> Self {
        let remedy = match errno {
            Errno::EAGAIN | Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE => {
                "; raise the limit on processes, memory or open files"
            }
            Errno::EPERM | Errno::ENOSYS => "; check the seccomp profile",
            _ => "",
        };
        let cause = format!("{}{remedy}", cause(errno));
        Self::new(Kind::System, About::Nothing, format_args!("unable to {action}"), &cause)
    }

    /// Adds the form in which flock(1) reports this, for scripts that match it.
    pub fn in_flock_words(mut self, wording: Arguments) -> Self {
        self.0.flock_wording = Some(format(wording));
        self
    }

    pub fn with_hint(mut self, hint: Arguments) -> Self {
        self.0.cause = format!("{}; {hint}", self.0.cause);
        self
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn about(&self) -> About {
        self.0.about
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn message(&self, style: Style) -> String {
        match (&self.0.flock_wording, style) {
            (Some(wording), Style::Flock { .. }) => wording.clone(),
            _ if self.0.attempt.is_empty() => self.0.cause.clone(),
            _ => format!("{}: {}", self.0.attempt, self.0.cause),
        }
    }
}
