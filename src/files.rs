//! Small file operations that the rest of the program shares.

use std::ffi::{CStr, OsStr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::{FileStat, Mode};
use nix::unistd;

use crate::sys;

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn path_of_word(word: &CStr) -> &Path {
    path_of(word.to_bytes())
}

pub fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The directory that holds `path`, which for a bare name is the current one.
pub fn directory_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(path),
    }
}

pub fn errno_of(error: std::io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO))
}

pub fn stat(path: &Path) -> nix::Result<FileStat> {
    nix::sys::stat::stat(path)
}

pub fn lstat(path: &Path) -> nix::Result<FileStat> {
    nix::sys::stat::lstat(path)
}

pub fn rename(from: &Path, to: &Path) -> nix::Result<()> {
    std::fs::rename(from, to).map_err(errno_of)
}

pub fn remove(path: &Path) -> nix::Result<()> {
    unistd::unlink(path)
}

/// One of the S_IF constants.
pub fn kind(file: &FileStat) -> libc::mode_t {
    file.st_mode & libc::S_IFMT
}

pub fn is_dangling(path: &Path) -> bool {
    lstat(path).is_ok_and(|link| kind(&link) == libc::S_IFLNK) && stat(path).err() == Some(Errno::ENOENT)
}

pub fn is_same(one: &FileStat, other: &FileStat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

/// Opens a file close-on-exec and above the standard streams. It never hangs on a FIFO and never
/// gains a controlling terminal.
pub fn open(path: &Path, flags: OFlag, mode: u32) -> nix::Result<OwnedFd> {
    let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
    let open_with = |extra| nix::fcntl::open(path, flags | extra, Mode::from_bits_truncate(mode));
    let file = match open_with(OFlag::O_NONBLOCK) {
        // A file server holds a lease on it, which the kernel breaks in bounded time.
        Err(Errno::EWOULDBLOCK) => open_with(OFlag::empty()),
        opened => opened,
    }?;
    fcntl(&file, FcntlArg::F_SETFL(flags & OFlag::O_APPEND))?;
    above_standard_streams(file)
}

/// Returns the read end and the write end, close-on-exec and above the standard streams.
pub fn pipe() -> nix::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    Ok((above_standard_streams(reader)?, above_standard_streams(writer)?))
}

/// If we were started with a standard stream closed, a file on its number would get our messages
/// and the command's output.
pub fn above_standard_streams(file: OwnedFd) -> nix::Result<OwnedFd> {
    if file.as_raw_fd() > 2 { Ok(file) } else { sys::fd::duplicate(file.as_fd()) }
}

/// Whether a call would go through without blocking, if only to fail.
pub fn is_ready(file: BorrowedFd, events: PollFlags, patience: Duration) -> nix::Result<bool> {
    Ok(poll(&mut [PollFd::new(file, events)], sys::time::poll_timeout(patience))? > 0)
}

pub fn read(file: BorrowedFd, buffer: &mut [u8]) -> nix::Result<usize> {
    loop {
        match unistd::read(file, buffer) {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}

/// One write. A SIGPIPE or SIGXFSZ that it raises while blocked is ours, and is thrown away so
/// that it never reaches the command.
pub fn write(file: BorrowedFd, bytes: &[u8]) -> nix::Result<usize> {
    let result = unistd::write(file, bytes);
    let raised = match result {
        Err(Errno::EPIPE) => libc::SIGPIPE,
        Err(Errno::EFBIG) => libc::SIGXFSZ,
        Ok(0) if !bytes.is_empty() => return Err(Errno::EIO),
        _ => return result,
    };
    sys::signal::discard(sys::signal::SignalSet::of(raised));
    result
}

pub fn write_all(file: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match write(file, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

/// Calls `visit` with each record that `separator` ends, holding only one in memory.
pub fn for_each_record(file: BorrowedFd, separator: u8, visit: &mut dyn FnMut(&[u8])) -> nix::Result<()> {
    let mut chunk = [0; 4096];
    let mut record = Vec::new();
    loop {
        let length = read(file, &mut chunk)?;
        if length == 0 {
            return Ok(());
        }
        for &byte in &chunk[..length] {
            if byte == separator {
                visit(&record);
                record.clear();
            } else {
                record.push(byte);
            }
        }
    }
}

pub fn for_each_line(path: &str, visit: &mut dyn FnMut(&[u8])) -> nix::Result<()> {
    for_each_record(open(Path::new(path), OFlag::O_RDONLY, 0)?.as_fd(), b'\n', visit)
}

pub fn for_each_name(directory: &Path, visit: &mut dyn FnMut(&[u8])) -> nix::Result<()> {
    sys::fd::for_each_name(open(directory, OFlag::O_DIRECTORY, 0)?.as_fd(), visit)
}
