//! Writing to descriptors, polling them, and finding those that are open.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd;

use super::clock::poll_timeout;
use super::errors::{SystemError, retry};
use super::files;
use crate::sys::fd;
use crate::sys::process::Forked;
use crate::sys::signal::{self, SignalSet};

/// Returns the read end and the write end, close-on-exec and above the standard streams.
pub fn pipe() -> nix::Result<(File, OwnedFd)> {
    let (reader, writer) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    Ok((fd::above_standard_streams(reader)?.into(), fd::above_standard_streams(writer)?))
}

/// A copy, for writing, of a descriptor that we were started with. Our own, such as the lock's, are not to be had.
pub fn copy_of_inherited(number: RawFd) -> io::Result<File> {
    if number > 2 && !fd::is_inherited(number) {
        return Err(Errno::EBADF.into());
    }
    let file = fd::duplicate(number)?;
    let is_read_only = fcntl(&file, FcntlArg::F_GETFL)? & libc::O_ACCMODE == libc::O_RDONLY;
    if is_read_only { Err(Errno::EBADF.into()) } else { Ok(file.into()) }
}

/// Whether a call would go through without blocking, if only to fail.
pub fn is_ready(file: BorrowedFd, events: PollFlags, timeout: Duration) -> nix::Result<bool> {
    Ok(poll(&mut [PollFd::new(file, events)], poll_timeout(timeout))? > 0)
}

/// For a descriptor that someone who shares it has made non-blocking. A signal handler ends the wait.
pub fn wait_for_room(file: BorrowedFd) -> nix::Result<()> {
    match is_ready(file, PollFlags::POLLOUT, Duration::from_secs(60)) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno),
    }
}

/// One write. A SIGPIPE or SIGXFSZ that it raises while blocked is ours, and is thrown away so that
/// it never reaches the command.
pub fn write(file: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    let result = fd::write(file.as_fd(), bytes);
    let raised = match result.as_ref().map_err(SystemError::errno) {
        Err(Errno::EPIPE) => libc::SIGPIPE,
        Err(Errno::EFBIG) => libc::SIGXFSZ,
        Ok(0) if !bytes.is_empty() => return Err(Errno::EIO.into()),
        _ => return result,
    };
    // There is nothing to take if the signal is ignored, or was never raised.
    let _ = signal::take(SignalSet::of(raised), Some(Duration::ZERO));
    result
}

pub fn write_all(file: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[retry(|| write(&file, bytes))?..];
    }
    Ok(())
}

/// The numbers of the descriptors that are open, and perhaps of one that no longer is.
pub fn open_numbers() -> Vec<RawFd> {
    match files::names_in(Path::new("/proc/self/fd")) {
        Ok(names) => names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect(),
        Err(_) => find_without_proc(),
    }
}

fn find_without_proc() -> Vec<RawFd> {
    // Runtimes set limits of up to a billion, which would take seconds to walk.
    const MOST: RawFd = 65_536;
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft.clamp(1, MOST as _) as RawFd);
    let batch_size = limit.min(512);
    // If poll is refused too, we know of no descriptors, and the caller leaves them open.
    let open_from = |first| fd::find_open(first..first + batch_size).unwrap_or_default();
    (0..limit).step_by(batch_size as usize).flat_map(open_from).collect()
}

/// Closes all other descriptors in a forked child, and so any lock.
pub fn keep_only(forked: Forked, kept: &[RawFd]) {
    let mut others = open_numbers();
    others.retain(|number| !kept.contains(number));
    forked.close_parents_descriptors(&others);
}

/// Closes the sockets and pipes that we were started with, so that a peer sees them close when the
/// command closes them. Files and directories stay open, since they may carry an outer lock.
pub fn close_inherited_channels() {
    for number in open_numbers() {
        fd::close_if_inherited(number, |kind| matches!(kind, libc::S_IFSOCK | libc::S_IFIFO));
    }
}
