//! A child process: the command, a helper, a loader that we ask, or one try at a server.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use libc::{SIGCHLD, SIGKILL, SIGTERM};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::PollFlags;
use nix::unistd::{Pid, setpgid};

use super::descendants::{Descendants, Search};
use super::reaper::{self, Watch};
use super::signal_receiver::SignalReceiver;
use super::signals::SignalGate;
use crate::os::descriptors;
use crate::os::environment::ExecError;
use crate::os::errors::{SystemError, retry};
use crate::os::text::Shown;
use crate::report::{Failure, Result};
use crate::sys::process::Children;
use crate::sys::signal::{Arrival, Signal, SignalSet};

/// How much of the end of its output we keep, at least.
const KEPT_OUTPUT: usize = 256 * 1024;
/// Only a hung disk keeps a killed process from ending within this time.
const KILL_TIMEOUT: Duration = Duration::from_millis(300);

/// Why a process did not become the program. A child sends this through a pipe that a successful exec closes.
pub enum StartError {
    Setup(io::Error),
    Exec(ExecError),
}

impl StartError {
    /// Stands in the pipe where a failed exec has its candidate's position.
    const IN_SETUP: i32 = -1;

    /// Tells the parent, and returns the child's exit status.
    fn send(self, pipe: impl AsFd) -> u8 {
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

    pub fn explain(self, explain_exec: impl FnOnce(ExecError) -> Failure) -> Failure {
        match self {
            Self::Setup(error) => Failure::system("prepare the command's process", error),
            Self::Exec(refusal) => explain_exec(refusal),
        }
    }
}

pub enum Watched {
    Ended(u8),
    StillRunning,
    /// One of the signals that end a wait has come.
    Interrupted(Arrival),
}

/// How long a child may live.
#[derive(Clone, Copy)]
pub enum Lifetime {
    /// It may outlive us.
    Free,
    /// It ends with us at the latest.
    Tied,
    /// So does all that it starts, and that ends with it too.
    TiedWithDescendants,
}

type ExplainExec = Box<dyn FnOnce(ExecError) -> Failure>;

pub struct Child {
    pub watch: Watch,
    /// What makes it end at once.
    end_signal: Signal,
    /// The pipe for a `StartError`, until the exec is done or has failed.
    start: Option<(File, ExplainExec)>,
    output: Option<File>,
    kept_output: Vec<u8>,
}

impl Child {
    /// Forks, and returns while the child is still on its way to exec. `output` is what it will write to.
    pub fn start(
        output: Option<File>,
        lifetime: Lifetime,
        exec: impl FnOnce() -> StartError,
        explain: ExplainExec,
    ) -> Result<Self> {
        let (reader, writer) = descriptors::pipe().map_err(start_failure)?;
        // No read may block, not even if a copy of the other end stays open.
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map_err(start_failure)?;
        let (forked, end_signal) = match lifetime {
            Lifetime::Free => (reaper::fork(|_| exec().send(writer)), SIGKILL),
            Lifetime::Tied => (reaper::fork_tied(SIGKILL, |_| exec().send(writer)), SIGKILL),
            Lifetime::TiedWithDescendants => (reaper::fork_tied(SIGTERM, |_| run_as_subreaper(exec, &writer)), SIGTERM),
        };
        let watch = forked.map_err(start_failure)?;
        Ok(Self { watch, end_signal, start: Some((reader, explain)), output, kept_output: Vec::new() })
    }

    /// Does work that can block without end in a copy of this process. An error becomes its output and status 1.
    pub fn fork(work: impl FnOnce() -> std::result::Result<(), String>) -> Result<Self> {
        Self::fork_without(&[], work)
    }

    /// As `fork`, but the copy first closes these descriptors.
    pub fn fork_without(closed: &[RawFd], work: impl FnOnce() -> std::result::Result<(), String>) -> Result<Self> {
        let (reader, writer) = descriptors::pipe().map_err(start_failure)?;
        let forked = reaper::fork_tied(SIGKILL, |forked| {
            forked.close_parents_descriptors(closed);
            let Err(error) = work() else { return 0 };
            // If this fails, the parent still has the status.
            let _ = descriptors::write_all(writer, error.as_bytes());
            1
        });
        let watch = forked.map_err(start_failure)?;
        Ok(Self { watch, end_signal: SIGKILL, start: None, output: Some(reader), kept_output: Vec::new() })
    }

    /// Until the exec is done or has failed, this becomes readable when it is.
    pub fn start_pipe(&self) -> Option<BorrowedFd<'_>> {
        self.start.as_ref().map(|(pipe, _)| pipe.as_fd())
    }

    /// Fails if the exec did. Call this once `start_pipe` is readable, or the child has ended.
    pub fn check_start(&mut self) -> Result<()> {
        let Some((pipe, explain)) = self.start.take() else { return Ok(()) };
        StartError::receive(pipe).map_or(Ok(()), |error| Err(error.explain(explain)))
    }

    /// Blocks until it has ended, and returns its status. Signals do to us what they would do to any program.
    pub fn wait(mut self) -> Result<u8> {
        let ending = self.watch.clone().wait().map_err(|error| Failure::system("wait for the command", error))?;
        self.check_start().map(|()| ending.status())
    }

    /// Use this within `SignalGate::while_deferring_endings`, so that no signal ends us and leaves the child behind.
    pub fn watch_until(&mut self, deadline: Option<Instant>, signals: &SignalGate) -> Result<Watched> {
        let mut receiver = SignalReceiver::new(signals.endings().with(SIGCHLD));
        loop {
            reaper::collect().map_err(|error| Failure::system("wait for a helper", error))?;
            self.read_output();
            if let Some(ending) = self.watch.take_ending() {
                return self.check_start().map(|()| Watched::Ended(ending.status()));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Watched::StillRunning);
            }
            let arrival = receiver.next(deadline, self.output.as_ref().map(AsFd::as_fd));
            if let Some(arrival) = arrival.filter(|arrival| signals.endings().contains(arrival.signal)) {
                return Ok(Watched::Interrupted(arrival));
            }
        }
    }

    /// Ends it, unless the watch has seen it end, and returns its status if it has. This fails after a stop request.
    pub fn finish(&self, watched: Watched) -> Result<Option<u8>> {
        if self.watch.send(self.end_signal).is_ok() {
            reaper::outlast(Children::One(self.watch.pid), Some(Instant::now() + KILL_TIMEOUT));
        }
        match watched {
            Watched::Ended(status) => Ok(Some(status)),
            Watched::StillRunning => Ok(None),
            Watched::Interrupted(arrival) => Err(Failure::stopped_by(arrival.signal)),
        }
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

    /// Reads as much as a pipe usually holds, and never blocks.
    pub fn read_output(&mut self) {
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

/// Runs a program, and kills it and all that it has started when it ends or we get TERM. Returns its status.
///
/// This is a process of its own, so that every orphan that it adopts is the program's. PID 1 gets strangers' too.
fn run_as_subreaper(exec: impl FnOnce() -> StartError, start_pipe: &OwnedFd) -> u8 {
    // A KILL for our parent's group must leave us to tidy up. If this fails, it does not.
    let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
    let search = Search::choose();
    let program = match reaper::fork(|_| exec().send(start_pipe)) {
        Ok(program) => program,
        Err(errno) => return StartError::Setup(errno.into()).send(start_pipe),
    };
    let mut receiver = SignalReceiver::new(SignalSet::of(SIGCHLD).with(SIGTERM));
    while reaper::collect().is_ok()
        && !program.is_reaped()
        && receiver.next(None, None).is_none_or(|arrival| arrival.signal != SIGTERM)
    {}
    let mut descendants = Descendants::of(&program, search);
    descendants.kill();
    descendants.warn_of_survivors("a helper");
    program.take_ending().map_or(1, |ending| ending.status())
}

fn start_failure(errno: Errno) -> Failure {
    Failure::system("start a process", errno)
}
