//! Times a revision's trial, and has it written as current at the end.
//!
//! A child makes that write, because a sync can block for long and the supervisor never may. The child shares the
//! lock's descriptor, so no write comes after the lock has passed on.

use std::time::{Duration, Instant};

use libc::SIGKILL;
use tracing::info;

use crate::lock::Trial;
use crate::process::reaper::{self, Watch};
use crate::report::Failure;
use crate::sys::process::Ending;

/// The pause before a failed write is tried again starts at this, and doubles up to a minute.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const NOT_YET: &str = "this revision has passed its trial but is not current yet, and we will try again";

enum Phase {
    /// The command has yet to start.
    Starting,
    WritingAt(Instant),
    Writing(Watch),
}

pub struct TrialTimer {
    trial: Trial,
    phase: Phase,
    pause: Duration,
}

impl TrialTimer {
    pub fn new(trial: Trial) -> Self {
        Self { trial, phase: Phase::Starting, pause: FIRST_PAUSE }
    }

    pub fn wake_time(&self) -> Option<Instant> {
        if let Phase::WritingAt(time) = self.phase { Some(time) } else { None }
    }

    pub fn is_writing(&self) -> bool {
        matches!(self.phase, Phase::Writing(_))
    }

    /// Call this while the command runs, with no stop request and no signal pending.
    pub fn advance(&mut self) {
        match self.phase {
            Phase::Starting => self.phase = Phase::WritingAt(Instant::now() + self.trial.revision.trial),
            Phase::WritingAt(time) if Instant::now() >= time => {
                let write = |_| self.trial.pass().inspect_err(|failure| failure.warn(NOT_YET)).map_or(1, |()| 0);
                match reaper::fork_tied(SIGKILL, write) {
                    Ok(writer) => self.phase = Phase::Writing(writer),
                    Err(errno) => {
                        Failure::system("start a process", errno).warn(NOT_YET);
                        self.try_again_later();
                    }
                }
            }
            Phase::WritingAt(_) | Phase::Writing(_) => {}
        }
    }

    /// Whether the trial is over, one way or the other. `has_failed` is true after a stop request or the command's end.
    pub fn is_over(&mut self, has_failed: bool) -> bool {
        if let Phase::Writing(writer) = &self.phase {
            match writer.take_ending() {
                Some(Ending::Exited(0)) => return true,
                Some(_) => self.try_again_later(),
                None => return false,
            }
        }
        if has_failed {
            info!(
                "revision {} has not passed its trial, since it was stopped or has ended",
                self.trial.revision.number
            );
        }
        has_failed
    }

    fn try_again_later(&mut self) {
        self.phase = Phase::WritingAt(Instant::now() + self.pause);
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}
