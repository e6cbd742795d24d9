//! A child between fork and exec, and the close-on-exec pipe through which it reports a failure.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::unistd::Pid;

use crate::diagnose;
use crate::os::errors::{number_of, retry};
use crate::os::search::{Candidates, Refusal};
use crate::os::streams;
use crate::plan::Command;
use crate::report::{Failure, Result};
use crate::sys::process;

/// Why a process did not become the program.
pub(super) enum Setback {
    Setup(Errno),
    Exec(Refusal),
}

impl Setback {
    /// Stands in the pipe where a refusal has its candidate's position.
    const IN_SETUP: i32 = -1;

    /// Tells the parent, and returns the child's exit status.
    pub(super) fn send(self, pipe: BorrowedFd) -> u8 {
        let (index, errno, status) = match self {
            Self::Setup(errno) => (Self::IN_SETUP, errno, 71),
            Self::Exec(Refusal { index, errno }) => (index as i32, errno, 127),
        };
        // If this fails, the parent still has the status.
        let _ = streams::write_all(pipe, [index.to_ne_bytes(), number_of(errno).to_ne_bytes()].as_flattened());
        status
    }

    /// `None` if the pipe closed with nothing in it, as it does at a successful exec.
    fn receive(pipe: BorrowedFd) -> nix::Result<Option<Self>> {
        let mut numbers = [[0; 4]; 2];
        if streams::read(pipe, numbers.as_flattened_mut())? == 0 {
            return Ok(None);
        }
        let [index, number] = numbers.map(i32::from_ne_bytes);
        // Going through errno keeps a number that nix has no name for.
        Errno::set_raw(number);
        Ok(Some(match index {
            Self::IN_SETUP => Self::Setup(Errno::last()),
            _ => Self::Exec(Refusal { index: index as usize, errno: Errno::last() }),
        }))
    }

    pub(super) fn explain(self, command: &Command, candidates: &Candidates) -> Failure {
        match self {
            Self::Setup(errno) => Failure::system("prepare the command's process", errno),
            Self::Exec(refusal) => diagnose::command::explain(command, candidates, refusal),
        }
    }
}

pub struct Starting<'a> {
    pub pid: Pid,
    pipe: OwnedFd,
    command: &'a Command,
    candidates: Candidates,
}

pub enum Progress<'a> {
    Pending(Starting<'a>),
    /// The exec is done, or a signal ended the child before it.
    Started,
    Failed(Failure),
}

impl<'a> Starting<'a> {
    pub(super) fn new(pid: Pid, pipe: OwnedFd, command: &'a Command, candidates: Candidates) -> Self {
        Self { pid, pipe, command, candidates }
    }

    pub fn program(&self) -> &'static Path {
        self.command.name()
    }

    /// This becomes readable when there is progress.
    pub fn pipe(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }

    /// Never blocks.
    pub fn progress(self) -> Progress<'a> {
        // If poll fails, `outcome` learns the truth once the child has ended.
        if streams::is_ready(self.pipe(), PollFlags::POLLIN, Duration::ZERO) != Ok(true) {
            return Progress::Pending(self);
        }
        self.outcome().map_or_else(Progress::Failed, |()| Progress::Started)
    }

    /// Call this once the pipe is readable, or the child has ended.
    pub fn outcome(self) -> Result<()> {
        match Setback::receive(self.pipe()) {
            Ok(Some(setback)) => Err(setback.explain(self.command, &self.candidates)),
            // If the pipe cannot be read, the child's exit status still shows a failure.
            Ok(None) | Err(_) => Ok(()),
        }
    }

    /// Blocks until the program has ended, and returns its status.
    pub fn wait(self) -> Result<u8> {
        let status = retry(|| process::wait_for_exit(self.pid));
        let status = status.map_err(|errno| Failure::system("wait for the command", errno))?;
        self.outcome().map(|()| status)
    }
}
