//! Start the command, by exec or as a child, with the state that we were started with.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::os::fd::AsFd;

use nix::errno::Errno;
use nix::unistd::{Pid, dup2_stderr, dup2_stdout, getpid, setpgid};

use crate::output::Output;
use crate::plan::Command;
use crate::report::{self, Failure, Result};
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

fn become_command(command: &Command, setup: &Setup) -> Failure {
    let candidates = candidates(command.words[0]);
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
        return Failure::system("prepare the command's process", errno);
    }

    let (mut blamed, mut reason) = (candidates.first(), Errno::ENOENT);
    for path in &candidates {
        let errno = exec_file(path, command, &environment);
        if errno != Errno::ENOENT {
            (blamed, reason) = (Some(path), errno);
        }
        // As in a shell, the search goes on past a file that is denied or lacks its interpreter.
        if !matches!(errno, Errno::ENOENT | Errno::EACCES) {
            break;
        }
    }
    diagnose::exec_failure(command, blamed.map(|path| files::path_of_word(path)), reason)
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
    let failure = become_command(command, setup);
    // Our message belongs on our own stderr, and a broken one must not cost the exit status.
    let _ = signal::set_mask(SignalSet::ALL);
    if let Some(stderr) = own_stderr {
        let _ = dup2_stderr(stderr);
    }
    failure
}

pub enum Spawned {
    Running(Pid),
    /// The child has said why, and has exited with this status.
    Failed(u8),
}

/// Starts the command as a child, and returns once it has been executed.
pub fn spawn(command: &Command, setup: &Setup) -> Result<Spawned> {
    // The child reports its own failure. Under qemu-user it cannot set this, and then passes for
    // a command that failed in the same way.
    let failed = Cell::new(None);
    let child = process::spawn(&|| {
        let status = report::fatal(&exec(command, setup));
        failed.set(Some(status));
        status
    })
    .map_err(|errno| Failure::system("start a process", errno))?;
    let Some(status) = failed.get() else { return Ok(Spawned::Running(child)) };
    let _ = process::wait_for_exit(child);
    if let Some(terminal) = setup.terminal {
        terminal.take_back_from(child);
    }
    Ok(Spawned::Failed(status))
}

pub fn run_to_end(command: &Command, inherited: Inherited) -> Result<u8> {
    match spawn(command, &Setup::new(inherited.watch_children()?, None))? {
        Spawned::Running(child) => {
            process::wait_for_exit(child).map_err(|errno| Failure::system("wait for the command", errno))
        }
        Spawned::Failed(status) => Ok(status),
    }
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
