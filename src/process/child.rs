//! A child process: the command, a helper, a loader that we ask, or one try at a server.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use libc::{SIGCHLD, SIGKILL};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::PollFlags;
use nix::unistd::Pid;

use super::family::Family;
use super::inbox::Inbox;
use super::signals::SignalGate;
use crate::diagnose::Program;
use crate::os::clock::{earlier, nap};
use crate::os::descriptors;
use crate::os::environment::ExecError;
use crate::os::errors::{SystemError, retry};
use crate::os::processes::is_init;
use crate::os::text::Shown;
use crate::plan::DrainPolicy;
use crate::report::{Failure, Result};
use crate::sys;
use crate::sys::process::{Change, Ending};
use crate::sys::signal::{self, Arrival};

/// How much of the end of its output we keep, at least.
const KEPT_OUTPUT: usize = 256 * 1024;
/// Only a hung disk keeps a killed process from ending within this time.
const KILL_PATIENCE: Duration = Duration::from_millis(200);

/// Why a process did not become the program. A child sends this through a pipe that a successful exec closes.
pub(super) enum StartError {
    Setup(io::Error),
    Exec(ExecError),
}

impl StartError {
    /// Stands in the pipe where a failed exec has its candidate's position.
    const IN_SETUP: i32 = -1;

    /// Tells the parent, and returns the child's exit status.
    fn send(self, pipe: OwnedFd) -> u8 {
        let (index, error, status) = match self {
            Self::Setup(error) => (Self::IN_SETUP, error, 71),
            Self::Exec(ExecError { index, error }) => (index as i32, error, 127),
        };
        // If this fails, the parent still has the status.
        let _ = descriptors::write_all(pipe, [index, error.number()].map(i32::to_ne_bytes).as_flattened());
        status
    }

    /// `None` after a successful exec. If the pipe cannot be read, the child's exit status still shows a failure.
    fn receive(mut pipe: File) -> Option<Self> {
        let mut numbers = [[0; 4]; 2];
        retry(|| pipe.read(numbers.as_flattened_mut())).ok().filter(|&length| length > 0)?;
        let [index, number] = numbers.map(i32::from_ne_bytes);
        let error = io::Error::from_raw_os_error(number);
        Some(if index == Self::IN_SETUP {
            Self::Setup(error)
        } else {
            Self::Exec(ExecError { index: index as usize, error })
        })
    }

    pub(super) fn explain(self, program: &Program) -> Failure {
        match self {
            Self::Setup(error) => Failure::system("prepare the command's process", error),
            Self::Exec(refusal) => program.explain(refusal),
        }
    }
}

pub enum Watched {
    Ended(u8),
    StillRunning,
    /// One of the signals that end a wait has come.
    Interrupted(Arrival),
}

pub struct Child {
    pub pid: Pid,
    /// The pipe for a `StartError`, until the exec is done or has failed.
    start: Option<(File, Program)>,
    output: Option<File>,
    kept_output: Vec<u8>,
    family: Option<Family>,
    has_ended: bool,
}

impl Child {
    /// Forks, and returns while the child is still on its way to exec. `output` is what it will write to.
    pub(super) fn start(
        program: Program,
        output: Option<File>,
        mut family: Option<Family>,
        exec: impl FnOnce() -> StartError,
    ) -> Result<Self> {
        let (reader, writer) = descriptors::pipe().map_err(start_failure)?;
        // No read may block, not even if a copy of the other end stays open.
        descriptors::set_flags(reader.as_fd(), OFlag::O_NONBLOCK).map_err(start_failure)?;
        let pid = sys::process::fork(|_| exec().send(writer)).map_err(start_failure)?;
        family.iter_mut().for_each(|family| family.set_head(pid));
        Ok(Self { pid, start: Some((reader, program)), output, kept_output: Vec::new(), family, has_ended: false })
    }

    /// Does work that can block without end in a copy of this process. An error becomes its output and status 1.
    pub fn fork(work: impl FnOnce() -> std::result::Result<(), String>) -> Result<Self> {
        let (reader, writer) = descriptors::pipe().map_err(start_failure)?;
        let pid = sys::process::fork(|_| {
            // Without this, a child that hangs would outlive a parent that is killed. It does no other harm.
            let _ = signal::send_on_parent_death(SIGKILL);
            let Err(error) = work() else { return 0 };
            // If this fails, the parent still has the status.
            let _ = descriptors::write_all(writer, error.as_bytes());
            1
        });
        Ok(Self {
            pid: pid.map_err(start_failure)?,
            start: None,
            output: Some(reader),
            kept_output: Vec::new(),
            family: None,
            has_ended: false,
        })
    }

    /// Until the exec is done or has failed, this becomes readable when it is.
    pub fn start_pipe(&self) -> Option<BorrowedFd<'_>> {
        self.start.as_ref().map(|(pipe, _)| pipe.as_fd())
    }

    /// Fails if the exec did. Call this once `start_pipe` is readable, or the child has ended.
    pub fn check_start(&mut self) -> Result<()> {
        let Some((pipe, program)) = self.start.take() else { return Ok(()) };
        StartError::receive(pipe).map_or(Ok(()), |error| Err(error.explain(&program)))
    }

    /// Blocks until it has ended, and returns its status. Signals do to us what they would do to any program.
    pub fn wait(mut self) -> Result<u8> {
        let ending = retry(|| sys::process::wait_for_end(self.pid));
        let ending = ending.map_err(|error| Failure::system("wait for the command", error))?;
        self.check_start().map(|()| ending.status())
    }

    /// Use this within `SignalGate::while_deferring_endings`, so that no signal ends us and leaves the child behind.
    pub fn watch_until(&mut self, deadline: Option<Instant>, signals: &SignalGate) -> Result<Watched> {
        let mut inbox = Inbox::new(signals.endings().with(SIGCHLD));
        loop {
            let ending = self.reap().map_err(|error| Failure::system("wait for a helper", error))?;
            self.read_output();
            if let Some(ending) = ending {
                self.has_ended = true;
                return self.check_start().map(|()| Watched::Ended(ending.status()));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Watched::StillRunning);
            }
            let arrival = inbox.next(deadline, self.output.as_ref().map(AsFd::as_fd));
            if let Some(arrival) = arrival.filter(|arrival| signals.endings().contains(arrival.signal)) {
                return Ok(Watched::Interrupted(arrival));
            }
        }
    }

    /// Watches it until the deadline or a stop request, and then kills whatever is left of it and its descendants.
    /// Returns its status, if it ended in time.
    pub fn finish_by(&mut self, deadline: Option<Instant>, signals: &SignalGate) -> Result<Option<u8>> {
        let watched = self.watch_until(deadline, signals)?;
        self.finish(watched, signals)
    }

    /// As `finish_by`, after a watch that is over.
    pub fn finish(&mut self, watched: Watched, signals: &SignalGate) -> Result<Option<u8>> {
        self.kill(signals)?;
        match watched {
            Watched::Ended(status) => Ok(Some(status)),
            Watched::StillRunning => Ok(None),
            Watched::Interrupted(arrival) => Err(Failure::stopped_by(arrival.signal)),
        }
    }

    /// Kills it, unless it has ended, and its descendants.
    pub fn kill(&mut self, signals: &SignalGate) -> Result<()> {
        let mut watched = Watched::StillRunning;
        if !self.has_ended {
            // They are looked for first, since a parent that dies hides whose children they were.
            self.descendants();
            // This fails only if the child is beyond our reach.
            let _ = signal::send(self.pid, SIGKILL);
            watched = self.watch_until(Some(Instant::now() + KILL_PATIENCE), signals)?;
        }
        self.family.iter_mut().for_each(|family| family.kill(None));
        self.reap_orphans();
        if let Watched::Interrupted(arrival) = watched { Err(Failure::stopped_by(arrival.signal)) } else { Ok(()) }
    }

    /// Once it has ended on a stop request, gives its descendants some time to do the same, and kills the rest.
    pub fn outlast_descendants(&mut self, deadline: Option<Instant>, signals: &SignalGate) -> Result<()> {
        let end = earlier(deadline, Some(Instant::now() + DrainPolicy::USUAL.timeout));
        let mut exists = || self.family.as_mut().is_some_and(|family| family.exists(None));
        while exists() && end.is_some_and(|end| Instant::now() < end) && signals.check_for_ending().is_ok() {
            nap(Duration::from_millis(10));
        }
        self.kill(signals)
    }

    pub fn descendants(&mut self) -> Vec<Pid> {
        self.family.as_mut().map(|family| family.descendants(None)).unwrap_or_default()
    }

    pub fn output(&self) -> &[u8] {
        &self.kept_output
    }

    /// The end of the last line that it printed.
    pub fn last_words(&self) -> String {
        const LONGEST: usize = 300;
        let line = self.kept_output.trim_ascii().lines().next_back().unwrap_or_default();
        Shown(&line[line.len().saturating_sub(LONGEST)..]).to_string()
    }

    /// PID 1 reaps all orphans. Elsewhere, a child that we inherited may be the command's to reap after exec.
    fn may_reap_any_child(&self) -> bool {
        is_init() || self.family.as_ref().is_some_and(Family::has_all_our_children)
    }

    fn reap_orphans(&self) {
        while self.may_reap_any_child() && matches!(sys::process::next_change(), Ok(Some(_))) {}
    }

    fn reap(&self) -> nix::Result<Option<Ending>> {
        if !self.may_reap_any_child() {
            return sys::process::reap_if_ended(self.pid);
        }
        while let Some((pid, change)) = sys::process::next_change()? {
            if let (true, Change::Ended(ending)) = (pid == self.pid, change) {
                return Ok(Some(ending));
            }
        }
        Ok(None)
    }

    /// Reads as much as a pipe usually holds, and never blocks.
    fn read_output(&mut self) {
        let Some(output) = &mut self.output else { return };
        if descriptors::is_ready(output.as_fd(), PollFlags::POLLIN, Duration::ZERO) != Ok(true) {
            return;
        }
        let mut chunk = [0; 64 * 1024];
        match retry(|| output.read(&mut chunk)) {
            // The output only adds detail to a message.
            Ok(0) | Err(_) => self.output = None,
            Ok(length) => self.kept_output.extend_from_slice(&chunk[..length]),
        }
        if self.kept_output.len() > 2 * KEPT_OUTPUT {
            self.kept_output.drain(..KEPT_OUTPUT);
        }
    }
}

fn start_failure(errno: Errno) -> Failure {
    Failure::system("start a process", errno)
}
