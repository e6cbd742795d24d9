//! Everything that a wait has in common: one deadline, the signals that end it, and its messages.

mod endpoint;
mod interruption;
pub mod port;

use std::fmt::{self, Display, Formatter};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use tracing::Level;

use interruption::Alarm;
pub use interruption::exit_on_signals;

use crate::diagnose;
use crate::plan::{Dependency, Endpoint, Job, Patience, Plan, Signals};
use crate::report::{self, About, Failure, Kind, Result};
use crate::started::WaitingName;
use crate::sys::signal::{self, SignalSet};
use crate::sys::time::{nap, now};
use crate::text::{Seconds, Shown, cause, show};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Awaited {
    Lock(&'static Path),
    /// Its position among the `--wait-for` options, how it was written, and its path if it has one.
    Dependency(usize, &'static [u8], About),
    Port(u16),
}

impl Awaited {
    pub fn dependency(index: usize, dependency: &Dependency) -> Self {
        let about = match dependency.endpoint {
            Endpoint::File(path) | Endpoint::Unix(path, _) => About::File(path),
            Endpoint::Tcp(_) => About::Nothing,
        };
        Self::Dependency(index, dependency.text, about)
    }

    fn about(self) -> About {
        match self {
            Self::Lock(path) => About::Lock(path),
            Self::Dependency(_, _, about) => about,
            Self::Port(_) => About::Nothing,
        }
    }
}

impl Display for Awaited {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Lock(path) => write!(out, "the lock {}", show(path)),
            Self::Dependency(_, text, _) => Shown(text).fmt(out),
            Self::Port(port) => write!(out, "port {}", u32::from(port)),
        }
    }
}

pub struct Waiter<'a> {
    plan: &'a Plan,
    started: Duration,
    name: Option<WaitingName>,
    /// The signals that do not end or stop a wait. None until the others have their handlers.
    blocked: Option<SignalSet>,
    /// The command exists, but we have yet to look inside it, which only a wait makes worthwhile.
    inspection_due: bool,
    /// What we last said that we wait for, and when.
    current: Option<(Awaited, Duration)>,
}

impl<'a> Waiter<'a> {
    pub fn new(plan: &'a Plan) -> Result<Self> {
        let name = plan.waiting.attentive.then(WaitingName::assume);
        let mut waiter = Self { plan, started: now(), name, blocked: None, inspection_due: false, current: None };
        // A pause that never has to wait answers TERM with 0 from the start.
        if !matches!(plan.job, Job::Pause(_)) {
            waiter.let_signals_end_it()?;
        }
        Ok(waiter)
    }

    pub fn elapsed(&self) -> Duration {
        now().saturating_sub(self.started)
    }

    fn deadline(&self) -> Option<Duration> {
        match self.plan.waiting.patience {
            Patience::Limited(limit) => Some(self.started + limit),
            Patience::None | Patience::Unlimited => None,
        }
    }

    fn is_overdue(&self) -> bool {
        self.deadline().is_some_and(|deadline| now() >= deadline)
    }

    fn let_signals_end_it(&mut self) -> Result<()> {
        if self.plan.signals == Signals::Managed && self.blocked.is_none() {
            self.blocked = Some(exit_on_signals()?);
        }
        Ok(())
    }

    /// Fails now, and not at the hand-over, if the command is missing or not executable.
    pub fn check_command(&mut self) -> Result<()> {
        if let (true, Some(command)) = (self.plan.waiting.attentive, self.plan.job.command()) {
            diagnose::locate(command)?;
            self.inspection_due = true;
        }
        Ok(())
    }

    /// Whether we need to know that there will be a wait before we start one.
    pub fn asks_first(&self) -> bool {
        self.plan.signals == Signals::Managed || self.plan.waiting.patience == Patience::None
    }

    /// Starts a wait and says so, or fails if we may not wait. `obstacle` says what is in the way.
    pub fn begin(&mut self, awaited: Awaited, obstacle: &dyn Fn() -> String) -> Result<()> {
        if self.plan.waiting.patience == Patience::None {
            return Err(self.conflict(awaited, &obstacle()));
        }
        if self.current.is_some() {
            return Ok(());
        }
        self.current = Some((awaited, now()));
        self.let_signals_end_it()?;
        if let (true, Some(command)) = (std::mem::take(&mut self.inspection_due), self.plan.job.command()) {
            diagnose::foresee(command)?;
        }
        self.show_in_name(awaited);
        if report::is_enabled(Level::INFO) {
            report::info(awaited.about(), format_args!("waiting for {awaited}: {}", obstacle()));
        }
        Ok(())
    }

    fn show_in_name(&self, awaited: Awaited) {
        if let Some(name) = &self.name {
            name.show(awaited);
        }
    }

    /// What was sent to a waiter is not meant for a command that did not exist yet. Call this the
    /// moment that a wait is over, since what comes later is.
    fn drop_stray_signals(&self) {
        // Only the blocked ones: the call would also take a TERM on its way to its handler.
        if let (Some(blocked), Some(_)) = (self.blocked, self.current) {
            while signal::discard(blocked) {}
        }
    }

    /// Ends the wait that `begin` started, if it started one.
    pub fn got_it(&mut self) {
        let Some((awaited, since)) = self.current.take() else { return };
        report::info(awaited.about(), format_args!("got {awaited} after {}", Seconds(now().saturating_sub(since))));
    }

    /// Repeats a blocking call until it answers or the deadline passes.
    pub fn block_on(&self, awaited: Awaited, call: &dyn Fn() -> nix::Result<()>) -> Result<nix::Result<()>> {
        let timer_failure = |errno| Failure::system("time the wait", errno);
        let alarm = self.deadline().map(Alarm::start).transpose().map_err(timer_failure)?;
        let answer = loop {
            match call() {
                Err(Errno::EINTR) if !self.is_overdue() => {}
                answer => break answer,
            }
        };
        self.drop_stray_signals();
        alarm.map(Alarm::stop).transpose().map_err(timer_failure)?;
        if answer == Err(Errno::EINTR) {
            Err(self.timeout(awaited, "still held by another process"))
        } else {
            Ok(answer)
        }
    }

    /// Looks until `look` names no obstacle or the deadline passes. Returns whether it had to wait.
    fn poll(&mut self, awaited: Awaited, look: &mut dyn FnMut() -> Result<Option<&'static str>>) -> Result<bool> {
        while let Some(obstacle) = look()? {
            self.begin(awaited, &|| obstacle.to_owned())?;
            if self.is_overdue() {
                return Err(self.timeout(awaited, obstacle));
            }
            nap(POLL_INTERVAL);
        }
        let has_waited = self.current.is_some();
        self.drop_stray_signals();
        self.got_it();
        Ok(has_waited)
    }

    pub fn conflict(&self, awaited: Awaited, obstacle: &str) -> Failure {
        let kind = Kind::Conflict(self.plan.waiting.conflict_status);
        Failure::new(kind, awaited.about(), format_args!("unable to get {awaited} at once"), obstacle)
            .with_hint(format_args!("give --timeout in place of --nonblock to wait for it"))
            .in_flock_words(format_args!("failed to get lock"))
    }

    fn timeout(&self, awaited: Awaited, obstacle: &str) -> Failure {
        let kind = Kind::Conflict(self.plan.waiting.conflict_status);
        let attempt = format_args!("timed out after {} waiting for {awaited}", Seconds(self.elapsed()));
        Failure::new(kind, awaited.about(), attempt, obstacle)
            .with_hint(format_args!("see to that, or raise --timeout"))
            .in_flock_words(format_args!("timeout while waiting to get lock"))
    }

    /// From here on, every signal stays pending for the supervisor.
    pub fn finish(self) -> Result<()> {
        signal::set_mask(SignalSet::ALL).map_err(|errno| Failure::system("block signals", errno))?;
        if let Some(name) = self.name {
            name.give_up();
        }
        Ok(())
    }
}

pub fn for_dependencies(dependencies: &[Dependency], waiter: &mut Waiter) -> Result<()> {
    // With no second look to come, a distant server gets time to answer the first.
    let only_look = waiter.plan.waiting.patience == Patience::None;
    let answer_time = if only_look { Duration::from_secs(1) } else { POLL_INTERVAL / 2 };
    for (index, dependency) in dependencies.iter().enumerate() {
        let awaited = Awaited::dependency(index, dependency);
        let mut probe = endpoint::Probe::default();
        waiter.poll(awaited, &mut || Ok(probe.look(&dependency.endpoint, answer_time).err().map(cause)))?;
    }
    Ok(())
}

/// Waits until all the ports are free at the same time.
pub fn for_free_ports(ports: &[u16], waiter: &mut Waiter) -> Result<()> {
    const OBSTACLE: &str = "in use by another process";
    let mut unchecked = ports;
    while let Some((&port, rest)) = unchecked.split_first() {
        let has_waited = waiter.poll(Awaited::Port(port), &mut || Ok((!port::is_free(port)?).then_some(OBSTACLE)))?;
        unchecked = if has_waited { ports } else { rest };
    }
    Ok(())
}
