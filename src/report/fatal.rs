//! How a command line wants to be reported on, and the last message of a run that fails.

use nix::errno::Errno;
use tracing::Level;

use super::failure::{About, Failure, Kind, Result};
use super::format::Format;
use super::termination_log::TerminationLog;
use super::{messages, subscriber};
use crate::os::errors::cause;
use crate::os::streams;
use crate::sys::fd::STDOUT;
use crate::sys::signal_state::SignalState;

pub struct Reporting {
    /// What each text message starts with.
    pub program: &'static str,
    pub level: Level,
    pub format: Format,
    pub termination_log: Option<TerminationLog>,
    /// Each command line has its own statuses, and some have their own wording.
    pub verdict: fn(&Failure) -> Verdict,
}

/// What to say about a failure, if anything, and the status to exit with.
pub struct Verdict {
    pub message: Option<String>,
    pub status: u8,
}

impl Verdict {
    pub fn usual(failure: &Failure) -> Self {
        let is_silent = matches!(failure.kind(), Kind::Stopped(_));
        Self { message: (!is_silent).then(|| failure.message()), status: failure.kind().status() }
    }
}

impl Reporting {
    /// Plain text, with no termination log.
    pub fn new(program: &'static str, level: Level, verdict: fn(&Failure) -> Verdict) -> Self {
        Self { program, level, format: Format::Text, termination_log: None, verdict }
    }

    /// From now on, messages go to stderr. `signals` is `None` only if we could not take them over.
    pub fn start(&self, signals: Option<SignalState>) {
        subscriber::install(self.program, self.level, self.format, signals);
    }

    /// Reports a failure, and returns the status to exit with.
    pub fn conclude(&self, failure: Failure) -> u8 {
        let Verdict { message, status } = (self.verdict)(&failure);
        if let Some(mut message) = message {
            if let Some(Err(reason)) = self.termination_log.as_ref().map(|log| log.write(&message, failure.kind())) {
                message = format!("{message}; {reason}");
            }
            messages::error(&failure, &message);
        }
        status
    }
}

/// Writes what the user asked to see on stdout. Having no reader is no failure.
pub fn print(text: &str) -> Result<()> {
    match streams::write_all(STDOUT, text.as_bytes()) {
        Ok(()) | Err(Errno::EBADF | Errno::EPIPE) => Ok(()),
        Err(errno) => Err(Failure::new(Kind::Status(1), About::Nothing, format_args!("write error"), &cause(errno))),
    }
}
