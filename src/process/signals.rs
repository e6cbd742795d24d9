//! What signals do before the command has started.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use libc::{SIGCHLD, SIGTSTP};
use signal_hook::consts::FORBIDDEN;
use signal_hook::flag::register_conditional_shutdown;

use super::reaper;
use crate::plan::WaitSignals;
use crate::report::{Failure, Result};
use crate::sys::signal::{self, SignalSet};
use crate::sys::signal_state::SignalState;

#[derive(Clone, Copy)]
pub struct SignalGate {
    pub state: SignalState,
    /// Once the handlers are there, this leaves out the signals that were inherited as ignored.
    policy: WaitSignals,
    has_handlers: bool,
}

impl SignalGate {
    pub fn new(policy: WaitSignals, state: SignalState) -> Result<Self> {
        if policy == WaitSignals::Untouched {
            state.restore_mask().map_err(failure)?;
        }
        Ok(Self { state, policy, has_handlers: false })
    }

    /// For a request that is no run. The usual signals end it from now on.
    pub fn with_usual_endings(state: SignalState) -> Result<Self> {
        let mut gate = Self::new(WaitSignals::EndedBy(WaitSignals::USUAL_ENDINGS), state)?;
        gate.install_handlers().map(|()| gate)
    }

    pub fn are_handled(&self) -> bool {
        matches!(self.policy, WaitSignals::EndedBy(_))
    }

    /// From now on, each ending signal ends us with 128+n, unless it was inherited as ignored.
    ///
    /// The handlers exit by themselves. If they only set a flag, a signal that came just before a
    /// blocking call would not wake it.
    pub fn install_handlers(&mut self) -> Result<()> {
        let (WaitSignals::EndedBy(wanted), false) = (self.policy, self.has_handlers) else { return Ok(()) };
        let always = Arc::new(AtomicBool::new(true));
        let mut endings = SignalSet::NONE;
        for ending in wanted.iter() {
            if signal::is_ignored(ending).map_err(failure)? {
                continue;
            }
            if FORBIDDEN.contains(&ending)
                || register_conditional_shutdown(ending, 128 + ending, always.clone()).is_err()
            {
                signal::exit_on(ending).map_err(failure)?;
            }
            endings = endings.with(ending);
        }
        (self.policy, self.has_handlers) = (WaitSignals::EndedBy(endings), true);
        self.state.block_exactly(self.held_back()).map_err(failure)
    }

    pub fn endings(&self) -> SignalSet {
        match self.policy {
            WaitSignals::EndedBy(endings) if self.has_handlers => endings,
            _ => SignalSet::NONE,
        }
    }

    /// With the handlers in place, the endings end us, Ctrl-Z stops us, and the rest is blocked.
    fn held_back(&self) -> SignalSet {
        if self.has_handlers { self.endings().with(SIGTSTP).others() } else { SignalSet::NONE }
    }

    /// Runs `work` with the ending signals blocked, because it has something to tidy up before we exit.
    /// One that it leaves pending ends us afterwards.
    pub fn while_deferring_endings<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.state.while_blocking(self.deferred(), work).map_err(failure)?
    }

    /// What `while_deferring_endings` blocks. Ctrl-Z still stops us, along with any helper.
    fn deferred(&self) -> SignalSet {
        if self.endings().contains(SIGTSTP) { SignalSet::ALL } else { SignalSet::ALL.without(SIGTSTP) }
    }

    /// Fails if an ending signal has been deferred.
    pub fn check_for_ending(&self) -> Result<()> {
        // If the call is refused, the signal stays pending and ends us a little later.
        signal::take(self.endings(), Some(Duration::ZERO))
            .map_or(Ok(()), |arrival| Err(Failure::stopped_by(arrival.signal)))
    }

    /// Drops the signals that were sent during a wait, since they cannot be meant for a command that did
    /// not exist yet. Call this the moment that the wait is over, because later ones are meant for it.
    pub fn drop_held_back(&self) {
        // The kernel queues no more than about this many. A flood must not keep us here.
        const MOST: usize = 100_000;
        // The command may be waiting for a child that we have inherited.
        let held_back =
            if reaper::has_inherited_children() { self.held_back().without(SIGCHLD) } else { self.held_back() };
        for _ in 0..MOST {
            // Asking for all signals would also take a TERM that is on its way to its handler.
            if held_back == SignalSet::NONE || signal::take(held_back, Some(Duration::ZERO)).is_err() {
                return;
            }
        }
    }

    /// From here on, every signal stays pending for the supervisor.
    pub fn hold_all(&self) -> Result<()> {
        self.state.block_exactly(SignalSet::ALL).map_err(failure)
    }
}

fn failure(errno: nix::Error) -> Failure {
    Failure::system("handle signals", errno)
}
