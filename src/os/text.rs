//! Conversions between bytes, numbers and the text of messages.

use std::ffi::OsStr;
use std::fmt::{self, Display, Formatter};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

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
                write!(out, "\\x{:02x}", byte)?;
            }
        }
        Ok(())
    }
}

/// A length of time, such as `1.250s`, `3h5m` or `41 days`.
pub struct Seconds(pub Duration);

impl Seconds {
    pub fn number(&self) -> f64 {
        self.0.as_millis() as f64 / 1000.0
    }
}

impl Display for Seconds {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.0.as_secs() {
            seconds @ ..=3600 => write!(out, "{seconds}.{:03}s", self.0.subsec_millis()),
            seconds @ ..172_800 => write!(out, "{}h{}m", seconds / 3600, seconds / 60 % 60),
            seconds => write!(out, "{} days", seconds / 86_400),
        }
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

/// The words of a line, with any amount of white space between them.
pub fn words_of(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// What follows the last slash.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}
