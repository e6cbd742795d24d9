//! Messages and failures: what is said, where, and with which exit status.

mod failure;
mod lines;
pub mod path;

use std::fs;
use std::os::fd::AsFd;
use std::panic::PanicHookInfo;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use tracing::Level;

use self::lines::Stderr;
use crate::os::errors::SystemError;
use crate::os::text::show;
use crate::os::{clock, descriptors, executable, files, lock_holders};
use crate::sys::fd::STDOUT;
use crate::sys::process::exit;
use crate::sys::signal_state::SignalState;

pub use failure::{Failure, Kind, Result, Subject};
pub use lines::{MessageFormat, json_line, text_line};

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

const KUBELETS_PATH: &str = "/dev/termination-log";

/// The file that the kubelet copies into a pod's status when its container ends.
pub struct TerminationLog {
    /// `None` stands for the kubelet's file, which is used only if it exists.
    pub path: Option<PathBuf>,
    pub lock: Option<PathBuf>,
    pub log: Option<PathBuf>,
}

impl TerminationLog {
    /// Writes in place, because the file is a bind mount. The error says why a named file was not written.
    fn write(&self, message: &str, failure: &Kind) -> std::result::Result<(), String> {
        let (path, creation) = match self.path.as_deref() {
            Some(path) => (path, OFlag::O_CREAT),
            None => (Path::new(KUBELETS_PATH), OFlag::empty()),
        };
        let written = match self.reason_to_spare(path, failure) {
            Some(reason) => Err(reason.to_owned()),
            None => files::open_at_once(path, OFlag::O_WRONLY | OFlag::O_TRUNC | creation, 0o644)
                .and_then(|file| descriptors::write_all(file.as_fd(), text_line("flockinit", message).as_bytes()))
                .map_err(|error| error.text()),
        };
        match written {
            Err(reason) if self.path.is_some() => {
                Err(format!("the termination log {} was not written: {reason}", show(path)))
            }
            // Outside Kubernetes, the kubelet's file is not there.
            _ => Ok(()),
        }
    }

    /// If `--termination-log` lacks its value, it takes the next word, which is LOCK or COMMAND.
    fn reason_to_spare(&self, path: &Path, failure: &Kind) -> Option<&'static str> {
        let file = fs::metadata(path);
        if file.as_ref().is_ok_and(|file| !file.is_file()) {
            // A device or a FIFO has no content to lose.
            return None;
        }
        let is_also = |other: Option<&Path>| other.is_some_and(|other| files::name_same_file(path, other));
        let line_is_doubtful =
            matches!(failure, Kind::Usage) || self.lock.as_deref().is_some_and(executable::is_program);
        if executable::is_program(path) {
            Some("it is a program; does --termination-log lack its value?")
        } else if is_also(self.lock.as_deref())
            || file.as_ref().is_ok_and(|file| {
                lock_holders::taker(path, file, &clock::for_at_most(Duration::from_secs(1))).is_some()
            })
        {
            Some("it is a lock file")
        } else if is_also(self.log.as_deref()) {
            Some("it is the log file")
        } else if line_is_doubtful && file.as_ref().is_ok_and(|file| file.len() > 0) {
            Some("it is not empty; does --termination-log lack its value?")
        } else {
            None
        }
    }
}
