//! Error numbers: their texts, and the one that asks for another try.

use std::io;

use nix::errno::Errno;

use crate::sys;

/// Where musl words an error that we can meet differently from glibc, whose texts scripts match.
const GLIBC_WORDING: &[(Errno, &str)] = &[
    (Errno::EIO, "Input/output error"),
    (Errno::ENOMEM, "Cannot allocate memory"),
    (Errno::EBUSY, "Device or resource busy"),
    (Errno::EXDEV, "Invalid cross-device link"),
    (Errno::EMFILE, "Too many open files"),
    (Errno::ENOTTY, "Inappropriate ioctl for device"),
    (Errno::ESPIPE, "Illegal seek"),
    (Errno::ERANGE, "Numerical result out of range"),
    (Errno::EDEADLK, "Resource deadlock avoided"),
    (Errno::ENAMETOOLONG, "File name too long"),
    (Errno::ELOOP, "Too many levels of symbolic links"),
    (Errno::ECHILD, "No child processes"),
    (Errno::EOVERFLOW, "Value too large for defined data type"),
    (Errno::ELIBBAD, "Accessing a corrupted shared library"),
    (Errno::EILSEQ, "Invalid or incomplete multibyte or wide character"),
    (Errno::EOPNOTSUPP, "Operation not supported"),
    (Errno::EADDRINUSE, "Address already in use"),
    (Errno::EADDRNOTAVAIL, "Cannot assign requested address"),
    (Errno::ENETUNREACH, "Network is unreachable"),
    (Errno::ENOTCONN, "Transport endpoint is not connected"),
    (Errno::ETIMEDOUT, "Connection timed out"),
    (Errno::EHOSTUNREACH, "No route to host"),
    (Errno::EUCLEAN, "Structure needs cleaning"),
    (Errno::EDQUOT, "Disk quota exceeded"),
];

/// The error of a system call. Calls on files give an `io::Error`, which keeps any number, such as NFS's 524.
pub trait SystemError {
    fn number(&self) -> i32;

    fn errno(&self) -> Errno {
        Errno::from_raw(self.number())
    }

    /// glibc's text, whichever C library we are linked against. An error that has no text gets its number.
    fn text(&self) -> String {
        if let Some((_, text)) = GLIBC_WORDING.iter().find(|(known, _)| *known == self.errno()) {
            return (*text).to_owned();
        }
        match (self.number(), sys::strerror(self.number())) {
            (0, _) => "Unknown error".to_owned(),
            (number, text) if text == "No error information" => format!("Unknown error {number}"),
            (_, text) => text,
        }
    }
}

impl SystemError for io::Error {
    fn number(&self) -> i32 {
        self.raw_os_error().unwrap_or(libc::EIO)
    }
}

impl SystemError for Errno {
    fn number(&self) -> i32 {
        *self as i32
    }
}

/// `None` in place of the error that says that there is no such file.
pub fn if_present<T>(answer: io::Result<T>) -> io::Result<Option<T>> {
    match answer {
        Err(error) if error.errno() == Errno::ENOENT => Ok(None),
        answer => answer.map(Some),
    }
}

/// Repeats a call that a signal interrupted. The bound is for a seccomp filter that always answers EINTR.
pub fn retry<T, E: SystemError>(mut call: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    const MOST_TRIES: usize = 1000;
    for _ in 1..MOST_TRIES {
        match call() {
            Err(error) if error.errno() == Errno::EINTR => {}
            answer => return answer,
        }
    }
    call()
}

#[cfg(all(test, target_env = "gnu"))]
#[test]
fn reworded_errors_match_glibc() {
    for &(errno, text) in GLIBC_WORDING {
        assert_eq!(text, sys::strerror(errno as i32));
    }
}
