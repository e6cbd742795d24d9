//! Deadlines, dates and sleeping.

use std::fmt::Display;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use libc::SIGALRM;
use nix::poll::{PollTimeout, poll};
use nix::unistd::getpid;

use crate::sys::signal::{self, Disposition, SignalSet, Timer};
use crate::sys::signal_state::SignalState;

pub fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

/// Zero if the date lies ahead.
pub fn time_since(date: SystemTime) -> Duration {
    date.elapsed().unwrap_or_default()
}

/// Zero for a clock that stands before 1970.
pub fn since_epoch(date: SystemTime) -> Duration {
    date.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The nearest date that humantime can print. One from a file or a broken clock may be absurd.
pub fn printable(date: SystemTime) -> SystemTime {
    const END_OF_9999: Duration = Duration::from_secs(253_402_300_799);
    date.clamp(UNIX_EPOCH, UNIX_EPOCH + END_OF_9999)
}

/// Such as `2026-01-31T23:59:59Z`.
pub fn show_date(date: SystemTime) -> impl Display {
    humantime::format_rfc3339_seconds(printable(date))
}

/// Says yes until this much time has passed.
pub fn for_at_most(length: Duration) -> impl Fn() -> bool {
    let end = Instant::now() + length;
    move || Instant::now() < end
}

/// The earlier of two deadlines, where `None` is never.
pub fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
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

/// The alarm repeats, because one that comes just before a call blocks does not wake that call.
const REPEAT: Duration = Duration::from_millis(10);

/// Runs `work`, and makes its blocking calls fail with EINTR from the deadline on.
///
/// This borrows SIGALRM. If another process sends one in the meantime, it is sent again afterwards,
/// so that a supervisor still forwards it.
pub fn interrupt_at<T>(deadline: Instant, signals: SignalState, work: impl FnOnce() -> T) -> nix::Result<T> {
    let disposition = Disposition::interrupt().apply_to(SIGALRM)?;
    let mut was_blocked = false;
    let timed = signals.while_allowing(SignalSet::of(SIGALRM), |mask| {
        was_blocked = mask.contains(SIGALRM);
        let timer = Timer::create()?;
        let answer = timer.start(time_until(deadline), REPEAT).map(|()| work());
        timer.delete().and(answer)
    });
    disposition.apply_to(SIGALRM)?;
    // Where the signal would only kill us, it is dropped, as flock(1) drops it.
    if Disposition::interrupt_caught_a_sent_signal() && (was_blocked || !disposition.is_default()) {
        signal::send(getpid(), SIGALRM)?;
    }
    timed?
}
