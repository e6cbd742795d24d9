//! Our controlling terminal, and which process group has it.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
use nix::fcntl::OFlag;
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getsid, tcgetpgrp, tcsetpgrp};

use super::files;
use crate::sys::fd::{self, STDERR, STDIN, STDOUT};
use crate::sys::signal::{self, Arrival, SignalSet};

pub struct Terminal(OwnedFd);

impl Terminal {
    /// The standard streams come first, since an image may have no /dev/tty.
    pub fn find() -> Option<Self> {
        let controls_us = |stream: &BorrowedFd| tcgetpgrp(stream).is_ok();
        match [STDIN, STDOUT, STDERR].into_iter().find(controls_us) {
            Some(stream) => fd::duplicate(stream.as_raw_fd()).ok(),
            None => files::open(Path::new("/dev/tty"), OFlag::O_RDONLY, 0)
                .ok()
                .map(OwnedFd::from)
                .filter(|tty| controls_us(&tty.as_fd())),
        }
        .map(Self)
    }

    pub fn is_ours(&self) -> bool {
        self.belongs_to(getpgrp())
    }

    pub fn belongs_to(&self, group: Pid) -> bool {
        tcgetpgrp(&self.0) == Ok(group)
    }

    /// This works from the background too, because a supervisor blocks SIGTTOU.
    pub fn give_to(&self, group: Pid) {
        // A failure means a hang-up, after which it does not matter who has the terminal.
        let _ = tcsetpgrp(&self.0, group);
    }
}

/// Whether this process has had the same signal. A terminal signals a whole process group, except that a hang-up goes
/// to the session leader alone.
pub fn has_also_signalled(pid: Pid, arrival: &Arrival) -> bool {
    let is_for_whole_group = match arrival.signal {
        SIGINT | SIGQUIT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH => true,
        SIGHUP => getsid(None) != Ok(getpid()),
        _ => false,
    };
    arrival.from_kernel && is_for_whole_group && getpgid(Some(pid)) == Ok(getpgrp())
}

/// Lets go of the terminal on standard input, if there is one, so that a new session can take it.
pub fn release_for_new_session() {
    let pending_before = signal::pending().unwrap_or(SignalSet::NONE);
    if fd::detach_from_terminal().is_ok() {
        // The kernel answers a session leader with these two, and neither is meant for the command.
        for side_effect in [SIGHUP, SIGCONT].into_iter().filter(|&signal| !pending_before.contains(signal)) {
            // There is nothing to take if we do not lead the session.
            let _ = signal::take(SignalSet::of(side_effect), Some(Duration::ZERO));
        }
    }
}
