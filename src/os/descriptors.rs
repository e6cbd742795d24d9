//! Which descriptors this process has open.

use std::os::fd::RawFd;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};

use super::files;
use super::text::number;
use crate::sys::fd::{self, Inherited};

/// The numbers of the descriptors that are open, and perhaps of one that no longer is.
pub fn open_numbers() -> Vec<RawFd> {
    let mut open = Vec::new();
    let listed = files::for_each_name(Path::new("/proc/self/fd"), &mut |name| {
        open.extend(number(name, 10).map(|descriptor| descriptor as RawFd));
    });
    if listed.is_ok() { open } else { find_without_proc() }
}

fn find_without_proc() -> Vec<RawFd> {
    // Runtimes set limits of up to a billion, which would take seconds to walk.
    const MOST: RawFd = 65_536;
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft.clamp(1, MOST as _) as RawFd);
    let (batch_size, mut first, mut open) = (limit.min(512), 0, Vec::new());
    while first < limit {
        // If poll is refused too, we know of no descriptors, and the caller leaves them open.
        let _ = fd::find_open(first..first + batch_size, &mut open);
        first += batch_size;
    }
    open
}

/// Closes the sockets and pipes that we were started with, so that a peer sees them close when the
/// command closes them. Files and directories stay open, since they may carry an outer lock.
pub fn close_inherited_channels() {
    for inherited in open_numbers().into_iter().filter_map(Inherited::find) {
        if inherited.stat().is_ok_and(|file| matches!(files::kind(&file), libc::S_IFSOCK | libc::S_IFIFO)) {
            inherited.close();
        }
    }
}
