//! What /proc shows about processes, locks and descriptors. It may not be mounted.

use std::os::fd::RawFd;
use std::path::Path;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{FileStat, major, minor};

use crate::text::number;
use crate::{files, sys};

/// One of the columns of a table, counted from 0.
pub fn column(line: &[u8], index: usize) -> &[u8] {
    line.split(|&byte| byte == b' ').filter(|field| !field.is_empty()).nth(index).unwrap_or_default()
}

pub fn process_name(pid: u64) -> Option<Vec<u8>> {
    let mut name = None;
    files::for_each_line(&format!("/proc/{pid}/comm"), &mut |line| name = Some(line.to_vec())).ok()?;
    name
}

/// The id and name of a live process that took a flock(2) lock on `file`. The kernel hides those
/// in other PID namespaces.
pub fn lock_holder(file: &FileStat) -> Option<(u64, Vec<u8>)> {
    let identity = format!("{:02x}:{:02x}:{}", major(file.st_dev), minor(file.st_dev), file.st_ino);
    let mut holder = None;
    files::for_each_line("/proc/locks", &mut |line| {
        if holder.is_none() && column(line, 1) == b"FLOCK" && column(line, 5) == identity.as_bytes() {
            holder = number(column(line, 4), 10).and_then(|pid| Some((pid, process_name(pid)?)));
        }
    })
    .ok()?;
    holder
}

/// The numbers of the descriptors that are open, and perhaps of one that no longer is.
pub fn open_descriptors() -> Vec<RawFd> {
    let mut open = Vec::new();
    let listed = files::for_each_name(Path::new("/proc/self/fd"), &mut |name| {
        open.extend(number(name, 10).map(|descriptor| descriptor as RawFd));
    });
    if listed.is_ok() { open } else { probe_descriptors() }
}

/// Without /proc, poll says which numbers are open, many in one call.
fn probe_descriptors() -> Vec<RawFd> {
    // Runtimes set limits of up to a billion, which would take seconds to walk.
    const MOST: RawFd = 65_536;
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft.clamp(1, MOST as _) as RawFd);
    let batch_size = limit.min(512);
    let mut open = Vec::new();
    let mut batch = Vec::with_capacity(batch_size as usize);
    for first in (0..limit).step_by(batch_size as usize) {
        batch.clear();
        for number in first..first + batch_size {
            batch.push(PollFd::new(sys::fd::by_number(number), PollFlags::empty()));
        }
        if poll(&mut batch, PollTimeout::ZERO).is_err() {
            continue;
        }
        for (number, probed) in (first..).zip(&batch) {
            if probed.revents() != Some(PollFlags::POLLNVAL) {
                open.push(number);
            }
        }
    }
    open
}
