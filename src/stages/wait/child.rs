//! A child that we wait for before the command starts: a helper program, or one try at a server.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use libc::{SIGCHLD, SIGKILL};
use nix::poll::PollFlags;
use nix::unistd::Pid;

use super::signals::Signals;
use crate::os::clock::now;
use crate::os::processes::is_init;
use crate::os::streams;
use crate::os::text::Shown;
use crate::report::{Failure, Result};
use crate::stages::inbox::Inbox;
use crate::sys::process::{self, Change};
use crate::sys::signal::{self, Arrival, SignalSet};

/// How much of the end of its output we keep.
const KEPT_OUTPUT: usize = 300;
/// Only a hung disk keeps a killed process from ending within this time.
const KILL_PATIENCE: Duration = Duration::from_millis(200);

pub enum Watched {
    Ended(u8),
    StillRunning,
    /// One of the signals that end a wait has come.
    Interrupted(Arrival),
}

/// Use it within `Signals::while_deferring_endings`, so that no signal ends us and leaves it behind.
pub struct Child {
    pub pid: Pid,
    output: Option<OwnedFd>,
    tail: Vec<u8>,
    inbox: Inbox,
    endings: SignalSet,
}

impl Child {
    pub fn new(pid: Pid, output: Option<OwnedFd>, signals: &Signals) -> Self {
        let endings = signals.endings();
        Self { pid, output, tail: Vec::new(), inbox: Inbox::new(endings.with(SIGCHLD)), endings }
    }

    pub fn watch_until(&mut self, deadline: Option<Duration>) -> Result<Watched> {
        loop {
            let status = self.reap().map_err(|errno| Failure::system("wait for a helper", errno))?;
            self.read_output();
            if let Some(status) = status {
                return Ok(Watched::Ended(status));
            }
            if deadline.is_some_and(|deadline| now() >= deadline) {
                return Ok(Watched::StillRunning);
            }
            let arrival = self.inbox.next(deadline, self.output.as_ref().map(AsFd::as_fd));
            if let Some(arrival) = arrival.filter(|arrival| self.endings.contains(arrival.signal)) {
                return Ok(Watched::Interrupted(arrival));
            }
        }
    }

    /// Kills a child that has not ended, and its process group if it leads one.
    pub fn kill(mut self) -> Result<()> {
        // The first call fails if there is no such group, and the second if the child is beyond our reach.
        let _ = signal::send_to_group(self.pid, SIGKILL);
        let _ = signal::send(self.pid, SIGKILL);
        match self.watch_until(Some(now() + KILL_PATIENCE))? {
            Watched::Interrupted(arrival) => Err(Failure::stopped_by(arrival.signal)),
            Watched::Ended(_) | Watched::StillRunning => Ok(()),
        }
    }

    /// The last line that it printed.
    pub fn last_words(&self) -> String {
        Shown(self.tail.trim_ascii().rsplit(|&byte| byte == b'\n').next().unwrap_or_default()).to_string()
    }

    /// PID 1 also reaps the orphans that helpers leave. Elsewhere, another child may be the command's to reap after exec.
    fn reap(&self) -> nix::Result<Option<u8>> {
        if !is_init() {
            return process::status_if_ended(self.pid);
        }
        while let Some((pid, change)) = process::next_change()? {
            if let (true, Change::Ended(ending)) = (pid == self.pid, change) {
                return Ok(Some(ending.status()));
            }
        }
        Ok(None)
    }

    /// Reads as much as a pipe usually holds, and never blocks.
    fn read_output(&mut self) {
        let mut chunk = [0; 4096];
        for _ in 0..16 {
            let Some(output) = &self.output else { return };
            if streams::is_ready(output.as_fd(), PollFlags::POLLIN, Duration::ZERO) != Ok(true) {
                return;
            }
            match streams::read(output.as_fd(), &mut chunk) {
                // The output only adds detail to a message.
                Ok(0) | Err(_) => self.output = None,
                Ok(length) => self.tail.extend_from_slice(&chunk[..length]),
            }
            self.tail.drain(..self.tail.len().saturating_sub(KEPT_OUTPUT));
        }
    }
}
