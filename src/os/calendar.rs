//! Times as dates, in UTC.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

pub struct Date {
    pub year: u64,
    pub month: u64,
    pub day: u64,
    pub hour: u64,
    pub minute: u64,
    pub second: u64,
}

impl Date {
    pub fn of(since_epoch: Duration) -> Self {
        // A time that was read from a file may be absurd, and we count the months up to it.
        const END_OF_9999: u64 = 253_402_300_799;
        let seconds = since_epoch.as_secs().min(END_OF_9999);
        let (mut year, mut month, mut days) = (1970, 1, seconds / 86_400);
        while days >= days_in(year, month) {
            days -= days_in(year, month);
            (year, month) = if month == 12 { (year + 1, 1) } else { (year, month + 1) };
        }
        Self { year, month, day: days + 1, hour: seconds / 3600 % 24, minute: seconds / 60 % 60, second: seconds % 60 }
    }
}

fn days_in(year: u64, month: u64) -> u64 {
    match month {
        2 if year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400)) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Such as `2026-01-31T23:59:59Z`.
impl Display for Date {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self { year, month, day, hour, minute, second } = self;
        write!(out, "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z")
    }
}
