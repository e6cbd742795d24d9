//! Signal masks, dispositions and delivery. The masks use raw system calls, because the C
//! libraries hide signals 32 to 34, and 34 is SIGRTMIN to a command linked against glibc.

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::{from_ref, null};
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::{Pid, getpid};

use super::time::KernelTime;

pub type Signal = c_int;

pub const HIGHEST: Signal = 64;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SignalSet(u64);

impl SignalSet {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);

    pub const fn of(signal: Signal) -> Self {
        Self::NONE.with(signal)
    }

    pub const fn with(self, signal: Signal) -> Self {
        Self(self.0 | 1 << (signal - 1))
    }

    pub const fn without(self, signal: Signal) -> Self {
        Self(self.0 & !Self::of(signal).0)
    }
}

/// Blocks exactly these signals, and returns the mask that it replaced.
pub fn set_mask(blocked: SignalSet) -> nix::Result<SignalSet> {
    change_mask(libc::SIG_SETMASK, blocked)
}

/// Unblocks these signals, and returns the mask from before.
pub fn unblock(signals: SignalSet) -> nix::Result<SignalSet> {
    change_mask(libc::SIG_UNBLOCK, signals)
}

fn change_mask(how: c_int, signals: SignalSet) -> nix::Result<SignalSet> {
    let mut before = SignalSet::NONE;
    // SAFETY: both pointers are to sets of the size passed.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &signals, &mut before, size_of::<SignalSet>())
    })?;
    Ok(before)
}

pub struct Arrival {
    pub signal: Signal,
    pub from_kernel: bool,
}

/// Takes one pending signal out of `wanted`, which must be blocked. EAGAIN means a timeout.
pub fn take(wanted: SignalSet, timeout: Option<Duration>) -> nix::Result<Arrival> {
    let timeout = timeout.map(KernelTime::from);
    let timeout = timeout.as_ref().map_or(null(), from_ref);
    // SAFETY: zeroes are a valid siginfo_t, and each pointer is valid, or null where allowed.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        let size = size_of::<SignalSet>();
        Errno::result(libc::syscall(libc::SYS_rt_sigtimedwait, &wanted, &mut info, timeout, size))?;
        Ok(Arrival { signal: info.si_signo, from_kernel: info.si_code == libc::SI_KERNEL })
    }
}

/// Throws away one pending signal out of `unwanted`, and says whether there was one.
pub fn discard(unwanted: SignalSet) -> bool {
    take(unwanted, Some(Duration::ZERO)).is_ok()
}

/// What a signal does on arrival.
#[derive(Clone, Copy, PartialEq)]
pub struct Disposition(libc::sighandler_t);

impl Disposition {
    pub const DEFAULT: Self = Self(libc::SIG_DFL);
    pub const IGNORE: Self = Self(libc::SIG_IGN);

    /// Makes a blocking call fail with EINTR, and does nothing else.
    pub fn interrupt() -> Self {
        extern "C" fn do_nothing(_: c_int) {}
        Self(do_nothing as extern "C" fn(c_int) as libc::sighandler_t)
    }

    /// Gives `signal` this disposition, and returns the one that it replaced.
    pub fn apply_to(self, signal: Signal) -> nix::Result<Self> {
        sigaction(signal, Some(self))
    }
}

pub fn is_ignored(signal: Signal) -> nix::Result<bool> {
    Ok(sigaction(signal, None)? == Disposition::IGNORE)
}

fn sigaction(signal: Signal, new: Option<Disposition>) -> nix::Result<Disposition> {
    // SAFETY: zeroes are a valid sigaction, and a Disposition is either one of the two constants
    // or a handler that was written to be one.
    unsafe {
        let mut before: libc::sigaction = zeroed();
        let action = new.map(|new| libc::sigaction { sa_sigaction: new.0, ..before });
        Errno::result(libc::sigaction(signal, action.as_ref().map_or(null(), from_ref), &mut before))?;
        Ok(Disposition(before.sa_sigaction))
    }
}

pub fn send(process: Pid, signal: Signal) -> nix::Result<()> {
    if process.as_raw() <= 0 {
        return Err(Errno::ESRCH);
    }
    kill(process.as_raw(), signal)
}

pub fn send_to_group(leader: Pid, signal: Signal) -> nix::Result<()> {
    if leader.as_raw() <= 1 {
        return Err(Errno::ESRCH);
    }
    kill(-leader.as_raw(), signal)
}

/// Signals every other process in our PID namespace, and only if we are its init: from any other
/// process this would reach sibling containers, or the whole node.
pub fn send_to_namespace(signal: Signal) -> nix::Result<()> {
    if getpid().as_raw() != 1 {
        return Err(Errno::EPERM);
    }
    kill(-1, signal)
}

fn kill(target: libc::pid_t, signal: Signal) -> nix::Result<()> {
    // SAFETY: kill takes two integers and touches no memory.
    Errno::result(unsafe { libc::kill(target, signal) }).map(drop)
}

/// Asks for `signal` when our parent dies. nix's version cannot name real-time signals.
pub fn send_on_parent_death(signal: Signal) -> nix::Result<()> {
    // SAFETY: PR_SET_PDEATHSIG takes one integer and touches no memory.
    Errno::result(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal as libc::c_ulong) }).map(drop)
}
