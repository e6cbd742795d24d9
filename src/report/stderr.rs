//! Writes to stderr. A stalled reader must not hold back a signal or a hand-over, so it costs the message.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::PollFlags;
use tracing::Level;

use crate::os::clock::{self, time_until};
use crate::os::descriptors;
use crate::os::errors::SystemError;
use crate::sys::fd::STDERR;
use crate::sys::signal_state::SignalState;

/// How long an error waits for room. Other messages do not wait.
const ERROR_PATIENCE: Duration = Duration::from_secs(1);
/// How long a write may block. It can do so although there was room, if another writer takes that first.
const WRITE_PATIENCE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub struct Stderr {
    patience: Duration,
    /// Without these, a write cannot be interrupted.
    signals: Option<SignalState>,
}

impl Stderr {
    /// For a message of this level.
    pub fn new(level: Level, signals: Option<SignalState>) -> Self {
        Self { patience: if level == Level::ERROR { ERROR_PATIENCE } else { Duration::ZERO }, signals }
    }

    pub fn write_unless_stalled(self, line: &[u8]) {
        /// A terminal or a socket may take only part of a line. The next one must not be glued to that.
        static IS_WITHIN_LINE: AtomicBool = AtomicBool::new(false);
        if IS_WITHIN_LINE.load(Ordering::Relaxed) && self.write_some(b"\n") == 0 {
            return;
        }
        IS_WITHIN_LINE.store((1..line.len()).contains(&self.write_some(line)), Ordering::Relaxed);
    }

    /// Returns how much was written.
    fn write_some(self, whole: &[u8]) -> usize {
        let mut line = whole;
        let deadline = Instant::now() + self.patience;
        while !line.is_empty() && descriptors::is_ready(STDERR, PollFlags::POLLOUT, time_until(deadline)) != Ok(false) {
            match self.write_briefly(line) {
                Ok(written) => line = &line[written..],
                Err(error) if error.errno() == Errno::EINTR && Instant::now() < deadline => {}
                // There is nowhere to report that stderr is broken.
                Err(_) => break,
            }
        }
        whole.len() - line.len()
    }

    fn write_briefly(self, piece: &[u8]) -> io::Result<usize> {
        let mut written = None;
        if let Some(signals) = self.signals {
            // If timers are refused, the write below goes ahead without one.
            let _ = clock::interrupt_at(Instant::now() + WRITE_PATIENCE, signals, || {
                written = Some(descriptors::write(STDERR, piece))
            });
        }
        written.unwrap_or_else(|| descriptors::write(STDERR, piece))
    }
}
