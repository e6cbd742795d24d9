//! The two things that cut a blocking call short: a signal that ends us, and the deadline.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::flag::register_conditional_shutdown;

use crate::files;
use crate::report::{Failure, Result};
use crate::sys::signal::{self, Disposition, SignalSet};
use crate::sys::time::Timer;

/// Lets TERM, INT, HUP and QUIT end us with 128+n, unless they were inherited as ignored, and lets
/// Ctrl-Z stop us. The handlers exit by themselves: a flag could be set just before a blocking call.
/// Returns the signals that stay blocked.
pub fn exit_on_signals() -> Result<SignalSet> {
    let install = || {
        let always = Arc::new(AtomicBool::new(true));
        let mut blocked = SignalSet::ALL.without(SIGTSTP);
        for ending in [SIGTERM, SIGINT, SIGHUP, SIGQUIT] {
            if !signal::is_ignored(ending)? {
                register_conditional_shutdown(ending, 128 + ending, always.clone()).map_err(files::errno_of)?;
                blocked = blocked.without(ending);
            }
        }
        signal::set_mask(blocked).map(|_| blocked)
    };
    install().map_err(|errno| Failure::system("handle signals", errno))
}

/// Interrupts blocking calls from the deadline on. It repeats, so that a tick which falls just
/// before a call delays the timeout by one interval and no more.
pub struct Alarm {
    timer: Timer,
    mask: SignalSet,
    disposition: Disposition,
}

impl Alarm {
    pub fn start(deadline: Duration) -> nix::Result<Self> {
        let disposition = Disposition::interrupt().apply_to(SIGALRM)?;
        let mask = signal::unblock(SignalSet::of(SIGALRM))?;
        Ok(Self { timer: Timer::start(deadline, Duration::from_millis(10))?, mask, disposition })
    }

    pub fn stop(self) -> nix::Result<()> {
        self.timer.stop()?;
        signal::set_mask(self.mask)?;
        self.disposition.apply_to(SIGALRM).map(drop)
    }
}
