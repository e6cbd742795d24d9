//! Finds the holder of a flock(2) lock in /proc. The kernel hides those in other PID namespaces.

use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use nix::sys::stat::{major, minor};
use nix::unistd::Pid;

use super::errors::if_present;
use super::files::{self, bytes_of};
use super::mounts;
use super::processes::{self, Process, column};
use super::text::{file_name, show};

/// A live process that has the lock. The search ends after `search_time`, since a node may have a
/// million descriptors open.
pub fn find(path: &Path, file: &Metadata, search_time: Duration) -> Option<Process> {
    let deadline = Instant::now() + search_time;
    // We may not be allowed to see the taker's descriptors. Then we take the kernel's word for it.
    let is_file = |link: &Path| fs::metadata(link).is_ok_and(|open| files::is_same(&open, file));
    let taker = taker(path, file).filter(|taker| has_locked_descriptor(taker.thread, is_file, deadline) != Some(false));
    taker.or_else(|| search(|_, link| is_file(link), deadline))
}

/// A live process that has a lock on a deleted file that had this path, or this inode number beside it.
pub fn find_of_deleted(path: &Path, inode: Option<u64>, search_time: Duration) -> Option<Process> {
    let path = files::link_target(path);
    let directory = fs::metadata(files::directory_of(&path)).ok()?;
    let name = [path.file_name()?.as_bytes(), b" (deleted)"].concat();
    let was_at_path = |pid, link: &Path| {
        // The link has the path as the holder's container knows it, or else as we do.
        let Ok(known_as) = fs::read_link(link) else { return false };
        let in_container = processes::path_for(pid, "root").join(known_as.strip_prefix("/").unwrap_or(&known_as));
        let is_ours =
            |path: &Path| fs::metadata(files::directory_of(path)).is_ok_and(|found| files::is_same(&found, &directory));
        let has_inode =
            || fs::metadata(link).is_ok_and(|open| (open.dev(), Some(open.ino())) == (directory.dev(), inode));
        (file_name(bytes_of(&known_as)) == name && (is_ours(&in_container) || is_ours(&known_as)))
            || (inode.is_some() && has_inode())
    };
    search(was_at_path, Instant::now() + search_time)
}

fn search(is_wanted: impl Fn(Pid, &Path) -> bool, deadline: Instant) -> Option<Process> {
    let ids = processes::listed_ids().ok()?.into_iter().take_while(|_| Instant::now() < deadline);
    ids.filter_map(|pid| Process::read(pid).ok()).find(|process| {
        has_locked_descriptor(process.thread, |link| is_wanted(process.thread, link), deadline) == Some(true)
    })
}

/// The process that took the lock, if it is alive. It may have left the lock to others since. `file` is what `path` names.
pub fn taker(path: &Path, file: &Metadata) -> Option<Process> {
    let spelt = |(major, minor): (u64, u64)| format!("{major:02x}:{minor:02x}");
    let is_file = |identity: &[u8]| {
        identity.strip_suffix(format!(":{}", file.ino()).as_bytes()).is_some_and(|device| {
            device == spelt((major(file.dev()), minor(file.dev()))).as_bytes()
                || mounts::device_of(path).is_some_and(|of_mount| device == spelt(of_mount).as_bytes())
        })
    };
    let locks = files::lines_of("/proc/locks").ok()?.map_while(Result::ok);
    let mut on_file = locks.filter(|line| column(line, 1) == b"FLOCK" && is_file(column(line, 5)));
    on_file.find_map(|line| Process::read(processes::pid_in(column(&line, 4))?).ok()).filter(|taker| !taker.is_dead())
}

/// `is_wanted` gets the descriptor's link in /proc. `None` if we may not look, or ran out of time.
fn has_locked_descriptor(pid: Pid, is_wanted: impl Fn(&Path) -> bool, deadline: Instant) -> Option<bool> {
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
        if details.lines().any(is_lock) && is_wanted(&directory.join(number)) {
            return Some(true);
        }
    }
    Some(false)
}
