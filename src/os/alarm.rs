//! Puts a deadline on a system call that has no timeout of its own.

use std::time::Duration;

use libc::SIGALRM;
use nix::unistd::getpid;

use crate::sys::signal::{self, Disposition, SignalSet};
use crate::sys::signal_state::SignalState;
use crate::sys::time::Timer;

/// The alarm repeats, because one that comes just before a call blocks does not wake that call.
const REPEAT: Duration = Duration::from_millis(10);

/// Runs `work`, and makes its blocking calls fail with EINTR from the deadline on.
///
/// This borrows SIGALRM. If another process sends one in the meantime, it is sent again afterwards,
/// so that a supervisor still forwards it.
pub fn interrupt_at(deadline: Duration, signals: SignalState, work: &mut dyn FnMut()) -> nix::Result<()> {
    let disposition = Disposition::interrupt().apply_to(SIGALRM)?;
    let mut was_blocked = false;
    let timed = signals.while_allowing(SignalSet::of(SIGALRM), |mask| {
        was_blocked = mask.contains(SIGALRM);
        let timer = Timer::create()?;
        let started = timer.start(deadline, REPEAT).map(|()| work());
        timer.delete().and(started)
    });
    disposition.apply_to(SIGALRM)?;
    // Where the signal would only kill us, it is dropped, as flock(1) drops it.
    if Disposition::interrupt_caught_a_sent_signal() && (was_blocked || !disposition.is_default()) {
        signal::send(getpid(), SIGALRM)?;
    }
    timed?
}
