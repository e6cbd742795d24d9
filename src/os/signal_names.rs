//! Signals by name and by number.

use std::fmt::{self, Display, Formatter};

use signal_hook::low_level::signal_name;

use super::text::number;
use crate::sys::signal::{HIGHEST, Signal};

/// SIGRTMIN as glibc and the shells count it.
const FIRST_REAL_TIME: Signal = 34;

/// The names that signal-hook does not know.
const MORE_NAMES: [(Signal, &str); 7] = [
    (libc::SIGSTKFLT, "STKFLT"),
    (libc::SIGPWR, "PWR"),
    (libc::SIGABRT, "IOT"),
    (libc::SIGCHLD, "CLD"),
    (libc::SIGIO, "POLL"),
    (FIRST_REAL_TIME, "RTMIN"),
    (HIGHEST, "RTMAX"),
];

fn names() -> impl Iterator<Item = (Signal, &'static str)> {
    (1..32).filter_map(|signal| Some((signal, signal_name(signal)?.strip_prefix("SIG")?))).chain(MORE_NAMES)
}

/// Reads a number from 0 to 64, or a name in any case, with or without SIG.
pub fn parse(text: &[u8]) -> Option<Signal> {
    let text = text.trim_ascii().to_ascii_uppercase();
    let name = text.strip_prefix(b"SIG").unwrap_or(&text);
    let up_to =
        |digits, most: Signal| number(digits, 10).filter(|&value| value <= most as u64).map(|value| value as Signal);
    if let Some(offset) = name.strip_prefix(b"RTMIN+") {
        Some(FIRST_REAL_TIME + up_to(offset, HIGHEST - FIRST_REAL_TIME)?)
    } else if let Some(offset) = name.strip_prefix(b"RTMAX-") {
        Some(HIGHEST - up_to(offset, HIGHEST - FIRST_REAL_TIME)?)
    } else {
        up_to(name, HIGHEST).or_else(|| Some(names().find(|(_, known)| known.as_bytes() == name)?.0))
    }
}

pub struct SignalName(pub Signal);

impl Display for SignalName {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match names().find(|&(signal, _)| signal == self.0) {
            Some((_, name)) => write!(out, "SIG{name}"),
            None => write!(out, "signal {}", self.0),
        }
    }
}
