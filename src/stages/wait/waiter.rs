//! The two ways to wait: in a blocking call, and by looking again and again.

use std::time::Duration;

use nix::errno::Errno;

use super::awaited::Awaited;
use super::deadline::Deadline;
use super::progress::Progress;
use super::signals::Signals;
use crate::os::alarm;
use crate::os::clock::{nap, time_until};
use crate::plan::Waiting;
use crate::report::{Failure, Result};
use crate::sys::signal_state::SignalState;

/// What is in the way, or `None` if nothing is.
pub type Obstacle = Option<String>;

pub struct Waiter<'a> {
    pub deadline: Deadline,
    pub signals: Signals,
    pub progress: Progress,
    /// A check that is worth its time only if we have to wait. It runs once, before the next wait.
    pub check_before_waiting: Option<&'a dyn Fn() -> Result<()>>,
}

impl Waiter<'_> {
    pub fn new(waiting: &Waiting, state: SignalState) -> Result<Self> {
        Ok(Self {
            progress: Progress::new(waiting.shows_in_process_name),
            deadline: Deadline::start(waiting.patience, waiting.conflict_status),
            signals: Signals::new(waiting.signals, state)?,
            check_before_waiting: None,
        })
    }

    /// Starts a wait and says so, or fails if we may not wait. It does nothing if the wait has begun.
    pub fn begin(&mut self, awaited: Awaited, obstacle: &dyn Fn() -> String) -> Result<()> {
        if !self.deadline.allows_waiting() {
            return Err(self.deadline.conflict(awaited, &obstacle()));
        }
        if !self.progress.is_waiting() {
            self.signals.install_handlers()?;
            if let Some(check) = self.check_before_waiting.take() {
                check()?;
            }
            self.progress.announce_wait(awaited, obstacle);
        }
        Ok(())
    }

    /// Makes a blocking call, and fails if the deadline passes first. The inner result is the call's own.
    pub fn block_on<T>(
        &self,
        awaited: Awaited,
        obstacle: &dyn Fn() -> String,
        call: &dyn Fn() -> nix::Result<T>,
    ) -> Result<nix::Result<T>> {
        // Only a stray SIGALRM should interrupt the call early. The pause keeps any other cause from making us spin.
        const PAUSE: Duration = Duration::from_millis(10);
        loop {
            let answer = self.call_until(self.deadline.moment(), call)?;
            if !matches!(answer, Err(Errno::EINTR)) {
                self.signals.drop_held_back();
                return Ok(answer);
            }
            if self.deadline.has_passed() {
                return Err(self.deadline.timeout(awaited, &obstacle()));
            }
            nap(PAUSE);
        }
    }

    /// Makes a call that answers EINTR if it is still blocked at `moment`.
    pub fn call_until<T>(&self, moment: Option<Duration>, call: &dyn Fn() -> nix::Result<T>) -> Result<nix::Result<T>> {
        let Some(moment) = moment else { return Ok(call()) };
        let mut answer = Err(Errno::EINTR);
        alarm::interrupt_at(moment, self.signals.state, &mut || answer = call())
            .map_err(|errno| Failure::system("time the wait", errno))?;
        Ok(answer)
    }

    /// Looks until there is no obstacle or the deadline passes. Returns whether it had to wait.
    pub fn poll(
        &mut self,
        awaited: Awaited,
        interval: Duration,
        look: &mut dyn FnMut(&mut Self) -> Result<Obstacle>,
    ) -> Result<bool> {
        while let Some(obstacle) = look(self)? {
            self.begin(awaited, &|| obstacle.clone())?;
            nap(self.deadline.moment().map_or(interval, |moment| time_until(moment).min(interval)));
            if self.deadline.has_passed() {
                return Err(self.deadline.timeout(awaited, &obstacle));
            }
        }
        let has_waited = self.progress.is_waiting();
        if has_waited {
            self.signals.drop_held_back();
        }
        self.progress.announce_success(awaited);
        Ok(has_waited)
    }
}
