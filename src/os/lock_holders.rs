//! Finds the holder of a flock(2) lock in /proc. The kernel hides those in other PID namespaces.

use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::ByteSlice;
use nix::sys::stat::{major, minor};
use nix::unistd::Pid;

use super::errors::if_present;
use super::files::{self, bytes_of};
use super::mounts;
use super::processes::{self, Process, column};
use super::text::{file_name, show};

/// A search ends once this says no, since a node may have a million descriptors open, and as many locks.
type MayGoOn<'a> = &'a dyn Fn() -> bool;

pub type Finder = fn(&Path, &Metadata, MayGoOn) -> Option<Process>;

/// A live process that has the lock.
pub fn find(path: &Path, file: &Metadata, may_go_on: MayGoOn) -> Option<Process> {
    find_if_taker(path, file, may_go_on).or_else(|| search(|_, link| leads_to(link, file), may_go_on))
}

/// The process that took the lock, if it still has it. This needs no search.
pub fn find_if_taker(path: &Path, file: &Metadata, may_go_on: MayGoOn) -> Option<Process> {
    // We may not be allowed to see the taker's descriptors. Then we take the kernel's word for it.
    taker(path, file, may_go_on)
        .filter(|taker| has_locked_descriptor(taker.thread, |link| leads_to(link, file), may_go_on) != Some(false))
}

fn leads_to(link: &Path, file: &Metadata) -> bool {
    fs::metadata(link).is_ok_and(|open| files::is_same(&open, file))
}

/// A live process that has a lock on a deleted file that had this path, or this inode number beside it.
pub fn find_of_deleted(path: &Path, inode: Option<u64>, may_go_on: MayGoOn) -> Option<Process> {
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
    search(was_at_path, may_go_on)
}

fn search(is_wanted: impl Fn(Pid, &Path) -> bool, may_go_on: MayGoOn) -> Option<Process> {
    let ids = processes::listed_ids().ok()?.into_iter().take_while(|_| may_go_on());
    ids.filter_map(|pid| Process::read(pid).ok()).find(|process| {
        has_locked_descriptor(process.thread, |link| is_wanted(process.thread, link), may_go_on) == Some(true)
    })
}

/// The process that took the lock, if it is alive. It may have left the lock to others since. `file` is what `path` names.
pub fn taker(path: &Path, file: &Metadata, may_go_on: MayGoOn) -> Option<Process> {
    let spelt = |(major, minor): (u64, u64)| format!("{major:02x}:{minor:02x}");
    let is_file = |identity: &[u8]| {
        identity.strip_suffix(format!(":{}", file.ino()).as_bytes()).is_some_and(|device| {
            device == spelt((major(file.dev()), minor(file.dev()))).as_bytes()
                || mounts::device_of(path).is_some_and(|of_mount| device == spelt(of_mount).as_bytes())
        })
    };
    let locks = files::lines_of("/proc/locks").ok()?.map_while(Result::ok).take_while(|_| may_go_on());
    let mut on_file = locks.filter(|line| column(line, 1) == b"FLOCK" && is_file(column(line, 5)));
    on_file.find_map(|line| Process::read(processes::pid_in(column(&line, 4))?).ok()).filter(|taker| !taker.is_dead())
}

/// `is_wanted` gets the descriptor's link in /proc. `None` if we may not look, or may not go on.
fn has_locked_descriptor(pid: Pid, is_wanted: impl Fn(&Path) -> bool, may_go_on: MayGoOn) -> Option<bool> {
    let directory = processes::path_for(pid, "fd");
    for number in files::names_in(&directory).ok()? {
        if !may_go_on() {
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
