//! Does what the machine asks for in a revision's trial: the checks, the write, and the messages.
//!
//! Children make the checks and the write, because those can block for long and the supervisor never may. Only the
//! writer shares the lock's descriptor, so that no write comes after the lock has passed on.

use std::fs::File;
use std::os::fd::RawFd;
use std::path::Path;
use std::time::Duration;

use libc::SIGKILL;
use nix::fcntl::OFlag;
use nix::unistd::fchdir;
use tracing::{info, warn};

use super::machine::{EVIDENCE_LIFETIME, Event, OUT_OF_TIME, TrialPolicy, Unreadiness, WriteOutcome};
use crate::lock::revision::Standing;
use crate::lock::{Candidate, Held};
use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::{Seconds, Shown};
use crate::plan::WaitSignals;
use crate::process::reaper::{self, Watch};
use crate::process::{Child, SignalGate};
use crate::report::{Failure, Kind};
use crate::sys::process::Ending;
use crate::sys::signal_state::SignalState;
use crate::wait::dependencies;

const NOT_YET: &str = "this revision has passed its trial but is not current yet, and we will try again";

pub struct TrialRunner<'a> {
    candidate: Candidate<'a>,
    signals: SignalState,
    lock_descriptors: Vec<RawFd>,
    /// The supervisor leaves its working directory, and a check's path may be relative to that.
    directory: Option<File>,
    check: Option<Child>,
    writer: Option<Watch>,
    /// The end of a check or a write for which we could not start a process.
    false_start: Option<Event>,
    /// What the last check that failed has answered.
    last_answer: String,
    unreadiness: Unreadiness,
}

impl<'a> TrialRunner<'a> {
    pub fn new(candidate: Candidate<'a>, lock: &Held, signals: SignalState) -> Self {
        Self {
            candidate,
            signals,
            lock_descriptors: lock.descriptors(),
            // No relative path leads anywhere from a directory that we may not search.
            directory: files::open_at_once(Path::new("."), OFlag::O_PATH, 0).ok(),
            check: None,
            writer: None,
            false_start: None,
            last_answer: "no check has answered".to_owned(),
            unreadiness: Unreadiness::Failed,
        }
    }

    /// `None` for a stand-in with no `--ready`.
    pub fn policy(&self) -> Option<TrialPolicy> {
        let Candidate { revision, standing, .. } = self.candidate;
        let (length, ready_timeout) = match standing {
            Standing::First => (Some(Duration::ZERO), None),
            Standing::New(_) => (Some(revision.trial), Some(revision.ready_timeout)),
            _ => (None, Some(revision.ready_timeout)),
        };
        standing.is_checked(revision).then_some(TrialPolicy { length, ready_timeout })
    }

    pub fn start_check(&mut self) {
        let check = || {
            self.directory.as_ref().map_or(Ok(()), fchdir).map_err(|errno| errno.text())?;
            let signals = SignalGate::new(WaitSignals::HeldForCommand, self.signals);
            let checks = &self.candidate.revision.checks;
            signals
                .and_then(|signals| dependencies::probe(checks, EVIDENCE_LIFETIME, &signals))
                .map_err(|failure| failure.to_string())
        };
        match Child::fork_without(&self.lock_descriptors, check) {
            Ok(child) => self.check = Some(child),
            Err(failure) => {
                self.last_answer = failure.to_string();
                self.false_start = Some(Event::Checked { has_passed: false });
            }
        }
    }

    /// It is reaped later, and all that it has started ends with it.
    pub fn kill_check(&mut self) {
        if let Some(check) = self.check.take() {
            // This fails only if it has just ended.
            let _ = check.watch.send(SIGKILL);
            self.last_answer = "the check has hung".to_owned();
        }
    }

    pub fn start_write(&mut self) {
        let write = |_| self.candidate.pass().inspect_err(|failure| failure.warn(NOT_YET)).map_or(1, |()| 0);
        match reaper::fork_tied(SIGKILL, write) {
            Ok(writer) => self.writer = Some(writer),
            Err(errno) => {
                Failure::system("start a process", errno).warn(NOT_YET);
                self.false_start = Some(Event::Written(WriteOutcome::Failed));
            }
        }
    }

    /// The end of the check or the write, once that has been reaped.
    pub fn take_event(&mut self) -> Option<Event> {
        if let Some(ending) = self.writer.as_ref().and_then(Watch::take_ending) {
            return Some(Event::Written(match ending {
                Ending::Exited(0) => WriteOutcome::Done,
                Ending::Exited(1) => WriteOutcome::Failed,
                _ => WriteOutcome::Unknown,
            }));
        }
        let Some(ending) = self.check.as_ref().and_then(|check| check.watch.take_ending()) else {
            return self.false_start.take();
        };
        let mut check = self.check.take()?;
        check.read_output();
        match (ending.status(), check.output()) {
            (0, _) => {}
            (status, []) => self.last_answer = format!("the check ended with status {status}"),
            (_, answer) => self.last_answer = Shown(answer).to_string(),
        }
        Some(Event::Checked { has_passed: ending.status() == 0 })
    }

    pub fn note_unreadiness(&mut self, unreadiness: Unreadiness) {
        self.unreadiness = unreadiness;
    }

    fn reason(&self) -> String {
        match self.unreadiness {
            Unreadiness::Failed => self.last_answer.clone(),
            Unreadiness::Lapsed => format!("no check has passed within {}", Seconds(EVIDENCE_LIFETIME)),
            Unreadiness::Paused => "the command is stopped by a signal".to_owned(),
        }
    }

    pub fn announce_readiness(&self, is_ready: bool) {
        self.candidate.show_readiness(is_ready);
        let number = self.candidate.revision.number;
        if is_ready {
            info!("revision {number} is ready");
        } else {
            info!("revision {number} is unready: {}", self.reason());
        }
    }

    pub fn announce_failure(&self) {
        let number = self.candidate.revision.number;
        info!("revision {number} has not passed its trial, since it was stopped or has ended");
    }

    /// Says why we stop the command, and returns the failure to exit with once it has ended.
    pub fn announce_timeout(&self) -> Failure {
        let Candidate { revision, standing, .. } = self.candidate;
        let (number, limit) = (revision.number, Seconds(revision.ready_timeout));
        let mut failure = Failure::new(Kind::Status(OUT_OF_TIME), self.reason())
            .during(format!("revision {number} was unready for its --ready-timeout of {limit}"));
        if let Standing::New(found) | Standing::Failed(found) = standing {
            failure =
                failure.with_hint(format!("revision {} takes over, if its manifest is still there", found.current));
        }
        warn!("stopping the command: {failure}");
        failure
    }
}
