//! Where a process that has blocked its signals sleeps, and takes them one at a time.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::os::clock::{nap, poll_timeout, time_until};
use crate::report::Failure;
use crate::sys::signal::{self, Arrival, SignalFd, SignalSet};

/// How often we wake if the kernel will not wake us.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Which way of taking signals has been refused, and reported.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Refused {
    Nothing,
    Sigtimedwait,
    Both,
}

pub struct Inbox {
    wanted: SignalSet,
    refused: Refused,
}

impl Inbox {
    pub fn new(wanted: SignalSet) -> Self {
        Self { wanted, refused: Refused::Nothing }
    }

    /// Sleeps until a signal comes, the deadline passes or `channel` can be read. It may also return early.
    pub fn next(&mut self, mut deadline: Option<Instant>, channel: Option<BorrowedFd>) -> Option<Arrival> {
        if let Some(channel) = channel {
            // Without a signalfd, the short sleep keeps us answering signals all the same.
            if self.await_signal_or(Some(channel), deadline).is_err() {
                nap(POLL_INTERVAL);
            }
            deadline = Some(Instant::now());
        }
        match signal::take(self.wanted, deadline.map(time_until)) {
            Ok(arrival) => Some(arrival),
            Err(Errno::EAGAIN) if deadline.is_some_and(|deadline| Instant::now() >= deadline) => None,
            Err(errno) => self.next_through_signalfd(errno, deadline),
        }
    }

    fn next_through_signalfd(&mut self, refusal: Errno, deadline: Option<Instant>) -> Option<Arrival> {
        match self.await_signal_or(None, deadline).and_then(|signals| signals.take()) {
            // EINTR is no refusal. rt_sigtimedwait answers so after we have been stopped or frozen.
            arrival @ (Ok(_) | Err(Errno::EAGAIN)) if refusal == Errno::EINTR => arrival.ok(),
            arrival @ (Ok(_) | Err(Errno::EAGAIN)) => {
                if self.is_news(Refused::Sigtimedwait) {
                    Failure::system("call rt_sigtimedwait", refusal).warn("using signalfd instead");
                }
                arrival.ok()
            }
            Err(errno) => {
                if self.is_news(Refused::Both) {
                    let failure = Failure::system("receive signals, so none will reach the command", errno);
                    failure.report_as(&failure);
                }
                nap(POLL_INTERVAL);
                None
            }
        }
    }

    fn is_news(&mut self, refused: Refused) -> bool {
        let is_news = refused > self.refused;
        if is_news {
            self.refused = refused;
        }
        is_news
    }

    fn await_signal_or(&self, channel: Option<BorrowedFd>, deadline: Option<Instant>) -> nix::Result<SignalFd> {
        let signals = SignalFd::open(self.wanted)?;
        let readable = |file| PollFd::new(file, PollFlags::POLLIN);
        let entries: &mut [_] = match channel {
            Some(channel) => &mut [readable(signals.0.as_fd()), readable(channel)],
            None => &mut [readable(signals.0.as_fd())],
        };
        poll(entries, deadline.map_or(PollTimeout::NONE, |deadline| poll_timeout(time_until(deadline))))?;
        Ok(signals)
    }
}
