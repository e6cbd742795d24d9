//! Work that may hang or crash without harm, in a copy of this process.

use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGKILL};
use nix::unistd::{Pid, setpgid};

use super::reaper::{self, Watch};
use crate::os::descriptors;
use crate::sys::process::{Children, Ending};
use crate::sys::signal::{self, SignalSet};

/// A killed process is gone in well under this time, unless a hung volume holds it. Then we go on without it.
const KILL_PATIENCE: Duration = Duration::from_millis(100);

/// Dropping it kills it, with the programs that it has started. SIGCHLD must be blocked.
pub struct Errand(Watch);

impl Errand {
    /// It has no descriptor but stdout and stderr, and so neither a lock nor any input. `work` returns its status.
    pub fn start(work: impl FnOnce() -> u8) -> nix::Result<Self> {
        // Both sides do this, so that the group exists before either needs it. One call fails if the other came first.
        let enter_own_group = |pid| setpgid(pid, Pid::from_raw(0)).unwrap_or_default();
        let watch = reaper::fork_tied(SIGKILL, |forked| {
            descriptors::keep_only(forked, &[1, 2]);
            enter_own_group(Pid::from_raw(0));
            work()
        })?;
        enter_own_group(watch.pid);
        Ok(Self(watch))
    }

    /// `None` if it is not done in time.
    pub fn ending_by(self, deadline: Instant) -> Option<Ending> {
        reaper::outlast(Children::One(self.0.pid), deadline);
        self.0.take_ending()
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        // These fail if it has ended by itself.
        if self.0.send_to_group(SIGKILL).or_else(|_| self.0.send(SIGKILL)).is_ok() {
            reaper::outlast(Children::InGroup(self.0.pid), Instant::now() + KILL_PATIENCE);
            // A command that we become must not find our SIGCHLD pending.
            let _ = signal::take(SignalSet::of(SIGCHLD), Some(Duration::ZERO));
        }
    }
}
