//! The processes in our PID namespace.

use nix::unistd::{Pid, getpid};

use super::procfs::{self, Process};
pub use crate::sys::process::exists;

pub fn is_init() -> bool {
    getpid().as_raw() == 1
}

fn has_own_proc() -> bool {
    procfs::own_id() == Ok(getpid())
}

/// The id of every process but this one.
pub fn others() -> Vec<Pid> {
    let listed = if has_own_proc() { procfs::listed_ids().ok() } else { None };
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
    let mut ids = Vec::new();
    (1..=HIGHEST).map(Pid::from_raw).filter(|&pid| exists(pid)).for_each(|pid| ids.push(pid));
    ids
}

/// Such as `PID 7 (etcd)`, or `PID 7` without /proc.
pub fn describe(pid: Pid) -> String {
    match Process::read(pid) {
        Ok(process) if has_own_proc() => process.describe(),
        _ => format!("PID {}", pid.as_raw()),
    }
}
