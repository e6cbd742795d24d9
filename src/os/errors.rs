//! Error numbers: their texts, and the one that asks for another try.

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

/// glibc's text for an error, whichever C library we are linked against. An error that has no text
/// gets its number.
pub fn cause(errno: Errno) -> String {
    if let Some((_, text)) = GLIBC_WORDING.iter().find(|(known, _)| *known == errno) {
        return (*text).to_owned();
    }
    let number = number_of(errno);
    match sys::strerror(number) {
        _ if number == 0 => "Unknown error".to_owned(),
        text if text == "No error information" => format!("Unknown error {number}"),
        text => text,
    }
}

/// nix forgets a number that it has no name for, such as NFS's 524. The C library still has it, unless
/// another call has failed since. Then this gives 0.
pub fn number_of(errno: Errno) -> i32 {
    if errno == Errno::last() { Errno::last_raw() } else { errno as i32 }
}

pub fn errno_of(error: std::io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO))
}

/// Repeats a call that a signal interrupted. The bound is for a seccomp filter that always answers EINTR.
pub fn retry<T>(mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    const MOST_TRIES: usize = 1000;
    for _ in 0..MOST_TRIES {
        match call() {
            Err(Errno::EINTR) => {}
            answer => return answer,
        }
    }
    Err(Errno::EINTR)
}

#[cfg(all(test, target_env = "gnu"))]
#[test]
fn reworded_errors_match_glibc() {
    for &(errno, text) in GLIBC_WORDING {
        assert_eq!(text, sys::strerror(errno as i32));
    }
}
