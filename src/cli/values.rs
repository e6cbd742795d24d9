//! The values of options. Each error says what was expected.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use bstr::ByteSlice;
use tracing::Level;

use crate::os::files::path_of;
use crate::os::signal_names;
use crate::os::text::{number, split_while};
use crate::plan::{IoPriority, Redacted};
use crate::report::{Failure, MessageFormat};
use crate::sys::signal::Signal;

pub type Parsed<T> = Result<T, &'static str>;

const COMMA: &str = "a comma is ambiguous; write a fraction with a point, as in 1.5, and no thousands separator";

/// White space ends a word, except between single or double quotes. Nothing else is special.
pub fn split_words(text: &[u8]) -> Parsed<Vec<OsString>> {
    let mut words = Vec::new();
    let (mut word, mut open_quote) = (None::<Vec<u8>>, None);
    for &byte in text.iter().chain(b" ") {
        match open_quote {
            Some(quote) if byte == quote => open_quote = None,
            None if byte.is_ascii_whitespace() => words.extend(word.take().map(OsString::from_vec)),
            None if matches!(byte, b'\'' | b'"') => {
                open_quote = Some(byte);
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(byte),
        }
    }
    if open_quote.is_none() { Ok(words) } else { Err("a quote is never closed") }
}

pub fn invalid(name: &str, value: &[u8], expected: &str) -> Failure {
    Failure::usage(format!("invalid value '{}' for {name}: {expected}", Redacted::word(value)))
}

/// The meaning of a word in any case. Each entry lists its spellings.
fn lookup<T: Copy>(word: &[u8], meanings: &[(&[&str], T)]) -> Option<T> {
    meanings.iter().find(|(spellings, _)| is_one_of(word, spellings)).map(|(_, meaning)| *meaning)
}

pub fn is_one_of(word: &[u8], spellings: &[&str]) -> bool {
    spellings.iter().any(|spelling| word.trim_ascii().eq_ignore_ascii_case(spelling.as_bytes()))
}

fn split_number(text: &[u8]) -> (&[u8], &[u8]) {
    split_while(text, |byte| matches!(byte, b'0'..=b'9' | b'.'))
}

/// A decimal such as `1.5`, times `unit`, rounded up so that only zero gives zero.
fn scaled(decimal: &[u8], unit: u64) -> Option<u64> {
    let (whole, fraction) = decimal.split_once_str(".").unwrap_or((decimal, b""));
    let whole = if whole.is_empty() && !fraction.is_empty() { 0 } else { number(whole, 10)? };
    let fraction =
        fraction.iter().try_rfold(0_u64, |lower, digit| Some((number(&[*digit], 10)? * unit + lower).div_ceil(10)))?;
    whole.checked_mul(unit)?.checked_add(fraction)
}

pub fn duration(text: &[u8]) -> Parsed<Duration> {
    const SECOND: u64 = 1_000_000_000;
    const EXPECTED: &str = "give seconds or use units, as in 30, 0.5, 300ms, 1m30s or 2h (at most 500 years)";
    const UNITS: &[(&[&str], u64)] = &[
        (&["ns"], 1),
        (&["us", "\u{b5}s", "\u{3bc}s"], 1000),
        (&["ms"], 1_000_000),
        (&["s", "sec", "secs", "second", "seconds"], SECOND),
        (&["m", "min", "mins", "minute", "minutes"], 60 * SECOND),
        (&["h", "hr", "hour", "hours"], 3600 * SECOND),
        (&["d", "day", "days"], 86_400 * SECOND),
    ];
    if text.contains(&b',') {
        return Err(COMMA);
    }
    let text = text.trim_ascii();
    let mut rest = text.strip_prefix(b"+").unwrap_or(text);
    if let Some(nanoseconds) = scaled(rest, SECOND) {
        return Ok(Duration::from_nanos(nanoseconds));
    }
    let mut total = 0_u64;
    loop {
        let (amount, after) = split_number(rest);
        let (unit, after) = split_while(after, |byte| !matches!(byte, b'0'..=b'9' | b'.'));
        let part = lookup(unit, UNITS).and_then(|unit| scaled(amount, unit));
        total = part.and_then(|part| total.checked_add(part)).ok_or(EXPECTED)?;
        rest = after;
        if rest.is_empty() {
            return Ok(Duration::from_nanos(total));
        }
    }
}

pub fn duration_unless_zero(text: &[u8]) -> Parsed<Option<Duration>> {
    Ok(Some(duration(text)?).filter(|length| !length.is_zero()))
}

/// People who write `30` or `1M` for a log's age mean days and months, and would lose their logs within a minute.
pub fn age(text: &[u8]) -> Parsed<Option<Duration>> {
    let age = duration_unless_zero(text)?;
    let mut units =
        text.split(|byte| b"+.0123456789".contains(byte)).map(<[u8]>::trim_ascii).filter(|unit| !unit.is_empty());
    if age.is_some() && (units.clone().next().is_none() || units.any(|unit| unit == b"M")) {
        return Err("a bare number or an M could mean several lengths; write the unit, as in 30d, 12h or 30m");
    }
    Ok(age)
}

/// A Kubernetes quantity, to which people often add a B.
pub fn size(text: &[u8]) -> Parsed<u64> {
    if text.contains(&b',') {
        return Err(COMMA);
    }
    let text = text.trim_ascii();
    let (amount, suffix) = split_number(text.strip_prefix(b"+").unwrap_or(text));
    let suffix = suffix.trim_ascii();
    if suffix == b"m" {
        return Err("in a Kubernetes quantity m means thousandths; write M or Mi");
    }
    let power = |letter| b"kmgtpe".iter().position(|&known| known == letter).map(|index| index as u32 + 1);
    let suffix = suffix.to_ascii_lowercase();
    let unit = match suffix.strip_suffix(b"b").unwrap_or(&suffix) {
        [] => Some(1),
        [letter] => power(*letter).map(|power| 1000_u64.pow(power)),
        [letter, b'i'] => power(*letter).map(|power| 1024_u64.pow(power)),
        [b'e', b'+', exponent @ ..] | [b'e', exponent @ ..] => {
            number(exponent, 10).filter(|&power| power <= 18).map(|power| 10_u64.pow(power as u32))
        }
        _ => None,
    };
    unit.and_then(|unit| scaled(amount, unit)).ok_or("give bytes or a Kubernetes quantity, as in 100Ki, 10M or 1.5Gi")
}

pub fn exit_status(text: &[u8]) -> Parsed<u8> {
    number(text.trim_ascii(), 10).and_then(|status| status.try_into().ok()).ok_or("give a number from 0 to 255")
}

pub fn mode(text: &[u8]) -> Parsed<u32> {
    let text = text.trim_ascii();
    let mode = number(text.strip_prefix(b"0o").unwrap_or(text), 8).filter(|&mode| mode <= 0o777);
    mode.map(|mode| mode as u32).ok_or("give an octal mode of at most 0777, as in 0644")
}

pub fn count(text: &[u8]) -> Parsed<usize> {
    number(text.trim_ascii(), 10)
        .and_then(|count| count.try_into().ok())
        .ok_or("give a whole number, or 0 for no limit")
}

pub fn revision(text: &[u8]) -> Parsed<i64> {
    let revision = number(text.trim_ascii(), 10).and_then(|revision| i64::try_from(revision).ok());
    revision
        .filter(|&revision| revision > 0)
        .ok_or("give a whole number from 1, higher than that of any earlier revision")
}

pub fn niceness(text: &[u8]) -> Parsed<i32> {
    let (sign, digits) = match text.trim_ascii() {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    // As in nice(1), a larger adjustment does what the largest does.
    Ok(sign * number(digits, 10).ok_or("give a whole number, as in 10 or -5")?.min(39) as i32)
}

pub fn io_priority(text: &[u8]) -> Parsed<IoPriority> {
    const EXPECTED: &str = "give idle, or best-effort or realtime with a level from 0 to 7, as in best-effort:0";
    const IDLE: u8 = 3;
    const USUAL_LEVEL: u8 = 4;
    let (class, level) = text.split_once_str(":").map_or((text, None), |(class, level)| (class, Some(level)));
    let classes: [(&[&str], u8); 3] = [
        (&["realtime", "real-time", "rt", "1"], 1),
        (&["best-effort", "besteffort", "best_effort", "be", "2"], 2),
        (&["idle", "3"], IDLE),
    ];
    match (lookup(class, &classes).ok_or(EXPECTED)?, level.map(|level| number(level.trim_ascii(), 10))) {
        (IDLE, None | Some(Some(0..=7))) => Ok(IoPriority { class: IDLE, level: 0 }),
        (class, None) => Ok(IoPriority { class, level: USUAL_LEVEL }),
        (class, Some(Some(level @ 0..=7))) => Ok(IoPriority { class, level: level as u8 }),
        _ => Err(EXPECTED),
    }
}

pub fn holder_name(text: &[u8]) -> Parsed<Vec<u8>> {
    if text.trim_ascii().is_empty() || text.len() > 512 {
        Err("give a name of 1 to 512 bytes")
    } else {
        Ok(text.to_vec())
    }
}

pub fn path(text: &[u8]) -> Parsed<PathBuf> {
    if text.is_empty() { Err("give a path") } else { Ok(path_of(text).into()) }
}

pub fn boolean(text: &[u8]) -> Parsed<bool> {
    lookup(text, &[(&["true", "t", "1", "yes", "on"], true), (&["false", "f", "0", "no", "off"], false)])
        .ok_or("give true or false")
}

pub fn format(text: &[u8]) -> Parsed<MessageFormat> {
    lookup(text, &[(&["text"], MessageFormat::Text), (&["json"], MessageFormat::Json)]).ok_or("give text or json")
}

pub fn level(text: &[u8]) -> Parsed<Level> {
    let levels: [(&[&str], Level); 4] = [
        (&["error"], Level::ERROR),
        (&["warn", "warning"], Level::WARN),
        (&["info"], Level::INFO),
        (&["debug"], Level::DEBUG),
    ];
    lookup(text, &levels).ok_or("give error, warn, info or debug")
}

const UNKNOWN_SIGNAL: &str = "give a signal's name, as in TERM or RTMIN+3, or its number from 1 to 64";

pub fn signal(text: &[u8]) -> Parsed<Signal> {
    signal_names::parse(text).filter(|&signal| signal != 0).ok_or(UNKNOWN_SIGNAL)
}

pub fn forwarded_signal(text: &[u8]) -> Parsed<Signal> {
    match signal(text)? {
        libc::SIGKILL | libc::SIGSTOP | libc::SIGCHLD => Err("KILL, STOP and CHLD are never forwarded"),
        signal => Ok(signal),
    }
}

pub fn rewrite(text: &[u8]) -> Parsed<(Signal, Signal)> {
    let (from, to) = text.split_once_str(":").ok_or("give two signals, as in TERM:QUIT, or TERM:0 to drop one")?;
    Ok((forwarded_signal(from)?, signal_names::parse(to).ok_or(UNKNOWN_SIGNAL)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_their_exact_value() {
        for (text, milliseconds) in [
            ("30", 30_000),
            ("0.5", 500),
            (".5", 500),
            ("5.", 5000),
            ("300ms", 300),
            ("1m30s", 90_000),
            ("2h", 7_200_000),
            ("1.5h", 5_400_000),
            (" 30 S\n", 30_000),
            ("1m 30s", 90_000),
            ("5 minutes", 300_000),
            ("7d", 604_800_000),
            ("0", 0),
            ("0s", 0),
            ("2000\u{b5}s", 2),
            ("+1", 1000),
        ] {
            assert_eq!(duration(text.as_bytes()), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", ".", "s", "-1", "1m30", "1.2.3", "1x", "1,5", "1e3", "99999999999h", "1 2"] {
            assert!(duration(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_kubernetes_quantities() {
        for (text, bytes) in [
            ("100Ki", 102_400),
            ("10M", 10_000_000),
            ("1.5Gi", 1_610_612_736),
            ("1k", 1000),
            ("1K", 1000),
            ("512", 512),
            ("1e6", 1_000_000),
            ("1e+6", 1_000_000),
            ("10MiB", 10_485_760),
            ("10 MB", 10_000_000),
            ("0", 0),
            ("1E", 10_u64.pow(18)),
        ] {
            assert_eq!(size(text.as_bytes()), Ok(bytes), "{text}");
        }
        for text in ["", "M", "10m", "-1", "1,5M", "1X", "99Ei", "1e99"] {
            assert!(size(text.as_bytes()).is_err(), "{text}");
        }
    }
}
