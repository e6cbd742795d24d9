//! Reading, writing and polling descriptors.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd;

use super::clock::poll_timeout;
use super::errors::retry;
use crate::sys::signal::SignalSet;
use crate::sys::{fd, signal};

/// Returns the read end and the write end, close-on-exec and above the standard streams.
pub fn pipe() -> nix::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    Ok((above_standard_streams(reader)?, above_standard_streams(writer)?))
}

/// If we were started with a standard stream closed, a file on its number would get our messages
/// and the command's output.
pub fn above_standard_streams(file: OwnedFd) -> nix::Result<OwnedFd> {
    if file.as_raw_fd() > 2 { Ok(file) } else { fd::duplicate(file.as_raw_fd()) }
}

/// Replaces the flags that can be changed after an open, such as O_APPEND and O_NONBLOCK.
pub fn set_flags(file: BorrowedFd, flags: OFlag) -> nix::Result<()> {
    fcntl(file, FcntlArg::F_SETFL(flags)).map(drop)
}

/// Whether a call would go through without blocking, if only to fail.
pub fn is_ready(file: BorrowedFd, events: PollFlags, patience: Duration) -> nix::Result<bool> {
    Ok(poll(&mut [PollFd::new(file, events)], poll_timeout(patience))? > 0)
}

pub fn read(file: BorrowedFd, buffer: &mut [u8]) -> nix::Result<usize> {
    retry(|| unistd::read(file, buffer))
}

/// One write. A SIGPIPE or SIGXFSZ that it raises while blocked is ours, and is thrown away so that
/// it never reaches the command.
pub fn write(file: BorrowedFd, bytes: &[u8]) -> nix::Result<usize> {
    let result = unistd::write(file, bytes);
    let raised = match result {
        Err(Errno::EPIPE) => libc::SIGPIPE,
        Err(Errno::EFBIG) => libc::SIGXFSZ,
        Ok(0) if !bytes.is_empty() => return Err(Errno::EIO),
        _ => return result,
    };
    // There is nothing to take if the signal is ignored, or was never raised.
    let _ = signal::take(SignalSet::of(raised), Some(Duration::ZERO));
    result
}

pub fn write_all(file: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[retry(|| write(file, bytes))?..];
    }
    Ok(())
}

/// Reads to the end, or until there is more than `limit`.
pub fn read_up_to(file: BorrowedFd, limit: usize) -> nix::Result<Vec<u8>> {
    let (mut content, mut chunk) = (Vec::new(), [0; 4096]);
    while content.len() <= limit {
        match read(file, &mut chunk)? {
            0 => break,
            length => content.extend_from_slice(&chunk[..length]),
        }
    }
    Ok(content)
}

/// Calls `visit` with each line, and holds only one in memory.
pub fn for_each_line(file: BorrowedFd, visit: &mut dyn FnMut(&[u8])) -> nix::Result<()> {
    let (mut line, mut chunk) = (Vec::new(), [0; 4096]);
    loop {
        let length = read(file, &mut chunk)?;
        if length == 0 {
            return Ok(());
        }
        for &byte in &chunk[..length] {
            if byte == b'\n' {
                visit(&line);
                line.clear();
            } else {
                line.push(byte);
            }
        }
    }
}
