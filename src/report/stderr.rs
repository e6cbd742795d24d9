//! Writes to stderr. A stalled reader must not hold back a signal or a hand-over, so it costs the message.

use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use tracing::Level;

use crate::os::clock::{now, time_until};
use crate::os::{alarm, streams};
use crate::sys::fd::STDERR;
use crate::sys::signal_state::SignalState;

/// How long an error waits for room. Other messages do not wait.
const ERROR_PATIENCE: Duration = Duration::from_secs(1);
/// How long a write may block. It can do so although there was room, if another writer takes that first.
const WRITE_PATIENCE: Duration = Duration::from_millis(20);

pub fn write_unless_stalled(mut line: &[u8], level: Level, signals: Option<SignalState>) {
    let deadline = now() + if level == Level::ERROR { ERROR_PATIENCE } else { Duration::ZERO };
    while !line.is_empty() {
        if streams::is_ready(STDERR, PollFlags::POLLOUT, time_until(deadline)) == Ok(false) {
            return;
        }
        match write_briefly(&line[..line.len().min(libc::PIPE_BUF)], signals) {
            Ok(written) => line = &line[written..],
            Err(Errno::EINTR) if now() < deadline => {}
            // There is nowhere to report that stderr is broken.
            Err(_) => return,
        }
    }
}

fn write_briefly(piece: &[u8], signals: Option<SignalState>) -> nix::Result<usize> {
    let mut written = None;
    if let Some(signals) = signals {
        // If timers are refused, the write below goes ahead without one.
        let _ = alarm::interrupt_at(now() + WRITE_PATIENCE, signals, &mut || {
            written = Some(streams::write(STDERR, piece));
        });
    }
    written.unwrap_or_else(|| streams::write(STDERR, piece))
}
