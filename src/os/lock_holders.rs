//! Finds the holder of a flock(2) lock in /proc. The kernel hides those in other PID namespaces.

use std::path::Path;
use std::time::Duration;

use nix::sys::stat::{FileStat, major, minor};
use nix::unistd::Pid;

use super::clock::now;
use super::files;
use super::procfs::{self, Process, column};
use super::text::Shown;

/// A live process that has the lock. The search ends after `search_time`, since a node may have a
/// million descriptors open.
pub fn find(file: &FileStat, search_time: Duration) -> Option<Process> {
    let deadline = now() + search_time;
    // We may not be allowed to see the taker's descriptors. Then we take the kernel's word for it.
    let taker = taker(file).filter(|taker| has_locked_descriptor(taker.pid, file, deadline) != Some(false));
    taker.or_else(|| {
        let mut everyone = procfs::listed_ids().ok()?.into_iter().take_while(|_| now() < deadline);
        Process::read(everyone.find(|&pid| has_locked_descriptor(pid, file, deadline) == Some(true))?).ok()
    })
}

/// The process that took the lock, if it is alive. It may have left the lock to others since.
pub fn taker(file: &FileStat) -> Option<Process> {
    let identity = format!("{:02x}:{:02x}:{}", major(file.st_dev), minor(file.st_dev), file.st_ino);
    let mut taker = None;
    files::for_each_line("/proc/locks", &mut |line| {
        if taker.is_none() && column(line, 1) == b"FLOCK" && column(line, 5) == identity.as_bytes() {
            taker = procfs::pid_in(column(line, 4)).and_then(|pid| Process::read(pid).ok());
        }
    })
    .ok()?;
    taker.filter(|taker| !taker.is_dead())
}

/// `None` if we may not look, or ran out of time.
fn has_locked_descriptor(pid: Pid, file: &FileStat, deadline: Duration) -> Option<bool> {
    let mut numbers = Vec::new();
    let directory = procfs::path_for(pid, "fd");
    files::for_each_name(Path::new(&directory), &mut |name| numbers.push(Shown(name).to_string())).ok()?;
    for number in numbers.iter().filter(|number| !number.starts_with('.')) {
        if now() >= deadline {
            return None;
        }
        let details = match procfs::read(pid, &format!("fdinfo/{number}")) {
            Err(nix::Error::ENOENT) => continue,
            details => details.ok()?,
        };
        let is_lock = |line: &[u8]| column(line, 0) == b"lock:" && column(line, 2) == b"FLOCK";
        // The details come first, because stat can hang on a file that is none of our business.
        if details.split(|&byte| byte == b'\n').any(is_lock)
            && files::stat(&Path::new(&directory).join(number)).is_ok_and(|open| files::is_same(&open, file))
        {
            return Some(true);
        }
    }
    Some(false)
}
