//! Finds the holder of a flock(2) lock in /proc. The kernel hides those in other PID namespaces.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use nix::sys::stat::{major, minor};
use nix::unistd::Pid;

use super::errors::if_present;
use super::files;
use super::processes::{self, Process};
use super::text::show;
use crate::os::processes::column;

/// A live process that has the lock. The search ends after `search_time`, since a node may have a
/// million descriptors open.
pub fn find(file: &Metadata, search_time: Duration) -> Option<Process> {
    let deadline = Instant::now() + search_time;
    // We may not be allowed to see the taker's descriptors. Then we take the kernel's word for it.
    let taker = taker(file).filter(|taker| has_locked_descriptor(taker.pid, file, deadline) != Some(false));
    taker.or_else(|| {
        let mut everyone = processes::listed_ids().ok()?.into_iter().take_while(|_| Instant::now() < deadline);
        Process::read(everyone.find(|&pid| has_locked_descriptor(pid, file, deadline) == Some(true))?).ok()
    })
}

/// The process that took the lock, if it is alive. It may have left the lock to others since.
pub fn taker(file: &Metadata) -> Option<Process> {
    let identity = format!("{:02x}:{:02x}:{}", major(file.dev()), minor(file.dev()), file.ino());
    let locks = files::lines_of("/proc/locks").ok()?.map_while(Result::ok);
    let mut on_file = locks.filter(|line| column(line, 1) == b"FLOCK" && column(line, 5) == identity.as_bytes());
    on_file.find_map(|line| Process::read(processes::pid_in(column(&line, 4))?).ok()).filter(|taker| !taker.is_dead())
}

/// `None` if we may not look, or ran out of time.
fn has_locked_descriptor(pid: Pid, file: &Metadata, deadline: Instant) -> Option<bool> {
    let directory = processes::path_for(pid, "fd");
    for number in files::names_in(&directory).ok()? {
        if Instant::now() >= deadline {
            return None;
        }
        let Some(details) = if_present(processes::read(pid, &format!("fdinfo/{}", show(&number)))).ok()? else {
            continue;
        };
        let is_lock = |line: &[u8]| column(line, 0) == b"lock:" && column(line, 2) == b"FLOCK";
        // The details come first, because stat can hang on a file that is none of our business.
        if details.lines().any(is_lock)
            && fs::metadata(directory.join(number)).is_ok_and(|open| files::is_same(&open, file))
        {
            return Some(true);
        }
    }
    Some(false)
}
