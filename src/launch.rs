//! Start the command, by exec or as a child, with the state that we were started with.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::unistd::{Pid, dup2_stderr, dup2_stdout, getpid, setpgid};

use crate::output::Output;
use crate::plan::Command;
use crate::report::{Failure, Result};
use crate::supervise::Terminal;
use crate::sys::signal::{self, Disposition, SignalSet};
use crate::sys::{self, process, start};
use crate::text::number;
use crate::{diagnose, files};

/// The signal state that we change for ourselves and owe to the command.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: SignalSet,
    sigchld_ignored: bool,
}

impl Inherited {
    pub fn block_all_signals() -> Result<Self> {
        let mask = signal::set_mask(SignalSet::ALL).map_err(|errno| Failure::system("block signals", errno))?;
        Ok(Self { mask, sigchld_ignored: false })
    }

    pub fn restore_mask(self) -> Result<()> {
        signal::set_mask(self.mask).map(drop).map_err(|errno| Failure::system("unblock signals", errno))
    }

    /// With SIGCHLD ignored, the kernel would reap our children itself and tell us nothing.
    pub fn watch_children(self) -> Result<Self> {
        let before =
            Disposition::DEFAULT.apply_to(libc::SIGCHLD).map_err(|errno| Failure::system("watch children", errno))?;
        Ok(Self { sigchld_ignored: before == Disposition::IGNORE, ..self })
    }
}

/// What happens to a process just before it becomes the command.
pub struct Setup<'a> {
    inherited: Inherited,
    output: Option<&'a Output>,
    pub own_group: bool,
    /// A terminal to hand to that group.
    pub terminal: Option<&'a Terminal>,
    /// LISTEN_PID names the supervisor, and must name the command.
    pub takes_over_sockets: bool,
}

impl<'a> Setup<'a> {
    pub fn new(inherited: Inherited, output: Option<&'a Output>) -> Self {
        Self { inherited, output, own_group: false, terminal: None, takes_over_sockets: false }
    }

    fn apply(&self, command: &Command) -> nix::Result<()> {
        if self.own_group {
            setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
            if let Some(terminal) = self.terminal {
                terminal.give_to(getpid());
            }
        }
        if let Some(output) = self.output {
            dup2_stdout(&output.destination)?;
            if output.log.includes_stderr {
                dup2_stderr(&output.destination)?;
            }
        }
        if command.reset_sigchld {
            Disposition::DEFAULT.apply_to(libc::SIGCHLD)?;
        } else if self.inherited.sigchld_ignored {
            Disposition::IGNORE.apply_to(libc::SIGCHLD)?;
        }
        signal::set_mask(self.inherited.mask).map(drop)
    }
}

pub fn is_socket_activated() -> bool {
    start::variable("LISTEN_PID").is_some_and(|pid| number(pid.to_bytes(), 10) == Some(getpid().as_raw() as u64))
}

/// The files that a command's name can mean, in the order to try them.
pub fn candidates(name: &CStr) -> Vec<CString> {
    if name.is_empty() || name.to_bytes().contains(&b'/') {
        return vec![name.to_owned()];
    }
    let mut found = Vec::new();
    for directory in start::variable("PATH").unwrap_or(c"/bin:/usr/bin").to_bytes().split(|&byte| byte == b':') {
        let path = files::path_of(directory).join(files::path_of_word(name));
        if !matches!(files::lstat(&path), Err(Errno::ENOENT | Errno::ENOTDIR)) {
            found.extend(CString::new(files::bytes_of(&path)));
        }
    }
    found
}

/// Why a process did not become the command.
#[derive(Clone, Copy)]
enum Setback {
    Setup(Errno),
    /// With the position of the candidate to blame.
    Exec(usize, Errno),
}

impl Setback {
    fn explain(self, command: &Command, candidates: &[CString]) -> Failure {
        match self {
            Self::Setup(errno) => Failure::system("prepare the command's process", errno),
            Self::Exec(index, errno) => {
                diagnose::exec_failure(command, candidates.get(index).map(|path| files::path_of_word(path)), errno)
            }
        }
    }

    /// A child reports through a pipe, because under qemu-user it does not share our memory.
    fn send(self, pipe: BorrowedFd) {
        let (position, errno) = match self {
            Self::Setup(errno) => (u8::MAX, errno),
            Self::Exec(index, errno) => (index.min(usize::from(u8::MAX - 1)) as u8, errno),
        };
        let _ = files::write_all(pipe, &[position, errno as u8]);
    }

    fn receive(pipe: BorrowedFd) -> Option<Self> {
        let mut report = [0; 2];
        if files::read(pipe, &mut report) != Ok(report.len()) {
            return None;
        }
        let errno = Errno::from_raw(report[1].into());
        Some(if report[0] == u8::MAX { Self::Setup(errno) } else { Self::Exec(report[0].into(), errno) })
    }
}

fn become_command(command: &Command, candidates: &[CString], setup: &Setup) -> Setback {
    let mut environment: Vec<&CStr> = start::environment().collect();
    let own_listen_pid;
    if setup.takes_over_sockets {
        own_listen_pid = CString::new(format!("LISTEN_PID={}", getpid().as_raw())).unwrap_or_default();
        // systemd's second name for the supervisor would contradict the new one.
        environment.retain(|entry| !entry.to_bytes().starts_with(b"LISTEN_PIDFDID="));
        for entry in environment.iter_mut().filter(|entry| entry.to_bytes().starts_with(b"LISTEN_PID=")) {
            *entry = &own_listen_pid;
        }
    }
    if let Err(errno) = setup.apply(command) {
        return Setback::Setup(errno);
    }

    let mut setback = Setback::Exec(0, Errno::ENOENT);
    for (index, path) in candidates.iter().enumerate() {
        match exec_file(path, command, &environment) {
            // As in a shell, the search goes on past a file that is denied or incomplete.
            Errno::EACCES => setback = Setback::Exec(index, Errno::EACCES),
            Errno::ENOENT => {}
            errno => return Setback::Exec(index, errno),
        }
    }
    setback
}

fn exec_file(path: &CStr, command: &Command, environment: &[&CStr]) -> Errno {
    const SHELL: &CStr = c"/bin/sh";
    let errno = process::exec(path, command.words, environment);
    if errno == Errno::ENOEXEC && command.shell_fallback && !diagnose::is_elf(files::path_of_word(path)) {
        // If there is no shell, the missing `#!` is still the thing to report.
        process::exec(SHELL, &[&[SHELL, path], &command.words[1..]].concat(), environment);
    }
    errno
}

/// Becomes the command, and returns only if that fails.
pub fn exec(command: &Command, setup: &Setup) -> Failure {
    let own_stderr = setup.output.and_then(|_| sys::fd::duplicate(sys::fd::STDERR).ok());
    let candidates = candidates(command.words[0]);
    let setback = become_command(command, &candidates, setup);
    // Our message belongs on our own stderr, and a broken one must not cost the exit status.
    let _ = signal::set_mask(SignalSet::ALL);
    if let Some(stderr) = own_stderr {
        let _ = dup2_stderr(stderr);
    }
    setback.explain(command, &candidates)
}

/// Starts the command as a child, and returns once it has been executed.
pub fn spawn(command: &Command, setup: &Setup) -> Result<Pid> {
    let failure = |errno| Failure::system("start a process", errno);
    let candidates = candidates(command.words[0]);
    let (reader, writer) = files::pipe().map_err(failure)?;
    let child = process::spawn(&|| {
        become_command(command, &candidates, setup).send(writer.as_fd());
        127
    })
    .map_err(failure)?;
    drop(writer);
    let Some(setback) = Setback::receive(reader.as_fd()) else { return Ok(child) };
    let _ = process::wait_for_exit(child);
    if let Some(terminal) = setup.terminal {
        terminal.take_back_from(child);
    }
    Err(setback.explain(command, &candidates))
}

pub fn run_to_end(command: &Command, inherited: Inherited) -> Result<u8> {
    let child = spawn(command, &Setup::new(inherited.watch_children()?, None))?;
    process::wait_for_exit(child).map_err(|errno| Failure::system("wait for the command", errno))
}

/// Runs a helper program, and passes on each line of its output. Returns its exit status.
pub fn capture(
    words: &[&CStr],
    environment: &[&CStr],
    inherited: Inherited,
    visit: &mut dyn FnMut(&[u8]),
) -> nix::Result<u8> {
    let (reader, writer) = files::pipe()?;
    let child = process::spawn(&|| {
        if dup2_stdout(&writer).and(dup2_stderr(&writer)).and(signal::set_mask(inherited.mask)).is_ok() {
            process::exec(words[0], words, environment);
        }
        127
    })?;
    drop(writer);
    files::for_each_record(reader.as_fd(), b'\n', visit)?;
    process::wait_for_exit(child)
}
