//! The processes in our PID namespace, and what /proc shows about them. It may not be mounted.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd::{Pid, getpid};

use super::files;
use super::text::{Shown, number, words_of};
use crate::sys;

pub use crate::sys::process::exists;

pub fn is_init() -> bool {
    getpid().as_raw() == 1
}

pub fn has_own_proc() -> bool {
    own_id().is_ok_and(|own| own == getpid())
}

/// The id of every process but this one.
pub fn others() -> Vec<Pid> {
    let listed = if has_own_proc() { listed_ids().ok() } else { None };
    let (mut ids, own) = (listed.unwrap_or_else(find_without_proc), getpid());
    ids.retain(|&pid| pid != own);
    ids
}

/// As `others`, but without zombies and kernel threads if /proc can tell them apart.
pub fn living_others() -> Vec<Pid> {
    let (mut ids, has_own_proc) = (others(), has_own_proc());
    ids.retain(|&pid| {
        !has_own_proc || !Process::read(pid).is_ok_and(|process| process.is_dead() || process.is_kernel_thread)
    });
    ids
}

/// Asks the kernel about each id in turn. A namespace hands them out from 1, so a container seldom has a higher one.
pub fn find_without_proc() -> Vec<Pid> {
    const HIGHEST: i32 = 65_536;
    (1..=HIGHEST).map(Pid::from_raw).filter(|&pid| exists(pid)).collect()
}

/// One of the columns of a table, counted from 0.
pub fn column(line: &[u8], index: usize) -> &[u8] {
    words_of(line).nth(index).unwrap_or_default()
}

pub fn pid_in(digits: &[u8]) -> Option<Pid> {
    Some(Pid::from_raw(number(digits, 10)?.try_into().ok()?))
}

pub fn listed_ids() -> io::Result<Vec<Pid>> {
    ids_in(Path::new("/proc"))
}

fn ids_in(directory: &Path) -> io::Result<Vec<Pid>> {
    Ok(files::names_in(directory)?.iter().filter_map(|name| pid_in(name.as_bytes())).collect())
}

/// Our children, living or not. The kernel's own list has those that `hidepid` hides, but not every kernel keeps one.
pub fn own_children() -> Vec<Pid> {
    let own = getpid();
    match read(own, &format!("task/{own}/children")) {
        Ok(list) => words_of(&list).filter_map(pid_in).collect(),
        Err(_) => all().iter().filter(|process| process.parent == own).map(|process| process.pid).collect(),
    }
}

/// Our own id as /proc counts it. That differs from getpid if /proc belongs to an outer namespace.
pub fn own_id() -> io::Result<Pid> {
    pid_in(files::bytes_of(&fs::read_link("/proc/self")?)).ok_or(Errno::ENOENT.into())
}

/// Our own program, for reading.
pub fn open_own_file() -> io::Result<File> {
    files::open(Path::new("/proc/self/exe"), OFlag::O_RDONLY, 0)
        .or_else(|_| files::open(&sys::start::executed_path().ok_or(Errno::ENOENT)?, OFlag::O_RDONLY, 0))
}

pub fn path_for(pid: Pid, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

pub fn read(pid: Pid, name: &str) -> io::Result<Vec<u8>> {
    files::read(path_for(pid, name))
}

/// Part of /proc/PID/stat, which anyone may read.
pub struct Process {
    pub pid: Pid,
    /// The id under which /proc has its details. It is `pid`, unless the main thread has ended before the others.
    pub thread: Pid,
    pub name: Vec<u8>,
    /// A letter, such as `S` for sleeping.
    pub state: u8,
    pub parent: Pid,
    pub group: Pid,
    /// In ticks since the boot. With the id, this names one process for good.
    pub start_time: u64,
    /// False of a forked copy of its parent.
    pub has_called_exec: bool,
    pub is_kernel_thread: bool,
}

impl Process {
    pub fn read(pid: Pid) -> io::Result<Self> {
        let main = Self::read_thread(pid)?;
        if !main.is_dead() {
            return Ok(main);
        }
        let threads = ids_in(&path_for(pid, "task")).unwrap_or_default();
        let living = threads.into_iter().filter_map(|id| Self::read_thread(id).ok()).find(|thread| !thread.is_dead());
        Ok(match living {
            Some(Self { thread, state, .. }) => Self { thread, state, ..main },
            None => main,
        })
    }

    fn read_thread(pid: Pid) -> io::Result<Self> {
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
                thread: pid,
                name: line.get(start + 1..end)?.to_vec(),
                state: *column(columns, 0).first()?,
                parent: pid_in(column(columns, 1))?,
                group: pid_in(column(columns, 2))?,
                start_time: number(column(columns, 19), 10)?,
                has_called_exec: flags & FORKED_WITHOUT_EXEC == 0,
                is_kernel_thread: flags & KERNEL_THREAD != 0,
            })
        };
        // The file is empty if the process ended while we read it.
        parse().ok_or(Errno::ESRCH.into())
    }

    /// Whether it has ended, and only waits to be reaped.
    pub fn is_dead(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    /// Such as `PID 7 (etcd)`.
    pub fn describe(&self) -> String {
        format!("PID {} ({})", self.pid, Shown(&self.name))
    }
}

/// Such as `PID 7 (etcd), PID 9 (sleep) and 3 more`.
pub fn describe_all(ids: &[Pid]) -> String {
    const MOST_NAMED: usize = 5;
    let describe = |&pid: &Pid| match Process::read(pid) {
        Ok(process) if has_own_proc() => process.describe(),
        _ => format!("PID {pid}"),
    };
    let names: Vec<_> = ids.iter().take(MOST_NAMED).map(describe).collect();
    match ids.len() - names.len() {
        0 => names.join(", "),
        rest => format!("{} and {rest} more", names.join(", ")),
    }
}

/// Every process that /proc shows us.
pub fn all() -> Vec<Process> {
    listed_ids().unwrap_or_default().into_iter().filter_map(|pid| Process::read(pid).ok()).collect()
}

/// The other processes that have this pipe open, as far as we may look and have time to.
pub fn others_with_open(pipe: &File, deadline: Instant) -> Vec<Pid> {
    let link_of = |path: PathBuf| fs::read_link(path).ok();
    let Some(wanted) = link_of(path_for(getpid(), &format!("fd/{}", pipe.as_raw_fd()))) else { return Vec::new() };
    let has_it = |&pid: &Pid| {
        let directory = path_for(pid, "fd");
        files::names_in(&directory)
            .into_iter()
            .flatten()
            .any(|number| link_of(directory.join(number)).as_ref() == Some(&wanted))
    };
    others().into_iter().rev().take_while(|_| Instant::now() < deadline).filter(has_it).collect()
}
