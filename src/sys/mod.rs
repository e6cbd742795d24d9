//! Every `unsafe` block in the program, behind safe functions that hold no policy.

#![allow(unsafe_code)]

#[cfg(not(test))]
mod arena;
pub mod fd;
pub mod process;
pub mod signal;
pub mod start;
pub mod time;

use std::ffi::CStr;

use nix::errno::Errno;

/// The C library's text for an error.
pub fn strerror(errno: Errno) -> &'static str {
    // SAFETY: strerror returns a C string, and a constant one for each number that Errno can hold.
    let text = unsafe { CStr::from_ptr(libc::strerror(errno as i32)) };
    text.to_str().unwrap_or_default()
}

/// nix's umask panics if a seccomp filter makes the call fail.
pub fn without_umask<T>(create: impl FnOnce() -> nix::Result<T>) -> nix::Result<T> {
    // SAFETY: umask takes one integer and touches no memory.
    let set_umask = |mask| Errno::result(unsafe { libc::umask(mask) } as i32);
    let inherited = set_umask(0)?;
    let created = create();
    set_umask(inherited as libc::mode_t).and(created)
}

/// Whether the bounding set still has this capability.
pub fn may_gain_capability(number: u32) -> nix::Result<bool> {
    // SAFETY: PR_CAPBSET_READ takes one integer and touches no memory.
    let answer = unsafe { libc::prctl(libc::PR_CAPBSET_READ, libc::c_ulong::from(number)) };
    Ok(Errno::result(answer)? == 1)
}
