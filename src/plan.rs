//! What a command line asks for, as plain data. Nothing here says which command line it was.

use std::ffi::CStr;
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::path::Path;
use std::time::Duration;

use crate::sys::signal::Signal;

/// Arguments, as the kernel passed them.
pub type Words = &'static [&'static CStr];

pub enum Request {
    Run(Box<Plan>),
    Check(Command),
    Started,
    Install(&'static Path),
    Print(String),
}

pub struct Plan {
    pub signals: Signals,
    pub waiting: Waiting,
    pub dependencies: Vec<Dependency>,
    pub lock: Option<Lock>,
    pub free_ports: Vec<u16>,
    /// Tell on stdout how long the lock took and what is run.
    pub narrate: bool,
    pub job: Job,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Signals {
    /// TERM, INT, HUP and QUIT end a wait, and the others are held back.
    Managed,
    /// Each does to us what it would do to any program.
    Untouched,
}

pub struct Waiting {
    pub patience: Patience,
    pub conflict_status: u8,
    /// Check the command before a wait, and show what we wait for in messages and in our name.
    pub attentive: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    None,
    Limited(Duration),
    Unlimited,
}

impl From<Option<Duration>> for Patience {
    fn from(timeout: Option<Duration>) -> Self {
        match timeout {
            Some(Duration::ZERO) => Self::None,
            Some(limit) => Self::Limited(limit),
            None => Self::Unlimited,
        }
    }
}

pub struct Dependency {
    /// As the user wrote it.
    pub text: &'static [u8],
    pub endpoint: Endpoint,
}

pub enum Endpoint {
    File(&'static Path),
    Unix(&'static Path, nix::sys::socket::UnixAddr),
    /// Any one of these addresses.
    Tcp(Vec<SocketAddr>),
}

pub struct Lock {
    pub target: LockTarget,
    pub kind: LockKind,
    /// An fcntl lock on these bytes, in place of flock(2).
    pub range: Option<ByteRange>,
    /// Whether to open the file for writing and try again if the lock call asks for that, as NFS does.
    pub reopen_for_writing: bool,
    pub command_inherits: bool,
}

#[derive(Clone, Copy)]
pub enum LockTarget {
    Path(&'static Path, Creation),
    Descriptor(RawFd),
}

#[derive(Clone, Copy)]
pub enum Creation {
    /// With exactly this mode, and never through a dangling symlink.
    Exact(u32),
    /// As open(2) does it: 0666 less the umask, wherever a symlink leads.
    Ordinary,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LockKind {
    Exclusive,
    Shared,
    Unlock,
}

#[derive(Clone, Copy, Default)]
pub struct ByteRange {
    pub start: i64,
    pub length: i64,
}

pub enum Job {
    /// Exit, leaving the lock on the descriptor that our caller shares with us.
    Nothing,
    Pause(Adoption),
    Exec(Command, Option<LogFile>),
    /// Start the command and wait for it, without the duties of an init.
    Await(Command),
    Supervise(Command, Supervision),
}

impl Job {
    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Nothing | Self::Pause(_) => None,
            Self::Exec(command, _) | Self::Await(command) | Self::Supervise(command, _) => Some(command),
        }
    }

    pub fn adoption(&self) -> Adoption {
        match self {
            Self::Pause(adoption) | Self::Supervise(_, Supervision { adoption, .. }) => *adoption,
            _ => Adoption::default(),
        }
    }
}

pub struct Command {
    /// Never empty. A first word without a slash is looked for in PATH.
    pub words: Words,
    /// The lock path that came before it, if an error should ask whether that was the program.
    pub after_lock: Option<&'static Path>,
    /// Do as execvp does: hand a file of no known format to /bin/sh.
    pub shell_fallback: bool,
    /// Start it with SIGCHLD's default action, even if we were started with it ignored.
    pub reset_sigchld: bool,
}

impl Command {
    pub fn name(&self) -> &'static Path {
        crate::files::path_of_word(self.words[0])
    }
}

/// Our ties to processes other than the command.
#[derive(Clone, Copy, Default)]
pub struct Adoption {
    pub subreaper: bool,
    pub parent_death_signal: Option<Signal>,
}

pub struct Supervision {
    pub adoption: Adoption,
    pub drain_timeout: Duration,
    pub kill_after: Option<Duration>,
    pub signal_group: bool,
    /// Later entries win. A target of 0 drops the signal.
    pub rewrites: Vec<(Signal, Signal)>,
    pub successful_statuses: Vec<u8>,
    pub unlock_port: Option<u16>,
    pub log: Option<(LogFile, Pumping)>,
}

impl Default for Supervision {
    fn default() -> Self {
        Self {
            adoption: Adoption::default(),
            drain_timeout: Duration::from_secs(5),
            kill_after: None,
            signal_group: false,
            rewrites: Vec::new(),
            successful_statuses: Vec::new(),
            unlock_port: None,
            log: None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct LogFile {
    pub path: &'static Path,
    pub includes_stderr: bool,
}

/// The log features that need a process between the command and the file. The default needs none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Pumping {
    pub also_stdout: bool,
    pub size_limit: Option<u64>,
    pub age_limit: Option<Duration>,
}
