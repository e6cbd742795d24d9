//! Which rotated files are kept, and in which order they stand. Nothing here makes a system call.

use std::time::{Duration, SystemTime};

use bstr::ByteSlice;

use crate::os::clock;
use crate::plan::PumpOptions;

/// What follows the log's name in a rotated file's. Each 0 is a digit, and the time is UTC.
const SHAPE: &[u8] = b".00000000T000000.000000000Z";
/// What go-runner puts before the log's extension.
const DASHED_SHAPE: &[u8] = b"-00000000-000000";
/// The first stamp of the year 9999. Nothing could sort after the last, so that year counts as the earliest.
const ABSURD: u128 = 9999 * 10_u128.pow(19);

/// What is known when the oldest rotated file is up for removal.
#[derive(Clone, Copy, Debug)]
pub struct Situation {
    /// Of the rotated files, with that one.
    pub count: usize,
    /// Since it was last written.
    pub age: Duration,
    pub was_just_rotated: bool,
    pub is_disk_full: bool,
}

/// The one rule. Whoever has set a limit has agreed to pruning, and wants the newest lines most.
pub fn must_remove_oldest(limits: PumpOptions, situation: Situation) -> bool {
    let is_too_many = limits.count_limit.is_some_and(|limit| situation.count > limit);
    // If the clock has just been put right, the newest file may seem to be decades old.
    let is_too_old = limits.age_limit.is_some_and(|limit| situation.age > limit) && !situation.was_just_rotated;
    let has_limit = limits.count_limit.is_some() || limits.age_limit.is_some();
    is_too_many || is_too_old || (has_limit && situation.is_disk_full)
}

/// The digits of the time in a rotated file's name, down to nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(u128);

impl Stamp {
    /// The time now, unless an earlier file is named for that or later. A new file always sorts last.
    pub fn after(newest: Option<Self>, now: SystemTime) -> Self {
        let by_clock = Self::of_digits(humantime::format_rfc3339_nanos(clock::printable(now)).to_string().as_bytes());
        newest.map_or(by_clock, |Self(newest)| by_clock.max(Self(newest + 1)))
    }

    /// `None` unless this is the name of a rotated file of the log that has the name `log`.
    pub fn in_name(name: &[u8], log: &[u8], takes_dashed: bool) -> Option<Self> {
        let (stem, extension) = log.split_at(log.rfind_byte(b'.').unwrap_or(log.len()));
        let ours = name.strip_prefix(log).filter(|stamp| has_shape(stamp, SHAPE));
        let dashed = name.strip_prefix(stem).and_then(|rest| rest.strip_suffix(extension));
        let dashed = dashed.filter(|stamp| takes_dashed && has_shape(stamp, DASHED_SHAPE));
        ours.map(Self::of_digits).or_else(|| Some(Self::of_digits(&[dashed?, b"000000000"].concat())))
    }

    pub fn suffix(self) -> String {
        let digits = format!("{:023}", self.0);
        format!(".{}T{}.{}Z", &digits[..8], &digits[8..14], &digits[14..])
    }

    fn of_digits(text: &[u8]) -> Self {
        let value = text
            .iter()
            .filter(|byte| byte.is_ascii_digit())
            .fold(0, |value, digit| value * 10 + u128::from(digit - b'0'));
        Self(if value < ABSURD { value } else { 0 })
    }
}

fn has_shape(text: &[u8], shape: &[u8]) -> bool {
    text.len() == shape.len()
        && text.iter().zip(shape).all(|(byte, shape)| byte == shape || (*shape == b'0' && byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use proptest::collection::vec;
    use proptest::option::of as maybe;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn stamps_follow_the_calendar() {
        for (seconds, expected) in [
            (0, ".19700101T000000.000000007Z"),
            (951_868_799, ".20000229T235959.000000007Z"),
            (1_798_761_600, ".20270101T000000.000000007Z"),
            (4_107_542_400, ".21000301T000000.000000007Z"),
        ] {
            assert_eq!(Stamp::after(None, UNIX_EPOCH + Duration::new(seconds, 7)).suffix(), expected);
        }
    }

    fn stamp_of(name: &str) -> Stamp {
        Stamp::in_name(name.as_bytes(), b"app.log", true).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// Each rotation reads the names afresh, as after a restart.
        #[test]
        fn a_new_file_sorts_last_whatever_the_names_and_the_clock_say(
            mut names in vec("app\\.log\\.(9999|20[2-4][0-9]|[0-9]{4})[0-9]{4}T[0-9]{6}\\.(9{9}|[0-9]{9})Z|app-20[0-9]{6}-[0-9]{6}\\.log", 0..5),
            clocks in vec(prop_oneof![Just(0), 0..3_000_000_000_u64, 0..1_u64 << 40], 1..6),
        ) {
            for seconds in clocks {
                let newest = names.iter().map(|name| stamp_of(name)).max();
                let name = format!("app.log{}", Stamp::after(newest, UNIX_EPOCH + Duration::from_secs(seconds)).suffix());
                prop_assert!(Some(stamp_of(&name)) > newest, "{name} after {names:?}");
                names.push(name);
            }
        }

        /// Each file has an age in seconds and a size. The last one has just been rotated.
        #[test]
        fn only_what_a_limit_or_a_full_disk_demands_is_removed(
            files in vec((0..100_u64, 1..10_u64), 1..12),
            count_limit in maybe(1..8_usize),
            age_limit in maybe(1..100_u64),
            (mut free, needed) in (0..20_u64, 0..30_u64),
        ) {
            let limits = PumpOptions { count_limit, age_limit: age_limit.map(Duration::from_secs), ..PumpOptions::default() };
            let (had_room, mut kept) = (free >= needed, &files[..]);
            while let [(age, size), rest @ ..] = kept {
                let situation = Situation { count: kept.len(), age: Duration::from_secs(*age), was_just_rotated: rest.is_empty(), is_disk_full: free < needed };
                if !must_remove_oldest(limits, situation) {
                    break;
                }
                (kept, free) = (rest, free + size);
            }
            if count_limit.is_none() && age_limit.is_none() {
                prop_assert_eq!(kept.len(), files.len());
            } else {
                prop_assert!(kept.len() <= count_limit.unwrap_or(usize::MAX) && (free >= needed || kept.is_empty()));
                prop_assert!(kept.len() <= 1 || kept[0].0 <= age_limit.unwrap_or(u64::MAX));
            }
            if had_room {
                let expired = |index: &usize| age_limit.is_some_and(|limit| files[*index].0 > limit);
                let surplus = files.len().saturating_sub(count_limit.unwrap_or(usize::MAX));
                prop_assert_eq!(files.len() - kept.len(), surplus + (surplus..files.len() - 1).take_while(expired).count());
            }
        }
    }
}
