//! Descriptors that we know only by number, and file calls that nix lacks.

use std::ffi::{CStr, c_int};
use std::mem::zeroed;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::stat::FileStat;

pub const STDIN: BorrowedFd<'static> = standard_stream::<0>();
pub const STDOUT: BorrowedFd<'static> = standard_stream::<1>();
pub const STDERR: BorrowedFd<'static> = standard_stream::<2>();

const fn standard_stream<const NUMBER: RawFd>() -> BorrowedFd<'static> {
    // SAFETY: as in std, the standard streams belong to the whole process. If one was closed before
    // we started, calls on it fail with EBADF.
    unsafe { BorrowedFd::borrow_raw(NUMBER) }
}

fn control(number: RawFd, request: c_int, argument: c_int) -> nix::Result<c_int> {
    // SAFETY: this module passes only requests that take an integer and close nothing.
    Errno::result(unsafe { libc::fcntl(number, request, argument) })
}

/// A close-on-exec copy of a descriptor, on the lowest free number above the standard streams.
pub fn duplicate(number: RawFd) -> nix::Result<OwnedFd> {
    let copy = control(number, libc::F_DUPFD_CLOEXEC, 3)?;
    // SAFETY: the kernel has just made this descriptor for us.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

pub fn close_on_exec(number: RawFd) -> nix::Result<()> {
    control(number, libc::F_SETFD, libc::FD_CLOEXEC).map(drop)
}

/// A descriptor above the standard streams that this process was started with.
///
/// Every descriptor that we open is close-on-exec, and no inherited one can be. So one without that
/// flag has no owner in this program.
pub struct Inherited(RawFd);

impl Inherited {
    pub fn find(number: RawFd) -> Option<Self> {
        (number > 2 && control(number, libc::F_GETFD, 0) == Ok(0)).then_some(Self(number))
    }

    pub fn stat(&self) -> nix::Result<FileStat> {
        // SAFETY: it stays open until `close` consumes `self`.
        nix::sys::stat::fstat(unsafe { BorrowedFd::borrow_raw(self.0) })
    }

    pub fn close(self) {
        // SAFETY: `find` showed that nothing else owns it.
        drop(unsafe { OwnedFd::from_raw_fd(self.0) });
    }
}

/// Adds to `open` those of these numbers that are open. poll(2) answers for many in one call.
pub fn find_open(numbers: Range<RawFd>, open: &mut Vec<RawFd>) -> nix::Result<()> {
    let mut entries: Vec<_> = numbers.map(|fd| libc::pollfd { fd, events: 0, revents: 0 }).collect();
    // SAFETY: `entries` has the length passed.
    Errno::result(unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, 0) })?;
    entries.iter().filter(|entry| entry.revents != libc::POLLNVAL).for_each(|entry| open.push(entry.fd));
    Ok(())
}

/// Sets an open file description lock of `kind` (F_RDLCK, F_WRLCK or F_UNLCK) on a byte range.
pub fn lock_range(file: BorrowedFd, kind: i32, start: i64, length: i64, block: bool) -> nix::Result<()> {
    let request = if block { libc::F_OFD_SETLKW } else { libc::F_OFD_SETLK };
    range_call(file, request, kind, start, length).map(drop)
}

/// Whether anyone has a write lock on a range of this file. This takes no lock.
pub fn has_range_writer(file: BorrowedFd) -> nix::Result<bool> {
    Ok(range_call(file, libc::F_OFD_GETLK, libc::F_RDLCK, 0, 0)? != libc::F_UNLCK)
}

/// Returns the kind that the kernel left in the structure.
fn range_call(file: BorrowedFd, request: c_int, kind: i32, start: i64, length: i64) -> nix::Result<i32> {
    // On 32-bit machines, glibc's fcntl would read the structure as one with 32-bit offsets.
    #[cfg(target_pointer_width = "32")]
    const CALL: libc::c_long = libc::SYS_fcntl64;
    #[cfg(target_pointer_width = "64")]
    const CALL: libc::c_long = libc::SYS_fcntl;

    // SAFETY: zeroes are a valid flock structure, whose padding differs between architectures.
    let mut range: libc::flock64 = unsafe { zeroed() };
    (range.l_type, range.l_start, range.l_len) = (kind as i16, start, length);
    // SAFETY: this module passes only requests that take one structure with 64-bit offsets.
    Errno::result(unsafe { libc::syscall(CALL, file.as_raw_fd(), request, &mut range) })?;
    Ok(range.l_type.into())
}

/// Reads an extended attribute into `value`, and returns its length.
pub fn attribute(path: &CStr, name: &CStr, value: &mut [u8]) -> nix::Result<usize> {
    // SAFETY: both names are C strings, and `value` has room for the length passed.
    let length = unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len()) };
    Ok(Errno::result(length)? as usize)
}

/// Gives up our controlling terminal, if it is standard input.
pub fn detach_from_terminal() -> nix::Result<()> {
    // SAFETY: TIOCNOTTY takes no argument.
    Errno::result(unsafe { libc::ioctl(0, libc::TIOCNOTTY) }).map(drop)
}

/// Makes standard input the controlling terminal of our session, unless another session has it.
pub fn attach_to_terminal() -> nix::Result<()> {
    // SAFETY: TIOCSCTTY takes one integer and touches no memory.
    Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) }).map(drop)
}
