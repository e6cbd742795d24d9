//! Capabilities, priorities and the umask.

use std::ffi::c_ulong;

use nix::errno::Errno;

/// Whether the bounding set still has this capability.
pub fn may_gain_capability(number: u32) -> nix::Result<bool> {
    // SAFETY: PR_CAPBSET_READ takes one integer and touches no memory.
    let answer = unsafe { libc::prctl(libc::PR_CAPBSET_READ, c_ulong::from(number)) };
    Ok(Errno::result(answer)? == 1)
}

/// Our permitted capabilities, one bit for each.
pub fn permitted_capabilities() -> nix::Result<u64> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut version_and_pid = [VERSION_3, 0];
    // The effective, permitted and inheritable sets: first their low halves, then their high ones.
    let mut halves = [[0_u32; 3]; 2];
    // SAFETY: both arrays have the layouts that version 3 of this call uses.
    Errno::result(unsafe { libc::syscall(libc::SYS_capget, &mut version_and_pid, &mut halves) })?;
    Ok(u64::from(halves[1][1]) << 32 | u64::from(halves[0][1]))
}

/// Returns the umask from before. nix's version panics if a seccomp filter makes the call fail.
pub fn set_umask(mask: u32) -> nix::Result<u32> {
    // SAFETY: umask takes one integer and touches no memory.
    Errno::result(unsafe { libc::umask(mask) } as i32).map(|before| before as u32)
}

/// Adds to our niceness. The kernel keeps the sum within its limits.
pub fn add_niceness(adjustment: i32) -> nix::Result<()> {
    // SAFETY: both calls take integers and touch no memory.
    unsafe {
        // The raw call answers with 20 less the niceness, so that no answer looks like an error.
        let niceness = 20 - Errno::result(libc::syscall(libc::SYS_getpriority, libc::PRIO_PROCESS, 0))? as i32;
        Errno::result(libc::setpriority(libc::PRIO_PROCESS, 0, niceness + adjustment)).map(drop)
    }
}

pub fn set_io_priority(class: u8, level: u8) -> nix::Result<()> {
    const ONE_PROCESS: i32 = 1;
    let priority = i32::from(class) << 13 | i32::from(level);
    // SAFETY: ioprio_set takes integers and touches no memory.
    Errno::result(unsafe { libc::syscall(libc::SYS_ioprio_set, ONE_PROCESS, 0, priority) }).map(drop)
}
