//! The kernel's timers.

use std::ffi::{c_int, c_long};
use std::ptr::null;
use std::time::Duration;

use nix::errno::Errno;

/// The kernel's timespec, which on 32-bit machines is not musl's.
#[repr(C)]
pub(super) struct KernelTime(c_long, c_long);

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
