//! Conversions between bytes, numbers and the text of messages.

use std::ffi::OsStr;
use std::fmt::{self, Display, Formatter};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use nix::errno::Errno;

use crate::sys;

/// Users' bytes in a message. UTF-8 stays as it is, and other bytes become `\xNN`.
#[derive(Clone, Copy)]
pub struct Shown<'a>(pub &'a [u8]);

pub fn show(text: &(impl AsRef<OsStr> + ?Sized)) -> Shown<'_> {
    Shown(text.as_ref().as_bytes())
}

impl Display for Shown<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            out.write_str(chunk.valid())?;
            for &byte in chunk.invalid() {
                write!(out, "\\x{:02x}", u32::from(byte))?;
            }
        }
        Ok(())
    }
}

/// A length of time to the millisecond, such as `1.250s`.
pub struct Seconds(pub Duration);

impl Display for Seconds {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}.{:03}s", self.0.as_secs(), self.0.subsec_millis())
    }
}

/// A whole number that consists of digits alone.
pub fn number(digits: &[u8], radix: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0_u64, |value, &digit| {
        value.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

/// Splits `text` after the leading bytes that `belongs` accepts.
pub fn split_while(text: &[u8], belongs: fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| belongs(byte)).count())
}

/// The parts before and after the first `separator`.
pub fn split_once<'a>(text: &'a [u8], separator: &str) -> Option<(&'a [u8], &'a [u8])> {
    let at = text.windows(separator.len()).position(|window| window == separator.as_bytes())?;
    Some((&text[..at], &text[at + separator.len()..]))
}

pub fn contains(text: &[u8], part: &str) -> bool {
    split_once(text, part).is_some()
}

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

/// glibc's text for an error, whichever C library we are linked against.
pub fn cause(errno: Errno) -> &'static str {
    let reworded = GLIBC_WORDING.iter().find(|(known, _)| *known == errno);
    reworded.map_or_else(|| sys::strerror(errno), |(_, text)| text)
}

#[cfg(all(test, target_env = "gnu"))]
#[test]
fn reworded_errors_match_glibc() {
    for &(errno, text) in GLIBC_WORDING {
        assert_eq!(text, sys::strerror(errno));
    }
}
