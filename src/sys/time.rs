//! Clocks and timers.

use std::ffi::{c_int, c_long};
use std::ptr::null;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollTimeout, poll};
use nix::time::{ClockId, clock_gettime};

/// The monotonic clock. Deadlines are points on it.
pub fn now() -> Duration {
    read(ClockId::CLOCK_MONOTONIC)
}

pub fn since_epoch() -> Duration {
    read(ClockId::CLOCK_REALTIME)
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).map(Duration::from).unwrap_or_default()
}

/// Sleeps for `length`, or less if a signal handler runs.
pub fn nap(length: Duration) {
    let _ = poll(&mut [], poll_timeout(length));
}

pub fn poll_timeout(length: Duration) -> PollTimeout {
    let milliseconds = length.as_secs().min(60) as u16 * 1000 + length.subsec_millis() as u16;
    PollTimeout::from(milliseconds)
}

/// The kernel's timespec, which on 32-bit machines is not musl's.
#[repr(C)]
pub(super) struct KernelTime(c_long, c_long);

impl From<Duration> for KernelTime {
    fn from(length: Duration) -> Self {
        Self(length.as_secs().try_into().unwrap_or(c_long::MAX), length.subsec_nanos() as c_long)
    }
}

/// A POSIX timer that sends SIGALRM. Unlike setitimer's, it leaves an inherited alarm alone and
/// survives neither fork nor exec. These are raw calls because musl's would link in threads.
pub struct Timer(c_int);

impl Timer {
    pub fn start(deadline: Duration, interval: Duration) -> nix::Result<Self> {
        let mut id: c_int = 0;
        let schedule = [KernelTime::from(interval), KernelTime::from(deadline)];
        // SAFETY: `id` and `schedule` have the kernel's layouts, and the nulls are optional.
        unsafe {
            let none = null::<u8>();
            Errno::result(libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, none, &mut id))?;
            Errno::result(libc::syscall(libc::SYS_timer_settime, id, libc::TIMER_ABSTIME, &schedule, none))?;
        }
        Ok(Self(id))
    }

    pub fn stop(self) -> nix::Result<()> {
        // SAFETY: timer_delete takes one integer and touches no memory.
        Errno::result(unsafe { libc::syscall(libc::SYS_timer_delete, self.0) }).map(drop)
    }
}
