//! Descriptors that we know only by number, and file calls that nix lacks.

use std::ffi::CStr;
use std::fs::File;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

pub const STDOUT: BorrowedFd<'static> = by_number(1);
pub const STDERR: BorrowedFd<'static> = by_number(2);

/// Whatever has this number, which must not be negative. Calls fail with EBADF if nothing has.
pub const fn by_number(number: RawFd) -> BorrowedFd<'static> {
    assert!(number >= 0);
    // SAFETY: a borrowed descriptor is never closed, and the kernel checks it on each use.
    unsafe { BorrowedFd::borrow_raw(number) }
}

/// A descriptor that we were started with, as a file that is never closed.
pub fn adopt(number: RawFd) -> nix::Result<&'static File> {
    if number < 0 {
        return Err(Errno::EBADF);
    }
    fcntl(by_number(number), FcntlArg::F_GETFD)?;
    // SAFETY: it is open, and this runs before we have opened anything that could own it.
    Ok(Box::leak(Box::new(unsafe { File::from_raw_fd(number) })))
}

/// Closes a descriptor that has no owner, or whose owner this process will never use or drop.
pub fn close_unowned(number: RawFd) {
    // SAFETY: see above; close touches no memory.
    unsafe { libc::close(number) };
}

/// A close-on-exec copy, on the lowest free number above the standard streams.
pub fn duplicate(original: BorrowedFd) -> nix::Result<OwnedFd> {
    let number = fcntl(original, FcntlArg::F_DUPFD_CLOEXEC(3))?;
    // SAFETY: the kernel has just made this descriptor for us.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}

/// Sets an open file description lock of `kind` (F_RDLCK, F_WRLCK or F_UNLCK) on a byte range.
pub fn lock_range(file: &File, kind: i32, start: i64, length: i64, block: bool) -> nix::Result<()> {
    // SAFETY: zeroes are a valid flock structure, whose padding differs between architectures.
    let mut range: libc::flock64 = unsafe { zeroed() };
    (range.l_type, range.l_start, range.l_len) = (kind as i16, start, length);
    let request = if block { libc::F_OFD_SETLKW } else { libc::F_OFD_SETLK };
    // SAFETY: these requests read one structure with 64-bit offsets, on 32-bit machines too.
    Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), request, &range) }).map(drop)
}

/// Reads an extended attribute into `value`, and returns its length.
pub fn attribute(path: &Path, name: &CStr, value: &mut [u8]) -> nix::Result<usize> {
    // SAFETY: both names are C strings, and `value` has room for the length passed.
    let length = path.with_nix_path(|path| unsafe {
        libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len())
    })?;
    Ok(Errno::result(length)? as usize)
}

/// Calls `visit` with each name in a directory. Unlike opendir, this does not call malloc.
pub fn for_each_name(directory: BorrowedFd, visit: &mut dyn FnMut(&[u8])) -> nix::Result<()> {
    const LENGTH_OFFSET: usize = 16;
    const NAME_OFFSET: usize = 19;
    #[repr(align(8))]
    struct Records([u8; 2048]);

    let Records(records) = &mut Records([0; 2048]);
    loop {
        // SAFETY: `records` has room for the length passed.
        let filled = Errno::result(unsafe {
            libc::syscall(libc::SYS_getdents64, directory.as_raw_fd(), records.as_mut_ptr(), records.len())
        })?;
        let mut rest = &records[..filled as usize];
        if rest.is_empty() {
            return Ok(());
        }
        while !rest.is_empty() {
            let length = u16::from_ne_bytes([rest[LENGTH_OFFSET], rest[LENGTH_OFFSET + 1]]);
            if let Ok(name) = CStr::from_bytes_until_nul(&rest[NAME_OFFSET..]) {
                visit(name.to_bytes());
            }
            rest = &rest[length.into()..];
        }
    }
}
