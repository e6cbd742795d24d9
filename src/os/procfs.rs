//! What /proc shows about a process. It may not be mounted.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::FileStat;
use nix::unistd::Pid;

use super::text::{Shown, number, words_of};
use super::{files, streams};

/// One of the columns of a table, counted from 0.
pub fn column(line: &[u8], index: usize) -> &[u8] {
    words_of(line).nth(index).unwrap_or_default()
}

pub fn pid_in(digits: &[u8]) -> Option<Pid> {
    Some(Pid::from_raw(number(digits, 10)?.try_into().ok()?))
}

pub fn listed_ids() -> nix::Result<Vec<Pid>> {
    let mut ids = Vec::new();
    files::for_each_name(Path::new("/proc"), &mut |name| ids.extend(pid_in(name)))?;
    Ok(ids)
}

/// Our own id as /proc counts it. That differs from getpid if /proc belongs to an outer namespace.
pub fn own_id() -> nix::Result<Pid> {
    pid_in(files::bytes_of(&files::read_link(Path::new("/proc/self"))?)).ok_or(Errno::ENOENT)
}

pub fn path_for(pid: Pid, name: &str) -> String {
    format!("/proc/{}/{name}", pid.as_raw())
}

pub fn read(pid: Pid, name: &str) -> nix::Result<Vec<u8>> {
    streams::read_up_to(files::open(Path::new(&path_for(pid, name)), OFlag::O_RDONLY, 0)?.as_fd(), usize::MAX)
}

pub fn read_link(pid: Pid, name: &str) -> nix::Result<OsString> {
    files::read_link(Path::new(&path_for(pid, name))).map(OsString::from)
}

/// The file that a process runs.
pub fn program_of(pid: Pid) -> nix::Result<FileStat> {
    files::stat(Path::new(&path_for(pid, "exe")))
}

/// Part of /proc/PID/stat, which anyone may read.
pub struct Process {
    pub pid: Pid,
    pub name: Vec<u8>,
    /// A letter, such as `S` for sleeping.
    pub state: u8,
    pub parent: Pid,
    /// False of a forked copy of its parent.
    pub has_called_exec: bool,
    pub is_kernel_thread: bool,
}

impl Process {
    pub fn read(pid: Pid) -> nix::Result<Self> {
        const FORKED_WITHOUT_EXEC: u64 = 0x40;
        const KERNEL_THREAD: u64 = 0x20_0000;
        let line = read(pid, "stat")?;
        let parse = || {
            // The name is in parentheses, and may contain some.
            let start = line.iter().position(|&byte| byte == b'(')?;
            let end = line.iter().rposition(|&byte| byte == b')')?;
            let columns = &line[end + 1..];
            let flags = number(column(columns, 6), 10)?;
            Some(Self {
                pid,
                name: line.get(start + 1..end)?.to_vec(),
                state: *column(columns, 0).first()?,
                parent: pid_in(column(columns, 1))?,
                has_called_exec: flags & FORKED_WITHOUT_EXEC == 0,
                is_kernel_thread: flags & KERNEL_THREAD != 0,
            })
        };
        // The file is empty if the process ended while we read it.
        parse().ok_or(Errno::ESRCH)
    }

    /// Whether it has ended, and only waits to be reaped.
    pub fn is_dead(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    /// Such as `PID 7 (etcd)`.
    pub fn describe(&self) -> String {
        format!("PID {} ({})", self.pid.as_raw(), Shown(&self.name))
    }
}
