//! Messages and failures: what is said, where, and with which exit status.

mod failure;
mod lines;
pub mod path;
mod stderr;
mod termination_log;

use std::panic::PanicHookInfo;

use nix::errno::Errno;
use tracing::Level;

use self::stderr::Stderr;
use crate::os::descriptors;
use crate::os::errors::SystemError;
use crate::sys::fd::STDOUT;
use crate::sys::process::exit;
use crate::sys::signal_state::SignalState;

pub use failure::{Failure, Kind, Result, Subject};
pub use lines::{MessageFormat, json_line, text_line};
pub use termination_log::TerminationLog;

/// How a command line wants to be reported on.
pub struct Reporting {
    /// What each text message starts with.
    pub program: &'static str,
    pub level: Level,
    pub format: MessageFormat,
    pub termination_log: Option<TerminationLog>,
    /// Each command line has its own statuses, and some have their own wording.
    pub verdict: fn(&Failure) -> Verdict,
}

/// What to say about a failure, if anything, and the status to exit with.
pub struct Verdict {
    pub message: Option<String>,
    pub status: u8,
    pub is_error: bool,
}

impl Verdict {
    pub fn usual(failure: &Failure) -> Self {
        let (is_silent, status) = (failure.is_stop_request(), failure.kind().status());
        // With `-E 0`, a conflict is the expected way to skip a turn.
        Self { message: (!is_silent).then(|| failure.to_string()), status, is_error: status != 0 }
    }
}

impl Reporting {
    /// Plain text, with no termination log.
    pub fn new(program: &'static str, level: Level, verdict: fn(&Failure) -> Verdict) -> Self {
        Self { program, level, format: MessageFormat::Text, termination_log: None, verdict }
    }

    /// From now on, messages go to stderr.
    pub fn start(&self, signals: Option<SignalState>) {
        lines::install(self.program, self.level, self.format, signals);
    }

    /// Reports a failure, and returns the status to exit with.
    pub fn conclude(&self, failure: Failure) -> u8 {
        let Verdict { message, status, is_error } = (self.verdict)(&failure);
        if let Some(mut message) = message {
            if !is_error {
                failure.mention_as(message);
                return status;
            }
            if let Some(Err(reason)) = self.termination_log.as_ref().map(|log| log.write(&message, failure.kind())) {
                message = format!("{message}; {reason}");
            }
            failure.report_as(message);
        }
        status
    }
}

/// Writes what the user asked to see on stdout. Having no reader is no failure.
pub fn print(text: &str) -> Result<()> {
    match descriptors::write_all(STDOUT, text.as_bytes()) {
        Err(error) if !matches!(error.errno(), Errno::EBADF | Errno::EPIPE) => {
            Err(Failure::new(Kind::Status(1), error.text()).during("write error"))
        }
        _ => Ok(()),
    }
}

/// This avoids the subscriber, which may be what failed.
pub fn on_panic(panic: &PanicHookInfo) {
    let reason = panic.payload_as_str().unwrap_or("no reason was given");
    let place = panic.location().map_or_else(String::new, |location| format!(" at {location}"));
    let line = text_line("flockinit", &format!("internal error{place}: {reason}; please report this as a bug"));
    Stderr::new(Level::ERROR, None).write_unless_stalled(line.as_bytes());
    exit(70)
}

pub fn on_allocation_failure() -> ! {
    Stderr::new(Level::ERROR, None).write_unless_stalled(b"flockinit: out of memory; raise the limit on memory\n");
    exit(71)
}
