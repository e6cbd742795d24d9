//! A program that is ready to start. Its files are found and its environment is built.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd::{Pid, dup2_stderr, getpid, setpgid};

use super::setup::Setup;
use super::starting::{Setback, Starting};
use crate::diagnose;
use crate::os::environment::Environment;
use crate::os::files::{self, path_of_word};
use crate::os::search::Candidates;
use crate::os::{procfs, streams};
use crate::plan::{Command, Grouping};
use crate::report::{Failure, Result};
use crate::sys::fd::{self, STDERR};
use crate::sys::process;
use crate::sys::signal::SignalSet;
use crate::sys::signal_state::SignalState;

/// systemd's variables that say which process its sockets and its watchdog are meant for.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

pub struct Prepared<'a> {
    command: &'a Command,
    candidates: Candidates,
    environment: Environment,
    /// The variables that name us, and must name the child. Only the child can fill them in.
    pid_variables: Vec<&'static str>,
    signals: SignalState,
    pub setup: Setup<'a>,
}

impl<'a> Prepared<'a> {
    pub fn new(command: &'a Command, environment: Environment, signals: SignalState) -> Result<Self> {
        let candidates = Candidates::find(command.words[0], &environment);
        let stdin = command.stdin_is_empty.then(empty_input).transpose();
        let setup = Setup {
            lock: None,
            stdin: stdin.map_err(|errno| Failure::system("open the command's input", errno))?,
            stdout: None,
            stderr_joins_stdout: command.stderr_joins_stdout,
            grouping: Grouping::Shared,
            terminal: None,
        };
        Ok(Self { command, candidates, environment, pid_variables: Vec::new(), signals, setup })
    }

    pub fn warn_of_lost_capabilities(&self) {
        diagnose::command::warn_of_lost_capabilities(self.command, &self.candidates);
    }

    /// Makes the child the process that systemd's variables name, if they name us.
    pub fn take_our_place_with_systemd(&mut self) {
        for name in PID_VARIABLES {
            if self.environment.get(name).is_some_and(|value| procfs::pid_in(value.to_bytes()) == Some(getpid())) {
                self.pid_variables.push(name);
                if name == "LISTEN_PID" {
                    // This is systemd's second name for us, and it would contradict the new one.
                    self.environment.remove(b"LISTEN_PIDFDID");
                }
            }
        }
    }

    /// Joins the program's stdout and stderr in a pipe, and returns the end to read.
    pub fn capture_output(&mut self) -> Result<OwnedFd> {
        let (reader, writer) = streams::pipe().map_err(|errno| Failure::system("make a pipe", errno))?;
        (self.setup.stdout, self.setup.stderr_joins_stdout) = (Some(writer), true);
        Ok(reader)
    }

    /// Becomes the program, and returns only if that fails.
    pub fn exec(mut self) -> Failure {
        // If stderr is closed, there is nothing to put back.
        let own_stderr = self.setup.stderr_joins_stdout.then(|| fd::duplicate(STDERR.as_raw_fd()).ok()).flatten();
        let failure = self.become_program().explain(self.command, &self.candidates);
        // Our message belongs on our own stderr, and a broken one must not cost the exit status. If
        // either call fails, the message is still worth trying.
        let _ = self.signals.block_exactly(SignalSet::ALL);
        let _ = own_stderr.map(dup2_stderr);
        failure
    }

    /// Forks, and returns while the child is still on its way to exec.
    pub fn spawn(mut self) -> Result<Starting<'a>> {
        let failure = |errno| Failure::system("start a process", errno);
        let (reader, writer) = streams::pipe().map_err(failure)?;
        // No read may block, not even if a copy of the other end stays open.
        streams::set_flags(reader.as_fd(), OFlag::O_NONBLOCK).map_err(failure)?;
        let pid = process::fork(|_| self.become_program().send(writer.as_fd())).map_err(failure)?;
        if self.setup.grouping.has_own_group() {
            // Both sides do this, so that the group exists before we signal it. Our call fails only if
            // the child's came first.
            let _ = setpgid(pid, Pid::from_raw(0));
        }
        Ok(Starting::new(pid, reader, self.command, self.candidates))
    }

    fn become_program(&mut self) -> Setback {
        for name in &self.pid_variables {
            self.environment.set(name.as_bytes(), getpid().as_raw().to_string().as_bytes());
        }
        if let Err(errno) = self.setup.apply(self.command, self.signals) {
            return Setback::Setup(errno);
        }
        match self.candidates.first_that_runs(&mut |path| Err(self.exec_file(path))) {
            Err(refusal) => Setback::Exec(refusal),
            Ok(_) => unreachable!("exec returned without an error"),
        }
    }

    fn exec_file(&self, path: &CStr) -> Errno {
        const SHELL: &CStr = c"/bin/sh";
        let (words, environment) = (self.command.words, self.environment.entries());
        let errno = process::exec(path, words, environment);
        if errno == Errno::ENOEXEC && self.command.shell_fallback && !diagnose::command::is_elf(path_of_word(path)) {
            // If there is no shell, the missing `#!` is still the thing to report.
            process::exec(SHELL, &[&[SHELL, path], &words[1..]].concat(), environment);
        }
        errno
    }
}

/// An image may have no /dev/null. A pipe with no writer reads the same.
fn empty_input() -> nix::Result<OwnedFd> {
    files::open(Path::new("/dev/null"), OFlag::O_RDONLY, 0).or_else(|_| Ok(streams::pipe()?.0))
}
