//! Sets of signals, their dispositions, their delivery, and the timer that sends one.
//!
//! Much of this uses raw system calls, because the C libraries hide signals 32 to 34. Signal 34 is
//! SIGRTMIN to a command that is linked against glibc.

use std::ffi::{c_int, c_long, c_ulong, c_void};
use std::mem::zeroed;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{from_ref, null};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::{Pid, getpid};

pub type Signal = c_int;

pub const HIGHEST: Signal = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct SignalSet(u64);

impl SignalSet {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);

    pub const fn of(signal: Signal) -> Self {
        Self(1 << (signal - 1))
    }

    pub const fn with(self, signal: Signal) -> Self {
        Self(self.0 | Self::of(signal).0)
    }

    pub const fn union(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub const fn without(self, signal: Signal) -> Self {
        Self(self.0 & !Self::of(signal).0)
    }

    /// Every signal that is not in this set.
    pub const fn others(self) -> Self {
        Self(!self.0)
    }

    pub const fn contains(self, signal: Signal) -> bool {
        self.0 & Self::of(signal).0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Signal> {
        (1..=HIGHEST).filter(move |&signal| self.contains(signal))
    }
}

pub struct Arrival {
    pub signal: Signal,
    /// True of the signals that a terminal sends.
    pub from_kernel: bool,
}

/// Takes one pending signal out of `wanted`. EAGAIN means that none came in time.
pub fn take(wanted: SignalSet, timeout: Option<Duration>) -> nix::Result<Arrival> {
    let timeout = timeout.map(KernelTime::from);
    let timeout = timeout.as_ref().map_or(null(), from_ref);
    // SAFETY: zeroes are a valid siginfo_t, and each pointer is valid, or null where that is allowed.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        let size = size_of::<SignalSet>();
        Errno::result(libc::syscall(libc::SYS_rt_sigtimedwait, &wanted, &mut info, timeout, size))?;
        Ok(Arrival { signal: info.si_signo, from_kernel: info.si_code == libc::SI_KERNEL })
    }
}

/// The blocked signals that have arrived and have not been taken.
pub fn pending() -> nix::Result<SignalSet> {
    let mut pending = SignalSet::NONE;
    // SAFETY: the pointer is to a set of the size passed.
    Errno::result(unsafe { libc::syscall(libc::SYS_rt_sigpending, &mut pending, size_of::<SignalSet>()) })?;
    Ok(pending)
}

/// A descriptor that is readable while a signal is pending, so that poll(2) can wait for one.
pub fn open_descriptor(wanted: SignalSet) -> nix::Result<OwnedFd> {
    // SAFETY: the pointer is to a set of the size passed, and the new descriptor is ours.
    unsafe {
        let number = libc::syscall(libc::SYS_signalfd4, -1, &wanted, size_of::<SignalSet>(), libc::SFD_CLOEXEC);
        Ok(OwnedFd::from_raw_fd(Errno::result(number)? as c_int))
    }
}

static INTERRUPTED_BY_A_PROCESS: AtomicBool = AtomicBool::new(false);

/// What a signal does on arrival.
pub struct Disposition(libc::sigaction);

impl Disposition {
    fn new(handler: libc::sighandler_t, flags: c_int) -> Self {
        // SAFETY: zeroes are a valid sigaction.
        let mut action: libc::sigaction = unsafe { zeroed() };
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        Self(action)
    }

    pub fn default_action() -> Self {
        Self::new(libc::SIG_DFL, 0)
    }

    pub fn ignore() -> Self {
        Self::new(libc::SIG_IGN, 0)
    }

    /// Makes a blocking call fail with EINTR.
    pub fn interrupt() -> Self {
        extern "C" fn note_sender(_: c_int, info: *const libc::siginfo_t, _: *const c_void) {
            // SAFETY: with SA_SIGINFO, the kernel passes a valid pointer.
            if unsafe { (*info).si_code } != libc::SI_TIMER {
                INTERRUPTED_BY_A_PROCESS.store(true, Ordering::Relaxed);
            }
        }
        Self::new(note_sender as *const () as libc::sighandler_t, libc::SA_SIGINFO)
    }

    /// Whether `interrupt` has caught a signal that no timer sent, since this was last asked.
    pub fn interrupt_caught_a_sent_signal() -> bool {
        INTERRUPTED_BY_A_PROCESS.swap(false, Ordering::Relaxed)
    }

    pub fn is_default(&self) -> bool {
        self.0.sa_sigaction == libc::SIG_DFL
    }

    /// Gives `signal` this disposition, and returns the one that it replaced.
    pub fn apply_to(&self, signal: Signal) -> nix::Result<Self> {
        let mut before = Self::default_action();
        // SAFETY: a Disposition is a constant, a handler written to be one, or one that the kernel gave us.
        Errno::result(unsafe { libc::sigaction(signal, &self.0, &mut before.0) })?;
        Ok(before)
    }
}

/// The kernel's sigaction structure, which is not the C library's.
#[derive(Default)]
#[repr(C)]
struct KernelAction {
    handler: usize,
    flags: c_ulong,
    restorer: usize,
    mask: [u32; 2],
}

fn kernel_sigaction(signal: Signal, new: Option<&KernelAction>) -> nix::Result<KernelAction> {
    let (new, mut before) = (new.map_or(null(), from_ref), KernelAction::default());
    // SAFETY: both structures have the kernel's layout, and only `exit_on` passes a handler.
    Errno::result(unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &mut before, size_of::<SignalSet>()) })?;
    Ok(before)
}

pub fn is_ignored(signal: Signal) -> nix::Result<bool> {
    Ok(kernel_sigaction(signal, None)?.handler == libc::SIG_IGN)
}

/// Makes signal n end us with status 128+n. This is for the signals that signal-hook refuses.
pub fn exit_on(signal: Signal) -> nix::Result<()> {
    extern "C" fn exit(signal: c_int) {
        signal_hook::low_level::exit(128 + signal)
    }
    // amd64 insists on a function to return through, though this handler never returns.
    const SA_RESTORER: c_ulong = 0x0400_0000;
    let handler = exit as *const () as usize;
    let action = KernelAction { handler, flags: SA_RESTORER, restorer: handler, mask: [0; 2] };
    kernel_sigaction(signal, Some(&action)).map(drop)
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

pub fn send_to_own_group(signal: Signal) -> nix::Result<()> {
    kill(0, signal)
}

/// Signals every other process in our PID namespace, and only if we are its init. From any other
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
    Errno::result(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal as c_ulong) }).map(drop)
}

/// The kernel's timespec, which on 32-bit machines is not musl's.
#[repr(C)]
struct KernelTime(c_long, c_long);

impl From<Duration> for KernelTime {
    fn from(length: Duration) -> Self {
        Self(length.as_secs().try_into().unwrap_or(c_long::MAX), length.subsec_nanos() as c_long)
    }
}

/// A POSIX timer that sends SIGALRM. Unlike setitimer's, it leaves an inherited alarm alone, and it
/// survives neither fork nor exec. These are raw calls because nix's timer panics if it cannot be deleted.
pub struct Timer(c_int);

impl Timer {
    pub fn create() -> nix::Result<Self> {
        let mut id: c_int = 0;
        // SAFETY: `id` has the kernel's layout, and the null asks for SIGALRM.
        Errno::result(unsafe { libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, null::<u8>(), &mut id) })?;
        Ok(Self(id))
    }

    /// Fires after `delay`, and then after each `interval`.
    pub fn start(&self, delay: Duration, interval: Duration) -> nix::Result<()> {
        // A delay of zero would turn the timer off.
        let schedule = [interval, delay.max(Duration::from_nanos(1))].map(KernelTime::from);
        // SAFETY: `schedule` has the kernel's layout, and the null is optional.
        let answer = unsafe { libc::syscall(libc::SYS_timer_settime, self.0, 0, &schedule, null::<u8>()) };
        Errno::result(answer).map(drop)
    }

    pub fn delete(self) -> nix::Result<()> {
        // SAFETY: timer_delete takes one integer and touches no memory.
        Errno::result(unsafe { libc::syscall(libc::SYS_timer_delete, self.0) }).map(drop)
    }
}
