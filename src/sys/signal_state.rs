//! The one owner of the signal mask. No other code can change it.

use std::ffi::c_int;

use libc::{SIG_SETMASK, SIG_UNBLOCK, SIGCHLD};
use nix::errno::Errno;

use super::signal::{self, Disposition, SignalSet};

/// Remembers the signal state that we were started with, because the command must get that state.
#[derive(Clone, Copy)]
pub struct SignalState {
    inherited_mask: SignalSet,
    inherited_ignored_sigchld: bool,
}

impl SignalState {
    /// Blocks every signal, and makes children waitable. With SIGCHLD ignored, the kernel would reap
    /// them itself and tell us nothing.
    pub fn take_over() -> nix::Result<Self> {
        let inherited_mask = change_mask(SIG_SETMASK, SignalSet::ALL)?;
        let inherited_ignored_sigchld = signal::is_ignored(SIGCHLD)?;
        if inherited_ignored_sigchld {
            Disposition::default_action().apply_to(SIGCHLD)?;
        }
        Ok(Self { inherited_mask, inherited_ignored_sigchld })
    }

    pub fn block_exactly(self, signals: SignalSet) -> nix::Result<()> {
        change_mask(SIG_SETMASK, signals).map(drop)
    }

    pub fn restore_mask(self) -> nix::Result<()> {
        self.block_exactly(self.inherited_mask)
    }

    pub fn restore_sigchld(self) -> nix::Result<()> {
        if self.inherited_ignored_sigchld {
            Disposition::ignore().apply_to(SIGCHLD)?;
        }
        Ok(())
    }

    /// Runs `work` with exactly these signals blocked, then puts the mask back.
    pub fn while_blocking<T>(self, signals: SignalSet, work: impl FnOnce() -> T) -> nix::Result<T> {
        let before = change_mask(SIG_SETMASK, signals)?;
        let result = work();
        self.block_exactly(before).map(|()| result)
    }

    /// Runs `work` with these signals unblocked, then puts the mask back. `work` gets that mask.
    pub fn while_allowing<T>(self, signals: SignalSet, work: impl FnOnce(SignalSet) -> T) -> nix::Result<T> {
        let before = change_mask(SIG_UNBLOCK, signals)?;
        let result = work(before);
        self.block_exactly(before).map(|()| result)
    }
}

/// Returns the mask from before.
fn change_mask(how: c_int, signals: SignalSet) -> nix::Result<SignalSet> {
    let mut before = SignalSet::NONE;
    // SAFETY: both pointers are to sets of the size passed.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &signals, &mut before, size_of::<SignalSet>())
    })?;
    Ok(before)
}
