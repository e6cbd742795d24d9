//! Starts a program, by exec or as a child, with the state that we were started with.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, getpid, setpgid, setsid};
use tracing::warn;

use super::lookup::Program;
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::terminal::Terminal;
use crate::os::{descriptors, executable, files, processes};
use crate::plan::{Command, Grouping};
use crate::process::{Child, Lifetime, StartError};
use crate::report::{Failure, Result};
use crate::sys;
use crate::sys::fd::{self, STDERR, STDOUT};
use crate::sys::signal::SignalSet;
use crate::sys::signal_state::SignalState;

/// systemd's variables that say which process its sockets and its watchdog are meant for.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

/// A program that is ready to start. Its files are found and its environment is built.
pub struct Launch<'a> {
    command: &'a Command,
    pub program: Program,
    environment: Environment,
    /// The variables that name us, and must name the child. Only the child can fill them in.
    pid_variables: Vec<&'static str>,
    pub signals: SignalState,
    /// The lock's descriptor, if the program is to inherit it.
    pub lock: Option<BorrowedFd<'a>>,
    stdin: Option<OwnedFd>,
    pub stdout: Option<OwnedFd>,
    stderr_joins_stdout: bool,
    pub grouping: Grouping,
    /// A terminal to hand to the program's own group.
    pub terminal: Option<&'a Terminal>,
}

impl<'a> Launch<'a> {
    pub fn new(command: &'a Command, environment: Environment, signals: SignalState) -> Result<Self> {
        let stdin = command.stdin_is_empty.then(empty_input).transpose();
        Ok(Self {
            command,
            program: Program::find(command, &environment),
            environment,
            pid_variables: Vec::new(),
            signals,
            lock: None,
            stdin: stdin.map_err(|error| Failure::system("open the command's input", error))?,
            stdout: None,
            stderr_joins_stdout: command.stderr_joins_stdout,
            grouping: Grouping::Shared,
            terminal: None,
        })
    }

    /// Fails only for what is sure to keep it from starting.
    pub fn check_can_start(&self) -> Result<()> {
        self.program.check_can_start(&self.environment)
    }

    /// Makes the child the process that systemd's variables name, if they name us.
    pub fn take_our_place_with_systemd(&mut self) {
        let names_us = |name: &&str| self.environment.get(name).and_then(processes::pid_in) == Some(getpid());
        self.pid_variables = PID_VARIABLES.into_iter().filter(names_us).collect();
        if self.pid_variables.contains(&"LISTEN_PID") {
            // This is systemd's second name for us, and it would contradict the new one.
            self.environment.remove("LISTEN_PIDFDID");
        }
    }

    /// Becomes the program, and returns only if that fails.
    pub fn exec(mut self) -> Failure {
        // If stderr is closed, there is nothing to put back.
        let own_stderr = if self.stderr_joins_stdout { fd::duplicate(STDERR.as_raw_fd()).ok() } else { None };
        let failure = self.become_program().explain(|refusal| self.program.explain(refusal));
        // Our message belongs on our own stderr, and a broken one must not cost the exit status. If
        // either call fails, the message is still worth trying.
        let _ = self.signals.block_exactly(SignalSet::ALL);
        if let Some(own_stderr) = own_stderr {
            let _ = dup2_stderr(own_stderr);
        }
        failure
    }

    pub fn spawn(mut self) -> Result<Child> {
        let child = self.start_child(None, Lifetime::Free)?;
        if self.grouping.has_own_group() {
            // Both sides do this, so that the group exists before we signal it. Our call fails only if
            // the child's came first.
            let _ = setpgid(child.watch.pid, Pid::from_raw(0));
        }
        Ok(child)
    }

    /// Starts one try of a helper, with its output kept for us. All that it starts ends with it.
    pub fn spawn_try(mut self) -> Result<Child> {
        self.grouping = Grouping::OwnGroup;
        self.spawn_captured(Lifetime::TiedWithDescendants)
    }

    /// Starts it with no input, and with its stdout and stderr kept for us.
    pub(super) fn spawn_captured(mut self, lifetime: Lifetime) -> Result<Child> {
        let pipe_failure = |error| Failure::system("make a pipe", error);
        let (reader, writer) = descriptors::pipe().map_err(pipe_failure)?;
        self.stdin = Some(empty_input().map_err(pipe_failure)?);
        (self.stdout, self.stderr_joins_stdout) = (Some(writer), true);
        self.start_child(Some(reader), lifetime)
    }

    fn start_child(&mut self, output: Option<File>, lifetime: Lifetime) -> Result<Child> {
        let program = self.program.clone();
        Child::start(output, lifetime, || self.become_program(), Box::new(move |refusal| program.explain(refusal)))
    }

    fn become_program(&mut self) -> StartError {
        for name in &self.pid_variables {
            self.environment.set(name, &getpid().to_string());
        }
        if let Err(errno) = self.set_up_process() {
            return StartError::Setup(errno.into());
        }
        let Err(refusal) = self.program.candidates.first_that_runs::<Infallible>(|path| Err(self.exec_file(path)));
        StartError::Exec(refusal)
    }

    fn exec_file(&self, path: &Path) -> io::Error {
        let (words, environment) = (&self.command.words, self.environment.entries());
        let error = sys::process::exec(path, words, environment);
        if error.errno() == Errno::ENOEXEC && self.command.shell_fallback && !executable::is_elf(path) {
            let shell = Path::new("/bin/sh");
            // If there is no shell, the missing `#!` is still the thing to report.
            sys::process::exec(shell, &[&[shell.into(), path.into()], &words[1..]].concat(), environment);
        }
        error
    }

    /// Nothing here opens a file.
    fn set_up_process(&self) -> nix::Result<()> {
        self.enter_group()?;
        // This comes before the redirection, so that its warnings go to our own stderr.
        set_priorities(self.command);
        if let Some(mask) = self.command.umask {
            sys::process::set_umask(mask)?;
        }
        if let Some(lock) = self.lock {
            fcntl(lock, FcntlArg::F_SETFD(FdFlag::empty()))?;
        }
        self.redirect()?;
        if !self.command.reset_sigchld {
            self.signals.restore_sigchld()?;
        }
        if self.command.unblocks_signals {
            self.signals.block_exactly(SignalSet::NONE)
        } else {
            self.signals.restore_mask()
        }
    }

    fn enter_group(&self) -> nix::Result<()> {
        match self.grouping {
            Grouping::Shared => {}
            Grouping::OwnGroup | Grouping::SignalledGroup => {
                setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
                if let Some(terminal) = self.terminal {
                    terminal.give_to(getpid());
                }
            }
            Grouping::SignalledSession => {
                setsid()?;
                // There may be no terminal, or it may belong to a shell's session. The command runs without it then.
                let _ = fd::attach_to_terminal();
            }
        }
        Ok(())
    }

    fn redirect(&self) -> nix::Result<()> {
        if let Some(stdin) = &self.stdin {
            dup2_stdin(stdin)?;
        }
        if let Some(stdout) = &self.stdout {
            dup2_stdout(stdout)?;
        }
        if self.stderr_joins_stdout {
            dup2_stderr(STDOUT)?;
        }
        Ok(())
    }
}

/// An image may have no /dev/null. A pipe with no writer reads the same.
fn empty_input() -> nix::Result<OwnedFd> {
    files::open(Path::new("/dev/null"), OFlag::O_RDONLY, 0).or_else(|_| Ok(descriptors::pipe()?.0)).map(OwnedFd::from)
}

/// A component that runs at the usual priority is better than one that does not run.
fn set_priorities(command: &Command) {
    let niceness = command.niceness_adjustment.map(sys::process::add_niceness);
    let io_priority = command.io_priority.map(|io| sys::process::set_io_priority(io.class, io.level));
    for (option, answer) in [("--nice", niceness), ("--ionice", io_priority)] {
        if let Some(Err(errno)) = answer {
            warn!(command = %files::show_command(command.name()), "going on without {option}: {}; add the SYS_NICE capability", errno.text());
        }
    }
}
