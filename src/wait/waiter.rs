//! The one deadline, and the two ways to wait: in a blocking call, and by looking again and again.

use std::io;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::progress::{Awaited, Progress};
use crate::os::clock::{self, nap, time_until};
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::Seconds;
use crate::plan::Plan;
use crate::process::{SignalGate, reaper};
use crate::program::Program;
use crate::report::{Failure, Kind, Result};
use crate::sys::signal_state::SignalState;

/// What is in the way, or `None` if nothing is.
pub type Obstacle = Option<String>;

/// A look gets at least this long, even if it starts just before the deadline or at it.
pub const LAST_LOOK: Duration = Duration::from_millis(500);

pub struct Waiter {
    pub deadline: Deadline,
    pub signals: SignalGate,
    pub progress: Progress,
    /// The command, until the first wait has had its file read ahead.
    unread_command: Option<Program>,
}

impl Waiter {
    pub fn new(Plan { waiting, job, .. }: &Plan, state: SignalState) -> Result<Self> {
        let command = if waiting.checks_command { job.command() } else { None };
        Ok(Self {
            progress: Progress::new(!waiting.keeps_process_name),
            deadline: Deadline {
                limit: waiting.timeout,
                started: Instant::now(),
                conflict_status: waiting.conflict_status,
            },
            signals: SignalGate::new(waiting.signals, state)?,
            unread_command: command.map(|command| Program::find(command, &Environment::inherited())),
        })
    }

    /// Starts a wait and says so, or fails if we may not wait. It does nothing if the wait has begun.
    pub fn begin(&mut self, awaited: Awaited, obstacle: impl Fn() -> String) -> Result<()> {
        if !self.deadline.allows_waiting() {
            return Err(self.deadline.conflict(awaited, &obstacle()));
        }
        if !self.progress.is_waiting() {
            self.signals.install_handlers()?;
            self.progress.show_in_name(awaited.stage());
            self.progress.announce_wait(awaited, obstacle);
        }
        if let Some(file) = self.unread_command.take().as_ref().and_then(Program::file) {
            files::read_ahead(file, || !self.deadline.has_passed());
        }
        Ok(())
    }

    /// Makes a blocking call, and fails if the deadline passes first. The inner result is the call's own.
    pub fn block_on<T>(
        &self,
        awaited: Awaited,
        obstacle: impl Fn() -> String,
        call: impl Fn() -> io::Result<T>,
    ) -> Result<io::Result<T>> {
        // Only a stray SIGALRM should interrupt the call early. The pause keeps any other cause from making us spin.
        const PAUSE: Duration = Duration::from_millis(10);
        loop {
            let answer = reaper::while_asleep(|| self.call_until(self.deadline.moment(), &call));
            let answer = answer.map_err(|error| Failure::system("handle signals", error))??;
            if !answer.as_ref().is_err_and(|error| error.errno() == Errno::EINTR) {
                self.signals.drop_held_back();
                return Ok(answer);
            }
            if self.deadline.has_passed() {
                return Err(self.deadline.timeout(awaited, &obstacle()));
            }
            nap(PAUSE);
        }
    }

    /// Sleeps until a signal or the deadline ends the start, for what will never come.
    pub fn wait_in_vain(&mut self, awaited: Awaited, obstacle: &str) -> Failure {
        let sleep = || {
            nix::unistd::pause();
            Err::<(), _>(Errno::EINTR.into())
        };
        loop {
            if let Err(failure) =
                self.begin(awaited, || obstacle.into()).and_then(|()| self.block_on(awaited, || obstacle.into(), sleep))
            {
                return failure;
            }
        }
    }

    /// Makes a call that answers EINTR if it is still blocked at `moment`.
    pub fn call_until<T>(&self, moment: Option<Instant>, call: impl Fn() -> io::Result<T>) -> Result<io::Result<T>> {
        let Some(moment) = moment else { return Ok(call()) };
        clock::interrupt_at(moment, self.signals.state, call).map_err(|error| Failure::system("time the wait", error))
    }

    /// Looks once, and returns whether the way is clear. If it is not, the wait has begun, or this fails.
    pub fn look(&mut self, awaited: Awaited, look: impl FnOnce(&mut Self) -> Result<Obstacle>) -> Result<bool> {
        let (is_last_look, started) = (self.deadline.has_passed(), Instant::now());
        let Some(obstacle) = look(self)? else {
            if self.progress.is_waiting() {
                self.signals.drop_held_back();
            }
            self.progress.announce_success(awaited);
            return Ok(true);
        };
        let took = started.elapsed();
        self.begin(awaited, || obstacle.clone())?;
        // A look that hung until the deadline has shown how things stand at it.
        if is_last_look || (self.deadline.has_passed() && took >= LAST_LOOK) {
            return Err(self.deadline.timeout(awaited, &obstacle));
        }
        self.progress.note_obstacle(awaited, &obstacle);
        Ok(false)
    }

    /// Sleeps between two looks, but not past the deadline.
    pub fn pause(&self, interval: Duration) {
        nap(self.deadline.moment().map_or(interval, |moment| time_until(moment).min(interval)));
        // After an error, a zombie stays until the next pause.
        let _ = reaper::collect();
    }
}

pub struct Deadline {
    /// `None` is no limit, and zero allows no waiting at all.
    limit: Option<Duration>,
    started: Instant,
    conflict_status: u8,
}

impl Deadline {
    pub fn allows_waiting(&self) -> bool {
        self.limit != Some(Duration::ZERO)
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// A start that may not wait still gets the time for its steps.
    pub fn moment(&self) -> Option<Instant> {
        if self.allows_waiting() { Some(self.started + self.limit?) } else { None }
    }

    pub fn has_passed(&self) -> bool {
        self.moment().is_some_and(|moment| Instant::now() >= moment)
    }

    pub fn conflict(&self, awaited: Awaited, obstacle: &str) -> Failure {
        Failure::new(Kind::Conflict(self.conflict_status), obstacle)
            .during(format!("unable to get {awaited} at once"))
            .about(awaited.subject())
    }

    pub fn timeout(&self, awaited: Awaited, obstacle: &str) -> Failure {
        let waited = self.elapsed();
        Failure::new(Kind::Timeout(self.conflict_status, waited), obstacle)
            .during(format!("timed out after {} waiting for {awaited}", Seconds(waited)))
            .about(awaited.subject())
    }
}
