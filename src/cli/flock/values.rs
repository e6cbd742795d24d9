//! Numbers as util-linux's flock reads them, which for whole numbers is with the habits of C's strtol.

use std::time::Duration;

use crate::os::text::{number, split_while};

/// Returns whether there was a minus, and what follows the white space and the sign.
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match split_while(text, |byte| matches!(byte, b' ' | b'\t'..=b'\r')).1 {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

pub fn integer(text: &[u8]) -> Option<i32> {
    let (is_negative, digits) = split_sign(text);
    let magnitude = i64::try_from(number(digits, 10)?).ok()?;
    (if is_negative { -magnitude } else { magnitude }).try_into().ok()
}

pub enum Timeout {
    Valid(Duration),
    /// A number, but one that no timer takes: negative, infinite or not a number.
    OutOfRange,
}

pub fn seconds(text: &[u8]) -> Option<Timeout> {
    const FOR_EVER: f64 = 1e10;
    let value: f64 = str::from_utf8(text).ok()?.trim_start().parse().ok()?;
    Some(if (0.0..i64::MAX as f64).contains(&value) {
        Timeout::Valid(Duration::from_micros((value.min(FOR_EVER) * 1e6) as u64))
    } else {
        Timeout::OutOfRange
    })
}

/// Decimal, hex or octal, with a suffix such as K, KiB (both 1024) or KB (1000). A value above
/// `i64::MAX` comes out negative, for the kernel to refuse.
pub fn size(text: &[u8]) -> Option<i64> {
    let (false, text) = split_sign(text) else { return None };
    let ((digits, rest), radix) = match text {
        [b'0', b'x' | b'X', hex @ ..] => (split_while(hex, u8::is_ascii_hexdigit), 16),
        [b'0', ..] => (split_while(text, u8::is_ascii_digit), 8),
        _ => (split_while(text, u8::is_ascii_digit), 10),
    };
    let whole = number(digits, radix)?;
    if rest.is_empty() {
        return Some(whole as i64);
    }
    let (fraction, suffix) =
        rest.strip_prefix(b".").map_or((&[][..], rest), |rest| split_while(rest, u8::is_ascii_digit));
    let (letter, base) = match suffix {
        [letter] | [letter, b'i', b'B' | b'b'] => (letter, 1024_u64),
        [letter, b'B' | b'b'] => (letter, 1000),
        _ => return None,
    };
    let power = b"kmgtpezy".iter().position(|&known| known == letter.to_ascii_lowercase())? as u32 + 1;
    let mut total = (0..power).try_fold(whole, |value, _| value.checked_mul(base))?;
    // Each digit of a fraction is rounded by itself, so that 1.3K is 1365. Two programs must agree
    // on the bytes that they lock.
    let mut place = 1_u64;
    for digit in fraction.iter().map(|digit| u64::from(digit - b'0')) {
        place = place.saturating_mul(10);
        if let Some(divisor) = place.checked_div(digit) {
            total = total.checked_add(base.checked_pow(power)? / divisor)?;
        }
    }
    Some(total as i64)
}
