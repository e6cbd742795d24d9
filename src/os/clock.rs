//! Reading the clocks, and sleeping.

use std::time::Duration;

use nix::poll::{PollTimeout, poll};
use nix::time::{ClockId, clock_gettime};

/// The monotonic clock. Deadlines are points on it.
pub fn now() -> Duration {
    read(ClockId::CLOCK_MONOTONIC)
}

pub fn since_epoch() -> Duration {
    read(ClockId::CLOCK_REALTIME)
}

fn read(clock: ClockId) -> Duration {
    // Every kernel has both clocks, and the C library reads them without a system call.
    clock_gettime(clock).map(Duration::from).unwrap_or_default()
}

pub fn milliseconds(length: Duration) -> u64 {
    length.as_secs().saturating_mul(1000).saturating_add(length.subsec_millis().into())
}

pub fn time_until(deadline: Duration) -> Duration {
    deadline.saturating_sub(now())
}

/// The earlier of two deadlines, where `None` is never.
pub fn earlier(one: Option<Duration>, other: Option<Duration>) -> Option<Duration> {
    one.into_iter().chain(other).min()
}

/// Sleeps for `length`, or less if a signal handler runs.
pub fn nap(length: Duration) {
    // Whoever naps looks at the clock or counts the naps afterwards, so a short nap does no harm.
    let _ = poll(&mut [], poll_timeout(length));
}

/// Rounds up to a millisecond, so that a sleep does not end just before its deadline. The most is a minute.
pub fn poll_timeout(length: Duration) -> PollTimeout {
    PollTimeout::from(length.as_secs().min(60) as u16 * 1000 + length.subsec_nanos().div_ceil(1_000_000) as u16)
}
