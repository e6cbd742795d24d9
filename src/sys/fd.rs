//! Descriptors that we know only by number, and file calls that nix lacks.

use std::ffi::{CString, OsStr, c_int};
use std::io;
use std::mem::zeroed;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;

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

/// If we were started with a standard stream closed, a file on its number would get our messages
/// and the command's output.
pub fn above_standard_streams(file: OwnedFd) -> nix::Result<OwnedFd> {
    if file.as_raw_fd() > 2 { Ok(file) } else { duplicate(file.as_raw_fd()) }
}

pub fn close_on_exec(number: RawFd) -> nix::Result<()> {
    control(number, libc::F_SETFD, libc::FD_CLOEXEC).map(drop)
}

/// Whether this is a descriptor above the standard streams that this process was started with.
///
/// Every descriptor that we open is close-on-exec, and no inherited one can be. So one without that
/// flag has no owner in this program.
pub fn is_inherited(number: RawFd) -> bool {
    number > 2 && control(number, libc::F_GETFD, 0) == Ok(0)
}

/// Closes an inherited descriptor if `is_chosen` accepts its type, which is one of the S_IF constants.
pub fn close_if_inherited(number: RawFd, is_chosen: fn(libc::mode_t) -> bool) {
    // SAFETY: zeroes are a valid stat structure. The number is checked just before it is closed, and has no owner.
    unsafe {
        let mut file: libc::stat = zeroed();
        if libc::fstat(number, &mut file) == 0 && is_chosen(file.st_mode & libc::S_IFMT) && is_inherited(number) {
            libc::close(number);
        }
    }
}

/// Those of these numbers that are open. poll(2) answers for many in one call.
pub fn find_open(numbers: Range<RawFd>) -> nix::Result<Vec<RawFd>> {
    let mut entries: Vec<_> = numbers.map(|fd| libc::pollfd { fd, events: 0, revents: 0 }).collect();
    // SAFETY: `entries` has the length passed.
    Errno::result(unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, 0) })?;
    Ok(entries.iter().filter(|entry| entry.revents != libc::POLLNVAL).map(|entry| entry.fd).collect())
}

/// Sets an open file description lock of `kind` (F_RDLCK, F_WRLCK or F_UNLCK) on a byte range.
pub fn lock_range(file: BorrowedFd, kind: i32, start: i64, length: i64, block: bool) -> io::Result<()> {
    let request = if block { libc::F_OFD_SETLKW } else { libc::F_OFD_SETLK };
    range_call(file, request, kind, start, length).map(drop)
}

/// Whether anyone has a write lock on a range of this file. This takes no lock.
pub fn has_range_writer(file: BorrowedFd) -> io::Result<bool> {
    Ok(i32::from(range_call(file, libc::F_OFD_GETLK, libc::F_RDLCK, 0, 0)?.l_type) != libc::F_UNLCK)
}

/// The start and the length of a range on which anyone has a read lock, if there is one. This takes no lock.
pub fn range_of_read_lock(file: BorrowedFd) -> io::Result<Option<(i64, i64)>> {
    let found = range_call(file, libc::F_OFD_GETLK, libc::F_WRLCK, 0, 0)?;
    Ok((i32::from(found.l_type) == libc::F_RDLCK).then_some((found.l_start, found.l_len)))
}

/// Returns what the kernel left in the structure.
fn range_call(file: BorrowedFd, request: c_int, kind: i32, start: i64, length: i64) -> io::Result<libc::flock64> {
    // On 32-bit machines, glibc's fcntl would read the structure as one with 32-bit offsets.
    #[cfg(target_pointer_width = "32")]
    const CALL: libc::c_long = libc::SYS_fcntl64;
    #[cfg(target_pointer_width = "64")]
    const CALL: libc::c_long = libc::SYS_fcntl;

    // SAFETY: zeroes are a valid flock structure, whose padding differs between architectures.
    let mut range: libc::flock64 = unsafe { zeroed() };
    (range.l_type, range.l_start, range.l_len) = (kind as i16, start, length);
    // SAFETY: this module passes only requests that take one structure with 64-bit offsets.
    checked(unsafe { libc::syscall(CALL, file.as_raw_fd(), request, &mut range) })?;
    Ok(range)
}

/// Renames within a directory, and fails with EEXIST if the new name is taken. nix has this only for glibc.
pub fn rename_without_replacing(directory: BorrowedFd, name: &Path, new_name: &Path) -> io::Result<()> {
    let (at, name, new_name) = (directory.as_raw_fd(), c_string(name)?, c_string(new_name)?);
    // SAFETY: both names are C strings.
    checked(unsafe {
        libc::syscall(libc::SYS_renameat2, at, name.as_ptr(), at, new_name.as_ptr(), libc::RENAME_NOREPLACE)
    })
    .map(drop)
}

/// Whether a file's name matches a pattern, as in a shell.
pub fn matches_pattern(pattern: &OsStr, name: &OsStr) -> bool {
    let (Ok(pattern), Ok(name)) = (c_string(pattern), c_string(name)) else { return false };
    // SAFETY: both are C strings.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), libc::FNM_PERIOD) == 0 }
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

/// A file system can answer with an error number that nix has no name for, and would lose.
fn checked<T: PartialEq + From<i8>>(answer: T) -> io::Result<T> {
    if answer == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(answer) }
}

/// openat(2). std cannot start from a directory, and repeats a call that our timer has interrupted.
pub fn open_in(directory: BorrowedFd, path: &Path, flags: OFlag, mode: u32) -> io::Result<OwnedFd> {
    let path = c_string(path)?;
    // SAFETY: the path is a C string, and the new descriptor is ours.
    unsafe {
        Ok(OwnedFd::from_raw_fd(checked(libc::openat64(directory.as_raw_fd(), path.as_ptr(), flags.bits(), mode))?))
    }
}

/// One write(2). std has none for a descriptor that is only borrowed.
pub fn write(file: BorrowedFd, bytes: &[u8]) -> io::Result<usize> {
    // SAFETY: `bytes` has the length passed.
    Ok(checked(unsafe { libc::write(file.as_raw_fd(), bytes.as_ptr().cast(), bytes.len()) })? as usize)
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
