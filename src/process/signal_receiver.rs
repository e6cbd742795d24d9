//! Where a process that has blocked its signals sleeps, and takes them one at a time.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::os::clock::{nap, poll_timeout, time_until};
use crate::report::Failure;
use crate::sys::signal::{self, Arrival, SignalSet};

/// How often we try again if the kernel refuses to wake us.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub struct SignalReceiver {
    wanted: SignalSet,
    has_reported_refusal: bool,
}

impl SignalReceiver {
    pub fn new(wanted: SignalSet) -> Self {
        Self { wanted, has_reported_refusal: false }
    }

    /// Sleeps until a signal comes, the deadline passes or `channel` can be read. It may also return early.
    pub fn next(&mut self, mut deadline: Option<Instant>, channel: Option<BorrowedFd>) -> Option<Arrival> {
        if let Some(channel) = channel {
            self.await_signal_or(channel, deadline).unwrap_or_else(|_| nap(RETRY_INTERVAL));
            deadline = Some(Instant::now());
        }
        match signal::take(self.wanted, deadline.map(time_until)) {
            Ok(arrival) => return Some(arrival),
            // The call answers EINTR after we have been stopped or frozen.
            Err(Errno::EAGAIN | Errno::EINTR) => return None,
            Err(_) if std::mem::replace(&mut self.has_reported_refusal, true) => {}
            Err(errno) => Failure::system("receive signals, so none will reach the command", errno).report(),
        }
        nap(RETRY_INTERVAL);
        None
    }

    fn await_signal_or(&self, channel: BorrowedFd, deadline: Option<Instant>) -> nix::Result<()> {
        let signals = signal::open_descriptor(self.wanted)?;
        let mut entries = [signals.as_fd(), channel].map(|file| PollFd::new(file, PollFlags::POLLIN));
        poll(&mut entries, deadline.map_or(PollTimeout::NONE, |deadline| poll_timeout(time_until(deadline)))).map(drop)
    }
}
